"""Finds the most probable well-formed BIO sequence.

Exported models include a copy of this file, so it imports only NumPy.
"""

import numpy as np

# The tag ids are O, then B- and I- of each slot in turn.
_BEGIN, _INSIDE = slice(1, None, 2), slice(2, None, 2)


def get_continuation_ids(tag_ids: np.ndarray) -> np.ndarray:
    """Returns the tag of a token's later pieces: I- for B- and I-, and O for O."""
    return tag_ids + tag_ids % 2


def merge_piece_logits(logits: np.ndarray, piece_counts: np.ndarray) -> np.ndarray:
    """Averages logits of shape [pieces, tags] over each token's pieces.

    A later piece scores a tag by its continuation, so only the first tells B- from I-.
    """
    offsets = piece_counts.cumsum() - piece_counts
    aligned = logits[:, get_continuation_ids(np.arange(logits.shape[1]))]
    aligned[offsets] = logits[offsets]
    return np.add.reduceat(aligned, offsets) / piece_counts[:, None].astype(logits.dtype)


def decode_bio(logits: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the tag ids with the highest total logit in which each I- continues a span.

    Args:
        logits: Of shape [tokens, tags], for texts whose tokens are concatenated.
        lengths: The number of tokens of each text, at least 1.
    """
    offsets = lengths.cumsum() - lengths
    steps = [offsets[lengths > step] + step for step in range(1, lengths.max())]
    # The score of the best path that ends at each token with each tag.
    scores = logits.copy()
    scores[offsets, _INSIDE] = -np.inf
    for tokens in steps:
        previous = scores[tokens - 1]
        previous -= previous.max(axis=1, keepdims=True)
        scores[tokens, _INSIDE] += np.maximum(previous[:, _BEGIN], previous[:, _INSIDE])
    tag_ids = scores.argmax(axis=1)
    for tokens in reversed(steps):
        tokens = tokens[(tag_ids[tokens] > 0) & (tag_ids[tokens] % 2 == 0)]
        inside_ids = tag_ids[tokens]
        follows_begin = scores[tokens - 1, inside_ids - 1] >= scores[tokens - 1, inside_ids]
        tag_ids[tokens - 1] = inside_ids - follows_begin
    return tag_ids
