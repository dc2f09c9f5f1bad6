"""Calibration: how well predicted chances agree with observed rates."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, expit

from ivfml.arrays import Floats, Integers, Mask
from ivfml.stats.chances import FLOOR, log_odds
from ivfml.stats.logistic import fit_logistic
from ivfml.validation.evidence import Agreement, Estimate, Significance, two_sided_p
from ivfml.validation.intervals import Clusters, PatientNumbers, clusters, rate_bounds

_FEW_EVENTS = 15


def agreement(happened: Mask, chance: Floats, patients: PatientNumbers) -> Agreement:
    """Observed against expected events, and the Z-test of the mean residual.

    The ratio R = Σy / Σp has influence (y - R p) / Σp. Its clustered variance is turned into an effective sample
    size, as Korn and Graubard do for surveys, and the interval is a binomial one at that size. Unlike an interval
    for log R, it holds down to no events. A few events cannot show their own variance, which is near zero if they
    happen to fall on the likeliest rows, so the size is then at most the number of rows.
    """
    grouped = clusters(patients)
    rows, observed, expected = len(happened), int(happened.sum()), float(chance.sum())
    rate, possible = observed / rows, expected > FLOOR
    error = grouped.standard_error((happened - (chance * observed / expected if possible else rate)) / rows)
    if error is not None and (error < FLOOR / rows or observed in (0, rows)):
        error = None
    effective = rate * (1 - rate) / error**2 if error else grouped.count
    if min(observed, rows - observed) < _FEW_EVENTS:
        effective = min(effective, rows)
    low, high = rate_bounds(rate, effective, 0.025)
    ratio = None
    if possible:
        scale = rows / expected
        se = error * scale if error else None
        ratio = Estimate(value=observed / expected, low=low * scale, high=high * scale, se=se, scale="log")
    z = _residual_z(happened, chance, grouped)
    return Agreement(
        rows=rows,
        patients=grouped.count,
        observed=observed,
        expected=expected,
        effective_rows=effective,
        rate_low=low,
        rate_high=high,
        ratio=ratio,
        z=z,
        p=None if z is None else two_sided_p(z),
    )


def _residual_z(happened: Mask, chance: Floats, patients: Clusters) -> float | None:
    # The sandwich collapses when a rare event happens not to occur, so the model's own variance is its floor.
    residuals = (happened - chance) / len(chance)
    se = max(
        patients.standard_error(residuals - residuals.mean()) or 0, float(np.sqrt(chance @ (1 - chance))) / len(chance)
    )
    return float(residuals.sum()) / se if se else None


@dataclass(frozen=True)
class Recalibration:
    params: Floats
    influence: Floats
    """(terms, rows): each row's first-order share of the error in each coefficient."""
    patients: Clusters

    @property
    def covariance(self) -> Floats:
        """The sandwich estimate."""
        totals = np.array([self.patients.totals(term) for term in self.influence])
        return np.asarray(totals @ totals.T * self.patients.count / (self.patients.count - 1))

    @property
    def last_term(self) -> Estimate:
        return self.patients.estimate(float(self.params[-1]), self.influence[-1])


def recalibrate(
    happened: Mask, design: Floats, patients: Clusters, offset: Floats | None = None
) -> Recalibration | None:
    """A logistic regression of the outcome on `design`, or None if it has no finite, unique estimate."""
    events = int(happened.sum())
    if min(events, len(happened) - events, patients.count) <= design.shape[1]:
        return None
    fit = fit_logistic(design, happened, offset=offset)
    if not fit.converged or fit.aliased.any() or fit.unbounded.any():
        return None
    residuals = happened - expit(design @ fit.params + (0 if offset is None else offset))
    return Recalibration(fit.params, fit.cov @ design.T * residuals, patients)


def uncertain_rows(happened: Mask, chance: Floats, patients: Clusters) -> tuple[Mask, Floats, Clusters]:
    """The outcomes, log-odds and patients of the rows whose prediction is not 0 or 1, and so has finite log-odds."""
    rows = (chance > FLOOR) & (chance < 1 - FLOOR)
    return happened[rows], log_odds(chance[rows]), patients if rows.all() else Clusters(patients.codes[rows])


def calibration_in_the_large(happened: Mask, chance: Floats, patients: Clusters) -> Estimate | None:
    """`a` in logit P(y) = a + logit p."""
    fit = recalibrate(happened, np.ones((len(chance), 1)), patients, log_odds(chance))
    return fit.last_term if fit else None


def calibration_slope(happened: Mask, chance: Floats, patients: Clusters) -> Estimate | None:
    """`b` in logit P(y) = a + b logit p. Predictions of 0 or 1 are left out, as in R's `rms::val.prob`."""
    happened, logits, patients = uncertain_rows(happened, chance, patients)
    if not len(logits) or np.ptp(logits) < FLOOR:
        return None
    fit = recalibrate(happened, np.column_stack([np.ones_like(logits), logits]), patients)
    return fit.last_term if fit else None


def quantile_groups(chance: Floats, groups: int) -> Integers:
    """Each row's group, from 0, of about equal size by predicted chance. Tied predictions share a group."""
    _, rank, ties = np.unique(chance, return_inverse=True, return_counts=True)
    middle = ties.cumsum() - ties / 2
    codes: Integers = np.unique((middle * groups // len(chance)), return_inverse=True)[1][rank]
    return codes


def hosmer_lemeshow(happened: Mask, chance: Floats, groups: int = 10) -> Significance | None:
    """Σ (O - E)² / (E (1 - E/n)) over g groups, on g degrees of freedom, since nothing was fitted to these rows.

    It takes rows to be independent. A group whose predictions are all 0 or 1, and correct, is not counted.
    """
    codes = quantile_groups(chance, groups)
    rows, observed, expected = np.bincount(codes), np.bincount(codes, happened), np.bincount(codes, chance)
    variance, floor = expected * (1 - expected / rows), FLOOR * rows
    counted = (variance > floor) | (np.abs(observed - expected) > 0.5)
    if not counted.any():
        return None
    statistic = float(((observed - expected) ** 2 / np.maximum(variance, floor))[counted].sum())
    freedom = int(counted.sum())
    return Significance(statistic=statistic, p=float(chdtrc(freedom, statistic)), degrees_of_freedom=freedom)


def spiegelhalter(happened: Mask, chance: Floats) -> Significance | None:
    """The Brier score against its expectation under calibration. It takes rows to be independent."""
    weight = 1 - 2 * chance
    variance = float(weight**2 @ (chance * (1 - chance)))
    if variance < FLOOR:
        return None
    z = float((happened - chance) @ weight / np.sqrt(variance))
    return Significance(statistic=z, p=two_sided_p(z))
