"""Small files as tools and people save them. `cases/cases.json` has the expected utterances."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from c2c_jax import Utterance, read, write
from c2c_jax.formats import deserialize_corpus, serialize_corpus

pytestmark = pytest.mark.usefixtures("in_empty_directory")

DIRECTORY = Path(__file__).parent / "cases"
CASES = {case["file"]: case for case in json.loads((DIRECTORY / "cases.json").read_bytes())}


def list_labels(corpus):
    return [
        [u.intent, [[slot, " ".join(tokens)] for slot, tokens in u.chunks() if slot]]
        for u in corpus
    ]


@pytest.mark.parametrize("name", CASES)
def test_read_gives_the_expected_utterances(name, caplog):
    assert list_labels(read(DIRECTORY / name)) == CASES[name]["utterances"]
    skipped_lines = re.findall(rf"Skipped .*{re.escape(name)}:\d+: ", caplog.text)
    assert len(skipped_lines) == (CASES[name]["outcome"] == "skip_rows")


@pytest.mark.parametrize("name", CASES)
def test_a_stored_corpus_is_written_back_with_new_utterances(name):
    corpus = deserialize_corpus(serialize_corpus(read(DIRECTORY / name)))
    new = [Utterance(("Zoé", *u.tokens), ("O", *u.tags), u.intent) for u in corpus]
    write(corpus + new, name)
    written = read(name)
    assert sorted(map(repr, list_labels(written))) == sorted(map(repr, list_labels(corpus + new)))
    assert set(written) == {*corpus, *new}
    assert written.format.describe() == corpus.format.describe()
    assert [row.reason for row in written.document.skipped_rows] == [
        row.reason for row in corpus.document.skipped_rows
    ]
    write(replace(corpus, utterances=tuple(new)), name)
    assert list(read(name)) == new


@pytest.mark.parametrize("name", CASES)
def test_an_unchanged_corpus_is_written_back_byte_for_byte(name):
    write(read(DIRECTORY / name), name)
    assert Path(name).read_bytes() == (DIRECTORY / name).read_bytes()
