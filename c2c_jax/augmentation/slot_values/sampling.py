"""Sampling a value for each slot of a template."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from c2c_jax.augmentation.slot_values.pools import (
    Pool,
    Role,
    Value,
    find_connected_components,
    normalize_value,
)
from c2c_jax.augmentation.stages import ValueList, ValueOrigin
from c2c_jax.data.templates import Part, Slot, Template

# A pool is closed if it has at most this many distinct values per mention.
_CLOSED_RATIO = 2 / 3
# An intent with n values takes another intent's with probability prior / (prior + n).
_BORROWING_PRIOR = 2
# A longer list is shuffled lazily, since many roles may share it and sample little of it.
_MAX_EAGER_SHUFFLE = 1024


class SampledValue(NamedTuple):
    slot: str
    value: Value
    origin: ValueOrigin


class ShuffledSampler:
    """Samples every value once before it repeats any, so that a tagger sees them all."""

    def __init__(self, values: Sequence[Value], rng: random.Random, excluded: Sequence[Value] = ()):
        self.size = len(values) - len(excluded)
        self._stream = self._iter_shuffled(values, excluded, rng)

    def sample(self) -> Value:
        return next(self._stream)

    def _iter_shuffled(
        self, values: Sequence[Value], excluded_values: Sequence[Value], rng: random.Random
    ) -> Iterator[Value]:
        excluded = set(excluded_values)
        if self.size <= _MAX_EAGER_SHUFFLE:
            included = [value for value in values if value not in excluded]
            while True:
                yield from rng.sample(included, len(included))
        while True:
            # A Fisher-Yates shuffle that stores only the swapped entries.
            swapped: dict[int, Value] = {}
            for last in reversed(range(len(values))):
                index = rng.randint(0, last)
                value = swapped.get(index, values[index])
                swapped[index] = swapped.pop(last, values[last])
                if value not in excluded:
                    yield value


class _TypedSampler(NamedTuple):
    """Generates values that could replace one of `examples`."""

    value_list: ValueList
    examples: Sequence[Value]
    rng: random.Random

    @property
    def size(self) -> int:
        return len(self.value_list.values)

    def sample(self) -> Value | None:
        """Returns None if the chosen example is not of the type."""
        assert self.value_list.generate_like
        values = self.value_list.generate_like(self.rng, [self.rng.choice(self.examples)])
        return values[0] if values else None


class _Component(NamedTuple):
    probability: float
    sampler: ShuffledSampler | _TypedSampler
    origin: ValueOrigin


class ValueDistribution(NamedTuple):
    """The values for one slot of a template."""

    slot: str
    known_values: Sequence[Value]
    components: Sequence[_Component]
    """Each is tried in order, with its probability, before `known_values`."""

    @property
    def size(self) -> int:
        return len(self.known_values) + sum(part.sampler.size for part in self.components)

    def sample(self, rng: random.Random) -> SampledValue:
        for probability, sampler, origin in self.components:
            if rng.random() < probability and (value := sampler.sample()):
                return SampledValue(self.slot, value, origin)
        return SampledValue(self.slot, rng.choice(self.known_values), ValueOrigin.INPUT)


class _Context(NamedTuple):
    role: Role
    cue: Part | None
    successor: Part | None


class _RoleValues(NamedTuple):
    pool: Pool
    usages: list[Pool]
    usages_by_cue: Mapping[Part | None, Pool]
    value_lists: list[ValueList]


class SlotValueSampler:
    def __init__(
        self,
        pools: Sequence[Pool],
        value_lists: Sequence[Mapping[Role, ValueList]],
        rng: random.Random,
        split_usages: bool,
    ):
        """
        Args:
            pools: The known values.
            value_lists: The new values from each source, in order of precedence.
            rng: Shuffles the lists.
            split_usages: Whether a value may only follow the words that suit it.
        """
        self._rng = rng
        self._roles: dict[Role, _RoleValues] = {}
        self._distributions: dict[_Context, ValueDistribution] = {}
        # Roles that have the same list object sample it together.
        self._samplers: dict[int, ShuffledSampler] = {}
        self._first_roles: dict[str, Role] = {}
        for pool in pools:
            usages = _split_by_usage(pool) if split_usages else []
            by_cue = {mention.cue: usage for usage in usages for mention in usage.mentions}
            for role in pool.roles:
                own = [lists[role] for lists in value_lists if role in lists]
                own = [each for each in own if each.values and each.probability]
                self._roles[role] = _RoleValues(pool, usages, by_cue, own)
                self._first_roles.setdefault(role.slot, role)

    def is_known(self, slot: str, intent: str | None, value: Value) -> bool:
        """Whether the corpus has `value` in the pool that this slot and intent use."""
        return normalize_value(value) in self._get_role_values(Role(intent, slot)).pool.counts

    def _get_role_values(self, role: Role) -> _RoleValues:
        # An external utterance may use a slot that only other intents have.
        return self._roles.get(role) or self._roles[self._first_roles[role.slot]]

    def get_distributions(self, template: Template) -> list[ValueDistribution]:
        """Returns one distribution for each slot of `template`, in order."""
        return [
            self._get_distribution(_Context(Role(template.intent, part.name), cue, successor))
            for (cue, part), (_, successor) in pairwise(template.get_bigrams())
            if isinstance(part, Slot)
        ]

    def _get_distribution(self, context: _Context) -> ValueDistribution:
        if context not in self._distributions:
            self._distributions[context] = self._build_distribution(*context)
        return self._distributions[context]

    def _build_distribution(
        self, role: Role, cue: Part | None, successor: Part | None
    ) -> ValueDistribution:
        pool, usages, by_cue, value_lists = self._get_role_values(role)
        usage = by_cue.get(cue, pool)
        own = usage.values_by_intent.get(role.intent, [])
        components = []
        for new in value_lists:
            sampler: ShuffledSampler | _TypedSampler
            if new.generate_like:
                examples = usage.values_by_cue.get(cue) or own or usage.values
                sampler = _TypedSampler(new, examples, self._rng)
            elif usage is pool or usage is usages[0]:
                # Listed values have the grammatical form of the most common usage.
                sampler = ShuffledSampler(new.values, self._rng)
                sampler = self._samplers.setdefault(id(new.values), sampler)
            else:
                continue
            components.append(_Component(new.probability, sampler, new.origin))
        attested = usage.values_by_successor.get((role.intent, successor))
        is_typed = any(new.generate_like for new in value_lists)
        if usages and _is_closed(pool) and not is_typed and attested:
            # "My credit card bill" and "my credit account", but not "my credit bill".
            return ValueDistribution(role.slot, attested, components)
        if own and (other_count := len(usage.values) - len(own)):
            # Other intents' values can sound wrong: "set an alarm for the eighties".
            borrowing = _BORROWING_PRIOR / (_BORROWING_PRIOR + len(own))
            probability = min(borrowing, other_count / len(usage.values))
            sampler = ShuffledSampler(usage.values, self._rng, excluded=own)
            components.append(_Component(probability, sampler, ValueOrigin.INPUT))
        return ValueDistribution(role.slot, own or usage.values, components)


def _split_by_usage(pool: Pool) -> list[Pool]:
    """Splits a pool by the grammatical form of its values, the most common form first."""
    by_cue = defaultdict(list)
    for mention in pool.mentions:
        by_cue[mention.cue].append(mention)
    contexts = [Pool(tuple(mentions)) for mentions in by_cue.values()]
    if _is_closed(pool):
        # "The cheapest fare", but "fares under": no value has followed both words.
        features = [list(context.counts) for context in contexts]
    elif _get_capitalized_share(pool) > 1 / 2:
        # "To Ann", but "my sister".
        features = [["name" if _get_capitalized_share(c) > 1 / 3 else "word"] for c in contexts]
    else:
        return []
    first_indices: dict[str, int] = {}
    edges = (
        (first_indices.setdefault(feature, index), index)
        for index, context_features in enumerate(features)
        for feature in context_features
    )
    usages = map(Pool.concatenate, find_connected_components(contexts, edges))
    return sorted(usages, key=lambda usage: -len(usage.mentions))


def _is_closed(pool: Pool) -> bool:
    return len(pool.values) <= _CLOSED_RATIO * len(pool.mentions)


def _get_capitalized_share(pool: Pool) -> float:
    return fmean(mention.value[0][0].isupper() for mention in pool.mentions)
