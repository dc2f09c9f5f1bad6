"""A column before it is parsed (`Cells`) and after (`Values`)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.schema import Column, Kind

Array = Any
"""A NumPy array of floats or days, or an Arrow array of text."""

TEXT = pa.large_string()
DAY = "datetime64[D]"
NO_TEXT = pa.scalar(None, TEXT)
ONLY_ROW = np.broadcast_to(np.int32(0), 1)
"""The positions of a column of one row."""


class Fault(IntEnum):
    """Why a cell cannot be read. Zero is none."""

    NOT_A_NUMBER = 1
    TURNED_INTO_DATE = 2
    AMBIGUOUS_NUMBER = 3
    NOT_A_DATE = 4
    AMBIGUOUS_DATE = 5
    SWAPPED_DATE = 6
    UNKNOWN_CODE = 7
    ROUNDED_ID = 8
    CONFLICTING = 9
    NOT_WHOLE = 10
    UNKNOWN_UNIT = 11
    THOUSANDS_LOST = 12
    MIXED_DATES = 13
    CELLS_OR_EXPANSION = 14
    NOT_EMBRYOS = 15
    CELLS_OR_GRADE_C = 16


class Coded(NamedTuple):
    """A column of few different texts."""

    positions: NDArray[np.integer[Any]]
    """Of each row's text."""
    texts: list[Any]
    """None is a blank."""

    @classmethod
    def of(cls, texts: Array) -> "Coded":
        if len(texts) == 1 or texts.null_count == len(texts):
            return cls(np.zeros(len(texts), np.int32), [texts[0].as_py()] if len(texts) else [])
        encoded = texts.dictionary_encode(null_encoding="encode")
        return cls(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())

    def arrow(self) -> Array:
        return pa.array(self.texts, TEXT).take(self.positions)

    def tolist(self) -> list[Any]:
        return [self.texts[at] for at in self.positions.tolist()]


class Cells:
    """One column of a file: text, which may be dictionary-encoded, or the numbers that a typed format stored."""

    def __init__(self, raw: Array) -> None:
        self.raw = raw

    @classmethod
    def of(cls, values: Iterable[object]) -> Self:
        """From a workbook's or a caller's Python values."""
        return cls(pa.array([as_text(value) for value in values], TEXT))

    @classmethod
    def encoded(cls, chunks: pa.ChunkedArray) -> Self:
        """From dictionary-encoded text. Most columns have so few different texts that a cell needs one byte."""
        whole = chunks.combine_chunks()
        if not isinstance(whole, pa.DictionaryArray):
            return cls(whole)
        narrow = pa.from_numpy_dtype(np.min_scalar_type(-len(whole.dictionary) - 1))
        return cls(pa.DictionaryArray.from_arrays(whole.indices.cast(narrow), whole.dictionary, safe=False))

    @classmethod
    def typed(cls, array: Array) -> Self:
        """From an Arrow column of any type."""
        if isinstance(array, pa.ChunkedArray):
            array = array.combine_chunks()
        if pa.types.is_date(array.type):
            array = array.dictionary_encode()
        if pa.types.is_dictionary(array.type):
            is_date = pa.types.is_date(array.dictionary.type)
            different = cls.typed(array.dictionary.cast(TEXT) if is_date else array.dictionary)
            if different.numeric:
                return cls(different.raw.take(array.indices))
            texts, positions = different.raw.cast(TEXT), array.indices.cast(pa.int32())
            if positions.null_count:
                texts, positions = pa.concat_arrays([texts, pa.array([""], TEXT)]), positions.fill_null(len(texts))
            # Only the texts that a row has, since a file's dictionary may hold others.
            whole = cls(pa.DictionaryArray.from_arrays(positions, texts.fill_null(""), safe=False))
            return whole if np.bincount(positions, minlength=len(texts)).all() else cls(whole.raw.cast(TEXT))
        if pa.types.is_float64(array.type) or pa.types.is_integer(array.type):
            return cls(array)
        if pa.types.is_float32(array.type) or pa.types.is_decimal(array.type):
            # Through text, so that a stored 33.1 does not become 33.099998.
            return cls(array.cast(TEXT).cast(pa.float64()))
        try:
            return cls(array.cast(TEXT))
        except pa.ArrowException:
            return cls.of(array.to_pylist())

    @property
    def numeric(self) -> bool:
        return bool(pa.types.is_floating(self.raw.type) or pa.types.is_integer(self.raw.type))

    @cached_property
    def distinct(self) -> tuple[Array, NDArray[np.int32]]:
        """The distinct texts and each row's position among them, so that each text is parsed once."""
        if isinstance(self.raw, pa.Array) and len(self.raw) == 1 and self.raw.type == TEXT:
            return self.raw, ONLY_ROW
        if isinstance(self.raw, pa.DictionaryArray) and not self.raw.null_count:
            return self.raw.dictionary, self.raw.indices.to_numpy()
        plain = self.raw.cast(TEXT) if pa.types.is_dictionary(self.raw.type) else self.raw
        encoded = pc.dictionary_encode(plain, null_encoding="encode")
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        texts = Cells.of(encoded.dictionary.to_pylist()).raw if self.numeric else encoded.dictionary
        return texts, encoded.indices.to_numpy()

    def spread(self, positions: NDArray[np.int32]) -> "Cells":
        return Cells(self.raw.take(positions))

    def only(self, rows: Integers) -> "Cells":
        """Without the other rows, and without the texts that only they had."""
        kept = self.raw.take(rows)
        if not isinstance(kept, pa.DictionaryArray):
            return Cells(kept)
        used = kept.indices.dictionary_encode()
        positions = used.indices.cast(kept.indices.type)
        return Cells(pa.DictionaryArray.from_arrays(positions, kept.dictionary.take(used.dictionary), safe=False))

    def texts(self) -> list[str]:
        return [text or "" for text in self.distinct[0].to_pylist()]


def as_text(value: object) -> str:
    if isinstance(value, str):
        # JSON can carry half a surrogate pair, which Arrow cannot hold.
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, Decimal):
        value = float(value)
    if value is None or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        text = f"{value:.0f}" if -1e15 < value < 1e15 and value == int(value) else str(value)
        # A stored 1.234 is no thousand. A fourth decimal says so.
        return f"{text}0" if text[-4:-3] == "." else text
    if isinstance(value, date):
        return value.isoformat()[:10]
    return str(value)


@dataclass(frozen=True)
class Values:
    """A column in its native type. A cell that could not be read is blank, and has a fault."""

    data: Array
    faults: NDArray[np.int8] | None = None
    censoring: Floats | None = None

    @classmethod
    def blank(cls, column: Column, rows: int) -> Self:
        if column.numeric:
            return cls(_repeated(np.nan, rows))
        return cls(np.full(rows, "NaT", DAY) if column.kind is Kind.DATE else pa.nulls(rows, TEXT))

    @classmethod
    def joined(cls, parts: "Sequence[Values]") -> "Values":
        if len(parts) == 1:
            return parts[0]
        arrays = [part.data for part in parts]
        return cls(
            np.concatenate(arrays) if isinstance(arrays[0], np.ndarray) else pa.concat_arrays(arrays),
            _unless_zero(np.concatenate([part.every_fault for part in parts])),
            _unless_zero(np.concatenate([part.sides for part in parts])),
        )

    @property
    def known(self) -> Mask:
        return known(self.data)

    @property
    def filled(self) -> Mask:
        """The cells that held something, readable or not."""
        return self.known if self.faults is None else self.known | (self.faults > 0)

    @property
    def every_fault(self) -> NDArray[np.int8]:
        return np.zeros(len(self.data), np.int8) if self.faults is None else self.faults

    @property
    def sides(self) -> Floats:
        return _repeated(0.0, len(self.data)) if self.censoring is None else self.censoring

    def passes(self, test: Callable[[str], bool]) -> Mask:
        """The rows whose text passes a test, which is put once to each different text. A blank does not."""
        positions, texts = self._coded
        return np.array([text is not None and test(text) for text in texts], bool).take(positions)

    @cached_property
    def _coded(self) -> "Coded":
        return Coded.of(self.data)

    def take(self, positions: Integers | NDArray[np.int32]) -> "Values":
        faults, censoring = _unless_zero(self.faults), _unless_zero(self.censoring)
        if positions is ONLY_ROW:
            return Values(self.data, faults, censoring)
        return Values(
            self.data.take(positions),
            None if faults is None else faults.take(positions),
            None if censoring is None else censoring.take(positions),
        )

    def where(self, keep: Mask, other: "Values | None" = None) -> "Values":
        """These values in the rows to keep; elsewhere the other's, or blanks."""
        if isinstance(self.data, np.ndarray):
            blank = np.datetime64("NaT", "D") if self.data.dtype.kind == "M" else np.nan
            data = np.where(keep, self.data, blank if other is None else other.data)
        else:
            data = pc.if_else(keep, self.data, NO_TEXT if other is None else other.data)
        return Values(
            data,
            _unless_zero(np.where(keep, self.every_fault, 0 if other is None else other.every_fault)),
            _unless_zero(np.where(keep, self.sides, 0 if other is None else other.sides)),
        )


@lru_cache(maxsize=16)
def _repeated(value: float, rows: int) -> Floats:
    """Read-only, and without memory for each row."""
    return np.broadcast_to(value, rows)


def _unless_zero(array: Array) -> Array:
    return array if array is not None and np.count_nonzero(array) else None


def known(array: Array) -> Mask:
    mask: Mask = ~np.isnan(array) if isinstance(array, np.ndarray) else as_mask(array.is_valid())
    return mask


def as_mask(booleans: Array) -> Mask:
    mask: Mask = (booleans.fill_null(False) if booleans.null_count else booleans).to_numpy(zero_copy_only=False)
    return mask


def positions_in(texts: Array, among: Array) -> Integers:
    """Where each text first occurs among others, or -1."""
    found: Integers = pc.index_in(texts, among, skip_nulls=True).fill_null(-1).to_numpy().astype(np.int64)
    return found
