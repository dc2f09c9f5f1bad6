"""A clinic's transfers, set against what their patients and embryos would usually give."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.export import Export
from ivfml.data.linkage import transfer_dates
from ivfml.data.schema import Column
from ivfml.data.signs import Stage, stages_of
from ivfml.families.family import PATIENT
from ivfml.level import random_walk
from ivfml.level.random_walk import GRID
from ivfml.models.predictors.encoding import design, variables
from ivfml.models.predictors.features import GRADE_PARTS, available
from ivfml.models.predictors.levelled import shifted_chance
from ivfml.stats.chances import expit
from ivfml.stats.logistic import fit_logistic

# A change in these is a change of patients or of practice, and never one of level.
_CASE_MIX = (
    "multiple_planned",
    "blastocyst",
    "cycle_type",
    "donor_eggs",
    "pgt",
    "previous_failed_transfers",
    "any_birth",
    "diagnosis",
)
# A model that reads these already sees a change in them. For one that does not, it is a change of level.
_IF_READ = (
    "best_grade",
    *GRADE_PARTS,
    "embryos_frozen",
    "fertilization_rate",
    "endometrium_mm",
    "bmi",
    "infertility_years",
)
_RIDGE = 10.0
_LEAST_BIRTHS, _MOSTLY = 10, 0.8
_LOSS_MONTHS, _LOSS_ROWS = 24, 500
_LATELY, _APART_Z = 200, 4.0
_CHANCES = expit(np.linspace(-4, 2, 41))
"""Transfers are tallied under the nearest of these chances, so that the work hardly grows with their number."""


def week_of(dates: pd.Series | pd.Timestamp) -> Integers:
    return np.asarray(np.asarray(dates, dtype="datetime64[W]"), dtype=np.int64)


@dataclass(frozen=True)
class Track:
    dates: pd.Series
    patients: Integers
    chance: Floats
    """Each transfer's chance of a birth at level 0."""
    stages: list[Stage]
    set_aside: list[Stage]
    """Early signs that are lost more often than they were, the first to have changed first."""
    learnt_until: pd.Timestamp
    """The last transfer whose outcome went into `chance` and `losses`."""

    @cached_property
    def first_week(self) -> int:
        return int(week_of(self.dates.min()))

    @cached_property
    def weeks(self) -> Integers:
        return week_of(self.dates) - self.first_week

    @cached_property
    def surest(self) -> list[Mask]:
        """For each stage, the transfers that no surer stage covers yet."""
        covered = np.maximum.accumulate([np.datetime64(stage.until) for stage in self.stages])
        later = [np.ones(len(self.dates), dtype=bool), *(self.dates.to_numpy() > until for until in covered)]
        return [rows & ~np.isnan(stage.seen) for rows, stage in zip(later, self.stages, strict=False)]

    @cached_property
    def outcomes_until(self) -> pd.Timestamp:
        return self.dates[np.any(self.surest, axis=0)].max()

    @cached_property
    def evidence(self) -> Floats:
        """(weeks, grid): the log-likelihood of each week's level, each transfer counted by its surest stage."""
        return np.asarray(sum(self._log_likelihood(at, rows) for at, rows in enumerate(self.surest)))

    @cached_property
    def hindsight(self) -> Floats:
        """(weeks, grid): each week's level, given everything in the export."""
        return random_walk.smoothed(random_walk.likelihood(self.evidence))

    @property
    def now(self) -> Floats:
        """The distribution of the latest level over the grid."""
        return np.asarray(self.hindsight[-1])

    def level_from(self, dates: pd.Series, weeks: int = 1) -> Floats:
        """With hindsight, the mean level over this many weeks from each date."""
        level = self.hindsight @ GRID
        spans = (week_of(dates) - self.first_week)[:, None] + np.arange(weeks)
        return np.asarray(level[spans.clip(0, len(level) - 1)].mean(axis=1))

    def level_as_known(self, weeks: Integers) -> Floats:
        """The level that the clinic's entries showed at the start of each week."""
        by_stage = [random_walk.likelihood(self._log_likelihood(at)) for at in range(len(self.stages))]
        waits = [math.ceil(stage.wait.days / 7) for stage in self.stages]
        return np.asarray(random_walk.as_known(by_stage, waits, weeks - self.first_week) @ GRID)

    def expected(self, stage: int, chance: Floats) -> Floats:
        """The chance of success at a stage, from that of a birth."""
        fixed, per_birth = self._losses[stage - 1] if stage else (0.0, 0.0)
        return np.clip(chance + fixed * (1 - chance) + per_birth * chance, 1e-4, 1 - 1e-4)

    @cached_property
    def _losses(self) -> list[tuple[float, float]]:
        """For each early sign, how often it is followed by no birth: a (1 - p) + b p, at a birth chance of p.

        The latest mature transfers give the total. How it divides shows in whether good prognoses lose more.
        """
        by_births = random_walk.smoothed(random_walk.likelihood(self._log_likelihood(0))) @ GRID
        found = []
        for stage in self.stages[1:]:
            rows = np.flatnonzero(
                (self.stages[0].seen == 0) & ~np.isnan(stage.seen) & (self.dates <= self.learnt_until)
            )
            recent = self.dates.iloc[rows] > self.learnt_until - pd.DateOffset(months=_LOSS_MONTHS)
            rows = rows[-max(int(recent.sum()), _LOSS_ROWS) :]
            chance = shifted_chance(self.chance[rows], by_births[self.weeks[rows]])
            lost, odds = stage.seen[rows], chance / (1 - chance)
            rate, shares = (lost.sum() + 0.5) / (len(rows) + 1), np.linspace(0, 1, 11)
            each = np.clip(rate * (1 - shares + np.outer(odds / odds.mean(), shares)), 1e-6, 0.99)
            weights = random_walk.likelihood(lost @ np.log(each) + (1 - lost) @ np.log(1 - each))
            share = float(np.average(shares, weights=weights))
            found.append((rate * (1 - share), rate * share / odds.mean()))
        return found

    def _log_likelihood(self, stage: int, rows: Mask | None = None) -> Floats:
        """(weeks, grid)."""
        seen = self.stages[stage].seen
        rows = ~np.isnan(seen) if rows is None else rows
        shape = int(self.weeks.max()) + 1, len(_CHANCES)
        nearest = np.searchsorted((_CHANCES[1:] + _CHANCES[:-1]) / 2, self.chance[rows])
        cells = self.weeks[rows] * len(_CHANCES) + nearest
        yes, no = (np.bincount(cells, side, math.prod(shape)).reshape(shape) for side in (seen[rows], 1 - seen[rows]))
        expected = self.expected(stage, shifted_chance(_CHANCES[:, None], GRID))
        return np.asarray(yes @ np.log(expected) + no @ np.log(1 - expected))


def track_of(export: Export, inputs: Mapping[str, Column], until: pd.Timestamp | None = None) -> Track | None:
    """From a linked export, for a model with these inputs. None where there are too few births to compare with.

    What is usual is learnt from the transfers up to `until`, so that later ones can validate.
    """
    cycles = export.cycles
    dates = transfer_dates(cycles)[cycles["embryos_transferred"] > 0]
    dates = dates[export.representative(dates)]
    order = np.lexsort([cycles.loc[dates.index, PATIENT], dates])
    transfers, dates = cycles.loc[dates.index[order]], dates.iloc[order]
    if transfers.empty:
        return None
    births, *signs = stages_of(export, transfers)
    until = min(until or births.until, births.until)
    learnt = (dates <= until).to_numpy() & ~np.isnan(births.seen)
    born = births.seen[learnt]
    if min(born.sum(), len(born) - born.sum()) < _LEAST_BIRTHS:
        return None
    every = Cycles.of(transfers)
    rows = every.take(learnt)
    features = [*available(_CASE_MIX, export.columns), *available(_IF_READ, inputs)]
    terms = design((*variables(rows, ["oocyte_age"], bends=2), *variables(rows, features)), every)
    fit = fit_logistic(terms[learnt], born, ridge=np.r_[0.0, np.full(terms.shape[1] - 1, _RIDGE)])
    # A sign that is recorded only when it is good, or hardly at all, says nothing of the level.
    known = {sign.label: ~np.isnan(sign.seen[learnt][-_LOSS_ROWS:]) for sign in signs}
    failed = born[-_LOSS_ROWS:] == 0
    signs = [sign for sign in signs if known[sign.label][failed].sum() >= max(_LEAST_BIRTHS, _MOSTLY * failed.sum())]
    stages = [births, *signs]
    kept = next((at for at in range(1, len(stages)) if _has_come_apart(stages[at], stages[at - 1])), len(stages))
    chance = expit(terms @ fit.require_converged().params)
    return Track(dates, transfers[PATIENT].to_numpy(), chance, stages[:kept], stages[kept:], until)


def _has_come_apart(sign: Stage, surer: Stage) -> bool:
    """Whether losses between the two stages have lately risen, so that the sign would promise too much."""
    lost = sign.seen[(surer.seen == 0) & ~np.isnan(sign.seen)]
    lately, before = lost[-_LATELY:], lost[-_LATELY - 4 * _LOSS_ROWS : -_LATELY]
    if len(before) < _LATELY:
        return False
    rate = np.r_[before, lately].mean()
    return bool(lately.mean() - before.mean() > _APART_Z * np.sqrt(rate * (1 - rate) * (1 / _LATELY + 1 / len(before))))
