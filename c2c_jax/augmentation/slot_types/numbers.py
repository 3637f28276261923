"""Resamples the numbers, dates and times inside a value, and keeps the text around them."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import chain

from c2c_jax.augmentation.slot_types.languages import Language

_LETTER = r"[^\W\d_\u3040-\u9fff]"
_HOUR_UNIT = re.compile(r"(?i)(?<![a-z])([ap]\.? ?m|o.? ?clock|uhr)\b|[点時시]")
_CURRENCY = re.compile(r"(?i)[$£€¥₹₺元円]|\b(usd|eur|gbp|dollars?|euros?|pounds?|bucks|cents?)\b")
_PERCENT = re.compile(r"(?i)%|per ?cent|prozent")
_DECIMAL = re.compile(r"(\d+(?:([.,])\d{3})*)(?:([.,])(\d+))?")
_YEAR = re.compile(r"(19|20)\d\d ?年?")
_DECADE = re.compile(r"(?<=\d0)('?s|er)\b|年代")
_SCALE_NAMES = {"rating", "stars", "score", "priority", "severity", "level", "grade"}


def format_ordinal(number: int) -> str:
    suffixes = {} if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def _copy_case(text: str, example: str) -> str:
    if example.isupper():
        return text.upper()
    return text[0].upper() + text[1:] if example[0].isupper() else text.lower()


@cache
def _index_words(language: Language) -> dict[str, tuple[str, list[str], int]]:
    """Maps a calendar or number word to its field, the list that it is in, and its index."""
    lists = [(f, words) for f, widths in language.calendar_names.items() for words in widths]
    for field, words in language.number_words.items():
        lists += [(field, [word.replace("-", " ") for word in words]), (field, words)]
    return {
        word.lower(): (field, words, index)
        for field, words in reversed(lists)
        for index, word in enumerate(words)
    }


@cache
def _compile_field_pattern(language: Language, is_scale: bool) -> re.Pattern[str]:
    """On a scale, `8/10` is not a date, and a denominator is not a field."""
    short_date = "" if is_scale else r"|\d\d?/\d\d"
    no_denominator = r"(?<![/\d])(?<!/ )(?<!out of )" if is_scale else ""
    words = "|".join(map(re.escape, sorted(_index_words(language), key=len, reverse=True)))
    return re.compile(
        rf"(?P<date>\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(?:\d\d){{1,2}}{short_date})(?!\d)"
        r"|(?P<clock>\d\d?(?:[:\uff1a]\d\d){1,2}|\d\d?\.\d\d(?= ?(?:[ap]m|uhr)))"
        rf"|(?P<nth>\d+(?:st|nd|rd|th)\b)|{no_denominator}(?P<digits>\d+(?:[.,]\d+)*)"
        rf"|{no_denominator}(?<!{_LETTER})(?P<word>{words})(?!{_LETTER})",
        re.IGNORECASE,
    )


class NumberSampler:
    """Samples values like those of one slot, within a plausible range of the slot's own."""

    def __init__(self, texts: Sequence[str], name_words: set[str], language: Language):
        self._is_scale = bool(name_words & _SCALE_NAMES)
        self._words = _index_words(language)
        self._pattern = _compile_field_pattern(language, self._is_scale)
        self._name_words = name_words
        self._templates: dict[str, str] = {}
        fields = [field for text in texts for field in self._pattern.finditer(text)]
        self._numbers_by_template: dict[str, list[float]] = defaultdict(list)
        for field in fields:
            if (number := self._parse_number(field)) is not None:
                self._numbers_by_template[self.get_template(field.string)].append(number)
        numbers = list(chain(*self._numbers_by_template.values())) or [1]
        self._lowest, self._highest = min(numbers), max(numbers)
        decimals = [_DECIMAL.fullmatch(field["digits"] or "") for field in fields]
        self._group_separator = next((match[2] for match in decimals if match and match[2]), "")
        dates = " ".join(field["date"] or "" for field in fields)
        self._date_width = 1 if re.search(r"\b\d\b", dates) else 2

    def get_template(self, text: str) -> str:
        """Returns `text` with `#` in place of each field."""
        if text not in self._templates:
            self._templates[text] = self._pattern.sub("#", text).lower()
        return self._templates[text]

    def classify(self, text: str) -> str | None:
        """Returns `date`, `time`, `amount` or `number`, or None if `text` has no field."""
        fields = list(self._pattern.finditer(text))
        kinds = set(map(self._get_field_kind, fields))
        if not fields:
            return None
        if kinds & {"date", "month", "weekday"} or re.search("[月日号]", text):
            return "date"
        is_bare_time = "time" in self._name_words and self.get_template(text) == "#"
        if "clock" in kinds or _HOUR_UNIT.search(text) or is_bare_time:
            return "time"
        has_only_years = self._lowest >= 1900 and self._highest < 2100
        is_named_date = bool(self._name_words & {"year", "date", "datetime"})
        if _DECADE.search(text) or (_YEAR.fullmatch(text) and (has_only_years or is_named_date)):
            return "date"
        return "amount" if _CURRENCY.search(text) else "number"

    def sample(self, text: str, rng: random.Random) -> str:
        shape, has_number_word = self.classify(text), False
        # One factor for all fields keeps the order of a range such as `3 to 5`.
        factor = self._get_max_factor(text) ** rng.uniform(-1, 1)

        def resample_field(field: re.Match[str]) -> str:
            nonlocal has_number_word
            kind = self._get_field_kind(field)
            if kind == "date":
                return re.sub(r"\d+", lambda part: self._sample_date_part(part, rng), field[0])
            if kind == "clock":
                return _sample_clock(field, rng)
            if kind in ("month", "weekday"):
                return _copy_case(rng.choice(self._words[field[0].lower()][1]), field[0])
            number = self._parse_number(field)
            # Later words continue the first: `seven thirty`, `two hundred five`.
            if number is None or has_number_word:
                return field[0]
            has_number_word = bool(field["word"])
            if shape == "time" and 100 <= number <= 2400 and field[0].isdigit():
                return _sample_clock(field, rng)
            new_number = self._sample_number(field, number, shape, factor, rng)
            return self._format_number(new_number, field)

        return self._pattern.sub(resample_field, text)

    def _get_max_factor(self, text: str) -> float:
        """Returns the spread of the slot's numbers that have the same unit, within 1.25 to 3."""
        numbers = set(self._numbers_by_template.get(self.get_template(text), ()))
        numbers = numbers if len(numbers) > 1 else {self._lowest, self._highest}
        spread = max(numbers) / max(min(numbers), 0.5) if len(numbers) > 1 else 2.0
        return min(max(spread, 1.25), 3.0)

    def _get_field_kind(self, field: re.Match[str]) -> str:
        # Case-insensitive matching also accepts spellings, such as a dotless i, that are not keys.
        word = self._words.get(field[0].lower())
        return word[0] if word else str(field.lastgroup)

    def _parse_number(self, field: re.Match[str]) -> float | None:
        if self._get_field_kind(field) in ("cardinal", "ordinal"):
            return self._words[field[0].lower()][2]
        digits = field["digits"] or (field["nth"] or "")[:-2]
        match = _DECIMAL.fullmatch(digits) if len(digits) < 20 else None
        return float(f"{re.sub('[.,]', '', match[1])}.{match[4] or 0}") if match else None

    def _sample_number(
        self, field: re.Match[str], old: float, shape: str | None, factor: float, rng: random.Random
    ) -> float:
        following = field.string[field.end() :].lstrip()
        is_ordinal = self._get_field_kind(field) in ("nth", "ordinal")
        if shape == "date" and _DECADE.search(field.string):
            return old - old % 100 + 10 * rng.randint(*((0, 2) if old >= 2000 else (2, 9)))
        if shape == "date" and old >= 1900:
            return rng.randint(int(min(old, max(self._lowest, 1900))) - 20, int(old) + 3)
        if shape == "date" and following.startswith("月"):
            return rng.randint(1, 12)
        kinds = set(map(self._get_field_kind, self._pattern.finditer(field.string)))
        has_hour = shape == "time" or ("weekday" in kinds and "month" not in kinds)
        if old <= 24 and not is_ordinal and (has_hour or _HOUR_UNIT.match(following)):
            return _sample_hour(int(old), field.string, rng)
        if shape == "date":
            return rng.randint(1, 28)
        if self._is_scale or following.lower().startswith("star"):
            return rng.uniform(self._lowest, self._highest)
        is_integer = not re.search(r"[.,]\d\d?$", field[0])
        has_unit = following[:1].isalpha() and is_integer and not is_ordinal
        if has_unit and old == 1:
            return 1  # The unit is singular.
        step = max(
            (s for s in (5, 10, 50, 100, 1000, 10_000) if old % s == 0 and s <= old / 8), default=0
        )
        new = min(old * factor, 2 * self._highest)
        new = round(new / step) * step if step else new
        if old <= 100 and _PERCENT.search(field.string):
            new = min(new, 100)
        if is_ordinal and old <= 31:
            new = min(new, 31)
        return max(new, 2 if has_unit else min(old, 1))

    def _format_number(self, number: float, field: re.Match[str]) -> str:
        if field["word"]:
            return _copy_case(self._words[field[0].lower()][1][min(round(number), 99)], field[0])
        if field["nth"]:
            return format_ordinal(round(number))
        match = _DECIMAL.fullmatch(field[0])
        assert match
        decimals = match[4] or ""
        if not decimals.strip("0"):
            number = round(number)
        separator = match[2] or (self._group_separator if len(match[1]) < 4 else "")
        separator = "" if separator == match[3] else separator
        text = f"{number:,.{len(decimals)}f}"
        text = text.translate({ord(","): separator, ord("."): match[3] or ""})
        return text.zfill(len(field[0])) if field[0].startswith("0") else text

    def _sample_date_part(self, part: re.Match[str], rng: random.Random) -> str:
        """A part of at most 12 stays so, which is valid in either order of day and month."""
        number, is_year_first = int(part[0]), part.string[:4].isdigit()
        is_third_part = len(re.findall(r"\d+", part.string[: part.start()])) == 2
        if len(part[0]) == 4 or (is_third_part and not is_year_first):
            return str(max(number + rng.randint(-2, 1), 0)).zfill(len(part[0]))
        width = 2 if is_year_first or part[0][0] == "0" else self._date_width
        return str(rng.randint(1, 12) if number <= 12 else rng.randint(13, 28)).zfill(width)


def _sample_hour(old: int, text: str, rng: random.Random) -> int:
    """Stays near `old` if other words, such as `in the evening`, may limit the hour."""
    distance = 2 if re.search(r"[^\W\d]{2}", _HOUR_UNIT.sub("", text)) else 12
    lowest, highest = (1, 12) if old <= 12 else (13, 23)
    return rng.randint(max(lowest, old - distance), min(highest, old + distance))


def _sample_clock(field: re.Match[str], rng: random.Random) -> str:
    match = re.fullmatch(r"(\d\d?)(\D?)\d\d(.*)", field[0])
    assert match
    hour = _sample_hour(min(int(match[1]), 24), field.string, rng)
    minute = rng.choice([0, 15, 30, 45, *range(0, 60, 5)])
    return f"{hour:0{2 if field[0][0] == '0' else 1}}{match[2]}{minute:02}{match[3]}"
