"""The outside judge: a pretrained encoder fine-tuned in Transformers, for slots and for intents.

    python benchmarks/judge.py JOBS.jsonl -o SCORES.jsonl [--processes N]

Each line of JOBS.jsonl is {"train": PATH or [PATH, ...], "test": PATH, "seed": N}, with paths
relative to JOBS.jsonl, and optionally "metrics": ["slot_f1"] or ["intent_accuracy"]. Data files are
JSONL with "tokens", "tags" and optionally "intent". Each job is appended to SCORES.jsonl with its
scores. A second run skips the jobs that are there, unless their data has changed.

Three things halve its time on a CPU: a batch is packed into one row under a block mask, and so has
no attention dropout; unused token embeddings are dropped; and products are in bfloat16 where the
hardware has it. This file imports only torch and transformers, so that it runs where c2c-jax is not
installed.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoModel, AutoTokenizer, logging

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
UPDATE_COUNT = 400
# The batch size and the learning rate.
SLOT_SETTINGS, INTENT_SETTINGS = (16, 4e-4), (32, 2e-4)

_PREDICTION_BATCH_SIZE = 24
# Few distinct row lengths let the CPU kernels be reused.
_LENGTH_MULTIPLE = 16


class Example(NamedTuple):
    tokens: Sequence[str]
    tags: Sequence[str]
    intent: str | None


Examples = Sequence[Example]


class Encoder(torch.nn.Module):
    """A Transformers encoder for texts that are made of the words of `examples`."""

    def __init__(self, model_name: str, examples: Examples):
        super().__init__()
        tokenizer = AutoTokenizer.from_pretrained(model_name)
        self.model = AutoModel.from_pretrained(
            model_name, attn_implementation="eager", attention_probs_dropout_prob=0.0
        )
        words = sorted({word for example in examples for word in example.tokens})
        encoded = tokenizer(words, add_special_tokens=False)["input_ids"]
        boundaries = [tokenizer.cls_token_id, tokenizer.sep_token_id]
        used = {token: index for index, token in enumerate(sorted({*chain(boundaries, *encoded)}))}
        self.start, self.end = map(used.get, boundaries)
        self.subwords = {
            word: [used[token] for token in ids] or [self.end]
            for word, ids in zip(words, encoded, strict=True)
        }
        table = self.model.get_input_embeddings().weight[list(used)].detach()
        self.model.set_input_embeddings(torch.nn.Embedding.from_pretrained(table, freeze=False))

    def forward(self, batch: Examples) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the state of each word's first subword, and each example's mean state."""
        items, first_indices = [], []
        for index, example in enumerate(batch):
            ids = [self.start]
            for word in example.tokens:
                first_indices.append(len(items) + len(ids))
                ids += self.subwords[word]
            items += [(token, position, index) for position, token in enumerate([*ids, self.end])]
        items += [(self.end, 0, -1)] * (-len(items) % _LENGTH_MULTIPLE)
        device = self.model.device
        ids, positions, indices = torch.tensor(items, device=device).T
        has_bfloat16 = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16):
            mask = torch.where(indices[:, None] == indices, 0.0, -1e4)[None, None]
            output = self.model(ids[None], mask, position_ids=positions[None])
        states = output.last_hidden_state[0].float()
        members = (torch.arange(len(batch), device=device)[:, None] == indices).float()
        return states[first_indices], members @ states / members.sum(1, keepdim=True)


def measure_slot_f1(
    training: Examples, test: Examples, seed: int, model_name: str = MODEL
) -> float | None:
    """Returns span F1 on `test` after the last update, or None if `test` has no slots."""
    if not any(extract_spans(example.tags) for example in test):
        return None
    tags = iter(_train_and_predict(training, test, seed, model_name, is_slot_task=True))
    correct_count = span_count = 0
    for example in test:
        predicted = extract_spans(list(islice(tags, len(example.tags))))
        expected = extract_spans(example.tags)
        correct_count += len(predicted & expected)
        span_count += len(predicted) + len(expected)
    return 200 * correct_count / span_count


def measure_intent_accuracy(
    training: Examples, test: Examples, seed: int, model_name: str = MODEL
) -> float | None:
    """Returns the accuracy of a linear layer on the mean-pooled encoder; None with no intents."""
    training, test = ([row for row in part if row.intent] for part in (training, test))
    if not (training and test):
        return None
    intents = _train_and_predict(training, test, seed, model_name, is_slot_task=False)
    return 100 * sum(a == b.intent for a, b in zip(intents, test, strict=True)) / len(test)


METRICS = {"slot_f1": measure_slot_f1, "intent_accuracy": measure_intent_accuracy}


def extract_spans(tags: Sequence[str]) -> set[tuple[str, int, int]]:
    """Returns each (slot, start, end). As in conlleval, a stray I- tag opens a span."""
    spans: list[tuple[str, int, int]] = []
    for index, tag in enumerate(tags):
        if tag[0] == "I" and spans and (spans[-1][0], spans[-1][2]) == (tag[2:], index):
            spans[-1] = (tag[2:], spans[-1][1], index + 1)
        elif tag != "O":
            spans.append((tag[2:], index, index + 1))
    return set(spans)


def _train_and_predict(
    training: Examples, test: Examples, seed: int, model_name: str, is_slot_task: bool
) -> list[str]:
    """Returns the tag of each word of `test`, or the intent of each of its examples."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.manual_seed(seed)

    def list_labels(examples: Examples) -> list[str]:
        return [x for e in examples for x in (e.tags if is_slot_task else [str(e.intent)])]

    labels = sorted(set(list_labels(training)))
    encoder = Encoder(model_name, [*training, *test])
    config = encoder.model.config
    head: torch.nn.Module = torch.nn.Linear(config.hidden_size, len(labels))
    if is_slot_task:  # As in `BertForTokenClassification`.
        torch.nn.init.normal_(head.weight, std=config.initializer_range)
        torch.nn.init.zeros_(head.bias)
        head = torch.nn.Sequential(torch.nn.Dropout(config.hidden_dropout_prob), head)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.ModuleList([encoder, head]).to(device).train()

    def compute_logits(batch: Examples) -> torch.Tensor:
        word_states, mean_states = encoder(batch)
        return head(word_states if is_slot_task else mean_states)

    batch_size, learning_rate = SLOT_SETTINGS if is_slot_task else INTENT_SETTINGS
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, UPDATE_COUNT)
    for batch in islice(_sample_batches(training, batch_size, seed), UPDATE_COUNT):
        targets = torch.tensor(list(map(labels.index, list_labels(batch))), device=device)
        torch.nn.functional.cross_entropy(compute_logits(batch), targets).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.eval()
    with torch.no_grad():
        starts = range(0, len(test), _PREDICTION_BATCH_SIZE)
        logits = torch.cat([compute_logits(test[i : i + _PREDICTION_BATCH_SIZE]) for i in starts])
    return [labels[index] for index in logits.argmax(-1).tolist()]


def _sample_batches(examples: Examples, batch_size: int, seed: int) -> Iterator[Examples]:
    rng, queue = random.Random(seed), list[Example]()
    while True:
        while len(queue) < batch_size:
            queue += rng.sample(examples, len(examples))
        yield queue[:batch_size]
        del queue[:batch_size]


def _read_examples(directory: Path, names: str | list[str]) -> list[Example]:
    paths = [directory / name for name in ([names] if isinstance(names, str) else names)]
    rows = (row for path in paths for row in _read_jsonl(path))
    return [Example(row["tokens"], row["tags"], row.get("intent")) for row in rows]


def _read_jsonl(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _run_job(job: dict[str, Any], training: Examples, test: Examples, model_name: str) -> str:
    scores = {
        name: METRICS[name](training, test, job["seed"], model_name)
        for name in job.get("metrics", METRICS)
    }
    return json.dumps(job | scores)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", type=Path, metavar="JOBS.jsonl")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="SCORES.jsonl")
    parser.add_argument("--processes", type=int, default=1, help="jobs to run at once")
    parser.add_argument("--model", default=MODEL, help="a hub name or a directory")
    args = parser.parse_args()

    args.output.touch()
    finished_digests = {row["digest"] for row in _read_jsonl(args.output)}
    thread_count = max(1, (os.cpu_count() or 1) // args.processes)
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
    with ProcessPoolExecutor(
        args.processes, context, torch.set_num_threads, (thread_count,)
    ) as executor:
        futures = []
        for job in _read_jsonl(args.jobs):
            data = [_read_examples(args.jobs.parent, job[part]) for part in ("train", "test")]
            digest = hashlib.sha256(json.dumps([job, data, args.model]).encode()).hexdigest()[:16]
            if digest not in finished_digests:
                futures.append(
                    executor.submit(_run_job, job | {"digest": digest}, *data, args.model)
                )
        for future in as_completed(futures):
            if not future.exception():
                with args.output.open("a") as output:
                    print(future.result(), file=output)
                print(future.result(), flush=True)
    for future in futures:
        future.result()  # Raises the first failure, once every other job has been saved.


if __name__ == "__main__":
    main()
