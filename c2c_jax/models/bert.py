"""The BERT encoder, which is also RoBERTa's, XLM-RoBERTa's and DistilBERT's."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Float32, Int

from c2c_jax.models.dropout import sample_dropout_mask
from c2c_jax.models.lookup import gather_rows
from c2c_jax.models.transformer import ACTIVATIONS, normal_init

# `jax.nn.gelu` computes the same function with erfc, which is slower on a CPU.
_ACTIVATIONS = ACTIVATIONS | {"gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))}


@dataclass(frozen=True)
class BertArchitecture:
    vocabulary_size: int
    position_count: int
    layer_count: int
    width: int
    head_count: int
    mlp_width: int
    activation: str
    norm_epsilon: float


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def multiply_matrices(
    precision: str, inputs: Float[Array, "tokens width"], kernel: Float[Array, "width features"]
) -> Float32[Array, "tokens features"]:
    """`inputs @ kernel` and its gradients, with operands in `precision` and float32 sums."""
    return _multiply_forward(precision, inputs, kernel)[0]


_einsum = partial(jnp.einsum, preferred_element_type=jnp.float32)


def _multiply_forward(precision: str, inputs: Array, kernel: Array) -> tuple[Array, Any]:
    operands = inputs.astype(precision), kernel.astype(precision)
    return _einsum("tw,wf->tf", *operands), operands


def _multiply_backward(precision: str, operands: Any, cotangent: Array) -> tuple[Array, Array]:
    (inputs, kernel), cotangent = operands, cotangent.astype(precision)
    transposed = inputs.T
    if jax.default_backend() == "cpu":
        # The bfloat16 CPU kernel needs a row-major left operand; flattening forces that layout.
        transposed = jax.lax.optimization_barrier(transposed.ravel()).reshape(transposed.shape)
    return _einsum("tf,wf->tw", cotangent, kernel), _einsum("wt,tf->wf", transposed, cotangent)


multiply_matrices.defvjp(_multiply_forward, _multiply_backward)


class MixedPrecisionDense(nn.Module):
    features: int
    precision: str

    @nn.compact
    def __call__(self, inputs: Float[Array, "tokens width"]) -> Float32[Array, "tokens features"]:
        kernel = self.param("kernel", normal_init, (inputs.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return multiply_matrices(self.precision, inputs, kernel) + bias


class BertBlock(nn.Module):
    architecture: BertArchitecture
    precision: str

    @nn.compact
    def __call__(
        self,
        hidden: Float[Array, "tokens width"],
        attention_mask: Bool[Array, "rows steps steps"],
        dropout_masks: Float[Array, "2 #tokens #width"],
    ) -> Float[Array, "tokens width"]:
        shape = self.architecture
        dense = partial(MixedPrecisionDense, precision=self.precision)
        norm = partial(nn.LayerNorm, shape.norm_epsilon)

        fused = dense(3 * shape.width, name="qkv")(hidden)
        by_head = fused.reshape(*attention_mask.shape[:2], 3, shape.head_count, -1)
        queries, keys, values = by_head.transpose(2, 0, 3, 1, 4)
        scores = jnp.einsum("rhqd,rhkd->rhqk", queries * queries.shape[-1] ** -0.5, keys)
        weights = jax.nn.softmax(jnp.where(attention_mask[:, None], scores, -1e30))
        context = jnp.einsum("rhqk,rhkd->rqhd", weights, values).reshape(hidden.shape)
        update = dense(shape.width, name="attention_out")(context)
        hidden = norm(name="attention_norm")(hidden + dropout_masks[0] * update)

        activate = jax.checkpoint(_ACTIVATIONS[shape.activation])
        inner = activate(dense(shape.mlp_width, name="mlp_in")(hidden))
        update = dense(shape.width, name="mlp_out")(inner)
        return norm(name="mlp_norm")(hidden + dropout_masks[1] * update)


class Bert(nn.Module):
    """A row may hold several sequences, which `positions` and `attention_mask` keep apart.

    The caller looks up the token embeddings, so that their large table can stay on the host.
    """

    architecture: BertArchitecture
    dropout: float = 0.0
    precision: str = "float32"
    """Of the dense layers' operands. Everything else is float32."""

    @nn.compact
    def __call__(
        self,
        token_embeddings: Float[Array, "rows steps width"],
        positions: Int[Array, "rows steps"],
        attention_mask: Bool[Array, "rows steps steps"],
        training: bool = False,
    ) -> Float[Array, "rows steps width"]:
        shape = self.architecture
        position_table = self.param("positions", normal_init, (shape.position_count, shape.width))
        hidden = token_embeddings + gather_rows(position_table[: positions.shape[1]], positions)
        hidden = hidden.reshape(-1, shape.width)
        hidden = nn.LayerNorm(shape.norm_epsilon, name="embedding_norm")(hidden)
        masks = jnp.ones((shape.layer_count, 2, 1, 1))
        if training and self.dropout:
            mask_shape = (shape.layer_count, 2, *hidden.shape)
            masks = sample_dropout_mask(self.make_rng("dropout"), self.dropout, mask_shape)
        for index in range(shape.layer_count):
            block = BertBlock(shape, self.precision, name=f"block_{index}")
            hidden = block(hidden, attention_mask, masks[index])
        return hidden.reshape(token_embeddings.shape)
