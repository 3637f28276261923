"""Path operations and atomic writes, for local paths and Cloud Storage alike."""

import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeGuard, cast

from c2c_jax.errors import InputError

if TYPE_CHECKING:
    from c2c_jax.storage.gcs import GcsPath

TEMPORARY_PREFIX = ".c2c-"
"""The name prefix of temporary files, locks and markers."""
INCOMPLETE_MARKER = f"{TEMPORARY_PREFIX}incomplete"
"""Exists in a Cloud Storage directory while its files are being replaced."""

FileContent = str | bytes | BinaryIO
Content = FileContent | Mapping[str, FileContent]
"""The content of a file, or of each file in a directory by relative name. Text is UTF-8."""

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://")
_GCS_URL = re.compile(r"gs://[a-z0-9][a-z0-9._-]*(/|\Z)")


def as_path(path: str | os.PathLike[str]) -> Path:
    """Returns a local `Path`, or for `gs://BUCKET/NAME` a `GcsPath` with the same interface."""
    name = os.fspath(path)
    if _GCS_URL.match(name) and ".." not in name.split("/"):
        from c2c_jax.storage.gcs import GcsPath

        return cast(Path, GcsPath(name))
    # `Path("gs://...")` drops a slash, and would create a local directory named `gs:`.
    if name.startswith("gs:/"):
        raise InputError("expected gs://BUCKET/NAME, with a lower-case bucket and no `..`", name)
    if scheme := _SCHEME.match(name):
        raise InputError(f"{scheme[0]} is not supported; use a local path or gs://", name)
    return Path(name)


def is_gcs_path(path: object) -> "TypeGuard[GcsPath]":
    """Tells whether a result of `as_path` is in Cloud Storage, without importing gcsfs."""
    return not isinstance(path, Path | str)


@contextmanager
def translate_errors(path: Path | str, line: int | None = None) -> Iterator[None]:
    """Re-raises parsing and file system errors as an `InputError` at `path` and `line`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if is_gcs_path(path):
            from c2c_jax.storage.gcs import describe_error

            if cause := describe_error(error):
                raise InputError(cause, path, line) from None
        if isinstance(error, OSError):
            raise InputError(error.strerror or str(error), path, line) from None
        if isinstance(error, ValueError):
            raise InputError(str(error), path, line) from None
        raise


def walk(directory: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Yields the same tuples as `os.walk`."""
    if is_gcs_path(directory):
        return cast(Iterator[tuple[Path, list[str], list[str]]], directory.walk())
    return ((Path(parent), directories, names) for parent, directories, names in os.walk(directory))


def list_files(directory: Path) -> Iterable[str]:
    """Returns the relative names of the files and symlinks at any depth in `directory`."""
    if is_gcs_path(directory):
        return directory.list_files()
    entries = (entry for entry in directory.rglob("*") if entry.is_symlink() or not entry.is_dir())
    return (entry.relative_to(directory).as_posix() for entry in entries)


def remove_path(path: Path) -> None:
    """Removes a file or a directory if it exists. A symlink is removed, but not its target."""
    with translate_errors(path):
        if is_gcs_path(path):
            path.remove()
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def paths_overlap(first: Path, second: Path) -> bool:
    """Tells whether the paths are one file, through any links, or one contains the other."""
    if is_gcs_path(first) or is_gcs_path(second):
        is_nested = all(a == b for a, b in zip(first.parts, second.parts, strict=False))
        return is_nested and type(first) is type(second)

    def is_within(inner: Path, outer: Path) -> bool:
        inner, outer = inner.resolve(), outer.resolve()
        return any(
            path == outer or (path.exists() and outer.exists() and path.samefile(outer))
            for path in (inner, *inner.parents)
        )

    return is_within(first, second) or is_within(second, first)


def check_writable(path: Path) -> None:
    """Raises `InputError` if a file cannot be created at `path`."""
    with translate_errors(path):
        if is_gcs_path(path):
            path.check_writable()
        else:
            ancestor = next(parent for parent in path.resolve().parents if parent.exists())
            tempfile.TemporaryFile(dir=ancestor).close()


def check_complete(directory: Path) -> None:
    """Raises `InputError` if a write to a Cloud Storage `directory` was interrupted."""
    if (directory / INCOMPLETE_MARKER).exists():
        raise InputError("is incomplete; run the command that wrote it again", directory)


def open_content(path: Path, content: Content) -> dict[Path, BinaryIO]:
    """Returns a rewound stream for each file of `content`, by its path when written to `path`."""
    if isinstance(content, Mapping):
        return {path / name: open_content(path, content[name])[path] for name in content}
    if isinstance(content, str | bytes):
        return {path: io.BytesIO(content.encode() if isinstance(content, str) else content)}
    content.seek(0)
    return {path: content}


def write_standard_output(content: str | bytes) -> None:
    """Writes `content`, text as UTF-8 whatever the locale, and flushes it."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(error.strerror or str(error), "standard output") from None


def write_atomically(path: Path, content: Content, permission_mask: int = 0o777) -> None:
    """Writes a file or a directory, replacing `path`. User-facing paths need `write_output`.

    Args:
        path: The destination. Missing parent directories are created.
        content: A file's content, or a mapping from relative names to contents.
        permission_mask: The mode bits that the new local files and directories may have.
    """
    with translate_errors(path):
        if is_gcs_path(path):
            path.write_files(open_content(path, content), {})
        else:
            _write_and_rename(path.resolve(), content, permission_mask)


def _write_and_rename(target: Path, content: Content, mask: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # The staging directory has mode 700, so nothing is readable before its mode is set.
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=target.parent) as staging:
        new, old = Path(staging, "new"), Path(staging, "old")
        for path, stream in open_content(new, content).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(stream, file)
        for path in (*new.rglob("*"), new):
            replaced = target / path.relative_to(new)
            mode = (replaced if replaced.exists() else path).stat().st_mode
            path.chmod(mode & (0o7000 | mask))
        try:
            # A rename cannot replace a non-empty directory.
            if new.is_dir() and target.is_dir():
                target.rename(old)
            new.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
