"""Logit processors: pure functions of `(state, logits)`, for sampling and beam search alike.

Their numbers are pytree leaves, so changing one needs no recompilation.
"""

import jax.numpy as jnp
from flax import struct

from c2c_jax.decoding.search import SearchState
from c2c_jax.decoding.step import get_current_slots
from c2c_jax.decoding.strategies import Logits
from c2c_jax.models.vocabulary import TokenLayout


class Temperature(struct.PyTreeNode):
    """Divides the logits by `value`."""

    value: float

    def __call__(self, state: SearchState, logits: Logits) -> Logits:
        return logits / self.value


class MinP(struct.PyTreeNode):
    """Masks tokens whose probability is less than `ratio` times the highest."""

    ratio: float

    def __call__(self, state: SearchState, logits: Logits) -> Logits:
        threshold = logits.max(axis=-1, keepdims=True) + jnp.log(self.ratio)
        return jnp.where(logits >= threshold, logits, -jnp.inf)


class AllowedTokens(struct.PyTreeNode):
    """Masks the tokens that the request does not allow."""

    def __call__(self, state: SearchState, logits: Logits) -> Logits:
        allowed = state.request.allowed
        padded = jnp.pad(allowed, (0, logits.shape[-1] - len(allowed)))
        return jnp.where(padded, logits, -jnp.inf)


class RequestedSlots(struct.PyTreeNode):
    """Masks every slot token but the next one of the request.

    The end token stays allowed: a model that cannot stop pads its output with unrelated text.
    """

    layout: TokenLayout = struct.field(pytree_node=False)

    def __call__(self, state: SearchState, logits: Logits) -> Logits:
        tokens = jnp.arange(logits.shape[-1])
        is_next = tokens == get_current_slots(state, self.layout)[..., None]
        return jnp.where(self.layout.is_slot(tokens) & ~is_next, -jnp.inf, logits)
