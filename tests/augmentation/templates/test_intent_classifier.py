import math

import pytest

from c2c_jax.augmentation.templates.intent_classifier import NaiveBayesIntentClassifier
from c2c_jax.data.templates import Template

CLASSIFIER = NaiveBayesIntentClassifier(
    [
        Template(("play", "jazz"), "music"),
        Template(("play", "it"), "music"),
        Template(("book", "it"), "travel"),
    ]
)


def compute_log_probability(count, total):
    return math.log((count + 0.1) / (total + 0.1 * 4))


def test_a_new_template_is_scored_on_its_known_words():
    expected = compute_log_probability(2, 4) - compute_log_probability(0, 2)
    assert CLASSIFIER.compute_margin(Template(("play", "pop"), "music")) == pytest.approx(expected)


def test_a_training_template_is_left_out_of_the_counts():
    unseen = Template(("play",), "music")
    unseen_margin = CLASSIFIER.compute_margin(unseen)
    expected = compute_log_probability(1, 2) - compute_log_probability(0, 2)
    assert CLASSIFIER.compute_margin(Template(("play", "jazz"), "music")) == pytest.approx(expected)
    assert CLASSIFIER.compute_margin(unseen) == unseen_margin


def test_the_margin_is_zero_if_every_part_is_hidden():
    assert CLASSIFIER.compute_margin(Template(("play", "jazz"), "music"), hidden=["play"]) == 0
