import csv
import random

import pytest

from c2c_jax import read
from c2c_jax.augmentation.slot_types import infer_slot_types, split_supplied_values
from c2c_jax.augmentation.slot_values.pools import find_pools


@pytest.fixture
def make_corpus(tmp_path):
    """Reads utterances with inline markup, such as `to [Oslo](city)`."""

    def read_markup(texts):
        path = tmp_path / "corpus.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("utterance", "intent"), *((t, "ask") for t in texts)])
        return read(path)

    return read_markup


@pytest.fixture
def infer_types():
    """Returns a corpus's types by slot."""

    def infer_types_by_slot(corpus, values=None, **options):
        _, overrides = split_supplied_values(corpus, values or {})
        types = infer_slot_types(corpus, find_pools(corpus), overrides, **options)
        return {role.slot: types[pool] for pool in types for role in pool.roles}

    return infer_types_by_slot


@pytest.fixture
def generate_texts(make_corpus, infer_types):
    """Returns new values, with spaces between tokens, for a slot with the given values."""

    def generate_for_slot(slot, values, context="show me _", override=None, others=()):
        corpus = make_corpus([*(context.replace("_", f"[{v}]({slot})") for v in values), *others])
        slot_type = infer_types(corpus, override and {slot: override})[slot]
        return [" ".join(value) for value in slot_type.generate(100, random.Random(0))]

    return generate_for_slot
