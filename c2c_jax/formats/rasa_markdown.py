"""The syntax of the Markdown training data of Rasa 1 and 2."""

import re
from collections.abc import Sequence

from c2c_jax.errors import InputError
from c2c_jax.formats.rasa_examples import BLOCK_KINDS, Anchor, TrainingData, format_example
from c2c_jax.formats.rows import Row, SkippedRow
from c2c_jax.storage.text_files import TextFile

HEADER = re.compile(
    rf"^[ \t]*##+[ \t]*({'|'.join(BLOCK_KINDS)})[ \t]*:[ \t]*(\S.*)", re.MULTILINE | re.IGNORECASE
)
_COMMENT = re.compile(r"<!--.*?(--!*>|\Z)", re.DOTALL)
_ITEM = re.compile(r"(\s*[-*+])(.*)")
# Rasa finds a comment or a header anywhere in a line.
_RESERVED = re.compile(r"<!--|##.+:.")


def read_file(file: TextFile, data: TrainingData, partition: str | None = None) -> None:
    """Adds the sections of `file` to `data`, with their rows in `partition`."""
    if not HEADER.search(file.text):
        raise InputError("has no `## intent:NAME` section of Rasa training data", file.path, 1)
    lines, continued_lines = _remove_comments(file)
    if "<!--" in file.text:
        data.unconverted_content.append("comments")
    kind = name = ""
    for line, text in enumerate(lines, 1):
        if header := HEADER.match(text):
            kind, name = header[1].lower(), header[2].strip()
        elif text.lstrip().startswith("#"):
            # A mistyped header must not add its examples to the previous intent.
            kind = "" if re.match(r"\s*(##(?!#)|#+\s*\w+:)", text) else kind
        elif not text.strip(" \t-*_"):
            continue  # A blank line or a horizontal rule.
        elif (item := _ITEM.match(text)) and kind:
            data.add_item(kind, name, item[2].strip(), file, line, partition)
            if kind == "intent" and not partition and line not in continued_lines:
                data.example_anchors[name] = Anchor(file, line, f"{item[1]} ")
        elif item:
            data.skip_line("the item is not under a header such as `## intent:NAME`", file, line)
        elif kind == "lookup":
            data.skipped_rows.append(SkippedRow("with the path of a lookup file", file.path, line))
        elif kind:
            data.skip_line("the example does not start with `- `, so Rasa skips it too", file, line)
    if not partition:
        data.block_anchor = Anchor(file, len(list(file.iter_lines())), "")


def _remove_comments(file: TextFile) -> tuple[list[str], set[int]]:
    """Returns the lines without comments, and the numbers of those that end inside a comment."""
    continued_lines: set[int] = set()

    def replace_comment(match: re.Match[str]) -> str:
        first, last = (file.get_line_number(offset) for offset in match.span())
        if not match[1]:
            raise InputError("the comment has no closing `-->`", file.path, first)
        continued_lines.update(range(first, last))
        return "\n" * (last - first)

    text = _COMMENT.sub(replace_comment, file.text)
    return list(TextFile.from_content(file.path, text).iter_lines()), continued_lines


def check_example(example: str) -> None:
    """Raises `ValueError` if Rasa would read part of `example` as Markdown syntax."""
    if match := _RESERVED.search(example):
        raise ValueError(f"Rasa Markdown has no escape for {match[0]!r:.60} in {example!r:.200}")


def format_block(kind: str, name: str, items: Sequence[str]) -> list[str]:
    """Returns the lines of a section of `kind` called `name`, with a line for each of `items`."""
    return ["", f"## {kind}:{name}", *(f"- {item}" for item in items)]


def format_intent_block(intent: str, rows: Sequence[Row]) -> list[str]:
    """Returns the lines of the section of `intent`, which holds `rows`."""
    return format_block("intent", intent, [format_example(row) for row in rows])
