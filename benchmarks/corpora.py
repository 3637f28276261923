"""The public sets that quality is measured on."""

import os
import random
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from c2c_jax import Utterance, read


class Splits(NamedTuple):
    train: list[Utterance]
    dev: list[Utterance]
    test: list[Utterance]


def _read_tfds(name: str) -> Splits:
    return Splits(*(list(read(f"tfds:{name}:{split}")) for split in Splits._fields))


def _read_local(path: str) -> list[Utterance]:
    if "C2C_DATA" not in os.environ:
        raise SystemExit(f"set C2C_DATA to a directory that has {path}; see docs/quality.md")
    return list(read(Path(os.environ["C2C_DATA"], path)))


def _sample_hwu() -> Splits:
    """The file is grouped by intent and has no dev set, so both parts are drawn at random."""
    sample = random.Random(0).sample(_read_local("hwu64/train.json"), 1500)
    return Splits(sample[:500], sample[500:], _read_local("hwu64/test.json"))


def _read_hwu(train_path: str) -> Splits:
    return Splits(_read_local(train_path), [], _read_local("hwu64/test.json"))


def _read_xsid(language: str) -> Splits:
    return Splits(
        _read_local(f"xsid/{language}.valid.conll"), [], _read_local(f"xsid/{language}.test.conll")
    )


SETS: dict[str, Callable[[], Splits]] = {
    "ATIS-129": partial(_read_tfds, "atis/small"),
    "Snips-130": partial(_read_tfds, "snips/small"),
    "ATIS-515": partial(_read_tfds, "atis/medium"),
    "Snips-654": partial(_read_tfds, "snips/medium"),
    "ATIS": partial(_read_tfds, "atis/full"),
    "Snips": partial(_read_tfds, "snips/full"),
    "HWU64-500": _sample_hwu,
    "HWU64-chat": lambda: _read_hwu("chat/hwu-500.originals.jsonl"),
    "HWU64": lambda: _read_hwu("hwu64/train.json"),
    "xSID-de": partial(_read_xsid, "de"),
    "xSID-tr": partial(_read_xsid, "tr"),
    "xSID-zh": partial(_read_xsid, "zh"),
}


@cache
def load(name: str) -> Splits:
    return SETS[name]()
