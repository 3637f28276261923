"""Recipes: `ConfigDict` files in `configs/` become the typed, validated dataclasses here."""

import dataclasses
import difflib
import math
import os
import runpy
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from c2c_jax.errors import InputError


class Range(NamedTuple):
    minimum: float
    maximum: float = math.inf


Count = Annotated[int, Range(1)]
NonNegative = Annotated[float, Range(0)]
Fraction = Annotated[float, Range(0, 0.999)]


@dataclass(frozen=True)
class PairingConfig:
    scope: Literal["frame", "intent"]
    source_size: Count | None
    max_source_size: Count
    ranks: Count
    min_distance: Count
    shuffled: bool


@dataclass(frozen=True)
class ModelConfig:
    backbone: str | None
    scratch_layers: Count
    scratch_heads: Count
    scratch_head_width: Count
    vocabulary: Literal["subwords", "words"]
    max_tokens: Count
    adapter_rank: Count | None
    slot_cues: bool
    dropout: Fraction
    daa_weight: NonNegative


@dataclass(frozen=True)
class TrainConfig:
    folds: Count
    epochs: Count
    max_updates: Count | None
    batch_size: Count
    learning_rate: NonNegative
    warmup: Fraction
    weight_decay: NonNegative
    clip_norm: Annotated[float, Range(1e-6)]
    dor_weight: NonNegative
    shapes: Count


@dataclass(frozen=True)
class InventConfig:
    model: str | None
    encoder: str
    rounds: Count
    min_p: Fraction
    paraphrase_rounds: Annotated[int, Range(0)]


@dataclass(frozen=True)
class GenerateConfig:
    beam_width: Count | None
    length_penalty: NonNegative
    temperature: Annotated[float, Range(0.01)]
    min_p: Fraction
    length_slack: Annotated[int, Range(0)] | None
    check_rules: bool
    drop_share: Fraction
    new_trigram_cost: Fraction
    rounds: Count
    batch_size: Count | None
    fills: Count
    max_count: Count
    generated_weight: NonNegative
    max_shortfall: Annotated[float, Range(0, 1)]
    slot_types: Literal["none", "shapes", "all"]
    share_values: bool
    keep_closed_in_place: bool
    invented_weight: NonNegative
    synonym_chance: Fraction


@dataclass(frozen=True)
class TaggerConfig:
    """A field that is `None` takes the chosen model's default, from tagger/settings.py."""

    encoder: str | None = None
    vectors: str | None = None
    vector_width: Count | None = None
    keep_unseen: bool | None = None
    width: Count | None = None
    layers: Count | None = None
    dropout: Fraction | None = None
    updates: Count | None = None
    min_epochs: NonNegative | None = None
    batch_size: Count | None = None
    learning_rate: NonNegative | None = None
    clip_norm: Annotated[float, Range(1e-6)] | None = None
    dev_checks: Count | None = None


@dataclass(frozen=True)
class EvaluateConfig:
    seeds: Count
    held_out_share: Annotated[float, Range(0.01, 0.9)]


@dataclass(frozen=True)
class LlmConfig:
    """An OpenAI-compatible endpoint. Work directories store none of it."""

    url: str | None = dataclasses.field(default=None, repr=False)
    model: str | None = None
    max_requests: Count = 200
    concurrency: Count = 4
    timeout_seconds: Annotated[float, Range(0.01)] = 300.0
    retries: Annotated[int, Range(0)] = 4
    max_tokens: Count | None = 4096
    temperature: NonNegative | None = None


@dataclass(frozen=True)
class DevicesConfig:
    """A field that is `None` is chosen for the hardware. Work directories store none of these."""

    count: Count | None = None
    data: Count | None = None
    shard_weights: bool | None = None
    folds_together: Count | None = None
    precision: Literal["bfloat16", "float32"] | None = None
    snapshot_seconds: NonNegative = 30.0


@dataclass(frozen=True)
class Config:
    """docs/configuration.md describes every field."""

    pairing: PairingConfig
    model: ModelConfig
    train: TrainConfig
    invent: InventConfig
    generate: GenerateConfig
    tagger: TaggerConfig
    evaluate: EvaluateConfig
    devices: DevicesConfig
    llm: LlmConfig = LlmConfig()

    @classmethod
    def from_dict(cls, sections: Mapping[str, Any]) -> "Config":
        config = _build_section(cls, sections, "config")
        model = config.model
        if model.backbone is None and (model.vocabulary == "subwords" or model.adapter_rank):
            raise InputError(
                "with no config.model.backbone, vocabulary must be words and adapter_rank None"
            )
        return config  # type: ignore[no-any-return]

    def to_dict(self) -> dict[str, dict[str, Any]]:
        return dataclasses.asdict(self)

    def override(self, changes: Mapping[str, Any]) -> "Config":
        """Returns a copy with `changes`, as in `{"train.epochs": 3}`. Strings are parsed."""
        sections = self.to_dict()
        paths = [f"{section}.{name}" for section, fields in sections.items() for name in fields]
        for path, value in changes.items():
            if path not in paths:
                raise _make_unknown_field_error("config", path, paths)
            section, name = path.split(".")
            sections[section][name] = value
        return Config.from_dict(sections)


ConfigLike = Config | str | os.PathLike[str]


def load_config(recipe: ConfigLike = "default", changes: Mapping[str, Any] | None = None) -> Config:
    """Loads and validates a recipe.

    Args:
        recipe: A built-in recipe's name, a Python file that defines `get_config()`, or a `Config`.
        changes: New values by field path, as for `Config.override`.
    """
    if not isinstance(recipe, Config):
        path = list_recipes().get(str(recipe), Path(recipe))
        if not path.is_file():
            names = ", ".join(list_recipes())
            raise InputError(f"no config {str(recipe)!r}; name a Python file or one of {names}")
        try:
            sections = runpy.run_path(str(path))["get_config"]().to_dict()
        except Exception as error:
            cause = f"get_config() must return a ConfigDict: {type(error).__name__}: {error}"
            raise InputError(cause, path) from error
        recipe = Config.from_dict(sections)
    return recipe.override(changes or {})


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")


def list_recipes() -> dict[str, Path]:
    """Returns the file of each built-in recipe, by name."""
    directory = Path(str(resources.files("c2c_jax.configs")))
    return {path.stem: path for path in sorted(directory.glob("[a-z]*.py"))}


def _build_section(annotation: Any, value: Any, path: str) -> Any:
    if not dataclasses.is_dataclass(annotation):
        return _parse_value(annotation, value, path)
    fields = get_type_hints(annotation, include_extras=True)
    if not isinstance(value, Mapping):
        raise InputError(f"{path} must be a section with the fields {', '.join(fields)}")
    if unknown := sorted(value.keys() - fields.keys()):
        raise _make_unknown_field_error(path, unknown[0], list(fields))
    required = {f.name for f in dataclasses.fields(annotation) if f.default is dataclasses.MISSING}
    if missing := sorted(required - value.keys()):
        raise InputError(f"{path}.{missing[0]} is missing; start from a built-in recipe")
    built = {
        name: _build_section(fields[name], item, f"{path}.{name}") for name, item in value.items()
    }
    return annotation(**built)  # type: ignore[operator]


def _parse_value(annotation: Any, value: Any, path: str) -> Any:
    """Parses `str(value)`, so that config files and command-line flags follow the same rules."""
    text = str(value)
    if type(None) in get_args(annotation):
        return (
            None if text.lower() == "none" else _parse_value(get_args(annotation)[0], value, path)
        )
    if annotation is bool:
        return _parse_value(Literal["true", "false"], text.lower(), path) == "true"
    if get_origin(annotation) is Literal and text not in get_args(annotation):
        raise InputError(f"{path} must be {' or '.join(get_args(annotation))}, not {text!r}")
    if get_origin(annotation) is not Annotated:
        return text
    number_type, (minimum, maximum) = get_args(annotation)
    try:
        number = number_type(text)
    except ValueError:
        number = math.nan
    if not minimum <= number <= maximum or number == math.inf:
        noun = "an integer" if number_type is int else "a number"
        bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{path} must be {noun} {bounds}, not {text!r}")
    return number


def _make_unknown_field_error(parent: str, name: str, valid_names: list[str]) -> InputError:
    (closest,) = difflib.get_close_matches(name, valid_names, n=1, cutoff=0)
    return InputError(f"there is no {parent}.{name}; the closest is {parent}.{closest}")
