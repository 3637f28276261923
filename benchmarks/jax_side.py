"""The workload in c2c-jax, through the steps that `c2c augment --config paper` runs."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from workload import TEXT_TOKENS, Cluster, DecodingWork, Size, TrainingWork, measure_seconds

from c2c_jax import Config, Corpus
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.templates.generation import make_decoder
from c2c_jax.augmentation.templates.pairing import build_training_pairs
from c2c_jax.augmentation.templates.spec import (
    VOCABULARY_MULTIPLE,
    GeneratorSpec,
    build_generator_spec,
)
from c2c_jax.augmentation.templates.training import FoldTrainer
from c2c_jax.data.templates import ClusterPair
from c2c_jax.decoding.decoder import decode_on_mesh
from c2c_jax.decoding.requests import GenerationTask, RequestBuilder
from c2c_jax.distributed import sharding
from c2c_jax.distributed.compilation import DeterministicJit
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.models.vocabulary import WordVocabulary
from c2c_jax.training.scheduling import UPDATES_PER_CALL, schedule_updates, stack_updates
from c2c_jax.training.train_step import Trainer

_MIN_UPDATES = 8


class PreparedStep(NamedTuple):
    work: TrainingWork | DecodingWork
    run: Callable[[], None]
    compile_seconds: float
    memory: int
    """Bytes on each device at the step's peak, as the compiler planned them."""


@cache
def measure_matmul_peak(hardware: Hardware) -> float:
    """Operations per second: the best of several runs of large run_products on every device."""
    size, chain = (8192, 8) if hardware.is_accelerator else (2048, 2)
    random = np.random.default_rng(0).standard_normal((size, size), np.float32) / size**0.5
    matrix = hardware.replicate(random.astype(jnp.dtype(hardware.precision)))

    def run_products(_: jax.Array, matrix: jax.Array) -> jax.Array:
        product = matrix
        for _ in range(chain):
            product = product @ matrix
        return product

    parts = sharding.shard_batch(hardware.mesh, np.zeros(1))
    run = partial(
        DeterministicJit(partial(sharding.map_over_devices, hardware.mesh, run_products)),
        (parts,),
        matrix,
    )
    best = min(measure_seconds(lambda: run().block_until_ready()) for _ in range(10))
    return hardware.mesh.size * chain * 2 * size**3 / best


def prepare_training(corpus: Corpus, config: Config, size: Size) -> PreparedStep:
    """One call of the step. Every fold gets the same rows, which repeat if there are too few."""
    hardware, batch_size = Hardware(config.devices), config.train.batch_size
    spec = _build_spec(corpus, config, size)
    training = FoldTrainer(spec, None, hardware)
    trainer, folds = training.trainer, len(training.groups[0])
    epoch_updates = len(spec.pairs) // batch_size
    count = UPDATES_PER_CALL if hardware.is_accelerator else max(epoch_updates, _MIN_UPDATES)
    pairs = _take_pairs(spec, min(count, UPDATES_PER_CALL) * batch_size)
    one_epoch = replace(config.train, epochs=1)
    updates = schedule_updates(
        [training.rows[pair] for pair in pairs], one_epoch, np.random.default_rng(0)
    )
    clusters = {id(training.rows[pair]): _encode_cluster(pair, spec) for pair in set(pairs)}
    work = TrainingWork([[clusters[id(row)] for row in update.rows] for update in updates] * folds)
    states = trainer.init_states(
        trainer.put_weights(_make_random_weights(spec)), training.padded_group_size
    )

    def make_inputs() -> tuple:
        return states, {}, *stack_updates([updates] * training.padded_group_size, trainer)

    step, *costs = _compile(Trainer.run_updates, trainer, *make_inputs())

    def run() -> None:
        nonlocal states
        states, losses = step(*make_inputs())
        assert np.isfinite(sharding.to_host(losses)).all()

    return PreparedStep(work, run, *costs)


def prepare_decoding(corpus: Corpus, config: Config, size: Size) -> PreparedStep:
    """One batch, with `config.model.max_tokens` tokens for every rank."""
    hardware, steps = Hardware(config.devices), config.model.max_tokens
    spec = _build_spec(corpus, config.override({"model.max_tokens": 100}), size)
    layout, count = spec.vocabulary.layout, config.generate.batch_size * hardware.mesh.size
    tasks = [
        GenerationTask(pair.sources, pair.sources[0], steps) for pair in _take_pairs(spec, count)
    ]
    builder = RequestBuilder(spec.vocabulary, tasks, tile_size=hardware.tile_size)
    decoder = make_decoder(spec, _make_random_weights(spec), hardware, steps).with_processors(
        lambda _, logits: jnp.where(jnp.arange(logits.shape[-1]) == layout.end, -jnp.inf, logits)
    )

    def make_inputs() -> tuple:
        seeds = np.arange(count, dtype=np.int32)
        return decoder, *sharding.shard_batch(
            hardware.mesh, (builder.build_batch(tasks, count), seeds)
        )

    step, *costs = _compile(decode_on_mesh, *make_inputs(), hardware.mesh)

    def run() -> None:
        assert (sharding.to_host(step(*make_inputs())).lengths.max(axis=-1) == steps).all()

    sources = [spec.vocabulary.encode_cluster(task.sources) for task in tasks]
    ranks = list(range(layout.first_rank, layout.size))
    work = DecodingWork(sources, ranks, layout.end, steps, config.generate.beam_width)
    return PreparedStep(work, run, *costs)


def _compile(step: DeterministicJit, *arguments: Any) -> tuple[Any, float, int]:
    start = time.perf_counter()
    compiled = step.jitted.lower(*arguments).compile()
    elapsed, plan = time.perf_counter() - start, compiled.memory_analysis()
    resident_bytes = (
        plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
    )
    return compiled, elapsed, resident_bytes + plan.temp_size_in_bytes


def _build_spec(corpus: Corpus, config: Config, size: Size) -> GeneratorSpec:
    """A word is one token, in a vocabulary as large as GPT-2's, so nothing is downloaded."""
    shape = {"model.scratch_layers": size.layers, "model.scratch_heads": size.heads}
    config = config.override({"model.backbone": None, "model.vocabulary": "words", **shape})
    small = build_generator_spec(
        CorpusStatistics(corpus), build_training_pairs(corpus, config), config, 0, None
    )
    words = small.vocabulary.text.words
    filler = (f" {index}" for index in range(len(words), TEXT_TOKENS))
    vocabulary = replace(small.vocabulary, text=WordVocabulary((*words, *filler)))
    rows = sharding.round_up(vocabulary.layout.size, VOCABULARY_MULTIPLE)
    architecture = replace(small.architecture, vocabulary_size=rows)
    return replace(small, vocabulary=vocabulary, architecture=architecture)


def _make_random_weights(spec: GeneratorSpec) -> dict[str, np.ndarray]:
    noise = 0.02 * np.random.default_rng(0).standard_normal(1_000_003, np.float32)
    shapes = spec.get_param_shapes()
    return {p: np.resize(noise, shape) + p.endswith("/scale") for p, shape in shapes.items()}


def _take_pairs(spec: GeneratorSpec, count: int) -> Sequence[ClusterPair]:
    pairs = spec.pairs
    return [pairs[index % len(pairs)] for index in range(count)]


def _encode_cluster(pair: ClusterPair, spec: GeneratorSpec) -> Cluster:
    vocabulary, layout = spec.vocabulary, spec.vocabulary.layout
    targets = [
        [layout.first_rank + rank, *vocabulary.encode(target), layout.end]
        for rank, target in enumerate(pair.targets)
    ]
    return Cluster(vocabulary.encode_cluster(pair.sources), targets)
