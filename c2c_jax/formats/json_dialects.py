"""The JSON formats whose records are flat. Each is a set of defaults for `JsonRecords`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from c2c_jax.data.utterance import collect_slots
from c2c_jax.errors import InputError
from c2c_jax.formats import json_text, offsets
from c2c_jax.formats.base import Document
from c2c_jax.formats.fields import Record, collect_keys
from c2c_jax.formats.intent_fields import IntentShape
from c2c_jax.formats.json_records import JsonRecords
from c2c_jax.formats.json_text import Style
from c2c_jax.formats.markup import MASSIVE
from c2c_jax.formats.offsets import Convention
from c2c_jax.formats.rasa_examples import align_spans
from c2c_jax.formats.rows import Lexicon, Row
from c2c_jax.storage.files import translate_errors
from c2c_jax.storage.text_files import Source

RASA_ROOT = "rasa_nlu_data"


@dataclass(frozen=True)
class _FlatRecords(JsonRecords):
    """A dialect that takes the name of the format that its fields match."""

    def adapt_to(self, records: Sequence[Record]) -> JsonRecords:
        dialect = super().adapt_to(records)
        format_class = _choose_format_class(dialect)
        return replace(format_class(**vars(dialect)), convention=format_class().convention)


@dataclass(frozen=True)
class Jsonl(_FlatRecords):
    """The project's own format."""

    name = "jsonl"
    keeps_origin = True


@dataclass(frozen=True)
class Json(_FlatRecords):
    name = "json"

    is_array: bool = True


@dataclass(frozen=True)
class HuggingFace(_FlatRecords):
    name = "huggingface"

    tags: str | None = "ner_tags"


@dataclass(frozen=True)
class Pairs(Json):
    name = "pairs"

    intent: str | None = None
    as_pairs: bool = True


@dataclass(frozen=True)
class Massive(_FlatRecords):
    name = "massive"

    text: str | None = "utt"
    tokens: str | None = None
    tags: str | None = None
    annotated: str | None = "annot_utt"
    markup: str = MASSIVE.name


@dataclass(frozen=True)
class SpanRecords(JsonRecords):
    """The defaults of formats with a text and spans."""

    tokens: str | None = None
    tags: str | None = None
    spans: str | None = "entities"
    is_array: bool = True


@dataclass(frozen=True)
class Doccano(SpanRecords, _FlatRecords):
    name = "doccano"

    intent: str | None = "cats"
    intent_shape: IntentShape = IntentShape(list)  # noqa: RUF009
    is_array: bool = False


@dataclass(frozen=True)
class Spacy(SpanRecords, _FlatRecords):
    name = "spacy"

    intent: str | None = "cats"
    intent_shape: IntentShape = IntentShape(dict)  # noqa: RUF009
    as_pairs: bool = True


@dataclass(frozen=True)
class Prodigy(SpanRecords, _FlatRecords):
    name = "prodigy"

    spans: str | None = "spans"
    span_keys: Sequence[str] = ("start", "end", "token_start", "token_end", "label")
    intent: str | None = "label"
    is_array: bool = False

    def nest(self, record: dict[str, Any]) -> Any:
        return record | {"answer": "accept"}


@dataclass(frozen=True)
class Gliner(SpanRecords, _FlatRecords):
    name = "gliner"

    text: str | None = None
    tokens: str | None = "tokenized_text"
    spans: str | None = "ner"
    convention: Convention = Convention(offsets.TOKENS, has_inclusive_end=True)  # noqa: RUF009


@dataclass(frozen=True)
class Luis(SpanRecords, _FlatRecords):
    """An app or a list of utterances. A new file is a list, as used for batch tests."""

    name = "luis"

    span_keys: Sequence[str] = ("entity", "startPos", "endPos")
    convention: Convention = Convention(offsets.UTF_16, has_inclusive_end=True)  # noqa: RUF009


@dataclass(frozen=True)
class CluUtterances(SpanRecords, _FlatRecords):
    """An utterance file of Azure's conversational language understanding."""

    name = "clu-utterances"

    span_keys: Sequence[str] = ("category", "offset", "length")
    convention: Convention = Convention(offsets.UTF_16)  # noqa: RUF009


@dataclass(frozen=True)
class Clu(CluUtterances):
    """A project file of Azure's conversational language understanding."""

    name = "clu"
    suffixes = (".json",)
    root_key = "assets"

    @staticmethod
    def matches(root: Any) -> bool:
        return isinstance(root, dict) and {"assets", "projectFileVersion"} <= root.keys()

    def adapt_to(self, records: Sequence[Record]) -> JsonRecords:
        return replace(self, keys=tuple(collect_keys(records)))

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> str:
        records, kind = self.encode_rows(rows), {"projectKind": "Conversation"}
        intents = dict.fromkeys(record["intent"] for record in records if "intent" in record)
        language = next((record["language"] for record in records if "language" in record), "en-us")
        project = {
            "projectFileVersion": "2022-05-01",
            "stringIndexType": "Utf16CodeUnit",
            "metadata": kind | {"projectName": "c2c", "language": language},
            "assets": {
                **kind,
                "intents": [{"category": intent} for intent in intents],
                "entities": [{"category": s} for s in collect_slots(r.utterance for r in rows)],
                "utterances": records,
            },
        }
        return Style("  ").dumps(project) + "\n"


@dataclass(frozen=True)
class RasaJson(SpanRecords):
    name = "rasa-json"
    root_key = RASA_ROOT

    span_keys: Sequence[str] = ("start", "end", "value", "entity")

    @staticmethod
    def matches(root: Any) -> bool:
        return isinstance(root, dict) and RASA_ROOT in root

    def adapt_to(self, records: Sequence[Record]) -> JsonRecords:
        return replace(self, keys=tuple(collect_keys(records)))

    def encode_rows(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        texts = (align_spans(row.get_annotated_text(), trim=False) for row in rows)
        aligned = [row._replace(annotated_text=text) for row, text in zip(rows, texts, strict=True)]
        return super().encode_rows(aligned)

    @classmethod
    def parse(cls, source: Source) -> Document:
        root = next((node.value for node in json_text.iter_top_level(source.file)), None)
        data = root[RASA_ROOT] if cls.matches(root) and root else None
        if not isinstance(data, dict):
            raise InputError(f'expected an object with "{RASA_ROOT}"', source.path, 1)
        with translate_errors(source.path):
            lexicon = Lexicon(
                _read_section(data, "lookup_tables", "name", "elements"),
                _read_section(data, "entity_synonyms", "value", "synonyms"),
                _read_section(data, "regex_features", "name", "pattern"),
            )
        return replace(super().parse(source), lexicon=lexicon, unconverted_content=[])

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> str:
        data = {
            "common_examples": self.encode_rows(rows),
            "entity_synonyms": [{"value": v, "synonyms": s} for v, s in lexicon.synonyms.items()],
            "lookup_tables": [{"name": n, "elements": e} for n, e in lexicon.lookups.items()],
            "regex_features": [
                {"name": name, "pattern": pattern}
                for name, patterns in lexicon.regexes.items()
                for pattern in patterns
            ],
        }
        return Style("  ").dumps({RASA_ROOT: data}) + "\n"


TOOL_FORMATS: tuple[type[JsonRecords], ...] = (
    *(HuggingFace, Pairs, Massive, Doccano, Spacy, Prodigy),
    *(Gliner, Luis, Clu, CluUtterances, RasaJson),
)


def _choose_format_class(dialect: JsonRecords) -> type[JsonRecords]:
    if dialect.annotated:
        return Massive
    if dialect.spans:
        signatures = {
            Spacy: dialect.as_pairs,
            Prodigy: dialect.spans == "spans" and "answer" in dialect.keys,
            Gliner: dialect.tokens == "tokenized_text",
            Luis: "endPos" in dialect.span_keys,
            CluUtterances: {"offset", "length"} <= set(dialect.span_keys),
        }
        return next(
            (format_class for format_class in signatures if signatures[format_class]), Doccano
        )
    if dialect.is_array:
        return Pairs if dialect.as_pairs else Json
    return Jsonl if (dialect.tokens, dialect.tags) == ("tokens", "tags") else HuggingFace


def _read_section(data: Record, section: str, name_key: str, key: str) -> dict[str, list[str]]:
    """Returns the values under `key` in each item of a Rasa JSON `section`, by the item's name."""
    values_by_name: dict[str, list[str]] = {}
    try:
        for item in data.get(section) or ():
            # The elements of a lookup table can also be a file name, which is not read.
            values = [item[key]] if key == "pattern" else item[key]
            if isinstance(values, list):
                values_by_name.setdefault(str(item[name_key]), []).extend(map(str, values))
    except (KeyError, TypeError):
        raise ValueError(f'each of "{section}" must have "{name_key}" and "{key}"') from None
    return values_by_name
