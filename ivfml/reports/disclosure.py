"""Small counts are suppressed here, for every page, file and terminal table."""

from collections.abc import Iterable
from typing import TypeGuard

from ivfml.exhibits import SMALL_COUNT, Cell, Section, Table

SMALL = f"<{SMALL_COUNT}"
HIDDEN = "*"
KEY = f"Counts under {SMALL_COUNT} are shown as {SMALL}. Figures that would give them away are withheld ({HIDDEN})."


def is_number(cell: Cell) -> TypeGuard[float]:
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def is_small(cell: Cell) -> bool:
    return is_number(cell) and 0 < cell < SMALL_COUNT


def count(n: int) -> str:
    return SMALL if is_small(n) else f"{n:,}"


def suppress(table: Table) -> Table:
    """The table without its small counts, or the figures from which they could be worked out."""
    counts = [table.columns.index(name) for name in table.counts]
    masks: dict[tuple[int, int], str] = {}
    for column in counts:
        masks |= {(row, column): mask for row, mask in _masks(table, column).items()}
    if not masks:
        return table
    rates = {position for position, name in enumerate(table.columns) if name in table.percents}
    rows = [list(row) for row in table.rows]
    for row in {row for row, _ in masks}:
        for column, cell in enumerate(rows[row]):
            # The first column labels the row, even when it is a number such as an age.
            derived = is_number(cell) and (column in rates or (column > 0 and isinstance(cell, float)))
            if (row, column) in masks:
                rows[row][column] = masks[row, column]
            elif derived and column not in counts:
                rows[row][column] = HIDDEN
    return table.model_copy(update={"rows": rows, "note": f"{table.note} {KEY}".strip()})


def suppress_sections(sections: Iterable[Section]) -> list[Section]:
    return [
        Section(title=section.title, exhibits=[suppress(e) if isinstance(e, Table) else e for e in section.exhibits])
        for section in sections
    ]


def _masks(table: Table, column: int) -> dict[int, str]:
    """What to show in place of some of a column's counts, by row."""
    cells = {row: cell for row, cells in enumerate(table.rows) if is_number(cell := cells[column]) and cell > 0}
    masks = {row: SMALL for row, cell in cells.items() if is_small(cell)}
    others = sorted(cells.keys() - masks.keys(), key=cells.__getitem__)
    if len(masks) == 1 and len(others) > 1 and 2 * cells[others[-1]] == sum(cells.values()):
        # One row is the total, so a lone small count could be had by subtraction. The next smallest count becomes
        # the range that every possible small count leaves for it.
        together = round(cells[others[0]] + cells[next(iter(masks))])
        masks[others[0]] = f"{together - SMALL_COUNT + 1:,} to {together - 1:,}"
    return masks
