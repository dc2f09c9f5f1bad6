"""The results of a validation. They hold aggregates only, and this module imports no slow library.

New evidence that is made of these parts becomes public with no more code: see `ivfml.public`.
"""

import math
from statistics import NormalDist
from typing import Literal, Self

from pydantic import Field

from ivfml.frozen import Frozen
from ivfml.public import Count, Figures, excess, figure, restated, rounded, share, too_few

MIN_PATIENTS = 10
"""The fewest patients in any subgroup, bin or point of a curve that is reported."""

Scale = Literal["identity", "log", "logit"]
Direction = Literal["lower", "similar", "higher"]


def critical_value(alpha: float, degrees_of_freedom: float | None = None) -> float:
    """The value of a standard normal variable, or of Student's t, that is exceeded with probability `alpha`."""
    if degrees_of_freedom is None:
        return -NormalDist().inv_cdf(alpha)
    from scipy.special import stdtrit

    return -float(stdtrit(degrees_of_freedom, alpha))


def two_sided_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def _wald(value: float, reach: float, scale: Scale) -> tuple[float, float]:
    """`value` ± `reach`, made symmetric on `scale` by the delta method."""
    if scale == "identity" or reach == 0:
        return value - reach, value + reach
    if scale == "log":
        return value * math.exp(-reach / value), value * math.exp(reach / value)
    odds, factor = value / (1 - value), math.exp(reach / (value * (1 - value)))
    return odds / (odds + factor), odds / (odds + 1 / factor)


def wilson(share: float, rows: float, z: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    centre, reach = share + z**2 / (2 * rows), z * math.sqrt(share * (1 - share) / rows + (z / (2 * rows)) ** 2)
    return max((centre - reach) / (1 + z**2 / rows), 0.0), min((centre + reach) / (1 + z**2 / rows), 1.0)


class Estimate(Figures):
    """A value with its 95% interval, where the data give one."""

    value: float
    low: float | None = None
    high: float | None = None
    se: float | None = None
    """In the value's own units."""
    scale: Scale = "identity"
    """The scale on which its sampling distribution is close to normal."""
    degrees_of_freedom: float | None = None
    """Of the standard error. If given, the interval uses Student's t."""
    effective_rows: float | None = None
    """For a proportion. If given, the interval is Wilson's at this sample size."""

    @classmethod
    def normal(cls, value: float, se: float | None) -> Self:
        return cls(value=value, se=se).with_interval()

    def with_interval(self) -> Self:
        if self.se is None:
            return self
        low, high = self.bounds(0.025)
        return self.model_copy(update={"low": low, "high": high})

    def bounds(self, alpha: float) -> tuple[float, float]:
        """One-sided lower and upper confidence bounds, each at level 1 - `alpha`."""
        if self.se is None:
            return -math.inf, math.inf
        critical = critical_value(alpha, self.degrees_of_freedom)
        if self.effective_rows is not None:
            return wilson(self.value, self.effective_rows, critical)
        return _wald(self.value, critical * self.se, self.scale)


class Significance(Figures):
    statistic: float
    p: float
    degrees_of_freedom: int | None = None


class Agreement(Figures):
    """Observed against expected events in some rows."""

    rows: Count
    patients: Count
    observed: Count
    expected: float
    effective_rows: float
    """The effective sample size: the number of independent rows of equal risk that would give the same variance."""
    rate_low: float
    rate_high: float
    """The 95% interval of the observed rate, at that size."""
    ratio: Estimate | None
    """Observed/expected; None where nothing was expected."""
    z: float | None
    """The mean residual over its standard error."""
    p: float | None

    @property
    def observed_rate(self) -> float:
        return self.observed / self.rows

    @property
    def expected_rate(self) -> float:
        return self.expected / self.rows

    @property
    def too_few(self) -> bool:
        return too_few(self.observed, self.rows)

    def public(self) -> Self:
        shown = super().public().model_copy(update={"effective_rows": float(rounded(self.effective_rows))})
        if self.too_few:
            return shown.model_copy(update={"rate_low": 0.0, "rate_high": 1.0, "ratio": None, "z": None, "p": None})
        _, low, high = restated([self.observed_rate, self.rate_low, self.rate_high], self.observed, self.rows)
        ratio = None
        if self.ratio:
            value, *ends = restated([self.ratio.value, self.ratio.low, self.ratio.high], self.observed)
            ratio = Estimate(value=value, low=ends[0], high=ends[1], scale="log")
        z = self.z and round(self.z * excess(self.observed, self.expected), 1)
        p = None if z is None else figure(two_sided_p(z))
        return shown.model_copy(update={"rate_low": low, "rate_high": high, "ratio": ratio, "z": z, "p": p})

    def __add__(self, other: "Agreement") -> "Agreement":
        """Two groups as one, with the interval of their rate and no test."""
        rows, observed = self.rows + other.rows, self.observed + other.observed
        effective = min(self.effective_rows + other.effective_rows, rows)
        low, high = wilson(observed / rows, effective, critical_value(0.025))
        return Agreement(
            rows=rows,
            patients=max(self.patients, other.patients),  # At least: some patients may be in both.
            observed=observed,
            expected=self.expected + other.expected,
            effective_rows=effective,
            rate_low=low,
            rate_high=high,
            ratio=None,
            z=None,
            p=None,
        )


class Scores(Figures):
    """One model's predictions of one event."""

    agreement: Agreement
    auc: Estimate | None
    intercept: Estimate | None
    """Calibration-in-the-large: the log-odds to add, with the slope fixed at 1."""
    slope: Estimate | None
    brier: float
    log_loss: float
    hosmer_lemeshow: Significance | None
    spiegelhalter: Significance | None
    impossible: Count = 0
    """Rows whose observed outcome was given a probability of 0. The slope and the calibration curve leave them out."""

    def public(self) -> Self:
        found, update = self.agreement, dict[str, object](impossible=self.impossible and rounded(self.impossible))
        if found.too_few:
            update |= dict.fromkeys(("auc", "intercept", "slope", "hosmer_lemeshow", "spiegelhalter"))
            update |= {"brier": math.nan, "log_loss": math.nan}
        elif intercept := self.intercept:
            move = (excess(found.observed, found.expected) - 1) * intercept.value
            ends = {name: end + move for name in ("value", "low", "high") if (end := getattr(intercept, name))}
            update["intercept"] = intercept.model_copy(update=ends).public()
        return super().public().model_copy(update=update)


class Subgroup(Figures):
    label: str
    agreement: Agreement
    auc: Estimate | None = None

    def public(self) -> Self:
        return super().public().model_copy(update={"auc": None} if self.agreement.too_few else {})


class Curve(Frozen):
    x: list[float] = []
    y: list[float] = []
    low: list[float] | None = None
    high: list[float] | None = None


class Reclassified(Figures):
    """The rows for which the model predicts a lower, a similar or a higher chance than the control."""

    direction: Direction
    agreement: Agreement
    control_expected: float


class Curves(Figures):
    roc: Curve
    control_roc: Curve | None
    calibration: Curve
    """Smooth, with a pointwise band. Empty where it cannot be fitted."""
    risk_groups: list[Agreement]
    """Up to ten, from the lowest predicted risk to the highest."""
    distribution: Curve
    net_benefit: Curve
    control_net_benefit: Curve | None
    reclassification: list[Reclassified]

    def coarsened(self, total: Agreement) -> Self:
        """Moving in steps of five cycles, and with each risk group joined to its neighbours until it can be shown."""

        def stepped(curve: Curve | None, across: int | None, up: int) -> Curve | None:
            if curve is None:
                return None
            x = [share(each, across) for each in curve.x] if across else curve.x
            return Curve(x=x, y=[share(each, up) for each in curve.y])

        groups: list[Agreement] = []
        for group in self.risk_groups:
            groups.append(groups.pop() + group if groups and groups[-1].too_few else group)
        while len(groups) > 1 and groups[-1].too_few:
            groups.append(groups.pop() + groups.pop())
        roc, of_rows = (total.rows - total.observed, total.observed), (None, total.rows)
        update: dict[str, object] = {name: stepped(getattr(self, name), *roc) for name in ("roc", "control_roc")}
        for name in ("distribution", "net_benefit", "control_net_benefit"):
            update[name] = stepped(getattr(self, name), *of_rows)
        return self.model_copy(update=update | {"risk_groups": groups})


class EventEvidence(Figures):
    name: str
    label: str
    model: Scores
    control: Scores | None
    auc_gain: Estimate | None
    """The model's AUC less the control's, paired."""
    reclassified: float | None
    """The share of rows whose odds differ from the control's by more than a factor of 1.25."""
    subgroups: list[Subgroup]
    curves: Curves | None = None
    bootstrap_auc: Estimate | None = None
    """The percentile interval over resampled patients, where it was asked for."""
    risk_groups: list[Agreement] = Field([], exclude=True)
    """For the gate. They are stored only as part of `curves`."""

    def public(self) -> Self:
        total = self.model.agreement
        update: dict[str, object] = {"risk_groups": []}
        if total.too_few:
            update |= {"subgroups": [], **dict.fromkeys(("auc_gain", "reclassified", "curves", "bootstrap_auc"))}
        else:
            update["curves"] = self.curves and self.curves.coarsened(total)
            update["reclassified"] = self.reclassified and share(self.reclassified, total.rows)
        return Figures.public(self.model_copy(update=update))


class Means(Figures):
    """The observed against the predicted mean of a count, in some rows."""

    rows: Count
    observed: float
    expected: float
    ratio: Estimate | None

    def public(self) -> Self:
        digits = 1 if rounded(self.rows) < 100 else 2
        means = {"observed": round(self.observed, digits), "expected": round(self.expected, digits)}
        return super().public().model_copy(update=means)


class CountScores(Figures):
    """One model's predictions of a count."""

    means: Means
    slope: Estimate | None
    """Of the count on its predicted mean."""
    coverage: float
    """The share of rows inside their range, from the 10th to the 90th percentile."""
    coverage_error: Estimate
    """That share, less the share that the model itself puts inside the ranges."""
    width: float
    ranked_score: float
    """The squared error of the cumulative distribution, summed over the counts."""

    def public(self) -> Self:
        return Figures.public(self.model_copy(update={"coverage": share(self.coverage, self.means.rows)}))


class CountEvidence(Figures):
    label: str
    model: CountScores
    control: CountScores | None
    subgroups: dict[str, Means]
    by_mean: list[Means]
    """Up to ten groups, from the lowest predicted mean to the highest."""


class ModelComparison(Figures):
    """A model against another on the same rows. A positive gain favours the model."""

    rows: Count
    patients: Count
    events: Count
    log_loss: float
    other_log_loss: float
    log_loss_gain: Estimate
    log_likelihood_ratio: float
    """The natural logarithm of how much likelier the outcomes are under the model."""
    auc_gain: Estimate | None

    def public(self) -> Self:
        update: dict[str, object] = {"log_likelihood_ratio": self.log_likelihood_ratio * rounded(self.rows) / self.rows}
        if too_few(self.events, self.rows):
            update = dict.fromkeys(("log_loss", "other_log_loss", "log_likelihood_ratio"), math.nan)
            update |= {"log_loss_gain": Estimate(value=math.nan), "auc_gain": None}
        return Figures.public(self.model_copy(update=update))


class Evidence(Figures):
    rows: Count
    patients: Count
    levels: list[str]
    events: list[EventEvidence]
    log_loss: float
    """Over every level of the outcome."""
    misclassification: float
    """The share of rows whose level was not the likeliest one."""
    confusion: list[list[Count]]
    """Observed levels down, likeliest levels across. Empty for a count."""
    against_control: ModelComparison | None
    count: CountEvidence | None = None
    second: "Evidence | None" = None
    """Of the model's second answer, once a further input is known."""
    when: str = ""
    """Of a second answer, such as "once the eggs are counted"."""

    @property
    def main(self) -> EventEvidence:
        return self.events[0]

    def public(self) -> "PublicEvidence":
        update: dict[str, object] = {"misclassification": share(self.misclassification, self.rows)}
        if self.main.model.agreement.too_few:
            update = {"events": [self.main], "confusion": [], "log_loss": math.nan, "misclassification": math.nan}
            update |= dict.fromkeys(("against_control", "count", "second"))
        return PublicEvidence.model_construct(**dict(Figures.public(self.model_copy(update=update))))

    def metrics(self) -> dict[str, float]:
        """Every defined figure under a flat key. Events after the main one are prefixed with their name.

        For a count, `observed_expected` is that of the mean, and the main event's is prefixed too.
        """
        found: dict[str, float | None] = {
            "n": self.rows,
            "patients": self.patients,
            "outcome_log_loss": self.log_loss,
            "misclassification": self.misclassification,
        }
        if self.against_control:
            found |= _flat("log_loss_gain", self.against_control.log_loss_gain)
            found["log_likelihood_ratio"] = self.against_control.log_likelihood_ratio
        for event in self.events:
            prefix = "" if event is self.main else f"{event.name}."
            found |= {prefix + key: value for key, value in _event_metrics(event).items()}
        if self.count:
            ratio = _flat(f"{self.main.name}.observed_expected", self.main.model.agreement.ratio)
            found |= ratio | _count_metrics(self.count)
        if self.second and self.second.count:
            found |= {f"second.{key}": value for key, value in _count_metrics(self.second.count).items()}
        return {key: value for key, value in found.items() if value is not None}


class PublicEvidence(Evidence):
    """The only evidence that is drawn or written. The gate judges the exact kind."""

    def public(self) -> Self:
        return self


def _flat(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    if estimate is None:
        return {}
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _count_metrics(count: CountEvidence) -> dict[str, float | None]:
    model = count.model
    return {
        "observed_mean": model.means.observed,
        "expected_mean": model.means.expected,
        **_flat("observed_expected", model.means.ratio),
        **_flat("mean_slope", model.slope),
        "coverage": model.coverage,
        **_flat("coverage_error", model.coverage_error),
        "ranked_score": model.ranked_score,
        "control_ranked_score": count.control.ranked_score if count.control else None,
    }


def _event_metrics(event: EventEvidence) -> dict[str, float | None]:
    model = event.model
    found = {
        "events": model.agreement.observed,
        "expected": model.agreement.expected,
        **_flat("auc", model.auc),
        **_flat("auc_gain", event.auc_gain),
        **_flat("observed_expected", model.agreement.ratio),
        **_flat("calibration_in_the_large", model.intercept),
        **_flat("calibration_slope", model.slope),
        "brier": model.brier,
        "log_loss": model.log_loss,
        "residual_z": model.agreement.z,
        "residual_p": model.agreement.p,
        "reclassified": event.reclassified,
    }
    if test := model.hosmer_lemeshow:
        found |= {"hosmer_lemeshow": test.statistic, "hosmer_lemeshow_p": test.p}
    if control := event.control:
        found |= _flat("control_auc", control.auc)
        found |= {"control_brier": control.brier, "control_log_loss": control.log_loss}
    return found
