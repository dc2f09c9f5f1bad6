"""The multi-cycle paper on a clinic's transfers: the cohort, five regressions and dropout."""

from collections.abc import Sequence

import pandas as pd

from ivfml import stats
from ivfml.analyses.attempts import attempt_table
from ivfml.analyses.separately import MakeExhibits, separately
from ivfml.errors import FitError
from ivfml.exhibits import Exhibit
from ivfml.families.family import PATIENT, Training
from ivfml.families.multi_cycle.definition import attempt_column
from ivfml.families.multi_cycle.exhibits import by_attempt

_MONTHS_TO_RETURN = 12
_FAILURES = {"none": "no implantation", "biochemical": "biochemical", "intrauterine": "miscarriage"}


def analyse(training: Training) -> list[Exhibit]:
    earlier = attempt_column(training)
    table, covariates = attempt_table(training, earlier)
    without_count = f"birth ~ {' + '.join(covariates) or '1'}"
    formula = f"{without_count} + embryos"
    steps: dict[str, MakeExhibits] = {
        "The scale of the embryo count": lambda: [
            stats.embryo_count_scale(without_count, table, transferred="embryos", cycle="attempt").exhibit()
        ]
    }
    if training.export.has_patients:
        steps = {
            "Five methods": lambda: stats.compare_methods(formula, table, "patient", cycle="attempt").exhibits(),
            "Patient effects": lambda: stats.mixed_logit(formula, table, "patient").normality().exhibits(),
            **steps,
            "Dropout": lambda: _dropout(training, table, covariates),
        }
    else:
        survival = "Discrete-time survival; without patient ids the other methods cannot be fitted"
        steps[survival] = lambda: [
            stats.discrete_survival(formula, table, cycle="attempt").exhibit("survival", survival)
        ]
    return [by_attempt(training, earlier), *separately(steps)]


def _dropout(training: Training, table: pd.DataFrame, covariates: Sequence[str]) -> list[Exhibit]:
    if "pregnancy" not in training.export.columns:
        raise FitError("The export does not record pregnancy, so the kind of failure is not known.")
    rows = training.rows.loc[table.index]
    last_seen = training.export.cycles.groupby(PATIENT)["cycle_date"].max()
    had_time = rows["cycle_date"] <= pd.Timestamp(training.export.as_of) - pd.DateOffset(months=_MONTHS_TO_RETURN)
    failed = table.assign(
        stopped=(rows[PATIENT].map(last_seen) == rows["cycle_date"]).astype(int),
        failure=pd.Categorical(rows["pregnancy"].map(_FAILURES), list(_FAILURES.values())),
    )[had_time & (table["birth"] == 0)]
    adjusted = [name for name in ("egg_age", "earlier_birth", "frozen") if name in covariates]
    fits = stats.dropout(f"stopped ~ {' + '.join(['failure', *adjusted])}", failed, cycle="attempt")
    return [
        fit.exhibit(f"dropout-{number}", f"Stopping after a failed attempt {number}") for number, fit in fits.items()
    ]
