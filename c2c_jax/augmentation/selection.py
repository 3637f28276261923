"""Selection: how many utterances each intent gets, and from which candidates."""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from c2c_jax.augmentation.report import ShortfallReason
from c2c_jax.augmentation.stages import Candidate, Realizer, Selection, TemplateOrigin
from c2c_jax.config import GenerateConfig
from c2c_jax.data.utterance import Utterance

# No template gives more than this share of the output, beyond its first few utterances.
_MAX_TEMPLATE_SHARE, _UNCAPPED_FILLS = 0.2, 5
# Exhausted intents never limit the others to fewer new utterances per original, or per intent.
_MIN_RATIO, _MIN_PER_INTENT = 2, 10


@dataclass(frozen=True)
class QuotaSelector:
    """Serves the intents in turn, in an order that does not depend on `count`."""

    original_counts: Mapping[str | None, int]
    """The intents to serve, and how many originals each has."""
    balance: bool
    """Whether to equalize the intents' total sizes, instead of keeping their proportions."""
    count: int | None
    config: GenerateConfig
    """Its `max_count`, `fills` and `max_shortfall` apply only if `count` is None."""
    rng: random.Random

    def __call__(self, candidates: Sequence[Candidate], realize: Realizer) -> Selection:
        by_intent = defaultdict(list)
        for candidate in candidates:
            by_intent[candidate.template.intent].append(candidate)
        candidate_count = sum(len(by_intent[intent]) for intent in self.original_counts)
        share = max(_MAX_TEMPLATE_SHARE, 1 / max(candidate_count, 1))
        cap = max(_UNCAPPED_FILLS, math.ceil(share * (self.count or self.config.max_count)))
        fills = math.inf if self.count else self.config.fills
        queues = {
            intent: _IntentQueue(by_intent[intent], realize, fills, cap, self.rng)
            for intent in self.original_counts
        }
        selected = self._fill_quotas(list(queues.values()))

        # The cap assumed that the count would be reached.
        fill_counts = Counter(fill_index for fill_index, _ in selected)
        total = len(selected)
        while cap > _UNCAPPED_FILLS and cap > math.ceil(share * total):
            cap -= 1
            total -= fill_counts[cap]
        utterances = [utterance for fill_index, utterance in selected if fill_index < cap]
        shortfalls = {intent: q.shortfall for intent, q in queues.items() if q.shortfall}
        shortfalls |= {u.intent: ShortfallReason.TEMPLATE_LIMIT for i, u in selected if i >= cap}
        self.rng.shuffle(utterances)
        return Selection(utterances, shortfalls)

    def _fill_quotas(self, queues: Sequence["_IntentQueue"]) -> list[tuple[int, Utterance]]:
        """At ratio r an intent's quota is r * weight, less its originals if `balance` is set."""
        sizes = list(self.original_counts.values())
        total_weight = sum(sizes)
        weights = [total_weight / len(sizes) if self.balance else size for size in sizes]
        counts = sizes.copy() if self.balance else [0] * len(sizes)
        schedule = [(counts[i] / weight, -weight, i) for i, weight in enumerate(weights)]
        heapq.heapify(schedule)
        selected: list[tuple[int, Utterance]] = []
        exhausted_weight = exhausted_count = 0.0
        while schedule and len(selected) < (self.count or self.config.max_count):
            ratio, _, index = heapq.heappop(schedule)
            shortfall = ratio * exhausted_weight - exhausted_count
            if (
                not self.count
                and shortfall > self.config.max_shortfall * ratio * total_weight
                and ratio > _MIN_RATIO
                and counts[index] >= _MIN_PER_INTENT
            ):
                continue
            if entry := queues[index].pop():
                selected.append(entry)
                counts[index] += 1
                heapq.heappush(schedule, ((counts[index] + 0.5) / weights[index], 0, index))
            else:
                exhausted_weight += weights[index]
                exhausted_count += counts[index]
        return selected


class _IntentQueue:
    """One intent's candidates, each realized in proportion to its weight."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        realize: Realizer,
        fills: float,
        cap: int,
        rng: random.Random,
    ):
        self._candidates, self._fills, self._cap = candidates, fills, cap
        self._streams = [realize(candidate) for candidate in candidates]
        self._heap = [(_get_first_due_time(c, rng), index, 0) for index, c in enumerate(candidates)]
        heapq.heapify(self._heap)
        self._limit: ShortfallReason | None = ShortfallReason.EXHAUSTED
        self.shortfall: ShortfallReason | None = None
        """Why `pop` returned None, unless it was only `fills`."""

    def pop(self) -> tuple[int, Utterance] | None:
        """Returns the next utterance, after the number that its candidate has already given."""
        while self._heap:
            due, index, fill_index = heapq.heappop(self._heap)
            if not (utterance := next(self._streams[index], None)):
                continue
            due += 1 / self._candidates[index].weight
            if due >= self._fills:
                self._limit = None
            elif fill_index + 1 >= self._cap:
                self._limit = ShortfallReason.TEMPLATE_LIMIT
            else:
                heapq.heappush(self._heap, (due, index, fill_index + 1))
            return fill_index, utterance
        self.shortfall = self._limit
        return None


def _get_first_due_time(candidate: Candidate, rng: random.Random) -> float:
    """The best new wordings are due first, so that a small count gets those."""
    if candidate.origin is TemplateOrigin.ORIGINAL:
        return (1 + rng.random()) / 2
    return (1 - candidate.score) / candidate.weight / 2
