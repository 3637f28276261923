import pytest

from c2c_jax.augmentation.slot_values.profanity import is_profane


@pytest.mark.parametrize("text", ["Holy Shit", "shitstorm blues", "The Bastards"])
def test_obscenity_is_found_in_any_case_and_inside_words(text):
    assert is_profane(text.split())


@pytest.mark.parametrize("text", ["Michelle", "panama canal", "classic titles"])
def test_ordinary_words_pass(text):
    assert not is_profane(text.split())
