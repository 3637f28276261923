"""The BiLSTM as a `TaggerModel`: its vocabulary, training batches and inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from c2c_jax.data.tokens import CorpusTokenizer
from c2c_jax.data.utterance import Utterance, collect_words, normalize_text
from c2c_jax.distributed import sharding
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.tagger import packing
from c2c_jax.tagger.bilstm import UNKNOWN, BiLSTM, WordTable
from c2c_jax.tagger.model import (
    Examples,
    HostParams,
    Labels,
    Scorer,
    TextScores,
    Tokens,
    TrainingTask,
    collect_intents,
)
from c2c_jax.tagger.settings import TaggerSettings
from c2c_jax.tagger.train_step import compute_logits
from c2c_jax.tagger.vectors import WordVectors

# Small, so that a word with no pretrained vector starts near the unknown word.
_RANDOM_VECTOR_STD = 0.1
# Tables are padded to a multiple of this, so that those of similar size share compiled steps.
_TABLE_SIZE_MULTIPLE = 256


@dataclass(frozen=True, eq=False)
class BiLSTMModel:
    network: BiLSTM
    labels: Labels
    words: tuple[str, ...]
    """The normalized training words. Their ids start after `UNKNOWN`."""
    unseen_vectors: WordVectors | None
    """For other words, which otherwise share one vector."""

    def split_text(self, text: str) -> tuple[str, ...]:
        return self._tokenizer(text)

    def encode_tokens(self, tokens: Tokens) -> list[int]:
        return [self._word_ids.get(normalize_text(token), UNKNOWN) for token in tokens]

    def make_scorer(self, weights: HostParams, hardware: Hardware) -> Scorer:
        mesh = sharding.make_data_mesh(jax.local_devices()[:1])
        params = sharding.put_sharded(weights, sharding.make_sharding(mesh))

        def score_texts(texts: Sequence[Tokens]) -> TextScores:
            lengths = np.array([len(text) for text in texts])
            numbers: dict[str, int] = {}
            numbered = [numbers.setdefault(token, len(numbers)) for text in texts for token in text]
            layout, spellings = packing.pack_for_inference(lengths), list(numbers)
            outputs = []
            for words, starts in zip(
                layout.gather(numbered, packing.PADDING), layout.starts, strict=True
            ):
                distinct = np.unique(words[words != packing.PADDING])
                entries: Any = np.searchsorted(distinct, words, side="right").astype(np.int32)
                table = self._make_word_table([spellings[number] for number in distinct])
                rows = packing.Rows(entries, starts)
                outputs.append(compute_logits(self.network, params, rows, table))
            tags, intents = map(layout.unpack, zip(*outputs, strict=True))
            return TextScores(tags, packing.average_sequences(intents, lengths))

        return score_texts

    def decode_tags(
        self, logits: Float[np.ndarray, "tokens tags"], lengths: packing.Lengths
    ) -> Int[np.ndarray, " tokens"]:
        """Chooses each token's tag independently, as the paper does."""
        return logits.argmax(axis=-1)

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words, UNKNOWN + 1)}

    @cached_property
    def _tokenizer(self) -> CorpusTokenizer:
        """Keeps training words such as `u.s.` in one token."""
        return CorpusTokenizer(Utterance((word,), ("O",)) for word in self.words)

    def _make_word_table(self, tokens: Tokens) -> WordTable:
        """Entry 0 is for padding."""
        size = sharding.round_up(len(tokens) + 1, _TABLE_SIZE_MULTIPLE)
        word_ids: Any = np.full(size, UNKNOWN, np.int32)
        word_ids[1 : len(tokens) + 1] = self.encode_tokens(tokens)
        if self.unseen_vectors is None:
            return WordTable(word_ids, 0.0)
        vectors: Any = np.zeros((size, self.network.vector_width), np.float32)
        for entry, token in enumerate(tokens, 1):
            if word_ids[entry] == UNKNOWN:
                vector = self.unseen_vectors.get_vector(normalize_text(token))
                vectors[entry] = 0 if vector is None else vector
        return WordTable(word_ids, vectors)


@dataclass(frozen=True, eq=False)
class PretrainedVectors:
    """The BiLSTM's `PretrainedWeights`."""

    vectors: WordVectors

    def build_task(
        self,
        training: Sequence[Utterance],
        settings: TaggerSettings,
        hardware: Hardware,
        seeds: Sequence[int],
    ) -> TrainingTask:
        words = tuple(sorted(collect_words(training)))
        tags = tuple(sorted({tag for utterance in training for tag in utterance.tags}))
        labels, table = Labels(tags, collect_intents(training)), self._make_embedding_table(words)
        sizes = (
            len(table),
            table.shape[1],
            len(tags),
            len(labels.intents),
            settings.width,
            settings.layers,
        )
        network = BiLSTM(*sizes, settings.dropout)
        model = BiLSTMModel(network, labels, words, self.vectors if settings.keep_unseen else None)
        examples = Examples(
            packing.concatenate(model.encode_tokens(utterance.tokens) for utterance in training),
            labels.encode_tags(training),
            labels.encode_intents(training),
            np.array([len(utterance.tokens) for utterance in training]),
        )
        sampled = [
            packing.sample_balanced_batches(
                examples.lengths, settings.updates, settings.batch_size, np.random.default_rng(seed)
            )
            for seed in seeds
        ]
        layout = packing.pack_batches(np.concatenate(sampled), examples.lengths)
        return TrainingTask(
            model=model,
            network=network,
            initial_params={"vectors": table},
            frozen_embeddings=None,
            batches=examples.make_batch(layout.reshape_batches(len(seeds), settings.updates)),
            learning_rates=np.full(settings.updates, settings.learning_rate, np.float32),
            # An LSTM's steps are sequential, so its rows are sharded only if `devices.data` is set.
            mesh=hardware.make_grid_mesh(len(seeds), batch_size=1),
            seeds_per_group=len(seeds),
        )

    def _make_embedding_table(self, words: Sequence[str]) -> Float[np.ndarray, "words width"]:
        shape = sharding.round_up(len(words) + 1, _TABLE_SIZE_MULTIPLE), self.vectors.table.shape[1]
        table = _RANDOM_VECTOR_STD * np.random.default_rng(0).standard_normal(shape, np.float32)
        table[UNKNOWN] = 0
        for index, word in enumerate(words, UNKNOWN + 1):
            if (vector := self.vectors.get_vector(word)) is not None:
                table[index] = vector
        return table
