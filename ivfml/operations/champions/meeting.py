"""The review by clinic: what waits at each, the most urgent first, and one decision on all of it."""

from contextlib import suppress
from datetime import datetime

from pydantic import Field

from ivfml.families import catalogue
from ivfml.frozen import Frozen
from ivfml.operations.champions import journeys, reviews, stale_decisions
from ivfml.operations.champions.reviews import Review
from ivfml.operations.opening import DecisionError, OpenWorkspace
from ivfml.operations.visibility import EVERY_CLINIC, Visible
from ivfml.promotion.impact import MOVE
from ivfml.registry.entries import Decision, Standing, standings_of


class ClinicReview(Frozen):
    clinic: str
    headline: str
    versions: dict[str, int]
    """What waits, by family."""
    no_figures: bool
    """Whether no model at all serves there."""
    warning: str
    """Says so if approving all of it would split a journey."""
    last_decision: int
    """Counts the decisions on all of the clinic's models. Give it as `seen`."""
    waiting: list[Review] = Field(exclude=True)

    @property
    def urgency(self) -> tuple[bool, int, float, int]:
        unanswered = [each for each in self.waiting if each.champion is None]
        moved = max((each.share_moved or 0 for each in self.waiting), default=0)
        return self.no_figures, sum(bool(each.stopped) for each in unanswered), moved, len(unanswered)


def agenda(workspace: OpenWorkspace, visible: Visible = EVERY_CLINIC) -> list[ClinicReview]:
    clinics = dict.fromkeys(each.clinic for each in visible.only(workspace.record.standings()) if each.challenger)
    found = [item for clinic in clinics if (item := review(workspace, clinic)).waiting]
    return sorted(found, key=lambda item: item.urgency, reverse=True)


def review(workspace: OpenWorkspace, clinic: str) -> ClinicReview:
    workspace.require(clinic)
    # All that it says comes from this one reading, which `last_decision` names.
    decisions = workspace.record.decisions(clinic)
    standings = _in_order(decisions)
    waiting = [reviews.review_of(workspace, each, each.challenger) for each in standings if each.challenger]
    no_figures = not any(each.champion for each in standings)
    return ClinicReview(
        clinic=clinic,
        headline=_headline(waiting, no_figures=no_figures),
        versions={each.family: each.version for each in waiting},
        no_figures=no_figures,
        warning=journeys.warning_for_set(workspace, standings),
        last_decision=len(decisions),
        waiting=waiting,
    )


def approve(
    workspace: OpenWorkspace,
    clinic: str,
    *,
    actor: str,
    reason: str = "",
    override: bool = False,
    seen: int | None = None,
) -> list[Decision]:
    """All that waits at the clinic or, if any of it cannot be approved, nothing."""
    return _decide(workspace, clinic, reviews.approval(workspace, None, actor, reason, override=override), seen)


def reject(
    workspace: OpenWorkspace, clinic: str, *, actor: str, reason: str, seen: int | None = None
) -> list[Decision]:
    return _decide(workspace, clinic, reviews.rejection(workspace, None, actor, reason), seen)


def _decide(workspace: OpenWorkspace, clinic: str, step: stale_decisions.Decide, seen: int | None) -> list[Decision]:
    def decided(past: list[Decision]) -> list[Decision]:
        if not (waiting := [each for each in _in_order(past) if each.challenger]):
            raise DecisionError(f"Nothing awaits approval at {clinic}.")
        return [stale_decisions.take(each, step, None if seen is None else len(each.decisions)) for each in waiting]

    with workspace.record.lock("decide"):
        workspace.require_active(clinic)
        past = workspace.record.decisions(clinic)
        if seen is not None and not 0 <= seen <= len(past):
            raise DecisionError(f"{clinic} has no decision number {seen}. Look at its review again.")
        if seen is not None and (unseen := past[seen:]):
            # A double click or a retry finds its own decisions, and nothing after them.
            with suppress(DecisionError):
                if _undated(decided(past[:seen])) == _undated(unseen):
                    return unseen
            raise stale_decisions.StaleSetError(clinic, unseen)
        made = decided(past)
        workspace.record.append(decisions=made)
    workspace.tell_mlflow()
    return made


def _undated(decisions: list[Decision]) -> list[Decision]:
    return [each.model_copy(update={"at": datetime.min}) for each in decisions]


def _in_order(decisions: list[Decision]) -> list[Standing]:
    return sorted(standings_of(decisions), key=lambda each: catalogue.order(each.family))


def _headline(waiting: list[Review], *, no_figures: bool) -> str:
    if not waiting:
        return "Nothing awaits approval."
    if no_figures:
        return f"Its doctors have no figures. Approval answers {_questions(len(waiting))}."
    said, points = [], f"{100 * MOVE:g} points"
    if stopped := sum(bool(each.stopped) for each in waiting):
        said.append(f"Its doctors have lost their figures for {_questions(stopped)}, until approval.")
    moved = {each.family: each.impact.everyone.share_moved for each in waiting if each.impact}
    if shares := {family: share for family, share in moved.items() if share is not None}:
        family = max(shares, key=shares.__getitem__)
        where = f"{'the question that changes most, ' * (len(shares) > 1)}“{catalogue.title(family)}”"
        most = f"In {where}, {shares[family]:.0%} of recent patients move by over {points}."
        said.append(most if shares[family] >= 0.005 else f"Almost no recent patient moves by over {points}.")
    if new := sum(each.champion is None for each in waiting) - stopped:
        said.append(f"Approval gives figures for {_questions(new)} that had none.")
    if unknown := sum(bool(each.champion) and each.share_moved is None for each in waiting):
        said.append(f"The change is not known for {_questions(unknown)}.")
    return " ".join(said)


def _questions(count: int) -> str:
    return f"{count} question{'s' * (count > 1)}"
