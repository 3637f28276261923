"""Value pools: the groups of roles that take the same kind of value."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

from c2c_jax.data.templates import Part, Slot
from c2c_jax.data.utterance import Utterance, normalize_text

Value = tuple[str, ...]
Item = TypeVar("Item")

# Last words of a slot's name that do not say what kind of thing it holds.
_GENERIC_WORDS = {"code", "id", "name", "number", "type", "value"}
# Two roles of a slot differ if this many shared mentions are expected and under a third occur.
_MIN_EXPECTED_OVERLAP = 4
# Known values are still sampled in a slot that never repeats one.
_MAX_NEW_PROBABILITY = 0.9


class Role(NamedTuple):
    """A slot, as one intent uses it."""

    intent: str | None
    slot: str


class Mention(NamedTuple):
    role: Role
    value: Value
    before: Value
    after: Value
    cue: Part | None
    """The normalized template part that precedes it."""
    successor: Part | None
    """The one that follows it."""


@dataclass(frozen=True, eq=False)
class Pool:
    """The mentions of roles that take one kind of value, such as from-city and to-city."""

    mentions: tuple[Mention, ...]

    @classmethod
    def concatenate(cls, pools: Iterable["Pool"]) -> "Pool":
        return cls(tuple(mention for pool in pools for mention in pool.mentions))

    @cached_property
    def roles(self) -> list[Role]:
        return list(dict.fromkeys(mention.role for mention in self.mentions))

    @cached_property
    def values(self) -> list[Value]:
        return list(dict.fromkeys(mention.value for mention in self.mentions))

    @cached_property
    def values_by_intent(self) -> dict[str | None, list[Value]]:
        return _group_distinct((m.role.intent, m.value) for m in self.mentions)

    @cached_property
    def values_by_cue(self) -> dict[Part | None, list[Value]]:
        return _group_distinct((m.cue, m.value) for m in self.mentions)

    @cached_property
    def values_by_successor(self) -> dict[tuple[str | None, Part | None], list[Value]]:
        """Each intent has its own keys."""
        return _group_distinct(((m.role.intent, m.successor), m.value) for m in self.mentions)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(normalize_value(mention.value) for mention in self.mentions)

    @cached_property
    def lengths(self) -> set[int]:
        return set(map(len, self.values))

    @cached_property
    def singletons(self) -> int:
        return sum(count == 1 for count in self.counts.values())

    @property
    def novelty(self) -> float:
        """The Good-Turing estimate of the chance that the next mention has an unseen value."""
        return self.singletons / len(self.mentions)

    def get_uniform_share(self, new_values: int) -> float:
        """The share of samples at which each new value is as frequent as each known value."""
        return new_values / (new_values + len(self.values))

    def get_new_value_probability(self, new_value_count: int) -> float:
        """How often to sample a new value: more than `novelty`, since those teach the most."""
        return min(self.novelty**0.5, self.get_uniform_share(new_value_count), _MAX_NEW_PROBABILITY)

    @cached_property
    def name(self) -> str:
        """The most common slot's name in words, without the role if the pool has several."""
        names = Counter(mention.role.slot for mention in self.mentions)
        ((most_common, _),) = names.most_common(1)
        words = split_slot_name(most_common).split()
        shared = [w for w in words if all(w in split_slot_name(name).split() for name in names)]
        return " ".join(shared or words)


def _group_distinct(pairs: Iterable[tuple[Item, Value]]) -> dict[Item, list[Value]]:
    groups: dict[Item, list[Value]] = defaultdict(list)
    for key, value in dict.fromkeys(pairs):
        groups[key].append(value)
    return dict(groups)


def normalize_value(value: Value) -> str:
    return normalize_text(" ".join(value))


def split_slot_name(slot: str) -> str:
    """`depart_time.startTime` becomes `depart time start time`."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", slot).strip().lower()


def iter_slot_mentions(utterance: Utterance) -> Iterable[Mention]:
    start, chunks = 0, list(utterance.chunks())
    parts = [None, *(Slot(s) if s else normalize_text(value[0]) for s, value in chunks), None]
    for (slot, value), cue, successor in zip(chunks, parts, parts[2:], strict=False):
        stop = start + len(value)
        if slot:
            context = utterance.tokens[:start], utterance.tokens[stop:], cue, successor
            yield Mention(Role(utterance.intent, slot), value, *context)
        start = stop


def split_by_role(utterances: Iterable[Utterance]) -> list[Pool]:
    """Returns one pool for each role."""
    by_role: dict[Role, list[Mention]] = defaultdict(list)
    # Repeated rows would make every slot look closed.
    for utterance in dict.fromkeys(utterances):
        for mention in iter_slot_mentions(utterance):
            by_role[mention.role].append(mention)
    return [Pool(tuple(mentions)) for mentions in by_role.values()]


def merge_pools(role_pools: Iterable[Pool]) -> list[Pool]:
    """Merges the pools of roles that take the same kind of value."""
    by_slot: dict[str, list[Pool]] = defaultdict(list)
    for pool in role_pools:
        by_slot[pool.roles[0].slot].append(pool)
    senses = [sense for pools in by_slot.values() for sense in _group_senses(pools)]
    return list(map(Pool.concatenate, find_connected_components(senses, _iter_edges(senses))))


def find_pools(utterances: Iterable[Utterance]) -> list[Pool]:
    return merge_pools(split_by_role(utterances))


def group_values_by_slot(role_pools: Iterable[Pool]) -> dict[str, list[Value]]:
    values: dict[str, list[Value]] = defaultdict(list)
    for pool in role_pools:
        values[pool.roles[0].slot] += pool.values
    return dict(values)


def find_connected_components(
    items: Sequence[Item], edges: Iterable[tuple[int, int]]
) -> list[list[Item]]:
    """Groups `items` by `edges`, which are pairs of indices. The order is preserved."""
    parents = list(range(len(items)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]  # Path halving.
            index = parents[index]
        return index

    for first, second in edges:
        parents[find_root(second)] = find_root(first)
    groups: dict[int, list[Item]] = defaultdict(list)
    for index, item in enumerate(items):
        groups[find_root(index)].append(item)
    return list(groups.values())


@dataclass
class _Sense:
    """Roles of one slot that take the same kind of value. The counts are incremental."""

    role_pools: list[Pool] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    size: int = 0
    singletons: int = 0

    def add(self, role_pool: Pool) -> None:
        self.role_pools.append(role_pool)
        self.size += len(role_pool.mentions)
        for value, count in role_pool.counts.items():
            self.singletons += (self.counts[value] + count == 1) - (self.counts[value] == 1)
            self.counts[value] += count

    def is_compatible(self, role_pool: Pool) -> bool:
        shared = role_pool.counts.keys() & self.counts.keys()
        return not (
            _has_low_overlap(
                role_pool.counts,
                shared,
                (1 - self.singletons / self.size) * len(role_pool.mentions),
            )
            or _has_low_overlap(self.counts, shared, (1 - role_pool.novelty) * self.size)
        )


def _has_low_overlap(counts: Counter[str], shared: set[str], expected: float) -> bool:
    return expected >= _MIN_EXPECTED_OVERLAP and sum(map(counts.__getitem__, shared)) < expected / 3


def _group_senses(role_pools: list[Pool]) -> list[Pool]:
    """Groups a slot's roles, separating those whose values overlap far less than expected."""
    senses: list[_Sense] = []
    for role_pool in sorted(role_pools, key=lambda pool: -len(pool.mentions)):
        sense = next((sense for sense in senses if sense.is_compatible(role_pool)), None)
        if sense is None:
            senses.append(sense := _Sense())
        sense.add(role_pool)
    return [Pool.concatenate(sense.role_pools) for sense in senses]


def _iter_edges(senses: Sequence[Pool]) -> Iterator[tuple[int, int]]:
    """The index pairs of senses that take the same kind of value."""
    names = [sense.roles[0].slot.rpartition(".")[::2] for sense in senses]
    parallel: dict[str, set[str]] = defaultdict(set)
    for first, second, common in _iter_overlaps(senses):
        if _have_same_type(senses[first], senses[second], common):
            yield first, second
            if names[first][1] == names[second][1]:
                parallel[names[first][0]].add(names[second][0])
    # If from.city and to.city are one kind, so are from.airport and to.airport.
    indices: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, name in enumerate(names):
        indices[name].append(index)
    for first, (prefix, ending) in enumerate(names):
        for other in parallel[prefix]:
            yield from ((first, second) for second in indices.get((other, ending), ()))


def _iter_overlaps(pools: Sequence[Pool]) -> Iterator[tuple[int, int, int]]:
    """The index pairs of pools that have values in common, with the number of those."""
    pool_indices: dict[str, list[int]] = defaultdict(list)
    for second, pool in enumerate(pools):
        common = Counter(first for value in pool.counts for first in pool_indices[value])
        yield from ((first, second, count) for first, count in common.items())
        for value in pool.counts:
            pool_indices[value].append(second)


def _have_same_type(first: Pool, second: Pool, common: int) -> bool:
    """Slots with similar names need one value in common; other slots need several."""
    one, other = first.roles[0].slot, second.roles[0].slot
    if one == other:
        return False
    # A city is like a city name, but a shop's name is not like a shop's type.
    shorter, longer = sorted((_get_name_head(one), _get_name_head(other)), key=len)
    if shorter and longer[: len(shorter)] == shorter:
        return True
    # A small slot of numbers is contained in a large slot of times by chance.
    smaller, larger = sorted((len(first.counts), len(second.counts)))
    return common >= max(3, smaller / 2, larger / 10)


@lru_cache(maxsize=4096)
def _get_name_head(slot: str) -> tuple[str, ...]:
    """The last specific word of a name, and the generic words after it. May be empty."""
    words = split_slot_name(slot).split()
    specific = [index for index, word in enumerate(words) if word not in _GENERIC_WORDS]
    return tuple(words[specific[-1] :]) if specific else ()
