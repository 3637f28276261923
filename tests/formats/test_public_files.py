"""The counts are those that the sources publish, or that the files show."""

import pytest

from c2c_jax import read
from c2c_jax.formats import render_output

COUNTS = {
    "atis/atis515_train": 515,
    "atis/test.json": 893,
    "snips/dev": 700,
    "hwu64/test.json": 1076,
    "xsid/de.valid.conll": 300,
    "xsid/zh.test.conll": 500,
    "formats/doccano/intent.jsonl": 2,
    "formats/doccano/offsets.jsonl": 1,
    "formats/doccano/overlapping.jsonl": 1,
    "formats/doccano/spans.jsonl": 3,
    "formats/rasa-financial/nlu.yml": 578,
    "formats/rasa-helpdesk/nlu.yml": 452,
    "formats/rasa-roles/nlu.yml": 29,
    "formats/slurp/devel.jsonl": 200,
    "formats/snips-benchmark/train_GetWeather.json": 300,
    "formats/snips-nlu/flights_dataset.json": 8,
    "formats/spacy/train.json": 8,
    "formats/wnut17/emerging.dev.conll": 1009,
}


@pytest.mark.parametrize("name", COUNTS)
def test_a_public_file_is_read_whole_and_written_back_unchanged(name, public_data, tmp_path):
    path = public_data / name
    corpus = read(path)
    assert len(corpus) == COUNTS[name]
    content = render_output(corpus, tmp_path / path.name)
    for file, text in content.items() if path.is_dir() else [("", content)]:
        assert text.encode() == (path / file).read_bytes()
