"""Seeded properties that hold for every format."""

import random
from pathlib import Path

import pytest
from file_helpers import write_files

from c2c_jax import InputError, Utterance, read, write
from c2c_jax.formats import FORMATS, deserialize_corpus, serialize_corpus

pytestmark = pytest.mark.usefixtures("in_empty_directory")

WORDS = [*"#=+-@\"'\\,;:(){}|>&*?雨🙂", "O", "intent", "yes", "007", "é", "it's", "Straße", "مرحبا"]
SLOTS = [None, None, "a.b/c-d", "ü", "B"]
INTENTS = ["a#b", "faq/x", "no", "x y", "=1", "雨: 2"]


def make_random_corpus(rng, size=150):
    def make_chunks():
        slots = rng.choices(SLOTS, k=rng.randint(1, 5))
        return [(slot, rng.choices(WORDS, k=rng.randint(1, 2))) for slot in slots]

    intents = sorted(rng.choices(INTENTS, k=size))
    return [Utterance.from_chunks(make_chunks(), intent) for intent in intents]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("format", FORMATS)
def test_write_then_read_is_the_identity(format, seed):
    corpus = make_random_corpus(random.Random(seed))
    if format in ("pairs", "dialogflow"):
        corpus = [Utterance(u.tokens, u.tags) for u in corpus]
    write(corpus[:75], "half", format)
    write(read("half") + corpus[75:], "whole")
    written = read("whole")
    assert (written.format.name, list(written)) == (format, corpus)
    assert deserialize_corpus(serialize_corpus(written)) == written


@pytest.mark.parametrize("suffix", ["", ".conll", ".csv", ".tsv", ".json", ".jsonl", ".yml"])
def test_random_text_is_read_or_raises_input_error(suffix):
    rng = random.Random(suffix)
    pieces = [*'[]{}":,\n\n\t  -#|\x00', "nlu:", "text", "tags", "intent", '"tokens"', "O", "B-a"]
    for _ in range(200):
        name = write_files({f"a{suffix}": "".join(rng.choices(pieces, k=rng.randint(0, 12)))})
        try:
            assert len(read(name)) > 0
        except InputError as error:
            assert str(error).startswith(name)


def test_new_utterances_are_stored_with_their_extra_keys():
    corpus = read("demo:train")[3:5] + [Utterance(["hi"], ["O"], extra={"origin": {"fold": 1}})]
    write(corpus, "a.jsonl")
    write(deserialize_corpus(serialize_corpus(corpus)), "b.jsonl")
    assert Path("a.jsonl").read_text() == Path("b.jsonl").read_text()
    assert read("b.jsonl")[2].extra == {"origin": {"fold": 1}}


def test_a_corpus_stored_in_format_1_stays_readable():
    corpus = deserialize_corpus(
        '{"utterances": [{"tokens": ["hi!"], "tags": ["O"], "intent": "a", "row": 0}], '
        '"source": "/gone/x.csv", "format": "csv", "input": '
        '{"name": "x.csv", "format": "csv", "partition": null, '
        '"files": {"x.csv": "text;intent\\nhi!;a\\n"}}}'
    )
    assert corpus[0].tokens == ("hi!",)
    write(corpus + [Utterance(["yo"], ["O"], "a")], "y.csv")
    assert Path("y.csv").read_text() == "text;intent\nhi!;a\nyo;a\n"
    with pytest.raises(ValueError, match="not a stored corpus"):
        deserialize_corpus("{}")
