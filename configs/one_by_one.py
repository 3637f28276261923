"""An ablation: `paper` with one source and one target at a time."""

from ml_collections import ConfigDict

from c2c_jax.configs import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    config.pairing.source_size = 1
    config.pairing.max_source_size = 1
    config.pairing.ranks = 1
    # About as many updates and outputs as `paper` has.
    config.train.batch_size = 4
    config.generate.rounds = 3
    config.generate.batch_size = 60
    return config
