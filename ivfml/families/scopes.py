"""Exclusions and outcomes that several families share."""

import pandas as pd

from ivfml.data.export import Export
from ivfml.data.linkage import follows_frozen_transfers, transfer_dates
from ivfml.errors import NotApplicableError
from ivfml.families.family import Exclusion, Observed

TRANSFER_MONTHS = 10
"""A pregnancy, and time to hear of its end."""
RETRIEVAL_MONTHS = 22
"""Twelve months of frozen transfers, then as for a transfer."""

FROZEN = Exclusion("A frozen transfer, not a retrieval", lambda rows: rows["cycle_type"] == "frozen")
DONOR_EGGS = Exclusion("Donor eggs", lambda rows: rows["donor_eggs"] == 1)
FROZEN_EGGS = Exclusion("Frozen eggs", lambda rows: rows["frozen_eggs"] == 1)
CARRIER = Exclusion("Gestational carrier", lambda rows: rows["carrier"] == 1)
NO_TRANSFER = Exclusion("No embryo transferred", lambda rows: rows["embryos_transferred"] == 0)
NO_EGG_AGE = Exclusion("Egg age not known: oocyte_age is needed", lambda rows: rows["oocyte_age"].isna())

OWN_RETRIEVAL = (FROZEN, DONOR_EGGS, FROZEN_EGGS, CARRIER)


def babies_after_transfer(export: Export, most: int) -> Observed:
    """The number of babies from each cycle's own transfer; `most` stands for that many or more."""
    return Observed(export.cycles["live_births"].clip(upper=most), transfer_dates(export.cycles))


def require_patients(export: Export, family: str) -> None:
    if not export.has_patients:
        raise NotApplicableError(f"{family} follows patients over time, and the export does not record: patient_id.")


def unlinked_freeze_all(export: Export) -> dict[str, pd.Series]:
    """Freeze-all is not a failure; where frozen transfers cannot be traced, its outcome is not known."""
    cycles = export.cycles
    if follows_frozen_transfers(export):
        return {}
    frozen_all = (cycles["embryos_transferred"] == 0) & (cycles["embryos_frozen"] != 0)
    return {"All embryos frozen, and the export cannot trace their transfers": frozen_all}
