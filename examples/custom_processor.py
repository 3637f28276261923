"""One logit processor, used by both sampling and beam search. Usage: custom_processor.py WORKDIR"""

import sys

import jax
from flax import struct

from c2c_jax.decoding import BeamSearch, Generator, Logits, Sampling, SearchState


class SiblingPenalty(struct.PyTreeNode):
    """Marks down each word by the number of other ranks that have used it."""

    weight: float

    def __call__(self, state: SearchState, logits: Logits) -> Logits:
        leaders = state.tokens[:, 0]  # [ranks, steps], filled up with the end token.
        used = jax.nn.one_hot(leaders, logits.shape[-1]).max(axis=1)
        by_others = (used.sum(axis=0) - used).at[:, generator.end_token].set(0)
        return logits - self.weight * by_others[:, None]


generator = Generator(sys.argv[1])
requests = generator.requests([generator.originals[:1]])
keys, decoder = jax.random.split(jax.random.key(0), 1), generator.decoder()

for strategy in (Sampling(), BeamSearch(beams=4)):
    for weight in (0.0, 0.5):
        changed = decoder.replace(strategy=strategy).with_processors(SiblingPenalty(weight))
        (texts,) = generator.texts(changed.decode(requests, keys))
        print(f"{type(strategy).__name__}, penalty {weight}:", " | ".join(texts))
