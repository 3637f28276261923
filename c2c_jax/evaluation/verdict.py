"""The conclusion that the gains and their intervals support."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from c2c_jax.evaluation.statistics import Gain

# With less, the bootstrap cannot estimate the variance, and its intervals are too narrow.
MIN_SEED_COUNT, MIN_UTTERANCE_COUNT = 2, 30


class Finding(StrEnum):
    """The verdict starts with the first of these that any metric has."""

    HARM = "The new utterances did harm"
    HELPED = "The new utterances helped"
    EQUAL_TO_REFILL = "The new utterances helped, but not measurably more than swapping slot values"
    BELOW_REFILL = "The new utterances helped, but less than swapping slot values"
    NO_GAIN = "No measurable gain"
    INCONCLUSIVE = "Inconclusive"


MIXED = "Mixed result"

_IMPROVEMENTS = {Finding.HELPED, Finding.EQUAL_TO_REFILL, Finding.BELOW_REFILL}


@dataclass(frozen=True)
class MetricResult:
    """The `c2c` arm's gains in one metric."""

    name: str
    over_baseline: Gain
    over_refill: Gain | None
    """None if the corpus has no slot values to swap."""
    seed_count: int
    utterance_count: int
    """Distinct test utterances that have this metric's labels."""

    @property
    def finding(self) -> Finding:
        if self.seed_count < MIN_SEED_COUNT or self.utterance_count < MIN_UTTERANCE_COUNT:
            return Finding.INCONCLUSIVE
        if self.over_baseline.high < 0:
            return Finding.HARM
        if self.over_baseline.low <= 0:
            return Finding.NO_GAIN
        if self.over_refill is None or self.over_refill.low > 0:
            return Finding.HELPED
        return Finding.BELOW_REFILL if self.over_refill.high < 0 else Finding.EQUAL_TO_REFILL

    def describe_change(self, headline: str) -> str:
        """Includes this metric's own finding where `headline` does not state it."""
        text = (
            f"{self.name} changed by {self.over_baseline.points:+.1f} against the originals alone"
        )
        if self.over_refill:
            text += f" and by {self.over_refill.points:+.1f} against swapped values"
        if self.finding is Finding.INCONCLUSIVE:
            return (
                f"{text} (a verdict needs {MIN_SEED_COUNT} seeds and {MIN_UTTERANCE_COUNT} "
                f"labelled test utterances, not {self.seed_count} and {self.utterance_count:,})"
            )
        finding = self.finding.removeprefix("The new utterances ").lower()
        return text if self.finding == headline else f"{text} ({finding})"


def choose_headline(metrics: Sequence[MetricResult]) -> str:
    findings = {metric.finding for metric in metrics}
    if Finding.HARM in findings and findings & _IMPROVEMENTS:
        return MIXED
    return next(finding.value for finding in Finding if finding in findings)


def format_verdict(metrics: Sequence[MetricResult]) -> str:
    headline = choose_headline(metrics)
    return f"{headline}: {'; '.join(metric.describe_change(headline) for metric in metrics)}."
