"""Sampling paraphrases: parallel decoders continue a list of one intent's utterances."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from c2c_jax.augmentation.slot_values.completion import CompletionRequest
from c2c_jax.augmentation.slot_values.language_model import ListFormat, ListLanguageModel, Prompt
from c2c_jax.augmentation.slot_values.pools import split_slot_name
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.formats.rows import Row
from c2c_jax.models.pretrained import PretrainedModel

_PREAMBLE = """\
Training data for a chatbot. Under each intent are messages from different users who all want \
the same thing.

## reserve a parking spot
- can I reserve a parking spot
- I need somewhere to leave my car
- book me a space in the garage please
- is there any parking that I could hold

## praise
- that was really helpful
- nice work!
- you did a great job

"""
_FORMAT = ListFormat(_PREAMBLE, separator="\n", prompt_length=80)
# The shape of a round does not depend on the data, so one compiled step serves every run.
_PROMPTS_PER_ROUND, _ROWS, _STEPS = 16, 6, 32
_PROMPTS_PER_INTENT, _UTTERANCES_PER_PROMPT = 2, 6
_MIN_P = 0.1
# The first token decides most of a wording, so it is sampled from a flatter distribution.
_FIRST_TOKEN_MIN_P, _FIRST_TOKEN_TEMPERATURE = 0.02, 1.4
_FIRST_TOKEN, _LATER_TOKEN = r" [A-Za-z]+", r" ?[A-Za-z0-9]+|'[a-z]+|[,.?!\n]"


def sample_paraphrases(
    statistics: CorpusStatistics,
    pretrained: PretrainedModel,
    hardware: Hardware,
    *,
    max_rounds: int,
    seed: int,
    progress: bool,
) -> list[tuple[str | None, str]]:
    """Returns distinct, unlabelled texts, each after the intent that it was written for."""
    by_intent: dict[str | None, list[Row]] = defaultdict(list)
    for row in statistics.usable.get_rows():
        by_intent[row.utterance.intent].append(row)
    intents = sorted(statistics.slotless_intents, key=lambda intent: len(by_intent[intent]))
    utterance_count = sum(len(by_intent[intent]) for intent in intents)
    prompt_count = max(
        _PROMPTS_PER_INTENT * len(intents), utterance_count // _UTTERANCES_PER_PROMPT
    )
    round_count = min(max_rounds, -(-prompt_count // _PROMPTS_PER_ROUND))

    model, rng = ListLanguageModel(pretrained, hardware, _FORMAT), random.Random(seed)
    turns, texts = cycle(intents), dict[tuple[str | None, str], None]()
    for _ in tqdm(range(round_count), desc="Paraphrasing", unit="round", disable=not progress):
        batch = list(islice(turns, _PROMPTS_PER_ROUND))
        prompts = model.prefill([_build_prompt(i, by_intent[i], model, rng) for i in batch])
        requests = list(_build_requests(prompts, model, np.random.default_rng(rng.getrandbits(32))))
        completions = model.complete(requests, rng.getrandbits(31), _MIN_P)
        for intent, items in zip(batch, completions, strict=True):
            texts |= dict.fromkeys((intent, item.text) for item in items)
    return list(texts)


def _build_prompt(
    intent: str | None, rows: Sequence[Row], model: ListLanguageModel, rng: random.Random
) -> list[int]:
    """The intent's name, and a random source cluster of as many utterances as fit."""

    def encode(text: str) -> list[int]:
        return list(model.text.tokenizer.encode(text, add_special_tokens=False).ids)

    bullet = encode("-")
    room = _FORMAT.prompt_length - len(bullet)
    token_ids = encode(f"## {split_slot_name(intent or 'requests')}\n")[: room // 4]
    for row in rng.sample(rows, min(len(rows), room)):
        line = encode(f"- {' '.join(row.get_annotated_text().text.split())}\n")
        if len(token_ids) + len(line) <= room:
            token_ids += line
    return token_ids + bullet


def _build_requests(
    prompts: Sequence[Prompt], model: ListLanguageModel, rng: np.random.Generator
) -> Iterator[CompletionRequest]:
    for layers, length, next_token_probs in prompts:
        probs = next_token_probs.astype(np.float64) * model.match_tokens(_FIRST_TOKEN)
        weights = (probs * (probs >= _FIRST_TOKEN_MIN_P * probs.max())) ** (
            1 / _FIRST_TOKEN_TEMPERATURE
        )
        first_token_ids = rng.choice(len(weights), (_ROWS, _STEPS), p=weights / weights.sum())
        allowed = model.match_tokens(_LATER_TOKEN)
        fields: Any = (layers, np.int32(length), first_token_ids.astype(np.int32), allowed)
        yield CompletionRequest(*fields)
