"""A habit of record-keeping that an export shows, as data."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum


class HabitCode(StrEnum):
    NO_SUCCESS = "no_success"
    """The column shows next to no success, for longer than luck explains."""
    CONTRADICTED = "contradicted"
    """It shows failures where another sign shows a pregnancy, far more often than is usual."""
    UNTESTED = "untested"
    """It shows extra failures, in transfers that lack the earliest sign that the clinic used to record."""


_SHOWS = {
    HabitCode.NO_SUCCESS: "holds next to nothing but {zero}",
    HabitCode.CONTRADICTED: "is {zero} far more often than is usual where another column shows a pregnancy",
    HabitCode.UNTESTED: "is {zero} for many transfers that have no result of a pregnancy test",
}

_FOLLOW_A_TRANSFER = ("embryos_frozen", "hcg14", "pregnancy", "heartbeats", "live_births")
"""Where transfers are not entered, these say nothing of how many embryos there were, or of how they did."""


@dataclass(frozen=True)
class Habit:
    code: HabitCode
    column: str
    first: date
    last: date
    """Dates of transfer or, for the laboratory's counts, of the cycle's start."""
    ongoing: bool
    """It lasts to the column's latest value."""
    blanked: bool = True
    """False where the records cannot tell a habit from a real change. The values then stay, for a person to judge."""
    cycle_type: str = ""
    """The only kind of cycle that shows it, if there is one. The period is blanked for every kind."""

    @property
    def hides(self) -> tuple[str, ...]:
        """The columns that are blanked for its period."""
        if not self.blanked:
            return ()
        return _FOLLOW_A_TRANSFER if self.column == "embryos_transferred" else (self.column,)

    @property
    def finding(self) -> str:
        shows = _SHOWS[self.code].format(zero={"pregnancy": "'none'", "hcg14": "negative"}.get(self.column, "0"))
        return f"From {self.first} to {self.last}, `{self.column}`{self._among} {shows}."

    @property
    def _among(self) -> str:
        return f" of {self.cycle_type} cycles" if self.cycle_type else ""
