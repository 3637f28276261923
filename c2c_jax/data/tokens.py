"""Splitting raw text into tokens."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any

import regex

from c2c_jax.data.utterance import Utterance, normalize_text

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTERS = rf"[\w--{_UNSPACED}]++"
_WORD = rf"[#@]?{_LETTERS}(?:(?:['\u2019\-.@/&]|(?<=\d)[,:](?=\d)){_LETTERS})*+(?:[+#]++(?!\w))?"
TOKEN_PATTERN = regex.compile(rf"{_WORD}|[.!?]+|(?=\S)\X", regex.VERSION1)
CLITIC = regex.compile(rf"['\u2019]{_LETTERS}", regex.VERSION1)
# Korean has spaces, but attaches particles to slot values.
_SPACED_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}--{_UNSPACED}--\p{{Hangul}}--\ufe0f]"
_INSIDE_WORD = regex.compile(rf"(?<={_SPACED_LETTER}){_SPACED_LETTER}", regex.VERSION1)
_SPACE_SEPARATED = re.compile(r"[^ \t\n]+")

WORD, UNSPACED = "word", "unspaced"
_MAX_WORD_PIECES = 8


def tokenize(text: str) -> tuple[str, ...]:
    """Splits `text` into words, punctuation, emoji, and characters of scripts with no spaces.

    `what's`, `e-mail`, `10:30` and `a@b.org` are one word each.
    """
    # For ASCII words without punctuation, `split` gives the same tokens several times faster.
    if text.isascii() and text.replace(" ", "").isalnum():
        return tuple(text.split())
    return tuple(TOKEN_PATTERN.findall(text))


@lru_cache(maxsize=4096)
def classify_character(character: str) -> str:
    """Returns `WORD`, `UNSPACED`, or `character` itself if it is punctuation or a symbol."""
    if regex.match(_UNSPACED, character):
        return UNSPACED
    return WORD if regex.match(r"\w", character) else character


def splits_word(text: str, offset: int) -> bool:
    """Whether `offset` is inside a word, in a script where slot values are whole words."""
    return offset > 0 and _INSIDE_WORD.match(text, offset) is not None


def split_on_spaces(text: str) -> list[str]:
    """Splits pre-tokenized text, in which a no-break space is part of its token."""
    # The only printable white space is U+0020, so the faster `split` is then equivalent.
    return text.split() if text.isprintable() else _SPACE_SEPARATED.findall(text.strip())


def drop_blank_tokens(
    tokens: Sequence[str], tags: tuple[str, ...], intent: str | None, extra: Mapping[str, Any]
) -> Utterance:
    """Builds an utterance without the empty tokens that character-level corpora use for spaces."""
    if "" not in tokens or len(tokens) != len(tags):
        return Utterance(tuple(tokens), tags, intent, extra)
    remaining = iter(tokens)
    chunks = [
        (slot, [token for token in islice(remaining, len(placeholders)) if token != ""])
        for slot, placeholders in Utterance(("_",) * len(tags), tags).chunks()
    ]
    return Utterance.from_chunks(chunks, intent, extra)


def remove_inner_spaces(utterance: Utterance) -> Utterance:
    """Splits tokens and joins slot names at spaces, for space-separated formats."""
    if " " not in "".join(utterance.tokens) and len("".join(utterance.tags).split()) == 1:
        return utterance
    chunks = (
        (slot and "_".join(slot.split()), split_on_spaces(" ".join(tokens)))
        for slot, tokens in utterance.chunks()
    )
    return Utterance.from_chunks(chunks, utterance.intent, utterance.extra)


class CorpusTokenizer:
    """Like `tokenize`, but merges pieces that the corpus has as one token, such as `U.S.`."""

    def __init__(self, utterances: Iterable[Utterance]):
        counts: Counter[str] = Counter()
        self._votes: Counter[tuple[str, str]] = Counter()
        for utterance in utterances:
            counts.update(utterance.tokens)
            self._votes.subtract(_classify_boundary(*pair) for pair in pairwise(utterance.tokens))
        self._words = set(map(normalize_text, counts))
        for token, count in counts.items():
            for pair in pairwise(tokenize(token)):
                self._votes[_classify_boundary(*pair)] += count

    def __call__(self, text: str) -> tuple[str, ...]:
        return tuple(token for run in text.split() for token in self._merge_pieces(tokenize(run)))

    def _merge_pieces(self, pieces: Sequence[str]) -> list[str]:
        tokens: list[str] = []
        start = 0
        while start < len(pieces):
            ends = range(min(len(pieces), start + _MAX_WORD_PIECES), start + 1, -1)
            known_ends = (
                end for end in ends if normalize_text("".join(pieces[start:end])) in self._words
            )
            end = next(known_ends, start + 1)
            word, start = "".join(pieces[start:end]), end
            boundary = _classify_boundary(tokens[-1], word) if tokens else None
            if boundary and boundary != (UNSPACED, UNSPACED) and self._votes[boundary] > 0:
                tokens[-1] += word
            else:
                tokens.append(word)
        return tokens


def _classify_boundary(left: str, right: str) -> tuple[str, str]:
    return classify_character(left[-1]), classify_character(right[0])
