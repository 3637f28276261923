import runpy
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from corpus_helpers import REFERENCE, parse_utterance

import c2c_jax
from c2c_jax.decoding import BeamSearch, Decoder, Generator, Temperature

WORKDIR = REFERENCE / "workdir-1"
KEYS = jax.random.split(jax.random.key(0), 1)


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name):
        monkeypatch.setattr(sys, "argv", [name, str(WORKDIR)])
        names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))
        return names, [line.partition(": ")[2] for line in capsys.readouterr().out.splitlines()]

    return run


def test_the_custom_processor_changes_both_sampling_and_beam_search(run_example):
    _, (sampled, sampled_apart, searched, searched_apart) = run_example("custom_processor")
    assert sampled != sampled_apart
    assert searched != searched_apart


def test_the_sweep_compiles_once_and_equals_a_loop(run_example):
    names, lines = run_example("sweep")
    assert len(set(lines)) == 6
    decoder, settings = names["generator"].decoder(), (names["temperatures"], names["daa_weights"])
    for tokens, temperature, daa_weight in zip(names["swept"].tokens, *settings, strict=True):
        one = decoder.replace(daa_weight=daa_weight).with_processors(Temperature(temperature))
        np.testing.assert_array_equal(tokens, one.decode(names["requests"], names["keys"]).tokens)
    names["sweep"](decoder, *(2 * values for values in settings))
    assert names["sweep"]._cache_size() == 1


def test_the_gradient_equals_a_finite_difference(run_example):
    names, _ = run_example("gradient")
    score, weight = names["score"], names["daa_weight"]
    # A wide step, because bfloat16 would round a narrow one away.
    slope = float(score(weight + 0.03) - score(weight - 0.03)) / 0.06
    assert float(names["slope"]) == pytest.approx(slope, rel=0.03)
    assert float(jax.jacfwd(score)(weight)) == pytest.approx(slope, rel=0.03)
    assert abs(slope) > 1


def test_contrastive_decoding_is_greedy_without_the_amateur(run_example):
    names, (greedy, contrastive) = run_example("contrastive_decoding")
    assert greedy != contrastive
    expert, requests = names["expert"], names["requests"]
    stepwise = names["decode_contrastively"](expert, names["amateur"], requests, 0.0)
    expected = expert.replace(strategy=BeamSearch(1)).decode(requests, KEYS)
    for field in ("tokens", "lengths", "finished", "log_probs"):
        np.testing.assert_allclose(getattr(stepwise, field), getattr(expected, field), atol=1e-4)


def test_diverse_beam_search_separates_its_groups(run_example):
    _, lines = run_example("diverse_beam_search")
    unpenalized, penalized = (set(line.split(" | ")) for line in lines)
    assert len(unpenalized) == 2
    assert len(penalized) > 3


def test_a_limit_beyond_the_decoders_steps_is_not_cut():
    generator = Generator(WORKDIR)
    decoder, requests = generator.decoder(), generator.requests([[parse_utterance("the " * 40)]])
    assert requests.limits.min() > 40 > decoder.steps
    endless = decoder.with_processors(
        lambda _, logits: logits.at[..., generator.end_token].set(-jnp.inf)
    )
    sequences = jax.jit(Decoder.decode)(endless, requests, KEYS)
    np.testing.assert_array_equal(sequences.lengths, requests.limits)
    with pytest.raises(c2c_jax.InputError, match=r"use replace\(steps=99\)"):
        decoder.decode(requests._replace(limits=np.full_like(requests.limits, 99)), KEYS)


def test_only_a_request_with_an_intent_masks_words():
    generator = Generator(WORKDIR)
    assert generator.requests([[parse_utterance("the")]]).allowed.all()
    assert not generator.requests([generator.originals[:1]]).allowed.all()


def test_a_plain_function_steers_the_whole_pipeline():
    (the,) = Generator(WORKDIR).tokens("the")

    def collect_first_words(*processors):
        new = c2c_jax.generate(WORKDIR, count=300, processors=processors).new
        reworded = [u for u in new if u.extra["origin"]["wording"] != "original"]
        return {words[0] for u in reworded for slot, words in u.chunks() if not slot}

    usual, steered = (
        collect_first_words(),
        collect_first_words(lambda _, logits: logits.at[..., the].set(-jnp.inf)),
    )
    assert "the" in usual - steered
    assert steered


def test_a_request_that_cannot_be_met_is_explained():
    generator = Generator(WORKDIR)
    for clusters, message in [
        ([[parse_utterance("the xyzzy")]], "does not know"),
        ([[parse_utterance("the [thing](xyzzy)")]], "does not know"),
        ([[parse_utterance("the " * 500)]], "the maximum is"),
        ([[parse_utterance("the", "xyzzy")]], "unknown intent 'xyzzy'; expected one of"),
        ([[]], "an utterance in each"),
    ]:
        with pytest.raises(c2c_jax.InputError, match=message):
            generator.requests(clusters)
    with pytest.raises(c2c_jax.InputError, match="from 0 to 0"):
        generator.decoder(1)
