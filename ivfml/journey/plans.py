"""Sums over a plan: known embryos one after another, and what a course takes. Rows are on the last axis."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ivfml.arrays import Floats
from ivfml.journey.chain import Course

MONTHS_TO_TRANSFER, MONTHS_TO_BIRTH = 0.6, 8.6
"""From the start of a cycle, and from its transfer."""


def by_each(chances: Floats) -> Floats:
    """From the chance at each try, if all before it fail, to the chance by the end of each."""
    return np.asarray(1 - np.cumprod(1 - chances, axis=0))


def thawed_together(first: Floats, second: Floats, both: Floats, survival: tuple[float, float]) -> Floats:
    """An event's chance from two embryos that are taken out together, given its chance from each and from both."""
    one, other = survival
    return one * other * both + one * (1 - other) * first + (1 - one) * other * second


@dataclass(frozen=True)
class Effort:
    """Means over all who set out on a plan, and stop at a birth."""

    birth: Floats
    retrievals: Floats
    transfers: Floats
    thaws: Floats
    """The transfers of frozen embryos."""
    losses: Floats
    timed_birth: Floats
    """The chance of each birth, times the months until it."""

    @classmethod
    def of_retrieval(cls, course: Course, between: float, start: Floats | float, *, done: bool = False) -> Self:
        """`start` is in months from now. A retrieval that is `done` is not counted again."""
        tried, born, lost = (each.sum(axis=1) for each in (course.tried, course.born, course.lost))
        postponed = 1 - course.fresh / np.maximum(tried[0], 1e-12)
        return cls._of(1.0 - done, tried, course.fresh, born, lost, between, start + between * postponed)

    @classmethod
    def of_embryos(
        cls, chances: Floats, ready: Floats, kept: Floats, between: float, start: Floats, *, fresh: bool
    ) -> Self:
        """From (turns, rows): the chance at each transfer, that its embryo survives, and that a heartbeat lasts."""
        born = np.diff(by_each(ready * chances), axis=0, prepend=0)
        tried = ready * (1 - born.cumsum(axis=0) + born)
        return cls._of(0.0, tried, tried[0] * fresh, born, born * (1 / kept - 1), between, start)

    @classmethod
    def _of(
        cls, retrievals: float, tried: Floats, fresh: Floats, born: Floats, lost: Floats, between: float, start: Floats
    ) -> Self:
        months = start + MONTHS_TO_TRANSFER + between * np.arange(len(born))[:, None] + MONTHS_TO_BIRTH
        birth, transfers, losses, timed = (each.sum(axis=0) for each in (born, tried, lost, born * months))
        return cls(birth, np.full(len(birth), retrievals), transfers, transfers - fresh, losses, timed)

    def then(self, other: "Effort") -> "Effort":
        """With another course for those who still have no baby."""
        names = [each.name for each in fields(self)]
        return Effort(*(getattr(self, name) + (1 - self.birth) * getattr(other, name) for name in names))

    def take(self, rows: list[int]) -> "Effort":
        return Effort(*(getattr(self, each.name)[rows] for each in fields(self)))

    @property
    def months(self) -> Floats:
        """Until the birth, for those who have one."""
        return np.asarray(self.timed_birth / np.maximum(self.birth, 1e-12))


def retrievals_for(eggs: Floats, mature: float, wanted: int, most: int) -> Floats:
    """The chance of `wanted` mature eggs within each of `most` retrievals, from the distribution of one's eggs."""
    one, kept = np.zeros(len(eggs)), np.ones(1)
    for chance in eggs:
        one[: len(kept)] += chance * kept
        kept = np.convolve(kept, [1 - mature, mature])
    short, found = np.ones(1), []
    for _ in range(most):
        short = np.convolve(short, one)[:wanted]
        found.append(1 - short.sum())
    return np.array(found)
