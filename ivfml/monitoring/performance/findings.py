"""What is stored of a clinic: monthly totals and what they show. Reading it needs no numerical library."""

from datetime import date
from enum import StrEnum
from typing import Self

from pydantic import model_validator

from ivfml import earlier_formats
from ivfml.errors import UsageError
from ivfml.exhibits import Exhibit
from ivfml.frozen import Frozen
from ivfml.promotion.alerts import Alert, AlertCode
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


class ChartedStage(StrEnum):
    """The stages of treatment that have a control chart, in order."""

    EGGS = "eggs"
    FERTILIZATION = "fertilization"
    BLASTOCYSTS = "blastocysts"
    IMPLANTATION = "implantation"
    LOSS = "loss"

    @property
    def measure(self) -> str:
        return {
            ChartedStage.EGGS: "eggs per retrieval",
            ChartedStage.FERTILIZATION: "eggs that fertilize",
            ChartedStage.BLASTOCYSTS: "fertilized eggs that become blastocysts",
            ChartedStage.IMPLANTATION: "transfers that lead to a heartbeat",
            ChartedStage.LOSS: "pregnancies lost after a heartbeat",
        }[self]

    def shown(self, rate: float) -> str:
        return f"{rate:.1f}" if self is ChartedStage.EGGS else f"{rate:.0%}"


class Signal(Frozen):
    """A change at one stage that still holds."""

    stage: ChartedStage
    since: date
    before: float
    """What today's patients would have had before the change."""
    now: float

    @property
    def worse(self) -> bool:
        return (self.now > self.before) == (self.stage is ChartedStage.LOSS)

    @property
    def finding(self) -> str:
        stage, way = self.stage, "risen" if self.now > self.before else "fallen"
        return (
            f"{stage.measure} have {way} from {stage.shown(self.before)} to {stage.shown(self.now)} "
            f"since {self.since:%B %Y}"
        )

    @property
    def alert(self) -> Alert:
        return Alert(
            code=AlertCode.STAGE_CHANGED,
            subject=self.stage,
            text=f"Results have changed at the stage of {self.stage}: {self.finding}, for like patients.",
            since=self.since,
            ratio=self.now / self.before,
        )


class ClinicFindings(Frozen):
    as_of: date
    move: Move | None
    charted: list[ChartedStage]
    charted_until: dict[ChartedStage, date] = {}
    """Each chart's last month. Losses are known most of a year after the other stages."""
    signals: list[Signal]
    alerts: list[Alert]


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
