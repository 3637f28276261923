"""For tests: `scratch`, reduced to run in a few seconds."""

from ml_collections import ConfigDict

from c2c_jax.configs import scratch


def get_config() -> ConfigDict:
    config = scratch.get_config()
    config.model.scratch_layers = 1
    config.model.scratch_heads = 2
    config.model.scratch_head_width = 16
    config.model.dropout = 0.0
    config.train.epochs = 20
    config.train.max_updates = 300
    config.train.learning_rate = 1e-2
    config.generate.fills = 3
    config.tagger.vector_width = 16
    config.tagger.width = 16
    config.tagger.layers = 1
    config.tagger.dropout = 0.1
    config.tagger.updates = 120
    config.tagger.learning_rate = 0.02
    config.tagger.dev_checks = 3
    config.evaluate.seeds = 2
    return config
