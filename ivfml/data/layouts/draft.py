"""An export in native columns, before any rule has judged it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.layouts.column_mapping import Band
from ivfml.data.layouts.layout import Layout
from ivfml.data.quality import MAX_LISTED_ROWS, Problem
from ivfml.data.read.cells import Array, Values
from ivfml.data.read.sheet import Sheet
from ivfml.data.schema import Column, Kind

ROW_IN = "ivfml row in "
"""Begins the header under which a pulled export gives each row's number in the clinic's own file."""


@dataclass(frozen=True)
class Places:
    """Where each row stands in the files."""

    files: list[str]
    file: Integers
    row: Integers

    @classmethod
    def of(cls, sheets: Sequence[Sheet]) -> Self:
        files = np.repeat(np.arange(len(sheets)), [len(sheet.rows) for sheet in sheets])
        names, rows = zip(*map(origin, sheets), strict=True)
        return cls(list(names), files, np.concatenate(rows))

    def take(self, positions: Integers) -> "Places":
        return Places(self.files, self.file[positions], self.row[positions])

    def rows(self, positions: Integers) -> dict[str, list[int]]:
        listed = self.take(positions[:MAX_LISTED_ROWS])
        rows: dict[str, list[int]] = {}
        for file in np.unique(listed.file):
            rows.setdefault(self.files[file], []).extend(listed.row[listed.file == file].tolist())
        return rows


def origin(sheet: Sheet) -> tuple[str, Integers]:
    """The name and row numbers by which the clinic knows a table."""
    for header, cells in zip(sheet.headers, sheet.cells, strict=True):
        if header.startswith(ROW_IN) and cells.numeric:
            return header.removeprefix(ROW_IN), cells.raw.fill_null(0).to_numpy()
    return sheet.name, sheet.rows


@dataclass(frozen=True)
class Draft:
    layout: Layout
    schema: Mapping[str, Column]
    values: dict[str, Values]
    """The columns that the files have."""
    places: Places
    ragged: Mask
    filtered: Mapping[str, Mask] = field(default_factory=dict)
    """The rows that the layout leaves out, by reason."""
    problems: list[Problem] = field(default_factory=list)
    """Problems found while reading, before any rule ran."""
    unused_headers: list[str] = field(default_factory=list)
    sheets: Sequence[Sheet] = ()
    """The cells as they were written. They are kept only for new patients."""

    def __len__(self) -> int:
        return len(self.ragged)

    def __getitem__(self, name: str) -> Array:
        """A column's data, blank if the files lack it."""
        return (self.values.get(name) or Values.blank(self.schema[name], len(self))).data

    def take(self, positions: Integers) -> Self:
        """A draft of some rows. To save memory the columns are moved, so this draft must not be used afterwards."""
        if len(positions) == len(self):
            return self
        return replace(
            self,
            values={name: self.values.pop(name).take(positions) for name in list(self.values)},
            places=self.places.take(positions),
            ragged=self.ragged[positions],
            filtered={},
        )

    def blank(self, name: str, positions: Collection[int]) -> None:
        if name in self.values and len(positions):
            keep = np.ones(len(self), bool)
            keep[np.asarray(positions)] = False
            self.values[name] = self.values[name].where(keep)

    def bands(self, name: str) -> list[Band]:
        mapping = self.layout.columns.get(name)
        return mapping.every_band() if mapping else []

    def at_most(self, name: str) -> Floats:
        """The highest value that a cell allows: its band's upper end, or the value itself."""
        return self._ends(name, {band.typical: band.high for band in self.bands(name)})

    def at_least(self, name: str) -> Floats:
        return self._ends(name, {band.typical: band.low for band in self.bands(name)})

    def _ends(self, name: str, ends: Mapping[float, float]) -> Floats:
        typical: Floats = self[name]
        return np.select([typical == value for value in ends], list(ends.values()), typical) if ends else typical

    def headers(self, name: str) -> list[str]:
        mapping = self.layout.columns.get(name)
        return list(dict.fromkeys(mapping.headers())) if mapping else []

    def cycles(self) -> Cycles:
        """Every column of the schema, typed as `Export.cycles` promises."""
        rows, schema, values = len(self), self.schema, dict(self.values)
        sides = {column.censoring: name for name, column in schema.items() if column.kind is Kind.ASSAY}
        names: dict[str, None] = {}
        for name in schema:
            names[name] = None
            if f"{name}_censoring" in sides:
                names[f"{name}_censoring"] = None

        def fetch(name: str) -> Array:
            found = values.get(own := sides.get(name, name)) or Values.blank(schema[own], rows)
            if name in sides:
                return found.sides
            return found.data.astype("datetime64[us]") if schema[name].kind is Kind.DATE else found.data

        return Cycles(rows, names, fetch, lambda: pd.RangeIndex(rows))

    def frame(self) -> pd.DataFrame:
        return self.cycles().frame
