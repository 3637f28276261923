"""vocabulary.json and pairs.json: the template generator's tokens and training pairs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from c2c_jax.augmentation.templates.spec import GeneratorSpec
from c2c_jax.data.templates import ClusterPair, delexicalize
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus
from c2c_jax.models.vocabulary import Vocabulary, load_text_vocabulary
from c2c_jax.storage.json_files import open_checksummed
from c2c_jax.storage.validation import validate

_Indices = Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]


@dataclass(frozen=True)
class _StoredVocabulary:
    slots: tuple[str, ...]
    words: list[str] | None = None
    tokenizer: dict[str, Any] | None = None


@dataclass(frozen=True)
class _StoredPairs:
    folds: list[Annotated[list[tuple[_Indices, _Indices]], Field(min_length=1)]]


def serialize_vocabulary(spec: GeneratorSpec) -> dict[str, Any]:
    return {"slots": spec.vocabulary.slots, **spec.vocabulary.text.to_json()}


def read_vocabulary(path: Path, corpus: Corpus, rank_count: int) -> Vocabulary:
    """Reads the vocabulary at `path`, which must be able to encode `corpus`."""
    with open_checksummed(path) as document:
        stored = validate(_StoredVocabulary, document, path)
        if stored.words is None and stored.tokenizer is None:
            raise InputError("missing key 'words' or 'tokenizer'", path)
        try:
            vocabulary = Vocabulary(load_text_vocabulary(document), stored.slots, rank_count)
            for template in set(map(delexicalize, corpus)):
                vocabulary.encode(template)
        except Exception as error:  # The tokenizers library raises the base class.
            raise InputError(f"cannot encode the training data: {error!r}", path) from None
        return vocabulary


def serialize_pairs(spec: GeneratorSpec) -> dict[str, Any]:
    indices = {delexicalize(utterance): index for index, utterance in enumerate(spec.corpus)}
    return {
        "folds": [
            [[[indices[t] for t in side] for side in (p.sources, p.targets)] for p in fold]
            for fold in spec.folds
        ]
    }


def read_pairs(path: Path, corpus: Corpus, fold_count: int) -> tuple[tuple[ClusterPair, ...], ...]:
    """Reads each fold's pairs from `path`, where they are indices into `corpus`."""
    templates = list(map(delexicalize, corpus))
    with open_checksummed(path) as document:
        # Format 1 stores the bare list.
        document = {"folds": document} if isinstance(document, list) else document
        folds = validate(_StoredPairs, document, path).folds
        if len(folds) != fold_count:
            raise InputError(f"has {len(folds)} folds, but manifest.json has {fold_count}", path)
        last_index = max(max(side) for fold in folds for pair in fold for side in pair)
        if last_index >= len(corpus):
            raise InputError(f"index {last_index} exceeds the {len(corpus)} utterances", path)
        return tuple(
            tuple(ClusterPair(*(tuple(templates[i] for i in side) for side in p)) for p in fold)
            for fold in folds
        )
