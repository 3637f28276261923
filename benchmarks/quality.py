"""Prints a table of the paper's BiLSTM's F1. A second run resumes the first."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from corpora import SETS
from study import Study

from c2c_jax.cli.options import start_jax
from c2c_jax.evaluation.statistics import compute_gain, summarize_spans

Rows = Iterator[Sequence[object]]

ABLATIONS = (
    "paper",
    "no_daa",
    "no_dor",
    "no_cross_expansion",
    "random_pairing",
    "one_by_one",
    "no_pretraining",
)
# A third of `paper`'s weights, for machines on which seven runs of it are too slow.
SMALL_MODEL = {"model.backbone": "distilbert/distilgpt2", "model.vocabulary": "words"}


def compare_arms(studies: Sequence[Study], args: argparse.Namespace) -> Rows:
    """The paper's BiLSTM on the test set."""
    yield "Set", "Recipe", "New", "baseline", "refill", "c2c", "Over baseline", "Over refill"
    for study in studies:
        for recipe in args.recipes:
            new, _ = study.augment(recipe, count=args.count)
            counts = [
                study.score_bilstm(arm, "test", args.seeds)
                for arm in ([], study.swap_values(len(new)), new)
            ]
            gains = (compute_gain(counts[-1], rival) for rival in counts[:-1])
            yield study.name, f"`{recipe}`", f"{len(new):,}", *map(_format_f1, counts), *gains


def compare_ablations(studies: Sequence[Study], args: argparse.Namespace) -> Rows:
    """The paper's ablations on the test set, with the diversity of the generator's raw output."""
    yield (
        "Set",
        "Recipe",
        "New",
        "F1",
        "Inter ratio",
        "Intra ratio",
        "Inter distance",
        "Intra distance",
    )
    for study in studies:
        for recipe in ABLATIONS:
            changes = SMALL_MODEL if args.small_model and recipe != "no_pretraining" else {}
            new, diversity = study.augment(recipe, changes, args.count)
            f1 = _format_f1(study.score_bilstm(new, "test", args.seeds))
            yield study.name, f"`{recipe}`", len(new), f1, *(f"{x:.2f}" for x in diversity)


def _format_f1(counts: np.ndarray) -> str:
    summary = summarize_spans(counts)
    return f"{summary.f1:.1f} ± {summary.f1_spread:.1f}"


def main() -> None:
    tables = {"arms": compare_arms, "ablations": compare_ablations}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("table", choices=tables, help=" ".join(f"{n}: {t.__doc__}" for n, t in tables.items()))
    add("--sets", nargs="+", choices=SETS, default=["ATIS-129", "Snips-130"])
    add("--recipes", nargs="+", default=["default"], help="for arms")
    add("--seeds", type=int, default=5)
    add("--count", type=int, help="new utterances; default: as many as the recipe makes")
    add("--vectors", help="a GloVe file; default: vectors from GPT-2")
    add("--small-model", action="store_true", help="ablate DistilGPT2 with the corpus's words")
    add(
        "--directory",
        type=Path,
        default=Path("out/quality"),
        help="empty it when the code changes",
    )
    args = parser.parse_args()

    start_jax()
    studies = [Study(name, args.directory, {"tagger.vectors": args.vectors}) for name in args.sets]
    for index, row in enumerate(tables[args.table](studies, args)):
        print("|", " | ".join(map(str, row)), "|", flush=True)
        if index == 0:
            print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
