"""Makes a clinic's summary of each stage, blurred so that neither one summary nor two give a patient away."""

import hashlib

import numpy as np
import pandas as pd

from ivfml.arrays import Floats
from ivfml.data.export import Export
from ivfml.data.schema import COLUMNS
from ivfml.errors import FitError
from ivfml.journey.fitting import StageFit
from ivfml.journey.learning import Learner
from ivfml.journey.moments import Moments
from ivfml.journey.score import Score
from ivfml.journey.stages import STAGES
from ivfml.network.summary import StageSummary, Summary

_YEARS, _LEAST_PATIENTS = 10, 50
_LEAST_BEHIND_A_TERM = 10
"""The effective number of patients, which is never more than the number who have the term at all."""
NOISE = 0.3
"""The SD that is added to an estimate, in its own standard errors."""
_MOST_DRAWS, _MADE_UP_PATIENTS = 400, 3


def summarise(export: Export) -> Summary:
    """From a linked export. The fit knows nothing of the network, or other clinics' evidence would be counted twice."""
    learner, stages = Learner(export), {}
    recent = learner.since(pd.Timestamp(export.as_of) - pd.DateOffset(years=_YEARS))
    patients = export.cycles["patient_id"].factorize(sort=True)[0]
    patients = np.where(patients < 0, len(patients) + np.arange(len(patients)), patients)
    for name in (each for each in learner.records.stages if not STAGES[each].only_watched):
        try:
            fit = learner.stage(name, recent)
        except FitError:
            continue
        _, patient = np.unique(patients[fit.rows.observed.cycles], return_inverse=True)
        if patient.max(initial=0) + 1 >= _LEAST_PATIENTS:
            by_patient = np.array([np.bincount(patient, each) for each in fit.gradients], dtype=float)
            stages[name] = _of_stage(fit, by_patient)
    habits = learner.records.habits
    return Summary(
        as_of=export.as_of,
        banded=tuple(sorted(export.bands)),
        columns=tuple(name for name, column in COLUMNS.items() if export.columns.get(name) == column),
        habits=habits.model_copy(
            update={name: float(f"{value:.2g}") for name, value in habits if isinstance(value, float)}
        ),
        stages=stages,
    )


def secret_noise(*values: Floats) -> np.random.Generator:
    """Seeded by figures that are never shared. The same rows give the same noise, and any others a fresh draw."""
    whole = np.sort(np.vstack(values).astype(float).round(2) + 0.0)
    return np.random.default_rng(list(hashlib.sha256(np.nan_to_num(whole, nan=-9).tobytes()).digest()))


def _of_stage(fit: StageFit, by_patient: Floats) -> StageSummary:
    # The rows, and not the fit, whose last digits differ between machines.
    observed, scores = fit.rows.observed, fit.rows.scores
    random = secret_noise(*observed.seen.values(), *(each.values(observed.facts) for each in scores.values()))
    squares, fourths = (by_patient**2).sum(axis=1), (by_patient**4).sum(axis=1)
    shared = (squares**2 > _LEAST_BEHIND_A_TERM * fourths) & [".own:" not in name for name in fit.prior.names]
    gradients = fit.gradients[shared]
    # The made-up patients hide any combination of terms that only one real patient has.
    information = gradients @ gradients.T + np.diag(_MADE_UP_PATIENTS * fourths[shared] / squares[shared])
    noise = NOISE * np.linalg.cholesky(information) @ random.normal(size=len(information))
    step = np.linalg.solve(information + fit.prior.precision[shared][:, shared], noise)
    patients = by_patient.shape[1]
    return StageSummary(
        terms={name: [term.name for term in score.terms if not term.own] for name, score in scores.items()},
        moments={name: _moments(score, patients, random) for name, score in scores.items() if score.terms},
        names=np.array(fit.prior.names)[shared].tolist(),
        estimate=_written(fit.params[shared] + step),
        gradient=_written(gradients.sum(axis=1) + noise - information @ step),
        information=_blurred_root(information / (1 + NOISE**2), patients, random),
    )


def _moments(score: Score, patients: int, random: np.random.Generator) -> tuple[Moments, ...]:
    shared, found = np.array([not term.own for term in score.terms]), []
    made_up = np.diag([term.spread**2 for term in score.terms]) * _MADE_UP_PATIENTS / min(patients, _MOST_DRAWS)
    for each in score.moments:
        covariance = (each.covariance + made_up)[shared][:, shared]
        noise = np.linalg.cholesky(covariance / min(patients, _MOST_DRAWS)) @ random.normal(size=len(covariance))
        mean = _written(np.array(each.mean)[shared] + noise)
        found.append(Moments(mean=mean, root=_blurred_root(covariance, patients, random)))
    return tuple(found)


def _blurred_root(matrix: Floats, patients: int, random: np.random.Generator) -> list[list[float]]:
    """The covariance of some random vectors that have this one. It is right on average (Blocki and others, 2012)."""
    count = max(min(patients, _MOST_DRAWS), len(matrix) + _LEAST_PATIENTS)
    draws = np.linalg.cholesky(matrix) @ random.normal(size=(len(matrix), count))
    return [_written(row[: at + 1]) for at, row in enumerate(np.linalg.cholesky(draws @ draws.T / count))]


def _written(values: Floats) -> list[float]:
    return [round(float(f"{value:.3g}"), 5) for value in values]
