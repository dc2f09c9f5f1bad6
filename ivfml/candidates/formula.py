"""Fits a team's formula with statsmodels: logistic regression, multinomial for several levels, or one for counts."""

import re
import warnings
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers
from ivfml.candidates.inputs import require_recorded
from ivfml.data.schema import Column
from ivfml.errors import FitError, NotApplicableError, UsageError
from ivfml.families.family import Training
from ivfml.models.predictors.encoding import ENOUGH_TO_LEARN, variable
from ivfml.models.predictors.formula import CountShape, Formula, formula_terms, guarded_variables
from ivfml.stats.counts import fit_log_mean, negative_binomial_size
from ivfml.stats.formulas.grammar import parse_terms
from ivfml.stats.formulas.matrices import UnusableTermError

MOST_COEFFICIENTS = 600
_FEWEST_CYCLES = 5
_ROWS_PER_COEFFICIENT = 10
_COLLINEAR = 1e-9
_TRACE = 1e-3
_FLAT = 1e-6
_MADE_UP_VALUES = 50
_ROUNDING = 1e-6


def formula_inputs(text: str) -> list[str]:
    """The inputs that a formula names. Raises `UsageError` unless it is a right-hand side that the grammar allows."""
    if "~" in text.partition("(")[0]:
        raise UsageError("leave out the `~` and what is before it: the family decides the outcome.")
    if not (columns := parse_terms(text).columns):
        raise UsageError("the formula names no column.")
    return columns


def check_formula(text: str, columns: Mapping[str, Column]) -> None:
    """Raises `UsageError` for a misspelt category, or a term that fails on made-up rows, as log(diagnosis) would."""
    made_up: dict[str, Floats | pd.Categorical] = {}
    for name in parse_terms(text).columns:
        column = columns.get(name)
        if column is None or column.numeric:
            low, high = (column.low or 0, column.high or 1000) if column else (0, 1000)
            made_up[name] = np.linspace(low, high, _MADE_UP_VALUES + 1)[1:].repeat(ENOUGH_TO_LEARN)
            continue
        named = re.findall(rf"\b{name}\s*[=!]=\s*['\"]([^'\"]*)", text)
        for code in named if column.codes else ():
            if code not in column.codes:
                raise UsageError(f"{name} is never '{code}'. Its values are {', '.join(column.codes)}.")
        made_up[name] = pd.Categorical(np.resize(column.codes or ("a", "b"), _MADE_UP_VALUES * ENOUGH_TO_LEARN))
    for term, node in parse_terms(text).variables.items():
        try:
            guarded_variables({term: node}, made_up, {})
        except UnusableTermError:
            raise UsageError(
                f"cannot evaluate the term {term}. Check its arguments, and that it does no arithmetic on a category."
            ) from None
        except FitError:  # This depends on the values, which are made up.
            continue


def fit_formula(text: str, training: Training) -> Formula:
    terms = parse_terms(text)
    require_recorded(terms.columns, training)
    # A column that does not vary at this clinic has no effect to estimate, so the terms that read it are left out.
    varying = {name: found for name in terms.columns if (found := variable(training.rows, name))}
    used = {name for reads in terms.reads.values() if reads <= varying.keys() for name in reads}
    if not used:
        raise NotApplicableError("None of its terms varies in the training rows.")
    encoded = tuple(varying[name] for name in sorted(used))
    matrix, names, state = formula_terms(text, encoded, training.rows)
    if not (finite := np.isfinite(matrix).all(axis=0)).all():
        raise FitError(f"The term {names[finite.argmin()]} is infinite or undefined in some rows, as log(0) would be.")
    counted, levels = training.outcome.count is not None, len(training.outcome.levels)
    needed = len(names) * (1 if counted else levels - 1)
    if needed > (most := min(MOST_COEFFICIENTS, len(matrix) // _ROWS_PER_COEFFICIENT)):
        raise FitError(f"It has {needed} coefficients, and these training rows can bear {most}. Use fewer terms.")
    basis, to_terms = _uncorrelated(matrix)
    _require_several_patients(basis, training.patients)
    coefficients, count = (
        _negative_binomial(matrix, training.levels, levels)
        if counted
        else (to_terms @ _coefficients(basis, training.levels, levels), None)
    )
    return Formula(
        text=text, variables=encoded, state=state, terms=names, coefficients=coefficients.tolist(), count=count
    )


def _uncorrelated(matrix: Floats) -> tuple[Floats, Floats]:
    """Uncorrelated columns of unit size that span the terms, and the matrix that turns their coefficients back."""
    rows, sizes = len(matrix), np.maximum(np.abs(matrix).max(axis=0), np.finfo(float).eps)
    basis, singular, rotation = np.linalg.svd(matrix / sizes / np.sqrt(rows), full_matrices=False)
    kept = singular > _COLLINEAR * singular[0]
    return basis[:, kept] * np.sqrt(rows), rotation[kept].T / singular[kept] / sizes[:, None]


def _require_several_patients(basis: Floats, patients: Integers) -> None:
    """Refuse a fit in which a few rows, or one patient, alone decide a coefficient.

    Where k rows do, each has a leverage of at least 1 / k, and together at least 1.
    """
    leverage = (basis**2).sum(axis=1) / len(basis) + _ROUNDING
    by_patient = np.bincount(pd.factorize(patients)[0], leverage)
    if leverage.max() >= 1 / (_FEWEST_CYCLES - 1) or by_patient.max() >= 1:
        raise FitError(
            f"A coefficient would rest on fewer than {_FEWEST_CYCLES} cycles, or on one patient. It would give their "
            "outcomes away, and repeat them to later patients. Usually an interaction or a condition is too rare."
        )


def _negative_binomial(matrix: Floats, counts: Integers, levels: int) -> tuple[Floats, CountShape]:
    """The coefficients of the log of the mean, as one column. A trace of ridge disposes of terms that repeat others."""
    sizes = np.maximum(np.abs(matrix).max(axis=0), np.finfo(float).eps)
    terms = np.column_stack([np.ones(len(matrix)), matrix / sizes])
    found = fit_log_mean(terms, counts.astype(float), np.r_[0.0, np.full(len(sizes), _TRACE)])
    size = negative_binomial_size(counts.astype(float), np.exp(terms @ found))
    return (found[1:] / sizes)[:, None], CountShape(levels=levels, intercept=found[0], size=size)


def _coefficients(basis: Floats, observed: Integers, levels: int) -> Floats:
    """(columns, levels - 1), by maximum likelihood. Newton's method needs the columns to be uncorrelated."""
    from statsmodels.discrete.discrete_model import MNLogit

    rows = len(basis)
    shares = (np.bincount(observed, minlength=levels) + 0.5) / (rows + 0.5 * levels)
    outcomes = np.eye(levels)[observed]
    if levels > 2:
        # Half an imaginary patient in each level, spread over all rows, keeps the estimates finite where a level is
        # all but impossible, as triplets from one embryo are.
        outcomes = (rows * outcomes + 0.5) / (rows + 0.5 * levels)
    start = np.outer(basis.mean(axis=0), np.log(shares[1:] / shares[0]))
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        model = MNLogit(outcomes, basis, check_rank=False)
        fit_from = partial(model.fit, disp=False, skip_hessian=True)
        # statsmodels' Newton steps overshoot from afar.
        fit = fit_from(start.ravel(order="F"), method="minimize", min_method="trust-exact", maxiter=200, gtol=1e-10)
        converged = np.abs(model.score(fit.params.ravel(order="F"))).max() < _FLAT * rows
        if levels == 2:
            # Under separation the likelihood flattens too, but Newton's steps stay long.
            fit = fit_from(fit.params.ravel(order="F"), maxiter=5, tol=1e-5)
            converged = fit.mle_retvals["converged"]
    if not (converged and np.isfinite(fit.params).all()):
        raise FitError(
            "The regression did not converge. Usually every patient in some category, or at one end of a spline, had "
            "the same outcome. Use fewer terms."
        )
    return np.asarray(fit.params)
