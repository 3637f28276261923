"""Delexicalization: templates are utterances with each slot value replaced by a placeholder."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from c2c_jax.data.utterance import Utterance, normalize_text


class Slot(NamedTuple):
    """A placeholder. It has its own type because `<UNK>` can be an ordinary word."""

    name: str

    def __str__(self) -> str:
        return f"<{self.name}>"


Part = str | Slot


@dataclass(frozen=True)
class Template:
    parts: tuple[Part, ...]
    intent: str | None = None

    @property
    def words(self) -> list[str]:
        return [part for part in self.parts if isinstance(part, str)]

    @property
    def slots(self) -> list[str]:
        return [part.name for part in self.parts if isinstance(part, Slot)]

    @property
    def frame(self) -> frozenset[str]:
        return frozenset(self.slots)

    def normalize_parts(self) -> tuple[Part, ...]:
        return tuple(
            part if isinstance(part, Slot) else normalize_text(part) for part in self.parts
        )

    def get_bigrams(self) -> list[tuple[Part | None, Part | None]]:
        """Returns adjacent normalized parts, padded with None at the start and the end."""
        return list(pairwise((None, *self.normalize_parts(), None)))

    def __str__(self) -> str:
        return " ".join(map(str, self.parts))


@dataclass(frozen=True)
class ClusterPair:
    """A source and a target cluster. A target's index in `targets` is its rank."""

    sources: tuple[Template, ...]
    targets: tuple[Template, ...]


def delexicalize(utterance: Utterance) -> Template:
    parts = (Slot(slot) if slot else tokens[0] for slot, tokens in utterance.chunks())
    return Template(tuple(parts), utterance.intent)


def collect_templates(utterances: Iterable[Utterance]) -> list[Template]:
    """Returns the distinct templates, in order of first occurrence."""
    return list(dict.fromkeys(map(delexicalize, utterances)))
