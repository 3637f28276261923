"""Exclusive locks on a directory, which a killed process does not keep."""

import logging
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import filelock

from c2c_jax.errors import InputError
from c2c_jax.storage import files

if TYPE_CHECKING:
    from c2c_jax.storage.gcs import GcsPath

LOCK_NAME = f"{files.TEMPORARY_PREFIX}lock"
LEASE_SECONDS = 60.0
"""A lease expires when its holder has not renewed it for this long."""

_RENEWALS_PER_LEASE = 6
_log = logging.getLogger(__name__)


class Lock(Protocol):
    def acquire(self) -> bool:
        """Returns whether the lock was acquired, which is false if another job holds it."""

    def check_held(self) -> None:
        """Raises `InputError` if another job has taken the lock over."""

    def release(self) -> None: ...


def make_lock(directory: Path) -> Lock:
    """Returns a lock on `directory`, not yet acquired."""
    path = directory / LOCK_NAME
    return _Lease(path) if files.is_gcs_path(path) else _FileLock(path)


class _FileLock:
    """A `flock`, which the kernel releases when the process ends."""

    def __init__(self, path: Path):
        self._path, self._lock = path, filelock.FileLock(path)

    def acquire(self) -> bool:
        with files.translate_errors(self._path), suppress(filelock.Timeout):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        return self._lock.is_locked

    def check_held(self) -> None:
        pass

    def release(self) -> None:
        self._lock.release()


class _Lease:
    """A Cloud Storage object that its holder rewrites periodically.

    Every write is conditional on the object's generation, so only one job wins a race. Expiry is
    measured by watching the generation, so the hosts' clocks need not agree.
    """

    def __init__(self, path: "GcsPath"):
        self._path, self._owner = path, uuid.uuid4().hex
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew_until_released, daemon=True)

    def acquire(self) -> bool:
        _, generation = self._path.read_label()
        deadline = time.monotonic() + LEASE_SECONDS
        if generation:
            _log.warning("Waiting up to %.0f s for %s to expire.", LEASE_SECONDS, self._path)
        while generation and time.monotonic() < deadline:
            time.sleep(LEASE_SECONDS / _RENEWALS_PER_LEASE / 4)
            _, latest_generation = self._path.read_label()
            if latest_generation not in (0, generation):
                return False
            generation = latest_generation
        with suppress(OSError):  # Another job wrote first.
            self._path.upload(b"", self._owner, generation)
        if is_acquired := bool(self._get_own_generation()):
            self._renewer.start()
        return is_acquired

    def check_held(self) -> None:
        if not self._get_own_generation():
            raise InputError("the lock expired, and another job took it over", self._path.parent)

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(InputError, OSError):  # The lease then expires.
            if generation := self._get_own_generation():
                self._path.delete_generation(generation)

    def _renew_until_released(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            with suppress(InputError, OSError):  # The next renewal may succeed.
                if generation := self._get_own_generation():
                    self._path.upload(b"", self._owner, generation)

    def _get_own_generation(self) -> int:
        owner, generation = self._path.read_label()
        return generation if owner == self._owner else 0
