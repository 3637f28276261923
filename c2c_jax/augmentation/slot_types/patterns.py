"""Samples texts that match a regular expression."""

import random
import re
from collections.abc import Sequence

from rstr import Xeger

from c2c_jax.augmentation.slot_types.shapes import ValueSource

_MAX_ATTEMPTS = 10
_MAX_REPETITIONS = 8
_ATOM = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]|\.")
# By their first two characters, the atoms that would generate arbitrary punctuation.
_NARROWED_ATOMS = {
    **dict.fromkeys([".", "[^", r"\S", r"\w"], "[A-Za-z0-9]"),
    **{r"\D": "[A-Za-z]", r"\s": "[ ]", r"\W": "[ -]"},
}


def apply_regexes(
    regexes: Sequence[str], text: str, sources: list[ValueSource]
) -> list[ValueSource]:
    """Returns the sources for `text`, constrained by those of Rasa's `regexes` that match it."""
    # Rasa's regexes are written to recognize values; `[A-Z][a-z]+` alone would generate nonsense.
    usable = [r for r in regexes if _matches(r, text) and (sources or not _is_unbounded(r))]
    return [make_pattern_source(regex, text, sources) for regex in usable] or sources


def make_pattern_source(pattern: str, text: str, sources: list[ValueSource]) -> ValueSource:
    """Returns a source of texts that match `pattern`.

    Args:
        pattern: A regular expression.
        text: One of the slot's values.
        sources: Its inferred sources. If `text` matches, they are tried first, because a pattern
            alone gives invalid dates. Only for an id does a bounded pattern say more than they do.
    """
    narrowed = _ATOM.sub(lambda atom: _NARROWED_ATOMS.get(atom[0][:2], atom[0]), pattern)
    is_unbounded = _is_unbounded(pattern)
    preferred = [
        s for s in sources if _matches(pattern, text) and (is_unbounded or s.type_name != "id")
    ]

    def sample_text(rng: random.Random) -> str:
        for source in rng.choices(preferred, k=_MAX_ATTEMPTS) if preferred else ():
            if _matches(pattern, sample := source.sample(rng)):
                return sample
        if preferred and is_unbounded:
            return ""
        try:
            sample = Xeger(rng, star_plus_limit=_MAX_REPETITIONS).xeger(narrowed)
        except KeyError:
            return ""  # rstr does not support conditional groups.
        return sample if _matches(pattern, sample) else ""

    return ValueSource("pattern", sample_text)


def _is_unbounded(pattern: str) -> bool:
    return bool(re.search(r"[*+]|,}", _ATOM.sub("", pattern)))


def _matches(pattern: str, text: str) -> bool:
    try:
        return bool(re.fullmatch(pattern, text))
    except re.error:
        return False  # A Rasa file may hold a regex that Python cannot compile.
