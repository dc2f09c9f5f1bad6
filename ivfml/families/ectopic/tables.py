"""How the risk groups did on pregnancies that the model had not seen."""

import math

import numpy as np
from numpy.typing import NDArray

from ivfml.arrays import Floats, Integers
from ivfml.exhibits import Cell, Exhibit, Table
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
from ivfml.public import LEAST_SHOWN, in_fives, share, too_few
from ivfml.validation.intervals import exact_interval

_LEVELS = [level.capitalize() for level in PREGNANCY.levels]
_RATE = ["Ectopic rate", "Ectopic rate low", "Ectopic rate high"]
_IN_WORDS = ["Rate is at most", "Share of all ectopics"]
_GRID_EDGES = (0.1, 0.2, 0.3, 0.4, 0.5)


def exhibits(fitted: Fitted) -> list[Exhibit]:
    predictions = fitted.predictions
    return group_tables(
        predictions.model, predictions.observed, fitted.training.options.of(EctopicOptions), "the validation period"
    )


def group_tables(probabilities: Floats, observed: Integers, options: EctopicOptions, where: str) -> list[Exhibit]:
    return [
        risk_group_table(risk_groups(probabilities, options), observed, options, where),
        _thresholds(probabilities, observed, options, where),
        _grid(probabilities, observed, where),
    ]


def risk_group_table(groups: Integers, observed: Integers, options: EctopicOptions, where: str) -> Table:
    members = [groups == group for group in range(len(FOLLOW_UP))]

    def figures(group: int) -> list[Cell]:
        among = members[group]
        return [float(among.mean()), *_counts(observed, among), *_rate(observed, among), *_in_words(observed, among)]

    return Table(
        name="risk-groups",
        title=f"Risk groups in {where}",
        note=(
            f"High risk: an ectopic pregnancy has a chance of {options.high_risk_from:.0%} or more. Likely "
            f"biochemical: that has a chance of {options.biochemical_from:.0%} or more. Of the rest, low risk is an "
            f"ectopic chance under {100 * options.low_risk_below:g}%. Intervals are exact (Clopper-Pearson)."
        ),
        columns=["Group", "Share", *_LEVELS, *_RATE, *_IN_WORDS],
        rows=[[name, *figures(group)] for group, name in enumerate(FOLLOW_UP)],
        counts=_LEVELS,
        percents=["Share", *_RATE],
    )


def _thresholds(probabilities: Floats, observed: Integers, options: EctopicOptions, where: str) -> Table:
    ectopic = observed == ECTOPIC
    rows: list[list[Cell]] = []
    for threshold in sorted({0.05, 0.10, options.low_risk_below}):
        low = risk_groups(probabilities, options.model_copy(update={"low_risk_below": threshold})) == LOW_RISK
        label = f"{100 * threshold:g}%" + " (in use)" * (threshold == options.low_risk_below)
        sizes = int(low.sum()), int(ectopic[low].sum())
        rows.append(
            [label, f"{share(low.mean(), len(low)):.0%}", *sizes, *_rate(observed, low), *_in_words(observed, low)]
        )
    return Table(
        name="low-risk-thresholds",
        title=f"What each threshold of low risk misses in {where}",
        note="The ectopic rate is within the low-risk group. Its share of all ectopics is the share missed.",
        columns=["Threshold", "Called low risk", "Pregnancies", "Ectopics missed", *_RATE, *_IN_WORDS],
        rows=rows,
        counts=["Pregnancies", "Ectopics missed"],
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

    A good model misses few, and reports then hide the count and its rates. The bound can always be shown: it is that
    of the most ectopics, in the smallest group, that the rounded counts allow.
    """
    count, total = int((observed[among] == ECTOPIC).sum()), int((observed == ECTOPIC).sum())
    most, size = LEAST_SHOWN - 1 if too_few(count) else in_fives(count) + 2, in_fives(among.sum()) - 2
    high = exact_interval(most, size)[1] if size > most else 1.0
    return [f"≤ {math.ceil(1000 * high) / 1000:.1%}", share_in_words(count, total)]
