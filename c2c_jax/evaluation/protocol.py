"""The `evaluate` entry point: splits the data, augments it, and runs the experiment."""

import logging
import sys
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from c2c_jax.augmentation.llm.candidates import ExternalCandidates
from c2c_jax.augmentation.llm.reading import validate_candidates
from c2c_jax.augmentation.pipeline import augment
from c2c_jax.augmentation.pseudo_labels import UnlabeledText, check_unlabeled_texts
from c2c_jax.augmentation.review import Review
from c2c_jax.augmentation.slot_values.sources import SuppliedValues
from c2c_jax.augmentation.workdir import Workdir
from c2c_jax.config import Config, ConfigLike, check_seed, load_config
from c2c_jax.data.utterance import Utterance, collect_slots
from c2c_jax.errors import InputError
from c2c_jax.evaluation.data import Splits, extract_new_utterances, split_corpus
from c2c_jax.evaluation.experiment import run_arms
from c2c_jax.evaluation.leakage import check_leakage
from c2c_jax.evaluation.results import Evaluation
from c2c_jax.formats import Corpus, PathLike
from c2c_jax.tagger.pretrained import load_pretrained

_log = logging.getLogger(__name__)


def evaluate(
    train: Iterable[Utterance],
    config: ConfigLike = "default",
    *,
    dev: Iterable[Utterance] = (),
    test: Iterable[Utterance] | None = None,
    augmented: Iterable[Utterance] | None = None,
    values: SuppliedValues | None = None,
    count: int | None = None,
    intents: Collection[str] | None = None,
    balance: bool = False,
    candidates: ExternalCandidates | Iterable[Utterance] | None = None,
    unlabelled: Iterable[UnlabeledText] | None = None,
    seed: int = 0,
    workdir: PathLike | None = None,
    progress: bool = False,
) -> Evaluation:
    """Trains taggers with and without new utterances, and compares them on `test`.

    Args:
        train: The labelled originals. Generated utterances that were merged in are left out.
        config: A recipe's name, the path of a recipe file, or a `Config`.
        dev: Chooses each tagger's best checkpoint. By default the last one is used.
        test: By default, `config.evaluate.held_out_share` of `train` is held out.
        augmented: The new utterances, with or without the originals. It requires `test`. By
            default `augment` makes them, with the arguments from `values` to `unlabelled`, less
            any dev or test text.
        seed: For holding out, augmenting and training.
        workdir: Stores the generator, taggers and training curves, so that a rerun resumes.
        progress: Whether to show progress bars on standard error.
    """
    corpus, config = Corpus.from_utterances(train), load_config(config)
    augmented = None if augmented is None else Corpus.from_utterances(augmented)
    check_seed(seed)
    check_unlabeled_texts(unlabelled)
    if augmented is not None and test is None:
        raise InputError(
            "augmented data needs a test set of its own, because it was made from every utterance "
            "that could be held out; give test, or omit augmented"
        )
    if augmented is not None and any((values, count, intents, balance, candidates, unlabelled)):
        raise InputError(
            "values, count, intents, balance, candidates and unlabelled apply to augmenting, "
            "which has already been done; omit them, or omit augmented"
        )

    stored = Workdir(workdir) if workdir else None
    with stored.lock() if stored else nullcontext():
        originals = Review(corpus, workdir).originals
        if generated_count := len(corpus) - len(originals):
            _log.warning("Left %d generated utterance(s) out of the originals.", generated_count)
        splits = _build_splits(originals, dev, test, config.evaluate.held_out_share, seed)
        output_directory = stored.get_evaluation_directory() if stored else None
        if augmented is not None:
            if stored:
                stored.restrict_permissions((*corpus.input_paths, *augmented.input_paths))
            new = extract_new_utterances(augmented, splits.training)
            check_leakage(new, splits, augmented.source)
        else:
            training = Corpus.from_utterances(splits.training)
            load_pretrained(config, training)  # Reports a bad tagger config before augmenting.
            if stored:
                workdir = _open_generator_workdir(stored, training, corpus, config, seed)
            augmentation = augment(
                training,
                config,
                values=values and splits.filter_values(values),
                count=count,
                intents=intents,
                balance=balance,
                candidates=None
                if candidates is None
                else _filter_candidates(candidates, originals, splits),
                unlabelled=None if unlabelled is None else splits.filter_texts(unlabelled),
                seed=seed,
                workdir=workdir,
                progress=progress,
            )
            new = list(augmentation.new)
            if progress:
                print(augmentation.report, file=sys.stderr)
        return run_arms(
            splits, new, config, seed=seed, output_directory=output_directory, progress=progress
        )


def _build_splits(
    originals: Corpus,
    dev: Iterable[Utterance],
    test: Iterable[Utterance] | None,
    held_out_share: float,
    seed: int,
) -> Splits:
    """Raises `InputError` if the training and test sets have no labels in common."""
    is_held_out = test is None
    training, test = (
        split_corpus(originals, held_out_share, seed)
        if test is None
        else (originals, Corpus.from_utterances(test))
    )
    splits = Splits(training, list(dev), test, is_held_out)
    if not (splits.has_slots or is_held_out) and collect_slots(training) and collect_slots(test):
        raise InputError("none of the test set's slots is in the training set", test.source)
    if not (splits.has_slots or splits.has_intents):
        raise InputError(
            f"nothing can be scored: the training and {'held-out' if is_held_out else 'test'} sets "
            "must share a slot, or one of at least two intents",
            test.source,
        )
    return splits


def _filter_candidates(
    candidates: ExternalCandidates | Iterable[Utterance], originals: Corpus, splits: Splits
) -> ExternalCandidates:
    """Leaves out held-out texts and slots. Raises `InputError` if the rest derives from them."""
    if not isinstance(candidates, ExternalCandidates):
        candidates = validate_candidates(candidates, originals)
    utterances = [
        utterance
        for utterance in splits.filter_texts(candidates.utterances)
        if splits.held_out_slots.isdisjoint(collect_slots([utterance]))
    ]
    check_leakage(utterances, splits, "candidates")
    return replace(
        candidates, utterances=utterances, values=splits.filter_values(candidates.values)
    )


def _open_generator_workdir(
    stored: Workdir, training: Corpus, corpus: Corpus, config: Config, seed: int
) -> Path:
    """Returns `stored`, or a directory inside it if it has another job's generator.

    That generator cannot be reused: it may have been trained on the held-out utterances.
    """
    try:
        stored.open_for_training(training, config, seed, originals=corpus)
    except InputError:
        stored = Workdir(stored.get_evaluation_directory() / "generator")
        stored.open_for_training(training, config, seed, originals=corpus)
    return stored.path
