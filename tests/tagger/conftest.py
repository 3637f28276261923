import pytest
from tagger_examples import ENCODER_CONFIG, TRAIN

import c2c_jax


@pytest.fixture(scope="session")
def encoder_tagger():
    return c2c_jax.train_tagger(TRAIN, ENCODER_CONFIG)
