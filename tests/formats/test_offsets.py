"""Span offsets: each convention is inferred, checked against values, and used for new rows."""

import json
import random
from pathlib import Path

import pytest
from corpus_helpers import parse_utterance
from file_helpers import write_files
from reading_errors import get_first_error

from c2c_jax import read, write
from c2c_jax.formats.markup import RASA

pytestmark = pytest.mark.usefixtures("in_empty_directory")

TEXTS = [
    "🚲 a [tandem](bike) from [Alder Quay](station), please",
    "é à [Genève](station) 😩😩 on [Monday](day)",
    "[Ropewalk](station) or [Weir Lane](station)?",
]
CHINESE = ["我想去[北京](city)看[长城](sight)", "[明天](day)的天气", "帮我订[上海](city)的票"]
LENGTHS = {
    "characters": len,
    "utf-16": lambda text: len(text.encode("utf-16-le")) // 2,
    "bytes": lambda text: len(text.encode()),
}
SHIFTS = {"exclusive": (0, 0), "inclusive": (0, -1), "from one": (1, 0)}


def make_record(markup, unit="characters", ends="exclusive", has_values=False):
    text, spans = RASA.parse(markup)
    entities = []
    for start, end, slot, _ in spans:
        offsets = [
            LENGTHS[unit](text[:i]) + d for i, d in zip((start, end), SHIFTS[ends], strict=True)
        ]
        entity = {"start": offsets[0], "end": offsets[1], "entity": slot}
        entities.append(entity | ({"value": text[start:end]} if has_values else {}))
    return {"text": text, "entities": entities}


def save_records(*records):
    return write_files({"a.jsonl": "".join(json.dumps(record) + "\n" for record in records)})


def read_markup(*records):
    return [RASA.render(row.annotated_text) for row in read(save_records(*records)).get_rows()]


@pytest.mark.parametrize("has_values", [False, True])
@pytest.mark.parametrize("ends", SHIFTS)
@pytest.mark.parametrize("unit", LENGTHS)
def test_a_convention_is_read_and_used_for_new_rows(unit, ends, has_values):
    records = [make_record(text, unit, ends, has_values) for text in TEXTS]
    assert read_markup(*records) == TEXTS
    write(read("a.jsonl") + [parse_utterance("🙂 né [Oslo](station) now")], "b.jsonl")
    new_record = json.loads(Path("b.jsonl").read_text().splitlines()[-1])
    assert new_record == make_record("🙂 né [Oslo](station) now", unit, ends, has_values)


@pytest.mark.parametrize(
    ("unit", "ends", "has_values"),
    [
        ("characters", "exclusive", False),
        ("bytes", "exclusive", False),
        ("characters", "inclusive", True),
    ],
)
def test_text_without_word_boundaries(unit, ends, has_values):
    assert read_markup(*(make_record(text, unit, ends, has_values) for text in CHINESE)) == CHINESE


def test_one_late_emoji_decides_for_utf_16():
    texts = [TEXTS[2]] * 400 + ["🚲 to [Oslo](station) now"]
    assert read_markup(*(make_record(text, "utf-16") for text in texts)) == texts


@pytest.mark.parametrize(
    "texts",
    [
        ["two [pizza](food)s", "one [salad](food) now", "a [cola](food)"],
        ["[서울](city)에 가자", "[부산](city)은 어때", "[대구](city)로 가", "[인천](city)에 살아"],
    ],
)
def test_suffixes_do_not_look_like_inclusive_ends(texts):
    assert read_markup(*map(make_record, texts)) == texts


@pytest.mark.parametrize(
    "markup",
    [
        'to [NYC]{"entity": "city", "value": "New York"} please',
        'to [New York City]{"entity": "city", "value": "New York"}',
        '[NYC]{"entity": "city", "value": "New York"}, I mean New York',
        '[uno]{"entity": "count", "value": "one"} or [one](count)',
        '[uno]{"entity": "count", "value": "one"} please',
        '去[北京市]{"entity": "city", "value": "北京"}',
    ],
)
def test_a_synonym_is_not_a_stale_offset(markup):
    text, spans = RASA.parse(markup)
    entities = [{"start": s.start, "end": s.end, **s.labels[0].to_dict()} for s in spans]
    assert read_markup({"text": text, "entities": entities}) == [markup]


@pytest.mark.parametrize("key", ["value", "text"])
def test_stale_offsets_are_replaced_by_the_position_of_the_value(key):
    rng = random.Random(0)
    texts = [*TEXTS, *CHINESE] * 5
    records = [make_record(text, has_values=True) for text in texts]
    for record in records:
        shift = rng.choice([0, 0, -4, 2, 30])
        for entity in record["entities"]:
            entity |= {"start": entity["start"] + shift, "end": entity["end"] + shift}
            entity[key] = entity.pop("value")
    assert read_markup(*records) == texts


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        (
            {"city": ["york", "New York"], "count": 2},
            "[2](count) from [new york](city) to [york](city)",
        ),
        ([{"type": "city", "text": "new york"}] * 2, "2 from [new york](city) to york"),
    ],
)
def test_values_without_offsets_are_located(slots, expected):
    assert read_markup({"text": "2 from new york to york", "slots": slots}) == [expected]


@pytest.mark.parametrize(
    ("entities", "message"),
    [
        ([{"entity": "n", "value": "two"}], "the value 'two' (n) occurs 2 times"),
        ([{"entity": "n", "value": "tw"}], "the value 'tw' (n) occurs 0 times"),
        ([{"entity": "n", "value": "six", "start": 1, "end": 4}], "the value 'six' (n) is not at"),
        ([[0, 3, "a"], [0, 3, "b"]], "the span 0-3 (b) overlaps"),
        ([[1, 2, "a"], [5, 6, "a"], [9, 10, "a"], [12, 13, "a"]], "4 of 4 spans split a word"),
    ],
)
def test_a_span_that_cannot_be_located_is_reported(entities, message):
    path = save_records({"text": "two for two, anyone", "entities": entities})
    assert message in get_first_error(path)


@pytest.mark.parametrize("has_text", [False, True])
@pytest.mark.parametrize("end_shift", [0, -1])
def test_token_offsets_keep_the_tokens(has_text, end_shift):
    def make_token_record(tokens, *spans):
        record = {"tokens": tokens.split(), "spans": [[a, b + end_shift, s] for a, b, s in spans]}
        return record | ({"text": tokens} if has_text else {})

    path = save_records(
        make_token_record("fly to U.S. today", (2, 3, "city"), (3, 4, "day")),
        make_token_record("leave la paz now", (1, 3, "city")),
    )
    corpus = read(path)
    assert list(map(str, corpus)) == [
        "fly to [U.S.](city) [today](day)",
        "leave [la paz](city) now",
    ]
    write(corpus + [parse_utterance("see [St. Ives](city)")], "b.jsonl")
    new_record = json.loads(Path("b.jsonl").read_text().splitlines()[-1])
    assert new_record == make_token_record("see St. Ives", (1, 3, "city"))
