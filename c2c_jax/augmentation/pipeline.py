"""The public functions that augment a corpus."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from c2c_jax.augmentation.assembly import Request, run_stages
from c2c_jax.augmentation.llm.candidates import ExternalCandidates
from c2c_jax.augmentation.models import Models
from c2c_jax.augmentation.pseudo_labels import UnlabeledText
from c2c_jax.augmentation.report import Report
from c2c_jax.augmentation.review import Review
from c2c_jax.augmentation.slot_values.sources import (
    SuppliedValues,
)
from c2c_jax.augmentation.workdir import Workdir
from c2c_jax.config import ConfigLike, check_seed, load_config
from c2c_jax.data.utterance import Utterance
from c2c_jax.decoding.search import LogitProcessor
from c2c_jax.decoding.strategies import Strategy
from c2c_jax.formats import Corpus, PathLike


@dataclass(frozen=True)
class Augmentation:
    originals: Corpus
    new: Corpus
    report: Report

    @property
    def combined(self) -> Corpus:
        """The originals, then the new utterances."""
        return self.originals + self.new


def augment(
    utterances: Iterable[Utterance],
    config: ConfigLike = "default",
    *,
    values: SuppliedValues | None = None,
    count: int | None = None,
    intents: Collection[str] | None = None,
    balance: bool = False,
    candidates: ExternalCandidates | Iterable[Utterance] | None = None,
    unlabelled: Iterable[UnlabeledText] | None = None,
    seed: int = 0,
    workdir: PathLike | None = None,
    processors: Sequence[LogitProcessor] = (),
    strategy: Strategy | None = None,
    progress: bool = False,
) -> Augmentation:
    """Trains on `utterances` and generates new ones.

    Args:
        utterances: The labelled originals.
        config: A recipe's name, the path of a recipe file, or a `Config`.
        values: By slot, more values, or a mapping with its `type` or `pattern`.
        count: The number of new utterances. By default the recipe chooses.
        intents: The intents to augment. By default, all.
        balance: Whether to equalize the intents' sizes, instead of keeping their proportions.
        candidates: Labelled utterances from another source, or what `read_candidates` returns.
        unlabelled: Texts to pseudo-label, such as the lines of a log.
        seed: For training and for sampling.
        workdir: Stores what is trained, so that a rerun resumes, and the review of its outputs.
        processors: Logit processors for the Cluster2Cluster decoders.
        strategy: The search strategy of those decoders. By default the config chooses.
        progress: Whether to show progress bars on standard error.
    """
    request = Request(
        values or {}, count, seed, intents, balance, candidates, unlabelled, processors, strategy
    )
    corpus, config = Corpus.from_utterances(utterances), load_config(config)
    with nullcontext() if workdir is None else Workdir(workdir).lock():
        models = Models.create(corpus, config, seed, workdir, progress)
        return _augment(models, corpus, request)


def train(
    utterances: Iterable[Utterance],
    workdir: PathLike,
    config: ConfigLike = "default",
    *,
    seed: int = 0,
    progress: bool = False,
) -> None:
    """Trains into `workdir`, resuming an earlier call. The arguments are as for `augment`."""
    check_seed(seed)
    corpus, config = Corpus.from_utterances(utterances), load_config(config)
    with Workdir(workdir).lock():
        Models.create(corpus, config, seed, workdir, progress).train()


def generate(
    workdir: PathLike,
    changes: Mapping[str, Any] | None = None,
    *,
    values: SuppliedValues | None = None,
    count: int | None = None,
    intents: Collection[str] | None = None,
    balance: bool = False,
    candidates: ExternalCandidates | Iterable[Utterance] | None = None,
    unlabelled: Iterable[UnlabeledText] | None = None,
    seed: int = 0,
    processors: Sequence[LogitProcessor] = (),
    strategy: Strategy | None = None,
    progress: bool = False,
) -> Augmentation:
    """Generates from a trained `workdir`. The other arguments are as for `augment`.

    Args:
        workdir: Made by `train`, or by `augment` with `workdir`.
        changes: Overrides `generate.*` and `devices.*` fields of the stored config.
    """
    request = Request(
        values or {}, count, seed, intents, balance, candidates, unlabelled, processors, strategy
    )
    with Workdir(workdir).lock(required=False):
        models = Models.load(workdir, changes, progress)
        input_corpus = Workdir(workdir).load_originals()
        return _augment(models, input_corpus, request)


def _augment(models: Models, originals: Corpus, request: Request) -> Augmentation:
    new, report = run_stages(models, originals, request)
    if originals.utterances != models.corpus.utterances:
        indices = {utterance: index for index, utterance in enumerate(originals)}
        for origin in (utterance.extra["origin"] for utterance in new):
            sources = (models.corpus[index] for index in origin["sources"])
            origin["sources"] = [indices[source] for source in sources if source in indices]
    review = Review(originals, models.workdir.path if models.workdir else None)
    report = replace(report, notes=[*report.notes, *filter(None, [str(review)])])
    reviewed = tuple(review.filter_new(new))
    return Augmentation(originals, replace(originals, utterances=reviewed), report)
