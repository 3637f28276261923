import errno
import os
import random
import re
from pathlib import Path

import pytest
from corpus_helpers import parse_utterance
from file_helpers import read_files, write_files
from reading_errors import get_first_error

from c2c_jax import InputError, Utterance, read, write

FLIGHTS = [
    parse_utterance("to [são paulo](city)", "fly"),
    parse_utterance("# [#1](rank) 🙂", "rate/it"),
]
CONLL = (
    "# intent = fly\nto\tO\nsão\tB-city\npaulo\tI-city\n\n"
    "# intent = rate/it\n#\tO\n#1\tB-rank\n🙂\tO\n\n"
)
JSONL = (
    '{"tokens": ["to", "são", "paulo"], "tags": ["O", "B-city", "I-city"], "intent": "fly"}\n'
    '{"tokens": ["#", "#1", "🙂"], "tags": ["O", "B-rank", "O"], "intent": "rate/it"}\n'
)
SEQ = {
    "d/seq.in": "to são paulo\n# #1 🙂\n",
    "d/seq.out": "O B-city I-city\nO B-rank O\n",
    "d/label": "fly\nrate/it\n",
}
SAMPLES = [{"d.conll": CONLL}, {"d.jsonl": JSONL}, SEQ]
VARIANTS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "blank lines": lambda text: "\n \n" + text.replace("\n\n", "\n\t\n\n") + "\n\n",
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "indented": lambda text: text.replace("\n", "\n  "),
    "aligned": lambda text: re.sub(r"\t| (?=[sBI#])", "   ", text),
}


pytestmark = pytest.mark.usefixtures("in_empty_directory")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("files", SAMPLES)
def test_line_ends_and_white_space_change_nothing(files, variant):
    assert (
        list(read(write_files({name: VARIANTS[variant](text) for name, text in files.items()})))
        == FLIGHTS
    )


@pytest.mark.parametrize(("files", "format"), [*zip(SAMPLES, (None, None, "seq"), strict=True)])
def test_write_gives_the_expected_bytes(files, format):
    write(FLIGHTS, next(iter(files)).split("/")[0], format)
    assert read_files() == files


@pytest.mark.parametrize("format", ["conll", "jsonl", "seq"])
def test_write_then_read_is_the_identity(format):
    rng = random.Random(0)
    words = ["#", "#x", "O", "intent", "=", "<UNK>", "雨", '"', "\\", "a\u2028b", "1\xa0000", "B-a"]
    tags = ["O", "B-a.b/c-d", "I-a.b/c-d", "B-ü"]
    corpus = [
        Utterance(rng.choices(words, k=n), rng.choices(tags, k=n), rng.choice([None, "a#b", "x y"]))
        for n in rng.choices(range(1, 6), k=300)
    ]
    write(corpus, "out", format)
    assert list(read("out")) == corpus


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.txt", "# id = 7\nto O\nrome B-city\n\n"),
        ("in.json", '{"tokens": ["hi"], "tags": ["O"], "id": 7, "meta": {"a": [1]}}\n'),
    ],
)
def test_originals_keep_their_dialect_comments_and_extra_keys(name, text):
    output = Path(name).with_stem("out")
    write(read(write_files({name: text})), output)
    assert output.read_text() == text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": "to O\nrome\n"}, "a:2: expected 2 columns"),
        ({"a": "to O\n\nrome NN B-city\n"}, "a:3: expected 2 columns"),
        ({"a": "to O\nla B-city\npaz city\n"}, "a:3: 'city' is not a BIO tag"),
        ({"a": "to O\nrome B_city\n"}, "a:2: 'B_city' is not a BIO tag"),
        ({"a": "to O\nrome B-\n"}, "a:2: 'B-' is not a BIO tag"),
        ({"a": "Dear reader,\nhello.\n"}, "a:1: not a known format"),
        ({"a": "x O\n" * 2001 + "\nx O"}, "a:1: the utterance is over the limit of 2,000 tokens"),
        ({"a": "go O\n. O\n" * 3}, "a:1: the file would be one utterance"),
        ({"a": "# intent = a\nto b O\nit b O\n"}, "a:2: the intent is 'b' here, but 'a' above"),
        ({"a": "hi\tO\nrome now\tB-city O\n"}, "a:2: 'B-city O' is not a BIO tag"),
        ({"a.xlsx": "PK"}, "a.xlsx: not a readable Excel workbook"),
        ({"a.xls": "x"}, "a.xls: the .xls format is not supported; save it as .xlsx"),
        ({"a.parquet": "PAR1"}, "a.parquet: not a readable Parquet file"),
        ({"a": "to O\n# 0\n"}, "a:2: '0' is not a BIO tag"),
        ({"a": "né O\nné O\n".encode() + b"caf\xe9 O\n"}, "a:3: not text in a known encoding"),
        ({"a": b"\x89PNG\r\n\x1a\n\0\0"}, "a:1: not text in a known encoding"),
        ({"a": "\n\n"}, "a: no utterances"),
        ({"a.jsonl": JSONL + "{"}, "a.jsonl:3: not valid JSON"),
        ({"a.jsonl": "[" * 200_000}, "a.jsonl:1: nested too deeply: the limit is 100"),
        ({"a.jsonl": '{"text": "hi"}'}, "a.jsonl:1: expected the fields"),
        ({"a.jsonl": '{"tokens": 7, "tags": ["O"]}'}, 'a.jsonl:1: "tokens" must be a list'),
        ({"a.jsonl": '{"tokens": ["a"], "tags": []}'}, "a.jsonl:1: 1 tokens but 0 tags"),
        ({"a.jsonl": '{"tokens": [], "tags": []}'}, "a.jsonl: no utterances"),
        ({"a.jsonl": '{"tokens": ["a"], "tags": [3]}'}, "a.jsonl:1: the tags are integers"),
        (
            {"a.jsonl": '{"tokens": ["a\\nb"], "tags": ["O"]}'},
            "a.jsonl:1: the token 'a\\nb' contains",
        ),
        ({"a.jsonl": '{"tokens": ["a"], "tags": ["O"], "intent": 1.5}'}, "a.jsonl:1: the intent"),
        (SEQ | {"d/seq.out": "O B-city I-city\nO\n"}, "d/seq.out:2: 3 tokens but 1 tags"),
        (SEQ | {"d/label": "fly\n"}, "d/label:2: the file ends before seq.in does"),
        (SEQ | {"d/label": "intent\nfly\nrate\n"}, "d/label:3: seq.in has no tokens"),
        ({"d/seq.in": "hi\n"}, "d/seq.out: No such file"),
        ({"d/notes": ""}, "d: the directory has no seq.in"),
    ],
)
def test_bad_input_names_file_line_and_cause(files, message):
    assert get_first_error(write_files(files)).startswith(message)


@pytest.mark.parametrize("output", ["d.conll", "./x/../d.conll", "soft", "hard"])
def test_the_input_is_never_replaced(output):
    corpus = read(write_files({"d.conll": CONLL}))
    Path("soft").symlink_to("d.conll")
    os.link("d.conll", "hard")
    with pytest.raises(InputError, match="replace the input"):
        write(corpus[:1] + FLIGHTS, output)
    assert Path("d.conll").read_bytes() == CONLL.encode()


@pytest.mark.parametrize(
    ("output", "format", "cause"),
    [
        ("d", None, "replace the input"),
        ("d/label", "conll", "replace the input"),
        (".", None, "other files"),
        ("mine", None, "other files"),
        ("mine", "conll", "not a regular file"),
        ("mine/notes", None, "is a file"),
        ("mine/notes/x.conll", None, "Not a directory"),
        ("out.xls", None, "not supported"),
    ],
)
def test_an_unsafe_output_path_is_rejected(output, format, cause):
    corpus = read(write_files(SEQ | {"mine/notes": "precious"}))
    before = read_files()
    with pytest.raises(InputError, match=cause):
        write(corpus, output, format)
    assert read_files() == before


@pytest.mark.parametrize(
    ("text", "markup", "intent"),
    [
        ("# intent = e-mail\n1 to x O\n2 Bo y B-a\n", "to [Bo](a)", "e-mail"),
        ("to e-mail O\nBo e-mail B-a\n", "to [Bo](a)", "e-mail"),
        ("0 0 to TO O\n0 1 Bo NN B-a\n", "to [Bo](a)", None),
        ("#to: O\n#Bo: B-a\n", "#to: [#Bo:](a)", None),
        ("去 O\n  B-a\n北 I-a\n\u3000 I-a\n京 I-a\n", "去 [北 京](a)", None),
        ("1\t去\tO\n2\t\tO\n3\t京\tS-a\n", "去 [京](a)", None),
        ("to\tO\tO\nBo\tB-a\tO\nLi\tI-a\tB-b\n", "to [Bo Li](a)", None),
    ],
)
def test_ambiguous_columns_get_the_expected_roles(text, markup, intent):
    assert list(read(write_files({"a": text}))) == [parse_utterance(markup, intent)]


def test_an_index_range_does_not_make_the_first_column_the_tokens():
    assert [u.text for u in read(write_files({"a": "1 to O\n2 Bo O\n\n1-2 hi O\n"}))] == [
        "to Bo",
        "hi",
    ]


def test_mixed_line_ends_still_separate_new_utterances():
    write(read(write_files({"a": "to O\nBo O\r"})) + [parse_utterance("hi")], "b")
    assert [u.text for u in read("b")] == ["to Bo", "hi"]


def test_spaces_inside_json_strings_are_trimmed():
    line = '{"tokens": [" to", "rome "], "tags": ["O ", "B-city"], "intent": " fly "}'
    assert list(read(write_files({"a.jsonl": line}))) == [parse_utterance("to [rome](city)", "fly")]


def test_rewriting_a_directory_leaves_no_stale_labels():
    write([parse_utterance("hi", "greet")], "d", "seq")
    write([parse_utterance("hi")], "d", "seq")
    assert read_files() == {"d/seq.in": "hi\n", "d/seq.out": "O\n"}


def test_a_token_with_a_space_is_split_only_where_it_must_be():
    spaced = [Utterance(["new york"], ["B-city"])]
    write(read(write_files({"in.conll": "hi O\n"})) + spaced, "out.conll")
    assert list(read("out.conll"))[1:] == spaced
    write(spaced, "out", "seq")
    assert list(read("out")) == [parse_utterance("[new york](city)")]


@pytest.mark.parametrize("failing_method", ["chmod", "replace"])
@pytest.mark.parametrize(("files", "format"), [({"d.conll": CONLL}, "conll"), (SEQ, "seq")])
def test_a_failed_write_changes_nothing(files, format, failing_method, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    output = write_files(files)
    monkeypatch.setattr(Path, failing_method, raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        write([parse_utterance("hi", "greet")], output, format, force=True)
    assert read_files() == files


def test_the_demo_splits_share_labels_but_no_utterance():
    train, test = read("demo:train"), read("demo:test")
    assert (len(train), len(test)) == (150, 150)
    assert len({u.text for u in train + test}) == 300
    assert {tag for u in test for tag in u.tags if tag[0] == "B"} <= {
        tag for u in train for tag in u.tags
    }
