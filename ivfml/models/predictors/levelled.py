"""The clinic's level, and how it moves the chances of a birth."""

from datetime import date
from typing import Literal

import numpy as np

from ivfml.arrays import Floats, Mask
from ivfml.data.cycles import Cycles, Rows
from ivfml.frozen import Frozen
from ivfml.models.predictors.features import numbers
from ivfml.models.predictors.predictor import AnyPredictor, ArrayPredictor, Predictor

OLDER = 38.0
_FAILURES_OF_EMBRYOS = 0.55
"""The share of failures that better embryos could turn into births. At a birth rate of a third it leaves 70% of
uteruses receptive, the transfer paper's figure. Stored models depend on it, so it never changes."""


class Level(Frozen):
    """Where the clinic stands, against the cycles that a predictor learnt from."""

    shift: float
    """The log-odds of embryo viability now, less that in those cycles."""
    thawed: float = 0.0
    older: float = 0.0
    """Further shifts, for thawed embryos and for eggs of `OLDER` and over."""
    shift_sd: float = 0.0
    """How uncertain the clinic's level is, on the same scale."""
    outcomes_until: date
    """The latest transfer whose outcome went into it."""

    def shifts_for(self, rows: Cycles) -> Floats | float:
        return groups_of(rows) @ [self.shift, self.thawed, self.older] if self.thawed or self.older else self.shift

    def on(self, predictor: Predictor) -> Predictor:
        return _Levelled(base=predictor, level=self)


class _Levelled(ArrayPredictor):
    """Never stored: a model keeps its predictor and its level apart."""

    kind: Literal["levelled"] = "levelled"
    base: AnyPredictor
    level: Level

    @property
    def columns(self) -> frozenset[str]:
        return self.base.columns

    def chances(self, rows: Cycles) -> Floats:
        return shifted(self.base.chances(rows), self.level.shifts_for(rows), numbers(rows, "embryos_transferred"))


def groups_of(rows: Cycles) -> Floats:
    """(rows, 3): a 1, and whether her embryos are thawed and her eggs older."""
    return np.column_stack([np.ones(len(rows)), rows.equals("cycle_type", "frozen"), rows["oocyte_age"] >= OLDER])


def members(rows: Rows) -> dict[str, Mask]:
    """Of each group to which a change may belong."""
    _, thawed, older = groups_of(Cycles.of(rows)).T == 1
    return {"fresh": ~thawed, "thawed": thawed, "younger": ~older, "older": older}


def shifted(probabilities: Floats, shift: Floats | float, embryos: Floats) -> Floats:
    """The chances of 0, 1, 2... babies after `shift` is added to the log-odds that each embryo is viable.

    Given a receptive uterus, that multiplies the chance that k embryos implant by exp(k shift), whatever their
    viabilities. Identical twins count as one embryo. Births and twins therefore move together.
    """
    failure, born = probabilities[:, 0], probabilities.T[1:]
    implanted = np.fmin(np.arange(1, 1 + len(born))[:, None], np.fmax(embryos, 1))
    weights = born * np.exp(implanted * shift)
    weights *= _rescaling(failure, weights.sum(axis=0))
    return np.concatenate([np.maximum(1 - weights.sum(axis=0, keepdims=True), 0), weights]).T


def shifted_chance(chance: Floats, shift: Floats | float) -> Floats:
    """`shifted`, for the chance of any birth. The arguments broadcast."""
    weight: Floats = chance * np.exp(shift)
    return weight * _rescaling(1 - chance, weight)


def shift_between(chance: Floats, moved: Floats) -> Floats:
    """The inverse of `shifted_chance`."""
    failure = 1 - chance
    room = np.maximum(1 - (1 - _FAILURES_OF_EMBRYOS) * failure - moved, 0.01)
    return np.asarray(np.log(moved * _FAILURES_OF_EMBRYOS * failure / (room * chance)))


def _rescaling(failure: Floats, births: Floats) -> Floats:
    """The factor with which the reweighted births, and the embryos' failures, again fill the receptive share."""
    return (1 - (1 - _FAILURES_OF_EMBRYOS) * failure) / (_FAILURES_OF_EMBRYOS * failure + births)
