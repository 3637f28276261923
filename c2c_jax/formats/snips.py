"""Snips JSON: the benchmark's lists by intent, and Snips NLU's data sets with entities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from c2c_jax.data.spans import AnnotatedText, Label, Piece, Span, make_unpositioned_span
from c2c_jax.errors import InputError
from c2c_jax.formats import json_text
from c2c_jax.formats.base import Content, Document, Format
from c2c_jax.formats.json_text import AppendPoint, Node, Style
from c2c_jax.formats.rows import NO_TEXT, Lexicon, Row, SkippedRow, group_by_intent, iter_mentions
from c2c_jax.storage.files import translate_errors
from c2c_jax.storage.text_files import Insertion, Source, TextFile


@dataclass(frozen=True)
class _AppendPoints:
    utterances: dict[str, AppendPoint]
    intents: AppendPoint


@dataclass(frozen=True)
class Snips(Format):
    name = "snips"
    suffixes = (".json",)

    @staticmethod
    def matches(root: Any) -> bool:
        lists = root.values() if isinstance(root, dict) else ()
        first_items = [value[0] for value in lists if isinstance(value, list) and value]
        return bool(first_items) and all(
            isinstance(first, dict) and isinstance(first.get("data"), list) for first in first_items
        )

    @classmethod
    def parse(cls, source: Source) -> Document:
        return cls()._read_intents(source, _parse_root(source.file))

    def _read_intents(self, source: Source, intents: Node) -> Document:
        file, rows, skipped_rows, append_points = source.file, [], [], {}
        members = json_text.get_children(file, intents)
        for member in members:
            listed = self._get_utterance_list(file, member)
            items = json_text.get_children(file, listed)
            append_points[member.key.strip()] = AppendPoint.infer(file, listed, items)
            for item in items:
                line = file.get_line_number(item.start)
                try:
                    chunks = item.value.get("data") if isinstance(item.value, dict) else None
                    if not isinstance(chunks, list):
                        raise ValueError('expected an utterance, {"data": [...]}')
                    annotated_text = AnnotatedText.from_pieces(map(_read_chunk, chunks))
                    extra = {key: value for key, value in item.value.items() if key != "data"}
                    if annotated_text.text.strip():
                        utterance = annotated_text.to_utterance(member.key.strip(), extra)
                        rows.append(Row(utterance, annotated_text, file.path, line))
                    else:
                        skipped_rows.append(SkippedRow(NO_TEXT, file.path, line))
                except ValueError as error:
                    skipped_rows.append(SkippedRow.from_error(error, file.path, line))
        anchors = _AppendPoints(append_points, AppendPoint.infer(file, intents, members))
        return Document(self, source, rows, skipped_rows, anchors=anchors)

    def _get_utterance_list(self, file: TextFile, intent: Node) -> Node:
        return _check_type(file, intent, list)

    def _encode_intent(self, utterances: list[Any]) -> Any:
        return utterances

    def _encode_slot(self, span: Span) -> dict[str, str]:
        return {"entity": span.slot}

    def _encode_utterances(self, rows: Sequence[Row]) -> dict[str, list[Any]]:
        def encode_chunks(row: Row) -> list[dict[str, str]]:
            return [
                {"text": piece, **(self._encode_slot(span) if span else {})}
                for piece, span in row.get_annotated_text().iter_pieces()
            ]

        return {
            intent: [{"data": encode_chunks(row)} for row in group]
            for intent, group in group_by_intent(rows).items()
        }

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> str:
        return Style("  ").dumps(self._encode_utterances(rows)) + "\n"

    def extend(self, document: Document, rows: Sequence[Row]) -> Content:
        append_points: _AppendPoints = document.anchors
        insertions: list[Insertion] = []
        new_intents = {}
        for intent, utterances in self._encode_utterances(rows).items():
            if intent in append_points.utterances:
                insertions.append(append_points.utterances[intent].make_insertion(utterances))
            else:
                new_intents[intent] = self._encode_intent(utterances)
        return document.source.file.apply_insertions(
            *insertions, append_points.intents.make_insertion(new_intents)
        )


@dataclass(frozen=True)
class SnipsNlu(Snips):
    name = "snips-nlu"

    language: str = "en"

    @staticmethod
    def matches(root: Any) -> bool:
        return isinstance(root, dict) and isinstance(root.get("intents"), dict)

    @classmethod
    def parse(cls, source: Source) -> Document:
        file, root = source.file, _parse_root(source.file)
        dialect = cls(str(root.value.get("language", cls.language)))
        document = dialect._read_intents(source, _get_member(file, root, "intents", dict))
        if "entities" in root.value:
            for entity in json_text.get_children(file, _get_member(file, root, "entities", dict)):
                with translate_errors(file.path, file.get_line_number(entity.start)):
                    _read_entity(entity, document.lexicon)
        return document

    def _get_utterance_list(self, file: TextFile, intent: Node) -> Node:
        return _get_member(file, _check_type(file, intent, dict), "utterances", list)

    def _encode_intent(self, utterances: list[Any]) -> Any:
        return {"utterances": utterances}

    def _encode_slot(self, span: Span) -> dict[str, str]:
        entity = span.labels[0].entity if span.labels else span.slot
        return {"entity": entity, "slot_name": span.slot}

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> str:
        rows = [row._replace(annotated_text=row.get_annotated_text()) for row in rows]
        listed = lexicon.group_by_entity(rows)
        for _, label, surface in iter_mentions(rows):
            values = listed.setdefault(label.entity, {})
            if label.value is not None:
                values[surface] = str(label.value)
        intents = {
            name: self._encode_intent(group)
            for name, group in self._encode_utterances(rows).items()
        }
        entities = {
            name: {} if name.startswith("snips/") else _encode_entity(values)
            for name, values in listed.items()
        }
        data = {"entities": entities, "intents": intents, "language": self.language}
        return Style("  ").dumps(data) + "\n"


def _parse_root(file: TextFile) -> Node:
    nodes = list(json_text.iter_top_level(file))
    if len(nodes) != 1:
        line = file.get_line_number(nodes[1].start) if nodes else 1
        raise InputError("expected one JSON object", file.path, line)
    return _check_type(file, nodes[0], dict)


def _check_type(file: TextFile, node: Node, expected_type: type) -> Node:
    if not isinstance(node.value, expected_type):
        cause = (
            f"expected {'a list' if expected_type is list else 'an object'}, not {node.value!r:.60}"
        )
        raise InputError(cause, file.path, file.get_line_number(node.start))
    return node


def _get_member(file: TextFile, node: Node, key: str, expected_type: type) -> Node:
    for member in json_text.get_children(file, node):
        if member.key == key:
            return _check_type(file, member, expected_type)
    raise InputError(f'"{key}" is missing', file.path, file.get_line_number(node.start))


def _read_chunk(chunk: Any) -> Piece:
    if not (isinstance(chunk, dict) and isinstance(chunk.get("text"), str)):
        raise ValueError(f'the chunk {chunk!r:.60} has no "text"')
    entity, slot = chunk.get("entity"), chunk.get("slot_name")
    if slot and isinstance(entity, str):
        return chunk["text"], make_unpositioned_span(slot, (Label(entity),))
    name = slot or entity
    return chunk["text"], make_unpositioned_span(name) if name else None


def _read_entity(entity: Node, lexicon: Lexicon) -> None:
    try:
        for entry in entity.value.get("data", ()):
            value = str(entry["value"])
            lexicon.lookups.setdefault(entity.key, []).append(value)
            if synonyms := entry.get("synonyms"):
                lexicon.synonyms.setdefault(value, []).extend(map(str, synonyms))
    except (AttributeError, KeyError, TypeError):
        raise ValueError('expected an entity, {"data": [{"value": ...}, ...]}') from None


def _encode_entity(values: dict[str, str | None]) -> dict[str, Any]:
    synonyms: dict[str, list[str]] = {}
    for surface, value in values.items():
        synonyms.setdefault(value or surface, []).extend([surface] if value else [])
    return {
        "automatically_extensible": True,
        "data": [{"value": value, "synonyms": variants} for value, variants in synonyms.items()],
        "matching_strictness": 1.0,
        "use_synonyms": True,
    }
