"""The packed passes of the value sampler equal plain ones."""

import jax
import numpy as np
from corpus_helpers import REFERENCE

from c2c_jax.augmentation.slot_values.completion import CompletionRequest, ValueSampler
from c2c_jax.decoding import cache
from c2c_jax.decoding.processors import MinP
from c2c_jax.distributed import sharding
from c2c_jax.models.params import unflatten_params
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.models.transformer import Transformer

PRETRAINED = PretrainedModel.find(str(REFERENCE / "llama"))
MODEL, PARAMS = Transformer(PRETRAINED.architecture), unflatten_params(PRETRAINED.load_params())
MESH = sharding.make_data_mesh(jax.devices()[:2])


def compute_log_probs(tokens):
    """Of each token but the first."""
    model = MODEL.bind({"params": PARAMS})
    hidden, _ = cache.prefill(model, np.pad(tokens, (0, 20 - len(tokens))))
    return np.asarray(jax.nn.log_softmax(model.compute_logits(hidden)))[
        range(len(tokens) - 1), tokens[1:]
    ]


def test_each_item_is_completed_as_if_it_were_first_in_its_list():
    sampler, prefix_tokens = ValueSampler(MODEL, separator=7, mesh=MESH), [1, 2, 3]
    prefix = sampler.prefill_prefix(PARAMS, np.array(prefix_tokens))
    prompts, lengths = np.array([[4, 5, 6, 7], [8, 7, 0, 0]]), np.array([4, 2])
    next_tokens, layers = sampler.prefill_prompts(PARAMS, prefix, prompts, lengths)
    allowed = np.tile(np.isin(np.arange(320), [7, 30, 31]), (2, 1))
    requests = CompletionRequest(layers, lengths, np.arange(100, 148).reshape(2, 3, 8), allowed)
    sequences = sampler.complete(PARAMS, prefix, requests, np.arange(2), MinP(0.0))

    assert set(np.unique(sequences.tokens)) == {7, 30, 31}
    for index, row in np.ndindex(2, 3):
        tokens, context = (
            np.asarray(sequences.tokens)[index, row],
            [*prefix_tokens, *prompts[index, : lengths[index]]],
        )
        items = [item for item in np.split(tokens, np.flatnonzero(tokens == 7) + 1) if len(item)]
        expected = []
        for first, item in zip(requests.first_token_ids[index, row], items, strict=False):
            first_log_prob, *rest = compute_log_probs([*context, first, *item])[len(context) - 1 :]
            np.testing.assert_allclose(np.log(next_tokens[index, first]), first_log_prob, atol=1e-4)
            expected += rest
        np.testing.assert_allclose(sequences.log_probs[index, row], expected, atol=1e-4)
