"""Tokenizes generated texts, and rejects those that would contradict the corpus's labels."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from c2c_jax.augmentation.slot_values.pools import Pool, Value, normalize_value
from c2c_jax.data.tokens import UNSPACED, classify_character
from c2c_jax.formats import Corpus

_MAX_NESTED_LENGTH = 3


def _make_key(value: Value) -> str:
    return normalize_value(value).replace(" ", "")


def _is_unspaced(token: str) -> bool:
    return classify_character(token[0]) == UNSPACED


class NewValueFilter:
    """The values and context words of a corpus."""

    def __init__(self, corpus: Corpus, pools: Sequence[Pool]):
        self._corpus = corpus
        self._pools_by_key: dict[str, set[Pool]] = defaultdict(set)
        for pool in pools:
            for value in pool.values:
                self._pools_by_key[_make_key(value)].add(pool)
        context_words = {
            t for u in corpus for t, tag in zip(u.tokens, u.tags, strict=True) if tag == "O"
        }
        self._context_keys = {_make_key((word,)) for word in context_words}
        self._is_segmented = any(len(word) > 1 and _is_unspaced(word) for word in context_words)
        self._nestable = {
            pool: {pool}.union(*map(self._find_nested_pools, pool.values)) for pool in pools
        }

    def tokenize_new_value(self, pool: Pool, text: str) -> Value:
        """Returns the tokens of `text`, or none if it must not be a new value of `pool`.

        That is so for any slot's value, for a context word, and for a text that contains a value
        of another pool, as `next friday` may, unless one of the pool's own values does too.
        """
        value = self._corpus.tokenize(text) if text.isprintable() else ()
        key = _make_key(value)
        if key in self._pools_by_key or key in self._context_keys:
            return ()
        if not self._find_nested_pools(value) <= self._nestable[pool]:
            return ()
        return _join_characters(value) if self._is_segmented else value

    def _find_nested_pools(self, value: Value) -> set[Pool]:
        keys = (
            _make_key(value[start : start + length])
            for start in range(len(value))
            for length in range(1, _MAX_NESTED_LENGTH + 1)
        )
        # Numbers, letters and words that also occur as context identify no slot.
        distinctive = (k for k in keys if k[1:].isalpha() and k not in self._context_keys)
        return set().union(*(self._pools_by_key.get(key, ()) for key in distinctive))


def _join_characters(value: Value) -> Value:
    """Joins the characters of unknown words, for a corpus of segmented Chinese or Japanese."""
    groups = groupby(value, key=lambda token: len(token) == 1 and _is_unspaced(token))
    return tuple(t for is_run, tokens in groups for t in (["".join(tokens)] if is_run else tokens))
