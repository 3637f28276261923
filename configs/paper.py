"""C2C-GenDA as published, with the faults of its release mended. Every field starts here."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def get_config() -> ConfigDict:
    sections = {
        "pairing": {
            "scope": "frame",
            "source_size": placeholder(int),
            "max_source_size": 16,
            "ranks": 10,
            "min_distance": 4,
            "shuffled": False,
        },
        "model": {
            "backbone": "openai-community/gpt2",
            "scratch_layers": 2,
            "scratch_heads": 4,
            "scratch_head_width": 64,
            "vocabulary": "subwords",
            "max_tokens": 40,
            "adapter_rank": placeholder(int),
            "slot_cues": False,
            "dropout": 0.1,
            "daa_weight": 0.01,
        },
        "train": {
            "folds": 5,
            "epochs": 10,
            "max_updates": placeholder(int),
            "batch_size": 1,
            "learning_rate": 6.25e-5,
            "warmup": 0.0,
            "weight_decay": 0.01,
            "clip_norm": 1.0,
            "dor_weight": 1.0,
            "shapes": 4,
        },
        "invent": {
            "model": placeholder(str),
            "rounds": 5,
            "min_p": 0.05,
            "synonyms": False,
        },
        "generate": {
            "beam_width": placeholder(int),
            "length_penalty": 1.0,
            "temperature": 1.0,
            "min_p": 0.0,
            "length_slack": placeholder(int),
            "drop_share": 0.3,
            "new_trigram_cost": 0.0,
            "rounds": 1,
            "new_frames": False,
            "batch_size": placeholder(int),
            "fills": 2,
            "max_count": 100_000,
            "generated_weight": 1.0,
            "rarity_boost": 0.0,
            "share_values": False,
            "keep_closed_in_place": False,
            "invented_weight": 0.0,
            "synonym_chance": 0.0,
        },
        "tagger": {
            "vectors": placeholder(str),
            "vector_width": 300,
            "keep_unseen": False,
            "width": 128,
            "layers": 2,
            "dropout": 0.5,
            "updates": 600,
            "min_epochs": 5.0,
            "batch_size": 32,
            "learning_rate": 0.005,
            "clip_norm": 5.0,
            "dev_checks": 8,
        },
        "evaluate": {
            "seeds": 5,
            "held_out_share": 0.3,
        },
        "devices": {
            "count": placeholder(int),
            "data": placeholder(int),
            "shard_weights": placeholder(bool),
            "folds_together": placeholder(int),
            "precision": placeholder(str),
            "snapshot_seconds": 30.0,
        },
    }
    return ConfigDict(sections).lock()
