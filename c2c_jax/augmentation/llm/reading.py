"""Candidates from a file or from memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from c2c_jax import formats
from c2c_jax.augmentation.llm.candidates import (
    Entry,
    ExternalCandidates,
    Reason,
    Rejection,
    UtteranceEntry,
    ValueEntry,
)
from c2c_jax.augmentation.llm.replies import parse_reply
from c2c_jax.augmentation.llm.schema import Schema
from c2c_jax.augmentation.llm.validation import validate_entries
from c2c_jax.data.utterance import Utterance
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus, PathLike
from c2c_jax.formats.reading import read_document
from c2c_jax.storage.files import as_path
from c2c_jax.storage.text_files import TextFile


def read_candidates(path: PathLike, corpus: Iterable[Utterance]) -> ExternalCandidates:
    """Reads and validates utterances and slot values that were written for `corpus`.

    Args:
        path: A chat model's pasted replies, a file in any supported format, or value lists.
        corpus: The originals, which define the intents, the slots and the style.

    Raises:
        InputError: If the file cannot be read, or nothing in it passes validation.
    """
    corpus, results, errors = Corpus.from_utterances(corpus), [], []
    readers = [_read_dataset, _read_reply, _read_value_lists]
    if Path(path).is_fifo():  # A pipe can be read only once.
        readers = [_read_reply]
    # A file name does not tell a reply from a data file, so the fullest reading is used.
    for read_entries in readers:
        try:
            results.append(validate_entries(read_entries(path, corpus), corpus))
        except InputError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    best = max(results, key=_measure_content)
    if not (best.utterances or best.values):
        cause = f"has no usable utterance or slot value{best.describe_first_rejection()}"
        raise InputError(cause, str(path))
    return best


def validate_candidates(
    utterances: Iterable[Utterance], corpus: Iterable[Utterance]
) -> ExternalCandidates:
    """Validates utterances as `read_candidates` does. Their lines are positions, from 1.

    Args:
        utterances: Labelled utterances from any source.
        corpus: The originals, which define the intents, the slots and the style.
    """
    entries = (UtteranceEntry(line, u, u.intent) for line, u in enumerate(utterances, 1))
    return validate_entries(entries, Corpus.from_utterances(corpus))


def _measure_content(result: ExternalCandidates) -> tuple[int, bool]:
    span_count = sum(tag[0] == "B" for utterance in result.utterances for tag in utterance.tags)
    return span_count + result.value_count, bool(result.utterances)


def _read_dataset(path: PathLike, corpus: Corpus) -> Iterator[Entry]:
    if as_path(path).suffix.lower() == ".md":
        return  # The reply parser reads Rasa's Markdown, and more of what chat models write.
    document = read_document(path).select_partition("train")
    for position, row in enumerate(document.rows, 1):
        content = row.annotated_text or row.utterance
        yield UtteranceEntry(row.line or position, content, row.utterance.intent)
    for invalid in document.invalid_rows:
        yield Rejection(invalid.line or 0, str(invalid.cause), Reason.MALFORMED)
    for name, texts in document.lexicon.lookups.items():
        yield from (ValueEntry(0, text, name) for text in texts)


def _read_reply(path: PathLike, corpus: Corpus) -> Iterator[Entry]:
    yield from parse_reply(TextFile.load(as_path(path)).text, Schema(corpus))


def _read_value_lists(path: PathLike, corpus: Corpus) -> Iterator[Entry]:
    for slot, values in formats.read_values(path, corpus).items():
        yield from (ValueEntry(0, " ".join(value), slot) for value in values)
