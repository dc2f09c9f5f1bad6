"""Gives the numbers of stored models of the `staged` candidate of format 2. Nothing fits one any more."""

from typing import Literal

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles, Rows
from ivfml.data.linkage import LAST_YIELD
from ivfml.frozen import Frozen
from ivfml.models.predictors.counts import RESERVE, CountRegression
from ivfml.models.predictors.encoding import Variable, columns_read, linear_scores
from ivfml.models.predictors.features import numbers
from ivfml.models.predictors.predictor import AnyPredictor, ArrayPredictor
from ivfml.stats.chances import expit

MOST_TRANSFERS, MOST_EMBRYOS = 6, 15
AGEING = ("age", "oocyte_age", "partner_age", "infertility_years")
_COUNTS = frozenset(["embryos_transferred", "embryos_frozen"])


class Step(Frozen):
    """A log-odds at each turn: the patient's terms, and then those of `turn_terms`."""

    variables: tuple[Variable, ...]
    coefficients: list[float]
    by_turn: list[float]

    def scores(self, rows: Rows) -> Floats:
        return linear_scores(self.variables, np.array(self.coefficients), rows)[:, None]

    def at_turn(self, turn: int, embryos: Floats, spare: Floats) -> Floats:
        terms = turn_terms(np.array(turn), embryos, spare)
        return np.asarray(sum(weight * term for weight, term in zip(self.by_turn, terms, strict=True)))


class Staged(ArrayPredictor):
    """P(birth) = Σ over numbers of embryos and turns of P(that number) P(she reaches the turn) P(a birth at it)."""

    kind: Literal["staged"] = "staged"
    embryos: CountRegression | None
    """None where the row itself gives the embryos transferred and frozen."""
    typical_frozen: float = 0.0
    transfer: Step
    """That the turn's transfer takes place, if the earlier ones failed and an embryo may be left."""
    birth: Step
    fresh: Step | None = None
    """Added to `birth` at a fresh transfer that the row describes."""

    @property
    def columns(self) -> frozenset[str]:
        steps = (step.variables for step in (self.transfer, self.birth, self.fresh) if step)
        read = columns_read(each for variables in steps for each in variables)
        if self.embryos is None:
            return read | _COUNTS
        return read | {"oocyte_age" if name == "age" else name for name in self.embryos.columns}

    def chances(self, rows: Cycles) -> Floats:
        if self.embryos:
            shares = self.embryos.chances(of_the_eggs(rows))
            embryos, fresh = np.arange(shares.shape[1], dtype=float)[None], np.zeros((1, 1))
        else:
            shares, fresh = np.ones((len(rows), 1)), numbers(rows, "embryos_transferred")[:, None]
            embryos = fresh + np.nan_to_num(numbers(rows, "embryos_frozen"), nan=self.typical_frozen)[:, None]
        goes_ahead, succeeds = self.transfer.scores(rows), self.birth.scores(rows)
        chance, reaches = np.zeros(len(rows)), shares
        for turn in range(MOST_TRANSFERS):
            spare, done = spare_embryos(np.array(turn), embryos, fresh), (fresh > 0) & (turn == 0)
            reaches = reaches * np.where(done, 1, expit(goes_ahead + self.transfer.at_turn(turn, embryos, spare)))
            reaches *= spare > 0
            described = done * self.fresh.scores(rows) if self.fresh and turn == 0 else 0
            born = reaches * expit(succeeds + described + self.birth.at_turn(turn, embryos, spare))
            chance += born.sum(axis=1)
            reaches -= born
        return np.column_stack([1 - chance, chance])


class NextRetrieval(ArrayPredictor):
    """From a row that describes a retrieval, `base` for the same patient's next one."""

    kind: Literal["next_retrieval"] = "next_retrieval"
    base: AnyPredictor
    years: float
    """The usual wait."""

    @property
    def columns(self) -> frozenset[str]:
        read = self.base.columns
        last = [*["oocytes"] * ("previous_oocytes" in read), *(_COUNTS if "previous_embryos" in read else ())]
        return read.difference(LAST_YIELD).union(last)

    def chances(self, rows: Cycles) -> Floats:
        following = rows.assign(
            **{name: rows[name] + self.years for name in AGEING},
            previous_retrievals=rows["previous_retrievals"] + 1,
            previous_oocytes=rows["oocytes"],
            previous_embryos=rows["embryos_transferred"] + rows["embryos_frozen"],
        )
        return self.base.chances(following)


def of_the_eggs(rows: Cycles) -> Cycles:
    """The rows with the age of the woman whose eggs they are, and without a recipient's own ovarian reserve."""
    donor = rows["donor_eggs"] == 1
    return rows.assign(age=rows["oocyte_age"], **{name: np.where(donor, np.nan, rows[name]) for name in RESERVE})


def spare_embryos(turn: Floats, embryos: Floats, fresh: Floats) -> Floats:
    """The most that can be left before a turn. `fresh` is the number in the fresh transfer, or 0 if not known."""
    return np.asarray(embryos - turn - (turn > 0) * np.maximum(fresh - 1, 0))


def turn_terms(turn: Floats, embryos: Floats, spare: Floats) -> list[Floats]:
    """Transfers are numbered from 0. The arguments broadcast, and so do the terms."""
    later, last_few = 1.0 * (turn > 0), [1.0 * (spare == left) for left in (1, 2, 3)]
    cohort = np.log(np.clip(embryos, 1, MOST_EMBRYOS))
    return [later, np.log1p(turn), cohort, later * cohort, last_few[0], *(later * each for each in last_few)]
