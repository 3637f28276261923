"""A source cluster and all its targets in one row, for teacher forcing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from c2c_jax.data.templates import ClusterPair
from c2c_jax.models.duplication import DecoderPositions
from c2c_jax.models.vocabulary import TokenLayout, Vocabulary

SOURCE, PADDING = -1, -2


class PackedCluster(NamedTuple):
    """A cluster pair in one row: the source, then each target, then padding."""

    tokens: Int[Array, "*batch tokens"]
    positions: Int[Array, "*batch tokens"]
    """Every target continues from the end of the source, as if it had a row of its own."""
    ranks: Int[Array, "*batch tokens"]
    """A target's rank, `SOURCE` or `PADDING`."""
    next_slots: Int[Array, "*batch tokens"]
    """In a target, the slot token that comes next, or else the end token."""
    target_indices: Int[Array, "*batch targets"]
    """The indices of the target tokens, the only ones that get logits."""
    labels: Int[Array, "*batch targets"]
    decoder_positions: DecoderPositions

    def select(self, token_index: Any, target_index: Any) -> "PackedCluster":
        """Indexes the tokens axis with `token_index`, and the targets axis with `target_index`."""
        return PackedCluster(
            *jax.tree.map(lambda field: field[..., token_index], self[:4]),
            *jax.tree.map(lambda field: field[..., target_index], self[4:]),
        )

    def crop(self, token_count: int, target_count: int) -> "PackedCluster":
        return self.select(slice(token_count), slice(target_count))


def get_next_slots(
    slots: Int[Array, "ranks slots"], tokens: Int[Array, "ranks beams steps"], layout: TokenLayout
) -> Int[Array, "ranks beams steps"]:
    """Returns, for each prefix of `tokens`, the first of `slots` that it has not yet emitted."""
    xp = _get_array_module(slots, tokens)
    emitted_counts = xp.minimum(layout.is_slot(tokens).cumsum(axis=-1), slots.shape[-1] - 1)
    return xp.take_along_axis(slots[:, None], emitted_counts, axis=-1)  # type: ignore[no-any-return]


def pack_targets(
    source: Int[Array, " tokens"],
    source_length: Int[Array, ""] | int,
    slots: Int[Array, "ranks slots"],
    targets: Int[Array, "ranks steps"],
    lengths: Int[Array, " ranks"],
    layout: TokenLayout,
) -> PackedCluster:
    """Packs padded NumPy or JAX arrays, and leaves their padding in the row.

    Args:
        source: The tokens of the source cluster.
        source_length: The length of `source` without padding.
        slots: Each rank's slot tokens, followed by at least one end token.
        targets: Each rank's output tokens.
        lengths: The lengths of `targets` without padding.
        layout: The token ids.
    """
    xp = _get_array_module(source, targets)
    indices, (ranks, steps) = xp.arange(len(source)), xp.indices(targets.shape)
    inputs = xp.where(steps == 0, layout.first_rank + ranks, xp.roll(targets, 1, axis=-1))
    next_slots = get_next_slots(slots, inputs[:, None], layout)
    live = steps < lengths[:, None]
    return PackedCluster(
        tokens=xp.append(source, inputs),
        positions=xp.append(indices, source_length + steps),
        ranks=xp.append(xp.where(indices < source_length, SOURCE, PADDING), ranks),
        next_slots=xp.append(xp.full_like(indices, layout.end), next_slots),
        target_indices=len(source) + xp.arange(targets.size),
        labels=targets.ravel(),
        decoder_positions=DecoderPositions(ranks.ravel(), steps.ravel(), live.ravel()),
    )


def pack_cluster(pair: ClusterPair, vocabulary: Vocabulary) -> PackedCluster:
    """Encodes `pair` with `vocabulary` as one row without padding, on the host."""
    layout = vocabulary.layout
    source: Any = np.array(vocabulary.encode_cluster(pair.sources))
    targets = [vocabulary.encode(target) for target in pair.targets]
    slots = [[token for token in target if token >= layout.first_slot] for target in targets]
    lengths: Any = np.array([len(target) + 1 for target in targets])
    padded = (pad_rows(rows, lengths.max(), layout.end) for rows in (slots, targets))
    row = pack_targets(source, len(source), next(padded), next(padded), lengths, layout)
    live = np.asarray(row.decoder_positions.live)
    row = row.select(np.append(np.ones(len(source), bool), live), live)
    row = row._replace(target_indices=len(source) + np.arange(live.sum()))  # type: ignore[arg-type]
    return jax.tree.map(lambda a: a if a.dtype == bool else a.astype(np.int32), row)  # type: ignore[no-any-return]


def pad_rows(rows: Sequence[Sequence[int]], width: int, fill_value: int = 0) -> Any:
    """Returns `rows` as an int32 matrix of `width` columns, padded with `fill_value`."""
    return np.array([[*row, *[fill_value] * (width - len(row))] for row in rows], np.int32)


def _get_array_module(*arrays: Any) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np
