"""Times fine-tuning and tagging with the encoder, beside Transformers and ONNX Runtime."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import corpora
import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

import c2c_jax
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.tagger.model import NO_LABEL
from c2c_jax.tagger.pretrained import ENGLISH_ENCODER, load_pretrained
from c2c_jax.tagger.settings import resolve_settings
from c2c_jax.tagger.training import train_taggers

Job = Callable[[], int]
"""Returns the number of utterances that it processed."""

_TAGGING_BATCH_SIZE = 64


class Rival:
    """The same encoder in Transformers, with length-sorted batches and no intent head."""

    def __init__(self, training: Sequence[c2c_jax.Utterance], texts: Sequence[Sequence[str]]):
        self.training, self.texts = training, texts
        self.tags = sorted({tag for utterance in training for tag in utterance.tags})
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(ENGLISH_ENCODER)

    def load_model(self) -> torch.nn.Module:
        return transformers.AutoModelForTokenClassification.from_pretrained(
            ENGLISH_ENCODER, num_labels=len(self.tags), attention_probs_dropout_prob=0.0
        )

    def make_training_job(self, update_count: int, batch_size: int, frozen: bool) -> Job:
        """Batches are built in advance, outside the timed part."""
        model = self.load_model().train()
        model.get_input_embeddings().requires_grad_(not frozen)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(trained, 1e-4, fused=True)
        sampled = random.Random(0).choices(self.training, k=update_count * batch_size)
        sampled.sort(key=lambda utterance: len(self.tokenizer.encode(utterance.text)))
        batches = []
        for start in range(0, len(sampled), batch_size):
            utterances = sampled[start : start + batch_size]
            words = [list(utterance.tokens) for utterance in utterances]
            batch = self.tokenizer(words, is_split_into_words=True, padding=True)
            batch["labels"] = [
                [-100 if i is None else self.tags.index(u.tags[i]) for i in batch.word_ids(row)]
                for row, u in enumerate(utterances)
            ]
            batches.append(batch.convert_to_tensors("pt"))

        def train() -> int:
            for batch in batches:
                with torch.autocast("cpu", torch.bfloat16):
                    loss = model(**batch).loss
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
            return len(sampled)

        return train

    def make_tagging_job(self, predict: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Job:
        """`predict` maps padded ids and their mask to tag ids."""

        def tag() -> int:
            encodings = self.tokenizer(list(map(list, self.texts)), is_split_into_words=True)
            ids, tagged = encodings["input_ids"], []
            order = sorted(range(len(ids)), key=lambda index: len(ids[index]))
            for start in range(0, len(order), _TAGGING_BATCH_SIZE):
                indices = order[start : start + _TAGGING_BATCH_SIZE]
                lengths = np.array([len(ids[index]) for index in indices])
                mask = np.arange(lengths.max()) < lengths[:, None]
                padded = np.zeros(mask.shape, np.int64)
                padded[mask] = [piece for index in indices for piece in ids[index]]
                rows = predict(padded, mask.astype(np.int64)).tolist()
                for index, row in zip(indices, rows, strict=True):
                    pairs = list(zip(encodings.word_ids(index), row, strict=False))
                    tagged.append({word: self.tags[tag_id] for word, tag_id in reversed(pairs)})
            return len(tagged)

        return tag

    def make_torch_tagging_job(self, dtype: torch.dtype) -> Job:
        model = self.load_model().eval().to(dtype)

        @torch.inference_mode()
        def predict(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
            return model(torch.from_numpy(ids), torch.from_numpy(mask)).logits.argmax(-1).numpy()

        return self.make_tagging_job(predict)

    def make_onnx_tagging_jobs(self, directory: Path) -> dict[str, Job]:
        paths = {name: directory / f"{name}.onnx" for name in ("float32", "int8")}
        example = (
            torch.ones((2, 8), dtype=torch.int64),
            torch.ones((2, 8), dtype=torch.int64).tril(),
        )
        torch.onnx.export(
            self.load_model().eval(),
            example,
            paths["float32"],
            input_names=["ids", "mask"],
            dynamic_axes={name: {0: "batch", 1: "steps"} for name in ("ids", "mask")},
            dynamo=False,
        )
        quantize_dynamic(paths["float32"], paths["int8"])

        def make_job(path: Path) -> Job:
            session = onnxruntime.InferenceSession(path)
            return self.make_tagging_job(
                lambda ids, mask: session.run(None, {"ids": ids, "mask": mask})[0].argmax(-1)
            )

        return {f"ONNX Runtime, {name}": make_job(path) for name, path in paths.items()}


def measure_rate(job: Job) -> float:
    start = time.perf_counter()
    return job() / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="Snips-654", choices=corpora.SETS)
    parser.add_argument("--updates", type=int, default=75)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    training, dev, test = corpora.load(args.set)
    texts = [utterance.tokens for utterance in (*dev, *test)]
    config = c2c_jax.load_config("default", {"tagger.updates": args.updates})
    settings, pretrained = resolve_settings(config.tagger), load_pretrained(config, training)
    batches = pretrained.build_task(training, settings, Hardware(config.devices), [0]).batches
    taggers = []

    def train() -> int:
        runs = train_taggers(
            training, config, seeds=[0], update_count=args.updates, pretrained=pretrained
        )
        taggers.extend(runs.taggers)
        return int((batches.intents != NO_LABEL).sum())

    rival = Rival(training, texts)
    sizes = args.updates, settings.batch_size
    jobs = {
        "Fine-tuning | c2c-jax": train,
        "Fine-tuning | Transformers": rival.make_training_job(*sizes, frozen=False),
        "Fine-tuning | Transformers, frozen embeddings": rival.make_training_job(*sizes, True),
        "Tagging | c2c-jax": lambda: len(list(taggers[0].predict(texts))),
        "Tagging | Transformers, bfloat16": rival.make_torch_tagging_job(torch.bfloat16),
        "Tagging | Transformers, float32": rival.make_torch_tagging_job(torch.float32),
    }
    with tempfile.TemporaryDirectory() as directory:
        onnx_jobs = rival.make_onnx_tagging_jobs(Path(directory))
    jobs |= {f"Tagging | {name}": job for name, job in onnx_jobs.items()}

    # The jobs alternate, so that a change in the machine's load affects all of them.
    rates = [list(map(measure_rate, jobs.values())) for _ in range(1 + args.repeats)]
    print("| Task | Implementation | Utterances a second | In the first run |\n|---|---|---|---|")
    for name, (first, *later) in zip(jobs, zip(*rates, strict=True), strict=True):
        print(f"| {name} | {statistics.median(later):,.0f} | {first:,.0f} |")


if __name__ == "__main__":
    main()
