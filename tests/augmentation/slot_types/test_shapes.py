import random
import re
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import pytest

from c2c_jax import Utterance, read, write
from c2c_jax.formats.rows import iter_mentions

MONTH = r"(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
DAY = r"([1-9]|1\d|2[0-8])(st|nd|rd|th)?"
WEEKDAY = r"(next )?(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
ISO_DATE = r"20\d\d-(0[1-9]|1[0-2])-[0-2]\d"
EMAIL = r"[a-z\d._]+@example\.(com|org|net)"
EXPECTED_FORMATS = {
    "utility.csv": {
        "amount": r"\$?\d{1,3}(,\d{3})?(\.\d\d)?|\d+ dollars",
        "reference": r"[A-Z]{2}-\d{5}",
        "date": rf"{MONTH} {DAY}|(0\d|1[0-2])/[0-2]\d/20\d\d|{ISO_DATE}|{WEEKDAY}",
        "email": EMAIL,
        "phone": r"(\(\d{3}\) |\d{3}[-.]|\+1 \d{3} )?555[-. ]01\d\d",
    },
    "shop.csv": {
        "order": r"#\d{5}",
        "date": rf"{DAY} {MONTH}|[0-2]\d/(0\d|1[0-2])/20\d\d|{ISO_DATE}",
        "time": r"(1[3-9]|2[0-3]):[0-5]\d|([1-9]|1[0-2])(am|:[0-5]\d p\.m\.)",
        "tracking": r"1Z\d{3}[A-Z]{1,2}\d{11,12}",
        "price": r"€\d+\.\d\d|(\d\.)?\d{1,3} €|EUR \d+",
        "iban": r"GB\d\d NWBK( \d{4}){3} \d\d|DE\d\d( \d{4}){4} \d\d",
        "discount": r"(100|\d\d?)(%| percent)",
        "link": r"(https://|www\.)[a-z]+\.example\.(com|org)/(deals\?id=\d\d|sale)",
        "phone": r"07700 900\d{3}|(\+44 20|\(020\)) 7946 0\d{3}",
        "email": EMAIL,
        "postcode": r"[A-Z]{1,2}\d[A-Z]? \d[A-Z]{2}",
        "weight": r"\d\.\d kg|\d+g",
    },
}


@pytest.mark.parametrize("file_name", EXPECTED_FORMATS)
def test_new_values_keep_their_format_after_writing_and_reading(file_name, infer_types, tmp_path):
    corpus, rng = read(Path(__file__).with_name(file_name)), random.Random(0)
    types = infer_types(corpus, use_builtin_types=False)
    formats = EXPECTED_FORMATS[file_name]
    new_values = {slot: types[slot].generate(200, rng) for slot in formats}
    refilled = [
        Utterance.from_chunks(
            [(s, rng.choice(new_values[s]) if s in formats else v) for s, v in u.chunks()], u.intent
        )
        for u in list(corpus) * 30
    ]
    write(corpus + refilled, tmp_path / "output.csv")

    texts = defaultdict(set)
    for slot, _, text in iter_mentions(read(tmp_path / "output.csv").document.rows[len(corpus) :]):
        texts[slot].add(text)
    for slot, pattern in formats.items():
        assert types[slot].is_exclusive
        assert len(texts[slot]) >= 20, slot
        assert [text for text in texts[slot] if not re.fullmatch(pattern, text)] == []


@pytest.mark.parametrize(
    ("slot", "values", "pattern"),
    [
        ("rating", ["1", "5", "4"], "[23]"),
        ("score", ["8/10", "3/10", "5 out of 10"], "[3-8] (/|out of) 10|[3-8]/10"),
        ("phone", ["+44 (0)20 8123 4567"], r"\+ 44 \( 0 \) 20 7946 0\d{3}"),
        ("share", ["80%", "95%", "40%"], r"(100|\d\d) %"),
        ("heat", ["68 degrees", "72 degrees"], r"[5-9]\d degrees"),
        ("guests", ["two people", "four people"], "(three|five|six|seven|eight) people"),
        ("year", ["1994", "2008"], r"19[7-9]\d|20[01]\d"),
        ("era", ["80s", "1960s"], "(19)?[2-9]0s"),
        ("ticket", ["INC0012345", "INC0019921"], r"INC00\d{5}"),
        ("pin", ["4421", "8810"], r"\d{4}"),
        ("pnr", ["XKQPLM", "RTYBAC"], "[A-Z]{6}"),
        ("host", ["8.8.4.4"], r"(192\.0\.2|198\.51\.100|203\.0\.113)\.\d+"),
        ("email", ["ann at gmail dot com"], r"\w+ at example dot (com|org|net)"),
    ],
)
def test_new_values_are_plausible(slot, values, pattern, generate_texts):
    texts = generate_texts(slot, values)
    assert texts
    assert [text for text in texts if not re.fullmatch(pattern, text)] == []


@pytest.mark.parametrize(
    ("values", "date_format"),
    [(["25/03/2026", "01/12/2025"], "%d/%m/%Y"), (["3/25/26", "12/1/25"], "%m/%d/%y")],
)
def test_numeric_dates_keep_the_order_of_day_and_month(values, date_format, generate_texts):
    dates = {datetime.strptime(text, date_format) for text in generate_texts("due", values)}
    assert len(dates) == 100


@pytest.mark.parametrize(
    "values",
    [["first class", "second class"], ["Basic 500", "Premium", "Max 20"], ["may", "might", "must"]],
)
def test_a_number_or_month_inside_other_words_is_not_a_shape(values, generate_texts):
    assert generate_texts("option", values) == []


def test_a_repeated_number_is_a_closed_slot(make_corpus, infer_types):
    corpus = make_corpus(f"{word} out of [6](scale)" for word in "abcd")
    slot_type = infer_types(corpus)["scale"]
    assert slot_type.is_exclusive
    assert slot_type.generate(5, random.Random(0)) == []
