"""The slot tagger of the paper: a bidirectional LSTM on word vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from c2c_jax.models.dropout import sample_dropout_mask
from c2c_jax.tagger.model import Logits
from c2c_jax.tagger.packing import Rows

Gates = Float[Array, "steps rows 4*width"]
States = Float[Array, "steps rows width"]
Kernel = Float[Array, "width 4*width"]
Starts = Bool[Array, "steps rows"]

UNKNOWN = 0
"""The id of padding and of every unseen word. Its vector stays zero."""

# A typical utterance length, so that the mean over words has the scale of a sum.
_INTENT_SCALE = 10.0


class WordTable(NamedTuple):
    """The distinct words of some `Rows`, so that the first layer projects each only once."""

    word_ids: Int[Array, " entries"]
    unseen_vectors: Float[Array, "entries vector_width"] | float
    """Added to the entries' vectors. It is zero except for words that are `UNKNOWN`."""


def _apply_cell(gates: Array, cell: Array) -> tuple[Array, Array]:
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=-1)
    cell = nn.sigmoid(forget_gate) * cell + nn.sigmoid(input_gate) * jnp.tanh(candidate)
    return nn.sigmoid(output_gate) * jnp.tanh(cell), cell


def _reset_states(states: Any, starts: Bool[Array, "*steps rows"]) -> Any:
    return jax.tree.map(lambda state: jnp.where(starts[..., None], 0, state), states)


def _scan_forward(inputs: Gates, kernel: Kernel, starts: Starts) -> tuple[States, Any]:
    # The carry stacks both states, because XLA does not vectorize a cell that is updated in place.
    def run_step(carry: Array, step_inputs: tuple[Array, Array]) -> tuple[Array, Any]:
        input_gates, start = step_inputs
        hidden, cell = _reset_states(carry, start)
        gates = input_gates + hidden @ kernel
        carry = jnp.stack(_apply_cell(gates, cell))
        return carry, (carry[0], gates, cell)

    zeros = jnp.zeros((2, inputs.shape[1], len(kernel)))
    _, (hidden, gates, cells) = jax.lax.scan(run_step, zeros, (inputs, starts))
    return hidden, (hidden, gates, cells, kernel.T, starts)


def _scan_backward(residuals: Any, cotangent: States) -> tuple[Gates, Kernel, None]:
    """Computes the kernel's gradient in one product; autodiff would accumulate it at each step."""
    hidden, gates, cells, transposed_kernel, starts = residuals

    def run_step(carry: Any, step_inputs: tuple[Array, ...]) -> tuple[Any, Array]:
        output_gradient, gates, cell, start = step_inputs
        _, cell_vjp = jax.vjp(_apply_cell, gates, cell)
        gate_gradient, cell_gradient = cell_vjp((carry[0] + output_gradient, carry[1]))
        carry = _reset_states((gate_gradient @ transposed_kernel, cell_gradient), start)
        return carry, gate_gradient

    zeros = jnp.zeros_like(hidden[0])
    _, gate_gradients = jax.lax.scan(
        run_step, (zeros, zeros), (cotangent, gates, cells, starts), reverse=True
    )
    previous = _reset_states(jnp.roll(hidden, 1, axis=0), starts)
    return gate_gradients, jnp.einsum("srh,srg->hg", previous, gate_gradients), None


@jax.custom_vjp
def scan_lstm(inputs: Gates, kernel: Kernel, starts: Starts) -> States:
    """Runs an LSTM's recurrence on projected `inputs`, and resets its state at `starts`."""
    return _scan_forward(inputs, kernel, starts)[0]


scan_lstm.defvjp(_scan_forward, _scan_backward)


class BidirectionalLayer(nn.Module):
    width: int

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "*entries features"],
        starts: Starts,
        indices: Int[Array, "steps rows"] | None = None,
    ) -> Float[Array, "steps rows 2*width"]:
        """`inputs` has axes of steps and rows, or else is a table that `indices` selects from."""

        def init_uniform(key: PRNGKeyArray, shape: Sequence[int], dtype: Any = float) -> Array:
            return jax.random.uniform(key, shape, dtype, minval=-1) * self.width**-0.5

        def run_direction(name: str, starts: Starts, order: slice) -> States:
            project = nn.Dense(4 * self.width, kernel_init=init_uniform, name=name)
            gates = project(inputs[order]) if indices is None else project(inputs)[indices[order]]
            kernel = self.param(f"{name}_recurrent", init_uniform, (self.width, 4 * self.width))
            return scan_lstm(gates, kernel, starts[order])[order]

        backwards = run_direction("backwards", jnp.roll(starts, -1, axis=0), slice(None, None, -1))
        forwards = run_direction("forwards", starts, slice(None))
        return jnp.concatenate([forwards, backwards], axis=-1)


class BiLSTM(nn.Module):
    """The paper has no intents. Here they come from a separate bag-of-words classifier."""

    vocabulary_size: int
    vector_width: int
    tag_count: int
    intent_count: int
    width: int
    layer_count: int
    dropout: float

    @nn.compact
    def __call__(self, rows: Rows, table: WordTable | None, training: bool = False) -> Logits:
        """With a `table`, `rows.ids` are indices of its entries."""
        vectors = self.param(
            "vectors", nn.initializers.zeros, (self.vocabulary_size, self.vector_width)
        )
        word_ids, unseen_vectors = table or (rows.ids.T, 0.0)
        hidden = jnp.asarray(vectors)[word_ids] + unseen_vectors
        for index in range(self.layer_count):
            layer = BidirectionalLayer(self.width, name=f"layer_{index}")
            indices = rows.ids.T if table and not index else None
            hidden = layer(self._apply_dropout(hidden, training), rows.starts.T, indices)
        tags = nn.Dense(self.tag_count, name="output")(self._apply_dropout(hidden, training))
        intents = jnp.zeros((*rows.ids.shape, 0))
        if self.intent_count:
            weights = self.param(
                "intents", nn.initializers.zeros, (self.vocabulary_size, self.intent_count)
            )
            intents = (
                _INTENT_SCALE * jnp.asarray(weights)[word_ids[rows.ids] if table else rows.ids]
            )
        return Logits(tags.swapaxes(0, 1), intents)

    def _apply_dropout(self, hidden: Array, training: bool) -> Array:
        if not training:
            return hidden
        return hidden * sample_dropout_mask(self.make_rng("dropout"), self.dropout, hidden.shape)
