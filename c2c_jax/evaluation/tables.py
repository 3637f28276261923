"""The tables that the terminal and the HTML report share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tabulate import tabulate

from c2c_jax.evaluation.arms import BASELINE, C2C, COMPARISONS, Arm, Gains

Arms = Mapping[str, Arm]


@dataclass(frozen=True)
class Change:
    """A cell with a difference in points, which the HTML report also draws as a bar."""

    points: float

    def __str__(self) -> str:
        return f"{self.points:+.1f}"


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str | Change]]
    caption: str = ""
    """For the HTML report."""
    label_column_count: int = 1
    """The leading columns, which are left-aligned."""

    def format_text(self, max_row_count: int) -> str:
        rows = [list(map(str, row)) for row in self.rows[:max_row_count]]
        title = self.title + (f" ({len(rows)} of {len(self.rows)})" * (len(rows) < len(self.rows)))
        alignment = ["left"] * self.label_column_count
        alignment += ["right"] * (len(self.headers) - len(alignment))
        return f"{title}\n{tabulate(rows, self.headers, colalign=alignment, disable_numparse=True)}"


def build_score_table(arms: Arms, original_count: int) -> Table:
    rows: dict[str, list[str]] = defaultdict(list)
    for arm in arms.values():
        rows["utterances"].append(f"{original_count + len(arm.new):,}")
        if spans := arm.overall:
            rows["slot precision"].append(f"{spans.precision:.1f}")
            rows["slot recall"].append(f"{spans.recall:.1f}")
            rows["slot F1"].append(f"{spans.f1:.1f}")
            rows["sd over seeds"].append(f"{spans.f1_spread:.1f}")
        if intents := arm.intent_summary:
            low, high = intents.intent_accuracy_interval
            rows["intent accuracy"].append(f"{intents.intent_accuracy:.1f}")
            rows["95% interval"].append(f"{low:.1f} to {high:.1f}")
    return Table("Scores", ["measure", *arms], [[name, *cells] for name, cells in rows.items()])


def build_gain_table(slot_gains: Gains, intent_gains: Gains) -> Table:
    named_gains = (("slot F1", slot_gains), ("intent accuracy", intent_gains))
    columns = {name: gains for name, gains in named_gains if gains}
    rows = [
        [" over ".join(pair), *(str(gains[pair]) for gains in columns.values())]
        for pair in COMPARISONS
    ]
    return Table("Gains, with 95% intervals", ["comparison", *columns], rows)


def build_detail_tables(arms: Arms) -> list[Table]:
    """Returns the tables by slot, by intent, of confusions and of diversity that have rows."""
    builders = (
        _build_slot_table,
        _build_intent_table,
        _build_confusion_table,
        _build_diversity_table,
    )
    return [table for build in builders if (table := build(arms)).rows]


def _build_slot_table(arms: Arms) -> Table:
    rows = [
        _build_score_row(slot, spans, {name: arm.slots[slot].f1 for name, arm in arms.items()})
        for slot in sorted(arms[C2C].slots, key=lambda slot: -arms[C2C].slots[slot].spans)
        if (spans := arms[C2C].slots[slot].spans)
    ]
    caption = "Most frequent first. The F1 of a slot with few spans varies widely by chance."
    return Table("F1 by slot", ["slot", "spans", *arms, "c2c gain"], rows, caption)


def _build_intent_table(arms: Arms) -> Table:
    scores = {name: arm.intent_summary.intents for name, arm in arms.items() if arm.intent_summary}
    # Sorting by one arm would bias that arm's gain in the first rows.
    intents = sorted(scores.get(C2C, {}), key=lambda i: sum(s[i].accuracy for s in scores.values()))
    rows = [
        _build_score_row(i, scores[C2C][i].utterances, {a: scores[a][i].accuracy for a in arms})
        for i in intents
    ]
    caption = "Accuracy, lowest mean over the arms first. Label more utterances for these intents."
    return Table("Weakest intents", ["intent", "tested", *arms, "c2c gain"], rows, caption)


def _build_score_row(label: str, count: int, scores: Mapping[str, float]) -> list[str | Change]:
    cells = (f"{score:.1f}" for score in scores.values())
    return [label, f"{count:,}", *cells, Change(scores[C2C] - scores[BASELINE])]


def _build_confusion_table(arms: Arms) -> Table:
    counts = {
        name: {(c.expected, c.predicted): c.count for c in arm.intent_summary.intent_confusions}
        for name, arm in arms.items()
        if arm.intent_summary
    }
    rows = [
        [*pair, *(f"{counts[name].get(pair, 0):.1f}" for name in arms)]
        for pair in counts.get(C2C, {})
    ]
    caption = "Misclassified test utterances, as a mean over seeds."
    return Table("Commonest confusions", ["expected", "predicted", *arms], rows, caption, 2)


def _build_diversity_table(arms: Arms) -> Table:
    rows = [
        [name, *(f"{figure:.2f}" for figure in arm.diversity)]
        for name, arm in arms.items()
        if arm.diversity
    ]
    headers = ["arm", "inter ratio", "intra ratio", "inter distance", "intra distance"]
    caption = (
        "Of the new utterances' templates: the share that the training set lacks, the share that "
        "is distinct, and the token edits to the nearest original and to the nearest other one."
    )
    return Table("Diversity", headers, rows, caption)
