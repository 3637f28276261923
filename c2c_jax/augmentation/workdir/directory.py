"""The layout of a work directory, its lock, and loading and saving its files."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from c2c_jax import formats
from c2c_jax.augmentation.slot_values.lexicon import GeneratedLexicon
from c2c_jax.augmentation.statistics import CorpusStatistics
from c2c_jax.augmentation.templates.spec import GeneratorSpec
from c2c_jax.augmentation.workdir import lexicon_file, paraphrase_file, spec_files
from c2c_jax.augmentation.workdir.manifest import TRAINING_SECTIONS, Manifest, hash_corpus
from c2c_jax.config import Config
from c2c_jax.data.utterance import Utterance
from c2c_jax.distributed import hosts
from c2c_jax.distributed.sharding import to_host
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus, PathLike
from c2c_jax.formats.serialization import deserialize_originals, read_edited_input
from c2c_jax.storage import files, permissions
from c2c_jax.storage.json_files import add_checksum, open_checksummed
from c2c_jax.storage.locks import LOCK_NAME, Lock, make_lock
from c2c_jax.training import checkpoints
from c2c_jax.training.snapshots import Snapshots
from c2c_jax.training.summaries import write_summaries

_MANIFEST, _CORPUS, _LEXICON = "manifest.json", "corpus.json", "inventions.json"
_VOCABULARY, _PAIRS, _PARAPHRASES = "vocabulary.json", "pairs.json", "wordings.json"
_TRAINED_NAMES = (
    *(_LEXICON, _VOCABULARY, _PAIRS, _PARAPHRASES),
    *("checkpoints", "curves", "snapshots"),
)
# These may exist without a manifest, and do not belong to one training job.
_INDEPENDENT_NAMES = ("evaluation", "llm", "review")

_held_locks: ContextVar[Mapping[str, Lock]] = ContextVar("held_locks")
_log = logging.getLogger(__name__)


class Workdir:
    """docs/work-directories.md describes the files.

    Every host must call the same methods in the same order. All of them read, and one writes.
    """

    def __init__(self, path: PathLike):
        self.path = files.as_path(path)

    @contextmanager
    def lock(self, required: bool = True) -> Iterator[None]:
        """Keeps other jobs from writing. It is re-entrant, and skipped if the path is read-only.

        Args:
            required: If false, the block runs even if another job has the lock. It then only
                reads, which is safe because trained files never change.
        """
        lock = make_lock(self.path)
        if self._get_held_lock() or not self._acquire(lock, required):
            yield
            return
        token = _held_locks.set({**_held_locks.get({}), str(self.path.resolve()): lock})
        try:
            yield
            hosts.run_on_leader(lock.check_held)
        finally:
            _held_locks.reset(token)
            if hosts.is_leader():
                lock.release()

    def open_for_training(
        self, corpus: Corpus, config: Config, seed: int, originals: Corpus | None = None
    ) -> Config:
        """Creates the directory or checks that it belongs to this job, and stores the input.

        Args:
            corpus: The training data. Its input's text replaces the stored text.
            config: The requested config.
            seed: The training seed.
            originals: The whole corpus, if part of it was held out of `corpus`.

        Returns:
            The config to use, whose training sections are the stored ones.
        """
        with self.lock():
            manifest = Manifest.create(corpus, config, seed)
            is_started = any((self.path / name).exists() for name in _TRAINED_NAMES)
            if is_started:
                stored = self._load_manifest()
                if difference := stored.find_difference(manifest.identity):
                    has_review = (self.path / "review").exists()
                    hint = " (copy review/ into it to keep your review)" if has_review else ""
                    raise InputError(
                        f"was trained with different {difference}; name a new work directory"
                        f"{hint}, or use this one as it is with `c2c generate`",
                        self.path,
                    )
                config = stored.restore_training_sections(config)
            if self._get_held_lock() or not is_started:
                self.restrict_permissions(corpus.input_paths)
                if not is_started:
                    self.write_json(_MANIFEST, add_checksum(manifest.to_json()), indent=2)
                hosts.run_on_leader(self._refresh_corpus, corpus, originals)
            self._has_manifest()  # Fails if a host cannot see what the leader wrote.
            return config

    def restrict_permissions(self, inputs: Iterable[Path]) -> None:
        """Makes the locked directory no more readable than `inputs`, from which it derives."""
        if self._get_held_lock():
            mask = permissions.get_permission_mask(inputs, self.path)
            hosts.run_on_leader(permissions.restrict_permissions, self.path, mask)

    def check_output(self, output: Path) -> None:
        """Raises `InputError` if `output` overlaps a path that the directory reserves."""
        names = (_MANIFEST, _CORPUS, LOCK_NAME, *_TRAINED_NAMES, *_INDEPENDENT_NAMES)
        if any(files.paths_overlap(output, self.path / name) for name in names):
            raise InputError("the output would replace part of the work directory", output)

    def get_snapshots(self, config: Config) -> Snapshots:
        """Returns snapshots that are disabled unless this job holds the lock."""
        if not self._get_held_lock():
            return Snapshots()
        return Snapshots(self.path / "snapshots", config.devices.snapshot_seconds)

    def get_evaluation_directory(self) -> Path:
        """Returns the directory for taggers and their curves, which needs no generator."""
        if not self._has_manifest():
            hosts.run_on_leader(self._check_is_unused)
        return self.path / "evaluation"

    def write_json(self, name: str, document: Any, indent: int | None = None) -> None:
        """Writes the file `name` from the leader, no more readable than the directory."""
        hosts.run_on_leader(self._write_json, name, document, indent)

    def load_corpus(self) -> Corpus:
        """Returns the utterances that were trained on."""
        manifest = self._load_manifest()
        if not (self.path / _CORPUS).exists():
            raise InputError("training did not finish; run the same command again", self.path)
        with open_checksummed(self.path / _CORPUS) as document:
            corpus = formats.deserialize_corpus(json.dumps(document))
            if hash_corpus(corpus) != manifest.identity.data:
                raise ValueError("has been changed since training; train again")
        return self._add_stored_input(corpus)

    def load_originals(self, warn: bool = True) -> Corpus:
        """Returns what `generate` extends: the input as it is now, with any held-out utterances.

        Args:
            warn: Whether to log that the input's utterances were edited after training.
        """
        with open_checksummed(self.path / _CORPUS) as document:
            was_evaluated = (self.path / "evaluation").exists()
            stored = deserialize_originals(json.dumps(document), was_evaluated)
        originals = read_edited_input(stored) or stored
        if warn and set(originals) != set(stored):
            _log.warning("%s has edits that the generator was not trained on.", stored.source)
        return self._add_stored_input(originals)

    def load_config(self, changes: Mapping[str, Any] | None = None) -> Config:
        """Returns the stored config with `changes`, which must not affect training."""
        manifest = self._load_manifest()
        try:
            stored = manifest.get_config()
        except InputError as error:
            raise InputError(str(error), self.path / _MANIFEST) from None
        config = stored.override(changes or {})
        for name in TRAINING_SECTIONS:
            if getattr(config, name) != getattr(stored, name):
                raise InputError(f"config.{name}.* cannot change after training")
        return config

    def load_seed(self) -> int:
        """Returns the training seed."""
        return self._load_manifest().identity.seed

    def has_spec(self) -> bool:
        """If so, a resumed job must use `load_spec`: its snapshots depend on the stored pairs."""
        has_files = all((self.path / name).exists() for name in (_MANIFEST, _VOCABULARY, _PAIRS))
        return has_files and self._load_manifest().folds > 0

    def save_spec(self, spec: GeneratorSpec) -> None:
        self.write_json(_VOCABULARY, add_checksum(spec_files.serialize_vocabulary(spec)))
        self.write_json(_PAIRS, add_checksum(spec_files.serialize_pairs(spec)))
        manifest = Manifest.create(spec.corpus, spec.config, spec.seed)
        manifest = replace(manifest, architecture=spec.architecture, folds=len(spec.folds))
        self.write_json(_MANIFEST, add_checksum(manifest.to_json()), indent=2)

    def load_spec(self, statistics: CorpusStatistics, config: Config) -> GeneratorSpec:
        """Builds the stored generator's spec around the `statistics` of its corpus."""
        corpus, manifest = statistics.corpus, self._load_manifest()
        if not (manifest.architecture and manifest.folds):
            raise InputError("has no template generator; run `c2c train` again", self.path)
        return GeneratorSpec(
            config,
            statistics,
            manifest.identity.seed,
            spec_files.read_vocabulary(self.path / _VOCABULARY, corpus, config.pairing.ranks),
            manifest.architecture,
            spec_files.read_pairs(self.path / _PAIRS, corpus, manifest.folds),
        )

    def has_lexicon(self) -> bool:
        return (self.path / _LEXICON).exists()

    def save_lexicon(self, lexicon: GeneratedLexicon) -> None:
        self.write_json(_LEXICON, lexicon_file.serialize_lexicon(lexicon), indent=1)

    def load_lexicon(self) -> GeneratedLexicon:
        return lexicon_file.read_lexicon(self.path / _LEXICON, self.load_corpus())

    def has_paraphrases(self) -> bool:
        return (self.path / _PARAPHRASES).exists()

    def save_paraphrases(self, paraphrases: Iterable[Utterance]) -> None:
        self.write_json(_PARAPHRASES, paraphrase_file.serialize_paraphrases(paraphrases), indent=1)

    def load_paraphrases(self) -> list[Utterance]:
        return paraphrase_file.read_paraphrases(self.path / _PARAPHRASES, self.load_corpus())

    def is_trained(self) -> bool:
        """Tells whether every fold of the template generator has its weights."""
        return self.has_spec() and all(map(self.has_weights, range(self._load_manifest().folds)))

    def check_trained(self) -> None:
        """Raises `InputError` unless `is_trained`."""
        self._load_manifest()
        if not self.is_trained():
            raise InputError("training did not finish; run the same command again", self.path)

    def has_weights(self, fold: int | None) -> bool:
        return checkpoints.exists(self._get_checkpoint_path(fold))

    def save_weights(self, fold: int | None, weights: dict[str, Any]) -> None:
        """Saves one fold's weights, or with `fold=None` the frozen weights that all share."""
        hosts.run_on_leader(self._check_lock_held)
        checkpoints.save(self._get_checkpoint_path(fold), to_host(weights))

    def load_weights(self, spec: GeneratorSpec, fold: int) -> dict[str, np.ndarray]:
        """Returns a fold's weights, merged with any frozen weights."""
        weights = checkpoints.load(self._get_checkpoint_path(fold), spec.get_param_shapes())
        if frozen_shapes := spec.get_param_shapes(frozen=True):
            weights |= checkpoints.load(self._get_checkpoint_path(None), frozen_shapes)
        return weights

    def save_curves(self, fold: int, curves: Mapping[str, Mapping[int, float]]) -> None:
        """Writes TensorBoard events from each metric's values by update."""
        hosts.run_on_leader(write_summaries, self.path / "curves" / f"fold-{fold}", curves)

    def _get_checkpoint_path(self, fold: int | None) -> Path:
        return self.path / "checkpoints" / ("frozen" if fold is None else f"fold-{fold}")

    def _get_held_lock(self) -> Lock | None:
        return _held_locks.get({}).get(str(self.path.resolve()))

    def _check_lock_held(self) -> None:
        if lock := self._get_held_lock():
            lock.check_held()

    def _acquire(self, lock: Lock, required: bool) -> bool:
        def acquire_or_raise() -> None:
            if not lock.acquire():
                raise InputError("is in use by another job; wait, or name another", self.path)

        if self._has_manifest():
            self._load_manifest()  # An unrelated directory must not get a lock file.
            try:
                hosts.run_on_leader(files.check_writable, self.path / _MANIFEST)
            except InputError:
                return False
        elif required:
            hosts.run_on_leader(self._check_is_unused)
        else:
            return False
        try:
            hosts.run_on_leader(acquire_or_raise)
        except InputError:
            if required:
                raise
            return False
        return True

    def _has_manifest(self) -> bool:
        with files.translate_errors(self.path):
            exists = (self.path / _MANIFEST).exists()
        cause = "every host must see one work directory; use gs:// or a shared file system"
        hosts.check_same(exists, cause, self.path)
        return exists

    def _load_manifest(self) -> Manifest:
        if not self._has_manifest():
            raise InputError("is not a work directory; make one with `c2c train`", self.path)
        return Manifest.load(self.path / _MANIFEST)

    def _check_is_unused(self) -> None:
        with files.translate_errors(self.path):
            is_unused = not self.path.exists() or (
                self.path.is_dir()
                and all(
                    child.name in _INDEPENDENT_NAMES
                    or child.name.startswith(files.TEMPORARY_PREFIX)
                    for child in self.path.iterdir()
                )
            )
        if not is_unused:
            raise InputError("exists and is not a work directory; name a new one", self.path)
        files.check_writable(self.path / _MANIFEST)

    def _refresh_corpus(self, corpus: Corpus, originals: Corpus | None) -> None:
        document = json.loads(formats.serialize_corpus(corpus, originals))
        if originals is None:
            # An unchanged file keeps its record of what `evaluate` held out.
            with suppress(InputError):
                with open_checksummed(self.path / _CORPUS) as stored:
                    is_unchanged = isinstance(stored, dict) and all(
                        stored.get(key) == document[key] for key in document.keys() - {"originals"}
                    )
                if is_unchanged:
                    return
        self._write_json(_CORPUS, add_checksum(document))

    def _write_json(self, name: str, document: Any, indent: int | None = None) -> None:
        self._check_lock_held()
        text = json.dumps(document, indent=indent, ensure_ascii=False) + "\n"
        mask = permissions.get_permission_mask([self.path], self.path)
        files.write_atomically(self.path / name, text, mask)

    def _add_stored_input(self, corpus: Corpus) -> Corpus:
        """Outputs then inherit the directory's permissions, even if the input has been deleted."""
        return replace(corpus, input_paths=(*corpus.input_paths, (self.path / _CORPUS).absolute()))
