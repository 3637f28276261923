"""A small hand-built Llama that generates slot values for `demo:train`."""

import json

import numpy as np
from corpus_helpers import REFERENCE
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import c2c_jax
from c2c_jax.augmentation.slot_values.prompts import PREAMBLE

NEW_VALUES = ["Zagreb", "Tirana", "Windhoek", "Maputo", "Tbilisi", "Yerevan"]
WIDTH = 8
ENCODER = REFERENCE / "encoders" / "bert"


def save_language_model(directory):
    """After ";" it predicts `NEW_VALUES`, and after any other token ";" or a newline."""
    directory.mkdir(exist_ok=True)
    tokenizer = _build_tokenizer()
    tokenizer.save(str(directory / "tokenizer.json"))
    size, (separator, newline) = tokenizer.get_vocab_size(), tokenizer.encode(";\n").ids

    # The block outputs zero, so dimension 1 of the hidden state marks the separator.
    table, head = np.eye(WIDTH)[np.int32(np.arange(size) == separator)], np.zeros((size, WIDTH))
    head[tokenizer.encode(" " + " ".join(NEW_VALUES)).ids, 1] = head[[separator, newline], 0] = 5
    tensors = {"embed_tokens": table, "lm_head": head, "norm": np.ones(WIDTH)}
    for name in ("input_layernorm", "post_attention_layernorm"):
        tensors[f"layers.0.{name}"] = np.ones(WIDTH)
    for name in [*(f"self_attn.{x}" for x in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]:
        tensors[f"layers.0.{name}_proj"] = np.zeros((WIDTH, WIDTH))
    weights = {f"{name}.weight": np.float32(tensor) for name, tensor in tensors.items()}
    save_file(weights, directory / "model.safetensors")
    config = {"model_type": "llama", "vocab_size": size, "hidden_size": WIDTH}
    config |= {"intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2}
    (directory / "config.json").write_text(json.dumps(config))
    return directory


def _build_tokenizer():
    """Each word of the corpus and of the prompt is one token, and other text is bytes."""
    corpus = c2c_jax.read("demo:train")
    words = " ".join(token for utterance in corpus for token in utterance.tokens)
    names = " ".join(tag[2:] for utterance in corpus for tag in utterance.tags).replace("_", " ")
    text = " ".join([words.title(), PREAMBLE, words, words.lower(), names.title(), *NEW_VALUES])
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pieces = [piece for piece, _ in splitter.pre_tokenize_str(text)]
    tokens = dict.fromkeys([*sorted(splitter.alphabet()), *pieces, *names.title().split()])
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.ByteLevel()
    return tokenizer
