"""Tables as CSV that a spreadsheet opens as data, never as formulas."""

import csv
import io
import math

from ivfml.exhibits import Cell
from ivfml.public import PublicTable


def inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would calculate it."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def table_csv(table: PublicTable) -> str:
    out = io.StringIO()
    # Text is always quoted, so a spreadsheet that splits on semicolons cannot start a new cell inside it.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(inert, table.columns))
    writer.writerows(map(_cell, row) for row in table.rows)
    return out.getvalue()


def _cell(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return inert(cell)
    return None if isinstance(cell, float) and math.isnan(cell) else cell
