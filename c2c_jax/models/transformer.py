"""The language model, GPT-2 or Llama, with optional low-rank adapters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from c2c_jax.models.active_rows import can_skip_rows, multiply_active_rows
from c2c_jax.models.attention import KeyValues, Memory, attend
from c2c_jax.models.dropout import sample_dropout_mask
from c2c_jax.models.lookup import gather_rows
from c2c_jax.models.precision import einsum, einsum_float32

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": partial(jax.nn.gelu, approximate=False),
    "gelu_fast": jax.nn.gelu,
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "tanh": jnp.tanh,
}

normal_init = nn.initializers.normal(0.02)


@dataclass(frozen=True)
class Architecture:
    """The hyperparameters of a `Transformer`. Work directories store these field names."""

    vocabulary_size: int
    positions: int
    layers: int
    width: int
    heads: int
    mlp_width: int
    activation: str = "gelu_new"
    norm_epsilon: float = 1e-5
    tied_head: bool = True
    scale_by_head_width: bool = True
    scale_by_depth: bool = False
    family: Literal["gpt2", "llama"] = "gpt2"
    """Llama has rotary positions, RMS norms, a gated MLP and no biases."""
    heads_a_key: int = 1
    """Query heads per key head."""
    rotary_base: float = 10000.0
    rotary_scaling: tuple[float, float, float, int] | None = None
    """Llama 3's factor, low and high frequency factors, and original context length."""

    @property
    def is_llama(self) -> bool:
        return self.family == "llama"

    def make_norm(self, name: str) -> nn.Module:
        kind = nn.RMSNorm if self.is_llama else nn.LayerNorm
        return kind(epsilon=self.norm_epsilon, name=name)


class KVCache(NamedTuple):
    """Each layer's keys and values from an earlier call, with their attention mask."""

    layers: Sequence[KeyValues]
    mask: Bool[Array, "#tokens keys"]


class DropoutMasks(NamedTuple):
    """The dropout masks of one block."""

    weights: Float[Array, "heads tokens tokens"] | float = 1.0
    attention: Float[Array, "tokens width"] | float = 1.0
    mlp: Float[Array, "tokens width"] | float = 1.0


class Projection(nn.Module):
    """A dense layer plus a low-rank update that starts at zero."""

    features: int
    adapter_rank: int = 0
    use_bias: bool = True

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "*tokens width"], active: Bool[Array, "*tokens"] | None = None
    ) -> Float[Array, "*tokens features"]:
        width, rank = inputs.shape[-1], self.adapter_rank
        kernel = self.param("kernel", normal_init, (width, self.features))
        inputs = inputs.astype(kernel.dtype)
        if active is not None and can_skip_rows(kernel):
            outputs = multiply_active_rows(inputs, kernel, active).astype(kernel.dtype)
        else:
            outputs = einsum("...d,df->...f", inputs, kernel)
        if rank:
            down = self.param("adapter_down", nn.initializers.normal(width**-0.5), (rank, width))
            up = self.param("adapter_up", nn.initializers.zeros, (rank, self.features))
            outputs += jnp.einsum("...d,rd->...r", inputs, down) @ up
        if self.use_bias:
            outputs += self.param("bias", nn.initializers.zeros, (self.features,)).astype(
                kernel.dtype
            )
        return outputs


def _apply_rotary(
    vectors: Float[Array, "heads tokens head_width"],
    positions: Int[Array, " tokens"],
    architecture: Architecture,
) -> Float[Array, "heads tokens head_width"]:
    first, second = jnp.split(vectors, 2, axis=-1)
    frequencies = architecture.rotary_base ** -(jnp.arange(first.shape[-1]) / first.shape[-1])
    if architecture.rotary_scaling:
        # Frequencies with few cycles in the original context are divided by `factor`.
        factor, low, high, context_length = architecture.rotary_scaling
        cycles = context_length * frequencies / (2 * jnp.pi)
        frequencies *= jnp.interp(cycles, jnp.array([low, high]), jnp.array([1 / factor, 1]))
    angles = positions[:, None] * frequencies
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    halves = [first * cos - second * sin, second * cos + first * sin]
    return jnp.concatenate(halves, axis=-1).astype(vectors.dtype)


class Block(nn.Module):
    architecture: Architecture
    adapter_rank: int

    @nn.compact
    def __call__(
        self,
        hidden: Float[Array, "tokens width"],
        positions: Int[Array, " tokens"],
        attention_mask: Bool[Array, "tokens tokens"],
        memories: Sequence[Memory],
        query_scale: float,
        masks: DropoutMasks,
        active: Bool[Array, " tokens"] | None,
    ) -> tuple[Float[Array, "tokens width"], KeyValues]:
        architecture = self.architecture
        project = partial(
            Projection, adapter_rank=self.adapter_rank, use_bias=not architecture.is_llama
        )
        key_heads, head_width = (
            architecture.heads // architecture.heads_a_key,
            architecture.width // architecture.heads,
        )

        fused = project((architecture.heads + 2 * key_heads) * head_width, name="qkv")(
            architecture.make_norm("attention_norm")(hidden), active
        )
        by_head = fused.reshape(len(hidden), -1, head_width).transpose(1, 0, 2)
        queries, keys, values = jnp.split(
            by_head, [architecture.heads, architecture.heads + key_heads]
        )
        if architecture.is_llama:
            queries, keys = (_apply_rotary(x, positions, architecture) for x in (queries, keys))
        new_kv = KeyValues(keys, values)
        context = attend(
            queries * query_scale, [*memories, Memory(new_kv, attention_mask)], masks.weights
        )
        context = context.transpose(1, 0, 2).reshape(hidden.shape)
        hidden += masks.attention * project(architecture.width, name="attention_out")(
            context, active
        )

        # No adapter here: its gradient needs the widest activations transposed, which is slow.
        project_up = partial(project, architecture.mlp_width, adapter_rank=0)
        normed = architecture.make_norm("mlp_norm")(hidden)

        # Recomputing the activation for its gradient is faster than storing its intermediates.
        @jax.checkpoint
        def activate(inputs: Array) -> Array:
            # In bfloat16 a CPU would round after each operation of the formula.
            outputs = ACTIVATIONS[architecture.activation](inputs.astype(jnp.float32))
            return outputs.astype(inputs.dtype)

        inner = activate(project_up(name="mlp_in")(normed, active))
        if architecture.is_llama:
            inner *= project_up(name="mlp_gated")(normed, active)
        outputs = project(architecture.width, name="mlp_out")(inner, active)
        return hidden + masks.mlp * outputs, new_kv


# Under jit a block is traced once however deep the model is. A scan would do that too, but on a
# CPU it copies each layer's weights out of the stack, which adds a quarter to a training step.
@partial(jax.jit, static_argnums=0)
def _init_block(block: Block, key: PRNGKeyArray, *inputs: Any) -> Any:
    return block.init(key, *inputs)["params"]


@partial(jax.jit, static_argnums=0)
def _apply_block(block: Block, params: Any, *inputs: Any) -> Any:
    return block.apply({"params": params}, *inputs)


class Transformer(nn.Module):
    """Works on one row of tokens; `vmap` makes batches. Only the masks make attention causal."""

    architecture: Architecture
    adapter_rank: int = 0
    dropout: float = 0.0

    def setup(self) -> None:
        architecture = self.architecture
        table = (architecture.vocabulary_size, architecture.width)
        self.tokens = self.param("tokens", normal_init, table)
        # `cast_weights` adds a separate head.
        is_tied = architecture.tied_head and not self.has_variable("params", "head")
        self.head = self.tokens if is_tied else self.param("head", normal_init, table)
        if not architecture.is_llama:
            self.positions = self.param(
                "positions", normal_init, (architecture.positions, architecture.width)
            )

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, " tokens"],
        positions: Int[Array, " tokens"],
        attention_mask: Bool[Array, "tokens tokens"],
        kv_caches: Sequence[KVCache] = (),
        offsets: Float[Array, "tokens width"] | float = 0.0,
        training: bool = False,
        used_ids: Int[Array, " used"] | None = None,
        active: Bool[Array, " tokens"] | None = None,
    ) -> tuple[Float[Array, "tokens width"], list[KeyValues]]:
        """Returns the last hidden states, and each layer's keys and values for `tokens`.

        Args:
            tokens: Token ids.
            positions: The position of each token.
            attention_mask: Which of `tokens` each one attends to.
            kv_caches: Earlier keys and values to attend to. Training takes none.
            offsets: Added to the embeddings.
            training: Whether to apply dropout.
            used_ids: As for `gather_rows`.
            active: The tokens whose results are needed, by default all. The others' results are
                unspecified, so no active token may attend to them.
        """
        architecture = self.architecture
        hidden = gather_rows(self.tokens, tokens, used_ids)
        if not architecture.is_llama:
            hidden += gather_rows(self.positions, positions)
        hidden += offsets
        masks = [DropoutMasks()] * architecture.layers
        if training and self.dropout:
            embedding_mask, masks = self._sample_dropout_masks(len(tokens))
            hidden *= embedding_mask

        block = Block(architecture, self.adapter_rank, parent=None)
        new_kv = []
        for depth in range(architecture.layers):
            scale = (
                (architecture.width / architecture.heads) ** -0.5
                if architecture.scale_by_head_width
                else 1.0
            )
            scale /= depth + 1 if architecture.scale_by_depth else 1
            memories = [Memory(layers[depth], mask) for layers, mask in kv_caches]
            inputs = (hidden, positions, attention_mask, memories, scale, masks[depth], active)
            name = f"block_{depth}"
            if self.is_initializing():
                self.param(name, partial(_init_block, block), *inputs)
            hidden, key_values = _apply_block(block, self.get_variable("params", name), *inputs)
            new_kv.append(key_values)
        return architecture.make_norm("final_norm")(hidden), new_kv

    def compute_logits(
        self, hidden: Float[Array, "*batch width"], active: Bool[Array, "*batch"] | None = None
    ) -> Float[Array, "*batch vocabulary"]:
        hidden = hidden.astype(self.head.dtype)
        if active is not None and can_skip_rows(self.head):
            return multiply_active_rows(hidden, self.head, active, "fd")
        return einsum_float32("...d,vd->...v", hidden, self.head)

    def _sample_dropout_masks(self, tokens: int) -> tuple[Array, list[DropoutMasks]]:
        """Samples for all the layers at once: a call for each use doubles the compile time."""
        architecture = self.architecture

        def sample_mask(*dimensions: int) -> Array:
            return sample_dropout_mask(self.make_rng("dropout"), self.dropout, dimensions)

        weights = sample_mask(architecture.layers, architecture.heads, tokens, tokens)
        embedding, *residuals = sample_mask(1 + 2 * architecture.layers, tokens, architecture.width)
        return embedding, list(map(DropoutMasks, weights, residuals[::2], residuals[1::2]))
