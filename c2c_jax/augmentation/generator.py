"""A trained generator opened from a work directory, exported as `c2c_jax.decoding.Generator`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.templates.generation import get_token_limit, make_decoder
from c2c_jax.augmentation.workdir import Workdir
from c2c_jax.data.templates import Template, delexicalize
from c2c_jax.data.utterance import Utterance
from c2c_jax.decoding.decoder import Decoder
from c2c_jax.decoding.requests import GenerationTask, Request, RequestBuilder
from c2c_jax.decoding.search import Sequences
from c2c_jax.distributed.mesh import Hardware
from c2c_jax.errors import InputError
from c2c_jax.formats import PathLike


class Generator:
    """Opens `workdir`, with the config `changes`. It makes decoders, and their inputs and texts."""

    def __init__(self, workdir: PathLike, changes: Mapping[str, Any] | None = None):
        self._workdir = Workdir(workdir)
        self._workdir.check_trained()
        corpus, config = self._workdir.load_corpus(), self._workdir.load_config(changes)
        self._spec = spec = self._workdir.load_spec(CorpusStatistics(corpus), config)
        self.originals = spec.corpus
        self.folds = len(spec.folds)
        self.end_token = spec.vocabulary.layout.end

    def decoder(self, fold: int = 0) -> Decoder:
        """Loads the model of `fold`, with the search settings of the config."""
        if fold not in range(self.folds):
            raise InputError(f"fold must be from 0 to {self.folds - 1}, not {fold}")
        spec = self._spec
        steps = max(get_token_limit(spec, t) for pair in spec.pairs for t in pair.sources)
        weights = self._workdir.load_weights(spec, fold)
        # Scores and gradients keep the training precision, which on a CPU is float32.
        precision: Any = Hardware(spec.config.devices).precision
        devices = replace(spec.config.devices, precision=precision)
        return make_decoder(spec, weights, Hardware(devices), steps)

    def requests(self, clusters: Iterable[Sequence[Utterance]]) -> Request:
        """Encodes `clusters`, each with the slots and the intent of its first utterance.

        Words that are specific to other intents are masked. An intent of None masks no word.
        """
        spec, sources = self._spec, [tuple(map(delexicalize, c)) for c in clusters]
        if not sources or not all(sources):
            raise InputError("clusters must be non-empty, with an utterance in each")
        for template in (template for cluster in sources for template in cluster):
            self._encode(template)
        intents = dict.fromkeys([*(utterance.intent for utterance in self.originals), None])
        for cluster in sources:
            if (intent := cluster[0].intent) not in intents:
                raise InputError(f"unknown intent {intent!r}; expected one of {[*intents]}")
        tasks = [GenerationTask(s, s[0], get_token_limit(spec, s[0])) for s in sources]
        list_words = spec.statistics.rules.list_other_intents_words
        builder = RequestBuilder(spec.vocabulary, tasks, lambda i: list_words(i) if i else ())
        max_length = spec.architecture.positions - builder.steps
        if (length := builder.source_tokens) > max_length:
            raise InputError(f"a cluster has {length} tokens; the maximum is {max_length}")
        return builder.build_batch(tasks, len(tasks))

    def tokens(self, word: str) -> list[int]:
        """Returns the token ids of `word`."""
        return self._encode(Template((word,)))

    def texts(self, sequences: Sequences) -> list[Any]:
        """Returns `sequences` as unfiltered templates, nested by cluster, rank and any beams."""

        def decode(tokens: np.ndarray) -> Any:
            if tokens.ndim > 1:
                return list(map(decode, tokens))
            return str(self._spec.vocabulary.decode(tokens[tokens < self.end_token].tolist(), None))

        return list(decode(np.asarray(sequences.tokens)))

    def _encode(self, template: Template) -> list[int]:
        try:
            return self._spec.vocabulary.encode(template)
        except (KeyError, ValueError):
            cause = f"{str(template)!r} has a word or a slot that the generator does not know"
            raise InputError(cause) from None
