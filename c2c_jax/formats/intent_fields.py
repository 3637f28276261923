"""The JSON shapes of an intent. Several intents are joined into one, `a#b`, as in ATIS."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from c2c_jax.formats.tag_names import get_class_index, get_class_name


class IntentShape(NamedTuple):
    """How a file stores intents.

    Attributes:
        json_type: `str`, `int`, `list` (of names) or `dict` (of scores by name).
        names: The names of integer intents, or the keys of the scores.
    """

    json_type: type = str
    names: tuple[str, ...] = ()

    @classmethod
    def infer(cls, values: Sequence[Any]) -> "IntentShape":
        """Returns the shape of the first non-empty one of `values`."""
        example = next((value for value in values if value not in (None, "", [], {})), None)
        if _is_scores(example):
            names = (name for value in values if _is_scores(value) for name in value)
            return cls(dict, tuple(dict.fromkeys(names)))
        return cls(type(example) if type(example) in (int, list) else str)

    def include(self, intents: Sequence[str]) -> "IntentShape":
        """Returns a shape that scores `intents` too. spaCy treats an absent score as unknown."""
        if self.json_type is not dict:
            return self
        names = (*self.names, *(name for intent in intents for name in intent.split("#")))
        return self._replace(names=tuple(dict.fromkeys(names)))

    def decode(self, value: Any) -> str | None:
        if isinstance(value, str):
            return value.strip() or None
        if _is_scores(value):
            value = [name for name, score in value.items() if score >= 0.5]
        elif isinstance(value, dict):
            value = value.get("choices", value)  # Label Studio's multiple choice.
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return None
        if self.json_type is int and self.names:
            return get_class_name(value, self.names, "intent")
        names = value if isinstance(value, list) else [value]
        if not all(type(name) in (str, int) for name in names):
            raise ValueError(f"the intent {value!r:.60} is not a string")
        return "#".join(str(name).strip() for name in names) or None

    def encode(self, intent: str) -> Any:
        if self.json_type is int and self.names:
            return get_class_index(intent, self.names, "intents")
        if self.json_type is int and intent.isdecimal():
            return int(intent)
        if self.json_type is dict:
            return {name: float(name in intent.split("#")) for name in self.names}
        return intent.split("#") if self.json_type is list else intent


def _is_scores(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(x, int | float) for x in value.values())
