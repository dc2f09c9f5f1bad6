"""The changes that the journey finds in each stage, in the stage's own measure, and its chart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from ivfml.arrays import Floats, Mask
from ivfml.exhibits import Chart, Series
from ivfml.journey.changes import Change
from ivfml.journey.fitting import StageFit
from ivfml.journey.likelihoods import Expectation
from ivfml.level.births import day_of
from ivfml.monitoring.signals import ChartedStage, Signal
from ivfml.public import LEAST_SHOWN, in_fives, too_few

CHARTED = {
    "eggs": ChartedStage.EGGS,
    "fertilization": ChartedStage.FERTILIZATION,
    "blastocysts": ChartedStage.BLASTOCYSTS,
    "embryos": ChartedStage.EMBRYOS,
    "embryos_alone": ChartedStage.EMBRYOS,
    "euploid": ChartedStage.EUPLOIDY,
    "implantation": ChartedStage.IMPLANTATION,
    "loss": ChartedStage.LOSS,
}
_SIDES = {"older": ("younger", "older"), "thawed": ("fresh", "thawed")}
_RECENT_ROWS, _LEAST_CYCLES, _DRAWN = 500, 100, 48
_LEAST_CHANGE, _GRAVE = math.log(1.05), math.log(1.4)
_LENIENCE = 25
"""A grave change is worth asking about while the chance that there is none is still so many times `alpha`."""


@dataclass(frozen=True)
class WatchedStage:
    fit: StageFit
    stage: ChartedStage | None
    """None for a stage of practice."""

    @property
    def enough(self) -> bool:
        months = self.fit.rows.observed.months
        return len(months) >= _LEAST_CYCLES and months[0] < months[-1]

    @property
    def until(self) -> date:
        return day_of(int(self.fit.rows.observed.months[-1]))

    @cached_property
    def changes(self) -> list[Change]:
        return self.fit.search.changes() if self.fit.search else []

    def signals(self, alpha: float) -> Iterator[tuple[Signal, bool]]:
        """Each that is likelier than not, and whether it is enough to raise an alert."""
        assert self.stage
        for change in self.changes:
            before, now, *ends = self.rates(change)
            if self._members(change).sum() >= LEAST_SHOWN and abs(math.log(now / before)) >= _LEAST_CHANGE:
                found = {"before": before, "now": now, "low": min(ends), "high": max(ends), "gradual": change.gradual}
                about = {"stage": self.stage, "since": day_of(change.month), "group": self._group(change)}
                signal = Signal.model_validate(about | found | {"sure": change.probability > 1 - alpha})
                grave = signal.worse and abs(math.log(now / before)) >= _GRAVE
                yield signal, signal.sure or (grave and change.probability > 1 - _LENIENCE * alpha)

    def rates(self, change: Change) -> list[float]:
        """For the group's recent patients: before the change, now, and the ends of the interval."""
        rows, history, jump = self._members(change), self.fit.history, self.fit.rows.design.jump
        assert history
        now = history.at(self.fit.rows.observed.months[-1:], self.fit.rows.splits)
        shifts = -change.size, 0, -1.96 * change.se, 1.96 * change.se
        return [self._rate(self._expected(jump * (now + by), heartbeats=True).mean, rows) for by in shifts]

    def chart(self, signals: list[Signal]) -> Chart:
        """The level for recent patients, and what each quarter's own patients had, scaled to those."""
        assert self.stage
        fit, history, months = self.fit, self.fit.history, self.fit.rows.observed.months
        assert history
        recent, (observed, mean, _) = np.arange(len(months)) >= len(months) - _RECENT_ROWS, self._expected(fit.shift)
        latest, level, points = fit.rows.latest(_RECENT_ROWS), dict[float, float](), dict[float, float]()
        for end in range(months[-1], max(months[-1] - _DRAWN, months[0] - 1), -3)[::-1]:
            shift = fit.rows.design.jump * history.at(np.array([end]), latest.splits)
            usual, year = np.zeros(len(months)), 1970 + (end + 0.5) / 12
            usual[recent] = latest.heartbeats().expectation(latest.values(fit.params, shift)).mean
            level[year], rows = self._rate(usual, recent), (months > end - 3) & (months <= end)
            events = observed[rows].sum()
            if rows.sum() >= LEAST_SHOWN and not too_few(
                events, np.inf if self.stage.is_count else self._of[rows].sum()
            ):
                points[year] = self._rate(usual * in_fives(events) / mean[rows].sum(), recent)
        said = [f"{each.finding[0].upper()}{each.finding[1:]}." for each in signals if each.stage is self.stage]
        return Chart(
            name=f"control-{self.stage}",
            title=f"{self.stage.capitalize()}: {self.stage.measure}",
            note=" ".join(said) or "No change stands.",
            x_label="Year",
            y_label="Adjusted mean" if self.stage.is_count else "Adjusted rate",
            series=[
                Series(label=label, style=style, x=list(each), y=[round(max(y, 0), 3) for y in each.values()])
                for label, style, each in (("Level", "line", level), ("Each three months", "points", points))
                if each
            ],
        )

    def _expected(self, shift: Floats, *, heartbeats: bool = False) -> Expectation:
        rows = self.fit.rows
        return (rows.heartbeats() if heartbeats else rows).expectation(rows.values(self.fit.params, shift))

    @cached_property
    def _of(self) -> Floats:
        """What each row adds to the denominator of the stage's measure."""
        observed = self.fit.rows.observed
        shares = self.stage and not self.stage.is_count and "out_of" in observed.seen
        return observed.seen["out_of"] if shares else np.ones(len(observed))

    def _rate(self, expected: Floats, rows: Mask) -> float:
        rate = float(expected[rows].sum() / self._of[rows].sum())
        return 1 - rate if self.stage is ChartedStage.LOSS else rate

    def _members(self, change: Change) -> Mask:
        members = change.group[0] + np.array(change.group[1:]) @ self.fit.rows.splits == 1
        return np.asarray(members & (members[::-1].cumsum()[::-1] <= _RECENT_ROWS))

    def _group(self, change: Change) -> str:
        sides = zip(self.fit.rows.design.splits, change.group[1:], strict=True)
        return next((_SIDES[split][side > 0] for split, side in sides if side), "")
