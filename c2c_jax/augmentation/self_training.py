"""Adds pseudo-labelled texts to the pipeline, as candidates and as a source of values."""

from collections.abc import Iterable
from dataclasses import replace

from c2c_jax.augmentation.external import group_by_template
from c2c_jax.augmentation.models import Models
from c2c_jax.augmentation.pseudo_labels import UnlabeledText, generate_pseudo_labels
from c2c_jax.augmentation.slot_values.sources import ValueSources
from c2c_jax.augmentation.stages import Sources, TemplateOrigin, ValueOrigin
from c2c_jax.augmentation.synthesis import Synthesizer

# The total weight of the pseudo-labelled candidates, relative to that of all the others.
_MAX_WEIGHT_RATIO = 1.0


def add_pseudo_labels(
    unlabelled: Iterable[UnlabeledText],
    sources: Sources,
    values: ValueSources,
    synthesizer: Synthesizer,
    models: Models,
) -> tuple[Sources, str]:
    """Returns `sources` extended from `unlabelled`, and a summary of what was left out."""
    # The taggers need every intent in its true proportion, whatever output was requested.
    selection, _ = replace(synthesizer, count=None, intents=None, balance=False).run(*sources)
    result = generate_pseudo_labels(
        models.corpus,
        selection.utterances,
        unlabelled,
        models.config,
        seed=synthesizer.seed,
        progress=models.progress,
    )
    other_weight = sum(candidate.weight for candidate in sources.candidates)
    weight = min(_MAX_WEIGHT_RATIO * other_weight / max(len(result.utterances), 1), 1)
    candidates = (
        replace(candidate, weight=weight * len(candidate.examples))
        for candidate in group_by_template(result.utterances, TemplateOrigin.UNLABELLED)
    )
    # Refilling repeats a wrong value many times, so every other source takes precedence.
    mentioned = values.assign_mentioned(result.utterances, ValueOrigin.UNLABELLED)
    extended = Sources([*sources.value_lists, mentioned], [*sources.candidates, *candidates])
    return extended, str(result)
