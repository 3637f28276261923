"""Converts between utterances and records, which are JSON objects or the rows of a table."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any, NamedTuple, Self

from c2c_jax.data import schemes
from c2c_jax.data.spans import AnnotatedText, Span, align_utterance, find_token_offsets
from c2c_jax.data.tokens import drop_blank_tokens, remove_inner_spaces
from c2c_jax.data.utterance import Utterance, check_length, check_tokens
from c2c_jax.errors import InputError
from c2c_jax.formats import fields, offsets, span_fields
from c2c_jax.formats.base import Document, Format
from c2c_jax.formats.fields import Record, split_items
from c2c_jax.formats.intent_fields import IntentShape
from c2c_jax.formats.markup import MARKUPS, RASA
from c2c_jax.formats.offsets import Convention, RawText
from c2c_jax.formats.partitions import assign_partitions
from c2c_jax.formats.rows import NO_TEXT, Row, SkippedRow
from c2c_jax.formats.tag_names import (
    find_class_names,
    find_tag_names,
    get_class_index,
    get_class_name,
)
from c2c_jax.storage.files import translate_errors
from c2c_jax.storage.text_files import Source

_CHINESE_OR_JAPANESE = re.compile("[\u3040-\u30ff\u3400-\u9fff]")

_Decoded = tuple[Utterance, AnnotatedText | None]


class Entry(NamedTuple):
    line: int
    record: Record
    partition: str | None = None
    error: str | None = None
    """Set if the record is already known to be invalid."""


@dataclass(frozen=True)
class Records(Format):
    """Slots are in `tags` beside `tokens`, in `spans` of `text`, or marked up in `annotated`."""

    keys: Sequence[str] = ()
    """The fields of the input, in order. The next six attributes name the field of each role."""
    text: str | None = "text"
    tokens: str | None = "tokens"
    tags: str | None = "tags"
    spans: str | None = None
    annotated: str | None = None
    intent: str | None = "intent"
    scheme: str = "BIO"
    tag_names: Sequence[str] = ()
    spaced: Sequence[str] = ()
    """The token and tag fields that are one space-separated string instead of a list."""
    span_keys: Sequence[str] = ()
    """The keys of a span object. Empty if a span is `[start, end, slot]`."""
    convention: Convention = Convention()  # noqa: RUF009
    next_span_id: int = 0
    markup: str = RASA.name
    intent_shape: IntentShape = IntentShape()  # noqa: RUF009
    is_labelled: bool = True

    @property
    def layout(self) -> str:
        return "tags" if self.tags else "spans" if self.spans else "annotated"

    @property
    def role_keys(self) -> tuple[str | None, ...]:
        return self.text, self.tokens, self.tags, self.spans, self.annotated, self.intent

    def read_entries(
        self,
        source: Source,
        entries: Sequence[Entry],
        skipped_rows: Sequence[SkippedRow] = (),
        header: Any = None,
    ) -> Document:
        """Infers the tag scheme or the offset convention, and decodes every entry.

        Args:
            source: The input.
            entries: Its records, with the fields that `self` names.
            skipped_rows: The rows that the caller has already skipped.
            header: JSON metadata of the file, which can name integer tags and intents.
        """
        path, dialect = source.file.path, self
        if self.tags:
            dialect = self._infer_tagging(source, entries, header)
        elif self.spans:
            with translate_errors(path, entries[0].line):
                dialect = self._infer_offsets(entries)
        if self.intent and self.intent_shape.json_type is int:
            names = find_class_names(header, self.intent)
            dialect = replace(dialect, intent_shape=IntentShape(int, names))
        rows, skipped_rows, role_keys = [], list(skipped_rows), set(self.role_keys)
        for line, record, partition, _ in entries:
            if record.get("answer") in ("reject", "ignore"):
                skipped_rows.append(SkippedRow("not accepted", path, line, record=record))
                continue
            try:
                extra = {}
                if not role_keys.issuperset(record):
                    extra = {key: value for key, value in record.items() if key not in role_keys}
                if decoded := dialect._decode(record, extra):
                    rows.append(Row(*decoded, path, line, partition))
                else:
                    skipped_rows.append(SkippedRow(NO_TEXT, path, line, record=record))
            except ValueError as error:
                skipped_rows.append(SkippedRow.from_error(error, path, line, record))
        skipped_rows.sort(key=lambda row: row.line or 0)
        return Document(dialect, source, assign_partitions(rows), skipped_rows)

    def _infer_tagging(self, source: Source, entries: Sequence[Entry], header: Any) -> Self:
        key = self.tags or ""
        tag_lists = ((line, split_items(record.get(key))) for line, record, *_ in entries)
        non_empty = ((line, tags) for line, tags in tag_lists if tags and isinstance(tags, list))
        lists = list(islice(non_empty, schemes.SAMPLE_SIZE))
        if sum(str(tags[0]).isdecimal() for _, tags in lists) <= len(lists) / 2:
            return replace(self, scheme=schemes.detect_scheme(map(str, tags) for _, tags in lists))
        if not (names := find_tag_names(source, key, header)):
            raise InputError(
                "the tags are integers with no names; list the names in order, "
                "one a line, in labels.txt beside the file",
                source.file.path,
                lists[0][0],
            )
        table = {str(index): name for index, name in enumerate(names)}
        sequences = ([table.get(str(tag), "") for tag in tags] for _, tags in lists)
        return replace(self, tag_names=names, scheme=schemes.detect_scheme(sequences))

    def _infer_offsets(self, entries: Sequence[Entry]) -> Self:
        texts: list[RawText] = []
        span_ids: list[Any] = [-1]
        has_ids = "id" in self.span_keys
        for _, record, *_ in entries:
            text = record.get(self.text) if self.text else None
            is_ascii = isinstance(text, str) and text.isascii()
            if is_ascii and len(texts) >= offsets.SAMPLE_SIZE and not has_ids:
                continue
            with suppress(ValueError):  # Decoding reports the row.
                if (raw := self._parse_raw_text(record)).spans:
                    texts.append(raw)
                spans = record.get(self.spans or "") or () if has_ids else ()
                span_ids += [span.get("id") for span in spans if isinstance(span, dict)]
        roles = span_fields.find_roles(tuple(self.span_keys))
        default = self.convention
        if not self.text or "token" in roles.get("start", ""):
            default = default._replace(unit=offsets.TOKENS)
        if roles.get("end") in ("endPos", "endCharIndex", "token_end"):
            default = default._replace(has_inclusive_end=True)
        next_span_id = 1 + max(span_id for span_id in span_ids if isinstance(span_id, int))
        convention = offsets.infer_convention(texts, default)
        return replace(self, convention=convention, next_span_id=next_span_id)

    def _parse_raw_text(self, record: Record) -> RawText:
        tokens = _get_list(record, self.tokens) if self.tokens in record or not self.text else []
        if tokens:
            check_tokens(tokens := [token for token in tokens if token != ""])
        text = _get_string(record, self.text) if self.text else " ".join(tokens)
        check_length(text)
        extents = find_token_offsets(tokens, text) if tokens else []
        if extents is None and self.convention.unit == offsets.TOKENS:
            raise ValueError(f'"{self.tokens}" are not the tokens of "{self.text}"')
        spans = span_fields.parse_spans(record.get(self.spans or "") or [])
        return RawText(text, spans, extents or ())

    def _decode(self, record: Record, extra: dict[str, Any]) -> _Decoded | None:
        """Returns None if the record has no text."""
        intent = self.intent_shape.decode(record.get(self.intent)) if self.intent else None
        text = record.get(self.text) if self.text else None
        if self.tags:
            tokens, tags = _get_list(record, self.tokens), self._decode_tags(record)
            if not (tokens or tags):
                return None
            utterance = drop_blank_tokens(tokens, tags, intent, extra)
            aligned = align_utterance(utterance, text)
            if self.text and text and not aligned:
                extra[self.text] = text
            return utterance, aligned
        if self.spans:
            return self._decode_spans(record, intent, extra)
        marked_up = MARKUPS[self.markup].parse(_get_string(record, self.annotated).strip())
        if not marked_up.text.strip():
            if text and str(text).strip():
                raise ValueError(f'"{self.annotated}" is empty, but "{self.text}" is not')
            return None
        utterance = marked_up.to_utterance(intent, extra)
        if plain := align_utterance(utterance, text):
            # MASSIVE has spaces around the markup that its plain text lacks.
            pairs = zip(plain.spans, marked_up.spans, strict=True)
            return utterance, AnnotatedText(
                plain.text, tuple(Span(*a[:2], *b[2:]) for a, b in pairs)
            )
        return utterance, marked_up

    def _decode_tags(self, record: Record) -> tuple[str, ...]:
        tags = _get_list(record, self.tags)
        if self.tag_names:
            tags = [get_class_name(tag, self.tag_names, "tag") for tag in tags]
        try:
            return schemes.convert_to_bio(tags, self.scheme)
        except TypeError:
            raise ValueError(f'"{self.tags}" must be a list of strings') from None

    def _decode_spans(self, record: Record, intent: str | None, extra: Record) -> _Decoded | None:
        raw = self._parse_raw_text(record)
        annotated_text = offsets.resolve_spans(raw, self.convention)
        if not raw.text.strip():
            return None
        if self.convention.unit != offsets.TOKENS or not raw.token_extents:
            return annotated_text.to_utterance(intent, extra), annotated_text
        tokens = [raw.text[start:end] for start, end in raw.token_extents]
        tags = ["O"] * len(tokens)
        for span in annotated_text.spans:
            start, end = Convention(offsets.TOKENS).encode(span[:2], raw)
            tags[start:end] = [
                f"{'I' if i > start else 'B'}-{span.slot}" for i in range(start, end)
            ]
        utterance = Utterance(tuple(tokens), tuple(tags), intent, extra)
        return utterance, annotated_text if self.text else None

    def check_labelled(self) -> None:
        if not self.is_labelled:
            raise fields.make_fields_error(self.keys)

    def check_row(self, row: Row) -> None:
        has_class_names = self.tag_names or self.intent_shape.names
        if self.annotated or has_class_names or self.scheme == schemes.BARE:
            self.encode_rows([row])
        elif self.span_keys and "start" not in span_fields.find_roles(tuple(self.span_keys)):
            # Without offsets, a value that occurs twice in the text would be ambiguous.
            self._decode_spans(self.encode_rows([row])[0], None, {})

    def encode_rows(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        """Returns a record for each row, with the fields in the order of the input."""
        intents = [row.utterance.intent for row in rows if row.utterance.intent]
        dialect = replace(self, intent_shape=self.intent_shape.include(intents))
        span_ids = count(self.next_span_id)
        return [dialect._encode(row, span_ids) for row in rows]

    def _encode(self, row: Row, span_ids: Iterator[int]) -> dict[str, Any]:
        utterance = row.utterance
        if self.tags:
            record = self._encode_tags(row)
        elif self.spans:
            record = self._encode_spans(row, span_ids)
        else:
            record = self._encode_markup(row.get_annotated_text())
        if self.intent and utterance.intent is not None:
            record[self.intent] = self.intent_shape.encode(utterance.intent)
        for key, value in utterance.extra.items():
            # A field of another format must not be read back as having a role in this one.
            if (
                key in self.keys
                or self.keeps_origin
                or fields.normalize_key(key) not in fields.KNOWN
            ):
                record.setdefault(key, value)
        if not self.keys:
            return record
        return {key: record[key] for key in self.keys if key in record} | record

    def _encode_tags(self, row: Row) -> dict[str, Any]:
        utterance = remove_inner_spaces(row.utterance) if self.spaced else row.utterance
        tags: Sequence[Any] = schemes.convert_from_bio(utterance.tags, self.scheme)
        if self.tag_names:
            tags = [get_class_index(tag, self.tag_names, "tags") for tag in tags]
        record: dict[str, Any] = {}
        for key, values in ((self.tokens, utterance.tokens), (self.tags, tags)):
            if key and key in self.spaced:
                record[key] = " ".join(map(str, values) if self.tag_names else values)
            elif key:
                record[key] = list(values)
        if self.text and (row.annotated_text or self.text in self.keys):
            text = row.annotated_text.text if row.annotated_text else utterance.extra.get(self.text)
            record[self.text] = text or utterance.text
        return record

    def _encode_markup(self, annotated_text: AnnotatedText) -> dict[str, Any]:
        markup = MARKUPS[self.markup]
        # MASSIVE splits the plain text on spaces too, except in Chinese and Japanese.
        is_unspaced = _CHINESE_OR_JAPANESE.search(annotated_text.text)
        plain = annotated_text if is_unspaced else markup.add_spaces(annotated_text)
        values = (self.text, plain.text), (self.annotated, markup.render(annotated_text))
        return {key: value for key, value in values if key}

    def _encode_spans(self, row: Row, span_ids: Iterator[int]) -> dict[str, Any]:
        tokens, annotated_text = row.utterance.tokens, row.get_annotated_text()
        if not self.text or (self.convention.unit == offsets.TOKENS and not self.tokens):
            annotated_text = align_utterance(row.utterance, row.utterance.text) or annotated_text
        text = annotated_text.text
        raw = RawText(text, (), find_token_offsets(tokens, text) or ())
        spans: Any = {} if self.span_keys == span_fields.MAPPING else []
        for span in annotated_text.spans:
            surface, extent = text[span.start : span.end], self.convention.encode(span[:2], raw)
            if isinstance(spans, dict):
                spans.setdefault(span.slot, []).append(surface)
                continue
            first, last = Convention(offsets.TOKENS, True).encode(span[:2], raw)
            other = {"id": next(span_ids), "token_start": first, "token_end": last, "children": []}
            spans += span_fields.encode_span(span, surface, extent, self.span_keys, other)
        if isinstance(spans, dict):
            spans = {slot: texts if texts[1:] else texts[0] for slot, texts in spans.items()}
        values = (self.text, text), (self.tokens, list(tokens)), (self.spans, spans)
        record = {key: value for key, value in values if key}
        if "token_start" in self.span_keys and not (self.tokens or "tokens" in row.utterance.extra):
            record["tokens"] = [
                {"text": text[a:b], "start": a, "end": b, "id": index, "ws": text[b : b + 1] == " "}
                for index, (a, b) in enumerate(raw.token_extents)
            ]
        return record

    def describe(self) -> list[str]:
        slots = {
            "tags": f'tokens in "{self.tokens}", {self.scheme} tags in "{self.tags}"',
            "spans": f'text in "{self.text or self.tokens}", spans in "{self.spans}"',
            "annotated": f'{self.markup} markup in "{self.annotated}"',
        }
        convention = [str(self.convention)] if self.convention != Convention() else []
        intents = [f'intents in "{self.intent}"'] if self.intent else []
        return [slots[self.layout], *convention, *intents]


def _get_list(record: Record, key: str | None) -> list[Any]:
    if not isinstance(value := split_items(record.get(key or "")), list):
        raise ValueError(
            f'"{key}" {"must be a list of strings" if key in record else "is missing"}'
        )
    return value


def _get_string(record: Record, key: str | None) -> str:
    if not isinstance(value := record.get(key or ""), str):
        raise ValueError(f'"{key}" {"must be a string" if key in record else "is missing"}')
    return value
