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

from ivfml.data.read.cells import as_text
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
            # The name of a file that was emptied may hold the words.
            if data or not members[name]:
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def mentions(source: Source, words: re.Pattern[str]) -> bool:
    """Whether the words are anywhere in a plain file or workbook, such as in a comment that no table shows."""
    if source.data.startswith(PARQUET):
        table = _parquet(source)
        values = (_stored(column) for column in table.columns if _may_hold_words(column.type))
        described = [table.column_names, table.schema.metadata, [field.metadata for field in table.schema]]
        # As text, since NaN is unequal to itself.
        return any(repr(_cut(each, words)) != repr(each) for each in (described, *values))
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


def _may_hold_words(kind: pa.DataType) -> bool:
    return not (pa.types.is_temporal(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind))


def _stored(column: pa.ChunkedArray) -> list[Any]:
    """Its values, with those that only its dictionary still has."""
    if pa.types.is_dictionary(column.type):
        return [value for chunk in column.chunks for value in chunk.dictionary.to_pylist()]
    return list((column if pa.types.is_nested(column.type) else column.unique()).to_pylist())


def _cut(value: Any, words: re.Pattern[str]) -> Any:
    """A cell's value without the words, at any depth. A number that is one of them goes blank."""
    match value:
        case str():
            return words.sub("", value)
        case bytes():
            return words.sub("", value.decode("latin-1")).encode("latin-1")
        case list() | tuple():
            return type(value)(_cut(each, words) for each in value)
        case dict():
            return {key: _cut(each, words) for key, each in value.items()}
        case int() | float() if value % 1 == 0 and words.fullmatch(as_text(value)):
            return None
    return value


def _parquet_without(source: Source, removal: Removal) -> bytes:
    import pyarrow.parquet

    table = _parquet(source)
    table = table.filter(~np.isin(np.arange(len(table)) + 1, list(removal.rows.get("", ()))))
    # Columns are built anew, since a dictionary of values would keep those of the rows that are gone.
    columns = [
        pa.array(_cut(column.to_pylist(), removal.words), column.type) if _may_hold_words(column.type) else column
        for column in table.columns
    ]
    pyarrow.parquet.write_table(pa.table(columns, names=_cut(table.column_names, removal.words)), file := io.BytesIO())
    return file.getvalue()


def _workbook_without(source: Source, removal: Removal) -> bytes:
    from python_calamine import CalamineWorkbook, CellError
    from xlsxwriter import Workbook

    original = CalamineWorkbook.from_filelike(io.BytesIO(source.data))
    with Workbook(file := io.BytesIO(), {"in_memory": True, "remove_timezone": True}) as copy:
        copy.set_properties({"created": _LONG_AGO})
        dated = copy.add_format({"num_format": "yyyy-mm-dd"})
        for sheet in removal.sheets:
            # A sheet that was named after her gets a number.
            tab = copy.add_worksheet(None if removal.words.search(sheet.tab) else sheet.tab)
            grid = original.get_sheet_by_name(sheet.tab, load_merged_cells=False)
            top, left = grid.start or (0, 0)
            gone = set(removal.rows.get(sheet.tab, ()))
            rows: list[Any] = grid.to_python(preserve_errors=True)
            for row, cells in enumerate((each for number, each in enumerate(rows, top + 1) if number not in gone), top):
                for column, cell in enumerate(cells, left):
                    kept = cell.value if isinstance(cell, CellError) else _cut(cell, removal.words)
                    if not isinstance(kept, str):
                        tab.write(row, column, kept, dated if isinstance(kept, date | time | timedelta) else None)
                    elif kept:
                        tab.write_string(row, column, kept)
    return file.getvalue()
