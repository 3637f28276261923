"""Generating slot values with a language model, in rounds that favor the productive pools."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from tqdm.auto import tqdm

from c2c_jax.augmentation.slot_values import prompts
from c2c_jax.augmentation.slot_values.completion import CompletionRequest
from c2c_jax.augmentation.slot_values.language_model import (
    Completion,
    ListFormat,
    ListLanguageModel,
    Prompt,
)
from c2c_jax.augmentation.slot_values.lexicon import GeneratedValues
from c2c_jax.augmentation.slot_values.pools import Pool, Role
from c2c_jax.augmentation.slot_values.value_filter import ValueFilter
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.typicality import Embedder
from c2c_jax.config import InventConfig
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.models.pretrained import PretrainedModel

_FORMAT = ListFormat(prompts.PREAMBLE, prompts.SEPARATOR, prompt_length=40)
# The shape of a round does not depend on the data, so one compiled step serves every run.
_REQUESTS_PER_ROUND, _ROWS, _STEPS = 32, 4, 14
_MAX_POOLS, _MAX_PROMPTS_PER_POOL = 64, 3
# How often one first token may be completed in a round.
_MAX_REPEATS = 6
_MIN_FIRST_TOKEN_PROBABILITY = 1e-4
# A less probable token was forced by the ban on punctuation.
_MIN_TOKEN_PROBABILITY = 1e-3
# A pool is finished when a request gains it fewer values than this.
_MIN_YIELD = 3


@dataclass(eq=False)
class _PoolSearch:
    pool: Pool
    prompts: list[Prompt]
    allowed_tokens: Bool[np.ndarray, " vocabulary"]
    first_token_probs: Float[np.ndarray, " vocabulary"]
    proposals: dict[str, float] = field(default_factory=dict)
    accepted_count: int = 0
    request_count: int = 0
    latest_yield: float = math.inf

    def __post_init__(self) -> None:
        probs = self.first_token_probs
        self.unexplored_mass = probs * (probs > _MIN_FIRST_TOKEN_PROBABILITY)
        self.attempt_counts = np.zeros_like(probs)

    def build_requests(self, count: int) -> Iterator[CompletionRequest]:
        """Orders first tokens by unexplored mass / attempts², so "The" is completed often."""
        size, mass = count * _ROWS * _STEPS, self.unexplored_mass
        tokens = np.argsort(-mass / (1 + self.attempt_counts) ** 2, kind="stable")[:size]
        attempts = self.attempt_counts[tokens, None] + 1 + np.arange(_MAX_REPEATS)
        order = np.argsort(-(mass[tokens, None] / attempts**2).ravel(), kind="stable")
        queue = np.resize(tokens[order // _MAX_REPEATS], size)
        for first_token_ids in queue.astype(np.int32).reshape(_STEPS, _ROWS, count).T:
            layers, length, _ = self.prompts[self.request_count % len(self.prompts)]
            self.request_count += 1
            fields: Any = (layers, np.int32(length), first_token_ids, self.allowed_tokens)
            yield CompletionRequest(*fields)

    def record_completion(self, completion: Completion) -> None:
        token, text, log_probs = completion
        self.attempt_counts[token] += 1
        if text in self.proposals or log_probs.min() < math.log(_MIN_TOKEN_PROBABILITY):
            return
        self.proposals[text] = float(self.first_token_probs[token]) * math.exp(log_probs.sum())
        self.unexplored_mass[token] = max(self.unexplored_mass[token] - self.proposals[text], 0)


def generate_values(
    statistics: CorpusStatistics,
    pools: Sequence[Pool],
    pretrained: PretrainedModel,
    embed_texts: Embedder,
    config: InventConfig,
    hardware: Hardware,
    seed: int,
    progress: bool = False,
) -> dict[Role, GeneratedValues]:
    """Returns new values for `pools`, which are among those of `statistics`."""
    value_filter = ValueFilter(statistics.templates, statistics.pools, embed_texts)
    pools = sorted(pools, key=lambda pool: -pool.singletons)
    with tqdm(
        total=config.rounds, desc="Generating values", unit="round", disable=not progress
    ) as bar:
        rng, model = random.Random(seed), ListLanguageModel(pretrained, hardware, _FORMAT)
        searches = _start_searches(model, pools[:_MAX_POOLS], rng)
        for _ in range(config.rounds):
            if allocation := _allocate_requests(searches):
                _run_round(model, allocation, rng.getrandbits(31), config.min_p)
            for search, request_count in allocation.items():
                count = len(value_filter.filter_proposals(search.pool, search.proposals))
                search.latest_yield = (count - search.accepted_count) / request_count
                search.accepted_count = count
            bar.update()
    return value_filter.assign_values({search.pool: search.proposals for search in searches})


def _run_round(
    model: ListLanguageModel, allocation: dict[_PoolSearch, int], seed: int, min_p: float
) -> None:
    requests = [(s, request) for s, n in allocation.items() for request in s.build_requests(n)]
    results = model.complete([request for _, request in requests], seed, min_p)
    for (search, _), completions in zip(requests, results, strict=True):
        for completion in completions:
            search.record_completion(completion)


def _start_searches(
    model: ListLanguageModel, pools: Sequence[Pool], rng: random.Random
) -> list[_PoolSearch]:
    # A model follows the order of a list, so a long one is shown in several orders.
    encoded = [
        (pool, token_ids)
        for pool in pools
        for _ in range(min(_MAX_PROMPTS_PER_POOL, 1 + pool.singletons // 3))
        if (token_ids := prompts.build_prompt(pool, model.text, _FORMAT.prompt_length, rng))
    ]
    by_pool: dict[Pool, list[Prompt]] = defaultdict(list)
    for (pool, _), prompt in zip(encoded, model.prefill([ids for _, ids in encoded]), strict=True):
        by_pool[pool].append(prompt)
    searches = []
    for pool, pool_prompts in by_pool.items():
        first, later = map(model.match_tokens, prompts.get_token_patterns(pool))
        probs = first * np.mean([prompt.next_token_probs for prompt in pool_prompts], axis=0)
        searches.append(_PoolSearch(pool, pool_prompts, later, probs))
    return searches


def _allocate_requests(searches: Sequence[_PoolSearch]) -> dict[_PoolSearch, int]:
    """Every pool gets one request. The rest go by singletons, times yield, per request so far."""
    allocation = {search: 0 for search in searches if search.latest_yield >= _MIN_YIELD}

    def get_priority(search: _PoolSearch) -> tuple[bool, float]:
        count = search.request_count + allocation[search]
        return not count, search.pool.singletons * min(search.latest_yield, _STEPS) / (1 + count)

    for _ in range(_REQUESTS_PER_ROUND if allocation else 0):
        allocation[max(allocation, key=get_priority)] += 1
    return {search: count for search, count in allocation.items() if count}
