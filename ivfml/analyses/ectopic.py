"""The ectopic paper's analyses: screen, functional form, choice of model and its 75:25 validation."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import chi2

from ivfml.analyses.separately import separately
from ivfml.arrays import Floats
from ivfml.errors import NotApplicableError
from ivfml.exhibits import Cell, Chart, Exhibit, Forest, ForestRow, Series, Table
from ivfml.families.ectopic.fit import (
    cause,
    fit_paper,
    hcg_terms,
    maximum_likelihood,
    paper_terms,
    present,
)
from ivfml.families.ectopic.groups import PREGNANCY
from ivfml.families.ectopic.options import EctopicOptions
from ivfml.families.ectopic.tables import group_tables
from ivfml.families.family import Training
from ivfml.models.predictors.encoding import Variable, design, variable
from ivfml.models.predictors.features import label_of
from ivfml.stats.estimates import Fit
from ivfml.stats.frames.inference import contrasts, root_of
from ivfml.stats.multinomial import fit_multinomial
from ivfml.validation.discrimination import auc
from ivfml.validation.splits import patient_folds

_SCREENED = ("age", "bmi", "diagnosis", "oocytes", "cycle_type", "blastocyst", "embryos_transferred", "hcg14")
_LEVELS = [level.capitalize() for level in PREGNANCY.levels]
_FEWEST_OF_A_KIND = 10
_POINTS = 50


def analyse(training: Training) -> list[Exhibit]:
    if np.bincount(training.levels, minlength=len(_LEVELS)).min() < _FEWEST_OF_A_KIND:
        raise NotApplicableError(f"The analysis needs at least {_FEWEST_OF_A_KIND} pregnancies of each of the 3 kinds.")
    rows = training.rows
    return separately(
        {
            "Each variable alone": lambda: [_screen(training)],
            "Smooth effects of hCG": lambda: _smooths(training),
            "Models compared by AIC and BIC": lambda: [_model_choice(rows)],
            "The paper's model": lambda: [_coefficients(rows)],
            "The paper's 75:25 validation": lambda: _split(training),
        }
    )


def _screen(training: Training) -> Table:
    rows, empty = training.rows, maximum_likelihood((), training.rows)
    found: list[list[Cell]] = []
    for term in (*present(variable(rows, name) for name in _SCREENED), *hcg_terms(rows)):
        fit = maximum_likelihood((term,), rows)
        statistic, df = max(2 * (fit.supremum - empty.supremum), 0), fit.df - empty.df
        label = label_of(term.feature, training.inputs) + ", with its square" * term.square
        found.append([label, statistic, df, float(chi2.sf(statistic, df))])
    correlation = rows["hcg14"].corr(rows["hcg21"])
    return Table(
        name="univariate-screen",
        title="Each variable alone",
        note=(
            "Likelihood-ratio tests of multinomial models. "
            f"hCG14 and hCG21 have R² = {correlation**2:.2f}, so the model takes hCG21 and their ratio."
        ),
        columns=["Variable", "Chi-square", "df", "p"],
        rows=found,
    )


def _smooths(training: Training) -> Iterator[Chart]:
    """A generalized additive model: penalised linear splines in log hCG, with the smoothness that minimises AIC."""
    rows = training.rows
    terms = hcg_terms(rows, log=True, square=False, bends=12)
    matrix = design(terms, rows)
    bends = np.concatenate([[False], *(np.arange(term.width) > 0 for term in terms)])

    def smooth(penalty: float) -> tuple[float, Fit]:
        fit = fit_multinomial(matrix, training.levels, len(_LEVELS), ridge=penalty * bends).require_converged()
        effective = fit.df - penalty * np.nansum(fit.bse[bends] ** 2)
        return 2 * effective - 2 * fit.llf, fit

    _, fit = min(map(smooth, (0.1, 0.3, 1, 3, 10, 100)), key=lambda scored: scored[0])
    middle = {term.feature: np.full(_POINTS, np.expm1(term.typical)) for term in terms}
    for term in terms:
        low, high = np.quantile(term.values(rows), [0.01, 0.99])
        grid = np.expm1(np.linspace(low, high, _POINTS))
        contrast = _design_at(terms, middle | {term.feature: grid}) - _design_at(terms, middle)
        yield Chart(
            name=f"smooth-{term.feature}",
            title=f"Smooth effect of {label_of(term.feature, training.inputs)}",
            note="With the other hCG term held fixed, and 95% bands. A straight line favours the log scale.",
            x_label=label_of(term.feature, training.inputs),
            y_label="Log-odds against intrauterine, from the median",
            series=[_effect(fit, level, grid, contrast) for level in (1, 2)],
            log_x=True,
        )


def _design_at(terms: tuple[Variable, ...], at: Mapping[str, Floats]) -> Floats:
    return design(terms, pd.DataFrame({"hcg21": at["hcg21"], "hcg14": at["hcg21"] / at["hcg_ratio"]}))


def _effect(fit: Fit, level: int, grid: Floats, contrast: Floats) -> Series:
    value, low, high = _contrast(fit, level, contrast).T.tolist()
    return Series(label=_LEVELS[level], x=grid.tolist(), y=value, low=low, high=high)


def _contrast(fit: Fit, level: int, weights: Floats) -> Floats:
    """Sums of one level's coefficients, with the ends of their 95% intervals on a last axis."""
    kept = np.flatnonzero(~fit.aliased[:, level - 1])
    own = kept * (len(_LEVELS) - 1) + level - 1
    found = contrasts(weights[:, kept], fit.params.ravel()[own], root_of(fit.cov[np.ix_(own, own)]))
    return np.asarray(found[["estimate", "low", "high"]])


def _model_choice(rows: pd.DataFrame) -> Table:
    hcg, causes, stage = hcg_terms(rows), cause(rows), present([variable(rows, "blastocyst")])
    models = {
        "hCG21 and its square": hcg[:1],
        "hCG21 and the ratio": hcg_terms(rows, square=False),
        "hCG21, the ratio and their squares": hcg,
        "The paper's model: those and the cause": (*hcg, *causes),
        **({"The paper's model and the embryo's stage": (*hcg, *causes, *stage)} if stage else {}),
        "Log scale, without the cause": hcg_terms(rows, log=True),
        "Log scale, with the cause": (*hcg_terms(rows, log=True), *causes),
    }
    fits = {label: maximum_likelihood(terms, rows) for label, terms in models.items()}
    # The criteria are those of maximum likelihood, also where a prior holds a separated coefficient.
    fits = {label: replace(fit, llf=fit.supremum) for label, fit in fits.items()}
    return Table(
        name="model-choice",
        title="Models compared by AIC and BIC",
        note=f"Smaller is better. The least AIC belongs to: {min(fits, key=lambda label: fits[label].aic)}.",
        columns=["Model", "Parameters", "Log-likelihood", "AIC", "BIC"],
        rows=[[label, fit.df, fit.llf, fit.aic, fit.bic] for label, fit in fits.items()],
    )


def _coefficients(rows: pd.DataFrame) -> Table:
    terms = paper_terms(rows)
    fit = maximum_likelihood(terms, rows)
    names = ["Intercept", "hCG21", "hCG21 squared", "hCG21 / hCG14", "hCG21 / hCG14 squared"]
    note = "hCG terms are per standard deviation from the median."
    for causes in terms[2:]:
        names += [*causes.codes[1:], *["cause not recorded"] * causes.learns_blank]
        note += f" Causes are against {causes.codes[0]}."
    found: list[list[Cell]] = []
    for level in (1, 2):
        figures = _contrast(fit, level, np.eye(len(names))).tolist()
        for name, values, unbounded in zip(names, figures, fit.unbounded[:, level - 1], strict=True):
            remark = "Separation: held by a weak prior" if unbounded else ""
            found.append([_LEVELS[level], name, *values, remark])
    return Table(
        name="paper-coefficients",
        title="The paper's model: log-odds against an intrauterine pregnancy",
        note=note,
        columns=["Outcome", "Term", "Coefficient", "Coefficient low", "Coefficient high", "Remark"],
        rows=found,
    )


def _split(training: Training) -> list[Exhibit]:
    held = patient_folds(training.patients, 4, training.seed) == 0
    probabilities = fit_paper(training.without(training.patients[held])).probabilities(training.rows)
    observed, called = training.levels, probabilities.argmax(axis=1)
    sets = {"Training": ~held, "Internal validation": held}
    aucs = [
        ForestRow(label=name, group=label, value=found.value, low=found.low, high=found.high)
        for label, among in sets.items()
        for level, name in enumerate(_LEVELS)
        if (found := auc(observed[among] == level, probabilities[among, level], training.patients[among]))
    ]
    wrong = ", ".join(f"{(observed != called)[among].mean():.0%} in {label.lower()}" for label, among in sets.items())
    columns = [f"Called {level}" for level in PREGNANCY.levels]
    confusion = Table(
        name="split-confusion",
        title="The likeliest outcome against the actual one",
        note=(
            f"Misclassified: {wrong}. Always saying intrauterine would misclassify {(observed != 0).mean():.0%}, "
            "and miss every ectopic pregnancy."
        ),
        columns=["Set", "Actual", *columns],
        rows=[
            [label, name, *np.bincount(called[among & (observed == level)], minlength=len(_LEVELS)).tolist()]
            for label, among in sets.items()
            for level, name in enumerate(_LEVELS)
        ],
        counts=columns,
    )
    return [
        Forest(
            name="split-auc",
            title="The paper's model: each outcome against the other two",
            note="Patients are split 75:25 at random. This is internal validation; promotion rests on a later period.",
            x_label="AUC",
            rows=aucs,
        ),
        confusion,
        *group_tables(probabilities[held], observed[held], training.options.of(EctopicOptions), "the 25% held out"),
    ]
