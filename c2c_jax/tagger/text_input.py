"""Reads texts to tag, from plain lines or from a corpus in any format."""

import io
import json
import logging
import re
import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

from c2c_jax import formats
from c2c_jax.errors import InputError
from c2c_jax.formats import fields
from c2c_jax.formats.markup import RASA
from c2c_jax.formats.reading import read_document
from c2c_jax.storage import files
from c2c_jax.storage.text_files import TextFile

PLAIN_TEXT = "text"
STANDARD_INPUT = "-"
MAX_LINE_LENGTH = 200_000

_LINE_SUFFIXES = ("", ".txt", ".text", ".log", ".jsonl", ".ndjson")
# A smaller file is loaded whole, so that its encoding is detected. A larger one must be UTF-8.
_MAX_LOADED_BYTES = 2**24
_SAMPLED_LINES = 100
_COLUMN_LINE = re.compile(r"#.*|\S+\s(.*\s)?(O|[BIESLU]-\S+)(\s\S+){0,3}\s*")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')
_SURROGATE = re.compile("[\ud800-\udfff]")

_log = logging.getLogger(__name__)

Text = str | tuple[str, ...]


def read_texts(path: formats.PathLike, format: str | None = None) -> Iterator[Text]:
    """Yields each text of an input, as a string or as tokens. Its labels are ignored.

    Plain lines and JSONL are streamed. Other formats are loaded whole.

    Args:
        path: As for `read`, or `-` for plain lines or JSONL on standard input.
        format: `text`, a corpus format, or None to detect it.
    """
    is_pipe = path == STANDARD_INPUT
    if is_pipe and format not in (None, PLAIN_TEXT, "jsonl"):
        raise InputError(f"standard input must be text or jsonl, not {format}; name a file")
    file, name = files.as_path(path), "standard input" if is_pipe else path
    with files.translate_errors(str(name) if is_pipe else file):
        may_be_lines = (
            file.suffix.lower() in _LINE_SUFFIXES and is_file_name(path) and not file.is_dir()
        )
        if not (is_pipe or format == PLAIN_TEXT or (may_be_lines and not format)):
            yield from _read_corpus_texts(path, format)
            return
        lines = _read_lines(None if is_pipe else file, str(name))
        head = list(islice(lines, _SAMPLED_LINES))
        sample, lines = [line for line in head if line.strip()], chain(head, lines)
        is_json = format != PLAIN_TEXT and bool(_JSON_START.match("".join(sample[:2])))
        if is_json and (is_pipe or _has_plain_records(sample)):
            for line_number, line in enumerate(lines, 1):
                if line.strip():
                    with files.translate_errors(str(name), line_number):
                        text = _parse_record(line)
                    yield text
        elif not (is_pipe or format) and (is_json or _has_tag_columns(sample)):
            yield from _read_corpus_texts(path, format)
        else:
            yield from lines


def is_file_name(path: formats.PathLike) -> bool:
    return path != STANDARD_INPUT and not str(path).startswith(("demo:", "tfds:"))


def _read_corpus_texts(path: formats.PathLike, format: str | None) -> Iterator[Text]:
    if str(path).startswith("tfds:"):
        yield from (utterance.tokens for utterance in formats.read(path))
        return
    document = read_document(path, format)
    for skipped in document.invalid_rows:
        _log.warning("Skipped %s", skipped.to_error())
    for row in document.rows:
        yield row.annotated_text.text if row.annotated_text else row.utterance.tokens


def _read_lines(path: Path | None, name: str) -> Iterator[str]:
    """Yields the lines of `path`, or of standard input if it is None."""
    stream: IO[str]
    if path and path.is_file() and path.stat().st_size <= _MAX_LOADED_BYTES:
        stream = io.StringIO(TextFile.load(path).text)
    else:
        binary = path.open("rb") if path else sys.stdin.buffer
        stream = io.TextIOWrapper(binary, "utf-8-sig", "surrogateescape")
    with stream:
        for line_number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_LENGTH), ""), 1):
            if _SURROGATE.search(line):
                raise InputError("not UTF-8; convert the input to UTF-8", name, line_number)
            rest = line
            while rest and not rest.endswith("\n"):
                rest = stream.readline(MAX_LINE_LENGTH)
            if len(line) == MAX_LINE_LENGTH and not line.endswith("\n"):
                _log.warning("%s:%d: truncated to %d characters", name, line_number, len(line))
            yield line.removesuffix("\n")


def _has_tag_columns(lines: list[str]) -> bool:
    """Whether nearly all of `lines` are a token and its tag, as in a CoNLL file."""
    return sum(bool(_COLUMN_LINE.fullmatch(line[:500])) for line in lines) > 0.8 * len(lines)


def _has_plain_records(lines: list[str]) -> bool:
    """Whether `lines` start a JSONL file whose texts have no inline slot markup."""
    try:
        _parse_record(lines[0])
    except ValueError:
        return False
    return not any(RASA.annotation.search(line) for line in lines if "](" in line)


def _parse_record(line: str) -> Text:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}") from None
    keys = record if isinstance(record, dict) else ()
    for key in fields.find_keys(keys, fields.TEXT + fields.TOKENS):
        value = record[key]
        if isinstance(value, str):
            return _SURROGATE.sub("\ufffd", value)
        if isinstance(value, list) and all(isinstance(token, str) for token in value):
            return tuple(_SURROGATE.sub("\ufffd", token) for token in value if token.strip())
    raise ValueError('expected an object with a string "text" or a list "tokens"')
