"""Candidate filters. A wrong label costs more than a rejected template, so they are strict."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from c2c_jax.augmentation.report import RejectionReason
from c2c_jax.augmentation.stages import Candidate, CandidateFilter
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.config import GenerateConfig
from c2c_jax.data.templates import Part, Slot, Template

Verdicts = list[float | RejectionReason]


def build_generator_filters(
    statistics: CorpusStatistics, config: GenerateConfig
) -> list[CandidateFilter]:
    """Returns the filters for the Cluster2Cluster generator's templates."""
    return [
        WellFormedFilter(statistics),
        *([RuleFilter(statistics, config.new_trigram_cost)] if config.check_rules else []),
        reject_duplicates,
        QuantileFilter(config.drop_share),
    ]


def filter_candidates(
    candidates: Iterable[Candidate], filters: Sequence[CandidateFilter]
) -> tuple[list[Candidate], Counter[RejectionReason]]:
    """Applies `filters` in order, each to the candidates that the previous one accepted.

    Returns:
        The accepted candidates, best first, and the number rejected for each reason.
    """
    accepted, rejections = list(candidates), Counter[RejectionReason]()
    for candidate_filter in filters:
        verdicts = list(zip(accepted, candidate_filter(accepted), strict=True))
        rejections.update(v for _, v in verdicts if isinstance(v, RejectionReason))
        accepted = [replace(c, score=v) for c, v in verdicts if not isinstance(v, RejectionReason)]
        accepted.sort(key=attrgetter("score"), reverse=True)
    return accepted, rejections


@dataclass(frozen=True)
class WellFormedFilter:
    """Rejects what is incomplete, has other slots than its guide, or is an original template."""

    statistics: CorpusStatistics

    def __call__(self, candidates: Sequence[Candidate]) -> Verdicts:
        known = set(map(_get_wording_key, self.statistics.template_indices))
        slots = {pool.roles[0].slot for pool in self.statistics.role_pools}

        def judge(candidate: Candidate) -> float | RejectionReason:
            template, guide = candidate.template, candidate.guide
            if not candidate.finished:
                return RejectionReason.UNFINISHED
            if not template.parts:
                return RejectionReason.EMPTY
            if not slots >= template.frame or (
                guide and sorted(template.slots) != sorted(guide.frame)
            ):
                return RejectionReason.WRONG_SLOTS
            return RejectionReason.KNOWN if _get_wording_key(template) in known else candidate.score

        return list(map(judge, candidates))


@dataclass(frozen=True)
class RuleFilter:
    """Applies `TemplateRules`, and scales a score by `1 - trigram_cost` for each unseen trigram."""

    statistics: CorpusStatistics
    trigram_cost: float

    def __call__(self, candidates: Sequence[Candidate]) -> Verdicts:
        rules = self.statistics.rules
        return [
            rules.get_rejection_reason(c.template)
            or c.score * (1 - self.trigram_cost) ** rules.count_new_trigrams(c.template)
            for c in candidates
        ]


def reject_duplicates(candidates: Sequence[Candidate]) -> Verdicts:
    """Accepts the best candidate of each wording."""
    first_indices: dict[tuple[Part, ...], int] = {}
    return [
        candidate.score
        if first_indices.setdefault(_get_wording_key(candidate.template), index) == index
        else RejectionReason.REPEATED
        for index, candidate in enumerate(candidates)
    ]


@dataclass(frozen=True)
class QuantileFilter:
    """Rejects the lowest-scored `share` of each intent's candidates."""

    share: float

    def __call__(self, candidates: Sequence[Candidate]) -> Verdicts:
        totals = Counter(candidate.template.intent for candidate in candidates)
        remaining = {intent: total - int(self.share * total) for intent, total in totals.items()}
        verdicts: Verdicts = []
        for candidate in candidates:
            remaining[candidate.template.intent] -= 1
            is_accepted = remaining[candidate.template.intent] >= 0
            verdicts.append(candidate.score if is_accepted else RejectionReason.IMPROBABLE)
        return verdicts


def _get_wording_key(template: Template) -> tuple[Part, ...]:
    """Equal for templates that differ only in case and punctuation."""
    parts = template.normalize_parts()
    return tuple(part for part in parts if isinstance(part, Slot) or any(map(str.isalnum, part)))
