"""Moves a family's predictor to the clinic's level: today's, or that known on each cycle's date."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.outcome import BABIES, BIRTH
from ivfml.families.cohort import Cohort
from ivfml.families.family import CATEGORY, DATE, Family
from ivfml.families.scopes import TRANSFER_MONTHS
from ivfml.level.by_stage import JourneyFollower
from ivfml.level.random_walk import GRID
from ivfml.level.track import Track, track_of, week_of
from ivfml.models.model import Model
from ivfml.models.predictors.levelled import Level, shifted_chance
from ivfml.models.predictors.predictor import Predictor
from ivfml.promotion.level_findings import Gap

_ANCHOR_ROWS, _ANCHOR_HALF_LIFE_DAYS = 4000, 3 * 365
_RETRIEVAL_WEEKS = 16
"""Most of a retrieval's transfers fall within this long."""
_CATCHING_UP = 0.4
"""A gap of about a fifth in the birth rate."""
_STEADY = 0.1
_RECENT_ROWS = 500


def predicts_births(family: Family) -> bool:
    return family.outcome in (BIRTH, BABIES)


class AsKnown(Level):
    """Gives each cohort row the shift that was known at the start of its week. It is validated, and never stored."""

    first_week: int
    shifts: list[float]

    def shifts_for(self, rows: Cycles) -> Floats | float:
        if DATE not in rows:
            return self.shift
        dates = np.where(rows.blank(DATE), rows["cycle_date"], rows[DATE])
        return np.take(self.shifts, week_of(dates) - self.first_week, mode="clip")


@dataclass(frozen=True)
class Follower:
    """One family at one clinic, having learnt from the outcomes up to `until`."""

    cohort: Cohort
    track: Track
    until: pd.Timestamp

    def anchor(self, predictor: Predictor) -> float:
        """The level at which the predictor is right on average, by the family's own mature outcomes."""
        rows, levels, weights = self._anchoring
        chance = 1 - predictor.chances(rows)[:, 0]
        scored = ~np.isnan(chance)
        born, chance, levels, weights = (
            rows[CATEGORY][scored] > 0,
            chance[scored],
            levels[scored],
            weights[scored],
        )
        expected = weights @ shifted_chance(chance[:, None], levels[:, None] + GRID[::2])
        return -float(np.interp(weights @ born, expected, GRID[::2]))

    def level(self, predictor: Predictor) -> Level:
        level = self.track.now @ GRID
        spread = math.sqrt(self.track.now @ (GRID - level) ** 2)
        until = self.track.outcomes_until.date()
        return Level(shift=level - self.anchor(predictor), shift_sd=spread, outcomes_until=until)

    def as_known(self, predictor: Predictor) -> AsKnown:
        anchor = self.anchor(predictor)
        return AsKnown(
            outcomes_until=self.track.outcomes_until.date(),
            shift=self.track.now @ GRID - anchor,
            first_week=int(week_of(self.until)),
            shifts=(self._known - anchor).tolist(),
        )

    def catching_up(self, rows: pd.DataFrame) -> Mask:
        """The rows of weeks in which, as later outcomes showed, the level had jumped and was not yet known to have."""
        known = np.take(self._known, week_of(rows[DATE]) - week_of(self.until), mode="clip")
        return np.asarray(np.abs(self._in_hindsight(rows) - known) > _CATCHING_UP)

    def gap(self, model: Model) -> Gap | None:
        """Recent patients' births at today's level, against what the model gives them. None if it gives none."""
        rows = Cycles.of(self.cohort.export.cycles).take(self.cohort.in_scope[-_RECENT_ROWS:])
        given, base = (1 - each.chances(rows)[:, 0] for each in (model.at_level, model.predictor))
        if np.isnan(given).all():
            return None
        logs = np.log(np.nanmean(shifted_chance(base[:, None], GRID - self.anchor(model.predictor)), axis=0))
        mean = float(self.track.now @ logs)
        anchoring, _, weights = self._anchoring
        failures, births = (weights @ side for side in (anchoring[CATEGORY] == 0, anchoring[CATEGORY] > 0))
        anchor_se = math.sqrt(failures / (failures + births) / max(births, 1))
        log_se = math.hypot(anchor_se, math.sqrt(self.track.now @ (logs - mean) ** 2))
        return Gap(ratio=math.exp(mean) / np.nanmean(given), log_se=log_se, anchor_se=anchor_se)

    @cached_property
    def _anchoring(self) -> tuple[Cycles, Floats, Floats]:
        rows = self.cohort.rows[self.cohort.rows[DATE] <= self.until].tail(_ANCHOR_ROWS)
        age = (self.until - rows[DATE]).dt.days.to_numpy()
        return Cycles.of(rows), self._in_hindsight(rows), 0.5 ** (age / _ANCHOR_HALF_LIFE_DAYS)

    @cached_property
    def strayed(self) -> bool:
        """Whether a run of luck moved the level since `until`, though later outcomes show that it never changed.

        Today's numbers are then those of the level that the model learnt, so it is judged at that level.
        """
        since = self.track.hindsight[max(int(week_of(self.until)) - self.track.first_week, 0) :] @ GRID
        steady = len(since) > 0 and np.abs(since - self._learnt).max() < _STEADY
        return bool(steady and np.abs(self._followed - self._learnt).mean() > _STEADY)

    @cached_property
    def _learnt(self) -> float:
        _, levels, weights = self._anchoring
        return float(np.average(levels, weights=weights))

    @cached_property
    def _followed(self) -> Floats:
        last = max(self.until, self.cohort.mature_until)
        return self.track.level_as_known(np.arange(int(week_of(self.until)), int(week_of(last)) + 1))

    @property
    def _known(self) -> Floats:
        return np.full_like(self._followed, self._learnt) if self.strayed else self._followed

    def _in_hindsight(self, rows: pd.DataFrame) -> Floats:
        whole_retrieval = self.cohort.family.maturity_months > TRANSFER_MONTHS
        return self.track.level_from(rows[DATE], _RETRIEVAL_WEEKS if whole_retrieval else 1)


@dataclass(frozen=True)
class Followers:
    """A cohort's followers, each made once."""

    cohort: Cohort
    _made: dict[pd.Timestamp, Follower | None] = field(default_factory=dict)

    def journey(self, model: Model) -> JourneyFollower:
        """For a model that the journey answers."""
        return JourneyFollower(self.cohort, model)

    @property
    def today(self) -> Follower | None:
        return self._follower(self.cohort.mature_until, None)

    def since(self, until: pd.Timestamp) -> Follower | None:
        """One that can be validated on the rows after this date."""
        return self._follower(until, until)

    def _follower(self, until: pd.Timestamp, transfers_until: pd.Timestamp | None) -> Follower | None:
        """None for a family that predicts no birth, and where there are too few births to tell a level from."""
        cohort = self.cohort
        if until not in self._made:
            follows = predicts_births(cohort.family) and (cohort.rows[DATE] <= until).any()
            track = track_of(cohort.export, cohort.inputs, transfers_until) if follows else None
            self._made[until] = Follower(cohort, track, until) if track else None
        return self._made[until]
