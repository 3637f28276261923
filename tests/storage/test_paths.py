"""The path layer, on a local disk and in a bucket."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from file_helpers import read_files

from c2c_jax.errors import InputError
from c2c_jax.storage import files
from c2c_jax.storage.files import as_path

OLD = {"seq.in": "old", "seq.out": "old", "label": "old"}


@pytest.fixture(params=["local", "bucket"])
def directory(request, tmp_path):
    return as_path(tmp_path if request.param == "local" else request.getfixturevalue("bucket"))


def test_as_path_keeps_urls_intact():
    assert as_path("a/b:c") == Path("a/b:c")
    path = as_path("gs://bucket/a b/c.yml")
    same = (path, as_path(path), path.resolve(), path.absolute(), path.parent / "c.yml")
    assert set(map(str, same)) == {"gs://bucket/a b/c.yml"}


@pytest.mark.parametrize(
    "name", ["s3://b/x", "https://b/x", "gs://", "gs:///x", "gs://b/../x", Path("gs://b/x")]
)
def test_unsupported_urls_are_rejected(name):
    with pytest.raises(InputError, match=f"^{name}: .*gs://"):
        as_path(name)


@pytest.mark.parametrize("name", ["out", "o[u]t *?#%20é~"])
def test_writing_replacing_and_removing_touch_nothing_else(directory, name):
    files.write_atomically(directory / "out2", "neighbor")
    files.write_atomically(directory / "out x#%20é~" / "a", "matches the name as a pattern")
    files.write_atomically(directory / name, OLD)
    files.write_atomically(directory / name, {"seq.in": "né", "deep/er~": b"", "deep/x": b"\n"})
    assert sorted(files.list_files(directory / name)) == ["deep/er~", "deep/x", "seq.in"]
    assert {path.name for path in (directory / name / "deep").iterdir()} == {"er~", "x"}
    assert (directory / name / "seq.in").read_text("utf-8") == "né"
    assert (directory / name / "seq.in").stat().st_size == 3
    files.remove_path(directory / name / "seq.in")
    assert sorted(files.list_files(directory / name)) == ["deep/er~", "deep/x"]
    files.remove_path(directory / name)
    files.remove_path(directory / name)
    files.check_writable(directory / name)
    assert sorted(files.list_files(directory)) == ["out x#%20é~/a", "out2"]


def test_files_and_directories_do_not_replace_each_other(directory):
    files.write_atomically(directory / "a" / "b", "kept")
    with pytest.raises(InputError, match="Is a directory"):
        files.write_atomically(directory / "a", "text")
    with pytest.raises(InputError, match="Not a directory"):
        files.write_atomically(directory / "a" / "b", OLD)
    assert list(files.list_files(directory)) == ["a/b"]


def test_paths_overlap(directory):
    assert files.paths_overlap(directory / "a", as_path(f"{directory}//a/"))
    assert files.paths_overlap(directory / "a", directory / "a" / "b")
    assert files.paths_overlap(directory / "a" / "b", directory)
    assert not files.paths_overlap(directory / "a", directory / "ab")
    assert not files.paths_overlap(directory / "a", as_path("gs://other/tests/a"))
    assert not files.paths_overlap(as_path("gs://b/a"), Path("/gs/b/a"))


def test_removing_a_link_leaves_its_target(tmp_path):
    files.write_atomically(tmp_path / "real", OLD)
    (tmp_path / "link").symlink_to("real")
    files.remove_path(tmp_path / "link")
    assert not (tmp_path / "link").is_symlink()
    assert read_files(tmp_path / "real") == OLD


def test_listings_are_not_cached_and_omit_directory_markers(bucket, cloud_storage):
    cloud_storage.put_files(bucket, {"": "", "a": "1", "empty/": ""})
    assert {path.name for path in as_path(bucket).iterdir()} == {"a", "empty"}
    cloud_storage.put_files(bucket, {"b": "2"})
    assert (as_path(bucket) / "b").is_file()
    assert files.list_files(as_path(bucket)) == ["a", "b"]
    files.remove_path(as_path(bucket))
    assert cloud_storage.read_files(bucket) == {}


def test_a_whole_bucket_is_a_directory(bucket, cloud_storage):
    root = as_path(bucket).parent
    files.check_writable(root)
    files.write_atomically(root, OLD)
    assert cloud_storage.read_files(root) == OLD
    files.remove_path(root)
    assert root.is_dir()
    assert not list(root.iterdir())


@pytest.mark.parametrize("method_name", ["exists", "is_dir", "is_file", "iterdir", "read_bytes"])
def test_denied_access_is_not_reported_as_a_missing_path(bucket, cloud_storage, method_name):
    cloud_storage.refuse = lambda *_: 403
    with pytest.raises(InputError, match=f"^{bucket}: Permission denied"):
        getattr(as_path(bucket), method_name)()


class FolderApi:
    """The gRPC folder API of a hierarchical bucket, where a directory outlives its objects."""

    def __init__(self, bucket_name, directories):
        self.names = {f"projects/_/buckets/{bucket_name}/folders/{name}" for name in directories}

    async def get_folder(self, request, **_):
        from google.api_core.exceptions import NotFound

        if request.name not in self.names:
            raise NotFound(request.name)
        return self._build_folder(request.name)

    async def list_folders(self, request, **_):
        async def iterate():
            for name in sorted(self.names):
                if f"{name}/".startswith(f"{request.parent}/folders/{request.prefix}"):
                    yield self._build_folder(name)

        return iterate()

    async def delete_folder(self, request, **_):
        assert not any(name.startswith(f"{request.name}/") for name in self.names)
        self.names.remove(request.name)

    def _build_folder(self, name):
        return SimpleNamespace(name=f"{name}/", create_time=0, update_time=0, metageneration=1)


def test_removing_deletes_the_directories_of_a_hierarchical_bucket(
    bucket, cloud_storage, monkeypatch
):
    from gcsfs.extended_gcsfs import ExtendedGcsFileSystem

    from c2c_jax.storage.gcs import _get_file_system

    async def is_hierarchical(_):
        return True

    directories = ["tests", "tests/24", "tests/24/state", "tests/24/state/empty", "tests/240"]
    api, file_system = FolderApi(bucket.split("/")[2], directories), _get_file_system()
    assert type(file_system) is ExtendedGcsFileSystem
    monkeypatch.setattr(file_system, "_is_bucket_hns_enabled", is_hierarchical)
    monkeypatch.setattr(file_system, "_storage_control_client", api)
    cloud_storage.put_files(bucket, {"24/state/data": "old", "240/data": "new"})
    files.remove_path(as_path(bucket) / "24")
    assert {name.partition("/folders/")[2] for name in api.names} == {"tests", "tests/240"}
    assert cloud_storage.read_files(bucket) == {"240/data": "new"}
