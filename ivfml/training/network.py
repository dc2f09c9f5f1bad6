"""Other clinics' rows, and the candidates that learn from them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import pandas as pd

from ivfml.data.export import Export
from ivfml.data.linkage import follows_frozen_transfers
from ivfml.data.schema import COLUMNS
from ivfml.errors import NotApplicableError
from ivfml.families.cohort import Cohort, build_cohort
from ivfml.families.family import DATE, PATIENT, Candidate, Training, Tuned
from ivfml.families.options import Options
from ivfml.families.regression import adjust
from ivfml.predictors.encoding import variables
from ivfml.predictors.features import everything
from ivfml.predictors.predictor import Predictor

_LEAST_ROWS = 200
_PATIENTS_PER_CLINIC = 2**32


def lenders(cohort: Cohort, network: Mapping[str, Export], options: Options) -> dict[str, Cohort]:
    """The cohorts of the other clinics that are like this one."""
    cohorts = {}
    for name, export in sorted(network.items()):
        if alike(export, cohort.export):
            try:
                cohorts[name] = build_cohort(cohort.family, export, options)
            except NotApplicableError:
                continue
    return cohorts


def borrow(
    training: Training, cohorts: Mapping[str, Cohort], until: pd.Timestamp, held_out: pd.Series
) -> tuple[Training | None, list[str]]:
    """The latest rows of other clinics up to `until`, less any patient whose id is in `held_out`; and who lent."""
    most, held_out = training.options.borrowing.rows, held_out.dropna().unique()
    lent = {}
    for position, (name, cohort) in enumerate(cohorts.items()):
        rows = cohort.rows[(cohort.rows[DATE] <= until) & ~cohort.rows["patient_id"].isin(held_out)].tail(most)
        if len(rows):
            lent[name] = rows.assign(**{PATIENT: rows[PATIENT] + position * _PATIENTS_PER_CLINIC})
    if sum(map(len, lent.values())) < _LEAST_ROWS:
        return None, []
    rows = pd.concat(lent, join="inner").sort_values([DATE, PATIENT], kind="stable").tail(most)
    names = sorted(rows.index.unique(0))
    rows = rows.reset_index(drop=True)
    # A clinic's extra column may mean something else, or nothing, at another.
    inputs = {name: column for name, column in training.inputs.items() if name in COLUMNS and rows[name].notna().any()}
    return replace(training, rows=rows, export=replace(training.export, cycles=rows), inputs=inputs), names


def borrowing_candidates(fit_pooled: Callable[[Training], Predictor], network: Training) -> tuple[Candidate, ...]:
    """The pooled model never sees this clinic, so its predictions for the clinic's rows are already out of fold."""
    pooled = cache(lambda: fit_pooled(network))

    def local_on_top(training: Training) -> Tuned:
        # The number transferred stays with the pooled model, which knows what a what-if must hold fixed.
        features = [name for name in everything(training.inputs) if name not in ("embryos_transferred", "worst_grade")]
        return adjust(training, pooled(), variables(training.rows, features))

    return (
        Candidate("pooled", "Pooled from other clinics", lambda t: Tuned(pooled(), pooled().probabilities(t.rows))),
        Candidate("pooled_recalibrated", "Pooled, recalibrated to this clinic", lambda t: adjust(t, pooled())),
        Candidate("pooled_local", "Pooled, with local effects on top", local_on_top),
    )


def alike(one: Export, other: Export) -> bool:
    """Whether their columns and outcomes mean the same."""
    kinds = [(follows_frozen_transfers(each), each.has_patients, dict(each.bands)) for each in (one, other)]
    return kinds[0] == kinds[1]
