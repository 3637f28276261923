"""The config fields and tensor names of GPT-2 and Llama in Transformers."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from c2c_jax.models.transformer import ACTIVATIONS, Architecture

_LLAMA3_ROTARY_FIELDS = (
    "factor",
    "low_freq_factor",
    "high_freq_factor",
    "original_max_position_embeddings",
)


class Parameter(NamedTuple):
    path: str
    names: tuple[str, ...]
    """The stored tensors that it is made from."""
    convert: Callable[..., np.ndarray] = np.asarray


def read_architecture(config: Mapping[str, Any]) -> Architecture:
    """Parses the `config` in config.json. Absent fields take the defaults of Transformers."""
    readers = {"gpt2": _read_gpt2_config, "llama": _read_llama_config}
    if (model_type := config.get("model_type", "gpt2")) not in readers:
        raise ValueError(f"the model type is {model_type!r}, but only gpt2 and llama are supported")
    try:
        architecture = readers[model_type](config)
    except KeyError as error:
        raise ValueError(f"the field {error} is missing") from None
    if architecture.activation not in ACTIVATIONS:
        raise ValueError(f"the activation function {architecture.activation!r} is not supported")
    return architecture


def list_parameters(architecture: Architecture) -> Iterator[Parameter]:
    """Yields each parameter of a `Transformer` with this `architecture`."""
    if not architecture.tied_head:
        yield Parameter("head", ("lm_head.weight",))
    yield from (
        _list_llama_parameters(architecture)
        if architecture.is_llama
        else _list_gpt2_parameters(architecture)
    )


def _read_gpt2_config(config: Mapping[str, Any]) -> Architecture:
    width = config.get("n_embd", 768)
    return Architecture(
        vocabulary_size=config.get("vocab_size", 50257),
        positions=config.get("n_positions", 1024),
        layers=config.get("n_layer", 12),
        width=width,
        heads=config.get("n_head", 12),
        mlp_width=config.get("n_inner") or 4 * width,
        activation=config.get("activation_function", "gelu_new"),
        norm_epsilon=config.get("layer_norm_epsilon", 1e-5),
        tied_head=config.get("tie_word_embeddings", True),
        scale_by_head_width=config.get("scale_attn_weights", True),
        scale_by_depth=config.get("scale_attn_by_inverse_layer_idx", False),
    )


def _read_llama_config(config: Mapping[str, Any]) -> Architecture:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    scaling = None
    rotary = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if (rotary_type := rotary.get("rope_type", rotary.get("type", "default"))) == "llama3":
        scaling = tuple(rotary[field] for field in _LLAMA3_ROTARY_FIELDS)
    elif rotary_type != "default":
        raise ValueError(f"rope_type is {rotary_type!r}; expected 'default' or 'llama3'")
    if config.get("attention_bias") or config.get("mlp_bias"):
        raise ValueError("a Llama with biases is not supported")
    if (config.get("head_dim") or width // heads) * heads != width:
        raise ValueError("a head_dim other than hidden_size / num_attention_heads is not supported")
    return Architecture(
        vocabulary_size=config["vocab_size"],
        positions=config.get("max_position_embeddings", 2048),
        layers=config["num_hidden_layers"],
        width=width,
        heads=heads,
        mlp_width=config["intermediate_size"],
        activation=config.get("hidden_act", "silu"),
        norm_epsilon=config.get("rms_norm_eps", 1e-6),
        tied_head=config.get("tie_word_embeddings", False),
        family="llama",
        heads_a_key=heads // (config.get("num_key_value_heads") or heads),
        rotary_base=float(rotary.get("rope_theta", config.get("rope_theta", 10000))),
        rotary_scaling=scaling,
    )


def _list_gpt2_parameters(architecture: Architecture) -> Iterator[Parameter]:
    yield Parameter("tokens", ("wte.weight",))
    yield Parameter("positions", ("wpe.weight",))
    block_modules = {
        "attention_norm": "ln_1",
        "qkv": "attn.c_attn",
        "attention_out": "attn.c_proj",
        "mlp_norm": "ln_2",
        "mlp_in": "mlp.c_fc",
        "mlp_out": "mlp.c_proj",
    }
    modules = {"final_norm": "ln_f"} | {
        f"block_{depth}/{path}": f"h.{depth}.{stored_name}"
        for depth in range(architecture.layers)
        for path, stored_name in block_modules.items()
    }
    for path, stored_name in modules.items():
        weight = "scale" if path.endswith("norm") else "kernel"
        yield Parameter(f"{path}/{weight}", (f"{stored_name}.weight",))
        yield Parameter(f"{path}/bias", (f"{stored_name}.bias",))


def _list_llama_parameters(architecture: Architecture) -> Iterator[Parameter]:
    yield Parameter("tokens", ("embed_tokens.weight",))
    yield Parameter("final_norm/scale", ("norm.weight",))
    block_modules = {
        "attention_norm/scale": ["input_layernorm"],
        "qkv/kernel": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
        "attention_out/kernel": ["self_attn.o_proj"],
        "mlp_norm/scale": ["post_attention_layernorm"],
        "mlp_in/kernel": ["mlp.gate_proj"],
        "mlp_gated/kernel": ["mlp.up_proj"],
        "mlp_out/kernel": ["mlp.down_proj"],
    }
    for depth in range(architecture.layers):
        for path, modules in block_modules.items():
            names = tuple(f"layers.{depth}.{module}.weight" for module in modules)
            yield Parameter(f"block_{depth}/{path}", names, lambda *parts: np.concatenate(parts).T)
