"""The gate's criteria for a count: its mean, how far the mean varies, and its range."""

import math

from ivfml.promotion.policy import Policy
from ivfml.promotion.required_criteria import Requirement, bounds_of, confidence, finite, is_not_extreme, span
from ivfml.promotion.verdict import Criterion, Verdict
from ivfml.validation.evidence import CountEvidence, CountScores, Means


def count_requirements(found: CountScores | None, label: str, policy: Policy, *, enough: bool) -> list[Requirement]:
    ratio, slope, error = (found.means.ratio, found.slope, found.coverage_error) if found else (None,) * 3
    way = "wrong" if ratio is None else "too high" if ratio.value < 1 else "too low"
    held = "the wrong share of" if error is None else "too few" if error.value < 0 else "too many"
    margin = policy.coverage_margin
    return [
        Requirement(
            name="observed_expected",
            label="Observed/expected mean",
            value=ratio.value if ratio else None,
            bounds=bounds_of(ratio, enough),
            allowed=policy.mean_margin,
            limit=f"inside {span(policy.mean_margin)}",
            alpha=policy.alpha,
            resolution=0.03,
            claim=f"the mean number of {label} is about right",
            failure=f"the mean number of {label} is {way}",
        ),
        is_not_extreme(slope, policy, enough),
        Requirement(
            name="coverage",
            label="Share inside the 80% range, less that predicted",
            value=error.value if error else None,
            bounds=bounds_of(error, enough),
            allowed=(-margin, margin),
            limit=f"inside {span((-margin, margin))}",
            alpha=policy.alpha,
            resolution=0.02,
            claim="the ranges hold about as many cycles as they should",
            failure=f"the ranges hold {held} cycles",
            digits=".3f",
        ),
    ]


def mean_veto(found: CountEvidence, policy: Policy, alpha: float) -> Criterion:
    """The mean in all rows and in each subgroup. `alpha` is shared among both tails of every such test."""
    groups = {"All cycles": found.model.means, **found.subgroups}
    each, (least, most) = alpha / (2 * len(groups)), policy.trivial_ratio

    def excess(means: Means) -> float:
        """Positive where the whole interval lies outside the trivial range."""
        low, high = bounds_of(means.ratio, enough=True)(each)
        return max(low - most, least - high)

    label, worst = max(groups.items(), key=lambda group: excess(group[1]))
    failed, (low, high) = excess(worst) > 0, worst.ratio.bounds(each) if worst.ratio else (-math.inf, math.inf)
    finding = "is clearly wrong" if failed else "shows no clear error that matters"
    return Criterion(
        name="subgroups.mean",
        label="Observed/expected mean, worst subgroup",
        value=worst.ratio.value if worst.ratio else None,
        low=finite(low),
        high=finite(high),
        limit=f"{confidence(each)} interval reaches {span(policy.trivial_ratio)}",
        verdict=Verdict.FAIL if failed else Verdict.PASS,
        reason=f"The mean number of {found.label} {finding} "
        f"({label}: {worst.expected:.1f} expected, {worst.observed:.1f} observed).",
    )
