"""An ablation: `paper` with random clusters and targets, of the same sizes."""

from ml_collections import ConfigDict

from c2c_jax.configs import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    config.pairing.shuffled = True
    return config
