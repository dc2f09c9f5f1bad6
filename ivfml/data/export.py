"""A clinic's export once it is read and checked."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date

import pandas as pd

from ivfml.data.habits import Habit
from ivfml.data.schema import Column


@dataclass(frozen=True, eq=False)
class Export:
    """The accepted cycles, in native columns, with the limitations of their source.

    `cycles` has every native column (blank where the clinic does not record it), each assay's censoring column
    and the clinic's extra columns, typed as `Kind` says, in file order under a unique integer index.
    """

    cycles: pd.DataFrame
    columns: Mapping[str, Column]
    """The columns that hold at least one value, extra ones included."""
    as_of: date
    outcomes_complete: bool = False
    """The source closed every outcome before publishing, so no cycle is too recent."""
    bands: Mapping[str, tuple[tuple[float, float], ...]] = field(default_factory=dict)
    """Columns known only in bands, with each band's inclusive ends. A cell holds its band's representative value."""
    limits: tuple[str, ...] = ()
    """What this source cannot tell, in sentences for the model card."""
    unrepresentative: tuple[tuple[date, date], ...] = ()
    """Periods, by first and last day, that the team has marked as no guide to the future."""
    habits: tuple[Habit, ...] = ()
    """What `belief.believe` found, and has blanked."""

    def believed(self, columns: Collection[str], dates: pd.Series, months: int = 0) -> pd.Series:
        """False for dates on which, or within `months` after which, one of these columns was blanked."""
        kept = pd.Series(True, index=dates.index)
        for habit in self.habits:
            if any(name in columns for name in habit.hides):
                first = pd.Timestamp(habit.first) - pd.DateOffset(months=months)
                kept &= ~dates.between(first, pd.Timestamp(habit.last))
        return kept

    def believed_until(self, columns: Collection[str]) -> pd.Timestamp:
        """The day before a habit began that still blanks one of these columns. Without one, the export's date."""
        began = [each.first for each in self.habits if each.ongoing and any(name in columns for name in each.hides)]
        return pd.Timestamp(min(began)) - pd.Timedelta(days=1) if began else pd.Timestamp(self.as_of)

    def representative(self, dates: pd.Series) -> pd.Series:
        """False for dates in a period marked as unrepresentative, unless that period is still going on."""
        kept = pd.Series(True, index=dates.index)
        for first, last in self.unrepresentative:
            if last <= self.as_of:
                kept &= ~dates.between(pd.Timestamp(first), pd.Timestamp(last))
        return kept

    @property
    def is_young(self) -> bool:
        """Under a year of cycles, so that what it does not show may simply not have happened yet."""
        year_ago = pd.Timestamp(self.as_of) - pd.DateOffset(years=1)
        return self.has_patients and not (self.outcomes_complete or (self.cycles["cycle_date"] <= year_ago).any())

    @property
    def has_patients(self) -> bool:
        return "patient_id" in self.columns
