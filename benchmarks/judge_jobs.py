"""Writes the training sets of docs/quality.md, and the jobs with which judge.py scores them.

A second run skips the files that exist.
"""

import argparse
import json
import os
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import corpora
from candidates import write_corrupted_reply

import c2c_jax
from c2c_jax import Utterance
from c2c_jax.cli.options import start_jax
from c2c_jax.evaluation.data import Splits, swap_values
from c2c_jax.storage.files import write_atomically

CHAT_SETS = {"ATIS-129": "atis-129", "Snips-130": "snips-130", "HWU64-chat": "hwu-500"}
FULL_SETS = {"Snips-130": "Snips", "HWU64-500": "HWU64"}
LOG_SIZE, REFILL_COUNT = 2000, 3000


def build_arms(name: str, directory: Path) -> dict[str, Callable[[], Sequence[Utterance]]]:
    """Returns, for each arm, a function that gives the utterances that it adds."""
    train, dev, test = corpora.load(name)
    held_out = Splits(train, dev, test).held_out_texts
    chat = Path(os.environ["C2C_DATA"], "chat", CHAT_SETS.get(name, ""))

    def augment(changes: dict[str, Any] | None = None, **options: Any) -> Sequence[Utterance]:
        config, workdir = c2c_jax.load_config("default", changes), directory / "work" / name
        result = c2c_jax.augment(train, config, workdir=workdir, **options)
        print(name, result.report, sep="\n", flush=True)
        return result.new

    def sample_log(source: str, count: int) -> list[str]:
        excluded = held_out | {utterance.text_key for utterance in train}
        texts = [u.text for u in corpora.load(source).train if u.text_key not in excluded]
        return random.Random(0).sample(texts, count)

    def sample_mixed_log() -> list[str]:
        return sample_log(FULL_SETS[name], LOG_SIZE // 2) + sample_log("ATIS", LOG_SIZE // 2)

    def read_reply(has_values: bool = False, is_corrupted: bool = False) -> Any:
        path = chat.with_suffix(".jsonl")
        if is_corrupted:
            write_corrupted_reply(chat.name, path := directory / f"{name}.reply.txt", seed=0)
        reply = c2c_jax.read_candidates(path, train)
        lists = c2c_jax.read_candidates(chat.with_suffix(".values.json"), train)
        return replace(reply, values=lists.values) if has_values else reply

    return {
        "baseline": list,
        "c2c": augment,
        "refill": lambda: swap_values(train, REFILL_COUNT, 0, held_out),
        "shapes-only": lambda: augment({"generate.slot_types": "shapes"}),
        "unlabelled": lambda: augment(unlabelled=sample_log(FULL_SETS[name], LOG_SIZE)),
        "off-topic": lambda: augment(unlabelled=sample_mixed_log()),
        "chat": lambda: c2c_jax.read(chat.with_suffix(".jsonl")),
        "candidates": lambda: augment(candidates=read_reply()),
        "candidates-values": lambda: augment(candidates=read_reply(has_values=True)),
        "corrupted": lambda: augment(candidates=read_reply(is_corrupted=True)),
    }


def write_utterances(path: Path, utterances: Sequence[Utterance]) -> None:
    records = ({"tokens": u.tokens, "tags": u.tags, "intent": u.intent} for u in utterances)
    write_atomically(path, "".join(json.dumps(record) + "\n" for record in records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=corpora.SETS)
    parser.add_argument("arms", nargs="+")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--directory", type=Path, default=Path("out/judge"))
    args = parser.parse_args()

    start_jax()
    name, directory, splits = args.set, args.directory, corpora.load(args.set)
    held_out, arms = Splits(*splits).held_out_texts, build_arms(name, directory)
    for split in ("train", args.split):
        write_utterances(directory / f"{name}.{split}.jsonl", getattr(splits, split))
    for arm in args.arms:
        if not (path := directory / f"{name}.{arm}.jsonl").exists():
            write_utterances(path, [u for u in arms[arm]() if u.text_key not in held_out])
        job = {"train": [f"{name}.train.jsonl", path.name], "test": f"{name}.{args.split}.jsonl"}
        with (directory / "jobs.jsonl").open("a") as jobs:
            jobs.writelines(json.dumps(job | {"seed": seed}) + "\n" for seed in range(args.seeds))


if __name__ == "__main__":
    main()
