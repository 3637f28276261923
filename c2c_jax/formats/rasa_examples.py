"""Parsing and formatting of examples, which are the same in Rasa's YAML and Markdown."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import regex

from c2c_jax.data.spans import AnnotatedText
from c2c_jax.data.tokens import UNSPACED, classify_character
from c2c_jax.formats import yaml_text
from c2c_jax.formats.markup import RASA, insert_spaces
from c2c_jax.formats.row_formatter import ORIGIN
from c2c_jax.formats.rows import NO_TEXT, Lexicon, Row, SkippedRow
from c2c_jax.storage.text_files import TextFile

BLOCK_KINDS = ("intent", "synonym", "lookup", "regex")

# A fast path for the usual span, between spaces and with a letter or digit at each edge.
_WHOLE_WORDS = re.compile(r"(?<!\S)\w(.*\w)?", re.ASCII)
_SYMBOL = r"[^\w\s#@&]"
# What Rasa's WhitespaceTokenizer discards. It keeps the symbol before a digit, as in `$35`.
_DISCARDED = regex.compile(
    rf"(?<!{_SYMBOL}){_SYMBOL}++(?!\S)"  # At the end of a word.
    rf"|(?<!\S){_SYMBOL}+(?![0-9])"  # At the start of a word.
    r"|(?<=[^\s0-9])[^\w\s#@&!$()*+,./:;=?\[\]~-]+(?=[^\s0-9])"  # Inside, unless valid in a URL.
)


class Anchor(NamedTuple):
    """The line after which new items go, and the text that precedes each of them."""

    file: TextFile
    line: int
    prefix: str


@dataclass
class TrainingData:
    """Accumulates the content of one or more files."""

    version: str = "3.1"
    rows: list[Row] = field(default_factory=list)
    skipped_rows: list[SkippedRow] = field(default_factory=list)
    lexicon: Lexicon = field(default_factory=Lexicon)
    unconverted_content: list[str] = field(default_factory=list)
    example_anchors: dict[str, Anchor] = field(default_factory=dict)
    """By intent."""
    block_anchor: Anchor | None = None

    def add_item(
        self,
        kind: str,
        name: str,
        text: str,
        file: TextFile,
        line: int,
        partition: str | None,
        extra: dict[str, Any] | None = None,
    ) -> None:
        """Adds one list item. An invalid example becomes a skipped row.

        Args:
            kind: The kind of the item's block, one of `BLOCK_KINDS`.
            name: The name of the block.
            text: The item, without its bullet.
            file: The item's file.
            line: The item's line in `file`.
            partition: The partition of `file`, or None for training data.
            extra: An example's other keys, such as `metadata`.
        """
        if kind != "intent":
            get_lists(self.lexicon)[kind].setdefault(name, []).extend([text] if text else [])
        elif not text:
            self.skipped_rows.append(SkippedRow(NO_TEXT, file.path, line))
        else:
            try:
                annotated_text = _parse_example(text)
                utterance = annotated_text.to_utterance(name, extra)
            except ValueError as error:
                self.skip_line(error, file, line)
            else:
                self.rows.append(Row(utterance, annotated_text, file.path, line, partition))

    def skip_line(self, cause: ValueError | str, file: TextFile, line: int) -> None:
        """Records that `line` of `file` is invalid because of `cause`."""
        self.skipped_rows.append(SkippedRow.from_error(cause, file.path, line))


def get_lists(lexicon: Lexicon) -> dict[str, dict[str, list[str]]]:
    """Returns the fields of `lexicon` by block kind."""
    return {"synonym": lexicon.synonyms, "lookup": lexicon.lookups, "regex": lexicon.regexes}


def _parse_example(text: str) -> AnnotatedText:
    annotated_text = RASA.parse(text)
    if "][" in text and re.search(r"\[[^\]]++\]\[[^\]]*+\]", RASA.annotation.sub("[_] ", text)):
        raise ValueError("Rasa reads `[a][b]` as an annotation with no entity; write `[a] [b]`")
    return annotated_text


def format_example(row: Row) -> str:
    """Returns `row` as one line of markup. Raises `ValueError` if a Rasa file cannot hold it."""
    text, spans = row.get_annotated_text()
    annotated_text = AnnotatedText(yaml_text.LINE_BREAKS.sub(" ", text), spans)
    is_generated = row.path is None and ORIGIN in row.utterance.extra
    line = RASA.render(align_spans(annotated_text, trim=is_generated)).strip()
    if yaml_text.UNPRINTABLE.search(line) or yaml_text.LINE_BREAKS.search(line):
        raise ValueError(f"a Rasa file cannot hold a control character in {line!r:.200}")
    return line


def align_spans(annotated_text: AnnotatedText, trim: bool) -> AnnotatedText:
    """Makes spans start and end where tokens of Rasa's WhitespaceTokenizer do.

    Rasa does not learn a misaligned entity. `$[35]` becomes `$ [35]`.

    Args:
        annotated_text: The text to align.
        trim: Whether a span may also lose the symbols at its edges that the tokenizer discards,
            so that `[35%]` becomes `[35]%`. Raises `ValueError` for a span of only such symbols.
    """
    # A new space changes which symbols are discarded, at the span's other edge too.
    while edges := _find_misaligned_edges(annotated_text):
        text, spans = annotated_text
        blanked = _blank_discarded(text)
        if not (inner_edges := [i for i in edges if re.match(r"\S\S", blanked[i - 1 : i + 1])]):
            break
        annotated_text = insert_spaces(annotated_text, inner_edges)
    if not (trim and edges):
        return annotated_text
    trimmed = []
    for span in spans:
        surface = blanked[span.start : span.end]
        if not surface.strip():
            raise ValueError(f"Rasa's tokenizer discards the value {text[span.start : span.end]!r}")
        start = span.end - len(surface.lstrip())
        trimmed.append(span._replace(start=start, end=start + len(surface.strip())))
    return AnnotatedText(text, tuple(trimmed))


def find_misaligned_value(annotated_text: AnnotatedText) -> str | None:
    """Returns the first value in `annotated_text` that Rasa's WhitespaceTokenizer misaligns."""
    edges = _find_misaligned_edges(annotated_text)
    values = (text for text, span in annotated_text.iter_pieces() if span and edges & {*span[:2]})
    return next(values, None)


def _blank_discarded(text: str) -> str:
    return _DISCARDED.sub(lambda match: " " * len(match[0]), text)


def _find_misaligned_edges(annotated_text: AnnotatedText) -> set[int]:
    text, spans = annotated_text
    if all(
        _WHOLE_WORDS.fullmatch(text, span.start, span.end)
        and not text[span.end : span.end + 1].strip()
        for span in spans
    ):
        return set()
    # Scripts without spaces need another tokenizer.
    if not text.isascii() and UNSPACED in map(classify_character, text):
        return set()
    tokens = [match.span() for match in re.finditer(r"\S+", _blank_discarded(text))]
    starts = {span.start for span in spans} - {start for start, _ in tokens}
    return starts | ({span.end for span in spans} - {end for _, end in tokens})
