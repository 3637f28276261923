"""Sampling and beam search for groups of sequences that advance in lockstep.

Search depends on no model, only on a `StepFunction` and its cache. Every function but `search`
is written for one cluster.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from c2c_jax.decoding.strategies import Logits, Strategy, compute_log_normalizer


class SearchState(NamedTuple):
    """A cluster's hypotheses, each rank's best first. Sampling has one beam."""

    step: Int[Array, ""]
    tokens: Int[Array, "ranks beams steps"]
    """The tokens emitted before `step`, padded with the end token."""
    lengths: Int[Array, "ranks beams"]
    """Tokens emitted, the end token included."""
    finished: Bool[Array, "ranks beams"]
    scores: Float[Array, "ranks beams"]
    """Log probability after the logit processors; minus infinity for an empty beam."""
    log_probs: Float[Array, "ranks beams steps"]
    """Each token's log probability before the logit processors."""
    ancestors: Int[Array, "ranks beams steps"]
    """The beam that held this hypothesis at each step. Caches follow it and are never reordered."""
    request: Any
    """Any pytree about the cluster, for the step function and the processors."""


class Sequences(NamedTuple):
    """The best hypothesis of each rank, or with a beams axis all of them. See `SearchState`."""

    tokens: Int[Array, "*clusters ranks steps"]
    lengths: Int[Array, "*clusters ranks"]
    finished: Bool[Array, "*clusters ranks"]
    scores: Float[Array, "*clusters ranks"]
    log_probs: Float[Array, "*clusters ranks steps"]


StepFunction = Callable[[SearchState, Any], tuple[Logits, Any]]
LogitProcessor = Callable[[SearchState, Logits], Logits]


# `vmap` axes. Clusters share the step, so that caches are updated in place without a scatter.
STATE_AXES = SearchState(None, *[0] * (len(SearchState._fields) - 1))  # type: ignore[arg-type]


def search(
    step_function: StepFunction,
    caches: Any,
    requests: Any,
    keys: PRNGKeyArray,
    limits: Int[Array, "clusters ranks"],
    *,
    strategy: Strategy,
    processors: Sequence[LogitProcessor] = (),
    steps: int,
    end_token: int,
    all_beams: bool = False,
) -> Sequences:
    """Decodes a batch of clusters. A cluster's result does not depend on the others.

    Args:
        step_function: Maps a cluster's state and cache to its logits and its next cache.
        caches: The initial cache of each cluster.
        requests: The `SearchState.request` of each cluster.
        keys: A random key for each cluster.
        limits: The maximum number of tokens of each rank.
        strategy: Chooses the next tokens.
        processors: Applied to the logits, in order.
        steps: The length of the output arrays, which caps `limits`.
        end_token: The token that finishes a hypothesis.
        all_beams: Whether to finish and return every beam, best first, and not only the best.
    """
    limits = jnp.minimum(limits, steps)

    def extend(state: SearchState, logits: Logits, key: Array, limit: Array) -> SearchState:
        key = jax.random.fold_in(key, state.step)
        return extend_state(
            state, logits, limit, lambda scores: strategy.extend(scores, key), processors, end_token
        )

    def advance(carry: tuple[SearchState, Any]) -> tuple[SearchState, Any]:
        state, caches = carry
        logits, caches = jax.vmap(step_function, (STATE_AXES, 0))(state, caches)
        return _map_clusters(extend, state, logits, keys, limits), caches

    def init(request: Any, limit: Array) -> SearchState:
        return init_state(request, len(limit), strategy.beams, steps, end_token)

    def can_improve(carry: tuple[SearchState, Any]) -> Array:
        state, _ = carry
        best = -jnp.inf if all_beams else _get_merits(state, strategy).max(axis=-1, keepdims=True)
        # Scores only decrease, so the current score at the maximum length is an upper bound.
        upper_bound = strategy.merit(state.scores, limits[..., None])
        return (is_active(state, limits) & (upper_bound > best)).any() & (state.step < steps)

    state, _ = jax.lax.while_loop(
        can_improve,
        advance,
        (jax.vmap(init, out_axes=STATE_AXES)(requests, limits), caches),
    )
    # Unfinished hypotheses come last, in the order of the beam.
    order = jnp.argsort(-_get_merits(state, strategy), axis=-1, stable=True)
    return select_beams(state, order if all_beams else order[..., 0])


def is_active(
    state: SearchState, limits: Int[Array, "*clusters ranks"]
) -> Bool[Array, "*clusters ranks beams"]:
    """Marks the hypotheses that take another token. The logits of the others are never used."""
    return ~state.finished & (state.lengths < limits[..., None]) & (state.scores > -jnp.inf)


def init_state(request: Any, ranks: int, beams: int, steps: int, end_token: int) -> SearchState:
    """Returns the state before the first step, with one empty hypothesis for each rank."""
    shape = (ranks, beams)
    return SearchState(
        step=jnp.zeros((), jnp.int32),
        tokens=jnp.full((*shape, steps), end_token, jnp.int32),
        lengths=jnp.zeros(shape, jnp.int32),
        finished=jnp.zeros(shape, bool),
        scores=jnp.full(shape, -jnp.inf, jnp.float32).at[:, 0].set(0),
        log_probs=jnp.zeros((*shape, steps)),
        ancestors=jnp.broadcast_to(jnp.arange(beams)[:, None], (*shape, steps)),
        request=request,
    )


def extend_state(
    state: SearchState,
    logits: Logits,
    limit: Int[Array, " ranks"],
    choose: Callable[[Logits], tuple[Array, Array]],
    processors: Sequence[LogitProcessor],
    end_token: int,
) -> SearchState:
    """Appends one token to each hypothesis that has not finished or reached its limit.

    Args:
        state: The hypotheses.
        logits: Their next-token logits.
        limit: The maximum number of tokens of each rank.
        choose: Maps the scores of all continuations to each new beam's parent and token.
        processors: Applied to `logits`, in order.
        end_token: The token that finishes a hypothesis.
    """
    processed = apply_processors(processors, state, logits)
    stopped = state.finished | (state.lengths >= limit[:, None])
    only_end = jnp.where(jnp.arange(logits.shape[-1]) == end_token, 0, -jnp.inf)
    offsets = state.scores - jnp.where(stopped, 0, compute_log_normalizer(processed))
    scores = offsets[..., None] + jnp.where(stopped[..., None], only_end, processed)
    parents, tokens = choose(scores)

    def gather_parents(array: Array) -> Array:
        return jax.vmap(lambda beams, parent: beams[parent])(array, parents)

    def gather_tokens(array: Array) -> Array:
        return jax.vmap(lambda beams, parent, token: beams[parent, token])(array, parents, tokens)

    scores, step_indices = gather_tokens(scores), jnp.arange(state.tokens.shape[-1])
    is_extended = ~gather_parents(stopped) & (scores > -jnp.inf)
    write_mask = is_extended[..., None] & (step_indices == state.step)
    log_prob = gather_tokens(logits) - gather_parents(compute_log_normalizer(logits))
    finished = gather_parents(state.finished) | (is_extended & (tokens == end_token))
    ancestors = gather_parents(state.ancestors)
    return state._replace(
        step=state.step + 1,
        tokens=jnp.where(write_mask, tokens[..., None], gather_parents(state.tokens)),
        lengths=gather_parents(state.lengths) + is_extended,
        finished=finished & (scores > -jnp.inf),
        scores=scores,
        log_probs=jnp.where(write_mask, log_prob[..., None], gather_parents(state.log_probs)),
        ancestors=jnp.where(step_indices <= state.step, ancestors, state.ancestors),
    )


def apply_processors(
    processors: Sequence[LogitProcessor], state: SearchState, logits: Logits
) -> Logits:
    """Passes the `logits` of `state` through each of `processors`."""
    for processor in processors:
        logits = processor(state, logits)
    return logits


def select_beams(state: SearchState, indices: Int[Array, "clusters ranks *beams"]) -> Sequences:
    """Returns the hypotheses of a batched `state` that are at the beam `indices`."""
    select = jax.vmap(jax.vmap(lambda beams, index: beams[index]))
    return Sequences(*(select(getattr(state, name), indices) for name in Sequences._fields))


def _map_clusters(
    extend: Callable[..., SearchState], state: SearchState, *inputs: Array
) -> SearchState:
    """Calls `extend` for each cluster. A CPU loops, so that a cluster's logits stay in cache."""
    if jax.default_backend() != "cpu":
        return jax.vmap(extend, (STATE_AXES, *[0] * len(inputs)), STATE_AXES)(state, *inputs)

    def extend_cluster(cluster: tuple[Any, ...]) -> SearchState:
        extended = extend(cluster[0]._replace(step=state.step), *cluster[1:])
        return extended._replace(request=None)

    batched = state._replace(step=None)  # type: ignore[arg-type]
    extended = jax.lax.map(extend_cluster, (batched, *inputs))
    return extended._replace(step=state.step + 1, request=state.request)


def _get_merits(state: SearchState, strategy: Strategy) -> Array:
    return jnp.where(state.finished, strategy.merit(state.scores, state.lengths), -jnp.inf)
