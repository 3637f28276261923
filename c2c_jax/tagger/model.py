"""What the encoder and the BiLSTM share: their labels, batches and interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from c2c_jax.data.utterance import Utterance
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.tagger.packing import Layout, Lengths, Rows, concatenate
from c2c_jax.tagger.settings import TaggerSettings

NO_LABEL = -1

Tokens = Sequence[str]
HostParams = dict[str, np.ndarray]


@dataclass(frozen=True)
class Labels:
    tags: tuple[str, ...]
    intents: tuple[str, ...]

    def count_classes(self) -> tuple[int, int]:
        return len(self.tags), len(self.intents)

    def encode_tags(self, utterances: Sequence[Utterance]) -> Int[np.ndarray, " tokens"]:
        ids = {tag: index for index, tag in enumerate(self.tags)}
        return concatenate([ids[tag] for tag in utterance.tags] for utterance in utterances)

    def encode_intents(self, utterances: Sequence[Utterance]) -> Int[np.ndarray, " utterances"]:
        ids = {intent: index for index, intent in enumerate(self.intents)}
        return np.array([ids[u.intent] if u.intent else NO_LABEL for u in utterances])


def collect_intents(utterances: Sequence[Utterance]) -> tuple[str, ...]:
    return tuple(sorted({utterance.intent for utterance in utterances if utterance.intent}))


class Logits(NamedTuple):
    """A network's output at each step. A sequence's intent logits are the mean over its steps."""

    tags: Float[Array, "rows steps tags"]
    intents: Float[Array, "rows steps intents"]


class TextScores(NamedTuple):
    """The logits of some texts, whose tokens are concatenated."""

    tags: Float[np.ndarray, "tokens tags"]
    intents: Float[np.ndarray, "texts intents"]


Scorer = Callable[[Sequence[Tokens]], TextScores]


class Batch(NamedTuple):
    rows: Rows
    tags: Int[Array, "*batch rows steps"]
    intents: Int[Array, "*batch rows steps"]
    """`NO_LABEL` except at the start of a sequence that has an intent."""


class Examples(NamedTuple):
    """Labelled sequences, concatenated."""

    ids: Int[np.ndarray, " items"]
    tags: Int[np.ndarray, " items"]
    intents: Int[np.ndarray, " sequences"]
    lengths: Lengths

    def make_batch(self, layout: Layout) -> Batch:
        intents = layout.gather(np.repeat(self.intents, self.lengths), NO_LABEL)
        fields: list[Any] = [
            layout.gather(self.ids, 0),
            layout.starts,
            layout.gather(self.tags, NO_LABEL),
            np.where(layout.starts, intents, NO_LABEL),
        ]
        return Batch(Rows(*fields[:2]), *fields[2:])


class TaggerModel(Protocol):
    """A tagger apart from its trained weights."""

    @property
    def labels(self) -> Labels: ...

    def split_text(self, text: str) -> tuple[str, ...]:
        """Splits a string into the tokens that are tagged."""

    def make_scorer(self, weights: HostParams, hardware: Hardware) -> Scorer:
        """Puts `weights` on this host's devices, and returns the function that applies them."""

    def decode_tags(
        self, logits: Float[np.ndarray, "tokens tags"], lengths: Lengths
    ) -> Int[np.ndarray, " tokens"]:
        """Chooses a tag for each token of texts that have `lengths` tokens."""


@dataclass(frozen=True)
class TrainingTask:
    """The model-specific inputs of the training loop."""

    model: TaggerModel
    network: nn.Module
    """Maps `(rows, frozen_embeddings, training)` to `Logits`."""
    initial_params: HostParams
    """The trained parameters that do not start at random."""
    frozen_embeddings: Float[np.ndarray, "vocabulary width"] | None
    batches: Batch
    """Its leading axes are the seeds and the updates."""
    learning_rates: Float[np.ndarray, " updates"]
    mesh: Mesh
    seeds_per_group: int
    """How many seeds train at once."""
    learning_rate_scales: tuple[tuple[str, float], ...] = ()
    """Multiplies the learning rate of the parameters whose paths have a given prefix."""


class PretrainedWeights(Protocol):
    """What a tagger starts from. One instance can serve several trainings."""

    def build_task(
        self,
        training: Sequence[Utterance],
        settings: TaggerSettings,
        hardware: Hardware,
        seeds: Sequence[int],
    ) -> TrainingTask: ...
