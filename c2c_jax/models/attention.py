"""Masked attention over several sets of keys at once."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from c2c_jax.models.precision import einsum, einsum_float32

# Finite, so that a fully masked row has gradients and not NaNs.
_MASKED = -1e30


class KeyValues(NamedTuple):
    keys: Float[Array, "heads keys head_width"]
    values: Float[Array, "heads keys head_width"]


class Memory(NamedTuple):
    """Keys and values, with their attention mask."""

    key_values: KeyValues
    mask: Bool[Array, "#queries keys"]


def attend(
    queries: Float[Array, "heads queries head_width"],
    memories: Sequence[Memory],
    dropout_mask: Float[Array, "heads queries keys"] | float = 1.0,
) -> Float[Array, "heads queries head_width"]:
    """Attends to all `memories` with one softmax. A fully masked query gets zeros.

    Args:
        queries: Already scaled.
        memories: Never concatenated, so that `vmap` does not copy a shared one. If they have fewer
            heads than `queries`, adjacent query heads share their keys.
        dropout_mask: Multiplies the attention weights. It needs a single memory.
    """
    grouped = queries.reshape(len(memories[0].key_values.keys), -1, *queries.shape[1:])
    scores = [
        jnp.where(mask, einsum_float32("hgqd,hkd->hgqk", grouped.astype(keys.dtype), keys), _MASKED)
        for (keys, _), mask in memories
    ]
    max_score = reduce(
        jnp.maximum, (block_scores.max(axis=-1, keepdims=True) for block_scores in scores)
    )
    max_score = jax.lax.stop_gradient(jnp.maximum(max_score, _MASKED / 2))
    total, result = jnp.zeros_like(max_score), jnp.zeros(grouped.shape)
    for block_scores, memory in zip(scores, memories, strict=True):
        weights = jnp.exp(block_scores - max_score)
        total += weights.sum(axis=-1, keepdims=True)
        weights = (weights.reshape(*queries.shape[:2], -1) * dropout_mask).reshape(weights.shape)
        values = memory.key_values.values
        result += einsum("hgqk,hkd->hgqd", weights.astype(values.dtype), values)
    # Normalizing last saves two passes over the weights, one of them in the gradient.
    return (result / jnp.where(total > 0, total, 1)).astype(queries.dtype).reshape(queries.shape)
