"""A birth from this transfer, given earlier attempts. See docs/methods/families.md."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.outcome import BIRTH
from ivfml.data.schema import Moment
from ivfml.errors import NotApplicableError
from ivfml.exhibits import Exhibit
from ivfml.families.control import age_control, age_edges
from ivfml.families.family import PATIENT, Candidate, Family, Fitted, Training, Tuned
from ivfml.families.folds import held_out
from ivfml.families.journey import Question, journey
from ivfml.families.multi_cycle.exhibits import by_attempt
from ivfml.families.regression import PENALISED, fit_linear
from ivfml.families.scopes import CARRIER, NO_EGG_AGE, NO_TRANSFER, TRANSFER_MONTHS, babies_after_transfer
from ivfml.models.predictors.encoding import Variable, design, variable, variables
from ivfml.models.predictors.features import available, numbers
from ivfml.models.predictors.linear import Linear
from ivfml.models.predictors.predictor import Predictor
from ivfml.models.predictors.random_intercept import RandomIntercept
from ivfml.stats.estimates import Fit
from ivfml.stats.logistic import fit_logistic
from ivfml.stats.marginal import fit_gee
from ivfml.stats.random_intercept import RandomInterceptFit, fit_random_intercept

# The paper's covariates beside age, with the cycle's type because frozen transfers are attempts too.
COVARIATES = ("any_birth", "diagnosis", "gonadotropin_iu", "protocol", "icsi", "embryos_transferred", "cycle_type")
_LAST_ATTEMPT = 6


def attempt_column(training: Training) -> str:
    """The count of earlier attempts: failed transfers where the export shows them, else the clinic's own count."""
    for name in ("previous_failed_transfers", "previous_cycles"):
        if name in training.inputs:
            return name
    raise NotApplicableError(
        "Earlier attempts are not known: the export records neither patient_id nor previous_cycles."
    )


def _covariates(training: Training, without: str = "") -> tuple[Variable, ...]:
    age = variable(training.cycles, "oocyte_age", edges=age_edges(training))
    others = variables(training.cycles, available((name for name in COVARIATES if name != without), training.inputs))
    return (age, *others) if age else others


def _repeated(training: Training) -> Training:
    if not training.rows[PATIENT].duplicated().any():
        raise NotApplicableError("No patient has two transfers that the export can tie together.")
    return training


def _first_cycle(training: Training) -> Predictor | Tuned:
    first = numbers(training.rows, attempt_column(training)) == 0
    return _estimate(training, _covariates(replace(training, rows=training.rows[first])), _logistic, first)


def _last_cycle(training: Training) -> Linear:
    last = replace(training, rows=_repeated(training).rows.drop_duplicates(PATIENT, keep="last"))
    return fit_linear(last, _covariates(last))


def _discrete_survival(training: Training) -> Predictor | Tuned:
    attempt = variable(training.cycles, attempt_column(training), edges=range(1, _LAST_ATTEMPT))
    return _estimate(training, (*_covariates(training), *([attempt] if attempt else [])), _logistic)


def _gee(training: Training) -> Predictor | Tuned:
    return _estimate(training, _covariates(_repeated(training)), fit_gee)


def _mixed(training: Training) -> Predictor | Tuned:
    # An earlier birth here is an earlier outcome, which the patient effect already explains.
    return _estimate(training, _covariates(_repeated(training), without="any_birth"), fit_random_intercept)


def _logistic(terms: Floats, born: Integers, patients: Integers, *, start: Floats | None) -> Fit:
    return fit_logistic(terms, born, start=start)


def _estimate(
    training: Training, encoded: tuple[Variable, ...], estimator: Callable[..., Fit], used: Mask | None = None
) -> Predictor | Tuned:
    """The fit to the `used` rows, and its cross-validation on all rows. Each fold starts from the whole fit."""
    terms, born, patients = design(encoded, training.cycles), training.levels, training.patients
    used = np.ones(len(born), dtype=bool) if used is None else used

    def fit(rows: Mask, start: Floats | None = None) -> Fit:
        return estimator(terms[rows], born[rows], patients[rows], start=start).require_converged()

    def predictor(found: Fit) -> Linear | RandomIntercept:
        if isinstance(found, RandomInterceptFit):
            return RandomIntercept(variables=encoded, coefficients=found.coefficients.tolist(), sd=found.sd)
        return Linear(variables=encoded, coefficients=found.params[:, None].tolist())

    whole, out_of_fold = fit(used), np.empty((len(born), 2))
    if training.is_refit:
        return predictor(whole)
    for held in held_out(training):
        out_of_fold[held] = predictor(fit(used & ~held, whole.params)).chances(training.cycles.take(held))
    return Tuned(predictor(whole), out_of_fold)


def _exhibits(fitted: Fitted) -> Sequence[Exhibit]:
    return [by_attempt(fitted.training, attempt_column(fitted.training))] if _counts_attempts(fitted.training) else []


def _counts_attempts(training: Training) -> bool:
    return not {"previous_failed_transfers", "previous_cycles"}.isdisjoint(training.inputs)


FAMILY = Family(
    name="multi_cycle",
    question="A birth from this transfer, given earlier attempts?",
    intended_use="Counselling a patient at a fresh or frozen embryo transfer, whether it is her first or a later one.",
    moment=Moment.TRANSFER,
    outcome=BIRTH,
    maturity_months=TRANSFER_MONTHS,
    requires=(),
    inputs=None,
    scope=lambda options: (NO_TRANSFER, CARRIER, NO_EGG_AGE),
    observe=lambda export: babies_after_transfer(export, most=1),
    control=age_control("oocyte_age", "Bands of egg age"),
    candidates=(
        journey(Question.TRANSFER),
        Candidate("first_cycle", "Logistic regression on first transfers", _first_cycle, from_paper=True),
        # Treatment stops at a birth, so last transfers hold too many births to predict from.
        Candidate("last_cycle", "Logistic regression on last transfers", _last_cycle, from_paper=True, eligible=False),
        Candidate("discrete_survival", "Discrete-time survival", _discrete_survival, from_paper=True),
        Candidate("gee", "Exchangeable GEE", _gee, from_paper=True),
        Candidate("mixed", "Random intercept", _mixed, from_paper=True),
        PENALISED,
    ),
    subgroups=lambda rows: {"After two or more failed transfers": rows["previous_failed_transfers"] >= 2},
    exhibits=_exhibits,
    limits=("Later attempts are learnt from patients who chose to go on, who may differ from those who stopped.",),
)
