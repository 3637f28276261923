import json

import pytest
from corpus_helpers import parse_utterance

import c2c_jax
from c2c_jax import InputError
from c2c_jax.augmentation.llm.candidates import Reason
from c2c_jax.augmentation.llm.reading import read_candidates, validate_candidates

CITIES = ["paris", "rome", "new york", "bern", "riga", "kyiv", "lima", "baku"]
CORPUS = [
    *(parse_utterance(f"fly to [{city}](city)", "book_flight") for city in CITIES),
    parse_utterance("play some [jazz](genre)", "play_music"),
    parse_utterance("hello", "greet"),
]
FLIGHT = parse_utterance("take me to [oslo](city)", "book_flight")
MUSIC = parse_utterance("put on [bossa nova](genre)", "play_music")
GREETING = parse_utterance("well hello", "greet")
VALUES = {"city": [("bergen",), ("cape", "town")]}

REPLIES = {
    "as requested": """```
values for city: bergen | cape town
intent: book_flight
- take me to [city: oslo]
intent: play_music
- put on [genre: bossa nova]
intent: greet
- well hello
```""",
    "markdown with prose": """<think>
- fly to [city: nowhere]
</think>
Sure! Here is what you asked for:

### 1. Slot values
- **city**: Bergen, Cape Town

---
### **Intent: `book_flight`**
Here is one that I like.

1. \u201cTake me to **[Oslo](city)**.\u201d

**Play Music** (1 example)
* Put on \\[genre : bossa nova\\]!

## greet
\u2022 User: Well, hello

Let me know if you want more!
- I varied the wording
""",
    "copied from rendered text": """city
bergen
cape town

book_flight

take me to [city: oslo]
play_music
put on [genre:bossa nova]
greet
well hello

I hope that helps.
""",
    "tables": """| Slot | Values |
|---|---|
| city | bergen, cape town |

| # | Utterance | Intent |
|:-:|-----------|--------|
| 1 | take me to [city: oslo] | book_flight |
| 2 | put on [genre: bossa nova] | play_music |
3\twell hello\tgreet
""",
    "intent prefixes": """city: ["bergen", "cape town"]
book_flight: take me to [city: oslo]
play_music: put on [genre: bossa nova]
greet: well hello
""",
    "rasa yaml": """Here you go:
```yaml
version: "3.1"
nlu:
- lookup: city
  examples: |
    - bergen
    - cape town
- intent: book_flight
  examples: |
    - take me to [oslo]{"entity": "city"}
- intent: play_music
  examples: |
    - put on [bossa nova](genre)
- intent: greet
  examples: |
    - well hello
- regex: zip
  examples: |
    - abc
```""",
    "json by intent": "```json\n"
    + json.dumps(
        {
            "slot_values": {"city": ["bergen", "cape town"]},
            "utterances": {
                "book_flight": ["take me to [city: oslo]"],
                "play_music": ["put on [genre: bossa nova]"],
                "greet": ["well hello"],
            },
        },
        indent=2,
    )
    + "\n```\nEnjoy!",
    "json records": """{"slot": "city", "values": ["bergen", "cape town"]}
{"text": "take me to oslo", "intent": "book_flight", "slots": {"city": "oslo"}}
{"text": "broken
{"text": "put on bossa nova", "intent": "play_music",
 "entities": [{"entity": "genre", "value": "bossa nova", "start": 6, "end": 15}]}
{"tokens": ["well", "hello"], "tags": ["O", "O"], "intent": "greet"}
""",
    "several replies": """```text
values for city: bergen | cape town
intent: book_flight
- take me to [city: oslo]
- i would like to fly t
```text
intent: book_flight
- take me to [city: oslo]
intent: play_music
- put on [genre: bossa nova]
```
More:
```
intent: greet
- well hello
- good morn""",
}


@pytest.fixture
def read_reply(tmp_path):
    def read(text, corpus=CORPUS, name="reply.txt"):
        (tmp_path / name).write_text(text)
        return read_candidates(tmp_path / name, corpus)

    return read


@pytest.mark.parametrize("name", ["reply.txt", "reply.md", "reply.json"])
@pytest.mark.parametrize("layout", REPLIES)
def test_every_layout_gives_the_same_candidates(read_reply, layout, name):
    result = read_reply(REPLIES[layout], name=name)
    assert result.utterances == [FLIGHT, MUSIC, GREETING]
    assert result.values == VALUES


@pytest.mark.parametrize("name", ["new.jsonl", "new.yml", "new.csv", "new.conll", "new.json"])
def test_supported_formats_are_read(tmp_path, name):
    c2c_jax.write([FLIGHT, MUSIC, GREETING], tmp_path / name)
    assert read_candidates(tmp_path / name, CORPUS).utterances == [FLIGHT, MUSIC, GREETING]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("values.json", '{"city": ["Bergen", "Cape Town", "Paris"], "planet": ["Mars"]}'),
        ("values.yml", "city:\n- bergen\n- cape town\n"),
        ("values.csv", "slot,value\ncity,bergen\ncity,cape town\n"),
    ],
)
def test_value_lists_are_read(read_reply, name, text):
    assert read_reply(text, name=name).values == VALUES


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("- fly to [planet: mars]", Reason.UNKNOWN_SLOT),
        ("- fly to [city: oslo", Reason.MALFORMED),
        ("- fly to [oslo]", Reason.MALFORMED),
        ("- fly to oslo (city)", Reason.MALFORMED),
        ("- fly to city: oslo", Reason.MALFORMED),
        ("- fly to <city>", Reason.MALFORMED),
        ("- fly to [city: city]", Reason.MALFORMED),
        ("- fly to [city: ]", Reason.MALFORMED),
        ("- fly to \x1b[2J", Reason.MALFORMED),
        ("- fly with [genre: jazz]", Reason.UNEXPECTED_SLOT),
        ("- get me to new york", Reason.UNTAGGED_VALUE),
        ("- Fly to [city: Rome]!", Reason.DUPLICATE),
        ("- take me to [city: oslo]", Reason.DUPLICATE),
        ("- " + "fly " * 40, Reason.LENGTH),
        ("- fly me t", Reason.TRUNCATED),
    ],
)
def test_invalid_line_is_rejected_with_its_number_and_reason(read_reply, line, reason):
    ending = "" if reason is Reason.TRUNCATED else "\n"
    result = read_reply(f"intent: book_flight\n- take me to [city: oslo]\n{line}{ending}")
    assert result.utterances == [FLIGHT]
    assert result.rejected == [(3, line[2:].strip(), reason)]
    assert f"1 {reason}" in str(result)
    assert "\x1b" not in str(result)


def test_unknown_headings_do_not_extend_the_previous_intent(read_reply):
    result = read_reply(
        "intent: greet\n- well hello\nvalues for planet: mars\nintent: insult\n- go away\n"
        "intent: greet\n- hi\n## farewell\n- see you\n"
    )
    assert result.utterances == [GREETING, parse_utterance("hi", "greet")]
    reasons = [Reason.UNKNOWN_SLOT, Reason.UNKNOWN_INTENT, Reason.NOT_AN_ITEM]
    assert [rejection.reason for rejection in result.rejected] == reasons


def test_description_after_an_intent_starts_its_list(read_reply):
    result = read_reply(
        "intent: book_flight\n- take me to [city: oslo]\n**greet**: casual ones\n- well hello\n"
    )
    assert result.utterances == [FLIGHT, GREETING]


def test_truncated_json_loses_only_its_last_record(read_reply):
    result = read_reply(
        '[{"text": "well hello", "intent": "greet"}, '
        '{"intent": "book_flight", "text": "go to oslo", "entities": [{"enti'
    )
    assert result.utterances == [GREETING]
    assert [rejection.reason for rejection in result.rejected] == [Reason.TRUNCATED]


def test_corpus_without_intents_needs_no_heading(read_reply):
    corpus = [parse_utterance("fly to [rome](city)")]
    result = read_reply(
        "Sure thing.\n1. go to [city: oslo]\n2. any flights\nNotes:\n- i varied it\n", corpus
    )
    assert result.utterances == [
        parse_utterance("go to [oslo](city)"),
        parse_utterance("any flights"),
    ]


def test_file_without_usable_lines_is_an_error(read_reply, tmp_path):
    with pytest.raises(InputError, match=r"reply\.txt: has no usable .* line 3 .* unknown slot"):
        read_reply("Sorry.\nintent: greet\n- hi [name: bo]\n")
    with pytest.raises(InputError, match="No such file"):
        read_candidates(tmp_path / "missing.txt", CORPUS)


def test_utterances_in_memory_get_the_same_validation():
    result = validate_candidates(
        [
            parse_utterance("Take me to [Oslo](City) .", "Book Flight"),
            parse_utterance("hi", "other"),
        ],
        CORPUS,
    )
    assert result.utterances == [FLIGHT]
    assert result.rejected == [(2, "hi", Reason.UNKNOWN_INTENT)]


@pytest.mark.parametrize(
    ("originals", "line", "expected"),
    [
        (
            ["i 'd leave at [NUMNUMNUM](time)", "is [NUM pm](time) in st. louis"],
            "I\u2019m in St. Louis, at [time: 10:45 PM].",
            "i 'm in st. louis at [NUMNUMNUMNUM pm](time)",
        ),
        (["what s on at [6](time)"], "Who's on at [time: 7:30]?", "who s on at [7:30](time)"),
        (["i ' m up at [six](time) ."], "We're up at [time: ten].", "we ' re up at [ten](time) ."),
        (
            ["Wake me at [6 AM](time) , it's late !"],
            "let's say [time: 7 PM], Ann?",
            "Let's say [7 PM](time) , Ann ?",
        ),
        (["ask Bo at [six](time)"], "Call Ann at [time: ten]", "call Ann at [ten](time)"),
        (["明 天 [六 点](time) 叫 我"], "[time：七点]叫醒我。", "[七 点](time) 叫 醒 我"),
    ],
)
def test_style_follows_the_corpus(read_reply, originals, line, expected):
    corpus = list(map(parse_utterance, originals))
    (result,) = read_reply(f"- {line}\n", corpus).utterances
    assert result == parse_utterance(expected)
    assert validate_candidates([result], corpus).utterances == [result]


def test_entity_name_lists_values_for_all_of_its_roles(read_reply, tmp_path):
    (tmp_path / "nlu.yml").write_text(
        "nlu:\n- intent: go\n  examples: |\n"
        '    - [Rome]{"entity": "city", "role": "from"} to [Bern]{"entity": "city", "role": "to"}\n'
    )
    result = read_reply("values for city: Oslo\n", c2c_jax.read(tmp_path / "nlu.yml"))
    assert result.values == {"city.from": [("Oslo",)], "city.to": [("Oslo",)]}
