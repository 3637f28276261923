"""The generator's initial parameters."""

import jax
import numpy as np
from jaxtyping import Float

from c2c_jax.augmentation.slot_values.pools import split_slot_name
from c2c_jax.augmentation.templates.spec import GeneratorSpec
from c2c_jax.models.params import FlatParams
from c2c_jax.models.pretrained import PretrainedModel
from c2c_jax.models.vocabulary import SubwordVocabulary, WordVocabulary

HostParams = dict[str, np.ndarray]
Table = Float[np.ndarray, "vocabulary width"]

_EXAMPLE_VALUES = 32
_CUE_STRENGTH = 2
# The noise on new token embeddings, relative to the standard deviation of the pretrained ones.
_NOISE_SCALE = 0.7


def load_frozen_params(spec: GeneratorSpec, pretrained: PretrainedModel | None) -> HostParams:
    """Returns the parameters of `pretrained` that `spec` freezes."""
    return _load_backbone_params(spec, pretrained, frozen=True)


def init_trainable_params(spec: GeneratorSpec, pretrained: PretrainedModel | None) -> HostParams:
    """Returns the trainable parameters of `spec`: those of `pretrained`, and else random ones."""
    loaded = _load_backbone_params(spec, pretrained, frozen=False)
    if pretrained and spec.config.model.slot_cues:
        # A cue starts as its slot's centered embedding, which biases the model towards that slot.
        layout = spec.vocabulary.layout
        slots = loaded["backbone/tokens"][layout.first_slot : layout.end + 1]
        loaded["cues"] = _CUE_STRENGTH * (slots - slots.mean(axis=0))
    # The jit cache keeps `init_missing` alive, so it must not refer to the loaded arrays.
    loaded_paths = set(loaded)

    def init_missing(key: jax.Array) -> FlatParams:
        params = spec.init_params(key)  # XLA removes those that are not returned.
        return {p: w for p, w in params.items() if p not in loaded_paths and not spec.is_frozen(p)}

    initialized: HostParams = jax.device_get(jax.jit(init_missing)(jax.random.key(spec.seed)))
    return loaded | initialized


def _load_backbone_params(
    spec: GeneratorSpec, pretrained: PretrainedModel | None, frozen: bool
) -> HostParams:
    if pretrained is None:
        return {}
    weights = pretrained.load_params(lambda path: spec.is_frozen(f"backbone/{path}") == frozen)
    if "positions" in weights:
        weights["positions"] = weights["positions"][: spec.architecture.positions]
    for name in weights.keys() & {"tokens", "head"}:
        weights[name] = _build_token_table(
            weights[name], SubwordVocabulary(pretrained.load_tokenizer()), spec
        )
    return {f"backbone/{path}": array for path, array in weights.items()}


def _build_token_table(table: Table, subwords: SubwordVocabulary, spec: GeneratorSpec) -> Table:
    """Initializes each new token from the pretrained embeddings of related text."""
    vocabulary, layout = spec.vocabulary, spec.vocabulary.layout

    def embed(text: str) -> Float[np.ndarray, " width"]:
        ids = subwords.encode(text)
        return (table[ids] if ids else table).mean(axis=0)

    def embed_slot(slot: str) -> Float[np.ndarray, " width"]:
        examples = np.stack([embed(" ".join(value)) for value in values[slot][:_EXAMPLE_VALUES]])
        return (embed(split_slot_name(slot)) + examples.mean(axis=0)) / 2

    values = spec.statistics.values_by_slot
    # The end, start, separator and rank tokens all occur at sentence boundaries.
    period = table[subwords.tokenizer.encode(".", add_special_tokens=False).ids].mean(axis=0)
    added = np.stack([*map(embed_slot, vocabulary.slots), *[period] * (layout.size - layout.end)])
    # Noise distinguishes the ranks, and slots such as from-city and to-city.
    noise = np.random.default_rng(spec.seed).standard_normal(added.shape, np.float32)
    noise[layout.slots : layout.first_rank - layout.first_slot] = 0
    added += _NOISE_SCALE * table[::16].std(axis=0) * noise
    added = np.pad(added, [(0, spec.architecture.vocabulary_size - layout.size), (0, 0)])
    if isinstance(vocabulary.text, WordVocabulary):
        return np.vstack([*map(embed, vocabulary.text.words), added])
    return np.vstack([table[: layout.first_slot], added])
