"""Random-effects summaries of a model's performance across clinics."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, stdtrit

from ivfml.arrays import Floats
from ivfml.exhibits import Cell, Exhibit, Forest, ForestRow, Table
from ivfml.validation.evidence import Estimate, Evidence, Scores

_GRID = 41


@dataclass(frozen=True)
class RandomEffects:
    value: float
    low: float
    high: float
    between: float
    """τ, the standard deviation of the clinics' true values."""
    heterogeneity: float
    """I², the share of the spread that is not sampling error."""
    prediction: tuple[float, float] | None
    """Where a new clinic's true value should lie. It takes three clinics."""


def random_effects(values: ArrayLike, errors: ArrayLike) -> RandomEffects:
    """Fit y_i ~ N(μ, se_i² + τ²) to k ≥ 2 clinics by restricted maximum likelihood.

    The 95% interval is Knapp and Hartung's on k - 1 degrees of freedom, never narrower than the model's standard
    error allows (metafor's `test="adhoc"`). The prediction interval is μ ± t(k - 2) sqrt(τ² + se(μ)²).
    """
    y, within = np.asarray(values, dtype=float), np.asarray(errors, dtype=float) ** 2
    clinics = len(y)
    between = _restricted_variance(y, within)
    weights = 1 / (within + between)
    mean = float(weights @ y / weights.sum())
    variance = max(1, float(weights @ (y - mean) ** 2) / (clinics - 1)) / weights.sum()
    reach = float(stdtrit(clinics - 1, 0.975) * np.sqrt(variance))
    spread = float(stdtrit(clinics - 2, 0.975) * np.sqrt(variance + between))
    precision = 1 / within
    typical = (clinics - 1) * precision.sum() / (precision.sum() ** 2 - precision @ precision)
    return RandomEffects(
        value=mean,
        low=mean - reach,
        high=mean + reach,
        between=float(np.sqrt(between)),
        heterogeneity=float(between / (between + typical)),
        prediction=(mean - spread, mean + spread) if clinics > 2 else None,
    )


def _restricted_variance(y: Floats, within: Floats) -> float:
    # The restricted likelihood can have several peaks, so τ is found on ever finer grids and not by Newton's method.
    low, high = 0.0, float(np.ptp(y))
    for _ in range(6):
        taus = np.linspace(low, high, _GRID)
        weights = 1 / (within + taus[:, None] ** 2)
        total = weights.sum(axis=1)
        residuals = y - (weights @ y / total)[:, None]
        best = int(np.argmax((np.log(weights) - weights * residuals**2).sum(axis=1) - np.log(total)))
        low, high = taus[max(best - 1, 0)], taus[min(best + 1, _GRID - 1)]
    return float(taus[best] ** 2)


def _logit_auc(scores: Scores) -> tuple[float, float] | None:
    area = scores.auc
    if area is None or not (area.effective_rows or area.se):
        return None
    size = area.effective_rows or area.value * (1 - area.value) / (area.se or 1) ** 2
    # An AUC of 0 or 1 has no log-odds, so it is moved in by half an observation.
    share = area.value if 0 < area.value < 1 else (area.value * size + 0.5) / (size + 1)
    return float(logit(share)), 1 / math.sqrt(size * share * (1 - share))


def _log_ratio(scores: Scores) -> tuple[float, float] | None:
    found = scores.agreement
    if found.ratio is None:
        return None
    if found.ratio.se:
        return math.log(found.ratio.value), found.ratio.se / found.ratio.value
    # Half an event stands in for none, with a Poisson error, as in metafor.
    events = max(found.observed, 0.5)
    return math.log(events / found.expected), 1 / math.sqrt(events)


def _slope(scores: Scores) -> tuple[float, float] | None:
    return (scores.slope.value, scores.slope.se) if scores.slope and scores.slope.se else None


@dataclass(frozen=True)
class _Measure:
    name: str
    label: str
    of: Callable[[Scores], Estimate | None]
    pooled: Callable[[Scores], tuple[float, float] | None]
    """The estimate and its standard error, on the scale on which clinics are pooled."""
    back: Callable[[Floats], Floats]
    reference: float


_MEASURES = (
    _Measure("auc", "AUC", lambda scores: scores.auc, _logit_auc, expit, 0.5),
    _Measure("observed-expected", "Observed/expected", lambda scores: scores.agreement.ratio, _log_ratio, np.exp, 1),
    _Measure("slope", "Calibration slope", lambda scores: scores.slope, _slope, np.positive, 1),
)


def across_clinics(evidence: Mapping[str, Evidence]) -> list[Exhibit]:
    """A summary table and a forest plot for each of the main event's AUC, observed/expected and slope."""
    rows: list[list[Cell]] = []
    forests: list[Exhibit] = []
    left_out, shown = "", {clinic: each.main.model.public() for clinic, each in evidence.items()}
    for measure in _MEASURES:
        found = {clinic: estimate for clinic, scores in shown.items() if (estimate := measure.of(scores))}
        lines = [ForestRow(label=clinic, value=one.value, low=one.low, high=one.high) for clinic, one in found.items()]
        pooled = {clinic: pair for clinic, each in evidence.items() if (pair := measure.pooled(each.main.model))}
        if absent := [clinic for clinic in evidence if clinic not in pooled]:
            left_out += f" {measure.label} cannot be estimated at {', '.join(absent)}."
        if len(pooled) >= 2:
            summary = random_effects(*np.array(list(pooled.values())).T)
            value, low, high = measure.back(np.array([summary.value, summary.low, summary.high])).tolist()
            lines.append(ForestRow(label="All clinics", value=value, low=low, high=high))
            new = measure.back(np.array(summary.prediction)).tolist() if summary.prediction else [None, None]
            rows.append([measure.label, len(pooled), value, low, high, *new, summary.between, summary.heterogeneity])
        if lines:
            forests.append(
                Forest(
                    name=f"clinics-{measure.name}",
                    title=f"{measure.label} at each clinic",
                    x_label=measure.label,
                    rows=lines,
                    reference=measure.reference,
                )
            )
    table = Table(
        name="clinics-summary",
        title="Performance across clinics",
        note="Random-effects summaries with 95% intervals, and the range expected at a new clinic. τ is the spread "
        "between clinics: on the log-odds scale for AUC, and the log scale for observed/expected." + left_out,
        columns=["Measure", "Clinics", "Summary", "Low", "High", "New clinic from", "New clinic to", "τ", "I²"],
        rows=rows,
        percents=["I²"],
    )
    return [table, *forests] if rows else forests
