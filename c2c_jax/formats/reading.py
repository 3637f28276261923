"""The registry of formats, and reading an input."""

import logging
import os
from importlib import resources
from pathlib import Path

from c2c_jax.errors import InputError
from c2c_jax.formats import json_dialects, rasa, seq
from c2c_jax.formats.base import Corpus, Document, Format, pause_garbage_collection
from c2c_jax.formats.conll import Conll
from c2c_jax.formats.delimited import Csv, Tsv
from c2c_jax.formats.detection import detect_format
from c2c_jax.formats.dialogflow import Dialogflow, DialogflowAgent
from c2c_jax.formats.excel import Xlsx
from c2c_jax.formats.json_dialects import Json, Jsonl
from c2c_jax.formats.label_studio import LabelStudio
from c2c_jax.formats.parquet import Parquet
from c2c_jax.formats.snips import Snips, SnipsNlu
from c2c_jax.storage.files import as_path, check_complete, translate_errors
from c2c_jax.storage.text_files import Source

# The first format with a suffix is the default for outputs that have it.
_FORMAT_CLASSES: tuple[type[Format], ...] = (
    *(Conll, seq.Seq, rasa.Rasa, rasa.RasaProject, rasa.RasaMarkdown, Csv, Tsv, Xlsx, Parquet),
    *(Jsonl, Json, LabelStudio, Dialogflow, DialogflowAgent, Snips, SnipsNlu),
    *json_dialects.TOOL_FORMATS,
)
FORMATS = {format_class.name: format_class for format_class in _FORMAT_CLASSES}

PathLike = str | os.PathLike[str]

_BY_SUFFIX = {
    suffix: format_class
    for format_class in reversed(_FORMAT_CLASSES)
    for suffix in format_class.suffixes
} | {".json": Json}
_DEMO_FILES = {
    f"demo:{split}": Path(str(resources.files("c2c_jax.demo") / f"{split}.jsonl"))
    for split in ("train", "test")
}
_UNSUPPORTED = {
    **dict.fromkeys((".xls", ".xlsm", ".ods", ".numbers"), "save it as .xlsx or CSV"),
    **dict.fromkeys((".arrow", ".spacy"), "use JSONL or Parquet"),
    **dict.fromkeys((".gz", ".zip", ".bz2", ".xz"), "use the uncompressed file or directory"),
}
_log = logging.getLogger(__name__)


def read(path: PathLike, format: str | None = None, partition: str | None = "train") -> Corpus:
    """Reads a corpus. Each invalid row is skipped, and logged as a warning with its line.

    Args:
        path: A file or directory, local or `gs://`; `demo:SPLIT`; or `tfds:NAME/CONFIG:SPLIT`.
        format: A key of `FORMATS`, or None to detect it from the name and the content.
        partition: Which rows to read if they are marked as "train", "dev" or "test". None means
            "train", or else the file's only partition.

    Raises:
        InputError: If the input cannot be parsed, or most of its rows are invalid.
    """
    if str(path).startswith("tfds:"):
        from c2c_jax import datasets

        return Corpus(tuple(datasets.load_dataset(str(path))), Jsonl())
    document = read_document(path, format)
    check_document(document)
    for file in document.source.files.values():
        if words := file.list_guessed_words():
            _log.warning(
                "Decoded %s as %s, which gives %s. If that is wrong, save the file as UTF-8.",
                *(file.path, file.encoding, ", ".join(map(repr, words))),
            )
    for row in document.invalid_rows:
        _log.warning("Skipped %s", row.to_error())
    document = document.select_partition(partition)
    return document.to_corpus()


def check_document(document: Document) -> None:
    """Raises `InputError` if `document` has no labels, no rows, or mostly invalid rows."""
    invalid_rows = document.invalid_rows
    with translate_errors(document.source.path, document.rows[0].line if document.rows else None):
        document.format.check_labelled()
    if len(invalid_rows) > len(document.rows):
        first, total = invalid_rows[0], len(invalid_rows) + len(document.rows)
        summary = f" ({len(invalid_rows):,} of {total:,} rows are invalid)" if total > 1 else ""
        raise InputError(f"{first.cause}{summary}", first.path, first.line)
    if not document.rows:
        raise InputError("no utterances found", document.source.path)


@pause_garbage_collection()
def read_document(path: PathLike, format: str | None = None) -> Document:
    """Parses every partition of an input, even if it has no labels or mostly invalid rows.

    Args:
        path: As for `read`, except `tfds:`.
        format: A key of `FORMATS`, or None to detect it.
    """
    path = _DEMO_FILES.get(str(path)) or as_path(path)
    with translate_errors(path):
        path.stat()
        if path.name in seq.FILES and format in (None, seq.Seq.name):
            path = path.parent
        if format is None and not path.is_dir():
            check_suffix(path)
        source = Source.load(path)
        if source.is_directory:
            check_complete(path)
        format_class = get_format(format) if format else detect_format(source)
        if format_class.is_directory and not source.is_directory:
            raise ValueError(f"is a file, but {format_class.name} is a directory")
        return format_class.parse(source)


def choose_output_format(corpus: Corpus, path: Path, name: str | None = None) -> Format:
    """Returns the format of an output, in the input's dialect if the formats are the same.

    Args:
        corpus: The utterances to write.
        path: The output path. Its suffix decides when `name` is None.
        name: A key of `FORMATS`, or None.
    """
    input_format, suffix = corpus.format, path.suffix.lower()
    if name is not None:
        format_class = get_format(name)
    elif input_format and corpus.source and corpus.source.suffix.lower() == suffix:
        return input_format
    else:
        check_suffix(path)
        if input_format and (input_format.accepts_suffix(suffix) or suffix not in _BY_SUFFIX):
            return input_format
        if suffix not in _BY_SUFFIX:
            raise InputError("the name shows no format; add an extension, or name a format", path)
        format_class = _BY_SUFFIX[suffix]
    if input_format and type(input_format) is format_class:
        return input_format
    return format_class.for_suffix(suffix)


def get_format(name: str) -> type[Format]:
    if name not in FORMATS:
        raise InputError(f"unknown format {name!r}; choose from {', '.join(FORMATS)}")
    return FORMATS[name]


def check_suffix(path: Path) -> None:
    if advice := _UNSUPPORTED.get(path.suffix.lower()):
        raise InputError(f"the {path.suffix} format is not supported; {advice}", path)
