"""Keeping files that derive from private inputs private."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from c2c_jax.storage.files import is_gcs_path


def get_permission_mask(inputs: Iterable[Path], output: Path) -> int:
    """Returns the mode bits that `output` may have without being more readable than an input.

    Args:
        inputs: The files that `output` derives from. Missing and `gs://` paths are ignored.
        output: The file or directory to be written.
    """
    mask = 0o777
    if is_gcs_path(output):
        return mask
    output = output.resolve()
    parent = next(path for path in (*output.parents, output) if path.exists()).stat()
    for path in (path.resolve() for path in inputs if not is_gcs_path(path)):
        if not os.access(path, os.F_OK):  # Deleted, or an anonymous pipe.
            continue
        # A private directory that contains the output too protects both.
        directories = [each for each in path.parents if each not in output.parents]
        for status in (each.stat() for each in (path, *directories)):
            access = status.st_mode & (0o111 if stat.S_ISDIR(status.st_mode) else 0o444)
            if not access & stat.S_IRWXO:
                output_group = parent.st_gid if parent.st_mode & stat.S_ISGID else os.getegid()
                mask &= 0o770 if access & stat.S_IRWXG and status.st_gid == output_group else 0o700
    return mask


def restrict_permissions(path: Path, mask: int) -> None:
    """Clears the mode bits of a local `path` that are not in `mask`."""
    if not is_gcs_path(path) and (mode := path.stat().st_mode) & 0o777 & ~mask:
        path.chmod(mode & (0o7000 | mask))
