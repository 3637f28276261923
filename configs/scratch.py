"""No pretraining and no download, for any language: a random two-layer GPT-2."""

from ml_collections import ConfigDict

from c2c_jax.configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.model.backbone = None
    config.model.adapter_rank = None
    config.model.dropout = 0.1
    config.invent.model = None
    config.train.epochs = 8
    config.train.max_updates = 3000
    config.train.learning_rate = 1e-3
    config.tagger.encoder = None
    return config
