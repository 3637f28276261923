"""The input of a decoder: a source cluster, and what to generate from it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Int

from c2c_jax.data.templates import Template
from c2c_jax.distributed.sharding import round_up, stack_trees
from c2c_jax.models.packing import pad_rows
from c2c_jax.models.vocabulary import Vocabulary, WordVocabulary


class Request(NamedTuple):
    """A source cluster, and the slots that each rank is to express."""

    source: Int[Array, "*batch tokens"]
    source_length: Int[Array, "*batch"]
    slots: Int[Array, "*batch ranks steps"]
    """Slot tokens in order, padded with the end token to the highest of `limits` or more."""
    limits: Int[Array, "*batch ranks"]
    """The maximum number of tokens of a rank, its end token included; 0 for an absent rank."""
    allowed: Bool[Array, "*batch vocabulary"]


class GenerationTask(NamedTuple):
    sources: tuple[Template, ...]
    guide: Template
    """A template whose slots the ranks are to express, once each and in order."""
    limit: int


class RequestBuilder:
    """Encodes tasks as requests of one shape, so that they share a compiled step."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        tasks: Sequence[GenerationTask],
        get_banned_words: Callable[[str | None], Iterable[str]] = lambda _: (),
        tile_size: int = 1,
    ):
        """Chooses the shape.

        Args:
            vocabulary: The generator's vocabulary.
            tasks: All the tasks that will be encoded.
            get_banned_words: Maps an intent to the words to mask. Subword vocabularies mask none.
            tile_size: Sources are padded to a multiple of this.
        """
        self._vocabulary, self._get_banned_words = vocabulary, get_banned_words
        self._encode_cluster = cache(vocabulary.encode_cluster)
        self._get_allowed_tokens = cache(self._make_allowed_tokens)
        longest = max(len(self._encode_cluster(task.sources)) for task in tasks)
        self.source_tokens = round_up(longest, tile_size)
        self.steps = max(max(task.limit, len(set(task.guide.slots)) + 1) for task in tasks)

    def build_batch(self, tasks: Sequence[GenerationTask], batch_size: int) -> Request:
        """Encodes `tasks`, padded to `batch_size` with requests whose limits are 0."""
        padding = [tasks[0]._replace(limit=0)] * (batch_size - len(tasks))
        return stack_trees(list(map(self._build_request, [*tasks, *padding])))  # type: ignore[no-any-return]

    def _build_request(self, task: GenerationTask) -> Request:
        vocabulary, source = self._vocabulary, self._encode_cluster(task.sources)
        slots = list(map(vocabulary.get_slot_token, dict.fromkeys(task.guide.slots)))
        fields: Any = (
            pad_rows([source], self.source_tokens)[0],
            np.int32(len(source)),
            pad_rows([slots], self.steps, vocabulary.layout.end).repeat(vocabulary.ranks, axis=0),
            np.full(vocabulary.ranks, task.limit, np.int32),
            self._get_allowed_tokens(task.guide.intent),
        )
        return Request(*fields)

    def _make_allowed_tokens(self, intent: str | None) -> Bool[np.ndarray, " vocabulary"]:
        text, allowed = self._vocabulary.text, np.ones(self._vocabulary.layout.size, bool)
        if isinstance(text, WordVocabulary):
            allowed[[i for word in self._get_banned_words(intent) for i in text.encode(word)]] = (
                False
            )
        return allowed
