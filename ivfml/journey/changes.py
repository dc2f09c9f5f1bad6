"""Finds how a stage has changed over the months: for everyone or for one group, suddenly or by degrees.

Each month gives a noisy reading of each group's level. The level is a constant, a slight drift, and a few steps and
ramps of unknown month, size and group. Sizes are normal, so each history of changes has its evidence in closed form.
The likeliest histories are found by adding one change at a time, and are averaged by their probabilities.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ivfml.arrays import Floats, Integers, Mask

MOST_MONTHS = 84
# Chances before any evidence: of a step in a given month, and of a ramp from the start or from a given half-year.
_STEP, _FIRST_RAMP, _RAMP = 0.004, 0.2, 0.004
_OF_FAR_SIDE, _OF_NEAR_SIDE = 0.7, 0.15
"""As multiples of those: older eggs or thawed embryos alone change more often than the others alone do."""
_AFTER_A_STEP, _UNSETTLED_MONTHS = 8.0, 30
"""A clinic whose results have jumped is likely to act on it, so another step of that group is so much likelier."""
_UNDONE = 0.5
"""The chance that such a step only undoes the one before."""
# As shares of the SD of a step: the yearly slope of a ramp from the start and of a later one, a year's drift, and the
# least noise that a month has of its own.
_FIRST_SLOPE, _SLOPE, _DRIFT, _NOISE = 0.14, 0.35, 0.025, 0.04
_SCATTER = 1.05
"""Patients come back, so a month's outcomes vary a little more than independent ones would."""
_MOST_CHANGES, _EXTENDED, _KEPT = 4, 6, 100
_NEWS, _BASELINE, _PASSING = 36, 24, 12
"""Months: a step is news for so long, is measured against so many before it, and a rise as short as this was luck."""
_LEAST_CHANGE = 0.1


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
    """One that has not been undone. Levels are in SDs of a step."""

    month: int
    group: tuple[float, ...]
    """What it adds to everyone, and to each split."""
    gradual: bool
    size: float
    """The group's level now less its level before, given that it has changed."""
    se: float
    probability: float
    """That the group's level now differs in this direction, by more than a trifle."""


class _Histories(NamedTuple):
    """The likeliest sets of changes. A place that a set does not fill has a size and a variance of 0."""

    chosen: Integers
    """(sets, places), in order of month."""
    filled: Mask
    sizes: Floats
    covariance: Floats
    weights: Floats

    def of(self, effects: Floats) -> tuple[Floats, Floats]:
        """In each set, the mean and variance of something to which each change of size 1 adds its effect."""
        effect = effects[self.chosen]
        return (effect * self.sizes).sum(axis=1), np.einsum("sa,sab,sb->s", effect, self.covariance, effect)


@dataclass(frozen=True)
class History:
    first_month: int
    path: Floats
    """(months, 1 + splits), from the level of the months that the stage's coefficients stand for."""
    sd: float
    """Of the latest level, for the clinic's usual mix of patients."""

    def at(self, months: Integers, splits: Floats) -> Floats:
        shifts = self.path.take(months - self.first_month, axis=0, mode="clip")
        return np.asarray(shifts[:, 0] + (shifts[:, 1:] * splits.T).sum(axis=1))

    def plus(self, other: "History") -> "History":
        """Up to the later one's last month."""
        months = np.arange(self.first_month, max(each.first_month + len(each.path) for each in (self, other)))
        own, its = (each.path.take(months - each.first_month, axis=0, mode="clip") for each in (self, other))
        return replace(self, path=own + its)


@dataclass(frozen=True)
class Search:
    readings: Readings
    learnt_until: int
    """The last month of the rows that the stage's coefficients were fitted to."""
    never_rises: int | None = None
    """The split whose far side must not be raised above the coefficients, which are held to fall with age."""

    def beyond(self, lead: History) -> "Search":
        """For the changes that are left, if the stage moves with this history of another."""
        readings = self.readings
        levels = readings.levels - lead.at(readings.months, readings.groups[:, 1:].T)
        return replace(self, readings=replace(readings, levels=levels))

    def history(self, until: int | None = None) -> History:
        """From the readings up to a month, or all of them."""
        readings, (first, drift, shapes, groups) = self.readings, self._candidates
        last = int(readings.months[-1]) if until is None else int(np.clip(until, first, readings.months[-1]))
        known, now = int(np.searchsorted(readings.months, last, side="right")), last - first
        steps, level, by_drift = (each[:known] for each in self._whitened)
        found = self._whole if known == len(readings.months) else self._weighed(steps, level, now)

        learnt = readings.information[:known] * (readings.months[:known] <= max(self.learnt_until, first))
        usual = np.bincount(readings.months[:known] - first, learnt, len(drift)) / learnt.sum()
        contrast, mix = np.eye(len(drift))[now] - usual, learnt @ readings.groups[:known] / learnt.sum()
        of_drift = by_drift @ contrast
        of_change = (contrast @ shapes) * (groups @ mix) - of_drift @ steps

        sizes = np.bincount(found.chosen.ravel(), (found.weights[:, None] * found.sizes).ravel(), steps.shape[1])
        means, variances = found.of(of_change)
        path = (shapes * sizes) @ groups
        path[:, 0] += (level - steps @ sizes) @ by_drift
        path = path[: now + 1] - usual @ path
        if self.never_rises is not None:
            path[:, self.never_rises] -= path[:, self.never_rises].max()
        variance = contrast @ drift @ contrast - of_drift @ of_drift + found.weights @ variances
        variance += found.weights @ (means - found.weights @ means) ** 2
        return History(first, path, float(np.sqrt(max(variance, 0))))

    def changes(self) -> list[Change]:
        """Those of the likeliest history that still stand: for each group and direction, the first."""
        from scipy.special import ndtr

        found, readings, (first, _, shapes, groups) = self._whole, self.readings, self._candidates
        (starts, gradual, group, _), months, changes = self._kinds, np.arange(len(shapes)), dict[object, Change]()
        standing = list(self._standing())
        holds = {at: (found.filled & (group[found.chosen] == group[at])).any(axis=1) for at, _, _ in standing}
        for at, way, usual in standing:
            began = max(starts[at], months[-1] - _NEWS) if gradual[at] else starts[at]
            before = np.flatnonzero(usual & (months < max(began, 1)))[-(1 if gradual[at] else _BASELINE) :]
            if months[-1] - began > _NEWS or not len(before):
                continue
            members = readings.information * (readings.groups @ groups[at])
            mix = members @ readings.groups / members.sum()
            means, variances = found.of((shapes[-1] - shapes[before].mean(axis=0)) * (groups @ mix))
            weights = found.weights * ndtr((way * means - _LEAST_CHANGE) / np.sqrt(variances + 1e-12))
            # Groups overlap, so a second one must be needed, and not merely share in the first one's change.
            if any(
                way == its and found.weights @ holds[other] > found.weights @ holds[at] for other, its, _ in standing
            ):
                weights *= holds[at]
            if (probability := float(weights.sum())) > 1 / 2:
                size, among = float(weights @ means / probability), tuple(groups[at].tolist())
                se = float(np.sqrt(weights @ (variances + (means - size) ** 2) / probability))
                change = Change(first + int(began), among, bool(gradual[at]), size, se, probability)
                changes.setdefault((among, way), change)
        return list(changes.values())

    def _standing(self) -> Iterator[tuple[int, int, Mask]]:
        """Each change that is no recovery and has had none, with its sign and the months outside any such episode."""
        found, (starts, gradual, group, _) = self._whole, self._kinds
        # The month of a change is seldom sure, so the groups are chosen over all months together.
        kinds = [tuple(sorted(group[each[filled]])) for each, filled in zip(found.chosen, found.filled, strict=True)]
        chances = Counter[tuple[int, ...]]()
        for kind, weight in zip(kinds, found.weights, strict=True):
            chances[kind] += weight * bool(kind)
        best = int(np.argmax(found.weights * [kind == chances.most_common(1)[0][0] for kind in kinds]))
        sizes = dict(zip(found.chosen[best][found.filled[best]].tolist(), found.sizes[best], strict=False))
        usual, over = np.ones(len(self._candidates[2]), bool), set[int]()
        for one, then in combinations(sizes, 2):
            alike = group[one] == group[then] and not (gradual[one] or gradual[then] or over & {one, then})
            passing = sizes[one] < 0 or starts[then] - starts[one] <= _PASSING
            if alike and passing and abs(sizes[one] + sizes[then]) < abs(sizes[one]) / 3:
                over, usual[starts[one] : starts[then]] = over | {one, then}, False
        fell = min((starts[at] for at in sizes if sizes[at] < 0 and not gradual[at]), default=np.inf)
        for at, size in sizes.items():
            if at not in over and (size < 0 or starts[at] <= fell):
                yield at, int(np.sign(size)), usual

    @cached_property
    def _whole(self) -> _Histories:
        return self._weighed(*self._whitened[:2], len(self._candidates[2]) - 1)

    def _weighed(self, steps: Floats, level: Floats, now: int) -> _Histories:
        """Each of the likeliest sets, and the same again with one step undoing another where it might."""
        (sets, weights), (starts, gradual, group, _) = self._likeliest(steps, level, now), self._kinds
        filled = np.arange(_MOST_CHANGES) < np.array([len(each) for each in sets])[:, None]
        chosen = np.zeros(filled.shape, np.int64)
        chosen[filled] = [at for each in sets for at in sorted(each, key=starts.__getitem__)]
        used, place = np.unique(chosen, return_inverse=True)
        place, columns = place.reshape(chosen.shape), steps[:, used]
        information = (columns.T @ columns)[place[:, :, None], place[:, None]]
        pull, prior = (level @ columns)[place], np.eye(_MOST_CHANGES) * filled[:, None]

        sudden = filled & (gradual[chosen] == 0)
        pairs = sudden[:, 1:] & sudden[:, :-1] & (np.diff(group[chosen]) == 0)
        pairs &= np.diff(starts[chosen]) <= _UNSETTLED_MONTHS
        paired = np.flatnonzero(pairs.any(axis=1))
        one, rows = pairs[paired].argmax(axis=1), np.r_[np.arange(len(sets)), paired]
        information, pull, prior, tied = information[rows], pull[rows], prior[rows], np.arange(len(sets), len(rows))
        prior[tied, one, one + 1] = prior[tied, one + 1, one] = -1

        widened = np.eye(_MOST_CHANGES) + prior @ information
        covariance = np.asarray(np.linalg.solve(widened, prior), float)
        sizes = np.einsum("sab,sb->sa", covariance, pull)
        evidence, weights = ((sizes * pull).sum(axis=1) - np.linalg.slogdet(widened)[1]) / 2, weights[rows]
        weights[tied] += np.log(_UNDONE) + evidence[tied] - evidence[paired]
        weights[paired] += np.log(1 - _UNDONE)
        weights = np.exp(weights - weights.max())
        return _Histories(chosen[rows], filled[rows], sizes, covariance, weights / weights.sum())

    @cached_property
    def _candidates(self) -> tuple[int, Floats, Floats, Floats]:
        """The first month, the drift's covariance, and each possible change's course over the months and its group."""
        first = int(self.readings.months[0])
        since = np.arange(self.readings.months[-1] - first + 1.0)
        starts, gradual, group, _ = self._kinds
        slopes = np.where(starts, _SLOPE, _FIRST_SLOPE) / 12
        shapes = np.where(gradual, slopes * (since[:, None] - starts).clip(0), since[:, None] >= starts)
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
        side = np.where(self._groups[group, 0], _OF_NEAR_SIDE, _OF_FAR_SIDE)
        return starts, gradual, group, np.log(np.where(group, side * np.minimum(odds, 3 * _STEP), odds))

    @cached_property
    def _noise(self) -> float:
        """A month's own variance: more at a clinic whose months ordinarily differ by more than their cycles explain."""
        readings = self.readings
        weights, month = readings.information, np.unique(readings.months, return_inverse=True)[1]
        if month[-1] < _PASSING:
            return _NOISE**2
        cell = np.unique(readings.groups, axis=0, return_inverse=True)[1].ravel()
        levels = readings.levels - (np.bincount(cell, weights * readings.levels) / np.bincount(cell, weights))[cell]
        variance = 1 / np.bincount(month, weights)
        squares = np.diff(np.bincount(month, weights * levels) * variance) ** 2 / (variance[1:] + variance[:-1])
        # Capped at three SDs, so that a real change does not hide itself, and less what chance may have added.
        scatter = np.minimum(squares, 20 * np.median(squares)).mean() * (1 - np.sqrt(3 / len(squares)))
        return float(max((scatter - _SCATTER) * np.median(variance), _NOISE**2))

    @cached_property
    def _whitened(self) -> tuple[Floats, Floats, Floats]:
        """The changes, the readings and the drift, freed of the correlation that a steady clinic's readings have.

        Each row depends on earlier readings alone, so the first rows are what was known at the time.
        """
        from scipy.linalg import solve_triangular

        readings, (first, drift, shapes, groups) = self.readings, self._candidates
        since = readings.months - first
        same_cell = (readings.groups[:, None] == readings.groups).all(axis=2)
        steady = 4.0 * same_cell + drift[np.ix_(since, since)] + self._noise * (since == since[:, None])
        root = np.linalg.cholesky(steady + np.diag(_SCATTER / readings.information))
        parts = shapes[since] * (readings.groups @ groups.T), readings.levels, drift[since]
        steps, level, by_drift = (solve_triangular(root, each, lower=True, check_finite=False) for each in parts)
        return steps, level, by_drift

    def _likeliest(self, steps: Floats, level: Floats, now: int) -> tuple[list[tuple[int, ...]], Floats]:
        """Sets of changes, and the log of their odds."""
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
        return sets, np.array([found[each] for each in sets])
