"""Counts the texts on which Transformers' pipelines agree with the tagger that was exported."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from transformers import pipeline

import c2c_jax
from c2c_jax.config import DevicesConfig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a file that `c2c train-tagger` wrote")
    parser.add_argument("input", help="a corpus")
    parser.add_argument("--count", type=int, default=200, help="the number of texts")
    parser.add_argument("--strategy", default="simple", help="the aggregation_strategy")
    args = parser.parse_args()

    # Transformers computes in float32, so bfloat16 here would flip near ties.
    tagger = replace(c2c_jax.Tagger.load(args.model), devices=DevicesConfig(precision="float32"))
    texts = [utterance.text for utterance in c2c_jax.read(args.input, partition=None)]
    stock_count = custom_count = 0
    with tempfile.TemporaryDirectory() as parent:
        tagger.export(directory := str(Path(parent, "exported")))
        stock = pipeline("token-classification", directory, aggregation_strategy=args.strategy)
        custom = pipeline("c2c-tagger", directory, trust_remote_code=True)
        for prediction in tagger.predict(texts[: args.count]):
            expected, output = [span[:3] for span in prediction.spans], custom(prediction.text)
            spans = [(s["start"], s["end"], s["slot"]) for s in output["spans"]]
            custom_count += (spans, output["intent"]) == (expected, prediction.intent)
            spans = [(s["start"], s["end"], s["entity_group"]) for s in stock(prediction.text)]
            stock_count += spans == expected
    total = min(args.count, len(texts))
    print(f"Of {total} texts, c2c-tagger: {custom_count}; token-classification: {stock_count}")


if __name__ == "__main__":
    main()
