"""Value sources: each gives some roles values that the corpus lacks."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from c2c_jax.augmentation.slot_types import SlotType, infer_slot_types, split_supplied_values
from c2c_jax.augmentation.slot_types.overrides import NO_TYPE
from c2c_jax.augmentation.slot_values.lexicon import GeneratedLexicon
from c2c_jax.augmentation.slot_values.pools import (
    Pool,
    Role,
    Value,
    iter_slot_mentions,
    normalize_value,
)
from c2c_jax.augmentation.stages import ValueList, ValueOrigin
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.config import GenerateConfig
from c2c_jax.data.utterance import Utterance

SuppliedValues = Mapping[str, Any]
"""By slot, a list of texts or of tokens, or a mapping that gives its type or pattern."""

_MAX_LISTED_PROBABILITY = 0.5
# A type with this many values counts as unlimited.
_TYPE_SAMPLE_SIZE = 100
_SUFFICIENT_COVERAGE = 0.8


class ValueSources:
    def __init__(
        self, statistics: CorpusStatistics, supplied: SuppliedValues, config: GenerateConfig
    ):
        self._pools = statistics.get_pools(config.share_values)
        self._corpus, self._config = statistics.corpus, config
        self._lists, overrides = split_supplied_values(self._corpus, supplied)
        pools = [
            pool
            for pool in self._pools
            if config.slot_types != "none" or any(role.slot in overrides for role in pool.roles)
        ]
        self._types = infer_slot_types(
            self._corpus, pools, overrides, use_builtin_types=config.slot_types == "all"
        )
        self._open_pools = [
            p for p in self._pools if self._types.get(p, SlotType()).name != NO_TYPE
        ]

    def list_untyped_pools(self) -> list[Pool]:
        """The pools that need a language model, because no type explains most of their mentions."""
        types = ((pool, self._types.get(pool, SlotType())) for pool in self._pools)
        return [p for p, t in types if not t.is_exclusive and t.coverage < _SUFFICIENT_COVERAGE]

    def assign_supplied(self) -> dict[Role, ValueList]:
        """The lookup tables of the corpus's file, and the user's lists."""
        values = {slot: list(listed) for slot, listed in self._corpus.supplied_values.items()}
        for slot, listed in self._lists.items():
            tokenized = (
                self._corpus.tokenize(v) if isinstance(v, str) else tuple(v) for v in listed
            )
            values.setdefault(slot, []).extend(filter(None, tokenized))
        return _assign_by_slot(values, self._pools, ValueOrigin.SUPPLIED)

    def assign_listed(
        self, values: Mapping[str, Sequence[Value]], origin: ValueOrigin
    ) -> dict[Role, ValueList]:
        """Lists by slot from an external source."""
        return _assign_by_slot(values, self._open_pools, origin)

    def assign_mentioned(
        self, utterances: Iterable[Utterance], origin: ValueOrigin
    ) -> dict[Role, ValueList]:
        """The values in external utterances, each for the pool of the role that it has there."""
        by_role = defaultdict(list)
        for utterance in utterances:
            for mention in iter_slot_mentions(utterance):
                by_role[mention.role].append(mention.value)
        lists: dict[Role, ValueList] = {}
        for pool in self._open_pools:
            values = (value for role in pool.roles for value in by_role[role])
            lists |= dict.fromkeys(pool.roles, _make_value_list(values, pool, origin))
        return lists

    def assign_typed(self) -> dict[Role, ValueList]:
        """Values of each pool's inferred or overridden type."""
        lists: dict[Role, ValueList] = {}
        for pool, slot_type in self._types.items():
            values = slot_type.generate(_TYPE_SAMPLE_SIZE, random.Random(0))
            probability = pool.get_new_value_probability(len(values))
            if slot_type.is_exclusive:
                probability = max(probability, min(pool.get_uniform_share(len(values)), 0.5))
            value_list = ValueList(
                values, probability, ValueOrigin.TYPE, partial(slot_type.generate, 1)
            )
            lists |= dict.fromkeys(pool.roles, value_list)
        return lists

    def assign_generated(self, lexicon: GeneratedLexicon) -> dict[Role, ValueList]:
        """A language model's lists, except for pools whose type excludes them."""
        excluded = {r for pool, t in self._types.items() if t.is_exclusive for r in pool.roles}
        shared: dict[tuple[Value, ...], Sequence[Value]] = {}
        weight = self._config.invented_weight
        return {
            role: ValueList(
                shared.setdefault(tuple(values), values), weight * chance, ValueOrigin.MODEL
            )
            for role, (values, chance) in lexicon.values.items()
            if role not in excluded
        }


def _assign_by_slot(
    values: Mapping[str, Sequence[Value]], pools: Iterable[Pool], origin: ValueOrigin
) -> dict[Role, ValueList]:
    lists: dict[Role, ValueList] = {}
    for pool in pools:
        slots = {role.slot for role in pool.roles} & values.keys()
        by_slot = {slot: _make_value_list(values[slot], pool, origin) for slot in slots}
        lists |= {role: by_slot[role.slot] for role in pool.roles if role.slot in slots}
    return lists


def _make_value_list(values: Iterable[Value], pool: Pool, origin: ValueOrigin) -> ValueList:
    by_text = {normalize_value(value): value for value in values}
    new = [value for text, value in by_text.items() if text not in pool.counts]
    return ValueList(new, min(pool.get_uniform_share(len(new)), _MAX_LISTED_PROBABILITY), origin)
