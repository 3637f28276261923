"""The `c2c-tagger` pipeline: token classification with c2c-jax's decoding and intent head.

Exported models include a copy of this file, which Transformers runs. c2c-jax never imports it.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import regex
import safetensors.numpy
import torch
from transformers import Pipeline
from transformers.utils import cached_file

from .viterbi import decode_bio, merge_piece_logits


class TaggerPipeline(Pipeline):
    """Maps a string to its `intent` and its `spans`, each with `start`, `end` and `slot`."""

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def _sanitize_parameters(self) -> tuple[dict[str, Any], ...]:
        return {}, {}, {}

    def preprocess(self, text: str) -> dict[str, Any]:
        offsets, tokenizer = list(self._find_token_offsets(text)), self.tokenizer
        pieces = [
            tokenizer.encode(text[start:end], add_special_tokens=False) or [tokenizer.sep_token_id]
            for start, end in offsets
        ]
        return {"text": text, "offsets": offsets, "pieces": pieces}

    def _forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        ids = [piece for token_pieces in inputs["pieces"] for piece in token_pieces]
        capacity, logits, states = self.model.config.c2c["window_length"] - 2, [], []
        start_id, end_id = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        for start in range(0, len(ids), capacity):
            window = [start_id, *ids[start : start + capacity], end_id]
            hidden = self.model.bert(torch.tensor([window], device=self.device))[0][0]
            logits.append(self.model.classifier(hidden[1:-1]).float().cpu().numpy())
            states.append(hidden.float().cpu().numpy())
        return inputs | {"logits": logits, "states": states}

    def postprocess(self, outputs: dict[str, Any]) -> dict[str, Any]:
        config, text, offsets = self.model.config, outputs["text"], outputs["offsets"]
        if not offsets:
            return {"intent": None, "spans": []}
        piece_counts = np.array(list(map(len, outputs["pieces"])))
        logits = merge_piece_logits(np.concatenate(outputs["logits"]), piece_counts)
        tag_ids = decode_bio(logits, np.array([len(offsets)]))
        spans: list[dict[str, Any]] = []
        for (start, end), tag_id in zip(offsets, tag_ids.tolist(), strict=True):
            prefix, _, slot = config.id2label[tag_id].partition("-")
            if prefix == "B":
                spans.append({"start": start, "end": end, "slot": slot})
            if slot:
                spans[-1] |= {"end": end, "value": text[spans[-1]["start"] : end]}
        intent = None
        if head := self._intent_head:
            pooled = np.concatenate(outputs["states"]).mean(axis=0)
            scores = pooled @ head["intents/kernel"] + head["intents/bias"]
            intent = config.c2c["intents"][scores.argmax()]
        return {"intent": intent, "spans": spans}

    @cached_property
    def _intent_head(self) -> dict[str, np.ndarray]:
        path = cached_file(self.model.name_or_path, "intent_head.safetensors")
        return safetensors.numpy.load_file(path)

    def _find_token_offsets(self, text: str) -> Iterator[tuple[int, int]]:
        settings = self.model.config.c2c
        for match in regex.finditer(settings["token_pattern"], text, regex.VERSION1):
            token, (start, end) = match[0].lower(), match.span()
            clitic = next((c for c in settings["clitics"] if token[1:].endswith(c)), "")
            yield start, end - len(clitic)
            if clitic:
                yield end - len(clitic), end
