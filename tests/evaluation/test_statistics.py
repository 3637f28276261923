import numpy as np
import pytest

from c2c_jax.evaluation.statistics import (
    Confusion,
    Gain,
    IntentScore,
    compute_gain,
    count_intents,
    summarize_intents,
)
from c2c_jax.evaluation.verdict import MetricResult, format_verdict

ABOVE, AROUND, BELOW = Gain(3, 2, 4), Gain(1, -1, 3), Gain(-3, -4, -2)


def make_counts(is_correct):
    return count_intents(is_correct, [True] * is_correct.shape[1])


def test_the_interval_is_paired_and_covers_utterances_and_seeds():
    is_correct = np.tile(np.arange(400) < 200, (4, 1))
    reference = make_counts(is_correct)
    assert compute_gain(reference, reference) == Gain(0, 0, 0)
    uniform = compute_gain(make_counts(is_correct | (np.arange(400) >= 360)), reference)
    margin = 196 * (0.1 * 0.9 / 400) ** 0.5
    assert (uniform.low, uniform.high) == pytest.approx((10 - margin, 10 + margin), abs=0.5)
    one_seed_improves = is_correct | (np.arange(400) >= [[240], [400], [400], [400]])
    outlier = compute_gain(make_counts(one_seed_improves), reference)
    assert (outlier.points, outlier.low) == (pytest.approx(uniform.points), 0)


def test_intents_are_summarized_over_seeds():
    summary = summarize_intents([list("aaab" * 100), list("aabb" * 100)], list("aabc" * 100))
    assert (summary.intent_accuracy, summary.intent_accuracy_by_seed) == (62.5, (50, 75))
    assert summary.intent_accuracy_interval == pytest.approx((46, 78.5), abs=1)
    assert list(summary.intents.items()) == [
        ("c", IntentScore(0, 100)),
        ("b", IntentScore(50, 100)),
        ("a", IntentScore(100, 200)),
    ]
    assert summary.intent_confusions == [Confusion("c", "b", 100), Confusion("b", "a", 50)]


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ([(ABOVE, ABOVE)], "The new utterances helped"),
        ([(ABOVE, None)], "The new utterances helped"),
        (
            [(ABOVE, AROUND)],
            "The new utterances helped, but not measurably more than swapping slot values",
        ),
        ([(ABOVE, BELOW)], "The new utterances helped, but less than swapping slot values"),
        ([(AROUND, ABOVE)], "No measurable gain"),
        ([(Gain(0, 0, 0), Gain(0, 0, 0))], "No measurable gain"),
        ([(BELOW, ABOVE)], "The new utterances did harm"),
        ([(AROUND, AROUND), (ABOVE, ABOVE)], "The new utterances helped"),
        ([(AROUND, AROUND), (BELOW, BELOW)], "The new utterances did harm"),
        ([(ABOVE, AROUND), (BELOW, BELOW)], "Mixed result"),
    ],
)
def test_the_verdict_follows_the_intervals(gains, expected):
    metrics = [MetricResult("metric", *pair, 3, 100) for pair in gains]
    assert format_verdict(metrics).startswith(f"{expected}:")


def test_a_mixed_verdict_states_each_finding():
    slots = MetricResult("slot F1", ABOVE, ABOVE, 3, 100)
    intents = MetricResult("intent accuracy", BELOW, None, 3, 100)
    assert format_verdict([slots, intents]) == (
        "Mixed result: slot F1 changed by +3.0 against the originals alone and by +3.0 against "
        "swapped values (helped); intent accuracy changed by -3.0 against the originals alone "
        "(did harm)."
    )


@pytest.mark.parametrize(("seed_count", "utterance_count"), [(1, 500), (5, 6)])
@pytest.mark.parametrize("gain", [ABOVE, AROUND, BELOW])
def test_one_seed_or_few_test_utterances_are_inconclusive(gain, seed_count, utterance_count):
    verdict = format_verdict([MetricResult("slot F1", gain, gain, seed_count, utterance_count)])
    assert verdict.startswith("Inconclusive:")
    assert f"not {seed_count} and {utterance_count}" in verdict
