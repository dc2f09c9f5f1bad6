"""Refuses a decision if the model's state has changed since its reviewer looked.

A model's decisions are numbered, so the number of the last one names its state. A reviewer sends it back as `seen`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

from ivfml.families import catalogue
from ivfml.operations.opening import DecisionError
from ivfml.registry.entries import GATE, SERVING, Action, Decision, Standing

MOST_TOLD = 5
Decide = Callable[[Standing], Standing]


class StaleDecisionError(DecisionError):
    """Others have decided since the reviewer looked. The text says who decided what."""

    def __init__(self, standing: Standing, unseen: Sequence[Decision], lead: str, remedy: str = "") -> None:
        told = [each.told for each in unseen[-MOST_TOLD:]]
        if earlier := len(unseen) - len(told):
            told.insert(0, f"The history has {earlier} more before these.")
        super().__init__("\n".join([f"Nothing was changed. {lead}", *told, f"{standing.serves} {remedy}".strip()]))


class StaleSetError(DecisionError):
    """The same for a clinic's whole set."""

    def __init__(self, clinic: str, unseen: Sequence[Decision]) -> None:
        told = [f"{catalogue.title(each.family)}: {each.told}" for each in unseen if each.actor != GATE][-MOST_TOLD:]
        told += ["A retraining has changed its models."] * any(each.actor == GATE for each in unseen)
        lead = f"Nothing was changed. Since you looked at {clinic}:"
        super().__init__("\n".join([lead, *told, "Look at what waits now, and decide again."]))


def repeated(standing: Standing, step: Decide, seen: int | None) -> Decision | None:
    """The decision that this very request has already made, if nothing has followed it: a double click or a retry."""
    if seen is not None and seen == len(standing.decisions) - 1:
        last = standing.decisions[-1]
        with suppress(DecisionError):
            again = step(standing.model_copy(update={"decisions": standing.decisions[:-1]})).decisions[-1]
            if again.model_copy(update={"at": last.at}) == last:
                return last
    return None


def take(standing: Standing, step: Decide, seen: int | None) -> Decision:
    """The decision that `step` makes, unless it comes from someone who has not seen what it would overturn."""
    if seen is None:
        decision = step(standing).decisions[-1]
        if (other := standing.set_aside(decision.version)) and _contradicts(decision, other):
            remedy = f"To go ahead, give the latest decision's number, {len(standing.decisions)}, as `seen`."
            raise StaleDecisionError(standing, [other], "You may not have seen this:", remedy)
        return decision
    if not 0 <= seen <= len(standing.decisions):
        raise DecisionError(f"This model has no decision number {seen}. Look at the model again.")
    if unseen := standing.decisions[seen:]:
        raise StaleDecisionError(standing, unseen, "Since you looked:")
    return step(standing).decisions[-1]


def seen_while_serving(standing: Standing, champion: int) -> int:
    """The latest decision number that a reviewer can have seen, if they believe that this version still serves."""
    return max((each.number for each in standing.decisions if each.champion == champion), default=0)


def _contradicts(decision: Decision, other: Decision) -> bool:
    """Whether it brings back what someone else turned down, or withdraws a version that they have replaced."""
    if other.actor == decision.actor:
        return False
    if decision.action in SERVING:
        return other.action in (Action.REJECTED, Action.ROLLED_BACK)
    return other.action in (Action.PROMOTED, Action.APPROVED)
