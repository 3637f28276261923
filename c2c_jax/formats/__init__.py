"""Reading and writing corpora. A new format is a `Format` subclass, listed in `reading.py`."""

from c2c_jax.formats.base import Corpus, Format
from c2c_jax.formats.json_dialects import Jsonl
from c2c_jax.formats.partitions import PARTITIONS
from c2c_jax.formats.reading import FORMATS, PathLike, read
from c2c_jax.formats.serialization import deserialize_corpus, serialize_corpus
from c2c_jax.formats.value_lists import read_values
from c2c_jax.formats.writing import STANDARD_OUTPUT, convert, render_output, write

__all__ = [
    "FORMATS",
    "PARTITIONS",
    "STANDARD_OUTPUT",
    "Corpus",
    "Format",
    "Jsonl",
    "PathLike",
    "convert",
    "deserialize_corpus",
    "read",
    "read_values",
    "render_output",
    "serialize_corpus",
    "write",
]
