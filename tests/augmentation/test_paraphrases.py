import numpy as np
import pytest
from corpus_helpers import embed_angles, parse_utterance
from language_model import ENCODER, save_language_model

import c2c_jax
from c2c_jax.augmentation.models import Models
from c2c_jax.augmentation.paraphrases import labeling
from c2c_jax.augmentation.paraphrases.labeling import measure_typicality


def test_typicality_is_the_rank_among_held_out_originals():
    originals = [parse_utterance(str(a), "low") for a in (0, 10, 20)]
    originals += [parse_utterance(str(a), "high") for a in (70, 80, 90)]
    # 5 has a smaller margin than two of the six originals, and -7 a lower similarity than two.
    # 75 belongs to the other intent, 300 is far from both, and 40 is on the boundary.
    queries = [parse_utterance(str(angle), "low") for angle in (5, -7, 75, 300, 40)]
    scores = measure_typicality(queries, originals, embed_angles)
    assert scores.tolist() == [4 / 6, 4 / 6, 0, 0, 0]


def test_slotless_intents_get_their_best_paraphrases_which_are_stored(tmp_path, monkeypatch):
    demo = c2c_jax.read("demo:train")
    intents = list(dict.fromkeys(u.intent for u in demo))[:2]
    corpus = c2c_jax.Corpus.from_utterances(
        parse_utterance(
            " ".join(t for t, tag in zip(u.tokens, u.tags, strict=True) if tag == "O"), i
        )
        for i in intents
        for u in [u for u in demo if u.intent == i][:5]
    )

    def score_first_intent(queries, *_):
        return np.array([(u.intent == intents[0]) * min(len(u.text) / 8, 1) for u in queries])

    monkeypatch.setattr(labeling, "measure_typicality", score_first_intent)
    changes = {
        "invent.model": save_language_model(tmp_path / "model"),
        "invent.paraphrase_rounds": 1,
    }
    config = c2c_jax.load_config("tiny", changes | {"invent.encoder": ENCODER})
    paraphrases = Models.create(corpus, config, 0, tmp_path / "work", False).paraphrases
    scores = [u.extra["origin"]["score"] for u in paraphrases]
    assert {u.intent for u in paraphrases} == {intents[0]}
    assert len(scores) == 12
    assert scores == sorted(scores, reverse=True)

    monkeypatch.setattr(labeling, "measure_typicality", None)
    assert Models.create(corpus, config, 0, tmp_path / "work", False).paraphrases == paraphrases
    path = tmp_path / "work" / "wordings.json"
    path.write_text(path.read_text().replace(intents[0], "nonesuch"))
    with pytest.raises(c2c_jax.InputError, match=r"wordings.json: has unknown .* 'nonesuch'"):
        _ = Models.create(corpus, config, 0, tmp_path / "work", False).paraphrases
