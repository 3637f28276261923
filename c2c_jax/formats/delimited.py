"""CSV and TSV, as spreadsheets and scripts save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from c2c_jax.errors import InputError
from c2c_jax.formats.base import Content, Document
from c2c_jax.formats.rows import Lexicon, Row
from c2c_jax.formats.table import MAX_HEADER_LINE, NO_HEADER, Table, score_header
from c2c_jax.formats.token_tables import infer_column_names
from c2c_jax.storage.text_files import Source, TextFile

DELIMITERS = "\t,;|"
# A spreadsheet evaluates a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[=+\-@].", re.DOTALL)


class Header(NamedTuple):
    line: int
    """0 if the file has no header, and `names` are inferred."""
    delimiter: str
    names: list[str]


@dataclass(frozen=True)
class Csv(Table):
    name = "csv"
    suffixes = (".csv",)

    delimiter: str = ","
    is_quoted: bool = True

    @classmethod
    def parse(cls, source: Source) -> Document:
        file = source.file
        if not (header := infer_missing_header(file) or find_header(file)):
            raise InputError(NO_HEADER, file.path, 1)
        line, delimiter, names = header
        is_quoted = delimiter != " " and (delimiter != "\t" or _has_valid_quotes(file, line or 1))
        rows = read_cells(file, delimiter, line or 1, is_quoted)
        names = next(rows)[1] if line else names
        dialect = (Tsv if delimiter == "\t" else Csv)(delimiter=delimiter, is_quoted=is_quoted)
        document = dialect.read_grid(source, names, ((*row, None) for row in rows), line)
        unconverted = ["the lines above the header"] if line > 1 else []
        return replace(document, unconverted_content=unconverted)

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> str:
        keys, records = self.encode_table(rows)
        # A header is only recognized with one of `DELIMITERS`.
        dialect = self if self.delimiter in DELIMITERS else replace(self, delimiter="\t")
        return dialect._format_lines([keys, *(map(record.get, keys) for record in records)])

    def extend(self, document: Document, rows: Sequence[Row]) -> Content:
        _, records = self.encode_table(rows)
        if records and not records[-1]:
            records = [{}, *records[:-1]]
        table = (map(record.get, self.keys) if record else () for record in records)
        return document.source.file.append_lines(self._format_lines(table))

    def _format_lines(self, table: Iterable[Iterable[Any]]) -> str:
        rows = (map(self._escape_cell, row) for row in table)
        if not self.is_quoted:
            separators = re.compile(f"[{self.delimiter}\n]")
            return "".join(
                self.delimiter.join(separators.sub(" ", c) for c in row) + "\n" for row in rows
            )
        stream = io.StringIO()
        csv.writer(stream, delimiter=self.delimiter, lineterminator="\n").writerows(rows)
        return stream.getvalue()

    def _escape_cell(self, value: Any) -> str:
        text = self.format_cell(value)
        return f"'{text}" if _FORMULA.match(text) and not isinstance(value, int | float) else text


@dataclass(frozen=True)
class Tsv(Csv):
    name = "tsv"
    suffixes = (".tsv",)

    delimiter: str = "\t"


def find_header(file: TextFile, min_score: int = 1) -> Header | None:
    """Returns the first line that has the most known column names, if at least `min_score`."""
    best, best_score = None, min_score - 1
    for number, line in enumerate(islice(file.iter_lines(), MAX_HEADER_LINE), 1):
        for delimiter in sorted(DELIMITERS, key=lambda mark: mark not in line or mark == "|"):
            names = [cell.strip(' "') for cell in line[:10_000].split(delimiter)]
            if (score := score_header(names)) > best_score:
                best, best_score = (
                    Header(number, delimiter if delimiter in line else ",", names),
                    score,
                )
        if best_score > 1 and best:
            break
    return best


def infer_missing_header(file: TextFile) -> Header | None:
    """Returns column names for a table of tokens that has no header and no blank lines."""
    lines = file.text[:20_000].strip("\n").split("\n")[:200]
    for delimiter in "\t, ":
        quoting: Any = csv.QUOTE_MINIMAL if delimiter == "," else csv.QUOTE_NONE
        if names := infer_column_names(
            list(csv.reader(lines, delimiter=delimiter, quoting=quoting))
        ):
            return Header(0, delimiter, names)
    return None


def read_cells(
    file: TextFile, delimiter: str, first_line: int = 1, is_quoted: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yields each non-empty row from `first_line` on, with the line on which it starts."""
    padding = " " if delimiter == "\t" else " \t"
    reader = csv.reader(
        (line.rstrip(padding) + "\n" for line in islice(file.iter_lines(), first_line - 1, None)),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = first_line
    try:
        for row in reader:
            if any(cells := list(map(_unescape_cell, row))):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"a cell is too long or badly quoted: {error}", file.path, line) from None


def _has_valid_quotes(file: TextFile, first_line: int) -> bool:
    """Spreadsheets quote TSV cells. Scripts do not, and then a quote is an ordinary character."""
    try:
        cells = (cell for _, row in read_cells(file, "\t", first_line) for cell in row)
        return not any("\n" in cell and "\t" in cell for cell in cells)
    except InputError:
        return False


def _unescape_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
