"""The tagger file: safetensors, with a JSON description and a checksum in its metadata."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError
from tokenizers import Tokenizer

from c2c_jax.errors import InputError
from c2c_jax.models.bert import BertArchitecture
from c2c_jax.models.params import flatten_params
from c2c_jax.models.vocabulary import load_text_vocabulary
from c2c_jax.storage import files
from c2c_jax.storage.migrations import migrate
from c2c_jax.tagger.bilstm import BiLSTM
from c2c_jax.tagger.bilstm_model import BiLSTMModel
from c2c_jax.tagger.encoder_model import EncoderModel
from c2c_jax.tagger.model import HostParams, Labels, TaggerModel
from c2c_jax.tagger.packing import Rows
from c2c_jax.tagger.pieces import PieceTokenizer
from c2c_jax.tagger.vectors import WordVectors

_DESCRIPTION_KEY = "c2c_tagger"


def _upgrade_1_to_2(description: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has only the BiLSTM, no intents and no checksum."""
    renamed = {"words": "vocabulary_size", "tags": "tag_count", "layers": "layer_count"}
    sizes = {renamed.get(key, key): size for key, size in description["model"].items()}
    return description | {"kind": "bilstm", "model": sizes | {"intent_count": 0}, "intents": []}


_MIGRATIONS = [_upgrade_1_to_2]


def serialize_tagger(model: TaggerModel, weights: HostParams) -> bytes:
    description = {"format_version": len(_MIGRATIONS) + 1, **asdict(model.labels)}
    tensors = dict(weights)
    if isinstance(model, EncoderModel):
        description |= {
            "kind": "encoder",
            "model": asdict(model.architecture),
            "window_length": model.tokenizer.window_length,
            "clitics": model.clitics,
        }
        tensors["embeddings"] = model.embeddings
        tensors["tokenizer"] = np.frombuffer(model.tokenizer.backend.to_str().encode(), np.uint8)
    elif isinstance(model, BiLSTMModel):
        unseen = model.unseen_vectors
        description |= {
            "kind": "bilstm",
            "model": {key: size for key, size in asdict(model.network).items() if size is not None},
            "words": model.words,
            "unseen": unseen and unseen.pieces.to_json(),
        }
        tensors |= {"unseen": unseen.table} if unseen else {}
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    description["sha256"] = _compute_checksum(description, tensors)
    return safetensors.numpy.save(tensors, {_DESCRIPTION_KEY: json.dumps(description)})


def is_tagger_file(path: Path) -> bool:
    with files.translate_errors(path):
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return f'"{_DESCRIPTION_KEY}"'.encode() in stream.read(64)


def read_tagger(path: Path) -> tuple[TaggerModel, HostParams]:
    with files.translate_errors(path):
        content = path.read_bytes()
    try:
        # safetensors reads metadata only from local files. Its header is JSON, after its length.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        stored = dict(json.loads(header["__metadata__"][_DESCRIPTION_KEY]))
    except (ValueError, KeyError, TypeError):
        raise InputError("is not a saved tagger", path) from None
    version = stored.get("format_version")
    description = migrate(stored, version, _MIGRATIONS, path)
    try:
        tensors = safetensors.numpy.load(content)
        del content
        if version != 1 and stored.pop("sha256") != _compute_checksum(stored, tensors):
            raise ValueError("the checksum does not match")
        return _build_model(description, tensors), tensors
    except KeyError as error:
        raise InputError(f"the tagger is damaged: missing key {error}", path) from None
    except (SafetensorError, ValueError, TypeError) as error:
        raise InputError(f"the tagger is damaged: {error}", path) from None


def _build_model(description: dict[str, Any], tensors: HostParams) -> TaggerModel:
    """Removes the tensors that are not trained weights from `tensors`."""
    labels = Labels(tuple(description["tags"]), tuple(description["intents"]))
    if description["kind"] == "encoder":
        backend = Tokenizer.from_buffer(tensors.pop("tokenizer").tobytes())
        return EncoderModel(
            BertArchitecture(**description["model"]),
            labels,
            PieceTokenizer(backend, description["window_length"]),
            tensors.pop("embeddings"),
            tuple(description["clitics"]),
        )
    vocabulary = description["unseen"] and load_text_vocabulary(description["unseen"])
    unseen = WordVectors(vocabulary, tensors.pop("unseen")) if description["unseen"] else None
    network, words = BiLSTM(**description["model"]), tuple(description["words"])
    # A file of format 1 has no checksum, so its sizes are compared with each other.
    rows: Any = Rows(*np.zeros((2, 1, 1), np.int32))
    expected = flatten_params(jax.eval_shape(network.init, jax.random.key(0), rows, None)["params"])
    if (
        jax.tree.map(np.shape, tensors) != jax.tree.map(np.shape, expected)
        or labels.count_classes() != (network.tag_count, network.intent_count)
        or len(words) >= network.vocabulary_size
    ):
        raise ValueError("the weights' shapes do not match its description")
    return BiLSTMModel(network, labels, words, unseen)


def _compute_checksum(description: dict[str, Any], tensors: HostParams) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.data)
    return digest.hexdigest()
