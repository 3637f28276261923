"""Excel workbooks. openpyxl is slow to import, so it is imported on use."""

import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from c2c_jax.errors import InputError
from c2c_jax.formats.base import Document
from c2c_jax.formats.fields import Record
from c2c_jax.formats.partitions import parse_partition
from c2c_jax.formats.rows import Lexicon, Row
from c2c_jax.formats.table import MAX_HEADER_LINE, NO_HEADER, Table, score_header
from c2c_jax.storage.text_files import MAX_BYTES, Source, TextFile

if TYPE_CHECKING:
    from openpyxl import Workbook

_INVALID_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _Sheet(NamedTuple):
    title: str
    header_line: int
    names: list[str]
    rows: list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Xlsx(Table):
    """Reads the sheet with the best header, and every other sheet that has the same header."""

    name = "xlsx"
    suffixes = (".xlsx",)

    text: str | None = None
    tokens: str | None = None
    tags: str | None = None
    annotated: str | None = "text"

    @classmethod
    def parse(cls, source: Source) -> Document:
        workbook = _load_workbook(source.file, data_only=True)
        sheets = [sheet for worksheet in workbook.worksheets if (sheet := _read_sheet(worksheet))]
        if not sheets:
            raise InputError(NO_HEADER, source.path)
        best = max(sheets, key=lambda sheet: (score_header(sheet.names), len(sheet.rows)))
        sheets = [sheet for sheet in sheets if sheet.names == best.names]
        partitions = [parse_partition(sheet.title) if sheets[1:] else None for sheet in sheets]
        rows = [
            (line, cells, partition)
            for sheet, partition in zip(sheets, partitions, strict=True)
            for line, cells in sheet.rows
        ]
        document = cls().read_grid(source, best.names, rows, best.header_line)
        target = next(
            (s for s, p in zip(sheets, partitions, strict=True) if p in (None, "train")), best
        )
        last_line = max((line for line, _ in target.rows), default=target.header_line)
        titles = [sheet.title for sheet in sheets]
        unconverted = [f'the sheet "{name}"' for name in workbook.sheetnames if name not in titles]
        return replace(document, anchors=(target.title, last_line), unconverted_content=unconverted)

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> bytes:
        from openpyxl import Workbook

        workbook = Workbook()
        keys, records = self.encode_table(rows)
        self._write_rows(
            workbook.worksheets[0], keys, [dict(zip(keys, keys, strict=True)), *records], 0
        )
        return _save_workbook(workbook)

    def extend(self, document: Document, rows: Sequence[Row]) -> bytes:
        if not rows:
            return document.source.file.data
        workbook = _load_workbook(document.source.file, rich_text=True)
        title, last_line = document.anchors
        sheet, (_, records) = workbook[title], self.encode_table(rows)
        if not records[-1]:
            records = [{}, *records[:-1]]
        self._write_rows(sheet, self.keys, records, last_line)
        tables = list(sheet.tables.values())
        # Tables and filters that ended on the last row grow to cover the new rows.
        for area in (sheet.auto_filter, *tables, *(table.autoFilter for table in tables)):
            if area and area.ref:
                area.ref = re.sub(rf"(?<=\D){last_line}$", str(last_line + len(records)), area.ref)
        return _save_workbook(workbook)

    def _write_rows(
        self, sheet: Any, keys: Sequence[str], records: Sequence[Record], last_line: int
    ) -> None:
        """Writes `records` below `last_line`, in the styles and cell types of that row."""
        for line, record in enumerate(records, last_line + 1):
            for column, key in enumerate(keys, 1):
                cell, text = sheet.cell(line, column), self.format_cell(record.get(key))
                template = sheet.cell(last_line or line, column)
                cell._style = copy(template._style)
                if (
                    isinstance(template.value, int)
                    and text.isdecimal()
                    and key not in self.role_keys
                ):
                    cell.value = int(text)
                elif text:
                    cell.value = _INVALID_IN_XML.sub(" ", text)
                    cell.data_type = "s"  # Otherwise text that starts with "=" is a formula.


def _load_workbook(file: TextFile, **options: bool) -> "Workbook":
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it is over the limit of {MAX_BYTES >> 30} GiB uncompressed")
        with warnings.catch_warnings(action="ignore"):
            return openpyxl.load_workbook(io.BytesIO(file.data), **options)
    except Exception as error:  # openpyxl has no common exception class for corrupt files.
        raise InputError(f"not a readable Excel workbook: {error}", file.path) from None


def _save_workbook(workbook: "Workbook") -> bytes:
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()


def _read_sheet(worksheet: Any) -> _Sheet | None:
    """Returns None if the sheet has no header."""
    grid = (
        ["" if value is None else str(value).strip() for value in row] for row in worksheet.values
    )
    rows = [(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]
    scores = [min(2, score_header(cells)) for _, cells in rows[:MAX_HEADER_LINE]]
    if not any(scores):
        return None
    index = scores.index(max(scores))
    return _Sheet(worksheet.title, *rows[index], rows[index + 1 :])
