"""Averages any predictor over the values that a blank might have. The journey does this for itself.

Inputs are taken to be jointly normal in their ranks. A row with blanks is scored at a few fixed draws, given the rest.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np

from ivfml.arrays import Floats, Mask
from ivfml.data import grades
from ivfml.data.cycles import Cycles
from ivfml.data.linkage import HISTORY, LAST_YIELD
from ivfml.data.outcome import Event
from ivfml.data.read.cells import Array, Coded
from ivfml.data.schema import DETAIL, Column, Kind, Moment
from ivfml.frozen import Frozen
from ivfml.models.predictors.encoding import ENOUGH_TO_LEARN, applicable, common_codes
from ivfml.models.predictors.predictor import AnyPredictor, ArrayPredictor, Predictor

DEFINING = ("cycle_type", "embryos_transferred", "donor_eggs", "carrier", "frozen_eggs", "pgt")
"""These say what kind of treatment it is. A kind that training did not see is refused; other novelty is flagged."""
_NOTHING_TO_TELL = (*DEFINING, *LAST_YIELD, *DETAIL, "previous_cycles")
_DRAWS, _QUANTILES = 8, 20
_SELDOM, _SHRINKAGE = 0.1, 50


def _scores(count: int) -> Floats:
    return np.array([NormalDist().inv_cdf((at + 0.5) / count) for at in range(count)])


_AT, _DRAWN = _scores(_QUANTILES), _scores(_DRAWS) / _scores(_DRAWS).std()


def is_not_told(column: Column) -> bool:
    """Whether a blank here means "not told". Elsewhere it means "none", "as usual" or "there was no such thing"."""
    return column.name not in _NOTHING_TO_TELL and column.moment is not Moment.EARLY_PREGNANCY


class Usual(Frozen):
    """The values that one input takes."""

    column: str
    quantiles: list[float]
    codes: tuple[str, ...] = ()
    """Of a category, whose quantiles are positions among these."""
    cycle_types: tuple[str, ...] = ()
    """Those in which the clinic records it. In any other, a blank is the rule and stays."""

    def ranks(self, rows: Cycles) -> Floats:
        """As normal scores."""
        values, at = np.unique(self.quantiles, return_inverse=True)
        return np.interp(self.values(rows), values, np.bincount(at, _AT) / np.bincount(at)) + 0 * self.values(rows)

    def values(self, rows: Cycles) -> Floats:
        return _numbers(rows, self.column, self.codes)

    def wanted(self, rows: Cycles) -> Mask:
        recorded = np.any(
            [np.zeros(len(rows), bool), *(rows.equals("cycle_type", each) for each in self.cycle_types)], 0
        )
        return np.asarray(
            rows.blank(self.column) & applicable(rows, self.column) & (recorded | rows.blank("cycle_type"))
        )

    def filled(self, rows: Cycles, blank: Mask, ranks: Floats) -> Array:
        values = np.array(self.quantiles)[np.searchsorted((_AT[1:] + _AT[:-1]) / 2, ranks)]
        if not self.codes:
            return np.where(blank, values, rows[self.column])
        given = Coded.of(rows.where(~blank, self.column, None))
        positions = np.where(blank, len(given.texts) + values.astype(int), given.positions)
        return Coded(positions, [*given.texts, *self.codes]).arrow()


class Blanks(Frozen):
    inputs: tuple[Usual, ...]
    correlation: list[list[float]]

    def over(self, predictor: Predictor) -> Predictor:
        return _Averaged(base=predictor, blanks=self)

    def drawn(self, rows: Cycles, read: frozenset[str]) -> tuple[Mask, Cycles]:
        """The rows that have a blank among the columns `read`, and those rows filled in, once for each draw."""
        used = [at for at, each in enumerate(self.inputs) if each.column in read]
        inputs = [self.inputs[at] for at in used]
        wanted = np.array([each.wanted(rows) for each in inputs]).reshape(len(used), len(rows))
        sparse = np.asarray(wanted.any(axis=0))
        rows, wanted = rows.take(sparse), wanted[:, sparse]
        copies = rows.take(np.tile(np.arange(len(rows)), _DRAWS))
        if not len(rows):
            return sparse, copies
        ranks, correlation = np.array([each.ranks(rows) for each in inputs]), self._correlation[np.ix_(used, used)]
        patterns, pattern = np.unique(np.isnan(ranks), axis=1, return_inverse=True)
        drawn = np.zeros((len(used), _DRAWS, len(rows)))
        for at, blank in enumerate(patterns.T):
            slopes = np.linalg.solve(correlation[~blank][:, ~blank], correlation[~blank][:, blank]).T
            left = np.linalg.cholesky(correlation[blank][:, blank] - slopes @ correlation[~blank][:, blank])
            mean = slopes @ ranks[~blank][:, pattern == at]
            drawn[np.ix_(blank, np.arange(_DRAWS), pattern == at)] = (
                mean[:, None] + (left @ self._draws[used][blank])[..., None]
            )
        filled = {
            each.column: each.filled(copies, np.tile(blank, _DRAWS), values.ravel())
            for each, blank, values in zip(inputs, wanted, drawn, strict=True)
            if blank.any()
        }
        return sparse, copies.assign(**filled)

    @cached_property
    def _correlation(self) -> Floats:
        return np.array(self.correlation)

    @cached_property
    def _draws(self) -> Floats:
        """Each input takes every draw once, in an order of its own that never changes."""
        steps, inputs = np.arange(_DRAWS), np.arange(len(self.inputs))[:, None]
        return np.asarray(_DRAWN[(steps * (2 * inputs + 1) + inputs // 4 * (2 * steps**2 + 1)) % _DRAWS])


class _Averaged(ArrayPredictor):
    """Never stored: a model keeps its predictor and its blanks apart."""

    kind: Literal["averaged"] = "averaged"
    base: AnyPredictor
    blanks: Blanks

    @property
    def columns(self) -> frozenset[str]:
        return self.base.columns

    def chances(self, rows: Cycles) -> Floats:
        return self.with_errors(rows, ())[0]

    def with_errors(self, rows: Cycles, events: Sequence[Event]) -> tuple[Floats, Floats]:
        """The errors are only the scatter among the draws."""
        sparse, drawn = self.blanks.drawn(rows, self.columns)
        errors = np.zeros((len(rows), len(events)))
        if not sparse.any():
            return self.base.chances(rows), errors
        each = self.base.chances(drawn)
        chances = np.empty((len(rows), each.shape[1]))
        chances[sparse] = each.reshape(_DRAWS, -1, each.shape[1]).mean(axis=0)
        if not sparse.all():
            chances[~sparse] = self.base.chances(rows.take(~sparse))
        for at, event in enumerate(events):
            errors[sparse, at] = event.chance(each).reshape(_DRAWS, -1).std(axis=0)
        return chances, errors


def learn_blanks(rows: Cycles, columns: Iterable[Column]) -> Blanks:
    kept = ("oocyte_age", *HISTORY)
    inputs = [each for column in columns if is_not_told(column) and (each := _usual(rows, column, column.name in kept))]
    ranks = np.array([each.ranks(rows) for each in inputs]).reshape(len(inputs), len(rows))
    known, ranks = 1.0 * ~np.isnan(ranks), np.nan_to_num(ranks)
    squares = ranks**2 @ known.T + _SHRINKAGE
    sizes, axes = np.linalg.eigh(np.where(np.eye(len(inputs)), 1, ranks @ ranks.T / np.sqrt(squares * squares.T)))
    return Blanks(inputs=tuple(inputs), correlation=(axes * sizes.clip(0.05) @ axes.T).round(3).tolist())


def _usual(rows: Cycles, column: Column, never_filled: bool) -> Usual | None:
    """None for an input with too few values. One that is never filled still says what the others are likely to be."""
    name, codes = column.name, () if column.numeric else common_codes(rows, column.name)
    if column.kind is Kind.GRADE:
        codes = tuple(
            sorted(codes, key=lambda code: (grades.parts(code).stage.isdecimal(), np.nan_to_num(grades.score(code))))
        )
    values, applies = _numbers(rows, name, codes), applicable(rows, name)
    if (known := applies & ~np.isnan(values)).sum() < ENOUGH_TO_LEARN:
        return None
    # The outer quantiles lie well inside the range, so that they give no patient away.
    shares = ((np.arange(_QUANTILES) + 0.5) / _QUANTILES).clip(5 / known.sum(), 1 - 5 / known.sum())
    of_type = {each: applies & rows.equals("cycle_type", each) for each in ("fresh", "frozen")}
    types = tuple(each for each, among in of_type.items() if (known & among).sum() > _SELDOM * among.sum())
    quantiles = np.quantile(values[known], shares, method="nearest").tolist()
    return Usual(column=name, quantiles=quantiles, codes=codes, cycle_types=() if never_filled else types)


def _numbers(rows: Cycles, column: str, codes: tuple[str, ...]) -> Floats:
    if isinstance(rows[column], np.ndarray) and not codes:
        return np.asarray(rows[column])
    return rows.coded(column, lambda code: codes.index(code) if code in codes else np.nan)
