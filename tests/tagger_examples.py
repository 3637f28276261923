"""A small corpus and a config that fine-tunes the reference encoder on it."""

from dataclasses import replace

from corpus_helpers import REFERENCE, parse_utterance

from c2c_jax import load_config

ENCODER_CONFIG = load_config(
    "default",
    {
        "tagger.encoder": REFERENCE / "encoders" / "bert",
        "tagger.updates": 150,
        "tagger.batch_size": 6,
        "tagger.learning_rate": 0.01,
        "devices.count": 1,
        "devices.precision": "float32",
    },
)
TRAIN = [
    replace(parse_utterance(f"{verb} [{value}]({slot}){suffix}"), intent=intent)
    for slot, values in {"city": ["oslo", "new york"], "contact": ["ann", "a@b.org"]}.items()
    for value in values
    for verb, suffix, intent in [("find", "", "search"), ("call", " 's office", "phone")]
]
