"""`default` for accelerators: a language model of five times the size, and more rounds of it."""

from ml_collections import ConfigDict

from c2c_jax.configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.invent.model = "HuggingFaceTB/SmolLM2-1.7B"
    config.invent.rounds = 10
    config.invent.paraphrase_rounds = 24
    return config
