"""Corrupts a fifth of a chat model's utterances, and counts the lines that are rejected.

C2C_DATA=DIRECTORY python benchmarks/candidates.py [--output-directory DIRECTORY]
"""

import argparse
import os
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

import c2c_jax
from c2c_jax import Utterance
from c2c_jax.augmentation.llm.label_filter import filter_labels
from c2c_jax.augmentation.llm.markup import render_markup
from c2c_jax.augmentation.llm.reading import read_candidates
from c2c_jax.data.spans import align_utterance
from c2c_jax.data.utterance import collect_slots, find_tag_spans

CORRUPTED_SHARE = 0.2
CORRUPTIONS = ("wrong slot", "shifted span", "dropped span", "wrong intent", "malformed")
ORIGINALS = {
    "atis-129": ("atis/atis129_train", 129),
    "snips-130": ("snips/train", 130),
    "hwu-500": ("chat/hwu-500.originals.jsonl", 500),
}


def load_set(name: str) -> tuple[c2c_jax.Corpus, c2c_jax.Corpus]:
    """Returns the originals, and the chat model's utterances."""
    directory, (path, count) = Path(os.environ["C2C_DATA"]), ORIGINALS[name]
    return c2c_jax.read(directory / path)[:count], c2c_jax.read(directory / f"chat/{name}.jsonl")


def format_line(utterance: Utterance) -> str:
    annotated_text = align_utterance(utterance, utterance.text)
    assert annotated_text
    return f"{utterance.intent + ':' if utterance.intent else '-'} {render_markup(annotated_text)}"


def corrupt_line(
    utterance: Utterance, kind: str, originals: Sequence[Utterance], rng: random.Random
) -> str | None:
    """Returns None if `utterance` cannot have this kind of corruption."""
    if kind == "wrong intent":
        others = sorted({u.intent for u in originals if u.intent} - {utterance.intent})
        if not others:
            return None
        return format_line(Utterance(utterance.tokens, utterance.tags, rng.choice(others)))
    if not (spans := find_tag_spans(utterance.tags)):
        return None
    start, stop, slot = rng.choice(spans)
    if kind == "malformed":
        edits = [("]", ""), ("[", ""), (f"[{slot}: ", "["), (f"[{slot}:", f"[{slot}_entity:")]
        return format_line(utterance).replace(*rng.choice(edits), 1)
    tags = [*utterance.tags[:start], *["O"] * (stop - start), *utterance.tags[stop:]]
    if kind == "wrong slot":
        slot = rng.choice([other for other in collect_slots(originals) if other != slot])
    elif kind == "shifted span":
        shifts = [(start - 1, stop), (start + 1, stop), (start, stop - 1), (start, stop + 1)]
        valid = [(a, b) for a, b in shifts if 0 <= a < b <= len(tags) and set(tags[a:b]) == {"O"}]
        if not valid:
            return None
        start, stop = rng.choice(valid)
    if kind != "dropped span":
        tags[start:stop] = [f"B-{slot}", *[f"I-{slot}"] * (stop - start - 1)]
    return format_line(Utterance(utterance.tokens, tuple(tags), utterance.intent))


def write_corrupted_reply(name: str, path: Path, seed: int) -> list[str]:
    """Returns each line's kind of corruption, or "clean"."""
    (originals, utterances), rng = load_set(name), random.Random(seed)
    lines, kinds = list(map(format_line, utterances)), ["clean"] * len(utterances)
    remaining = round(CORRUPTED_SHARE * len(lines))
    for index in rng.sample(range(len(lines)), len(lines)):
        kind = rng.choice(CORRUPTIONS)
        if remaining and (line := corrupt_line(utterances[index], kind, originals, rng)):
            lines[index], kinds[index], remaining = line, kind, remaining - 1
    path.write_text("".join(f"{line}\n" for line in lines))
    return kinds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output-directory", type=Path, default=Path("corrupted"))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.output_directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in ORIGINALS:
        originals, path = load_set(name)[0], args.output_directory / f"{name}.txt"
        kinds = write_corrupted_reply(name, path, args.seed)
        validated = read_candidates(path, originals)
        filtered = filter_labels(validated, originals, c2c_jax.load_config(), args.seed)
        for stage, result in (("validation", validated), ("and label filter", filtered)):
            rejected = Counter(kinds[rejection.line - 1] for rejection in result.rejected)
            cells = (f"{rejected[kind]}/{kinds.count(kind)}" for kind in ("clean", *CORRUPTIONS))
            rows.append([name, stage, *cells])
    print(tabulate(rows, ["Set", "Rejected by", "clean", *CORRUPTIONS], tablefmt="github"))


if __name__ == "__main__":
    main()
