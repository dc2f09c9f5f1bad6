"""Her stored embryos, where her retrievals' rows list them."""

from ivfml.arrays import Integers
from ivfml.data.embryo_list import stored
from ivfml.data.patients import Patients
from ivfml.data.schema import EMBRYO_LIST
from ivfml.errors import UsageError
from ivfml.operations.consulting.record import MOST_STORED, Stored, read_stored


def given(text: str) -> list[Stored] | None:
    """None if nothing was typed. A 0 says that she has none, whatever her rows list."""
    return read_stored(text) if text.strip() else None


def listed(patients: Patients, positions: Integers) -> list[Stored]:
    """Each keeps its own retrieval, and so the age of its egg. `positions` are her rows."""
    rows = patients.typed.take(positions)
    cells = zip(positions.tolist(), rows[EMBRYO_LIST].tolist(), rows.equals("cycle_type", "frozen"), strict=True)
    found = [Stored(each, row) for row, cell, frozen in cells if cell and not frozen for each in stored(cell)]
    if len(found) > MOST_STORED:
        raise UsageError(f"Her rows list over {MOST_STORED} stored embryos. Give her best ones with --embryos.")
    return found
