"""Training the folds of a generator."""

import ctypes
import math
import platform
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from c2c_jax.augmentation.templates.initialization import (
    init_trainable_params,
    load_frozen_params,
)
from c2c_jax.augmentation.templates.spec import GeneratorSpec
from c2c_jax.distributed import sharding
from c2c_jax.distributed.mesh import FoldPlan, Hardware, translate_out_of_memory
from c2c_jax.models.packing import pack_cluster
from c2c_jax.models.params import FlatParams
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.training import batching
from c2c_jax.training.loop import run_training_loop
from c2c_jax.training.losses import Losses
from c2c_jax.training.optimizer import TrainState
from c2c_jax.training.scheduling import (
    UPDATES_PER_CALL,
    count_updates,
    schedule_updates,
    stack_updates,
)
from c2c_jax.training.snapshots import Snapshots
from c2c_jax.training.train_step import Trainer

# A weight, its two moments, its gradient, and their copies in bfloat16.
_BYTES_PER_WEIGHT = 20
# On an accelerator, padding costs less than compiling more shapes unless it has this many tokens
# in an update, and this many in all.
_MIN_UPDATE_TOKENS, _MIN_TOTAL_TOKENS = 4096, 50_000_000

_OUT_OF_MEMORY_ADVICE = (
    "lower config.train.batch_size or config.devices.folds_together, or with several devices set "
    "config.devices.shard_weights"
)

_LoopState = tuple[TrainState, Float[np.ndarray, "folds updates 2"]]


class TrainedFold(NamedTuple):
    weights: FlatParams
    losses: Float[np.ndarray, "updates 2"]

    def compute_curves(self) -> dict[str, dict[int, float]]:
        """Returns the mean of each loss over each chunk of updates."""
        parts = np.split(self.losses, range(UPDATES_PER_CALL, len(self.losses), UPDATES_PER_CALL))
        ends = np.cumsum([len(part) for part in parts]).tolist()
        return {
            name: {end: part[:, index].mean() for end, part in zip(ends, parts, strict=True)}
            for index, name in enumerate(Losses._fields)
        }


class FoldTrainer:
    """Trains a spec's folds in groups, which share one compiled step."""

    @translate_out_of_memory("training", _OUT_OF_MEMORY_ADVICE)
    def __init__(self, spec: GeneratorSpec, pretrained: PretrainedModel | None, hardware: Hardware):
        self.spec, self._pretrained = spec, pretrained
        config, fold_count = spec.config, len(spec.folds)
        self.rows = {pair: pack_cluster(pair, spec.vocabulary) for pair in spec.pairs}
        fold_bytes = _BYTES_PER_WEIGHT * sum(map(math.prod, spec.get_param_shapes().values()))
        plan = hardware.plan_folds(fold_count, config.train.batch_size, fold_bytes)
        folds = range(fold_count)
        self.groups = [
            folds[start : start + plan.group_size] for start in folds[:: plan.group_size]
        ]
        self.padded_group_size = sharding.round_up(
            plan.group_size, plan.mesh.shape[sharding.MODEL_AXIS]
        )
        """The folds in a step. A smaller group is padded with copies of its folds."""
        self.trainer = self._make_trainer(plan, hardware)
        self.frozen: FlatParams = self.trainer.put_weights(load_frozen_params(spec, pretrained))

    @translate_out_of_memory("training", _OUT_OF_MEMORY_ADVICE)
    def train(
        self, group: Sequence[int], snapshots: Snapshots, progress: bool = False
    ) -> list[TrainedFold]:
        """Trains the folds in `group`, resuming from `snapshots`. `progress` shows a bar."""
        spec, trainer = self.spec, self.trainer
        schedules = [
            schedule_updates(
                [self.rows[pair] for pair in spec.get_training_pairs(fold)],
                spec.config.train,
                np.random.default_rng([spec.seed, fold]),
            )
            for fold in np.resize(group, self.padded_group_size).tolist()
        ]
        total = max(map(len, schedules))
        # The same length for every fold, so that its snapshot can be restored into any group.
        max_updates = count_updates(len(spec.pairs), spec.config.train)
        losses = np.zeros((self.padded_group_size, max_updates, 2), np.float32)
        folds = "-".join(dict.fromkeys(str(group[end] + 1) for end in (0, -1)))
        label = f"Training {folds}/{len(spec.folds)}" if spec.folds[1:] else "Training"

        def run_updates(state: _LoopState, start: int, stop: int) -> tuple[_LoopState, Any]:
            states, losses = state
            inputs = stack_updates([updates[start:stop] for updates in schedules], trainer)
            states, chunk_losses = trainer.run_updates(states, self.frozen, *inputs)
            losses[:, start:stop] = sharding.to_host(chunk_losses)[:, : stop - start]
            return (states, losses), Losses(*losses[:, start:stop].mean(axis=(0, 1)))._asdict()

        states, losses = run_training_loop(
            (self._init_states(), losses),
            run_updates,
            [*range(UPDATES_PER_CALL, total, UPDATES_PER_CALL), total],
            snapshots=snapshots,
            snapshot_names=get_snapshot_names(group),
            learning_rate_field="config.train.learning_rate",
            progress_label=label if progress else None,
        )
        trained = states.trained
        del states
        return [
            TrainedFold(trainer.select_fold(trained, index), losses[index, : len(schedules[index])])
            for index in range(len(group))
        ]

    def _make_trainer(self, plan: FoldPlan, hardware: Hardware) -> Trainer:
        config, rows = self.spec.config, list(self.rows.values())
        longest = max(len(row.tokens) for row in rows)
        update_tokens = longest * config.train.batch_size * self.padded_group_size / plan.mesh.size
        total_tokens = update_tokens * count_updates(len(rows), config.train) * len(self.groups)
        should_crop = (
            update_tokens >= _MIN_UPDATE_TOKENS and total_tokens >= _MIN_TOTAL_TOKENS
        ) or not hardware.is_accelerator
        used_ids = np.concatenate([ids for row in rows for ids in (row.tokens, row.labels)])
        return Trainer(
            self.spec.model,
            batching.choose_shapes(
                rows, config.train.shapes if should_crop else 1, hardware.tile_size
            ),
            tuple(np.unique(used_ids).tolist()),
            config.model.daa_weight,
            config.train.dor_weight,
            config.train.weight_decay,
            config.train.clip_norm,
            plan.mesh,
            hardware.precision,
            plan.shard_weights,
        )

    def _init_states(self) -> TrainState:
        # Read again for each group: holding a copy would add a sixth to the peak memory.
        weights = self.trainer.put_weights(init_trainable_params(self.spec, self._pretrained))
        states: TrainState = self.trainer.init_states(weights, self.padded_group_size)
        del weights
        _release_freed_memory()
        return states


def get_snapshot_names(group: Sequence[int]) -> list[str]:
    """Returns the snapshot name of each fold in `group`."""
    return [f"fold-{fold}" for fold in group]


def _release_freed_memory() -> None:
    """glibc keeps what compiling and earlier folds freed, which adds a gigabyte to the peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
