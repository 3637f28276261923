"""Times pairing, training and generation on one frame with many distinct templates.

Given an input, times only pairing, on that input. With --intents, times checking and filling on
corpora whose intents grow with their utterances.
"""

import argparse
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from typing import TypeVar

from workload import measure_seconds

import c2c_jax
from c2c_jax.augmentation.filters import build_generator_filters, filter_candidates
from c2c_jax.augmentation.slot_values.pools import Role
from c2c_jax.augmentation.slot_values.sources import ValueSources
from c2c_jax.augmentation.stages import Candidate, ValueList, list_original_candidates
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.synthesis import Synthesizer
from c2c_jax.augmentation.templates.pairing import build_training_pairs
from c2c_jax.data.templates import Template

PAIRING = ("pair paper", "pair default")
UTTERANCES_PER_INTENT = 100
SHARED_SLOT_COUNT = 20
WORDS = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou", repeat=3)]

Result = TypeVar("Result")


def one_frame(size: int) -> c2c_jax.Corpus:
    """The words are the same at every size, and the values grow with it."""
    rng, words = random.Random(0), [f"w{index}" for index in range(300)]
    wordings: dict[tuple[str, ...], None] = {}
    while len(wordings) < size:
        wordings[tuple(rng.choices(words, k=rng.randint(4, 10)))] = None

    def utterance(wording: tuple[str, ...]) -> c2c_jax.Utterance:
        start, end = ([f"city{index}"] for index in rng.sample(range(size), 2))
        chunks = [(None, [*wording, "from"]), ("from.city", start), (None, ["to"])]
        return c2c_jax.Utterance.from_chunks([*chunks, ("to.city", end)], "fly")

    return c2c_jax.Corpus.from_utterances(map(utterance, wordings))


def measure(stage: str, source: int | str, workdir: str) -> tuple[float, float]:
    """Seconds, and the process's peak memory in MB."""
    corpus = one_frame(source) if isinstance(source, int) else c2c_jax.read(source)
    if stage == "train":
        config = c2c_jax.load_config("tiny", {"train.epochs": 1, "train.max_updates": None})
        job = partial(c2c_jax.train, corpus, workdir, config)
    elif stage == "generate":
        job = partial(c2c_jax.generate, workdir, count=len(corpus))
    else:
        job = partial(
            build_training_pairs, corpus, c2c_jax.load_config(stage.removeprefix("pair "))
        )
    elapsed, unit = measure_seconds(job), 1 if sys.platform == "darwin" else 1024
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def make_intent_corpus(size: int, do_slots_grow: bool) -> c2c_jax.Corpus:
    """Intents have shared and own words, and three slots whose values are shared and own too."""
    rng, intent_count = random.Random(0), size // UTTERANCES_PER_INTENT
    names = iter(rng.sample(WORDS, len(WORDS)))

    def take_words(count: int) -> list[str]:
        return [next(names) for _ in range(count)]

    shared_words = take_words(30)
    slot_count = intent_count if do_slots_grow else SHARED_SLOT_COUNT
    slots = [(slot, take_words(1), take_words(10)) for slot in take_words(max(slot_count, 3))]
    utterances = []
    for intent in take_words(intent_count):
        words = shared_words + take_words(10) * 3
        roles = [
            (slot, cue, values * 2 + take_words(10)) for slot, cue, values in rng.sample(slots, 3)
        ]
        for _ in range(UTTERANCES_PER_INTENT):
            chunks: list[tuple[str | None, list[str]]] = [(None, rng.sample(words, 5))]
            for slot, cue, values in rng.sample(roles, 2):
                chunks += [(None, cue), (slot, [rng.choice(values)])]
            utterances.append(c2c_jax.Utterance.from_chunks(chunks, intent))
    return c2c_jax.Corpus.from_utterances(utterances)


def measure_checking_and_filling(corpus: c2c_jax.Corpus) -> dict[str, float]:
    """Returns each stage's CPU seconds, for as many candidates and outputs as `corpus` has rows."""
    seconds: dict[str, float] = {}

    def run_stage(stage: str, job: Callable[[], Result]) -> Result:
        start = time.process_time()
        result = job()
        seconds[stage] = time.process_time() - start
        return result

    def assign_values() -> list[dict[Role, ValueList]]:
        sources = ValueSources(statistics, {}, config)
        return [sources.assign_supplied(), sources.assign_typed()]

    statistics, config = CorpusStatistics(corpus), c2c_jax.load_config("default").generate
    run_stage("Statistics", lambda: statistics.rules)
    # Swapping two inner words gives a new wording that usually reaches the last rule.
    generated = [
        Candidate(Template((t.parts[0], t.parts[2], t.parts[1], *t.parts[3:]), t.intent), (t,))
        for t in statistics.templates
    ]
    filters = build_generator_filters(statistics, config)
    accepted, _ = run_stage("Filters", lambda: filter_candidates(generated, filters))
    value_lists = run_stage("Values", assign_values)
    words = {word for template in statistics.templates for word in template.words}
    synonyms = {word: {f"{word}s": 0.5} for word in words}
    synthesizer = Synthesizer(statistics, config, seed=0, count=len(corpus), synonyms=synonyms)
    candidates = list_original_candidates(statistics.templates) + accepted
    run_stage("Filling", lambda: synthesizer.run(value_lists, candidates))
    return seconds | {"Total": sum(seconds.values())}


def print_intent_scaling(sizes: list[int], repeat_count: int) -> None:
    """Prints each stage's fastest run. The sizes alternate, so that both see the same load."""
    # Loading the built-in types is a fixed cost, which would lower the ratios.
    measure_checking_and_filling(make_intent_corpus(3 * UTTERANCES_PER_INTENT, False))
    print("| Slots | Stage |", *(f"{size:,} |" for size in sizes), "Ratio |\n" + "|---" * 5 + "|")
    for shape, do_slots_grow in (("Fixed", False), ("Growing", True)):
        runs = [
            [measure_checking_and_filling(make_intent_corpus(n, do_slots_grow)) for n in sizes]
            for _ in range(repeat_count)
        ]
        for stage in runs[0][0]:
            small, large = (min(run[index][stage] for run in runs) for index in (0, 1))
            print(f"| {shape} | {stage} | {small:.2f} s | {large:.2f} s | {large / small:.1f}x |")


def in_fresh_process(stage: str, source: int | str, workdir: str) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, stage, source, workdir).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?")
    parser.add_argument("--sizes", type=int, nargs=2, default=[2_000, 20_000])
    parser.add_argument("--intents", action="store_true", help="time checking and filling")
    parser.add_argument("--repeats", type=int, default=3, help="runs for each size, with --intents")
    options = parser.parse_args()
    if options.intents:
        print_intent_scaling(options.sizes, options.repeats)
        return
    sources = [options.input] if options.input else options.sizes
    headings = [options.input] if options.input else [*(f"{n:,}" for n in sources), "Ratio"]
    print("| Stage |", " | ".join(headings), "|\n|---|" + "---|" * len(headings))
    with tempfile.TemporaryDirectory() as directory:
        for stage in PAIRING if options.input else (*PAIRING, "train", "generate"):
            costs = [in_fresh_process(stage, s, f"{directory}/{i}") for i, s in enumerate(sources)]
            cells = [f"{elapsed:.2f} s, {peak:.0f} MB" for elapsed, peak in costs]
            if not options.input:
                cells.append(", ".join(f"{b / a:.1f}x" for a, b in zip(*costs, strict=True)))
            print(f"| {stage} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
