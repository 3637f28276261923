"""Builds the stages that a config and a request enable, and runs them in order."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from c2c_jax.augmentation import external
from c2c_jax.augmentation.diversity import measure_diversity
from c2c_jax.augmentation.filters import build_generator_filters, filter_candidates
from c2c_jax.augmentation.llm.candidates import ExternalCandidates
from c2c_jax.augmentation.models import Models
from c2c_jax.augmentation.pseudo_labels import UnlabeledText, check_unlabeled_texts
from c2c_jax.augmentation.report import RejectionReason, Report, ShortfallReason
from c2c_jax.augmentation.self_training import add_pseudo_labels
from c2c_jax.augmentation.slot_values.sources import ValueSources
from c2c_jax.augmentation.stages import (
    Candidate,
    CandidateSource,
    Sources,
    TemplateOrigin,
    ValueOrigin,
    ValueSource,
    list_original_candidates,
)
from c2c_jax.augmentation.synthesis import Synthesizer
from c2c_jax.config import check_seed
from c2c_jax.data.templates import delexicalize
from c2c_jax.data.utterance import Utterance
from c2c_jax.decoding.search import LogitProcessor
from c2c_jax.decoding.strategies import Strategy
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus


@dataclass(frozen=True)
class Request:
    """The arguments of `augment` that do not affect training."""

    values: Mapping[str, Any]
    count: int | None
    seed: int
    intents: Collection[str] | None
    balance: bool
    candidates: ExternalCandidates | Iterable[Utterance] | None
    unlabelled: Iterable[UnlabeledText] | None
    processors: Sequence[LogitProcessor]
    strategy: Strategy | None

    def __post_init__(self) -> None:
        if self.count is not None and not (isinstance(self.count, int) and self.count >= 1):
            raise InputError(f"count must be an integer of at least 1, not {self.count}")
        check_seed(self.seed)
        check_unlabeled_texts(self.unlabelled)


def run_stages(
    models: Models, originals: Corpus, request: Request
) -> tuple[list[Utterance], Report]:
    """Returns the new utterances and their report.

    Args:
        models: Supplies the config, the training corpus and what is learned from it.
        originals: The training corpus, plus what was held out of it or added since.
        request: What to generate.
    """
    statistics, config = models.statistics, models.config.generate
    intents = _resolve_intents(models.corpus, request.intents)
    values = ValueSources(statistics, request.values, config)
    if config.generated_weight:
        models.generator.check_trainable()
    received = external.receive_candidates(
        models, request.candidates, intents, request.count, request.seed
    )
    notes = [*statistics.describe_suspects(), *map(str, received)]

    value_lists = [source() for source in _build_value_sources(models, values, received)]
    candidates = [c for source in _build_candidate_sources(models, received) for c in source()]
    generated = _generate_templates(models, request)
    accepted, rejections = filter_candidates(generated, build_generator_filters(statistics, config))
    sources = Sources(value_lists, candidates + _set_weight(accepted, config.generated_weight))

    synonyms = models.lexicon.synonyms if config.synonym_chance else {}
    text_keys = {utterance.text_key for utterance in originals}
    synthesizer = Synthesizer(
        statistics,
        config,
        request.seed,
        request.count,
        intents,
        request.balance,
        synonyms,
        text_keys,
    )
    if request.unlabelled is not None:
        sources, note = add_pseudo_labels(request.unlabelled, sources, values, synthesizer, models)
        notes.append(note)
    (new, shortfalls), duplicate_count = synthesizer.run(*sources)
    if not new:
        cause = "no new utterance passed the checks; label more, with more wordings and slot values"
        raise InputError(cause, originals.source)

    counts = Counter(utterance.intent for utterance in new)
    unserved = {i: ShortfallReason.COUNT_REACHED for i in intents if not counts[i]}
    refilled = sum(delexicalize(u) in statistics.template_indices for u in new)
    finished = [candidate.template for candidate in generated if candidate.finished]
    return new, Report(
        requested=request.count,
        reworded=len(new) - refilled,
        refilled=refilled,
        with_new_values=sum(bool(u.extra["origin"]["new_values"]) for u in new),
        templates_kept=len(accepted),
        dropped_templates=rejections,
        dropped_utterances=+Counter({RejectionReason.REPEATED_UTTERANCE: duplicate_count}),
        diversity=measure_diversity(finished, statistics.templates),
        intent_counts={intent: counts[intent] for intent in intents},
        shortfalls=unserved | shortfalls,
        notes=notes,
    )


def _build_value_sources(
    models: Models, values: ValueSources, received: Sequence[ExternalCandidates]
) -> Iterator[ValueSource]:
    """In order of precedence."""
    yield values.assign_supplied
    for each in received:
        yield partial(values.assign_listed, each.values, ValueOrigin.CANDIDATE)
        yield partial(values.assign_mentioned, each.utterances, ValueOrigin.CANDIDATE)
    yield values.assign_typed
    if models.config.generate.invented_weight:
        yield lambda: values.assign_generated(models.lexicon)


def _build_candidate_sources(
    models: Models, received: Sequence[ExternalCandidates]
) -> Iterator[CandidateSource]:
    """The sources whose utterances were checked when they were labelled."""
    yield partial(list_original_candidates, models.statistics.templates)
    for each in received:
        yield partial(external.group_by_template, each.utterances, TemplateOrigin.CANDIDATE)
    if weight := models.config.generate.generated_weight:
        origin = TemplateOrigin.PARAPHRASE
        yield lambda: _set_weight(external.group_by_template(models.paraphrases, origin), weight)


def _generate_templates(models: Models, request: Request) -> list[Candidate]:
    if not models.config.generate.generated_weight:
        return []
    return models.generator.generate(
        # A count never reduces what is decoded, or a small one would leave intents out.
        count=max(request.count or 0, models.config.generate.max_count),
        seed=request.seed,
        processors=request.processors,
        strategy=request.strategy,
    )


def _set_weight(candidates: Iterable[Candidate], weight: float) -> list[Candidate]:
    return [replace(candidate, weight=weight) for candidate in candidates]


def _resolve_intents(corpus: Corpus, requested: Collection[str] | None) -> list[str | None]:
    """Returns the intents to augment, in the corpus's order."""
    known = dict.fromkeys(utterance.intent for utterance in corpus)
    if isinstance(requested, str) or not (requested is None or requested):
        raise InputError(f"intents must be a non-empty list of names, not {requested!r}")
    for intent in requested or ():
        if intent not in known:
            names = ", ".join(sorted(filter(None, known)))
            expected = f"expected one of {names}" if names else "the input has no intents"
            raise InputError(f"intents has unknown intent {intent!r}; {expected}")
    return [intent for intent in known if requested is None or intent in requested]
