"""The `ectopic` family's multinomial models."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ivfml.errors import FitError
from ivfml.families.ectopic.groups import PREGNANCY
from ivfml.families.family import CATEGORY, Training
from ivfml.models.predictors.encoding import Variable, design, variable
from ivfml.models.predictors.linear import Linear
from ivfml.stats.estimates import Fit
from ivfml.stats.multinomial import fit_multinomial

HCG_TERMS = ("hcg21", "hcg_ratio")


def hcg_terms(rows: pd.DataFrame, *, log: bool = False, square: bool = True, bends: int = 0) -> tuple[Variable, ...]:
    found = present(variable(rows, name, log=log, square=square, bends=bends) for name in HCG_TERMS)
    if len(found) < len(HCG_TERMS):
        raise FitError("Too few pregnancies, or too little spread in their hCG, to fit a model.")
    return found


def cause(rows: pd.DataFrame) -> tuple[Variable, ...]:
    return present([variable(rows, "diagnosis", reference="male")])


def present(variables: Iterable[Variable | None]) -> tuple[Variable, ...]:
    return tuple(each for each in variables if each is not None)


def paper_terms(rows: pd.DataFrame) -> tuple[Variable, ...]:
    return (*hcg_terms(rows), *cause(rows))


def maximum_likelihood(terms: tuple[Variable, ...], rows: pd.DataFrame) -> Fit:
    """The plain fit, on values as measured. Only predictions hold them inside the training range."""
    unbounded = [each.model_copy(update={"low": -np.inf, "high": np.inf}) for each in terms]
    return fit_multinomial(design(unbounded, rows), rows[CATEGORY], len(PREGNANCY.levels)).require_converged()


def fit_paper(training: Training) -> Linear:
    """hCG21, hCG21 / hCG14, their squares and the cause of infertility."""
    terms = paper_terms(training.rows)
    return Linear(variables=terms, coefficients=maximum_likelihood(terms, training.rows).params.tolist())


def fit_log_scale(training: Training, *, bends: int = 0) -> Linear:
    """The paper's model with hCG on the log scale: quadratic, or a line with `bends`. A cause is shrunk to none."""
    rows = training.rows
    hcg, causes = hcg_terms(rows, log=True, square=not bends, bends=bends), cause(rows)
    # Prior SDs, in log-odds: 5 per SD of hCG, which only tames separation, and 0.5 for a cause.
    ridge = np.repeat([0, 1 / 5**2, 1 / 0.5**2], [1, *(sum(each.width for each in part) for part in (hcg, causes))])
    fit = fit_multinomial(design((*hcg, *causes), rows), training.levels, len(PREGNANCY.levels), ridge=ridge)
    return Linear(variables=(*hcg, *causes), coefficients=fit.require_converged().params.tolist())
