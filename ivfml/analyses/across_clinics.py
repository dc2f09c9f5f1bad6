"""Leave-one-clinic-out validation: how a family travels to a clinic that it has never seen."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ivfml.data.export import Export
from ivfml.data.threads import one_thread
from ivfml.errors import FitError, NotApplicableError
from ivfml.exhibits import Exhibit, Table
from ivfml.families import catalogue
from ivfml.families.cohort import Cohort, build_cohort
from ivfml.families.family import CATEGORY, DATE, PATIENT
from ivfml.families.folds import predictor_of
from ivfml.models.options import Options
from ivfml.models.predictors.predictor import Predictor
from ivfml.network.pooling import Pool
from ivfml.training.borrowing import alike, borrow, same_woman
from ivfml.training.external import journey_of, pool_of, unseen
from ivfml.training.split import LEAST_VALIDATION_ROWS
from ivfml.validation.assess import assess
from ivfml.validation.calibration import agreement
from ivfml.validation.evidence import Agreement, Evidence
from ivfml.validation.meta import across_clinics
from ivfml.validation.predictions import Predictions
from ivfml.validation.sections import AGREEMENT_COLUMNS, AGREEMENT_COUNTS, agreement_cells


def leave_one_clinic_out(
    family: str, exports: Mapping[str, Export], options: Options, seed: int, pool: Pool | None = None
) -> list[Exhibit]:
    """Each clinic's mature rows, scored by a model of the others, and random-effects summaries over clinics.

    `pool` is of the same exports, for a caller with several families.
    """
    cohorts = {}
    if journey_of(catalogue.family(family)):
        pool = pool or pool_of(exports, (), options)
    for clinic, export in sorted(exports.items()):
        try:
            cohort = build_cohort(catalogue.family(family), export, options)
            cohorts[clinic] = replace(cohort, network=pool.network(clinic, export.bands) if pool else None)
        except NotApplicableError:
            continue
    with one_thread():
        scored = {clinic: found for clinic in cohorts if (found := _left_out(clinic, cohorts, options, seed))}
    if len(scored) < 2:
        raise NotApplicableError(f"Leaving one clinic out needs two that share their data and can feed {family}.")
    latest = Table(
        name="clinics-latest",
        title="Each clinic's latest twelve months of mature outcomes",
        note="The other figures pool all years, in which a change cancels out. See also `ivfml compare`.",
        columns=["Clinic", *AGREEMENT_COLUMNS],
        rows=[[clinic, *agreement_cells(recent)] for clinic, (_, recent) in scored.items()],
        counts=AGREEMENT_COUNTS,
    )
    return [*across_clinics({clinic: whole for clinic, (whole, _) in scored.items()}), latest]


def _left_out(
    clinic: str, cohorts: Mapping[str, Cohort], options: Options, seed: int
) -> tuple[Evidence, Agreement] | None:
    """Over all years, and over the latest."""
    own = cohorts[clinic]
    if len(own.rows) < LEAST_VALIDATION_ROWS:
        return None
    family = own.family
    try:
        predictor = _of_the_others(own, cohorts, options, seed)
    except (FitError, NotApplicableError):
        return None
    if predictor is None:
        return None
    probabilities = predictor.probabilities(own.rows)
    scored = ~np.isnan(probabilities[:, 0])
    rows = own.rows[scored]
    observed, patients = rows[CATEGORY].to_numpy(dtype="int64"), rows[PATIENT].to_numpy(dtype="int64")
    event, recent = family.outcome.events[0], (rows[DATE] > rows[DATE].max() - pd.DateOffset(years=1)).to_numpy()
    return (
        assess(Predictions(family.outcome, observed, probabilities[scored], patients), curves=False),
        agreement(event.happened(observed[recent]), event.chance(probabilities[scored][recent]), patients[recent]),
    )


def _of_the_others(own: Cohort, cohorts: Mapping[str, Cohort], options: Options, seed: int) -> Predictor | None:
    """The journey from their summaries or, for a family that has none, a fit to their rows."""
    if journey_of(own.family):
        return unseen(own, options) if own.network else None
    others = {name: each for name, each in cohorts.items() if each is not own and alike(each.export, own.export)}
    rows, _ = borrow(own.training(options, seed), others, own.rows[DATE].max(), own.rows, same_woman)
    return predictor_of((own.family.pooled or own.family.candidates[0].fit)(rows)) if rows else None
