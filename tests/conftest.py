import os
import tempfile
import uuid
from importlib.metadata import version
from pathlib import Path

import pytest
from cloud_storage import CloudStorage

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ["HF_HUB_OFFLINE"] = "1"
# The test models spend far longer compiling than running. XLA aborts on a flag that it does not
# know, so the second flag is limited to the version that it was checked on.
_XLA_FLAGS = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):
    _XLA_FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _XLA_FLAGS)

_CLOUD_STORAGE = pytest.StashKey()


def pytest_configure(config):
    """Google's libraries read their addresses once, some on import, so this precedes any test."""
    server, no_credentials = CloudStorage(), tempfile.TemporaryDirectory()
    config.add_cleanup(server.stop)
    config.add_cleanup(no_credentials.cleanup)
    config.stash[_CLOUD_STORAGE] = server
    os.environ.pop("GOOGLE_APPLICATION_CREDENTIALS", None)
    os.environ.update(server.environment(), CLOUDSDK_CONFIG=no_credentials.name)


@pytest.fixture
def four_devices():
    import jax

    if jax.device_count() != 4 or jax.default_backend() != "cpu":
        pytest.skip("needs four CPU devices")


@pytest.fixture
def cloud_storage(pytestconfig):
    """The stand-in server, for seeing its objects and making it refuse requests."""
    server = pytestconfig.stash[_CLOUD_STORAGE]
    yield server
    server.refuse = None


@pytest.fixture
def bucket(cloud_storage):
    """An empty `gs://BUCKET/PREFIX`, as a string. Subprocesses reach it too."""
    name = f"bucket-{uuid.uuid4().hex[:8]}"
    cloud_storage.buckets[name] = {}
    yield f"gs://{name}/tests"
    del cloud_storage.buckets[name]


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Keeps the suite out of the user's cache, and lets subprocesses share compiled steps."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def public_data():
    directory = Path(os.environ.get("C2C_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (directory / "atis").is_dir():
        pytest.skip("set C2C_DATA to a directory with the public ATIS and Snips sets")
    return directory


@pytest.fixture
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
