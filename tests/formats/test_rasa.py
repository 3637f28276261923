import re
from dataclasses import replace
from pathlib import Path

import pytest
from corpus_helpers import parse_utterance
from file_helpers import write_files

from c2c_jax import InputError, Utterance, read, write
from c2c_jax.formats import convert, deserialize_corpus, serialize_corpus

pytestmark = pytest.mark.usefixtures("in_empty_directory")

NLU = """\
version: "3.1"
nlu:
- intent: faq/route
  examples: |
    - from [the Smoke]{"entity": "city", "role": "from", "value": "London"} please
    # - retired example
    - to [St. Ives]{"entity": "city", "role": "to"}
    - a [big](size:large) one, [two]{"entity": "count", "group": "1"}
    - [Rio][{"entity": "city"}, {"entity": "film"}]'s nice
- synonym: large
  examples: |
    - huge
- synonym: unrelated
  examples: |
    - whatever
- lookup: city
  examples: |
    - Aix (Provence)
"""


def write_and_list_added_lines(corpus, *new):
    write(corpus + new, "out.yml")
    lines = Path("out.yml").read_text().splitlines()
    return [line.removeprefix("    - ") for line in lines if line not in NLU.splitlines()]


def test_roles_and_groups_are_slots():
    assert [str(u) for u in read(write_files({"nlu.yml": NLU}))] == [
        "from [the Smoke](city.from) please",
        "to [St . Ives](city.to)",
        "a [big](size) one , [two](count#1)",
        "[Rio](city+film) 's nice",
    ]


def test_lookups_synonyms_and_other_roles_supply_values():
    aix, rio = ("Aix", "(", "Provence", ")"), ("Rio",)
    assert read(write_files({"nlu.yml": NLU})).supplied_values == {
        "city.from": [("St", ".", "Ives"), rio, aix],
        "city.to": [("the", "Smoke"), rio, aix],
        "size": [("huge",)],
    }


def test_held_out_utterances_supply_nothing():
    corpus = read(write_files({"nlu.yml": NLU}))[:1]
    expected = {"city.from": [("Aix", "(", "Provence", ")")]}
    assert (
        corpus.supplied_values
        == deserialize_corpus(serialize_corpus(corpus)).supplied_values
        == expected
    )


def test_lookup_with_another_name_is_matched_to_its_entity_by_shared_values():
    lookup = "- lookup: towns\n  examples: |\n    - rio\n    - London\n    - Ur\n"
    assert ("Ur",) in read(write_files({"nlu.yml": NLU + lookup})).supplied_values["city.to"]


def test_canonical_value_follows_the_text_and_role_follows_the_slot():
    new = [
        "to [the Smoke](city.to) from [St . Ives](city.from)",
        "[huge](size) , [big](size) or [tiny](size) , [six](count#1)",
        "[Up](city+film) 's on",
    ]
    assert write_and_list_added_lines(
        read(write_files({"nlu.yml": NLU})), *(parse_utterance(n, "faq/route") for n in new)
    ) == [
        'to [the Smoke]{"entity": "city", "role": "to", "value": "London"} '
        'from [St. Ives]{"entity": "city", "role": "from"}',
        '[huge]{"entity": "size", "value": "large"}, [big]{"entity": "size", "value": "large"} '
        'or [tiny](size), [six]{"entity": "count", "group": "1"}',
        '[Up][{"entity": "city"}, {"entity": "film"}]\'s on',
    ]


def test_value_with_a_bracket_is_omitted_if_new_and_rejected_if_original(caplog):
    bad = Utterance(["a", "]"], ["B-size", "I-size"], "faq/route")
    assert write_and_list_added_lines(
        read(write_files({"nlu.yml": NLU})), bad, parse_utterance("ok", "faq/route")
    ) == ["ok"]
    assert "Left out 1 of the new utterances" in caplog.text
    write([parse_utterance("ok"), bad], "in.jsonl")
    with pytest.raises(InputError, match=r"^in\.jsonl:2: Rasa markup has no escape"):
        write(read("in.jsonl"), "never.yml")
    assert not Path("never.yml").exists()


def test_yaml_round_trips_through_json():
    with_metadata = NLU + "- intent: 'no'\n  examples:\n  - {text: nope, metadata: {n: [1, a]}}\n"
    corpus = read(write_files({"nlu.yml": with_metadata}))
    assert convert(corpus, "nlu.json", "rasa-json") == ["comments"]
    assert convert(read("nlu.json"), "again.yml") == []
    round_tripped = read("again.yml")
    assert (list(round_tripped), round_tripped.supplied_values) == (
        list(corpus),
        corpus.supplied_values,
    )
    write(read("nlu.json"), "own.jsonl")
    assert read("own.jsonl").format.name == "jsonl"
    assert round_tripped[-1].extra == {"metadata": {"n": [1, "a"]}}


def test_conversion_reports_losses():
    assert convert(read(write_files({"nlu.yml": NLU})), "out.conll") == [
        "the exact spacing of 3 utterances",
        "the entity types, roles, groups or synonym values of 4 utterances",
        "1 lookup table",
        "2 synonym lists",
        "comments",
    ]


def test_output_of_only_new_examples_omits_the_lexicon():
    corpus = read(write_files({"nlu.yml": NLU}))
    write(replace(corpus, utterances=(parse_utterance("hi", "yes"),)), "new.yml")
    expected = 'version: "3.1"\nnlu:\n- intent: "yes"\n  examples: |\n    - hi\n'
    assert Path("new.yml").read_text() == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ho", "the example does not start with `- `"),
        ("  - ho", "the example is indented more"),
        ("- [x]{entity: b}", "the annotation '{entity: b}' is not JSON"),
        ('- [x]{"entity": "b"', "the annotation at"),
        ('- [x]{"role": "b"}', "the annotation of 'x' has no"),
        ("- [note][Paris](city)", "Rasa reads `[a][b]`"),
        ("- " + "a" * 20_001, "the utterance is over"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_example_is_skipped_and_stays_in_the_output(line, cause):
    text = f"nlu:\n- intent: a\n  examples: |\n\n    - hi\n    {line}\n"
    corpus = read(write_files({"a.yml": text}))
    (row,) = corpus.document.invalid_rows
    assert (row.line, row.cause[: len(cause)]) == (6, cause)
    write(corpus + [parse_utterance("yo", "a")], "out.yml")
    assert Path("out.yml").read_text() == text + "    - yo\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stories: []", "1: has no `nlu:`"),
        ("nlu:\n- intent: a\n examples: |\n", "3: not valid YAML"),
        ("nlu:\n- intnet: a\n  examples: |\n    - hi", "2: expected `intent`"),
        ("nlu:\n- intent: a\n  example: |\n    - hi", "2: the intent a has no `examples`"),
        (
            "nlu:\n- intent: a\n  examples: |\n    - hi\n  intent: b",
            "5: `intent` is a duplicate key",
        ),
        ("nlu:\n- intent: a\n  examples: >\n    - hi\n    - ho", "3: `>` joins the examples"),
        ("nlu:\n- {intent: a, examples: &x [hi]}\n- {intent: b, examples: *x}", "3: `examples` is"),
        ("a: &a [1]\nnlu:\n- {intent: a, examples: [{text: b, c: [*a, *a]}]}", "1: an alias"),
        ("nlu: " + "[" * 101 + "]" * 101, "1: nested too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_yaml_names_its_line_and_cause(text, message):
    with pytest.raises(InputError, match=f"^{re.escape(f'a.yml:{message}')}"):
        read(write_files({"a.yml": text}))


def test_regexes_are_read_and_written_to_a_new_file():
    corpus = read(write_files({"nlu.yml": NLU + "- regex: code\n  examples: |\n    - A  \\d{4}\n"}))
    write(corpus[:2], "part.yml")
    assert read("part.yml").document.lexicon.regexes == {"code": [r"A  \d{4}"]}
