"""Raw text with character spans, and its conversion to and from tagged tokens."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from c2c_jax.data.tokens import CLITIC, tokenize
from c2c_jax.data.utterance import Utterance, check_length, check_text, find_tag_spans

_QUALIFIER_TYPES: Any = (str, int, type(None))


class Label(NamedTuple):
    """A Rasa or Snips NLU entity annotation. `value` is the canonical form of the span's text."""

    entity: str
    role: str | None = None
    group: str | int | None = None
    value: Any = None

    @classmethod
    def parse(cls, fields: Any, surface: str) -> "Label":
        if not (isinstance(fields, dict) and "entity" in fields):
            raise ValueError(f'the annotation of {surface!r:.60} has no "entity"')
        check_text(fields["entity"], "entity")
        role, group, value = map(fields.get, cls._fields[1:])
        if not (isinstance(role, _QUALIFIER_TYPES) and isinstance(group, _QUALIFIER_TYPES)):
            raise ValueError(f"the role and group of {surface!r:.60} must be strings")
        return cls(fields["entity"].strip(), role, group, None if value == surface else value)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


def format_slot_name(labels: Iterable[Label]) -> str:
    """Returns one name per role and group: `city.to`, `size#1`, or `a+b` for two entities."""
    return "+".join(
        entity + (f".{role}" if role else "") + ("" if group in (None, "") else f"#{group}")
        for entity, role, group, _ in labels
    )


class Span(NamedTuple):
    start: int
    end: int
    slot: str
    labels: tuple[Label, ...] = ()

    def get_rasa_labels(self) -> tuple[Label, ...]:
        """Returns labels for which `format_slot_name` gives `slot`."""
        return self.labels if format_slot_name(self.labels) == self.slot else (Label(self.slot),)


Piece = tuple[str, Span | None]

_get_extent = itemgetter(0, 1)


def _make_span_error(span: Span, cause: str) -> ValueError:
    return ValueError(f"the span {span.start}-{span.end} ({span.slot:.60}) {cause}")


class AnnotatedText(NamedTuple):
    """A text and its spans, which are in order and do not overlap."""

    text: str
    spans: tuple[Span, ...] = ()

    @classmethod
    def from_spans(cls, text: str, spans: Iterable[Span]) -> "AnnotatedText":
        """Sorts `spans` and trims their white space. Raises `ValueError` for an invalid span."""
        check_length(text)
        trimmed: list[Span] = []
        for span in sorted(spans, key=_get_extent):
            start, end, slot, labels = span
            check_text(slot, "slot")
            if not 0 <= start <= end <= len(text):
                raise _make_span_error(span, f"does not fit the text's {len(text)} characters")
            surface = text[start:end]
            if not (stripped := surface.strip()):
                raise _make_span_error(span, "contains no text")
            is_trimmed = stripped == surface and slot == slot.strip()
            if not is_trimmed:
                start = end - len(surface.lstrip())
            if trimmed and start < (last := trimmed[-1]).end:
                raise _make_span_error(span, f"overlaps {last.start}-{last.end} ({last.slot:.60})")
            trimmed.append(
                span if is_trimmed else Span(start, start + len(stripped), slot.strip(), labels)
            )
        return cls(text, tuple(trimmed))

    @classmethod
    def from_pieces(cls, pieces: Iterable[Piece]) -> "AnnotatedText":
        """Concatenates `pieces`, setting each span's offsets to those of its piece."""
        text, spans = "", []
        for piece, span in pieces:
            if span:
                spans.append(Span(len(text), len(text) + len(piece), span.slot, span.labels))
            text += piece
        return cls.from_spans(text, spans)

    def iter_pieces(self) -> Iterator[Piece]:
        position = 0
        for span in self.spans:
            if position < span.start:
                yield self.text[position : span.start], None
            yield self.text[span.start : span.end], span
            position = span.end
        if position < len(self.text):
            yield self.text[position:], None

    def to_utterance(self, intent: str | None, extra: Mapping[str, Any] | None = None) -> Utterance:
        """Tokenizes the text. A span boundary is always a token boundary, even inside a word."""
        chunks: list[tuple[str | None, Sequence[str]]] = []
        for piece, span in self.iter_pieces():
            if piece == " ":
                chunks.append((None, ()))
            elif chunks and not span and piece[0] != " " and (clitic := CLITIC.match(piece)):
                chunks.append((None, (clitic[0], *tokenize(piece[clitic.end() :]))))
            else:
                chunks.append((span.slot if span else None, tokenize(piece)))
        return Utterance.from_chunks(chunks, intent, extra)


def make_unpositioned_span(slot: str, labels: tuple[Label, ...] = ()) -> Span:
    """Returns a span whose offsets `AnnotatedText.from_pieces` will set."""
    return Span(0, 0, slot, labels)


def find_token_offsets(tokens: Iterable[str], text: str) -> list[tuple[int, int]] | None:
    """Returns each token's start and end, or None unless `text` is `tokens` and white space."""
    offsets, position = [], 0
    for token in tokens:
        start = text.find(token, position)
        if start < 0 or text[position:start].strip():
            return None
        position = start + len(token)
        offsets.append((start, position))
    return None if text[position:].strip() else offsets


def align_utterance(utterance: Utterance, text: object) -> AnnotatedText | None:
    """Returns the slots of `utterance` as spans of `text`, or None if its tokens differ."""
    if not isinstance(text, str) or (offsets := find_token_offsets(utterance.tokens, text)) is None:
        return None
    spans = (
        Span(offsets[start][0], offsets[end - 1][1], slot)
        for start, end, slot in find_tag_spans(utterance.tags)
    )
    return AnnotatedText(text, tuple(spans))
