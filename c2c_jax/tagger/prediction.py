"""A tagger's output for one text."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from c2c_jax.data.utterance import Utterance, find_tag_spans


class PredictedSpan(NamedTuple):
    """A slot value. It is `text[start:end]` of its `Prediction`."""

    start: int
    end: int
    slot: str
    value: str
    confidence: float
    """The product of the probabilities of its tokens' tags."""


@dataclass(frozen=True, slots=True)
class Prediction:
    """A blank text has no tokens, no intent and a confidence of 0."""

    text: str
    """The string as it was given, or the tokens joined by spaces."""
    tokens: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    """Well-formed BIO tags."""
    tag_confidences: tuple[float, ...] = ()
    intent: str | None = None
    """None, like `intent_confidence`, if the tagger was trained without intents."""
    intent_confidence: float | None = None

    @property
    def utterance(self) -> Utterance:
        """Raises `ValueError` if the text is blank, or over the size limits of an utterance."""
        return Utterance(self.tokens, self.tags, self.intent)

    @property
    def confidence(self) -> float:
        """The product of the probabilities of the intent and of every tag."""
        if not self.tokens:
            return 0.0
        return math.prod(self.tag_confidences, start=self.intent_confidence or 1.0)

    @property
    def spans(self) -> list[PredictedSpan]:
        starts, ends = [], [0]
        for token in self.tokens:
            starts.append(self.text.index(token, ends[-1]))
            ends.append(starts[-1] + len(token))
        return [
            PredictedSpan(
                starts[first],
                ends[stop],
                slot,
                self.text[starts[first] : ends[stop]],
                math.prod(self.tag_confidences[first:stop]),
            )
            for first, stop, slot in find_tag_spans(self.tags)
        ]

    def to_json(self) -> dict[str, Any]:
        """Returns the record that `c2c tag` writes, with confidences rounded to 4 decimals."""
        return {
            "text": self.text,
            "tokens": self.tokens,
            "tags": self.tags,
            "intent": self.intent,
            "intent_confidence": self.intent_confidence and round(self.intent_confidence, 4),
            "spans": [s._asdict() | {"confidence": round(s.confidence, 4)} for s in self.spans],
            "confidence": round(self.confidence, 4),
        }
