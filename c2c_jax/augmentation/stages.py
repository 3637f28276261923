"""The stages of the pipeline, and the data that passes between them.

    corpus -> value sources     ----------------> realization -> selection -> output
           -> candidate sources -> filters -----/

Each stage is a callable that was given its settings when it was built. A stage that is turned off
is never built.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from random import Random
from typing import NamedTuple, Protocol

from c2c_jax.augmentation.report import RejectionReason, ShortfallReason
from c2c_jax.augmentation.slot_values.pools import Role, Value
from c2c_jax.data.templates import Template
from c2c_jax.data.utterance import Utterance


class ValueOrigin(StrEnum):
    """Stored as `origin.new_values[].from`."""

    INPUT = "input"
    SUPPLIED = "supplied"
    MODEL = "model"
    TYPE = "type"
    CANDIDATE = "candidate"
    UNLABELLED = "unlabelled"


class TemplateOrigin(StrEnum):
    """Stored as `origin.wording`."""

    ORIGINAL = "original"
    GENERATED = "generated"
    PARAPHRASE = "paraphrase"
    CANDIDATE = "candidate"
    UNLABELLED = "unlabelled"


class ValueList(NamedTuple):
    values: Sequence[Value]
    probability: float
    """That a mention is filled from this list, given that no earlier list filled it."""
    origin: ValueOrigin
    generate_like: Callable[[Random, Sequence[Value]], Sequence[Value]] | None = None
    """If set, `values` is only a sample. Returns at most one value like the given ones."""


@dataclass(frozen=True)
class Candidate:
    """A template that may be filled."""

    template: Template
    sources: tuple[Template, ...] = ()
    """The original templates that it was derived from."""
    guide: Template | None = None
    """The template whose slots it was requested to have, if any."""
    finished: bool = True
    score: float = 1.0
    """From 0 to 1. It starts as the source's confidence, and each filter may change it."""
    origin: TemplateOrigin = TemplateOrigin.GENERATED
    weight: float = 1.0
    """How often it is realized, relative to an original template."""
    examples: tuple[Utterance, ...] = ()
    """Whole utterances with this template, which are emitted before it is refilled."""


def list_original_candidates(templates: Sequence[Template]) -> list[Candidate]:
    return [Candidate(t, (t,), origin=TemplateOrigin.ORIGINAL) for t in templates]


def get_score(utterance: Utterance) -> float:
    """Returns the score that an external utterance's source gave it, or else 1."""
    return float(utterance.extra.get("origin", {}).get("score", 1))


class Sources(NamedTuple):
    """What the value sources and the filtered candidate sources gave."""

    value_lists: list[Mapping[Role, ValueList]]
    """In order of precedence."""
    candidates: list[Candidate]


class Selection(NamedTuple):
    utterances: list[Utterance]
    shortfalls: dict[str | None, ShortfallReason]
    """The intents that ran out of utterances before their quota was filled."""


class ValueSource(Protocol):
    def __call__(self) -> Mapping[Role, ValueList]:
        """Returns values that the corpus lacks, for the roles that the source can serve."""


class CandidateSource(Protocol):
    def __call__(self) -> Sequence[Candidate]:
        """Returns unfiltered candidates."""


class CandidateFilter(Protocol):
    def __call__(self, candidates: Sequence[Candidate]) -> Sequence[float | RejectionReason]:
        """Returns a score or a rejection reason for each of `candidates`, which come best first."""


class Realizer(Protocol):
    def __call__(self, candidate: Candidate) -> Iterator[Utterance]:
        """Yields utterances whose text is new, until the candidate has no more."""


class Selector(Protocol):
    def __call__(self, candidates: Sequence[Candidate], realize: Realizer) -> Selection:
        """Chooses which candidates are realized, and how often."""
