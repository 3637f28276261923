"""Templates as token ids."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from c2c_jax.data.templates import Part, Slot, Template

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Int
    from tokenizers import Tokenizer

# SentencePiece adds a space to the start of a text and removes it when decoding, so tokens are
# examined after this word.
_ANCHOR = "a"


@dataclass(frozen=True)
class TokenLayout:
    """The order of ids: text, slots, end, then the input-only start, separator and rank tokens."""

    first_slot: int
    slots: int
    ranks: int

    @property
    def end(self) -> int:
        return self.first_slot + self.slots

    @property
    def start(self) -> int:
        return self.end + 1

    @property
    def separator(self) -> int:
        return self.end + 2

    @property
    def first_rank(self) -> int:
        return self.end + 3

    @property
    def size(self) -> int:
        return self.first_rank + self.ranks

    def is_slot(self, tokens: "Int[Array, '*shape']") -> "Bool[Array, '*shape']":
        return (tokens >= self.first_slot) & (tokens < self.end)


@dataclass(frozen=True)
class WordVocabulary:
    """One token for each word that the corpus uses outside its slots."""

    words: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def to_json(self) -> dict[str, Any]:
        return {"words": self.words}

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def encode(self, word: str) -> list[int]:
        return [self._ids[word]]

    def decode(self, ids: Sequence[int]) -> list[str]:
        return [self.words[index] for index in ids]


@dataclass(frozen=True)
class SubwordVocabulary:
    """The backbone's own tokens."""

    tokenizer: "Tokenizer"

    def __len__(self) -> int:
        return int(self.tokenizer.get_vocab_size())

    def to_json(self) -> dict[str, Any]:
        return {"tokenizer": json.loads(self.tokenizer.to_str())}

    def list_token_texts(self) -> list[str]:
        """Returns the text of each token, with any leading space."""
        return self._decode_tokens(range(len(self)))

    def find_token(self, text: str) -> int | None:
        """Returns the token that encodes `text` directly after a word, if one token does."""
        token = self._encode_text(_ANCHOR + text)[-1]
        return token if self._decode_tokens([token]) == [text] else None

    def encode(self, text: str) -> list[int]:
        """Returns the tokens of `text` after a space."""
        return self._encode_text(text if self._adds_leading_space else f" {text}")

    def decode(self, ids: Sequence[int]) -> list[str]:
        return str(self.tokenizer.decode(ids, skip_special_tokens=False)).split()

    @cached_property
    def _adds_leading_space(self) -> bool:
        return self._decode_tokens(self._encode_text(_ANCHOR))[0].startswith(" ")

    def _encode_text(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def _decode_tokens(self, tokens: Iterable[int]) -> list[str]:
        anchor = self._encode_text(_ANCHOR)
        start = len(self.tokenizer.decode(anchor))
        texts = self.tokenizer.decode_batch([[*anchor, token] for token in tokens])
        return [text[start:] for text in texts]


def load_text_vocabulary(stored: Mapping[str, Any]) -> WordVocabulary | SubwordVocabulary:
    """Rebuilds a vocabulary from `stored`, the result of its `to_json`."""
    from tokenizers import Tokenizer

    if "words" in stored:
        return WordVocabulary(tuple(stored["words"]))
    return SubwordVocabulary(Tokenizer.from_str(json.dumps(stored["tokenizer"])))


@dataclass(frozen=True)
class Vocabulary:
    """The text tokens, followed by the slot and control tokens of `TokenLayout`."""

    text: WordVocabulary | SubwordVocabulary
    slots: tuple[str, ...]
    ranks: int

    @cached_property
    def layout(self) -> TokenLayout:
        return TokenLayout(len(self.text), len(self.slots), self.ranks)

    def get_slot_token(self, slot: str) -> int:
        return self.layout.first_slot + self.slots.index(slot)

    def encode(self, template: Template) -> list[int]:
        ids = []
        for part in template.parts:
            if isinstance(part, Slot):
                ids.append(self.get_slot_token(part.name))
            else:
                ids += self.text.encode(part)
        return ids

    def encode_cluster(self, templates: Sequence[Template]) -> list[int]:
        ids: list[int] = []
        for template in templates:
            ids += [self.layout.separator if ids else self.layout.start, *self.encode(template)]
        return ids

    def decode(self, ids: Sequence[int], intent: str | None) -> Template:
        """The inverse of `encode`, for ids below `layout.end`."""
        first_slot = self.layout.first_slot
        parts: list[Part] = []
        for is_slot, run in groupby(ids, key=lambda token: token >= first_slot):
            if is_slot:
                parts += (Slot(self.slots[token - first_slot]) for token in run)
            else:
                parts += self.text.decode(list(run))
        return Template(tuple(parts), intent)
