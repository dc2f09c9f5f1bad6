"""Multinomial logistic regression on arrays.

This fit and the logistic one are our own because a retraining runs hundreds of them, and because statsmodels' `MNLogit`
overflows on raw hCG and its square.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from ivfml.arrays import Floats, Integers
from ivfml.errors import FitError
from ivfml.stats.estimates import Fit, row_weights, whole_numbers
from ivfml.stats.numerics.newton import Derivatives, Likelihood, fit_concave
from ivfml.stats.numerics.scaling import Scaling, scale_columns


def fit_multinomial(
    design: ArrayLike,
    outcome: ArrayLike,
    levels: int,
    *,
    offset: ArrayLike | None = None,
    ridge: ArrayLike = 0.0,
    weights: ArrayLike | None = None,
    start: Floats | None = None,
) -> Fit:
    """Fit a multinomial logistic regression to independent rows by maximum likelihood.

        P(y = k) ∝ exp(offset[k] + x'b[k]), with b[0] = 0

    Args:
        design: (rows, columns), including the intercept.
        outcome: Each row's level, from 0 to `levels - 1`.
        levels: The number of levels. The result's `params` is (columns, levels - 1).
        offset: (rows, levels), with -inf for a level that a row cannot have.
        ridge: As in `fit_logistic`.
        weights: Frequency weights.
        start: Coefficients to start from.

    Example:
        >>> fit = fit_multinomial(np.ones((3, 1)), [0, 1, 2], 3, weights=[40, 20, 10])
        >>> np.exp(fit.params).round(2).tolist()
        [[0.5, 0.25]]
    """
    columns, one = scale_columns(design, ridge)
    y = whole_numbers(outcome, "The outcome's level", 0, levels - 1)
    shift = np.zeros((levels, len(y))) if offset is None else np.array(np.asarray(offset).T, dtype=float, order="C")
    if not np.isfinite(shift[y, np.arange(len(y))]).all():
        raise FitError("A row has an outcome that its offset rules out.")
    others = levels - 1
    back = np.kron(one.back, np.eye(others)).astype(float)
    scaling = Scaling(back, one.kept.repeat(others), one.ridge.repeat(others))
    fit = fit_concave(
        multinomial_likelihood(columns, y, shift, weights), scaling, None if start is None else start.ravel(), len(y)
    )
    aliased, unbounded = fit.aliased.reshape(-1, others), fit.unbounded.reshape(-1, others)
    return replace(fit, params=fit.params.reshape(-1, others), aliased=aliased, unbounded=unbounded)


def multinomial_likelihood(
    columns: Floats, y: Integers, offset: Floats, weights: ArrayLike | None = None
) -> Likelihood:
    size, others = len(columns), len(offset) - 1
    observed = np.arange(others + 1)[:, None] == y
    own = y * len(y) + np.arange(len(y))
    frequency = row_weights(weights, len(y))
    weighted = columns if weights is None else columns * frequency

    def likelihood(params: Floats) -> Derivatives:
        logits = offset.copy()
        logits[1:] += params.reshape(size, others).T @ columns
        logits -= logits.max(axis=0)
        chances = np.exp(logits)
        total = chances.sum(axis=0)
        chances /= total
        information = np.empty((size, others, size, others))
        for k, m in combinations_with_replacement(range(others), 2):
            weight = chances[k + 1] * ((k == m) - chances[m + 1])
            information[:, k, :, m] = information[:, m, :, k] = weighted * weight @ columns.T
        gradient = weighted @ (observed[1:] - chances[1:]).T
        return frequency @ (logits.take(own) - np.log(total)), gradient.ravel(), information.reshape(params.size, -1)

    return likelihood
