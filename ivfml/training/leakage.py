"""Stops a run when one input all but gives the outcome away."""

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.outcome import BIRTH
from ivfml.data.schema import Column
from ivfml.errors import FitError
from ivfml.families.family import Training
from ivfml.models.predictors.encoding import common_codes
from ivfml.validation.discrimination import concordance
from ivfml.validation.intervals import clusters

_BINS = 10
_BY_CHANCE = 0.001


def refuse_leakage(training: Training) -> None:
    """Nothing known before the pregnancy test nearly decides a birth. A blank can leak as well as a value.

    Other outcomes have strong honest predictors, as AMH is of a poor response, so their limit lies nearer to 1. With
    few events any input can reach the limit, so its AUC must also surely lie within twice the limit's distance of 1.
    """
    event = training.outcome.events[0]
    happened = event.happened(training.levels)
    margin = (1 - training.options.leakage_auc) / (1 if event.name == BIRTH.events[0].name else 3)
    for name, column in training.inputs.items():
        groups = np.where(training.cycles.blank(name), 0, 1 + _groups(training.cycles, column)).astype(int)
        rates = np.bincount(groups, happened) / np.maximum(np.bincount(groups), 1)
        found = concordance(happened, rates[groups])
        if not found or found.value < 1 - margin:
            continue
        if found.estimate(clusters(training.patients)).bounds(_BY_CHANCE)[0] > 1 - 2 * margin:
            raise FitError(
                f"The column {name} alone predicts the outcome with AUC {found.value:.2f}, so it is probably "
                f"filled in after the outcome is known. It is declared as known at '{column.moment}': correct that, "
                "or its mapping."
            )


def _groups(rows: Cycles, column: Column) -> Floats:
    """Tenths of a number, or the common categories and then the rest."""
    if not column.numeric:
        common = common_codes(rows, column.name)
        return rows.coded(column.name, lambda code: common.index(code) if code in common else len(common))
    known = np.sort(rows[column.name][~rows.blank(column.name)])
    edges = np.unique(np.quantile(known, np.linspace(0, 1, _BINS + 1))) if len(known) else known
    return np.asarray(np.searchsorted(edges, rows[column.name]), float)
