import io
import json
from pathlib import Path

import pytest
from tagger_examples import ENCODER_CONFIG, TRAIN

import c2c_jax
from c2c_jax import InputError
from c2c_jax.cli import main
from c2c_jax.tagger import text_input
from c2c_jax.tagger.text_input import read_texts

pytestmark = pytest.mark.usefixtures("in_empty_directory")


def test_train_tag_and_export(capsys, monkeypatch):
    c2c_jax.write(TRAIN, "train.jsonl")
    config = ENCODER_CONFIG.to_dict()
    flags = [f"--config.{s}.{k}={v}" for s in ("tagger", "devices") for k, v in config[s].items()]
    assert main(["train-tagger", "train.jsonl", "--dev", "train.jsonl", "-o", "m", *flags]) == 0
    assert "slot F1 100.0, intent accuracy 100.0" in capsys.readouterr().err

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"find  New York\r\n\nfind ann")))
    assert main(["tag", "-", "--model", "m", "-o", "-"]) == 0
    first, blank, _ = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["text"], first["intent"], blank["spans"]) == ("find  New York", "search", [])
    assert [(s["start"], s["end"], s["slot"]) for s in first["spans"]] == [(6, 14, "city")]

    assert main(["tag", "train.jsonl", "--model", "m", "-o", "tagged.jsonl"]) == 0
    assert list(c2c_jax.read("tagged.jsonl")) == TRAIN
    Path("lines.txt").write_text("call Ann's office\n\n")
    assert main(["tag", "lines.txt", "--model", "m", "-o", "nlu.yml"]) == 0
    assert "- call [Ann](contact)'s office" in Path("nlu.yml").read_text()
    assert main(["export-tagger", "m", "-o", "exported"]) == 0
    assert Path("exported/config.json").exists()

    for command in ("tag lines.txt --model m -o lines.txt", "tag lines.txt --model m -o m"):
        assert main(command.split()) == 2
        assert "would replace the input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "\ufeffto  Oslo\r\n\r\n[hi] O\u2028k", ["to  Oslo", "", "[hi] O\u2028k"]),
        ("a.txt", "", []),
        ("a.txt", "to O\noslo B-city\n\nhi O\n", [("to", "oslo"), ("hi",)]),
        ("a.jsonl", '{"id": 1, "text": "a  b"}\n\n{"tokens": ["c"]}', ["a  b", ("c",)]),
        ("a.jsonl", '{"text": "to [Oslo](city)", "intent": "go"}', ["to Oslo"]),
        ("a.json", '[{"text": "to  Oslo!", "entities": [[4, 8, "city"]]}]', ["to  Oslo!"]),
        ("a.yml", "nlu:\n- intent: go\n  examples: |\n    - to [Oslo](city)!", ["to Oslo!"]),
    ],
)
def test_texts_are_read_from_lines_or_any_format(name, content, expected):
    Path(name).write_bytes(content.encode())
    assert list(read_texts(name)) == expected


def test_a_large_input_is_streamed_and_its_errors_name_the_line(monkeypatch, caplog):
    monkeypatch.setattr(text_input, "_MAX_LOADED_BYTES", 0)
    monkeypatch.setattr(text_input, "_SAMPLED_LINES", 1)
    monkeypatch.setattr(text_input, "MAX_LINE_LENGTH", 20)
    Path("a.txt").write_bytes(b"x" * 50 + b"\nnext\n\xff\n")
    texts = read_texts("a.txt")
    assert [next(texts), next(texts)] == ["x" * 20, "next"]
    assert "a.txt:1: truncated to 20 characters" in caplog.text
    with pytest.raises(InputError, match=r"a\.txt:3: not UTF-8"):
        next(texts)
    Path("a.jsonl").write_text('{"text": "a"}\n{"id": 2}\n')
    with pytest.raises(InputError, match=r"a\.jsonl:2: expected an object"):
        list(read_texts("a.jsonl"))
