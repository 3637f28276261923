"""Dropout that uses one random byte per unit, where Flax's uses four."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


def sample_dropout_mask(
    key: PRNGKeyArray, rate: float, shape: tuple[int, ...]
) -> Float[Array, "..."]:
    """Returns a scaled mask of `shape`. `rate` is rounded to a multiple of 1/256."""
    size, threshold = math.prod(shape), min(round(256 * rate), 255)
    # Without the barrier, XLA may recompute the bits for each use of the mask.
    bits = jax.lax.optimization_barrier(jax.random.bits(key, (-(-size // 4),)))
    random_bytes = bits.view(jnp.uint8)[:size].reshape(shape)
    return jnp.where(random_bytes >= threshold, 256 / (256 - threshold), 0.0)
