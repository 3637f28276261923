"""Packs sequences of many lengths end to end into rows, so that little padding is computed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

Lengths = Int[np.ndarray, " sequences"]
BatchIndices = Int[np.ndarray, "batches sequences"]

PADDING = -1
# This many batches are drawn together, so that each gets both long and short sequences.
_BATCHES_PER_GROUP = 16
# The overhead of one step of a recurrence, in rows.
_STEP_COST = 4
_INFERENCE_BATCH_SIZE = 256
# How many of the next sequences may fill the end of a fixed-length row.
_LOOKAHEAD = 16


class Rows(NamedTuple):
    """A network's input."""

    ids: Int[Array, "*batch rows steps"]
    starts: Bool[Array, "*batch rows steps"]
    """True at the first step of each sequence, and at all padding."""

    def make_sequence_mask(self) -> Bool[Array, "*batch rows steps steps"]:
        """Returns whether two steps of a row belong to the same sequence."""
        sequence_ids = jnp.cumsum(self.starts, axis=-1)
        return sequence_ids[..., :, None] == sequence_ids[..., None, :]


class Layout(NamedTuple):
    """Which item of the concatenated sequences each step of each row holds."""

    indices: Int[np.ndarray, "*batch rows steps"]
    """`PADDING` where there is none. As an index, it selects an item appended for padding."""
    starts: Bool[np.ndarray, "*batch rows steps"]

    def gather(self, items: Any, padding: int) -> Int[np.ndarray, "*batch rows steps"]:
        return np.append(items, padding).astype(np.int32)[self.indices]

    def unpack(self, outputs: Any) -> Float[np.ndarray, "items features"]:
        """The inverse of `gather`, for outputs that have a last axis of features."""
        is_item = self.indices != PADDING
        return np.asarray(outputs)[is_item][self.indices[is_item].argsort()]

    def reshape_batches(self, *batch_shape: int) -> "Layout":
        """Reshapes the first axis."""
        return Layout(*(field.reshape(*batch_shape, *field.shape[1:]) for field in self))


def concatenate(sequences: Iterable[Sequence[int]]) -> Int[np.ndarray, " items"]:
    return np.fromiter(chain.from_iterable(sequences), np.int32)


def find_offsets(lengths: Lengths) -> Lengths:
    """Returns the index at which each sequence starts in their concatenation."""
    return lengths.cumsum() - lengths


def find_positions(lengths: Lengths) -> Int[np.ndarray, " items"]:
    """Returns the index of each item of the concatenation within its own sequence."""
    return np.arange(lengths.sum()) - np.repeat(find_offsets(lengths), lengths)


def average_sequences(
    items: Float[np.ndarray, "items features"], lengths: Lengths
) -> Float[np.ndarray, "sequences features"]:
    return np.add.reduceat(items, find_offsets(lengths)) / lengths[:, None].astype(items.dtype)


def make_empty_row(row_length: int) -> Layout:
    return Layout(np.full(row_length, PADDING, np.int32), np.ones(row_length, bool))


def fill_rows(order: Iterable[int], lengths: Lengths, row_length: int) -> Iterator[Layout]:
    """Yields rows of one length, which take the sequences in approximately the given `order`."""
    order, offsets, sizes = iter(order), find_offsets(lengths).tolist(), lengths.tolist()
    pending: list[int] = []
    while pending := [*pending, *islice(order, _LOOKAHEAD + row_length // 4 - len(pending))]:
        row = make_empty_row(row_length)
        start, skipped = 0, []
        for sequence in pending:
            if (stop := start + sizes[sequence]) > row_length:
                skipped.append(sequence)
                continue
            row.indices[start:stop] = np.arange(sizes[sequence]) + offsets[sequence]
            row.starts[start + 1 : stop] = False
            start = stop
        pending = skipped
        yield row


def stack_layouts(layouts: Iterable[Layout]) -> Layout:
    return Layout(*map(np.stack, zip(*layouts, strict=True)))


def sample_balanced_batches(
    lengths: Lengths, batch_count: int, batch_size: int, rng: np.random.Generator
) -> BatchIndices:
    """Cuts shuffled epochs into batches of approximately equal total length."""
    group_count = -(-batch_count // _BATCHES_PER_GROUP)
    sample_count = group_count * _BATCHES_PER_GROUP * batch_size
    epochs = [rng.permutation(len(lengths)) for _ in range(-(-sample_count // len(lengths)))]
    groups = np.concatenate(epochs)[:sample_count].reshape(group_count, -1)
    by_length = np.take_along_axis(groups, lengths[groups].argsort(kind="stable"), axis=-1)
    shuffled = rng.permuted(by_length.reshape(group_count, batch_size, -1), axis=-1)
    return shuffled.transpose(0, 2, 1).reshape(-1, batch_size)[:batch_count]


def pack_batches(batches: BatchIndices, lengths: Lengths, option_count: int = 3) -> Layout:
    """Packs each batch into the rows that a recurrence computes fastest.

    Args:
        batches: Indices of `lengths`, or `PADDING`.
        lengths: Of each sequence.
        option_count: How many row counts to compare.
    """
    padded = np.append(lengths, 0)
    batches = np.take_along_axis(batches, (-padded[batches]).argsort(kind="stable"), axis=-1)
    sizes = padded[batches]
    # Fewer rows would be longer, and more cannot be shorter than the longest sequence.
    min_rows = max(1, sizes.sum(axis=1).max() // padded.max())
    row_count, (rows, offsets) = min(
        ((count, _assign_rows(sizes, count)) for count in range(min_rows, min_rows + option_count)),
        key=lambda option: (option[0] + _STEP_COST) * (option[1][1] + sizes).max(),
    )
    positions = find_positions(sizes.ravel())
    batch, row, offset, first_index = (
        np.repeat(field.ravel(), sizes.ravel())
        for field in (np.indices(batches.shape)[0], rows, offsets, find_offsets(padded)[batches])
    )
    indices = np.full((len(batches), row_count, (offset + positions).max() + 1), PADDING, np.int32)
    starts = np.ones(indices.shape, bool)
    indices[batch, row, offset + positions] = first_index + positions
    starts[batch, row, offset + positions] = positions == 0
    return Layout(indices, starts)


def pack_for_inference(lengths: Lengths) -> Layout:
    """Packs each sequence once, into one of a few shapes so that tagging seldom compiles."""
    batch_count = -(-len(lengths) // _INFERENCE_BATCH_SIZE)
    order = np.arange(-(-len(lengths) // batch_count) * batch_count).reshape(-1, batch_count).T
    # These rows run only once, so comparing row counts would take longer than it saves.
    indices, starts = pack_batches(np.where(order < len(lengths), order, PADDING), lengths, 1)
    pad_widths = [(0, 0), (0, -indices.shape[1] % 2), (0, -indices.shape[2] % 2)]
    return Layout(
        np.pad(indices, pad_widths, constant_values=PADDING),
        np.pad(starts, pad_widths, constant_values=True),
    )


def _assign_rows(sizes: BatchIndices, row_count: int) -> tuple[BatchIndices, BatchIndices]:
    """Returns each sequence's row and offset, if each in turn goes to the shortest row."""
    row_lengths, batches = np.zeros((len(sizes), row_count), int), np.arange(len(sizes))
    rows, offsets = np.empty_like(sizes), np.empty_like(sizes)
    for column in range(sizes.shape[1]):
        rows[:, column] = shortest = row_lengths.argmin(axis=1)
        offsets[:, column] = row_lengths[batches, shortest]
        row_lengths[batches, shortest] += sizes[:, column]
    return rows, offsets
