"""Parquet files, as Hugging Face and pandas save them. PyArrow is imported on use."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from c2c_jax.errors import InputError
from c2c_jax.formats.base import Document
from c2c_jax.formats.records import Entry
from c2c_jax.formats.rows import Lexicon, Row
from c2c_jax.formats.table import Table
from c2c_jax.storage.text_files import MAX_BYTES, Source


@dataclass(frozen=True)
class Parquet(Table):
    """Messages give a row's number, counted from 1, as its line."""

    name = "parquet"
    suffixes = (".parquet",)

    spaced: Sequence[str] = ()
    schema: Any = field(default=None, compare=False)
    """The input's Arrow schema. Its metadata has the names of integer labels."""

    @classmethod
    def parse(cls, source: Source) -> Document:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            file = pq.ParquetFile(pa.BufferReader(source.file.data))
            row_groups = map(file.metadata.row_group, range(file.num_row_groups))
            if sum(group.total_byte_size for group in row_groups) > MAX_BYTES:
                raise ValueError(f"it is over the limit of {MAX_BYTES >> 30} GiB uncompressed")
            table = file.read()
            header = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
            # Extra fields must be JSON values, which timestamps and bytes are not.
            records = json.loads(json.dumps(table.to_pylist(), default=lambda _: None))
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(f"not a readable Parquet file: {error}", source.path) from None
        entries = [Entry(number, record) for number, record in enumerate(records, 1)]
        dialect = cls(keys=tuple(table.column_names), schema=table.schema)
        return replace(dialect.read_table(source, entries, header=header), anchors=table)

    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> bytes:
        return _serialize_tables(self._build_table(rows))

    def extend(self, document: Document, rows: Sequence[Row]) -> bytes:
        if not rows:
            return document.source.file.data
        return _serialize_tables(document.anchors, self._build_table(rows))

    def _build_table(self, rows: Sequence[Row]) -> Any:
        import pyarrow as pa

        keys, records = self.encode_table(rows)
        if self.schema is not None:
            try:
                return pa.Table.from_pylist(records, self.schema)
            except (pa.ArrowException, OverflowError) as error:
                raise ValueError(f"the new rows do not fit the input's schema: {error}") from None
        columns = {key: [record.get(key) for record in records] for key in keys}
        for key, values in columns.items():
            # A column has one type, which extra fields of other formats need not have.
            types = {type(value) for value in values if value is not None}
            if key not in self.role_keys and (len(types) > 1 or types & {list, dict}):
                columns[key] = [None if value is None else json.dumps(value) for value in values]
        return pa.table(columns)


def _serialize_tables(*tables: Any) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    stream = pa.BufferOutputStream()
    pq.write_table(pa.concat_tables(tables), stream)
    return bytes(stream.getvalue())
