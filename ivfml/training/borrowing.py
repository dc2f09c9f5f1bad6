"""Other clinics' rows, less the patients who are held out here, and the candidates that learn from them.

Only a plug-in's family with `pooled` has these. The journey learns from summaries instead.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from ivfml.data.export import Export
from ivfml.data.linkage import follows_frozen_transfers
from ivfml.data.schema import COLUMNS
from ivfml.errors import NotApplicableError
from ivfml.families.cohort import Cohort, build_cohort, prepare
from ivfml.families.family import BORROWING, DATE, PATIENT, Candidate, Training, Tuned
from ivfml.families.regression import adjust
from ivfml.models.options import Options
from ivfml.models.predictors.encoding import variables
from ivfml.models.predictors.features import everything
from ivfml.models.predictors.predictor import Predictor

_LEAST_ROWS = 200
_PATIENTS_PER_CLINIC = 2**32
# Ages may be whole years.
_SAME_BIRTH_YEARS = 1.1


def same_id(rows: pd.DataFrame, elsewhere: pd.DataFrame) -> pd.Series:
    """The rows whose patient may also be in `elsewhere`. It misses nobody, and serves where few are held out."""
    return rows["patient_id"].isin(elsewhere["patient_id"].dropna())


def same_woman(rows: pd.DataFrame, elsewhere: pd.DataFrame) -> pd.Series:
    """As `same_id`, with about the same date of birth too: two clinics may both count their patients from 1."""
    born = _born(elsewhere).groupby(elsewhere["patient_id"]).first()
    apart = np.abs(_born(rows) - born.reindex(rows["patient_id"]).to_numpy())
    return same_id(rows, rows[apart <= _SAME_BIRTH_YEARS])


def _born(rows: pd.DataFrame) -> pd.Series:
    return rows["cycle_date"].dt.year + rows["cycle_date"].dt.day_of_year / 365 - rows["age"]


def lenders(cohort: Cohort, network: Mapping[str, Export], options: Options) -> dict[str, Cohort]:
    """The cohorts of the other clinics that are like this one."""
    cohorts = {}
    for name, export in sorted(network.items() if cohort.family.pooled else ()):
        with suppress(NotApplicableError):
            if alike(linked := prepare(export), cohort.export):
                cohorts[name] = build_cohort(cohort.family, linked, options)
    return cohorts


def borrow(
    training: Training,
    cohorts: Mapping[str, Cohort],
    until: pd.Timestamp,
    held_out: pd.DataFrame,
    among: Callable[[pd.DataFrame, pd.DataFrame], pd.Series] = same_id,
) -> tuple[Training | None, list[str]]:
    """The latest rows of other clinics up to `until`, less any patient `among` those held out; and who lent."""
    most, offered = training.options.borrowing.rows, {}
    for position, (name, cohort) in enumerate(cohorts.items()):
        keys = cohort.keys()
        keys = keys[(keys[DATE] <= until) & ~among(keys, held_out)].tail(most)
        offered[name] = keys.assign(**{PATIENT: keys[PATIENT] + position * _PATIENTS_PER_CLINIC})
    if sum(map(len, offered.values())) < _LEAST_ROWS:
        return None, []
    latest = pd.concat(offered).sort_values([DATE, PATIENT], kind="stable").tail(most)
    names = sorted(latest.index.unique(0))
    lent = {name: cohorts[name].export.cycles.loc[latest.xs(name).index] for name in names}
    rows = pd.concat(lent, join="inner").reindex(latest.index).assign(**{PATIENT: latest[PATIENT]})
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
        return adjust(training, pooled(), variables(training.cycles, features))

    as_is, recalibrated, local = BORROWING
    return (
        Candidate(as_is, "Pooled from other clinics", lambda t: Tuned(pooled(), pooled().chances(t.cycles))),
        Candidate(recalibrated, "Pooled, recalibrated to this clinic", lambda t: adjust(t, pooled())),
        Candidate(local, "Pooled, with local effects on top", local_on_top),
    )


def alike(one: Export, other: Export) -> bool:
    """Whether their columns and outcomes mean the same."""
    kinds = [(follows_frozen_transfers(each), each.has_patients, dict(each.bands)) for each in (one, other)]
    return kinds[0] == kinds[1]
