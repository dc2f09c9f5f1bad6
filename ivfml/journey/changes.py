"""Finds how a stage has changed over the months: for everyone or for one group, suddenly or by degrees.

Each month gives a noisy reading of each group's level. The level is a constant, a slight drift, and a few steps and
ramps of unknown month, size and group. Sizes are normal, so each history of changes has its evidence in closed form.
The likeliest histories are found by adding one change at a time, and are averaged by their probabilities.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivfml.arrays import Floats, Integers

MOST_MONTHS = 84
# Chances before any evidence: of a step in a given month, and of a ramp from the start or from a given half-year.
_STEP, _FIRST_RAMP, _RAMP = 0.004, 0.2, 0.004
_OF_ONE_GROUP = 0.3
_AFTER_A_STEP, _UNSETTLED_MONTHS = 8.0, 30
"""A clinic whose results have jumped is likely to act on it, so another step of that group is so much likelier."""
# As shares of the SD of a step: a ramp's yearly slope, a year's drift, and a month's own noise.
_SLOPE, _DRIFT, _NOISE = 0.14, 0.025, 0.04
_SCATTER = 1.05
"""Patients come back, so a month's outcomes vary a little more than independent ones would."""
_MOST_CHANGES, _EXTENDED, _KEPT = 4, 6, 100


@dataclass(frozen=True)
class Readings:
    """One for each month and cell of patients, in order of month. Levels are in SDs of a step."""

    months: Integers
    groups: Floats
    """(readings, 1 + splits): a 1, and whether the cell lies on the far side of each split."""
    levels: Floats
    information: Floats

    @classmethod
    def of(cls, months: Integers, splits: Floats, shift: Floats, pull: Floats, information: Floats) -> "Readings":
        """From each row's shift so far, and the slope and curvature of its log-likelihood there."""
        cells, months = 2 ** len(splits), np.maximum(months, months.max() - MOST_MONTHS + 1)
        cell = (2 ** np.arange(len(splits)) @ splits).astype(np.int64)
        keys, at = np.unique(months * cells + cell, return_inverse=True)
        weights, totals = np.bincount(at, information), np.bincount(at, information * shift + pull)
        groups = np.column_stack([np.ones(len(keys)), *((keys >> split) & 1 for split in range(len(splits)))])
        return cls(keys // cells, groups, totals / np.maximum(weights, 1e-9), np.maximum(weights, 1e-9))


@dataclass(frozen=True)
class Change:
    month: int
    group: tuple[float, ...]
    """What it adds to everyone, and to each split."""
    gradual: bool
    size: float
    """By the latest month."""
    se: float
    probability: float
    """That the stage has changed in this direction at about this time, for any group."""


@dataclass(frozen=True)
class History:
    first_month: int
    path: Floats
    """(months, 1 + splits), from the level of the months that the stage's coefficients stand for."""
    sd: float
    """Of the latest level, for the clinic's usual mix of patients."""
    changes: list[Change]

    def at(self, months: Integers, splits: Floats) -> Floats:
        shifts = self.path.take(months - self.first_month, axis=0, mode="clip")
        return np.asarray(shifts[:, 0] + (shifts[:, 1:] * splits.T).sum(axis=1))


@dataclass(frozen=True)
class Search:
    readings: Readings
    learnt_until: int
    """The last month of the rows that the stage's coefficients were fitted to."""
    never_rises: int | None = None
    """The split whose far side must not be raised above the coefficients, which are held to fall with age."""

    def history(self, until: int | None = None) -> History:
        """From the readings up to a month, or all of them."""
        readings, (first, drift, shapes, groups) = self.readings, self._candidates
        last = int(readings.months[-1]) if until is None else int(np.clip(until, first, readings.months[-1]))
        known, now = int(np.searchsorted(readings.months, last, side="right")), last - first
        steps, level, by_drift = (each[:known] for each in self._whitened)
        sets, weights = self._likeliest(steps, level, now)

        learnt = readings.information[:known] * (readings.months[:known] <= max(self.learnt_until, first))
        usual = np.bincount(readings.months[:known] - first, learnt, len(drift)) / learnt.sum()
        contrast, mix = np.eye(len(drift))[now] - usual, learnt @ readings.groups[:known] / learnt.sum()
        of_drift = by_drift @ contrast
        of_change = (contrast @ shapes) * (groups @ mix) - of_drift @ steps

        sizes, square, changes = np.zeros(steps.shape[1]), 0.0, []
        for number in {len(each) for each in sets} - {0}:
            among = [at for at, each in enumerate(sets) if len(each) == number]
            chosen, weight = np.array([sets[at] for at in among]), weights[among]
            columns = steps.T[chosen]
            covariance = np.linalg.inv(columns @ columns.transpose(0, 2, 1) + np.eye(number))
            size, effect = np.einsum("sab,sb->sa", covariance, columns @ level), of_change[chosen]
            np.add.at(sizes, chosen, weight[:, None] * size)
            square += weight @ (
                np.einsum("sa,sab,sb->s", effect, covariance, effect) + (effect * size).sum(axis=1) ** 2
            )
            if among[0] == 0:
                changes = self._described(sets, weights, size[0], np.sqrt(covariance[0].diagonal()), now)
        path = (shapes * sizes) @ groups
        path[:, 0] += (level - steps @ sizes) @ by_drift
        path = path[: now + 1] - usual @ path
        if self.never_rises is not None:
            path[:, self.never_rises] -= path[:, self.never_rises].max()
        variance = contrast @ drift @ contrast - of_drift @ of_drift + square - (of_change @ sizes) ** 2
        return History(first, path, float(np.sqrt(max(variance, 0))), changes)

    @cached_property
    def _candidates(self) -> tuple[int, Floats, Floats, Floats]:
        """The first month, the drift's covariance, and each possible change's course over the months and its group."""
        first = int(self.readings.months[0])
        since = np.arange(self.readings.months[-1] - first + 1.0)
        starts, gradual, group, _ = self._kinds
        shapes = np.where(gradual, _SLOPE / 12 * (since[:, None] - starts).clip(0), since[:, None] >= starts)
        return first, _DRIFT**2 / 12 * np.minimum(since, since[:, None]), shapes, self._groups[group]

    @cached_property
    def _groups(self) -> Floats:
        """Everyone, and each side of each split that has patients on both."""
        everyone, *sides = np.eye(self.readings.groups.shape[1])
        both = [side for side in sides if 0 < (self.readings.groups @ side).mean() < 1]
        return np.array([everyone, *both, *(everyone - side for side in both)])

    @cached_property
    def _kinds(self) -> tuple[Integers, Integers, Integers, Floats]:
        """Of each possible change: when it starts, whether it is gradual, its group, and the log of its prior odds."""
        months = np.unique(self.readings.months) - self.readings.months[0]
        ramps = np.arange(0, max(months[-1] - 6, 1), 6)
        starts, gradual = np.r_[months[1:], ramps], np.r_[0 * months[1:], 1 + 0 * ramps]
        odds = np.r_[_STEP * np.diff(months), _FIRST_RAMP, np.full(len(ramps) - 1, _RAMP)]
        group = np.arange(len(self._groups)).repeat(len(starts))
        starts, gradual, odds = (np.tile(each, len(self._groups)) for each in (starts, gradual, odds))
        return starts, gradual, group, np.log(np.where(group, _OF_ONE_GROUP * np.minimum(odds, 12 * _STEP), odds))

    @cached_property
    def _whitened(self) -> tuple[Floats, Floats, Floats]:
        """The changes, the readings and the drift, freed of the correlation that a steady clinic's readings have.

        Each row depends on earlier readings alone, so the first rows are what was known at the time.
        """
        from scipy.linalg import solve_triangular

        readings, (first, drift, shapes, groups) = self.readings, self._candidates
        since = readings.months - first
        same_cell = (readings.groups[:, None] == readings.groups).all(axis=2)
        steady = 4.0 * same_cell + drift[np.ix_(since, since)] + _NOISE**2 * (since == since[:, None])
        root = np.linalg.cholesky(steady + np.diag(_SCATTER / readings.information))
        parts = shapes[since] * (readings.groups @ groups.T), readings.levels, drift[since]
        steps, level, by_drift = (solve_triangular(root, each, lower=True, check_finite=False) for each in parts)
        return steps, level, by_drift

    def _likeliest(self, steps: Floats, level: Floats, now: int) -> tuple[list[tuple[int, ...]], Floats]:
        """Sets of changes, the likeliest first, and their probabilities."""
        starts, gradual, group, prior = self._kinds
        prior = np.where(starts + gradual <= now, prior, -np.inf)
        sizes, pulls = 1 + np.einsum("rc,rc->c", steps, steps), level @ steps
        found: dict[tuple[int, ...], float] = {(): 0.0}
        extended = list(found)
        for number in range(1, 1 + _MOST_CHANGES):
            more: dict[tuple[int, ...], float] = {}
            for each in extended:
                held = list(each)
                cross = steps.T[held] @ steps
                explained = np.linalg.solve(cross[:, held] + np.eye(len(held)), cross)
                size, pull = np.maximum(sizes - (cross * explained).sum(axis=0), 1), pulls - pulls[held] @ explained
                apart, alike = (
                    np.abs(starts - starts[held, None]),
                    (group == group[held, None]) & (gradual == gradual[held, None]),
                )
                unsettled = (alike & (apart <= _UNSETTLED_MONTHS)).any(axis=0) & (gradual == 0)
                weights = found[each] + prior + np.log(_AFTER_A_STEP) * unsettled + (pull**2 / size - np.log(size)) / 2
                weights[held] = -np.inf
                best = np.argsort(-weights, kind="stable")[: _KEPT // number]
                more |= {tuple(sorted((*each, int(at)))): float(weights[at]) for at in best if weights[at] > -np.inf}
            found |= more
            # A bad year is two steps, and neither need show much without the other.
            least = -np.inf if number == 1 else max(found.values()) - 4
            extended = [each for each in sorted(more, key=more.__getitem__)[::-1][:_EXTENDED] if more[each] > least]
        sets = sorted(found, key=found.__getitem__)[::-1][: 2 * _KEPT]
        weights = np.exp(np.array([found[each] for each in sets]) - found[sets[0]])
        return sets, weights / weights.sum()

    def _described(
        self, sets: list[tuple[int, ...]], weights: Floats, sizes: Floats, ses: Floats, now: int
    ) -> list[Change]:
        (starts, gradual, group, _), (first, _, shapes, _) = self._kinds, self._candidates

        def probability(at: int) -> float:
            near = np.abs(starts - starts[at]) <= np.where(gradual | gradual[at], MOST_MONTHS, 6)
            return float(sum(weight for each, weight in zip(sets, weights, strict=True) if near[list(each)].any()))

        return [
            Change(
                first + int(starts[at]),
                tuple(self._groups[group[at]].tolist()),
                bool(gradual[at]),
                size * reach,
                se * reach,
                probability(at),
            )
            for at, size, se in zip(sets[0], sizes, ses, strict=True)
            for reach in [shapes[now, at]]
        ]
