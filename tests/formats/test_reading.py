"""What `read` does for every format: invalid rows, partitions, gold labels and input paths."""

import copy
import json
import os
import pickle
import threading
from pathlib import Path

import pytest
from corpus_helpers import parse_utterance
from file_helpers import write_files

from c2c_jax import InputError, read, write
from c2c_jax.data.schemes import detect_scheme
from c2c_jax.formats.reading import read_document
from c2c_jax.storage import text_files

pytestmark = pytest.mark.usefixtures("in_empty_directory")

# A header, a valid row and an invalid row.
ROWS = {
    "a.jsonl": ("", '{"id": 1, "tokens": ["hi"], "tags": ["O"]}\n', '{"tokens": ["hi"], "ta\n'),
    "a.csv": ("text,intent\n", "hi,a\n", "hi, you,a\n"),
    "a.conll": ("", "hi O\n\n", "hi\n\n"),
}


@pytest.mark.parametrize("name", ROWS)
def test_every_invalid_row_is_reported_and_stays_in_the_output(name, caplog):
    header, valid, invalid = ROWS[name]
    text = header + invalid + valid * 2 + invalid + valid
    corpus = read(write_files({name: text}))
    lines = [(header + rows).count("\n") + 1 for rows in ("", invalid + valid * 2)]
    assert [message.split(": ")[0] for message in caplog.messages] == [
        f"Skipped {name}:{line}" for line in lines
    ]
    write(corpus + [parse_utterance("yo", corpus[0].intent)], f"new-{name}")
    assert Path(f"new-{name}").read_text().startswith(text)
    assert [u.text for u in read(f"new-{name}")] == ["hi", "hi", "hi", "yo"]


def test_a_file_of_mostly_invalid_rows_is_rejected():
    header, valid, invalid = ROWS["a.csv"]
    with pytest.raises(InputError, match=r"^a.csv:3: expected 2 cells.*\(2 of 3 rows are invalid"):
        read(write_files({"a.csv": header + valid + invalid * 2}))
    assert [row.line for row in read_document("a.csv").invalid_rows] == [3, 4]


def test_new_ids_differ_from_those_of_skipped_rows():
    write(
        read(write_files({"a.csv": "id,text,intent\n1,hi,a\n2,ho,a\n3,,a\n"}))
        + [parse_utterance("yo", "a")],
        "b.csv",
    )
    assert Path("b.csv").read_text().endswith("\n4,yo,a\n")


@pytest.mark.parametrize(
    ("key", "values", "is_held_out"),
    [
        ("split", ("train", "Held-Out"), True),
        ("Split", ("training", "calibration"), True),
        ("subset", ("", "test_2024"), True),
        ("fold", ("train", "validation"), True),
        ("is_test", (False, True), True),
        ("is_train", (1, 0), True),
        ("dataset", ("snips", "atis"), False),
        ("split", ("a", "b"), False),
        ("contest", (False, True), False),
    ],
)
def test_held_out_rows_are_not_read(key, values, is_held_out):
    rows = [{"text": f"hi {i}", "intent": "a", key: value} for i, value in enumerate(values)]
    corpus = read(write_files({"a.json": json.dumps(rows)}))
    assert [u.text for u in corpus] == (["hi 0"] if is_held_out else ["hi 0", "hi 1"])


@pytest.mark.parametrize(
    "text",
    [
        "# split = train\nhi O\n\n# split = test\nho O\n",
        "token\ttag\tsplit\nhi\tO\ttrain\n\nho\tO\ttest\nho\tO\ttest\n",
    ],
)
def test_held_out_columns_are_not_read(text):
    assert list(read(write_files({"a.conll": text}))) == [parse_utterance("hi")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.conll", "word pred gold\nto B-x O\nBo B-x B-x\n"),
        ("a.conll", "token\tprediction\tlabel\nto\tB-x\tO\nBo\tB-x\tB-x\n"),
        ("a.csv", "text,pred_tags,true_tags\nto Bo,B-x B-x,O B-x\n"),
        ("a.json", '{"text": "to Bo", "predictions": [[0, 2, "x"]], "marks": [[3, 5, "x"]]}'),
    ],
)
def test_gold_labels_are_preferred_to_predictions(name, text):
    assert list(read(write_files({name: text}))) == [parse_utterance("to [Bo](x)")]


@pytest.mark.parametrize(
    ("tags", "scheme"),
    [
        ("B-a I-a O B-a O B-a E-a", "BIO"),
        ("B-a O U-a O B-a I-a", "BIO"),
        ("S-a O B-a E-a O B-a", "BIOES"),
        ("u-a o b-a l-a", "bilou"),
        ("B-a M-a E-a", "BMES"),
        ("I-a B-a O I-b", "IOB1"),
        ("O city city e-mail O day", "IO"),
    ],
)
def test_most_spans_decide_the_scheme(tags, scheme):
    assert detect_scheme([tags.split()]) == scheme


def test_bare_tags_omit_a_new_utterance_that_they_would_misrepresent():
    corpus = read(write_files({"a.jsonl": '{"tokens": ["to", "Bo"], "tags": ["O", "x"]}\n'}))
    write(corpus + [parse_utterance("[a](x) [b](x)"), parse_utterance("[a b](x)")], "b.jsonl")
    assert list(read("b.jsonl")) == [parse_utterance("to [Bo](x)"), parse_utterance("[a b](x)")]


def test_a_copied_corpus_keeps_its_rows():
    corpus = read(write_files({"a.csv": "text,intent\nhi!,a\nhi !,a\nho,b\n"}))
    for clone in (copy.deepcopy(corpus), pickle.loads(pickle.dumps(corpus))):
        assert (clone + [parse_utterance("yo")]).row_indices == (0, 1, 2, None)
        assert [row.line for row in clone[2:].get_rows()] == [4]


def test_a_corpus_lists_all_of_its_input_files():
    write_files(
        {"a.jsonl": '{"tokens": ["hi"], "tags": [0]}', "labels.txt": "O", "b.conll": "ho O"}
    )
    corpus = (read("a.jsonl") + read("b.conll"))[:1]
    assert [path.name for path in corpus.input_paths] == ["a.jsonl", "labels.txt", "b.conll"]


def test_a_pipe_obeys_the_size_limit(monkeypatch):
    monkeypatch.setattr(text_files, "MAX_BYTES", 100)
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_text, args=("hi O\n\n" * 20,))
    writer.start()
    with pytest.raises(InputError, match="over the limit"):
        read("pipe")
    writer.join()
