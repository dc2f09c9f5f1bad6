"""Judges a model's validation against a policy. docs/methods/gate.md has the reasons and measured error rates."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ivfml.data.outcome import Outcome
from ivfml.network.measures import Validation
from ivfml.promotion.count_criteria import count_requirements, mean_veto
from ivfml.promotion.network_criteria import measures, network_criteria
from ivfml.promotion.policy import Policy
from ivfml.promotion.required_criteria import (
    Requirement,
    beats_control,
    has_skill,
    is_calibrated,
    is_not_extreme,
    requirements,
    under_limit,
)
from ivfml.promotion.verdict import Criterion, Judgement, Verdict
from ivfml.promotion.veto_criteria import residual_vetoes, slope_veto
from ivfml.public import LEAST_SHOWN, rounded, too_few
from ivfml.validation.evidence import Evidence

if TYPE_CHECKING:
    from ivfml.families.family import RateLimit


def judge(
    evidence: Evidence, policy: Policy, *, rate_limits: Sequence["RateLimit"] = (), window_uses: int = 0
) -> Judgement:
    """A challenger passes when every requirement is met and nothing vetoes it."""
    if evidence.against_control is None:
        raise ValueError("A challenger is judged against a control, and this evidence has none.")
    return _judge(evidence, policy, rate_limits, window_uses=window_uses, to_fail=policy.alpha)


def judge_with_network(
    own: Evidence | None,
    others: Sequence[Validation],
    outcome: Outcome,
    policy: Policy,
    *,
    rate_limits: Sequence["RateLimit"] = (),
) -> Judgement:
    """Other clinics can show what the clinic's own patients leave open. They cannot outweigh a failure among those."""
    limits = [beats_control(None, policy, False), has_skill(None, policy, False)]
    if outcome.count:
        limits += count_requirements(None, outcome.count.label, policy, enough=False)
    else:
        limits += [is_calibrated(None, outcome.events[0].label, policy), is_not_extreme(None, policy, False)]
    theirs = [each.measures for each in others]
    criteria = list(network_criteria(theirs, measures(own, policy) if own else {}, limits, policy))
    # Several tests of a sound model on few patients: only a clear failure counts, as for the residuals.
    alone = _judge(own, policy, (), window_uses=0, to_fail=policy.residual_alpha).criteria if own else []
    failed = (each for each in alone if each.verdict is Verdict.FAIL)
    criteria += [each.model_copy(update={"name": f"own.{each.name}"}) for each in failed]
    over = (under_limit(rate, policy) for rate in rate_limits if rate.events > max(rate.limit * rate.rows, 2))
    criteria += [each.criterion(0, policy.alpha) for each in over]
    found = {each.verdict for each in criteria}
    verdict = next(each for each in (Verdict.FAIL, Verdict.INSUFFICIENT_EVIDENCE, Verdict.PASS) if each in found)
    reasons = [each.reason for each in criteria if each.verdict is verdict is not Verdict.PASS]
    return Judgement(verdict=verdict, reasons=reasons, criteria=criteria, other_clinics=len(others))


def judge_champion(evidence: Evidence | None, policy: Policy, *, rate_limits: Sequence["RateLimit"] = ()) -> Judgement:
    """Judge a champion on rows that it did not learn from. It is tested repeatedly, so only a clear failure counts."""
    # A standard error from a handful of patients can be near zero by chance.
    if evidence is None or evidence.patients < policy.min_events:
        reason = f"Fewer than {policy.min_events} patients have a new, mature outcome."
        return Judgement(verdict=Verdict.INSUFFICIENT_EVIDENCE, reasons=[reason])
    strict = _judge(evidence, policy, rate_limits, window_uses=0, to_fail=policy.suspension_alpha)
    ordinary = _judge(evidence, policy, rate_limits, window_uses=0, to_fail=policy.alpha)
    if ordinary.verdict is not Verdict.FAIL:
        return strict
    if strict.verdict is Verdict.FAIL:
        return strict.model_copy(update={"lapsed": True})
    return strict.model_copy(
        update={"lapsed": True, "verdict": Verdict.INSUFFICIENT_EVIDENCE, "reasons": ordinary.reasons}
    )


def _judge(
    evidence: Evidence, policy: Policy, rate_limits: Sequence["RateLimit"], *, window_uses: int, to_fail: float
) -> Judgement:
    events = evidence.main.model.agreement.observed
    fewest = min(events, evidence.rows - events, evidence.patients)
    enough = fewest >= policy.min_events
    required, vetoes = _criteria(evidence, policy, to_fail, enough=enough)
    required += [under_limit(rate, policy) for rate in rate_limits]
    judged = [each.criterion(window_uses, to_fail) for each in required]
    criteria = [_size_criterion(fewest, policy), *judged, *vetoes]
    if evidence.main.model.agreement.too_few:
        criteria = [each if each.value is None else each.without_figures(each.reason) for each in criteria]

    if failed := {criterion.name: criterion.reason for criterion in criteria if criterion.verdict is Verdict.FAIL}:
        reasons = [reason for name, reason in failed.items() if failed.keys().isdisjoint(_explained_by(name))]
        return Judgement(verdict=Verdict.FAIL, reasons=reasons, criteria=criteria)
    doubts = [criterion.reason for criterion in criteria if criterion.verdict is not Verdict.PASS]
    if not doubts:
        return Judgement(verdict=Verdict.PASS, reasons=[], criteria=criteria)
    if enough:
        undecided = [each for each, found in zip(required, judged, strict=True) if found.verdict is not Verdict.PASS]
        outlook = "About {:,} more validation cycles should settle it."
        # A pass waits for the last criterion, but a failure only for the first.
        if failing := [each for each in undecided if each.off_target]:
            growth = min(each.growth(window_uses) for each in failing)
            outlook += " On present figures they would show a failure."
        else:
            growth = max(each.growth(window_uses) for each in undecided)
    else:
        # Estimates from so few events say nothing about the distance to a limit.
        # Nor may the number of cycles that are needed give a count away: take the most that it could be.
        assumed = min(LEAST_SHOWN - 1 if too_few(fewest) else rounded(fewest) + 2, policy.min_events - 1)
        growth, doubts = policy.min_events / max(assumed, 1), doubts[:1]
        outlook = "At least {:,} more validation cycles are needed."
    more = _round_up(evidence.rows * (growth - 1))
    return Judgement(
        verdict=Verdict.INSUFFICIENT_EVIDENCE,
        reasons=[*doubts, outlook.format(more)],
        criteria=criteria,
        more_cycles=more,
    )


def _criteria(
    evidence: Evidence, policy: Policy, to_fail: float, *, enough: bool
) -> tuple[list[Requirement], list[Criterion]]:
    """The requirements and the vetoes, for the model's answer and for its second answer if it has one."""
    required, residual_alpha = requirements(evidence, policy, enough=enough), min(to_fail, policy.residual_alpha)
    slope = (evidence.count or evidence.main).model.slope
    vetoes = [
        slope_veto(slope if enough else None, policy, to_fail),
        *residual_vetoes(evidence, policy, residual_alpha),
    ]
    if evidence.count:
        required += count_requirements(evidence.count.model, evidence.count.label, policy, enough=enough)
        vetoes.append(mean_veto(evidence.count, policy, residual_alpha))
    if second := evidence.second:
        when, (more_required, more_vetoes) = second.when, _criteria(second, policy, to_fail, enough=enough)
        required += [replace(each, name=f"second.{each.name}", label=f"{each.label}, {when}") for each in more_required]
        for each in more_vetoes:
            reason = f"{when.capitalize()}, {each.reason[0].lower()}{each.reason[1:]}"
            renamed = {"name": f"second.{each.name}", "label": f"{each.label}, {when}", "reason": reason}
            vetoes.append(each.model_copy(update=renamed))
    return required, vetoes


def _explained_by(name: str) -> tuple[str, ...]:
    """The wider criteria whose failure already explains this one's, so that its reason need not be given."""
    kind, _, event = name.partition(".")
    if kind == "second":
        return event, *(f"second.{each}" for each in _explained_by(event))
    wider: dict[str, tuple[str, ...]] = {
        "slope_floor": ("slope",),
        "residuals": ("observed_expected",),
        "subgroups": ("observed_expected", f"residuals.{event}"),
        "risk_groups": ("observed_expected", "slope", "slope_floor", f"residuals.{event}"),
    }
    return wider.get(kind, ())


def _size_criterion(fewest: int, policy: Policy) -> Criterion:
    enough = fewest >= policy.min_events
    return Criterion(
        name="size",
        label="Fewest of events, non-events and patients",
        value=rounded(fewest) if enough and not too_few(fewest) else None,
        low=None,
        high=None,
        limit=f"at least {policy.min_events}",
        verdict=Verdict.PASS if enough else Verdict.INSUFFICIENT_EVIDENCE,
        reason=f"There are {'at least' if enough else 'not yet'} {policy.min_events} each of patients, "
        "cycles with the event and cycles without it.",
    )


def _round_up(cycles: float) -> int:
    """To two significant figures, and to a multiple of ten."""
    step: int = 10 ** max(1, math.floor(math.log10(cycles)) - 1)
    return math.ceil(cycles / step) * step
