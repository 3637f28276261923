"""Tables with one token in each row: grouping rows into utterances, and splitting them again."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from c2c_jax.data import schemes
from c2c_jax.formats import fields
from c2c_jax.formats.fields import Record
from c2c_jax.formats.records import Entry

UTTERANCE_KEY = re.compile(
    r"(sent|sentence|utt|utterance|example|text|query|message|seq|doc|document|(?=id))"
    r"_?(id|idx|index|#|no_?|nr|num|number)?"
)
"""Matches the normalized name of a column that can identify a token's utterance."""

_MIN_FRACTION = 0.8


class TokenLayout(NamedTuple):
    """How a table spreads an utterance over rows."""

    token_key: str
    list_keys: tuple[str, ...]
    """The columns that have a value for each token."""
    first_row_keys: tuple[str, ...]
    """The columns that are filled only on an utterance's first row."""
    index_key: str | None
    first_index: int
    has_blank_rows: bool
    id_key: str | None
    used_ids: tuple[Any, ...]

    def split_record(self, record: Record) -> Iterator[Record]:
        """Yields a row for each token of `record`, then an empty one if the table has those."""
        token_count = len(record[self.token_key])
        for index in range(token_count):
            row = {k: v for k, v in record.items() if index == 0 or k not in self.first_row_keys}
            for key in self.list_keys:
                row[key] = record[key][index] if len(record.get(key, ())) == token_count else None
            yield row | ({self.index_key: self.first_index + index} if self.index_key else {})
        if self.has_blank_rows:
            yield {}


def group_token_rows(entries: Sequence[Entry]) -> tuple[list[Entry], TokenLayout] | None:
    """Returns an entry for each utterance, or None unless `entries` have one token each.

    An utterance ends where an id column changes, or else where a token index restarts, or else at
    a blank row.
    """
    keys = fields.collect_keys(entry.record for entry in entries)
    first_rows = [entry.record for entry in entries[:200]]
    tag_keys = [key for key in keys if _has_single_tags(key, first_rows)]
    token_keys = [
        key
        for key in fields.find_keys(keys, fields.TOKENS + fields.TEXT)
        if _is_mostly(
            [
                " " not in cell and cell[:1] + cell[-1:] != "[]"
                for cell in _get_cells(key, first_rows)
            ]
        )
    ]
    if not (tag_keys and token_keys) or len(entries) <= 2:
        return None
    token_key, records = token_keys[0], [entry.record for entry in entries]
    columns = {key: _get_cells(key, records) for key in keys if key not in (token_key, *tag_keys)}
    index_key = next((key for key in columns if _is_token_index(columns[key])), None)
    id_keys = [key for key in columns if UTTERANCE_KEY.fullmatch(fields.normalize_key(key))]
    gaps = {i for i, (a, b) in enumerate(pairwise(entries), 1) if b.line > a.line + 1}
    changes = {key: _find_changes(columns[key]) for key in id_keys}
    id_keys = [key for key in id_keys if 0 < len(changes[key]) < _MIN_FRACTION * (len(entries) - 1)]
    id_key = max(id_keys, key=lambda key: len(changes[key]), default=None)
    starts = {start for key in id_keys for start in changes[key]}
    if index_key and not starts:
        indices = columns[index_key]
        starts = {i for i, cell in enumerate(indices) if i and cell == indices[0]}
    if not (starts := starts or gaps):
        raise ValueError(
            'each row has one token; add a "sentence_id" column, or a blank row between utterances'
        )
    bounds = list(pairwise((0, *sorted(starts), len(entries))))
    constant_keys = [
        key
        for key, cells in columns.items()
        if key == id_key
        or (key != index_key and all(set(cells[a:b]) <= {cells[a], ""} for a, b in bounds))
    ]
    layout = TokenLayout(
        token_key,
        tuple(key for key in keys if key not in (*constant_keys, index_key)),
        tuple(k for k in constant_keys if not any(any(columns[k][a + 1 : b]) for a, b in bounds)),
        index_key,
        int(columns[index_key][0]) if index_key else 0,
        starts <= gaps,
        id_key,
        tuple(record[id_key] for record in records if record.get(id_key) not in ("", None))
        if id_key
        else (),
    )
    grouped = []
    for start, end in bounds:
        record = {key: records[start].get(key, "") for key in keys if key != index_key}
        record |= {
            key: [row.get(key, "") for row in records[start:end]] for key in layout.list_keys
        }
        # One invalid row invalidates its utterance, which is then reported at that row's line.
        reported = next((entry for entry in entries[start:end] if entry.error), entries[start])
        grouped.append(reported._replace(record=record))
    return grouped, layout


def infer_column_names(rows: Sequence[Sequence[str]]) -> list[str] | None:
    """Names the columns of a table with no header: an id or index, a token, and a tag last."""
    if not rows or len(rows[0]) < 3 or any(len(row) != len(rows[0]) for row in rows):
        return None
    ids, *middle, tags = zip(*rows, strict=True)
    has_ids = all(re.fullmatch(r"(.*\d)?", cell) for cell in ids) and 1 < len(set(ids)) < len(ids)
    is_text = [not all(map(str.isdecimal, cells)) for cells in middle]
    if not (
        has_ids
        and any(is_text)
        and schemes.is_tag(tags[0])
        and _is_mostly([schemes.is_tag(tag) for tag in tags])
    ):
        return None
    names = [f"column {index}" for index in range(len(middle))]
    names[is_text.index(True)] = "token"
    return ["id", *names, "tag"]


def _get_cells(key: str, records: Sequence[Record]) -> list[str]:
    values: list[Any] = [record.get(key) for record in records]
    return ["" if value is None else str(value) for value in values]


def _is_mostly(flags: Sequence[bool]) -> bool:
    return sum(flags) > _MIN_FRACTION * len(flags)


def _has_single_tags(key: str, records: Sequence[Record]) -> bool:
    cells = _get_cells(key, records)
    if fields.find_keys([key], fields.TAGS) and schemes.has_bare_tags(Counter(cells)):
        return _is_mostly([schemes.is_tag(cell, schemes.BARE) for cell in cells])
    is_named = bool(fields.find_keys([key], fields.TAGS[:-2]))
    return _is_mostly([schemes.is_tag(cell) or (is_named and cell.isdecimal()) for cell in cells])


def _is_token_index(cells: Sequence[str]) -> bool:
    """Whether `cells` count up from 0 or 1 and restart, which utterance ids do not."""
    if cells[0] not in ("0", "1") or not all(map(str.isdecimal, cells)):
        return False
    restarts = [b for a, b in pairwise(cells) if int(b) != int(a) + 1]
    return set(restarts) == {cells[0]} and len(restarts) < len(cells) / 2


def _find_changes(cells: Sequence[str]) -> list[int]:
    """Returns the indices at which an id differs from the previous non-empty one."""
    filled = [(index, cell) for index, cell in enumerate(cells) if cell]
    return [index for (_, previous), (index, cell) in pairwise(filled) if cell != previous]
