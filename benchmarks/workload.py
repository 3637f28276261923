"""The work that both sides of a comparison do, and how it is counted and timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class Size(NamedTuple):
    layers: int
    heads: int

    @property
    def width(self) -> int:
        return 64 * self.heads


BACKBONES = {
    "toy": Size(1, 1),
    "distilgpt2": Size(6, 12),
    "gpt2": Size(12, 12),
    "gpt2-medium": Size(24, 16),
    "gpt2-large": Size(36, 20),
    "gpt2-xl": Size(48, 25),
}
TEXT_TOKENS = 50257


class Cluster(NamedTuple):
    source: list[int]
    targets: list[list[int]]
    """Each from its rank token to its end token."""


@dataclass(frozen=True)
class TrainingWork:
    updates: list[list[Cluster]]

    @property
    def items(self) -> int:
        return sum(map(len, self.updates))

    @property
    def targets(self) -> int:
        return sum(len(t) - 1 for update in self.updates for c in update for t in c.targets)

    @property
    def tokens(self) -> int:
        """Each source counts once, however often a side reads it."""
        return self.targets + sum(len(c.source) for update in self.updates for c in update)

    def count_operations(self, size: Size) -> int:
        return 3 * _count_operations(size, self.tokens * size.layers, self.targets)


@dataclass(frozen=True)
class DecodingWork:
    sources: list[list[int]]
    rank_tokens: list[int]
    end_token: int
    steps: int
    """The end token is masked, so that both sides do equal work whatever they write."""
    beams: int | None

    @property
    def items(self) -> int:
        return len(self.sources) * len(self.rank_tokens)

    @property
    def tokens(self) -> int:
        return self.items * self.steps

    def count_operations(self, size: Size) -> int:
        """The first step has one beam, and nothing reads a source's last layer."""
        targets = self.items * (1 + (self.steps - 1) * (self.beams or 1))
        source_passes = sum(map(len, self.sources)) * (size.layers - 1)
        return _count_operations(size, source_passes + targets * size.layers, targets)


def _count_operations(size: Size, layer_passes: int, targets: int) -> int:
    """Only run_products of real tokens with weights: no padding, attention scores, DAA or DOR."""
    return 2 * size.width * (12 * size.width * layer_passes + TEXT_TOKENS * targets)


def measure_seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start
