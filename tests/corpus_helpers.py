"""Builders and assertions for utterances and templates."""

import re
import struct
from pathlib import Path

import numpy as np

from c2c_jax import Utterance
from c2c_jax.data.templates import Slot, Template

REFERENCE = Path(__file__).parent / "reference"


def parse_utterance(markup, intent=None):
    """Parses `fly to [new york](city)`."""
    tokens, tags = [], []
    for value, slot, word in re.findall(r"\[(.*?)\]\((\S+)\)|(\S+)", markup):
        words = (value or word).split()
        tokens += words
        tags += ["O"] if word else [f"B-{slot}"] + [f"I-{slot}"] * (len(words) - 1)
    return Utterance(tokens, tags, intent)


def parse_template(text, intent=None):
    """Parses `fly to <city>`."""
    return Template(tuple(Slot(w[1:-1]) if w[0] == "<" else w for w in text.split()), intent)


def assert_valid_output(new, originals):
    """Checks the invariants of new utterances, which hold for any model."""
    known = {value for u in originals for slot, value in u.chunks() if slot}
    roles = {(u.intent, slot) for u in originals for slot, _ in u.chunks()}
    for u in new:
        assert u.intent in {original.intent for original in originals}
        new_values = {value["value"] for value in u.extra.get("origin", {}).get("new_values", ())}
        for slot, value in u.chunks():
            assert not slot or (u.intent, slot) in roles
            assert not slot or (value in known) != (" ".join(value) in new_values)
        for before, tag in zip(("O", *u.tags), u.tags, strict=False):
            assert tag[0] != "I" or before[2:] == tag[2:]
    texts = {u.text for u in new}
    assert len(texts) == len(new)
    assert texts.isdisjoint(u.text for u in originals)


def read_logged_steps(directory):
    """The updates at which each curve in a directory's only TensorBoard file has a point."""
    from tensorboardX.proto.event_pb2 import Event

    (path,) = directory.iterdir()
    records, steps = path.read_bytes(), {}
    while records:
        (size,) = struct.unpack_from("<Q", records)
        event, records = Event.FromString(records[12 : 12 + size]), records[16 + size :]
        for value in event.summary.value:
            steps.setdefault(value.tag, []).append(event.step)
    return steps


def embed_angles(texts):
    """An `Embedder` for texts that each start with an angle in degrees."""
    radians = np.radians([float(tokens[0]) for tokens in texts])
    return np.stack([np.cos(radians), np.sin(radians)], axis=1)
