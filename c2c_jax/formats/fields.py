"""Infers the role of each field of a record from the fields' names and contents."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from c2c_jax.data import schemes
from c2c_jax.data.tokens import split_on_spaces
from c2c_jax.data.utterance import MAX_CHARACTERS, normalize_text
from c2c_jax.formats import span_fields
from c2c_jax.formats.intent_fields import IntentShape
from c2c_jax.formats.markup import MASSIVE, RASA, count_annotated_texts

Record = Mapping[str, Any]

# Each list is in order of preference.
TOKENS = ["tokens", "words", "seq_in", "tokenized_text", "token", "word"]
TEXT = ["text", "utterance", "utt", "sentence", "query", "example", "phrase", "training_phrase"]
TEXT += ["message", "question", "input", "content", "data"]
TEXT += [f"{name}s" for name in TEXT[:-1]]
TEXT += ["utterance_text", "sample_utterance", "user_utterance", "user_input", "user_says"]
ANNOTATED = ["annot_utt", "sentence_annotation", "annotated_utterance", "annotated_text"]
ANNOTATED += ["annotated", "annotation", "answer_annotation"]
TAGS = ["tags", "ner_tags", "slot_labels", "slot_tags", "bio_tags", "slots", "seq_out", "ner"]
TAGS += ["tag", "ner_tag", "labels", "label"]
SPANS = ["entities", "spans", "ents", "annotations", "entitylabels", "labels", "label"]
INTENT = ["intent", "intents", "intent_name", "intent_label", "intentname", "cats", "category"]
INTENT += ["label", "labels", "class", "accept"]
KNOWN = {*TOKENS, *TEXT, *ANNOTATED, *TAGS, *SPANS, *INTENT}

_SAMPLE_SIZE = 200
_PREDICTED = re.compile(r"pred|guess|hyp|(^|_)(system|sys|model|output|auto)(_|$)")
_GOLD = re.compile(r"(^|_)(gold|true|truth|correct|expected|actual|reference)")


@lru_cache(maxsize=1024)
def normalize_key(key: str) -> str:
    return re.sub(r"[\s.-]+", "_", normalize_text(key).strip())


def find_keys(keys: Iterable[str], names: Sequence[str]) -> list[str]:
    """Returns the `keys` that match `names` after `normalize_key`, in the order of `names`."""
    by_name = {normalize_key(key): key for key in reversed(list(keys))}
    return [by_name[name] for name in names if name in by_name]


def collect_keys(records: Iterable[Record]) -> list[str]:
    """Returns the distinct keys of `records`, in order of first occurrence."""
    return list(dict.fromkeys(chain.from_iterable(records)))


def rank_label_key(key: str) -> int:
    """Returns a sort key: 0 if `key` names gold labels, 2 if predictions, and 1 otherwise."""
    name = normalize_key(key)
    return 2 if _PREDICTED.search(name) else 0 if _GOLD.search(name) else 1


def split_items(value: Any) -> Any:
    """Returns tokens or tags as a list, whether `value` is a list or one string."""
    if isinstance(value, list):
        try:
            return list(map(str.strip, value))
        except TypeError:
            return list(value)
    return split_on_spaces(value) if isinstance(value, str) else value


def infer_fields(records: Sequence[Record], preferred_layout: str | None = None) -> dict[str, Any]:
    """Returns the dialect fields of `Records` for `records`.

    Args:
        records: All records of one file.
        preferred_layout: "tags", "spans" or "annotated"; used if the slots are given twice.
    """
    keys = collect_keys(records)
    text_keys = [k for k in find_keys(keys, TEXT) if isinstance(_find_example(records, k), str)]
    token_keys = [k for k in find_keys(keys, TOKENS + TEXT) if _has_items(records, k, str)]
    markup = _find_markup(records, [*find_keys(keys, ANNOTATED), *text_keys], preferred_layout)
    finders = {
        "tags": lambda: _find_key(keys, TAGS, lambda key: _contains_tags(records, key)),
        "spans": lambda: _find_key(keys, SPANS, lambda key: _contains_spans(records, key)),
        "annotated": lambda: markup and markup[0],
    }
    layouts = sorted(finders, key=lambda layout: layout != preferred_layout)
    if not (text_keys or token_keys):
        layouts.append(layouts.pop(layouts.index("spans")))
    slots = next(({layout: key} for layout in layouts if (key := finders[layout]())), None)
    slots = slots or _find_slots_by_name(records, keys, text_keys)
    dialect: dict[str, Any] = dict.fromkeys(("tokens", *finders)) | slots
    if "tags" in slots:
        if not (candidates := token_keys or find_keys(keys, TOKENS + TEXT)):
            raise ValueError(f'has "{slots["tags"]}", but no field "tokens" or "text"')
        dialect["tokens"] = candidates[0]
    elif "spans" in slots:
        dialect["tokens"] = next(iter(token_keys), None)
        dialect["span_keys"] = span_fields.infer_keys(r.get(slots["spans"]) for r in records)
        if not (text_keys or token_keys):
            text_keys = _find_unnamed_text(records, keys)
    else:
        is_massive = find_keys([slots["annotated"]], ANNOTATED)
        dialect["markup"] = markup[1] if markup else MASSIVE.name if is_massive else RASA.name
        dialect["is_labelled"] = bool(markup or is_massive or _list_intent_keys(keys))
    dialect["text"] = next((key for key in text_keys if key not in dialect.values()), None)
    intent_keys = (key for key in _list_intent_keys(keys) if key not in dialect.values())
    dialect["intent"] = next(intent_keys, None)
    dialect["spaced"] = tuple(
        dialect[role]
        for role in ("tokens", "tags")
        if dialect[role] and isinstance(_find_example(records, dialect[role]), str)
    )
    intent_shape = IntentShape.infer([record.get(dialect["intent"]) for record in records])
    return dialect | {"keys": tuple(keys), "intent_shape": intent_shape}


def _list_intent_keys(keys: list[str]) -> list[str]:
    compounds = (key for key in keys if "intent" in normalize_key(key).split("_"))
    return sorted([*find_keys(keys, INTENT), *compounds], key=rank_label_key)


def _find_example(records: Sequence[Record], key: str) -> Any:
    """Returns the first non-empty value of the field `key`."""
    values = (record[key] for record in records if key in record)
    return next((value for value in values if value not in (None, "", [], {})), None)


def _has_items(records: Sequence[Record], key: str, item_type: type | tuple[type, ...]) -> bool:
    value = _find_example(records, key)
    return isinstance(value, list) and isinstance(value[0], item_type)


def _find_key(keys: list[str], names: list[str], predicate: Callable[[str], bool]) -> str | None:
    candidates = dict.fromkeys([*find_keys(keys, names), *keys[:100]])
    return next(filter(predicate, sorted(candidates, key=rank_label_key)), None)


def _contains_tags(records: Sequence[Record], key: str) -> bool:
    if re.search("chunk|pos|intent", key.lower()) or find_keys([key], TOKENS + TEXT):
        return False
    lists = (split_items(record.get(key)) for record in records[:_SAMPLE_SIZE])
    cells = [cell for items in lists if isinstance(items, list) for cell in items]
    tags = [cell for cell in cells if isinstance(cell, str) and schemes.is_tag(cell)]
    if len(tags) > len(cells) / 2 and any(tag[0] in "OoBb" for tag in tags):
        return True
    is_named = bool(find_keys([key], TAGS)) and len(tags) > len(cells) / 5
    return is_named and schemes.has_bare_tags(Counter(map(str, cells)))


def _contains_spans(records: Sequence[Record], key: str) -> bool:
    is_named = bool(find_keys([key], [*SPANS[:-2], "slots"]))
    values = [value for record in records if (value := record.get(key))][:_SAMPLE_SIZE]
    return sum(span_fields.is_span_list(value, is_named) for value in values) > len(values) / 2


def _find_unnamed_text(records: Sequence[Record], keys: list[str]) -> list[str]:
    """Returns the field with the most words, for exports in which the user names the text."""
    word_counts = {
        key: sum(value.count(" ") for r in records if isinstance(value := r.get(key), str))
        for key in keys
    }
    if not any(word_counts.values()):
        raise ValueError('has spans, but no field "tokens" or "text"')
    return [max(keys, key=word_counts.__getitem__)]


def _find_markup(
    records: Sequence[Record], keys: list[str], preferred_layout: str | None
) -> tuple[str, str] | None:
    """Returns the field and the markup that annotate the most records."""
    counts: dict[tuple[str, str], int] = {}
    for key in keys:
        texts = [text[:MAX_CHARACTERS] for r in records if isinstance(text := r.get(key), str)]
        is_declared = preferred_layout == "annotated" or bool(find_keys([key], ANNOTATED))
        counts |= {(key, name): n for name, n in count_annotated_texts(texts, is_declared).items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _find_slots_by_name(
    records: Sequence[Record], keys: list[str], text_keys: list[str]
) -> dict[str, str]:
    """The fallback for a file with no slots, or with invalid ones that decoding will report."""
    has_tokens = any(not _has_items(records, key, dict) for key in find_keys(keys, TOKENS))
    for key in find_keys(keys, TAGS if has_tokens else TAGS[:-4]):
        if _find_example(records, key) is None and key in ("ner", "slots"):
            return {"spans": key}
        return {"tags": key}
    for key in find_keys(keys, SPANS) if text_keys or has_tokens else ():
        is_empty = _find_example(records, key) is None
        if key not in find_keys(keys, INTENT) or is_empty or _has_items(records, key, (list, dict)):
            return {"spans": key}
    annotated_keys = find_keys(keys, ANNOTATED)
    if not (annotated_keys or text_keys):
        raise make_fields_error(keys)
    return {"annotated": (annotated_keys or text_keys)[0]}


def make_fields_error(keys: Sequence[str]) -> ValueError:
    return ValueError(
        'expected the fields "tokens" and "tags", or "text" with spans, markup or an "intent"; '
        f"found {', '.join(map(repr, keys)):.200}"
    )
