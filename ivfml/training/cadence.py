"""Which step of training is due, and why. The rules are those of docs/methods/training.md, in the same order.

Planning a retraining asks this, so it imports nothing heavy.
"""

from datetime import date, timedelta
from enum import StrEnum
from typing import NamedTuple

from ivfml.frozen import Frozen
from ivfml.promotion.verdict import Verdict

# A little short of a quarter and a year, so that an export that comes some days early still counts.
_QUARTER, _YEAR = timedelta(days=80), timedelta(days=350)
_MANY_ROWS = 0.1


class Step(StrEnum):
    FOLLOW = "follow"
    """Check the champion, and move it to the clinic's level."""
    REFIT = "refit"
    """That, and fit the selected method again as a challenger."""
    SELECT = "select"
    """That, with every candidate and comparator."""


class Due(NamedTuple):
    step: Step
    why: str


FIRST = Due(Step.SELECT, "There is no earlier fit to build on.")
ASKED = Due(Step.SELECT, "A selection was asked for.")


class Basis(Frozen):
    """What a fit rests on."""

    as_of: date
    rows: int
    export: str = ""
    """A digest of the clinic's export."""
    settings: str = ""
    """A digest of the settings and the code."""
    columns: tuple[str, ...] = ()
    lenders: dict[str, str] = {}
    """The exports whose rows it could borrow, by clinic. Only a plug-in's family does so today."""
    network: str = ""
    """As in `Lineage`."""
    withdrawn: tuple[str, ...] = ()
    """As in `Lineage`."""


class Method(Frozen):
    """What a selection chose."""

    candidate: str
    as_of: date
    version: int | None = None
    """The version whose dossier shows the selection. None until it has a number."""


class Cadence(Frozen):
    """What one retraining leaves for the next."""

    method: Method
    fit: Basis
    verdict: Verdict
    """That fit's."""
    followed: Basis
    """That of the latest retraining, which may have fitted nothing."""


def step_due(now: Basis, last: Cadence | None, *, serving: bool, unsettled: bool, refresh: bool = False) -> Due:
    """`unsettled` is whether a challenger awaits approval, or a model has been taken out of service and none serves."""
    if last is None:
        return FIRST
    to_select = {
        "The settings or the code have changed.": now.settings != last.fit.settings,
        "The export has other columns.": now.columns != last.fit.columns,
        "The method was selected a year ago.": now.as_of - last.method.as_of >= _YEAR,
    }
    if why := _first(to_select):
        return Due(Step.SELECT, why)
    new = now.export != last.followed.export
    to_fit = {
        "Rows that a model learnt from have been withdrawn.": bool({*now.withdrawn} - {*last.fit.withdrawn}),
        "The last fit is a quarter old.": now.as_of - last.fit.as_of >= _QUARTER,
        "The export corrects the last one.": new and now.as_of <= last.followed.as_of,
        "The number of rows has changed by a tenth.": abs(now.rows - last.fit.rows) >= _MANY_ROWS * last.fit.rows,
        "A version awaits approval, or has left service.": new and unsettled,
        "The lenders have new exports.": refresh and now.lenders != last.fit.lenders,
        "The network has new summaries.": not (new or serving) and now.network != last.fit.network,
    }
    if not (why := _first(to_fit)):
        return Due(Step.FOLLOW, f"The next fit is due with an export of {last.fit.as_of + _QUARTER} or later.")
    to_widen = {
        "No model serves.": not serving,
        "The last challenger failed.": last.verdict is Verdict.FAIL,
        "Other clinics lend now.": now.lenders.keys() != last.fit.lenders.keys(),
    }
    return Due(Step.SELECT, f"{why} {also}") if (also := _first(to_widen)) else Due(Step.REFIT, why)


def _first(reasons: dict[str, bool]) -> str:
    return next((reason for reason, holds in reasons.items() if holds), "")
