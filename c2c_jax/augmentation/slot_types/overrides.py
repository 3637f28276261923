"""The user's choices of slot types, which arrive in the same mapping as lists of values."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from c2c_jax.augmentation.slot_types.catalog import list_type_names
from c2c_jax.augmentation.slot_types.shapes import SHAPE_EXAMPLES
from c2c_jax.augmentation.slot_values.pools import Value
from c2c_jax.data.utterance import Utterance, collect_slots
from c2c_jax.errors import InputError

NO_TYPE = "none"


class TypeOverride(NamedTuple):
    """Either a type's name, which may be `NO_TYPE`, or a regular expression."""

    type: str | None = None
    pattern: str | None = None


def split_supplied_values(
    corpus: Iterable[Utterance], values: Mapping[str, Any]
) -> tuple[dict[str, Sequence[str | Value]], dict[str, TypeOverride]]:
    """Splits the `values` argument of `augment` into lists and overrides, both by slot.

    Args:
        corpus: The utterances whose slots `values` may name.
        values: For each slot, a list of values, or a mapping with the keys `values` (a list) and
            either `type` or `pattern`.

    Raises:
        InputError: If a slot, key or type is unknown, or a pattern or list is invalid.
    """
    slots = collect_slots(corpus)
    lists: dict[str, Sequence[str | Value]] = {}
    overrides = {}
    for slot, entry in values.items():
        if slot not in slots:
            raise InputError(
                f"values has unknown slot {slot!r}; expected one of {', '.join(slots)}"
            )
        options = dict(entry) if isinstance(entry, Mapping) else {"values": entry}
        listed = options.pop("values", ())
        if isinstance(listed, str) or not isinstance(listed, Iterable):
            raise InputError(f"values for slot {slot!r} must be a list, got {listed!r:.60}")
        if listed := list(listed):
            lists[slot] = listed
        if options:
            overrides[slot] = _parse_override(slot, options)
    return lists, overrides


def _parse_override(slot: str, options: dict[str, Any]) -> TypeOverride:
    prefix = f"values for slot {slot!r}"
    (key, text), *others = options.items()
    if others or key not in TypeOverride._fields or not isinstance(text, str) or not text:
        raise InputError(f"{prefix} must have one string, `type` or `pattern`, got {options!r:.80}")
    if key == "pattern":
        try:
            re.compile(text)
        except (re.error, OverflowError) as error:
            raise InputError(f"{prefix} has invalid pattern '{text}': {error}") from None
    elif text not in (names := sorted({NO_TYPE, *SHAPE_EXAMPLES, *list_type_names()})):
        raise InputError(f"{prefix} has unknown type {text!r}; expected one of {', '.join(names)}")
    return TypeOverride(**{key: text})
