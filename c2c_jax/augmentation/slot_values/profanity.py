"""Keeps slurs and obscenity out of what a language model adds."""

import re
from collections.abc import Sequence
from functools import cache
from importlib import resources

from c2c_jax.data.utterance import normalize_text

# A listed word contained in this many others is a root, and is banned inside any word.
_MIN_ROOT_LENGTH, _MIN_ROOT_COUNT = 4, 4


def is_profane(words: Sequence[str]) -> bool:
    """Biased towards false positives, each of which only loses one value."""
    words_and_plurals, roots = _load_profanities()
    return any(
        ngram in words_and_plurals or roots.search(ngram)
        for ngram in map(normalize_text, list_ngrams(words))
    )


def list_ngrams(words: Sequence[str]) -> set[str]:
    """Returns every contiguous subsequence of `words`, joined by spaces."""
    return {" ".join(words[start:stop]) for stop in range(len(words) + 1) for start in range(stop)}


@cache
def _load_profanities() -> tuple[set[str], re.Pattern[str]]:
    # The library's own matcher looks for disguised spellings too, and takes milliseconds a word.
    text = normalize_text(
        (resources.files("better_profanity") / "profanity_wordlist.txt").read_text("utf-8")
    )
    words = text.splitlines()
    roots = (
        word
        for word in words
        if len(word) >= _MIN_ROOT_LENGTH and text.count(word) > _MIN_ROOT_COUNT
    )
    return {*words, *(f"{word}s" for word in words)}, re.compile("|".join(map(re.escape, roots)))
