"""Reading the user's changes from earlier outputs and from the input, and writing around them."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from c2c_jax import formats
from c2c_jax.augmentation.review.history import FileRecord, History, extract_features
from c2c_jax.data.utterance import Utterance
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus, PathLike
from c2c_jax.formats.base import Content, Document
from c2c_jax.formats.reading import choose_output_format, read_document
from c2c_jax.formats.row_formatter import ORIGIN
from c2c_jax.formats.rows import SkippedRow
from c2c_jax.formats.writing import filter_writable
from c2c_jax.storage import files, outputs

# An output counts as merged once the input has this share of its examples. A smaller overlap may
# be a coincidence, and must not reject all of the others.
_MIN_MERGED_SHARE = 0.1

_log = logging.getLogger(__name__)


class Review:
    """The review as the files show it now. Only `write_output` stores anything.

    Args:
        corpus: The whole input.
        workdir: Without one, only examples that have an `origin` field are recognized.
    """

    def __init__(self, corpus: Corpus, workdir: PathLike | None):
        self.corpus = corpus
        self._workdir = None if workdir is None else files.as_path(workdir)
        self._path = self._workdir and self._workdir / "review" / "history.json"
        self._history = History.load(self._path) if self._path else History()
        self._edited_outputs: dict[str, Document] = {}
        self._has_intents = any(utterance.intent for utterance in corpus)
        existing = {name for name in list(self._history.outputs) if self._read_output(name)}
        self._read_input(existing)

    @property
    def originals(self) -> Corpus:
        """The input without the generated examples that were merged into it."""
        originals = tuple(u for u in self.corpus if not self._is_generated(u))
        return replace(self.corpus, utterances=originals) if originals else self.corpus

    def select_training(self) -> Corpus:
        """Returns the originals, or after a merge those that the work directory was trained on.

        A reviewer may add examples too, which should not make the directory refuse its input.
        """
        from c2c_jax.augmentation.workdir import Workdir

        originals = self.originals
        if not self._workdir or len(originals) == len(self.corpus):
            return originals
        with suppress(InputError):  # The directory may have only a copy of the review.
            trained, current = Workdir(self._workdir).load_corpus(), {u: u for u in originals}
            if current.keys() >= set(trained):
                if count := len(current.keys() - set(trained)):
                    _log.warning(
                        "Keeping %d new original(s) without learning from them; to retrain, copy "
                        "%s to a new work directory.",
                        count,
                        self._workdir / "review",
                    )
                return replace(originals, utterances=tuple(current[u] for u in trained))
        return originals

    def filter_new(self, new: Iterable[Utterance]) -> list[Utterance]:
        """Returns `new` with the user's edits, and without what they rejected or already have.

        Nothing replaces a rejected example, since the replacement would be unreviewed.
        """
        history = self._history
        rejected_features = history.find_rejected_features(self.originals)
        kept: dict[str, Utterance] = {}
        for utterance in new:
            is_rejected = history.get_status(utterance.text_key) == "rejected"
            if not is_rejected and rejected_features.isdisjoint(extract_features(utterance)):
                kept.setdefault(utterance.text_key, utterance)
        for utterance in history.list_utterances("edited", "added"):
            extra = kept[utterance.text_key].extra if utterance.text_key in kept else {}
            kept[utterance.text_key] = replace(utterance, extra=extra)
        input_keys = {utterance.text_key for utterance in self.corpus}
        return [utterance for key, utterance in kept.items() if key not in input_keys]

    def __str__(self) -> str:
        """A line for the summary, or nothing if the user has changed nothing."""
        counts = Counter[str](example.status for example in self._history.examples.values())
        counts["already in the input"] = len(self.corpus) - len(self.originals)
        del counts["generated"]
        parts = [f"{count:,} {status}" for status, count in sorted(counts.items()) if count]
        return f"Kept your review: {', '.join(parts)}." if parts else ""

    def write_output(
        self,
        new: Iterable[Utterance],
        path: PathLike,
        format: str | None = None,
        *,
        only_new: bool = False,
        force: bool = False,
        inputs: Iterable[PathLike] = (),
        dry_run: bool = False,
    ) -> int:
        """Writes as `formats.write` does, but keeps the user's changes to the file at `path`.

        Args:
            new: The new utterances.
            path: The output.
            format: As for `formats.write`, as are `force` and `inputs`.
            only_new: Whether to leave the input's utterances out.
            dry_run: Whether only to make the checks, so that a long job can fail early.

        Returns:
            The number of utterances in the output.
        """
        target, utterances = files.as_path(path), self.filter_new(new)
        inputs = (*self.corpus.input_paths, *map(files.as_path, inputs))
        name = self._get_name(target)
        record = FileRecord(
            self._list_original_keys(),
            format=choose_output_format(self.corpus, target, format).name,
            input_checksum="" if only_new else _hash_input(self.corpus),
        )
        base = replace(self.corpus, utterances=()) if only_new else self.corpus
        edited = self._edited_outputs.get(name)
        if edited and not any(files.paths_overlap(target, files.as_path(p)) for p in inputs):
            previous = self._history.outputs[name]
            if (previous.format, previous.input_checksum) == (record.format, record.input_checksum):
                content, count = self._extend_output(edited, previous, utterances)
                if not dry_run:
                    outputs.write_output(target, content, inputs=inputs, force=True)
                    previous.lines += sorted(_hash_lines(content) - _hash_lines(_get_files(edited)))
                    self._record_output(name, previous, utterances, inputs)
                return count
            # The input or the options have changed, so the output is rendered again.
            retained = self.filter_new(
                replace(u, extra={ORIGIN: u.extra[ORIGIN]} if ORIGIN in u.extra else {})
                for u in self._list_utterances(edited)
                if u.text_key in previous.examples
            )
            content = formats.render_output(base + retained, path, format, force=True)
            if not (force or _preserves_edits(content, base, edited, previous)):
                cause = (
                    "has edits that a new output would lose, since the input or the format has "
                    "changed; make them in the input, choose another path, or use --force"
                )
                raise InputError(cause, target)
            utterances = self.filter_new([*retained, *utterances])
            force = record.is_edited = True
        if dry_run:
            formats.render_output(self.corpus, path, format, force=force, inputs=inputs)
            return len(base) + len(utterances)
        count = formats.write(base + utterances, path, format, force=force, inputs=inputs)
        self._record_output(name, record, utterances, inputs)
        return count

    def _is_generated(self, utterance: Utterance) -> bool:
        origin = utterance.extra.get(ORIGIN)
        return (isinstance(origin, dict) and "wording" in origin) or (
            self._history.get_status(utterance.text_key) not in (None, "added")
        )

    def _list_original_keys(self) -> list[str]:
        held_out = self.corpus.document.held_out if self.corpus.document else ()
        return [u.text_key for u in (*self.originals, *(row.utterance for row in held_out))]

    def _get_name(self, path: Path) -> str:
        if str(path) == formats.STANDARD_OUTPUT or files.is_gcs_path(path):
            return str(path)
        if self._workdir is None or files.is_gcs_path(self._workdir):
            return str(path.resolve())
        return os.path.relpath(path.resolve(), self._workdir.resolve())

    def _get_path(self, name: str) -> Path | None:
        if self._workdir is None or name == formats.STANDARD_OUTPUT:
            return None
        path = files.as_path(name)
        is_absolute = files.is_gcs_path(path) or path.is_absolute()
        return path if is_absolute else (self._workdir / path).resolve()

    def _list_utterances(self, document: Document) -> list[Utterance]:
        """Some formats give an intent to an utterance that has none, which is undone here."""
        utterances = (row.utterance for row in document.rows)
        return [u if self._has_intents else replace(u, intent=None) for u in utterances]

    def _read_output(self, name: str) -> bool:
        """Applies the user's changes to an earlier output, and tells whether it still exists."""
        record, path = self._history.outputs[name], self._get_path(name)
        with files.translate_errors(path or name):
            if not (path and path.exists()):
                return False
        if _is_other_output(path, record):
            del self._history.outputs[name]
            return False
        try:
            document = read_document(path, record.format)
        except InputError as error:
            raise InputError(f"{error}; fix or delete this earlier output") from None
        if _hash_document(document) != record.checksum:
            utterances = self._list_utterances(document)
            keys = {utterance.text_key for utterance in utterances}
            if keys and keys.isdisjoint([*record.originals, *record.examples]):
                del self._history.outputs[name]  # An unrelated file has replaced it.
                return False
            for utterance in self._history.apply_changes(record, utterances):
                self._history.set_status(utterance, "added")
            self._history.record_examples(record, utterances)
            record.checksum, record.is_edited = _hash_document(document), True
        if record.is_edited:
            self._edited_outputs[name] = document
        return True

    def _read_input(self, existing_outputs: set[str]) -> None:
        """An output that was merged into the input is reviewed there from then on."""
        history, keys = self._history, {utterance.text_key for utterance in self.corpus}
        name = self._get_name(self.corpus.source) if self.corpus.source else ""
        record = history.inputs.pop(name, None)
        if record is None or keys.isdisjoint(record.examples):
            record = FileRecord([])
        merged = {key for each in (record, *history.inputs.values()) for key in each.examples}
        for output_name, output in history.outputs.items():
            pending = {k for k in output.examples if history.get_status(k) != "rejected"}
            pending -= merged
            min_share = _MIN_MERGED_SHARE if output_name in existing_outputs else 0
            if len(pending & keys) > min_share * len(pending):
                record.examples |= {key: output.examples[key] for key in pending}
                record.originals = record.originals or output.originals
        if not keys.isdisjoint(history.examples):
            history.apply_changes(record, self.corpus)
            record.originals = self._list_original_keys()
            history.record_examples(record, self.corpus)
            history.inputs[name] = record

    def _extend_output(
        self, document: Document, record: FileRecord, utterances: Sequence[Utterance]
    ) -> tuple[Content, int]:
        """Returns the edited output, byte for byte, with the utterances that it lacks."""
        corpus = replace(
            self.corpus,
            utterances=tuple(u for u in utterances if u.text_key not in record.examples),
        )
        if source := corpus.document:
            # The formatter must not reuse the ids of the rows that the output already has.
            records = (dict(row.utterance.extra) for row in document.rows)
            skipped_rows = [
                *source.skipped_rows,
                *(SkippedRow("", None, None, record=r) for r in records),
            ]
            corpus = replace(corpus, document=replace(source, skipped_rows=skipped_rows))
        rows = corpus.get_rows(document.format.keeps_origin)
        rows = filter_writable(rows, document.check_row, document)
        return document.format.extend(document, rows), len(document.rows) + len(rows)

    def _record_output(
        self,
        name: str,
        record: FileRecord,
        utterances: Sequence[Utterance],
        inputs: Iterable[PathLike],
    ) -> None:
        if not self._path:
            return
        history = self._history
        for utterance in utterances:
            if utterance.text_key not in history.examples:
                history.set_status(utterance, "generated")
        try:
            # Later changes are relative to what the file reads as, which a format can alter.
            if path := self._get_path(name):
                document = read_document(path, record.format)
                utterances = self._list_utterances(document)
                record.checksum = _hash_document(document)
                record.lines = record.lines or sorted(_hash_lines(_get_files(document)))
            history.record_examples(record, utterances)
            history.outputs[name] = record
            history.save(self._path, map(files.as_path, inputs))
        except InputError as error:
            _log.warning("A review of this output will not be kept: %s", error)


def _is_other_output(path: Path, record: FileRecord) -> bool:
    """Tells whether `path` is empty, or an unedited output of another c2c command."""
    with suppress(InputError):
        outputs.check_output(
            path, file_names=list(files.list_files(path)) if path.is_dir() else None
        )
        with suppress(InputError):
            document = read_document(path, record.format)
            is_reverted = _hash_lines(_get_files(document)) == set(record.lines)
            return _hash_document(document) != record.checksum and not is_reverted
        return True
    return False


def _preserves_edits(content: Content, base: Corpus, edited: Document, record: FileRecord) -> bool:
    """Tells whether `content` has each line that the user added, and none that they deleted."""
    written, current, new = set(record.lines), _hash_lines(_get_files(edited)), _hash_lines(content)
    # In a format with a token on each line, deleting an original may delete no distinct line.
    deleted_originals = set(record.originals if record.input_checksum else ())
    deleted_originals -= {row.utterance.text_key for row in edited.rows}
    return (
        current - written <= new
        and new.isdisjoint(written - current)
        and deleted_originals.isdisjoint(utterance.text_key for utterance in base)
    )


def _get_files(document: Document) -> dict[str, bytes]:
    return {name: file.data for name, file in document.source.files.items()}


def _hash_lines(content: Content) -> set[str]:
    parts = [content] if isinstance(content, str | bytes) else content.values()
    data = b"\n".join(part.encode() if isinstance(part, str) else part for part in parts)
    return {hashlib.sha256(line).hexdigest()[:12] for line in data.splitlines() if line}


def _hash_document(document: Document) -> str:
    return hashlib.sha256(b"\0".join(sorted(_get_files(document).values()))).hexdigest()


def _hash_input(corpus: Corpus) -> str:
    text = _hash_document(corpus.document) if corpus.document else ""
    return hashlib.sha256(repr([text, *((u.intent, str(u)) for u in corpus)]).encode()).hexdigest()
