import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from c2c_jax.decoding.processors import MinP, Temperature
from c2c_jax.decoding.search import search
from c2c_jax.decoding.strategies import BeamSearch, Sampling

TOKENS, END, STEPS, RANKS, CLUSTERS = 3, 2, 4, 2, 12
# A toy model: each cluster and rank has random logits for every possible prefix.
TABLES = np.random.default_rng(0).normal(
    0, 1.5, (CLUSTERS, RANKS, *[TOKENS] * STEPS, STEPS, TOKENS)
)


def run_toy_step(state, cache):
    return jax.vmap(lambda table, tokens: table[(*tokens.T, state.step)])(
        cache, state.tokens
    ), cache


@partial(jax.jit, static_argnames="all_beams")
def run_search(strategy, processors=(), tables=TABLES, limit=STEPS, all_beams=False):
    keys = jax.random.split(jax.random.key(0), len(tables))
    limits = jnp.full((len(tables), RANKS), limit)
    options = {"strategy": strategy, "processors": processors, "steps": STEPS, "end_token": END}
    return search(
        run_toy_step, jnp.asarray(tables), None, keys, limits, all_beams=all_beams, **options
    )


def pad_tokens(tokens):
    return (*tokens, *[END] * (STEPS - len(tokens)))


def compute_next_log_probs(table, prefix):
    logits = table[(*pad_tokens(prefix), len(prefix))]
    return logits - np.logaddexp.reduce(logits)


def enumerate_sequences(table):
    for length in range(STEPS):
        for words in itertools.product(range(END), repeat=length):
            tokens = (*words, END)
            yield (
                tokens,
                sum(compute_next_log_probs(table, tokens[:i])[t] for i, t in enumerate(tokens)),
            )


@pytest.mark.parametrize("length_penalty", [0.0, 1.0, 2.0])
def test_wide_beam_search_matches_exhaustive_search(length_penalty):
    result = jax.device_get(run_search(BeamSearch(32, length_penalty)))
    assert result.finished.all()
    for index in np.ndindex(CLUSTERS, RANKS):
        tokens, score = max(
            enumerate_sequences(TABLES[index]), key=lambda s: s[1] / len(s[0]) ** length_penalty
        )
        assert (tuple(result.tokens[index]), result.lengths[index]) == (
            pad_tokens(tokens),
            len(tokens),
        )
        assert result.scores[index] == pytest.approx(score, abs=1e-4)
        assert result.log_probs[index].sum() == pytest.approx(score, abs=1e-4)
    assert (result.tokens != run_search(BeamSearch(1, length_penalty)).tokens).any()


def test_all_beams_are_the_exhaustive_ranking():
    result = jax.device_get(run_search(BeamSearch(32), all_beams=True))
    for index in np.ndindex(CLUSTERS, RANKS):
        ranking = sorted(enumerate_sequences(TABLES[index]), key=lambda s: -s[1] / len(s[0]))
        assert result.finished[index].tolist() == [True] * 15 + [False] * 17
        assert list(map(tuple, result.tokens[index][:15])) == [pad_tokens(t) for t, _ in ranking]


def test_one_beam_is_greedy_and_so_is_sampling_from_the_top_token():
    results = jax.device_get((run_search(BeamSearch(1)), run_search(Sampling(), (MinP(1.0),))))
    for index in np.ndindex(CLUSTERS, RANKS):
        tokens = []
        while len(tokens) < STEPS and END not in tokens:
            tokens.append(compute_next_log_probs(TABLES[index], tokens).argmax())
        for result in results:
            assert tuple(result.tokens[index]) == pad_tokens(tokens)
            assert result.finished[index] == (END in tokens)


@pytest.mark.parametrize("temperature", [1.0, 2.0])
def test_samples_follow_the_model(temperature):
    tables = np.broadcast_to(TABLES[0, 0], (4000, *TABLES.shape[1:]))
    result = run_search(Sampling(), (Temperature(temperature),), tables)
    for tokens, score in enumerate_sequences(TABLES[0, 0] / temperature):
        frequency = (np.asarray(result.tokens) == pad_tokens(tokens)).all(axis=-1).mean()
        assert frequency == pytest.approx(np.exp(score), abs=0.02)


@pytest.mark.parametrize("strategy", [Sampling(), BeamSearch(4)])
def test_a_processor_and_a_limit_are_applied(strategy):
    only_ones = jax.tree_util.Partial(lambda _, logits: logits.at[..., ::2].set(-jnp.inf))
    result = run_search(strategy, (only_ones,), limit=3)
    assert (result.tokens == np.array([1, 1, 1, END])).all()
    assert not result.finished.any()


@pytest.mark.parametrize("strategy", [Sampling(), BeamSearch(4)])
def test_masking_every_token_gives_no_result(strategy):
    result = run_search(strategy, (jax.tree_util.Partial(lambda _, logits: logits - jnp.inf),))
    assert not result.finished.any()
    assert np.isneginf(result.scores).all()


def test_choosing_by_blocks_is_choosing_among_all_tokens():
    scores = np.random.default_rng(0).normal(0, 2, (RANKS, 3, 256)).astype(np.float32)
    scores[..., 64:128] = -np.inf
    parents, tokens = BeamSearch(3).extend(scores, None)
    best = np.argsort(-scores.reshape(RANKS, -1))[:, :3]
    np.testing.assert_array_equal(parents * 256 + tokens, best)

    _, sampled = Sampling().extend(
        np.broadcast_to(scores[0, 0], (20_000, 1, 256)), jax.random.key(0)
    )
    frequencies = np.bincount(sampled.ravel(), minlength=256) / len(sampled)
    np.testing.assert_allclose(frequencies, jax.nn.softmax(scores[0, 0]), atol=0.01)
    assert not frequencies[64:128].any()


def test_a_processors_numbers_can_be_vmapped():
    temperatures = jnp.array([0.1, 5.0])
    both = jax.vmap(lambda value: run_search(Sampling(), (Temperature(value),)).tokens)(
        temperatures
    )
    for tokens, value in zip(both, temperatures, strict=True):
        np.testing.assert_array_equal(tokens, run_search(Sampling(), (Temperature(value),)).tokens)
    assert (both[0] != both[1]).any()
