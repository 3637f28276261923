"""The information that a conversion loses, found by parsing its output."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain, zip_longest
from operator import attrgetter
from pathlib import Path
from typing import Any

from c2c_jax.data.spans import Label
from c2c_jax.data.utterance import find_tag_spans
from c2c_jax.errors import InputError
from c2c_jax.formats.base import Content, Corpus, Document, Format
from c2c_jax.formats.rows import DEFAULT_INTENT, Row
from c2c_jax.storage.text_files import Source


def _describe_entity_labels(row: Row) -> str:
    spans = row.annotated_text.spans if row.annotated_text else ()
    labels = [label for span in spans for label in span.labels if label != Label(span.slot)]
    return str(labels) if labels else ""


# Each function returns a property of a row. A falsy value cannot be lost.
_UTTERANCE_PROPERTIES: dict[str, Callable[[Row], Hashable]] = {
    "the intent": lambda row: row.utterance.intent,
    f"the lack of an intent (it is now {DEFAULT_INTENT!r})": lambda row: not row.utterance.intent,
    "the slots' names": lambda row: tuple(s.slot for s in find_tag_spans(row.utterance.tags)),
    "the token boundaries": lambda row: row.utterance.tokens,
}
_ROW_PROPERTIES: dict[str, Callable[[Row], Hashable]] = {
    "the exact spacing": lambda row: row.annotated_text and row.annotated_text.text,
    "the entity types, roles, groups or synonym values": _describe_entity_labels,
    "the partition": lambda row: row.partition,
}

_get_utterance_key = attrgetter("utterance.tokens", "utterance.tags", "utterance.intent")


def list_conversion_losses(
    corpus: Corpus, format: Format, content: Content, path: Path
) -> list[str]:
    """Describes what `corpus` has and its rendered output lacks.

    Args:
        corpus: The converted corpus.
        format: The output format.
        content: The rendered output. If it cannot be parsed, `InputError` is raised.
        path: The output path.
    """
    output = _parse_output(corpus, format, content, path)
    before, after = corpus.get_rows(), output.rows
    # Comparing the rows that are read back unchanged would only cost time.
    changed = [pair for pair in zip_longest(before, after) if not _is_unchanged(*pair)]
    old_rows, new_rows = ([pair[side] for pair in changed if pair[side]] for side in (0, 1))
    counts = _count_losses(_UTTERANCE_PROPERTIES, *_drop_equal_utterances(old_rows, new_rows))
    counts |= _count_losses(_ROW_PROPERTIES, old_rows, new_rows)
    fields = Counter(key for row in before for key in row.utterance.extra)
    fields.subtract(key for row in after for key in row.utterance.extra)
    counts |= {f'the field "{key}"': count for key, count in fields.items()}
    losses = [f"{name} of {format_count(n, 'utterance')}" for name, n in counts.items() if n > 0]
    if _is_reordered(before, after):
        losses.append("the order of the utterances, which are now grouped by intent")
    if document := corpus.document:
        for noun, input_lists, output_lists in (
            ("lookup table", document.lexicon.lookups, output.lexicon.lookups),
            ("synonym list", document.lexicon.synonyms, output.lexicon.synonyms),
            ("regex list", document.lexicon.regexes, output.lexicon.regexes),
        ):
            if missing_names := input_lists.keys() - output_lists.keys():
                losses.append(format_count(len(missing_names), noun))
        losses += document.unconverted_content
        reasons = Counter(row.reason for row in document.skipped_rows)
        losses += [f"{format_count(count, 'row')} {reason}" for reason, count in reasons.items()]
    return losses


def format_count(count: int, noun: str) -> str:
    """Returns, for example, "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _parse_output(corpus: Corpus, format: Format, content: Content, path: Path) -> Document:
    texts: dict[str, Any]
    if isinstance(content, str | bytes):
        # The output may need one of the input's sidecars, such as labels.txt.
        sidecars = corpus.document.source.files if corpus.document else {}
        texts = {name: file.data for name, file in sidecars.items()} | {path.name: content}
    else:
        texts = dict(content)
    try:
        output = type(format).parse(Source.from_texts(path, format.is_directory, texts))
        if output.invalid_rows:
            raise output.invalid_rows[0].to_error()
    except InputError as error:
        cause = f"{format.name} cannot hold this data, so nothing was written: {error}"
        raise InputError(cause) from None
    return output


def _is_unchanged(old: Row | None, new: Row | None) -> bool:
    return (
        old is not None
        and new is not None
        and old.annotated_text == new.annotated_text
        and old.partition == new.partition
        and old.utterance == new.utterance
    )


def _drop_equal_utterances(
    before: Sequence[Row], after: Sequence[Row]
) -> tuple[list[Row], list[Row]]:
    """Returns the rows of each side whose utterance has no equal on the other side."""
    unmatched: dict[Hashable, list[Row]] = defaultdict(list)
    for row in before:
        unmatched[_get_utterance_key(row)].append(row)
    added = []
    for row in after:
        if matches := unmatched.get(_get_utterance_key(row)):
            matches.pop()
        else:
            added.append(row)
    return list(chain.from_iterable(unmatched.values())), added


def _count_losses(
    properties: Mapping[str, Callable[[Row], Hashable]], before: Sequence[Row], after: Sequence[Row]
) -> dict[str, int]:
    counts = {}
    for name, get_property in properties.items():
        if lost := Counter(filter(None, map(get_property, before))):
            lost -= Counter(map(_get_text if name == "the exact spacing" else get_property, after))
        counts[name] = lost.total()
    return counts


def _get_text(row: Row) -> str:
    """A format without raw text implies one space between tokens."""
    return row.annotated_text.text if row.annotated_text else row.utterance.text


def _is_reordered(before: Sequence[Row], after: Sequence[Row]) -> bool:
    old, new = ([row.utterance.intent for row in rows] for rows in (before, after))
    return old != new and Counter(old) == Counter(new)
