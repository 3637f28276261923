"""Finding mislabeled candidates by cross-validation.

A tagger that has seen only the originals disagrees with most new values, which teach the most.
Here it also trains on the other half of the candidates, and only a strong disagreement rejects.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from c2c_jax.augmentation.llm.candidates import ExternalCandidates, Reason, Rejection
from c2c_jax.config import Config
from c2c_jax.data.utterance import Utterance, collect_slots
from c2c_jax.tagger.settings import count_updates, resolve_settings

_FOLD_COUNT = 2
_UPDATE_SHARE = 0.5
_MIN_SCORE = 0.003


def filter_labels(
    candidates: ExternalCandidates,
    corpus: Sequence[Utterance],
    config: Config,
    seed: int = 0,
    progress: bool = False,
) -> ExternalCandidates:
    """Rejects utterances with improbable labels, and gives the others an `origin["score"]`.

    A recipe whose tagger has no pretrained encoder checks nothing: its tagger is too weak.

    Args:
        candidates: Validated candidates. Their values pass unchanged.
        corpus: The originals.
        config: Its `tagger` and `devices` sections apply.
        seed: For the taggers.
        progress: Whether to show progress bars on standard error.
    """
    has_labels = collect_slots(corpus) or any(utterance.intent for utterance in corpus)
    if not (candidates.utterances and has_labels and resolve_settings(config.tagger).encoder):
        return candidates
    scores = score_labels(candidates.utterances, corpus, config, seed, progress)
    kept, rejected = [], list(candidates.rejected)
    for utterance, score in zip(candidates.utterances, scores.tolist(), strict=True):
        origin = {"line": 0, **utterance.extra.get("origin", {}), "score": round(score, 3)}
        if score < _MIN_SCORE:
            rejected.append(Rejection(origin["line"], str(utterance), Reason.IMPROBABLE_LABELS))
        else:
            kept.append(replace(utterance, extra={"origin": origin}))
    return replace(candidates, utterances=kept, rejected=rejected)


def score_labels(
    utterances: Sequence[Utterance],
    corpus: Sequence[Utterance],
    config: Config,
    seed: int,
    progress: bool,
) -> Float[np.ndarray, " utterances"]:
    """Returns the lowest `P(label) / P(best label)` over each utterance's tags and intent."""
    from c2c_jax.distributed.mesh import Hardware
    from c2c_jax.tagger.pretrained import load_pretrained
    from c2c_jax.tagger.training import train_taggers

    pretrained = load_pretrained(config, corpus, utterances)
    update_count = count_updates(config.tagger, len(corpus) + len(utterances))
    scores = np.ones(len(utterances))
    for fold in range(min(_FOLD_COUNT, len(utterances))):
        held_out = utterances[fold::_FOLD_COUNT]
        others = [u for index, u in enumerate(utterances) if index % _FOLD_COUNT != fold]
        (tagger,) = train_taggers(
            [*corpus, *others],
            config,
            seeds=[seed],
            update_count=math.ceil(_UPDATE_SHARE * update_count),
            pretrained=pretrained,
            progress_label=f"Checking labels, fold {fold + 1}" if progress else None,
        ).taggers
        score_texts = tagger.model.make_scorer(tagger.weights, Hardware(config.devices))
        logits, labels = score_texts([u.tokens for u in held_out]), tagger.model.labels
        ratios = _compute_ratios(logits.tags, labels.tags, [t for u in held_out for t in u.tags])
        starts = np.cumsum([0, *(len(u.tokens) for u in held_out[:-1])])
        ratios = np.minimum.reduceat(ratios, starts)
        if labels.intents:
            intents = [u.intent for u in held_out]
            ratios = np.minimum(ratios, _compute_ratios(logits.intents, labels.intents, intents))
        scores[fold::_FOLD_COUNT] = ratios
    return scores


def _compute_ratios(
    logits: Float[np.ndarray, "items classes"], classes: Sequence[str], labels: Sequence[str | None]
) -> Float[np.ndarray, " items"]:
    """A label that the tagger has never seen is not contradicted, so its ratio is 1."""
    indices = {name: index for index, name in enumerate(classes)}
    margins = logits - logits.max(axis=1, keepdims=True)
    return np.exp(
        [
            row[indices[label]] if label in indices else 0
            for row, label in zip(margins, labels, strict=True)
        ]
    )
