"""The values and synonyms that a language model generated. Stored as `inventions.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from c2c_jax.augmentation.slot_values.pools import Role, Value


class GeneratedValues(NamedTuple):
    values: Sequence[Value]
    chance: float
    """The probability that a mention is filled from `values`."""


@dataclass(frozen=True)
class GeneratedLexicon:
    values: Mapping[Role, GeneratedValues] = field(default_factory=dict)
    synonyms: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each word, its synonyms and their similarity, which is at most 1."""
