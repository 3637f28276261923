"""The KV cache of parallel decoders: a source is prefilled once and continued in several rows."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from c2c_jax.decoding.search import SearchState
from c2c_jax.models.attention import KeyValues
from c2c_jax.models.transformer import KVCache, Transformer


class DecoderCache(NamedTuple):
    source: list[KeyValues]
    """For each layer [heads, tokens, head_width], shared by all the ranks."""
    generated: list[KeyValues]
    """For each layer, values as [ranks, heads, steps * beams, head_width]. Keys have the last two
    axes swapped, which halves the time of their product on a CPU."""


def prefill(
    backbone: Transformer,
    tokens: Int[Array, " tokens"],
    prefix: Sequence[KVCache] = (),
    length: Int[Array, ""] | None = None,
) -> tuple[Float[Array, "tokens width"], list[KeyValues]]:
    """Runs `backbone` causally over `tokens`, which follow the cached `prefix`.

    Tokens from index `length` on are padding, whose results are unspecified.
    """
    indices = jnp.arange(len(tokens))
    positions, causal_mask = _count_tokens(prefix) + indices, indices[:, None] >= indices
    active = None if length is None else indices < length
    return backbone(tokens, positions, causal_mask, prefix, active=active)


def init_cache(source: list[KeyValues], ranks: int, capacity: int) -> DecoderCache:
    """Allocates `capacity` entries for each of `ranks` rows, after the prefilled `source`."""
    heads, _, head_width = source[0].keys.shape
    # A CPU cannot update bfloat16 in place: it would convert the whole cache at each step.
    dtype = jnp.float32 if jax.default_backend() == "cpu" else source[0].keys.dtype
    values = jnp.zeros((ranks, heads, capacity, head_width), dtype)
    return DecoderCache(source, [KeyValues(values.mT, values)] * len(source))


def make_ancestor_mask(state: SearchState) -> Bool[Array, "ranks beams steps beams"]:
    """Marks the cache entry of each hypothesis in `state` at each step."""
    return state.ancestors[..., None] == jnp.arange(state.ancestors.shape[1])


def extend_cache(
    backbone: Transformer,
    state: SearchState,
    cache: DecoderCache,
    source_length: Int[Array, ""],
    first_tokens: Int[Array, "ranks #beams"],
    *,
    offsets: Float[Array, "ranks beams width"] | float = 0.0,
    start_steps: Int[Array, "ranks beams"] | int = 0,
    prefix: Sequence[KVCache] = (),
    active: Bool[Array, "ranks beams"] | None = None,
) -> tuple[Float[Array, "ranks beams width"], DecoderCache]:
    """Runs one decoding step, and returns the hidden states and the updated cache.

    Args:
        backbone: A model that is bound to its parameters.
        state: The hypotheses, whose latest tokens are the input.
        cache: The cache before this step.
        source_length: The number of tokens in `cache.source`, without padding.
        first_tokens: The input of a hypothesis that starts at this step.
        offsets: Added to the input embeddings.
        start_steps: The step at which each hypothesis started. Earlier steps are masked.
        prefix: Caches that precede the source.
        active: The hypotheses whose results are needed, by default all.
    """
    ranks, beams, steps = state.tokens.shape
    start_steps = jnp.broadcast_to(start_steps, (ranks, beams))
    inputs = jnp.where(state.step == start_steps, first_tokens, state.tokens[..., state.step - 1])
    positions = _count_tokens(prefix) + source_length + state.step - start_steps
    source = KVCache(cache.source, jnp.arange(cache.source[0].keys.shape[1])[None] < source_length)
    step_mask = (start_steps[..., None] <= jnp.arange(steps)) & (jnp.arange(steps) < state.step)
    own_cache = KVCache(
        [KeyValues(keys.mT, values) for keys, values in cache.generated],
        (make_ancestor_mask(state) & step_mask[..., None]).reshape(ranks, beams, -1),
    )

    def run_decoder(
        backbone: Transformer,
        tokens: Array,
        positions: Array,
        offsets: Array,
        own_cache: KVCache,
        active: Array | None,
    ) -> tuple[Array, list[KeyValues]]:
        self_mask = jnp.eye(beams, dtype=bool)
        caches = (*prefix, source, own_cache)
        return backbone(tokens, positions, self_mask, caches, offsets, active=active)

    run_decoders = nn.vmap(
        run_decoder, variable_axes={"params": None}, split_rngs={"params": False}
    )
    hidden, new_kv = run_decoders(
        backbone, inputs, positions, offsets + jnp.zeros((ranks, beams, 1)), own_cache, active
    )

    def write_step(old: Array, new: Array, axis: int) -> Array:
        # A CPU copies the cache unless the write depends on `hidden`, and so follows every read.
        new = new.astype(old.dtype) + (0 * hidden[:, None, :, :1]).astype(old.dtype)
        return jax.lax.dynamic_update_slice_in_dim(
            old, new.swapaxes(2, axis), state.step * beams, axis
        )

    step_axes = [KeyValues(3, 2)] * len(new_kv)  # type: ignore[arg-type]
    generated = jax.tree.map(write_step, cache.generated, new_kv, step_axes)
    return hidden, cache._replace(generated=generated)


def _count_tokens(prefix: Sequence[KVCache]) -> int:
    return sum(part.mask.shape[1] for part in prefix)
