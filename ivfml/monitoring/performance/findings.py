"""What is stored of a clinic: monthly totals and what they show. Reading it needs no numerical library."""

from datetime import date
from enum import StrEnum
from typing import Self

from pydantic import model_validator

from ivfml import earlier_formats
from ivfml.errors import UsageError
from ivfml.exhibits import Exhibit
from ivfml.frozen import Frozen
from ivfml.monitoring.signals import ChartedStage, Signal
from ivfml.promotion.alerts import Alert
from ivfml.promotion.level_findings import Move


def month_of(day: date) -> int:
    """Months are numbered from January of year 0."""
    return 12 * day.year + day.month - 1


def first_day(month: int) -> date:
    return date(month // 12, month % 12 + 1, 1)


def months_in_words(first: int, last: int) -> str:
    return " to ".join(f"{first_day(month):%B %Y}" for month in dict.fromkeys((first, last)))


class CalendarUnit(StrEnum):
    MONTH = "month"
    QUARTER = "quarter"
    YEAR = "year"

    @classmethod
    def named(cls, name: str) -> Self:
        if name not in list(cls):
            raise UsageError(f"Indicators go by {', '.join(cls)}.")
        return cls(name)

    @property
    def months(self) -> int:
        return {CalendarUnit.MONTH: 1, CalendarUnit.QUARTER: 3, CalendarUnit.YEAR: 12}[self]

    def label(self, first: int) -> str:
        day = first_day(first)
        part = {
            CalendarUnit.MONTH: f"-{day:%m}",
            CalendarUnit.QUARTER: f" Q{day.month // 3 + 1}",
            CalendarUnit.YEAR: "",
        }
        return f"{day.year}{part[self]}"


class ClinicFindings(Frozen):
    as_of: date
    move: Move | None
    charted: list[ChartedStage]
    charted_until: dict[ChartedStage, date] = {}
    """Each chart's last month. Losses are known after the other stages."""
    signals: list[Signal]
    echoed: list[ChartedStage] = []
    """The stages whose change follows from one of the signals."""
    alerts: list[Alert]
    notes: list[str] = []
    """Changes that the figures allow for, and that nobody need act on."""


class MonthlyTally(Frozen):
    """One measure's totals for each month from `first` to the last that has a cycle."""

    first: int
    cycles: list[int]
    trials: list[int]
    events: list[int]
    dispersion: float
    """The variance of a total as a multiple of the binomial one, since one patient's eggs fare alike."""
    months_each: int = 1
    """12 where cycles have only a year. Its totals then stand under January, and count only for the whole year."""

    @property
    def last(self) -> int:
        return self.first + len(self.cycles) + self.months_each - 2

    def span(self, first: int, last: int) -> slice:
        return slice(max(first - self.first, 0), max(last - self.first - self.months_each + 2, 0))

    def totals(self, first: int, last: int) -> tuple[int, int, int]:
        """Cycles, trials and events."""
        span = self.span(first, last)
        return sum(self.cycles[span]), sum(self.trials[span]), sum(self.events[span])


class MixTally(MonthlyTally):
    """With the kinds of patient. Outcomes are kept by month and by kind, never by both."""

    mix: list[list[int]]
    """(months, kinds): cycles."""
    events_by_kind: list[int]


class Tallies(Frozen):
    indicators: dict[str, MonthlyTally]
    outcomes: dict[str, MixTally]


class Charts(Frozen):
    level: list[Exhibit]
    stages: list[Exhibit]

    _migrated = model_validator(mode="before")(earlier_formats.tables)
