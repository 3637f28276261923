"""A language model that continues lists: token ids in, token ids and probabilities out."""

import re
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from c2c_jax.augmentation.slot_values.completion import CompletionRequest, ValueSampler
from c2c_jax.decoding.processors import MinP
from c2c_jax.distributed import sharding
from c2c_jax.distributed.compilation import DeterministicJit
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.errors import InputError
from c2c_jax.models.attention import KeyValues
from c2c_jax.models.packing import pad_rows
from c2c_jax.models.params import unflatten_params
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.models.transformer import Transformer
from c2c_jax.models.vocabulary import SubwordVocabulary

_PROMPT_BATCH_SIZE = 8


class ListFormat(NamedTuple):
    preamble: str
    """The text that precedes every prompt."""
    separator: str
    """The single token that ends an item."""
    prompt_length: int
    """Every prompt is padded to this many tokens, so that one compiled step serves all."""


class Completion(NamedTuple):
    first_token_id: int
    text: str
    log_probs: Float[np.ndarray, " tokens"]
    """Of the tokens after the first, the separator included."""


class Prompt(NamedTuple):
    layers: list[KeyValues]
    length: int
    next_token_probs: Float[np.ndarray, " vocabulary"]


class ListLanguageModel:
    """Holds the weights, and the preamble that every prompt follows."""

    def __init__(self, pretrained: PretrainedModel, hardware: Hardware, list_format: ListFormat):
        self._prompt_length = list_format.prompt_length
        self.text = text = SubwordVocabulary(pretrained.load_tokenizer())
        self.token_texts = text.list_token_texts()
        self.token_texts += [""] * (pretrained.architecture.vocabulary_size - len(self.token_texts))
        if (separator := text.find_token(list_format.separator)) is None:
            raise InputError(
                f"the tokenizer has no token {list_format.separator!r}", pretrained.repository.name
            )
        self._token_masks: dict[str, np.ndarray] = {}
        self.mesh = hardware.mesh
        self.sampler = ValueSampler(Transformer(pretrained.architecture), separator, self.mesh)
        self.params = unflatten_params(pretrained.put_on_devices(hardware))
        prefix: Any = np.array(text.tokenizer.encode(list_format.preamble).ids)
        prefill = self.sampler.prefill_prefix
        # On a GPU, only a step that is compiled as a whole is deterministic.
        self.prefix = (DeterministicJit(prefill) if hardware.is_accelerator else prefill)(
            self.params, prefix
        )

    def prefill(self, texts: Sequence[list[int]]) -> list[Prompt]:
        """Prefills each of `texts`, which has at most `prompt_length` token ids."""
        if not texts:
            return []
        lengths = np.array([len(ids) for ids in texts], np.int32)
        tokens = pad_rows(texts, self._prompt_length)
        probs, layers = sharding.map_in_batches(
            self.mesh,
            lambda batch: self.sampler.prefill_prompts(self.params, self.prefix, *batch),
            (tokens, lengths),
            _PROMPT_BATCH_SIZE,
        )
        return [
            Prompt(jax.tree.map(itemgetter(index), layers), len(ids), probs[index])
            for index, ids in enumerate(texts)
        ]

    def complete(
        self, requests: Sequence[CompletionRequest], seed: int, min_p: float
    ) -> list[list[Completion]]:
        """Returns the finished items of each of `requests`, sampled with `seed` and `min_p`."""
        seeds = np.random.default_rng(seed).integers(2**31, size=len(requests))
        stacked, seeds = sharding.shard_batch(self.mesh, (sharding.stack_trees(requests), seeds))
        sequences = self.sampler.complete(self.params, self.prefix, stacked, seeds, MinP(min_p))
        tokens, log_probs = sharding.to_host((sequences.tokens, sequences.log_probs))
        return [
            [
                item
                for row in zip(request.first_token_ids.tolist(), *rows, strict=True)
                for item in self._split_items(*row)
            ]
            for request, *rows in zip(requests, tokens.tolist(), log_probs, strict=False)
        ]

    def match_tokens(self, pattern: str) -> Bool[np.ndarray, " vocabulary"]:
        """Marks the tokens whose whole text matches the regular expression `pattern`."""
        if pattern not in self._token_masks:
            self._token_masks[pattern] = np.array(
                [bool(re.fullmatch(pattern, p)) for p in self.token_texts]
            )
        return self._token_masks[pattern]

    def _split_items(
        self, first_token_ids: list[int], tokens: list[int], log_probs: np.ndarray
    ) -> Iterator[Completion]:
        stops = [step + 1 for step, token in enumerate(tokens) if token == self.sampler.separator]
        for first, start, stop in zip(first_token_ids, [0, *stops], stops, strict=False):
            text = "".join(self.token_texts[token] for token in (first, *tokens[start : stop - 1]))
            yield Completion(first, text.strip(), log_probs[start:stop])
