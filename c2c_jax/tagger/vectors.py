"""The word vectors that the BiLSTM starts from."""

from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from c2c_jax.data.utterance import normalize_text
from c2c_jax.errors import InputError
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.models.vocabulary import SubwordVocabulary, WordVocabulary
from c2c_jax.storage.files import as_path, translate_errors
from c2c_jax.tagger.settings import TaggerSettings

# The standard deviation of GloVe's components, which the default learning rate suits.
_VECTOR_STD = 0.4


@dataclass(frozen=True)
class WordVectors:
    pieces: WordVocabulary | SubwordVocabulary
    table: Float[np.ndarray, "pieces width"]

    def get_vector(self, word: str) -> Float[np.ndarray, " width"] | None:
        """Returns the vector of a word that `normalize_text` returned, if it has one."""
        if isinstance(self.pieces, WordVocabulary):
            ids = self.pieces.encode(word) if word in self.pieces else []
        else:
            # A name is often one token with its capital, and several without.
            ids = min(map(self.pieces.encode, (word, word.capitalize())), key=len)
        return self.table[ids].sum(axis=0) / len(ids) ** 0.5 if ids else None


def load_vectors(
    settings: TaggerSettings, backbone: str | None, needed: Container[str]
) -> WordVectors:
    """Returns the vectors of `settings.vectors`, else those of `backbone`, else an empty set."""
    if settings.vectors:
        path = as_path(settings.vectors).expanduser()
        return read_glove(path, None if settings.keep_unseen else needed)
    if backbone:
        return derive_vectors(PretrainedModel.find(backbone), settings.vector_width)
    return WordVectors(WordVocabulary(()), np.zeros((0, settings.vector_width), np.float32))


def read_glove(path: Path, needed: Container[str] | None = None) -> WordVectors:
    """Reads lines of a word and its components.

    Args:
        path: The file. Of spellings that differ only in case, the lowercase one is kept.
        needed: The normalized words to keep. None keeps all.
    """
    vectors: dict[str, np.ndarray] = {}
    width = 0
    with translate_errors(path), path.open(encoding="utf-8-sig") as lines:
        for line_number, line in enumerate(lines, 1):
            head = line.split(maxsplit=2)
            is_header = not width and len(head) == 2 and "".join(head).isdecimal()
            if not head or is_header:
                continue
            is_first, word = not width, normalize_text(head[0])
            is_needed = (needed is None or word in needed) and (
                word not in vectors or word == head[0]
            )
            if not (is_needed or is_first):
                continue
            cells = line.split()
            width = width or len(cells) - 1
            with translate_errors(path, line_number):
                if not 0 < width < len(cells):
                    raise ValueError(f"expected a word and {width or 'its'} numbers")
                vector = np.array(cells[-width:], np.float32)
                if not np.isfinite(vector).all():
                    raise ValueError("a number is not finite")
            # A longer line is a phrase, of which GloVe has a few.
            if is_needed and len(cells) == width + 1:
                vectors[word] = vector
    if not vectors:
        raise InputError("has a vector for none of the training words", path)
    return WordVectors(WordVocabulary(tuple(vectors)), np.stack(list(vectors.values())))


def derive_vectors(pretrained: PretrainedModel, width: int) -> WordVectors:
    """Returns the principal components of the backbone's token embeddings."""
    table = pretrained.load_params(lambda path: path == "tokens")["tokens"]
    table = table - table.mean(axis=0)
    _, axes = np.linalg.eigh(table[::4].T @ table[::4])
    table = table @ axes[:, -width:]
    return WordVectors(
        SubwordVocabulary(pretrained.load_tokenizer()), table * (_VECTOR_STD / table.std())
    )
