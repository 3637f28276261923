"""Negative log-likelihood and diverse-oriented regularization (DOR)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from c2c_jax.models.duplication import DecoderPositions, make_sibling_mask
from c2c_jax.models.output_layer import Predictions


class Losses(NamedTuple):
    nll: Float[Array, ""]
    """Nats per target token."""
    divergence: Float[Array, ""]
    """Between siblings at one step, from 0 to 1."""

    def compute_total(self, dor_weight: float) -> Float[Array, ""]:
        return self.nll - dor_weight * self.divergence


def compute_cluster_losses(predictions: Predictions, positions: DecoderPositions) -> Losses:
    """Averages `predictions` over the live `positions`, excluding padding and absent ranks."""
    same_step = positions.steps[:, :, None] == positions.steps[:, None, :]
    pairs = jax.vmap(make_sibling_mask)(positions, positions) & same_step
    nll = _masked_mean(-predictions.compute_log_likelihood(), positions.live)
    return Losses(nll, _masked_mean(predictions.compute_bounded_divergence(), pairs))


def _masked_mean(values: Array, mask: Array) -> Float[Array, ""]:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)
