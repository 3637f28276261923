"""Each dialect is detected, and new rows are written in it."""

import contextlib
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from corpus_helpers import parse_utterance
from file_helpers import read_files, write_files

from c2c_jax import InputError, read, write
from c2c_jax.formats import FORMATS, convert, deserialize_corpus, serialize_corpus

pytestmark = pytest.mark.usefixtures("in_empty_directory")

ORIGINALS = [("to [são paulo](city) !", "fly"), ("hi [Ann](name)", "greet")]
NEW = ("[Bo](name) [Al](name) to [la paz](city) !", "fly")

# The file's name, its format, and its text, with what must be added between « and ».
DIALECTS = {
    "tag first": (
        "a.txt",
        "conll",
        "O\tto\nB-city\tsão\nI-city\tpaulo\nO\t!\n\nO\thi\nB-name\tAnn«\n\n"
        "B-name\tBo\nB-name\tAl\nO\tto\nB-city\tla\nI-city\tpaz\nO\t!\n\n»",
    ),
    "IOB1 after phrase tags": (
        "a.train",
        "conll",
        "-DOCSTART- -X- -X- O\n\nto TO B-PP O\nsão NN B-NP I-city\npaulo NNP I-NP I-city\n"
        "! . O O\n\nhi UH O O\nAnn NNP B-NP I-name\n\n«Bo _ _ I-name\nAl _ _ B-name\nto _ _ O\n"
        "la _ _ I-city\npaz _ _ I-city\n! _ _ O\n\n»",
    ),
    "BIOES with the intent last": (
        "a",
        "conll",
        "to O\nsão B-city\npaulo E-city\n! O\nfly\n\nhi O\nAnn S-name\ngreet\n«\n"
        "Bo S-name\nAl S-name\nto O\nla B-city\npaz E-city\n! O\nfly\n\n»",
    ),
    "lower-case BILOU under a header": (
        "a.tsv",
        "conll",
        "token\ttag\tintent\nto\to\tfly\nsão\tb-city\tfly\npaulo\tl-city\tfly\n!\to\tfly\n\n"
        "hi\to\tgreet\nAnn\tu-name\tgreet\n\n«Bo\tu-name\tfly\nAl\tu-name\tfly\nto\to\tfly\n"
        "la\tb-city\tfly\npaz\tl-city\tfly\n!\to\tfly\n\n»",
    ),
    "numbered with comments": (
        "a.conll",
        "conll",
        "# id: 7\n# gloss: a\n# text: to são paulo!\n# intent: fly\n1\tto\tfly\tO\n"
        "2\tsão\tfly\tB-city\n3\tpaulo\tfly\tI-city\n4\t!\tfly\tO\n\n"
        "# id: 8\n# gloss: b\n# text: hi Ann\n# intent: greet\n1\thi\tgreet\tO\n"
        "2\tAnn\tgreet\tB-name\n\n«# id: 9\n# text: Bo Al to la paz!\n# intent: fly\n"
        "1\tBo\tfly\tB-name\n2\tAl\tfly\tB-name\n3\tto\tfly\tO\n4\tla\tfly\tB-city\n"
        "5\tpaz\tfly\tI-city\n6\t!\tfly\tO\n\n»",
    ),
    "rasa": (
        "a.yml",
        "rasa",
        "# Mine\nnlu:\n  - intent: fly  # why\n    examples: |\n       - to [são paulo](city)!\n"
        "«       - [Bo](name) [Al](name) to [la paz](city)!\n»\n  # Next\n  - regex: zip\n"
        "    examples: |\n      - \\d{5}\n  - intent: greet\n    examples: |\n"
        "      - hi [Ann](name)\nresponses:\n  utter_hi: [{text: Hi}]\n",
    ),
    "rasa with metadata": (
        "a.yaml",
        "rasa",
        "nlu:\n- intent: fly\n  examples:\n  - text: |\n      to [são paulo](city)!\n"
        "    metadata:\n      mood: [calm]\n«  - text: |\n"
        "      [Bo](name) [Al](name) to [la paz](city)!\n»  metadata: {team: a}\n"
        "- intent: greet\n  examples:\n  - text: hi [Ann](name)",
    ),
    "rasa in quotes": (
        "a.yml",
        "rasa",
        'nlu:\n- intent: fly\n  examples: "- to [são paulo](city)!"\n- intent: greet\n'
        "  examples: |\n    - hi [Ann](name)«\n- intent: fly\n  examples: |\n"
        "    - [Bo](name) [Al](name) to [la paz](city)!\n»",
    ),
    "rasa-json": (
        "a.json",
        "rasa-json",
        '{"rasa_nlu_data": {"common_examples": [\n {"text": "to são paulo!", "intent": "fly", '
        '"entities": [{"start": 3, "end": 12, "value": "são paulo", "entity": "city"}]},\n'
        ' {"text": "hi Ann", "intent": "greet", "entities": [{"start": 3, "end": 6, '
        '"entity": "name"}]}«,\n {"text": "Bo Al to la paz!", "intent": "fly", "entities": ['
        '{"start": 0, "end": 2, "value": "Bo", "entity": "name"}, '
        '{"start": 3, "end": 5, "value": "Al", "entity": "name"}, '
        '{"start": 9, "end": 15, "value": "la paz", "entity": "city"}]}»\n], "mine": 1.50}}',
    ),
    "snips": (
        "a.json",
        "snips",
        '{"fly":[{"data":[{"text":"to"},{"text":" são paulo","entity":"city"},{"text":"!"}]}«,'
        '{"data":[{"text":"Bo","entity":"name"},{"text":" "},{"text":"Al","entity":"name"},'
        '{"text":" to "},{"text":"la paz","entity":"city"},{"text":"!"}]}»],'
        '"greet":[{"data":[{"text":"hi "},{"text":"Ann","entity":"name"}]}]}',
    ),
    "snips-nlu": (
        "a.json",
        "snips-nlu",
        '{"intents":{"fly":{"utterances":[{"data":[{"text":"to "},{"text":"são paulo",'
        '"entity":"place","slot_name":"city"},{"text":"!"}]}«,{"data":[{"text":"Bo","entity":"who",'
        '"slot_name":"name"},{"text":" "},{"text":"Al","entity":"who","slot_name":"name"},'
        '{"text":" to "},{"text":"la paz","entity":"place","slot_name":"city"},{"text":"!"}]}»]},'
        '"greet":{"utterances":[{"data":[{"text":"hi "},{"text":"Ann","entity":"who",'
        '"slot_name":"name"}]}]}},"language":"pt"}',
    ),
    "integer tags with their names": (
        "a.json",
        "json",
        '{"names": ["O", "B-city", "I-city", "B-name"], "data": [{"id": "4", "words": ["to", '
        '"s\\u00e3o", "paulo", "!"], "labels": [0, 1, 2, 0]}, {"id": "2", "words": ["hi", "Ann"], '
        '"labels": [0, 3]}«, {"id": "5", "words": ["Bo", "Al", "to", "la", "paz", "!"], '
        '"labels": [3, 3, 0, 1, 2, 0]}»]}',
    ),
    "pairs": (
        "a.json",
        "pairs",
        '[[["to", "são", "paulo", "!"], ["O", "B-city", "I-city", "O"]], [["hi", "Ann"], '
        '["O", "B-name"]]«, [["Bo", "Al", "to", "la", "paz", "!"], '
        '["B-name", "B-name", "O", "B-city", "I-city", "O"]]»]',
    ),
    "doccano": (
        "a.jsonl",
        "doccano",
        '{"text": "to são paulo!", "label": [[3, 12, "city"]], "cats": ["fly"]}\n'
        '{"text": "hi Ann", "label": [["2", 6.0, "name"]], "cats": ["greet"]}\n'
        '«{"text": "Bo Al to la paz!", "label": [[0, 2, "name"], [3, 5, "name"], '
        '[9, 15, "city"]], "cats": ["fly"]}\n»',
    ),
    "spacy": (
        "a.json",
        "spacy",
        '[\n\t["to são paulo!", {"entities": [[3, 12, "city"]], "cats": {"fly": 1, "greet": 0}}],\n'
        '\t["hi Ann", {"entities": [[3, 6, "name"]], "cats": {"fly": 0, "greet": 1}}]«,\n'
        '\t["Bo Al to la paz!", {"entities": [[0, 2, "name"], [3, 5, "name"], [9, 15, "city"]], '
        '"cats": {"fly": 1.0, "greet": 0.0}}]»\n]\n',
    ),
    "prodigy": (
        "a.jsonl",
        "prodigy",
        '{"text":"to são paulo!","spans":[{"start":3,"end":12,"label":"city"}],"answer":"accept"}\n'
        '{"text":"no","spans":[{"start":0,"end":9,"label":"city"}],"answer":"reject"}\n'
        '{"text":"hi Ann","spans":[{"start":3,"end":6,"label":"name"}],"answer":"accept"}\n'
        '«{"text":"Bo Al to la paz!","spans":[{"start":0,"end":2,"label":"name"},{"start":3,'
        '"end":5,"label":"name"},{"start":9,"end":15,"label":"city"}],"answer":"accept"}\n»',
    ),
    "massive": (
        "a.jsonl",
        "massive",
        '{"id": "1", "partition": "train", "intent": "fly", "utt": "to são paulo!", '
        '"annot_utt": "to [city : são paulo]!"}\n{"id": "2", "partition": "train", '
        '"intent": "greet", "utt": "hi Ann", "annot_utt": "hi [name : Ann]"}\n{"id": "3", '
        '"partition": "test", "intent": "fly", "utt": "x", "annot_utt": "x"}\n«{"id": "4", '
        '"partition": "train", "intent": "fly", "utt": "Bo Al to la paz !", '
        '"annot_utt": "[name : Bo] [name : Al] to [city : la paz] !"}\n»',
    ),
    "semicolons under a title": (
        "a.csv",
        "csv",
        'Our phrases;;\n;;\nIntent;Notes; Utterance\nfly;"a;\nb";to [são paulo](city)!\n;;\n'
        "greet;;hi [Ann](name)\n«fly;;[Bo](name) [Al](name) to [la paz](city)!\n»",
    ),
    "tags beside the text": (
        "a.tsv",
        "tsv",
        'id\tutterance\tslot_labels\tintent\tnote\n1\tto são paulo !\tO B-city I-city O\tfly\t"a\n'
        "2\thi Ann\tO B-name\tgreet\t«\n"
        "3\tBo Al to la paz !\tB-name B-name O B-city I-city O\tfly\t\n»",
    ),
    "lists saved by pandas": (
        "a.csv",
        "csv",
        ",tokens,tags\n0,\"['to', 'são', 'paulo', '!']\",\"['O', 'B-city', 'I-city', 'O']\"\n"
        "1,\"['hi', 'Ann']\",\"['O', 'B-name']\"\n«2,\"['Bo', 'Al', 'to', 'la', 'paz', '!']\","
        "\"['B-name', 'B-name', 'O', 'B-city', 'I-city', 'O']\"\n»",
    ),
}
VARIANTS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n \n" + text + "\n\n",
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}


def remove_additions(text):
    return re.sub("«.*?»", "", text, flags=re.DOTALL)


def make_utterances(text, *examples):
    return [
        parse_utterance(markup, intent if "fly" in text else None) for markup, intent in examples
    ]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_read_detects_the_dialect(dialect, variant):
    name, format, text = DIALECTS[dialect]
    corpus = read(write_files({name: VARIANTS[variant](remove_additions(text))}))
    assert (corpus.format.name, list(corpus)) == (format, make_utterances(text, *ORIGINALS))


@pytest.mark.parametrize("variant", ["clean", "windows"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_output_extends_the_input_after_it_is_deleted(dialect, variant):
    name, _, text = DIALECTS[dialect]
    corpus = read(write_files({name: VARIANTS[variant](remove_additions(text))}))
    new = [replace(u, extra={"origin": {"cluster": 1}}) for u in make_utterances(text, NEW)]
    Path(name).unlink()
    for originals in (corpus, deserialize_corpus(serialize_corpus(corpus))):
        write(originals + new, f"out-{name}")
        assert read_files() == {f"out-{name}": VARIANTS[variant](re.sub("[«»]", "", text))}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_new_examples_alone_keep_the_format(dialect):
    name, format, text = DIALECTS[dialect]
    new = make_utterances(text, NEW, ("hi [Bo](name)", "greet"))
    write(
        replace(read(write_files({name: remove_additions(text)})), utterances=tuple(new)),
        f"out-{name}",
    )
    written = read(f"out-{name}")
    assert (written.format.name, list(written)) == (format, new)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_convert_to_every_format(dialect):
    name, _, text = DIALECTS[dialect]
    corpus = read(write_files({name: remove_additions(text)}))
    for format in FORMATS:
        losses = convert(corpus, format, format)
        written = read(format)
        assert [u.chunks() for u in written] == [u.chunks() for u in corpus]
        same_intents = [u.intent for u in written] == [u.intent for u in corpus]
        assert same_intents != any(re.match("the (lack of an )?intent", loss) for loss in losses)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_mutated_file_is_read_or_raises_input_error(dialect):
    name, _, text = DIALECTS[dialect]
    rng = random.Random(dialect)
    marks = [*"[]{}\"'\\,;:#-&*|>\t\n\r\x00\x85 O雨", "\n\n", "B-", ""]
    values = ["null", "7", "-1", "[]", "{}", "[[1]]", '""', '" "', '"\\ud800"', '"a]"', "true"]
    parts, rejected_count = re.findall(r'"[^"\n]*"|\w+|.', remove_additions(text), re.DOTALL), 0
    words = [index for index, part in enumerate(parts) if len(part) > 1 or part.isdigit()]
    for _ in range(60):
        mutated = list(parts)
        if rng.random() < 0.5:
            mutated[rng.choice(words)] = rng.choice([*values, parts[rng.choice(words)]])
        else:
            position = rng.randrange(len(parts))
            mutated[position : position + rng.choice([0, 1, 3])] = [rng.choice(marks)]
        try:
            corpus = read(write_files({name: "".join(mutated)}))
        except InputError as error:
            assert str(error).startswith(name)
            rejected_count += 1
            continue
        with contextlib.suppress(InputError):
            write(corpus + corpus[:1], f"out-{name}")
            assert len(read(f"out-{name}", corpus.format.name)) == len(corpus) + 1
    assert 0 < rejected_count < 60
