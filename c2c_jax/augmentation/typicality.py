"""How typical a new text is of its group, calibrated on held-out originals.

The groups are intents for paraphrases, pools for slot values, and the whole corpus for a log.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from c2c_jax.tagger.model import Tokens

Embedder = Callable[[Sequence[Tokens]], Float[np.ndarray, "texts width"]]
"""Returns a unit vector for each text."""
Member = tuple[Hashable, tuple[str, ...]]
"""A group, and a text that belongs to it or is meant to."""

_MAX_HELD_OUT_COUNT = 2000


class Typicality(NamedTuple):
    """A rank is the share of held-out originals that measure lower than the text."""

    similarity_rank: Float[np.ndarray, " texts"]
    """Of the cosine to the nearest originals of the text's group."""
    margin_rank: Float[np.ndarray, " texts"]
    """Of that cosine, less the highest for another group."""
    is_nearest: Bool[np.ndarray, " texts"]
    """Whether that margin is positive."""


class TypicalityScorer:
    def __init__(self, originals: Iterable[Member], embed_texts: Embedder, neighbor_count: int = 1):
        """A text's cosine to a group is the mean over its `neighbor_count` nearest originals."""
        groups, texts = zip(*dict.fromkeys(originals), strict=True)
        self._embed_texts, self._vectors = embed_texts, embed_texts(texts)
        self._neighbor_count = neighbor_count
        self._group_ids = {group: index for index, group in enumerate(dict.fromkeys(groups))}
        self._original_ids = np.array([self._group_ids[group] for group in groups])

    def score(self, queries: Sequence[Member], *, within_groups: bool = False) -> Typicality:
        """Ranks `queries` among all originals, or `within_groups` among those of their groups."""
        query_ids = np.array([self._group_ids[group] for group, _ in queries])
        vectors = self._embed_texts([text for _, text in queries])
        similarity, margin = self._compare(vectors @ self._vectors.T, query_ids)

        indices = np.flatnonzero(np.isin(self._original_ids, query_ids) | (not within_groups))
        indices = indices[:: -(-len(indices) // _MAX_HELD_OUT_COUNT)]
        cosines = self._vectors[indices] @ self._vectors.T
        cosines[np.arange(len(indices)), indices] = -1
        held_out = np.sort(self._compare(cosines, self._original_ids[indices]))
        similarity_rank, margin_rank = (
            reference.searchsorted(actual) / len(reference)
            for reference, actual in zip(held_out, (similarity, margin), strict=True)
        )
        return Typicality(similarity_rank, margin_rank, margin > 0)

    def _compare(
        self, cosines: Float[np.ndarray, "texts originals"], group_ids: Int[np.ndarray, " texts"]
    ) -> tuple[Float[np.ndarray, " texts"], Float[np.ndarray, " texts"]]:
        """Returns each text's cosine to its group, and the margin of that."""
        by_group = np.column_stack(
            [
                np.sort(cosines[:, self._original_ids == index])[:, -self._neighbor_count :].mean(1)
                for index in self._group_ids.values()
            ]
        )
        is_own = np.arange(len(self._group_ids)) == group_ids[:, None]
        return by_group[is_own], by_group[is_own] - np.where(is_own, 0, by_group).max(axis=1)
