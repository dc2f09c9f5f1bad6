"""Criteria that stop a model when they clearly fail, and otherwise let it pass."""

import math
from collections.abc import Mapping

from ivfml.promotion.policy import Policy
from ivfml.promotion.required_criteria import confidence, finite, span
from ivfml.promotion.verdict import Criterion, Verdict
from ivfml.public import LEAST_SHOWN, restated, too_few
from ivfml.validation.evidence import Agreement, Estimate, Evidence
from ivfml.validation.intervals import ratio_bounds


def slope_veto(slope: Estimate | None, policy: Policy, alpha: float) -> Criterion:
    least, most = policy.slope_margin
    low, high = slope.bounds(alpha) if slope else (-math.inf, math.inf)
    failed = high < least or low > most
    if slope is None:
        reason = "The calibration slope cannot be measured on these cycles."
    else:
        finding = f"are too {'extreme' if high < least else 'close together'}" if failed else "show no wrong spread"
        reason = (
            f"The predictions {finding} "
            f"(calibration slope: {slope.value:.2f}, {confidence(alpha)} interval {low:.2f} to {high:.2f})."
        )
    return Criterion(
        name="slope",
        label="Calibration slope",
        value=slope.value if slope else None,
        low=finite(low),
        high=finite(high),
        limit=f"{confidence(alpha)} interval reaches {span(policy.slope_margin)}",
        verdict=Verdict.FAIL if failed else Verdict.PASS,
        reason=reason,
    )


def residual_vetoes(evidence: Evidence, policy: Policy, alpha: float) -> list[Criterion]:
    """Each event in all rows, its subgroups and its risk groups. `alpha` is shared among both tails of every test."""
    each = alpha / (2 * sum(1 + len(event.subgroups) + len(event.risk_groups) for event in evidence.events))
    criteria = []
    for event in evidence.events:
        scopes = {"residuals": ("all cycles", {"All cycles": event.model.agreement})}
        if event.subgroups:
            scopes["subgroups"] = ("worst subgroup", {group.label: group.agreement for group in event.subgroups})
        if len(groups := event.risk_groups) > 1:
            labelled = {f"Risk group {place} of {len(groups)}": group for place, group in enumerate(groups, 1)}
            scopes["risk_groups"] = ("worst risk group", labelled)
        criteria += [
            _residual_veto(f"{kind}.{event.name}", event.label, scope, groups, policy, each)
            for kind, (scope, groups) in scopes.items()
        ]
    return criteria


def matters(found: Agreement, policy: Policy, alpha: float) -> bool:
    """Whether observed and expected differ by an amount that is large, and surely more than trivial."""
    if abs(found.observed_rate - found.expected_rate) < policy.material_difference:
        return False
    low, high = ratio_bounds(found, alpha)
    too_high = found.observed < policy.material_ratio[0] * found.expected and high < policy.trivial_ratio[0]
    too_low = found.observed > policy.material_ratio[1] * found.expected and low > policy.trivial_ratio[1]
    return too_high or too_low


def _residual_veto(
    name: str, event: str, scope: str, groups: Mapping[str, Agreement], policy: Policy, alpha: float
) -> Criterion:
    failed = {label: found for label, found in groups.items() if matters(found, policy, alpha)}
    worst_label, worst = max((failed or groups).items(), key=lambda group: abs(group[1].z or 0))
    ends = map(finite, ratio_bounds(worst, alpha))
    value, low, high = restated([worst.ratio.value if worst.ratio else None, *ends], worst.observed)
    if failed:
        places = "; ".join(f"{label}: {rates(found)}" for label, found in failed.items())
        reason = f"The chance of {event} is clearly wrong ({places})."
    else:
        reason = f"The chance of {event} shows no clear error that matters ({worst_label}: {rates(worst)})."
    criterion = Criterion(
        name=name,
        label=f"Observed/expected for {event}, {scope}",
        value=value,
        low=low,
        high=high,
        limit=f"inside {span(policy.material_ratio)}, or {confidence(alpha)} interval reaches "
        f"{span(policy.trivial_ratio)}, or rates within {100 * policy.material_difference:g} points",
        verdict=Verdict.FAIL if failed else Verdict.PASS,
        reason=reason,
    )
    return criterion.without_figures(reason) if worst.too_few else criterion


def rates(found: Agreement) -> str:
    withheld, found = found.too_few, found.public()
    if withheld:
        cycles = "fewer than" if too_few(found.observed) else "all but fewer than"
        return f"{min(found.expected_rate, 1):.1%} expected, observed in {cycles} {LEAST_SHOWN} cycles"
    return f"{found.expected_rate:.1%} expected, {found.observed_rate:.1%} observed"
