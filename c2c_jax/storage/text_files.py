"""Input files that can be read by line and extended without changing their other bytes."""

import base64
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from c2c_jax.errors import InputError
from c2c_jax.storage.encodings import UTF_8, detect_encoding
from c2c_jax.storage.files import translate_errors

MAX_BYTES = 2**30
MAX_NESTING = 100
TOO_DEEP = f"nested too deeply: the limit is {MAX_NESTING} levels"

_BOM = "\ufeff"
_LINE_END = re.compile(r"\r\n?|\n")
_READ_SIZE = 2**24

Insertion = tuple[int, str]
"""An offset in `TextFile.text`, and the text to insert there."""


@dataclass(frozen=True)
class TextFile:
    """The bytes of an input file, decoded on first use. Binary formats read only `data`.

    Attributes:
        path: The path that error messages name.
        data: The file's bytes.
        known_encoding: The codec of `data`, or None to detect it.
    """

    path: Path
    data: bytes = b""
    known_encoding: str | None = None

    @classmethod
    def load(cls, path: Path) -> "TextFile":
        """Reads a file or a pipe of at most `MAX_BYTES`."""
        with translate_errors(path):
            # A pipe reports size 0, so its bytes are counted as they arrive.
            chunks: list[bytes] = []
            size, reported_size = 0, path.stat().st_size
            with path.open("rb") as stream:
                while max(size, reported_size) <= MAX_BYTES:
                    if not (chunk := stream.read(_READ_SIZE)):
                        return cls(path, b"".join(chunks))
                    chunks.append(chunk)
                    size += len(chunk)
            raise ValueError(f"the file is over the limit of {MAX_BYTES >> 30} GiB")

    @classmethod
    def from_content(cls, path: Path, content: "str | bytes | Mapping[str, str]") -> "TextFile":
        """Builds a file from text, from bytes, or from the result of `serialize`."""
        if isinstance(content, str):
            return cls(path, content.encode(), UTF_8)
        if isinstance(content, bytes):
            return cls(path, content)
        return cls(path, base64.b64decode(content["base64"], validate=True), content["encoding"])

    def serialize(self) -> str | dict[str, str]:
        """Returns a JSON value: the text of a UTF-8 file, or else its bytes and their codec."""
        if self.encoding == UTF_8:
            return self.raw
        return {"base64": base64.b64encode(self.data).decode(), "encoding": self.encoding}

    @cached_property
    def encoding(self) -> str:
        """The name of a Python codec, or "" if `data` is not text."""
        if self.known_encoding is not None:
            return self.known_encoding
        return detect_encoding(self.data)

    @cached_property
    def raw(self) -> str:
        """The decoded text, with its byte-order mark and line ends."""
        if not self.encoding:
            valid_prefix = self.data.decode(errors="replace").partition("\ufffd")[0]
            cause = "not text in a known encoding; save the file as UTF-8"
            raise InputError(cause, self.path, valid_prefix.count("\n") + 1)
        with translate_errors(self.path):
            return self.data.decode(self.encoding)

    @cached_property
    def text(self) -> str:
        """The decoded text, with `\\n` line ends and no byte-order mark."""
        return self.raw.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")

    def list_guessed_words(self) -> list[str]:
        """Returns some words that a wrong code page would corrupt; none for Unicode or binary."""
        if not self.encoding or self.encoding.startswith("utf"):
            return []
        return list(dict.fromkeys(re.findall(r"\w{0,9}[^\0-\x7f]\w{0,9}", self.text)))[:5]

    def iter_lines(self) -> Iterator[str]:
        # Joining files with `cat` leaves their byte-order marks at the start of lines.
        return (match[1] for match in re.finditer(rf"(?!\Z){_BOM}*(.*)\n?", self.text))

    def get_line_number(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def insert_after_line(self, line: int, addition: str) -> Insertion:
        """Locates `addition` after `line`, adding line ends if the file is shorter than that."""
        missing_count = line + 1 - len(self._line_starts)
        if missing_count > 0:
            return len(self.text), addition and "\n" * missing_count + addition
        return self._line_starts[line], addition

    def append_lines(self, addition: str) -> str | bytes:
        """Returns the file with `addition` after its last non-blank line."""
        last_line = self.get_line_number(len(self.text.rstrip()))
        return self.apply_insertions(self.insert_after_line(last_line, addition))

    def apply_insertions(self, *insertions: Insertion) -> str | bytes:
        """Returns the extended file: text if it is UTF-8, or else bytes in its own encoding."""
        raw_starts = array("q", [self.raw.startswith(_BOM)])
        raw_starts.extend(match.end() for match in _LINE_END.finditer(self.raw))
        line_end = match[0] if (match := _LINE_END.search(self.raw)) else "\n"
        pieces, position = [], 0
        for offset, addition in sorted(insertions, key=lambda insertion: insertion[0]):
            index = self.get_line_number(offset) - 1
            raw_offset = raw_starts[index] + offset - self._line_starts[index]
            addition = addition.replace("\n", line_end)
            if self.raw.endswith("\r", position, raw_offset) and addition.startswith("\n"):
                addition = f"\n{addition}"  # Otherwise the two would merge into one CRLF.
            pieces += [self.raw[position:raw_offset], addition]
            position = raw_offset
        text = "".join((*pieces, self.raw[position:]))
        return text if self.encoding == UTF_8 else text.encode(self.encoding)

    @cached_property
    def _line_starts(self) -> "array[int]":
        line_lengths = (len(line) + 1 for line in self.text.split("\n")[:-1])
        return array("q", accumulate(line_lengths, initial=0))


@dataclass
class Source:
    """The files of one input, kept in memory so that it can be parsed again after deletion."""

    path: Path
    is_directory: bool
    files: dict[str, TextFile]
    on_disk: bool = True

    @classmethod
    def load(cls, path: Path) -> "Source":
        if path.is_dir():
            return cls(path, True, {})
        return cls(path, False, {path.name: TextFile.load(path)})

    @classmethod
    def from_texts(
        cls, path: Path, is_directory: bool, texts: Mapping[str, str | bytes | Mapping[str, str]]
    ) -> "Source":
        """Builds an in-memory source from each file's name and `TextFile.from_content` value."""
        directory = path if is_directory else path.parent
        files = {name: TextFile.from_content(directory / name, texts[name]) for name in texts}
        return cls(path, is_directory, files, on_disk=False)

    @property
    def file(self) -> TextFile:
        if self.is_directory:
            raise InputError("is a directory, but this format is one file", self.path)
        return self.files[self.path.name]

    def find_file(self, name: str) -> TextFile | None:
        """Loads `name` from the source directory, or from beside the source file."""
        path = (self.path if self.is_directory else self.path.parent) / name
        if name not in self.files and self.on_disk and path.is_file():
            self.files[name] = TextFile.load(path)
        return self.files.get(name)


def join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
