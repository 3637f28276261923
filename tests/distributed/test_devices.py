"""Meshes change nothing but rounding, and the steps suit accelerators."""

import re
from functools import cache
from operator import itemgetter

import jax
import numpy as np
import pytest
from small_model import (
    ROW,
    SHORT_ROW,
    assert_same_weights,
    get_params,
    make_decoder,
    make_request,
    make_trainer,
    make_training_inputs,
    train_folds,
)

from c2c_jax.decoding.decoder import decode_on_mesh
from c2c_jax.decoding.strategies import BeamSearch, Sampling
from c2c_jax.distributed import sharding
from c2c_jax.distributed.sharding import stack_trees
from c2c_jax.models.params import flatten_params, unflatten_params
from c2c_jax.models.precision import cast_weights
from c2c_jax.training.train_step import Trainer

pytestmark = pytest.mark.usefixtures("four_devices")

COLLECTIVES = r"all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter"
# Three clusters divide over neither two devices nor four. The second fold ends sooner.
FOLDS = [[[ROW, SHORT_ROW, ROW]] * 2, [[SHORT_ROW, ROW, SHORT_ROW]]]


@cache
def train_single_fold(fold):
    return jax.tree.map(itemgetter(0), train_folds(make_trainer(), [FOLDS[fold]]))


@pytest.mark.parametrize(
    ("models", "data", "shard_weights"), [(2, 1, False), (1, 4, False), (2, 2, True), (1, 3, True)]
)
def test_folds_on_a_grid_match_each_alone_on_one_device(models, data, shard_weights):
    grouped = train_folds(make_trainer(models, data, shard_weights=shard_weights), FOLDS)
    (first, first_losses), (second, second_losses) = (
        jax.tree.map(itemgetter(fold), grouped) for fold in range(2)
    )
    np.testing.assert_allclose(
        [first_losses, second_losses], [train_single_fold(0)[1], train_single_fold(1)[1]], rtol=1e-4
    )
    assert_same_weights(first.trained, train_single_fold(0)[0].trained)
    assert_same_weights(second.trained, train_single_fold(1)[0].trained)
    # Adam's first moment is a running sum of the gradients.
    for path, moment in train_single_fold(0)[0].optimiser[1].mu.items():
        np.testing.assert_allclose(first.optimiser[1].mu[path], moment, atol=2e-5, err_msg=path)


def test_sharded_weights_and_moments_stay_sharded(caplog):
    sharded = make_trainer(2, 2, shard_weights=True)
    states, *inputs = make_training_inputs(sharded, FOLDS)
    states, _ = sharded.run_updates(states, *inputs)
    with jax.log_compiles():
        states, _ = sharded.run_updates(states, *inputs)
    assert "XLA compilation" not in caplog.text
    matrices = [array for array in jax.tree.leaves(states) if array.ndim == 3]
    assert len(matrices) > 60
    # Each device has half of one of the two folds.
    assert {array.size / array.addressable_shards[0].data.size for array in matrices} == {4}


def test_folds_on_devices_of_their_own_use_no_collectives():
    def compile_to_text(models, data):
        trainer = make_trainer(models, data)
        lowered = Trainer.run_updates.jitted.lower(trainer, *make_training_inputs(trainer, FOLDS))
        return lowered.compile().as_text()

    assert not re.search(COLLECTIVES, compile_to_text(2, 1))
    assert re.search(COLLECTIVES, compile_to_text(1, 4))


def make_decoding_inputs(strategy, precision="float32"):
    mesh = sharding.make_data_mesh(jax.devices()[:4])
    decoder = make_decoder(strategy).replace(
        params=unflatten_params(cast_weights(flatten_params(get_params()), precision))
    )
    return (
        decoder,
        *sharding.shard_batch(mesh, (stack_trees([make_request()] * 7), np.arange(7))),
        mesh,
    )


@pytest.mark.parametrize("strategy", [Sampling(), BeamSearch(3)])
def test_decoding_moves_nothing_between_devices(strategy):
    compiled = decode_on_mesh.jitted.lower(*make_decoding_inputs(strategy)).compile()
    assert not re.search(COLLECTIVES, compiled.as_text())
    assert compiled.output_shardings.tokens.shard_shape((8, 3, 7)) == (2, 3, 7)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_the_steps_lower_for_accelerators_with_bfloat16_products(platform, monkeypatch):
    # Decoding chooses its CPU paths when it is traced.
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    trainer = make_trainer(2, 2, precision="bfloat16", shard_weights=True)
    for traced in (
        Trainer.run_updates.jitted.trace(trainer, *make_training_inputs(trainer, FOLDS)),
        decode_on_mesh.jitted.trace(*make_decoding_inputs(Sampling(), "bfloat16")),
        decode_on_mesh.jitted.trace(*make_decoding_inputs(BeamSearch(3), "bfloat16")),
    ):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        operands = re.findall(r"dot_general.*: \(tensor<\S*?(b?f\d+)>, tensor<\S*?(b?f\d+)>", text)
        # Only DOR and the gradients of look-ups multiply in float32.
        assert len(operands) - 7 <= operands.count(("bf16", "bf16")) > 10
        assert not re.search(r"stablehlo\.(exponential|log) .*bf16", text)
        assert "callback" not in text
        assert not re.search(r"stablehlo\.scatter.*unique_indices = false", text)
