"""The built-in entity types: lists and small grammars, read from `data/`."""

import random
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, lru_cache
from itertools import chain, product
from typing import Any

from c2c_jax.augmentation.slot_types.languages import ENGLISH, Language, load_data_file
from c2c_jax.augmentation.slot_types.numbers import format_ordinal
from c2c_jax.data.utterance import normalize_text

_ENGLISH_FILES = ("time", "places", "people", "media", "commerce", "daily_life")
_INVENTED_SHARE = 0.3
_REFERENCE = re.compile(r"<(.+?)>")
_ALTERNATIVES = re.compile(r"\((.*?)\)")
_NUMBER_RANGE = re.compile(r"(digits|cardinal|ordinal|nth) (\d+)-(\d+)")
# Unspaced scripts have one word for each character.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+|\d+")


@lru_cache(maxsize=1024)
def split_words(text: str) -> tuple[str, ...]:
    """Returns the normalized words and numbers of `text`, without punctuation."""
    return tuple(_WORD.findall(normalize_text(text).replace("'", "").replace("\u2019", "")))


def _split_list(text: str) -> list[str]:
    return [item for part in text.replace("\n", ",").split(",") if (item := part.strip())]


class Grammar:
    """A list of rules. In a rule, `(a|b)` is a choice and `<name>` is another grammar."""

    def __init__(self, catalog: "Catalog", rules: list[str]):
        self._catalog = catalog
        self.rules = rules

    def sample(self, rng: random.Random) -> str:
        rule = rng.choice(self.rules)
        rule = _ALTERNATIVES.sub(lambda match: rng.choice(match[1].split("|")), rule)
        text = _REFERENCE.sub(lambda match: self._catalog.get_grammar(match[1]).sample(rng), rule)
        return " ".join(text.split())

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        text = " ".join(self.rules)
        references = map(self._catalog.get_grammar, set(_REFERENCE.findall(text)))
        words = frozenset(split_words(_REFERENCE.sub(" ", text)))
        return words.union(*(grammar.vocabulary for grammar in references))

    def matches(self, words: tuple[str, ...]) -> bool:
        return self.vocabulary.issuperset(words) and len(words) in self._find_ends(words, 0)

    def _find_ends(self, words: tuple[str, ...], start: int) -> set[int]:
        """Returns each `end` for which the grammar derives `words[start:end]`."""
        if start >= len(words) or words[start] not in self.vocabulary:
            return set()
        ends = set()
        for symbols in (*self._productions.get(words[start], ()), *self._productions.get(None, ())):
            indices = {start}
            for symbol in symbols:
                if isinstance(symbol, Grammar):
                    indices = {end for i in indices for end in symbol._find_ends(words, i)}
                else:
                    indices = {i + 1 for i in indices if words[i : i + 1] == (symbol,)}
                if not indices:
                    break
            ends |= indices
        return ends

    @cached_property
    def _productions(self) -> dict[str | None, list[list["str | Grammar"]]]:
        """The rules without choices, by their first word, or by None if they start a grammar."""
        productions: dict[str | None, list[list[str | Grammar]]] = {}
        for rule in chain.from_iterable(map(_expand_alternatives, self.rules)):
            symbols: list[str | Grammar] = []
            for index, part in enumerate(_REFERENCE.split(rule)):
                symbols += [self._catalog.get_grammar(part)] if index % 2 else split_words(part)
            if symbols:
                first_word = symbols[0] if isinstance(symbols[0], str) else None
                productions.setdefault(first_word, []).append(symbols)
        return productions


def _expand_alternatives(rule: str) -> Iterator[str]:
    return map("".join, product(*(part.split("|") for part in _ALTERNATIVES.split(rule))))


class EntityType(Grammar):
    """A grammar that can be a slot's type. docs/slot-types.md describes the keys of `table`."""

    def __init__(self, catalog: "Catalog", key: str, table: Mapping[str, Any]):
        super().__init__(catalog, _split_list(table["values"]))
        self.name = key.partition("/")[0]
        self.kind: str = table.get("kind", "")
        self.is_countable: bool = table.get("countable", False)
        names = _split_list(table.get("slot_names", ""))
        self.slot_names = set(map(split_words, names))
        self.ambiguous_names = {split_words(name) for name in names if name.endswith("?")}
        self.context_words = set(table.get("context_words", "").split())
        self.is_international: bool = table.get("international", False)
        self._invented = Grammar(catalog, _split_list(table.get("invented", "")))

    def sample(self, rng: random.Random) -> str:
        is_invented = self._invented.rules and rng.random() < _INVENTED_SHARE
        return self._invented.sample(rng) if is_invented else super().sample(rng)

    @cached_property
    def is_capitalized(self) -> bool:
        """Whether most values are proper nouns."""
        rng = random.Random(0)
        return sum(self.sample(rng)[0].isupper() for _ in range(20)) >= 18


class Catalog:
    """The entity types of one language."""

    def __init__(self, language: Language):
        self.language = language
        tables = _load_english_tables()
        if language.code != "en":
            tables = _translate_tables(tables, language)
        entries = {key: EntityType(self, key, table) for key, table in tables.items()}
        self._grammars: dict[str, Grammar] = dict(entries)
        self.types = [entry for entry in entries.values() if entry.kind]
        if language.code != "en":
            english = load_catalog(ENGLISH)
            self.types += [entry for entry in english.types if entry.is_international]
        self._types_by_word: dict[str, list[EntityType]] = {}

    def find_types_with_word(self, word: str) -> list[EntityType]:
        """Returns the types whose vocabulary contains the normalized `word`."""
        if word not in self._types_by_word:
            self._types_by_word[word] = [t for t in self.types if word in t.vocabulary]
        return self._types_by_word[word]

    def get_grammar(self, name: str) -> Grammar:
        """Returns a table by key, a library's list (`@country`) or numbers (`digits 1-12`)."""
        if name not in self._grammars:
            if match := _NUMBER_RANGE.fullmatch(name):
                numbers = range(int(match[2]), int(match[3]) + 1)
                if match[1] in ("digits", "nth"):
                    texts = [format_ordinal(n) if match[1] == "nth" else str(n) for n in numbers]
                else:
                    texts = [self.language.number_words[match[1]][n] for n in numbers]
            else:
                texts = _load_plain_words(self.language, name.removeprefix("@"))
            self._grammars[name] = Grammar(self, texts)
        return self._grammars[name]


def _load_plain_words(language: Language, name: str) -> list[str]:
    """Omits a library's annotated entries, such as `Congo - Kinshasa` and `Engineer, civil`."""
    return [t for t in language.load_word_list(name) if not re.search(r"[(\uff08,/&\[]| - ", t)]


def _load_english_tables() -> dict[str, Any]:
    return {k: v for name in _ENGLISH_FILES for k, v in load_data_file(f"en/{name}").items()}


def _translate_tables(english: Mapping[str, Any], language: Language) -> dict[str, Any]:
    """Replaces each table's values with those of `language`, and omits it if there are none."""
    own_lists, tables = load_data_file(language.code), {}
    for key in {**english, **own_lists}:
        # A form that English lacks inherits from its parent: `genre/music/local`, `weather/verb`.
        parent = key.rpartition("/")[0]
        siblings = (table for name, table in english.items() if name.startswith(f"{parent}/"))
        table: Mapping[str, Any] = english.get(key) or english.get(parent) or next(siblings, {})
        default = table["values"] if table.get("any_language") else ""
        values = [own_lists.get(key, default)]
        for name in table.get("libraries", ()):
            values += _load_plain_words(language, name)
        if any(values):
            tables[key] = {**table, "values": ",".join(values), "countable": False, "invented": ""}
    return tables


@cache
def load_catalog(language: Language) -> Catalog:
    return Catalog(language)


def list_type_names() -> set[str]:
    tables = _load_english_tables()
    return {key.partition("/")[0] for key, table in tables.items() if "kind" in table}
