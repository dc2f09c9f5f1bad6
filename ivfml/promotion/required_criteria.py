"""Criteria that a model must be shown to meet. An interval that straddles the limit proves nothing either way."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Criterion, Verdict
from ivfml.public import LEAST_SHOWN, restated, too_few
from ivfml.validation.evidence import Agreement, Estimate, Evidence, critical_value
from ivfml.validation.intervals import exact_interval, ratio_bounds

if TYPE_CHECKING:
    from ivfml.families.family import RateLimit

NO_GAIN = 1e-9
"""A difference in log loss below this is rounding."""

_POWER = 0.8


def bounds_of(estimate: Estimate | None, enough: bool) -> Callable[[float], tuple[float, float]]:
    """The estimate's bounds as a function of the error rate. Without `enough` events, its interval is not used."""
    return estimate.bounds if estimate and enough else lambda alpha: (-math.inf, math.inf)


def spent(alpha: float, window_uses: int) -> float:
    """The error rate for a pass, reduced for each earlier challenger that was validated on the same rows."""
    return alpha / (1 + window_uses)


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def span(margin: tuple[float, float]) -> str:
    return f"{margin[0]:g} to {margin[1]:g}"


def confidence(alpha: float) -> str:
    """The two-sided level of an interval whose ends are each wrong with probability `alpha`."""
    return f"{100 - float(f'{200 * alpha:.2g}'):g}%"


@dataclass(frozen=True)
class Requirement:
    name: str
    label: str
    value: float | None
    bounds: Callable[[float], tuple[float, float]]
    """Lower and upper bounds at a one-sided error rate."""
    allowed: tuple[float, float]
    limit: str
    alpha: float
    """The error rate for a pass, on rows that no earlier challenger has used."""
    resolution: float
    """The smallest distance from the limit that is worth gathering cycles for."""
    claim: str
    """What a pass shows, as a clause."""
    failure: str
    digits: str = ".2f"
    counted: tuple[int, int] | None = None
    """The events and rows, if the value gives their number. Its figures are then those of the rounded count."""
    is_rate: bool = False

    @property
    def off_target(self) -> bool:
        return self.value is not None and not self.allowed[0] <= self.value <= self.allowed[1]

    def criterion(self, window_uses: int, to_fail: float) -> Criterion:
        """The verdict, with the interval that decided it. `to_fail` is the error rate for a failure."""
        least, most = self.allowed
        to_pass = spent(self.alpha, window_uses)
        alpha, (low, high) = to_fail, self.bounds(to_fail)
        if high < least or low > most:
            verdict, finding = Verdict.FAIL, self.failure
        else:
            alpha, (low, high) = to_pass, self.bounds(to_pass)
            if least <= low and high <= most:
                verdict, finding = Verdict.PASS, self.claim
            else:
                verdict, finding = Verdict.INSUFFICIENT_EVIDENCE, f"it is not yet shown that {self.claim}"
        shown, withheld = [self.value, finite(low), finite(high)], False
        if self.counted:
            events, rows = self.counted
            shown, withheld = restated(shown, events, rows if self.is_rate else None), too_few(events, rows)
            # Rounding must not carry a figure across the limit, to the side that the verdict has ruled out.
            below, above = (-math.inf, least), (most, math.inf)
            sides = {Verdict.PASS: self.allowed, Verdict.FAIL: below if high < least else above}
            floor, ceiling = sides.get(verdict, (-math.inf, math.inf))
            shown = [each and min(max(each, floor), ceiling) for each in shown]
        figures = "too few cycles to measure"
        if withheld:
            figures = f"withheld, as it rests on a count under {LEAST_SHOWN}"
        elif None not in shown:
            value, start, end = (format(number, self.digits) for number in shown)
            figures = f"{value}, {confidence(alpha)} interval {start} to {end}"
        finding = f"{finding[0].upper()}{finding[1:]}"
        criterion = Criterion(
            name=self.name,
            label=self.label,
            value=shown[0],
            low=shown[1],
            high=shown[2],
            limit=f"{confidence(alpha)} interval {self.limit}",
            verdict=verdict,
            reason=f"{finding} ({self.label}: {figures}).",
        )
        return criterion.without_figures(criterion.reason) if withheld else criterion

    def growth(self, window_uses: int) -> float:
        """How many times the present rows would settle this with 80% power, if the estimate holds."""
        alpha = spent(self.alpha, window_uses)
        low, high = self.bounds(alpha)
        if self.value is None or not math.isfinite(high):
            return 2
        se = (high - low) / (2 * critical_value(alpha))
        distance = max(min(abs(self.value - end) for end in self.allowed), self.resolution)
        return max(((critical_value(alpha) + critical_value(1 - _POWER)) * se / distance) ** 2, 2)


def requirements(evidence: Evidence, policy: Policy, *, enough: bool) -> list[Requirement]:
    """The criteria that a model must meet. For a count, `count_requirements` replace the main event's calibration."""
    against, main = evidence.against_control, evidence.main.model
    return [
        *([beats_control(against.log_loss_gain, policy, enough)] if against else []),
        has_skill(main.auc, policy, enough),
        *(
            []
            if evidence.count
            else [
                is_calibrated(main.agreement, evidence.main.label, policy),
                is_not_extreme(main.slope, policy, enough),
            ]
        ),
    ]


def beats_control(gain: Estimate | None, policy: Policy, enough: bool) -> Requirement:
    return Requirement(
        name="beats_control",
        label="Log loss saved against the control",
        value=gain.value if gain else None,
        bounds=bounds_of(gain, enough),
        allowed=(NO_GAIN, math.inf),
        limit="above 0",
        alpha=policy.control_alpha,
        resolution=0.005,
        claim="the model predicts better than the control",
        failure="the model predicts no better than the control",
        digits=".4f",
    )


def has_skill(auc: Estimate | None, policy: Policy, enough: bool) -> Requirement:
    # A constant beats a noisy control on log loss, yet tells no patient anything about herself.
    return Requirement(
        name="skill",
        label="AUC",
        value=auc.value if auc else None,
        bounds=bounds_of(auc, enough),
        allowed=(policy.min_auc, math.inf),
        limit=f"above {policy.min_auc:g}",
        alpha=policy.alpha,
        resolution=0.02,
        claim="the model tells better prospects from worse",
        failure="the model hardly tells better prospects from worse",
        digits=".3f",
    )


def is_calibrated(found: Agreement | None, label: str, policy: Policy) -> Requirement:
    way = "wrong" if found is None else "too high" if found.expected > found.observed else "too low"
    return Requirement(
        name="observed_expected",
        label="Observed/expected",
        value=found.ratio.value if found and found.ratio else None,
        bounds=partial(ratio_bounds, found) if found else bounds_of(None, enough=False),
        allowed=policy.ratio_margin,
        limit=f"inside {span(policy.ratio_margin)}",
        alpha=policy.alpha,
        resolution=0.05,
        claim=f"the chance of {label} is about right on average",
        failure=f"the chance of {label} is {way} on average",
        counted=(found.observed, found.rows) if found else None,
    )


def is_not_extreme(slope: Estimate | None, policy: Policy, enough: bool) -> Requirement:
    # On a few hundred cycles, a strong but overconfident model beats the control and escapes the slope's veto.
    return Requirement(
        name="slope_floor",
        label="Calibration slope",
        value=slope.value if slope else None,
        bounds=bounds_of(slope, enough),
        allowed=(policy.min_slope, math.inf),
        limit=f"above {policy.min_slope:g}",
        alpha=policy.alpha,
        resolution=0.1,
        claim="the predictions are not grossly overconfident",
        failure="the predictions are grossly overconfident",
    )


def under_limit(rate: "RateLimit", policy: Policy) -> Requirement:
    return Requirement(
        name=rate.name,
        label=rate.label,
        value=rate.events / rate.rows if rate.rows else None,
        bounds=lambda alpha: exact_interval(rate.events, rate.rows, 1 - 2 * alpha),
        allowed=(-math.inf, rate.limit),
        limit=f"(exact) below {rate.limit:g}",
        alpha=policy.alpha,
        resolution=rate.limit / 4,
        claim=f"the rate is under its limit of {100 * rate.limit:g}%",
        failure=f"the rate is over its limit of {100 * rate.limit:g}%",
        digits=".2%",
        counted=(rate.events, rate.rows),
        is_rate=True,
    )
