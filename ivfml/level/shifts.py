"""Moves a predictor of births that has no stages of its own as far as the journey's answer has moved."""

import math
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers
from ivfml.data.cycles import Cycles
from ivfml.families.family import CATEGORY, DATE
from ivfml.journey.changes import MOST_MONTHS
from ivfml.journey.predictor import JourneyAnswer
from ivfml.level.births import month_of
from ivfml.level.by_stage import Course
from ivfml.models.predictors.levelled import Level, groups_of, shift_between, shifted_chance
from ivfml.models.predictors.predictor import Predictor

_ANCHOR_ROWS, _ANCHOR_HALF_LIFE_DAYS, _EXAMPLES = 4000, 3 * 365, 8
_ANCHORS = np.linspace(-8, 8, 161)


class AsKnown(Level):
    """Gives each cohort row the shift that was known at the start of its month. It is validated, and never stored."""

    first_month: int
    path: list[list[float]]

    def shifts_for(self, rows: Cycles) -> Floats | float:
        if DATE not in rows:
            return super().shifts_for(rows)
        dates = np.where(rows.blank(DATE), rows["cycle_date"], rows[DATE])
        shifts = np.take(self.path, _months(dates) - self.first_month, axis=0, mode="clip")
        return np.asarray((shifts * groups_of(rows)).sum(axis=1))


@dataclass(frozen=True)
class Shifts:
    """In threes: for everyone, and further for thawed embryos and for older eggs."""

    course: Course
    until: pd.Timestamp
    """Of the outcomes that say at which level a predictor is right."""

    def level(self, predictor: Predictor, fitted_until: date) -> Level:
        now = self._of(self.course.now, np.array([0]))[0]
        return Level.model_validate(self._fields(now - self._anchor(predictor, fitted_until)))

    def as_known(self, predictor: Predictor) -> AsKnown:
        path = self._known - self._anchor(predictor, self.until)
        return AsKnown.model_validate(
            self._fields(path[-1]) | {"first_month": month_of(self.until), "path": path.tolist()}
        )

    @property
    def anchor_se(self) -> float:
        """Of the log of the births that a predictor gives at its level."""
        rows, _, weights = self._anchoring
        failures, births = (weights @ side for side in (rows[CATEGORY] == 0, rows[CATEGORY] > 0))
        return math.sqrt(failures / (failures + births) / max(births, 1))

    def _fields(self, shifts: Floats) -> dict[str, object]:
        journey = self.course.now.journey
        known = {"shift_sd": journey.stages["implantation"].level.sd, "outcomes_until": journey.outcomes_until}
        return dict(zip(("shift", "thawed", "older"), shifts.round(4).tolist(), strict=True)) | known

    def _anchor(self, predictor: Predictor, fitted_until: date) -> Floats:
        """The groups stood where they did in the rows that it learnt from. For everyone, its outcomes decide."""
        rows, met, weights = self._anchoring
        groups, learnt = groups_of(rows), rows[DATE] <= np.datetime64(fitted_until)
        among = groups * (learnt if learnt.any() else ~learnt)[:, None]
        anchor = (met * among).sum(axis=0) / np.maximum(among.sum(axis=0), 1) * [0, 1, 1]
        chance, shifts = 1 - predictor.chances(rows)[:, 0], ((met - anchor) * groups).sum(axis=1)
        scored = ~np.isnan(chance)
        expected = weights[scored] @ shifted_chance(chance[scored, None], shifts[scored, None] + _ANCHORS)
        anchor[0] = -np.interp(weights[scored] @ (rows[CATEGORY][scored] > 0), expected, _ANCHORS)
        return np.asarray(anchor)

    @cached_property
    def _anchoring(self) -> tuple[Cycles, Floats, Floats]:
        """The latest mature rows, the shifts that they met, and their weights."""
        rows = self.course.cohort.rows
        rows = rows[rows[DATE] <= self.until].tail(_ANCHOR_ROWS)
        months, at = np.unique(_months(rows[DATE]).clip(month_of(self.until) - MOST_MONTHS), return_inverse=True)
        age = (self.until - rows[DATE]).dt.days.to_numpy()
        return Cycles.of(rows), self._of(self.course.hindsight, months)[at], 0.5 ** (age / _ANCHOR_HALF_LIFE_DAYS)

    @cached_property
    def _known(self) -> Floats:
        last = max(self.until, self.course.cohort.mature_until)
        return self._of(self.course.as_known, np.arange(month_of(self.until), month_of(last) + 1))

    @cached_property
    def _examples(self) -> tuple[Cycles, Floats]:
        """A few of the latest rows of each group, and their chances at the journey's steady level."""
        rows = Cycles.of(self.course.cohort.rows.tail(_ANCHOR_ROWS // 4))
        chance, cells = self.course.headline(self.course.steady, rows), groups_of(rows) @ [0, 1, 2]
        hopeful = chance >= np.median(chance) / 20
        at = np.concatenate([np.flatnonzero(hopeful & (cells == cell))[-_EXAMPLES:] for cell in range(4)])
        return rows.take(at), chance[at]

    def _of(self, answer: JourneyAnswer, months: Integers) -> Floats:
        """(months, 3): the shifts that best give this answer's chances."""
        rows, steady = self._examples
        dates = months.astype("M8[M]").astype("M8[us]").repeat(len(rows))
        dated = rows.take(np.tile(np.arange(len(rows)), len(months))).assign(**{DATE: dates})
        shifts = shift_between(steady, self.course.headline(answer, dated).reshape(len(months), -1))
        groups = groups_of(rows)
        groups[:, 1:] *= np.ptp(groups[:, 1:], axis=0)
        return np.asarray(np.linalg.lstsq(groups, shifts.T)[0].T)


def _months(dates: pd.Series | np.ndarray) -> Integers:
    return np.asarray(np.asarray(dates, dtype="M8[M]"), dtype=np.int64)
