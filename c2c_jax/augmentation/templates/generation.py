"""The generation loop: source clusters in, candidate templates out."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, cycle, islice, pairwise
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from c2c_jax.augmentation.stages import Candidate
from c2c_jax.augmentation.templates.spec import GeneratorSpec
from c2c_jax.config import GenerateConfig
from c2c_jax.data.templates import ClusterPair, Template
from c2c_jax.decoding.decoder import Decoder, decode_on_mesh
from c2c_jax.decoding.processors import AllowedTokens, MinP, RequestedSlots, Temperature
from c2c_jax.decoding.requests import GenerationTask, RequestBuilder
from c2c_jax.decoding.search import LogitProcessor, Sequences
from c2c_jax.decoding.strategies import BeamSearch, Sampling, Strategy
from c2c_jax.distributed import sharding
from c2c_jax.distributed.mesh import Hardware, translate_out_of_memory
from c2c_jax.models.params import unflatten_params
from c2c_jax.models.precision import put_for_inference
from c2c_jax.models.vocabulary import Vocabulary
from c2c_jax.training.snapshots import Snapshots, make_snapshot_name

# Many candidates are dropped, so even a small count needs this many.
_MIN_CANDIDATES = 200
# The number of arrays of the size of the logits that a search step holds at once.
_COPIES_OF_LOGITS = 4


def make_decoder(
    spec: GeneratorSpec, weights: Mapping[str, Any], hardware: Hardware, steps: int
) -> Decoder:
    """Puts `weights` on `hardware`, as a decoder of `steps` with the search settings of `spec`."""
    model, config = spec.config.model, spec.config.generate
    precision = hardware.choose_inference_precision(spec.architecture.width)
    slots = [RequestedSlots(spec.vocabulary.layout)] if model.slot_cues else []
    min_p = [MinP(config.min_p)] if config.min_p else []
    return Decoder(
        spec.model,
        steps,
        unflatten_params(put_for_inference(weights.items(), hardware, precision)),
        model.daa_weight,
        _make_strategy(config),
        (*slots, AllowedTokens(), *min_p, Temperature(config.temperature)),
    )


@translate_out_of_memory(
    "generating", "lower config.generate.batch_size or config.generate.beam_width"
)
def generate_candidates(
    spec: GeneratorSpec,
    get_params: Callable[[int], Mapping[str, Any]],
    hardware: Hardware,
    snapshots: Snapshots,
    *,
    count: int | None,
    seed: int,
    processors: Sequence[LogitProcessor] = (),
    strategy: Strategy | None = None,
    progress: bool = False,
) -> list[Candidate]:
    """Decodes candidate templates from the source clusters of every fold.

    Args:
        spec: The generator.
        get_params: Returns a fold's parameters. Only one fold's are held at a time.
        hardware: The devices to decode on.
        snapshots: For resuming. They are not used with `processors` or `strategy`.
        count: The number of utterances that the candidates are for, or None for the default.
        seed: Seeds the sampling.
        processors: Applied to the logits before the config's own.
        strategy: Replaces the config's sampling or beam search.
        progress: Whether to show a progress bar.
    """
    mesh, ranks, config = hardware.mesh, spec.vocabulary.ranks, spec.config.generate
    strategy_in_use = strategy or _make_strategy(config)
    by_fold = _plan_tasks(spec, count, isinstance(strategy_in_use, BeamSearch))
    tasks = list(chain(*by_fold))
    seeds = np.random.default_rng(seed).integers(2**31, size=len(tasks), dtype=np.int32)
    get_banned_words = spec.statistics.rules.list_other_intents_words
    builder = RequestBuilder(spec.vocabulary, tasks, get_banned_words, hardware.tile_size)
    beams = strategy_in_use.beams
    batch_size = _choose_batch_size(spec, hardware, builder, beams, max(map(len, by_fold)))

    guides = [(str(task.guide), task.limit) for task in tasks]
    name = make_snapshot_name("decoded", config, hardware.config.precision, guides, seed)
    # The name cannot identify arbitrary functions.
    with (Snapshots() if processors or strategy else snapshots).open_manager([name]) as manager:
        start, snapshot = manager.restore(
            _allocate_sequences((1, len(tasks), ranks), builder.steps)
        )
        results: Sequences = jax.tree.map(itemgetter(0), snapshot)
        for fold, (first, end) in enumerate(pairwise([0, *accumulate(map(len, by_fold))])):
            if start >= end:
                continue
            decoder = make_decoder(spec, get_params(fold), hardware, builder.steps)
            decoder = decoder.replace(strategy=strategy_in_use).with_processors(*processors)
            counts: Any = {"total": (end - first) * ranks, "initial": (start - first) * ranks}
            with tqdm(desc="Generating", unit="template", disable=not progress, **counts) as bar:
                while start < end:
                    batch = slice(start, min(start + batch_size, end))
                    requests = builder.build_batch(tasks[batch], batch_size)
                    inputs = sharding.shard_batch(
                        mesh, (requests, np.resize(seeds[batch], batch_size))
                    )
                    sequences = sharding.to_host(decode_on_mesh(decoder, *inputs, mesh))
                    for field, batch_field in zip(results, sequences, strict=True):
                        field[batch] = batch_field[: batch.stop - start]
                    bar.update((batch.stop - start) * ranks)
                    start = batch.stop
                    manager.maybe_save(start, snapshot, is_last=start == len(tasks))
            del decoder  # Frees these parameters before the next fold's are loaded.
    return list(_iterate_candidates(tasks, results, spec.vocabulary))


def get_token_limit(spec: GeneratorSpec, example: Template) -> int:
    """Returns the limit, end token included, for an output that rewords `example`."""
    max_tokens, slack = spec.config.model.max_tokens, spec.config.generate.length_slack
    if slack is None:
        return max_tokens + 1
    return min(max_tokens, len(spec.vocabulary.encode(example)) + slack) + 1


def _make_strategy(config: GenerateConfig) -> Strategy:
    return BeamSearch(config.beam_width, config.length_penalty) if config.beam_width else Sampling()


def _iterate_candidates(
    tasks: Sequence[GenerationTask], sequences: Sequences, vocabulary: Vocabulary
) -> Iterator[Candidate]:
    for task, *cluster in zip(tasks, *sequences, strict=True):
        for tokens, length, finished, _, log_probs in zip(*cluster, strict=True):
            template = vocabulary.decode(tokens[: length - finished].tolist(), task.guide.intent)
            confidence = math.exp(log_probs.sum() / max(length, 1))
            yield Candidate(template, task.sources, task.guide, bool(finished), confidence)


def _plan_tasks(
    spec: GeneratorSpec, count: int | None, is_beam_search: bool
) -> list[list[GenerationTask]]:
    """Returns each fold's tasks, shortest first, since a batch waits for its longest output."""
    by_fold = [_list_tasks(spec, pairs) for pairs in spec.folds]
    config, round_size = spec.config.generate, spec.vocabulary.ranks * sum(map(len, by_fold))
    # There is no use for more candidates than utterances, and a repeated beam search adds none.
    candidate_count = max(count or config.max_count, _MIN_CANDIDATES)
    rounds = min(candidate_count / round_size, 1 if is_beam_search else config.rounds)
    return [
        sorted(islice(cycle(tasks), math.ceil(rounds * len(tasks))), key=lambda task: task.limit)
        for tasks in by_fold
    ]


def _list_tasks(spec: GeneratorSpec, pairs: Sequence[ClusterPair]) -> list[GenerationTask]:
    """Returns one task for each cluster and distinct guide."""
    model = spec.config.model
    tasks = []
    for pair in pairs:
        guides = {tuple(t.slots) if model.slot_cues else t.frame: t for t in pair.sources}
        tasks += [
            GenerationTask(pair.sources, guide, get_token_limit(spec, guide))
            for guide in guides.values()
        ]
    return tasks


def _choose_batch_size(
    spec: GeneratorSpec, hardware: Hardware, builder: RequestBuilder, beams: int, task_count: int
) -> int:
    """Splits `task_count` into equal batches that fit the devices."""
    architecture, ranks, device_count = spec.architecture, spec.vocabulary.ranks, hardware.mesh.size
    cached_tokens = builder.source_tokens + ranks * beams * builder.steps
    cache_size = 2 * architecture.layers * architecture.width * cached_tokens
    logits_size = _COPIES_OF_LOGITS * ranks * beams * architecture.vocabulary_size
    per_device = spec.config.generate.batch_size or hardware.choose_decode_batch_size(
        ranks, beams, 4 * (cache_size + logits_size)
    )
    batch_count = math.ceil(task_count / (per_device * device_count))
    return sharding.round_up(math.ceil(task_count / batch_count), device_count)


def _allocate_sequences(shape: tuple[int, ...], steps: int) -> Sequences:
    fields: Any = (
        np.zeros((*shape, steps), np.int32),
        np.zeros(shape, np.int32),
        np.zeros(shape, bool),
        np.zeros(shape, np.float32),
        np.zeros((*shape, steps), np.float32),
    )
    return Sequences(*fields)
