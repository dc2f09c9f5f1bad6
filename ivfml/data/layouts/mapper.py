"""Applies a layout's column mappings to one table."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivfml.arrays import Mask
from ivfml.data.embryo_list import read_lists
from ivfml.data.layouts.column_mapping import HEIGHT, MISSING_IN_LAYOUT, WEIGHT, ColumnMapping, Condition
from ivfml.data.layouts.layout import Layout
from ivfml.data.read import spelling
from ivfml.data.read.cells import DAY, NO_TEXT, TEXT, Array, Cells, Fault, Values, as_mask
from ivfml.data.read.dates import TIME_OF_DAY, order_shown, read_dates
from ivfml.data.read.numbers import DECIMALS, Mark, mark_shown, may_be_thousands, read_numbers
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.spelling import DateOrder
from ivfml.data.schema import COLUMNS, EMBRYO_LIST, Column, Kind, Moment

ANY_NUMBER = Column(name="number", moment=Moment.KEY, kind=Kind.NUMBER, label="Number")
AS_WRITTEN = ColumnMapping.model_validate("cycle_date")
"""A mapping that changes nothing, and the one for `cycle_date` where a layout has none."""
DAYS_A_YEAR = 365.25
NO_ID = sorted({form(word) for word in (*spelling.MISSING, "none") for form in (str, str.upper, str.title)} | {"NaN"})
_NEEDS_REPAIR = r"^'[=+@-]|^\d+[.,]0$|^\d[.,]\d+[eE]\+\d+$"


class AbsentHeaderError(Exception):
    """The table lacks a header that a mapping reads."""


class Mapper:
    def __init__(self, sheet: Sheet, layout: Layout) -> None:
        self.sheet, self.layout = sheet, layout
        self.rows = len(sheet.rows)

    def values(self, mapping: ColumnMapping, column: Column) -> Values:
        return self._finished(self._origin(mapping, column), mapping, column)

    def _finished(self, values: Values, mapping: ColumnMapping, column: Column) -> Values:
        if mapping.unit is not None or mapping.times is not None:
            scaled = values.data * (1 if mapping.times is None else mapping.times) / mapping.divisor(column)
            values = Values(scaled.round(DECIMALS), values.faults, values.censoring)
        return values.where(self.holds(mapping.when)) if mapping.when else values

    def holds(self, conditions: Iterable[Condition]) -> Mask:
        """The rows of which every condition is true."""
        rows = np.ones(self.rows, bool)
        for condition in conditions:
            skipped = self._unmatched(condition.column)
            found = [cells for header in condition.column if header not in skipped for cells in self._find(header)]
            rows &= np.any([self._passes(cells, condition) for cells in found], axis=0)
        return rows

    def _passes(self, cells: Cells, condition: Condition) -> Mask:
        if condition.above is not None:
            return np.asarray(self.read(cells, ANY_NUMBER).data > condition.above)
        if within := condition.within:
            end, start = (self.read(each, COLUMNS["cycle_date"]).data for each in (cells, self._one(within.after)))
            return np.asarray((start <= end) & (end <= start + np.timedelta64(within.days, "D")))
        keys = [spelling.code_key(text) for text in cells.texts()]
        if condition.blank is not None:
            listed, wanted = spelling.MISSING | set(map(spelling.code_key, self.layout.missing)), condition.blank
        else:
            listed = frozenset(map(spelling.code_key, condition.among or condition.not_in or ()))
            wanted = condition.among is not None
            # One spelling of yes stands for them all, unless the codes are letters with a meaning of their own.
            for words in (spelling.YES, spelling.NO):
                listed |= words if listed & words & {"yes", "no"} else frozenset()
        return np.array([(key in listed) == wanted for key in keys], bool).take(cells.distinct[1])

    def _find(self, header: str) -> list[Cells]:
        if found := self.sheet.find(header):
            return found
        raise AbsentHeaderError(header)

    def _unmatched(self, headers: Sequence[str | None]) -> set[str]:
        """The patterns such as `Header*` that match nothing. They are skipped, unless the group has nothing else."""
        unmatched = {header for header in headers if header and header.endswith("*") and not self.sheet.has(header)}
        return unmatched if set(headers) - unmatched else set()

    def _one(self, header: str) -> Cells:
        return self._find(header.rstrip("*"))[0]

    def _origin(self, mapping: ColumnMapping, column: Column) -> Values:
        if mapping.header is not None:
            return self.read(self._one(mapping.header), column, mapping)
        if mapping.value is not None:
            return self.read(Cells.of([_native(mapping.value)]), column).take(np.zeros(self.rows, np.int32))
        if mapping.first:
            parts = self._parts(mapping.first, column, fall_back=True)
            return reduce(lambda chosen, part: chosen.where(chosen.filled, part), parts)
        if mapping.total:
            skipped = self._unmatched([part.header for part in mapping.total])
            parts = self._parts([part for part in mapping.total if part.header not in skipped], column)
            total = np.nansum([part.data for part in parts], axis=0).round(DECIMALS)
            total[~np.any([part.known for part in parts], axis=0)] = np.nan
            return _derived(np.minimum(total, 1) if column.kind is Kind.FLAG else total, parts)
        if mapping.join:
            parts = [self.values(part, COLUMNS["cycle_id"]) for part in mapping.join]
            # An early blastocyst has an expansion and no letters.
            blanks = "replace" if column.kind is Kind.GRADE and len(parts) == 3 else "emit_null"
            joined = pc.binary_join_element_wise(*(p.data for p in parts), pa.scalar("-", TEXT), null_handling=blanks)
            return self.read(Cells(joined), column, mapping)
        if mapping.born:
            born = self.read(self._one(mapping.born), COLUMNS["cycle_date"])
            if mapping.at:
                start = self.read(self._one(mapping.at), COLUMNS["cycle_date"])
            else:
                start = self.values(self.layout.columns.get("cycle_date", AS_WRITTEN), COLUMNS["cycle_date"])
            return _derived(((start.data - born.data) / np.timedelta64(1, "D") / DAYS_A_YEAR).round(1), [born])
        if mapping.year:
            years = self.read(self._one(mapping.year), ANY_NUMBER)
            sound = (years.data > 1900) & (years.data < 2100) & (years.data % 1 == 0)
            july = ((np.where(sound, years.data, 1970) - 1970) * 12 + 6).astype(int).astype("datetime64[M]")
            faults = np.where(years.filled & ~sound, Fault.NOT_A_DATE, 0).astype(np.int8)
            return Values(Values(july.astype(DAY)).where(sound).data, faults)
        assert mapping.height
        assert mapping.weight
        height, weight = self.values(mapping.height, HEIGHT), self.values(mapping.weight, WEIGHT)
        return _derived((weight.data / np.maximum(height.data, 0.01) ** 2).round(1), [height, weight])

    def _parts(self, mappings: Sequence[ColumnMapping], column: Column, *, fall_back: bool = False) -> list[Values]:
        parts = []
        for mapping in mappings:
            if fall_back and mapping.at and not self.sheet.has(mapping.at):
                continue
            if mapping.header is None:
                parts.append(self.values(mapping, column))
            elif self.sheet.has(mapping.header) or not fall_back:
                read = (self.read(cells, column, mapping) for cells in self._find(mapping.header))
                parts.extend(self._finished(values, mapping, column) for values in read)
        if not parts:
            raise AbsentHeaderError(mappings[0].header or mappings[0].at)
        return parts

    def read(self, cells: Cells, column: Column, mapping: ColumnMapping = AS_WRITTEN) -> Values:
        """One column's cells in a native type."""
        if mapping.up_to:
            cells = Cells.of(text.partition(mapping.up_to)[0] for text in cells.texts()).spread(cells.distinct[1])
        missing = (*self.layout.missing, *mapping.missing)
        recoded = bool(missing or mapping.codes or mapping.bands or mapping.otherwise)
        if column.kind is Kind.TEXT:
            ids, positions = cells.distinct
            if mapping.codes or mapping.otherwise:
                ids = Cells.of(map(_recoder(mapping, column, missing), cells.texts())).raw
            return (read_lists(ids) if column.name == EMBRYO_LIST else _read_ids(ids, missing)).take(positions)
        if cells.numeric and column.numeric and column.kind is not Kind.FLAG and not recoded:
            numbers = cells.raw.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            if not may_be_thousands(numbers, _in_file_units(column, mapping)).any():
                return _derived(numbers, [Values(numbers, np.isinf(numbers) * np.int8(Fault.NOT_A_NUMBER))])
        texts, positions = cells.distinct
        if recoded:
            texts = pa.array(map(_recoder(mapping, column, missing), cells.texts()), TEXT)
        if column.kind is Kind.DATE:
            days = _without_time(texts)
            read = read_dates(days.texts(), self.layout.dates, lambda: self.date_order).take(days.distinct[1])
        elif column.kind in (Kind.FLAG, Kind.CATEGORY, Kind.GRADE):
            read = _read_words([text or "" for text in texts.to_pylist()], column)
        else:
            written, unit = _in_file_units(column, mapping), mapping.unit or column.unit
            read = read_numbers(texts, written, unit, self.layout.decimal, lambda: self.decimal_mark)
        return read.take(positions)

    @cached_property
    def decimal_mark(self) -> Mark | None:
        return mark_shown([cells.distinct[0] for cells in self.sheet.cells if not cells.numeric])

    @cached_property
    def date_order(self) -> DateOrder | None:
        dated = (
            cells.distinct[0].filter(pc.match_substring_regex(cells.distinct[0], r"^\s*\d+[-/.]\d+[-/.]\d"))
            for cells in self.sheet.cells
            if not cells.numeric
        )
        return order_shown(text for texts in dated for text in _without_time(texts).texts())


def _in_file_units(column: Column, mapping: ColumnMapping) -> Column:
    """The column with its upper limit in the file's unit."""
    if column.high is None or (mapping.unit is None and mapping.times is None) or column in (HEIGHT, WEIGHT):
        return column
    high = column.high * mapping.divisor(column) / abs(mapping.times or 1)
    # With `times` alone the file's unit is not known, so no other can be converted to it.
    return column.model_copy(update={"high": high, "unit": column.unit if mapping.unit else ""})


def _without_time(texts: Array) -> Cells:
    return Cells(pc.replace_substring_regex(texts, TIME_OF_DAY, "") if _any(texts, ":") else texts)


def _any(texts: Array, substring: str) -> bool:
    return bool(pc.match_substring(texts, substring).true_count)


def _native(text: str) -> str:
    """A value written in a layout file, where a point is always the decimal mark."""
    if spelling.tidy(text) in MISSING_IN_LAYOUT:
        return ""
    return f"{text}0" if text[-4:-3] == "." and text[-3:].isdecimal() else text


def _recoder(mapping: ColumnMapping, column: Column, missing: Iterable[str]) -> Callable[[str], str]:
    table = dict.fromkeys(map(spelling.code_key, missing), "")
    table |= {spelling.code_key(code): _native(text) for code, text in (mapping.codes or {}).items()}
    table |= {spelling.code_key(code): _native(str(band.typical)) for code, band in (mapping.bands or {}).items()}
    # Where a layout says that 2 means no, a 0 cannot be taken for no as well.
    closed = mapping.codes is not None and column.kind is Kind.FLAG

    def recode(text: str) -> str:
        key = spelling.code_key(text)
        if key in table or key in spelling.MISSING:
            return table.get(key, "")
        return _native(mapping.otherwise) if mapping.otherwise is not None else "unlisted" if closed else text

    return recode


def _derived(numbers: Array, parts: Sequence[Values]) -> Values:
    """Numbers computed from several columns. A row is unreadable if any of its parts is."""
    faults = np.max([part.every_fault for part in parts], axis=0)
    return Values(np.where(faults, np.nan, numbers), faults if faults.any() else None)


def _read_words(texts: list[str], column: Column) -> Values:
    is_flag = column.kind is Kind.FLAG
    blank = [spelling.tidy(text) in spelling.MISSING for text in texts]
    read = [
        None if empty and not column.codes else spelling.flag(text) if is_flag else spelling.label(text, column)
        for text, empty in zip(texts, blank, strict=True)
    ]
    faults = [Fault.UNKNOWN_CODE if word is None and not empty else 0 for word, empty in zip(read, blank, strict=True)]
    return Values(np.array(read, float) if is_flag else pa.array(read, TEXT), np.array(faults, np.int8))


def _read_ids(texts: Array, missing: Sequence[str]) -> Values:
    """Ids keep their case and leading zeros, and lose the `.0` of a column that went through floating point."""
    ids = pc.utf8_trim_whitespace(texts).cast(TEXT)
    blank, rounded = pc.is_in(ids, pa.array([*NO_ID, *missing], TEXT)), None
    if pc.match_substring_regex(ids, _NEEDS_REPAIR).true_count:
        rounded = as_mask(pc.match_substring_regex(ids, r"^\d[.,]\d+[eE]\+\d+$"))
        ids = pc.replace_substring_regex(ids, r"^'([=+@-].*)$|^(\d+)[.,]0$", r"\1\2")
        blank = pc.or_(blank, pa.array(rounded))
    faults = None if rounded is None else rounded * np.int8(Fault.ROUNDED_ID)
    return Values(pc.if_else(blank, NO_TEXT, ids) if blank.true_count else ids, faults)
