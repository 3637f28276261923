"""A corpus as JSON, with enough of its input to write output after the input is deleted.

The input is stored as text and parsed again, so no reader's internal state is stored. A later
release may parse it differently, so the stored utterances never depend on the parsed rows.
"""

import json
import logging
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from c2c_jax.data.utterance import Utterance
from c2c_jax.errors import InputError
from c2c_jax.formats.base import Corpus, Document
from c2c_jax.formats.reading import get_format, read_document
from c2c_jax.storage.files import as_path
from c2c_jax.storage.text_files import Source

_log = logging.getLogger(__name__)


def serialize_corpus(corpus: Corpus, originals: Corpus | None = None) -> str:
    """Returns `corpus` as JSON text.

    Args:
        corpus: The utterances, with the input that they were read from.
        originals: The corpus that `corpus` was taken from, if part of it was held out.
    """
    stored: dict[str, Any] = {
        "utterances": _serialize_utterances(corpus),
        "source": corpus.source and str(corpus.source),
        "format": corpus.format and corpus.format.name,
    }
    if document := corpus.document:
        stored["input"] = {
            "name": document.source.path.name,
            "format": document.format.name,
            "partition": document.rows[0].partition,
            "files": {name: file.serialize() for name, file in document.source.files.items()},
        }
    originals = originals or corpus
    if document and originals.row_indices == tuple(range(len(document.rows))):
        stored["originals"] = "input"
    else:
        is_same = originals.utterances == corpus.utterances
        stored["originals"] = "utterances" if is_same else _serialize_utterances(originals)
    return json.dumps(stored, ensure_ascii=False) + "\n"


def deserialize_corpus(text: str) -> Corpus:
    """Returns the `corpus` argument of `serialize_corpus`. Raises `ValueError` for other text."""
    with _translate_schema_errors():
        stored = json.loads(text)
        return _restore_corpus(stored, stored["utterances"], _parse_input(stored))


def deserialize_originals(text: str, was_evaluated: bool = False) -> Corpus:
    """Returns the `originals` argument of `serialize_corpus`, which defaults to its `corpus`.

    Args:
        text: The result of `serialize_corpus`.
        was_evaluated: Whether `evaluate` is known to have used it. Format 1 does not record that.
    """
    with _translate_schema_errors():
        stored = json.loads(text)
        document, entries = _parse_input(stored), stored["utterances"]
        originals = stored.get("originals")
        if originals is None and document:
            is_slice = not was_evaluated and _is_slice(entries, document)
            originals = "utterances" if is_slice else "input"
        if document and originals == "input":
            return document.to_corpus()
        entries = originals if isinstance(originals, list) else entries
        return _restore_corpus(stored, entries, document)


def read_edited_input(stored: Corpus) -> Corpus | None:
    """Returns the input if it was edited since training, but not if it was deleted or replaced."""
    document, source = stored.document, stored.source
    if not (document and source) or stored.row_indices != tuple(range(len(document.rows))):
        return None
    try:
        if not (source.is_file() or source.is_dir()):  # A pipe cannot be read twice.
            return None
        edited = read_document(source, document.format.name)
        edited = edited.select_partition(document.rows[0].partition)
    except (InputError, OSError):
        return None
    stored_data, edited_data = (
        {name: file.data for name, file in each.source.files.items()} for each in (document, edited)
    )
    corpus = edited.to_corpus()
    if edited_data == stored_data or 2 * len(set(stored) & set(corpus)) < len(set(stored)):
        return None
    return corpus


@contextmanager
def _translate_schema_errors() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ValueError(f"not a stored corpus: missing key {error}") from None
    except (IndexError, TypeError, AttributeError) as error:
        raise ValueError(f"not a stored corpus: {error}") from None


def _serialize_utterances(corpus: Corpus) -> list[dict[str, Any]]:
    return [
        {"tokens": utterance.tokens, "tags": utterance.tags, "intent": utterance.intent}
        | ({"extra": dict(utterance.extra)} if index is None else {"row": index})
        for utterance, index in zip(corpus, corpus.row_indices, strict=True)
    ]


def _build_utterance(entry: dict[str, Any]) -> Utterance:
    return Utterance(entry["tokens"], entry["tags"], entry["intent"], entry.get("extra", {}))


def _parse_input(stored: dict[str, Any]) -> Document | None:
    if "input" not in stored:
        return None
    stored_input = stored["input"]
    format_class = get_format(stored_input["format"])
    path = (as_path(stored["source"]).parent if stored["source"] else Path()) / stored_input["name"]
    source = Source.from_texts(path, format_class.is_directory, stored_input["files"])
    try:
        document = format_class.parse(source).select_partition(stored_input["partition"])
    except ValueError as error:
        _log.warning("Only the utterances of the stored input can be used: %s", error)
        return None
    return document if document.rows else None


def _restore_corpus(
    stored: dict[str, Any], entries: Sequence[dict[str, Any]], document: Document | None
) -> Corpus:
    """Links each stored utterance to the parsed row that has its text, if there is one."""
    rows = list(document.rows) if document else []
    indices_by_text: dict[str, deque[int]] = defaultdict(deque)
    for index, row in enumerate(rows):
        indices_by_text[row.utterance.text_key].append(index)
    utterances = []
    for entry in entries:
        utterance = _build_utterance(entry)
        if "row" in entry and (indices := indices_by_text[utterance.text_key]):
            index = entry["row"] if entry["row"] in indices else indices[0]
            indices.remove(index)
            utterance = replace(utterance, extra=rows[index].utterance.extra)
            rows[index] = rows[index]._replace(utterance=utterance)
        utterances.append(utterance)
    source = as_path(stored["source"]) if stored["source"] else None
    format = get_format(stored["format"])() if stored["format"] else None
    if not document:
        return Corpus(tuple(utterances), format, source, None, (source,) if source else ())
    corpus = replace(document, rows=rows).to_corpus()
    format = document.format if type(format) is type(document.format) else format
    return replace(corpus, utterances=tuple(utterances), format=format, source=source)


def _is_slice(entries: Sequence[dict[str, Any]], document: Document) -> bool:
    """Tells a subset made by slicing or adding from one that `evaluate` sampled, in format 1."""
    if not all("row" in entry for entry in entries):
        return True
    indices = [entry["row"] for entry in entries]
    steps = [second - first for first, second in pairwise(indices)]
    texts = dict(enumerate(row.utterance.text_key for row in document.rows))
    is_parsed_alike = all(texts.get(e["row"]) == _build_utterance(e).text_key for e in entries)
    if indices == list(range(len(indices))):
        return is_parsed_alike and len(indices) < len(texts)
    return len(set(steps)) <= 1 or sum(step != 1 for step in steps) <= 1
