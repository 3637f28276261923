"""Writes new values as a slot writes its own: casing, punctuation and grammatical form."""

import random
import re
from collections.abc import Sequence

from c2c_jax.augmentation.slot_types.catalog import split_words
from c2c_jax.augmentation.slot_types.languages import Language
from c2c_jax.augmentation.slot_types.matching import DETERMINERS, TypeMatch
from c2c_jax.augmentation.slot_types.shapes import ValueSource
from c2c_jax.augmentation.slot_values.pools import Pool

_ARTICLE = re.compile(r"(?i)(the|an?) ")
_VOWEL_SOUND = re.compile(r"(?i)[aeio]|u[^sn]|un[^i]|hour|8|1[18]\b")
_TURKISH_VOWEL_CLASSES = ("a\u0131", "ei", "ou", "öü")


class SlotStyle:
    """The casing and punctuation of one slot's values."""

    def __init__(
        self, pool: Pool, texts: Sequence[str], corpus_characters: set[str], language: Language
    ):
        self._after_determiner = {
            split_words(" ".join(m.value)) for m in pool.mentions if m.cue in DETERMINERS
        }
        self._function_words = language.function_words
        self._missing_marks = set("-.'&!?:/+") - corpus_characters
        self._has_digits = any(map(str.isdigit, "".join(texts)))
        self._number_words = {word for words in language.number_words.values() for word in words}
        self._has_number_words = any(map(self._contains_number_word, texts))
        self._has_articles = any(map(_ARTICLE.match, texts))
        self._is_lowercase = all(text == text.lower() for text in texts)
        self._is_uppercase = all(text == text.upper() for text in texts)
        self._is_capitalized = all(not text[0].islower() for text in texts)

    def make_source(self, example: str, match: TypeMatch) -> ValueSource:
        """Returns a source of values of the matched type, in the form of `example`."""
        return ValueSource(match.entity_type.name, lambda rng: self._sample(example, match, rng))

    def _sample(self, example: str, match: TypeMatch, rng: random.Random) -> str:
        entity_type, prefix = match.entity_type, match.prefix
        text = entity_type.sample(rng)
        if "-" in self._missing_marks:
            text = text.replace("-", " ")
        is_after_determiner = split_words(example) in self._after_determiner
        if not self._is_writable(text, match, is_after_determiner):
            return ""
        if match.is_plural:
            text = _pluralize(text)
        is_proper_noun = entity_type.is_capitalized and entity_type.kind != "phrase"
        if self._is_lowercase or (is_proper_noun and example.islower()):
            text = text.lower()
        elif self._is_uppercase:
            text = text.upper()
        elif self._is_capitalized and not prefix:
            text = text[0].upper() + text[1:]
        if entity_type.is_countable:
            prefix = re.sub(r"\ban?$", "an" if _VOWEL_SOUND.match(text) else "a", prefix)
        return f"{prefix} {text}".strip()

    def _is_writable(self, text: str, match: TypeMatch, is_after_determiner: bool) -> bool:
        if self._missing_marks.intersection(text):
            return False
        if not self._has_digits and any(map(str.isdigit, text)):
            return False
        is_phrase = match.entity_type.kind == "phrase"
        prefers_digits = self._has_digits and not self._has_number_words
        if is_phrase and prefers_digits and self._contains_number_word(text):
            return False
        if is_after_determiner:
            # `the [airport]` in a slot of cities is a common noun, which no city can replace.
            is_name = match.entity_type.kind == "open" and match.entity_type.is_capitalized
            return not _ARTICLE.match(text) and (match.is_listed or not is_name)
        if match.prefix and not is_phrase:
            return text.split()[0].lower() not in self._function_words
        # If no value of the slot has an article, the article may be in the context.
        return bool(match.prefix) or self._has_articles or not _ARTICLE.match(text)

    def _contains_number_word(self, text: str) -> bool:
        return not self._number_words.isdisjoint(split_words(text))


def _pluralize(text: str) -> str:
    if re.search(r"(s|x|ch|sh)$", text):
        return text + "es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", text) + "s"


def remove_suffix(text: str, language: Language) -> str:
    """Removes the case suffix that Turkish attaches to names and numbers, as in `Paris'te`."""
    return re.sub(r"(?<=\w)['\u2019]\w+$", "", text) if language.code == "tr" else text


def add_suffix(source: ValueSource, example: str, language: Language) -> ValueSource:
    """Returns a source of those values that take the same suffix as `example`, with the suffix."""
    stem = remove_suffix(example, language)
    if stem == example:
        return source

    def classify_ending(text: str) -> tuple[str, bool, bool]:
        numbers = language.number_words["cardinal"]
        text = re.sub(r"\d\d?$", lambda digits: numbers[int(digits[0])], text).lower()
        classes = [c for letter in text for c in _TURKISH_VOWEL_CLASSES if letter in c] or [""]
        return classes[-1], text[-1] in classes[-1], text[-1] in "çfhkpsşt"

    def sample_text(rng: random.Random) -> str:
        text = source.sample(rng)
        is_harmonic = text and classify_ending(text) == classify_ending(stem)
        return text + example[len(stem) :] if is_harmonic else ""

    return ValueSource(source.type_name, sample_text)
