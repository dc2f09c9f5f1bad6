"""Exclusions and outcomes that several families share."""

import numpy as np
import pandas as pd

from ivfml.data.export import Export
from ivfml.data.linkage import follows_frozen_transfers, transfer_dates
from ivfml.families.family import Exclusion, Observed

TRANSFER_MONTHS = 10
"""A pregnancy, and time to hear of its end."""
RETRIEVAL_MONTHS = 22
"""Twelve months of frozen transfers, then as for a transfer."""


def _where(reason: str, column: str, value: float | str) -> Exclusion:
    return Exclusion(reason, lambda rows: np.asarray(rows[column].array == value), reads=(column,))


FROZEN = _where("A frozen transfer, not a retrieval", "cycle_type", "frozen")
DONOR_EGGS = _where("Donor eggs", "donor_eggs", 1)
FROZEN_EGGS = _where("Frozen eggs", "frozen_eggs", 1)
CARRIER = _where("Gestational carrier", "carrier", 1)
NO_TRANSFER = _where("No embryo transferred", "embryos_transferred", 0)
NO_EGG_AGE = Exclusion(
    "Egg age not known: oocyte_age is needed",
    lambda rows: np.isnan(rows["oocyte_age"].to_numpy()),
    reads=("oocyte_age", "cycle_type", "donor_eggs"),
)

OWN_RETRIEVAL = (FROZEN, DONOR_EGGS, FROZEN_EGGS, CARRIER)


def babies_after_transfer(export: Export, most: int) -> Observed:
    """The number of babies from each cycle's own transfer; `most` stands for that many or more."""
    return Observed(export.cycles["live_births"].clip(upper=most), transfer_dates(export.cycles))


def unlinked_freeze_all(export: Export) -> dict[str, pd.Series]:
    """Freeze-all is not a failure; where frozen transfers cannot be traced, its outcome is not known."""
    cycles = export.cycles
    if follows_frozen_transfers(export):
        return {}
    frozen_all = (cycles["embryos_transferred"] == 0) & (cycles["embryos_frozen"] != 0)
    return {"All embryos frozen, and the export cannot trace their transfers": frozen_all}
