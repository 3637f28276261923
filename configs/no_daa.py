"""An ablation: `paper` without duplication-aware attention."""

from ml_collections import ConfigDict

from c2c_jax.configs import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    config.model.daa_weight = 0.0
    return config
