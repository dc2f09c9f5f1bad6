"""Reads CSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ivfml.data.read.cells import Cells, as_mask
from ivfml.data.read.sheet import HEADER_SEARCH_ROWS, Sheet, check_width, find_header
from ivfml.data.read.source import Source, as_utf8
from ivfml.data.read.spelling import Wanted
from ivfml.data.settings import MEGABYTE, Limits
from ivfml.data.threads import each_of
from ivfml.errors import ExportRefusedError

_SEPARATORS = ",;\t|"
_SAMPLE_BYTES = MEGABYTE // 8 - 1  # The csv module refuses a longer cell.
_BLOCK = 4 * MEGABYTE
_ENCODED = pa.dictionary(pa.int32(), pa.string())
_MOST_EMPTY_CELLS = 10_000_000


def read_delimited(source: Source, wanted: Wanted, limits: Limits, encoding: str, *, skip_blank_lines: bool) -> Sheet:
    data = as_utf8(source, encoding)
    if not data[-4:].strip():
        data = data.rstrip(b"\r\n ") + b"\n"
    sample = data[:_SAMPLE_BYTES].decode(errors="ignore")
    lines = list(islice(io.StringIO(sample, newline=""), 4 * HEADER_SEARCH_ROWS))
    samples = {separator: _sample(lines, separator) for separator in _SEPARATORS}
    found = {separator: find_header(rows, wanted) for separator, (rows, _) in samples.items()}
    separator = max(found, key=lambda separator: found[separator][0])
    (rows, ends), position = samples[separator], found[separator][1]
    if not found[separator][0][0] and (spaced := _split_at_spaces(source.name, lines, wanted)):
        separator, (rows, ends, position) = " ", spaced
    if not any(cell.strip() for row in rows for cell in row):
        return Sheet(source.name, [], [], np.arange(0), encoding=encoding)
    check_width(source.name, len(rows[position]), limits)
    headers = _as_wide_as_the_rows([header.strip() for header in rows[position]], rows[position + 1 :])
    start, quoted = len("".join(lines[: ends[position]]).encode()), b'"' in data
    if quoted and _spaced(lines[ends[position] - 1], separator):
        data, start = data[start:].replace(f'{separator} "'.encode(), f'{separator}"'.encode()), 0
    if not skip_blank_lines:
        _refuse_empty_lines(source.name, data, len(headers))
    body = pa.py_buffer(data).slice(start)
    kinds = [pa.string() if wanted.varied(header) else _ENCODED for header in headers]
    table, ragged = _parse(source.name, body, kinds, separator, quoted=quoted, skip_blank_lines=skip_blank_lines)
    numbers = np.arange(table.num_rows + len(ragged))
    if ragged:
        odd = np.isin(numbers, list(ragged))
        table = table.take(pa.array(np.cumsum(~odd) - 1, mask=odd))
    cells = each_of(table.columns, Cells.encoded, rows=len(numbers))
    del table
    pa.default_memory_pool().release_unused()
    sheet = Sheet(
        source.name,
        headers,
        cells,
        numbers + position + 2,
        separator=separator,
        encoding=encoding,
        ragged=np.isin(numbers, [row for row, line in ragged.items() if line.strip(f'{separator}" \t\r\n')]),
    )
    if quoted and max(data.count(end, start, -2) for end in (b"\n", b"\r")) >= len(numbers):
        _refuse_open_quotes(sheet, ragged)
    return sheet


def _split_at_spaces(name: str, lines: list[str], wanted: Wanted) -> tuple[list[list[str]], list[int], int] | None:
    """The first rows, their last lines and the header's position, if spaces separate the wanted headers."""
    rows, ends = _sample(lines, " ")
    (matches, words), position = find_header(rows, wanted)
    # A sentence in a note may name a column or two.
    if matches < min(max(2, words / 3), 5):
        return None
    if "" in rows[position] or any(len(row) != len(rows[position]) for row in rows[position:] if row):
        raise ExportRefusedError(
            f"{name} has spaces between its columns, and its rows do not line up with its header, so the cells cannot "
            "be told apart. Save it as CSV, with commas, semicolons or tabs."
        )
    return rows, ends, position


def _refuse_empty_lines(name: str, data: bytes, width: int) -> None:
    """An empty line is held as a whole row of cells, so a small file of them could fill the memory."""
    lines = data.count(b"\n") or data.count(b"\r")
    # A whole row has at least a byte for each column.
    if (lines - len(data) // width) * max(width, 20) > _MOST_EMPTY_CELLS:
        raise ExportRefusedError(f"{name} has {lines:,} lines, and most are empty or cut short. Delete those.")


def _spaced(header: str, separator: str) -> bool:
    """Whether the file puts a space after every separator, which hides a cell's opening quote from the parser."""
    return header.count(separator) == header.count(f"{separator} ")


def _sample(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    read = [(row, reader.line_num) for row in islice(reader, HEADER_SEARCH_ROWS)]
    return [row for row, _ in read], [end for _, end in read]


def _as_wide_as_the_rows(headers: list[str], rows: list[list[str]]) -> list[str]:
    """Allow for a separator that ends every row but the header, or the header alone."""
    widths = Counter(len(row) for row in rows if any(row))
    width = widths.most_common(1)[0][0] if widths else len(headers)
    if any(headers[width:]) or any(cell.strip() for row in rows if len(row) == width for cell in row[len(headers) :]):
        return headers
    return (headers + [""] * width)[:width]


def _parse(
    name: str, body: pa.Buffer, kinds: list[pa.DataType], separator: str, *, quoted: bool, skip_blank_lines: bool
) -> tuple[pa.Table, dict[int, str]]:
    """The rows of the right width, and the text of the others by their position."""
    names = [str(position) for position in range(len(kinds))]
    ragged: dict[int, str] = {}
    if not body.size:
        return pa.table([pa.array([], kind) for kind in kinds], names=names), ragged

    def note(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    def read(*, in_order: bool) -> pa.Table:
        return pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=not in_order, block_size=_BLOCK),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                ignore_empty_lines=skip_blank_lines,
                invalid_row_handler=note if in_order else None,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict(zip(names, kinds, strict=True)), check_utf8=False),
        )

    # With threads Arrow does not know the number of a ragged row, so a large file that has one is read again.
    if body.size > _BLOCK:
        with suppress(pa.ArrowInvalid):
            return read(in_order=False), ragged
    try:
        table = read(in_order=True)
    except pa.ArrowInvalid:
        # Arrow's own message quotes the row.
        raise ExportRefusedError(
            f"{name} cannot be split into rows: a quotation mark is never closed, or it is not a table. "
            "Export it again as CSV."
        ) from None
    return table, ragged


def _refuse_open_quotes(sheet: Sheet, ragged: dict[int, str]) -> None:
    """A quotation mark that is not closed swallows the rows below it, which would vanish uncounted."""
    row = re.escape(sheet.separator).join([r"[^\r\n]*"] * min(len(sheet.headers), 20))
    swallowing = [position for position, line in ragged.items() if re.search(r"[\r\n].", line)]
    for texts, positions in (cells.distinct for cells in sheet.cells if len(sheet.headers) > 3):
        swallowing.extend(np.flatnonzero(as_mask(pc.match_substring_regex(texts, rf"[\r\n]{row}"))[positions]))
    if swallowing:
        raise ExportRefusedError(
            f"{sheet.name}, row {sheet.rows[min(swallowing)]}: a quotation mark is not closed, "
            "so the rows below it run together. Close or remove it."
        )
