"""The quick recipe: adapters on a frozen backbone, the corpus's own words, and every frame."""

from ml_collections import ConfigDict

from c2c_jax.configs import paper


def get_config() -> ConfigDict:
    config = paper.get_config()

    config.pairing.scope = "intent"
    config.pairing.max_source_size = 4
    config.pairing.ranks = 6
    config.pairing.min_distance = 1

    config.model.backbone = "distilbert/distilgpt2"
    config.model.vocabulary = "words"
    config.model.max_tokens = 100
    config.model.adapter_rank = 8
    config.model.slot_cues = True
    config.model.dropout = 0.0

    config.train.folds = 1
    config.train.epochs = 3
    config.train.max_updates = 300
    config.train.learning_rate = 2e-3
    config.train.warmup = 0.05
    config.train.dor_weight = 0.1
    config.train.shapes = 3

    config.invent.model = "HuggingFaceTB/SmolLM2-360M"
    config.invent.paraphrase_rounds = 6

    config.generate.min_p = 0.1
    config.generate.length_slack = 4
    config.generate.drop_share = 0.4
    config.generate.new_trigram_cost = 0.15
    config.generate.fills = 20
    config.generate.check_rules = True
    config.generate.max_count = 3000
    config.generate.generated_weight = 0.25
    config.generate.max_shortfall = 0.05
    config.generate.slot_types = "all"
    config.generate.share_values = True
    config.generate.invented_weight = 1.0
    config.generate.synonym_chance = 0.5
    config.generate.keep_closed_in_place = True

    config.tagger.encoder = "auto"
    config.evaluate.seeds = 3
    return config
