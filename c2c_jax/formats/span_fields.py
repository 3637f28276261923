"""The JSON shapes of a span: `[start, end, slot]`, an object, or an entry `slot: value`."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from c2c_jax.data.spans import Span
from c2c_jax.formats.offsets import Extent, RawSpan

MAPPING = ("{slot: value}",)
"""The `span_keys` of a field that maps each slot to its value or values."""

# The keys for each part of a span object, in lower case without separators, by preference.
_ROLES = {
    "start": "start startoffset startchar begin startpos startindex startcharindex startidx "
    "beginoffset charstart offset tokenstart starttoken",
    "end": "end endoffset endchar endpos endindex endcharindex endidx charend exclusiveend stop "
    "tokenend endtoken",
    "length": "length",
    "slot": "entity label labels slot type entitytype tag category entityname slotname "
    "entitygroup name",
    "text": "text surface entitytext",
    "value": "value slotvalue",
}
_INTEGER = re.compile(r"(-?\d{1,18})(\.0)?")


@lru_cache(maxsize=64)
def find_roles(keys: tuple[str, ...]) -> dict[str, str]:
    """Maps each of `start`, `end`, `length`, `slot`, `text` and `value` to its key, if any."""
    by_name = {re.sub(r"[\s_.-]", "", key.lower()): key for key in keys}
    return {
        role: by_name[name]
        for role, names in _ROLES.items()
        for name in reversed(names.split())
        if name in by_name
    }


def infer_keys(span_lists: Iterable[Any]) -> tuple[str, ...]:
    """Returns the keys of the first span: `MAPPING`, or none for `[start, end, slot]`."""
    for spans in span_lists:
        if spans and is_span_list(spans, allow_values=True):
            if isinstance(spans, dict):
                return MAPPING
            return tuple(spans[0]) if isinstance(spans[0], dict) else ()
    return ()


def is_span_list(value: Any, allow_values: bool) -> bool:
    """Whether `value` starts with a span that has offsets or, if `allow_values`, only a value."""
    try:
        spans = parse_spans(value[:1] if isinstance(value, list) else value)
    except ValueError:
        return False
    return allow_values or any(span.start is not None for span in spans)


def parse_spans(value: Any) -> list[RawSpan]:
    """Parses the spans field of a record. Raises `ValueError` if it has another shape."""
    if isinstance(value, dict):
        return [
            _parse_span({"slot": slot, "value": text})
            for slot, texts in value.items()
            for text in (texts if isinstance(texts, list) else [texts])
            if text not in (None, "")
        ]
    if not isinstance(value, list):
        raise ValueError(f"{value!r:.60} is not a list of spans")
    return [_parse_span(span) for span in value]


def _parse_span(span: Any) -> RawSpan:
    parts: dict[str, Any] = {}
    if isinstance(span, dict):
        parts = {role: span[key] for role, key in find_roles(tuple(span)).items()}
    elif isinstance(span, list) and len(span) == 3:
        parts = dict(zip(("start", "end", "slot"), span, strict=True))
    slot = parts.get("slot")
    if isinstance(slot, list) and len(slot) == 1:
        (slot,) = slot
    start, end, length = (_parse_integer(parts.get(role)) for role in ("start", "end", "length"))
    if start is not None and end is None and length is not None:
        end = start + length
    is_verbatim = isinstance(parts.get("text"), str)
    value = parts["text"] if is_verbatim else parts.get("value")
    has_offsets = start is not None and end is not None
    if not has_offsets and type(value) in (int, float):
        value = str(value)
    value = value if isinstance(value, str) and value.strip() else None
    if not (isinstance(slot, str) and (has_offsets or value)):
        raise ValueError(f"the span {span!r:.100} needs a slot name, and offsets or a value")
    rasa_fields = span if isinstance(span, dict) and "entity" in span else None
    return RawSpan(
        slot, *((start, end) if has_offsets else (None, None)), value, is_verbatim, rasa_fields
    )


def _parse_integer(value: Any) -> int | None:
    """Offsets that have been through a spreadsheet can be `"3"` or `3.0`."""
    if value is None or type(value) is int:
        return value
    return int(match[1]) if (match := _INTEGER.fullmatch(str(value))) else None


def encode_span(
    span: Span, surface: str, offsets: Extent, keys: Sequence[str], other_fields: dict[str, Any]
) -> list[Any]:
    """Returns the JSON values of `span`: one, or one for each of its Rasa entities.

    Args:
        span: The span to encode.
        surface: The text that it covers.
        offsets: Its start and end in the file's convention.
        keys: The keys of a span object, or none for `[start, end, slot]`.
        other_fields: Values for the `keys` that have no role.
    """
    start, end = offsets
    if not keys:
        return [[start, end, span.slot]]
    roles = find_roles(tuple(keys))
    parts = {"start": start, "end": end, "length": end - start, "text": surface, "value": surface}
    parts["slot"] = [span.slot] if roles["slot"] == "labels" else span.slot
    values = other_fields | {key: parts[role] for role, key in roles.items()}
    record = {key: values[key] for key in keys if key in values}
    if "entity" not in record:
        return [record]
    # A synonym can replace the value only if offsets locate the span.
    labels = span.get_rasa_labels()
    if "start" not in roles:
        labels = tuple(label._replace(value=None) for label in labels)
    return [record | label.to_dict() for label in labels]
