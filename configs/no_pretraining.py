"""An ablation: `paper` with a random two-layer GPT-2."""

from ml_collections import ConfigDict

from c2c_jax.configs import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    config.model.backbone = None
    config.model.vocabulary = "words"
    config.train.learning_rate = 1e-3
    return config
