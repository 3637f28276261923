"""wordings.json: the accepted paraphrases. Users may edit it, so it has no checksum."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from c2c_jax.augmentation.stages import get_score
from c2c_jax.data.utterance import Utterance, collect_slots
from c2c_jax.formats import Corpus
from c2c_jax.storage.files import translate_errors
from c2c_jax.storage.text_files import TextFile
from c2c_jax.storage.validation import validate


@dataclass(frozen=True)
class _Paraphrase:
    tokens: list[str]
    tags: list[str]
    intent: str | None
    score: Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class _Document:
    paraphrases: list[_Paraphrase]


def serialize_paraphrases(paraphrases: Iterable[Utterance]) -> dict[str, Any]:
    return {
        "paraphrases": [
            {"tokens": u.tokens, "tags": u.tags, "intent": u.intent, "score": get_score(u)}
            for u in paraphrases
        ]
    }


def read_paraphrases(path: Path, corpus: Corpus) -> list[Utterance]:
    """Raises `InputError` if an entry is malformed, or has a label that `corpus` lacks."""
    with translate_errors(path):
        entries = validate(_Document, json.loads(TextFile.load(path).text), path).paraphrases
        paraphrases = [
            Utterance(tuple(e.tokens), tuple(e.tags), e.intent, {"origin": {"score": e.score}})
            for e in entries
        ]
        ours, known = (
            {*collect_slots(us), *(u.intent for u in us)} for us in (paraphrases, corpus)
        )
        if unknown := ours - known:
            raise ValueError(f"has unknown slot or intent {min(map(str, unknown))!r}")
    return paraphrases
