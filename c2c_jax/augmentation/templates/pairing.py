"""Dispersed cluster pairing: which templates the model reads, and which it learns to write."""

import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from jaxtyping import Int

from c2c_jax.augmentation.templates.clustering import Distances, compute_edit_distances, k_medoids
from c2c_jax.config import Config, PairingConfig
from c2c_jax.data.templates import ClusterPair, Template, collect_templates
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus

# Larger groups are paired in parts, so that cost grows linearly and not with the square.
_MAX_GROUP_SIZE = 1024
_MIN_TEMPLATES = 5


def build_training_pairs(corpus: Corpus, config: Config) -> list[ClusterPair]:
    """Pairs the templates within `model.max_tokens`. Raises `InputError` if there are too few."""
    templates = collect_templates(corpus)
    short_templates = [
        template for template in templates if len(template.parts) <= config.model.max_tokens
    ]
    pairs = pair_clusters(short_templates, config.pairing, len(corpus))
    if len(short_templates) < _MIN_TEMPLATES <= len(templates):
        cause = (
            f"only {len(short_templates)} utterances are within {config.model.max_tokens} tokens; "
            "put a blank line between utterances, or raise config.model.max_tokens"
        )
    elif len(short_templates) < _MIN_TEMPLATES:
        cause = (
            f"too little to learn from: at least {_MIN_TEMPLATES} utterances must differ in more "
            f"than their slot values, and {len(templates)} do; label more, ideally 100 or so"
        )
    elif not pairs:
        cause = (
            "too little to learn from with this config, which needs "
            f"{2 * get_source_size(config.pairing, len(corpus))} wordings with the same intent and "
            "slots; use --config default, which has no such need, or label more"
        )
    else:
        return pairs
    raise InputError(cause, corpus.source)


def get_source_size(config: PairingConfig, utterance_count: int) -> int:
    """The mean size of a source cluster."""
    if config.source_size is not None:
        return config.source_size
    return 2 if utterance_count < 300 else 3 if utterance_count < 2000 else 5


def pair_clusters(
    templates: Sequence[Template], config: PairingConfig, utterance_count: int
) -> list[ClusterPair]:
    """Pairs distinct templates, within each frame or within each intent."""
    size = get_source_size(config, utterance_count)
    return [
        pair
        for group in _iter_groups(templates, config)
        for pair in _pair_group(group, config, size)
    ]


def _iter_groups(templates: Sequence[Template], config: PairingConfig) -> Iterator[list[Template]]:
    groups: dict[Hashable, list[Template]] = defaultdict(list)
    for template in templates:
        frame = template.frame if config.scope == "frame" else None
        groups[template.intent, frame].append(template)
    for group in groups.values():
        parts = -(-len(group) // _MAX_GROUP_SIZE)
        yield from (group[start::parts] for start in range(parts))


def _pair_group(group: list[Template], config: PairingConfig, size: int) -> Iterator[ClusterPair]:
    pairs_all_templates = config.scope == "intent"
    if len(group) < 2 * size and not pairs_all_templates:
        return
    if len(group) == 1:
        yield ClusterPair(tuple(group), tuple(group))
        return
    distances = compute_edit_distances(group, group)
    if config.shuffled:
        # The distances now describe other templates, so the clusters are random but no larger.
        group = random.Random(0).sample(group, len(group))
    target_counts = np.zeros(len(group), np.int32) if pairs_all_templates else None
    for cluster in k_medoids(distances, max(2, len(group) // size)):
        for sources in np.array_split(cluster, -(-len(cluster) // config.max_source_size)):
            targets = select_dispersed_targets(distances, sources.tolist(), config, target_counts)
            if target_counts is not None:
                target_counts[targets] += 1
            yield ClusterPair(tuple(group[i] for i in sources), tuple(group[i] for i in targets))


def select_dispersed_targets(
    distances: Distances,
    sources: list[int],
    config: PairingConfig,
    target_counts: Int[np.ndarray, " templates"] | None = None,
) -> list[int]:
    """Repeatedly picks the template farthest from the sources and from the earlier picks.

    Given `target_counts`, only the least used templates are eligible. Otherwise a few
    outliers would be every cluster's targets.
    """
    min_distances = distances[sources].min(axis=0)
    targets: list[int] = []
    while len(targets) < config.ranks:
        eligible = min_distances >= (max(config.min_distance, 1) if targets else 1)
        if not eligible.any():
            break
        if target_counts is not None:
            eligible &= target_counts == target_counts[eligible].min()
        targets.append(int(np.where(eligible, min_distances, 0).argmax()))
        min_distances = np.minimum(min_distances, distances[targets[-1]])
    return targets
