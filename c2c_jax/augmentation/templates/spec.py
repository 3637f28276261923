"""Everything about a generator but its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np

from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.config import Config, ModelConfig
from c2c_jax.data.templates import ClusterPair
from c2c_jax.distributed.sharding import round_up
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus
from c2c_jax.models.cluster2cluster import Cluster2Cluster
from c2c_jax.models.packing import pack_cluster
from c2c_jax.models.params import FlatParams, flatten_params
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.models.transformer import Architecture
from c2c_jax.models.vocabulary import SubwordVocabulary, Vocabulary, WordVocabulary

# Accelerators multiply matrices of odd sizes at a fraction of their speed.
VOCABULARY_MULTIPLE = 64


@dataclass(frozen=True)
class GeneratorSpec:
    config: Config
    statistics: CorpusStatistics
    seed: int
    vocabulary: Vocabulary
    architecture: Architecture
    folds: tuple[tuple[ClusterPair, ...], ...]
    """Each fold's model generates from that fold's sources."""

    @cached_property
    def model(self) -> Cluster2Cluster:
        options = self.config.model
        return Cluster2Cluster(
            self.architecture,
            self.vocabulary.layout,
            options.adapter_rank or 0,
            options.dropout,
            options.slot_cues,
        )

    @property
    def corpus(self) -> Corpus:
        return self.statistics.corpus

    @property
    def pairs(self) -> list[ClusterPair]:
        return [pair for fold in self.folds for pair in fold]

    def get_training_pairs(self, fold: int) -> list[ClusterPair]:
        """Cross expansion: a model never trains on the pairs it generates from, unless alone."""
        others = self.folds[:fold] + self.folds[fold + 1 :]
        return [pair for other in others or self.folds for pair in other]

    def init_params(self, key: jax.Array) -> FlatParams:
        """Returns random values, drawn with `key`, for all the parameters."""
        example = pack_cluster(self.pairs[0], self.vocabulary)
        return flatten_params(self.model.init(key, example, daa_weight=0.0)["params"])

    def is_frozen(self, path: str) -> bool:
        """With adapters, training leaves the backbone's blocks and positions unchanged."""
        in_body = path.startswith(("backbone/block_", "backbone/positions"))
        return bool(self.config.model.adapter_rank) and in_body and "/adapter_" not in path

    def get_param_shapes(self, frozen: bool = False) -> dict[str, tuple[int, ...]]:
        """Returns the shapes of the trainable parameters, or of the `frozen` ones."""
        params = self._abstract_params
        return {path: params[path].shape for path in params if self.is_frozen(path) == frozen}

    @cached_property
    def _abstract_params(self) -> FlatParams:
        return jax.eval_shape(lambda: self.init_params(jax.random.key(0)))  # type: ignore[no-any-return]


def build_generator_spec(
    statistics: CorpusStatistics,
    pairs: Sequence[ClusterPair],
    config: Config,
    seed: int,
    pretrained: PretrainedModel | None,
) -> GeneratorSpec:
    """Chooses the vocabulary, the architecture and the folds.

    Args:
        corpus: The original utterances.
        pairs: The cluster pairs of `corpus`.
        config: The recipe.
        seed: Seeds the folds, the initial weights and the training order.
        pretrained: The backbone, or None to train from scratch.
    """
    templates = list(statistics.template_indices)
    text: WordVocabulary | SubwordVocabulary
    if pretrained and config.model.vocabulary == "subwords":
        text = SubwordVocabulary(pretrained.load_tokenizer())
    else:
        text = WordVocabulary(
            tuple(sorted({word for template in templates for word in template.words}))
        )
    slots = tuple(sorted({slot for template in templates for slot in template.slots}))
    vocabulary = Vocabulary(text, slots, config.pairing.ranks)

    longest_source = max(len(vocabulary.encode_cluster(pair.sources)) for pair in pairs)
    targets = {target for pair in pairs for target in pair.targets}
    longest_target = max(config.model.max_tokens, *(len(vocabulary.encode(t)) for t in targets))
    positions = longest_source + longest_target + 1
    architecture = (
        pretrained.architecture
        if pretrained
        else _make_scratch_architecture(config.model, positions)
    )
    if positions > architecture.positions:
        raise InputError(
            f"a cluster needs {positions} positions and the backbone has {architecture.positions}; "
            "lower config.pairing.max_source_size or config.model.max_tokens"
        )
    size = round_up(vocabulary.layout.size, VOCABULARY_MULTIPLE)
    architecture = replace(architecture, vocabulary_size=size, positions=positions)
    folds = _split_into_folds(pairs, config.train.folds, seed)
    return GeneratorSpec(config, statistics, seed, vocabulary, architecture, folds)


def _make_scratch_architecture(config: ModelConfig, positions: int) -> Architecture:
    width = config.scratch_heads * config.scratch_head_width
    return Architecture(0, positions, config.scratch_layers, width, config.scratch_heads, 4 * width)


def _split_into_folds(
    pairs: Sequence[ClusterPair], fold_count: int, seed: int
) -> tuple[tuple[ClusterPair, ...], ...]:
    order = np.random.default_rng(seed).permutation(len(pairs)).tolist()
    shuffled = [pairs[index] for index in order]
    return tuple(tuple(shuffled[fold::fold_count]) for fold in range(min(fold_count, len(pairs))))
