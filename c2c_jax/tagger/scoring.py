"""Span precision, recall and F1, as conlleval counts them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from c2c_jax.data.utterance import find_tag_spans

Counts = Int[np.ndarray, "*groups 3"]
"""The numbers of correct, predicted and expected spans."""


class Scores(NamedTuple):
    """From 0 to 100."""

    precision: Float[np.ndarray, "*groups"]
    recall: Float[np.ndarray, "*groups"]
    f1: Float[np.ndarray, "*groups"]


def count_spans(
    predicted: Sequence[Sequence[Sequence[str]]],
    expected: Sequence[Sequence[str]],
    slots: Sequence[str],
) -> Int[np.ndarray, "taggers utterances slots 3"]:
    """Returns `Counts` for each tagger, utterance and slot, so that they can be resampled.

    Args:
        predicted: The tags of each utterance, by each tagger.
        expected: The correct tags of each utterance.
        slots: Must include the slot of every span.
    """
    columns = {slot: index for index, slot in enumerate(slots)}
    counts = np.zeros((len(predicted), len(expected), len(slots), 3), np.int16)
    expected_spans = [set(find_tag_spans(tags)) for tags in expected]
    for tagger_counts, tagger_tags in zip(counts, predicted, strict=True):
        for row, tags, targets in zip(tagger_counts, tagger_tags, expected_spans, strict=True):
            spans = set(find_tag_spans(tags))
            for kind, counted in enumerate((spans & targets, spans, targets)):
                for span in counted:
                    row[columns[span.slot], kind] += 1
    return counts


def compute_scores(counts: Counts) -> Scores:
    correct, predicted, expected = np.moveaxis(counts, -1, 0)
    totals = (predicted, expected, (predicted + expected) / 2)
    return Scores(*(100.0 * correct / np.maximum(total, 1e-9) for total in totals))
