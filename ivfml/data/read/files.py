"""Reads the tables in an export's files. The format is taken from a file's first bytes, not from its name."""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from functools import reduce

import numpy as np
import pyarrow as pa

from ivfml.data.read.cells import Cells, as_text
from ivfml.data.read.delimited import read_delimited
from ivfml.data.read.sheet import HEADER_SEARCH_ROWS, Sheet, check_width, find_header
from ivfml.data.read.source import DAMAGED_ARCHIVE, WESTERN, ZIP, Source, Sources, too_large_unpacked, unpack
from ivfml.data.read.spelling import Wanted
from ivfml.data.settings import MEGABYTE, Limits
from ivfml.errors import ExportRefusedError

PARQUET, OLD_EXCEL, SQLITE = b"PAR1", b"\xd0\xcf\x11\xe0", b"SQLite format 3\0"
_BYTES_PER_CELL = 8
_MOST_EMPTY_CELLS = 5_000_000
_QUICK_TO_SEARCH = MEGABYTE
_WORKSHEET = re.compile(r"xl/worksheets/[^/]+\.(xml|bin)")
_EXTENT = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_BINARY_EXTENT = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)  # The record BrtWsDim of an xlsb sheet.
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,7})"[^<>/]*><(?!/)')


def read_sheets(
    sources: Sources, wanted: Wanted, limits: Limits, encoding: str = WESTERN, *, keep_empty_rows: bool = False
) -> list[Sheet]:
    """Every table, in the order given. `keep_empty_rows` keeps those between filled rows, so that results line up."""
    sheets: list[Sheet] = []
    for source in unpack(sources, limits):
        if source.data.startswith((ZIP, OLD_EXCEL)):
            sheets.extend(_read_workbook(source, wanted, limits))
        elif source.data.startswith(PARQUET):
            sheets.append(_read_parquet(source, limits))
        elif source.data.startswith(SQLITE):
            raise ExportRefusedError(
                f"{source.name} is a SQLite database, which needs a query. `ivfml check --suggest` on it drafts one, "
                "for `ivfml source CLINIC --database`."
            )
        else:
            sheets.append(read_delimited(source, wanted, limits, encoding, skip_blank_lines=keep_empty_rows))
    return [sheet.without_empty_rows(only_at_end=keep_empty_rows) for sheet in sheets]


def _read_workbook(source: Source, wanted: Wanted, limits: Limits) -> Iterator[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum

    try:
        _check_extent(source)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(source.data))
        for tab in workbook.sheets_metadata:
            if tab.typ != SheetTypeEnum.WorkSheet:
                continue
            grid = workbook.get_sheet_by_name(tab.name, load_merged_cells=False)
            check_width(source.name, grid.width, limits)
            if grid.width * grid.height * _BYTES_PER_CELL > limits.unpacked_megabytes * MEGABYTE:
                raise too_large_unpacked(source.name, limits)
            rows = grid.to_python(preserve_errors=True)
            top = [[as_text(cell) for cell in row] for row in rows[:HEADER_SEARCH_ROWS]]
            if not top or grid.start is None:
                yield Sheet(source.name, [], [], np.arange(0), tab.name)
                continue
            _, position = find_header(top, wanted)
            body = rows[position + 1 :]
            yield Sheet(
                source.name,
                [header.strip() for header in top[position]],
                [
                    Cells.of(row[at].value if isinstance(row[at], CellError) else row[at] for row in body)  # type: ignore[union-attr]
                    for at in range(len(top[position]))
                ],
                np.arange(len(body)) + grid.start[0] + position + 2,
                tab.name,
            )
    except PasswordError:
        raise ExportRefusedError(f"{source.name} needs a password. Save a copy without one.") from None
    except (CalamineError, *DAMAGED_ARCHIVE):
        raise ExportRefusedError(f"{source.name} is damaged, or is not a workbook. Save it again as xlsx.") from None


def _check_extent(source: Source) -> None:
    """The reader allocates every cell up to a sheet's farthest, so one stray cell could fill the memory."""
    if not source.data.startswith(ZIP):
        return
    room = _MOST_EMPTY_CELLS
    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        for member in archive.infolist():
            if _WORKSHEET.fullmatch(member.filename):
                letters, rows = _far_corner(archive, member)
                # A cell with a value takes many bytes, so the cells beyond one a byte are empty.
                room -= max(_column_number(letters) * rows - member.file_size, 0)
                if room < 0:
                    raise ExportRefusedError(
                        f"{source.name} has a sheet that reaches cell {letters}{rows} and is almost all empty. "
                        "Delete the rows and columns outside the table, or save the table as CSV."
                    )


def _far_corner(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[str, int]:
    """A worksheet's last column and last row."""
    with archive.open(member) as sheet:
        start = sheet.read(4096)
    if member.filename.endswith(".bin"):
        extent = _BINARY_EXTENT.search(start)
        _, last_row, _, last_column = struct.unpack("<4I", extent[1]) if extent else (0, 0, 0, 0)
        return _column_letters(last_column + 1), last_row + 1
    if (declared := _EXTENT.search(start)) and member.file_size > _QUICK_TO_SEARCH:
        letters, rows = declared[1].decode(), int(declared[2])
        if _column_number(letters) * rows < member.file_size:
            return letters, rows
    # The declared extent may be absent, or may include cells that are only formatted.
    columns, rows = {b"A"}, 0
    for cell in _FILLED_CELL.finditer(archive.read(member)):
        columns.add(cell[1])
        rows = max(rows, int(cell[2]))
    return max((column.decode() for column in columns), key=_column_number), rows


def _column_number(letters: str) -> int:
    return reduce(lambda number, letter: number * 26 + ord(letter) - 64, letters, 0)


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


def _read_parquet(source: Source, limits: Limits) -> Sheet:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(source.data))
        about = file.metadata
        check_width(source.name, about.num_columns, limits)
        stored = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        if max(stored, about.num_rows * about.num_columns * _BYTES_PER_CELL) > limits.unpacked_megabytes * MEGABYTE:
            raise too_large_unpacked(source.name, limits)
        # Text is read into dictionaries, as a CSV's is, and as the file mostly holds it.
        texts = [each.name for each in file.schema_arrow if pa.types.is_string(each.type)]
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(source.data), read_dictionary=texts).read()
    except (pa.ArrowException, OSError):
        raise ExportRefusedError(f"{source.name} is a damaged or incomplete Parquet file. Copy it again.") from None
    cells = [Cells.typed(column) for column in table.columns]
    return Sheet(source.name, table.column_names, cells, np.arange(table.num_rows) + 1)
