"""Contrastive decoding with two models. Usage: contrastive_decoding.py WORKDIR [AMATEUR_WORKDIR]

Among the tokens that the expert finds plausible, it picks the one that the expert prefers most to
the amateur (Li et al., 2023). The amateur must be trained on the same corpus and vocabulary. By
default it is the expert with halved weights.
"""

import sys

import jax
import jax.numpy as jnp

from c2c_jax.decoding import Decoder, Generator, Request, Sequences


def decode_contrastively(
    expert: Decoder, amateur: Decoder, requests: Request, amateur_weight: float
) -> Sequences:
    expert_cache, amateur_cache = expert.prefill(requests), amateur.prefill(requests)
    for _ in range(requests.limits.max()):
        logits = expert.apply_processors(expert_cache)
        is_plausible = logits >= logits.max(axis=-1, keepdims=True) + jnp.log(0.1)
        contrast = jnp.where(is_plausible, logits - amateur_weight * amateur_cache.logits, -jnp.inf)
        tokens = contrast.argmax(axis=-1)
        expert_cache = expert.append_tokens(expert_cache, tokens)
        amateur_cache = amateur.append_tokens(amateur_cache, tokens)
    return expert_cache.sequences


generator = Generator(sys.argv[1])
expert, requests = generator.decoder(), generator.requests([generator.originals[:1]])
if sys.argv[2:]:
    amateur = Generator(sys.argv[2]).decoder()
else:
    amateur = expert.replace(params=jax.tree.map(lambda weight: weight / 2, expert.params))

for amateur_weight in (0.0, 1.0):
    (texts,) = generator.texts(decode_contrastively(expert, amateur, requests, amateur_weight))
    print(f"amateur weight {amateur_weight}:", " | ".join(texts))
