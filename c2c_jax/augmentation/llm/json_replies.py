"""Replies in JSON, in whichever structure the chat model chose."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import jiter

from c2c_jax.augmentation.llm.candidates import (
    Entry,
    Reason,
    Rejection,
    UtteranceEntry,
    ValueEntry,
)
from c2c_jax.augmentation.llm.markup import has_markup
from c2c_jax.augmentation.llm.schema import Schema
from c2c_jax.data.spans import AnnotatedText, Span
from c2c_jax.data.utterance import MAX_CHARACTERS, Utterance

_TEXT_KEYS = ("annotated", "annot_utt", "text", "utterance", "sentence", "example")
_SPAN_LIST_KEYS = ("entities", "slots", "spans", "annotations")
_SLOT_KEYS = ("slot", "entity", "label", "name", "type")


def parse_json_block(
    lines: Sequence[str], start: int, schema: Schema, name: str | None
) -> tuple[list[Entry], int]:
    """Parses the JSON value that begins at `lines[start]`.

    Args:
        lines: The whole reply.
        start: The index of the value's first line.
        schema: The names that keys may have.
        name: The intent or slot of the enclosing heading.

    Returns:
        The entries, and the index of the next line. Invalid JSON consumes one line only, so that
        the valid records inside it are still read.
    """
    block = lines[start].strip()
    if block[0] == "[" or block.count("{") != block.count("}"):  # Not a one-line record.
        block = "\n".join(takewhile(lambda line: "```" not in line, lines[start:])).lstrip()
    try:
        try:
            root, end = json.JSONDecoder().raw_decode(block)
            is_truncated = False
        except json.JSONDecodeError:
            root = jiter.from_json(block.rstrip().encode(), partial_mode=True)
            end, is_truncated = len(block), True
        is_list = bool(name and schema.find_list_slots(name))
        entries = list(_iter_entries(root, schema, name, is_list))
    except (ValueError, RecursionError):
        return [Rejection(start + 1, lines[start].strip(), Reason.MALFORMED)], start + 1
    offset, line = 0, start + 1
    for index, entry in enumerate(entries):
        text = getattr(entry[1], "text", str(entry[1]))
        found = block.find(json.dumps(text, ensure_ascii=False), offset, offset + MAX_CHARACTERS)
        if 0 <= found < end:
            offset, line = found, line + block.count("\n", offset, found)
        is_last = is_truncated and index == len(entries) - 1
        entries[index] = (
            Rejection(line, text, Reason.TRUNCATED) if is_last else entry._replace(line=line)
        )
    return entries, start + 1 + block.count("\n", 0, end)


def _iter_entries(node: Any, schema: Schema, name: str | None, is_list: bool) -> Iterator[Entry]:
    """`name` is the nearest enclosing key: a slot if `is_list`, and otherwise an intent."""
    if isinstance(node, list):
        for child in node:
            yield from _iter_entries(child, schema, name, is_list)
    elif not isinstance(node, dict):
        if is_list and name and type(node) in (str, int, float):
            yield ValueEntry(0, str(node), name)
        elif isinstance(node, str):
            yield UtteranceEntry(0, node, name)
    elif "tokens" in node or isinstance(_get_first(node, _TEXT_KEYS), str):
        try:
            intent = node.get("intent", name)
            yield UtteranceEntry(0, _parse_record(node), intent and str(intent))
        except (ValueError, TypeError, AttributeError):
            yield Rejection(0, json.dumps(node, ensure_ascii=False), Reason.MALFORMED)
    else:
        own_name = _get_first(node, ("intent", *_SLOT_KEYS))
        name = own_name if isinstance(own_name, str) else name
        for key, child in node.items():
            if not isinstance(child, list | dict):
                continue
            if key.lower() in ("utterances", "examples", "intents"):
                yield from _iter_entries(child, schema, name, False)
            elif "values" in key.lower() and not schema.find_list_slots(key):
                yield from _iter_entries(child, schema, name, True)
            else:
                is_slot = schema.find_list_slots(key) and not schema.intents.find_name(key)
                yield from _iter_entries(child, schema, key, is_list or bool(is_slot))


def _parse_record(record: dict[str, Any]) -> str | AnnotatedText | Utterance:
    if "tokens" in record:
        return Utterance(record["tokens"], _get_first(record, ("tags", "ner_tags", "labels")))
    text, spans = _get_first(record, _TEXT_KEYS), _get_first(record, _SPAN_LIST_KEYS)
    if not spans or has_markup(text):
        return str(text)
    if isinstance(spans, dict):
        spans = [{"slot": slot, "value": value} for slot, value in spans.items()]
    return AnnotatedText.from_spans(text, [_locate_span(text, span) for span in spans])


def _locate_span(text: str, fields: dict[str, Any]) -> Span:
    """Chat models miscount offsets, so a value that occurs once in `text` overrides them."""
    slot, value = _get_first(fields, _SLOT_KEYS), _get_first(fields, ("text", "value"))
    slot += f".{fields['role']}" if fields.get("role") else ""
    matches = [match.span() for match in re.finditer(re.escape(str(value)), text, re.IGNORECASE)]
    offsets = (fields.get("start"), fields.get("end"))
    if len(matches) == 1 or offsets in matches:
        return Span(*matches[matches.index(offsets) if offsets in matches else 0], slot)
    raise ValueError(f"the value {value!r} does not occur exactly once")


def _get_first(fields: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)
