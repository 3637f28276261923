"""Means, standard deviations and bootstrap intervals of the taggers' scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from c2c_jax.tagger.scoring import compute_scores

SeedCounts = Int[np.ndarray, "seeds utterances 3"]
"""The correct, predicted and expected labels of each test utterance."""

_RESAMPLE_COUNT = 2000


@dataclass(frozen=True)
class SpanSummary:
    """Means over seeds, from 0 to 100."""

    precision: float
    recall: float
    f1: float
    f1_spread: float
    """The standard deviation over seeds; 0 for one seed."""
    f1_by_seed: tuple[float, ...]
    spans: int
    """The number of spans in the test set."""


@dataclass(frozen=True)
class IntentScore:
    accuracy: float
    utterances: int


@dataclass(frozen=True)
class Confusion:
    expected: str
    predicted: str
    count: float
    """Test utterances, as a mean over seeds."""


@dataclass(frozen=True)
class IntentSummary:
    """Means over seeds. Accuracies are from 0 to 100."""

    intent_accuracy: float
    intent_accuracy_interval: tuple[float, float]
    intent_accuracy_by_seed: tuple[float, ...]
    intents: Mapping[str, IntentScore]
    """Lowest accuracy first."""
    intent_confusions: Sequence[Confusion]
    """Most frequent first."""


@dataclass(frozen=True)
class Gain:
    """A difference in mean score, and its 95% interval."""

    points: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.points:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


def summarize_spans(counts: SeedCounts) -> SpanSummary:
    totals = counts.sum(axis=1)
    precision, recall, f1 = compute_scores(totals)
    spread = float(f1.std(ddof=1)) if len(f1) > 1 else 0.0
    return SpanSummary(
        fmean(precision), fmean(recall), fmean(f1), spread, tuple(f1.tolist()), int(totals[0, -1])
    )


def count_intents(predicted: Sequence[Sequence[str]], expected: Sequence[str]) -> SeedCounts:
    """Counts one predicted and one expected label per utterance, so that F1 equals accuracy."""
    is_correct = np.array(predicted) == np.array(expected)
    return np.stack(np.broadcast_arrays(is_correct, 1, 1), axis=-1)


def summarize_intents(predicted: Sequence[Sequence[str]], expected: Sequence[str]) -> IntentSummary:
    """Scores intents.

    Args:
        predicted: For each seed, the predicted intent of each test utterance.
        expected: The labelled intent of each test utterance.
    """
    counts, seed_count = count_intents(predicted, expected), len(predicted)
    accuracy = compute_gain(counts, np.zeros_like(counts))
    pair_counts = Counter(pair for run in predicted for pair in zip(expected, run, strict=True))
    scores = {
        intent: IntentScore(100 * pair_counts[intent, intent] / (seed_count * count), count)
        for intent, count in Counter(expected).most_common()
    }
    return IntentSummary(
        accuracy.points,
        (accuracy.low, accuracy.high),
        summarize_spans(counts).f1_by_seed,
        dict(sorted(scores.items(), key=lambda item: item[1].accuracy)),
        [
            Confusion(*pair, count / seed_count)
            for pair, count in pair_counts.most_common()
            if pair[0] != pair[1]
        ],
    )


def compute_gain(counts: SeedCounts, reference_counts: SeedCounts) -> Gain:
    """Returns the gain in F1, by a paired bootstrap over both test utterances and seeds."""
    seed_count, utterance_count, _ = counts.shape
    paired_counts = np.stack([counts, reference_counts]).astype(np.float64)
    rng = np.random.default_rng(0)

    def compute_difference(utterance_weights: np.ndarray, seed_indices: ArrayLike) -> float:
        f1_by_seed = compute_scores(utterance_weights @ paired_counts).f1
        f1, reference_f1 = f1_by_seed.take(np.asarray(seed_indices), axis=1).mean(axis=1)
        return float(f1 - reference_f1)

    def resample_difference() -> float:
        indices = rng.integers(utterance_count, size=utterance_count)
        # Drawing n - 1 of n seeds corrects the bootstrap's low variance at small n.
        seed_indices = rng.integers(seed_count, size=max(seed_count - 1, 1))
        return compute_difference(np.bincount(indices, minlength=utterance_count), seed_indices)

    low, high = np.percentile([resample_difference() for _ in range(_RESAMPLE_COUNT)], [2.5, 97.5])
    points = compute_difference(np.ones(utterance_count), np.arange(seed_count))
    return Gain(points, float(low), float(high))
