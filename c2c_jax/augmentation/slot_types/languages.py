"""Detects a corpus's language, and reads that language's words from CLDR and Faker."""

import importlib
import tomllib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from typing import Any

from babel import Locale
from unicode_rbnf import FormatPurpose, RbnfEngine

from c2c_jax.data.utterance import Utterance, normalize_text

_MIN_FREQUENT_SHARE = 0.05
_FAKER_LISTS = {
    "first_name": ("person", "first_names"),
    "last_name": ("person", "last_names"),
    "city": ("address", "cities"),
    "state": ("address", "states"),
    "occupation": ("job", "jobs"),
}
# CLDR territories that are not countries, besides those with numeric codes.
_NOT_COUNTRIES = {"EU", "EZ", "QO", "UN", "XA", "XB", "ZZ"}


@cache
def load_data_file(name: str) -> dict[str, Any]:
    """Returns the tables of `data/NAME.toml`, or none if the file does not exist."""
    path = resources.files(__package__) / "data" / f"{name}.toml"
    return tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}


@dataclass(frozen=True)
class Language:
    """A language, identified by a locale such as `de_DE`."""

    locale: str

    @property
    def code(self) -> str:
        return self.locale.partition("_")[0]

    @cached_property
    def function_words(self) -> frozenset[str]:
        """The prepositions, articles and possessives that can precede a value."""
        return frozenset(load_data_file("languages")[self.locale]["function_words"].split())

    @cached_property
    def calendar_names(self) -> dict[str, list[list[str]]]:
        """For `month` and `weekday`, the full names and the abbreviated names."""
        cldr = Locale.parse(self.code)
        return {
            field: [list(names["format"][width].values()) for width in ("wide", "abbreviated")]
            for field, names in (("month", cldr.months), ("weekday", cldr.days))
        }

    @cached_property
    def number_words(self) -> dict[str, list[str]]:
        """For `cardinal` and `ordinal`, the words for 0 to 99, indexed by their value."""
        engine, words = RbnfEngine.for_language(self.code), {}
        for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
            with suppress(ValueError):  # CLDR has no ordinals for some languages.
                spelled = (engine.format_number(n, purpose).text for n in range(100))
                words[purpose.name.lower()] = [word.replace("\xad", "") for word in spelled]
        return words

    def load_word_list(self, name: str) -> list[str]:
        """Returns a library's list, such as `first_name` or `country`; empty if it has none."""
        if name in _FAKER_LISTS:
            provider, attribute = _FAKER_LISTS[name]
            with suppress(ImportError):
                module = importlib.import_module(f"faker.providers.{provider}.{self.locale}")
                # Some providers build their lists from sets, whose order varies between runs.
                return sorted(getattr(module.Provider, attribute, ()))
            return []
        cldr = Locale.parse(self.code)
        if name == "country":
            codes = [code for code in map(str, cldr.territories) if code.isalpha()]
            return [cldr.territories[code] for code in codes if code not in _NOT_COUNTRIES]
        if name == "language":
            return [text for code, text in cldr.languages.items() if len(code) == 2]
        if name == "time_zone_city":
            return [zone["city"] for zone in cldr.time_zones.values() if "city" in zone]
        return self.calendar_names[name][0]


@cache
def get_language(locale: str) -> Language:
    return Language(locale)


ENGLISH = get_language("en_US")


def detect_language(utterances: Iterable[Utterance]) -> Language | None:
    """Returns the language whose frequent words occur most often, or None if it is unsupported."""
    counts: Counter[str] = Counter()
    for token, count in Counter(token for u in utterances for token in u.tokens).items():
        # A token of an unspaced script may be a whole phrase, so its characters count.
        for word in token if token >= "\u3040" else [normalize_text(token)]:
            counts[word] += count
    scores = {
        locale: sum(counts[word] for word in set(" ".join(lists.values()).split()))
        for locale, lists in load_data_file("languages").items()
    }
    best = max(scores, key=scores.__getitem__)
    if scores[best] >= _MIN_FREQUENT_SHARE * counts.total():
        return get_language(best)
    # Terse commands have no frequent words. They count as English if they are written in ASCII.
    other_count = sum(
        count for word, count in counts.items() if word[0].isalpha() and not word.isascii()
    )
    return ENGLISH if other_count < _MIN_FREQUENT_SHARE * counts.total() else None
