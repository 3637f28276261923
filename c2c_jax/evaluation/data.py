"""Each arm's training data, kept disjoint from the test and dev sets."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TypeVar

from c2c_jax.augmentation.pseudo_labels import UnlabeledText, make_match_key
from c2c_jax.augmentation.realization import fill_template
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.data.templates import delexicalize
from c2c_jax.data.utterance import Utterance, collect_slots
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus

_Text = TypeVar("_Text", bound=UnlabeledText)
_Values = TypeVar("_Values")


@dataclass(frozen=True)
class Splits:
    """The original utterances of an evaluation."""

    training: Sequence[Utterance]
    dev: Sequence[Utterance]
    test: Sequence[Utterance]
    is_test_held_out: bool = False
    """Whether `test` was split from the training file."""

    @cached_property
    def held_out_texts(self) -> set[str]:
        """The `text_key`s of the test and dev utterances that the training set lacks."""
        return {u.text_key for u in (*self.test, *self.dev)} - {u.text_key for u in self.training}

    @cached_property
    def held_out_slots(self) -> set[str]:
        """The slots of the training file that only held-out utterances have."""
        slots = collect_slots(self.test) if self.is_test_held_out else ()
        return set(slots).difference(collect_slots(self.training))

    @property
    def has_slots(self) -> bool:
        """Whether slot F1 is meaningful."""
        return not set(collect_slots(self.training)).isdisjoint(collect_slots(self.test))

    @property
    def has_intents(self) -> bool:
        """Whether intent accuracy is meaningful."""
        intents = {utterance.intent for utterance in self.training} - {None}
        return len(intents) > 1 and any(utterance.intent in intents for utterance in self.test)

    def filter_values(self, values: Mapping[str, _Values]) -> dict[str, _Values]:
        """Returns `values` without `held_out_slots`, which no training template has."""
        return {slot: values[slot] for slot in values if slot not in self.held_out_slots}

    def filter_texts(self, texts: Iterable[_Text]) -> Iterator[_Text]:
        """Yields the `texts` that no test or dev utterance has, in any case or punctuation."""
        keys = set(map(make_match_key, (*self.test, *self.dev)))
        return (text for text in texts if make_match_key(text) not in keys)


def split_corpus(corpus: Corpus, test_share: float, seed: int) -> tuple[Corpus, Corpus]:
    """Returns the training and test parts. Duplicates of a text stay in one part.

    Args:
        corpus: The utterances to split.
        test_share: The share of each intent's distinct texts that goes to the test part.
        seed: Seeds the choice.
    """
    texts_by_intent = defaultdict(list)
    for text, intent in {utterance.text_key: utterance.intent for utterance in corpus}.items():
        texts_by_intent[intent].append(text)
    rng, test_texts = random.Random(seed), set()
    for texts in texts_by_intent.values():
        # Stochastic rounding lets small intents contribute. Each keeps one training text.
        test_count = min(int(test_share * len(texts) + rng.random()), len(texts) - 1)
        test_texts.update(rng.sample(texts, test_count))
    training = tuple(utterance for utterance in corpus if utterance.text_key not in test_texts)
    test = tuple(utterance for utterance in corpus if utterance.text_key in test_texts)
    return replace(corpus, utterances=training), replace(corpus, utterances=test)


def extract_new_utterances(augmented: Corpus, originals: Iterable[Utterance]) -> list[Utterance]:
    """Returns `augmented` without `originals`, which it may contain in any tokenization."""
    unmatched_counts = Counter(utterance.text_key for utterance in originals)
    new = []
    for utterance in augmented:
        unmatched_counts[utterance.text_key] -= 1
        if unmatched_counts[utterance.text_key] < 0:
            new.append(utterance)
    if not new:
        raise InputError("contains nothing but the training utterances", augmented.source)
    return new


def swap_values(
    originals: Sequence[Utterance], count: int, seed: int, excluded_texts: Collection[str] = ()
) -> list[Utterance]:
    """Returns the `refill` arm's data: the originals' templates, filled with their own values.

    Args:
        originals: The source of both templates and values.
        count: The number of utterances to return. They may repeat.
        seed: Seeds the order of templates and the choice of values.
        excluded_texts: `text_key`s that must not be produced.
    """
    rng, templates = random.Random(seed), list(map(delexicalize, originals))
    values = {
        slot: list(dict.fromkeys(slot_values))
        for slot, slot_values in CorpusStatistics(originals).values_by_slot.items()
    }

    def generate_utterances() -> Iterator[Utterance]:
        while True:
            for template in rng.sample(templates, len(templates)):
                yield fill_template(template, [rng.choice(values[slot]) for slot in template.slots])

    return list(
        islice((u for u in generate_utterances() if u.text_key not in excluded_texts), count)
    )
