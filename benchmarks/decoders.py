"""Times decoding against CTranslate2 on the CPU, with real weights and natural lengths.

A prompt is a cluster of source utterances, one per line. Each rank starts the next line with its
own word, and ends at a newline. Needs the `bench` extra, and downloads the model.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import ctranslate2
import jax
import numpy as np
from tokenizers import Tokenizer

import c2c_jax
from c2c_jax.augmentation.templates.pairing import build_training_pairs
from c2c_jax.augmentation.templates.spec import VOCABULARY_MULTIPLE
from c2c_jax.config import DevicesConfig
from c2c_jax.data.templates import delexicalize
from c2c_jax.decoding import BeamSearch, Decoder, Request, Sampling
from c2c_jax.decoding.decoder import decode_on_mesh
from c2c_jax.decoding.processors import AllowedTokens
from c2c_jax.distributed import sharding
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.models.cluster2cluster import Cluster2Cluster
from c2c_jax.models.packing import pad_rows
from c2c_jax.models.params import unflatten_params
from c2c_jax.models.precision import put_for_inference
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.models.vocabulary import TokenLayout

FIRST_WORDS = ("I", "What", "Can", "Please", "How", "Show")
_CORE_COUNT = len(os.sched_getaffinity(0))

Job = Callable[[], list[int]]
"""Decodes every prompt, and returns the length of each output, its end token included."""


class Workload(NamedTuple):
    prompts: list[list[int]]
    first_tokens: list[int]
    end_token: int
    max_tokens: int
    beams: int | None


class Measurement(NamedTuple):
    utterances_per_second: float
    mean_length: float
    tokens_per_second: float


class Trial(NamedTuple):
    tokens_per_second: float
    name: str
    batch_size: int | None
    job: Job


def build_workload(pretrained: PretrainedModel, args: argparse.Namespace) -> Workload:
    """Takes the first `args.clusters` source clusters of the default recipe."""
    corpus, tokenizer = c2c_jax.read(args.input), pretrained.load_tokenizer()
    texts = {delexicalize(utterance): utterance.text for utterance in corpus}
    pairs = build_training_pairs(corpus, c2c_jax.load_config("default"))
    clusters = list(dict.fromkeys(pair.sources for pair in pairs))[: args.clusters]
    prompts = ["".join(f"{texts[source]}\n" for source in cluster) for cluster in clusters]
    *first_tokens, newline = (tokenizer.encode(text).ids[-1] for text in (*FIRST_WORDS, "\n"))
    prompt_ids = sorted((tokenizer.encode(prompt).ids for prompt in prompts), key=len)
    return Workload(prompt_ids, first_tokens, newline, args.max_tokens, args.beams)


def prepare_c2c(pretrained: PretrainedModel, work: Workload, precision: str | None) -> Job:
    """The end token copies the newline's embedding, and the rank tokens the first words'.

    DAA is computed with a weight of 0, so both sides decode from the same distribution.
    """
    hardware, architecture = Hardware(DevicesConfig(precision=precision)), pretrained.architecture
    precision = hardware.choose_inference_precision(architecture.width)
    layout = TokenLayout(architecture.vocabulary_size, 0, len(work.first_tokens))
    size, width = sharding.round_up(layout.size, VOCABULARY_MULTIPLE), architecture.width
    rows = np.resize([*range(layout.end), *[work.end_token] * 3, *work.first_tokens], size)
    weights = {
        f"backbone/{path}": array[rows] if path in ("tokens", "head") else array
        for path, array in pretrained.load_params().items()
    }
    for name in ("query", "key", "value"):
        weights[f"duplication/{name}/kernel"] = np.eye(width, dtype=np.float32)
        weights[f"duplication/{name}/bias"] = np.zeros(width, np.float32)
    decoder = Decoder(
        Cluster2Cluster(replace(architecture, vocabulary_size=size), layout),
        work.max_tokens,
        unflatten_params(put_for_inference(weights.items(), hardware, precision)),
        0.0,
        BeamSearch(work.beams) if work.beams else Sampling(),
        (AllowedTokens(),),
    )
    lengths, count = np.int32(list(map(len, work.prompts))), len(work.prompts)
    requests = Request(
        pad_rows(work.prompts, lengths.max()),
        lengths,
        np.full((count, layout.ranks, 1), layout.end, np.int32),
        np.full((count, layout.ranks), work.max_tokens, np.int32),
        np.tile(np.arange(layout.size) != work.end_token, (count, 1)),
    )
    batch_size = min(count, hardware.choose_decode_batch_size(layout.ranks, work.beams or 1, 1))

    def run() -> list[int]:
        sequences = sharding.map_in_batches(
            hardware.mesh,
            lambda batch: decode_on_mesh(decoder, *batch, hardware.mesh),
            (requests, np.arange(count)),
            batch_size,
        )
        return sequences.lengths.ravel().tolist()

    run()  # Compiles the step.
    return run


def convert_for_ctranslate2(model: str, directory: Path) -> Path:
    """Converts `model` into a subdirectory of `directory`, unless an earlier run has done so."""
    path = directory / model.replace("/", "--")
    if not (path / "model.bin").exists():
        ctranslate2.converters.TransformersConverter(model).convert(str(path), force=True)
    # A model without tokenizer_config.json gets null tokens, which CTranslate2 cannot load.
    config = json.loads((path / "config.json").read_text())
    config |= {name: config[name] or "" for name in ("bos_token", "eos_token", "unk_token")}
    (path / "config.json").write_text(json.dumps(config))
    return path


def prepare_ctranslate2(
    generator: ctranslate2.Generator, tokenizer: Tokenizer, work: Workload, batch_size: int | None
) -> Job:
    """One row for each rank. A `batch_size` of None prefills each prompt once for its ranks."""
    prompts = [list(map(tokenizer.id_to_token, prompt)) for prompt in work.prompts]
    first_tokens = [[tokenizer.id_to_token(token)] for token in work.first_tokens]
    generate = partial(
        generator.generate_batch,
        asynchronous=True,
        max_length=work.max_tokens,
        end_token=[work.end_token],
        return_end_token=True,
        include_prompt_in_result=False,
        **({"beam_size": work.beams} if work.beams else {"sampling_topk": 0}),
    )

    def run() -> list[int]:
        if batch_size:
            rows = [prompt + token for prompt in prompts for token in first_tokens]
            futures = generate(rows, max_batch_size=batch_size)
        else:
            # A call takes one static prompt. Keeping its cache would exempt repeats from prefill.
            futures = [
                future
                for prompt in prompts
                for future in generate(
                    first_tokens, static_prompt=prompt, cache_static_prompt=False
                )
            ]
        return [len(future.result().sequences_ids[0]) for future in futures]

    return run


def tune_ctranslate2(
    path: Path, tokenizer: Tokenizer, work: Workload, compute_type: str, batch_sizes: list[int]
) -> tuple[str, Job]:
    """Returns the fastest settings and their job: first the batching, then the split of threads."""

    def load_generator(workers: int) -> ctranslate2.Generator:
        threads = {"inter_threads": workers, "intra_threads": _CORE_COUNT // workers}
        generator = ctranslate2.Generator(str(path), compute_type=compute_type, **threads)
        prepare_ctranslate2(generator, tokenizer, work._replace(max_tokens=1, prompts=[[0]]), 1)()
        return generator

    def measure_trial(generator: ctranslate2.Generator, batch_size: int | None) -> Trial:
        job = prepare_ctranslate2(generator, tokenizer, work, batch_size)
        batching = f"batches of {batch_size}" if batch_size else "static prompts"
        workers = generator.num_generators
        name = (
            f"CTranslate2, {compute_type}, {batching}, {workers} x {_CORE_COUNT // workers} threads"
        )
        rate = measure_job(job).tokens_per_second
        print(f"{name}: {rate:.1f} tokens/s", file=sys.stderr, flush=True)
        return Trial(rate, name, batch_size, job)

    generator = load_generator(1)
    best = max(measure_trial(generator, size or None) for size in batch_sizes)
    for workers in range(2, _CORE_COUNT + 1):
        if _CORE_COUNT % workers == 0:
            best = max(best, measure_trial(load_generator(workers), best.batch_size))
    return best.name, best.job


def measure_job(job: Job) -> Measurement:
    """On one core this counts CPU time, which excludes other processes on that core."""
    clock = time.process_time if _CORE_COUNT == 1 else time.perf_counter
    start = clock()
    lengths = job()
    seconds = clock() - start
    return Measurement(len(lengths) / seconds, statistics.mean(lengths), sum(lengths) / seconds)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="openai-community/gpt2")
    add("--input", default="demo:train")
    add("--clusters", type=int, default=16)
    add("--max-tokens", type=int, default=24)
    add("--beams", type=int, help="default: sampling")
    add("--precision", choices=["bfloat16", "float32"], help="default: as the commands choose")
    add("--compute-types", nargs="*", default=["float32", "int8"], help="of CTranslate2")
    add(
        "--batch-sizes",
        nargs="+",
        type=int,
        default=[0, 12, 24, 96],
        help="rows in a CTranslate2 batch, of which the fastest is used; 0 is one static prompt",
    )
    add("--repeats", type=int, default=2)
    add("--directory", type=Path, default="out/ctranslate2", help="for the converted models")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    jax.config.update("jax_platforms", "cpu")
    pretrained = PretrainedModel.find(args.model)
    work, tokenizer = build_workload(pretrained, args), pretrained.load_tokenizer()
    jobs = {"c2c-jax": prepare_c2c(pretrained, work, args.precision)}
    for compute_type in args.compute_types:
        path = convert_for_ctranslate2(args.model, args.directory)
        name, job = tune_ctranslate2(path, tokenizer, work, compute_type, args.batch_sizes)
        jobs[name] = job

    # The sides alternate, so that variation in the load affects them equally.
    rounds = [list(map(measure_job, jobs.values())) for _ in range(args.repeats)]
    medians = [Measurement(*row) for row in np.median(rounds, axis=0)]
    print("| Decoder | Utterances/s | Mean length | Tokens/s | Ratio of c2c-jax's tokens/s |")
    print("|---|---|---|---|---|")
    for name, (utterance_rate, length, token_rate) in zip(jobs, medians, strict=True):
        ratio = medians[0].tokens_per_second / token_rate
        print(f"| {name} | {utterance_rate:.1f} | {length:.1f} | {token_rate:.1f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
