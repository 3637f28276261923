"""Cluster-to-cluster data augmentation for slot filling: `read`, `augment`, `write`, `evaluate`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from c2c_jax.config import Config, load_config
from c2c_jax.data.utterance import Utterance
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus, convert, read, read_values, write

if TYPE_CHECKING:
    from c2c_jax.augmentation.llm.prompts import build_prompt
    from c2c_jax.augmentation.llm.reading import read_candidates
    from c2c_jax.augmentation.pipeline import Augmentation, augment, generate, train
    from c2c_jax.augmentation.review import Review
    from c2c_jax.evaluation.html_report import render_page
    from c2c_jax.evaluation.protocol import evaluate
    from c2c_jax.evaluation.results import Evaluation
    from c2c_jax.tagger.file_tagging import tag_file
    from c2c_jax.tagger.prediction import Prediction
    from c2c_jax.tagger.tagger import Tagger
    from c2c_jax.tagger.training import train_tagger

__all__ = [
    "Augmentation",
    "Config",
    "Corpus",
    "Evaluation",
    "InputError",
    "Prediction",
    "Review",
    "Tagger",
    "Utterance",
    "augment",
    "build_prompt",
    "convert",
    "evaluate",
    "generate",
    "load_config",
    "read",
    "read_candidates",
    "read_values",
    "render_page",
    "tag_file",
    "train",
    "train_tagger",
    "write",
]

# These are imported on first use, so that reading and writing do not load JAX.
_LAZY_MODULES = {
    **dict.fromkeys(("Augmentation", "augment", "generate", "train"), "augmentation.pipeline"),
    "build_prompt": "augmentation.llm.prompts",
    "read_candidates": "augmentation.llm.reading",
    "Review": "augmentation.review",
    "evaluate": "evaluation.protocol",
    "Evaluation": "evaluation.results",
    "render_page": "evaluation.html_report",
    "Prediction": "tagger.prediction",
    "tag_file": "tagger.file_tagging",
    "Tagger": "tagger.tagger",
    "train_tagger": "tagger.training",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
