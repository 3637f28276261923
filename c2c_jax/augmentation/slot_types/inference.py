"""Chooses each pool's type from the user's overrides, shapes and the built-in entity types."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from c2c_jax.augmentation.slot_types.catalog import load_catalog
from c2c_jax.augmentation.slot_types.languages import ENGLISH, detect_language
from c2c_jax.augmentation.slot_types.matching import TypeMatch, analyze_value, match_types
from c2c_jax.augmentation.slot_types.novelty import NewValueFilter
from c2c_jax.augmentation.slot_types.overrides import NO_TYPE, TypeOverride
from c2c_jax.augmentation.slot_types.patterns import apply_regexes, make_pattern_source
from c2c_jax.augmentation.slot_types.shapes import SHAPE_EXAMPLES, ValueSource, infer_shapes
from c2c_jax.augmentation.slot_types.styling import SlotStyle, add_suffix, remove_suffix
from c2c_jax.augmentation.slot_values.pools import Pool, Value, normalize_value, split_slot_name
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus
from c2c_jax.formats.rows import iter_mentions

# A pool's type is inferred from at most this many distinct values.
_MAX_EXAMPLES = 100
# Generation stops after this many consecutive samples that are not new.
_MAX_FAILURES = 200
# A slot of plain numbers is closed if its average value occurs this many times.
_CLOSED_MENTION_COUNT = 4
# The shapes that a built-in type can also explain.
_NUMERIC_SHAPES = {"date", "time", "number"}


@dataclass(frozen=True)
class SlotType:
    """The type of one pool's values."""

    name: str = "unknown"
    """Such as `city`, `date+time` for a mixture, `pattern`, `none` or `unknown`."""
    coverage: float = 0.0
    """The share of the pool's mentions that the type explains."""
    is_exclusive: bool = False
    """Whether other sources of new values, such as a language model, must add none."""
    sources: Mapping[Value, Sequence[ValueSource]] = field(default_factory=dict, repr=False)
    """For each explained value, the sources of its replacements."""
    tokenize: Callable[[str], Value] = field(default=lambda _: (), repr=False)
    """Returns no tokens for a text that must not be a new value."""

    def generate(
        self, count: int, rng: random.Random, like: Iterable[Value] | None = None
    ) -> list[Value]:
        """Returns `count` distinct new values, or fewer if the type has no more.

        Args:
            count: The largest number of values to return.
            rng: The only source of randomness.
            like: The pool's values whose kinds and grammatical forms to generate, such as those
                that follow one preposition. By default, all of them. Only keys of `sources` count.
        """
        examples = [v for v in (self.sources if like is None else like) if v in self.sources]
        values: dict[str, Value] = {}
        failure_count = 0
        while examples and len(values) < count and failure_count < _MAX_FAILURES:
            source = rng.choice(self.sources[rng.choice(examples)])
            value = self.tokenize(source.sample(rng))
            failure_count += 1
            if value and normalize_value(value) not in values:
                values[normalize_value(value)], failure_count = value, 0
        return list(values.values())


def infer_slot_types(
    corpus: Corpus,
    pools: Sequence[Pool],
    overrides: Mapping[str, TypeOverride] | None = None,
    *,
    use_builtin_types: bool = True,
) -> dict[Pool, SlotType]:
    """Returns the type of every pool.

    Args:
        corpus: The original utterances, with their Rasa `regex` blocks if they have any.
        pools: The result of `find_pools(corpus)`.
        overrides: By slot, from `split_supplied_values`. An override applies to its slot's pool.
        use_builtin_types: If False, only shapes, patterns and overrides give a pool a type.

    Raises:
        InputError: If an override is impossible, or differs from another in the same pool.
    """
    inference = _TypeInference(corpus, pools, use_builtin_types)
    return {pool: inference.infer_type(pool, overrides or {}) for pool in pools}


class _TypeInference:
    """The statistics of a corpus that all of its pools use."""

    def __init__(self, corpus: Corpus, pools: Sequence[Pool], use_builtin_types: bool):
        language = detect_language(corpus)
        self._use_builtin_types = use_builtin_types and language is not None
        self._language = language or ENGLISH
        self._characters = set("".join({token for u in corpus for token in u.tokens}))
        # Only generation needs the filter, so `c2c inspect` does not build it.
        self._get_filter = cache(partial(NewValueFilter, corpus, pools))
        self._surfaces: dict[str, str] = {}
        self._regexes: dict[str, list[str]] = {}
        if document := corpus.document:
            for slot, label, text in iter_mentions(document.rows):
                self._surfaces["".join(text.split())] = " ".join(text.split())
                self._regexes[slot] = document.lexicon.regexes.get(label.entity, [])

    def infer_type(self, pool: Pool, overrides: Mapping[str, TypeOverride]) -> SlotType:
        slots = list(dict.fromkeys(role.slot for role in pool.roles))
        override, *others = {overrides[s] for s in slots if s in overrides} or {TypeOverride()}
        if others:
            cause = "which share their values, so they need the same type or pattern"
            raise InputError(f"values has different overrides for slots {slots}, {cause}")
        if override.type == NO_TYPE:
            return SlotType(NO_TYPE, is_exclusive=True)
        values = pool.values[:: -(-len(pool.values) // _MAX_EXAMPLES)]
        surfaces = {value: self._surfaces.get("".join(value), " ".join(value)) for value in values}
        stems = {value: remove_suffix(text, self._language) for value, text in surfaces.items()}
        texts = list(dict.fromkeys(stems.values()))
        name_words = {word for slot in slots for word in split_slot_name(slot).split()}
        if override.type:
            name_words = {"quantity" if override.type == "number" else override.type}
        shapes = infer_shapes(texts, name_words, self._language)
        if override.type:
            sources = self._apply_override(pool, override.type, texts, shapes)
        else:
            inferred = defaultdict(list, self._infer_sources(pool, texts, shapes))
            regexes = [regex for slot in slots for regex in self._regexes.get(slot, ())]
            sources = {
                text: [make_pattern_source(override.pattern, text, inferred[text])]
                if override.pattern
                else apply_regexes(regexes, text, inferred[text])
                for text in texts
            }
        by_value = {
            value: [add_suffix(source, surfaces[value], self._language) for source in sources[stem]]
            for value, stem in stems.items()
            if sources.get(stem)
        }
        if not by_value:
            return SlotType()
        counts = Counter(mention.value for mention in pool.mentions if mention.value in surfaces)
        names = Counter(source[0].type_name for source in by_value.values())
        is_structured = 2 * sum(bool(sources.get(text)) for text in shapes) >= len(texts)
        slot_type = SlotType(
            name="+".join(name for name, _ in names.most_common()),
            coverage=sum(counts[value] for value in by_value) / counts.total(),
            is_exclusive=is_structured or "pattern" in names or bool(override.type),
            sources=by_value,
            tokenize=lambda text: self._get_filter().tokenize_new_value(pool, text),
        )
        if override.pattern and not slot_type.generate(1, random.Random(0)):
            cause = f"pattern '{override.pattern}', which generates no new value"
            raise InputError(f"values for slot {slots[0]!r} has {cause}")
        return slot_type

    def _infer_sources(
        self, pool: Pool, texts: Sequence[str], shapes: Mapping[str, ValueSource]
    ) -> dict[str, list[ValueSource]]:
        if {shape.type_name for shape in shapes.values()} == {"number"} and (
            len(pool.mentions) >= _CLOSED_MENTION_COUNT * len(pool.counts) and not pool.singletons
        ):
            return {text: [ValueSource("number", lambda _: "")] for text in shapes}
        matches: dict[str, TypeMatch] = {}
        # The built-in types also have dates, times and values that contain numbers.
        candidates = [t for t in texts if t not in shapes or shapes[t].type_name in _NUMERIC_SHAPES]
        if self._use_builtin_types and candidates:
            matches = match_types(pool, candidates, load_catalog(self._language))
        style = SlotStyle(pool, texts, self._characters, self._language)
        sources = {text: [style.make_source(text, match)] for text, match in matches.items()}
        # Digits in a name or title are not a shape, nor are a few shapes among free text.
        phrases = {text for text, match in matches.items() if match.entity_type.kind == "phrase"}
        structured = [t for t in shapes if t in phrases or t not in matches or t.isdigit()]
        explained_share = len({*structured, *sources}) / len(texts)
        if explained_share >= 1 / 2 and len({*structured, *phrases}) / len(texts) >= 1 / 3:
            for text in structured:
                is_fixed_format = not re.search(r"[^\W\d]{3}", text) or text not in phrases
                sources[text] = [*([] if is_fixed_format else sources[text]), shapes[text]]
        return sources

    def _apply_override(
        self, pool: Pool, type_name: str, texts: Sequence[str], shapes: Mapping[str, ValueSource]
    ) -> dict[str, list[ValueSource]]:
        own_shapes = {text: [s] for text, s in shapes.items() if s.type_name == type_name}
        if type_name in SHAPE_EXAMPLES:
            default = infer_shapes([SHAPE_EXAMPLES[type_name]], set(), self._language)
            fallback = next(iter(own_shapes.values()), list(default.values()))
            return {text: own_shapes.get(text, fallback) for text in texts}
        forms = [t for t in load_catalog(self._language).types if t.name == type_name]
        if not (forms or own_shapes):
            cause = f"type {type_name!r}, which has no values for locale {self._language.locale}"
            raise InputError(f"values for slot {pool.roles[0].slot!r} has {cause}")
        style, sources = SlotStyle(pool, texts, self._characters, self._language), {}
        for text in texts if forms else ():
            analyses = (analyze_value(text, form, self._language.function_words) for form in forms)
            match = max(analyses, key=lambda analysis: analysis.likelihood_ratio)
            sources[text] = [style.make_source(text, match)]
        return sources | own_shapes
