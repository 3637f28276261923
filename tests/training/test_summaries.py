import subprocess
import sys

from corpus_helpers import read_logged_steps
from tensorboardX.record_writer import RecordWriter
from timeouts import HANG_TIMEOUT_SECONDS

from c2c_jax.storage.files import as_path
from c2c_jax.training import summaries
from c2c_jax.training.summaries import write_summaries

ON_A_FULL_DISK = """
import resource, sys
from c2c_jax.errors import InputError
from c2c_jax.training.summaries import write_summaries

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    write_summaries(sys.argv[1], {"loss": dict.fromkeys(range(2000), 0.5)})
except InputError as error:
    sys.exit(str(error))
"""


def test_curves_replace_an_earlier_runs(bucket, cloud_storage):
    cloud_storage.put_files(bucket, {"events.out.tfevents.1.earlier": ""})
    write_summaries(bucket, {"loss": {1: 2.0, 5: 1.0}, "f1": {5: 0.5}})
    assert read_logged_steps(as_path(bucket)) == {"loss": [1, 5], "f1": [5]}


def test_records_are_framed_as_tensorboardx_frames_them(tmp_path):
    writer = RecordWriter(str(tmp_path / "records"))
    writer.write(b"an event")
    writer.close()
    assert summaries._frame_record(b"an event") == (tmp_path / "records").read_bytes()


def test_a_full_disk_gives_one_line_and_keeps_the_earlier_curves(tmp_path):
    write_summaries(tmp_path / "curves", {"loss": {1: 2.0}})
    command = [sys.executable, "-B", "-c", ON_A_FULL_DISK, tmp_path / "curves"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_TIMEOUT_SECONDS)
    assert done.stderr == f"{tmp_path / 'curves'}: File too large\n"
    assert read_logged_steps(tmp_path / "curves") == {"loss": [1]}
