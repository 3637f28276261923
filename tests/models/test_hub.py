"""Downloads, with the hub's client replaced by a stand-in that fills its cache."""

import errno
import shutil
from unittest.mock import Mock

import pytest
from corpus_helpers import REFERENCE
from huggingface_hub import errors

from c2c_jax import InputError, load_config
from c2c_jax.models.hub import PINNED_REVISIONS
from c2c_jax.models.pretrained import PretrainedModel

NAME, COMMIT = "example/model", "0" * 40


@pytest.fixture
def download(tmp_path, monkeypatch):
    repository = tmp_path / "models--example--model"
    for directory in (snapshot := repository / "snapshots" / COMMIT, repository / "refs"):
        directory.mkdir(parents=True)

    def copy_file(name, filename, revision):
        if not (source := REFERENCE / "unusual" / filename).exists():
            raise errors.RemoteEntryNotFoundError(filename, response=Mock())
        if revision is None:
            (repository / "refs" / "main").write_text(COMMIT)
        return shutil.copy(source, snapshot)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", mock := Mock(side_effect=copy_file))
    return mock


@pytest.mark.parametrize("revision", [None, COMMIT])
def test_a_sharded_model_is_downloaded_once_and_config_first(download, revision, monkeypatch):
    monkeypatch.setitem(PINNED_REVISIONS, NAME, revision)
    model = PretrainedModel.find(NAME)
    download.assert_called_once_with(NAME, "config.json", revision=revision)
    paths = model.load_params().keys()
    download.reset_mock()
    assert PretrainedModel.find(NAME).load_params().keys() == paths
    download.assert_not_called()


def test_the_default_models_are_pinned():
    for config in map(load_config, ("default", "paper", "large")):
        names = {config.model.backbone, config.invent.model, config.invent.encoder}
        assert names - {None} <= {*PINNED_REVISIONS}


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError("", response=Mock()), "it is gated: request access"),
        (errors.RepositoryNotFoundError("", response=Mock()), "check the name"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left on device: set HF_HOME"),
    ],
)
def test_a_failed_download_names_its_cause(download, error, message):
    download.side_effect = error
    with pytest.raises(InputError, match=message):
        PretrainedModel.find(NAME)
