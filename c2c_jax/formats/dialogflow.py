"""Dialogflow ES and CX: the training phrases of one intent, or an exported agent's directory."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from c2c_jax.formats import json_text
from c2c_jax.formats.base import Content, Document, Format
from c2c_jax.formats.fields import Record
from c2c_jax.formats.json_dialects import SpanRecords
from c2c_jax.formats.json_records import JsonRecords
from c2c_jax.formats.json_text import Style
from c2c_jax.formats.rows import Lexicon, Row, group_by_intent
from c2c_jax.storage.files import list_files
from c2c_jax.storage.text_files import Source, TextFile

_PHRASES_FILE = re.compile(
    r"(?P<intent>[^/]+)(_usersays_|/trainingPhrases/)(?P<language>[\w-]+)[^/]*\.(?i:json)$"
)
_ENTRIES_FILE = re.compile(r"entities/(?P<entity>[^/]+)_entries_(?P<language>[\w-]+)\.json")
_IGNORED = "@sys.ignore"


@dataclass(frozen=True)
class Dialogflow(SpanRecords):
    """One intent's training phrases. The file's name, or its intent file, gives the intent."""

    name = "dialogflow"
    suffixes = (".json",)

    intent_name: str | None = None
    parts_key: str = "data"
    slot_key: str = "alias"
    type_key: str = "meta"
    """Empty for CX, whose parts do not name their entity type."""
    entity_types: Mapping[str, str] = field(default_factory=dict)
    """The entity type of each slot, such as `@sys.number`."""

    @staticmethod
    def matches(root: Any) -> bool:
        if isinstance(root, dict):
            root = root.get("userSays") or root.get("trainingPhrases")
        items = root[:10] if isinstance(root, list) else ()
        return any("text" in part for item in items for part in _get_parts(item))

    @classmethod
    def from_items(cls, items: Sequence[Any], source: Source, header: Record) -> JsonRecords:
        intent = header.get("displayName") or header.get("name")
        if match := _PHRASES_FILE.search(source.path.absolute().as_posix()):
            # File names replace the characters that an intent's name can have but they cannot.
            definition = _load_json(source.find_file(f"{match['intent']}.json"))
            intent = (isinstance(definition, dict) and definition.get("name")) or match["intent"]
        dialect = cls(intent_name=intent if isinstance(intent, str) else None)
        parts = [part for item in items for part in _get_parts(item)]
        if any("parts" in item for item in items):
            is_cx = not any("alias" in part for part in parts)
            slot_key, type_key = ("parameterId", "") if is_cx else ("alias", "entityType")
            dialect = replace(dialect, parts_key="parts", slot_key=slot_key, type_key=type_key)
        types = {str(p.get("alias")): p[dialect.type_key] for p in parts if dialect.type_key in p}
        return replace(dialect, entity_types=types)

    def adapt_to(self, records: Sequence[Record]) -> JsonRecords:
        return self

    def flatten(self, item: Any) -> Record | None:
        parts = _get_parts(item)
        if not (parts and all(isinstance(part.get("text"), str) for part in parts)):
            raise ValueError(f'expected a phrase whose parts have "text", not {item!r:.60}')
        if item.get("isTemplate"):
            return None
        text, spans = "", []
        for part in parts:
            slot = part.get("alias") or part.get("parameterId")
            if slot and part.get(self.type_key) != _IGNORED:
                spans.append([len(text), len(text) + len(part["text"]), slot])
            text += part["text"]
        extra = {key: value for key, value in item.items() if key != self.parts_key}
        return extra | {"text": text, "entities": spans, "intent": self.intent_name}

    def nest(self, record: dict[str, Any]) -> Any:
        text, position, parts = record.pop("text"), 0, []
        for start, end, slot in (*record.pop("entities"), (len(text), len(text), "")):
            parts.append({"text": text[position:start]})
            entity_type = {self.type_key: self.entity_types.get(slot, f"@{slot}")}
            parts.append({"text": text[start:end], self.slot_key: slot})
            parts[-1] |= entity_type if self.type_key else {}
            position = end
        if self.type_key:
            parts = [part | {"userDefined": self.slot_key in part} for part in parts]
        record.pop("intent", None)
        return {self.parts_key: [part for part in parts if part["text"]]} | record

    def check_row(self, row: Row) -> None:
        if self.intent_name and row.utterance.intent not in (None, self.intent_name):
            raise ValueError(f"the file has only the intent {self.intent_name!r}")

    def describe(self) -> list[str]:
        return [f'slots in "{self.slot_key}"']


@dataclass(frozen=True)
class DialogflowAgent(Format):
    """An unzipped agent. `agent.json` can contain webhook passwords, so it is never read."""

    name = "dialogflow-agent"
    is_directory = True

    language: str = "en"
    entity_types: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def find_files(directory: Path) -> list[str]:
        """Returns the intent and entity files of an agent's directory or of its `intents`."""
        is_agent = (directory / "intents").is_dir()
        if not (is_agent or any("_usersays_" in path.name for path in directory.iterdir())):
            return []
        pattern = r"(intents|entities)/.*\.json|package\.json" if is_agent else r"[^/]*\.json"
        names = sorted(name for name in list_files(directory) if re.fullmatch(pattern, name))
        return names if any(map(_PHRASES_FILE.search, names)) else []

    @classmethod
    def parse(cls, source: Source) -> Document:
        for name in cls.find_files(source.path) if source.on_disk else ():
            source.find_file(name)
        languages = {
            name: m["language"] for name in source.files if (m := _PHRASES_FILE.search(name))
        }
        sizes = Counter[str]()
        for name, language in languages.items():
            sizes[language] += len(source.files[name].data)
        language = max(sizes, key=sizes.__getitem__, default=cls.language)
        documents, entity_types = {}, dict[str, str]()
        for name in (name for name in languages if languages[name] == language):
            path = source.files[name].path
            siblings = {
                f.path.name: f for f in source.files.values() if f.path.parent == path.parent
            }
            documents[name] = Dialogflow.parse(Source(path, False, siblings, on_disk=False))
            entity_types |= vars(documents[name].format)["entity_types"]
        return Document(
            cls(language, entity_types),
            source,
            [row for document in documents.values() for row in document.rows],
            [row for document in documents.values() for row in document.skipped_rows],
            _read_entities(source, language, entity_types),
            anchors=documents,
            unconverted_content=[f"the phrases in {other}" for other in sizes if other != language],
        )

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> dict[str, str]:
        dialect, content = Dialogflow(entity_types=self.entity_types), dict[str, Any]()
        for intent, group in group_by_intent(rows).items():
            stem = "intents/" + re.sub(r'[\\/:*?"<>|]', "_", intent)
            while f"{stem}.json".lower() in map(str.lower, content):
                stem += "_"
            slots = {span.slot for row in group for span in row.get_annotated_text().spans}
            parameters = [
                {
                    "name": slot,
                    "dataType": self.entity_types.get(slot, f"@{slot}"),
                    "value": f"${slot}",
                }
                for slot in sorted(slots)
            ]
            content[f"{stem}.json"] = {"name": intent, "responses": [{"parameters": parameters}]}
            content[f"{stem}_usersays_{self.language}.json"] = dialect.encode_items(group)
        return {name: Style("  ").dumps(value) + "\n" for name, value in content.items()}

    def extend(self, document: Document, rows: Sequence[Row]) -> Content:
        content: dict[str, Any] = {name: file.data for name, file in document.source.files.items()}
        groups = group_by_intent(rows)
        for name, phrases in document.anchors.items():
            content[name] = phrases.format.extend(
                phrases, groups.pop(phrases.format.intent_name, [])
            )
        new_files = self.compose([row for group in groups.values() for row in group], Lexicon())
        if not any(name.startswith("intents/") for name in content):
            new_files = {name.removeprefix("intents/"): text for name, text in new_files.items()}
        # An intent with no phrases yet keeps its definition.
        return new_files | content

    def describe(self) -> list[str]:
        return [f"language {self.language}"]


def _get_parts(item: Any) -> list[Record]:
    parts = item.get("data", item.get("parts")) if isinstance(item, dict) else None
    return [part for part in parts if isinstance(part, dict)] if isinstance(parts, list) else []


def _load_json(file: TextFile | None) -> Any:
    return next((node.value for node in json_text.iter_top_level(file)), None) if file else None


def _read_entities(source: Source, language: str, entity_types: Mapping[str, str]) -> Lexicon:
    """Returns the synonyms of each custom entity as a lookup table for the slots of its type."""
    lexicon = Lexicon()
    for name, file in source.files.items():
        if (match := _ENTRIES_FILE.fullmatch(name)) and match["language"] == language:
            entries = _load_json(file)
            values = [
                synonym
                for entry in (entries if isinstance(entries, list) else ())
                if isinstance(entry, dict) and isinstance(entry.get("synonyms"), list)
                for synonym in entry["synonyms"]
                # Composite entities refer to other entities with `@`.
                if isinstance(synonym, str) and "@" not in synonym
            ]
            slots = [slot for slot in entity_types if entity_types[slot] == f"@{match['entity']}"]
            lexicon.lookups |= dict.fromkeys(slots, values)
    return lexicon
