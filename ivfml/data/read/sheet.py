"""One table of a file: its headers, its cells and the row numbers that a spreadsheet would show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow.compute as pc

from ivfml.arrays import Integers, Mask
from ivfml.data.read.cells import TEXT, Cells, as_mask
from ivfml.data.read.source import WESTERN
from ivfml.data.read.spelling import Wanted, header_key
from ivfml.data.settings import Limits
from ivfml.errors import ExportRefusedError

HEADER_SEARCH_ROWS = 50
_HAS_WORD = re.compile(r"^\W*[^\W\d_]").match


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> tuple[tuple[int, int], int]:
    """How well the best row serves as the header, and its position. Titles and notes may stand above it."""
    matches = [wanted.count(row) for row in rows]
    words = [len({cell for cell in row if _HAS_WORD(cell)}) for row in rows]
    if not rows:
        return (0, 0), 0
    if max(matches):
        position = max(range(len(rows)), key=lambda row: (matches[row], len(rows[row]) > 1, -row))
    else:
        position = next(row for row, count in enumerate(words) if count >= 0.7 * max(words))
    return (matches[position], words[position]), position


def check_width(name: str, columns: int, limits: Limits) -> None:
    if columns > limits.columns:
        raise ExportRefusedError(
            f"{name} has more than the limit of {limits.columns:,} columns. "
            "Leave out unused columns, or raise checks.limits.columns."
        )


@dataclass(frozen=True)
class Sheet:
    file: str
    headers: list[str]
    cells: list[Cells]
    rows: Integers
    tab: str = ""
    """Its name within a workbook."""
    separator: str = ""
    encoding: str = WESTERN
    ragged: Mask | None = None
    """Rows with another number of cells than the header. They are held as blanks."""

    @property
    def name(self) -> str:
        return f"{self.file} [{self.tab}]" if self.tab else self.file

    @property
    def ragged_rows(self) -> Mask:
        return np.zeros(len(self.rows), bool) if self.ragged is None else self.ragged

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, header in enumerate(self.headers):
            positions.setdefault(header_key(header), []).append(position)
        return positions

    def has(self, header: str) -> bool:
        key = header_key(header)
        return any(own.startswith(key) for own in self._positions) if header.endswith("*") else key in self._positions

    def find(self, header: str) -> list[Cells]:
        """The column under a header, or every column whose header starts as `header*` does."""
        key = header_key(header)
        if header.endswith("*"):
            return [self.cells[at] for own, found in self._positions.items() if own.startswith(key) for at in found]
        found = self._positions.get(key, [])
        if len(found) > 1:
            raise ExportRefusedError(
                f"{self.name} has the header '{header}' in columns {found[0] + 1} and {found[1] + 1}. "
                "Remove or rename one."
            )
        return [self.cells[at] for at in found]

    def only(self, wanted: Wanted) -> Self:
        """Without the columns that nothing reads, such as names and addresses."""
        kept = [at for at, header in enumerate(self.headers) if header in wanted]
        return replace(self, headers=[self.headers[at] for at in kept], cells=[self.cells[at] for at in kept])

    def without_empty_rows(self, *, only_at_end: bool = False) -> Self:
        empty = np.flatnonzero(~self.ragged_rows)
        for cells in self.cells:
            if not len(empty):
                return self
            raw = cells.raw if len(empty) == len(self.rows) else cells.raw.take(empty)
            empty = empty[~as_mask(pc.not_equal(pc.utf8_trim_whitespace(raw.cast(TEXT)), ""))]
        if only_at_end:
            empty = empty[empty == np.arange(len(self.rows) - len(empty), len(self.rows))]
        if not len(empty):
            return self
        kept = np.delete(np.arange(len(self.rows)), empty)
        return replace(
            self,
            cells=[cells.only(kept) for cells in self.cells],
            rows=self.rows[kept],
            ragged=self.ragged_rows[kept],
        )
