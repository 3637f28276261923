"""Exports an encoder tagger as a Transformers `BertForTokenClassification` directory."""

import json
from importlib import resources

import numpy as np
import safetensors.numpy

from c2c_jax.data.tokens import TOKEN_PATTERN
from c2c_jax.errors import InputError
from c2c_jax.models.bert_layout import TOKEN_TABLE, export_bert
from c2c_jax.tagger.encoder_model import EncoderModel
from c2c_jax.tagger.model import HostParams, TaggerModel

_PIPELINE = {
    "impl": "transformers_pipeline.TaggerPipeline",
    "pt": ["AutoModelForTokenClassification"],
}
_PIPELINE_FILES = ("transformers_pipeline.py", "viterbi.py")


def build_export_files(model: TaggerModel, weights: HostParams) -> dict[str, str | bytes]:
    """Returns the content of each file of the directory."""
    if not isinstance(model, EncoderModel):
        raise InputError("Transformers has no BiLSTM; export a tagger of the default recipe")
    params = {path.removeprefix("encoder/"): array for path, array in weights.items()}
    config, tensors = export_bert(model.architecture, params | {TOKEN_TABLE: model.embeddings})
    tensors = {f"bert.{name}": tensor for name, tensor in tensors.items()}
    tensors |= {
        "classifier.weight": params["tags/kernel"].T,
        "classifier.bias": params["tags/bias"],
    }
    tokenizer = model.tokenizer.backend
    start_token, end_token = tokenizer.encode("").tokens
    config |= {
        "architectures": ["BertForTokenClassification"],
        "id2label": dict(enumerate(model.labels.tags)),
        "label2id": {tag: index for index, tag in enumerate(model.labels.tags)},
        "pad_token_id": None,
        "custom_pipelines": {"c2c-tagger": _PIPELINE},
        "c2c": {
            "intents": model.labels.intents,
            "token_pattern": TOKEN_PATTERN.pattern,
            "clitics": model.clitics,
            "window_length": model.tokenizer.window_length,
        },
    }
    # The generic class takes tokenizer.json as it is; `BertTokenizer` would rebuild it.
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": model.architecture.position_count,
        "cls_token": start_token,
        "sep_token": end_token,
        "pad_token": end_token,
    }
    intent_head = {path: array for path, array in params.items() if path.startswith("intents/")}
    package = resources.files("c2c_jax.tagger")
    return {
        "config.json": json.dumps(config, indent=2),
        "model.safetensors": _serialize_tensors(tensors),
        "intent_head.safetensors": _serialize_tensors(intent_head),
        "tokenizer.json": tokenizer.to_str(),
        "tokenizer_config.json": json.dumps(tokenizer_config, indent=2),
        **{name: (package / name).read_bytes() for name in _PIPELINE_FILES},
    }


def _serialize_tensors(tensors: HostParams) -> bytes:
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {"format": "pt"})
