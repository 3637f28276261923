"""What an external source supplied, before and after validation."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from c2c_jax.data.spans import AnnotatedText
from c2c_jax.data.utterance import Utterance

_REJECTIONS_SHOWN = 3


class Reason(StrEnum):
    """Why a line or a value was rejected."""

    NOT_AN_ITEM = "not in a list of utterances or values"
    NOT_REQUESTED = "not what the request asked for"
    TRUNCATED = "truncated"
    MALFORMED = "malformed markup or record"
    UNKNOWN_INTENT = "missing or unknown intent"
    UNKNOWN_SLOT = "unknown slot"
    UNEXPECTED_SLOT = "a slot that its intent never has"
    UNTAGGED_VALUE = "a known slot value left untagged"
    DUPLICATE = "duplicate"
    LENGTH = "empty or too long"
    IMPROBABLE_LABELS = "labels that a tagger trained on the other lines contradicts"


class Rejection(NamedTuple):
    line: int
    text: str
    reason: Reason


class UtteranceEntry(NamedTuple):
    """An utterance that is not yet validated. `content` may be text with inline markup."""

    line: int
    content: str | AnnotatedText | Utterance
    intent: str | None
    may_be_truncated: bool = False


class ValueEntry(NamedTuple):
    """A slot value that is not yet validated."""

    line: int
    content: str
    slot: str
    may_be_truncated: bool = False


Entry = UtteranceEntry | ValueEntry | Rejection


@dataclass
class TokenUsage:
    """Tokens are as the server reports them, and exclude cached replies."""

    request_count: int = 0
    cached_count: int = 0
    skipped_count: int = 0
    """Requests that `config.llm.max_requests` prevented."""
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __str__(self) -> str:
        skipped = f" Skipped {self.skipped_count:,} beyond config.llm.max_requests."
        return (
            f"Sent {self.request_count:,} requests ({self.prompt_tokens:,} prompt tokens, "
            f"{self.completion_tokens:,} completion tokens) and reused {self.cached_count:,} "
            f"cached replies.{skipped if self.skipped_count else ''}"
        )


@dataclass(frozen=True)
class ExternalCandidates:
    """Validated utterances and values in the corpus's style. `str()` gives a summary.

    Each utterance has the line that it came from in `extra["origin"]["line"]`.
    """

    utterances: list[Utterance] = field(default_factory=list)
    values: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    rejected: list[Rejection] = field(default_factory=list)
    usage: TokenUsage | None = None

    @property
    def value_count(self) -> int:
        return sum(map(len, self.values.values()))

    def describe_first_rejection(self) -> str:
        """A clause for an error message. Prose is quoted only if nothing else was rejected."""
        ranked = sorted(self.rejected, key=lambda rejection: rejection.reason is Reason.NOT_AN_ITEM)
        return "".join(f"; line {n} has {text[:80]!r}: {reason}" for n, text, reason in ranked[:1])

    def __str__(self) -> str:
        lines = [str(self.usage)] if self.usage else []
        lines.append(
            f"Accepted {len(self.utterances):,} candidate utterances and {self.value_count:,} "
            f"slot values, and rejected {len(self.rejected):,}."
        )
        by_reason: dict[Reason, list[Rejection]] = defaultdict(list)
        for rejection in self.rejected:
            by_reason[rejection.reason].append(rejection)
        for reason, rejections in sorted(by_reason.items(), key=lambda item: -len(item[1])):
            lines.append(f"{len(rejections):>8,} {reason}")
            # repr() escapes any terminal control sequence in a reply.
            lines += [
                f"{'':9}  {'' if self.usage else f'line {line}: '}{text[:100]!r}"
                for line, text, _ in rejections[:_REJECTIONS_SHOWN]
            ]
        return "\n".join(lines)
