"""Surface realization: filling a template's slots with values, and its words with synonyms."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, starmap
from typing import Any

from c2c_jax.augmentation.slot_values.pools import Value, normalize_value
from c2c_jax.augmentation.slot_values.sampling import SampledValue, SlotValueSampler
from c2c_jax.augmentation.stages import Candidate, TemplateOrigin, ValueOrigin, get_score
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.data.templates import Slot, Template
from c2c_jax.data.utterance import Utterance, normalize_text

# A template is exhausted after this many consecutive samples that give nothing new.
_MAX_FAILED_ATTEMPTS = 60
# A word is replaceable if the rest of the template shows its intent by this many nats.
_MIN_INTENT_MARGIN = 2.0
# A word with a synonym this similar is replaced with the full `synonym_probability`.
_FULL_SIMILARITY = 0.5
_DETERMINERS = {"a", "an", "the", "my", "your", "our"}
_PREPOSITIONS = {"at", "on", "in", "for", "by", "from", "until", "around", "before", "after"}
_VOWEL_SOUND = re.compile(r"(?!eu|on[ec]|uni|u[skt][aeiou]|u[sk]\b)[aeiou]|hour|hon[eo]|8|1[18]\b")

_VALUE_ORIGINS = {
    TemplateOrigin.PARAPHRASE: ValueOrigin.MODEL,
    TemplateOrigin.CANDIDATE: ValueOrigin.CANDIDATE,
    TemplateOrigin.UNLABELLED: ValueOrigin.UNLABELLED,
}

Chunk = tuple[str | None, Value]


def fill_template(template: Template, values: Sequence[Value]) -> Utterance:
    """Returns `template` with `values` in its slots, in order."""
    remaining = iter(values)
    chunks = (
        (p.name, next(remaining)) if isinstance(p, Slot) else (None, (p,)) for p in template.parts
    )
    return Utterance.from_chunks(chunks, template.intent)


@dataclass
class TemplateRealizer:
    statistics: CorpusStatistics
    sampler: SlotValueSampler
    synonyms: Mapping[str, Mapping[str, float]]
    synonym_probability: float
    rng: random.Random
    used_text_keys: set[str]
    """Texts that must not be produced. Each new utterance is added."""
    duplicate_count: int = field(default=0, init=False)

    def __call__(self, candidate: Candidate) -> Iterator[Utterance]:
        for example in candidate.examples:
            if self._claim_text(example):
                sampled = [
                    SampledValue(slot, value, _VALUE_ORIGINS[candidate.origin])
                    for slot, value in example.chunks()
                    if slot and not self.sampler.is_known(slot, example.intent, value)
                ]
                yield self._add_origin(
                    example, replace(candidate, score=get_score(example)), sampled
                )
        yield from self._refill(candidate)

    def _claim_text(self, utterance: Utterance) -> bool:
        """Records the text as used, and returns whether it was unused."""
        key = utterance.text_key
        is_new = key not in self.used_text_keys
        self.used_text_keys.add(key)
        self.duplicate_count += not is_new
        return is_new

    def _refill(self, candidate: Candidate) -> Iterator[Utterance]:
        template, rng = candidate.template, self.rng
        distributions = self.sampler.get_distributions(template)
        synonyms = self._find_synonyms(template)
        is_constant = not synonyms and all(each.size == 1 for each in distributions)
        attempts: set[Any] = set()
        failure_count = 0
        while failure_count < _MAX_FAILED_ATTEMPTS and not (attempts and is_constant):
            sampled = [distribution.sample(rng) for distribution in distributions]
            new_words = {
                index: rng.choices(list(weights), list(weights.values()))[0]
                for index, weights in synonyms.items()
                if rng.random() < self.synonym_probability * min(sum(weights.values()), 1)
            }
            failure_count += 1
            if (attempt := (*sampled, *new_words.items())) in attempts:
                continue
            attempts.add(attempt)
            values = [item.value for item in sampled]
            parts = tuple(new_words.get(index, part) for index, part in enumerate(template.parts))
            utterance = fill_template(replace(template, parts=parts), values)
            has_repeat = len(set(map(normalize_value, values))) < len(values)
            if has_repeat or any(starmap(self._has_bad_boundary, pairwise(utterance.chunks()))):
                continue
            if self._claim_text(utterance):
                failure_count = 0
                yield self._add_origin(utterance, candidate, sampled, list(new_words.values()))

    def _has_bad_boundary(self, left: Chunk, right: Chunk) -> bool:
        """Detects "[savings account] account", "a [automobile]" and "at [in an hour]"."""
        if (left[0] is None) == (right[0] is None):
            return False
        before, after = normalize_text(left[1][-1]), normalize_text(right[1][0])
        if before == after:
            return len(before) > 1
        if left[0] or not self.statistics.is_english:
            return False
        if before in ("a", "an") and (before == "an") != bool(_VOWEL_SOUND.match(after)):
            return True
        return any(before in words and after in words for words in (_DETERMINERS, _PREPOSITIONS))

    def _add_origin(
        self,
        utterance: Utterance,
        candidate: Candidate,
        sampled: Sequence[SampledValue],
        new_words: Sequence[str] = (),
    ) -> Utterance:
        origin = {
            "sources": [self.statistics.template_indices[source] for source in candidate.sources],
            "wording": candidate.origin.value,
            "new_values": [
                {"slot": slot, "value": " ".join(value), "from": origin.value}
                for slot, value, origin in sampled
                if origin is not ValueOrigin.INPUT
            ],
            "new_words": list(new_words),
            "score": round(candidate.score, 3),
        }
        return replace(utterance, extra={"origin": origin})

    def _find_synonyms(self, template: Template) -> dict[int, dict[str, float]]:
        """Weighted synonyms by index, for words that determine neither the intent nor a slot."""
        if not (template.slots and self.synonyms and self.synonym_probability):
            return {}
        rules = self.statistics.rules
        role_cues, classifier = rules.find_role_cues(template), rules.intent_classifier
        return {
            index: {
                _match_case(synonym, word): (similarity / _FULL_SIMILARITY) ** 3
                for synonym, similarity in synonyms.items()
            }
            for index, word in enumerate(template.parts)
            if isinstance(word, str) and (synonyms := self.synonyms.get(normalize_text(word)))
            if index not in role_cues
            and classifier.compute_margin(template, [normalize_text(word)]) > _MIN_INTENT_MARGIN
        }


def _match_case(word: str, example: str) -> str:
    return word.upper() if example.isupper() else word.capitalize() if example.istitle() else word
