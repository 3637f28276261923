"""JSON files that carry their own checksum, so that each can be replaced atomically."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from c2c_jax.errors import InputError
from c2c_jax.storage.files import translate_errors

_CHECKSUM_KEY = "sha256"


def compute_checksum(value: Any) -> str:
    """Returns the SHA-256 of a JSON value, whatever the whitespace of its file."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def add_checksum(document: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `document` with the key that `open_checksummed` verifies."""
    return {**document, _CHECKSUM_KEY: compute_checksum(document)}


def read_json(path: Path) -> Any:
    """Parses a file, and raises `InputError` with the line of a syntax error."""
    with translate_errors(path):
        try:
            return json.loads(path.read_bytes())
        except json.JSONDecodeError as error:
            raise InputError(f"invalid JSON: {error.msg}", path, error.lineno) from None
        except RecursionError:
            raise InputError("invalid JSON: nested too deeply", path) from None


@contextmanager
def open_checksummed(path: Path) -> Iterator[Any]:
    """Yields a file's JSON value, and verifies its checksum, if it has one, after the block.

    The block validates the value, and its errors come first because they are more specific.
    """
    document = read_json(path)
    expected = document.pop(_CHECKSUM_KEY, None) if isinstance(document, dict) else None
    is_intact = expected in (None, compute_checksum(document))
    with translate_errors(path):
        yield document
    if not is_intact:
        raise InputError("checksum mismatch: the file is corrupted or was edited", path)
