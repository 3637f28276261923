"""The gradient of a sequence score with respect to the DAA weight. Usage: gradient.py WORKDIR"""

import sys

import jax

from c2c_jax.decoding import Generator

generator = Generator(sys.argv[1])
decoder, requests = generator.decoder(), generator.requests([generator.originals[:1]])
sequences = decoder.decode(requests, jax.random.split(jax.random.key(0), 1))


def score(daa_weight: float) -> jax.Array:
    return decoder.replace(daa_weight=daa_weight).score(requests, sequences).sum()


for daa_weight in (0.0, 0.01, 0.1):
    value, slope = jax.value_and_grad(score)(daa_weight)
    print(f"DAA {daa_weight}: log probability {value:.3f}, slope {slope:.3f}")
