"""A pretrained encoder with a slot head and an intent head, as a `TaggerModel`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from c2c_jax.data.tokens import CLITIC, tokenize
from c2c_jax.data.utterance import Utterance, collect_slots, collect_words
from c2c_jax.distributed import sharding
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.models.bert import Bert, BertArchitecture
from c2c_jax.models.bert_layout import TOKEN_TABLE, load_bert
from c2c_jax.models.hub import ModelRepository
from c2c_jax.tagger import packing, viterbi
from c2c_jax.tagger.model import (
    NO_LABEL,
    Examples,
    HostParams,
    Labels,
    Logits,
    Scorer,
    TextScores,
    Tokens,
    TrainingTask,
    collect_intents,
)
from c2c_jax.tagger.pieces import PieceTokenizer
from c2c_jax.tagger.settings import TaggerSettings
from c2c_jax.tagger.train_step import compute_logits

# The heads start at zero and have few updates to grow, so they get higher learning rates.
_LEARNING_RATE_SCALES = (("tags/", 8.0), ("intents/", 30.0))
_WARMUP_FRACTION = 0.1
_MIN_ROW_LENGTH = 64
_INFERENCE_STEPS_PER_DEVICE = 1024


class EncoderNetwork(nn.Module):
    architecture: BertArchitecture
    tag_count: int
    intent_count: int
    dropout: float = 0.0
    precision: str = "float32"

    @nn.compact
    def __call__(
        self, rows: packing.Rows, embeddings: Float[Array, "entries width"], training: bool = False
    ) -> Logits:
        mask = rows.make_sequence_mask()
        positions = jnp.tril(mask, -1).sum(axis=-1)
        encoder = Bert(self.architecture, self.dropout, self.precision, name="encoder")
        hidden = encoder(embeddings[rows.ids], positions, mask, training)

        def apply_head(name: str, class_count: int) -> Array:
            if not class_count:
                return hidden[..., :0]
            head = nn.Dense(class_count, kernel_init=nn.initializers.zeros, name=name)
            return head(hidden)

        return Logits(apply_head("tags", self.tag_count), apply_head("intents", self.intent_count))


@dataclass(frozen=True, eq=False)
class EncoderModel:
    architecture: BertArchitecture
    labels: Labels
    tokenizer: PieceTokenizer
    embeddings: Float[np.ndarray, "vocabulary width"]
    """The pretrained token embeddings, which are not fine-tuned."""
    clitics: tuple[str, ...]
    """Suffixes such as `'s` that were separate tokens in training."""

    def split_text(self, text: str) -> tuple[str, ...]:
        tokens = tokenize(text)
        return tuple(chain(*map(self._split_clitic, tokens))) if self.clitics else tokens

    def make_scorer(self, weights: HostParams, hardware: Hardware) -> Scorer:
        precision = choose_precision(hardware)
        network = EncoderNetwork(self.architecture, *self.labels.count_classes(), 0.0, precision)
        mesh = sharding.make_data_mesh(jax.local_devices()[: len(hardware.devices)])
        cast_weights = {
            path: array.astype(jnp.dtype(precision)) if _is_block_kernel(path) else array
            for path, array in weights.items()
        }
        params = sharding.put_sharded(cast_weights, sharding.make_sharding(mesh))
        row_length = self.tokenizer.window_length

        def score_texts(texts: Sequence[Tokens]) -> TextScores:
            pieces = self.tokenizer.encode_texts(texts)
            lengths = pieces.window_lengths
            rows = list(packing.fill_rows(range(len(lengths)), lengths, row_length))
            # There are two shapes: a row for each device for a short input, or a full batch.
            row_count = mesh.size
            if len(rows) > row_count:
                row_count *= max(_INFERENCE_STEPS_PER_DEVICE // row_length, 1)
            rows += [packing.make_empty_row(row_length)] * (-len(rows) % row_count)
            layout = packing.stack_layouts(rows).reshape_batches(-1, row_count)
            outputs = []
            for ids, starts in zip(layout.gather(pieces.ids, 0), layout.starts, strict=True):
                entries: Any = np.arange(ids.size, dtype=np.int32).reshape(ids.shape)
                inputs = packing.Rows(entries, starts), self.embeddings[ids.ravel()]
                outputs.append(compute_logits(network, params, *sharding.shard_batch(mesh, inputs)))
            tags, intents = map(layout.unpack, zip(*outputs, strict=True))
            return TextScores(
                viterbi.merge_piece_logits(tags[pieces.is_content], pieces.token_lengths),
                packing.average_sequences(intents, pieces.text_lengths),
            )

        return score_texts

    def decode_tags(
        self, logits: Float[np.ndarray, "tokens tags"], lengths: packing.Lengths
    ) -> Int[np.ndarray, " tokens"]:
        return viterbi.decode_bio(logits, lengths)

    def _split_clitic(self, token: str) -> tuple[str, ...]:
        for clitic in self.clitics:
            if len(token) > len(clitic) and token[-len(clitic) :].lower() == clitic:
                return token[: -len(clitic)], token[-len(clitic) :]
        return (token,)


@dataclass(frozen=True, eq=False)
class PretrainedEncoder:
    """The encoder's `PretrainedWeights`. They fix the batch shape, so trainings compile once."""

    architecture: BertArchitecture
    params: HostParams
    embeddings: Float[np.ndarray, "vocabulary width"]
    tokenizer: PieceTokenizer
    mean_length: float
    """Pieces in an utterance."""

    @classmethod
    def load(cls, repository: ModelRepository, corpus: Sequence[Utterance]) -> "PretrainedEncoder":
        """Loads `repository`, and fits the row length to `corpus`."""
        architecture, params = load_bert(repository)
        tokenizer = PieceTokenizer.load(repository, architecture)
        lengths = tokenizer.encode_texts([utterance.tokens for utterance in corpus]).text_lengths
        # A few outliers are split into windows, since longer rows make every update slower.
        row_length = sharding.round_up(math.ceil(np.quantile(lengths, 0.99)), _MIN_ROW_LENGTH)
        row_length = min(row_length, architecture.position_count)
        embeddings = params.pop(TOKEN_TABLE)
        params = {f"encoder/{path}": array for path, array in params.items()}
        tokenizer = PieceTokenizer(tokenizer.backend, row_length)
        return cls(architecture, params, embeddings, tokenizer, lengths.clip(0, row_length).mean())

    def build_task(
        self,
        training: Sequence[Utterance],
        settings: TaggerSettings,
        hardware: Hardware,
        seeds: Sequence[int],
    ) -> TrainingTask:
        slot_tags = (f"{prefix}-{slot}" for slot in collect_slots(training) for prefix in "BI")
        labels = Labels(("O", *slot_tags), collect_intents(training))
        clitics = tuple(sorted(filter(CLITIC.fullmatch, collect_words(training))))
        examples, row_length = self._encode(training, labels), self.tokenizer.window_length
        row_count = max(round(settings.batch_size * self.mean_length / row_length), 1)
        rows = [
            row
            for seed in seeds
            for row in islice(
                packing.fill_rows(
                    _shuffle_forever(len(examples.lengths), seed), examples.lengths, row_length
                ),
                settings.updates * row_count,
            )
        ]
        layout = packing.stack_layouts(rows).reshape_batches(len(seeds), -1, row_count)
        warmup = math.ceil(_WARMUP_FRACTION * settings.updates)
        mesh = hardware.make_grid_mesh(len(seeds), row_count)
        precision = choose_precision(hardware)
        return TrainingTask(
            model=EncoderModel(self.architecture, labels, self.tokenizer, self.embeddings, clitics),
            network=EncoderNetwork(
                self.architecture,
                *labels.count_classes(),
                settings.dropout,
                precision,
            ),
            initial_params=self.params,
            frozen_embeddings=self.embeddings,
            batches=examples.make_batch(layout),
            learning_rates=np.interp(
                np.arange(settings.updates),
                [-1, warmup - 1, settings.updates],
                [0, settings.learning_rate, 0],
            ).astype(np.float32),
            learning_rate_scales=_LEARNING_RATE_SCALES,
            mesh=mesh,
            # Seeds that share a device gain no speed for their memory.
            seeds_per_group=mesh.shape[sharding.MODEL_AXIS],
        )

    def make_embedder(
        self, hardware: Hardware
    ) -> Callable[[Sequence[Tokens]], Float[np.ndarray, "texts width"]]:
        """The function gives the mean of each text's last hidden states, scaled to unit length."""
        width = self.architecture.width
        # With an identity matrix as the intent head, the intent logits are that mean.
        head = {"intents/kernel": np.eye(width, dtype="f"), "intents/bias": np.zeros(width, "f")}
        labels = Labels((), ("",) * width)
        model = EncoderModel(self.architecture, labels, self.tokenizer, self.embeddings, ())
        score_texts = model.make_scorer(self.params | head, hardware)

        def embed_texts(texts: Sequence[Tokens]) -> Float[np.ndarray, "texts width"]:
            means = score_texts(texts).intents
            return means / np.linalg.norm(means, axis=1, keepdims=True)

        return embed_texts

    def _encode(self, training: Sequence[Utterance], labels: Labels) -> Examples:
        pieces = self.tokenizer.encode_texts([utterance.tokens for utterance in training])
        piece_tags = np.repeat(labels.encode_tags(training), pieces.token_lengths)
        is_later = packing.find_positions(pieces.token_lengths) > 0
        piece_tags[is_later] = viterbi.get_continuation_ids(piece_tags[is_later])
        tags = np.full(len(pieces.ids), NO_LABEL)
        tags[pieces.is_content] = piece_tags
        intents = np.repeat(labels.encode_intents(training), pieces.window_counts)
        return Examples(pieces.ids, tags, intents, pieces.window_lengths)


def choose_precision(hardware: Hardware) -> str:
    """Returns bfloat16 on a CPU too, if it has instructions for it. Emulating them is slow."""
    if hardware.config.precision is None and _has_cpu_flag("avx512_bf16"):
        return "bfloat16"
    return hardware.precision


@cache
def _has_cpu_flag(flag: str) -> bool:
    path = Path("/proc/cpuinfo")
    return path.exists() and flag in path.read_text().split()


def _is_block_kernel(path: str) -> bool:
    return path.startswith("encoder/") and path.endswith("/kernel")


def _shuffle_forever(count: int, seed: int) -> Iterator[int]:
    rng = np.random.default_rng(seed)
    while True:
        yield from rng.permutation(count).tolist()
