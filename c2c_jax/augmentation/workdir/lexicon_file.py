"""inventions.json: generated values and synonyms. Users may edit it, so it has no checksum."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from c2c_jax.augmentation.slot_values.lexicon import GeneratedLexicon, GeneratedValues
from c2c_jax.augmentation.slot_values.pools import Role
from c2c_jax.data.utterance import check_text
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus
from c2c_jax.storage.files import translate_errors
from c2c_jax.storage.json_files import read_json
from c2c_jax.storage.validation import validate

_Probability = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class _StoredPool:
    roles: list[tuple[str | None, str]]
    chance: _Probability
    values: list[str]


@dataclass(frozen=True)
class _StoredLexicon:
    values: list[_StoredPool]
    synonyms: dict[str, dict[str, _Probability]]


def serialize_lexicon(lexicon: GeneratedLexicon) -> dict[str, Any]:
    """Returns a JSON value in which the roles of one pool share one list."""
    pools: dict[tuple[Any, ...], list[Role]] = {}
    for role, (values, chance) in lexicon.values.items():
        pools.setdefault((chance, *map(" ".join, values)), []).append(role)
    return {
        "values": [
            {"roles": roles, "chance": chance, "values": values}
            for (chance, *values), roles in pools.items()
        ],
        "synonyms": lexicon.synonyms,
    }


def read_lexicon(path: Path, corpus: Corpus) -> GeneratedLexicon:
    """Reads and validates the file at `path`, whose roles must occur in `corpus`."""
    stored = validate(_StoredLexicon, read_json(path), path)
    known_roles = {(each.intent, slot) for each in corpus for slot, _ in each.chunks()}
    values: dict[Role, GeneratedValues] = {}
    for index, pool in enumerate(stored.values):
        tokenized = [tuple(value.split()) for value in pool.values if value.strip()]
        with translate_errors(path):
            for value in tokenized:
                check_text(" ".join(value), "value")
        for role in (Role(*role) for role in pool.roles):
            if role not in known_roles or role in values:
                cause = "is listed twice" if role in values else "is not in the training data"
                raise InputError(f"values[{index}].roles: {list(role)} {cause}", path)
            values[role] = GeneratedValues(tokenized, pool.chance)
    with translate_errors(path):
        for synonym in (synonym for fits in stored.synonyms.values() for synonym in fits):
            check_text(synonym, "synonym")
    return GeneratedLexicon(values, stored.synonyms)
