"""JSON records and tables, beyond what every dialect does."""

import csv
import json
from pathlib import Path

import pytest
from corpus_helpers import parse_utterance
from file_helpers import write_files
from reading_errors import get_first_error

from c2c_jax import InputError, Utterance, read, write
from c2c_jax.formats import convert
from c2c_jax.storage import text_files

pytestmark = pytest.mark.usefixtures("in_empty_directory")


def to_jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def load_last_record(name):
    return json.loads(Path(name).read_text().splitlines()[-1])


def make_massive_record(partition, text, intent="a", **extra):
    return {"partition": partition, "intent": intent, "annot_utt": text, **extra}


def test_read_selects_the_train_partition_by_default():
    rows = (
        make_massive_record("test", "[b : x]"),
        make_massive_record("train", "[b : y]"),
        make_massive_record("dev", "[b : z]"),
    )
    write_files({"all.jsonl": to_jsonl(*rows), "test.jsonl": to_jsonl(rows[0])})
    assert [u.text for u in read("all.jsonl")] == ["y"]
    assert not read("all.jsonl").supplied_values
    assert convert(read("all.jsonl"), "train.conll")[-2:] == [
        "1 row of the test partition",
        "1 row of the dev partition",
    ]
    convert(read("all.jsonl", partition="test"), "part.jsonl")
    assert Path("part.jsonl").read_text() == Path("test.jsonl").read_text()
    assert len(read("test.jsonl", partition="dev")) == len(read("test.jsonl", partition=None)) == 1
    with pytest.raises(InputError, match="has no train rows, only test"):
        read("test.jsonl")


def test_new_rows_are_appended_to_the_train_list():
    splits = {"test": [[["x"], ["O"]]], "train": [[["y"], ["O"]]]}
    write(read(write_files({"a.json": json.dumps(splits)})) + [parse_utterance("z")], "b.json")
    splits["train"].append([["z"], ["O"]])
    assert json.loads(Path("b.json").read_text()) == splits


def test_new_rows_get_the_fields_that_are_constant_for_their_intent():
    rows = [
        make_massive_record(
            "train", text, intent, scenario=intent.upper(), worker=text, id=f"k{text}"
        )
        for text, intent in ("xa", "ya", "zb")
    ]
    write(
        read(write_files({"a.jsonl": to_jsonl(*rows)})) + [parse_utterance("[w](s)", "b")],
        "b.jsonl",
    )
    assert load_last_record("b.jsonl") == make_massive_record(
        "train", "[s : w]", "b", scenario="B", id="c2c-1"
    )


def test_massive_chinese_has_spaces_only_around_its_markup():
    row = make_massive_record("train", "[date : 明天] 叫醒我", utt="明天叫醒我")
    write(
        read(write_files({"a.jsonl": to_jsonl(row)}))
        + [parse_utterance("我 [今 天](date) 醒", "a")],
        "b.jsonl",
    )
    assert load_last_record("b.jsonl") == make_massive_record(
        "train", "我 [date : 今天] 醒", utt="我今天醒"
    )


def test_prodigy_spans_point_at_their_tokens():
    write([parse_utterance("to [la paz](city) !")], "a.jsonl", "prodigy")
    record = load_last_record("a.jsonl")
    (span,) = record["spans"]
    inside = record["tokens"][span["token_start"] : span["token_end"] + 1]
    assert [(token["text"], token["ws"]) for token in inside] == [("la", True), ("paz", False)]


@pytest.mark.parametrize(
    "names",
    [
        {"labels.txt": "O\nB-city\n"},
        {"label.json": '{"B-city": 1, "O": 0}'},
        {"labels.json": '{"id2label": {"1": "B-city", "0": "O"}}'},
        {
            "dataset_info.json": '{"features": {"chunk_tags": {"names": ["O", "B-NP"]},'
            ' "ner_tags": {"feature": {"names": ["O", "B-city"]}}}}'
        },
    ],
)
def test_a_sidecar_file_names_integer_tags(names):
    row = {"tokens": ["to", "rome"], "chunk_tags": [1, 1], "ner_tags": [0, 1]}
    corpus = read(write_files({"a.jsonl": to_jsonl(row)} | names))
    assert list(corpus) == [parse_utterance("to [rome](city)")]
    write(corpus + [parse_utterance("[oslo](city)")], "b.jsonl")
    assert load_last_record("b.jsonl")["ner_tags"] == [1]


def test_the_input_format_can_be_named():
    row = {"tokens": ["a", "b"], "tags": ["O", "O"], "text": "a b", "spans": [[2, 3, "Big Cat"]]}
    assert read(write_files({"a.jsonl": to_jsonl(row)}))[0].tags == ("O", "O")
    assert read("a.jsonl", "doccano")[0].tags == ("O", "B-Big Cat")
    assert len(read(write_files({"b.csv": "to O\n"}), "conll")) == 1


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_no_cell_becomes_a_formula(suffix):
    corpus = [Utterance([word, '"x",'], ["B-a", "O"], "@b") for word in ("=1+1", "-2", "+3", "'=4")]
    write(corpus, f"a.{suffix}")
    with Path(f"a.{suffix}").open(newline="") as stream:
        table = list(csv.reader(stream, delimiter="," if suffix == "csv" else "\t"))
    assert table[1] == ['\'=1+1 "x",', "B-a O", "'@b"]
    assert not any(cell[0] in "=+-@" for row in table for cell in row)
    assert list(read(f"a.{suffix}")) == corpus


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.jsonl",
            '\n{"text": "abc", "label": [[0, 2, "x"], [1, 3, "y"]]}',
            "2: the span 1-3 (y) o",
        ),
        ("a.jsonl", '{"text": "ab", "label": [[0, 3, "x"]]}', "1: the span 0-3 (x) does not fit"),
        ("a.jsonl", '{"text": "a b", "label": [[1, 2, "x"]]}', "1: the span 1-2 (x) contains no"),
        (
            "a.jsonl",
            '{"text": "a", "entities": [{"type": "x"}]}',
            "1: the span {'type': 'x'} needs",
        ),
        ("a.jsonl", '{"text": "a", "intent": "b", "slots": {"c": "d"}}', "1: the value 'd' (c)"),
        (
            "a.jsonl",
            '{"text": "🙂 ab c", "spans": [{"start": 3, "end": 5, "label": "x", "text": "xy"}]}',
            "1: the value 'xy' (x) is not at 3-5 and occurs 0 times",
        ),
        ("a.jsonl", '{"annot_utt": "at [time : five"}', "1: the annotation at '[time : five' is"),
        (
            "a.jsonl",
            '{"tokens": ["a"], "tags": ["O"]\n{"tokens": [], "tags": []}',
            "1: not valid JSON",
        ),
        ("a.json", '[\n[["a"], ["O"]],\n[["a"], []]\n]', "3: 1 tokens but 0 tags"),
        ("a.json", '[\n[["a"], ["O"]],\n7\n]', "3: expected an object"),
        ("a.json", '{"a": ' * 101 + "1" + "}" * 101, "1: nested too deeply"),
        ("a.json", '{"a": [{"data": [{"text": "b"}]},\n{"data": [{}]}]}', "2: the chunk {} has no"),
        ("a.csv", "hello,greet\n", "1: no header names the utterances"),
        ("a.csv", "text,intent\nhi, you,greet\n", "2: expected 2 cells"),
        ("a.csv", 'text,intent\nhi,a\n"ho,b\nha,c\n', "3: a cell is too long or badly quoted"),
        ("a.csv", "text,intent,text\nhi,a,ho\n", '1: two columns are called "text"'),
        ("a.csv", "text,tags\nto rome,O B-city\nto rome,O\n", "3: 2 tokens but 1 tags"),
        ("a.csv", "tokens,tags\nto,O\nla,B-city\npaz,I-city\n", "2: each row has one token"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_records_name_their_line_and_cause(name, text, message):
    assert get_first_error(write_files({name: text})).startswith(f"{name}:{message}")


def test_a_file_over_the_size_limit_is_rejected():
    with Path("big.csv").open("wb") as stream:
        stream.truncate(text_files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 1 GiB"):
        read("big.csv")
