from types import SimpleNamespace

import numpy as np
from corpus_helpers import parse_utterance

import c2c_jax
from c2c_jax.augmentation.llm import label_filter
from c2c_jax.augmentation.llm.candidates import Reason
from c2c_jax.augmentation.llm.reading import validate_candidates
from c2c_jax.tagger.model import Labels, TextScores


class ConstantTagger:
    """Gives every token and every text the same probabilities."""

    weights = None
    labels = Labels(("O", "B-city"), ("book", "greet"))

    @property
    def model(self):
        return self

    def make_scorer(self, *_):
        return lambda texts: TextScores(
            np.log([[0.8, 0.2]] * sum(map(len, texts))), np.log([[0.9, 0.1]] * len(texts))
        )


def test_score_is_the_lowest_ratio_under_a_tagger_of_the_other_fold(monkeypatch):
    corpus, training_sets = [parse_utterance("fly to [rome](city)", "book")], []

    def train_taggers(utterances, *_, **__):
        training_sets.append(utterances)
        return SimpleNamespace(taggers=[ConstantTagger()])

    monkeypatch.setattr("c2c_jax.tagger.training.train_taggers", train_taggers)
    new = [
        parse_utterance("any seats", "book"),
        parse_utterance("to [oslo](city) now", "book"),
        parse_utterance("hello [bern](city)", "greet"),
        parse_utterance("on [monday](unseen)", "book"),
    ]
    scores = label_filter.score_labels(new, corpus, c2c_jax.load_config("tiny"), 0, False)
    np.testing.assert_allclose(scores, [1, 1 / 4, 1 / 9, 1])
    assert training_sets == [corpus + new[1::2], corpus + new[::2]]


def test_only_strong_disagreements_are_rejected(monkeypatch):
    corpus = [parse_utterance("fly to [rome](city)")]
    new = [parse_utterance("go to [oslo](city)"), parse_utterance("go [to bern](city)")]
    candidates = validate_candidates(new, corpus)
    monkeypatch.setattr(label_filter, "score_labels", lambda *_: np.array([0.05, 0.0001]))
    result = label_filter.filter_labels(candidates, corpus, c2c_jax.load_config())
    assert [(u, u.extra["origin"]["score"]) for u in result.utterances] == [(new[0], 0.05)]
    assert result.rejected == [(2, "go [to bern](city)", Reason.IMPROBABLE_LABELS)]
    assert label_filter.filter_labels(candidates, corpus, c2c_jax.load_config("tiny")) is candidates
