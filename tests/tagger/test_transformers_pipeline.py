"""Runs an exported tagger in Transformers, where the `bench` extra is installed."""

import pytest
from tagger_examples import TRAIN

pytest.importorskip("torch")


def test_both_pipelines_give_the_taggers_predictions(encoder_tagger, tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    encoder_tagger.export(directory := str(tmp_path / "exported"))
    stock = transformers.pipeline("token-classification", directory, aggregation_strategy="simple")
    for prediction in encoder_tagger.predict(u.text.replace(" 's", "'s") for u in TRAIN):
        actual = [(s["start"], s["end"], s["entity_group"]) for s in stock(prediction.text)]
        assert actual == [span[:3] for span in prediction.spans]

    custom = transformers.pipeline("c2c-tagger", directory, trust_remote_code=True)
    texts = [" ", "york's  x@y.com, 10:30 \u200b", "call new leeds and ann " * 20, "org new to b"]
    for prediction in encoder_tagger.predict(texts):
        actual = custom(prediction.text)
        assert actual["intent"] == prediction.intent
        assert [tuple(s.values()) for s in actual["spans"]] == [s[:4] for s in prediction.spans]
