"""Splits tokens into an encoder's sub-word pieces, and long texts into windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from tokenizers import Regex, Tokenizer, pre_tokenizers

from c2c_jax.errors import InputError
from c2c_jax.models.bert import BertArchitecture
from c2c_jax.models.hub import ModelRepository
from c2c_jax.tagger import packing
from c2c_jax.tagger.model import Tokens

# Punctuation, symbols and the characters of scripts without spaces, with their combining marks.
_ISOLATED_CHARACTER = (
    r"[\p{P}\p{S}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*"
)


class Pieces(NamedTuple):
    """Concatenated windows. Each is a start piece, content pieces and an end piece."""

    ids: Int[np.ndarray, " pieces"]
    is_content: Bool[np.ndarray, " pieces"]
    token_lengths: Int[np.ndarray, " tokens"]
    window_lengths: Int[np.ndarray, " windows"]
    text_lengths: Int[np.ndarray, " texts"]
    window_counts: Int[np.ndarray, " texts"]


@dataclass(frozen=True, eq=False)
class PieceTokenizer:
    backend: Tokenizer
    window_length: int

    @classmethod
    def load(cls, repository: ModelRepository, architecture: BertArchitecture) -> "PieceTokenizer":
        """Loads a tokenizer, changed to give a text and its list of tokens the same pieces."""
        backend = repository.load_tokenizer()
        if backend.get_vocab_size() > architecture.vocabulary_size:
            raise InputError("the tokenizer has more tokens than vocab_size", repository.name)
        if len(backend.encode("").ids) != 2:
            raise InputError("the tokenizer must add one start and one end token", repository.name)
        original = backend.pre_tokenizer
        if isinstance(original, pre_tokenizers.ByteLevel):
            original.add_prefix_space = True
        isolate = pre_tokenizers.Split(Regex(_ISOLATED_CHARACTER), "isolated")
        steps = [pre_tokenizers.WhitespaceSplit(), isolate, *filter(None, [original])]
        backend.pre_tokenizer = pre_tokenizers.Sequence(steps)
        return cls(backend, architecture.position_count)

    def encode_texts(self, texts: Sequence[Tokens]) -> Pieces:
        start_id, end_id = self._boundary_ids
        tokens = list(chain.from_iterable(texts))
        distinct = list(set(tokens))
        encodings = self.backend.encode_batch_fast(distinct, add_special_tokens=False)
        # A token of only invisible characters still needs a piece to carry its tag.
        ids_by_token = {t: e.ids or [end_id] for t, e in zip(distinct, encodings, strict=True)}
        windows, window_counts, capacity = [], [], self.window_length - 2
        for text in texts:
            ids = [piece for token in text for piece in ids_by_token[token]]
            starts = range(0, len(ids), capacity)
            windows += [[start_id, *ids[start : start + capacity], end_id] for start in starts]
            window_counts.append(len(starts))
        lengths, counts = np.array(list(map(len, windows))), np.array(window_counts)
        positions = packing.find_positions(lengths)
        return Pieces(
            ids=packing.concatenate(windows),
            is_content=(positions > 0) & (positions < np.repeat(lengths, lengths) - 1),
            token_lengths=np.array([len(ids_by_token[token]) for token in tokens]),
            window_lengths=lengths,
            text_lengths=np.add.reduceat(lengths, packing.find_offsets(counts)),
            window_counts=counts,
        )

    @cached_property
    def _boundary_ids(self) -> list[int]:
        return list(self.backend.encode("").ids)
