"""Diverse beam search as a strategy, with all its beams. Usage: diverse_beam_search.py WORKDIR"""

import sys

import jax
import jax.numpy as jnp
from flax import struct

from c2c_jax.decoding import BeamSearch, Generator, Logits


class DiverseBeamSearch(struct.PyTreeNode):
    """Each group of beams is penalized for the tokens that earlier groups chose at this step.

    This is the Hamming diversity of Vijayakumar et al. (2018).
    """

    group_search: BeamSearch
    group_count: int = struct.field(pytree_node=False)
    penalty: float

    @property
    def beams(self) -> int:
        return self.group_count * self.group_search.beams

    def extend(self, scores: Logits, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        size, parents, tokens = self.group_search.beams, [], []
        counts = jnp.zeros_like(scores[:, :1])
        for start in range(0, self.beams, size):
            # At the first step only beam 0 exists, and every group starts from it.
            is_empty = jnp.isneginf(scores[:, start]).all(axis=-1, keepdims=True)
            indices = jnp.where(is_empty, 0, start) + jnp.arange(size)
            group_scores = jnp.take_along_axis(scores, indices[..., None], axis=1)
            parent, token = self.group_search.extend(group_scores - self.penalty * counts, key)
            counts += jax.nn.one_hot(token, scores.shape[-1]).sum(axis=1, keepdims=True)
            parents.append(jnp.take_along_axis(indices, parent, axis=1))
            tokens.append(token)
        return jnp.hstack(parents), jnp.hstack(tokens)

    def merit(self, scores: jax.Array, lengths: jax.Array) -> jax.Array:
        return self.group_search.merit(scores, lengths)


generator = Generator(sys.argv[1])
decoder, requests = generator.decoder(), generator.requests([generator.originals[:1]])
keys = jax.random.split(jax.random.key(0), 1)

for penalty in (0.0, 3.0):
    strategy = DiverseBeamSearch(BeamSearch(beams=2), group_count=3, penalty=penalty)
    sequences = decoder.replace(strategy=strategy).decode(requests, keys, all_beams=True)
    print(f"penalty {penalty}:", " | ".join(generator.texts(sequences)[0][0]))
