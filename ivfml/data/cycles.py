"""Typed cycles as plain arrays.

pandas charges for every operation, whatever the number of rows, and that was most of the time of one patient's answer.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.read.cells import TEXT, Array, Coded, as_mask

T = TypeVar("T")
_STR = pd.StringDtype("pyarrow", na_value=np.nan)


class Cycles:
    """Numbers and dates are NumPy's arrays, and text is Arrow's. A column is fetched when it is first read.

    Nothing may change a column in place: what is derived from it is remembered.
    """

    def __init__(
        self, length: int, names: Mapping[str, object], fetch: Callable[[str], Array], index: Callable[[], pd.Index]
    ) -> None:
        self._length, self._names, self._fetch, self._index = length, names, fetch, index
        self._known: dict[Hashable, Any] = {}
        self._coded: dict[str, Coded] = {}

    @staticmethod
    def of(rows: "Rows") -> "Cycles":
        if isinstance(rows, Cycles):
            return rows
        names = dict.fromkeys(rows.columns.tolist())
        cycles = Cycles(len(rows), names, lambda name: _as_array(rows[name]), lambda: rows.index)
        cycles._frame = rows
        return cycles

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Array:
        try:
            return self._known[name]
        except KeyError:
            return self._known.setdefault(name, self._fetch(name))

    def remembered(self, key: Hashable, derive: Callable[[], T]) -> T:
        """`derive()`, worked out once for these rows. The key must not be a column's name."""
        if key not in self._known:
            self._known[key] = derive()
        derived: T = self._known[key]
        return derived

    def blank(self, name: str) -> Mask:
        if name in self._coded:
            return self.equals(name, None)
        values = self[name]
        return np.isnan(values) if isinstance(values, np.ndarray) else as_mask(values.is_null())

    def coded(self, name: str, value_of: Callable[[str], float]) -> Floats:
        """A number for each cell of a column of text, looking at each different text once. NaN for a blank."""
        positions, texts = self._texts(name)
        numbers: Floats = np.array([np.nan if text is None else value_of(text) for text in texts], float)[positions]
        return numbers

    def equals(self, name: str, text: str | None) -> Mask:
        positions, texts = self._texts(name)
        return np.asarray(positions == (texts.index(text) if text in texts else -1))

    def counts(self, name: str) -> dict[str, int]:
        """How many rows have each text."""
        positions, texts = _coded(self[name])
        counts = zip(texts, np.bincount(positions, minlength=len(texts)).tolist(), strict=True)
        return {text: count for text, count in counts if text is not None}

    def numbered(self, name: str) -> Integers:
        """Equal texts get one number, from 0. A blank gets -1."""
        return self.remembered(("numbered", name), lambda: numbered(self[name]))

    def where(self, keep: Mask, name: str, otherwise: float | str | None) -> Array:
        """A column in the rows to keep, and elsewhere another value. None is a blank."""
        if isinstance(values := self[name], np.ndarray):
            return np.where(keep, values, np.nan if otherwise is None else otherwise)
        return pc.if_else(keep, values, pa.scalar(otherwise, TEXT))

    def assign(self, **columns: Array) -> "Cycles":
        cycles = Cycles(self._length, {**self._names, **dict.fromkeys(columns)}, self.__getitem__, self._index)
        cycles._known.update(columns.items())
        cycles._coded = {name: coded for name, coded in self._coded.copy().items() if name not in columns}
        return cycles

    def take(self, rows: Mask | Integers | slice) -> "Cycles":
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        at: Any = np.flatnonzero(rows) if isinstance(rows, np.ndarray) and rows.dtype == bool else rows
        if isinstance(at, slice):
            length = len(range(self._length)[at])
            taken = Cycles(length, self._names, lambda name: self[name][at], lambda: self._index()[at])
        else:
            taken = Cycles(len(at), self._names, lambda name: self[name].take(at), lambda: self._index()[at])
        for name, (positions, texts) in self._coded.copy().items():
            if len(texts) <= len(taken):
                taken._coded[name] = Coded(positions[at], texts)
        return taken

    def followed_by(self, other: "Cycles") -> "Cycles":
        def fetch(name: str) -> Array:
            parts = [self[name], other[name]]
            return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pa.concat_arrays(parts)

        length = self._length + len(other)
        return Cycles(length, self._names, fetch, lambda: pd.RangeIndex(length))

    def _texts(self, name: str) -> Coded:
        """Rows that were taken from others keep their coding, so it may have texts that none of them has."""
        return self._coded.get(name) or self._coded.setdefault(name, _coded(self[name]))

    @property
    def index(self) -> pd.Index:
        return self._index()

    @property
    def frame(self) -> pd.DataFrame:
        """The caller may change it: pandas then copies the column, and these cycles stay as they are."""
        return self._frame.copy(deep=False)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: as_pandas(self[name]) for name in self._names}, index=self.index, copy=False)


Rows: TypeAlias = pd.DataFrame | Cycles


def as_pandas(values: Array) -> Array:
    if isinstance(values, np.ndarray):
        # Arrow lends its memory read-only, and a blank column has none of its own.
        return np.require(values, requirements="W")
    return pd.arrays.ArrowStringArray(values.arrow() if isinstance(values, Coded) else values, dtype=_STR)


def numbered(texts: Array) -> Integers:
    """Equal texts get one number, from 0. A blank gets -1."""
    return np.asarray(texts.dictionary_encode().indices.fill_null(-1), dtype=np.int64)


def _as_array(column: pd.Series) -> Array:
    if column.dtype.kind in "fiub":
        return column.to_numpy(dtype="float64")
    if column.dtype.kind == "M":
        return column.to_numpy()
    texts = pa.array(column.array, from_pandas=True)
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    return texts if texts.type == TEXT else texts.cast(TEXT)


def _coded(texts: Array) -> Coded:
    if isinstance(texts, np.ndarray):
        # pandas makes numbers of a column in which every cell is blank.
        texts = pa.array(texts, from_pandas=True).cast(TEXT)
    return Coded.of(texts)
