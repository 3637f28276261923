from collections import Counter
from dataclasses import replace

import pytest
from corpus_helpers import embed_angles, parse_utterance

import c2c_jax
from c2c_jax import Corpus
from c2c_jax.augmentation import pseudo_labels
from c2c_jax.augmentation.pseudo_labels import Exclusion, generate_pseudo_labels
from c2c_jax.augmentation.stages import get_score
from c2c_jax.tagger.prediction import Prediction

TRAIN, TEST = c2c_jax.read("demo:train"), c2c_jax.read("demo:test")
CONFIG = c2c_jax.load_config("tiny", {"generate.generated_weight": 0})


def test_a_raw_log_gives_labelled_utterances_templates_and_values():
    lines = [f"{u.text.title()}?" for u in TEST]
    noise = [*lines[:20], TRAIN[0].text.upper(), "", " ?! ", "a\x00b", "word " * 5000]
    result = c2c_jax.augment(TRAIN, CONFIG, unlabelled=iter(lines + noise), count=600)
    for count, reason in ((21, Exclusion.DUPLICATE), (3, Exclusion.EMPTY), (1, Exclusion.TOO_LONG)):
        assert f"{count:>8} {reason}" in str(result.report)

    expected = {u.tokens: u for u in TEST}
    from_log = [u for u in result.new if u.extra["origin"]["wording"] == "unlabelled"]
    verbatim = sorted((u for u in from_log if u.tokens in expected), key=get_score)
    assert 50 < len(verbatim) < len(from_log) - 25
    is_correct = [u == expected[u.tokens] for u in verbatim]
    assert sum(is_correct[-25:]) > max(17, sum(is_correct[:25]))
    origins = [u.extra["origin"] for u in result.new if u not in from_log]
    assert "unlabelled" in {value["from"] for origin in origins for value in origin["new_values"]}


@pytest.mark.parametrize("function_name", ["augment", "evaluate"])
def test_a_path_is_not_read_as_texts(function_name):
    with pytest.raises(c2c_jax.InputError, match="iterable of texts, not 'log"):
        getattr(c2c_jax, function_name)(TRAIN, CONFIG, unlabelled="log.txt")


def test_a_log_with_nothing_usable_trains_no_tagger(monkeypatch):
    monkeypatch.delattr(pseudo_labels, "train_taggers")
    result = generate_pseudo_labels(TRAIN, [], ["", TRAIN[0], TRAIN[1].tokens], CONFIG)
    assert (result.utterances, result.rejections.total()) == ([], 3)


def test_the_sample_of_a_large_log_ignores_order_and_repetition(monkeypatch):
    monkeypatch.setattr(pseudo_labels, "_MAX_TEXT_COUNT", 20)
    lines = [f"order {index}" for index in range(1000)]
    sample, rejections = pseudo_labels._sample_texts(lines, TRAIN, 0)
    assert (len(sample), rejections) == (20, {Exclusion.NOT_SAMPLED: 980})
    assert pseudo_labels._sample_texts(lines[::-1] + lines[:1] * 5000, TRAIN, 0)[0] == sample
    assert pseudo_labels._sample_texts(lines, TRAIN, 1)[0] != sample


def test_the_topic_threshold_is_the_originals_own_similarity():
    texts = [parse_utterance(angle) for angle in ("5", "38", "45", "170")]
    for angles, expected in ((("0", "10", "20", "30"), 2), (("0", "0", "30", "30"), 3)):
        originals = list(map(parse_utterance, angles))
        is_on_topic = pseudo_labels._find_on_topic(texts, originals, embed_angles)
        assert is_on_topic.tolist() == [index < expected for index in range(4)]


def test_agreement_outweighs_one_confident_tagger():
    predictions = [
        Prediction("oslo", ("oslo",), (tag,), (confidence,))
        for tag, confidence in (("O", 0.9), ("B-city", 0.7), ("B-city", 0.8))
    ]
    labeled = pseudo_labels._vote_on_labels(predictions)
    assert (labeled.tags, get_score(labeled)) == (("B-city",), pytest.approx(0.5))


def test_no_intent_exceeds_its_share_of_the_originals():
    originals = Corpus.from_utterances([parse_utterance("hello", intent) for intent in "abbb"])
    labeled = [
        replace(parse_utterance(f"text {index}", intent), extra={"origin": {"score": index / 100}})
        for index, intent in enumerate("a" * 90 + "b" * 10)
    ]
    selected, rejections = pseudo_labels._select_confident(labeled, originals)
    assert Counter(u.intent for u in selected) == {"a": 25, "b": 10}
    assert min(u.extra["origin"]["score"] for u in selected) == pytest.approx(0.65)
    assert rejections == {Exclusion.UNCERTAIN: 50, Exclusion.OVER_QUOTA: 15}


def test_confident_texts_without_slots_do_not_displace_those_with_slots():
    scores = {"hello": 0.9, "hi": 0.8, "to [oslo](city)": 0.3, "to [a](city)": 0.2}
    labeled = [
        replace(parse_utterance(text), extra={"origin": {"score": score}})
        for text, score in scores.items()
    ]
    selected, _ = pseudo_labels._select_confident(labeled, Corpus.from_utterances(labeled))
    assert [utterance.text for utterance in selected] == ["hello", "to oslo"]
