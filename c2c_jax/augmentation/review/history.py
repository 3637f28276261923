"""What was generated and written, and what the user has since done with each example.

Examples are identified by `Utterance.text_key`, which is the same in every format.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from rapidfuzz import fuzz, process

from c2c_jax.data.templates import delexicalize
from c2c_jax.data.utterance import Utterance, normalize_text
from c2c_jax.storage import files
from c2c_jax.storage.json_files import add_checksum, compute_checksum, open_checksummed
from c2c_jax.storage.migrations import migrate
from c2c_jax.storage.permissions import get_permission_mask
from c2c_jax.storage.validation import validate

Status = Literal["generated", "rejected", "edited", "added"]

_FORMAT_VERSION = 1
# A new line is an edit of a removed line if their texts are this similar, out of 100.
_MIN_EDIT_SIMILARITY = 70


@dataclass(frozen=True)
class Example:
    status: Status
    tokens: tuple[str, ...]
    tags: tuple[str, ...]
    intent: str | None

    def to_utterance(self) -> Utterance:
        return Utterance(self.tokens, self.tags, self.intent)


@dataclass
class FileRecord:
    """An output or an input, as it was when c2c last wrote or read it."""

    originals: list[str]
    """The keys of the input's utterances, whether or not the file has them."""
    examples: dict[str, str] = field(default_factory=dict)
    """The key and the checksum of each example that the file has."""
    format: str = ""
    checksum: str = ""
    lines: list[str] = field(default_factory=list)
    """A checksum of each line that c2c wrote, to tell them from the user's."""
    input_checksum: str = ""
    """Of the input whose text the file extends. Empty if it has only new examples."""
    is_edited: bool = False


@dataclass
class History:
    """Paths are relative to the work directory, so that a project can be moved."""

    examples: dict[str, Example] = field(default_factory=dict)
    outputs: dict[str, FileRecord] = field(default_factory=dict)
    inputs: dict[str, FileRecord] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        with files.translate_errors(path):
            if not path.exists():
                return cls()
        with open_checksummed(path) as document:
            version = document.pop("format_version", None) if isinstance(document, dict) else None
            return validate(cls, migrate(document, version, (), path), path)

    def save(self, path: Path, inputs: Iterable[Path]) -> None:
        """The file is no more readable than `inputs`."""
        document = add_checksum({"format_version": _FORMAT_VERSION, **asdict(self)})
        text = json.dumps(document, ensure_ascii=False) + "\n"
        files.write_atomically(path, text, get_permission_mask(inputs, path))

    def set_status(self, utterance: Utterance, status: Status) -> None:
        example = Example(status, utterance.tokens, utterance.tags, utterance.intent)
        self.examples[utterance.text_key] = example

    def get_status(self, key: str) -> Status | None:
        return self.examples[key].status if key in self.examples else None

    def list_utterances(self, *statuses: Status) -> list[Utterance]:
        return [each.to_utterance() for each in self.examples.values() if each.status in statuses]

    def apply_changes(self, record: FileRecord, utterances: Iterable[Utterance]) -> list[Utterance]:
        """Compares a file's utterances with its `record`, and updates that and the statuses.

        Returns:
            The utterances that are new and resemble no removed line.
        """
        current = {utterance.text_key: utterance for utterance in utterances}
        originals = set(record.originals)
        removed = [key for key in (*record.examples, *record.originals) if key not in current]
        for key in record.examples.keys() - current.keys():
            self.examples[key] = replace(self.examples[key], status="rejected")
        additions = []
        for key, utterance in current.items():
            if key in record.examples:
                is_changed = record.examples[key] != hash_utterance(utterance)
                if is_changed:
                    self.set_status(
                        utterance, "added" if self.get_status(key) == "added" else "edited"
                    )
            elif key in originals:
                continue
            elif key in self.examples:
                if self.get_status(key) == "rejected":  # The user has restored it.
                    self.set_status(utterance, "edited")
            elif match := process.extractOne(
                key, removed, scorer=fuzz.ratio, score_cutoff=_MIN_EDIT_SIMILARITY
            ):
                if match[0] in record.examples:
                    self.set_status(utterance, "edited")
            else:
                additions.append(utterance)
        return additions

    def record_examples(self, record: FileRecord, utterances: Iterable[Utterance]) -> None:
        originals = set(record.originals)
        record.examples = {
            utterance.text_key: hash_utterance(utterance)
            for utterance in utterances
            if utterance.text_key in self.examples and utterance.text_key not in originals
        }

    def find_rejected_features(self, originals: Iterable[Utterance]) -> set[object]:
        """The templates and values that occur in rejected examples and nowhere else."""
        accepted = [*originals, *self.list_utterances("generated", "edited", "added")]
        rejected = set().union(*map(extract_features, self.list_utterances("rejected")))
        return rejected.difference(*map(extract_features, accepted))


def extract_features(utterance: Utterance) -> set[object]:
    """Its template, and each slot with its value."""
    values = {(slot, normalize_text("".join(value))) for slot, value in utterance.chunks() if slot}
    return {(utterance.intent, delexicalize(utterance).normalize_parts()), *values}


def hash_utterance(utterance: Utterance) -> str:
    return compute_checksum([utterance.tokens, utterance.tags, utterance.intent])[:16]
