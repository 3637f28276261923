"""Samples the next item of a list from a language model, for many prompts and first tokens.

A prompt's last logits rank every first token of an item. The caller chooses among them and the
model only completes those, so that little work is spent on duplicates.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from c2c_jax.decoding.cache import DecoderCache, extend_cache, init_cache, prefill
from c2c_jax.decoding.processors import AllowedTokens
from c2c_jax.decoding.search import LogitProcessor, SearchState, Sequences, search
from c2c_jax.decoding.strategies import Logits, Sampling
from c2c_jax.distributed.compilation import deterministic_jit
from c2c_jax.distributed.sharding import map_over_devices, vmap_over_devices
from c2c_jax.models.attention import KeyValues
from c2c_jax.models.transformer import KVCache, Transformer


class CompletionRequest(NamedTuple):
    """The items for one prompt. A row that finishes an item starts on its next first token."""

    prompt: list[KeyValues]
    prompt_length: Int[Array, "*batch"]
    first_token_ids: Int[Array, "*batch rows steps"]
    allowed: Bool[Array, "*batch vocabulary"]


@dataclass(frozen=True)
class ValueSampler:
    """All the prompts follow one prefix, whose keys and values they share."""

    model: Transformer
    separator: int
    mesh: Mesh

    def prefill_prefix(self, params: Any, tokens: Int[Array, " tokens"]) -> KVCache:
        """Returns the KV cache of `tokens`. Without `jit`, this compiles only one block."""
        _, layers = prefill(self.model.bind({"params": params}), tokens)
        return KVCache(layers, jnp.ones((1, len(tokens)), bool))

    @deterministic_jit(static_argnums=0)
    def prefill_prompts(
        self,
        params: Any,
        prefix: KVCache,
        tokens: Int[Array, "prompts tokens"],
        lengths: Int[Array, " prompts"],
    ) -> tuple[Float[Array, "prompts vocabulary"], list[KeyValues]]:
        """Returns each prompt's next-token probabilities, and its keys and values."""

        def prefill_prompt(tokens: Array, length: Array, replicated: Any) -> Any:
            params, prefix = replicated
            model = self.model.bind({"params": params})
            hidden, layers = prefill(model, tokens, [prefix], length)
            return jax.nn.softmax(model.compute_logits(hidden[length - 1])), layers

        return vmap_over_devices(self.mesh, prefill_prompt, (tokens, lengths), (params, prefix))

    @deterministic_jit(static_argnums=0)
    def complete(
        self,
        params: Any,
        prefix: KVCache,
        requests: CompletionRequest,
        seeds: Int[Array, " requests"],
        processor: LogitProcessor,
    ) -> Sequences:
        """Returns each row's items without their first tokens, each ending in the separator."""

        def complete_shard(requests: CompletionRequest, seeds: Array, replicated: Any) -> Sequences:
            params, prefix, processor = replicated
            count, rows, steps = requests.first_token_ids.shape
            return search(
                partial(self._run_step, self.model.bind({"params": params}), prefix),
                jax.vmap(partial(init_cache, ranks=rows, capacity=steps))(requests.prompt),
                requests._replace(prompt=[]),
                jax.vmap(jax.random.key)(seeds),
                jnp.full((count, rows), steps),
                strategy=Sampling(),
                processors=[AllowedTokens(), processor],
                steps=steps,
                end_token=-1,
            )

        return map_over_devices(
            self.mesh, complete_shard, (requests, seeds), (params, prefix, processor)
        )

    def _run_step(
        self, model: Transformer, prefix: KVCache, state: SearchState, cache: DecoderCache
    ) -> tuple[Logits, DecoderCache]:
        """An item attends to the prompt and itself, but not to the earlier items of its row."""
        is_separator = state.tokens == self.separator
        start_steps = (is_separator * (1 + jnp.arange(is_separator.shape[-1]))).max(axis=-1)
        first_token_ids = jnp.take_along_axis(
            state.request.first_token_ids, is_separator.sum(axis=-1), axis=-1
        )
        hidden, cache = extend_cache(
            model,
            state,
            cache,
            state.request.prompt_length,
            first_token_ids,
            start_steps=start_steps,
            prefix=[prefix],
        )
        return model.compute_logits(hidden), cache
