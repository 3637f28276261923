"""The inline markup of prompts and replies: `[city: Oslo]`.

A chat window would render Rasa's `[Oslo](city)` as a link, and copying it would lose the slot.
Replies that use Rasa's markup anyway are read too.
"""

import re

from c2c_jax.data.spans import AnnotatedText, Piece, make_unpositioned_span
from c2c_jax.formats.markup import RASA

_ANNOTATION = re.compile(r"\[([^\[\]]+?)(?::\s+|\uff1a|:(?![^\[\]]*:\s))([^\[\]]*)\]")


def has_markup(text: str) -> bool:
    return bool(_ANNOTATION.search(text) or RASA.annotation.search(text))


def parse_markup(text: str) -> AnnotatedText:
    """Raises `ValueError` for an invalid annotation. Unmatched brackets stay in the text."""
    if RASA.annotation.search(text):
        return RASA.parse(text)
    first, *parts = _ANNOTATION.split(text)
    pieces: list[Piece] = [(first, None)]
    for slot, value, following in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        pieces += [(value, make_unpositioned_span(slot)), (following, None)]
    return AnnotatedText.from_pieces(pieces)


def render_markup(annotated_text: AnnotatedText) -> str:
    """Returns one line."""
    pieces = annotated_text.iter_pieces()
    return " ".join("".join(f"[{s.slot}: {text}]" if s else text for text, s in pieces).split())
