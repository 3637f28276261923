"""Orbax checkpoints of host arrays, which record no sharding and so suit any number of devices."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from c2c_jax.errors import InputError
from c2c_jax.storage import files

# Orbax writes this last. In a bucket, a checkpoint's directory exists from its first byte.
_COMMIT_FILE = "commit_success.txt"
_UNREADABLE = "cannot be read; delete it and train again"


def exists(path: Path) -> bool:
    """Tells whether `path` is a checkpoint that was written completely."""
    return (path / _COMMIT_FILE).exists()


def save(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes `arrays` and their checksum to `path`. Every host calls this, and host 0 writes."""
    metadata = {"sha256": _compute_checksum(arrays)}
    with _use_orbax(path, "cannot be written") as orbax:
        orbax.save(path.resolve(), dict(arrays), overwrite=True, custom_metadata=metadata)


def load(path: Path, shapes: Mapping[str, tuple[int, ...]] | None = None) -> dict[str, np.ndarray]:
    """Reads a checkpoint, and raises `InputError` if it is damaged.

    Args:
        path: The checkpoint. If it predates checksums, its values must be finite.
        shapes: The expected names and shapes of its arrays.
    """
    with _use_orbax(path, _UNREADABLE) as orbax:
        arrays = {name: np.asarray(array) for name, array in orbax.load(path.resolve()).items()}
        checksum = (orbax.metadata(path.resolve()).custom_metadata or {}).get("sha256")
    if checksum and checksum != _compute_checksum(arrays):
        raise InputError(f"{_UNREADABLE} (wrong checksum)", path)
    if shapes is not None:
        actual = {name: array.shape for name, array in arrays.items()}
        for name, _ in sorted(actual.items() ^ shapes.items()):
            cause = f"{name} has shape {actual.get(name)}, expected {shapes.get(name)}"
            raise InputError(f"{_UNREADABLE} ({cause})", path)
    for name in () if checksum else arrays:
        if not np.isfinite(arrays[name]).all():
            raise InputError(f"{_UNREADABLE} ({name} is not finite)", path)
    return arrays


def remove(path: Path) -> None:
    """Removes the commit file first, so that an interrupted removal leaves no valid checkpoint."""
    files.remove_path(path / _COMMIT_FILE)
    files.remove_path(path)


def _compute_checksum(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@contextmanager
def _use_orbax(path: Path, failure_message: str) -> Iterator[Any]:
    """Yields the Orbax module, and turns its logs and tracebacks into one `InputError`."""
    from orbax.checkpoint import v1 as orbax

    logger = logging.getLogger("absl")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield orbax
    except InputError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many types.
        raise InputError(f"{failure_message} ({_describe_error(error)})", path) from error
    finally:
        logger.disabled = was_disabled


def _describe_error(error: Exception) -> str:
    """TensorStore embeds the errno in a long message with paths and source locations."""
    match = re.search(r"os_error_code='(\d+)'", str(error))
    errno = int(match[1]) if match else getattr(error, "errno", None)
    return os.strerror(errno) if errno else type(error).__name__
