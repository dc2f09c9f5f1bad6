"""Who serves. `TABLE` is the table of docs/methods/gate.md, row for row, and no other code decides this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ivfml.promotion.level_findings import DoubtfulFall, Gap
from ivfml.promotion.policy import Policy
from ivfml.promotion.required_criteria import confidence, spent
from ivfml.promotion.verdict import Judgement, Succession, Verdict
from ivfml.public import count
from ivfml.validation.evidence import ModelComparison


@dataclass(frozen=True)
class Case:
    """All that one retraining found that bears on who serves."""

    policy: Policy
    challenger: Judgement | None = None
    """None where no model was fitted."""
    champion: Judgement | None = None
    """On the cycles since its validation. None where nothing serves."""
    comparison: ModelComparison | None = None
    """Of the two, on rows that neither learnt from."""
    window_uses: int = 0
    stale: str = ""
    """Why the export may change no champion."""
    outdated: str = ""
    """Why any challenger that passes is to be preferred."""
    refuted: bool = False
    """The challenger is the champion's own version, and has failed where it did not before."""
    barred: bool = False
    """The challenger is a version that was suspended, or that a person set aside."""
    nothing_new: bool = False
    """The challenger knows no later outcome than the champion, and gives much the same chances."""
    new_level: bool = False
    """The champion has a version at the clinic's current level that could serve."""
    gap: Gap | None = None
    """Between the champion's numbers and that level."""
    fall: DoubtfulFall | None = None

    @property
    def passed(self) -> bool:
        return self.challenger is not None and self.challenger.verdict is Verdict.PASS

    @property
    def champion_fails(self) -> bool:
        return self.champion is not None and self.champion.verdict is Verdict.FAIL

    @property
    def lapsed(self) -> bool:
        return self.champion is not None and self.champion.lapsed

    @property
    def contradicted(self) -> bool:
        return self.gap is not None and self.gap.contradicts(self.policy)

    @property
    def unbelievable(self) -> bool:
        return self.fall is not None and (self.champion is None or not self.fall.is_told(self.gap))

    @property
    def may_update_unaided(self) -> bool:
        allowed = self.policy.approval_required and self.policy.small_change is not None
        refit_failed = self.challenger is not None and self.challenger.verdict is Verdict.FAIL
        return allowed and self.champion is not None and not (self.lapsed or self.contradicted or refit_failed)

    @property
    def comparable(self) -> bool:
        both = self.comparison
        return both is not None and min(both.events, both.rows - both.events, both.patients) >= self.policy.min_events

    @property
    def alpha(self) -> float:
        return spent(self.policy.replacement_alpha, self.window_uses)

    @property
    def no_worse(self) -> bool:
        assert self.comparison
        return self.comparison.log_loss_gain.bounds(self.alpha)[0] > -self.policy.replacement_margin


class Row(NamedTuple):
    when: str
    applies: Callable[[Case, Succession], bool]
    """It is given the answers of the rows above."""
    answers: Mapping[str, bool]
    """To some of the questions that are the fields of `Succession`."""
    reason: Callable[[Case], str] | None = None


PROMOTED, NOT_PROMOTED, NEW_LEVEL = {"promote": True}, {"promote": False}, {"follow": True}
SUSPENDED, WAITS = {"suspend": True}, {"wait": True}
WAITS_UNLESS_SMALL = {"wait": True, "unless_small": True}
NO_CHANGE = dict.fromkeys(("promote", "follow", "suspend", "wait", "unless_small"), False)

TABLE = (
    Row(
        "The clinic has had a later export",
        lambda case, _: bool(case.stale),
        NO_CHANGE,
        lambda case: case.stale,
    ),
    Row(
        "The champion fails on new cycles, or cannot be checked",
        lambda case, _: case.champion_fails,
        SUSPENDED,
        lambda case: f"The champion failed on new cycles. {_reasons(case.champion)}",
    ),
    Row(
        "The champion's own validation, done again, now fails",
        lambda case, _: case.refuted,
        SUSPENDED,
        lambda case: f"The champion's own validation now fails. {_reasons(case.challenger)}",
    ),
    Row(
        "No challenger has passed",
        lambda case, _: not case.passed,
        NOT_PROMOTED,
        lambda case: _none_passed(case),
    ),
    Row(
        "The challenger was suspended or set aside before",
        lambda case, _: case.barred,
        NOT_PROMOTED,
        lambda _: "This model has been turned down or suspended before, so the gate does not bring it back.",
    ),
    Row(
        "There is no champion, or it has just been suspended",
        lambda case, so_far: case.champion is None or so_far.suspend,
        PROMOTED,
        lambda _: "It passed, and there was no champion.",
    ),
    Row(
        "The champion is outdated",
        lambda case, _: bool(case.outdated),
        PROMOTED,
        lambda case: f"It passed, and {case.outdated}.",
    ),
    Row(
        "The challenger has nothing new",
        lambda case, _: case.nothing_new,
        NOT_PROMOTED,
        lambda _: "The champion stays: the challenger has nothing new.",
    ),
    Row(
        "The champion has lapsed",
        lambda case, _: case.lapsed,
        PROMOTED,
        lambda case: f"It passed, and the champion no longer does. {_reasons(case.champion)}",
    ),
    Row(
        "Too few cycles are new to both",
        lambda case, _: not case.comparable,
        NOT_PROMOTED,
        lambda _: "The champion stays: too few cycles are new to both models to compare them.",
    ),
    Row(
        "The challenger is shown to be no worse",
        lambda case, _: case.no_worse,
        PROMOTED,
        lambda case: f"It passed and is no worse than the champion {_compared(case)}",
    ),
    Row(
        "It is not",
        lambda case, _: not case.no_worse,
        NOT_PROMOTED,
        lambda case: f"The champion stays: the challenger is not shown to be as good {_compared(case)}",
    ),
    Row(
        "The champion stays, and has a new level",
        lambda case, so_far: case.new_level and not (so_far.promote or so_far.suspend),
        NEW_LEVEL,
    ),
    Row(
        "The level has fallen too far to believe",
        lambda case, so_far: case.unbelievable and (so_far.promote or so_far.follow),
        WAITS,
        lambda case: f"It waits for a reviewer, who should check the clinic's records. {_fall(case)}",
    ),
    Row(
        "It has, and there is a champion",
        lambda case, _: case.unbelievable and case.champion is not None,
        SUSPENDED,
        lambda case: f"The champion is withheld for a reviewer, or a model that passes on sound records. {_fall(case)}",
    ),
    Row(
        "Approval is required but for small updates, and the champion could go on serving",
        lambda case, so_far: case.may_update_unaided and not so_far.suspend,
        WAITS_UNLESS_SMALL,
    ),
    Row(
        "Approval is required",
        lambda case, _: case.policy.approval_required,
        WAITS,
    ),
    Row(
        "The level contradicts the champion, and no successor serves at once",
        lambda case, so_far: case.contradicted and not so_far.replaces_at_once,
        SUSPENDED,
        lambda case: f"The champion is withheld until a corrected version serves. {case.gap and case.gap.finding}",
    ),
)


def succeed(case: Case) -> Succession:
    """Each question is settled by the first row that applies and answers it. Where none does, the answer is no.

    The reason is that for a suspension or else a wait, and otherwise that for the challenger's fate.
    """
    found, settled = Succession(promote=False, suspend=False, reason=""), set[str]()
    for row in TABLE:
        answers = {question: answer for question, answer in row.answers.items() if question not in settled}
        if answers and row.applies(case, found):
            overrides = answers.get("suspend") or (answers.get("wait") and not found.suspend)
            reason = row.reason(case) if row.reason and (overrides or not found.reason) else found.reason
            found = found.model_copy(update={**answers, "reason": reason})
            settled |= answers.keys()
    return found


def _reasons(judgement: Judgement | None) -> str:
    return " ".join(judgement.reasons if judgement else ())


def _fall(case: Case) -> str:
    return case.fall.finding if case.fall else ""


def _none_passed(case: Case) -> str:
    if case.champion is None:
        return "It did not pass, and there is no champion."
    if case.challenger is None:
        return "The champion stays: there is no challenger."
    if case.lapsed:
        return f"The champion stays, in doubt: the challenger did not pass, nor would it. {_reasons(case.champion)}"
    if case.outdated:
        return f"The champion stays, though {case.outdated}: the challenger did not pass."
    return "The champion stays: the challenger did not pass."


def _compared(case: Case) -> str:
    assert case.comparison
    gain = case.comparison.log_loss_gain
    low, high = gain.bounds(case.alpha)
    return (
        f"on {count(case.comparison.rows)} cycles that neither learnt from (log loss saved: {gain.value:.4f}, "
        f"{confidence(case.alpha)} interval {low:.4f} to {high:.4f})."
    )
