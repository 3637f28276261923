"""The result of an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from c2c_jax.data.utterance import Utterance, collect_slots
from c2c_jax.evaluation import tables
from c2c_jax.evaluation.arms import BASELINE, C2C, REFILL, Arm, Gains
from c2c_jax.evaluation.statistics import IntentSummary, SpanSummary
from c2c_jax.evaluation.verdict import MetricResult, format_verdict

_MAX_PRINTED_ROW_COUNT = 15


@dataclass(frozen=True)
class Evaluation:
    arms: Mapping[str, Arm]
    gains: Gains
    """In slot F1. Empty if slots were not scored."""
    intent_gains: Gains
    """In intent accuracy. Empty if intents were not scored."""
    training: Sequence[Utterance] = field(repr=False)
    test: Sequence[Utterance] = field(repr=False)
    test_in_training: Sequence[Utterance] = field(repr=False)
    held_out: bool
    """Whether the test utterances were split from the training file."""
    dropped_count: int
    """New utterances that were excluded because the test or dev set has their text."""
    seed_count: int
    update_count: int

    @property
    def metrics(self) -> list[MetricResult]:
        has_refill = bool(collect_slots(self.training))
        return [
            MetricResult(
                name,
                gains[C2C, BASELINE],
                gains[C2C, REFILL] if has_refill else None,
                self.seed_count,
                len({utterance.text_key for utterance in labelled}),
            )
            for name, gains, labelled in (
                ("slot F1", self.gains, [u for u in self.test if collect_slots([u])]),
                ("intent accuracy", self.intent_gains, [u for u in self.test if u.intent]),
            )
            if gains
        ]

    @property
    def verdict(self) -> str:
        return format_verdict(self.metrics)

    @property
    def notes(self) -> list[str]:
        """Sentences on the method, and on anything that qualifies the scores."""
        source = "held out before augmenting" if self.held_out else "in the test set"
        notes = [
            f"Each arm trained {self.seed_count} tagger{'s' * (self.seed_count > 1)} for "
            f"{self.update_count:,} updates, scored on the {len(self.test):,} utterances {source}."
        ]
        if not collect_slots(self.training):
            notes.append("The training set has no slot values to swap, so refill equals baseline.")
        if not self.intent_gains and len({utterance.intent for utterance in self.test}) > 1:
            notes.append("Intents were not scored, because the training set lacks the test set's.")
        if self.test_in_training:
            notes.append(
                f"Test utterances that are also in the training set, which inflates every score: "
                f"{len(self.test_in_training):,}. The first is: {self.test_in_training[0].text}"
            )
        if self.dropped_count:
            notes.append(
                f"New utterances left out for having a test or dev text: {self.dropped_count:,}."
            )
        return notes

    def build_summary_tables(self) -> list[tables.Table]:
        return [
            tables.build_score_table(self.arms, len(self.training)),
            tables.build_gain_table(self.gains, self.intent_gains),
        ]

    def to_json(self) -> dict[str, Any]:
        """Returns every figure. The keys of a metric that was not scored are null."""
        arms = {
            name: {
                **_convert_to_dict(arm.overall, SpanSummary),
                "utterances": len(self.training) + len(arm.new),
                "updates": self.update_count,
                "slots": {slot: asdict(summary) for slot, summary in arm.slots.items()},
                **_convert_to_dict(arm.intent_summary, IntentSummary),
                "diversity": arm.diversity and arm.diversity._asdict(),
            }
            for name, arm in self.arms.items()
        }
        gains = {
            key: {f"{a}_over_{b}": asdict(gain) for (a, b), gain in pairs.items()}
            for key, pairs in (("gains", self.gains), ("intent_gains", self.intent_gains))
        }
        test = {
            "utterances": len(self.test),
            "held_out": self.held_out,
            "also_in_training": [utterance.text for utterance in self.test_in_training],
            "new_utterances_dropped": self.dropped_count,
        }
        return {"verdict": self.verdict, "arms": arms, **gains, "test": test}

    def __str__(self) -> str:
        # The conclusion goes last, where a terminal shows it.
        printed = (
            table.format_text(_MAX_PRINTED_ROW_COUNT)
            for table in (*tables.build_detail_tables(self.arms), *self.build_summary_tables())
        )
        return "\n\n".join([*printed, "\n".join(self.notes), self.verdict])


def _convert_to_dict(summary: Any, summary_type: Any) -> dict[str, Any]:
    return asdict(summary) if summary else dict.fromkeys(f.name for f in fields(summary_type))
