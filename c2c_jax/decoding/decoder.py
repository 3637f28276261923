"""A trained Cluster2Cluster with its search settings, as pure functions for any JAX transform."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, PRNGKeyArray

from c2c_jax.decoding import search
from c2c_jax.decoding.requests import Request
from c2c_jax.decoding.search import STATE_AXES, LogitProcessor, SearchState, Sequences
from c2c_jax.decoding.step import ClusterCache, decode_step, encode_source
from c2c_jax.decoding.strategies import Strategy
from c2c_jax.distributed.compilation import deterministic_jit
from c2c_jax.distributed.sharding import map_over_devices
from c2c_jax.errors import InputError
from c2c_jax.models.cluster2cluster import Cluster2Cluster
from c2c_jax.models.packing import pack_targets

BatchLogits = Float[Array, "clusters ranks vocabulary"]


class DecodingCache(NamedTuple):
    """The state of token-by-token decoding, from `Decoder.prefill` or `Decoder.append_tokens`."""

    logits: BatchLogits
    """For the next token, before any processor. Unspecified for a rank that has stopped."""
    state: SearchState
    key_values: ClusterCache

    @property
    def sequences(self) -> Sequences:
        """The tokens that have been appended so far."""
        return search.select_beams(self.state, jnp.zeros(self.logits.shape[:2], int))


class Decoder(struct.PyTreeNode):
    """A pytree. Change a field with `replace`; only a new `model` or `steps` recompiles."""

    model: Cluster2Cluster = struct.field(pytree_node=False)
    steps: int = struct.field(pytree_node=False)
    """The minimum length of the output arrays. Requests with higher limits get longer ones."""
    params: Any
    daa_weight: Array | float
    strategy: Strategy
    processors: Sequence[LogitProcessor] = ()

    def with_processors(self, *processors: LogitProcessor) -> "Decoder":
        """Returns a copy that applies `processors` first. They may be pytrees or functions."""
        added = [
            jax.tree_util.Partial(processor) if jax.tree_util.all_leaves([processor]) else processor
            for processor in processors
        ]
        return self.replace(processors=(*added, *self.processors))

    def decode(self, requests: Request, keys: PRNGKeyArray, all_beams: bool = False) -> Sequences:
        """Generates a sequence for each cluster and rank.

        Args:
            requests: One for each cluster.
            keys: A random key for each cluster.
            all_beams: Whether to return every hypothesis, best first, on an axis after the ranks.
        """
        return self._decode(requests, keys, self._count_steps(requests), all_beams)  # type: ignore[no-any-return]

    @jax.jit
    def score(self, requests: Request, sequences: Sequences) -> Float[Array, "clusters ranks"]:
        """Returns the log probability of `sequences` given `requests`, before any processor."""

        def score_cluster(request: Request, tokens: Array, lengths: Array) -> Array:
            source = request.source, request.source_length
            row = pack_targets(*source, request.slots, tokens, lengths, self.model.layout)
            predictions: Any = self.model.apply({"params": self.params}, row, self.daa_weight)
            log_probs = predictions.compute_log_likelihood()
            return jnp.where(row.decoder_positions.live, log_probs, 0).reshape(tokens.shape).sum(-1)

        return jax.vmap(score_cluster)(requests, sequences.tokens, sequences.lengths)

    def prefill(self, requests: Request) -> DecodingCache:
        """Encodes the sources of `requests`. The cache has the logits of the first tokens."""
        return self._prefill(requests, self._count_steps(requests))  # type: ignore[no-any-return]

    @jax.jit
    def append_tokens(
        self, cache: DecodingCache, tokens: Int[Array, "clusters ranks"]
    ) -> DecodingCache:
        """Returns `cache` after `tokens`, which ranks at their end or their limit ignore."""
        end = self.model.layout.end

        def append(state: SearchState, logits: Array, tokens: Array) -> SearchState:
            def choose(scores: Array) -> tuple[Array, Array]:
                is_stopped = state.finished | (state.lengths >= state.request.limits[:, None])
                return jnp.zeros_like(state.lengths), jnp.where(is_stopped, end, tokens[:, None])

            return search.extend_state(
                state, logits[:, None], state.request.limits, choose, (), end
            )

        state = jax.vmap(append, (STATE_AXES, 0, 0), STATE_AXES)(cache.state, cache.logits, tokens)
        return self._run_step(state, cache.key_values)

    @jax.jit
    def apply_processors(self, cache: DecodingCache) -> BatchLogits:
        """Returns `cache.logits` after this decoder's processors."""
        process = jax.vmap(partial(search.apply_processors, self.processors), (STATE_AXES, 0))
        return process(cache.state, cache.logits[:, :, None])[:, :, 0]

    def _count_steps(self, requests: Request) -> int:
        # The shape of `slots` carries the highest limit, which under `jit` is not a known value.
        steps = max(self.steps, requests.slots.shape[-1])
        if not isinstance(requests.limits, jax.core.Tracer) and np.max(requests.limits) > steps:
            limit = np.max(requests.limits)
            raise InputError(f"a limit is {limit} with {steps} steps; use replace(steps={limit})")
        return steps

    @partial(jax.jit, static_argnums=(3, 4))
    def _decode(
        self, requests: Request, keys: PRNGKeyArray, steps: int, all_beams: bool
    ) -> Sequences:
        model = self.model.bind({"params": self.params})
        encode = partial(encode_source, model, beams=self.strategy.beams, steps=steps)
        return search.search(
            partial(decode_step, model, daa_weight=self.daa_weight),
            jax.vmap(encode)(requests),
            requests,
            keys,
            requests.limits,
            strategy=self.strategy,
            processors=self.processors,
            steps=steps,
            end_token=self.model.layout.end,
            all_beams=all_beams,
        )

    @partial(jax.jit, static_argnums=2)
    def _prefill(self, requests: Request, steps: int) -> DecodingCache:
        model = self.model.bind({"params": self.params})

        def init_cluster(request: Request) -> tuple[SearchState, ClusterCache]:
            state = search.init_state(request, len(request.limits), 1, steps, model.layout.end)
            return state, encode_source(model, request, 1, steps)

        return self._run_step(*jax.vmap(init_cluster, out_axes=(STATE_AXES, 0))(requests))

    def _run_step(self, state: SearchState, key_values: ClusterCache) -> DecodingCache:
        model = self.model.bind({"params": self.params})
        step = jax.vmap(partial(decode_step, model, daa_weight=self.daa_weight), (STATE_AXES, 0))
        logits, key_values = step(state, key_values)
        return DecodingCache(logits[:, :, 0], state, key_values)


@deterministic_jit(static_argnames="mesh")
def decode_on_mesh(
    decoder: Decoder, requests: Request, seeds: Int[Array, " clusters"], mesh: Mesh
) -> Sequences:
    """Shards `requests` and `seeds` over `mesh`. Each device stops when its clusters finish."""

    def decode_shard(requests: Request, seeds: Array, decoder: Decoder) -> Sequences:
        return decoder.decode(requests, jax.vmap(jax.random.key)(seeds))

    return map_over_devices(mesh, decode_shard, (requests, seeds), decoder)  # type: ignore[no-any-return]
