"""The Cluster2Cluster decoding step. `model` is bound to its parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from c2c_jax.decoding.cache import (
    DecoderCache,
    extend_cache,
    init_cache,
    make_ancestor_mask,
    prefill,
)
from c2c_jax.decoding.requests import Request
from c2c_jax.decoding.search import SearchState, is_active
from c2c_jax.decoding.strategies import Logits
from c2c_jax.models.attention import KeyValues
from c2c_jax.models.cluster2cluster import Cluster2Cluster
from c2c_jax.models.duplication import DecoderPositions
from c2c_jax.models.packing import get_next_slots
from c2c_jax.models.vocabulary import TokenLayout


class ClusterCache(NamedTuple):
    decoders: DecoderCache
    siblings: KeyValues
    """[ranks, steps, beams, width], for duplication-aware attention."""


def get_current_slots(state: SearchState, layout: TokenLayout) -> Int[Array, "ranks beams"]:
    """Returns the next requested slot token of each hypothesis in `state`, or the end token."""
    return get_next_slots(state.request.slots, state.tokens, layout)[..., -1]


def encode_source(model: Cluster2Cluster, request: Request, beams: int, steps: int) -> ClusterCache:
    """Prefills the source of `request`, and allocates the cache for `steps` steps of `beams`."""
    ranks = len(request.limits)
    _, source = prefill(model.backbone, request.source, length=request.source_length)
    siblings = jnp.zeros((ranks, steps, beams, model.architecture.width), source[0].keys.dtype)
    cache = init_cache(source, ranks, steps * beams)
    return ClusterCache(cache, KeyValues(siblings, siblings))


def decode_step(
    model: Cluster2Cluster, state: SearchState, cache: ClusterCache, daa_weight: Array | float
) -> tuple[Logits, ClusterCache]:
    """Advances every rank by one token: a `search.StepFunction`, once `daa_weight` is bound."""
    active = is_active(state, state.request.limits)
    hidden, decoders = extend_cache(
        model.backbone,
        state,
        cache.decoders,
        state.request.source_length,
        first_tokens=model.layout.first_rank + jnp.arange(len(state.tokens))[:, None],
        offsets=model.embed_cues(get_current_slots(state, model.layout)),
        active=active,
    )
    siblings = jax.tree.map(
        lambda old, new: jax.lax.dynamic_update_index_in_dim(old, new, state.step, 1),
        cache.siblings,
        model.duplication.project_key_values(hidden),
    )
    sibling_context = _attend_to_siblings(model, hidden, state, siblings)
    logits = model.compute_logits(hidden - daa_weight * sibling_context, active)
    return logits, ClusterCache(decoders, siblings)


def _attend_to_siblings(
    model: Cluster2Cluster,
    hidden: Float[Array, "ranks beams width"],
    state: SearchState,
    siblings: KeyValues,
) -> Float[Array, "ranks beams width"]:
    """Every hypothesis attends to the best hypothesis of each other rank."""
    ranks, beams, steps = state.tokens.shape
    key_ranks, key_steps, _ = jnp.indices((ranks, steps, beams))
    live_steps = jnp.minimum(state.lengths[:, 0] + ~state.finished[:, 0], state.request.limits)
    live = make_ancestor_mask(state)[:, 0] & (key_steps < live_steps[:, None, None])
    query_ranks = jnp.repeat(jnp.arange(ranks), beams)
    sibling_context = model.duplication(
        hidden.reshape(ranks * beams, -1),
        DecoderPositions(
            query_ranks, jnp.full_like(query_ranks, state.step), jnp.ones_like(query_ranks, bool)
        ),
        jax.tree.map(lambda states: states.reshape(live.size, -1), siblings),
        DecoderPositions(key_ranks.ravel(), key_steps.ravel(), live.ravel()),
    )
    return sibling_context.reshape(hidden.shape)
