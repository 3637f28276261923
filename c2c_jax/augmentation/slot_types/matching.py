"""Scores how probable it is that a slot's values come from a built-in entity type."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from c2c_jax.augmentation.slot_types.catalog import Catalog, EntityType, split_words
from c2c_jax.augmentation.slot_values.pools import Pool, split_slot_name

# By a type's kind, P(observation | type) / P(observation | another type) for a value that the
# type lists, that shares half of its words with the type, and that does neither.
_LIKELIHOOD_RATIOS = {
    "complete": (80.0, 2.0, 0.1),
    "phrase": (80.0, 3.0, 0.1),
    "broad": (50.0, 3.0, 0.3),
    "open": (50.0, 2.5, 0.8),
    "sparse": (20.0, 1.6, 0.85),
}
# The share of a slot's values that come from the type, with its prior probability.
_MIXTURE_PRIOR = {0.99: 0.7, 0.5: 0.2, 0.15: 0.1}
_PRIOR_LOG_ODDS = -6.0
_SLOT_NAME_LOG_ODDS = 9.5
_AMBIGUITY_WEIGHT = 1.5
_AMBIGUOUS_NAME_LOG_ODDS = 6.5
_PROPER_NAME_LOG_ODDS = 4.0
_CONTEXT_LOG_ODDS = 3.0
# For each repetition of the average value: a closed slot repeats few values many times.
_REPETITION_LOG_ODDS = -2.5
_RELATED_TYPE_LOG_ODDS = 2.0
_MIN_LOG_ODDS = math.log(0.9 / 0.1)
_TOLERANCE = 1e-6  # For rounding errors, which depend on the order of a sum.
DETERMINERS = {"a", "an", "the", "my", "our", "your", "his", "her", "their", "some"}


class TypeMatch(NamedTuple):
    """A value of the corpus, analyzed as `prefix` followed by a value of `entity_type`."""

    entity_type: EntityType
    prefix: str
    is_plural: bool
    likelihood_ratio: float

    @property
    def is_listed(self) -> bool:
        return self.likelihood_ratio == _LIKELIHOOD_RATIOS[self.entity_type.kind][0]


def analyze_value(text: str, entity_type: EntityType, function_words: frozenset[str]) -> TypeMatch:
    """Finds the shortest prefix of function words after which `entity_type` lists `text`."""
    listed, related, unrelated = _LIKELIHOOD_RATIOS[entity_type.kind]
    tokens, prefix = text.split(), list[str]()
    for index, token in enumerate(tokens):
        words = split_words(" ".join(tokens[index:]))
        if entity_type.matches(words):
            return TypeMatch(entity_type, " ".join(prefix), False, listed)
        if entity_type.is_countable and any(map(entity_type.matches, _list_singulars(words))):
            return TypeMatch(entity_type, " ".join(prefix), True, listed)
        # Only a countable noun can take any determiner: `a headache`, but not `a nausea`.
        keeps_token = entity_type.is_countable or token.lower() not in DETERMINERS
        is_in_phrase = entity_type.kind == "phrase" and not keeps_token
        if token.lower() not in function_words or is_in_phrase:
            break
        prefix += [token] * keeps_token
    words = tuple(word for word in words if word not in function_words and word[1:].isalpha())
    known_count = sum(word in entity_type.vocabulary for word in words)
    ratio = related if 2 * known_count >= len(words) > 0 else unrelated
    is_plural = entity_type.is_countable and bool(re.search("[^siu]s$", text))
    # An unlisted title's first words are part of the title.
    kept_prefix = "" if entity_type.kind == "sparse" else " ".join(prefix)
    return TypeMatch(entity_type, kept_prefix, is_plural, ratio)


def _list_singulars(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    if not words or not words[-1].endswith("s"):
        return []
    last = words[-1]
    return [(*words[:-1], word) for word in (last[:-1], last[:-2], last[:-3] + "y")]


def match_types(pool: Pool, texts: Sequence[str], catalog: Catalog) -> dict[str, TypeMatch]:
    """Assigns values to types, the most probable type first, while its probability is over 0.9.

    Args:
        pool: The slot's mentions, for its names, contexts and repetitions.
        texts: The distinct values to assign.
        catalog: The candidate types.
    """
    function_words = catalog.language.function_words
    named = _score_slot_names(pool, catalog.types)
    priors = _compute_priors(pool, catalog.types, named)
    # Most values share no word with most types, and need no analysis.
    overlapping: dict[EntityType, set[str]] = defaultdict(set)
    for text, words in zip(texts, map(split_words, texts), strict=True):
        for word in chain(words, *_list_singulars(words)):
            for t in catalog.find_types_with_word(word):
                overlapping[t].add(text)
    analyze = cache(lambda text, t: analyze_value(text, t, function_words))

    def score_type(t: EntityType, remaining: Sequence[str]) -> tuple[float, float]:
        """Returns only an upper bound if that is too low for `t` to be chosen."""
        listed_ratio, _, unrelated_ratio = _LIKELIHOOD_RATIOS[t.kind]
        shared = overlapping[t].intersection(remaining) if t in overlapping else set()
        counts = (listed_ratio, len(shared)), (unrelated_ratio, len(remaining) - len(shared))
        if (bound := _compute_log_odds(priors[t], counts))[0] < _MIN_LOG_ODDS - _TOLERANCE:
            return bound
        ratios = (
            analyze(text, t).likelihood_ratio if text in shared else unrelated_ratio
            for text in remaining
        )
        return _compute_log_odds(priors[t], tuple(Counter(ratios).items()))

    listed: dict[str, TypeMatch] = {}
    unlisted: dict[str, TypeMatch] = {}
    while priors and (remaining := [text for text in texts if text not in listed]):
        scores = {t: score_type(t, remaining) for t in priors}
        # Among probable types, one that the slot's name supports comes first.
        best = max(scores, key=lambda t: (scores[t][0] >= _MIN_LOG_ODDS and t in named, scores[t]))
        log_odds, share = scores[best]
        if log_odds < _MIN_LOG_ODDS:
            break
        del priors[best]
        if not listed and not unlisted:
            # A slot often has several forms of one type, and seldom unrelated types.
            for t in priors:
                is_related = t.name == best.name or t in named
                priors[t] += _RELATED_TYPE_LOG_ODDS if is_related else -_RELATED_TYPE_LOG_ODDS
        for text in remaining:
            match = analyze(text, best)
            if match.is_listed:
                listed[text] = match
            # A phrase's grammatical form is known only if the grammar derives it.
            elif best.kind != "phrase" and share * match.likelihood_ratio > 1 - share:
                unlisted.setdefault(text, match)
    return unlisted | listed


def _score_slot_names(pool: Pool, types: Sequence[EntityType]) -> dict[EntityType, float]:
    """Returns the log-odds that the pool's slot names add to each type that lists one of them."""
    scores: dict[EntityType, float] = {}
    for suffix in _list_name_suffixes({role.slot for role in pool.roles}):
        named = [t for t in types if suffix in t.slot_names]
        # A name that many types list, such as `location`, says less for each.
        ambiguity = math.log(len({t.name for t in named}) or 1)
        score = _SLOT_NAME_LOG_ODDS - _AMBIGUITY_WEIGHT * ambiguity
        for t in named:
            limit = _AMBIGUOUS_NAME_LOG_ODDS if suffix in t.ambiguous_names else score
            scores[t] = max(min(score, limit), scores.get(t, 0))
    return scores


def _compute_priors(
    pool: Pool, types: Sequence[EntityType], name_scores: Mapping[EntityType, float]
) -> dict[EntityType, float]:
    """Returns each type's log-odds given the pool's slot names, contexts and repetitions."""
    is_proper_name = any(split_slot_name(role.slot).endswith(" name") for role in pool.roles)
    contexts = [set(split_words(" ".join(m.before + m.after))) for m in pool.mentions[:100]]
    context_words = set().union(*contexts)
    repetition_count = len(pool.mentions) / len(pool.counts) - 1
    priors = {}
    for t in types:
        default = _PROPER_NAME_LOG_ODDS if is_proper_name and t.kind == "sparse" else 0
        name_score = name_scores.get(t, default)
        context_share = 0.0
        if shared := t.context_words & context_words:
            context_share = (len(contexts) - sum(map(shared.isdisjoint, contexts))) / len(contexts)
        priors[t] = _PRIOR_LOG_ODDS + name_score + _CONTEXT_LOG_ODDS * context_share
        priors[t] += _REPETITION_LOG_ODDS * repetition_count
    return priors


@lru_cache(maxsize=4096)
def _compute_log_odds(
    prior: float, ratio_counts: tuple[tuple[float, int], ...]
) -> tuple[float, float]:
    """Returns the posterior log-odds at the most probable mixture share, and that share."""
    scores = []
    for share, weight in _MIXTURE_PRIOR.items():
        evidence = sum(n * math.log(share * ratio + 1 - share) for ratio, n in ratio_counts)
        scores.append((prior + math.log(weight) + evidence, share))
    return max(scores)


def _list_name_suffixes(slots: Iterable[str]) -> set[tuple[str, ...]]:
    """A name's head is its end: `to.city_name` is a city, and `restaurant_type` no restaurant."""
    suffixes = set()
    for part in (part for slot in slots for part in slot.split(".")):
        name = split_slot_name(part)
        for words in map(split_words, (name, re.sub(r"( name| title|s| \d+)$", "", name))):
            suffixes |= {words[i:] for i in range(len(words)) if i == 0 or words[i:] != ("name",)}
    return suffixes
