"""The first step: fits every candidate and chooses one, on the training rows alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ivfml.arrays import Floats
from ivfml.errors import FitError, NotApplicableError
from ivfml.families.family import Candidate, Training, Tuned
from ivfml.families.folds import cross_validate, predictor_of
from ivfml.families.journey import JOURNEY
from ivfml.models.predictors.predictor import Predictor
from ivfml.validation.intervals import mean_estimate
from ivfml.validation.log_loss import row_log_loss

# Log loss that is worth a second answer: about three points of a chance of a birth, or 6% of a count.
_MARGIN, _COUNT_MARGIN, _ALPHA = 0.002, 0.01, 0.05


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    predictor: Predictor | None = None
    out_of_fold: Floats | None = None
    loss: float | None = None
    error: FitError | NotApplicableError | None = None

    @property
    def problem(self) -> str:
        return str(self.error or "")


def fit_again(candidates: Iterable[Candidate], training: Training, name: str) -> Trial | None:
    """The candidate that an earlier selection chose. None if it no longer competes, or cannot be fitted."""
    found = (_try(each, training, compete=False) for each in candidates if each.eligible and each.name == name)
    return next((trial for trial in found if trial.predictor), None)


def try_candidates(candidates: Iterable[Candidate], training: Training) -> list[Trial]:
    return [_try(candidate, training, compete=candidate.eligible) for candidate in candidates]


def choose(trials: Sequence[Trial], training: Training) -> Trial:
    """The journey, unless a rival is shown to be better by enough to matter. Among rivals, the lowest log loss."""
    best = _best(trials)
    journey = next((trial for trial in trials if trial.candidate.name == JOURNEY and trial.loss is not None), best)
    if journey is best:
        return best
    assert journey.out_of_fold is not None
    assert best.out_of_fold is not None
    gain = row_log_loss(training.levels, journey.out_of_fold) - row_log_loss(training.levels, best.out_of_fold)
    margin = _COUNT_MARGIN if training.outcome.count else _MARGIN
    return best if mean_estimate(gain, training.patients).bounds(_ALPHA)[0] > margin else journey


def runner_up(trials: Sequence[Trial], failed: Trial) -> Trial | None:
    """The best rival, where it is the journey that failed the gate."""
    rivals = [trial for trial in trials if trial is not failed and trial.loss is not None]
    return _best(rivals) if rivals and failed.candidate.name == JOURNEY else None


def _best(trials: Sequence[Trial]) -> Trial:
    scored = [(trial.loss, position) for position, trial in enumerate(trials) if trial.loss is not None]
    if not scored:
        competing = [trial for trial in trials if trial.candidate.eligible]
        if not competing:
            raise NotApplicableError("The candidates that `compete` names borrow rows, and no other clinic lends any.")
        if all(isinstance(trial.error, NotApplicableError) for trial in competing):
            raise NotApplicableError(competing[0].problem)
        problems = " ".join(f"{trial.candidate.label}: {trial.problem}" for trial in competing)
        raise FitError(f"No candidate could be fitted. {problems}")
    return trials[min(scored)[1]]


def _try(candidate: Candidate, training: Training, *, compete: bool) -> Trial:
    try:
        fitted = candidate.fit(training)
        if not compete:
            return Trial(candidate, predictor_of(fitted), fitted.out_of_fold if isinstance(fitted, Tuned) else None)
        out_of_fold = fitted.out_of_fold if isinstance(fitted, Tuned) else cross_validate(candidate.fit, training)
    except (FitError, NotApplicableError) as error:
        return Trial(candidate, error=error)
    # A row that a candidate declines costs what the overall rate would, so declining hard rows wins nothing.
    overall = np.bincount(training.levels, minlength=out_of_fold.shape[1]) / len(out_of_fold)
    out_of_fold = np.where(np.isnan(out_of_fold), overall, out_of_fold)
    return Trial(candidate, predictor_of(fitted), out_of_fold, float(row_log_loss(training.levels, out_of_fold).mean()))
