"""A file's table with a type for each column, so that a query can compare its dates and numbers."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivfml.data.checks.screening import RAGGED
from ivfml.data.layouts.draft import Places
from ivfml.data.layouts.header_roles import ROLES, surely_named, vocabulary, words_of
from ivfml.data.layouts.layout import Layout
from ivfml.data.layouts.mapper import ANY_NUMBER, NO_ID, Mapper
from ivfml.data.quality import Handling, Problem
from ivfml.data.read.cell_faults import FATAL_FAULTS, explain_fault, is_fatal
from ivfml.data.read.cells import TEXT, Array, Cells, Fault, as_text
from ivfml.data.read.dates import looks_like_date
from ivfml.data.read.numbers import mark_shown
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.spelling import header_key, tidy
from ivfml.data.schema import COLUMNS, Kind

_DATE, _ID = COLUMNS["cycle_date"], COLUMNS["cycle_id"]
_SAMPLE, _MOSTLY = 200, 0.8
_LEADING_ZERO_OR_LONG = r"^\s*0\d|\d{16}"


def is_id(header: str) -> bool:
    """Whether a header names a key. A count, such as "No of eggs", does not end with such a word."""
    role = surely_named(header)
    if role:
        return ROLES[role].kind is Kind.TEXT
    words = words_of(header) or [""]
    return words[-1] in vocabulary()["keys"] or words[0] in ("id", "fk", "pk") or bool(re.search("[a-z]ID$", header))


def is_dated(header: str) -> bool:
    role = surely_named(header)
    return ROLES[role].kind is Kind.DATE if role else bool(set(words_of(header)) & set(vocabulary()["dated"]))


def typed(sheet: Sheet, layout: Layout, problems: list[Problem]) -> pa.Table:
    """Ids stay text. So does a column of numbers with any other cell, which the layout may yet read.

    A date that cannot be read is blank, and is added to `problems`. So are rows of the wrong width.
    """
    mapper, columns = Mapper(sheet, layout), {}
    for header in filter(header_key, sheet.headers):
        columns[header] = _column(mapper, header, sheet.find(header.rstrip("*"))[0], problems)
    problems += ragged(sheet)
    table = pa.table(columns)
    return table.filter(~sheet.ragged_rows) if sheet.ragged_rows.any() else table


def ragged(sheet: Sheet) -> Iterator[Problem]:
    if sheet.ragged_rows.any():
        remedy = "Put cells that hold the separator in quotes, and remove notes and totals."
        yield _problem(sheet, "", np.flatnonzero(sheet.ragged_rows), RAGGED, remedy)


def _column(mapper: Mapper, header: str, cells: Cells, problems: list[Problem]) -> Array:
    if is_id(header) and pa.types.is_string(cells.raw.type) and _are_plain(cells.raw):
        return pc.if_else(pc.is_in(cells.raw, pa.array([*NO_ID, *mapper.layout.missing])), None, cells.raw)
    texts, positions = cells.distinct
    if cells.numeric and not (is_id(header) or is_dated(header)):
        return cells.raw
    # Each different text is read once, and a column of text stays in its dictionary.
    each = Cells(pa.DictionaryArray.from_arrays(np.arange(len(texts), dtype=np.int32), texts.fill_null("")))
    sample = [text for text in map(tidy, texts[:: len(texts) // _SAMPLE + 1].fill_null("").to_pylist()) if text]
    if is_id(header):
        ids = mapper.read(each, _ID)
        if (rounded := np.flatnonzero(ids.every_fault[positions])).size:
            problems.append(_problem(mapper.sheet, header, rounded, *explain_fault(Fault.ROUNDED_ID, _ID), fatal=True))
        return _coded(ids.data, positions)
    # A serial number is a date only under a header that says so, and 20180102 could as well be an id.
    if is_dated(header) or sum(looks_like_date(text) and not text.isdecimal() for text in sample) > len(sample) / 2:
        dates = mapper.read(each, _DATE).take(positions)
        faults = dates.every_fault
        if dates.known.sum() + np.isin(faults, FATAL_FAULTS).sum() >= _MOSTLY * dates.filled.sum():
            for fault in map(Fault, np.unique(faults[faults > 0])):
                rows = np.flatnonzero(faults == fault)
                fatal = is_fatal(fault, len(rows), len(faults))
                problems.append(_problem(mapper.sheet, header, rows, *explain_fault(fault, _DATE), fatal=fatal))
            return pa.array(dates.data, pa.date32(), from_pandas=True)
    written = mapper.read(each, _ID).data
    # "None" is no id, but it is a kind of pregnancy.
    trimmed = pc.utf8_trim_whitespace(texts).cast(TEXT)
    written = pc.if_else(pc.equal(pc.utf8_lower(trimmed), "none"), trimmed, written)
    if sample and not any(re.match(r"[-+.,]?\d[\d.,' e+-]*$", text) for text in sample):
        return _coded(written, positions)
    numbers = mapper.read(each, ANY_NUMBER)
    if not numbers.every_fault.any() and not pc.match_substring_regex(texts, _LEADING_ZERO_OR_LONG).true_count:
        whole = not (numbers.data[numbers.known] % 1).any() and not (abs(numbers.data) > 1e15).any()
        return pa.array(numbers.data, from_pandas=True).cast(pa.int64() if whole else pa.float64()).take(positions)
    if (mapper.layout.decimal or mark_shown([texts]) or mapper.decimal_mark) == "comma":
        marked = numbers.known & pc.match_substring_regex(trimmed.fill_null(""), "[.,]").to_numpy(zero_copy_only=False)
        pointed = pa.array(map(as_text, numbers.data[marked]), TEXT)
        written = pc.replace_with_mask(written, pa.array(marked), pointed)
    return _coded(written, positions)


def _are_plain(ids: Array) -> bool:
    """Whether no id has a space, point, comma or apostrophe, so that there is nothing to repair."""
    data = ids.buffers()[2].to_pybytes() if ids.buffers()[2] else b""
    return data.isascii() and not any(mark in data for mark in b" \t\r\n.,'")


def _coded(texts: Array, positions: Array) -> Array:
    blank = texts.is_null().to_numpy(zero_copy_only=False)
    rows = pa.array(positions, mask=blank[positions] if blank.any() else None)
    return pa.DictionaryArray.from_arrays(rows, texts.fill_null(""), safe=False)


def _problem(sheet: Sheet, header: str, rows: Array, what: str, remedy: str, *, fatal: bool = False) -> Problem:
    action, places = Handling.REFUSE if fatal else Handling.WARN, Places.of([sheet]).rows(rows)
    return Problem(rule="table", action=action, column=header, what=what, remedy=remedy, count=len(rows), rows=places)
