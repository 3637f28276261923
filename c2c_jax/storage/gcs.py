"""Cloud Storage paths. The import is slow, so `files.as_path` defers it until a `gs://` URL."""

import errno
import glob
import logging
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any, Self

from aiohttp import ClientError
from etils.epath.backend import fsspec_backend  # type: ignore[import-untyped]
from etils.epath.gpath import PosixGPath  # type: ignore[import-untyped]
from gcsfs.retry import ChecksumError, HttpError, NonRetryableError  # type: ignore[import-untyped]
from google.api_core.exceptions import GoogleAPIError
from google.auth.exceptions import GoogleAuthError
from requests import RequestException

from c2c_jax.errors import InputError
from c2c_jax.storage.files import INCOMPLETE_MARKER, TEMPORARY_PREFIX

_REQUEST_ERRORS = (
    ClientError,
    TimeoutError,
    HttpError,
    ChecksumError,
    GoogleAPIError,
    RequestException,
)
_LABEL_KEY = "c2c-label"
_NO_CREDENTIALS = (
    "no valid Google Cloud credentials; run `gcloud auth application-default login`, "
    "or set GOOGLE_APPLICATION_CREDENTIALS"
)


def describe_error(error: Exception) -> str | None:
    """Returns the cause of a failed request, or None for a missing object or another error."""
    if isinstance(error, GoogleAuthError | NonRetryableError) or (
        isinstance(error, HttpError) and error.code == 401
    ):
        return _NO_CREDENTIALS
    if isinstance(error, OSError) and str(error).startswith("Forbidden"):
        reason = str(error).partition("\n")[2]
        return f"Permission denied: {reason}".removesuffix(": ")
    if isinstance(error, ValueError) and "requester pays" in str(error):
        return """is in a requester-pays bucket; set FSSPEC_GCS='{"requester_pays": "PROJECT"}'"""
    # gcsfs raises ValueError for some 400 responses, and an empty ProxyError for a 502.
    is_bad_request = isinstance(error, ValueError) and str(error).startswith("Bad Request")
    if is_bad_request or isinstance(error, _REQUEST_ERRORS):
        return f"the request to Cloud Storage failed: {str(error) or type(error).__name__}"
    return None


@cache
def _get_file_system() -> Any:
    """Returns the gcsfs file system that Orbax uses too."""
    # gcsfs logs the traceback of each error that it then raises.
    log = logging.getLogger("gcsfs")
    log.addFilter(lambda record: not record.exc_info)
    log.addHandler(logging.NullHandler())
    file_system: Any = fsspec_backend.fs("gs://")
    # A cached listing would hide what TensorStore and other processes write.
    file_system.dircache.use_listings_cache = False
    file_system.invalidate_cache()
    return file_system


def _make_os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class GcsPath(PosixGPath):
    """The path type that Orbax accepts, with the `pathlib.Path` semantics that this package needs.

    The base class resolves to a local path, treats denied access as "not a directory", omits
    names from listings, and expands `[` and `*` in a name to delete. Here a failed request raises
    `InputError`, even in `exists`.
    """

    def resolve(self, strict: bool = False) -> Self:
        return self

    def stat(self) -> Any:
        with self._use_file_system() as file_system:
            info = file_system.info(str(self))
        mode = 0o040000 if info["type"] == "directory" else 0o100000
        return os.stat_result((mode, 0, 0, 0, 0, 0, info["size"], 0, 0, 0))

    def exists(self) -> bool:
        return self._get_type() is not None

    def is_dir(self) -> bool:
        return self._get_type() == "directory"

    def is_file(self) -> bool:
        return self._get_type() == "file"

    def iterdir(self) -> Iterator[Self]:
        return (self / name for name in self._list_children())

    def walk(self, **_: Any) -> Iterator[tuple[Self, list[str], list[str]]]:
        """Yields the same tuples as a top-down `os.walk`."""
        children = self._list_children()
        directories = [name for name, kind in children.items() if kind == "directory"]
        yield self, directories, [name for name, kind in children.items() if kind == "file"]
        for name in directories:
            yield from (self / name).walk()

    def glob(self, pattern: str) -> Iterator[Self]:
        with self._use_file_system() as file_system:
            matches = file_system.glob(f"{glob.escape(str(self))}/{pattern}")
        return (type(self)(f"gs://{name}") for name in matches)

    def open(self, mode: str = "r", *, encoding: str | None = None, **options: Any) -> IO[Any]:
        if "b" not in mode:
            options["encoding"] = encoding or "utf-8"
        with self._use_file_system() as file_system:
            return file_system.open(str(self), mode, **options)

    def read_bytes(self) -> bytes:
        with self._use_file_system() as file_system:
            return file_system.cat_file(str(self))

    def list_files(self) -> list[str]:
        """Returns the relative names of the files at any depth in this directory."""
        return [name for name in self._list_objects() if name and not name.endswith("/")]

    def remove(self) -> None:
        """Removes this file or directory, if it exists."""
        with self._use_file_system() as file_system:
            if self.is_file():
                file_system.rm_file(str(self))
            elif self.is_dir():
                self._delete_objects(self._list_objects())
                # In a hierarchical bucket, directories outlive their objects.
                if not self._is_bucket and self.is_dir() and not self._list_objects():
                    directories = file_system.find(str(self), withdirs=True)
                    for name in sorted({self._prefix[:-1], *directories}, reverse=True):
                        with suppress(FileNotFoundError):
                            file_system.rmdir(name)

    def check_writable(self) -> None:
        """Creates and deletes an empty object beside this path."""
        directory = self if self._is_bucket else self.parent
        probe = f"{directory}/{TEMPORARY_PREFIX}{uuid.uuid4().hex[:8]}"
        self._put_object(probe, b"")
        with self._use_file_system() as file_system:
            file_system.rm_file(probe)

    def write_files(self, contents: Mapping[Any, IO[bytes]], labels: Mapping[Any, str]) -> None:
        """Replaces this file, atomically, or this directory.

        No request replaces a directory, so a marker object exists until all its files are written.

        Args:
            contents: The streams by path: this path alone, or paths inside it.
            labels: The labels by path, as in `upload`.
        """
        if self in contents:
            if self.is_dir():
                raise _make_os_error(errno.EISDIR)
            self.upload(contents[self].read(), labels.get(self, ""))
            return
        if self.is_file():
            raise _make_os_error(errno.ENOTDIR)
        names = self.list_files()
        stale_names = [n for n in names if self / n not in contents and n != INCOMPLETE_MARKER]
        self._put_object(f"{self}/{INCOMPLETE_MARKER}", b"")
        for path, stream in contents.items():
            path.upload(stream.read(), labels.get(path, ""))
        self._delete_objects([*stale_names, INCOMPLETE_MARKER])

    def upload(self, data: bytes, label: str, generation: int | None = None) -> None:
        """Writes this object.

        Args:
            data: The content.
            label: A string for its metadata, which `read_label` returns.
            generation: If given, the write raises `OSError` unless the object has this
                generation. 0 requires that it does not exist.
        """
        self._put_object(
            str(self), data, metadata={_LABEL_KEY: label}, if_generation_match=generation
        )

    def read_label(self) -> tuple[str | None, int]:
        """Returns this object's label and generation, or `(None, 0)` if it does not exist."""
        info = self._get_info()
        return info.get("metadata", {}).get(_LABEL_KEY), int(info.get("generation") or 0)

    def delete_generation(self, generation: int) -> None:
        """Deletes this object, or raises `OSError` if it does not have `generation`."""
        with self._use_file_system() as file_system:
            bucket, key, _ = file_system.split_path(str(self))
            file_system.call("DELETE", "b/{}/o/{}", bucket, key, ifGenerationMatch=generation)

    def _put_object(self, url: str, data: bytes, **options: Any) -> None:
        with self._use_file_system() as file_system:
            try:
                file_system.pipe_file(url, data, **options)
            except FileNotFoundError:
                raise InputError("No such bucket", str(self)) from None

    def _delete_objects(self, names: list[str]) -> None:
        with self._use_file_system() as file_system:
            for name in names:
                with suppress(FileNotFoundError):
                    file_system.rm_file(f"{self}/{name}")

    def _get_info(self) -> dict[str, Any]:
        with self._use_file_system() as file_system, suppress(FileNotFoundError):
            return file_system.info(str(self))
        return {}

    def _get_type(self) -> str | None:
        return self._get_info().get("type")

    def _list_children(self) -> dict[str, str]:
        with self._use_file_system() as file_system:
            entries = file_system.ls(str(self), detail=True)
        types = {entry["name"][len(self._prefix) :].strip("/"): entry["type"] for entry in entries}
        # Some tools mark a directory with an empty object, which is listed as the directory itself.
        return {name: kind for name, kind in types.items() if name not in ("", ".", "..")}

    def _list_objects(self) -> list[str]:
        """Returns strings, since a path would drop doubled and trailing slashes from a name."""
        with self._use_file_system() as file_system, suppress(FileNotFoundError):
            names = file_system.find(str(self))
            return [n.removeprefix(self._prefix) for n in names if n.startswith(self._prefix)]
        return []

    @property
    def _is_bucket(self) -> bool:
        return len(self.parts) == 3

    @property
    def _prefix(self) -> str:
        return f"{str(self).removeprefix('gs://')}/"

    @contextmanager
    def _use_file_system(self) -> Iterator[Any]:
        """Yields the file system, and translates its errors."""
        try:
            yield _get_file_system()
        except FileNotFoundError:
            raise _make_os_error(errno.ENOENT) from None  # The original message is only a URL.
        except Exception as error:
            if cause := describe_error(error):
                raise InputError(cause, str(self)) from None
            raise
