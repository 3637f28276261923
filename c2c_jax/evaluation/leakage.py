"""Detecting augmented data that was derived from the test or dev set.

A feature that only one held-out utterance has is rarely reproduced by chance. The real data gives
the chance rate: how often one real utterance reproduces such a feature of another (a Good-Turing
estimate). Augmented data is refused if its rate is significantly higher. Slot values are ignored,
because value lists legitimately share them with the test set.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.stats import binom, fisher_exact

from c2c_jax.augmentation.templates.clustering import compute_edit_distances
from c2c_jax.data.templates import Template, delexicalize
from c2c_jax.data.tokens import tokenize
from c2c_jax.data.utterance import Utterance
from c2c_jax.errors import InputError
from c2c_jax.evaluation.data import Splits

_SIGNIFICANCE_LEVEL = 0.05
# Exact copies of this many held-out texts, and this share of them, are refused without a test.
_EXACT_COPY_COUNT, _EXACT_COPY_SHARE = 5, 0.5
# A template is a copy of another if it is this many token edits closer to it than any real one is.
_COPY_MARGIN = 3
# Larger samples match exactly more often: 14% for 13,000 real utterances of Snips.
_MIN_CHANCE_EXACT_SHARE = 0.2
_DISTANCE_BATCH_SIZE = 256


class Overlap(NamedTuple):
    p_value: float
    """The probability of so many copies from a fresh sample of real utterances."""
    copy_count: int
    """Features of a single held-out utterance that the new utterances reproduce."""
    feature_name: str


def check_leakage(new: Sequence[Utterance], splits: Splits, source: Path | str | None) -> None:
    """Raises `InputError` if `new` was probably derived from the test or dev set.

    Args:
        new: The augmented utterances, without the originals.
        splits: The original utterances.
        source: The file that `new` came from, for the message.
    """
    texts, overlap = splits.held_out_texts, measure_overlap(new, splits)
    exact_copy_count = len(texts & {utterance.text_key for utterance in new})
    if exact_copy_count >= max(_EXACT_COPY_COUNT, _EXACT_COPY_SHARE * len(texts)):
        evidence = f"contains {exact_copy_count:,} test or dev utterances"
    elif overlap.p_value < _SIGNIFICANCE_LEVEL:
        evidence = (
            f"reproduces {overlap.copy_count:,} {overlap.feature_name} that only test or dev "
            f"utterances have, more than chance explains (p = {overlap.p_value:.1g})"
        )
    else:
        return
    raise InputError(
        f"{evidence}, so it was probably made from them; augment the training file alone", source
    )


def measure_overlap(new: Iterable[Utterance], splits: Splits) -> Overlap:
    """Returns the most significant overlap of `new` with the test and dev sets."""
    held_out = (u for u in (*splits.test, *splits.dev) if u.text_key in splits.held_out_texts)
    templates = [_extract_templates(part) for part in (new, splits.training, held_out)]
    return min(*_measure_template_overlaps(*templates), _measure_word_overlap(*templates))


def _extract_templates(utterances: Iterable[Utterance]) -> list[Template]:
    """Returns one template per distinct text, in a format-independent case and tokenization."""
    return [
        Template(
            tuple(
                token
                for part in delexicalize(utterance).normalize_parts()
                for token in (tokenize(part) if isinstance(part, str) else [part])
            )
        )
        for utterance in {utterance.text_key: utterance for utterance in utterances}.values()
    ]


def _measure_template_overlaps(
    new: Sequence[Template], training: Sequence[Template], held_out: Sequence[Template]
) -> tuple[Overlap, Overlap]:
    real, new = [*held_out, *training], list(set(new))
    # Column 0 is each template's distance to itself.
    _, nearest, second_nearest = _find_smallest_distances(real, real, 3).T
    to_new, to_real = _find_smallest_distances(held_out, new, 1)[:, 0], nearest[: len(held_out)]

    # Near copies, against the templates that are far from every real one. This detects edits.
    copy_count = int(np.sum(to_new + _COPY_MARGIN <= to_real))
    table = [
        [copy_count, np.sum(_find_smallest_distances(new, real, 1) >= _COPY_MARGIN)],
        [np.sum(nearest + _COPY_MARGIN <= second_nearest), np.sum(nearest >= _COPY_MARGIN)],
    ]
    # Exact copies, against near misses. This detects refilling among many generated templates.
    exact_count, closer_count = _count_closer(to_new, to_real)
    real_exact_count, real_closer_count = _count_closer(nearest, second_nearest)
    chance_share = max(real_exact_count / (real_closer_count + 1), _MIN_CHANCE_EXACT_SHARE)
    return (
        Overlap(fisher_exact(table, alternative="greater").pvalue, copy_count, "templates"),
        Overlap(binom.sf(exact_count - 1, closer_count, chance_share), exact_count, "templates"),
    )


def _count_closer(distances: np.ndarray, other_distances: np.ndarray) -> tuple[int, int]:
    """Among isolated templates, counts `distances` of 0, and those below `other_distances`."""
    is_closer = (other_distances >= _COPY_MARGIN) & (distances < other_distances)
    return int(np.sum(distances[is_closer] == 0)), int(np.sum(is_closer))


def _measure_word_overlap(
    new: Sequence[Template], training: Sequence[Template], held_out: Sequence[Template]
) -> Overlap:
    """Detects a generator that rewords its training set completely."""
    new_words, training_words, held_out_words = (
        Counter(word for template in part for word in set(template.words))
        for part in (new, training, held_out)
    )
    real_words = training_words + held_out_words
    word_count_by_frequency = Counter(real_words.values())
    copy_count = sum(real_words[word] == held_out_words[word] == 1 for word in new_words)
    table = [
        [copy_count, len(new_words.keys() - real_words.keys())],
        [2 * word_count_by_frequency[2], word_count_by_frequency[1]],
    ]
    return Overlap(fisher_exact(table, alternative="greater").pvalue, copy_count, "words")


def _find_smallest_distances(
    queries: Sequence[Template], references: Sequence[Template], count: int
) -> Int[np.ndarray, "queries count"]:
    """Returns each query's `count` smallest edit distances, ascending; 0 if there are too few."""
    smallest = np.zeros((len(queries), count), int)
    for start in range(0, len(queries), _DISTANCE_BATCH_SIZE):
        rows = slice(start, start + _DISTANCE_BATCH_SIZE)
        distances = np.sort(compute_edit_distances(queries[rows], references))
        smallest[rows, : len(references)] = distances[:, :count]
    return smallest
