"""Exclusions and outcomes that several families share."""

import pandas as pd

from ivfml.data.export import Export
from ivfml.data.linkage import follows_frozen_transfers, retrieval_births, transfer_dates
from ivfml.data.maturity import TRANSFER_MONTHS as TRANSFER_MONTHS
from ivfml.data.multiples import only_yes_or_no
from ivfml.data.notices import Code
from ivfml.errors import NotApplicableError
from ivfml.families.family import Observed
from ivfml.models.scope import Exclusion, blank, where

RETRIEVAL_MONTHS = 22
"""Months until a retrieval's outcome is mature: twelve of frozen transfers, and then `TRANSFER_MONTHS`."""


def _where(reason: str, column: str, value: float | str) -> Exclusion:
    return Exclusion(reason, where(column, "==", value), reads=(column,))


FROZEN = _where("A frozen transfer, not a retrieval", "cycle_type", "frozen")
DONOR_EGGS = _where("Donor eggs", "donor_eggs", 1)
FROZEN_EGGS = _where("Frozen eggs", "frozen_eggs", 1)
CARRIER = _where("Gestational carrier", "carrier", 1)
NO_TRANSFER = _where("No embryo transferred", "embryos_transferred", 0)
NO_EGG_AGE = Exclusion(
    "Egg age not known: oocyte_age is needed",
    blank("oocyte_age"),
    reads=("oocyte_age", "cycle_type", "donor_eggs"),
    code=Code.NEEDED,
    columns=("oocyte_age",),
)

OWN_RETRIEVAL = (FROZEN, DONOR_EGGS, FROZEN_EGGS, CARRIER)


def babies_after_transfer(export: Export, most: int) -> Observed:
    """The number of babies from each cycle's own transfer; `most` stands for that many or more."""
    babies, dates = export.cycles["live_births"].clip(upper=most), transfer_dates(export.cycles)
    if most == 1:
        return Observed(babies, dates)
    uncounted = pd.Series(only_yes_or_no(export.cycles, "live_births"), index=dates.index)
    if uncounted[dates == dates.max()].any():
        since = "" if uncounted.all() else f" after {dates[~uncounted].max():%B %Y}"
        raise NotApplicableError(
            f"live_births is never above 1{since}, in more births than chance explains, so it looks like a yes or no. "
            "The risk of twins needs the number of babies."
        )
    return Observed(babies, dates, {"In a period whose births are recorded only as yes or no": uncounted})


def births_after_retrieval(export: Export) -> pd.Series:
    """Whether each retrieval led to a birth, frozen transfers included. It needs an export that can trace those."""
    if not follows_frozen_transfers(export):
        raise NotApplicableError(
            "The export holds no frozen transfers that can be tied to their retrievals, so their births would count as "
            "failures. Export the frozen cycles too."
        )
    return retrieval_births(export.cycles)
