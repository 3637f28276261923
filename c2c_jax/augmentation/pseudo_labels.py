"""Self-training: labels unlabelled texts with taggers, and keeps the reliable ones."""

import hashlib
import heapq
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import compress

import numpy as np
from jaxtyping import Bool

from c2c_jax.augmentation.llm.style import CorpusStyle
from c2c_jax.augmentation.stages import get_score
from c2c_jax.augmentation.typicality import Embedder, TypicalityScorer
from c2c_jax.config import Config
from c2c_jax.data.templates import delexicalize
from c2c_jax.data.utterance import Utterance, normalize_text
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus
from c2c_jax.tagger.encoder_model import PretrainedEncoder
from c2c_jax.tagger.prediction import Prediction
from c2c_jax.tagger.pretrained import load_pretrained
from c2c_jax.tagger.settings import count_updates
from c2c_jax.tagger.training import train_taggers

UnlabeledText = str | Sequence[str] | Utterance
"""A string, its tokens, or an utterance whose labels are ignored."""

_MAX_TEXT_COUNT = 4000
# Relative to the longest original, in characters.
_MAX_LENGTH_RATIO = 2
# A text is off topic if it is less like the originals than all but this share of them are.
_OFF_TOPIC_QUANTILE = 0.05
_KEPT_SHARE = 0.5
_TAGGER_COUNT = 3


class Exclusion(StrEnum):
    EMPTY = "had no words, or had control characters"
    TOO_LONG = "were over twice as long as any original"
    DUPLICATE = "repeated an original or another line"
    NOT_SAMPLED = f"were outside a random sample of {_MAX_TEXT_COUNT:,}"
    OFF_TOPIC = "were unlike every original"
    UNCERTAIN = "had uncertain labels"
    OVER_QUOTA = "exceeded their intent's share"


@dataclass(frozen=True)
class PseudoLabels:
    """`str()` gives a summary."""

    utterances: list[Utterance]
    """Each has its confidence, from 0 to 1, in `extra["origin"]["score"]`."""
    rejections: Counter[Exclusion]

    def __str__(self) -> str:
        kept_count, rejected_count = len(self.utterances), self.rejections.total()
        lines = (f"{count:>8,} {reason}" for reason, count in self.rejections.most_common())
        title = f"Pseudo-labelled {kept_count:,} unlabelled texts, and left out {rejected_count:,}."
        return "\n".join([title, *lines])


def generate_pseudo_labels(
    originals: Corpus,
    augmented: Sequence[Utterance],
    unlabelled: Iterable[UnlabeledText],
    config: Config,
    *,
    seed: int = 0,
    progress: bool = False,
) -> PseudoLabels:
    """Labels `unlabelled` in the style of `originals`, and selects the confident ones.

    Args:
        originals: The labelled corpus.
        augmented: New utterances that the taggers also train on.
        unlabelled: Read once, in bounded memory.
        config: Its `tagger` and `devices` sections apply.
        seed: For sampling the texts and training the taggers.
        progress: Whether to show progress bars on standard error.
    """
    texts, rejections = _sample_texts(unlabelled, originals, seed)
    if not texts:
        return PseudoLabels([], rejections)
    pretrained = load_pretrained(config, originals, [*augmented, *texts])
    if isinstance(pretrained, PretrainedEncoder):
        embed_texts = pretrained.make_embedder(Hardware(config.devices))
        is_on_topic = _find_on_topic(texts, originals, embed_texts)
        rejections[Exclusion.OFF_TOPIC] = int(np.sum(~is_on_topic))
        texts = list(compress(texts, is_on_topic))
    if not texts:
        return PseudoLabels([], rejections)
    taggers = train_taggers(
        [*originals, *augmented],
        config,
        seeds=[(seed + index) % 2**32 for index in range(_TAGGER_COUNT)],
        update_count=count_updates(config.tagger, len(originals)),
        pretrained=pretrained,
        progress_label="Tagger for unlabelled texts" if progress else None,
    ).taggers
    predictions = (tagger.predict(text.tokens for text in texts) for tagger in taggers)
    labeled = list(map(_vote_on_labels, zip(*predictions, strict=True)))
    selected, selection_rejections = _select_confident(labeled, originals)
    return PseudoLabels(selected, rejections + selection_rejections)


def check_unlabeled_texts(unlabelled: object) -> None:
    """Raises `InputError` for a path, whose characters would otherwise be read as texts."""
    if isinstance(unlabelled, str | os.PathLike):
        raise InputError(f"unlabelled must be an iterable of texts, not {unlabelled!r:.60}")


def make_match_key(text: UnlabeledText) -> str:
    """Returns a key that ignores case, spacing and punctuation."""
    return "".join(filter(str.isalnum, normalize_text(_join_text(text))))


def _join_text(text: UnlabeledText) -> str:
    if isinstance(text, Utterance):
        return text.text
    return text if isinstance(text, str) else " ".join(text)


def _sample_texts(
    unlabelled: Iterable[UnlabeledText], originals: Corpus, seed: int
) -> tuple[list[Utterance], Counter[Exclusion]]:
    """Returns a uniform sample of the distinct usable texts, in the style of `originals`."""
    max_length = _MAX_LENGTH_RATIO * max(len(utterance.text) for utterance in originals)
    original_keys, rejections = set(map(make_match_key, originals)), Counter[Exclusion]()
    sample: dict[str, str] = {}

    def truncate_sample() -> dict[str, str]:
        # Ranking by hash makes the sample independent of the order and frequency of the lines.
        keys = sorted(sample, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest())
        rejections[Exclusion.NOT_SAMPLED] += len(keys[_MAX_TEXT_COUNT:])
        return {key: sample[key] for key in keys[:_MAX_TEXT_COUNT]}

    for text in map(_join_text, unlabelled):
        if len(text) > max_length:
            rejections[Exclusion.TOO_LONG] += 1
        elif not (key := make_match_key(text)):
            rejections[Exclusion.EMPTY] += 1
        elif key in sample or key in original_keys:
            rejections[Exclusion.DUPLICATE] += 1
        else:
            sample[key] = text
            if len(sample) >= 10 * _MAX_TEXT_COUNT:
                sample = truncate_sample()

    style, utterances = CorpusStyle(originals), []
    for text in truncate_sample().values():
        try:
            utterances.append(style.build_utterance([(text, None)], None))
        except ValueError:
            rejections[Exclusion.EMPTY] += 1
    return utterances, +rejections


def _find_on_topic(
    texts: Sequence[Utterance], originals: Sequence[Utterance], embed_texts: Embedder
) -> Bool[np.ndarray, " texts"]:
    """Compares each text's similarity to the originals with their similarity to each other."""
    # Originals that share a template would raise the threshold above real texts' similarity.
    references = list({delexicalize(utterance): utterance for utterance in originals}.values())
    references = references[:: math.ceil(len(references) / _MAX_TEXT_COUNT)]
    scorer = TypicalityScorer(((None, u.tokens) for u in references), embed_texts)
    return scorer.score([(None, u.tokens) for u in texts]).similarity_rank >= _OFF_TOPIC_QUANTILE


def _vote_on_labels(predictions: Sequence[Prediction]) -> Utterance:
    """Returns the labelling with the highest mean confidence, counting a disagreement as 0."""
    scores: dict[Utterance, float] = defaultdict(float)
    for prediction in predictions:
        scores[prediction.utterance] += prediction.confidence / len(predictions)
    utterance, score = max(scores.items(), key=lambda item: item[1])
    return replace(utterance, extra={"origin": {"score": score}})


def _select_confident(
    labeled: Sequence[Utterance], originals: Corpus
) -> tuple[list[Utterance], Counter[Exclusion]]:
    """Keeps the most confident texts, up to each intent's share in `originals`."""
    # Texts without slots score higher, and would displace the others if ranked with them.
    by_kind, by_intent = defaultdict(list), defaultdict(list)
    for utterance in labeled:
        by_kind[set(utterance.tags) == {"O"}].append(utterance)
    for group in by_kind.values():
        for utterance in heapq.nlargest(math.ceil(_KEPT_SHARE * len(group)), group, get_score):
            by_intent[utterance.intent].append(utterance)
    original_counts, selected = Counter(utterance.intent for utterance in originals), []
    for intent, group in by_intent.items():
        quota = math.ceil(len(labeled) * original_counts[intent] / len(originals))
        selected += heapq.nlargest(quota, group, get_score)
    confident_count = sum(map(len, by_intent.values()))
    rejections = {
        Exclusion.UNCERTAIN: len(labeled) - confident_count,
        Exclusion.OVER_QUOTA: confident_count - len(selected),
    }
    return selected, Counter(rejections)
