"""Six temperatures and DAA weights in one `vmap` and one compilation. Usage: sweep.py WORKDIR"""

import sys
from functools import partial
from itertools import product

import jax
import numpy as np

from c2c_jax.decoding import Decoder, Generator, Sequences, Temperature

generator = Generator(sys.argv[1])
requests = generator.requests([generator.originals[:1]])
keys = jax.random.split(jax.random.key(0), 1)


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, 0))
def sweep(decoder: Decoder, temperature: jax.Array, daa_weight: jax.Array) -> Sequences:
    changed = decoder.replace(daa_weight=daa_weight).with_processors(Temperature(temperature))
    return changed.decode(requests, keys)


temperatures, daa_weights = np.array(list(product([0.1, 1.0, 2.0], [0.0, 0.2]))).T
swept = sweep(generator.decoder(), temperatures, daa_weights)
for temperature, daa_weight, *fields in zip(temperatures, daa_weights, *swept, strict=True):
    (texts,) = generator.texts(Sequences(*fields))
    print(f"temperature {temperature}, DAA {daa_weight}:", " | ".join(texts))
