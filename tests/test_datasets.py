import hashlib
import json
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from c2c_jax import InputError, Utterance, datasets, read

SPLITS = {
    split: [Utterance((split, f"né{n}"), ("O", "B-name")) for n in range(size)]
    for split, size in {"train": 140, "dev": 3, "test": 2}.items()
}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    # TFDS has read TFDS_DATA_DIR already, on import.
    monkeypatch.setattr("tensorflow_datasets.core.constants.DATA_DIR", str(tmp_path / "prepared"))
    monkeypatch.delenv("C2C_DATA", raising=False)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server with made-up files, to which the ATIS builder is pinned."""
    directory = tmp_path / "atis"
    directory.mkdir()
    files = {}
    for split, utterances in SPLITS.items():
        name, data = f"{split}.json", json.dumps([[u.tokens, u.tags] for u in utterances]).encode()
        (directory / name).write_bytes(data)
        files[name] = datasets.PinnedFile(name, len(data), hashlib.sha256(data).hexdigest())
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.Atis, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(datasets.Atis, "FILES", files)
        yield directory
        server.shutdown()


def test_a_download_gives_the_first_utterances_in_order_and_is_cached(mirror, capsys):
    assert list(read("tfds:atis/small:train")) == SPLITS["train"][:129]
    for file in mirror.iterdir():
        file.unlink()
    assert list(read("tfds:atis/small:dev")) == SPLITS["dev"]
    assert list(read("tfds:atis/small:validation")) == SPLITS["dev"]
    assert list(read("tfds:atis/small:test")) == SPLITS["test"]
    assert not capsys.readouterr().out
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize("error_name", ["Checksum", "DownloadError"])
def test_a_changed_or_missing_download_is_refused(mirror, error_name):
    (mirror / "dev.json").write_text("[]")
    if error_name == "DownloadError":
        (mirror / "dev.json").unlink()
    with pytest.raises(InputError, match=rf"download failed \(\w*{error_name}.*set C2C_DATA"):
        read("tfds:atis/small:train")


def test_a_local_directory_is_verified_and_used(mirror, monkeypatch):
    monkeypatch.setenv("C2C_DATA", str(mirror.parent))
    assert list(read("tfds:atis:train")) == SPLITS["train"]
    (mirror / "dev.json").write_text("[]")
    with pytest.raises(InputError, match=r"dev\.json: differs from the published file"):
        read("tfds:atis/small:train")


@pytest.mark.parametrize("address", ["tfds:mnist:train", "tfds:atis/tiny:train", "tfds:atis/small"])
def test_an_unknown_address_lists_the_known_ones(address):
    with pytest.raises(InputError, match=r"expected tfds:atis\|snips/small"):
        read(address)


def test_the_splits_match_the_paper(public_data, monkeypatch):
    monkeypatch.setenv("C2C_DATA", str(public_data))
    assert list(read("tfds:atis/medium:train")) == list(read(public_data / "atis/atis515_train"))
    assert [len(read(f"tfds:atis/medium:{split}")) for split in ("dev", "test")] == [500, 893]
    assert list(read("tfds:snips/small:train")) == list(read(public_data / "snips/train")[:130])
    assert list(read("tfds:snips/small:test")) == list(read(public_data / "snips/test"))
