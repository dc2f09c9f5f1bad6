"""The last step for versions that wait: measure what each changes, and let those through that the policy calls small.

It follows all registering, since a journey's families pass together or not at all.
"""

from collections.abc import Collection

from ivfml.operations.champions import impacts, journeys, reviews
from ivfml.operations.retraining.planning import Plan
from ivfml.promotion.impact import Impact
from ivfml.registry.entries import GATE, SERVING, Action, Standing


def settle(plan: Plan, clinic: str, excused: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    """`excused` is the models whose successor waits only if it is not small. Returns those that now serve."""
    workspace = plan.workspace
    standings = workspace.record.standings(clinic)
    waiting = [each for each in standings if each.challenger]
    for each in waiting:
        _impact(plan, each, each.watched)
    small = {
        each.family: why for each in waiting if (clinic, each.family) in excused and (why := _why_small(plan, each))
    }
    journey = {
        each.family: each.challenger
        for each in waiting
        if each.challenger and each.champion and journeys.fit_of(workspace, clinic, each.family, each.challenger)
    }
    if not journey.keys() <= small.keys() or journeys.left_apart(workspace, standings, journey):
        small = {family: why for family, why in small.items() if family not in journey}
    made = [
        each.then(Action.PROMOTED, each.challenger, GATE, small[each.family], unaided=True).decisions[-1]
        for each in waiting
        if each.challenger and each.family in small
    ]
    if not made:
        return []
    with workspace.record.lock("decide"):
        # A reviewer who has decided meanwhile has the last word.
        if workspace.record.standings(clinic) != standings:
            return []
        workspace.record.append(decisions=made)
    return [(clinic, family) for family in small]


def _impact(plan: Plan, standing: Standing, against: int | None) -> Impact | None:
    assert standing.challenger
    found = impacts.impact(plan.workspace, standing.clinic, standing.family, standing.challenger, against)
    return found if isinstance(found, Impact) else None


def _why_small(plan: Plan, standing: Standing) -> str:
    """Empty unless it is. Small steps must not add up unseen, so it is also set against where they began."""
    assert standing.challenger
    limit = plan.snapshot.params.policy_at(standing.clinic, standing.family).small_change
    if limit is None or not standing.champion or reviews.objections(plan.workspace, standing, standing.challenger):
        return ""
    start = next(each.version for each in reversed(standing.in_force) if each.action in SERVING and not each.unaided)
    found = [_impact(plan, standing, against) for against in sorted({start, standing.champion})]
    if not all(each and each.is_small(limit) for each in found):
        return ""
    return (
        f"The policy lets small updates through. It keeps recent patients' chances within {100 * limit:g} points of "
        f"version {start}'s, for 19 in 20 of them and on average at every age."
    )
