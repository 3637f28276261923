"""An ablation: `paper` without diverse-oriented regularization."""

from ml_collections import ConfigDict

from c2c_jax.configs import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    config.train.dor_weight = 0.0
    return config
