"""Times the BiLSTM tagger beside the same model in PyTorch, on the same batches."""

import argparse
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import torch
from torch.nn.utils import rnn
from workload import measure_seconds

import c2c_jax
from c2c_jax.tagger import packing
from c2c_jax.tagger.bilstm import BiLSTM
from c2c_jax.tagger.model import NO_LABEL
from c2c_jax.tagger.settings import TaggerSettings
from c2c_jax.tagger.training import train_taggers

Job = Callable[[], object]


class TorchTagger(torch.nn.Module):
    """Padding is PyTorch's faster path on a CPU, though the backward LSTM then reads it."""

    def __init__(self, model: BiLSTM, packed: bool):
        super().__init__()
        self.packed = packed
        self.vectors = torch.nn.Embedding(model.vocabulary_size, model.vector_width)
        options = {"dropout": model.dropout, "bidirectional": True}
        self.lstm = torch.nn.LSTM(model.vector_width, model.width, model.layer_count, **options)
        self.dropout = torch.nn.Dropout(model.dropout)
        self.output = torch.nn.Linear(2 * model.width, model.tag_count)

    def make_batch(
        self, rows: Sequence[Sequence[int]], padding: int
    ) -> rnn.PackedSequence | torch.Tensor:
        tensors, device = [torch.tensor(row) for row in rows], self.output.weight.device
        if self.packed:
            return rnn.pack_sequence(tensors, enforce_sorted=False).to(device)
        return rnn.pad_sequence(tensors, padding_value=padding).to(device)

    def forward(self, words: rnn.PackedSequence | torch.Tensor) -> torch.Tensor:
        hidden = self.dropout(self.vectors(words.data))
        if self.packed:
            return self.output(self.dropout(self.lstm(words._replace(data=hidden))[0].data))
        return self.output(self.dropout(self.lstm(hidden)[0]))


def make_torch_jobs(
    net: TorchTagger,
    words: list[list[int]],
    tags: list[list[int]],
    batches: np.ndarray,
    settings: TaggerSettings,
) -> tuple[Job, Job]:
    optimizer = torch.optim.Adam(net.parameters(), settings.learning_rate, fused=True)
    inputs = [
        (
            net.make_batch([words[i] for i in batch], 0),
            net.make_batch([tags[i] for i in batch], NO_LABEL).data,
        )
        for batch in batches
    ]

    def train() -> float:
        net.train()
        for batch, labels in inputs:
            logits = net(batch).flatten(end_dim=-2)
            loss = torch.nn.functional.cross_entropy(
                logits, labels.flatten(), ignore_index=NO_LABEL
            )
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), settings.clip_norm, foreach=True)
            optimizer.step()
        return loss.item()

    @torch.inference_mode()
    def tag() -> list:
        net.eval()
        ordered = sorted(words, key=len)
        parts = (ordered[start : start + 256] for start in range(0, len(ordered), 256))
        return [net(net.make_batch(part, 0)).argmax(-1).tolist() for part in parts]

    return train, tag


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("--seeds", type=int, default=3, help="together here, in turn in PyTorch")
    parser.add_argument("--updates", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    jax.config.update("jax_enable_compilation_cache", False)
    corpus = [replace(utterance, intent=None) for utterance in c2c_jax.read(args.input)]
    config, settings = c2c_jax.load_config("scratch"), TaggerSettings()
    seeds, texts = range(args.seeds), [utterance.tokens for utterance in corpus]
    train = partial(train_taggers, corpus, config, seeds=seeds, update_count=args.updates)
    tagger = train().taggers[0]
    jobs: dict[str, tuple[Job, Job]] = {"c2c-jax": (train, lambda: list(tagger.predict(texts)))}

    lengths, model = np.array(list(map(len, texts))), tagger.model
    batches = np.concatenate(
        [
            packing.sample_balanced_batches(lengths, args.updates, settings.batch_size, rng)
            for rng in map(np.random.default_rng, seeds)
        ]
    )
    words = list(map(model.encode_tokens, texts))
    tags = [list(map(model.labels.tags.index, utterance.tags)) for utterance in corpus]
    for name, packed in (("PyTorch, packed", True), ("PyTorch, padded", False)):
        net = TorchTagger(model.network, packed).to(
            "cuda" if jax.default_backend() == "gpu" else "cpu"
        )
        jobs[name] = make_torch_jobs(net, words, tags, batches, settings)

    # The jobs alternate, so that a change in the machine's load affects all of them.
    times = np.array(
        [
            [list(map(measure_seconds, pair)) for pair in jobs.values()]
            for _ in range(1 + args.repeats)
        ]
    )
    print("| | Updates a second | Tagged a second |\n|---|---|---|")
    for index, name in enumerate(jobs):
        training_time, tagging_time = map(statistics.median, times[1:, index].T)
        rates = f"{len(batches) / training_time:.1f} | {len(texts) / tagging_time:,.0f}"
        print(f"| {name} | {rates} |")


if __name__ == "__main__":
    main()
