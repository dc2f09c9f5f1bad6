"""The gate's results: verdicts, criteria, the decision on who serves, and monitoring's findings."""

from datetime import date
from enum import StrEnum
from typing import Self

from pydantic import model_validator

from ivfml import earlier_formats
from ivfml.exhibits import Exhibit
from ivfml.frozen import Frozen
from ivfml.promotion.alerts import Alert
from ivfml.promotion.level_findings import Move
from ivfml.public import Figures


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INSUFFICIENT_EVIDENCE = "insufficient_evidence"
    NOT_APPLICABLE = "not_applicable"
    ERROR = "error"


class Criterion(Figures):
    name: str
    label: str
    value: float | None
    low: float | None
    high: float | None
    limit: str
    """The rule in words, such as "interval inside 0.75 to 1.33"."""
    verdict: Verdict
    reason: str
    """One plain sentence on what was found."""
    withheld: bool = False
    """It has no figures because they would give away a small count. The verdict was reached with them."""

    def without_figures(self, reason: str) -> Self:
        return self.model_copy(update={"value": None, "low": None, "high": None, "reason": reason, "withheld": True})


class Judgement(Frozen):
    verdict: Verdict
    reasons: list[str]
    """Why it is not a pass; empty for a pass."""
    criteria: list[Criterion] = []
    more_cycles: int | None = None
    """With insufficient evidence: about how many more validation cycles would settle it."""
    other_clinics: int = 0
    """How many other clinics' validations counted, where the clinic's own patients settled nothing."""
    lapsed: bool = False
    """Of a champion: it would fail as a challenger on these rows, even if not clearly enough to be suspended."""


class Succession(Frozen):
    """What should happen to a clinic's champion."""

    promote: bool
    """The challenger succeeds the champion."""
    follow: bool = False
    """The champion's own model, at the clinic's current level, succeeds it."""
    wait: bool = False
    """A successor serves only once a reviewer has approved it."""
    unless_small: bool = False
    """It waits only if it, or the rest of its journey, changes more than the policy calls small."""
    suspend: bool
    """The champion stops serving now, whether or not it has a successor."""
    reason: str

    @property
    def replaces_at_once(self) -> bool:
        return (self.promote or self.follow) and not self.wait


class Monitoring(Frozen):
    """A champion on the cycles since its validation."""

    format_version: int = 2
    since: date
    as_of: date
    cycles: int
    mature_cycles: int
    raised: list[Alert]
    judgement: Judgement
    """On the mature cycles, by the rules for a champion."""
    move: Move | None = None
    gap: float | None = None
    """The births that today's patients can expect, as a multiple of those that the champion tells them."""
    notes: dict[str, str] = {}
    """By input, the shifts that are of case mix or practice."""
    told: dict[str, float] = {}
    """The mean of its main figure for recent patients: all of them, under "", and each group that has enough."""
    exhibits: list[Exhibit]

    _migrated = model_validator(mode="before")(earlier_formats.monitoring)

    @property
    def alerts(self) -> list[str]:
        return [alert.text for alert in self.raised]
