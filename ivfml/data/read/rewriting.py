"""A copy of a file without some rows and words, in the same format. Equal input gives equal bytes."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ivfml.data.read.files import OLD_EXCEL, PARQUET
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import GZIP, ZIP, Source, as_utf8, is_workbook

_LONG_AGO = datetime(1980, 1, 1)


class Removal(NamedTuple):
    """What to take out of one plain file or workbook."""

    sheets: Sequence[Sheet]
    rows: Mapping[str, Collection[int]]
    """Row numbers by the name of the workbook's sheet, which is empty for any other file."""
    words: re.Pattern[str]
    """These are cut out of the cells that remain."""
    is_suspect: Callable[[Sequence[str]], bool]
    """Whether to remove a line that has too many or too few cells to be read as a row."""


def rewrite_within(source: Source, rewrite: Callable[[Source], bytes]) -> bytes:
    """Apply `rewrite` to the file or, if it is an archive, to each file in it. An unchanged archive keeps its bytes."""
    if source.data.startswith(GZIP):
        before = gzip.decompress(source.data)
        after = rewrite_within(Source(source.name, before), rewrite)
        return source.data if after == before else gzip.compress(after, compresslevel=6, mtime=0)
    if not source.data.startswith(ZIP) or is_workbook(source):
        return rewrite(source)
    members = dict(_members(source))
    rewritten = {name: rewrite_within(Source(name, data), rewrite) for name, data in members.items()}
    if rewritten == members:
        return source.data
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in rewritten.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def mentions(source: Source, words: re.Pattern[str]) -> bool:
    """Whether the words are anywhere in a plain file or workbook, such as in a comment that no table shows."""
    if source.data.startswith(PARQUET):
        texts = (column.unique().to_pylist() for column in _parquet(source).columns if _is_text(column))
        return any(words.search(str(text)) for column in texts for text in column)
    parts = [data for _, data in _members(source)] if source.data.startswith(ZIP) else [source.data]
    # Without its zero bytes, an id in UTF-16 reads as it does in UTF-8.
    return any(words.search(part.replace(b"\0", b"").decode(errors="replace")) for part in parts)


def without(source: Source, removal: Removal) -> bytes:
    """Text comes back as UTF-8, and any workbook as an xlsx of its values."""
    if source.data.startswith((ZIP, OLD_EXCEL)):
        return _workbook_without(source, removal)
    return _parquet_without(source, removal) if source.data.startswith(PARQUET) else _text_without(source, removal)


def _members(source: Source) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        yield from ((each.filename, archive.read(each)) for each in archive.infolist() if not each.is_dir())


def _text_without(source: Source, removal: Removal) -> bytes:
    (sheet,) = removal.sheets
    lines = io.StringIO(as_utf8(source, sheet.encoding).decode(), newline="").readlines()
    gone, ragged = set(removal.rows.get("", ())), set(sheet.rows[sheet.ragged_rows].tolist())
    reader, start, kept = csv.reader(lines, delimiter=sheet.separator or ",", skipinitialspace=True), 0, []
    for number, cells in enumerate(reader, 1):
        if number not in gone and not (number in ragged and removal.is_suspect(cells)):
            kept += lines[start : reader.line_num]
        start = reader.line_num
    return removal.words.sub("", "".join(kept)).encode()


def _parquet(source: Source) -> pa.Table:
    import pyarrow.parquet

    return pyarrow.parquet.read_table(pa.BufferReader(source.data))


def _is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _parquet_without(source: Source, removal: Removal) -> bytes:
    import pyarrow.parquet

    table = _parquet(source)
    table = table.filter(~np.isin(np.arange(len(table)) + 1, list(removal.rows.get("", ()))))
    # Text is built anew, since a dictionary of values would keep those of the rows that are gone.
    columns = [
        pa.array([text and removal.words.sub("", text) for text in column.to_pylist()], pa.large_string())
        if _is_text(column)
        else column
        for column in table.columns
    ]
    pyarrow.parquet.write_table(pa.table(columns, names=table.column_names), file := io.BytesIO())
    return file.getvalue()


def _workbook_without(source: Source, removal: Removal) -> bytes:
    from python_calamine import CalamineWorkbook
    from xlsxwriter import Workbook

    original = CalamineWorkbook.from_filelike(io.BytesIO(source.data))
    literal = {"strings_to_formulas": False, "strings_to_urls": False}
    with Workbook(file := io.BytesIO(), {"in_memory": True, "remove_timezone": True, **literal}) as copy:
        copy.set_properties({"created": _LONG_AGO})
        dated = copy.add_format({"num_format": "yyyy-mm-dd"})
        for sheet in removal.sheets:
            tab, gone = copy.add_worksheet(sheet.tab), set(removal.rows.get(sheet.tab, ()))
            grid = original.get_sheet_by_name(sheet.tab, load_merged_cells=False)
            kept = (
                (cells for number, cells in enumerate(grid.iter_rows(), 1) if number not in gone) if grid.start else ()
            )
            for row, cells in enumerate(kept):
                for column, cell in enumerate(cells):
                    _write(tab, row, column, removal.words.sub("", cell) if isinstance(cell, str) else cell, dated)
    return file.getvalue()


def _write(tab: Any, row: int, column: int, cell: object, dated: Any) -> None:
    if cell != "":
        tab.write(row, column, cell, dated if isinstance(cell, date | time | timedelta) else None)
