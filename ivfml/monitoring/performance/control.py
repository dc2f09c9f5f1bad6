"""Risk-adjusted control charts: at which stage a clinic's results changed, and since when.

Each month, the latest 1 to 12 months are set against the two years before them, as observed/expected. This is a
window-limited likelihood ratio chart. Unlike a CUSUM it needs no size of change in advance, and it dates the change.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ivfml.arrays import Floats
from ivfml.data.export import Export
from ivfml.exhibits import Chart, Series
from ivfml.models.predictors.encoding import design, variables
from ivfml.models.predictors.features import available
from ivfml.monitoring.performance.counting import MOST_EGGS, Counted
from ivfml.monitoring.performance.findings import ChartedStage, Signal, first_day
from ivfml.public import LEAST_SHOWN, in_fives
from ivfml.stats.chances import expit
from ivfml.stats.logistic import fit_logistic

LIMIT = 3.5
"""Standard errors. benchmarks/clinic_error_rates.py measures the false alarms that it gives."""
_STILL_HOLDS = 3.0
_WINDOW, _BASELINE, _LEAST_BASELINE, _HINDSIGHT, _NEWS, _DRAWN = 12, 24, 3, 6, 36, 48
"""Months."""
_EVENTS_A_MONTH = 20
_LEAST_CHANGE, _LEAST_EXPECTED, _LEAST_MONTHS, _LEAST_CYCLES = 0.05, 10, 9, 100
_RIDGE = 10.0
_MEDIAN_DEVIATION, _ORDINARY_STEP = 0.6745, 3

# What reaches a stage is adjusted for, so that a change shows at the stage where it happens.
_ADJUSTED = {
    ChartedStage.EGGS: ("donor_eggs", "amh", "afc", "diagnosis"),
    ChartedStage.FERTILIZATION: ("donor_eggs", "icsi", "diagnosis"),
    ChartedStage.BLASTOCYSTS: ("donor_eggs", "frozen_eggs", "icsi", "diagnosis"),
    ChartedStage.IMPLANTATION: (
        "donor_eggs",
        "multiple_planned",
        "blastocyst",
        "cycle_type",
        "pgt",
        "any_birth",
        "diagnosis",
    ),
    ChartedStage.LOSS: ("donor_eggs", "multiple_planned", "cycle_type", "pgt"),
}


class Change(NamedTuple):
    """Months, counted from the chart's first."""

    baseline: int
    start: int
    signalled: int
    rise: bool


@dataclass(frozen=True)
class ControlChart:
    first: int
    cycles: Floats
    trials: Floats
    events: Floats
    expected: Floats
    dispersion: float
    """Between cycles, as a multiple of the binomial variance."""

    @classmethod
    def of(cls, stage: ChartedStage, counted: Counted, export: Export) -> Self | None:
        """Expected is from a regression on the clinic's own cycles. None where they are too few."""
        events, trials = counted.events, counted.trials
        rarer = min(events.sum(), (trials - events).sum())
        if len(events) < _LEAST_CYCLES or len(np.unique(counted.months)) < _LEAST_MONTHS or rarer < _LEAST_EXPECTED:
            return None
        rows = export.cycles.take(counted.rows)
        features = available(_ADJUSTED[stage], export.columns)
        terms = design((*variables(rows, ["oocyte_age"], bends=2), *variables(rows, features)), rows)
        ridge = np.r_[0.0, np.full(terms.shape[1] - 1, _RIDGE)]
        chance = expit(terms @ fit_logistic(terms, events / trials, weights=trials, ridge=ridge).params)
        expected = trials * chance
        dispersion = ((events - expected) ** 2).sum() / (expected.sum() * (1 - expected.sum() / trials.sum()))
        cycles, trials, events, expected = map(counted.monthly, (None, trials, events, expected))
        return cls(int(counted.months.min()), cycles, trials, events, expected, float(dispersion))

    @cached_property
    def _running(self) -> Floats:
        return np.pad(np.cumsum([self.trials, self.events, self.expected], axis=1), ((0, 0), (1, 0)))

    @cached_property
    def _variance(self) -> float:
        """The dispersion, raised where neighbouring months ordinarily differ by more than their cycles explain."""
        months = np.arange(1, len(self.events))
        steps = self._contrast((months - 1, months), (months, months + 1), self.dispersion)[0]
        steps = np.abs(steps[steps != 0])
        if len(steps) < _WINDOW:
            return self.dispersion
        # Capped, so that a real change does not widen the limits that should catch it.
        capped = np.minimum(steps, _ORDINARY_STEP * np.median(steps) / _MEDIAN_DEVIATION)
        return self.dispersion * max(1.0, float(np.mean(capped**2)))

    def _totals(self, span: tuple[ArrayLike, ArrayLike]) -> Floats:
        """Trials, events and expected events, from the first month of each span to just before its second."""
        start, end = np.broadcast_arrays(*span)
        return self._running[:, end] - self._running[:, start]

    def _contrast(
        self, before: tuple[ArrayLike, ArrayLike], after: tuple[ArrayLike, ArrayLike], variance: float
    ) -> tuple[Floats, Floats]:
        """How two spans' observed/expected differ: in standard errors (0 with too few events), and as a ratio."""
        (n0, o0, e0), (n1, o1, e1) = self._totals(before), self._totals(after)
        with np.errstate(divide="ignore", invalid="ignore"):
            level, share = (o0 + o1) / (e0 + e1), (o0 + o1) / (n0 + n1)
            z = (o1 / e1 - o0 / e0) / np.sqrt(variance * level * (1 - share) * (1 / e0 + 1 / e1))
            enough = np.minimum(level * np.minimum(e0, e1), (1 - share) * np.minimum(n0, n1)) >= _LEAST_EXPECTED
            return np.where(enough & (o0 > 0), z, 0.0), (o1 / e1) / (o0 / e0)

    def _evidence(self, before: tuple[ArrayLike, ArrayLike], after: tuple[ArrayLike, ArrayLike]) -> Floats:
        z, ratio = self._contrast(before, after, self._variance)
        return np.where(np.abs(ratio - 1) >= _LEAST_CHANGE, z, 0.0)

    @cached_property
    def changes(self) -> list[Change]:
        """Every signal, in order. After one, the chart starts again from the month in which that change began."""
        found: list[Change] = []
        months, floor, seen = len(self.events), 0, 0
        while len(ends := np.arange(max(floor + _LEAST_BASELINE, seen) + 1, months + 1)):
            starts = np.maximum(ends[:, None] - np.arange(1, _WINDOW + 1), floor + _LEAST_BASELINE)
            baselines = np.maximum(starts - _BASELINE, floor)
            z = self._evidence((baselines, starts), (starts, ends[:, None]))
            if not (over := np.abs(z).max(axis=1) > LIMIT).any():
                break
            at = int(over.argmax())
            sign, seen = np.sign(z[at, np.abs(z[at]).argmax()]), int(ends[at])
            # The months that followed date a lasting change better. For a passing one they would blur it.
            until = np.arange(seen, min(seen + _HINDSIGHT, months) + 1)[:, None]
            later = sign * self._evidence((baselines[at], starts[at]), (starts[at], until))
            best = int(later.max(axis=0).argmax())
            floor = int(starts[at, best])
            found.append(Change(int(baselines[at, best]), floor, seen - 1, bool(sign > 0)))
        return found

    @cached_property
    def standing(self) -> Change | None:
        """Of the last three years' changes, the one from before which the present level differs most surely."""
        months, sureness = len(self.events), {}
        for change in self.changes:
            z = float(self._evidence((change.baseline, change.start), (self.changes[-1].start, months)))
            if change.start >= months - _NEWS and (z if change.rise else -z) >= _STILL_HOLDS:
                sureness[change] = abs(z)
        return max(sureness, key=sureness.__getitem__, default=None)

    def _level(self, start: int, end: int) -> float:
        _, events, expected = self._totals((start, end))
        return float(events / expected) if expected else math.nan

    def signal(self, stage: ChartedStage) -> Signal | None:
        if (change := self.standing) is None:
            return None
        trials, events, expected = self._totals((self.changes[-1].start, len(self.events))).tolist()
        before = min(self._level(change.baseline, change.start) * expected / trials, 1)
        since, unit = first_day(self.first + change.start), _unit(stage)
        return Signal(stage=stage, since=since, before=unit * before, now=unit * events / trials)

    def drawn(self, stage: ChartedStage) -> Chart:
        """By month or, where months have few events, by quarter. Points are scaled to the clinic's usual patients."""
        months, change = len(self.events), self.standing
        width = 1 if np.median(self.events[-_DRAWN:]) >= _EVENTS_A_MONTH else 3
        ends = np.arange(months, max(months - _DRAWN, width - 1), -width)[::-1]
        _, events, expected = self._totals((ends - width, ends))
        cycles = np.array([self.cycles[end - width : end].sum() for end in ends])
        shown, events = cycles >= LEAST_SHOWN, np.array([in_fives(n) for n in events])
        settled = self.changes[-1].start if self.changes else 0
        level = self._level(*(change[:2] if change else (max(settled, months - _BASELINE), months)))
        share = self.expected.sum() / self.trials.sum()
        usual, years = _unit(stage) * share, ((self.first + ends - width / 2) / 12)[shown]
        reach = LIMIT * np.sqrt(self._variance * level * max(1 - level * share, 0) / expected[shown])
        series = [
            Series(
                label="Before the change, with limits" if change else "Usual, with limits",
                x=years.tolist(),
                y=[usual * level] * len(years),
                low=(usual * (level - reach)).clip(0).tolist(),
                high=(usual * (level + reach)).clip(0, _unit(stage)).tolist(),
            ),
            Series(
                label="Each month" if width == 1 else "Each three months",
                style="points",
                x=years.tolist(),
                y=(usual * events[shown] / expected[shown]).round(3).tolist(),
            ),
        ]
        note = "No change stands."
        if signal := self.signal(stage):
            note = f"{signal.finding[0].upper()}{signal.finding[1:]}."
            span = [(self.first + month) / 12 for month in (settled, months)]
            series.append(Series(label="Since", style="dashed", x=span, y=[usual * self._level(settled, months)] * 2))
        return Chart(
            name=f"control-{stage}",
            title=f"{stage.capitalize()}: {stage.measure}",
            note=note,
            x_label="Year",
            y_label="Adjusted mean" if stage is ChartedStage.EGGS else "Adjusted rate",
            series=series,
        )


def _unit(stage: ChartedStage) -> float:
    """Eggs are counted as a share of the most that a cycle can have, so that one regression serves every stage."""
    return MOST_EGGS if stage is ChartedStage.EGGS else 1
