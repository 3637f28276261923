"""Trains taggers, one for each of several seeds."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from c2c_jax.config import Config, ConfigLike, check_seed, load_config
from c2c_jax.data.utterance import Utterance, collect_slots, repair_tags
from c2c_jax.distributed import sharding
from c2c_jax.distributed.mesh import Hardware, translate_out_of_memory
from c2c_jax.errors import InputError
from c2c_jax.tagger.model import HostParams, PretrainedWeights, TrainingTask, collect_intents
from c2c_jax.tagger.pretrained import load_pretrained
from c2c_jax.tagger.scoring import compute_scores, count_spans
from c2c_jax.tagger.settings import TaggerSettings, count_updates, resolve_settings
from c2c_jax.tagger.tagger import Tagger
from c2c_jax.tagger.train_step import TaggerTrainer
from c2c_jax.training.loop import run_training_loop
from c2c_jax.training.optimizer import TrainState
from c2c_jax.training.snapshots import Snapshots, make_snapshot_name

_UPDATES_PER_CALL = 25


@dataclass(frozen=True)
class TaggerRuns:
    """One tagger for each seed, and its training curves."""

    taggers: list[Tagger]
    losses: Float[np.ndarray, "seeds updates"]
    dev_f1: dict[int, Float[np.ndarray, " seeds"]]
    """By the number of updates made. Empty with no dev set."""
    dev_intent_accuracy: dict[int, Float[np.ndarray, " seeds"]]


class _History(NamedTuple):
    """The host's part of the training state. Its arrays are updated in place."""

    best_params: HostParams
    """Empty with no dev set."""
    losses: Float[np.ndarray, "seeds updates"]
    dev_scores: Float[np.ndarray, "seeds checks 2"]
    """Slot F1 and intent accuracy."""


def train_tagger(
    utterances: Iterable[Utterance],
    config: ConfigLike = "default",
    *,
    dev: Iterable[Utterance] = (),
    seed: int = 0,
    progress: bool = False,
) -> Tagger:
    """Trains one tagger.

    Args:
        utterances: The training set. It needs slots, intents or both.
        config: A recipe, whose `tagger` and `devices` sections apply.
        dev: If given, the weights that score best on it are kept instead of the last.
        seed: Of the initialization, the order of the utterances and dropout.
        progress: Whether to show a progress bar on standard error.
    """
    check_seed(seed)
    label = "Training" if progress else None
    runs = train_taggers(
        list(utterances), load_config(config), dev=list(dev), seeds=[seed], progress_label=label
    )
    return runs.taggers[0]


@translate_out_of_memory(
    "training taggers", "lower config.tagger.batch_size or config.evaluate.seeds"
)
def train_taggers(
    training: Sequence[Utterance],
    config: Config,
    *,
    dev: Sequence[Utterance] = (),
    seeds: Sequence[int],
    update_count: int | None = None,
    pretrained: PretrainedWeights | None = None,
    snapshots: Snapshots | None = None,
    progress_label: str | None = None,
) -> TaggerRuns:
    """Trains one tagger for each seed.

    Args:
        training: The training set. It needs slots, intents or both.
        config: Its `tagger` and `devices` sections apply.
        dev: If given, the weights that score best on it are kept instead of the last.
        seeds: One for each tagger.
        update_count: By default, `count_updates` of `training`.
        pretrained: From `load_pretrained`, to share weights and compiled steps between calls.
        snapshots: Where the state is saved, so that an interrupted call resumes.
        progress_label: The label of the progress bar. None shows no bar.
    """
    if not collect_slots(training) and not collect_intents(training):
        raise InputError("no utterance has a slot or an intent, so a tagger has nothing to learn")
    training = [Utterance(u.tokens, repair_tags(u.tags), u.intent) for u in training]
    update_count = update_count or count_updates(config.tagger, len(training))
    settings = replace(resolve_settings(config.tagger), updates=update_count)
    pretrained = pretrained or load_pretrained(config, training)
    task = pretrained.build_task(training, settings, Hardware(config.devices), seeds)
    job = _TrainingJob(task, settings, config, dev, snapshots or Snapshots())

    taggers, histories = [], []
    for start in range(0, len(seeds), task.seeds_per_group):
        group = slice(start, start + task.seeds_per_group)
        label = progress_label
        if label and task.seeds_per_group < len(seeds):
            label += f", seed {', '.join(map(str, seeds[group]))}"
        params, history = job.train_group(seeds, group, label)
        taggers += [job.make_tagger(params, index) for index in range(len(history.losses))]
        histories.append(history[1:])
    losses, dev_scores = map(np.concatenate, zip(*histories, strict=True))
    f1, accuracy = (
        dict(zip(job.dev_updates, scores, strict=True)) if dev else {} for scores in dev_scores.T
    )
    return TaggerRuns(taggers, losses, f1, accuracy)


def score_tagger(
    tagger: Tagger, utterances: Sequence[Utterance]
) -> tuple[float | None, float | None]:
    """Returns slot F1 and intent accuracy, from 0 to 100, or None where there are no labels."""
    pairs = list(zip(tagger.predict(u.tokens for u in utterances), utterances, strict=True))
    expected_slots = collect_slots(utterances)
    slots = sorted({*expected_slots, *(tag[2:] for tag in tagger.model.labels.tags)})
    counts = count_spans([[p.tags for p, _ in pairs]], [u.tags for u in utterances], slots)
    f1 = float(compute_scores(counts.sum(axis=(0, 1, 2))).f1)
    matches = [p.intent == u.intent for p, u in pairs if u.intent]
    return f1 if expected_slots else None, 100 * sum(matches) / len(matches) if matches else None


@dataclass(frozen=True)
class _TrainingJob:
    task: TrainingTask
    settings: TaggerSettings
    config: Config
    dev: Sequence[Utterance]
    snapshots: Snapshots

    @property
    def dev_updates(self) -> list[int]:
        """The numbers of updates after which the dev set is scored."""
        updates = np.linspace(0, self.settings.updates, self.settings.dev_checks + 1)
        return sorted(set(updates.astype(int).tolist()) - {0})

    def make_tagger(self, params: HostParams, seed_index: int) -> Tagger:
        weights = {path: array[seed_index] for path, array in params.items()}
        return Tagger(self.task.model, weights, self.config.devices)

    def train_group(
        self, all_seeds: Sequence[int], group: slice, progress_label: str | None
    ) -> tuple[HostParams, _History]:
        """Trains `all_seeds[group]` at once, and returns their final or best parameters."""
        task, mesh, seeds = self.task, self.task.mesh, all_seeds[group]
        update_count, dev_updates = self.settings.updates, self.dev_updates
        trainer = TaggerTrainer(
            task.network, task.learning_rate_scales, self.settings.clip_norm, mesh
        )
        seed_array = sharding.shard_batch(mesh, np.array(seeds, np.uint32))
        replicated = sharding.make_sharding(mesh)
        embeddings = sharding.put_sharded(task.frozen_embeddings, replicated)

        def copy_to_host(tree: Any) -> Any:
            return jax.tree.map(lambda array: array[: len(seeds)].copy(), sharding.to_host(tree))

        def run_updates(state: tuple[TrainState, _History], start: int, stop: int) -> Any:
            # Every call has the same shapes, so the batches past `stop` are padding.
            indices = np.arange(start, start + _UPDATES_PER_CALL) % update_count
            batches = jax.tree.map(lambda field: field[group, indices], task.batches)
            train_state, losses = trainer.run_updates(
                state[0],
                embeddings,
                sharding.shard_batch(mesh, batches),
                task.learning_rates[indices],
                seed_array,
                start,
                stop - start,
            )
            history = state[1]
            history.losses[:, start:stop] = copy_to_host(losses)[:, : stop - start]
            return (train_state, history), {"loss": history.losses[:, start:stop].mean()}

        def check_dev(state: tuple[TrainState, _History], stop: int) -> None:
            if self.dev and stop in dev_updates:
                self._keep_best(copy_to_host(state[0].trained), state[1], dev_updates.index(stop))

        train_state = trainer.init_states(seed_array, task.initial_params, embeddings)
        history = _History(
            copy_to_host(train_state.trained) if self.dev else {},
            np.zeros((len(seeds), update_count)),
            np.zeros((len(seeds), len(dev_updates), 2)),
        )
        train_state, history = run_training_loop(
            (train_state, history),
            run_updates,
            sorted({*dev_updates, *range(_UPDATES_PER_CALL, update_count, _UPDATES_PER_CALL)}),
            snapshots=self.snapshots,
            snapshot_names=self._make_snapshot_names(all_seeds)[group],
            learning_rate_field="config.tagger.learning_rate",
            progress_label=progress_label,
            callback=check_dev,
            save_last=True,
        )
        return history.best_params or copy_to_host(train_state.trained), history

    def _keep_best(self, params: HostParams, history: _History, check_index: int) -> None:
        """Scores each seed on the dev set, and keeps its parameters unless they were better."""
        # The paper chooses its BiLSTM by slot F1 alone.
        uses_intents = bool(self.settings.encoder) or self.task.model.labels.tags == ("O",)
        for index, scores in enumerate(history.dev_scores):
            f1, accuracy = score_tagger(self.make_tagger(params, index), self.dev)
            scores[check_index] = f1 or 0, accuracy or 0
            totals = scores @ (1, uses_intents)
            if totals[check_index] >= totals.max():
                for path, array in params.items():
                    history.best_params[path][index] = array[index]

    def _make_snapshot_names(self, seeds: Sequence[int]) -> list[str]:
        digest = hashlib.sha256()
        for array in jax.tree.leaves((self.task.initial_params, self.task.batches)):
            digest.update(np.ascontiguousarray(array).data)
        dev = [(utterance.tokens, utterance.tags, utterance.intent) for utterance in self.dev]
        labels = self.task.model.labels
        name = make_snapshot_name("tagger", self.settings, labels, dev, digest.digest())
        return [f"{name}-{seed}" for seed in seeds]
