import shutil

import numpy as np
import pytest
from corpus_helpers import REFERENCE
from orbax.checkpoint import v1 as orbax

from c2c_jax import InputError
from c2c_jax.cli import main
from c2c_jax.training import checkpoints
from c2c_jax.training.snapshots import Snapshots

# Random values do not compress, so a changed byte still decodes.
WEIGHTS = np.random.default_rng(0).integers(2**31, size=(1, 4096), dtype=np.int32)


def overwrite_8_bytes(checkpoint):
    path = max(checkpoint.rglob("d/*"), key=lambda path: path.stat().st_size)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 8] = b"\1" * 8
    path.write_bytes(data)


def test_a_damaged_checkpoint_exits_2_and_is_named(tmp_path, capsys):
    workdir = shutil.copytree(REFERENCE / "workdir-1", tmp_path / "work")
    checkpoint = workdir / "checkpoints" / "fold-0"
    checkpoints.save(checkpoint, checkpoints.load(checkpoint))
    overwrite_8_bytes(checkpoint)
    assert main(["generate", "--workdir", str(workdir), "-o", str(tmp_path / "out.jsonl")]) == 2
    assert f"{checkpoint}: cannot be read; delete it" in capsys.readouterr().err


def test_a_damaged_snapshot_is_not_restored(tmp_path):
    with Snapshots(tmp_path).open_manager(["loop"]) as manager:
        manager.maybe_save(3, {"weights": WEIGHTS})
        step, state = manager.restore({"weights": np.zeros_like(WEIGHTS)})
        assert step == 3
        np.testing.assert_array_equal(state["weights"], WEIGHTS)
        overwrite_8_bytes(tmp_path / "loop" / "3")
        with pytest.raises(InputError, match=r"loop/3: cannot be read.*wrong checksum"):
            manager.restore(state)


def test_a_checkpoint_without_a_checksum_is_validated(tmp_path):
    orbax.save(tmp_path / "valid", {"a": np.ones(2)})
    orbax.save(tmp_path / "nan", {"a": np.array([1, np.nan])})
    assert checkpoints.load(tmp_path / "valid", {"a": (2,)})["a"].tolist() == [1, 1]
    for name, shapes, message in [
        ("valid", {"a": (3,)}, r"a has shape \(2,\), expected \(3,\)"),
        ("valid", {"a": (2,), "b": (1,)}, "b has shape None"),
        ("nan", {"a": (2,)}, "a is not finite"),
    ]:
        with pytest.raises(InputError, match=message):
            checkpoints.load(tmp_path / name, shapes)
