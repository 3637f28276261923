"""Augmentations and tagger scores, kept on disk so that a table resumes where it stopped."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from corpora import load

import c2c_jax
from c2c_jax import Config, Utterance
from c2c_jax.augmentation.diversity import Diversity
from c2c_jax.data.utterance import collect_slots
from c2c_jax.evaluation.data import Splits, swap_values
from c2c_jax.storage.files import write_atomically
from c2c_jax.tagger import training
from c2c_jax.tagger.scoring import count_spans
from c2c_jax.tagger.settings import count_updates


@dataclass(frozen=True)
class Study:
    """One data set. The arms of `c2c evaluate` run one at a time, so that tables share them."""

    name: str
    directory: Path
    changes: Mapping[str, Any] = field(default_factory=dict)
    """To every recipe."""

    def augment(
        self, recipe: str, changes: Mapping[str, Any] | None = None, count: int | None = None
    ) -> tuple[list[Utterance], Diversity]:
        """The new utterances, and the diversity of the generator's output before any check."""
        config, train = self._load_config(recipe, changes), load(self.name).train
        settings = [
            asdict(part) for part in (config.pairing, config.model, config.train, config.invent)
        ]
        workdir = self.directory / "generators" / f"{self.name}-{recipe}-{_hash_key(settings)}"

        def run() -> dict[str, Any]:
            result = c2c_jax.augment(train, config, count=count, workdir=workdir, progress=True)
            new = [(u.tokens, u.tags, u.intent, u.extra) for u in result.new]
            return {"new": new, "diversity": result.report.diversity, "report": str(result.report)}

        stored = self._load_or_compute(recipe, [settings, asdict(config.generate), count], run)
        return [Utterance(*fields) for fields in stored["new"]], Diversity(*stored["diversity"])

    def swap_values(self, count: int) -> list[Utterance]:
        return swap_values(load(self.name).train, count, 0, self._held_out_texts)

    def score_bilstm(self, new: Sequence[Utterance], split: str, seeds: int) -> np.ndarray:
        """Span counts, as [seeds, utterances, 3]."""
        data, config = load(self.name), self._load_config("paper")
        new = self._exclude_held_out(new)
        utterances, scored = [*data.train, *new], getattr(data, split)

        def run() -> dict[str, Any]:
            runs = training.train_taggers(
                utterances,
                config,
                dev=data.dev,
                seeds=range(seeds),
                update_count=count_updates(config.tagger, len(data.train)),
                progress_label=f"{self.name} tagger",
            )
            slots = collect_slots([*utterances, *scored])
            tags = [[p.tags for p in t.predict(u.tokens for u in scored)] for t in runs.taggers]
            counts = count_spans(tags, [u.tags for u in scored], slots)
            return {"counts": counts.sum(axis=2).tolist()}

        key = [list(map(str, new)), split, seeds, asdict(config.tagger)]
        return np.array(self._load_or_compute("bilstm", key, run)["counts"])

    def _exclude_held_out(self, new: Sequence[Utterance]) -> list[Utterance]:
        return [utterance for utterance in new if utterance.text_key not in self._held_out_texts]

    @cached_property
    def _held_out_texts(self) -> set[str]:
        data = load(self.name)
        return Splits(data.train, data.dev, data.test).held_out_texts

    def _load_config(self, recipe: str, changes: Mapping[str, Any] | None = None) -> Config:
        return c2c_jax.load_config(recipe, {**self.changes, **(changes or {})})

    def _load_or_compute(self, kind: str, key: Any, compute: Callable[[], Any]) -> Any:
        path = self.directory / "results" / f"{self.name}-{kind}-{_hash_key(key)}.json"
        if not path.exists():
            write_atomically(path, json.dumps(compute()))
        return json.loads(path.read_bytes())


def _hash_key(key: Any) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:12]
