"""Checks for likely labeling mistakes. Each takes time linear in the size of the corpus."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from c2c_jax.data.tokens import splits_word, tokenize
from c2c_jax.data.utterance import find_tag_spans, normalize_text
from c2c_jax.formats.base import Corpus, Values
from c2c_jax.formats.rows import Lexicon, Row, iter_mentions

# A pattern that occurs this often is a convention of the corpus.
_MIN_CONVENTION_COUNT = 3
_MAX_VALUE_TOKENS = 8
# Shorter values, such as `may` and `one`, are often function words too.
_MIN_DISTINCTIVE_LENGTH = 4
_TYPO_NAME_LENGTHS = range(4, 100)
_REGEX_TIMEOUT_SECONDS = 0.1
_NAME_SEPARATORS = re.compile(r"[\s_\-\"'`\u2018-\u201d]")
# `[note: poor line]` and `(optional)` are plain text, unless the name is that of a slot.
_STRAY_MARKUP = re.compile(
    r'\] ?[({]|\[\w+ : |\{\s*"entity"|[\[(]([\w.-]+)[:)\]]|</(\w+)>',
)


class Mistake(NamedTuple):
    """A finding of one check.

    Attributes:
        row_index: The index of the utterance in the corpus.
        message: What is wrong.
        is_suspect: Whether the evidence is strong enough to exclude the row from augmentation.
        line: The line of the token at fault, where each token has its own.
    """

    row_index: int
    message: str
    is_suspect: bool = False
    line: int | None = None


class _Mention(NamedTuple):
    row_index: int
    slot: str
    tokens: tuple[str, ...]
    """Normalized."""
    start: int


def find_suspect_utterances(corpus: Corpus) -> set[int]:
    """Returns the indices of utterances that augmentation must not copy templates or values from.

    Args:
        corpus: Any corpus. One that was read from a file also has its raw text and regexes checked.
    """
    return {mistake.row_index for mistake in find_mistakes(corpus) if mistake.is_suspect}


def find_mistakes(corpus: Corpus) -> list[Mistake]:
    """Returns the findings of every check, in the order of the utterances.

    Args:
        corpus: The utterances to check against each other and against their file's lexicon.
    """
    rows = corpus.get_rows() if corpus.document else [Row(utterance) for utterance in corpus]
    lexicon = corpus.document.lexicon if corpus.document else Lexicon()
    mentions = list(_iter_token_mentions(rows))
    intent_uses = [(u.intent, index) for index, u in enumerate(corpus) if u.intent]
    mistakes = [
        *_find_orphan_tags(rows, mentions),
        *_find_conflicting_labels(rows),
        *_find_misspelled_names(rows, "slot", ((m.slot, m.row_index) for m in mentions)),
        *_find_misspelled_names(rows, "intent", intent_uses),
        *_find_missing_intents(rows),
        *_find_stray_markup(rows, {mention.slot for mention in mentions}),
        *_find_doubled_annotations(rows, mentions),
        *_find_unannotated_values(rows, mentions, corpus.supplied_values),
        *_find_regex_mismatches(rows, lexicon),
        *_find_cut_words(rows),
    ]
    return sorted(dict.fromkeys(mistakes), key=lambda mistake: mistake.row_index)


def _iter_token_mentions(rows: Sequence[Row]) -> Iterator[_Mention]:
    for row_index, row in enumerate(rows):
        for start, end, slot in find_tag_spans(row.utterance.tags):
            yield _Mention(row_index, slot, _normalize(row.utterance.tokens[start:end]), start)


def _normalize(tokens: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(normalize_text, tokens))


def _format_reference(row: Row, other: Row) -> str:
    """Locates `other` in a message about `row`."""
    if not other.line:
        return repr(other.utterance.text)
    return f"line {other.line}" if other.path == row.path else f"{other.path}:{other.line}"


def _find_orphan_tags(rows: Sequence[Row], mentions: list[_Mention]) -> Iterator[Mistake]:
    for row_index, slot, _, start in mentions:
        row = rows[row_index]
        if row.utterance.tags[start][0] == "I":
            message = f"orphan I-{slot} on {row.utterance.tokens[start]!r}: no B-{slot} precedes it"
            line = row.token_lines[start] if row.token_lines else None
            yield Mistake(row_index, message, line=line)


def _find_conflicting_labels(rows: Sequence[Row]) -> Iterator[Mistake]:
    def list_spans(row: Row) -> list[tuple[str, str]]:
        chunks = row.utterance.chunks()
        return [(slot, normalize_text("".join(tokens))) for slot, tokens in chunks if slot]

    first_rows: dict[str, Row] = {}
    for row_index, row in enumerate(rows):
        first = first_rows.setdefault(row.utterance.text_key, row)
        if first.utterance.intent != row.utterance.intent:
            conflict = f"has the intent {row.utterance.intent} here and {first.utterance.intent}"
        elif first is not row and list_spans(first) != list_spans(row):
            conflict = f"is labeled {first.utterance}"
        else:
            continue
        yield Mistake(row_index, f"the same text {conflict} at {_format_reference(row, first)}")


def _find_misspelled_names(
    rows: Sequence[Row], kind: str, uses: Iterable[tuple[str, int]]
) -> Iterator[Mistake]:
    """Finds slot or intent names that are a rarer variant of another. A use is a name and a row."""
    row_indices: dict[str, list[int]] = defaultdict(list)
    for name, row_index in uses:
        row_indices[name].append(row_index)
    quoted = {name for name in row_indices if name != name.strip("\"'")}
    spellings: dict[str, str] = {}
    neighbors: dict[str, str] = {}
    for name in sorted(row_indices, key=lambda name: (name in quoted, -len(row_indices[name]))):
        key, indices = _NAME_SEPARATORS.sub("", normalize_text(name)), row_indices[name]
        # Two names that are one edit apart are equal after deleting at most a letter of each.
        letters = re.finditer(r"[^\W\d]", key if len(key) in _TYPO_NAME_LENGTHS else "")
        deletions = [key, *(key[: letter.start()] + key[letter.end() :] for letter in letters)]
        is_common, is_suspect = len(indices) >= _MIN_CONVENTION_COUNT, False
        if (other := spellings.setdefault(key, name)) != name:
            relation = "differs only in case or punctuation from"
            is_suspect = name in quoted or not is_common
        elif len(indices) == 1:
            other = next((neighbors[each] for each in deletions if each in neighbors), name)
            relation = "is used once, and is one letter away from"
        elif is_common:
            neighbors |= dict.fromkeys(deletions, name)
        if other != name:
            for index in indices:
                reference = _format_reference(rows[index], rows[row_indices[other][0]])
                message = f"the {kind} {name!r} {relation} {other!r} at {reference}"
                yield Mistake(index, message, is_suspect)
        elif name in quoted:
            yield Mistake(indices[0], f"the {kind} {name!r} has a quote in its name")


def _find_missing_intents(rows: Sequence[Row]) -> Iterator[Mistake]:
    if any(row.utterance.intent for row in rows):
        yield from (
            Mistake(i, "no intent") for i, row in enumerate(rows) if not row.utterance.intent
        )


def _find_stray_markup(rows: Sequence[Row], slots: set[str]) -> Iterator[Mistake]:
    names = {None, *slots, *(re.split("[.#]", slot)[0] for slot in slots)}
    for row_index, row in enumerate(rows):
        text = row.annotated_text.text if row.annotated_text else ""
        has_open_bracket = "[" in text and any(
            "[" in surface and "]" not in surface for _, _, surface in iter_mentions([row])
        )
        matches = _STRAY_MARKUP.finditer(text)
        if has_open_bracket or any((match[1] or match[2]) in names for match in matches):
            yield Mistake(row_index, "broken markup is read as text", is_suspect=True)


def _find_doubled_annotations(rows: Sequence[Row], mentions: list[_Mention]) -> Iterator[Mistake]:
    for left, right in pairwise(mentions):
        is_adjacent = (
            left.row_index == right.row_index and left.start + len(left.tokens) == right.start
        )
        value = " ".join(left.tokens)
        # Dictated digits and letters do repeat, and so do a city and its state.
        if is_adjacent and left.tokens == right.tokens and len(value) > 1:
            raw = rows[left.row_index].annotated_text
            if left.slot == right.slot or (raw and value * 2 in normalize_text(raw.text)):
                yield Mistake(left.row_index, f"{value!r} is annotated twice in a row", True)


def _find_unannotated_values(
    rows: Sequence[Row], mentions: list[_Mention], supplied_values: Values
) -> Iterator[Mistake]:
    """Finds unannotated values of a slot that the row's intent uses and the row lacks.

    A value that is often unannotated is an ordinary word too. A row is suspect only if the value
    is annotated elsewhere after the same token.
    """
    token_lists = [_normalize(row.utterance.tokens) for row in rows]
    intent_slots = {(rows[m.row_index].utterance.intent, m.slot) for m in mentions}
    row_slots = {(m.row_index, m.slot) for m in mentions}
    contexts = {
        token_lists[m.row_index][m.start - 1 : m.start] + m.tokens for m in mentions if m.start
    }
    slot_counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for mention in mentions:
        slot_counts[mention.tokens][mention.slot] += 1
    for slot, values in supplied_values.items():
        for value in values:
            slot_counts.setdefault(_normalize(value), Counter([slot]))
    first_tokens = {value[0] for value in slot_counts}

    occurrences = []
    for row_index, tokens in enumerate(token_lists):
        tags, next_start = rows[row_index].utterance.tags, 0
        for start, token in enumerate(tokens):
            if start < next_start or tags[start] != "O" or token not in first_tokens:
                continue
            for end in range(min(len(tokens), start + _MAX_VALUE_TOKENS), start, -1):
                if tokens[start:end] in slot_counts and set(tags[start:end]) == {"O"}:
                    has_context = start > 0 and tokens[start - 1 : end] in contexts
                    occurrences.append((row_index, tokens[start:end], has_context))
                    next_start = end
                    break

    bare_counts = Counter(value for _, value, _ in occurrences)
    for row_index, value, has_context in occurrences:
        ((slot, count),), bare_count = slot_counts[value].most_common(1), bare_counts[value]
        is_rare = bare_count <= max(min(count, _MIN_CONVENTION_COUNT - 1), count / 20)
        is_distinctive = len("".join(value)) >= _MIN_DISTINCTIVE_LENGTH
        is_expected = (rows[row_index].utterance.intent, slot) in intent_slots
        is_missing = (row_index, slot) not in row_slots
        if is_rare and is_expected and (has_context or (is_distinctive and is_missing)):
            message = f"{' '.join(value)!r} is a value of {slot}, but is not annotated here"
            yield Mistake(row_index, message, is_suspect=has_context and is_missing)


def _find_regex_mismatches(rows: Sequence[Row], lexicon: Lexicon) -> Iterator[Mistake]:
    """Finds values that break the regex named after their entity, if other values match it."""
    values: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for row_index, row in enumerate(rows if lexicon.regexes else ()):
        for _, label, surface in iter_mentions([row]):
            values[label.entity].append((row_index, surface))
    for entity, patterns in lexicon.regexes.items():
        try:
            mismatches = [use for use in values[entity] if not _matches_any(patterns, use[1])]
        except (regex.error, TimeoutError, RecursionError):
            continue
        if len(mismatches) < len(values[entity]):
            for row_index, surface in mismatches:
                message = f"{surface!r} does not match the regex {entity}: {' or '.join(patterns)}"
                yield Mistake(row_index, message, 2 * len(mismatches) <= len(values[entity]))


def _matches_any(patterns: list[str], value: str) -> bool:
    """Ignores case, as Rasa's RegexEntityExtractor does by default."""
    return any(
        regex.fullmatch(pattern, value, regex.IGNORECASE, timeout=_REGEX_TIMEOUT_SECONDS)
        for pattern in patterns
    )


def _find_cut_words(rows: Sequence[Row]) -> Iterator[Mistake]:
    """Finds spans that start or end inside a word, except at the corpus's usual affixes."""
    cuts, span_count = [], 0
    for row_index, row in enumerate(rows):
        text, spans = row.annotated_text or ("", ())
        span_count += len(spans)
        starts, ends = {span.start for span in spans}, {span.end for span in spans}
        for start, end, *_ in spans:
            # Where two spans meet, the word is a compound of two values.
            if start not in ends and _is_inside_word(text, start):
                cuts.append((row_index, text[start:end], tokenize(text[:start])[-1], ""))
            if end not in starts and _is_inside_word(text, end):
                cuts.append((row_index, text[start:end], "", tokenize(text[end:])[0]))
    affix_counts = Counter(cut[1:] for cut in {cut[1:] for cut in cuts})  # Distinct values.
    # An agglutinative language has too many affixes to repeat each. Wrong offsets cut one letter.
    long_affix_count = sum(len(prefix + suffix) > 1 for _, _, prefix, suffix in cuts)
    if long_affix_count >= max(_MIN_CONVENTION_COUNT, span_count / 10):
        return
    for row_index, value, prefix, suffix in cuts:
        if affix_counts[prefix, suffix] < _MIN_CONVENTION_COUNT:
            message = f"the span {value!r} cuts the word {prefix + value + suffix!r}"
            yield Mistake(row_index, message, is_suspect=True)


def _is_inside_word(text: str, offset: int) -> bool:
    """A change between digits and letters, as in `7pm`, counts as a word boundary."""
    return splits_word(text, offset) and text[offset - 1].isdigit() == text[offset].isdigit()
