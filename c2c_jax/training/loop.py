"""The resumable training loop, shared by the generator and the tagger."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from tqdm.auto import tqdm

from c2c_jax.errors import InputError
from c2c_jax.training.snapshots import Snapshots

State = TypeVar("State")


def run_training_loop(
    state: State,
    run_updates: Callable[[State, int, int], tuple[State, Mapping[str, float]]],
    chunk_ends: Sequence[int],
    *,
    snapshots: Snapshots,
    snapshot_names: Sequence[str],
    learning_rate_field: str,
    progress_label: str | None = None,
    callback: Callable[[State, int], None] | None = None,
    save_last: bool = False,
) -> State:
    """Runs updates in chunks, starting from the latest snapshot if there is one.

    Args:
        state: The initial state, a pytree of JAX and NumPy arrays whose leading axis is the folds
            or seeds. Its device arrays are donated.
        run_updates: Maps `(state, start, stop)` to the state after the updates in
            `range(start, stop)`, and their mean losses by name.
        chunk_ends: The ascending `stop` of each chunk. The last is the number of updates.
        snapshots: Where and how often the state is saved.
        snapshot_names: One for each index of the leading axis, without its padding.
        learning_rate_field: The config field that the error for a non-finite loss names.
        progress_label: The label of the progress bar. None shows no bar.
        callback: Called with `(state, stop)` after each chunk and before its snapshot, so it may
            update the state's NumPy arrays in place.
        save_last: Whether to save the final state too, if an earlier one was saved.

    Returns:
        The final state.
    """
    total = chunk_ends[-1]
    with snapshots.open_manager(snapshot_names) as manager:
        start, state = manager.restore(state)
        with tqdm(
            total=total,
            initial=start,
            desc=progress_label,
            unit="update",
            disable=not progress_label,
        ) as bar:
            for stop in [end for end in chunk_ends if end > start]:
                state, losses = run_updates(state, start, stop)
                if not all(map(math.isfinite, losses.values())):
                    raise InputError(f"the loss is no longer finite; lower {learning_rate_field}")
                if callback:
                    callback(state, stop)
                bar.set_postfix({name: f"{loss:.2f}" for name, loss in losses.items()}, False)
                bar.update(stop - start)
                manager.maybe_save(stop, state, is_last=save_last and stop == total)
                start = stop
    return state
