"""Indexing whose gradient is a matrix product.

A deterministic scatter-add is slow on a GPU: three of them took a third of a training step.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def gather_rows(
    table: Float[Array, "rows width"],
    ids: Int[Array, "*shape"],
    used_ids: Int[Array, " used"] | None = None,
) -> Float[Array, "*shape width"]:
    """Returns `table[ids]`. `used_ids`, a sorted superset of `ids`, makes the gradient cheaper."""
    table = jnp.asarray(table)
    if used_ids is not None:
        table = table.at[used_ids].get(unique_indices=True, indices_are_sorted=True)
        ids = (ids[..., None] == used_ids).argmax(axis=-1)
    return _gather(table, ids)


@jax.custom_jvp
def _gather(table: Array, ids: Array) -> Array:
    return table[ids]


@_gather.defjvp
def _gather_jvp(inputs: Any, tangents: Any) -> tuple[Array, Array]:
    table, ids = inputs
    return table[ids], jax.nn.one_hot(ids, len(table), dtype=table.dtype) @ tangents[0]
