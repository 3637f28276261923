"""What the stages know about the originals. Each statistic is computed once, on first use."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from c2c_jax.augmentation.slot_types.languages import detect_language
from c2c_jax.augmentation.slot_values.pools import (
    Pool,
    Value,
    group_values_by_slot,
    merge_pools,
    split_by_role,
)
from c2c_jax.augmentation.templates.rules import TemplateRules
from c2c_jax.data.templates import Template, collect_templates, delexicalize
from c2c_jax.data.utterance import Utterance
from c2c_jax.formats import Corpus
from c2c_jax.formats.mistakes import find_suspect_utterances


@dataclass(init=False)
class CorpusStatistics:
    """Utterances that are probably mislabelled supply no template and no value."""

    corpus: Corpus

    def __init__(self, utterances: Sequence[Utterance]):
        self.corpus = Corpus.from_utterances(utterances)

    @cached_property
    def usable(self) -> Corpus:
        suspects = find_suspect_utterances(self.corpus)
        usable = tuple(u for index, u in enumerate(self.corpus) if index not in suspects)
        return replace(self.corpus, utterances=usable) if suspects else self.corpus

    def describe_suspects(self) -> list[str]:
        """Returns a summary line if any utterance is not `usable`."""
        count = len(self.corpus) - len(self.usable)
        return (
            [f"Did not augment {count:,} with likely mistakes; see `c2c inspect`."] if count else []
        )

    @cached_property
    def template_indices(self) -> dict[Template, int]:
        """Each template of the whole corpus, and the index of the first utterance that has it."""
        indices: dict[Template, int] = {}
        for index, utterance in enumerate(self.corpus):
            indices.setdefault(delexicalize(utterance), index)
        return indices

    @cached_property
    def templates(self) -> list[Template]:
        is_whole = self.usable is self.corpus
        return list(self.template_indices) if is_whole else collect_templates(self.usable)

    @cached_property
    def role_pools(self) -> list[Pool]:
        """One pool for each role."""
        return split_by_role(self.usable)

    @cached_property
    def pools(self) -> list[Pool]:
        """One pool for each group of roles that share their values."""
        return merge_pools(self.role_pools)

    def get_pools(self, share_values: bool) -> list[Pool]:
        return self.pools if share_values else self.role_pools

    @cached_property
    def values_by_slot(self) -> dict[str, list[Value]]:
        """Of the whole corpus."""
        is_whole = self.usable is self.corpus
        return group_values_by_slot(self.role_pools if is_whole else split_by_role(self.corpus))

    @cached_property
    def slotless_intents(self) -> list[str | None]:
        """The intents in which at most half of the templates have a slot."""
        totals = Counter(template.intent for template in self.templates)
        with_slots = Counter(template.intent for template in self.templates if template.slots)
        return [intent for intent, total in totals.items() if with_slots[intent] <= total / 2]

    @cached_property
    def is_english(self) -> bool:
        language = detect_language(self.corpus)
        return language is not None and language.code == "en"

    @cached_property
    def rules(self) -> TemplateRules:
        return TemplateRules(self.templates, self.pools)
