"""Converts between `Bert`'s parameters and Transformers' checkpoints."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from c2c_jax.errors import InputError
from c2c_jax.models.bert import BertArchitecture
from c2c_jax.models.hub import ModelRepository
from c2c_jax.models.transformer import ACTIVATIONS

TOKEN_TABLE, POSITION_TABLE = "tokens", "positions"

_TOKEN_TENSOR = "embeddings.word_embeddings.weight"
_POSITION_TENSOR = "embeddings.position_embeddings.weight"
_TYPE_TENSOR = "embeddings.token_type_embeddings.weight"

# In the order of `BertArchitecture`'s fields.
_CONFIG_KEYS = (
    "vocab_size",
    "max_position_embeddings",
    "num_hidden_layers",
    "hidden_size",
    "num_attention_heads",
    "intermediate_size",
    "hidden_act",
    "layer_norm_eps",
)
_DISTILBERT_CONFIG_KEYS = {
    "num_hidden_layers": "n_layers",
    "hidden_size": "dim",
    "num_attention_heads": "n_heads",
    "intermediate_size": "hidden_dim",
    "hidden_act": "activation",
}
_BERT_LAYERS = {
    "qkv": [f"attention.self.{name}" for name in ("query", "key", "value")],
    "attention_out": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "mlp_in": ["intermediate.dense"],
    "mlp_out": ["output.dense"],
    "mlp_norm": ["output.LayerNorm"],
}
_DISTILBERT_LAYERS = {
    "qkv": [f"attention.{name}_lin" for name in "qkv"],
    "attention_out": ["attention.out_lin"],
    "attention_norm": ["sa_layer_norm"],
    "mlp_in": ["ffn.lin1"],
    "mlp_out": ["ffn.lin2"],
    "mlp_norm": ["output_layer_norm"],
}
_MODEL_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta")


def load_bert(repository: ModelRepository) -> tuple[BertArchitecture, dict[str, np.ndarray]]:
    """Returns the architecture and the flat float32 parameters of a pretrained encoder."""
    config = repository.read_config()
    model_type = config.get("model_type")
    if model_type not in _MODEL_TYPES:
        cause = f"model_type is {model_type!r}; expected one of {', '.join(_MODEL_TYPES)}"
        raise InputError(cause, repository.name)
    is_distilbert = model_type == "distilbert"
    if is_distilbert:
        config |= {key: config.get(alias) for key, alias in _DISTILBERT_CONFIG_KEYS.items()}
    config.setdefault("layer_norm_eps", 1e-12)
    for key, supported in (("hidden_act", ACTIVATIONS), ("position_embedding_type", ["absolute"])):
        if key in config and config[key] not in supported:
            cause = f"{key} is {config[key]!r}; expected one of {', '.join(supported)}"
            raise InputError(cause, repository.name)
    if missing := [key for key in _CONFIG_KEYS if config.get(key) is None]:
        raise InputError(f"config.json: missing key {missing[0]!r}", repository.name)
    # RoBERTa numbers its positions from one past the padding id.
    first_position = config.get("pad_token_id", 1) + 1 if "roberta" in model_type else 0
    config["max_position_embeddings"] -= first_position
    architecture = BertArchitecture(*(config[key] for key in _CONFIG_KEYS))

    read_tensor = repository.open_tensors(("bert.", "distilbert.", "roberta."))
    # Every token has type 0, so that embedding is a constant to add to each position's.
    type_embedding = 0 if is_distilbert else read_tensor(_TYPE_TENSOR)[0]
    params = {
        TOKEN_TABLE: read_tensor(_TOKEN_TENSOR),
        POSITION_TABLE: read_tensor(_POSITION_TENSOR)[first_position:] + type_embedding,
    }
    for path, names in _iter_tensor_names(architecture, is_distilbert):
        # Checkpoints converted from TensorFlow call a norm's parameters gamma and beta.
        aliases = [n.replace("m.weight", "m.gamma").replace("m.bias", "m.beta") for n in names]
        tensors = list(map(read_tensor, names, aliases))
        params[path] = np.ascontiguousarray(np.concatenate(tensors).T)
    return architecture, params


def export_bert(
    architecture: BertArchitecture, params: Mapping[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the config and the tensors of an equivalent Transformers `BertModel`."""
    config = dict(zip(_CONFIG_KEYS, astuple(architecture), strict=True))
    tensors = {
        _TOKEN_TENSOR: params[TOKEN_TABLE],
        _POSITION_TENSOR: params[POSITION_TABLE],
        _TYPE_TENSOR: np.zeros((1, architecture.width), np.float32),
    }
    for path, names in _iter_tensor_names(architecture, is_distilbert=False):
        tensors.update(zip(names, np.split(params[path].T, len(names)), strict=True))
    return config | {"model_type": "bert", "type_vocab_size": 1}, tensors


def _iter_tensor_names(
    architecture: BertArchitecture, is_distilbert: bool
) -> Iterator[tuple[str, list[str]]]:
    """Yields each parameter's path, and the tensors whose transposed concatenation it is."""
    stack = "transformer" if is_distilbert else "encoder"
    modules = {"embedding_norm": ["embeddings.LayerNorm"]} | {
        f"block_{index}/{layer}": [f"{stack}.layer.{index}.{name}" for name in names]
        for index in range(architecture.layer_count)
        for layer, names in (_DISTILBERT_LAYERS if is_distilbert else _BERT_LAYERS).items()
    }
    for path, names in modules.items():
        weight = "scale" if path.endswith("norm") else "kernel"
        yield f"{path}/{weight}", [f"{name}.weight" for name in names]
        yield f"{path}/bias", [f"{name}.bias" for name in names]
