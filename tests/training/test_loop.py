from dataclasses import replace

import jax
import numpy as np
import pytest
from small_model import pad_clusters

import c2c_jax
from c2c_jax import load_config
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.templates.initialization import init_trainable_params
from c2c_jax.augmentation.templates.pairing import build_training_pairs
from c2c_jax.augmentation.templates.spec import build_generator_spec
from c2c_jax.augmentation.templates.training import FoldTrainer
from c2c_jax.config import DevicesConfig
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.models.packing import pack_cluster
from c2c_jax.training.scheduling import compute_learning_rates, schedule_updates
from c2c_jax.training.snapshots import Snapshots


def build_spec(folds):
    config = load_config("tiny", {"train.folds": folds, "train.shapes": 1})
    corpus = c2c_jax.read("demo:train")
    pairs = build_training_pairs(corpus, config)
    return build_generator_spec(CorpusStatistics(corpus), pairs, config, 0, None)


def test_cross_expansion_trains_on_the_other_folds():
    crossed, (everything,) = build_spec(5), build_spec(1).folds
    assert len(crossed.folds) == 5
    for fold, held_out in enumerate(crossed.folds):
        assert set(crossed.get_training_pairs(fold)) == set(everything) - set(held_out)
    assert build_spec(1).get_training_pairs(0) == list(everything)


@pytest.mark.parametrize(("max_updates", "expected"), [(None, 9), (5, 5), (1, 3)])
def test_the_first_epoch_is_never_cut(max_updates, expected):
    plan = build_spec(1)
    rows = [pack_cluster(pair, plan.vocabulary) for pair in plan.pairs[:10]]
    config = replace(plan.config.train, epochs=3, batch_size=4, max_updates=max_updates)
    updates = schedule_updates(rows, config, np.random.default_rng(0))
    assert len(updates) == expected
    assert sorted(id(row) for update in updates[:3] for row in update.rows) == sorted(map(id, rows))


def test_the_papers_rate_falls_linearly():
    rates = compute_learning_rates(4, load_config("paper").train)
    np.testing.assert_allclose(rates, 6.25e-5 * np.array([1, 0.75, 0.5, 0.25]), rtol=1e-6)


@pytest.mark.parametrize(
    ("warmup", "expected"), [(0.5, [1 / 3, 2 / 3, 1, 1 / 2]), (1.0, [0.25, 0.5, 0.75, 1])]
)
def test_the_warmup_peaks_at_the_configured_rate(warmup, expected):
    config = replace(load_config("paper").train, learning_rate=0.01, warmup=warmup)
    np.testing.assert_allclose(compute_learning_rates(4, config) / 0.01, expected, rtol=1e-6)


def test_dor_raises_divergence_between_ranks_while_nll_still_falls():
    plan = build_spec(1)
    training = FoldTrainer(plan, None, Hardware(DevicesConfig()))
    start, trainer = init_trainable_params(plan, None), training.trainer
    rows = [pack_cluster(pair, plan.vocabulary) for pair in plan.pairs]
    everything = jax.device_put(pad_clusters(rows, len(rows), trainer.shapes[-1]))

    @jax.jit
    def compute_losses(weights):
        return trainer.compute_loss(
            weights, {}, everything, jax.random.split(jax.random.key(0), len(rows))
        )[1]

    def train_fold(dor_weight):
        training.trainer = replace(trainer, dor_weight=dor_weight)
        return training.train([0], Snapshots())[0].weights

    before, plain, regularised = (
        compute_losses(start),
        compute_losses(train_fold(0.0)),
        compute_losses(train_fold(1.0)),
    )
    assert regularised.divergence > plain.divergence + 0.015
    assert regularised.nll < before.nll / 3
