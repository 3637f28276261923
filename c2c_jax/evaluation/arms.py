"""The three arms, and the scores of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from c2c_jax.augmentation.diversity import Diversity
from c2c_jax.data.utterance import Utterance
from c2c_jax.evaluation.statistics import Gain, IntentSummary, SpanSummary
from c2c_jax.tagger.tagger import Tagger

BASELINE, REFILL, C2C = "baseline", "refill", "c2c"
COMPARISONS = ((C2C, BASELINE), (C2C, REFILL), (REFILL, BASELINE))

Gains = Mapping[tuple[str, str], Gain]
"""The gain of the first arm over the second."""


@dataclass(frozen=True)
class Arm:
    new: Sequence[Utterance] = field(repr=False)
    overall: SpanSummary | None
    """None if slots were not scored."""
    slots: Mapping[str, SpanSummary]
    intent_summary: IntentSummary | None
    """None if intents were not scored."""
    diversity: Diversity | None
    tagger: Tagger = field(repr=False, compare=False)
    """The first seed's."""

    @property
    def intent_accuracy(self) -> float | None:
        return self.intent_summary.intent_accuracy if self.intent_summary else None
