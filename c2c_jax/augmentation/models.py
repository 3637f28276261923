"""What is learned from a corpus: computed on first use, and stored in the work directory if any."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from c2c_jax.augmentation.paraphrases.generation import sample_paraphrases
from c2c_jax.augmentation.paraphrases.labeling import label_paraphrases
from c2c_jax.augmentation.review import Review
from c2c_jax.augmentation.slot_values.generation import generate_values
from c2c_jax.augmentation.slot_values.lexicon import GeneratedLexicon
from c2c_jax.augmentation.slot_values.pools import Pool
from c2c_jax.augmentation.slot_values.prompts import is_open_pool, supports_language
from c2c_jax.augmentation.slot_values.sources import ValueSources
from c2c_jax.augmentation.stages import list_original_candidates
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.synthesis import Synthesizer
from c2c_jax.augmentation.templates.source import Cluster2ClusterSource
from c2c_jax.augmentation.workdir import Workdir
from c2c_jax.config import Config
from c2c_jax.data.utterance import Utterance
from c2c_jax.distributed import hosts
from c2c_jax.distributed.mesh import Hardware, translate_out_of_memory
from c2c_jax.formats import Corpus, PathLike
from c2c_jax.models.hub import ModelRepository
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.models.vocabulary import SubwordVocabulary
from c2c_jax.tagger.encoder_model import PretrainedEncoder


@dataclass(frozen=True)
class Models:
    corpus: Corpus
    config: Config
    seed: int
    workdir: Workdir | None
    progress: bool

    @classmethod
    def create(
        cls, corpus: Corpus, config: Config, seed: int, path: PathLike | None, progress: bool
    ) -> Self:
        """`path` must be empty, or the work directory of the same corpus, config and seed."""
        hosts.check_same((list(map(str, corpus)), config, seed))
        workdir = None if path is None else Workdir(path)
        training = Review(corpus, path).select_training()
        if workdir:
            whole = corpus if len(training) < len(corpus) else None
            config = workdir.open_for_training(training, config, seed, whole)
        return cls(training, config, seed, workdir, progress)

    @classmethod
    def load(cls, path: PathLike, changes: Mapping[str, Any] | None, progress: bool) -> Self:
        """Opens a trained work directory, with `changes` applied to its config."""
        workdir = Workdir(path)
        corpus, config = workdir.load_corpus(), workdir.load_config(changes)
        if config.generate.generated_weight or not workdir.has_lexicon():
            workdir.check_trained()
        return cls(corpus, config, workdir.load_seed(), workdir, progress)

    def train(self) -> None:
        """Computes and stores, now, everything that the config enables."""
        has_wordings = bool(self.config.generate.generated_weight)
        if has_wordings:
            self.generator.check_trainable()
        _ = self.lexicon
        if has_wordings:
            _ = self.paraphrases
            self.generator.train()

    @cached_property
    def statistics(self) -> CorpusStatistics:
        return CorpusStatistics(self.corpus)

    @cached_property
    def generator(self) -> Cluster2ClusterSource:
        return Cluster2ClusterSource(
            self.statistics, self.config, self.seed, self.workdir, self.progress
        )

    @cached_property
    @translate_out_of_memory("generating values", "name a smaller config.invent.model, or None")
    def lexicon(self) -> GeneratedLexicon:
        if self.workdir and self.workdir.has_lexicon():
            return self.workdir.load_lexicon()
        lexicon, statistics = GeneratedLexicon(), self.statistics
        if self._language_model and (pools := self._list_open_pools()):
            values = generate_values(
                statistics,
                pools,
                self._language_model,
                self._encoder.make_embedder(Hardware(self.config.devices)),
                self.config.invent,
                Hardware(self.config.devices),
                self.seed,
                self.progress,
            )
            lexicon = GeneratedLexicon(values)
        if self.workdir:
            self.workdir.save_lexicon(lexicon)
        return lexicon

    @cached_property
    @translate_out_of_memory("paraphrasing", "name a smaller config.invent.model, or None")
    def paraphrases(self) -> list[Utterance]:
        statistics, config, seed = self.statistics, self.config, self.seed
        if not (config.invent.model and config.invent.paraphrase_rounds):
            return []
        if self.workdir and self.workdir.has_paraphrases():
            return self.workdir.load_paraphrases()
        paraphrases = []
        # Intents with slots gain more from new values, and tagger-labelled spans would add noise.
        if statistics.slotless_intents and self._language_model:
            texts = sample_paraphrases(
                statistics,
                self._language_model,
                Hardware(config.devices),
                max_rounds=config.invent.paraphrase_rounds,
                seed=seed,
                progress=self.progress,
            )
            values = ValueSources(statistics, {}, config.generate)
            (refilled, _), _ = Synthesizer(statistics, config.generate, seed).run(
                [
                    values.assign_supplied(),
                    values.assign_typed(),
                    values.assign_generated(self.lexicon),
                ],
                list_original_candidates(statistics.templates),
            )
            paraphrases = label_paraphrases(
                texts, statistics, refilled, self._encoder, config, seed, self.progress
            )
        if self.workdir:
            self.workdir.save_paraphrases(paraphrases)
        return paraphrases

    def _list_open_pools(self) -> list[Pool]:
        """The pools that probably have unseen values, and that no type explains."""
        untyped = ValueSources(self.statistics, {}, self.config.generate).list_untyped_pools()
        roles = {role for pool in untyped for role in pool.roles}
        return [p for p in self.statistics.pools if p.roles[0] in roles and is_open_pool(p)]

    @cached_property
    def _encoder(self) -> PretrainedEncoder:
        advice = "or name a local copy in config.invent.encoder"
        repository = ModelRepository(self.config.invent.encoder, advice)
        return PretrainedEncoder.load(repository, self.statistics.usable)

    @cached_property
    def _language_model(self) -> PretrainedModel | None:
        """None if there is no `invent.model`, or if it does not know the corpus's language."""
        name = self.config.invent.model
        vocabulary = name and SubwordVocabulary(PretrainedModel.find_tokenizer(name))
        if name and vocabulary and supports_language(vocabulary, self.statistics.templates):
            return PretrainedModel.find(name)
        return None
