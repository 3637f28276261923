"""A labelled utterance."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import filterfalse
from typing import Any, NamedTuple

MAX_TOKENS = 2_000
MAX_CHARACTERS = 20_000

_TAG = re.compile(r"O|[BI]-\S(.*\S)?")
_INVALID_CHARACTER = re.compile(r"[\x00-\x1f\ud800-\udfff]")


@lru_cache(maxsize=4096)
def is_bio_tag(tag: object) -> bool:
    return isinstance(tag, str) and bool(_TAG.fullmatch(tag)) and not _INVALID_CHARACTER.search(tag)


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the utterance is over the limit of {MAX_CHARACTERS:,} characters")


def check_text(text: object, role: str) -> None:
    """Raises a `ValueError` that names `role` unless `text` is a printable, non-blank string."""
    if not isinstance(text, str):
        raise ValueError(f"the {role} {text!r:.60} is not a string")
    if not text.strip():
        raise ValueError(f"the {role} {text!r:.60} is blank")
    if not text.isprintable() and _INVALID_CHARACTER.search(text):
        raise ValueError(f"the {role} {text!r:.60} contains a control character or invalid Unicode")


def check_tokens(tokens: Sequence[str]) -> None:
    if len(tokens) > MAX_TOKENS:
        raise ValueError(f"the utterance is over the limit of {MAX_TOKENS:,} tokens")
    try:
        text = " ".join(tokens)
    except TypeError:
        text = ""
    # A blank token shows as a doubled space, so ordinary utterances skip the loop.
    if not text.isprintable() or "  " in f" {text} ":
        for token in tokens:
            check_text(token, "token")
    check_length(text)


def normalize_text(text: str) -> str:
    """Applies NFKC normalization and case folding."""
    return unicodedata.normalize("NFKC", text).casefold()


class TagSpan(NamedTuple):
    """The tokens `start` to `end`, exclusive, of one slot value."""

    start: int
    end: int
    slot: str


def find_tag_spans(tags: Sequence[str]) -> list[TagSpan]:
    """Interprets BIO tags as conlleval does: an I- tag that continues no span opens one.

    Such an orphan is a span for which `tags[span.start]` starts with "I".

    Args:
        tags: `O`, `B-slot` or `I-slot` for each token.
    """
    spans = []
    start, slot = 0, ""
    for index, tag in enumerate((*tags, "O")):
        if not slot and tag == "O":
            continue
        if tag[0] != "I" or tag[2:] != slot:
            if slot:
                spans.append(TagSpan(start, index, slot))
            start, slot = index, tag[2:]
    return spans


def repair_tags(tags: Sequence[str]) -> tuple[str, ...]:
    """Returns BIO `tags` with each orphan I- tag replaced by a B- tag."""
    repaired = list(tags)
    for span in find_tag_spans(tags):
        repaired[span.start] = f"B-{span.slot}"
    return tuple(repaired)


@dataclass(frozen=True, slots=True)
class Utterance:
    """Tokens with one BIO tag each. `extra` holds the row's other fields."""

    tokens: tuple[str, ...]
    tags: tuple[str, ...]
    intent: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if type(self.tokens) is not tuple or type(self.tags) is not tuple:
            for name in ("tokens", "tags"):
                if not isinstance(items := getattr(self, name), list | tuple):
                    raise ValueError(f'"{name}" must be a list of strings')
                object.__setattr__(self, name, tuple(items))
        if len(self.tokens) != len(self.tags):
            raise ValueError(f"{len(self.tokens)} tokens but {len(self.tags)} tags")
        if not self.tokens:
            raise ValueError("the utterance has no tokens")
        check_tokens(self.tokens)
        try:
            for tag in filterfalse(is_bio_tag, self.tags):
                raise ValueError(f"{tag!r:.60} is not a BIO tag: expected O, B-slot or I-slot")
        except TypeError:
            raise ValueError('"tags" must be a list of strings') from None
        if self.intent is not None:
            check_text(self.intent, "intent")

    @classmethod
    def from_chunks(
        cls,
        chunks: Iterable[tuple[str | None, Sequence[str]]],
        intent: str | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> "Utterance":
        """The inverse of `chunks`. A chunk with no slot can have several tokens."""
        tokens: list[str] = []
        tags: list[str] = []
        for slot, words in chunks:
            tokens += words
            if slot is None:
                tags += ["O"] * len(words)
            elif words:
                tags += [f"B-{slot}"] + [f"I-{slot}"] * (len(words) - 1)
        return cls(tuple(tokens), tuple(tags), intent, {} if extra is None else extra)

    @property
    def text(self) -> str:
        return " ".join(self.tokens)

    @property
    def text_key(self) -> str:
        """A key that ignores case and token boundaries."""
        return normalize_text(self.text).replace(" ", "")

    def chunks(self) -> list[tuple[str | None, tuple[str, ...]]]:
        """Returns `(slot, tokens)` for each span and `(None, (token,))` for each other token."""
        chunks: list[tuple[str | None, tuple[str, ...]]] = [(None, (t,)) for t in self.tokens]
        for start, end, slot in reversed(find_tag_spans(self.tags)):
            chunks[start:end] = [(slot, self.tokens[start:end])]
        return chunks

    def __str__(self) -> str:
        return " ".join(
            f"[{' '.join(tokens)}]({slot})" if slot else tokens[0] for slot, tokens in self.chunks()
        )


def collect_words(utterances: Iterable[Utterance]) -> set[str]:
    """Returns the distinct tokens, normalized by `normalize_text`."""
    return set(
        map(normalize_text, {token for utterance in utterances for token in utterance.tokens})
    )


def collect_slots(utterances: Iterable[Utterance]) -> list[str]:
    return sorted({tag[2:] for utterance in utterances for tag in utterance.tags} - {""})
