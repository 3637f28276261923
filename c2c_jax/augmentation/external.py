"""Whole utterances from outside the pipeline, as candidates."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial

import jax

from c2c_jax.augmentation.llm.candidates import ExternalCandidates
from c2c_jax.augmentation.llm.label_filter import filter_labels
from c2c_jax.augmentation.llm.prompts import DEFAULT_UTTERANCE_COUNT
from c2c_jax.augmentation.llm.reading import validate_candidates
from c2c_jax.augmentation.models import Models
from c2c_jax.augmentation.stages import Candidate, TemplateOrigin, get_score
from c2c_jax.data.templates import Template, delexicalize
from c2c_jax.data.utterance import Utterance
from c2c_jax.distributed import hosts
from c2c_jax.errors import InputError


def receive_candidates(
    models: Models,
    candidates: ExternalCandidates | Iterable[Utterance] | None,
    intents: Collection[str | None],
    count: int | None,
    seed: int,
) -> list[ExternalCandidates]:
    """Returns the checked `candidates`, and the replies of the configured endpoint if any."""
    received = []
    if isinstance(candidates, ExternalCandidates):
        received.append(candidates)
    elif candidates is not None:
        received.append(validate_candidates(candidates, models.corpus))
    if models.config.llm.url or models.config.llm.model:
        received.append(_request_from_endpoint(models, intents, count, seed))
    return [
        filter_labels(each, models.corpus, models.config, models.seed, models.progress)
        for each in received
    ]


def _request_from_endpoint(
    models: Models, intents: Collection[str | None], count: int | None, seed: int
) -> ExternalCandidates:
    from c2c_jax.augmentation.llm.endpoint import request_candidates

    default_count = max(DEFAULT_UTTERANCE_COUNT, len(models.corpus))
    request = partial(
        request_candidates,
        models.corpus,
        models.config.llm,
        models.workdir.path / "llm" if models.workdir else None,
        count=min(count or default_count, default_count),
        intents=None if None in intents else list(filter(None, intents)),
        seed=seed,
        progress=models.progress,
    )
    if jax.process_count() > 1 and not models.workdir:
        raise InputError("config.llm.url needs a work directory when there are several hosts")
    # Only the leader sends requests. The other hosts then read its replies from the cache.
    results: list[ExternalCandidates] = []
    hosts.run_on_leader(lambda: results.append(request()))
    return results[0] if results else request()


def group_by_template(utterances: Iterable[Utterance], origin: TemplateOrigin) -> list[Candidate]:
    """Returns a candidate for each distinct template, with the utterances that have it."""
    groups: dict[Template, list[Utterance]] = defaultdict(list)
    for utterance in sorted(utterances, key=get_score, reverse=True):
        groups[delexicalize(utterance)].append(utterance)
    return [
        Candidate(template, score=get_score(group[0]), origin=origin, examples=tuple(group))
        for template, group in groups.items()
    ]
