"""Scores the default tagger, beside the same encoder fine-tuned in Transformers by judge.py."""

import argparse

import corpora
import numpy as np
from judge import measure_slot_f1

import c2c_jax
from c2c_jax.tagger.training import score_tagger, train_taggers


def format_scores(scores: np.ndarray) -> str:
    return f"{scores.mean():.1f} ({scores.min():.1f} to {scores.max():.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=corpora.SETS)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    print("| Set | Slot F1, Transformers | Slot F1 | Intent accuracy |\n|---|---|---|---|")
    for name in args.sets:
        splits, seeds = corpora.load(name), range(args.seeds)
        scored = getattr(splits, args.split)
        runs = train_taggers(splits.train, c2c_jax.load_config(), seeds=seeds)
        scores = np.array([score_tagger(tagger, scored) for tagger in runs.taggers], float)
        rival_f1 = np.array([measure_slot_f1(splits.train, scored, seed) for seed in seeds])
        print(f"| {name} | {' | '.join(map(format_scores, (rival_f1, *scores.T)))} |", flush=True)


if __name__ == "__main__":
    main()
