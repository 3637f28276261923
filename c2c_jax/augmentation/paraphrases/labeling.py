"""Labels sampled paraphrases, and keeps those that resemble their intent as its originals do."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from c2c_jax.augmentation.llm.reading import validate_candidates
from c2c_jax.augmentation.llm.style import CorpusStyle
from c2c_jax.augmentation.slot_values.profanity import is_profane
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.typicality import Embedder, TypicalityScorer
from c2c_jax.config import Config, TaggerConfig
from c2c_jax.data.utterance import Utterance, collect_slots
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.tagger.encoder_model import PretrainedEncoder
from c2c_jax.tagger.training import train_taggers

# A paraphrase must be as typical of its intent as this share of the held-out originals.
_MIN_TYPICALITY = 0.3
_MIN_TAG_CONFIDENCE = 0.85
# An intent keeps its best paraphrases: as many as it has originals, or this many.
_MIN_LIMIT = 12
_NEIGHBOR_COUNT = 2


def label_paraphrases(
    texts: Sequence[tuple[str | None, str]],
    statistics: CorpusStatistics,
    refilled: Sequence[Utterance],
    encoder: PretrainedEncoder,
    config: Config,
    seed: int,
    progress: bool,
) -> list[Utterance]:
    """Returns the accepted paraphrases, each with its typicality as `origin.score`.

    Args:
        texts: Each text, after the intent that it was written for.
        statistics: Of the originals.
        refilled: The originals with other values, from which the tagger learns to find new ones.
        encoder: Embeds the texts, and is fine-tuned as the tagger.
        config: Its `devices` section applies.
        seed: For the tagger.
        progress: Whether to show a progress bar.
    """
    corpus, style = statistics.usable, CorpusStyle(statistics.usable)
    unlabelled = [
        style.build_utterance([(text, None)], intent)
        for intent, text in texts
        if not is_profane(text.replace(",", " ").strip(".?!").split())
    ]
    if not unlabelled:
        return []
    config = replace(config, tagger=TaggerConfig(config.invent.encoder))
    scores = measure_typicality(unlabelled, corpus, encoder.make_embedder(Hardware(config.devices)))
    scored = [
        (u, s) for u, s in zip(unlabelled, scores.tolist(), strict=True) if s >= _MIN_TYPICALITY
    ]
    if scored and collect_slots(corpus):
        label = "Training the labeller" if progress else None
        (tagger,) = train_taggers(
            [*corpus, *refilled], config, seeds=[seed], pretrained=encoder, progress_label=label
        ).taggers
        roles = {pool.roles[0] for pool in statistics.role_pools}
        scored = [
            (prediction.utterance, score)
            for (u, score), prediction in zip(
                scored, tagger.predict(u.tokens for u, _ in scored), strict=True
            )
            if prediction.intent == u.intent
            and math.prod(prediction.tag_confidences) >= _MIN_TAG_CONFIDENCE
            and all((u.intent, span.slot) in roles for span in prediction.spans)
        ]
    scored.sort(key=lambda pair: -pair[1])
    sizes, counts, accepted = Counter(u.intent for u in corpus), Counter[str | None](), []
    for utterance in validate_candidates([u for u, _ in scored], corpus).utterances:
        counts[utterance.intent] += 1
        if counts[utterance.intent] <= max(_MIN_LIMIT, sizes[utterance.intent]):
            _, score = scored[utterance.extra["origin"]["line"] - 1]
            accepted.append(replace(utterance, extra={"origin": {"score": round(score, 3)}}))
    return accepted


def measure_typicality(
    queries: Sequence[Utterance], originals: Sequence[Utterance], embed_texts: Embedder
) -> Float[np.ndarray, " queries"]:
    """Returns the lower of each query's two ranks, or 0 if it is nearer to another intent."""
    members = {u.text_key: (u.intent, u.tokens) for u in originals}.values()
    scorer = TypicalityScorer(members, embed_texts, _NEIGHBOR_COUNT)
    similarity, margin, is_nearest = scorer.score([(u.intent, u.tokens) for u in queries])
    return np.asarray(np.minimum(similarity, margin) * is_nearest)
