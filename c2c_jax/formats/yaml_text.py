"""YAML as nodes, which have line numbers and keep scalars such as `yes` and `007` as strings."""

import json
import re
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from c2c_jax.errors import InputError
from c2c_jax.storage.text_files import MAX_NESTING, TOO_DEEP, TextFile, join_lines

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
UNPRINTABLE = yaml.reader.Reader.NON_PRINTABLE
# Besides \n, these end a line for YAML 1.1 or for Rasa, though not in an editor.
LINE_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def get_lines(file: TextFile) -> list[str]:
    """Returns the lines of `file` as they are passed to the YAML parser."""
    lines = (
        line if line.isprintable() else LINE_BREAKS.sub(" ", line) for line in file.iter_lines()
    )
    return [line.rstrip(" \t") for line in lines]


def parse_document(file: TextFile) -> Node | None:
    """Returns the root node of `file`, or None if it is empty. Raises `InputError` if invalid."""
    text = join_lines(get_lines(file))
    if match := UNPRINTABLE.search(text):
        line = text.count("\n", 0, match.start()) + 1
        raise InputError(f"not valid YAML: unprintable character {match[0]!r}", file.path, line)
    try:
        # Composing recurses in C, so the depth is checked first.
        depth = 0
        for event in yaml.parse(text, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise make_error(file, event, TOO_DEEP)
        return yaml.compose(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        cause = " ".join(filter(None, (error.problem, error.context)))
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"not valid YAML: {cause}", file.path, line) from None


def make_error(file: TextFile, node: Node | yaml.Event, cause: str) -> InputError:
    """Returns an error with `cause` at the first line of `node` in `file`."""
    return InputError(cause, file.path, node.start_mark.line + 1 if node.start_mark else None)


def get_members(file: TextFile, node: Node) -> dict[str, Node]:
    """Returns the values of the mapping `node` by key. Errors name `file`."""
    if not isinstance(node, MappingNode):
        raise make_error(file, node, "expected `key: value` pairs")
    members: dict[str, Node] = {}
    for key, value in node.value:
        if (name := get_scalar(file, key)) in members:
            raise make_error(file, key, f"`{name}` is a duplicate key")
        members[name] = value
    return members


def get_items(file: TextFile, node: Node) -> list[Node]:
    """Returns the items of the list `node`; an empty value has none. Errors name `file`."""
    if not (isinstance(node, SequenceNode) or node.value == ""):
        raise make_error(file, node, "expected a list")
    return node.value or []


def get_scalar(file: TextFile, node: Node) -> str:
    """Returns the stripped text of the scalar `node`. Errors name `file`."""
    if not isinstance(node, ScalarNode):
        raise make_error(file, node, "expected a string; put it in quotes")
    return node.value.strip()


def to_json(file: TextFile, node: Node, seen: set[Node] | None = None) -> Any:
    """Converts a node to JSON data. Aliases are rejected, since they can expand exponentially.

    Args:
        file: The file that errors name.
        node: The node to convert.
        seen: The collections that were already converted.
    """
    seen = set() if seen is None else seen
    if isinstance(node, ScalarNode):
        is_literal = not node.style and re.fullmatch(
            r"true|false|null|-?(0|[1-9]\d{,17})(\.\d+)?", node.value, re.ASCII
        )
        return json.loads(node.value) if is_literal else node.value
    if node in seen:
        raise make_error(file, node, "an alias repeats this value; write it out")
    seen.add(node)
    if isinstance(node, SequenceNode):
        return [to_json(file, item, seen) for item in node.value]
    return {key: to_json(file, value, seen) for key, value in get_members(file, node).items()}


def find_last_line(node: Node) -> int:
    """Returns the 1-based number of the last line that holds any content of `node`."""
    while not isinstance(node, ScalarNode) and not getattr(node, "flow_style", False):
        last = node.value[-1]
        node = last[1] if isinstance(node, MappingNode) else last
    if isinstance(node, ScalarNode) and node.style == "|":
        return node.start_mark.line + 2 + node.value.rstrip().count("\n") - (not node.value.strip())
    return node.end_mark.line + (node.end_mark.column > 0)


def quote_scalar(text: str) -> str:
    """Returns `text` as a YAML scalar, quoted unless YAML reads it as that string without."""
    if re.fullmatch(r"[^\W\d][\w/+.-]*", text) and yaml.load(text, _LOADER) == text:
        return text
    return format_flow(text)


def format_flow(value: Any) -> str:
    """Returns the JSON data `value` as one line of YAML."""
    text = json.dumps(value, ensure_ascii=False)
    for pattern in (UNPRINTABLE, LINE_BREAKS):
        text = pattern.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return text
