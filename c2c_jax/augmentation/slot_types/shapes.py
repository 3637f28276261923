"""Recognizes structured values, and samples others in the same format."""

import random
import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from c2c_jax.augmentation.slot_types.languages import ENGLISH, Language
from c2c_jax.augmentation.slot_types.numbers import NumberSampler

SHAPE_EXAMPLES = {
    "amount": "$25",
    "email": "a@example.com",
    "id": "AB-12345",
    "ip_address": "192.0.2.1",
    "number": "12",
    "phone": "202-555-0100",
    "url": "www.example.com",
}
"""The format of each shape for a slot that the user gives that type, but that has no such value."""

_EMAIL = re.compile(r"[\w.+%'-]+( ?@ ?| at )[\w-]+( ?\. ?| dot )[a-zA-Z][\w.-]+")
_URL = re.compile(
    r"(?i)(https?://(?:www\.)?|www\.|(?=[\w.-]+\.(?:com|org|net|io|edu|gov|uk|de)\b))"
    r"[\w-]+(?:\.[\w-]+)+([/:?]\S*)?"
)
_IP_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}")
_PHONE_FORMAT = re.compile(r"[+(].*|(1\D)?(\d{3}\D)?\d{3}[-. ]\d{4}|0\d+( \d+)+")
_PHONE_NAMES = {"phone", "telephone", "tel", "mobile", "cell", "fax", "callback"}
_ID = re.compile(r"#? ?(?:(?:[A-Z]{1,4}|(?=\S*\d)[A-Za-z\d_/.:-]+)(?: |$))+")
_ID_NAMES = {"id", "code", "pin", "zip", "zipcode", "postcode", "reference", "digits", "otp", "pnr"}
_QUANTITY_NAMES = {"amount", "balance", "budget", "count", "price", "quantity", "salary", "total"}
_IBAN = re.compile(r"[A-Z]{2}\d\d[A-Z\d ]{11,}")
_QUANTITY = re.compile(r"[\d.,:-]+ ?([A-Za-z]{2,}|[a-z])|[A-Z]{3} [\d.,]+|\d+([-.,/:]\d{1,2})+")
# By calling code, the national prefixes that regulators reserve for fiction.
_RESERVED_PREFIXES = {
    "44": ("2079460", "7700900", "1134960"),
    "49": ("3023125", "17139200"),
    "33": ("19900", "63998"),
}


class ValueSource(NamedTuple):
    """Samples texts that can replace one value of the corpus."""

    type_name: str
    sample: Callable[[random.Random], str]


def infer_shapes(
    texts: Sequence[str], name_words: set[str], language: Language
) -> dict[str, ValueSource]:
    """Returns a source for each of `texts` that is structured.

    Args:
        texts: The distinct values of one slot.
        name_words: The words of the slot's name.
        language: The language of month names, weekday names and number words.
    """
    numbers = NumberSampler(texts, name_words, language)
    template_counts = Counter(map(numbers.get_template, texts))
    mask_counts = Counter(map(_get_mask, texts))
    constant_runs = _find_constant_runs(texts)
    is_fixed_width = len(texts) > 1 and len({re.sub(r"\d", "0", text) for text in texts}) == 1
    sources = {}
    for text in texts:
        shape, template = numbers.classify(text), numbers.get_template(text)
        words = [word for word in template.split() if word not in language.function_words]
        is_date_or_time = shape == "time" or (shape, template) == ("date", "#")
        is_date_or_time &= not name_words & _ID_NAMES
        has_shared_mask = mask_counts[_get_mask(text)] > 1
        if _EMAIL.fullmatch(text):
            sources[text] = ValueSource("email", partial(_sample_email, text))
        elif _URL.fullmatch(text):
            sources[text] = ValueSource("url", partial(_sample_url, text))
        elif _IP_ADDRESS.fullmatch(text):
            sources[text] = ValueSource("ip_address", partial(_sample_ip_address, text))
        elif not is_date_or_time and _is_phone(text, name_words):
            sources[text] = ValueSource("phone", partial(_sample_phone, text, language))
        elif not is_date_or_time and _is_id(text, name_words, has_shared_mask, is_fixed_width):
            sources[text] = ValueSource("id", partial(_sample_id, text, constant_runs))
        elif shape and (shape != "number" or _is_quantity(text, words, template_counts[template])):
            sources[text] = ValueSource(shape, partial(numbers.sample, text))
    return sources


def _split_runs(text: str) -> list[str]:
    return re.findall(r"[A-Za-z]+|\d+|.", text)


def _find_constant_runs(texts: Sequence[str]) -> set[str]:
    """Returns the letters that two ids share or that may be a word, and digits that all share."""
    counts = Counter(run for text in texts for run in set(_split_runs(text)))
    prefixes = {run for run, count in counts.items() if count >= min(2, len(texts)) or len(run) > 3}
    shared = {run for run, count in counts.items() if count == len(texts) > 1}
    return set(filter(str.isalpha, prefixes)) | shared


def _get_mask(text: str) -> str:
    return re.sub(r"\d+", "0", re.sub("[A-Za-z]+", "A", text))


def _is_quantity(text: str, template_words: Sequence[str], template_count: int) -> bool:
    """A number among other words may be part of a name, such as `first class` or `Plan 500`."""
    starts_with_digits = template_words[0][0] in "#-" and any(map(str.isdigit, text))
    is_repeated = template_count > 1 and not re.search(r"(?i)first|second|third", text)
    return template_words == ["#"] or starts_with_digits or is_repeated


def _is_id(text: str, name_words: set[str], has_shared_mask: bool, is_fixed_width: bool) -> bool:
    digit_count = sum(map(str.isdigit, text))
    if text.isdigit() and not name_words & _QUANTITY_NAMES:
        is_long = digit_count >= (4 if is_fixed_width else 5) and not text.endswith("00")
        is_named = digit_count >= 3 and bool(name_words & (_ID_NAMES | {"number"}))
        return is_long or is_named or (digit_count >= 3 and text[0] == "0")
    if name_words & _ID_NAMES and has_shared_mask and re.fullmatch("[A-Z]{6}", text):
        return True  # A booking reference may have no digit.
    is_code = bool(0 < digit_count < len(text) and _ID.fullmatch(text))
    if name_words & _ID_NAMES:
        return is_code
    return is_code and not _QUANTITY.fullmatch(text) and (digit_count >= 3 or has_shared_mask)


def _sample_id(text: str, constant_runs: set[str], rng: random.Random) -> str:
    is_hexadecimal = len(text) >= 8 and re.fullmatch(r"(?i)[\da-f:-]+", text)
    letters = "ABCDEF" if is_hexadecimal else string.ascii_uppercase

    def resample_run(run: str) -> str:
        is_country_code = run.isalpha() and _IBAN.fullmatch(text)
        if (run in constant_runs and run != text) or is_country_code or not run.isalnum():
            return run
        if run.isalpha():
            return "".join(rng.choice(letters if c.isupper() else letters.lower()) for c in run)
        # Leading zeros are padding, unless too few digits would be left to vary.
        length = max(len(run.lstrip("0")), min(len(run), 3))
        return str(rng.randrange(10 ** (length - 1), 10**length)).zfill(len(run))

    return "".join(map(resample_run, _split_runs(text)))


def _is_phone(text: str, name_words: set[str]) -> bool:
    if not (re.fullmatch(r"\+?[\d ().-]+", text) and 7 <= sum(map(str.isdigit, text)) <= 15):
        return False
    is_formatted = _PHONE_FORMAT.fullmatch(text) and not name_words & _ID_NAMES
    return bool(is_formatted or name_words & _PHONE_NAMES)


def _sample_phone(text: str, language: Language, rng: random.Random) -> str:
    digits = "".join(filter(str.isdigit, text))
    is_international = text.lstrip("(").startswith("+")
    is_north_american = digits[0] == "1" if is_international else language.code == "en"
    if is_north_american and re.fullmatch(r"(1?[1-9]\d\d)?[1-9]\d{6}", digits):
        area_code = f"{rng.randint(2, 9)}{rng.choice('02345678')}{rng.randint(1, 9)}"
        prefix = f"1{area_code}55501"[2 - len(digits) :]
    else:
        local_code = {"en": "44" if len(digits) == 11 else "", "de": "49", "fr": "33"}
        code = digits[:2] if is_international else local_code.get(language.code, "")
        start = 2 * is_international
        start += digits[start] == "0"  # The trunk prefix.
        reserved = _RESERVED_PREFIXES.get(code, [digits[start : len(digits) // 2]])
        national = next((p for p in reserved if p[0] == digits[start]), reserved[0])
        prefix = (digits[:start] + national)[: len(digits) - 2]
    new_digits = iter([*prefix, *rng.choices(string.digits, k=len(digits))])
    return re.sub(r"\d", lambda _: next(new_digits), text)


@cache
def _load_ascii_names(list_name: str) -> list[str]:
    return [name.lower() for name in ENGLISH.load_word_list(list_name)]


def _sample_email(text: str, rng: random.Random) -> str:
    first, last = (rng.choice(_load_ascii_names(name)) for name in ("first_name", "last_name"))
    separator = rng.choice(["", *re.findall("[._-]", text.partition("@")[0])])
    user = rng.choice([first, first[0]]) + separator + last
    user = rng.choice([user, user, first, f"{first}{rng.randint(1, 99)}"])
    match = _EMAIL.fullmatch(text)
    assert match
    return f"{user}{match[1]}example{match[2]}{rng.choice(['com', 'org', 'net'])}"


def _sample_url(text: str, rng: random.Random) -> str:
    match = _URL.fullmatch(text)
    assert match
    host = f"{rng.choice(_load_ascii_names('last_name'))}.example.{rng.choice(['com', 'org'])}"
    return match[1] + host + re.sub(r"\d", lambda _: str(rng.randint(1, 9)), match[2] or "")


def _sample_ip_address(text: str, rng: random.Random) -> str:
    """A private address stays in its network, and a public one moves to a documentation range."""
    if private := re.match(r"(10\.\d+|192\.168|172\.(1[6-9]|2\d|3[01]))\.", text):
        return f"{private[0]}{rng.randint(0, 30)}.{rng.randint(1, 254)}"
    return f"{rng.choice(['192.0.2', '198.51.100', '203.0.113'])}.{rng.randint(1, 254)}"
