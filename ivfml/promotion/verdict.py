"""What the gate says, and why."""

from enum import StrEnum

from ivfml.exhibits import Record


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INSUFFICIENT_EVIDENCE = "insufficient_evidence"
    NOT_APPLICABLE = "not_applicable"
    ERROR = "error"


class Criterion(Record):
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


class Judgement(Record):
    verdict: Verdict
    reasons: list[str]
    """Why it is not a pass; empty for a pass."""
    criteria: list[Criterion] = []
    more_cycles: int | None = None
    """With insufficient evidence: about how many more validation cycles would settle it."""


class Succession(Record):
    """What should happen to a clinic's champion."""

    promote: bool
    """The challenger should serve: at once, or after approval where the policy asks for it."""
    suspend: bool
    """The champion failed on new data and must stop serving, whatever becomes of the challenger."""
    reason: str
