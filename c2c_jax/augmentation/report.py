"""What a run produced, what it rejected, and why."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from c2c_jax.augmentation.diversity import Diversity

_MAX_INTENTS_SHOWN = 12


class RejectionReason(StrEnum):
    UNFINISHED = "did not end"
    EMPTY = "were empty"
    WRONG_SLOTS = "had the wrong slots"
    KNOWN = "repeated a training template"
    REPEATED = "repeated another new template"
    FOREIGN_CHARACTERS = "had characters that the corpus lacks"
    UNTAGGED_VALUE = "left a slot value untagged"
    OTHER_INTENT = "used another intent's words"
    INTENT_MISMATCH = "read more like another intent"
    NEGATION = "gained or lost a negation"
    MISPLACED_SLOT = "put a slot in the wrong place"
    CUT_OFF = "began or ended as no original does"
    REPEATED_WORD = "repeated their own words"
    IMPROBABLE = "were improbable"
    REPEATED_UTTERANCE = "repeated an original or another new utterance"


class ShortfallReason(StrEnum):
    EXHAUSTED = "no more combinations of wordings and values exist; add examples or --candidates"
    TEMPLATE_LIMIT = "one template may give at most a fifth of the output; add wordings"
    COUNT_REACHED = "the count was reached first"


@dataclass(frozen=True)
class Report:
    """`str()` gives the summary that the commands print."""

    requested: int | None
    reworded: int
    """The number of new utterances whose template is not an original's."""
    refilled: int
    """The number of new utterances whose template is an original's."""
    with_new_values: int
    templates_kept: int
    dropped_templates: Counter[RejectionReason]
    dropped_utterances: Counter[RejectionReason]
    diversity: Diversity
    """Of all the templates that the generator finished, before filtering."""
    intent_counts: Mapping[str | None, int]
    """The number of new utterances of each selected intent."""
    shortfalls: Mapping[str | None, ShortfallReason]
    """The intents that got less than their quota."""
    notes: Sequence[str] = ()
    """The summaries of the input checks and of the external sources."""

    def __str__(self) -> str:
        total = self.reworded + self.refilled
        lines = [
            *self.notes,
            f"Made {total:,} new utterances: {self.reworded:,} in new wordings "
            f"and {self.refilled:,} from the original wordings with other values.",
            f"{self.with_new_values:,} have a slot value that the input lacks.",
            f"Kept {self.templates_kept:,} generated templates and dropped "
            f"{self.dropped_templates.total():,}.",
            *_format_counts(self.dropped_templates),
            f"Dropped {self.dropped_utterances.total():,} filled utterances.",
            *_format_counts(self.dropped_utterances),
        ]
        if self.requested is not None and total < self.requested:
            lines.append(f"That is fewer than the {self.requested:,} asked for.")
        return "\n".join([*lines, *self._format_shortfalls()])

    def _format_shortfalls(self) -> list[str]:
        lines = []
        for reason in ShortfallReason:
            counts = {i: self.intent_counts[i] for i, r in self.shortfalls.items() if r is reason}
            if empty := [str(intent or "the input") for intent, n in counts.items() if not n]:
                lines.append(f"Made none for {', '.join(empty)}: {reason}.")
            if short := sorted((n, intent or "the input") for intent, n in counts.items() if n):
                names = [f"{intent} ({count:,})" for count, intent in short[:_MAX_INTENTS_SHOWN]]
                names += [f"and {len(rest)} more"] if (rest := short[len(names) :]) else []
                lines.append(f"Under quota: {', '.join(names)}: {reason}.")
        return lines


def _format_counts(rejections: Counter[RejectionReason]) -> list[str]:
    return [f"{count:>8,} {reason}" for reason, count in rejections.most_common()]
