"""The rows, learning rate and dropout seeds of each update."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Int

from c2c_jax.config import TrainConfig
from c2c_jax.distributed.sharding import DATA_AXIS, MODEL_AXIS, make_sharding, put_sharded, round_up
from c2c_jax.models.packing import PackedCluster
from c2c_jax.training import batching
from c2c_jax.training.train_step import Batch, Trainer

UPDATES_PER_CALL = 24


class Update(NamedTuple):
    rows: Sequence[PackedCluster]
    learning_rate: float
    seeds: Int[np.ndarray, " batch_size"]


def count_updates(row_count: int, config: TrainConfig) -> int:
    """Returns the updates for `row_count` rows. `config.max_updates` never cuts the first epoch."""
    updates_per_epoch = -(-row_count // config.batch_size)
    total = updates_per_epoch * config.epochs
    return min(total, max(config.max_updates or total, updates_per_epoch))


def schedule_updates(
    rows: Sequence[PackedCluster], config: TrainConfig, rng: np.random.Generator
) -> list[Update]:
    """Shuffles `rows` with `rng` for each epoch, into batches of similar length."""
    count, batches = count_updates(len(rows), config), list[list[PackedCluster]]()
    while len(batches) < count:
        shuffled = [rows[index] for index in rng.permutation(len(rows)).tolist()]
        shuffled.sort(key=lambda row: len(row.tokens))
        starts = rng.permutation(range(0, len(rows), config.batch_size))
        batches += [shuffled[start : start + config.batch_size] for start in starts]
    seeds = rng.integers(2**31, size=(count, config.batch_size), dtype=np.int32)
    return list(map(Update, batches, compute_learning_rates(count, config), seeds))


def compute_learning_rates(update_count: int, config: TrainConfig) -> np.ndarray:
    """Rises linearly to `config.learning_rate` over `config.warmup`, then decays towards zero."""
    peak, warmup = config.learning_rate, min(round(config.warmup * update_count), update_count - 1)
    rise = optax.linear_schedule(peak / (warmup + 1), peak, warmup)
    decay = optax.linear_schedule(peak, 0, update_count - warmup)
    return np.asarray(optax.join_schedules([rise, decay], [warmup])(np.arange(update_count)))


def stack_updates(
    by_fold: Sequence[Sequence[Update]], trainer: Trainer
) -> tuple[Batch, Int[Array, " updates"], np.int32]:
    """Pads and shards the updates `by_fold`, as the last arguments of `trainer.run_updates`.

    A fold with fewer updates than the others is padded with updates at a learning rate of 0.
    """
    mesh, shapes = trainer.mesh, trainer.shapes
    longest = max(by_fold, key=len)
    width = round_up(len(longest[0].seeds), mesh.shape[DATA_AXIS])
    idle_update = longest[0]._replace(rows=[], learning_rate=0.0)
    updates = [
        fold[index] if index < len(fold) else idle_update
        for fold in by_fold
        for index in range(UPDATES_PER_CALL)
    ]

    def split_folds(array: Any) -> Any:
        return np.reshape(array, (len(by_fold), UPDATES_PER_CALL, *np.shape(array)[1:]))

    clusters = batching.pad_batches([update.rows for update in updates], width, shapes[-1])
    seeds = [np.resize(update.seeds, width) for update in updates]
    rates = np.array([update.learning_rate for update in updates], np.float32)
    lengths = split_folds([max((len(row.tokens) for row in u.rows), default=0) for u in updates])
    sizes = [tokens for tokens, _ in shapes]
    indices = np.searchsorted(sizes, lengths.max(axis=0)).astype(np.int32)
    cluster_sharding = make_sharding(mesh, MODEL_AXIS, None, DATA_AXIS)
    batch = Batch(
        put_sharded(jax.tree.map(split_folds, clusters), cluster_sharding),
        put_sharded(split_folds(rates), make_sharding(mesh, MODEL_AXIS)),
        put_sharded(split_folds(seeds), cluster_sharding),
    )
    return batch, put_sharded(indices, make_sharding(mesh)), np.int32(len(longest))
