"""A regression on the terms of a formula, stored as its text, its spline knots and its coefficients."""

import ast
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles, Rows
from ivfml.errors import FitError, WorkspaceError
from ivfml.frozen import Frozen
from ivfml.models.predictors.counts import negative_binomial
from ivfml.models.predictors.encoding import ENOUGH_TO_LEARN, EXTREME_RANK, Variable, columns_read
from ivfml.models.predictors.linear import level_shares
from ivfml.models.predictors.predictor import ArrayPredictor
from ivfml.stats.formulas.columns import Columns
from ivfml.stats.formulas.expressions import columns_in
from ivfml.stats.formulas.functions import LEARNT, State
from ivfml.stats.formulas.grammar import parse_terms
from ivfml.stats.formulas.matrices import Variables, name_of


class CountShape(Frozen):
    levels: int
    intercept: float
    size: float


class Formula(ArrayPredictor):
    """log(P(level k) / P(first level)) = terms @ coefficients[:, k - 1]. The text is checked again at each use."""

    kind: Literal["formula"] = "formula"
    text: str
    variables: tuple[Variable, ...]
    state: State
    terms: list[str]
    coefficients: list[list[float]]
    count: CountShape | None = None
    """With it the outcome is negative binomial, and the one column of coefficients is for the log of its mean."""

    @property
    def columns(self) -> frozenset[str]:
        return columns_read(self.variables)

    def chances(self, rows: Cycles) -> Floats:
        if not len(rows):
            return np.empty((0, self.count.levels if self.count else len(self.coefficients[0]) + 1))
        scores = self.design(rows) @ np.array(self.coefficients)
        if count := self.count:
            return negative_binomial(np.exp(count.intercept + scores[:, 0]), np.array(count.size), count.levels)
        return level_shares(scores)

    def design(self, rows: Cycles) -> Floats:
        """(rows, terms)."""
        # The stored names say what each coefficient multiplies, so no later rule of expansion can change a model.
        table, blanks = _table(self.variables, rows)
        named = {
            label: node
            for label, node in parse_terms(self.text).variables.items()
            if columns_in(node) <= table.keys() and any(label in name for name in self.terms)
        }
        variables = guarded_variables(named, table, _for_formulaic(self.state))
        try:
            products = [next(variables.named(name)) for name in self.terms[: len(self.terms) - len(blanks)]]
        except StopIteration:
            raise WorkspaceError("This model has a term that its formula does not give. Retrain the model.") from None
        matrix = np.column_stack([variables.matrix(products, len(rows)), *blanks.values()])
        return np.where(np.isfinite(matrix), matrix, np.nan)


def formula_terms(text: str, encoded: Sequence[Variable], rows: Rows) -> tuple[Floats, list[str], State]:
    """The design matrix of the training rows, its column names, and what its functions learnt.

    A term is left out unless all that it reads is in `encoded`.
    """
    (table, blanks), terms, state = _table(encoded, Cycles.of(rows)), parse_terms(text), State()
    kept = terms.only(term for term, reads in terms.reads.items() if reads <= table.keys())
    variables = guarded_variables(kept.variables, table, state)
    products = variables.products(kept)
    matrix = np.column_stack([variables.matrix(products, len(rows)), *blanks.values()])
    # Sorted, since versions are told apart by their stored text.
    learnt = json.loads(json.dumps(state, sort_keys=True, default=lambda array: array.tolist()))
    return matrix, [*map(name_of, products), *blanks], learnt


def guarded_variables(nodes: Mapping[str, ast.expr], table: Columns, state: State) -> Variables:
    """With splines and categories that keep no single patient's value."""
    with warnings.catch_warnings(action="ignore"):
        return Variables(nodes, table, state, _FUNCTIONS)


def _table(encoded: Sequence[Variable], rows: Cycles) -> tuple[Columns, Columns]:
    """The inputs, in which a blank takes the typical value, and a column to mark each kind of blank that was learnt."""
    table, blanks = {}, {}
    for each in encoded:
        values = each.values(rows)
        if each.learns_blank:
            blanks[f"{each.feature} is blank"] = np.isnan(values)
        values = np.where(np.isnan(values), each.typical, values)
        table[each.feature] = pd.Categorical.from_codes(values.astype(int), each.codes) if each.codes else values
    return table, blanks


def _for_formulaic(state: State) -> State:
    """A copy, with the integer keys and the arrays that JSON lost."""

    def restored(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {int(degree): number for degree, number in value.items()}
        return np.array(value) if key == "constraints" and value is not None else value

    return {call: {key: restored(key, value) for key, value in learnt.items()} for call, learnt in state.items()}


def _trimmed(spline: Callable[..., Any]) -> Callable[..., Any]:
    """The spline, ending at the fifth most extreme values. formulaic's own bounds are two patients' values."""

    def trimmed(values: Any, *arguments: Any, _state: dict[str, Any], **keywords: Any) -> Any:
        values = np.asarray(values, dtype=float)
        if "ends" not in _state:
            if not np.isfinite(values).all():
                raise FitError("What a spline is given is infinite or undefined in some rows, as log(0) would be.")
            _state["ends"] = np.sort(values)[[EXTREME_RANK - 1, -EXTREME_RANK]].tolist()
        low, high = _state["ends"]
        low, high = max(low, keywords.get("lower_bound", low)), min(high, keywords.get("upper_bound", high))
        if "knots" in keywords:
            keywords["knots"] = sorted(knot for knot in keywords["knots"] if low < knot < high)
        return spline(np.clip(values, low, high), *arguments, _state=_state, **keywords)

    return trimmed


def _common_only(categorical: Callable[..., Any]) -> Callable[..., Any]:
    """Categories made of numbers. A value that too few rows have counts as the nearest one that enough rows have."""

    def common_only(values: Any, *arguments: Any, _state: dict[str, Any], **keywords: Any) -> Any:
        if not isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
            values = np.asarray(values, dtype=float)
            if "values" not in _state:
                distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
                if counts[counts >= ENOUGH_TO_LEARN].sum() < len(values) / 2:
                    raise FitError("C() is given a number with too many different values. Use a spline, such as bs().")
                _state["values"] = distinct[counts >= ENOUGH_TO_LEARN].tolist()
            common = np.array(_state["values"])
            values = common[np.searchsorted((common[1:] + common[:-1]) / 2, values)]
        # The choice of contrasts changes no prediction, and a named reference may be too rare to be a category.
        return categorical(values, _state=_state)

    return common_only


_GUARDS = {"bs": _trimmed, "cr": _trimmed, "ns": _trimmed, "C": _common_only}
_FUNCTIONS = LEARNT | {name: guard(LEARNT[name]) for name, guard in _GUARDS.items()}
