"""Asking a server for value lists, and then for utterances, cluster to cluster."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import cycle, islice

from tqdm.auto import tqdm

from c2c_jax.augmentation.llm import prompts
from c2c_jax.augmentation.llm.candidates import (
    ExternalCandidates,
    Reason,
    Rejection,
    UtteranceEntry,
)
from c2c_jax.augmentation.llm.client import ChatClient, Reply
from c2c_jax.augmentation.llm.prompts import Example
from c2c_jax.augmentation.llm.replies import Section, parse_reply
from c2c_jax.augmentation.llm.validation import CandidateValidator
from c2c_jax.config import LlmConfig
from c2c_jax.data.utterance import Utterance
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus, PathLike
from c2c_jax.storage.files import as_path

_CLUSTER_SIZE = 8
_UTTERANCES_PER_REQUEST = 10
_MAX_SLOTS_PER_REQUEST = 6
_WRITTEN_SHOWN = 20
# A request shows what earlier batches wrote. With a fixed batch size, the prompts, and so the
# cache keys, depend neither on concurrency nor on the order in which replies arrive.
_BATCH_SIZE = 16


def request_candidates(
    corpus: Iterable[Utterance],
    config: LlmConfig,
    cache_directory: PathLike | None = None,
    *,
    count: int | None = None,
    intents: Collection[str] | None = None,
    seed: int = 0,
    progress: bool = False,
) -> ExternalCandidates:
    """Requests and validates slot values and utterances. The result's `usage` counts tokens.

    Args:
        corpus: The originals. No other text is sent.
        config: The server, the model and the limits.
        cache_directory: Where replies are kept, local or `gs://`. None keeps nothing.
        count: How many utterances to ask for; by default 300, and at least 10 for each intent.
        intents: The intents to show and ask for; by default all.
        seed: Chooses the clusters and the requests' seeds.
        progress: Whether to show a progress bar.

    Raises:
        InputError: If a request fails after its retries, or no reply has anything usable.
    """
    corpus = Corpus.from_utterances(corpus)
    examples = prompts.collect_examples(corpus, intents, seed)
    slot_groups, clusters, skipped_count = _plan_requests(examples, count, config.max_requests)
    validator = CandidateValidator(corpus)
    result = validator.result
    with (
        closing(
            ChatClient(config, as_path(cache_directory) if cache_directory else None)
        ) as client,
        tqdm(
            total=len(slot_groups) + len(clusters),
            desc="Requesting",
            unit="request",
            disable=not progress,
        ) as bar,
    ):
        requests = [
            (prompts.build_value_prompt(examples, slots), seed % 2**31) for slots in slot_groups
        ]
        for slots, reply in zip(
            slot_groups, client.request_replies(requests, bar.update), strict=True
        ):
            _add_reply(validator, reply, Section("values", slots[0] if len(slots) == 1 else None))
        for start in range(0, len(clusters), _BATCH_SIZE):
            batch = clusters[start : start + _BATCH_SIZE]
            requests = [
                (_build_cluster_prompt(cluster, result.utterances), (seed + index) % 2**31)
                for index, cluster in enumerate(batch, start)
            ]
            for cluster, reply in zip(
                batch, client.request_replies(requests, bar.update), strict=True
            ):
                _add_reply(validator, reply, Section("utterances", cluster[0].intent))
            if not (result.utterances or result.values):
                break
    if not (result.utterances or result.values):
        client.discard_replies()
        detail = result.describe_first_rejection() or "; try a larger config.llm.max_tokens"
        cause = f"config.llm.model={config.model} returned no usable utterance or value{detail}"
        raise InputError(cause, client.origin)
    return replace(result, usage=replace(client.usage, skipped_count=skipped_count))


def _plan_requests(
    examples: Sequence[Example], count: int | None, max_requests: int
) -> tuple[list[list[str]], list[list[Example]], int]:
    """Returns each value request's slots, each utterance request's cluster, and the excess."""
    slots = list(dict.fromkeys(slot for example in examples for slot in example.slots))
    max_value_requests = max(1, max_requests // 2)
    group_size = min(_MAX_SLOTS_PER_REQUEST, math.ceil(len(slots) / max_value_requests)) or 1
    slot_groups = _split_list(slots, group_size)
    by_intent: dict[str | None, list[Example]] = defaultdict(list)
    for example in examples:
        by_intent[example.intent].append(example)
    request_count = max(
        len(by_intent),
        math.ceil((count or prompts.DEFAULT_UTTERANCE_COUNT) / _UTTERANCES_PER_REQUEST),
    )
    expected_count = len(slot_groups) + request_count
    slot_groups = slot_groups[:max_value_requests]
    request_count = min(request_count, max_requests - len(slot_groups))
    streams = [cycle(_build_clusters(group)) for group in by_intent.values()]
    clusters = [next(stream) for stream in islice(cycle(streams), request_count)]
    return slot_groups, clusters, expected_count - len(slot_groups) - len(clusters)


def _build_clusters(examples: Sequence[Example]) -> list[list[Example]]:
    """Splits one intent's examples into clusters with similar slots, in the examples' order."""
    clusters = _split_list(sorted(examples, key=lambda example: example.slots), _CLUSTER_SIZE)
    positions = {example: index for index, example in enumerate(examples)}
    return sorted(clusters, key=lambda cluster: min(map(positions.__getitem__, cluster)))


def _split_list(items: list[prompts.Item], max_size: int) -> list[list[prompts.Item]]:
    """Splits into the fewest consecutive parts of nearly equal size."""
    count = math.ceil(len(items) / max_size)
    return [items[i * len(items) // count : (i + 1) * len(items) // count] for i in range(count)]


def _build_cluster_prompt(cluster: Sequence[Example], accepted: Sequence[Utterance]) -> str:
    written = [u for u in accepted if u.intent == cluster[0].intent][-_WRITTEN_SHOWN:]
    return prompts.build_cluster_prompt(cluster, written, _UTTERANCES_PER_REQUEST)


def _add_reply(validator: CandidateValidator, reply: Reply, section: Section) -> None:
    """Keeps only what was asked for, so that a reply cannot add to another intent."""
    # A few lines without bullets are more likely a refusal than a list.
    section.has_markers = reply.text.strip().count("\n") < _UTTERANCES_PER_REQUEST // 2
    entries = parse_reply(reply.text, validator.schema, section, reply.is_truncated)
    validator.add_entries(
        Rejection(entry.line, str(entry.content), Reason.NOT_REQUESTED)
        if isinstance(entry, UtteranceEntry) and not _is_requested(entry, section, validator)
        else entry
        for entry in entries
    )


def _is_requested(entry: UtteranceEntry, section: Section, validator: CandidateValidator) -> bool:
    intent = entry.intent and validator.schema.intents.find_name(entry.intent)
    return section.kind == "utterances" and intent == section.name
