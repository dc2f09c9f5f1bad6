"""Up to which date a clinic has entered an outcome."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.data.export import Export
from ivfml.data.linkage import transfer_dates

TRANSFER_MONTHS = 10
"""Months until a transfer's outcome is mature: a pregnancy, and time for the clinic to hear how it ended."""
_EXCESS_BLANKS, _LEAST_EXCESS = 0.02, 3
_MOST_LOST, _USUAL_ROWS = 0.1, 100
_LEAST_HORIZON = pd.Timedelta(weeks=13)
_TAIL = pd.Timedelta(weeks=104)
_GRACE = pd.Timedelta(weeks=4)


@dataclass(frozen=True)
class Maturity:
    until: pd.Timestamp
    """Outcomes count up to this date, and no later one does, good or bad."""
    overdue: int = 0
    """Blank outcomes after it that should be known by the export's date. 0 unless some are weeks late."""


def maturity(
    export: Export, dates: pd.Series, blank: Mask, wait: pd.DateOffset, columns: Collection[str] = (), months: int = 0
) -> Maturity:
    """Up to when an outcome is both entered and believed. It is read from `columns`, over `months` after its date."""
    believed = export.believed(columns, dates, months).to_numpy()
    entered = _entered(export, dates[believed], blank[believed], wait)
    until = export.believed_until(columns) - pd.DateOffset(months=months)
    return entered if believed.all() or entered.until <= until else Maturity(until, entered.overdue)


def _entered(export: Export, dates: pd.Series, blank: Mask, wait: pd.DateOffset) -> Maturity:
    """Find the last date whose outcomes are complete: `wait` before the export's, or earlier if entries are late.

    Failures are entered months before births, so a period with more blanks than usual would look worse than it is.
    Going back from the latest due date, the clinic is behind as far as the running total of blanks, less an
    allowance for their usual share, keeps reaching new highs.
    """
    if export.outcomes_complete and len(dates):
        return Maturity(dates.max())
    now = pd.Timestamp(export.as_of)
    due = now - wait
    order = np.argsort(dates.to_numpy(), kind="stable")[: int((dates <= due).sum())][::-1]
    blanks = blank[order]
    if not blanks.any():
        return Maturity(due)
    excess = np.cumsum(blanks - _allowance(dates.iloc[order], blanks, due - max(1.5 * (now - due), _LEAST_HORIZON)))
    behind = int(excess.argmax())
    if excess[behind] < _LEAST_EXCESS:
        return Maturity(due)
    # Delays have a tail, which reaches back to where blanks are as rare as they were before them.
    earlier = blanks[behind + 1 :][: int((dates.iloc[order[behind:]] > dates.iloc[order[behind]] - _TAIL).sum())]
    if len(earlier) >= _USUAL_ROWS:
        tail = np.cumsum(earlier - (1.5 * earlier[len(earlier) // 2 :].mean() + _EXCESS_BLANKS))
        behind += int(tail.argmax()) + 1 if tail.max() >= _LEAST_EXCESS else 0
    # A file that is older than its date says is judged from its own last transfer.
    written = transfer_dates(export.cycles).max() - wait
    until = min(dates.iloc[order[behind]] - pd.Timedelta(days=1), written)
    late = blank & (dates > until) & (dates <= due)
    return Maturity(until, int(late.sum()) if (late & (dates <= due - _GRACE)).sum() >= _LEAST_EXCESS else 0)


def _allowance(dates: pd.Series, blanks: Mask, horizon: pd.Timestamp) -> Floats:
    """The share of blanks that is no sign of delay, for rows from the latest to the earliest.

    Blanks that have stood since before the horizon are taken for loss to follow-up, up to a tenth of the rows.
    """
    always = blanks[len(blanks) // 2 :].mean()
    year_before = blanks[dates.between(horizon - pd.DateOffset(years=1), horizon)]
    lately = min(year_before.mean(), _MOST_LOST) if len(year_before) >= _USUAL_ROWS else always
    allowed = 1.5 * max(always, lately) + _EXCESS_BLANKS
    return np.where(dates > horizon, allowed, max(allowed, _MOST_LOST))
