"""Exports of annotation tools and bot platforms."""

import json
from pathlib import Path

import pytest
from corpus_helpers import parse_utterance
from file_helpers import read_files, write_files

from c2c_jax import read, write

pytestmark = pytest.mark.usefixtures("in_empty_directory")

ORIGINAL = parse_utterance("to [la paz](city)", "fly")
NEW = parse_utterance("[Oslo](city) or [Rome](city)", "fly")


def save_json(files):
    return write_files({name: json.dumps(value) for name, value in files.items()})


def load_json(name):
    return json.loads(Path(name).read_text())


def make_results(*spans, intent="fly"):
    values = [("ner", "labels", {"start": a, "end": b, "labels": ["city"]}) for a, b in spans]
    values += [("mood", "choices", {"choices": ["calm"]})]
    values += [("intent", "choices", {"choices": [intent]})]
    return [{"from_name": n, "to_name": "t", "type": t, "value": v} for n, t, v in values]


def make_task(number, **results):
    return {"id": number, "data": {"body": "to la paz", "channel": "web"}, **results}


def test_label_studio_reads_submitted_annotations_only():
    correct, wrong = {"result": make_results((3, 9))}, {"result": make_results((0, 2), intent="x")}
    tasks = [
        make_task(1, annotations=[wrong, correct], predictions=[wrong]),
        make_task(2, annotations=[correct | {"ground_truth": True}, wrong]),
        make_task(3, annotations=[], predictions=[wrong]),
        make_task(4, annotations=[wrong | {"was_cancelled": True}]),
    ]
    corpus = read(save_json({"a.json": tasks}))
    assert list(corpus) == [ORIGINAL, ORIGINAL]
    write(corpus + [NEW], "b.json")
    *originals, task = load_json("b.json")
    assert originals == tasks
    assert (task["id"], task["data"]) == (5, {"body": "Oslo or Rome", "channel": "web"})
    first, _, last = task["annotations"][0]["result"]
    value = {"start": 0, "end": 4, "text": "Oslo", "labels": ["city"]}
    assert first == {"value": value, "from_name": "ner", "to_name": "t", "type": "labels"}
    assert last == make_results()[-1]


def test_label_studio_reads_predictions_from_a_file_without_annotations():
    task = make_task(1, predictions=[{"result": make_results((3, 9))}])
    assert list(read(save_json({"a.json": [task]}))) == [ORIGINAL]


@pytest.mark.parametrize("name", ["min.json", "export.csv"])
def test_label_studio_flat_exports(name):
    spans = [{"start": 3, "end": 9, "text": "la paz", "labels": ["city"]}]
    rows = [
        {"body": "hi there", "id": 1, "intent": "greet", "annotator": 1},
        {"body": "to la paz", "id": 2, "intent": "fly", "annotator": 1, "label": spans},
    ]
    cell = json.dumps(spans).replace('"', '""')
    table = f'annotator,body,id,intent,label\n1,hi there,1,greet,\n1,to la paz,2,fly,"{cell}"\n'
    corpus = read(write_files({name: table if name.endswith("csv") else json.dumps(rows)}))
    assert list(corpus) == [parse_utterance("hi there", "greet"), ORIGINAL]
    write(corpus + [NEW], f"new-{name}")
    assert read(f"new-{name}")[2] == NEW
    assert "'" not in Path(f"new-{name}").read_text()


def test_doccano_rows_get_relations_and_unused_span_ids():
    span = {"id": 7, "label": "city", "start_offset": 3, "end_offset": 9}
    relation = {"id": 1, "from_id": 7, "to_id": 7, "type": "near"}
    record = {"id": 1, "text": "to la paz", "entities": [span], "relations": [relation]}
    write(read(save_json({"a.jsonl": record})) + [NEW, NEW], "b.jsonl")
    _, *records = map(json.loads, Path("b.jsonl").read_text().splitlines())
    assert [span["id"] for record in records for span in record["entities"]] == [8, 9, 10, 11]
    assert [record["relations"] for record in records] == [[], []]


def test_spacy_rows_score_every_intent():
    write([ORIGINAL, parse_utterance("hi", "greet")], "a.json", "spacy")
    expected = [{"fly": 1.0, "greet": 0.0}, {"fly": 0.0, "greet": 1.0}]
    assert [labels["cats"] for _, labels in load_json("a.json")] == expected


def test_a_new_clu_project_declares_its_labels_and_counts_utf_16_units():
    write([parse_utterance("🚲 [Oslo](city)", "fly")], "a.json", "clu")
    assets = load_json("a.json")["assets"]
    assert (assets["intents"], assets["entities"]) == (
        [{"category": "fly"}],
        [{"category": "city"}],
    )
    assert assets["utterances"][0]["entities"] == [{"category": "city", "offset": 3, "length": 4}]


def test_luis_roles_are_slots_and_children_are_dropped():
    child = {"entity": "article", "startPos": 3, "endPos": 4}
    span = {"entity": "city", "role": "to", "startPos": 3, "endPos": 8, "children": [child]}
    app = {"name": "a", "intents": [{"name": "fly"}], "entities": [{"name": "city"}]}
    app["utterances"] = [{"text": "to la paz", "intent": "fly", "entities": [span]}]
    assert list(read(save_json({"a.json": app}))) == [
        parse_utterance("to [la paz](city.to)", "fly")
    ]


def test_a_dialogflow_agent_is_extended_without_its_credentials():
    parts = [{"text": "to "}, {"text": "la paz", "meta": "@town", "alias": "city"}]
    files = {
        "bot/agent.json": {"webhook": {"password": "secret"}},
        "bot/entities/town_entries_en.json": [{"value": "Bath", "synonyms": ["Bath"]}],
        "bot/intents/trip_book.json": {"name": "trip/book"},
        "bot/intents/trip_book_usersays_en.json": [{"data": parts, "isTemplate": False}],
        "bot/intents/trip_book_usersays_de.json": [{"data": [{"text": "los"}]}],
    }
    corpus = read(save_json(files))
    assert list(corpus) == [parse_utterance("to [la paz](city)", "trip/book")]
    assert corpus.supplied_values == {"city": [("Bath",)]}
    assert list(read("bot/intents")) == list(read("bot/intents/trip_book_usersays_en.json"))
    new = [parse_utterance("[Oslo](city)", "trip/book"), parse_utterance("hi", "greet")]
    write(corpus + new, "out")
    assert set(read("out")) == {*corpus, *new}
    assert "secret" not in str(read_files("out"))
    assert load_json("out/intents/trip_book_usersays_de.json") == [{"data": [{"text": "los"}]}]
    assert load_json("out/intents/trip_book_usersays_en.json")[1] == {
        "data": [{"text": "Oslo", "alias": "city", "meta": "@town", "userDefined": True}],
        "isTemplate": False,
    }


def test_a_dialogflow_cx_agent_is_extended():
    name = "intents/fly/trainingPhrases/en.json"
    parts = [{"text": "to "}, {"text": "la paz", "parameterId": "city"}]
    corpus = read(save_json({f"bot/{name}": {"trainingPhrases": [{"parts": parts}]}}))
    assert list(corpus) == [ORIGINAL]
    write(corpus + [parse_utterance("[Oslo](city)", "fly")], "out")
    phrase = load_json(f"out/{name}")["trainingPhrases"][1]
    assert phrase == {"parts": [{"text": "Oslo", "parameterId": "city"}]}


def test_a_dialogflow_file_takes_no_other_intent(caplog):
    intent = {"name": "fly", "responses": [{}], "userSays": [{"data": [{"text": "go"}]}]}
    assert (
        write(read(save_json({"a.json": intent})) + [NEW, parse_utterance("hi", "x")], "b.json")
        == 2
    )
    assert list(read("b.json")) == [parse_utterance("go", "fly"), NEW]
    assert "only the intent 'fly'" in caplog.text
