"""Gives new utterances the spacing, entity labels and extra fields of the original rows."""

import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from c2c_jax.data.spacing import Spacing
from c2c_jax.data.spans import AnnotatedText, Label, Piece, make_unpositioned_span
from c2c_jax.data.utterance import Utterance, normalize_text
from c2c_jax.formats.rows import Lexicon, Row, iter_mentions

ORIGIN = "origin"
# The empty name is the index column that pandas saves.
_ID_KEY = re.compile(r"(?i)(.*[_ ])?(id|idx|uid|uuid|index)|")
_NUMBERED_ID = re.compile(r"(\D{0,30})(\d{1,30})")
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")


class RowFormatter:
    """Formats new utterances like `rows`, with ids that `rows` and `skipped_records` lack."""

    def __init__(self, rows: Sequence[Row], lexicon: Lexicon, skipped_records: Sequence[Any] = ()):
        texts = [(row.utterance, row.annotated_text) for row in rows if row.annotated_text]
        self._spacing = Spacing(texts) if texts else None
        self._labels = {
            span.slot: span.labels for _, annotated_text in texts for span in annotated_text.spans
        }
        self._surfaces: dict[str, str] = {}
        self._values: dict[tuple[str, str], Any] = {}
        for entity, listed in lexicon.group_by_entity(rows).items():
            for surface, value in listed.items():
                self._surfaces[_remove_spaces(surface)] = " ".join(surface.split())
                self._values[entity, normalize_text(surface)] = value
        annotated: dict[tuple[str, str], Any] = {}
        for _, label, surface in iter_mentions(rows):
            self._surfaces[_remove_spaces(surface)] = " ".join(surface.split())
            if annotated.get(key := (label.entity, normalize_text(surface))) is None:
                annotated[key] = label.value
        self._values |= annotated
        self._make_extra = _infer_extra_fields([row.utterance for row in rows], skipped_records)

    def format_row(self, utterance: Utterance, keep_origin: bool) -> Row:
        extra = self._make_extra(utterance.intent) | dict(utterance.extra)
        if not keep_origin:
            extra.pop(ORIGIN, None)
        utterance = replace(utterance, extra=extra)
        if self._spacing is None:
            return Row(utterance)
        pieces = self._spacing.annotate(utterance).iter_pieces()
        return Row(utterance, AnnotatedText.from_pieces(map(self._label_piece, pieces)))

    def _label_piece(self, piece: Piece) -> Piece:
        surface, span = piece
        if span is None:
            return piece
        # Reuse a known value's spacing only if the words match: "any one" is not "anyone".
        known = self._surfaces.get(_remove_spaces(surface), surface)
        surface = known if re.findall(r"\w+", known) == re.findall(r"\w+", surface) else surface
        labels = tuple(
            label._replace(value=self._values.get((label.entity, normalize_text(surface))))
            for label in self._labels.get(span.slot) or [Label(span.slot)]
        )
        return surface, make_unpositioned_span(span.slot, labels)


def _remove_spaces(text: str) -> str:
    return "".join(text.split())


def _infer_extra_fields(
    originals: Sequence[Utterance], skipped_records: Sequence[Any]
) -> Callable[[str | None], dict[str, Any]]:
    """Returns a function from an intent to new ids and the fields that are constant for it."""
    columns: dict[str, list[tuple[str | None, Any]]] = defaultdict(list)
    for utterance in originals:
        for key, value in utterance.extra.items():
            columns[key].append((utterance.intent, value))
    has_repeated_intent = max(Counter(u.intent for u in originals).values(), default=0) > 1
    id_generators: dict[str, Iterator[Any]] = {}
    by_intent: dict[str, dict[str | None, Any]] = {}
    constants: dict[str, Any] = {}
    for key, column in columns.items():
        values, intent_values = [value for _, value in column], dict(column)
        if key == "relations":
            constants[key] = []  # doccano requires the field, and it refers to span ids.
        elif key == ORIGIN or len(column) < len(originals):
            continue
        elif _ID_KEY.fullmatch(key) and len(set(map(str, values))) == len(values):
            values += [r[key] for r in skipped_records if isinstance(r, dict) and r.get(key)]
            id_generators[key] = generate_ids(values)
        elif len(values) == 1 and isinstance(values[0], list | dict):
            continue
        elif all(value == values[0] for value in values):
            constants[key] = values[0]
        elif has_repeated_intent and all(value == intent_values[name] for name, value in column):
            by_intent[key] = intent_values
    return lambda intent: (
        {key: next(ids) for key, ids in id_generators.items()}
        | {key: values[intent] for key, values in by_intent.items() if intent in values}
        | constants
    )


def generate_ids(used_ids: Sequence[Any]) -> Iterator[Any]:
    """Yields unused ids in the form of `used_ids`: numbers after a shared prefix, or UUIDs."""
    names = set(map(str, used_ids))
    matches = [match for name in names if (match := _NUMBERED_ID.fullmatch(name))]
    if len(matches) == len(names) and len({match[1] for match in matches}) == 1:
        numbers = count(max(int(match[2]) for match in matches) + 1)
        prefix, width = matches[0][1], min(len(match[2]) for match in matches)
        return (
            numbers if isinstance(used_ids[0], int) else (f"{prefix}{n:0{width}}" for n in numbers)
        )
    candidates = (f"c2c-{number}" for number in count(1))
    if all(map(_UUID.fullmatch, names)):
        candidates = (str(uuid.uuid5(uuid.UUID(min(names)), name)) for name in candidates)
    return (name for name in candidates if name not in names)
