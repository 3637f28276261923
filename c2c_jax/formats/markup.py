"""Inline slot markup: Rasa's `[Oslo](city)` and MASSIVE's `[city : Oslo]`."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

from c2c_jax.data.spans import (
    AnnotatedText,
    Label,
    Piece,
    Span,
    format_slot_name,
    make_unpositioned_span,
)
from c2c_jax.data.utterance import check_length
from c2c_jax.storage.text_files import MAX_NESTING, TOO_DEEP


@dataclass(frozen=True)
class Markup:
    """One syntax for annotations inside a text.

    Attributes:
        name: The name in messages.
        annotation: Matches one annotation.
        unfinished: Matches the start of an annotation that is not closed.
        parse_span: Converts a match of `annotation` to its text and span.
        format_span: The inverse of `parse_span`.
        add_spaces: Inserts the spaces that the tool's own parser needs. Raises `ValueError` if
            that parser would misread the text even so.
    """

    name: str
    annotation: re.Pattern[str]
    unfinished: re.Pattern[str]
    parse_span: Callable[[re.Match[str]], Piece]
    format_span: Callable[[str, Span], str]
    add_spaces: Callable[[AnnotatedText], AnnotatedText]

    def parse(self, text: str) -> AnnotatedText:
        """Splits `text` into plain text and spans. Raises `ValueError` for a bad annotation."""
        check_length(text)
        return AnnotatedText.from_pieces(self._iter_pieces(text))

    def render(self, annotated_text: AnnotatedText) -> str:
        """Returns `annotated_text` as markup, after `add_spaces`.

        Neither markup has escapes, so a text that would be read back differently raises
        `ValueError`.
        """
        expected = self.add_spaces(annotated_text)
        pieces = expected.iter_pieces()
        text = "".join(self.format_span(piece, span) if span else piece for piece, span in pieces)
        try:
            actual = self.parse(text)
        except ValueError:
            actual = AnnotatedText("")
        actual_spans, expected_spans = ([s[:3] for s in each.spans] for each in (actual, expected))
        if actual.text != expected.text or actual_spans != expected_spans:
            raise ValueError(
                f"{self.name} markup has no escape for the brackets or the slot name "
                f"in {text!r:.200}"
            )
        return text

    def _iter_pieces(self, text: str) -> Iterator[Piece]:
        position = 0
        for match in (*self.annotation.finditer(text), None):
            plain = text[position : match.start() if match else None]
            if unfinished := self.unfinished.search(plain):
                rest = plain[unfinished.start() :]
                raise ValueError(f"the annotation at {rest!r:.60} is not closed")
            yield plain, None
            if match:
                yield self.parse_span(match)
                position = match.end()


def insert_spaces(annotated_text: AnnotatedText, offsets: Iterable[int]) -> AnnotatedText:
    """Inserts a space at each offset that is between two other characters.

    Args:
        annotated_text: The text, whose spans are shifted to cover the same characters.
        offsets: Character offsets. At the edge of a span, the space goes outside it.
    """
    text, spans = annotated_text
    cuts = sorted(
        {i for i in offsets if 0 < i < len(text) and len(text[i - 1 : i + 1].strip()) == 2}
    )
    if not cuts:
        return annotated_text
    shifted = tuple(
        span._replace(
            start=span.start + bisect_right(cuts, span.start),
            end=span.end + bisect_left(cuts, span.end),
        )
        for span in spans
    )
    return AnnotatedText(" ".join(text[a:b] for a, b in pairwise([0, *cuts, len(text)])), shifted)


def _parse_rasa_span(match: re.Match[str]) -> Piece:
    surface, short_form, json_form = match.groups()
    if short_form and ":" not in short_form:
        return surface, _parse_entity_name(short_form)
    if short_form:
        entity, _, value = short_form.partition(":")
        entities = [{"entity": entity, "value": value}]
    elif json_form.count("[") > MAX_NESTING or json_form.count("{") > MAX_NESTING:
        raise ValueError(TOO_DEEP)
    else:
        try:
            entities = json.loads(json_form if json_form[0] == "[" else f"[{json_form}]")
        except json.JSONDecodeError as error:
            raise ValueError(f"the annotation {json_form!r:.80} is not JSON: {error.msg}") from None
    return surface, _make_rasa_span(entities, surface)


@lru_cache(maxsize=4096)
def _parse_entity_name(entity: str) -> Span:
    return _make_rasa_span([{"entity": entity}], "")


def _make_rasa_span(entities: Iterable[Any], surface: str) -> Span:
    labels = tuple(Label.parse(fields, surface) for fields in entities)
    return make_unpositioned_span(format_slot_name(labels), labels)


def _format_rasa_span(surface: str, span: Span) -> str:
    slot = span.slot
    # Spans that come from tags have no labels, and need no dictionaries.
    entities = [label.to_dict() for label in span.get_rasa_labels()] if span.labels else None
    if entities in (None, [{"entity": slot}]) and ":" not in slot and ")" not in slot:
        return f"[{surface}]({slot})"
    entities = entities or [{"entity": slot}]
    return f"[{surface}]{json.dumps(entities if entities[1:] else entities[0], ensure_ascii=False)}"


def _add_rasa_spaces(annotated_text: AnnotatedText) -> AnnotatedText:
    """Rasa takes any bracket that touches a `]` for the start of an annotation."""
    text, spans = annotated_text
    if "]" not in text:
        return annotated_text
    offsets = [match.end() for match in re.finditer(r"\](?=[\[({])", text)]
    offsets += [span.start for span in spans if text.endswith("]", 0, span.start)]
    return insert_spaces(annotated_text, offsets)


def _add_massive_spaces(annotated_text: AnnotatedText) -> AnnotatedText:
    """In MASSIVE, a slot runs from a word that starts with `[` to one that ends in `]`."""
    spaced = insert_spaces(annotated_text, (i for span in annotated_text.spans for i in span[:2]))
    if re.search(r"(?<!\S)\[|\](?!\S)", spaced.text):
        raise ValueError(f"MASSIVE markup has no escape for the brackets in {spaced.text!r:.200}")
    return spaced


RASA = Markup(
    "Rasa",
    re.compile(r"\[([^\]]++)\](?:\(([^:)]++(?::[^)]++)?)\)|(\{[^}]++\}|\[\s*\{[^\]]++\]))"),
    re.compile(r'\]\[?\{\s*"entity"'),
    _parse_rasa_span,
    _format_rasa_span,
    _add_rasa_spaces,
)
MASSIVE = Markup(
    "MASSIVE",
    re.compile(r"\[ ?([^\W\d][^\[\]:]*+)(?<= ): *+([^\[\]]++)\]"),
    re.compile(r"\[[^\W\d][^\s\[\]:]*+ : "),
    lambda match: (match[2].rstrip(), make_unpositioned_span(match[1])),
    lambda surface, span: f"[{span.slot} : {surface}]",
    _add_massive_spaces,
)
# Also reads `[city: Oslo]`, which in other files is a note such as `[note: poor line]`.
LENIENT_MASSIVE = replace(
    MASSIVE,
    name="lenient MASSIVE",
    annotation=re.compile(MASSIVE.annotation.pattern.replace("(?<= )", "")),
)
MARKUPS = {markup.name: markup for markup in (RASA, MASSIVE, LENIENT_MASSIVE)}


def count_annotated_texts(texts: Sequence[str], is_declared: bool) -> dict[str, int]:
    """Returns how many of `texts` have an annotation, for each markup that they may be in.

    Args:
        texts: One field of every record of a file.
        is_declared: Whether the field's name or the requested format says that it holds markup.
    """
    candidates = [text for text in texts if "[" in text]
    counts = {
        name: sum(
            bool(markup.annotation.search(t) or markup.unfinished.search(t)) for t in candidates
        )
        for name, markup in MARKUPS.items()
    }
    strict_slots, lenient_slots = (
        {match[1].strip() for text in candidates for match in markup.annotation.finditer(text)}
        for markup in (MASSIVE, LENIENT_MASSIVE)
    )
    strict_count, lenient_count = counts[MASSIVE.name], counts[LENIENT_MASSIVE.name]
    is_common = is_declared or (len(lenient_slots) > 1 and lenient_count > len(texts) / 2)
    is_convention = is_common and lenient_count > 2 * strict_count
    if not is_convention and lenient_slots != strict_slots:
        del counts[LENIENT_MASSIVE.name]
    return counts
