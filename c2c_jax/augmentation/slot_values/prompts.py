"""Prompts that make a language model list more values for a pool."""

import random
from collections import Counter
from collections.abc import Sequence

from c2c_jax.augmentation.slot_values.pools import Pool, Value
from c2c_jax.data.templates import Template
from c2c_jax.models.vocabulary import SubwordVocabulary

SEPARATOR = ";"
PREAMBLE = """\
Requests with a blank, each with a list of different ways to fill it.

"how long do i boil ___"
Ingredient: Eggs; Brown Rice; Lentils; Sweet Potatoes; Quinoa

"i want a ___ shirt in blue"
Size: Large; Medium; Small; Extra Large; Tiny; Huge

"show me works by ___"
Painter: Frida Kahlo; Hokusai; Edward Hopper; Berthe Morisot

"""

_WORDS_BEFORE, _WORDS_AFTER = 5, 3
# English scores over 0.85, and other languages under 0.5.
_MIN_KNOWN_SHARE = 0.7


def supports_language(text: SubwordVocabulary, templates: Sequence[Template]) -> bool:
    """Whether most context words are single tokens, as in a language the model was trained on."""
    words = Counter(
        word.lower() for template in templates for word in template.words if word.isalpha()
    )
    letters = {word: len(word) * count for word, count in words.items()}
    known = sum(
        size for word, size in letters.items() if word.isascii() and not text.encode(word)[1:]
    )
    return known > _MIN_KNOWN_SHARE * sum(letters.values())


def is_open_pool(pool: Pool) -> bool:
    """Whether the pool has two Latin-script values, and a singleton that suggests unseen ones."""
    ascii_count = sum(value.isascii() for value in pool.counts)
    return pool.singletons > 0 and ascii_count >= max(2, len(pool.counts) / 2)


def get_token_patterns(pool: Pool) -> tuple[str, str]:
    """What a value's first token and its later ones may be: letters, and digits if any value has.

    Corpora differ in how they split and spell punctuation, so new values have none.
    """
    if any(character.isdigit() for value in pool.counts for character in value):
        return " ([A-Z0-9][A-Za-z0-9]*)?", f" | ?[A-Za-z0-9]+|{SEPARATOR}"
    return " [A-Z][A-Za-z]*", f" ?[A-Za-z]+|{SEPARATOR}"


def build_prompt(pool: Pool, text: SubwordVocabulary, limit: int, rng: random.Random) -> list[int]:
    """A request, the pool's name, and as many of its values as fit. Empty if none does."""
    mention = max(rng.choices(pool.mentions, k=3), key=lambda m: min(len(m.before), _WORDS_BEFORE))
    request = " ".join((*mention.before[-_WORDS_BEFORE:], "___", *mention.after[:_WORDS_AFTER]))
    heading = text.tokenizer.encode(f'"{request}"\n{pool.name.title()}:', add_special_tokens=False)
    value_ids: list[int] = []
    for value in rng.sample(pool.values, min(len(pool.values), limit)):
        item = text.encode(_capitalize(value) + SEPARATOR)
        if len(heading.ids) + len(value_ids) + len(item) <= limit:
            value_ids += item
    return value_ids and heading.ids + value_ids


def _capitalize(value: Value) -> str:
    """Models know names far better with their capitals, and everyday words no worse."""
    if len(value) == 1 and len(value[0]) <= 2:
        return value[0].upper()
    return " ".join(word[0].upper() + word[1:] for word in value)
