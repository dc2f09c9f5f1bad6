"""Runs a clinic's retrainings one after another, with the product's own cadences, training and gate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date

from ivfml.data.outcome import BIRTH
from ivfml.errors import FitError, NotApplicableError
from ivfml.families.family import CATEGORY
from ivfml.families.regression import pooled_regression
from ivfml.models.model import Model
from ivfml.models.predictors.predictor import Predictor
from ivfml.training.cadence import Basis, step_due
from ivfml.training.job import Job, Trained
from ivfml.training.report import Period
from ivfml.training.retraining import RetrainingResult, retrain
from ivfml.training.split import enough_to_fit


@dataclass(frozen=True)
class Round:
    day: date
    done: RetrainingResult
    served: Model | None
    """From this day to the next round."""
    refitted: Predictor | None
    """A ridge regression of the main event on every mature row, with no gate and no level."""
    never_updated: Predictor | None
    """The first such regression."""


def rounds(jobs: Iterable[Job]) -> Iterator[Round]:
    """Each job holds the exports of one day. Whatever would wait for a reviewer is approved at once."""
    champion: Trained | None = None
    windows: dict[str, Period] = {}
    first, last, has_served = None, None, False
    for each in jobs:
        job = replace(
            each,
            policy=each.policy.model_copy(update={"approval_required": False}),
            champion=(1, champion.model) if champion else None,
            earlier_windows=dict(windows),
            method=last.method if last else None,
            for_readers=False,
        )
        export, lenders = job.export, dict.fromkeys(job.lenders, "")
        now = Basis(as_of=export.as_of, rows=len(export.cycles), export=str(export.as_of), lenders=lenders)
        due = step_due(now, last, serving=bool(champion), unsettled=has_served and not champion)
        done = retrain(job, champion.report if champion else None, due)
        if done.challenger:
            windows.setdefault(done.challenger.fingerprint, done.challenger.report.validation_period)
        champion = done.successor or (None if done.succession and done.succession.suspend else champion)
        last, has_served = done.cadence(now, last), has_served or bool(champion)
        refitted = _plain_regression(job)
        first = first or refitted
        yield Round(job.export.as_of, done, champion.model if champion else None, refitted, first)


def _plain_regression(job: Job) -> Predictor | None:
    try:
        training = job.followers.cohort.training(job.options, job.seed)
        happened = training.outcome.events[0].happened(training.levels)
        binary = replace(training, rows=training.rows.assign(**{CATEGORY: happened.astype(float)}), outcome=BIRTH)
        return pooled_regression(binary) if enough_to_fit(happened) else None
    except (FitError, NotApplicableError):
        return None
