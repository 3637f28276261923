"""Pads packed clusters to a few fixed shapes, chosen to minimize the padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from c2c_jax.distributed.sharding import round_up
from c2c_jax.models.duplication import DecoderPositions
from c2c_jax.models.packing import PADDING, PackedCluster

Shape = tuple[int, int]
"""The number of tokens in a row, and how many of them are targets."""

# The cost of a position's logits relative to its pass through the layers, in GPT-2 small.
_LOGIT_COST = 0.5


def pad_batches(
    batches: Sequence[Sequence[PackedCluster]], count: int, shape: Shape
) -> PackedCluster:
    """Pads `batches` to `count` rows of `shape` each. The padding adds nothing to the loss."""
    tokens, targets = shape
    rows = [row for batch in batches for row in batch]
    is_row = np.arange(count) < np.array([len(batch) for batch in batches])[:, None]

    def pad_field(fields: Sequence[Any], width: int, fill_value: int = 0) -> Any:
        lengths = np.zeros(is_row.shape, int)
        lengths[is_row] = [len(field) for field in fields]
        stacked = np.full((*is_row.shape, width), fill_value, fields[0].dtype)
        stacked[np.arange(width) < lengths[..., None]] = np.concatenate(fields)
        return stacked

    by_field: Any = PackedCluster._make(zip(*rows, strict=True))
    return PackedCluster(
        pad_field(by_field.tokens, tokens),
        pad_field(by_field.positions, tokens),
        pad_field(by_field.ranks, tokens, PADDING),
        pad_field(by_field.next_slots, tokens, int(rows[0].next_slots[-1])),
        pad_field(by_field.target_indices, targets),
        pad_field(by_field.labels, targets),
        DecoderPositions(
            *(pad_field(field, targets) for field in zip(*by_field.decoder_positions, strict=True))
        ),
    )


def choose_shapes(
    rows: Sequence[PackedCluster], max_count: int, tile_size: int = 1
) -> tuple[Shape, ...]:
    """Returns up to `max_count` ascending shapes, in multiples of `tile_size`, for `rows`."""
    ordered = sorted((round_up(len(row.tokens), tile_size), len(row.labels)) for row in rows)
    # For each length, how many rows are no longer and the shape that holds them all.
    candidates: dict[int, tuple[int, Shape]] = {}
    max_targets = 0
    for count, (tokens, targets) in enumerate(ordered, 1):
        max_targets = max(max_targets, targets)
        candidates[tokens] = (count, (tokens, max_targets))

    # The cheapest shapes for the shortest `count` rows. Each pass adds a shape.
    best: dict[int, tuple[float, tuple[Shape, ...]]] = {0: (0, ())}
    for _ in range(max_count):
        best |= {
            count: min(
                (cost + (count - covered) * (shape[0] + _LOGIT_COST * shape[1]), (*shapes, shape))
                for covered, (cost, shapes) in best.items()
                if covered < count
            )
            for count, shape in candidates.values()
        }
    return best[len(rows)][1]
