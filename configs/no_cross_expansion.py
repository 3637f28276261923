"""An ablation: `paper` with one model, which generates from the clusters it trained on."""

from ml_collections import ConfigDict

from c2c_jax.configs import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    config.train.folds = 1
    return config
