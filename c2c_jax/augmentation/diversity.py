"""How far templates differ from the training set's and from each other."""

import random
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from c2c_jax.augmentation.templates.clustering import compute_edit_distances
from c2c_jax.data.templates import Template

# Distances are a mean over at most this many outputs, so that their cost grows linearly.
_SAMPLE_SIZE = 500


class Diversity(NamedTuple):
    inter_ratio: float
    """The share of outputs that the training set lacks."""
    intra_ratio: float
    """Distinct outputs, as a share of all."""
    inter_distance: float
    """The mean least edit distance to the training set."""
    intra_distance: float
    """The mean least edit distance to another output."""


def measure_diversity(outputs: Sequence[Template], training: Sequence[Template]) -> Diversity:
    """Ignores case and intents."""
    if not outputs:
        return Diversity(0, 0, 0, 0)
    outputs = [Template(output.normalize_parts()) for output in outputs]
    counts, known = (
        Counter(outputs),
        {Template(template.normalize_parts()) for template in training},
    )
    sample = random.Random(0).sample(outputs, min(len(outputs), _SAMPLE_SIZE))
    unique_outputs = [output for output in sample if counts[output] == 1]
    # The least of an output's distances is to itself.
    nearest_distances = np.sort(compute_edit_distances(unique_outputs, list(counts)), axis=1)[
        :, 1:2
    ]
    return Diversity(
        fmean(output not in known for output in outputs),
        len(counts) / len(outputs),
        float(compute_edit_distances(sample, list(known)).min(axis=1).mean()),
        float(nearest_distances.sum() / len(sample)),
    )
