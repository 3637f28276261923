"""Strategies: how search chooses the next tokens from their scores."""

import math
from typing import Protocol

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

Logits = Float[Array, "ranks beams vocabulary"]

_BLOCK_SIZE = 64


class Strategy(Protocol):
    """A pytree that selects `beams` hypotheses for each rank at each step."""

    @property
    def beams(self) -> int: ...

    def extend(
        self, scores: Logits, key: PRNGKeyArray
    ) -> tuple[Int[Array, "ranks beams"], Int[Array, "ranks beams"]]:
        """Given the `scores` of all continuations, returns each new beam's parent and token."""

    def merit(self, scores: Array, lengths: Array | int) -> Array:
        """Ranks finished hypotheses by `scores`. It must not decrease as `lengths` grow."""


class Sampling(struct.PyTreeNode):
    """Ancestral sampling."""

    @property
    def beams(self) -> int:
        return 1

    def extend(self, scores: Logits, key: PRNGKeyArray) -> tuple[Array, Array]:
        blocks = _split_into_blocks(scores, scores.shape[-1])
        first_key, second_key = jax.random.split(key)
        best = scores.max(axis=-1, keepdims=True)
        block = _sample_index(jnp.exp(blocks - best[..., None]).sum(axis=-1), first_key)
        block_scores = jnp.take_along_axis(blocks, block[..., None, None], axis=-2)[..., 0, :]
        tokens = block * blocks.shape[-1] + _sample_index(jnp.exp(block_scores - best), second_key)
        return jnp.zeros_like(tokens), tokens

    def merit(self, scores: Array, lengths: Array | int) -> Array:
        return scores


class BeamSearch(struct.PyTreeNode):
    """Finished hypotheses stay in the beam until outscored, so one beam is greedy decoding."""

    beams: int = struct.field(pytree_node=False)
    length_penalty: float = 1.0

    def extend(self, scores: Logits, key: PRNGKeyArray) -> tuple[Array, Array]:
        blocks = _split_into_blocks(scores.reshape(len(scores), -1), scores.shape[-1])
        _, top_blocks = jax.lax.top_k(blocks.max(axis=-1), self.beams)
        block_scores = jnp.take_along_axis(blocks, top_blocks[..., None], axis=1)
        _, best = jax.lax.top_k(block_scores.reshape(len(scores), -1), self.beams)
        block, offset = jnp.divmod(best, blocks.shape[-1])
        best = jnp.take_along_axis(top_blocks, block, axis=1) * blocks.shape[-1] + offset
        return jnp.divmod(best, scores.shape[-1])

    def merit(self, scores: Array, lengths: Array | int) -> Array:
        return scores / jnp.maximum(lengths, 1) ** self.length_penalty


def _split_into_blocks(scores: Array, vocabulary: int) -> Float[Array, "*rows blocks block"]:
    """Choosing a block and then a token in it avoids a sort or cumsum over the vocabulary."""
    return scores.reshape(*scores.shape[:-1], -1, math.gcd(vocabulary, _BLOCK_SIZE))


def compute_log_normalizer(logits: Logits) -> Float[Array, "ranks beams"]:
    """The `logsumexp` of `logits`, which is faster in blocks. A fully masked row gives 0."""
    best = logits.max(axis=-1)
    blocks = _split_into_blocks(logits, logits.shape[-1]) - best[..., None, None]
    total = jax.lax.optimization_barrier(jnp.exp(blocks).sum(axis=-1)).sum(axis=-1)
    return jnp.where(best > -jnp.inf, best + jnp.log(total), 0)


def _sample_index(weights: Float[Array, "*rows choices"], key: PRNGKeyArray) -> Int[Array, "*rows"]:
    """Inverse CDF sampling needs one random number per row; Gumbel noise needs one per choice."""
    cumulative = jnp.cumsum(weights, axis=-1)
    threshold = jax.random.uniform(key, (*weights.shape[:-1], 1)) * cumulative[..., -1:]
    # Rounding in a parallel sum must not select a choice of weight 0.
    reached = (cumulative >= threshold) & (weights > 0)
    return jnp.where(reached.any(axis=-1), reached.argmax(axis=-1), weights.argmax(axis=-1))
