"""Strict validation of loaded JSON against a dataclass."""

import json
from pathlib import Path
from typing import Any, TypeVar

from c2c_jax.errors import InputError

Schema = TypeVar("Schema")


def validate(schema: type[Schema], value: Any, path: Path | str) -> Schema:
    """Returns `value` as an instance of `schema`, or raises an `InputError` that names the key.

    Args:
        schema: A dataclass. Values are not coerced to its types, and unknown keys are errors.
        value: The result of `json.loads`.
        path: The file to name in the error.
    """
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(schema).validate_json(json.dumps(value), strict=True, extra="forbid")
    except ValidationError as error:
        # A misspelled key is both missing and unknown, and the first is more helpful.
        first = min(error.errors(), key=lambda details: details["type"] != "missing")
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
    key = "".join(parts).removeprefix(".")
    if first["type"] == "missing":
        raise InputError(f"missing key {key!r}", path)
    if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        raise InputError(f"unknown key {key!r}", path)
    rule = first["msg"].removeprefix("Input ")
    raise InputError(f"{key or 'the document'} {rule}, not {first['input']!r:.60}", path)
