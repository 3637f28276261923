import random
from dataclasses import replace

import pytest

import c2c_jax
from c2c_jax import InputError, Utterance
from c2c_jax.data.templates import delexicalize
from c2c_jax.data.tokens import tokenize
from c2c_jax.evaluation.data import Splits, swap_values
from c2c_jax.evaluation.leakage import check_leakage

TRAIN, TEST = list(c2c_jax.read("demo:train")), list(c2c_jax.read("demo:test"))


def swap_new_values(sources, count=1500):
    return swap_values(sources, count, 0, {utterance.text_key for utterance in sources})


def remove_slots(utterances):
    return [replace(u, tags=["O"] * len(u.tokens)) for u in utterances]


def shuffle_words(sources):
    """Simulates a generator that keeps nothing of its training set but the vocabulary."""
    rng = random.Random(0)
    return [replace(u, tokens=rng.sample(u.tokens, len(u.tokens))) for u in remove_slots(sources)]


def insert_word(sources):
    return [Utterance((*u.tokens, "thanks"), (*u.tags, "O"), u.intent) for u in sources]


def restyle(utterance):
    chunks = ((slot, tokenize(" ".join(tokens).upper())) for slot, tokens in utterance.chunks())
    return Utterance.from_chunks([*chunks, (None, ["?"])])


@pytest.mark.parametrize(
    "new",
    [
        swap_new_values(TRAIN + TEST),
        swap_new_values(TRAIN + TEST[:15]),
        list(map(restyle, swap_new_values(TRAIN + TEST))),
        TEST,
    ],
    ids=["all", "a tenth", "restyled", "exact"],
)
@pytest.mark.parametrize("splits", [Splits(TRAIN, [], TEST), Splits(TRAIN, TEST[:50], TEST[50:])])
def test_output_derived_from_held_out_data_is_refused(new, splits):
    with pytest.raises(InputError, match=r"^more\.yml: .* probably made from them"):
        check_leakage(new, splits, "more.yml")


def test_leakage_is_detected_among_many_novel_templates():
    rng = random.Random(0)
    novel = [
        Utterance([f"w{rng.randrange(999)}" for _ in range(8)], ["O"] * 8) for _ in range(3000)
    ]
    check_leakage(swap_new_values(TRAIN) + novel, Splits(TRAIN, [], TEST), None)
    with pytest.raises(InputError, match="probably made from them"):
        check_leakage(swap_new_values(TRAIN + TEST[:15]) + novel, Splits(TRAIN, [], TEST), None)


@pytest.mark.parametrize("augment", [shuffle_words, insert_word])
def test_leakage_is_detected_without_slots(augment):
    training, test = remove_slots(TRAIN), remove_slots(TEST)
    check_leakage(augment(training), Splits(training, [], test), None)
    with pytest.raises(InputError, match="probably made from them"):
        check_leakage(augment(training + test[:50]), Splits(training, [], test), None)


def test_training_templates_with_the_test_sets_values_are_accepted():
    templates = set(map(delexicalize, TRAIN))
    swapped = swap_new_values(TRAIN + TEST)
    new = [u for u in swapped if delexicalize(u) in templates]
    assert len(new) > 500
    check_leakage(new, Splits(TRAIN, [], TEST), None)


def test_a_refilled_sample_of_the_same_distribution_is_accepted():
    check_leakage(swap_new_values(TRAIN + TEST[::2]), Splits(TRAIN, [], TEST[1::2]), None)


def test_real_logs_are_accepted_unless_they_include_the_test_set(public_data):
    snips, test = (list(c2c_jax.read(public_data / "snips" / part)) for part in ("train", "test"))
    splits, logs = Splits(snips[:130], [], test), snips[130:2130]
    check_leakage(swap_new_values(logs, 3000), splits, None)
    with pytest.raises(InputError, match="templates that only test or dev utterances have"):
        check_leakage(swap_new_values(logs + test, 3000), splits, None)


@pytest.mark.parametrize("test", [TRAIN[:1], TEST[:1]])
def test_tiny_sets_are_accepted(test):
    check_leakage(TRAIN[1:2], Splits(TRAIN[:1], [], test), None)
