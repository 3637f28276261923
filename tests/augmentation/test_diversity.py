import pytest
from corpus_helpers import parse_template

from c2c_jax.augmentation.diversity import Diversity, measure_diversity


def test_figures_worked_by_hand():
    training = [parse_template("fly to <city>", "fly")]
    outputs = map(
        parse_template, ("Fly to <city>", "go to <city>", "go to <city>", "i go off to <city> now")
    )
    expected = Diversity(3 / 4, 3 / 4, (0 + 1 + 1 + 4) / 4, (1 + 0 + 0 + 3) / 4)
    assert measure_diversity(list(outputs), training) == pytest.approx(expected)


def test_one_output_and_none():
    assert measure_diversity([parse_template("a")], [parse_template("b")]) == (1, 1, 1, 0)
    assert measure_diversity([], [parse_template("b")]) == (0, 0, 0, 0)
