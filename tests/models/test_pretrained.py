import json
import shutil
from functools import partial

import jax
import ml_dtypes
import numpy as np
import pytest
from corpus_helpers import REFERENCE
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, normalizers, pre_tokenizers
from tokenizers.models import BPE

import c2c_jax
from c2c_jax import InputError, load_config
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.templates.initialization import init_trainable_params, load_frozen_params
from c2c_jax.augmentation.templates.pairing import build_training_pairs
from c2c_jax.augmentation.templates.spec import build_generator_spec
from c2c_jax.config import DevicesConfig
from c2c_jax.data.templates import collect_templates
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.models.params import unflatten_params
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.models.transformer import Transformer
from c2c_jax.models.vocabulary import SubwordVocabulary

EXPECTED = np.load(REFERENCE / "logits.npz")


def compute_logits(directory):
    pretrained, tokens = PretrainedModel.find(str(directory)), EXPECTED["tokens"]
    return apply_model(pretrained.architecture, pretrained.load_params(), tokens)


@partial(jax.jit, static_argnums=0)
def apply_model(architecture, params, tokens):
    model = Transformer(architecture).bind({"params": unflatten_params(params)})
    hidden, _ = model(tokens, np.arange(len(tokens)), np.tri(len(tokens), dtype=bool))
    return model.compute_logits(hidden)


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(REFERENCE / "plain", tmp_path / "model")


@pytest.mark.parametrize("variant", ["plain", "unusual", "llama"])
def test_logits_match_transformers(variant):
    np.testing.assert_allclose(compute_logits(REFERENCE / variant), EXPECTED[variant], atol=1e-4)


@pytest.mark.parametrize("variant", ["plain", "llama"])
def test_bfloat16_barely_changes_the_distribution(variant):
    pretrained = PretrainedModel.find(str(REFERENCE / variant))
    params = pretrained.put_on_devices(Hardware(DevicesConfig(count=1, precision="bfloat16")))
    assert params["head"].dtype == params["block_0/qkv/kernel"].dtype == "bfloat16"
    logits = apply_model(pretrained.architecture, params, EXPECTED["tokens"])
    exact, rounded = (np.asarray(jax.nn.log_softmax(x)) for x in (EXPECTED[variant], logits))
    assert 0 < (np.exp(exact) * (exact - rounded)).sum(axis=-1).max() < 0.002


def test_rotary_settings_in_the_layout_before_transformers_5(tmp_path):
    directory = shutil.copytree(REFERENCE / "llama", tmp_path / "model")
    edit_config(rope_parameters=None, rope_scaling=None, rope_theta=50)(directory)
    np.testing.assert_allclose(compute_logits(directory), EXPECTED["llama"], atol=1e-4)
    scaling = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 16}
    edit_config(rope_scaling=scaling | {"low_freq_factor": 1.0, "high_freq_factor": 4.0})(directory)
    np.testing.assert_allclose(compute_logits(directory), EXPECTED["llama3"], atol=1e-4)
    assert abs(EXPECTED["llama3"] - EXPECTED["llama"]).max() > 0.01
    edit_config(rope_scaling={"rope_type": "yarn"})(directory)
    with pytest.raises(InputError, match="rope_type is 'yarn'"):
        compute_logits(directory)


def test_a_tied_checkpoint_may_store_only_the_head(directory):
    tensors = load_file(directory / "model.safetensors")
    tensors["lm_head.weight"] = tensors.pop("transformer.wte.weight")
    save_file(tensors, directory / "model.safetensors")
    np.testing.assert_allclose(compute_logits(directory), EXPECTED["plain"], atol=1e-4)


def test_keys_without_a_prefix_and_stored_masks(directory):
    stored = load_file(directory / "model.safetensors")
    tensors = {key.removeprefix("transformer."): value for key, value in stored.items()}
    save_file(tensors | {"h.0.attn.bias": np.ones((1, 1, 4, 4))}, directory / "model.safetensors")
    np.testing.assert_allclose(compute_logits(directory), EXPECTED["plain"], atol=1e-4)


@pytest.mark.parametrize("variant", ["plain", "unusual"])
def test_both_tokenizer_layouts_round_trip_any_script(variant):
    text = SubwordVocabulary(PretrainedModel.find(str(REFERENCE / variant)).load_tokenizer())
    words = ["book", "it's", "größe", "下雨"]
    assert text.decode([token for word in words for token in text.encode(word)]) == words


@pytest.mark.parametrize("is_legacy", [False, True])
def test_sentencepiece_tokens_keep_their_leading_space(is_legacy):
    """Llama 2's tokenizer, as Transformers stores it with and without `legacy`."""
    pieces = ["<0x3B>", "▁", "a", "b", ";", "▁a", "▁b"]
    merges = [("▁", "a"), ("▁", "b")]
    tokenizer = Tokenizer(BPE(dict(zip(pieces, range(7), strict=True)), merges, byte_fallback=True))
    if is_legacy:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    text = SubwordVocabulary(tokenizer)
    assert text.list_token_texts() == [";", " ", "a", "b", ";", " a", " b"]
    assert text.encode("b a;") == [6, 5, 4]
    assert (text.find_token(";"), text.find_token(";;")) == (4, None)


def store_weights_as(dtype):
    def edit(directory):
        tensors = load_file(directory / "model.safetensors")
        converted = {name: tensor.astype(dtype) for name, tensor in tensors.items()}
        save_file(converted, directory / "model.safetensors")

    return edit


def edit_config(**changes):
    def edit(directory):
        config = json.loads((directory / "config.json").read_text())
        (directory / "config.json").write_text(json.dumps(config | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda directory: (directory / "model.safetensors").unlink(), "call save_pretrained"),
        (
            lambda directory: (directory / "model.safetensors").write_text("x"),
            "weights are damaged",
        ),
        (lambda directory: (directory / "tokenizer.json").unlink(), "needs tokenizer.json"),
        (lambda directory: (directory / "config.json").unlink(), "config.json: No such file"),
        (edit_config(model_type="bert"), "only gpt2 and llama are supported"),
        (edit_config(quantization_config={"load_in_8bit": True}), "quantization_config is set"),
        (store_weights_as(np.int8), "has dtype I8; expected one of F16"),
        (store_weights_as(ml_dtypes.float8_e4m3fn), "has dtype F8_E4M3"),
        (edit_config(n_layer=3), "the weights lack h.2"),
        (edit_config(n_positions=20), "lower config.pairing.max_source_size"),
        (shutil.rmtree, "could not be downloaded .* --config scratch"),
    ],
)
def test_an_unusable_model_is_explained(directory, damage, message):
    damage(directory)
    config = load_config("default", {"model.backbone": directory, "invent.model": None})
    with pytest.raises(InputError, match=message):
        c2c_jax.augment(c2c_jax.read("demo:train"), config)


@pytest.mark.parametrize(
    ("recipe", "variant"), [("default", "plain"), ("paper", "unusual"), ("default", "llama")]
)
def test_training_starts_from_the_pretrained_weights(recipe, variant):
    corpus, config = c2c_jax.read("demo:train"), load_config(recipe)
    pretrained = PretrainedModel.find(str(REFERENCE / variant))
    spec = build_generator_spec(
        CorpusStatistics(corpus), build_training_pairs(corpus, config), config, 0, pretrained
    )
    frozen, original = load_frozen_params(spec, pretrained), pretrained.load_params()
    weights = frozen | init_trainable_params(spec, pretrained)
    vocabulary = spec.vocabulary

    (token,), (pretrained_token,) = (
        vocabulary.text.encode("to"),
        SubwordVocabulary(pretrained.load_tokenizer()).encode("to"),
    )
    np.testing.assert_array_equal(
        weights["backbone/tokens"][token], original["tokens"][pretrained_token]
    )
    kernel = "block_1/qkv/kernel"
    np.testing.assert_array_equal(weights[f"backbone/{kernel}"], original[kernel])
    expected_shapes = spec.get_param_shapes() | spec.get_param_shapes(frozen=True)
    assert {path: weight.shape for path, weight in weights.items()} == expected_shapes
    assert {leaf.dtype for leaf in jax.tree.leaves(weights)} == {np.dtype("float32")}
    assert (f"backbone/{kernel}" in frozen) == (recipe == "default")
    for template in collect_templates(corpus):
        assert vocabulary.decode(vocabulary.encode(template), template.intent) == template
