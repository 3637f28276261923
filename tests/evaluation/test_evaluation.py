import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from corpus_helpers import parse_utterance, read_logged_steps

import c2c_jax
from c2c_jax import InputError, Tagger, Utterance
from c2c_jax.augmentation.workdir import Workdir
from c2c_jax.evaluation import data, protocol

TRAIN, TEST = c2c_jax.read("demo:train"), c2c_jax.read("demo:test")
HTML_UTTERANCE = Utterance(
    ["<script>alert(1)</script>", '"><img src=x>'], ["O", 'B-"><b>'], "</h3><iframe>"
)
# Real labelled utterances simulate an ideal augmenter.
NEW, SCORED = (
    [*TEST[:75], HTML_UTTERANCE],
    [*TEST[75:], TRAIN[0], replace(HTML_UTTERANCE, tokens=["a", "b"])],
)


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def result(workdir):
    augmented = [*TRAIN, *NEW, SCORED[0]]
    return c2c_jax.evaluate(
        TRAIN, "tiny", dev=SCORED[:9], test=SCORED, augmented=augmented, workdir=workdir
    )


def test_the_arms_are_matched_and_overlap_is_reported(result):
    assert [len(arm.new) for arm in result.arms.values()] == [0, len(NEW), len(NEW)]
    assert result.arms["c2c"].new == NEW
    assert (result.dropped_count, result.test_in_training) == (1, [TRAIN[0]])
    assert (
        result.arms["refill"].diversity.inter_ratio == 0 < result.arms["c2c"].diversity.inter_ratio
    )
    f1 = {name: arm.overall.f1 for name, arm in result.arms.items()}
    assert result.gains["c2c", "refill"].points == pytest.approx(f1["c2c"] - f1["refill"])
    spans = [slot for u in SCORED for slot, _ in u.chunks() if slot]
    assert all(s.spans == spans.count(slot) for slot, s in result.arms["c2c"].slots.items())


def test_taggers_and_curves_are_stored_and_every_arm_made_the_same_updates(result, workdir):
    for name, arm in result.arms.items():
        saved = Tagger.load(workdir / "evaluation" / f"{name}.safetensors")
        assert saved.tag(SCORED[1].tokens) == arm.tagger.tag(SCORED[1].tokens)
        steps = read_logged_steps(workdir / "evaluation" / "curves" / name / "seed-1")
        checks = [40, 80, 120]
        assert steps == {
            "loss": list(range(1, 121)),
            "dev_f1": checks,
            "dev_intent_accuracy": checks,
        }


def test_the_page_escapes_text_and_loads_no_resources(result):
    class PageParser(HTMLParser):
        def __init__(self):
            super().__init__()
            self.tags, self.attributes, self.texts = set(), set(), set()

        def handle_starttag(self, tag, attributes):
            self.tags.add(tag)
            self.attributes.update(dict(attributes))

        def handle_data(self, text):
            self.texts.add(text.strip())

    page = PageParser()
    page.feed(c2c_jax.render_page(result))
    assert page.tags.isdisjoint({"script", "img", "iframe", "link"})
    assert page.attributes.isdisjoint({"src", "href"})
    assert page.tags >= {"svg", "mark"}
    assert page.texts >= {
        *HTML_UTTERANCE.tokens,
        HTML_UTTERANCE.intent,
        HTML_UTTERANCE.tags[1][2:],
        result.verdict,
    }


def test_the_page_lists_the_lowest_scores_first(result):
    scores = [0.9, "high", 0.25, None, 1, 0.5]
    new = [replace(u, extra={"origin": {"score": s}}) for u, s in zip(NEW, scores, strict=False)]
    arms = {**result.arms, "c2c": replace(result.arms["c2c"], new=[*new, HTML_UTTERANCE])}
    page = c2c_jax.render_page(replace(result, arms=arms))
    assert re.findall(r"<b>([\d.]+)</b>", page) == ["0.25", "0.50", "0.90", "1.00"]
    assert "Lowest-scored" not in c2c_jax.render_page(result)


def test_intents_are_in_the_tables_the_json_and_the_page(result):
    predictions = result.arms["c2c"].tagger.tag_all([u.tokens for u in SCORED])
    correct_count = sum(p.intent == u.intent for p, u in zip(predictions, SCORED, strict=True))
    figures = json.loads(json.dumps(result.to_json()))
    arm, baseline = figures["arms"]["c2c"], figures["arms"]["baseline"]
    assert arm["intent_accuracy_by_seed"][0] == pytest.approx(100 * correct_count / len(SCORED))
    low, high = arm["intent_accuracy_interval"]
    assert 50 < low < arm["intent_accuracy"] == result.arms["c2c"].intent_accuracy < high
    gain = figures["intent_gains"]["c2c_over_baseline"]["points"]
    assert gain == pytest.approx(arm["intent_accuracy"] - baseline["intent_accuracy"])
    for text in (str(result), c2c_jax.render_page(result)):
        assert f"intent accuracy changed by {gain:+.1f}" in text
        assert f"{low:.1f} to {high:.1f}" in text
        assert "Weakest intents" in text
        assert "Commonest confusions" in text


@pytest.mark.parametrize(
    ("remove_labels", "scored_key", "null_key", "absent_text"),
    [
        (lambda u: replace(u, tags=["O"] * len(u.tags)), "intent_accuracy", "f1", "F1"),
        (lambda u: replace(u, intent=None), "f1", "intent_accuracy", "accuracy"),
    ],
    ids=["no slots", "no intents"],
)
def test_only_the_labels_that_exist_are_scored(remove_labels, scored_key, null_key, absent_text):
    training, new, test = (list(map(remove_labels, part)) for part in (TRAIN, TEST[:75], TEST[75:]))
    result = c2c_jax.evaluate(training, "tiny", test=test, augmented=new)
    arms = result.to_json()["arms"]
    assert list(arms) == ["baseline", "refill", "c2c"]
    assert all(arm[scored_key] > 20 and arm[null_key] is None for arm in arms.values())
    assert ("swapped values" in result.verdict) == (scored_key == "f1")
    assert absent_text not in str(result) + c2c_jax.render_page(result)


def capture_augment_call(monkeypatch, corpus, **options):
    def augment(training, _, **augment_options):
        raise InterruptedError(training, augment_options)

    monkeypatch.setattr(protocol, "augment", augment)
    with pytest.raises(InterruptedError) as error:
        c2c_jax.evaluate(corpus, "tiny", **options)
    return error.value.args


def test_held_out_text_never_reaches_the_generator(monkeypatch):
    corpus = TRAIN + [replace(u, tokens=[token.upper() for token in u.tokens]) for u in TRAIN]
    training, test = data.split_corpus(corpus, 0.3, seed=0)
    assert capture_augment_call(monkeypatch, corpus)[0] == training
    assert 80 < len(test) == 300 - len(training) < 100
    assert {u.text.lower() for u in test}.isdisjoint(u.text.lower() for u in training)
    assert {u.intent for u in test} == {u.intent for u in training}


def test_dev_and_test_texts_are_removed_from_unlabelled_and_candidates(monkeypatch):
    parts = {"dev": TEST[:50], "test": TEST[50:100], "intents": ["book_train"], "balance": True}
    lines = [f"{u.text.title()}!" for u in TEST]
    _, options = capture_augment_call(
        monkeypatch, TRAIN, **parts, unlabelled=lines, candidates=TEST
    )
    assert list(options["unlabelled"]) == lines[100:]
    assert options["candidates"].utterances == list(TEST[100:])
    assert (options["intents"], options["balance"]) == (["book_train"], True)


def test_merged_output_is_not_held_out_and_another_jobs_generator_is_not_reused(
    monkeypatch, tmp_path
):
    generated = [
        replace(u, extra={"origin": {"sources": [0], "wording": "original"}}) for u in TEST
    ]
    Workdir(tmp_path).open_for_training(TRAIN, c2c_jax.load_config("tiny"), 0)
    (tmp_path / "inventions.json").write_text("{}")
    training, options = capture_augment_call(monkeypatch, TRAIN + generated, workdir=tmp_path)
    assert list(training) == list(data.split_corpus(TRAIN, 0.3, seed=0)[0])
    assert options["workdir"] == tmp_path / "evaluation" / "generator"
    assert list(Workdir(tmp_path).load_corpus()) == list(TRAIN)


def test_swapping_returns_the_count_and_avoids_excluded_texts():
    originals = [parse_utterance("to [oslo](city)"), parse_utterance("from [rome](city)")]
    swapped = data.swap_values(originals, 99, 0, {parse_utterance("to rome").text_key})
    assert len(swapped) == 99
    assert {u.text for u in swapped} == {"to oslo", "from oslo", "from rome"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": TEST, "augmented": TRAIN + TEST}, "probably made from them"),
        ({"candidates": data.swap_values(TRAIN, 1000, 0)}, "candidates: .* made from them"),
        ({"test": TEST, "augmented": TRAIN}, "nothing but the training"),
        ({"test": TEST, "augmented": NEW, "count": 5}, "already been done"),
        ({"test": [parse_utterance("hello")]}, "nothing can be scored"),
        ({"test": [HTML_UTTERANCE]}, "none of the test set's slots"),
    ],
)
def test_an_invalid_comparison_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        c2c_jax.evaluate(TRAIN, "tiny", **options)
