"""The last two stages: realizing candidates with sampled values, and selecting the output."""

import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from c2c_jax.augmentation.realization import TemplateRealizer
from c2c_jax.augmentation.selection import QuotaSelector
from c2c_jax.augmentation.slot_values.pools import Role
from c2c_jax.augmentation.slot_values.sampling import SlotValueSampler
from c2c_jax.augmentation.stages import Candidate, Selection, Selector, ValueList
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.config import GenerateConfig


@dataclass(frozen=True)
class Synthesizer:
    statistics: CorpusStatistics
    config: GenerateConfig
    seed: int
    count: int | None = None
    intents: Collection[str | None] | None = None
    balance: bool = False
    synonyms: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    excluded_text_keys: Collection[str] = ()
    """Texts to avoid, besides those of the corpus."""

    def run(
        self, value_lists: Sequence[Mapping[Role, ValueList]], candidates: Sequence[Candidate]
    ) -> tuple[Selection, int]:
        """Returns the selection, and the number of realized utterances that were duplicates."""
        statistics, config, rng = self.statistics, self.config, random.Random(self.seed)
        pools = statistics.get_pools(config.share_values)
        sampler = SlotValueSampler(pools, value_lists, rng, config.keep_closed_in_place)
        used = {*self.excluded_text_keys, *(u.text_key for u in statistics.corpus)}
        realize = TemplateRealizer(
            statistics, sampler, self.synonyms, config.synonym_chance, rng, used
        )
        intents = (utterance.intent for utterance in statistics.corpus)
        sizes = Counter(i for i in intents if self.intents is None or i in self.intents)
        select: Selector = QuotaSelector(sizes, self.balance, self.count, config, rng)
        return select(candidates, realize), realize.duplicate_count
