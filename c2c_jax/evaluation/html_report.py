"""An evaluation as one self-contained HTML page."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib import resources
from itertools import zip_longest
from typing import NamedTuple

import jinja2

from c2c_jax.augmentation.templates.clustering import compute_edit_distances
from c2c_jax.data.templates import Template, delexicalize
from c2c_jax.data.utterance import Utterance, collect_slots
from c2c_jax.evaluation.arms import C2C
from c2c_jax.evaluation.results import Evaluation
from c2c_jax.evaluation.tables import Change, build_detail_tables
from c2c_jax.evaluation.verdict import choose_headline

_MAX_SCORED_COUNT = 200
_MAX_CLUSTER_COUNT, _MAX_CLUSTER_SIZE = 24, 6
_MAX_CLUSTERED_UTTERANCE_COUNT = 3000
_GOLDEN_ANGLE_DEGREES = 137.5


class _Plot(NamedTuple):
    title: str
    scores_by_arm: Mapping[str, Sequence[float]]
    ticks: range


class _Cluster(NamedTuple):
    sources: list[Utterance]
    outputs: list[Utterance]


def render_page(evaluation: Evaluation) -> str:
    """Returns the HTML report of `evaluation`. The page loads no other resource."""
    new, training = evaluation.arms[C2C].new, evaluation.training
    slots = collect_slots([*training, *new])
    source = (resources.files("c2c_jax.evaluation") / "page.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.tests["change"] = lambda cell: isinstance(cell, Change)
    return environment.from_string(source).render(
        evaluation=evaluation,
        headline=choose_headline(evaluation.metrics),
        plots=_build_plots(evaluation),
        detail_tables=build_detail_tables(evaluation.arms),
        hues={slot: round(i * _GOLDEN_ANGLE_DEGREES) % 360 for i, slot in enumerate(slots)},
        lowest_scored=_sort_by_score(new)[:_MAX_SCORED_COUNT],
        clusters=_group_by_source(new[:_MAX_CLUSTERED_UTTERANCE_COUNT], training),
    )


def _build_plots(evaluation: Evaluation) -> list[_Plot]:
    scores: dict[str, dict[str, Sequence[float]]] = defaultdict(dict)
    for name, arm in evaluation.arms.items():
        if arm.overall:
            scores["Slot F1"][name] = arm.overall.f1_by_seed
        if arm.intent_summary:
            scores["Intent accuracy"][name] = arm.intent_summary.intent_accuracy_by_seed
    return [
        _Plot(title, by_arm, _choose_ticks([score for run in by_arm.values() for score in run]))
        for title, by_arm in scores.items()
    ]


def _choose_ticks(scores: Sequence[float]) -> range:
    step = next(step for step in (1, 2, 5, 10, 20) if max(scores) - min(scores) <= 5 * step)
    first, last = math.ceil(min(scores) / step) - 1, math.floor(max(scores) / step) + 1
    return range(max(first * step, 0), min(last * step, 100) + 1, step)


def _sort_by_score(new: Sequence[Utterance]) -> list[tuple[float, Utterance]]:
    """Returns the utterances that have an `origin.score`, lowest first."""
    scored = []
    for utterance in new:
        match utterance.extra:
            case {"origin": {"score": int(score) | float(score)}}:
                scored.append((score, utterance))
    return sorted(scored, key=lambda pair: pair[0])


def _group_by_source(new: Sequence[Utterance], training: Sequence[Utterance]) -> list[_Cluster]:
    """Returns each intent's largest clusters, round-robin, with one output per template."""
    templates = list(map(delexicalize, new))
    distances = compute_edit_distances(templates, list(map(delexicalize, training)))
    outputs: dict[tuple[int, ...], dict[Template, Utterance]] = defaultdict(dict)
    for utterance, template, row in zip(new, templates, distances, strict=True):
        indices = _get_source_indices(utterance, training) or (int(row.argmin()),)
        outputs[indices].setdefault(template, utterance)
    by_intent = defaultdict(list)
    for indices in sorted(outputs, key=lambda key: (len(key) == 1, -len(outputs[key]))):
        shown = list(outputs[indices].values())[:_MAX_CLUSTER_SIZE]
        by_intent[shown[0].intent].append(_Cluster([training[i] for i in indices], shown))
    clusters = [cluster for row in zip_longest(*by_intent.values()) for cluster in row if cluster]
    return clusters[:_MAX_CLUSTER_COUNT]


def _get_source_indices(utterance: Utterance, training: Sequence[Utterance]) -> tuple[int, ...]:
    """Returns `origin.sources`; empty if it is absent or indexes another training set."""
    match utterance.extra:
        case {"origin": {"sources": [*indices]}} if all(
            isinstance(index, int)
            and 0 <= index < len(training)
            and training[index].intent == utterance.intent
            for index in indices
        ):
            return tuple(indices)
    return ()
