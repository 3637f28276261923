"""Trains and scores the three arms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from c2c_jax.augmentation.diversity import measure_diversity
from c2c_jax.config import Config
from c2c_jax.data.templates import collect_templates, delexicalize
from c2c_jax.data.utterance import Utterance, collect_slots
from c2c_jax.distributed import hosts
from c2c_jax.evaluation import statistics
from c2c_jax.evaluation.arms import BASELINE, C2C, COMPARISONS, REFILL, Arm, Gains
from c2c_jax.evaluation.data import Splits, swap_values
from c2c_jax.evaluation.results import Evaluation
from c2c_jax.storage import files
from c2c_jax.tagger.pretrained import load_pretrained
from c2c_jax.tagger.scoring import count_spans
from c2c_jax.tagger.settings import count_updates
from c2c_jax.tagger.tagger import Tagger
from c2c_jax.tagger.training import TaggerRuns, train_taggers
from c2c_jax.training.snapshots import Snapshots
from c2c_jax.training.summaries import write_summaries


class _ScoredArm(NamedTuple):
    arm: Arm
    span_counts: statistics.SeedCounts | None
    intent_counts: statistics.SeedCounts | None


def run_arms(
    splits: Splits,
    new: Sequence[Utterance],
    config: Config,
    *,
    seed: int,
    output_directory: Path | None,
    progress: bool,
) -> Evaluation:
    """Trains every arm with the same seeds, pretrained weights and number of updates.

    Args:
        splits: The original utterances.
        new: The utterances to evaluate. Those with a test or dev text are left out.
        config: Its `tagger`, `evaluate` and `devices` sections apply.
        seed: The first tagger's seed. The others follow it.
        output_directory: Where snapshots, taggers and training curves are stored, if anywhere.
        progress: Whether to show progress bars on standard error.
    """
    training, held_out_texts = splits.training, splits.held_out_texts
    kept = [utterance for utterance in new if utterance.text_key not in held_out_texts]
    pretrained = load_pretrained(config, training, kept)
    update_count = count_updates(config.tagger, len(training))
    seeds = [(seed + index) % 2**32 for index in range(config.evaluate.seeds)]
    snapshot_directory = output_directory and output_directory / "snapshots"
    snapshots = Snapshots(snapshot_directory, config.devices.snapshot_seconds)

    def run_arm(name: str, additions: Sequence[Utterance]) -> _ScoredArm:
        runs = train_taggers(
            [*training, *additions],
            config,
            dev=splits.dev,
            seeds=seeds,
            update_count=update_count,
            pretrained=pretrained,
            snapshots=snapshots,
            progress_label=f"Tagger, {name}" if progress else None,
        )
        if output_directory:
            path = output_directory / f"{name}.safetensors"
            hosts.run_on_leader(files.write_atomically, path, runs.taggers[0].to_bytes())
            hosts.run_on_leader(_write_curves, runs, seeds, output_directory / "curves" / name)
        return _score_arm(runs.taggers, additions, splits, collect_slots([*training, *kept]))

    scored = dict.fromkeys((BASELINE, REFILL), run_arm(BASELINE, []))
    if collect_slots(training):
        scored[REFILL] = run_arm(REFILL, swap_values(training, len(kept), seed, held_out_texts))
    scored[C2C] = run_arm(C2C, kept)
    snapshots.discard()
    return Evaluation(
        arms={name: result.arm for name, result in scored.items()},
        gains=_compare_arms({name: result.span_counts for name, result in scored.items()}),
        intent_gains=_compare_arms({name: result.intent_counts for name, result in scored.items()}),
        training=training,
        test=splits.test,
        test_in_training=[u for u in splits.test if u.text_key not in held_out_texts],
        held_out=splits.is_test_held_out,
        dropped_count=len(new) - len(kept),
        seed_count=len(seeds),
        update_count=update_count,
    )


def _score_arm(
    taggers: Sequence[Tagger], additions: Sequence[Utterance], splits: Splits, slots: Sequence[str]
) -> _ScoredArm:
    test, templates = splits.test, list(map(delexicalize, additions))
    predictions = [tagger.tag_all([utterance.tokens for utterance in test]) for tagger in taggers]
    diversity = measure_diversity(templates, collect_templates(splits.training))
    # The copy does not keep the tagger's weights on the device.
    arm = Arm(additions, None, {}, None, diversity if additions else None, replace(taggers[0]))
    span_counts = intent_counts = None
    if splits.has_slots:
        slots = sorted({*slots, *collect_slots(test)})
        predicted_tags = [[utterance.tags for utterance in run] for run in predictions]
        counts = count_spans(predicted_tags, [utterance.tags for utterance in test], slots)
        span_counts = counts.sum(axis=2)
        by_slot = {
            slot: statistics.summarize_spans(counts[:, :, i]) for i, slot in enumerate(slots)
        }
        arm = replace(arm, overall=statistics.summarize_spans(span_counts), slots=by_slot)
    if splits.has_intents:
        expected = {index: u.intent for index, u in enumerate(test) if u.intent}
        predicted = [[str(run[index].intent) for index in expected] for run in predictions]
        intents = predicted, list(expected.values())
        intent_counts = statistics.count_intents(*intents)
        arm = replace(arm, intent_summary=statistics.summarize_intents(*intents))
    return _ScoredArm(arm, span_counts, intent_counts)


def _compare_arms(counts_by_arm: Mapping[str, statistics.SeedCounts | None]) -> Gains:
    counts = {name: counts for name, counts in counts_by_arm.items() if counts is not None}
    return {(a, b): statistics.compute_gain(counts[a], counts[b]) for a, b in COMPARISONS if counts}


def _write_curves(runs: TaggerRuns, seeds: Sequence[int], directory: Path) -> None:
    files.remove_path(directory)  # An earlier evaluation may have had other seeds.
    dev_scores = {"dev_f1": runs.dev_f1, "dev_intent_accuracy": runs.dev_intent_accuracy}
    for index, seed in enumerate(seeds):
        curves = {
            name: {update: scores[index] for update, scores in by_update.items()}
            for name, by_update in dev_scores.items()
        }
        curves["loss"] = dict(enumerate(runs.losses[index], 1))
        write_summaries(directory / f"seed-{seed}", curves)
