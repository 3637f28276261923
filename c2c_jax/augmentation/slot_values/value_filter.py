"""Which of a language model's proposals become slot values."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from heapq import nlargest
from itertools import islice
from statistics import fmean

from c2c_jax.augmentation.slot_values.lexicon import GeneratedValues
from c2c_jax.augmentation.slot_values.pools import Pool, Role, Value, normalize_value
from c2c_jax.augmentation.slot_values.profanity import is_profane
from c2c_jax.augmentation.typicality import Embedder, TypicalityScorer
from c2c_jax.data.templates import Template
from c2c_jax.data.utterance import normalize_text

# A pool is open-ended if most of its values are new and its ten likeliest proposals are this rare.
_OPEN_NOVELTY, _OPEN_TOP_MASS = 0.6, 0.05
# In another pool, a value must be as typical as this share of the pool's held-out values,
_MIN_TYPICALITY = 0.25
# and this probable relative to the likeliest proposal.
_MIN_RELATIVE_PROBABILITY = 0.005
_MAX_VALUES_PER_SINGLETON = 30
_MAX_REFERENCE_COUNT = 200
_MAX_CODE_LENGTH = 3

Proposals = Mapping[str, float]
"""The probability of each text."""


class ValueFilter:
    def __init__(self, templates: Sequence[Template], pools: Sequence[Pool], embed_texts: Embedder):
        self._context = {normalize_text(w) for t in templates for w in t.words}
        self._known = {value for pool in pools for value in pool.counts}
        references = (
            (pool, value)
            for pool in pools
            for value in pool.values[:: -(-len(pool.values) // _MAX_REFERENCE_COUNT)]
        )
        self._scorer = TypicalityScorer(references, embed_texts)
        # Both are needed again in every round.
        self._verdicts: dict[tuple[Pool, Value], bool] = {}
        self._get_code_length = cache(_get_code_length)

    def filter_proposals(self, pool: Pool, proposals: Proposals) -> dict[Value, float]:
        """Returns the accepted values in the pool's casing, most probable first."""
        values = dict(self._iter_valid(pool, proposals))
        # Titles and people resemble nothing in particular, and stay valid to the end of a list.
        top_mass = sum(nlargest(10, proposals.values()))
        if pool.novelty < _OPEN_NOVELTY or top_mass > _OPEN_TOP_MASS:
            minimum = _MIN_RELATIVE_PROBABILITY * max(proposals.values(), default=0)
            values = self._keep_typical(pool, {v: p for v, p in values.items() if p >= minimum})
        # A list drifts soonest for a closed pool, such as "this" and "current".
        max_count = round(_MAX_VALUES_PER_SINGLETON * pool.singletons * pool.novelty)
        return dict(islice(values.items(), max_count))

    def assign_values(self, proposals: Mapping[Pool, Proposals]) -> dict[Role, GeneratedValues]:
        """A value that several pools would take goes to the one where it is likeliest."""
        entries = [
            (probability, value, pool)
            for pool, proposed in proposals.items()
            for value, probability in self.filter_proposals(pool, proposed).items()
        ]
        values_by_pool: dict[Pool, list[Value]] = defaultdict(list)
        taken: set[str] = set()
        for _, value, pool in sorted(entries, key=lambda entry: -entry[0]):
            if normalize_value(value) not in taken:
                taken.add(normalize_value(value))
                values_by_pool[pool].append(value)
        generated: dict[Role, GeneratedValues] = {}
        for pool, values in values_by_pool.items():
            chance = round(pool.get_new_value_probability(len(values)), 3)
            generated |= dict.fromkeys(pool.roles, GeneratedValues(values, chance))
        return generated

    def _keep_typical(self, pool: Pool, values: Mapping[Value, float]) -> dict[Value, float]:
        if queries := [(pool, value) for value in values if (pool, value) not in self._verdicts]:
            similarity, margin, is_nearest = self._scorer.score(queries, within_groups=True)
            # Where known values resemble those of other pools, proposals may too.
            is_distinct = is_nearest | (margin >= _MIN_TYPICALITY)
            is_typical = (similarity >= _MIN_TYPICALITY) & is_distinct
            self._verdicts.update(zip(queries, is_typical.tolist(), strict=True))
        return {value: p for value, p in values.items() if self._verdicts[pool, value]}

    def _iter_valid(self, pool: Pool, proposals: Proposals) -> Iterator[tuple[Value, float]]:
        convert_case = _make_case_converter(pool)
        # Single words are the likeliest, and would crowd out titles and phrases.
        one_word_quota = fmean(len(value) == 1 for value in pool.values) * len(proposals)
        for text, probability in sorted(proposals.items(), key=lambda item: -item[1]):
            value = tuple(map(convert_case, text.split()))
            if self._is_valid(value, pool):
                one_word_quota -= len(value) == 1
                if len(value) > 1 or one_word_quota >= 0:
                    yield value, probability

    def _is_valid(self, value: Value, pool: Pool) -> bool:
        text = normalize_value(value)
        words = text.split()
        if text in self._known or set(words) <= self._context or is_profane(words):
            return False
        has_code_length = self._get_code_length(pool) in (None, len(text))
        return has_code_length and len(words) <= max(pool.lengths) + 2


def _get_code_length(pool: Pool) -> int | None:
    """Codes, such as airports', all have one length."""
    length, *others = set(map(len, pool.counts))
    return length if length <= _MAX_CODE_LENGTH and not others else None


def _make_case_converter(pool: Pool) -> Callable[[str], str]:
    """Gives a proposal's word, which comes in title case, the case that the pool would."""
    if all("".join(known).isupper() for known in pool.values):
        return str.upper
    if fmean(known[0].istitle() for known in pool.values) >= 1 / 2:
        return str
    upper_case_words = {
        word.lower(): word for known in pool.values for word in known if word.isupper()
    }
    return lambda word: upper_case_words.get(word.lower(), word.lower())
