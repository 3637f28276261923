"""Periodic checkpoints of a long loop, from which a killed job resumes."""

import hashlib
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from c2c_jax.distributed import hosts
from c2c_jax.distributed.sharding import pad_batch, put_sharded, to_host
from c2c_jax.storage import files
from c2c_jax.training import checkpoints

# The interval between saves is at least this multiple of the duration of the last save.
_MIN_WORK_PER_SAVE = 10


class CheckpointManager:
    """Saves and restores one loop's state: a pytree with one leading index for each directory.

    The indices are folds or seeds. They are stored separately, so that a job on another number of
    devices can regroup them.
    """

    def __init__(self, directories: Sequence[Path], seconds: float):
        self.signal = 0
        self._directories, self._interval_seconds = directories, seconds
        self._next_save_time: float | None = None
        self._has_saved = False

    def restore(self, initial: Any) -> tuple[int, Any]:
        """Returns the last step that all directories hold and its state, or `(0, initial)`.

        Each restored array is padded and sharded like its counterpart in `initial`, whose device
        arrays are deleted to free their memory.
        """
        steps = [set(_list_steps(directory)) for directory in self._directories]
        step = max(set.intersection(*steps), default=0) if steps else 0
        if not step:
            return 0, initial
        shapes = {
            _get_leaf_name(p): leaf.shape[1:] for p, leaf in jax.tree.leaves_with_path(initial)
        }
        parts = [checkpoints.load(directory / str(step), shapes) for directory in self._directories]

        def restore_leaf(path: Any, leaf: Any) -> Any:
            array = pad_batch(
                np.stack([part.pop(_get_leaf_name(path)) for part in parts]), len(leaf)
            )
            if not isinstance(leaf, jax.Array):
                return array
            leaf.delete()
            return put_sharded(array, leaf.sharding)

        return step, jax.tree.map_with_path(restore_leaf, initial)

    def maybe_save(self, step: int, state: Any, is_last: bool = False) -> None:
        """Saves `state` at `step` if a save is due, or if a signal is pending, which ends the loop.

        With `is_last`, it is also saved if any earlier step was, so that only short loops rerun.
        """
        if not self._directories:
            return
        # The clock starts after the first step, which includes compiling.
        self._next_save_time = self._next_save_time or time.monotonic() + self._interval_seconds
        is_due = time.monotonic() >= self._next_save_time or (is_last and self._has_saved)
        is_due, self.signal = hosts.all_gather([is_due, self.signal]).max(axis=0).tolist()
        if is_due or self.signal:
            started = time.monotonic()
            self._save(step, state)
            now = time.monotonic()
            interval = max(self._interval_seconds, _MIN_WORK_PER_SAVE * (now - started))
            self._next_save_time = now + (interval if self._interval_seconds else 0)
        if self.signal:
            raise _StopRequested

    def _save(self, step: int, state: Any) -> None:
        leaves = jax.tree.leaves_with_path(to_host(state))
        for index, directory in enumerate(self._directories):
            part = {_get_leaf_name(path): leaf[index, ...] for path, leaf in leaves}
            checkpoints.save(directory / str(step), part)
        hosts.run_on_leader(_remove_steps, self._directories, str(step))
        self._has_saved = True


@dataclass(frozen=True)
class Snapshots:
    directory: Path | None = None
    """None disables snapshots."""
    seconds: float = 0.0
    """The minimum interval between saves."""

    @contextmanager
    def open_manager(self, names: Sequence[str]) -> Iterator[CheckpointManager]:
        """Manages the snapshots `names`, deferring a SIGTERM or SIGINT until its `maybe_save`."""
        hosts.check_same(names)
        manager = CheckpointManager(
            [self.directory / name for name in names] if self.directory else [], self.seconds
        )
        can_defer = self.directory and threading.current_thread() is threading.main_thread()
        handlers = {
            number: handler
            for number in (signal.SIGINT, signal.SIGTERM)
            if can_defer and (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None)
        }

        def defer_signal(number: int, _: Any) -> None:
            manager.signal = number
            signal.signal(number, handlers[signal.Signals(number)])

        for number in handlers:
            signal.signal(number, defer_signal)
        try:
            yield manager
        except _StopRequested:
            pass
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if manager.signal:
            signal.raise_signal(manager.signal)
            raise SystemExit(128 + manager.signal)  # The original handler has returned.

    def discard(self, names: Sequence[str] | None = None) -> None:
        """Removes the snapshots `names`, or by default all of them."""
        if self.directory:
            hosts.run_on_leader(_discard, self.directory, names)


def make_snapshot_name(kind: str, *settings: Any) -> str:
    """Returns `kind` with a hash of `settings`, which must determine the loop's result."""
    return f"{kind}-{hashlib.sha256(repr(settings).encode()).hexdigest()[:16]}"


class _StopRequested(Exception):
    pass


def _get_leaf_name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _list_children(directory: Path) -> list[Path]:
    with files.translate_errors(directory):
        return list(directory.iterdir()) if directory.is_dir() else []


def _list_steps(directory: Path) -> list[int]:
    found = _list_children(directory)
    return [int(path.name) for path in found if path.name.isdecimal() and checkpoints.exists(path)]


def _remove_steps(directories: Sequence[Path], kept_step: str | None) -> None:
    for path in (path for directory in directories for path in _list_children(directory)):
        if path.name != kept_step and path.is_dir():
            checkpoints.remove(path)


def _discard(directory: Path, names: Sequence[str] | None) -> None:
    directories = (
        _list_children(directory) if names is None else [directory / name for name in names]
    )
    _remove_steps(directories, None)
    for path in [directory] if names is None else directories:
        files.remove_path(path)
