"""From a query's result, or a flat file's table, to the file that is stored as the export."""

import io
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ivfml.arrays import Integers, Mask
from ivfml.data.embryo_list import Fate, embryos
from ivfml.data.layouts.draft import ROW_IN
from ivfml.data.layouts.layout import Layout
from ivfml.data.layouts.mapper import AbsentHeaderError, Mapper
from ivfml.data.quality import listed_rows
from ivfml.data.read.cells import TEXT, Array, Cells, Values, positions_in
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import Source
from ivfml.data.read.spelling import Wanted
from ivfml.data.schema import COLUMNS, EMBRYO_LIST
from ivfml.sources import joins, sql
from ivfml.sources.files import FileTable
from ivfml.sources.stops import Stop, StoppedError
from ivfml.sources.typed import is_id

UNDER_WAY = np.timedelta64(18, "D")
"""From the start of stimulation to a blastocyst's transfer. Until then, no transfer is not yet a failure."""


@dataclass
class Result:
    files: list[Source]
    warnings: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    mismatches: list[joins.Mismatch] = field(default_factory=list)


def of_query(
    tables: sql.Tables, query: str, layout: Layout, wanted: Wanted, as_of: date | None, files: dict[str, FileTable]
) -> Result:
    """`files` are the tables that came from files, whose rows a finding can name. To spare memory it is emptied."""
    headers = layout.columns["cycle_id"].headers() if "cycle_id" in layout.columns else []
    # First, so that a cycle entered while the query runs does not seem to have been dropped.
    cycles = joins.table_of_cycles(tables, query, headers[-1]) if headers else None
    origin = cycles and files.get(cycles.use.name.casefold())
    own = joins.as_ids(origin.table[cycles.key]) if origin and cycles else pa.array([], TEXT)
    files.clear()
    table = tables.select(query, last=True)
    if not table.num_rows:
        raise StoppedError(Stop.EMPTY, "The query gives no rows.")
    table = pa.table([_storable(column) for column in table.columns], names=table.column_names)
    result, ids = Result([]), _values(table, layout, "cycle_id")
    if ids.known.any():
        result.mismatches = joins.mismatches(query, table, ids, cycles)
    elif len(list(sql.uses(query))) > 1:
        raise StoppedError(Stop.REFUSED, "The query gives no cycle_id, without which its joins cannot be checked.")
    for each in result.mismatches:
        rows = np.sort(positions_in(each.ids, own))
        where = _rows(origin, rows[rows >= 0]) if origin else ""
        (result.refusals if each.many else result.warnings).append(f"{each.what}{where}. {each.remedy}")
    days = _values(table, layout, "cycle_date").data
    under_way = _under_way(table, layout, days, as_of)
    if under_way.any():
        result.warnings.append(f"{under_way.sum():,} cycle(s) are still under way, and are left for a later pull.")
    # A database gives its rows in any order, and the same rows must give the same models.
    order = pc.sort_indices(pa.table({"day": days, "id": ids.data}), [("day", "ascending"), ("id", "ascending")])
    order = order.to_numpy()[~under_way[order.to_numpy()]]
    rows = positions_in(ids.data, own)[order]
    place = (origin.file, origin.rows[rows]) if origin and (rows >= 0).all() else None
    result.files.append(as_file("query", table.take(order), wanted, place))
    if unread := [header for header in table.column_names if header not in wanted]:
        result.warnings.append(f"The layout does not read {', '.join(unread)}, so no value of these is stored.")
    return result


def of_sheet(name: str, sheet: Sheet, wanted: Wanted) -> Source:
    table = pa.table([cells.raw for cells in sheet.cells], names=sheet.headers)
    return as_file(name, table, wanted, (sheet.name, sheet.rows))


def as_file(name: str, table: pa.Table, wanted: Wanted, place: tuple[str, Integers] | None) -> Source:
    """A column that is not wanted keeps only its header, by which the checks can tell that it was misspelt."""
    headers, file = table.column_names, io.BytesIO()
    columns = [table[at] if header in wanted else pa.nulls(len(table), TEXT) for at, header in enumerate(headers)]
    if place:
        headers, columns = [*headers, f"{ROW_IN}{place[0]}"], [*columns, place[1]]
    coded = [header for header in headers if not is_id(header)]
    pyarrow.parquet.write_table(
        pa.table(columns, names=headers), file, store_schema=False, use_dictionary=coded, write_statistics=False
    )
    return Source(f"{name}.parquet", file.getvalue())


def _storable(column: Array) -> Array:
    if pa.types.is_dictionary(column.type) and pa.types.is_string(column.type.value_type):
        return column.combine_chunks()
    if pa.types.is_date(column.type) or pa.types.is_string(column.type):
        return column
    return Cells.typed(column).raw


def _values(table: pa.Table, layout: Layout, name: str) -> Values:
    if mapping := layout.columns.get(name):
        wanted = Wanted(mapping.headers())
        read = [at for at, header in enumerate(table.column_names) if header in wanted]
        headers, cells = [table.column_names[at] for at in read], [Cells.typed(table[at]) for at in read]
        try:
            return Mapper(Sheet("The query's result", headers, cells, np.arange(len(table))), layout).values(
                mapping, COLUMNS[name]
            )
        except AbsentHeaderError:
            pass  # The checks name what is missing.
    return Values.blank(COLUMNS[name], len(table))


def _under_way(table: pa.Table, layout: Layout, days: Array, as_of: date | None) -> Mask:
    """The cycles that are planned or just begun, and show no end. A record system has them, and an export does not."""
    dates = np.concatenate([days, _values(table, layout, "transfer_date").data])
    past = dates[dates <= np.datetime64(date.today())]
    if layout.years_only or not len(past):
        return np.zeros(len(table), bool)
    recent: Mask = days > (np.datetime64(as_of) if as_of else past.max()) - UNDER_WAY
    rows = table.filter(recent)
    ended = [_values(rows, layout, name).data > 0 for name in ("embryos_transferred", "embryos_frozen", "eggs_frozen")]
    ended.append((_values(rows, layout, "oocytes").data > 0) & (_values(rows, layout, "fertilized").data == 0))
    ended.append(
        _values(rows, layout, EMBRYO_LIST).passes(
            lambda cell: all(each.fate is not Fate.UNKNOWN for each in embryos(cell))
        )
    )
    recent[np.flatnonzero(recent)[np.any(ended, axis=0)]] = False
    return recent


def _rows(origin: FileTable, positions: Integers) -> str:
    where = listed_rows({origin.file: origin.rows[positions[:5]].tolist()}, len(positions), 5)
    return f" ({where})" if where else ""
