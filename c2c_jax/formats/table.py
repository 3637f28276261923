"""What CSV, TSV, Excel and Parquet share: a header, and rows of cells under it."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from c2c_jax.formats import fields
from c2c_jax.formats.base import Document
from c2c_jax.formats.fields import Record
from c2c_jax.formats.records import Entry, Records
from c2c_jax.formats.row_formatter import generate_ids
from c2c_jax.formats.rows import Row, SkippedRow
from c2c_jax.formats.token_tables import TokenLayout, group_token_rows
from c2c_jax.storage.files import translate_errors
from c2c_jax.storage.text_files import Source

MAX_HEADER_LINE = 50
NO_HEADER = 'no header names the utterances; call their column "text" or "utterance"'

_BRACKETED = re.compile(r"\[.*\]|\{.*\}|array\(.*\)", re.DOTALL)
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++"""
_NUMPY_LIST = re.compile(rf"\[\s*(?:{_ITEM})(?:\s+(?:{_ITEM}))++\s*\]")
_NUMPY_CALL = re.compile(rf"(?s)(?:np\.\w+|^array)\(({_ITEM}|\[.*\])(?:,\s*dtype=\S+)?\)")


@dataclass(frozen=True)
class Table(Records):
    spaced: Sequence[str] = ("tokens", "tags")
    list_style: str = "python"
    """How a cell contains a list: "python", "json" or "numpy"."""
    token_layout: TokenLayout | None = None
    """Set if each row has one token."""

    def read_grid(
        self,
        source: Source,
        names: Sequence[str],
        rows: Iterable[tuple[int, Sequence[str], str | None]],
        header_line: int,
    ) -> Document:
        """Reads a table of strings.

        Args:
            source: The input.
            names: The cells of the header.
            rows: The line, the cells and the partition of each non-empty row below it.
            header_line: The line of the header.
        """
        path = source.file.path
        with translate_errors(path, header_line):
            keys = _make_unique(names)
        entries, records = [], []
        for line, cells, partition in rows:
            if cells != names:
                records.append(dict(zip(keys, cells, strict=False)))
                error = f"expected {len(keys)} cells, as in the header, but found {len(cells)}"
                entries.append(
                    Entry(line, records[-1], partition, error if any(cells[len(keys) :]) else None)
                )
        styles = [style for key in keys if (style := _parse_list_column(records, key))]
        dialect = replace(self, keys=keys, list_style=[*styles, self.list_style][0])
        return dialect.read_table(source, entries)

    def read_table(self, source: Source, entries: Sequence[Entry], header: Any = None) -> Document:
        """Infers the roles of the columns `self.keys`, and calls `read_entries`."""
        if not entries:
            return Document(self, source, [])
        path, dialect = source.file.path, self
        with translate_errors(path, entries[0].line):
            if grouped := group_token_rows(entries):
                entries, dialect = grouped[0], replace(self, token_layout=grouped[1])
            dialect = dialect._adapt_to([entry.record for entry in entries])
        role_keys, valid_entries, skipped_rows = set(filter(None, dialect.role_keys)), [], []
        for entry in entries:
            line, record, partition, error = entry
            if not record.keys() >= role_keys:
                missing = min(role_keys - record.keys())
                error = f'expected {len(self.keys)} cells, but "{missing}" is missing'
            if error:
                skipped_rows.append(SkippedRow.from_error(error, path, line, record))
            elif all(record.values()):
                valid_entries.append(entry)
            else:
                filled = {k: v for k, v in record.items() if v not in ("", None) or k in role_keys}
                valid_entries.append(Entry(line, filled, partition))
        if not valid_entries:
            return Document(dialect, source, [], skipped_rows)
        return dialect.read_entries(source, valid_entries, skipped_rows, header)

    def _adapt_to(self, records: Sequence[Record]) -> Self:
        dialect = replace(replace(self, **fields.infer_fields(records)), keys=self.keys)
        # In a table of tokens, a column such as "sentence" usually has ids instead of text.
        if self.token_layout and not any(
            " " in str(r.get(dialect.text or "", "")) for r in records
        ):
            return replace(dialect, text=None)
        return dialect

    def encode_table(self, rows: Sequence[Row]) -> tuple[list[str], list[Record]]:
        """Returns the columns of a new file, and the records of its rows."""
        records = self.encode_rows(rows)
        keys = fields.collect_keys([dict.fromkeys(self.keys), *records])
        if not (layout := self.token_layout):
            return keys, list(records)
        # An id is what separates utterances, so each new one needs its own.
        if layout.id_key and layout.id_key != self.text:
            ids = generate_ids(layout.used_ids)
            for row, record in zip(rows, records, strict=True):
                if row.path is None:
                    record[layout.id_key] = next(ids)
        return keys, [row for record in records for row in layout.split_record(record)]

    def format_cell(self, value: Any) -> str:
        if isinstance(value, str) and "\r" not in value:
            return value.strip()
        if isinstance(value, list | dict) and self.list_style == "json":
            return json.dumps(value, ensure_ascii=False)
        is_flat = isinstance(value, list) and all(isinstance(item, str | int) for item in value)
        if is_flat and self.list_style == "numpy":
            return f"[{' '.join(map(repr, value))}]"
        return "" if value is None else re.sub("\r\n?", "\n", str(value)).strip()


def score_header(cells: Sequence[str]) -> int:
    """Returns how many of `cells` are known column names; at most 1 if none names the text."""
    names = {fields.normalize_key(cell) for cell in cells} & fields.KNOWN
    if names & {*fields.TEXT, *fields.TOKENS, *fields.ANNOTATED}:
        return len(names)
    return int("annotator" in map(str.lower, cells))  # Label Studio's users name the text.


def _make_unique(names: Sequence[str]) -> tuple[str, ...]:
    keys: dict[str, None] = {}
    for index, name in enumerate(names, 1):
        if name in keys and fields.normalize_key(name) in fields.KNOWN:
            raise ValueError(f'two columns are called "{name}"')
        keys[f"{name} ({index})" if name in keys else name] = None
    return tuple(keys)


def _parse_list_column(records: Sequence[dict[str, Any]], key: str) -> str | None:
    """Parses the cells of `key` in place if most are lists, and returns their `list_style`."""
    filled = [record for record in records if record.get(key)]
    if sum(record[key][-1] in "]})" for record in filled) < len(filled) / 2:
        return None
    parsed = [_parse_list(r[key]) if _BRACKETED.fullmatch(r[key]) else None for r in filled]
    if sum(map(bool, parsed)) < len(filled) / 2:
        return None
    for record, result in zip(filled, parsed, strict=True):
        # As a list of one item, a corrupt cell makes its row invalid instead of being split.
        record[key] = result[0] if result else [record[key]]
    styles = {result[1] for result in parsed if result}
    return next((style for style in ("numpy", "python", "json") if style in styles), None)


def _parse_list(cell: str) -> tuple[Any, str | None] | None:
    """Returns the value of a cell and its style, if only one fits, or None if it is not a list."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell), "json" if '"' in cell else None
    is_numpy = _NUMPY_LIST.fullmatch(cell)
    literal = f"[{','.join(re.findall(_ITEM, cell))}]" if is_numpy else _NUMPY_CALL.sub(r"\1", cell)
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return json.loads(json.dumps(ast.literal_eval(literal))), "numpy" if is_numpy else "python"
    return None
