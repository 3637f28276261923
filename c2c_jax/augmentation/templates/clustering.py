"""K-medoids on token edit distance."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from c2c_jax.data.templates import Part, Template

Distances = Int[np.ndarray, "templates templates"]

_MAX_REFINEMENTS = 20


def compute_edit_distances(
    templates: Sequence[Template], others: Sequence[Template]
) -> Int[np.ndarray, "templates others"]:
    ids: dict[Part, int] = {}
    rows, columns = (
        [[ids.setdefault(part, len(ids)) for part in template.parts] for template in side]
        for side in (templates, others)
    )
    return cdist(rows, columns, scorer=Levenshtein.distance, dtype=np.int32)


def k_medoids(distances: Distances, k: int) -> list[list[int]]:
    """Splits distinct items into `k` clusters, each ordered from its medoid outwards."""
    medoids = _init_medoids(distances, k)
    for _ in range(_MAX_REFINEMENTS):
        assignments = distances[medoids].argmin(axis=0)
        clusters = [np.flatnonzero(assignments == index) for index in range(k)]
        centers = [
            int(members[distances[members][:, members].sum(axis=1).argmin()])
            for members in clusters
        ]
        if centers == medoids:
            break
        medoids = centers
    return [
        members[distances[medoid, members].argsort(kind="stable")].tolist()
        for medoid, members in zip(medoids, clusters, strict=True)
    ]


def _init_medoids(distances: Distances, k: int) -> list[int]:
    """Adds, `k` times, the medoid that most lowers the total distance to the nearest one."""

    def compute_gains(items: Int[np.ndarray, " items"]) -> Int[np.ndarray, " templates"]:
        return np.maximum(nearest[items, None] - distances[items], 0).sum(axis=0)

    medoids = [int(distances.sum(axis=1).argmin())]
    nearest = distances[medoids[0]].copy()
    gains = compute_gains(np.arange(len(distances)))
    while len(medoids) < k:
        medoid = int(gains.argmax())
        medoids.append(medoid)
        # Only the items that move to the new medoid change any candidate's gain.
        moved = np.flatnonzero(distances[medoid] < nearest)
        gains -= compute_gains(moved)
        nearest[moved] = distances[medoid, moved]
        gains += compute_gains(moved)
    return medoids
