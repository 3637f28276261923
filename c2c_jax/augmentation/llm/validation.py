"""The checks on each external utterance and value. Only spelling and style are repaired."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from c2c_jax.augmentation.llm.candidates import (
    Entry,
    ExternalCandidates,
    Reason,
    Rejection,
    UtteranceEntry,
    ValueEntry,
)
from c2c_jax.augmentation.llm.markup import parse_markup, render_markup
from c2c_jax.augmentation.llm.schema import Schema
from c2c_jax.augmentation.llm.style import CorpusStyle
from c2c_jax.data.spans import AnnotatedText
from c2c_jax.data.utterance import Utterance, normalize_text
from c2c_jax.formats import Corpus

_MARKUP_CHARACTERS = frozenset("[]{}<>|*`\\\ufffd")
# The length limit is twice the longest original, and at least this many tokens.
_MIN_UTTERANCE_LIMIT, _MIN_VALUE_LIMIT = 30, 10
# An intent's slots are all known if its next utterance has a new one with less probability.
_MAX_NEW_SLOT_PROBABILITY = 0.15

Value = tuple[str, ...]


class _RejectedError(Exception):
    def __init__(self, reason: Reason):
        self.reason = reason


class CandidateValidator:
    """Accumulates in `result` the entries that pass, and why the others did not."""

    def __init__(self, corpus: Corpus):
        self.result = ExternalCandidates()
        self.schema, self._style = Schema(corpus), CorpusStyle(corpus)
        self._intents = {utterance.intent for utterance in corpus}
        self._text_keys = {_get_text_key(utterance) for utterance in corpus}
        self._vocabulary = {token for utterance in corpus for token in utterance.tokens}
        self._max_tokens = max(_MIN_UTTERANCE_LIMIT, *(2 * len(u.tokens) for u in corpus))
        self._values: dict[str, set[Value]] = defaultdict(set)
        self._slot_counts: dict[str | None, Counter[str]] = defaultdict(Counter)
        self._intent_sizes = Counter(utterance.intent for utterance in corpus)
        for utterance in corpus:
            mentions = [(slot, value) for slot, value in utterance.chunks() if slot]
            self._slot_counts[utterance.intent].update({slot for slot, _ in mentions})
            for slot, value in mentions:
                self._values[slot].add(_normalize_value(value))
        self._max_value_tokens = {
            slot: max(_MIN_VALUE_LIMIT, *(2 * len(value) for value in values))
            for slot, values in self._values.items()
        }
        untagged = {ngram for utterance in corpus for ngram in _iter_untagged_ngrams(utterance)}
        self._always_tagged = {slot: values - untagged for slot, values in self._values.items()}
        self._final_words = {normalize_text(utterance.tokens[-1]) for utterance in corpus}

    def add_entries(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            try:
                if isinstance(entry, UtteranceEntry):
                    self._add_utterance(entry)
                elif isinstance(entry, ValueEntry):
                    self._add_value(entry)
                else:
                    self.result.rejected.append(entry)
            except (_RejectedError, ValueError) as error:
                reason = error.reason if isinstance(error, _RejectedError) else Reason.MALFORMED
                text = render_markup(entry[1]) if isinstance(entry[1], AnnotatedText) else entry[1]
                self.result.rejected.append(Rejection(entry.line, str(text), reason))

    def _add_utterance(self, entry: UtteranceEntry) -> None:
        pieces = []
        for text, name in _split_content(entry.content):
            slot = name and self.schema.slots.find_name(name)
            _require(slot or not name, Reason.UNKNOWN_SLOT)
            self._check_text(text, slot)
            pieces.append((text, slot))
        _require(any(text.strip() for text, _ in pieces), Reason.LENGTH)
        utterance = self._style.build_utterance(pieces, self._find_intent(entry.intent))
        _require(len(utterance.tokens) <= self._max_tokens, Reason.LENGTH)
        if entry.may_be_truncated and not pieces[-1][1] and pieces[-1][0][-1].isalnum():
            _require(normalize_text(utterance.tokens[-1]) in self._final_words, Reason.TRUNCATED)
        _require(_get_text_key(utterance) not in self._text_keys, Reason.DUPLICATE)
        self._check_labels(utterance)
        self._text_keys.add(_get_text_key(utterance))
        self.result.utterances.append(replace(utterance, extra={"origin": {"line": entry.line}}))

    def _add_value(self, entry: ValueEntry) -> None:
        slots = self.schema.find_list_slots(entry.slot)
        _require(slots, Reason.UNKNOWN_SLOT)
        _require(not entry.may_be_truncated, Reason.TRUNCATED)
        self._check_text(entry.content, slots[0])
        value = self._style.tokenize_text(entry.content, is_value=True)
        _require(0 < len(value) <= self._max_value_tokens[slots[0]], Reason.LENGTH)
        Utterance.from_chunks([(slots[0], value)])  # Raises for control characters.
        key = _normalize_value(value)
        new_slots = [slot for slot in slots if key not in self._values[slot]]
        _require(new_slots, Reason.DUPLICATE)
        for slot in new_slots:
            self._values[slot].add(key)
            self.result.values.setdefault(slot, []).append(value)

    def _find_intent(self, name: str | None) -> str | None:
        if not self.schema.intents.names or (name is None and len(self._intents) == 1):
            return next(iter(self._intents))
        intent = name and self.schema.intents.find_name(name)
        _require(intent, Reason.UNKNOWN_INTENT)
        return intent

    def _check_text(self, text: str, slot: str | None) -> None:
        """Rejects the remains of markup: `[Oslo`, `Oslo (city)`, or a placeholder as a value."""
        unknown = "".join(word for word in text.split() if word not in self._vocabulary)
        _require(_MARKUP_CHARACTERS.isdisjoint(unknown), Reason.MALFORMED)
        for opening, name, closing in re.findall(r"(\(?)([\w.#]++) ?([:)]?)", text):
            if closing == ":" or (opening and closing) or "_" in name:
                is_name = self.schema.slots.find_name(name) or self.schema.intents.find_name(name)
                _require(not is_name, Reason.MALFORMED)
        if slot and _normalize_value(tuple(text.split())) not in self._values[slot]:
            is_placeholder = text.strip().lower() in (slot.lower(), "value", "etc", "etc.")
            _require(any(map(str.isalnum, text)) and not is_placeholder, Reason.MALFORMED)

    def _check_labels(self, utterance: Utterance) -> None:
        counts = self._slot_counts[utterance.intent]
        # The Good-Turing estimate, with one added so that a small intent is never complete.
        singletons = sum(count == 1 for count in counts.values())
        if (singletons + 1) / self._intent_sizes[utterance.intent] < _MAX_NEW_SLOT_PROBABILITY:
            slots = {slot for slot, _ in utterance.chunks() if slot}
            _require(slots <= counts.keys(), Reason.UNEXPECTED_SLOT)
        untagged = set(_iter_untagged_ngrams(utterance))
        for slot in counts:
            _require(untagged.isdisjoint(self._always_tagged[slot]), Reason.UNTAGGED_VALUE)


def validate_entries(entries: Iterable[Entry], corpus: Corpus) -> ExternalCandidates:
    validator = CandidateValidator(corpus)
    validator.add_entries(entries)
    return validator.result


def _require(condition: object, reason: Reason) -> None:
    if not condition:
        raise _RejectedError(reason)


def _split_content(content: str | AnnotatedText | Utterance) -> list[tuple[str, str | None]]:
    if isinstance(content, Utterance):
        return [(" ".join(tokens), slot) for slot, tokens in content.chunks()]
    annotated_text = parse_markup(content) if isinstance(content, str) else content
    return [(text, span.slot if span else None) for text, span in annotated_text.iter_pieces()]


def _get_text_key(utterance: Utterance) -> str:
    """Punctuation does not make an utterance new."""
    return re.sub(r"[.,!?]", "", utterance.text_key)


def _normalize_value(value: Value) -> Value:
    return tuple(map(normalize_text, value))


def _iter_untagged_ngrams(utterance: Utterance) -> Iterator[Value]:
    for slot, chunks in groupby(utterance.chunks(), key=lambda chunk: chunk[0]):
        words = () if slot else tuple(normalize_text(tokens[0]) for _, tokens in chunks)
        for start in range(len(words)):
            for end in range(start + 1, min(start + _MIN_VALUE_LIMIT, len(words)) + 1):
                yield words[start:end]
