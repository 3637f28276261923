"""A trained tagger: tagging with it, saving it and loading it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float

from c2c_jax.config import DevicesConfig
from c2c_jax.data.utterance import Utterance, repair_tags
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.errors import InputError
from c2c_jax.formats import PathLike
from c2c_jax.storage import files, outputs
from c2c_jax.tagger import serialization
from c2c_jax.tagger.export import build_export_files
from c2c_jax.tagger.model import HostParams, Scorer, TaggerModel, Tokens
from c2c_jax.tagger.prediction import Prediction

# `predict` holds about this many characters of its input at a time.
_CHUNK_CHARACTERS = 50_000


@dataclass(frozen=True, eq=False)
class Tagger:
    """Labels texts with slots and an intent. A text is a string or a list of tokens."""

    model: TaggerModel
    weights: HostParams = field(repr=False)
    devices: DevicesConfig = field(default_factory=DevicesConfig)

    def tag(self, text: str | Tokens) -> Utterance:
        """Labels one text."""
        return self.tag_all([text])[0]

    def tag_all(self, texts: Iterable[str | Tokens]) -> list[Utterance]:
        """Labels each of `texts`, none of which may be blank."""
        predictions = list(self.predict(texts))
        if not all(prediction.tokens for prediction in predictions):
            raise InputError("cannot tag a text that has no tokens")
        return [prediction.utterance for prediction in predictions]

    def predict(self, texts: Iterable[str | Tokens]) -> Iterator[Prediction]:
        """Yields a prediction for each of `texts`, in order and in bounded memory."""
        if isinstance(texts, str):
            raise InputError("texts must be a list of texts, not a string; use tag for one text")
        chunk, character_count = [], 0
        for text in texts:
            if isinstance(text, str):
                chunk.append(Prediction(text, self.model.split_text(text)))
            else:
                chunk.append(Prediction(" ".join(text), tuple(text)))
            character_count += len(chunk[-1].text) + 1
            if character_count >= _CHUNK_CHARACTERS:
                yield from self._predict_chunk(chunk)
                chunk, character_count = [], 0
        yield from self._predict_chunk(chunk)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes one safetensors file, which is all that `load` needs.

        Args:
            path: The output, local or `gs://`. A tagger that is already there is replaced.
            force: Whether to replace any other file too.
        """
        force = force or serialization.is_tagger_file(files.as_path(path))
        outputs.write_output(path, self.to_bytes(), force=force)

    def to_bytes(self) -> bytes:
        """Returns the content of the file that `save` writes."""
        return serialization.serialize_tagger(self.model, self.weights)

    def export(
        self, directory: PathLike, *, force: bool = False, inputs: Iterable[PathLike] = ()
    ) -> None:
        """Writes a directory that Transformers' token-classification pipeline loads.

        Args:
            directory: The output, local or `gs://`.
            force: Whether to replace files that are not unedited earlier outputs.
            inputs: Files that the output must not replace, nor be more readable than.
        """
        content = build_export_files(self.model, self.weights)
        outputs.write_output(directory, content, inputs=inputs, force=force)

    @classmethod
    def load(cls, path: PathLike) -> "Tagger":
        """Reads a file that `save` wrote, in this release or an earlier one."""
        return cls(*serialization.read_tagger(files.as_path(path)))

    @cached_property
    def _score_texts(self) -> Scorer:
        return self.model.make_scorer(self.weights, Hardware(self.devices))

    def _predict_chunk(self, unlabeled: Sequence[Prediction]) -> Iterator[Prediction]:
        texts, labels = [item.tokens for item in unlabeled if item.tokens], self.model.labels
        if not texts:
            yield from unlabeled
            return
        scores = self._score_texts(texts)
        tag_ids = self.model.decode_tags(scores.tags, np.array([len(text) for text in texts]))
        tags = [labels.tags[tag_id] for tag_id in tag_ids.tolist()]
        confidences = _get_probabilities(scores.tags, tag_ids)
        intents: Iterator[tuple[str, float]] = iter(())
        if labels.intents:
            intent_ids = scores.intents.argmax(axis=1)
            names = (labels.intents[intent_id] for intent_id in intent_ids)
            intents = zip(names, _get_probabilities(scores.intents, intent_ids), strict=True)
        stop = 0
        for item in unlabeled:
            start, stop = stop, stop + len(item.tokens)
            yield Prediction(
                item.text,
                item.tokens,
                repair_tags(tags[start:stop]),
                tuple(confidences[start:stop]),
                *(next(intents, (None, None)) if item.tokens else (None, None)),
            )


def _get_probabilities(logits: Float[np.ndarray, "items classes"], ids: np.ndarray) -> list[float]:
    """Returns each row's softmax at its index in `ids`."""
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return list((weights[np.arange(len(ids)), ids] / weights.sum(axis=1)).tolist())
