"""How the risk groups did on pregnancies that the model had not seen."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ivfml.arrays import Floats, Integers
from ivfml.exhibits import SMALL_COUNT, Cell, Exhibit, Table, as_range, few
from ivfml.families.ectopic.follow_up import FOLLOW_UP
from ivfml.families.ectopic.groups import (
    BIOCHEMICAL,
    ECTOPIC,
    LOW_RISK,
    PREGNANCY,
    risk_groups,
    share_in_words,
)
from ivfml.families.ectopic.options import EctopicOptions
from ivfml.families.family import Fitted
from ivfml.models.model import Model
from ivfml.validation.intervals import exact_interval

_LEVELS = [level.capitalize() for level in PREGNANCY.levels]
_RATE = ["Ectopic rate", "Ectopic rate low", "Ectopic rate high"]
_IN_WORDS = ["Rate is at most", "Share of all ectopics"]
_GROUP_COLUMNS = ["Group", "Share", *_LEVELS, *_RATE, *_IN_WORDS]
_GRID_EDGES = (0.1, 0.2, 0.3, 0.4, 0.5)


def exhibits(fitted: Fitted) -> list[Exhibit]:
    predictions = fitted.predictions
    return group_tables(
        predictions.model, predictions.observed, fitted.training.options.of(EctopicOptions), "the validation period"
    )


def with_advice(model: Model, stored: Sequence[Exhibit]) -> list[Exhibit]:
    """The risk groups beside today's advice. A stored report may hold a column of advice that is no longer given."""
    width = len(_GROUP_COLUMNS)
    groups = [
        each.model_copy(update={"columns": each.columns[:width], "rows": [row[:width] for row in each.rows]})
        for each in stored
        if isinstance(each, Table) and each.name == "risk-groups"
    ]
    advice = Table(
        name="follow-up",
        title="The least follow-up in each group",
        note="In any group, a plateau of hCG, a slow rise or fall, or an ectopic chance of 5% gets at least the grey "
        "zone's follow-up.",
        columns=["Group", "Follow-up"],
        rows=[[name, follow_up] for name, follow_up in FOLLOW_UP.items()],
    )
    return [*groups, advice]


def group_tables(probabilities: Floats, observed: Integers, options: EctopicOptions, where: str) -> list[Exhibit]:
    return [
        risk_group_table(risk_groups(probabilities, options), observed, options, where),
        _thresholds(probabilities, observed, options, where),
        _grid(probabilities, observed, where),
    ]


def risk_group_table(groups: Integers, observed: Integers, options: EctopicOptions, where: str) -> Table:
    members = [groups == group for group in range(len(FOLLOW_UP))]
    counts = np.array([np.bincount(observed[among], minlength=len(_LEVELS)) for among in members])
    # A group's ectopic rate gives its size, and so a small count of another outcome. Ranges let the rate be shown.
    ranged = any(map(few, np.delete(counts, ECTOPIC, axis=1).flat))

    def figures(group: int) -> list[Cell]:
        own, among = counts[group].tolist(), members[group]
        shown = [as_range(n) if ranged and level != ECTOPIC else n for level, n in enumerate(own)]
        if few(sum(own) - own[ECTOPIC]):
            return [None, *shown, *[None] * len(_RATE), None, share_in_words(own[ECTOPIC], counts[:, ECTOPIC].sum())]
        return [float(among.mean()), *shown, *_rate(observed, among), *_in_words(observed, among)]

    return Table(
        name="risk-groups",
        title=f"Risk groups in {where}",
        note=(
            f"High risk: an ectopic pregnancy has a chance of {options.high_risk_from:.0%} or more. Likely "
            f"biochemical: that has a chance of {options.biochemical_from:.0%} or more. Of the rest, low risk is an "
            f"ectopic chance under {100 * options.low_risk_below:g}%. Intervals are exact (Clopper-Pearson)."
            + f" Ranges and blanks hide counts under {SMALL_COUNT}."
            * ranged
        ),
        columns=_GROUP_COLUMNS,
        rows=[[name, *figures(group)] for group, name in enumerate(FOLLOW_UP)],
        counts=[_LEVELS[ECTOPIC]],
        # The gate reports the low-risk group too, so the other groups' total is known as well.
        totals=[[group for group in range(len(FOLLOW_UP)) if group != LOW_RISK], list(range(len(FOLLOW_UP)))],
        percents=["Share", *_RATE],
    )


def _thresholds(probabilities: Floats, observed: Integers, options: EctopicOptions, where: str) -> Table:
    ectopic = observed == ECTOPIC
    rows: list[list[Cell]] = []
    for threshold in sorted({0.05, 0.10, options.low_risk_below}):
        low = risk_groups(probabilities, options.model_copy(update={"low_risk_below": threshold})) == LOW_RISK
        label = f"{100 * threshold:g}%" + " (in use)" * (threshold == options.low_risk_below)
        # Any closer, and the group's size less its other outcomes would be the number missed.
        called = f"about {round(20 * low.mean()) / 20:.0%}"
        rows.append([label, called, int(ectopic[low].sum()), *_rate(observed, low), *_in_words(observed, low)])
    return Table(
        name="low-risk-thresholds",
        title=f"What each threshold of low risk misses in {where}",
        note="The ectopic rate is within the low-risk group. Its share of all ectopics is the share missed.",
        columns=["Threshold", "Called low risk", "Ectopics missed", *_RATE, *_IN_WORDS],
        rows=rows,
        counts=["Ectopics missed"],
        totals=[],
        percents=_RATE,
    )


def _grid(probabilities: Floats, observed: Integers, where: str) -> Table:
    band = np.digitize(probabilities[:, ECTOPIC], _GRID_EDGES)
    fading = probabilities[:, BIOCHEMICAL] >= 0.5
    labels = ["Under 10%", *(f"{edge:.0%} to under {edge + 0.1:.0%}" for edge in _GRID_EDGES[:-1]), "50% or more"]
    return Table(
        name="probability-grid",
        title=f"Outcomes by predicted chances in {where}",
        columns=["Chance of biochemical", "Chance of ectopic", *_LEVELS, *_RATE],
        rows=[
            [side, label, *_counts(observed, among), *_rate(observed, among)]
            for side, rows in (("Under 50%", ~fading), ("50% or more", fading))
            for position, label in enumerate(labels)
            for among in [rows & (band == position)]
        ],
        counts=_LEVELS,
        cross_classified=True,
        percents=_RATE,
    )


def _counts(observed: Integers, among: NDArray[np.bool_]) -> list[Cell]:
    return [int(count) for count in np.bincount(observed[among], minlength=len(_LEVELS))]


def _rate(observed: Integers, among: NDArray[np.bool_]) -> list[Cell]:
    happened = observed[among] == ECTOPIC
    if not len(happened):
        return [None, None, None]
    return [float(happened.mean()), *exact_interval(int(happened.sum()), len(happened))]


def _in_words(observed: Integers, among: NDArray[np.bool_]) -> list[Cell]:
    """Table cells for the upper bound of a group's ectopic rate, and for its share of all ectopics.

    A good model misses few, and reports then hide the count and its rates. So that they can still show a bound, it is
    then the same whatever the hidden counts: that of four ectopics, in a group without its small counts.
    """
    counts = np.bincount(observed[among], minlength=len(_LEVELS))
    count, total = int(counts[ECTOPIC]), int((observed == ECTOPIC).sum())
    if count >= SMALL_COUNT:
        return [f"{exact_interval(count, int(counts.sum()))[1]:.1%}", share_in_words(count, total)]
    most = SMALL_COUNT - 1 if count else 0
    size = int(counts[counts >= SMALL_COUNT].sum()) // 10 * 10 + most
    high = exact_interval(most, size)[1] if size else 1.0
    return [f"≤ {math.ceil(1000 * high) / 1000:.1%}", share_in_words(count, total)]
