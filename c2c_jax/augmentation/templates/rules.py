"""Rules that compare a generated template's words and slot contexts with the originals'."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from c2c_jax.augmentation.report import RejectionReason
from c2c_jax.augmentation.slot_values.pools import Pool
from c2c_jax.augmentation.templates.intent_classifier import NaiveBayesIntentClassifier
from c2c_jax.data.templates import Part, Slot, Template
from c2c_jax.data.utterance import normalize_text

_NEGATION = re.compile(r"no|not|never|cannot|\w*n['\u2019]t|(ca|did|do|does|is|wo)nt")


class TemplateRules:
    """docs/method.md lists the rules."""

    def __init__(self, templates: Sequence[Template], pools: Sequence[Pool]):
        self.intent_classifier = NaiveBayesIntentClassifier(templates)
        words = {word for template in templates for word in template.words}
        value_words = {word for pool in pools for value in pool.values for word in value}
        self._characters = set("".join(words | value_words))
        self._boundaries = {(t.intent, pair) for t in templates for pair in _list_boundaries(t)}
        self._repeated_words = {word for t in templates for word in _find_repeated_words(t)}
        self._trigram_negations: dict[tuple[object, ...], set[bool]] = defaultdict(set)
        self._slots_after: dict[tuple[Part, ...], Counter[str]] = defaultdict(Counter)
        intents_by_word: dict[str, set[str | None]] = defaultdict(set)
        for template in templates:
            is_negated = _is_negated(template)
            for trigram in _collect_trigrams(template):
                self._trigram_negations[trigram].add(is_negated)
            for slot, context in _list_slot_contexts(template):
                for suffix in {context, context[-1:]}:
                    self._slots_after[suffix][slot] += 1
            for word in template.words:
                intents_by_word[normalize_text(word)].add(template.intent)
        slot_groups = ({role.slot for role in pool.roles} for pool in pools)
        self._pooled_slots = {slot: group for group in slot_groups for slot in group}
        # A word that most intents use is specific to none.
        intent_count = len({template.intent for template in templates})
        self._specific_intents = {
            word: intents
            for word in words
            if len(intents := intents_by_word[normalize_text(word)]) <= intent_count / 2
        }
        self._normalized_intents = {normalize_text(w): i for w, i in self._specific_intents.items()}
        self._value_only_words = set(map(normalize_text, value_words)) - intents_by_word.keys()

    def get_rejection_reason(self, template: Template) -> RejectionReason | None:
        """Returns the first rule that `template` violates."""
        intent, words = template.intent, set(map(normalize_text, template.words))
        if not self._characters.issuperset("".join(template.words)):
            return RejectionReason.FOREIGN_CHARACTERS
        if words & self._value_only_words:
            return RejectionReason.UNTAGGED_VALUE
        if any(intent not in self._normalized_intents.get(word, [intent]) for word in words):
            return RejectionReason.OTHER_INTENT
        for pair in _list_boundaries(template):
            if (intent, pair) not in self._boundaries:
                is_slot = isinstance(pair[1], Slot)
                return RejectionReason.MISPLACED_SLOT if is_slot else RejectionReason.CUT_OFF
        for slot, context in _list_slot_contexts(template):
            counts = self._slots_after.get(context, Counter())
            alternatives = counts.keys() & self._pooled_slots.get(slot, set())
            if any(counts[other] > counts[slot] for other in alternatives):
                return RejectionReason.MISPLACED_SLOT
        negations = map(self._trigram_negations.get, _collect_trigrams(template))
        if {not _is_negated(template)} in negations:
            return RejectionReason.NEGATION
        if _find_repeated_words(template) - self._repeated_words:
            return RejectionReason.REPEATED_WORD
        if self.intent_classifier.compute_margin(template) < 0:
            return RejectionReason.INTENT_MISMATCH
        return None

    def find_role_cues(self, template: Template) -> set[int]:
        """Returns the indices of the words that determine the next slot, as "arriving on" does."""
        parts, indices = template.normalize_parts(), set()
        for index in (index for index, part in enumerate(parts) if isinstance(part, Slot)):
            is_ambiguous = len(self._slots_after.get(parts[index - 1 : index], ())) > 1
            indices |= {index - 1, index - 1 - is_ambiguous}
        return indices

    def list_other_intents_words(self, intent: str | None) -> list[str]:
        """Returns the words that are specific to intents other than `intent`."""
        return [word for word, intents in self._specific_intents.items() if intent not in intents]

    def count_new_trigrams(self, template: Template) -> int:
        """Most grammatical errors are in a trigram that no original of the intent has."""
        # A set difference would iterate over all the keys.
        return sum(t not in self._trigram_negations for t in _collect_trigrams(template))


def _is_negated(template: Template) -> bool:
    return any(_NEGATION.fullmatch(normalize_text(word)) for word in template.words)


def _list_boundaries(template: Template) -> list[tuple[Part | None, Part | None]]:
    """The first and the last bigram, and each bigram that ends in a slot."""
    first, *pairs = template.get_bigrams()
    return [first, *(pair for pair in pairs if not isinstance(pair[1], str))]


def _list_slot_contexts(template: Template) -> list[tuple[str, tuple[Part, ...]]]:
    """Each slot, and the two parts before it."""
    parts = template.normalize_parts()
    return [(p.name, parts[max(i - 2, 0) : i]) for i, p in enumerate(parts) if isinstance(p, Slot)]


def _collect_trigrams(template: Template) -> set[tuple[object, ...]]:
    bigrams = template.get_bigrams()
    return {(template.intent, *first, last) for first, (_, last) in pairwise(bigrams)}


def _find_repeated_words(template: Template) -> set[str]:
    counts = Counter(map(normalize_text, template.words))
    return {word for word, count in counts.items() if count > 1}
