"""Duplication-aware attention (DAA): each decoder attends to the states of the other ranks."""

from typing import NamedTuple

import flax.linen as nn
from jaxtyping import Array, Bool, Float, Int

from c2c_jax.models.attention import KeyValues, Memory, attend
from c2c_jax.models.dropout import sample_dropout_mask
from c2c_jax.models.transformer import Projection


class DecoderPositions(NamedTuple):
    """The rank and step of each decoder state. It is `live` if it predicts a real token."""

    ranks: Int[Array, " states"]
    steps: Int[Array, " states"]
    live: Bool[Array, " states"]


def make_sibling_mask(
    queries: DecoderPositions, keys: DecoderPositions
) -> Bool[Array, "queries keys"]:
    """Marks the pairs of live `queries` and `keys` that have different ranks."""
    return (queries.ranks[:, None] != keys.ranks) & queries.live[:, None] & keys.live


class DuplicationAwareAttention(nn.Module):
    """One head, with no output projection. Training and decoding both go through `__call__`."""

    width: int
    weight_dropout: float = 0.1
    result_dropout: float = 0.2

    def setup(self) -> None:
        self.query = Projection(self.width)
        self.key = Projection(self.width)
        self.value = Projection(self.width)

    def project_key_values(self, hidden: Float[Array, "*states width"]) -> KeyValues:
        return KeyValues(self.key(hidden), self.value(hidden))

    def __call__(
        self,
        hidden: Float[Array, "queries width"],
        positions: DecoderPositions,
        key_values: KeyValues,
        key_positions: DecoderPositions,
        training: bool = False,
    ) -> Float[Array, "queries width"]:
        causal_mask = key_positions.steps <= positions.steps[:, None]
        memory = Memory(
            KeyValues(key_values.keys[None], key_values.values[None]),
            make_sibling_mask(positions, key_positions) & causal_mask,
        )

        def sample_mask(rate: float, *shape: int) -> Array | float:
            return sample_dropout_mask(self.make_rng("dropout"), rate, shape) if training else 1.0

        queries = self.query(hidden)[None] * self.width**-0.5
        (result,) = attend(
            queries, [memory], sample_mask(self.weight_dropout, 1, *memory.mask.shape)
        )
        return result.astype(hidden.dtype) * sample_mask(self.result_dropout, *result.shape)
