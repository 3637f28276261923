import re
from pathlib import Path

import pytest

from c2c_jax import Config, InputError, load_config
from c2c_jax.config import list_recipes


def test_every_recipe_loads_and_round_trips_through_a_dict():
    assert list_recipes().keys() > {"default", "paper", "scratch", "tiny"}
    for name in list_recipes():
        assert Config.from_dict(load_config(name).to_dict()) == load_config(name)


def test_overrides_are_parsed_by_the_type_of_the_field():
    changes = {"train.learning_rate": "1e-3", "model.slot_cues": "False", "train.epochs": 7}
    changes |= {"generate.beam_width": "4", "train.max_updates": "None"}
    config = load_config("default", changes)
    assert (config.train.learning_rate, config.train.epochs) == (1e-3, 7)
    assert (config.generate.beam_width, config.train.max_updates) == (4, None)
    assert config.model.slot_cues is False


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train.epoch": 3}, "the closest is config.train.epochs"),
        ({"train.epochs": "2.5"}, "must be an integer of at least 1"),
        ({"train.epochs": None}, "must be an integer"),
        ({"train.learning_rate": "nan"}, "must be a number"),
        ({"model.dropout": 1}, "from 0 to"),
        ({"model.slot_cues": "maybe"}, "must be true or false"),
        ({"pairing.scope": "all"}, "must be frame or intent"),
        ({"model.backbone": None}, "adapter_rank None"),
    ],
)
def test_a_bad_override_is_an_error(changes, message):
    with pytest.raises(InputError, match=message):
        load_config("default", changes)


def test_a_recipe_is_loaded_from_a_python_file(tmp_path):
    recipe = tmp_path / "mine.py"
    source = """
from c2c_jax.configs import tiny

def get_config():
    c = tiny.get_config()
    {}
    return c
"""
    recipe.write_text(source.format("c.train.epochs = 2"))
    assert load_config(recipe) == load_config("tiny", {"train.epochs": 2})
    recipe.write_text(source.format("c.train.epoch = 2"))
    with pytest.raises(InputError, match=r"mine\.py: .*epoch"):
        load_config(recipe)


def test_every_field_is_documented():
    manual = (Path(__file__).parents[1] / "docs" / "configuration.md").read_text()
    fields = {f"{part}.{name}" for part, names in load_config().to_dict().items() for name in names}
    assert set(re.findall(r"^\| `(\w+\.\w+)`", manual, re.MULTILINE)) == fields
