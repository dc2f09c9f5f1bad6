"""What is true of a simulated clinic, and the few tools that every stage of the simulation shares."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ivfml.arrays import Floats, Mask

# Columns of equal length. Dates are days since 1970, and a category is its position among the column's codes.
Arrays = dict[str, NDArray[Any]]
OUTCOMES = ("hcg14", "hcg21", "pregnancy", "heartbeats", "live_births")


@dataclass(frozen=True)
class Unentered:
    """Values that are missing from the records, for a time or for good."""

    columns: tuple[str, ...] = OUTCOMES
    """The columns that are not entered."""
    zeros: tuple[str, ...] = ()
    """Those of them that hold 0, or `none`, until they are. The others are blank."""
    first: date = date.min
    last: date = date.max
    """It affects the cycles that start from `first` to `last`."""
    days_late: tuple[int, int] | None = None
    """The least and most days by which a value is late. None if it never comes."""
    share: float = 1.0
    """The share of those cycles that it affects."""
    good_news_only: bool = False
    """It affects only the cycles that end in a birth."""
    cycle_type: str = ""
    """`fresh` or `frozen`, if it affects only one kind."""

    def delays(self, cycles: Arrays, luck: Floats) -> tuple[Mask, Floats]:
        """The cycles that it affects, and the days by which each is late. `luck` is two uniform draws a cycle."""
        started = cycles["cycle_date"]
        rows = (started >= day_number(self.first)) & (started <= day_number(self.last)) & (luck[:, 0] < self.share)
        if self.good_news_only:
            rows &= cycles["live_births"] > 0
        if self.cycle_type:
            rows &= cycles["cycle_type"] == (self.cycle_type == "frozen")
        return rows, np.interp(luck[:, 1], (0, 1), self.days_late) if self.days_late else np.full(len(rows), np.inf)


Part = Literal["age", "eggs", "fertilization", "double_transfers", "viability", "loss"]


@dataclass(frozen=True)
class Shift:
    """A change in one part of a clinic, in the cycles that start from `first` to `last`."""

    part: Part
    size: float
    """Years of age, the log of the number of eggs, the share of births lost after a heartbeat, or else log-odds."""
    first: date
    last: date = date.max
    group: Literal["", "thawed", "older"] = ""
    """Only thawed embryos, or only eggs of 38 and over."""
    days_to_build: int = 1

    def of(self, cycles: Arrays, *, frozen: bool) -> Floats:
        days = cycles["cycle_date"]
        among = cycles["oocyte_age"] >= 38 if self.group == "older" else frozen or not self.group
        built = ((days - day_number(self.first) + 1) / self.days_to_build).clip(0, 1)
        return np.asarray(self.size * built * (days <= day_number(self.last)) * among)


@dataclass(frozen=True)
class Clinic:
    name: str = "simulated"
    patients: int = 2000
    """Each has about 2.6 cycles."""
    first: date = date(2019, 1, 1)
    last: date = date(2026, 6, 30)
    """New patients arrive evenly from `first` to `last`."""
    mean_age: float = 34.5
    donor_share: float = 0.03
    effect: float = 0.0
    """Added to the log-odds that an embryo is viable."""
    double_transfers: float = 0.0
    """Added to the log-odds of transferring more than one embryo."""
    collapse: date | None = None
    """From this day an embryo is half as likely to be viable."""
    signal: bool = True
    """False makes the chance of a birth the same at every transfer."""
    slopes: tuple[float, float, float] = (1, 1, 1)
    """Factors on the effects of egg age past 35, of an embryo's stage and grade, and of the uterus."""
    uni: float | None = None
    """A constant universal factors fraction. Viability then depends on egg age, stage and freezing alone."""
    dirty: float = 0.0
    """The share of rows that hold an impossible value when the table is saved."""
    trend: float = 0.0
    """Added to `effect` for each year after the middle of `first` and `last`, and taken off for each year before."""
    steps: tuple[tuple[date, float], ...] = ()
    """From each of these days on, its number is added to `effect`."""
    shifts: tuple[Shift, ...] = ()
    """Changes in one stage, or for one group."""
    late_births: float = 0.0
    """The share of births that are entered late, by 2 to 12 months."""
    habits: tuple[Unentered, ...] = ()
    """What is missing from its records."""
    thaw_survival: float = 1.0
    """The chance that a frozen embryo survives thawing."""
    tested_share: float = 0.06
    """The share of patients whose embryos are tested."""
    aneuploidy: bool = False
    """Testing discards embryos, more with age, and the viability of those that pass does not depend on age."""
    egg_freezers: int = 0
    """Further patients, who freeze their eggs. Half come back, 1 to 5 years later, and thaw them all."""
    expansion_effects: tuple[float, ...] = ()
    """Added to the log-odds that a blastocyst is viable, for expansions 1 to 6. Gardner grades then vary fully."""

    def shift(self, part: Part, cycles: Arrays, *, frozen: bool = False) -> Floats:
        shifts = (each.of(cycles, frozen=frozen) for each in self.shifts if each.part == part)
        return sum(shifts, np.zeros(len(cycles["cycle_date"])))

    def effect_on(self, days: NDArray[Any]) -> Floats:
        """What is added to the log-odds that an embryo is viable, in cycles that start on these days."""
        years = (days - (day_number(self.first) + day_number(self.last)) / 2) / 365.25
        effect: Floats = self.effect + self.trend * years
        return effect + sum(size * (days >= day_number(day)) for day, size in self.steps)


def day_number(day: date) -> int:
    return (day - date(1970, 1, 1)).days


def draw(chance: Floats, random: np.random.Generator) -> NDArray[np.bool_]:
    return random.random(chance.shape) < chance


def take(arrays: Arrays, rows: NDArray[Any]) -> Arrays:
    return {name: values[rows] for name, values in arrays.items()}
