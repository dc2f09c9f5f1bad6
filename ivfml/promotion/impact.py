"""What a new version changes for a clinic's recent patients. It holds means and rounded counts, and no patient."""

from datetime import date
from enum import StrEnum

from ivfml.frozen import Frozen

MOVE = 0.05
"""A patient has moved if her chance changes by more than this."""


class Cause(StrEnum):
    FIRST_MODEL = "first_model"
    NEW_METHOD = "new_method"
    CHANGED_STAGE = "changed_stage"
    NEW_OUTCOMES = "new_outcomes"
    REFITTED = "refitted"


class Why(Frozen):
    cause: Cause
    text: str


class Told(Frozen):
    """The mean over the cycles to which one version gives a number."""

    chance: float
    """Of the outcome's main event."""
    count: float | None = None


class Group(Frozen):
    label: str
    cycles: int
    before: Told | None
    after: Told
    share_moved: float | None
    """Of the cycles that get a number from both versions."""


class Impact(Frozen):
    version: int
    against: int | None
    """The version that it is set against. None where there is no earlier one."""
    first: date
    last: date
    event: str
    counted: str
    """What the outcome counts, if anything."""
    everyone: Group
    by_age: list[Group]
    """Of the cycles that get a number from both versions, where there are enough, so that like is set against like."""
    in_both: Group | None = None
    """The same at all ages."""
    share_gaining: float
    share_losing: float
    """Of the cycles that get a number from either version: those that only this one answers, and only the other."""
    size: float | None
    """The change in any event's chance that 19 of 20 cycles stay within or, if more, an age group's mean change.

    To gain or lose a number counts as a change of 1. None where too few cycles can be compared.
    """
    why: list[Why]

    def is_small(self, limit: float) -> bool:
        same_method = all(each.cause is not Cause.NEW_METHOD for each in self.why)
        return same_method and self.size is not None and self.size <= limit
