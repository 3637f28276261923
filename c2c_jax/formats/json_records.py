"""The reader and writer of JSON and JSONL records. `json_dialects` has the named formats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from c2c_jax.errors import InputError
from c2c_jax.formats import fields, json_text
from c2c_jax.formats.base import Content, Document
from c2c_jax.formats.fields import Record
from c2c_jax.formats.json_text import AppendPoint, Node, Style
from c2c_jax.formats.partitions import parse_partition
from c2c_jax.formats.records import Entry, Records
from c2c_jax.formats.rows import Lexicon, Row, SkippedRow
from c2c_jax.storage.files import translate_errors
from c2c_jax.storage.text_files import Source, TextFile, join_lines

_NO_ANNOTATION = "with no annotation"
_UTTERANCE_LISTS = ["utterances", "examples", "usersays", "trainingphrases", "training_phrases"]
_UTTERANCE_LISTS += ["common_examples", "intent_examples", "entity_examples"]


@dataclass(frozen=True)
class JsonRecords(Records):
    """A subclass sets its fields' defaults, and overrides `flatten` and `nest` if it nests them."""

    suffixes: ClassVar[tuple[str, ...]] = (".json", ".jsonl", ".ndjson")
    root_key: ClassVar[str | None] = None
    """The member of the top object that contains the list of records."""

    is_array: bool = False
    as_pairs: bool = False
    """Whether a record is `[tokens, tags]` or `[text, {...}]` instead of an object."""

    @staticmethod
    def matches(root: Any) -> bool:
        """Whether `root`, the first JSON value of a file, identifies this format."""
        return False

    @classmethod
    def from_items(cls, items: Sequence[Any], source: Source, header: Record) -> "JsonRecords":
        """Returns a dialect that can `flatten` these items of `source`."""
        return cls()

    def flatten(self, item: Any) -> Record | None:
        """Returns the record of a JSON item, or None if the item is not annotated."""
        if not _is_record(item):
            raise ValueError(
                f"expected an object, [tokens, tags] or [text, {{...}}], not {item!r:.60}"
            )
        if isinstance(item, dict):
            return item
        if isinstance(item[0], list):
            return dict(zip(("tokens", "tags", "intent"), item, strict=False))
        return {"text": item[0], **(item[1] if isinstance(item[1], dict) else {"spans": item[1]})}

    def nest(self, record: dict[str, Any]) -> Any:
        """The inverse of `flatten`."""
        if not self.as_pairs:
            return record
        if self.tags:
            return [record[key] for key in (self.tokens, self.tags, self.intent) if key in record]
        text = record.pop("text")
        return [text, record["spans"] if list(record) == ["spans"] else record]

    def adapt_to(self, records: Sequence[Record]) -> "JsonRecords":
        """Returns the dialect with the field names of `records`."""
        return replace(self, **fields.infer_fields(records, self.layout))

    @classmethod
    def parse(cls, source: Source) -> Document:
        file = source.file
        nodes = list(json_text.iter_top_level(file, allow_invalid_lines=True))
        arrays, header = _find_record_arrays(file, nodes, cls.root_key)
        groups = [json_text.get_children(file, array) for array in arrays] or [nodes]
        partitions = [parse_partition(array.key) for array in arrays] or [None]
        items = [node.value for group in groups for node in group if _is_record(node.value)]
        dialect = cls.from_items(items, source, header)
        entries, skipped_rows = [], []
        for group, partition in zip(groups, partitions, strict=True):
            for node in group:
                line = file.get_line_number(node.start)
                try:
                    if (record := dialect.flatten(node.value)) is None:
                        skipped_rows.append(
                            SkippedRow(_NO_ANNOTATION, file.path, line, record=node.value)
                        )
                    else:
                        entries.append(Entry(line, record, partition))
                except ValueError as error:
                    skipped_rows.append(
                        SkippedRow.from_error(node.error or error, file.path, line, node.value)
                    )
        if not entries:
            return Document(dialect, source, [], skipped_rows)
        dialect = replace(dialect, is_array=bool(arrays), as_pairs=isinstance(items[0], list))
        with translate_errors(file.path, entries[0].line):
            dialect = dialect.adapt_to([entry.record for entry in entries])
        if arrays:
            index = partitions.index("train") if "train" in partitions else 0
            anchors: AppendPoint | Style = AppendPoint.infer(file, arrays[index], groups[index])
        else:
            last = next(node for node in reversed(nodes) if not node.error)
            anchors = Style.infer(file.text[last.start : last.end])
        document = dialect.read_entries(source, entries, skipped_rows, header)
        unconverted = [f'"{key}"' for key, value in header.items() if value not in ([], {}, "")]
        return replace(document, anchors=anchors, unconverted_content=unconverted)

    def accepts_suffix(self, suffix: str) -> bool:
        return suffix in self.suffixes and self.is_array == (suffix == ".json")

    @classmethod
    def for_suffix(cls, suffix: str) -> "JsonRecords":
        # Other tools accept their records both in an array and one a line.
        if suffix in cls.suffixes and cls.name not in ("json", "jsonl"):
            return cls(is_array=suffix == ".json")
        return cls()

    def encode_items(self, rows: Sequence[Row]) -> list[Any]:
        return [self.nest(record) for record in self.encode_rows(rows)]

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> str:
        # An array's label names can come from the object around it, which a new file lacks.
        dialect = replace(self, tag_names=()) if self.is_array else self
        lines = map(Style().dumps, dialect.encode_items(rows))
        return "[\n" + ",\n".join(lines) + "\n]\n" if self.is_array else join_lines(lines)

    def extend(self, document: Document, rows: Sequence[Row]) -> Content:
        file, items = document.source.file, self.encode_items(rows)
        if isinstance(document.anchors, AppendPoint):
            return file.apply_insertions(document.anchors.make_insertion(items))
        return file.append_lines(join_lines(map(document.anchors.dumps, items)))


def _is_record(value: Any) -> bool:
    if isinstance(value, dict):
        return True
    if not (isinstance(value, list) and len(value) in (2, 3)):
        return False
    first, second = value[:2]
    if isinstance(first, str):
        return len(value) == 2 and isinstance(second, dict | list)
    is_flat = isinstance(first, list) and not any(isinstance(item, list | dict) for item in first)
    return is_flat and isinstance(second, list)


def _find_record_arrays(
    file: TextFile, nodes: list[Node], root_key: str | None
) -> tuple[list[Node], dict[str, Any]]:
    """Returns the arrays of records (none for JSONL), and the other members of their object."""
    if len(nodes) != 1:
        return [], {}
    (root,) = nodes
    if not isinstance(root.value, dict):
        return ([root] if isinstance(root.value, list) and not _is_record(root.value) else []), {}
    members = json_text.get_children(file, root)
    for member in members:
        if member.key == root_key and isinstance(member.value, dict):
            root, members = member, json_text.get_children(file, member)
    lists = [member for member in members if isinstance(member.value, list)]
    names = fields.find_keys(root.value, _UTTERANCE_LISTS)
    arrays = [node for node in lists if any(map(_is_record, node.value[:10]))]
    if root_key or any(node.key in names for node in arrays):
        arrays = [node for node in lists if node.key in names]
    else:
        # An object with its own text or tokens is a record, whatever lists it has.
        text_keys = fields.find_keys(root.value, fields.TOKENS + fields.TEXT + fields.ANNOTATED)
        if not arrays or not {node.key for node in arrays}.issuperset(text_keys):
            return [], {}
        if arrays[1:] and not all(parse_partition(node.key) for node in arrays):
            quoted = ", ".join(f'"{node.key}"' for node in arrays)
            cause = f"has several lists of records ({quoted:.200}); keep only the utterances"
            raise InputError(cause, file.path, file.get_line_number(arrays[1].start))
    return arrays, {member.key: member.value for member in members if member not in arrays}
