"""The gate for a clinic whose own patients settle nothing: validation at other clinics, updated by its own.

docs/methods/network.md has the reasons and measured error rates.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ivfml.arrays import Floats
from ivfml.network.measures import LEAST_VALIDATORS, Measure
from ivfml.promotion.policy import Policy
from ivfml.promotion.required_criteria import Requirement, confidence, span
from ivfml.promotion.verdict import Criterion, Verdict
from ivfml.stats.chances import expit
from ivfml.validation.evidence import Agreement, Estimate, Evidence

_UNLIKE, _HOW_UNLIKE = 0.05, 8.0
"""The chance that a clinic is unlike the others, and how many times wider its departure then is."""
_STANDARD = np.linspace(-9, 9, 721)


class Scale(NamedTuple):
    forth: Callable[[float], float]
    back: Callable[[float], float]
    spread: float
    """The SD between clinics that is thought likely before any is seen."""
    of_the_mean: bool = False
    """A clinic's own level corrects this one, and the ranges allow for it, so only the network's mean must be right."""


_RATIO = Scale(math.log, math.exp, 0.1, of_the_mean=True)
_SCALES = {
    "beats_control": Scale(float, float, 0.004),
    "skill": Scale(lambda auc: math.log(auc / (1 - auc)), lambda odds: float(expit(np.array(odds))), 0.12),
    "slope_floor": Scale(float, float, 0.12),
    "coverage": Scale(float, float, 0.02, of_the_mean=True),
}


def _scale(name: str) -> Scale:
    return _SCALES.get(name.removeprefix("second."), _RATIO)


def measures(evidence: Evidence, policy: Policy) -> dict[str, Measure]:
    """By criterion, and for each event and subgroup. None rests on fewer events than the gate asks for."""

    def ratio(found: Agreement) -> Estimate | None:
        enough = min(found.observed, found.rows - found.observed, found.patients) >= policy.min_events
        return found.ratio if enough else None

    main, count, found = evidence.main.model, evidence.count, dict[str, Estimate | None]()
    if ratio(main.agreement):
        found = {"skill": main.auc, "slope_floor": main.slope, "observed_expected": main.agreement.ratio}
        found["beats_control"] = evidence.against_control.log_loss_gain if evidence.against_control else None
        if count:
            found |= {"observed_expected": count.model.means.ratio, "slope_floor": count.model.slope}
            found["coverage"] = count.model.coverage_error
    for event in evidence.events:
        found[f"residuals.{event.label}"] = ratio(event.model.agreement)
    for group in evidence.main.subgroups:
        found[f"residuals.{evidence.main.label} ({group.label})"] = ratio(group.agreement)
    scaled = {name: _measure(each, _scale(name)) for name, each in found.items() if each and each.se}
    second = measures(evidence.second, policy) if evidence.second else {}
    return {name: each for name, each in scaled.items() if each} | {f"second.{k}": v for k, v in second.items()}


def _measure(estimate: Estimate, scale: Scale) -> Measure | None:
    assert estimate.se
    try:
        low, value, high = (scale.forth(estimate.value + way * estimate.se / 100) for way in (-1, 0, 1))
    except (ValueError, ZeroDivisionError):
        return None
    return Measure(value=value, se=50 * (high - low))


@dataclass(frozen=True)
class Combined:
    """What is believed of a measure, as chances on a grid of its values."""

    scale: Scale
    values: Floats
    chances: Floats
    own_share: float

    def quantile(self, share: float) -> float:
        return self.scale.back(float(np.interp(share, self.chances.cumsum() - self.chances / 2, self.values)))

    def bounds(self, alpha: float) -> tuple[float, float]:
        return self.quantile(alpha), self.quantile(1 - alpha)


def combine(others: Sequence[Measure], own: Measure | None, scale: Scale) -> Combined:
    """A random-effects meta-analysis with a half-normal prior on the spread, which the clinic's own measure updates."""
    y, within = np.array([(each.value, each.se**2) for each in others]).T
    taus = scale.spread * np.linspace(0.05, 5, 34)
    weights = 1 / (within + taus[:, None] ** 2)
    precision = weights.sum(axis=1)
    mean = weights @ y / precision
    fit = (np.log(weights) - weights * (y - mean[:, None]) ** 2).sum(axis=1) - np.log(precision)
    likely = np.exp((fit := fit - (taus / scale.spread) ** 2) / 2 - fit.max() / 2)
    likely /= likely.sum()
    variance = 1 / precision + (0 if scale.of_the_mean else taus**2)
    centre, sd = likely @ mean, math.sqrt(likely @ variance)
    own = None if scale.of_the_mean else own
    values = np.sort(np.r_[centre + sd * _STANDARD, own.value + own.se * _STANDARD if own else []])
    density = likely @ _normal(values, mean[:, None], np.sqrt(variance)[:, None])
    if own:
        density = (1 - _UNLIKE) * density + _UNLIKE * _normal(values, centre, _HOW_UNLIKE * sd)
        density = (density + 1e-200) * _normal(values, own.value, own.se)
    chances = density * np.gradient(values)
    return Combined(scale, values, chances / chances.sum(), sd**2 / (sd**2 + own.se**2) if own else 0)


def _normal(values: Floats, mean: Floats | float, sd: Floats | float) -> Floats:
    return np.asarray(np.exp(-(((values - mean) / sd) ** 2) / 2) / sd)


def network_criteria(
    others: Sequence[Mapping[str, Measure]], own: Mapping[str, Measure], limits: Sequence[Requirement], policy: Policy
) -> Iterator[Criterion]:
    """`limits` are the gate's requirements, with no figures yet."""
    if any("second.skill" in each for each in others):
        again = (replace(each, name=f"second.{each.name}", label=f"{each.label}, second answer") for each in limits)
        limits = [*limits, *again]
    for limit in limits:
        yield _required(limit, [each[limit.name] for each in others if limit.name in each], own.get(limit.name))
    yield _residuals(others, policy)


def _required(limit: Requirement, others: Sequence[Measure], own: Measure | None) -> Criterion:
    if len(others) < LEAST_VALIDATORS:
        undecided = limit.criterion(0, limit.alpha)
        return undecided.without_figures(f"Fewer than {LEAST_VALIDATORS} other clinics could measure: {limit.label}.")
    found = combine(others, own, _scale(limit.name))
    whose = f"{found.own_share:.0%} from this clinic" if found.own_share else "none from this clinic"
    label = f"{limit.label}, from {len(others)} other clinics and {whose}"
    return replace(limit, label=label, value=found.quantile(0.5), bounds=found.bounds).criterion(0, limit.alpha)


def _residuals(others: Sequence[Mapping[str, Measure]], policy: Policy) -> Criterion:
    """An event or a subgroup that is wrong at the other clinics, on average, would be wrong here."""
    names = [name for name in dict.fromkeys(name for each in others for name in each) if "residuals." in name]
    alpha, wrong = policy.residual_alpha / (2 * len(names) or 1), []
    for name in names:
        if len(measured := [each[name] for each in others if name in each]) >= LEAST_VALIDATORS:
            found = combine(measured, None, _RATIO)
            (low, high), ratio = found.bounds(alpha), found.quantile(0.5)
            clear = high < policy.trivial_ratio[0] or low > policy.trivial_ratio[1]
            if clear and not policy.material_ratio[0] < ratio < policy.material_ratio[1]:
                wrong.append(f"{name.partition('residuals.')[2]}, observed/expected {ratio:.2f}")
    finding = f"is clearly wrong for {'; '.join(wrong)}" if wrong else "shows no clear error for any event or subgroup"
    return Criterion(
        name="network_residuals",
        label="Observed/expected at other clinics, by event and subgroup",
        value=None,
        low=None,
        high=None,
        limit=f"inside {span(policy.material_ratio)}, or {confidence(alpha)} interval reaches "
        f"{span(policy.trivial_ratio)}",
        verdict=Verdict.FAIL if wrong else Verdict.PASS,
        reason=f"At the other clinics the chance {finding}.",
    )
