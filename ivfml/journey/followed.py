"""A stage that was fitted to earlier rows, followed through the clinic's later ones."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ivfml.arrays import Floats, Integers
from ivfml.journey.changes import History, Search
from ivfml.journey.fitting import MOST_PASSES, SETTLED, StageRows, lead_of
from ivfml.journey.likelihoods import Expectation
from ivfml.journey.model import Level, Stage


@dataclass(frozen=True)
class Followed:
    rows: StageRows
    """All of the clinic's."""
    stage: Stage
    learnt_until: int
    """The last month of the rows that it was fitted to."""
    leader: "Followed | None" = None
    """Implantation, for the stage of losses."""
    _known: dict[int, Floats] = field(default_factory=dict)

    @property
    def history(self) -> History | None:
        return self._found[1] if self._found else None

    @property
    def now(self) -> Stage:
        return self.rows.now(self.stage, self.history) if self.history else self._steady

    @property
    def hindsight(self) -> Stage:
        """At each month's level, as later outcomes have shown it."""
        return self.rows.along(self.stage, self.history) if self.history else self._steady

    def as_known(self, last: int) -> Stage:
        """At the level that was known at the start of each month, from the end of its own rows to the last."""
        return self.rows.along(self.stage, self._as_known(last)) if self._found else self._steady

    def _as_known(self, last: int) -> History:
        assert self._found
        (search, history), months = self._found, range(self.learnt_until, max(last, self.learnt_until + 1) + 1)
        for month in months:
            if month not in self._known:
                self._known[month] = search.history(month - self.rows.observed.wait).path[-1]
        known = replace(history, first_month=months[0], path=np.array([self._known[month] for month in months]))
        return known.plus(lead_of(self.leader._as_known(last))) if self.leader and self.leader.history else known

    def expectation(self, stage: Stage, months: Integers | None = None) -> Expectation:
        """In every row, at the levels of `now`, `hindsight` or `as_known`."""
        observed = self.rows.observed
        shift = stage.level.of(observed.facts, observed.months if months is None else months)
        return self.rows.expectation(self.rows.values(self._params, shift))

    def latest(self, rows: int) -> "Followed":
        """With only so many of its last rows."""
        return replace(self, rows=self.rows.latest(rows))

    @property
    def _steady(self) -> Stage:
        return self.stage.model_copy(update={"level": Level()})

    @cached_property
    def _params(self) -> Floats:
        return np.concatenate([score.coefficients for score in self.stage.scores.values()])

    @cached_property
    def _found(self) -> tuple[Search, History] | None:
        rows, shift, found = self.rows, np.zeros(len(self.rows.observed)), None
        for _ in range(MOST_PASSES if rows.design.jump and len(shift) else 0):
            search = rows.search(self._params, shift, self.learnt_until)
            if self.leader and self.leader.history:
                search = search.beyond(lead := lead_of(self.leader.history))
                found = search, search.history().plus(lead)
            else:
                found = search, search.history()
            before, shift = shift, rows.shifts(found[1])
            if np.abs(shift - before).max() < SETTLED * rows.design.jump:
                break
        return found
