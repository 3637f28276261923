"""The output softmax, summarized for the losses.

NLL and DOR need only the normalizer of each softmax and the mean output embedding under it. The
logits, by far the largest array, are therefore read twice and have no gradient.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from c2c_jax.models.precision import einsum_float32

States = Float[Array, "*clusters targets width"]


class Predictions(NamedTuple):
    """The softmax of `states @ head.T` at each target, in float32."""

    states: States
    log_normalizers: Float[Array, "*clusters targets"]
    mean_rows: States
    """The mean row of the head under the softmax, with no gradient through the probabilities."""
    label_rows: States

    def compute_log_likelihood(self) -> Float[Array, "*clusters targets"]:
        return (self.states * self.label_rows).sum(axis=-1) - self.log_normalizers

    def compute_bounded_divergence(self) -> Float[Array, "*clusters targets targets"]:
        """1 - exp(-KL(stop_gradient(p[j]) || p[i])) at [i, j].

        This is the KL divergence while that is small, and never passes 1. Rewarding the divergence
        itself has no optimum: it grows without limit as the siblings' tokens become improbable.
        """
        expected = jnp.einsum(
            "...id,...jd->...ij", self.states, self.mean_rows, precision="highest"
        )
        cross_entropy = self.log_normalizers[..., None] - expected
        entropy = jax.lax.stop_gradient(cross_entropy.diagonal(axis1=-2, axis2=-1))
        return -jnp.expm1(-jnp.maximum(cross_entropy - entropy[..., None, :], 0))


def compute_predictions(
    states: States,
    head: Float[Array, "vocabulary width"],
    output_mask: Bool[Array, " vocabulary"],
    label_rows: States,
) -> Predictions:
    """Summarizes `softmax(states @ head.T)` over the tokens in `output_mask`.

    `label_rows` are the rows of `head` at the labels.
    """
    # Round as the product will, so that a label's logit equals its logit in the softmax.
    precision = jnp.finfo(head.dtype)
    states = jax.lax.reduce_precision(states, precision.nexp, precision.nmant)
    return Predictions(
        states, *_summarize_softmax(states, head, output_mask), label_rows.astype(jnp.float32)
    )


@jax.custom_jvp
def _summarize_softmax(states: States, head: Array, output_mask: Array) -> tuple[Array, States]:
    return _compute_softmax(states, head, output_mask)[:2]


@_summarize_softmax.defjvp
def _summarize_softmax_jvp(inputs: Any, tangents: Any) -> tuple[Any, Any]:
    (states, _, _), (states_dot, head_dot, _) = inputs, tangents
    log_normalizers, mean_rows, weights, totals = _compute_softmax(*inputs)
    mean_rows_dot = (weights @ head_dot).astype(jnp.float32) / totals
    normalizers_dot = (states_dot * mean_rows + states * mean_rows_dot).sum(axis=-1)
    return (log_normalizers, mean_rows), (normalizers_dot, mean_rows_dot)


def _compute_softmax(
    states: States, head: Array, output_mask: Array
) -> tuple[Array, States, Array, Array]:
    logits = jnp.where(
        output_mask, einsum_float32("td,vd->tv", states.astype(head.dtype), head), -jnp.inf
    )
    max_logit = logits.max(axis=-1, keepdims=True)
    weights = jnp.exp(logits - max_logit)
    totals, weights = weights.sum(axis=-1, keepdims=True), weights.astype(head.dtype)
    mean_rows = einsum_float32("tv,vd->td", weights, head) / totals
    return (max_logit + jnp.log(totals))[:, 0], mean_rows, weights, totals
