"""Parsed rows, skipped rows, and the value lists that some formats store with them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from c2c_jax.data.spacing import Spacing
from c2c_jax.data.spans import AnnotatedText, Label
from c2c_jax.data.tokens import tokenize
from c2c_jax.data.utterance import Utterance, normalize_text
from c2c_jax.errors import InputError

# For formats that group by intent, when an utterance has none.
DEFAULT_INTENT = "inform"

_DEFAULT_SPACING = Spacing()


class Row(NamedTuple):
    utterance: Utterance
    annotated_text: AnnotatedText | None = None
    """The raw text, in formats that have it."""
    path: Path | None = None
    line: int | None = None
    partition: str | None = None
    token_lines: Sequence[int] = ()
    """Each token's line, in formats that give it one."""

    def get_annotated_text(self) -> AnnotatedText:
        return self.annotated_text or _DEFAULT_SPACING.annotate(self.utterance)


class SkippedRow(NamedTuple):
    """A row that gives no utterance. It stays in output of the same format."""

    reason: str
    """The category, phrased to follow "3 rows", such as `NO_TEXT`."""
    path: Path | None
    line: int | None
    cause: str | None = None
    """The parse error, if the row is invalid."""
    record: Any = None
    """The row's fields, if it has any, so that new rows do not reuse its id."""

    @classmethod
    def from_error(
        cls, error: ValueError | str, path: Path, line: int, record: Any = None
    ) -> "SkippedRow":
        """Records an invalid row. `read` reports each, and rejects a file if most are invalid."""
        return cls("with an error", path, line, str(error), record)

    def to_error(self) -> InputError:
        return InputError(self.cause or f"row {self.reason}", self.path, self.line)


NO_TEXT = "with no text"


def group_by_intent(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.utterance.intent or DEFAULT_INTENT, []).append(row)
    return groups


def iter_mentions(rows: Iterable[Row]) -> Iterator[tuple[str, Label, str]]:
    """Yields the slot, the label and the text of every character span."""
    for row in rows:
        for surface, span in row.annotated_text.iter_pieces() if row.annotated_text else ():
            if span:
                for label in span.labels or [Label(span.slot)]:
                    yield span.slot, label, surface


@dataclass
class Lexicon:
    lookups: dict[str, list[str]] = field(default_factory=dict)
    """Values, by entity."""
    synonyms: dict[str, list[str]] = field(default_factory=dict)
    """Synonyms, by canonical value. They are not tied to an entity."""
    regexes: dict[str, list[str]] = field(default_factory=dict)
    """Regular expressions, by the name of their Rasa `regex` block."""

    def group_by_entity(self, rows: Iterable[Row]) -> dict[str, dict[str, str | None]]:
        """Returns each entity's lookup values and synonyms, mapped to their canonical values."""
        mentioned: dict[str, dict[str, None]] = defaultdict(dict)
        for _, label, text in iter_mentions(rows):
            mentioned[label.entity][normalize_text(str(label.value or text))] = None
        listed: dict[str, dict[str, str | None]] = defaultdict(dict)
        for name, values in self.lookups.items():
            listed[_find_lookup_entity(name, values, mentioned)] |= dict.fromkeys(values)
        canonical = {normalize_text(value): value for value in self.synonyms}
        for entity in list({**mentioned, **listed}):
            for value in (*mentioned[entity], *map(normalize_text, listed.get(entity, ()))):
                if value in canonical:
                    name = canonical[value]
                    listed[entity] |= dict.fromkeys(self.synonyms[name], name)
        return dict(listed)

    def group_by_slot(self, rows: Sequence[Row]) -> dict[str, list[tuple[str, ...]]]:
        """Returns, by slot, the values of its entity that the slot has no mention of."""
        slot_texts: dict[str, set[str]] = defaultdict(set)
        entities: dict[str, set[str]] = defaultdict(set)
        entity_texts: dict[str, list[str]] = defaultdict(list)
        for slot, label, text in iter_mentions(rows):
            slot_texts[slot].add(text)
            entities[slot].add(label.entity)
            entity_texts[label.entity].append(text)
        for entity, listed in self.group_by_entity(rows).items():
            entity_texts[entity] += listed
        values = {}
        for slot, (entity, *other_entities) in entities.items():
            candidates = dict.fromkeys(
                tokenize(t) for t in entity_texts[entity] if t not in slot_texts[slot]
            )
            if candidates and not other_entities:
                seen = {(), *map(tokenize, slot_texts[slot])}
                values[slot] = [value for value in candidates if value not in seen]
        return values


def _find_lookup_entity(
    lookup: str, values: list[str], mentioned: Mapping[str, Iterable[str]]
) -> str:
    """Matches a lookup table such as `cities` to the one entity with two of its values."""
    normalized = set(map(normalize_text, values))
    entities = [
        entity for entity in mentioned if len(normalized.intersection(mentioned[entity])) > 1
    ]
    return entities[0] if lookup not in mentioned and len(entities) == 1 else lookup
