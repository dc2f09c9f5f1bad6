"""Fits the regression predictors, for any outcome."""

from collections.abc import Sequence

import numpy as np

from ivfml.arrays import Floats, Integers, Mask
from ivfml.families.family import Candidate, Training, Tuned
from ivfml.families.folds import held_out
from ivfml.models.predictors.adjusted import Adjusted
from ivfml.models.predictors.encoding import Variable, design, flexible
from ivfml.models.predictors.linear import Linear, level_shares
from ivfml.models.predictors.predictor import Predictor
from ivfml.stats.chances import log_odds
from ivfml.stats.counts import fit_tilt
from ivfml.stats.leaving_out import fits_without
from ivfml.stats.logistic import fit_logistic
from ivfml.stats.multinomial import fit_multinomial
from ivfml.validation.log_loss import row_log_loss

# A ridge is one over the prior variance of a coefficient; terms are on about unit scale.
RIDGES = (1000.0, 200.0, 40.0, 8.0)
POOLED_RIDGE = 20.0
# A clinic's calibration slope is expected within about 0.3 of one.
_SLOPE_RIDGE = 10.0


def fit_linear(training: Training, encoded: Sequence[Variable], ridge: float = 0.0) -> Linear:
    """Logistic or multinomial regression. Raises `FitError` where it does not converge."""
    terms = design(encoded, training.cycles)
    penalty = np.r_[0.0, np.full(terms.shape[1] - 1, ridge)]
    coefficients = _coefficients(terms, training.levels, len(training.outcome.levels), penalty)
    return Linear(variables=tuple(encoded), coefficients=coefficients.tolist())


def tune_linear(training: Training, encoded: Sequence[Variable], ridges: Sequence[float] = RIDGES) -> Tuned:
    """As `fit_linear`, with the ridge that cross-validates best."""
    terms = design(encoded, training.cycles)
    penalties = [np.r_[0.0, np.full(terms.shape[1] - 1, ridge)] for ridge in ridges]
    coefficients, out_of_fold = _tune(training, terms, penalties, None)
    return Tuned(Linear(variables=tuple(encoded), coefficients=coefficients.tolist()), out_of_fold)


def adjust(
    training: Training,
    base: Predictor,
    encoded: Sequence[Variable] = (),
    *,
    scores: Floats | None = None,
    slope_ridge: float = _SLOPE_RIDGE,
) -> Tuned:
    """Recalibrates `base` to the training rows, with local effects of `encoded` on top.

    For a count, this also corrects the shape of the distribution; see `fit_tilt`.

    `scores` are the base's out-of-fold probabilities, needed where it was fitted to these rows.
    """
    scores = base.chances(training.cycles) if scores is None else scores
    terms = np.column_stack([design(encoded, training.cycles), log_odds(1 - scores[:, 0])])
    ridges = RIDGES[:3] if encoded else (0.0,)
    penalties = [np.r_[0.0, np.full(terms.shape[1] - 2, ridge), slope_ridge] for ridge in ridges]
    coefficients, out_of_fold = _tune(training, terms, penalties, scores)
    adjusted = Adjusted(
        base=base, variables=tuple(encoded), coefficients=coefficients[:-1].tolist(), slopes=coefficients[-1].tolist()
    )
    return Tuned(adjusted, out_of_fold)


def pooled_regression(training: Training) -> Linear:
    return fit_linear(training, flexible(training.cycles, training.inputs), POOLED_RIDGE)


PENALISED = Candidate(
    "penalised",
    "Penalised regression with splines",
    lambda training: tune_linear(training, flexible(training.cycles, training.inputs)),
)


def _tune(training: Training, terms: Floats, penalties: Sequence[Floats], base: Floats | None) -> tuple[Floats, Floats]:
    """Walks from the strongest penalty to the weakest, and stops once the cross-validated loss rises."""
    observed, levels = training.levels, len(training.outcome.levels)
    usable = np.ones(len(observed), dtype=bool) if base is None else base[np.arange(len(observed)), observed] > 0
    folds = list(held_out(training))

    def fit(rows: Mask, penalty: Floats, start: Floats | None) -> Floats:
        part = terms if rows.all() else terms.T.compress(rows, axis=1).T
        if base is not None and training.outcome.count:
            return fit_tilt(part, observed[rows], base[rows], penalty, start)
        return _coefficients(part, observed[rows], levels, penalty, None if base is None else base[rows], start)

    def quickly(penalty: Floats, whole: Floats) -> Sequence[Floats | None]:
        if training.outcome.count or len(folds) < 2:
            return [None] * len(folds)
        offset = np.zeros((len(observed), levels)) if base is None else _offset(base)
        part = terms if usable.all() else terms[usable]
        return fits_without([held[usable] for held in folds], part, observed[usable], offset[usable], penalty, whole)

    best: tuple[float, Floats, Floats] | None = None
    whole = None
    for penalty in penalties:
        whole = fit(usable, penalty, whole)
        out_of_fold = np.empty((len(observed), levels))
        for held, found in zip(folds, quickly(penalty, whole), strict=True):
            scores = (terms @ (fit(usable & ~held, penalty, whole) if found is None else found))[held]
            out_of_fold[held] = level_shares(scores, None if base is None else base[held])
        loss = float(row_log_loss(observed, out_of_fold)[usable].mean())
        if best and loss >= best[0]:
            break
        best = loss, whole, out_of_fold
    assert best is not None
    return best[1], best[2]


def _coefficients(
    terms: Floats,
    observed: Integers,
    levels: int,
    penalty: Floats,
    base: Floats | None = None,
    start: Floats | None = None,
) -> Floats:
    """(terms, levels - 1)."""
    offset = None if base is None else _offset(base)
    if levels > 2:
        fit = fit_multinomial(terms, observed, levels, offset=offset, ridge=penalty, start=start)
    else:
        fit = fit_logistic(
            terms,
            observed,
            offset=None if offset is None else offset[:, 1],
            ridge=penalty,
            start=None if start is None else start[:, 0],
        )
    return np.reshape(fit.require_converged().params, (terms.shape[1], levels - 1))


def _offset(base: Floats) -> Floats:
    """The log-odds of each level, but for a constant in each row."""
    if base.shape[1] == 2:
        return np.column_stack([np.zeros(len(base)), log_odds(base[:, 1])])
    with np.errstate(divide="ignore"):
        return np.log(base)
