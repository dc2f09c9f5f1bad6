"""Hypothesis tests on fitted coefficients."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ivfml.arrays import Floats
from ivfml.errors import FitError, UsageError
from ivfml.stats.frames.samples import FittedRows


@dataclass(frozen=True)
class ChiSquaredTest:
    statistic: float
    df: int
    p_value: float


def normal_quantile(alpha: float) -> float:
    """The multiple of a standard error in a two-sided interval of level 1 - `alpha`."""
    if not 0 < alpha <= 0.5:
        raise UsageError("alpha is the share outside the interval: give 0.05 for a 95% interval.")
    return NormalDist().inv_cdf(1 - alpha / 2)


def contrasts(weights: Floats, estimates: Floats, root_cov: Floats, alpha: float = 0.05) -> pd.DataFrame:
    """Each row's weighted sum of the estimates, with its Wald interval and test. `root_cov` is `R` in `R R'`."""
    from statsmodels.stats.contrast import ContrastResults

    normal_quantile(alpha)  # statsmodels would take 0.95 for a 5% interval.
    # Its `t_test` makes the covariance of every pair of rows, which for a whole table would not fit in memory.
    effect, se = weights @ estimates, np.linalg.norm(weights @ root_cov, axis=1)
    found = ContrastResults(effect=effect, sd=se, statistic=effect / np.where(se > 0, se, np.nan), distribution="norm")
    low, high = found.conf_int(alpha).T
    return pd.DataFrame({"estimate": effect, "se": se, "low": low, "high": high, "p": np.atleast_1d(found.pvalue)})


def root_of(cov: Floats) -> Floats:
    """`R` with `R R'` the covariance. It is found from the correlations, which do not depend on units."""
    errors = np.sqrt(cov.diagonal())
    variances, axes = np.linalg.eigh(cov / np.outer(errors, errors))
    return np.asarray(errors[:, None] * axes * np.sqrt(variances.clip(0)))


def wald(estimates: Floats, cov: Floats) -> ChiSquaredTest:
    errors = np.sqrt(cov.diagonal())
    correlation, z = cov / np.outer(errors, errors), estimates / errors
    if np.linalg.matrix_rank(correlation) < len(z):
        raise FitError("These coefficients cannot be tested together, since their covariance is singular. Test fewer.")
    statistic = float(z @ np.linalg.solve(correlation, z))
    return ChiSquaredTest(statistic, len(z), float(chdtrc(len(z), statistic)))


def likelihood_ratio(gain: float, df: int, boundary: bool) -> ChiSquaredTest:
    """With a parameter on the `boundary` of its range, the null distribution is an equal mix of df - 1 and df."""
    statistic = max(2 * gain, 0.0)
    p_value = float(chdtrc(df, statistic))
    if boundary:
        p_value = (p_value + float(chdtrc(df - 1, statistic) if df > 1 else statistic < 1e-6)) / 2
    return ChiSquaredTest(statistic, df, p_value)


def require_nested(smaller: FittedRows, larger: FittedRows) -> None:
    if not (np.array_equal(smaller.outcome, larger.outcome) and np.array_equal(smaller.weights, larger.weights)):
        raise UsageError(
            f"The models must have the same outcome, weights and rows, in the same order; they used "
            f"{len(smaller.outcome):,} and {len(larger.outcome):,} rows. Leave out rows with a blank before both fits."
        )
    needed = [np.column_stack([smaller.designs[0], smaller.offset - larger.offset]), *smaller.designs[1:]]
    if not all(map(_spans, larger.designs, needed)):
        raise UsageError("Neither model is a special case of the other, so there is no test. Compare their AIC.")


def _spans(design: Floats, columns: Floats) -> bool:
    scaled = design / np.maximum(np.abs(design).max(axis=0), 1e-300)
    left = columns - scaled @ np.linalg.lstsq(scaled, columns)[0]
    return bool((np.abs(left).max(axis=0) <= 1e-6 * np.abs(columns).max(axis=0)).all())
