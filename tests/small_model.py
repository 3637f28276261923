"""A small Cluster2Cluster with weights large enough that every part matters."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
from corpus_helpers import parse_template

from c2c_jax.data.templates import ClusterPair
from c2c_jax.decoding.decoder import Decoder
from c2c_jax.decoding.requests import GenerationTask, RequestBuilder
from c2c_jax.distributed import sharding
from c2c_jax.models.cluster2cluster import Cluster2Cluster
from c2c_jax.models.packing import pack_cluster
from c2c_jax.models.params import flatten_params
from c2c_jax.models.transformer import Architecture
from c2c_jax.models.vocabulary import Vocabulary, WordVocabulary
from c2c_jax.training import batching
from c2c_jax.training.scheduling import Update, stack_updates
from c2c_jax.training.train_step import Trainer

VOCABULARY = Vocabulary(WordVocabulary(tuple("abcdef")), ("x", "y"), ranks=3)
LAYOUT = VOCABULARY.layout
ARCHITECTURE = Architecture(LAYOUT.size, positions=32, layers=2, width=16, heads=2, mlp_width=32)
MODEL = Cluster2Cluster(ARCHITECTURE, LAYOUT, adapter_rank=2, dropout=0.1, slot_cues=True)
PAIR = ClusterPair(
    sources=(parse_template("a b <x>"), parse_template("c <y> <x>")),
    targets=(parse_template("d <x> e <y> f"), parse_template("<y>"), parse_template("b a <x>")),
)
ROW = pack_cluster(PAIR, VOCABULARY)
SHORT_ROW = pack_cluster(ClusterPair(PAIR.sources[:1], PAIR.targets[1:]), VOCABULARY)
STEPS = 7
TOKENS = tuple(sorted({*ROW.tokens.tolist(), LAYOUT.end}))


@cache
def get_params():
    shapes = jax.eval_shape(MODEL.init, jax.random.key(0), ROW, 0.0)["params"]
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape).astype(np.float32), shapes)


def pad_clusters(rows, count, shape):
    return jax.tree.map(lambda batches: batches[0], batching.pad_batches([rows], count, shape))


def make_decoder(strategy, daa_weight=1.0, processors=()):
    return Decoder(MODEL, STEPS, get_params(), daa_weight, strategy, processors)


def make_trainer(models=1, data=1, **changes):
    mesh = sharding.make_grid_mesh(jax.devices(), models, data)
    return replace(Trainer(MODEL, ((24, 16),), TOKENS, 0.01, 1, 0.5, 1, mesh), **changes)


def make_training_inputs(trainer, by_fold, rate=0.01):
    """The arguments of `run_updates`, given the rows of each fold's updates."""
    updates = [
        [Update(rows, rate, index + np.arange(len(rows))) for index, rows in enumerate(fold)]
        for fold in by_fold
    ]
    states = trainer.init_states(trainer.put_weights(flatten_params(get_params())), len(by_fold))
    return states, {}, *stack_updates(updates, trainer)


def train_folds(trainer, by_fold):
    states, losses = trainer.run_updates(*make_training_inputs(trainer, by_fold))
    return jax.device_get((states, losses))


def assert_same_weights(actual, expected):
    # Softmax ignores a key's bias, so Adam turns that gradient's rounding error into whole steps.
    for path in expected.keys() - {p for p in expected if p.endswith(("qkv/bias", "key/bias"))}:
        np.testing.assert_allclose(actual[path], expected[path], atol=5e-4, err_msg=path)


@jax.jit
def compute_packed_logits(row, daa_weight):
    bound = MODEL.bind({"params": get_params()})
    return bound.compute_logits(bound(row, daa_weight).states)


def make_request(sources=PAIR.sources, guides=PAIR.targets, limits=(7, 7, 7)):
    """Unlike the requests of the pipeline, this has another guide and limit for each rank."""
    tasks = [GenerationTask(sources, guide, STEPS) for guide in guides]
    builder = RequestBuilder(VOCABULARY, tasks, tile_size=11)
    batch = builder.build_batch(tasks, len(tasks))
    request = jax.tree.map(lambda field: field[0], batch)
    return request._replace(slots=batch.slots[:, 0], limits=np.int32(limits))
