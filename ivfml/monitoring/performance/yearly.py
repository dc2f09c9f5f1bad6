"""A clinic's totals as they may leave its workspace: by twelve months, rounded to five, and with no small count."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from ivfml.frozen import Frozen
from ivfml.monitoring.performance.findings import MixTally
from ivfml.public import in_fives, too_few

_MONTHS, _MOST_YEARS = 12, 5
_Count = Annotated[int, Field(ge=0, lt=10**8)]


class YearlyTotals(Frozen):
    last: int = Field(ge=12 * 1978, lt=12 * 2200)
    """The last month that is counted, numbered as by `month_of`."""
    years: list[tuple[_Count, _Count] | None] = Field(min_length=1, max_length=_MOST_YEARS)
    """Cycles and events in each twelve months, the latest last. None where either is too few to show."""
    kinds: list[_Count]
    """Cycles of each kind of patient over all of those years, or 0 for too few."""

    @classmethod
    def of(cls, tally: MixTally) -> Self | None:
        ends = range(tally.last - _MONTHS * _MOST_YEARS, tally.last + 1, _MONTHS)
        totals = [tally.totals(before + 1, last) for before, last in pairwise(ends)]
        years = [
            None if too_few(events, cycles) else (in_fives(cycles), in_fives(events)) for cycles, _, events in totals
        ]
        kinds = [
            0 if too_few(n) else in_fives(n) for n in np.sum(tally.mix[tally.span(ends[0] + 1, tally.last)], axis=0)
        ]
        return cls(last=tally.last, years=years, kinds=kinds) if any(years) and any(kinds) else None

    def spread(self) -> MixTally:
        """Evenly over each year's months, so that it can be compared over any period."""
        totals = np.array([each or (0, 0) for each in self.years], dtype=float)
        cycles, events = np.repeat(totals / _MONTHS, _MONTHS, axis=0).T
        so_far = np.outer(np.r_[0, cycles.cumsum()], self.kinds) / max(sum(self.kinds), 1)
        counted, mix = (np.diff(each.round(), axis=0).astype(int) for each in (np.r_[0, cycles.cumsum()], so_far))
        return MixTally(
            first=self.last - len(cycles) + 1,
            cycles=counted.tolist(),
            trials=counted.tolist(),
            events=np.diff(np.r_[0, events.cumsum()].round()).astype(int).tolist(),
            dispersion=1,
            mix=mix.tolist(),
            # It then has no say in how much the kinds of patient differ.
            events_by_kind=[0] * len(self.kinds),
        )
