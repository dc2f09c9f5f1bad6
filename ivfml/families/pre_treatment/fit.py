"""The chance of a birth at each retrieval."""

from collections.abc import Iterable

import numpy as np

from ivfml.families.family import Training, Tuned
from ivfml.families.regression import tune_linear
from ivfml.models.predictors.encoding import ENOUGH_TO_LEARN, Variable, variable, variables
from ivfml.models.predictors.features import available, everything

ATTEMPT = "previous_retrievals"
RETRIEVALS = 3
_RESERVE = ("amh", "afc", "fsh")
# Age and attempt have large, certain effects, which a strong ridge would flatten.
_RIDGES = (30.0, 8.0, 2.0)


def _terms(training: Training, others: Iterable[str]) -> tuple[Variable, ...]:
    rows = training.rows
    bends = int(np.searchsorted([300, 1_500, 10_000], len(rows)))
    prefix = "own_" if "donor_eggs" in training.inputs else ""
    shaped = (
        variable(rows, "oocyte_age", bends=bends + 1),
        variable(rows, ATTEMPT, edges=range(1, RETRIEVALS)),
        *(variable(rows, prefix + name, log=True, bends=bends // 2) for name in available(_RESERVE, training.inputs)),
    )
    rest = [name for name in others if name not in ("oocyte_age", ATTEMPT, *_RESERVE)]
    # A patient's own age differs from her eggs' only with a donor.
    if "age" in rest and (rows["donor_eggs"] == 1).sum() < ENOUGH_TO_LEARN:
        rest.remove("age")
    return (*(each for each in shaped if each), *variables(rows, rest, bends=bends // 2))


def fit_core(training: Training) -> Tuned:
    return tune_linear(training, _terms(training, available(["donor_eggs", "any_birth"], training.inputs)), _RIDGES)


def fit_everything(training: Training) -> Tuned:
    return tune_linear(training, _terms(training, everything(training.inputs)), (100.0, *_RIDGES))
