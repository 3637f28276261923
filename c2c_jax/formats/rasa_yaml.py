"""The syntax of Rasa's YAML training data."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from c2c_jax.errors import InputError
from c2c_jax.formats import yaml_text
from c2c_jax.formats.rasa_examples import BLOCK_KINDS, Anchor, TrainingData, format_example
from c2c_jax.formats.rows import Row
from c2c_jax.storage.text_files import TextFile, join_lines

_HAS_ESCAPE = re.compile(r"\\[uU]")
_NEEDS_ESCAPE = re.compile(r"\\(?=\\*+[uU\x80-\U0010ffff])|[\x80-\U0010ffff]")


def read_file(file: TextFile, data: TrainingData, partition: str | None = None) -> None:
    """Adds the blocks of `file` to `data`, with their rows in `partition`."""
    _Reader(file, data, partition).read_sections()


class _Reader:
    def __init__(self, file: TextFile, data: TrainingData, partition: str | None):
        self._original, self._data, self._partition = file, data, partition
        self._file = _decode_file(file)
        self._lines = yaml_text.get_lines(self._file)
        self._seen: set[Node] = set()

    def read_sections(self) -> None:
        file, data = self._file, self._data
        root = yaml_text.parse_document(file)
        sections = yaml_text.get_members(file, root) if isinstance(root, MappingNode) else {}
        if "nlu" not in sections:
            raise InputError("has no `nlu:` section of Rasa training data", file.path, 1)
        nlu = sections.pop("nlu")
        if "version" in sections:
            data.version = yaml_text.get_scalar(file, sections.pop("version"))
        data.unconverted_content += sections
        if re.search(r"^ *#", file.text, re.MULTILINE):
            data.unconverted_content.append("comments")
        for block in yaml_text.get_items(file, nlu):
            self._read_block(block)
        if not self._partition and (indent := self._find_indent(nlu)) is not None:
            data.block_anchor = Anchor(self._original, yaml_text.find_last_line(nlu), indent)

    def _read_block(self, block: Node) -> None:
        file, data = self._file, self._data
        members = yaml_text.get_members(file, block)
        if (kind := next((key for key in BLOCK_KINDS if key in members), None)) is None:
            cause = "expected `intent`, `synonym`, `lookup` or `regex`"
            raise yaml_text.make_error(file, block, cause)
        if not (name := yaml_text.get_scalar(file, members.pop(kind))):
            raise yaml_text.make_error(file, block, f"the {kind} has no name")
        if (examples := members.pop("examples", None)) is None:
            if members.keys() - {"metadata"}:
                raise yaml_text.make_error(file, block, f"the {kind} {name} has no `examples`")
            return
        if examples in self._seen:
            raise yaml_text.make_error(file, block, "`examples` is an alias; write them out")
        self._seen.add(examples)
        data.unconverted_content += [f"{kind}s' {key}" for key in members]
        items = (
            self._iter_lines(examples)
            if isinstance(examples, ScalarNode)
            else self._iter_list_items(examples)
        )
        for line, text, extra in items:
            data.add_item(kind, name, text, file, line, self._partition, extra)
        indent = self._find_indent(examples)
        if kind == "intent" and not self._partition and indent is not None:
            bullet = "- " if isinstance(examples, ScalarNode) else f"- text: |\n{indent}    "
            last_line = yaml_text.find_last_line(examples)
            data.example_anchors[name] = Anchor(self._original, last_line, indent + bullet)

    def _iter_list_items(self, node: Node) -> Iterator[tuple[int, str, dict[str, Any]]]:
        """Yields the line, text and other keys of each example in a YAML list."""
        file = self._file
        for item in yaml_text.get_items(file, node):
            line, is_mapping = item.start_mark.line + 1, isinstance(item, MappingNode)
            members = yaml_text.get_members(file, item) if is_mapping else {"text": item}
            if isinstance(text := members.pop("text", None), ScalarNode):
                extra = {key: yaml_text.to_json(file, value) for key, value in members.items()}
                yield line, text.value.strip(), extra
            else:
                cause = "the example has no `text` string; is the `|` after `examples:` missing?"
                self._data.skip_line(cause, file, line)

    def _iter_lines(self, node: ScalarNode) -> Iterator[tuple[int, str, dict[str, Any]]]:
        """As `_iter_list_items`, for a string. Rasa reads the lines that start with a dash."""
        if node.style == ">":
            cause = "`>` joins the examples into one line; use `|`"
            raise yaml_text.make_error(self._file, node, cause)
        for index, text in enumerate(node.value.split("\n"), 1):
            line = node.start_mark.line + 1 + (index if node.style == "|" else 0)
            if text.startswith("-"):
                yield line, text[1:].strip(), {}
            elif text.lstrip().startswith("-"):
                cause = "the example is indented more than its block, so Rasa skips it too"
                self._data.skip_line(cause, self._file, line)
            elif text.strip() and not text.lstrip().startswith("#"):
                cause = "the example does not start with `- `, so Rasa skips it too"
                self._data.skip_line(cause, self._file, line)

    def _find_indent(self, node: Node) -> str | None:
        """Returns the indentation of a list's items, or None if lines cannot be appended to it."""
        first_line = node.start_mark.line
        if isinstance(node, SequenceNode) and not node.flow_style:
            match = re.match(" *(?=-)", self._lines[first_line])
            return match[0] if match else None
        if isinstance(node, ScalarNode) and node.style == "|":
            for index, text in enumerate(node.value.split("\n"), first_line + 1):
                if text.strip():
                    return self._lines[index].removesuffix(text)
        return None


def format_block(kind: str, name: str, items: Sequence[str]) -> list[str]:
    """Returns the lines of a block of `kind` called `name`, with a line for each of `items`."""
    header = [f"- {kind}: {yaml_text.quote_scalar(name)}", "  examples: |"]
    return [*header, *(f"    - {item}" for item in items)]


def format_intent_block(intent: str, rows: Sequence[Row]) -> list[str]:
    """Returns the lines of the block of `intent`, as a YAML list if any of `rows` has metadata."""
    if not any("metadata" in row.utterance.extra for row in rows):
        return format_block("intent", intent, [format_example(row) for row in rows])
    lines = [f"- intent: {yaml_text.quote_scalar(intent)}", "  examples:"]
    for row in rows:
        lines += ["  - text: |", f"      {format_example(row)}"]
        if "metadata" in row.utterance.extra:
            lines.append(f"    metadata: {yaml_text.format_flow(row.utterance.extra['metadata'])}")
    return lines


# Rasa decodes `\uXXXX` and `\UXXXXXXXX` before it parses a file, but only if the file is all
# ASCII. It then rejects any other `\u`, as in `C:\users`.


def find_invalid_escapes(file: TextFile) -> list[tuple[int, str]]:
    """Returns the number and text of each line of `file` whose escapes Rasa cannot decode."""
    lines = file.iter_lines() if _has_escapes(file) else ()
    return [(number, line) for number, line in enumerate(lines, 1) if _decode_line(line) is None]


def escape_additions(additions: Sequence[str], file: TextFile | None = None) -> list[str]:
    """Escapes new text, where Rasa would otherwise misread it or the file's existing escapes.

    Args:
        additions: All of the text that is added to one file.
        file: That file, or None if it is new.
    """
    if file and _has_escapes(file):
        is_decoded = not find_invalid_escapes(file)
    else:
        is_decoded = all(text.isascii() for text in (*additions, file.raw if file else ""))
    if not is_decoded:
        return list(additions)
    return [_NEEDS_ESCAPE.sub(_escape_character, text) for text in additions]


def _escape_character(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _has_escapes(file: TextFile) -> bool:
    return file.raw.isascii() and bool(_HAS_ESCAPE.search(file.raw))


def _decode_file(file: TextFile) -> TextFile:
    """Keeps the line numbers. A file that Rasa would reject is read literally."""
    if not _has_escapes(file) or find_invalid_escapes(file):
        return file
    lines = (_decode_line(line) or "" for line in file.iter_lines())
    return TextFile.from_content(file.path, join_lines(lines))


def _decode_line(line: str) -> str | None:
    try:
        decoded = line.encode().decode("raw_unicode_escape")
        # An emoji can be written as a surrogate pair.
        decoded = decoded.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        return None
    decoded = yaml_text.LINE_BREAKS.sub(" ", decoded)
    return None if yaml_text.UNPRINTABLE.search(decoded) else decoded
