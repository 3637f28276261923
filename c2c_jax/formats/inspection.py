"""The report of `c2c inspect`: corpus statistics, skipped rows and likely mistakes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from c2c_jax.formats import rasa
from c2c_jax.formats.base import Corpus, Document
from c2c_jax.formats.conversion_report import format_count
from c2c_jax.formats.mistakes import Mistake, find_mistakes
from c2c_jax.formats.rasa_examples import find_misaligned_value
from c2c_jax.formats.rasa_yaml import find_invalid_escapes
from c2c_jax.formats.rows import Row, SkippedRow

_MAX_QUOTE_LENGTH = 300


def describe_corpus(corpus: Corpus, slot_types: Mapping[str, str] | None = None) -> str:
    """Returns the whole report, without a final newline.

    Args:
        corpus: The utterances to describe.
        slot_types: A type name for each slot. If given, the slot table has a `Type` column.
    """
    intent_counts = Counter(utterance.intent for utterance in corpus if utterance.intent)
    value_counts: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    frames, annotated_count = set(), 0
    for utterance in corpus:
        mentions = [(slot, value) for slot, value in utterance.chunks() if slot]
        for slot, value in mentions:
            value_counts[slot][value] += 1
        frames.add((utterance.intent, frozenset(slot for slot, _ in mentions)))
        annotated_count += bool(mentions)
    format = corpus.format
    totals = {
        "Format": "; ".join([format.name, *format.describe()]) if format else "none",
        "Utterances": f"{len(corpus):,} ({annotated_count:,} with slots)",
        "Intents": f"{len(intent_counts):,}",
        "Slots": f"{len(value_counts):,}",
        "Values": f"{sum(map(len, value_counts.values())):,}",
        "Frames": f"{len(frames):,}",
    }
    slot_table: list[list[str | int]] = [["Slot", "Mentions", "Values", "Supplied"]]
    for slot, counts in sorted(value_counts.items()):
        supplied_count = len(corpus.supplied_values.get(slot, ()))
        slot_table.append([slot, counts.total(), len(counts), supplied_count])
    if slot_types is not None:
        for index, cells in enumerate(slot_table):
            cells.append(slot_types.get(str(cells[0]), "-") if index else "Type")
    sections = [
        [f"{name + ':':<12}{total}" for name, total in totals.items()]
        + describe_skipped_rows(corpus),
        _format_table([("Intent", "Utterances"), *intent_counts.most_common()]),
        _format_table(slot_table),
        _describe_invalid_rows(corpus.document) if corpus.document else [],
        _describe_mistakes(corpus),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def describe_skipped_rows(corpus: Corpus) -> list[str]:
    """Returns a line for each reason why valid rows, such as a test partition's, were not read.

    Invalid rows are not among them: `read` logs each with its line and cause.

    Args:
        corpus: A corpus from `read`.
    """
    by_reason: dict[str, list[SkippedRow]] = defaultdict(list)
    for row in corpus.document.skipped_rows if corpus.document else ():
        if not row.cause:
            by_reason[row.reason].append(row)
    return [
        f"Skipped:    {format_count(len(rows), 'row')} {reason}, "
        f"from {rows[0].path}:{rows[0].line or 1}"
        for reason, rows in by_reason.items()
    ]


def _format_table(rows: Sequence[Sequence[str | int]]) -> list[str]:
    """The first row is the header. A table with no other row is omitted."""
    name_width, *widths = (
        max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)
    )
    return [
        f"{name:<{name_width}}"
        + "".join(f"  {cell:>{max(width, 10)}}" for cell, width in zip(cells, widths, strict=True))
        for name, *cells in (rows if len(rows) > 1 else ())
    ]


def _describe_invalid_rows(document: Document) -> list[str]:
    if not (rows := document.invalid_rows):
        return []
    lines = {
        file.path: list(file.iter_lines())
        for file in document.source.files.values()
        if file.encoding
    }
    line_counts = Counter((row.path, row.line) for row in rows)
    line_counts.update((row.path, row.line) for row in document.rows)
    entries = []
    for row in rows:
        # A line that holds several rows, or only a row's opening bracket, identifies nothing.
        index = (row.line or 0) - 1
        quote = "".join(lines.get(row.path or Path(), [])[index : index + 1]).strip()
        is_useful = len(quote) > 1 and line_counts[row.path, row.line] == 1
        entries.append(
            _format_entry(row.path, row.line, str(row.cause), quote if is_useful else "")
        )
    return [f"{format_count(len(rows), 'skipped row')}:", *entries]


def _describe_mistakes(corpus: Corpus) -> list[str]:
    rows, mistakes, entries = corpus.get_rows(), find_mistakes(corpus), []
    if isinstance(corpus.format, rasa.Rasa):
        suspects = {mistake.row_index for mistake in mistakes if mistake.is_suspect}
        mistakes += (m for m in _find_misaligned_entities(rows) if m.row_index not in suspects)
    for mistake in sorted(mistakes, key=lambda mistake: mistake.row_index):
        row = rows[mistake.row_index]
        line = mistake.line or row.line
        entries.append(_format_entry(row.path, line, mistake.message, _quote_row(row)))
    entries += _describe_invalid_escapes(corpus.document) if corpus.document else ()
    if not entries:
        return ["No likely mistakes."]
    return [f"{format_count(len(entries), 'likely mistake')}:", *entries]


def _find_misaligned_entities(rows: Sequence[Row]) -> Iterator[Mistake]:
    for row_index, row in enumerate(rows):
        if surface := find_misaligned_value(row.get_annotated_text()):
            message = f"{surface!r} is not whole tokens for Rasa's WhitespaceTokenizer"
            yield Mistake(row_index, message)


def _describe_invalid_escapes(document: Document) -> Iterator[str]:
    is_rasa_yaml = isinstance(document.format, rasa.Rasa) and not document.format.is_markdown
    for file in document.source.files.values() if is_rasa_yaml else ():
        for line, text in find_invalid_escapes(file):
            message = "Rasa rejects an all-ASCII file with this \\u; write the backslash as \\u005c"
            yield _format_entry(file.path, line, message, text)


def _quote_row(row: Row) -> str:
    if row.annotated_text is None:
        return str(row.utterance)
    pieces = row.annotated_text.iter_pieces()
    return "".join(f"[{text}]({span.slot})" if span else text for text, span in pieces)


def _format_entry(path: Path | None, line: int | None, message: str, quote: str) -> str:
    location = "".join(f"{part}:" for part in (path, line) if part)
    quote = quote.strip()
    quote = quote if len(quote) <= _MAX_QUOTE_LENGTH else f"{quote[:_MAX_QUOTE_LENGTH]}..."
    lines = [f"{location} {message}".lstrip(), *([f"    {quote}"] if quote else [])]
    # Control characters in the data must not reach the terminal.
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
