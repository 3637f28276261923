"""The span reader of all record formats: infers what a file's offsets count, and checks spans."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from c2c_jax.data.spans import AnnotatedText, Label, Span, format_slot_name
from c2c_jax.data.tokens import splits_word
from c2c_jax.data.utterance import normalize_text

CHARACTERS, UTF_16, BYTES, TOKENS = "characters", "UTF-16 units", "UTF-8 bytes", "tokens"
_CODECS = {UTF_16: ("utf_16_le", 2), BYTES: ("utf_8", 1)}
SAMPLE_SIZE = 300
"""After this many rows with spans, `infer_convention` ignores ASCII rows."""
# A convention replaces the default only if it improves this many spans for each that it worsens.
_MIN_WIN_RATIO = 2
# It also needs one span that matches its value, or two that are aligned to words.
_MIN_SCORE = 4
# Suffixes and compounds split some words, but offsets in an unknown convention split nearly all.
_MAX_SPLIT_FRACTION, _MIN_SPLIT_COUNT = 0.75, 4

Extent = tuple[int, int]


class RawSpan(NamedTuple):
    """A span as its file states it."""

    slot: str
    start: int | None = None
    end: int | None = None
    value: str | None = None
    """The covered text or, unless `is_verbatim`, possibly a canonical synonym of it."""
    is_verbatim: bool = False
    rasa_fields: dict[str, Any] | None = None


class RawText(NamedTuple):
    """A row's text with unchecked spans, and the extents of its tokens if the row lists them."""

    text: str
    spans: Sequence[RawSpan]
    token_extents: Sequence[Extent] = ()

    def get_token_extents(self) -> Sequence[Extent]:
        return self.token_extents or [match.span() for match in re.finditer(r"\S+", self.text)]

    def is_word_aligned(self, extent: Extent) -> bool:
        return not any(splits_word(self.text, offset) for offset in extent)


class Convention(NamedTuple):
    """What a file's span offsets count."""

    unit: str = CHARACTERS
    has_inclusive_end: bool = False
    base: int = 0

    def decode(self, span: RawSpan, row: RawText) -> Extent | None:
        """Returns the character extent of `span`, or None if it is not inside the text."""
        if span.start is None or span.end is None:
            return None
        start, end = span.start - self.base, span.end - self.base + self.has_inclusive_end
        if not 0 <= start <= end:
            return None
        if self.unit == CHARACTERS:
            return (start, end) if end <= len(row.text) else None
        if self.unit == TOKENS:
            tokens = row.get_token_extents()
            return (tokens[start][0], tokens[end - 1][1]) if start < end <= len(tokens) else None
        codec, width = _CODECS[self.unit]
        data = row.text.encode(codec)
        try:
            extent = (
                len(data[: start * width].decode(codec)),
                len(data[: end * width].decode(codec)),
            )
        except UnicodeDecodeError:
            return None
        return extent if end * width <= len(data) else None

    def encode(self, extent: Extent, row: RawText) -> Extent:
        """The inverse of `decode`."""
        start, end = extent
        if self.unit == TOKENS:
            token_starts = [token_start for token_start, _ in row.get_token_extents()]
            start, end = (sum(other < offset for other in token_starts) for offset in extent)
        elif self.unit in _CODECS:
            codec, width = _CODECS[self.unit]
            start, end = (len(row.text[:offset].encode(codec)) // width for offset in extent)
        return start + self.base, end + self.base - self.has_inclusive_end

    def __str__(self) -> str:
        end = "inclusive" if self.has_inclusive_end else "exclusive"
        return f"offsets in {self.unit} from {self.base}, {end} ends"


def infer_convention(rows: Sequence[RawText], default: Convention) -> Convention:
    """Returns the convention under which spans best match their values and word boundaries.

    Args:
        rows: The rows of one file.
        default: The convention that the field names imply. It wins ties.

    Raises:
        ValueError: If nearly all spans split a word under the best convention.
    """
    rows = [row for row in rows if row.spans]
    # Only characters outside the Basic Multilingual Plane tell UTF-16 units from characters.
    astral_rows = [row for row in rows[SAMPLE_SIZE:] if max(row.text, default="") > "\uffff"]
    sample = [
        (span, row)
        for row in (*rows[:SAMPLE_SIZE], *astral_rows[:SAMPLE_SIZE])
        for span in row.spans
        if span.start is not None
    ]
    units = dict.fromkeys((default.unit, CHARACTERS, UTF_16, BYTES, TOKENS))
    ends = [(default.has_inclusive_end, 0), (not default.has_inclusive_end, 0), (True, 1)]
    scores = {
        convention: [_score_span(span, row, convention) for span, row in sample]
        for convention in (Convention(unit, *end) for unit, end in product(units, ends))
    }
    best = max(scores, key=lambda convention: sum(scores[convention]))
    gains = [new - old for new, old in zip(scores[best], scores[default], strict=True)]
    win_count, loss_count = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    if win_count <= _MIN_WIN_RATIO * loss_count or sum(scores[best]) < _MIN_SCORE:
        best = default
    split_count = sum(
        score <= 0 and span.value is None
        for score, (span, _) in zip(scores[best], sample, strict=True)
    )
    if split_count >= max(_MIN_SPLIT_COUNT, _MAX_SPLIT_FRACTION * len(sample)):
        raise ValueError(
            f"{split_count} of {len(sample)} spans split a word or miss the text, whether offsets "
            'count characters, bytes or tokens; correct them, or give each span its "text"'
        )
    return best


def _score_span(span: RawSpan, row: RawText, convention: Convention) -> int:
    """Returns 4 for matching `span.value` plus 2 for word alignment, less 1 for padding."""
    extent = convention.decode(span, row)
    if extent is None or not (surface := row.text[slice(*extent)]).strip():
        return 0
    start = extent[1] - len(surface.lstrip())
    end = start + len(surface.strip())
    if row.token_extents:
        starts, ends = zip(*row.token_extents, strict=True)
        is_aligned = start in starts and end in ends
    else:
        # Any indices of white-space tokens are aligned, so that is no evidence for them.
        is_aligned = convention.unit != TOKENS and row.is_word_aligned((start, end))
    score = 4 * _matches_value(surface, span.value) + 2 * is_aligned
    return max(0, score - (surface != surface.strip()))


def _matches_value(surface: str, value: str | None) -> bool:
    if value is None:
        return False
    return surface == value or normalize_text(surface).split() == normalize_text(value).split()


def resolve_spans(row: RawText, convention: Convention) -> AnnotatedText:
    """Returns `row` with character spans. Duplicate spans and spans inside another are dropped.

    Raises:
        ValueError: If a span cannot be located, or partly overlaps another.
    """
    if not row.spans:
        return AnnotatedText.from_spans(row.text, ())
    extents = [_check_offsets(span, row, convention) for span in row.spans]
    # Longer values go first, so that "york" is not located inside "new york".
    for index in sorted(range(len(extents)), key=lambda i: -len(row.spans[i].value or "")):
        extents[index] = extents[index] or _locate_value(row.spans[index], row, extents)
    spans: list[Span] = []
    located = [(extent, span) for extent, span in zip(extents, row.spans, strict=True) if extent]
    for (start, end), raw in sorted(located, key=lambda pair: (pair[0][0], -pair[0][1])):
        labels: tuple[Label, ...] = ()
        if raw.rasa_fields:
            labels = (Label.parse(raw.rasa_fields, row.text[start:end].strip()),)
        span = Span(start, end, format_slot_name(labels) or raw.slot, labels)
        if not spans or end > spans[-1].end:
            spans.append(span)
        elif span[:2] == spans[-1][:2] and span.slot != spans[-1].slot:
            if labels and spans[-1].labels:  # Rasa lets one extent have several entities.
                labels = tuple(spans.pop().labels + labels)
                span = Span(start, end, format_slot_name(labels), labels)
            spans.append(span)
    return AnnotatedText.from_spans(row.text, spans)


def _check_offsets(span: RawSpan, row: RawText, convention: Convention) -> Extent | None:
    """Returns the extent of `span`, or None if its offsets are absent or contradict its value."""
    extent = convention.decode(span, row)
    if span.value is None and extent is None:
        raise ValueError(
            f"the span {span.start}-{span.end} ({span.slot:.60}) does not fit the text's "
            f"{len(row.text)} characters, with {convention}"
        )
    if extent is None or span.value is None:
        return extent
    surface = row.text[slice(*extent)]
    if _matches_value(surface, span.value):
        return extent
    # Stale offsets split a word or keep the value's length. Otherwise the value is a synonym.
    is_shifted = len(surface) == len(span.value)
    occurs_in_text = any(_iter_occurrences(span.value, row))
    if row.is_word_aligned(extent) and surface.strip():
        other_extents = [convention.decode(other, row) for other in row.spans]
        is_stale = is_shifted and not set(other_extents) >= set(_iter_occurrences(span.value, row))
    else:
        is_stale = is_shifted or occurs_in_text
    return None if span.is_verbatim or is_stale else extent


def _iter_occurrences(value: str, row: RawText) -> Iterator[Extent]:
    pattern = r"\s+".join(map(re.escape, value.split()))
    matches = re.finditer(pattern, row.text, re.IGNORECASE) if pattern else ()
    return (match.span() for match in matches if row.is_word_aligned(match.span()))


def _locate_value(span: RawSpan, row: RawText, extents: Sequence[Extent | None]) -> Extent:
    """Finds the value of `span` outside `extents`, which has None for each unlocated span."""
    value = span.value or ""
    occurrences = [
        (start, end)
        for start, end in _iter_occurrences(value, row)
        if not any(start < other[1] and other[0] < end for other in extents if other)
    ]
    pending_count = sum(
        not extent and _matches_value(value, other.value)
        for other, extent in zip(row.spans, extents, strict=True)
    )
    if not occurrences:
        # A span that is listed twice finds its only occurrence taken by its duplicate.
        for other, extent in zip(row.spans, extents, strict=True):
            if extent and other == span:
                return extent
    if not occurrences or len(occurrences) > pending_count:
        location = "" if span.start is None else f" is not at {span.start}-{span.end} and"
        raise ValueError(
            f"the value {value!r:.60} ({span.slot:.60}){location} occurs "
            f"{len(occurrences)} times in the text"
        )
    return occurrences[0]
