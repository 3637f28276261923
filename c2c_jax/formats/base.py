"""The interface of a file format, a parsed input, and the corpus that `read` returns."""

import gc
import operator
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, overload

from c2c_jax.data.tokens import CorpusTokenizer
from c2c_jax.data.utterance import Utterance
from c2c_jax.errors import InputError
from c2c_jax.formats.row_formatter import RowFormatter
from c2c_jax.formats.rows import Lexicon, Row, SkippedRow
from c2c_jax.storage.encodings import UTF_8
from c2c_jax.storage.text_files import Source

Values = Mapping[str, Sequence[tuple[str, ...]]]
Content = str | bytes | Mapping[str, str | bytes]
"""A file, or each file of a directory by relative path. Text is to be written as UTF-8."""


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Rows have no reference cycles, so scanning them as they are allocated only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class Format(ABC):
    """A reader and writer. A subclass's fields are its dialect, as found in the file it read."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    is_directory: ClassVar[bool] = False
    file_names: ClassVar[tuple[str, ...]] = ()
    """The fixed names in a directory format, including those that an output can omit."""
    keeps_origin: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def parse(cls, source: Source) -> "Document":
        """Skips invalid rows. Raises `InputError`, with file and line, for an invalid file."""

    @abstractmethod
    def compose(self, rows: Sequence[Row], lexicon: Lexicon) -> Content:
        """Returns a new file in this dialect."""

    @abstractmethod
    def extend(self, document: "Document", rows: Sequence[Row]) -> Content:
        """Returns the document's original content with `rows` added."""

    def check_row(self, row: Row) -> None:  # noqa: B027
        """Raises `ValueError` if the format cannot hold the row's text and slots."""

    @property
    def checks_while_composing(self) -> bool:
        """Whether `compose` raises `ValueError` for every row that `check_row` rejects."""
        return False

    def check_labelled(self) -> None:  # noqa: B027
        """Raises `ValueError` if the dialect has neither slots nor intents."""

    def describe(self) -> list[str]:
        """Returns the inferred settings of the dialect, for `c2c inspect` to print."""
        return []

    def accepts_suffix(self, suffix: str) -> bool:
        """Whether an output path with this lower-case `suffix` can hold this dialect."""
        return suffix in self.suffixes

    @classmethod
    def for_suffix(cls, suffix: str) -> "Format":
        """Returns the default dialect for a new file with this lower-case `suffix`."""
        return cls()


@dataclass(frozen=True, eq=False)
class Document:
    """A parsed input."""

    format: Format
    source: Source
    rows: Sequence[Row]
    skipped_rows: Sequence[SkippedRow] = ()
    lexicon: Lexicon = field(default_factory=Lexicon)
    anchors: Any = None
    """Format-specific positions at which `Format.extend` inserts rows."""
    unconverted_content: Sequence[str] = ()
    """Descriptions of content, such as comments, that conversion to another format drops."""
    held_out: Sequence[Row] = ()

    @property
    def invalid_rows(self) -> list[SkippedRow]:
        return [row for row in self.skipped_rows if row.cause]

    def check_row(self, row: Row) -> None:
        """Raises `ValueError` if `extend` cannot add `row` in this dialect and encoding."""
        self.format.check_row(row)
        for encoding in {file.encoding for file in self.source.files.values()} - {"", UTF_8}:
            text = f"{row.get_annotated_text().text} {row.utterance} {row.utterance.intent}"
            try:
                text.encode(encoding)
            except UnicodeEncodeError as error:
                character = text[error.start]
                raise ValueError(f"the input's encoding {encoding} has no {character!r}") from None

    def select_partition(self, name: str | None) -> "Document":
        """Keeps the rows of partition `name`. A lone partition matches any `name` but "train"."""
        present = {row.partition or "train" for row in self.rows}
        if len(present) <= 1 and (name != "train" or present <= {"train"}):
            return self
        name = name or "train"
        if name not in present:
            cause = f"has no {name} rows, only {' and '.join(sorted(present))}"
            raise InputError(cause, self.source.path)
        kept = [row for row in self.rows if (row.partition or "train") == name]
        others = [row for row in self.rows if (row.partition or "train") != name]
        skipped_rows = [
            SkippedRow(
                f"of the {partition or 'train'} partition", path, line, None, utterance.extra
            )
            for utterance, _, path, line, partition, _ in others
        ]
        return replace(
            self, rows=kept, held_out=others, skipped_rows=[*self.skipped_rows, *skipped_rows]
        )

    def to_corpus(self) -> "Corpus":
        utterances = tuple(row.utterance for row in self.rows)
        path = self.source.path.absolute()
        input_paths = tuple(file.path.absolute() for file in self.source.files.values())
        return Corpus(utterances, self.format, path, self, input_paths)


@dataclass(frozen=True)
class Corpus(Sequence[Utterance]):
    """Utterances with their input's format and paths, which `write` does not overwrite."""

    utterances: tuple[Utterance, ...]
    format: Format | None = None
    source: Path | None = None
    document: Document | None = field(default=None, compare=False, repr=False)
    input_paths: tuple[Path, ...] = field(default=(), compare=False, repr=False)
    """The absolute path of every file that was read, including sidecars such as `labels.txt`."""

    @classmethod
    def from_utterances(cls, utterances: Iterable[Utterance]) -> "Corpus":
        return utterances if isinstance(utterances, Corpus) else cls(tuple(utterances))

    @cached_property
    def supplied_values(self) -> Values:
        """Additional values by slot, from lookup tables, synonyms and the entity's other roles.

        Utterances that slicing removed contribute nothing, so held-out values do not leak.
        """
        if not self.document:
            return {}
        present = set(self)
        rows = [
            row for row in self.document.rows if row.annotated_text and row.utterance in present
        ]
        return self.document.lexicon.group_by_slot(rows)

    def tokenize(self, text: str) -> tuple[str, ...]:
        """Tokenizes `text` by the conventions of this corpus."""
        return self._tokenizer(text)

    @cached_property
    def _tokenizer(self) -> CorpusTokenizer:
        return CorpusTokenizer(
            (row.utterance for row in self.document.rows) if self.document else self
        )

    @cached_property
    def row_indices(self) -> tuple[int | None, ...]:
        """Each utterance's index in `document.rows`, or None if it is new.

        Utterances match rows by value, `extra` included. Duplicates match in file order.
        """
        originals = [row.utterance for row in self.document.rows] if self.document else []
        if len(self) == len(originals) and all(map(operator.is_, self, originals)):
            return tuple(range(len(self)))
        candidates: dict[tuple[Utterance, str], deque[int]] = defaultdict(deque)
        for index, utterance in enumerate(originals):
            candidates[utterance, repr(utterance.extra)].append(index)
        indices: list[int | None] = []
        for utterance in self:
            matches = candidates.get((utterance, repr(utterance.extra)))
            indices.append(matches[0] if matches else None)
            if matches:
                matches.rotate(-1)
        return tuple(indices)

    def get_rows(self, keep_origin: bool = False) -> list[Row]:
        """Returns the original rows as parsed, and new utterances formatted to match them.

        Args:
            keep_origin: Whether new rows keep the `origin` field.
        """
        document = self.document
        rows = document.rows if document else ()
        if None not in self.row_indices:
            return [rows[index] for index in self.row_indices if index is not None]
        formatter = (
            RowFormatter(rows, document.lexicon, [row.record for row in document.skipped_rows])
            if document
            else RowFormatter([], Lexicon())
        )
        return [
            formatter.format_row(utterance, keep_origin) if index is None else rows[index]
            for utterance, index in zip(self, self.row_indices, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.utterances)

    def __iter__(self) -> Iterator[Utterance]:
        return iter(self.utterances)

    @overload
    def __getitem__(self, index: int) -> Utterance: ...
    @overload
    def __getitem__(self, index: slice) -> "Corpus": ...
    def __getitem__(self, index: int | slice) -> "Utterance | Corpus":
        if isinstance(index, slice):
            return replace(self, utterances=self.utterances[index])
        return self.utterances[index]

    def __add__(self, others: Iterable[Utterance]) -> "Corpus":
        other = Corpus.from_utterances(others)
        input_paths = tuple(dict.fromkeys((*self.input_paths, *other.input_paths)))
        return replace(self, utterances=(*self, *other), input_paths=input_paths)
