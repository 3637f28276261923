"""Rendering a corpus in an output format, and writing it through the overwrite guard."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from c2c_jax.data.utterance import Utterance
from c2c_jax.errors import InputError
from c2c_jax.formats.base import Content, Corpus, Document, Format, pause_garbage_collection
from c2c_jax.formats.conversion_report import list_conversion_losses
from c2c_jax.formats.reading import PathLike, choose_output_format
from c2c_jax.formats.rows import Lexicon, Row
from c2c_jax.storage import files, outputs

STANDARD_OUTPUT = "-"

_log = logging.getLogger(__name__)


class _Output(NamedTuple):
    format: Format
    content: Content
    utterance_count: int
    extends_input: bool


def write(
    utterances: Iterable[Utterance],
    path: PathLike,
    format: str | None = None,
    *,
    force: bool = False,
    inputs: Iterable[PathLike] = (),
) -> int:
    """Writes utterances atomically, replacing nothing but an unedited earlier output.

    Args:
        utterances: If a `Corpus` that starts with its whole input, the output extends that input.
        path: A file or directory, local or `gs://`, or `-` for standard output.
        format: The default is the format that the suffix names, or else the corpus's own.
        force: Whether to replace other existing files too.
        inputs: Files besides the corpus's own that the utterances derive from.

    Returns:
        The number written. A new utterance that the format cannot represent is omitted with a
        warning, whereas an original raises `InputError`.
    """
    corpus = Corpus.from_utterances(utterances)
    output = _render(corpus, path, format)
    _write_content(output.content, path, (*corpus.input_paths, *inputs), force)
    return output.utterance_count


@pause_garbage_collection()
def convert(
    corpus: Corpus, path: PathLike, format: str | None = None, *, force: bool = False
) -> list[str]:
    """Writes `corpus` as `write` does, and returns a description of each loss of information."""
    output = _render(corpus, path, format)
    losses = []
    if not output.extends_input:
        losses = list_conversion_losses(corpus, output.format, output.content, files.as_path(path))
    _write_content(output.content, path, corpus.input_paths, force)
    return losses


def render_output(
    corpus: Corpus,
    path: PathLike,
    format: str | None = None,
    *,
    force: bool = False,
    inputs: Iterable[PathLike] = (),
) -> Content:
    """Returns the content and makes the checks of `write`, so that a long job can fail early."""
    content = _render(corpus, path, format).content
    if path != STANDARD_OUTPUT:
        file_names = None if isinstance(content, str | bytes) else content.keys()
        inputs = (*corpus.input_paths, *inputs)
        outputs.check_output(path, inputs=inputs, force=force, file_names=file_names)
    return content


def _render(corpus: Corpus, path: PathLike, format_name: str | None) -> _Output:
    target = files.as_path(path)
    format, document = choose_output_format(corpus, target, format_name), corpus.document
    with files.translate_errors(target):
        if path == STANDARD_OUTPUT and format.is_directory:
            raise ValueError("a directory cannot go to standard output; add --format jsonl")
        rows = corpus.get_rows(format.keeps_origin)
        if document and format == document.format and _starts_with_document(corpus, document):
            new_rows = filter_writable(rows[len(document.rows) :], document.check_row, document)
            count = len(document.rows) + len(new_rows)
            return _Output(format, format.extend(document, new_rows), count, True)
        # A file of only new utterances goes beside the input, which already has the value lists.
        lexicon = document.lexicon if document and any(row.path for row in rows) else Lexicon()
        if format.checks_while_composing:
            with suppress(ValueError):  # `filter_writable` then finds the row at fault.
                return _Output(format, format.compose(rows, lexicon), len(rows), False)
        rows = filter_writable(rows, format.check_row, document)
        return _Output(format, format.compose(rows, lexicon), len(rows), False)


def _starts_with_document(corpus: Corpus, document: Document) -> bool:
    """Tells whether `corpus` starts with its whole input. A test partition alone does not."""
    rows = document.rows
    if len(corpus) < len(rows) or (document.held_out and rows[0].partition not in (None, "train")):
        return False
    pairs = zip(corpus, (row.utterance for row in rows), strict=False)
    return all(new is old or (new == old and new.extra == old.extra) for new, old in pairs)


def filter_writable(
    rows: list[Row], check_row: Callable[[Row], None], document: Document | None
) -> list[Row]:
    writable_rows, errors = [], []
    for row in rows:
        try:
            check_row(row)
        except ValueError as error:
            if row.path or document is None:
                raise InputError(f"{error}; choose another format", row.path, row.line) from None
            errors.append(error)
        else:
            writable_rows.append(row)
    if errors:
        _log.warning("Left out %d of the new utterances: %s.", len(errors), errors[0])
    return writable_rows


def _write_content(
    content: Content, path: PathLike, inputs: Iterable[PathLike], force: bool
) -> None:
    if path == STANDARD_OUTPUT and isinstance(content, str | bytes):
        files.write_standard_output(content)
    else:
        outputs.write_output(path, content, inputs=inputs, force=force)
