import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from corpus_helpers import REFERENCE

from c2c_jax import InputError
from c2c_jax.models.bert import Bert, multiply_matrices
from c2c_jax.models.bert_layout import TOKEN_TABLE, export_bert, load_bert
from c2c_jax.models.hub import ModelRepository
from c2c_jax.models.params import unflatten_params

ENCODERS = REFERENCE / "encoders"
EXPECTED = np.load(ENCODERS / "hidden_states.npz")


def compute_hidden_states(directory):
    """Packs the reference tokens into one row, after another sequence."""
    architecture, params = load_bert(ModelRepository(str(directory)))
    embeddings = params.pop(TOKEN_TABLE)[np.r_[7, 8, 9, EXPECTED["token_ids"]]]
    positions, is_first = np.r_[0:3, 0:12], np.arange(15) < 3
    inputs = embeddings[None], positions[None], (is_first[:, None] == is_first)[None]
    return jax.jit(Bert(architecture).apply)({"params": unflatten_params(params)}, *inputs)[0, 3:]


@pytest.mark.parametrize("name", ["bert", "roberta", "distilbert"])
def test_hidden_states_match_transformers_before_and_after_export(name, tmp_path):
    np.testing.assert_allclose(compute_hidden_states(ENCODERS / name), EXPECTED[name], atol=2e-5)

    config, tensors = export_bert(*load_bert(ModelRepository(str(ENCODERS / name))))
    (tmp_path / "config.json").write_text(json.dumps(config))
    contiguous = {key: np.ascontiguousarray(tensor) for key, tensor in tensors.items()}
    safetensors.numpy.save_file(contiguous, tmp_path / "model.safetensors")
    np.testing.assert_allclose(compute_hidden_states(tmp_path), EXPECTED[name], atol=2e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.1)])
def test_mixed_precision_gradients_match_autodiff(precision, tolerance):
    rng = np.random.default_rng(0)
    inputs, kernel, cotangent = (rng.normal(size=s).astype("f") for s in [(5, 4), (4, 3), (5, 3)])
    _, actual = jax.vjp(lambda *operands: multiply_matrices(precision, *operands), inputs, kernel)
    _, expected = jax.vjp(jnp.matmul, inputs, kernel)
    for pair in zip(actual(cotangent), expected(cotangent), strict=True):
        np.testing.assert_allclose(*pair, atol=tolerance)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet"}, "model_type is 'mpnet'; expected one of bert"),
        ({"position_embedding_type": "relative_key"}, "expected one of absolute"),
        ({"hidden_size": None}, "missing key 'hidden_size'"),
        ({"num_hidden_layers": 2}, "the weights lack encoder.layer.1"),
    ],
)
def test_an_unsupported_checkpoint_is_rejected(changes, message, tmp_path):
    shutil.copytree(ENCODERS / "bert", tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | changes))
    with pytest.raises(InputError, match=message):
        load_bert(ModelRepository(str(tmp_path)))
