"""JSON values with their offsets, for line numbers in errors and for in-place insertion."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from c2c_jax.errors import InputError
from c2c_jax.storage.text_files import MAX_NESTING, TOO_DEEP, Insertion, TextFile

_DECODER = json.JSONDecoder()
_BLANK = re.compile(r"[\s\ufeff]*")
_SEPARATORS = re.compile(r"[\s,:]*")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Node(NamedTuple):
    start: int
    end: int
    value: Any
    key: str = ""
    error: str | None = None
    """Why a line of JSONL could not be parsed."""


def iter_top_level(file: TextFile, allow_invalid_lines: bool = False) -> Iterator[Node]:
    """Yields the one value of a JSON file, or each value of a JSONL file.

    Args:
        file: The file to parse.
        allow_invalid_lines: Whether an invalid line of JSONL yields a node with `error` set,
            instead of raising `InputError`.
    """
    text, start, is_jsonl = file.text, 0, False
    has_surrogates = bool(_ESCAPED_SURROGATE.search(text))
    while (start := _skip_pattern(_BLANK, text, start)) < len(text):
        try:
            value, end = _DECODER.raw_decode(text, start)
            if text.count("[", start, end) + text.count("{", start, end) > MAX_NESTING:
                _check_depth(value)
            if has_surrogates and _ESCAPED_SURROGATE.search(text, start, end):
                json.dumps(value, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            # A truncated line is only detected at the start of the next.
            last = len(text[: error.pos].rstrip()) if error.colno == 1 else error.pos
            cause = f"not valid JSON: {error.msg.removesuffix(' at')}"
            if allow_invalid_lines and (is_jsonl := is_jsonl or _is_jsonl(file)):
                end = text.find("\n", start) + 1 or len(text)
                yield Node(start, end, None, error=cause)
                start = end
                continue
            raise InputError(cause, file.path, file.get_line_number(max(start, last))) from None
        except (RecursionError, ValueError) as error:
            causes = {RecursionError: TOO_DEEP, UnicodeEncodeError: "contains invalid Unicode"}
            cause = causes.get(type(error), str(error))
            raise InputError(cause, file.path, file.get_line_number(start)) from None
        yield Node(start, end, value)
        start = end


def get_children(file: TextFile, node: Node) -> list[Node]:
    """Returns the items of an array, or the members of an object."""
    if not isinstance(node.value, list | dict):
        return []
    text, children, end, key = file.text, [], node.start + 1, ""
    while (start := _skip_pattern(_SEPARATORS, text, end)) < node.end - 1:
        if isinstance(node.value, dict):
            key, end = _DECODER.raw_decode(text, start)
            start = _skip_pattern(_SEPARATORS, text, end)
        value, end = _DECODER.raw_decode(text, start)
        children.append(Node(start, end, value, key))
    return children


def _is_jsonl(file: TextFile) -> bool:
    """Whether at least half of the lines are a whole object or array, outside any array."""
    lines = [stripped for line in file.iter_lines() if (stripped := line.strip())]
    record_count = sum(line[0] + line[-1] in ("{}", "[]") for line in lines)
    return record_count >= len(lines) / 2 and "[" not in lines[:1]


def _skip_pattern(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [value for value in level if type(value) in (list, dict)]
        if not level:
            return
        level = [
            item for value in level for item in (value.values() if type(value) is dict else value)
        ]
    raise RecursionError


class Style(NamedTuple):
    indent: str | None = None
    compact: bool = False
    ascii: bool = False

    @classmethod
    def infer(cls, text: str, margin: str = "") -> "Style":
        """Infers the style of the JSON value `text`, which is indented by `margin`."""
        indent = re.search(r"\n([ \t]*)", text)
        return cls(
            indent[1].removeprefix(margin) if indent else None,
            '": ' not in text and '", ' not in text and "], " not in text,
            text.isascii() and "\\u" in text,
        )

    def dumps(self, value: Any) -> str:
        return _make_encoder(self).encode(value)


@lru_cache(maxsize=16)
def _make_encoder(style: Style) -> json.JSONEncoder:
    colon = ":" if style.compact else ": "
    comma = "," if style.compact or style.indent is not None else ", "
    return json.JSONEncoder(
        ensure_ascii=style.ascii, indent=style.indent, separators=(comma, colon)
    )


class AppendPoint(NamedTuple):
    """The insertion point at the end of an array or object, and the style of its items."""

    offset: int
    is_empty: bool
    margin: str | None
    """The white space before an item, if each starts a line."""
    style: Style

    @classmethod
    def infer(cls, file: TextFile, node: Node, items: list[Node]) -> "AppendPoint":
        if not items:
            return cls(node.start + 1, True, None, Style())
        leading_space = file.text[node.start + 1 : _skip_pattern(_BLANK, file.text, node.start + 1)]
        margin = leading_space.rpartition("\n")[2] if "\n" in leading_space else None
        style = Style.infer(file.text[items[-1].start : items[-1].end], margin or "")
        return cls(items[-1].end, False, margin, style)

    def make_insertion(self, items: Iterable[Any] | Mapping[str, Any]) -> Insertion:
        texts = map(self.style.dumps, items)
        if isinstance(items, Mapping):
            texts = map("{}: {}".format, texts, map(self.style.dumps, items.values()))
        newline = f"\n{self.margin or ''}"
        comma = "," + (newline if self.margin is not None else "" if self.style.compact else " ")
        added = "".join(comma + text.replace("\n", newline) for text in texts)
        return self.offset, added.removeprefix(comma) if self.is_empty else added
