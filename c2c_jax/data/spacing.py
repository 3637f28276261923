"""Detokenization: predicts which adjacent tokens have a space between them."""

import operator
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from c2c_jax.data.spans import AnnotatedText, Span, find_token_offsets
from c2c_jax.data.tokens import CLITIC, UNSPACED, WORD, classify_character, tokenize
from c2c_jax.data.utterance import Utterance, find_tag_spans, normalize_text

# Character classes for quotes and currency signs, which attach on either side of a word.
_OPENING, _CLOSING = "opening", "closing"
_CURRENCIES = {*"$\u00a3\u00a5\u20ac\u20b9"}
_PRICE, _UNIT = "currency before a number", "other currency"
_CLOSERS = {*".,!?;:%)]}\u2026\u2019\u201d\u00bb\u060c\u061f\u0964", _CLOSING}
_OPENERS = {*"([{\u00bf\u00a1\u2018\u201c\u201e\u00ab", _OPENING, _PRICE}


class _GapSide(NamedTuple):
    token: str
    character_class: str
    at_span_boundary: bool


class Spacing:
    """A detokenizer fitted to examples.

    Each gap follows the examples' majority for the same token pair, else for the same character
    classes, else the typographic default.
    """

    def __init__(self, examples: Iterable[tuple[Utterance, AnnotatedText]] = ()):
        self._votes: Counter[object] = Counter()
        examples_to_fit: list[tuple[Utterance, AnnotatedText]] = []
        pretokenized: list[tuple[Utterance, AnnotatedText]] = []
        for utterance, annotated_text in examples:
            gaps = _iter_gaps(utterance) if annotated_text.text == utterance.text else ()
            is_pretokenized = any(
                _is_joined_by_default(left.character_class, right.character_class)
                for left, right in gaps
            )
            (pretokenized if is_pretokenized else examples_to_fit).append(
                (utterance, annotated_text)
            )
        # Pre-tokenized texts count only if they are the majority; otherwise they are outliers.
        if len(pretokenized) > sum(
            annotated_text.text != utterance.text for utterance, annotated_text in examples_to_fit
        ):
            examples_to_fit += pretokenized
        for utterance, annotated_text in examples_to_fit:
            if offsets := find_token_offsets(utterance.tokens, annotated_text.text):
                for gap, (left, right) in zip(
                    _iter_gaps(utterance), pairwise(offsets), strict=True
                ):
                    for context in _list_contexts(*gap):
                        self._votes[context] += 1 if left[1] == right[0] else -1

    def annotate(self, utterance: Utterance) -> AnnotatedText:
        """Returns the text of `utterance`, with its slots as character spans."""
        tokens = utterance.tokens
        spaces = [" "] * (len(tokens) - 1) + [""]
        indices: Sequence[int] = range(len(tokens) - 1)
        if not self._votes:  # The default never joins two words.
            is_word = list(map(_is_word, tokens))
            indices = [i for i in indices if not (is_word[i] and is_word[i + 1])]
        for index, gap in zip(indices, _iter_gaps(utterance, indices), strict=True):
            if self._is_joined(*gap):
                spaces[index] = ""
        pieces = list(map(operator.add, tokens, spaces))
        starts = list(accumulate(map(len, pieces), initial=0))
        spans = [
            Span(starts[start], starts[end] - len(spaces[end - 1]), slot)
            for start, end, slot in find_tag_spans(utterance.tags)
        ]
        return AnnotatedText.from_spans("".join(pieces), spans)

    def _is_joined(self, left: _GapSide, right: _GapSide) -> bool:
        if CLITIC.fullmatch(right.token) or right.token == "n't":
            return self._votes[_list_contexts(left, right)[0]] >= 0
        votes = (
            (self._votes[context] for context in _list_contexts(left, right)) if self._votes else ()
        )
        vote = next(filter(None, votes), 0)
        if not (
            vote > 0 if vote else _is_joined_by_default(left.character_class, right.character_class)
        ):
            return False
        # Joining must not merge two tokens, unless a span boundary separates them again.
        if left.at_span_boundary or right.at_span_boundary:
            return True
        return tokenize(left.token + right.token) == tokenize(f"{left.token} {right.token}")


@lru_cache(maxsize=65_536)
def _is_word(token: str) -> bool:
    return token != "n't" and classify_character(token[0]) == classify_character(token[-1]) == WORD


def _iter_gaps(
    utterance: Utterance, indices: Sequence[int] | None = None
) -> Iterator[tuple[_GapSide, _GapSide]]:
    """Yields the sides of the gap after each token in `indices`, by default of every gap."""
    tokens, tags = utterance.tokens, utterance.tags
    for index in range(len(tokens) - 1) if indices is None else indices:
        left_tag, right_tag = tags[index : index + 2]
        is_boundary = right_tag[0] != "I" or right_tag[2:] != left_tag[2:]
        left_class = _classify_edge(tokens, index, -1)
        right_class = _classify_edge(tokens, index + 1, 0)
        yield (
            _GapSide(tokens[index], left_class, is_boundary and left_tag != "O"),
            _GapSide(tokens[index + 1], right_class, is_boundary and right_tag != "O"),
        )


def _classify_edge(tokens: tuple[str, ...], index: int, character_index: int) -> str:
    """Returns the class of the first (0) or last (-1) character of `tokens[index]`."""
    token = tokens[index]
    if token in _CURRENCIES:
        return _PRICE if index + 1 < len(tokens) and tokens[index + 1][0].isdigit() else _UNIT
    if token in ('"', "'"):
        is_opening = tokens[:index].count(token) % 2 == 0 and token in tokens[index + 1 :]
        return _OPENING if is_opening else _CLOSING
    return classify_character(token[character_index])


def _list_contexts(left: _GapSide, right: _GapSide) -> list[object]:
    """Returns vote keys, most specific first. An affix key matches any slot value."""
    classes = (left.character_class, right.character_class)
    contexts: list[object] = [(normalize_text(left.token), normalize_text(right.token), *classes)]
    if left.at_span_boundary:
        contexts.append((None, normalize_text(right.token), *classes))
    if right.at_span_boundary:
        contexts.append((normalize_text(left.token), None, *classes))
    return [*contexts, classes]


def _is_joined_by_default(left: str, right: str) -> bool:
    if left == right == UNSPACED or left in _OPENERS or right in _CLOSERS:
        return True
    return any(
        len(mark) == 1
        and unicodedata.category(mark).startswith("P")
        and unicodedata.east_asian_width(mark) in ("F", "W")
        for mark in (left, right)
    )
