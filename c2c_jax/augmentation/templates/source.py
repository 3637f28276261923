"""Cluster2Cluster as a candidate source: trained on demand, or loaded from a work directory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from c2c_jax.augmentation.stages import Candidate
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.templates.generation import generate_candidates
from c2c_jax.augmentation.templates.pairing import build_training_pairs
from c2c_jax.augmentation.templates.spec import GeneratorSpec, build_generator_spec
from c2c_jax.augmentation.templates.training import FoldTrainer, get_snapshot_names
from c2c_jax.augmentation.workdir import Workdir
from c2c_jax.config import Config
from c2c_jax.decoding.search import LogitProcessor
from c2c_jax.decoding.strategies import Strategy
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.models.params import FlatParams
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.training.snapshots import Snapshots


@dataclass
class Cluster2ClusterSource:
    """Without `workdir`, a fold is trained when it is first needed, so few are ever in memory."""

    statistics: CorpusStatistics
    config: Config
    training_seed: int
    workdir: Workdir | None
    progress: bool
    _pending_params: dict[int, FlatParams] = field(default_factory=dict)

    @cached_property
    def spec(self) -> GeneratorSpec:
        statistics, config, workdir = self.statistics, self.config, self.workdir
        if workdir and workdir.has_spec():
            return workdir.load_spec(statistics, config)
        pairs = build_training_pairs(statistics.usable, config)
        spec = build_generator_spec(statistics, pairs, config, self.training_seed, self._backbone)
        if workdir:
            workdir.save_spec(spec)
        return spec

    def check_trainable(self) -> None:
        """Raises `InputError` now if the corpus is too small or the backbone is unavailable."""
        _ = self.spec

    def train(self) -> None:
        """Trains and stores the folds that the work directory lacks."""
        workdir = self.workdir
        if not workdir or workdir.is_trained():
            return
        trainer, snapshots = self._trainer, workdir.get_snapshots(self.config)
        if trainer.frozen and not workdir.has_weights(None):
            workdir.save_weights(None, trainer.frozen)

        def train_group(group: Sequence[int]) -> None:
            results = trainer.train(group, snapshots, self.progress)
            for fold, result in zip(group, results, strict=True):
                if not workdir.has_weights(fold):
                    workdir.save_curves(fold, result.compute_curves())
                    workdir.save_weights(fold, result.weights)
            snapshots.discard(get_snapshot_names(group))

        for group in trainer.groups:
            if not all(map(workdir.has_weights, group)):
                train_group(group)
        snapshots.discard()  # Includes sequences that were decoded with replaced weights.
        del self._trainer

    def generate(
        self,
        *,
        count: int | None,
        seed: int,
        processors: Sequence[LogitProcessor],
        strategy: Strategy | None,
    ) -> list[Candidate]:
        """Decodes templates for about `count` utterances. A `strategy` overrides the config's."""
        self.train()
        return generate_candidates(
            self.spec,
            self._get_params,
            Hardware(self.config.devices),
            self.workdir.get_snapshots(self.config) if self.workdir else Snapshots(),
            count=count,
            seed=seed,
            processors=processors,
            strategy=strategy,
            progress=self.progress,
        )

    def _get_params(self, fold: int) -> Mapping[str, Any]:
        if self.workdir:
            return self.workdir.load_weights(self.spec, fold)
        if fold not in self._pending_params:
            (group,) = (group for group in self._trainer.groups if fold in group)
            results = self._trainer.train(group, Snapshots(), self.progress)
            self._pending_params.update(zip(group, (r.weights for r in results), strict=True))
        return self._trainer.frozen | self._pending_params.pop(fold)

    @cached_property
    def _backbone(self) -> PretrainedModel | None:
        name = self.config.model.backbone
        return PretrainedModel.find(name) if name else None

    @cached_property
    def _trainer(self) -> FoldTrainer:
        return FoldTrainer(self.spec, self._backbone, Hardware(self.config.devices))
