"""manifest.json: the format version, the config, and what identifies a training job."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from c2c_jax.config import Config, load_config
from c2c_jax.errors import InputError
from c2c_jax.formats import Corpus
from c2c_jax.models.transformer import Architecture
from c2c_jax.storage.json_files import compute_checksum, open_checksummed
from c2c_jax.storage.migrations import migrate
from c2c_jax.storage.validation import validate

Sections = dict[str, dict[str, Any]]

TRAINING_SECTIONS = ("pairing", "model", "train", "invent")
"""The config sections that the stored weights and values depend on."""
UNSTORED_SECTIONS = ("devices", "llm")
"""One describes a machine, and the other can contain a secret."""

REMOVED_FIELDS: tuple[str, ...] = (
    "invent.synonyms",
    "generate.new_frames",
    "generate.rarity_boost",
)
"""The fields of format 1 that no longer exist, as `section.field`."""
CHANGED_RECIPE_VALUES: tuple[tuple[str, Any, Any], ...] = ()
"""`(section.field, old, new)` for each training value that a built-in recipe has changed.

A command that now asks for `new` still matches a directory that it trained with `old`.
"""

_log = logging.getLogger(__name__)


def _upgrade_1_to_2(manifest: dict[str, Any]) -> dict[str, Any]:
    for sections in (manifest["config"], manifest["identity"]["settings"]):
        for section, name in (path.split(".") for path in REMOVED_FIELDS):
            sections.get(section, {}).pop(name, None)
    # Format 1 always applied the rules. Only the recipes based on `default` paired by intent.
    generate = manifest["config"]["generate"]
    generate.setdefault("check_rules", True)
    if manifest["config"]["pairing"]["scope"] == "intent":
        default = load_config("default").generate
        generate.setdefault("max_shortfall", default.max_shortfall)
        generate.setdefault("slot_types", default.slot_types)
    return manifest


_MIGRATIONS = (_upgrade_1_to_2,)
FORMAT_VERSION = len(_MIGRATIONS) + 1


@dataclass(frozen=True)
class Identity:
    """Everything that training depends on."""

    data: str
    settings: Sections
    seed: Annotated[int, Field(ge=0, lt=2**32)]


@dataclass(frozen=True)
class Manifest:
    """`architecture` is None and `folds` is 0 until the template generator is built."""

    identity: Identity
    config: Sections
    architecture: Architecture | None
    folds: Annotated[int, Field(ge=0)]

    @classmethod
    def create(cls, corpus: Corpus, config: Config, seed: int) -> "Manifest":
        """Returns the manifest of a job that has trained nothing yet."""
        sections = {k: v for k, v in config.to_dict().items() if k not in UNSTORED_SECTIONS}
        settings = {name: sections[name] for name in TRAINING_SECTIONS}
        return cls(Identity(hash_corpus(corpus), settings, seed), sections, None, 0)

    @classmethod
    def load(cls, path: Path) -> "Manifest":
        """Reads, migrates and validates a manifest."""
        with open_checksummed(path) as document:
            if not isinstance(document, dict) or "format_version" not in document:
                raise InputError("missing key 'format_version'", path)
            document = migrate(document, document.pop("format_version"), _MIGRATIONS, path)
            manifest = validate(cls, document, path)
            for name, value in (document["architecture"] or {}).items():
                if type(value) is int and value < 1:
                    raise InputError(f"architecture.{name} should be positive, not {value}", path)
            return manifest

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def get_config(self) -> Config:
        """Returns the stored config. Newer fields come from `paper`, which enables no feature."""
        sections = load_config("paper").to_dict()
        for name, fields in self.config.items():
            sections[name] = sections.get(name, {}) | fields
        return Config.from_dict(sections)

    def find_difference(self, requested: Identity) -> str | None:
        """Describes how a job differs from the stored one, or returns None if it is the same."""
        if requested.data != self.identity.data:
            return "data"
        if requested.seed != self.identity.seed:
            return f"seed ({self.identity.seed}, not {requested.seed})"
        # A field that is newer than the directory cannot have been part of the earlier command.
        requested_fields = _flatten(requested.settings)
        for path, stored in _flatten(self.identity.settings).items():
            value = requested_fields.get(path)
            if value != stored and (path, stored, value) not in CHANGED_RECIPE_VALUES:
                return f"settings (config.{path} was {stored}, not {value})"
        return None

    def restore_training_sections(self, config: Config) -> Config:
        """Returns `config` with the training sections that the directory was trained with."""
        stored, requested = self.get_config().to_dict(), config.to_dict()
        sections = {name: stored[name] for name in TRAINING_SECTIONS}
        changes = [
            f"config.{path}={value}"
            for path, value in _flatten(sections).items()
            if value != _flatten(requested)[path]
        ]
        if changes:
            _log.warning("The work directory predates this recipe; using %s.", ", ".join(changes))
        return Config.from_dict(requested | sections)


def hash_corpus(corpus: Corpus) -> str:
    """Returns the SHA-256 of the tokens, tags and intents."""
    return compute_checksum([(each.tokens, each.tags, each.intent) for each in corpus])


def _flatten(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the values by `section.field`, as they would be after a JSON round trip."""
    fields = {f"{name}.{key}": v for name in sections for key, v in sections[name].items()}
    return json.loads(json.dumps(fields))
