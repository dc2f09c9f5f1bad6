"""A query over files. Our own reader reads them, and DuckDB sees nothing but the tables that result."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from threading import Timer
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from ivfml.arrays import Integers
from ivfml.data.layouts.layout import Layout
from ivfml.data.quality import Handling, Problem
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.spelling import Wanted
from ivfml.data.settings import Limits
from ivfml.sources import sql
from ivfml.sources.stops import Stop, StoppedError
from ivfml.sources.typed import is_id, typed

_CLOSED: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    # With nowhere to spill, no row reaches a temporary file.
    "temp_directory": "",
    "preserve_insertion_order": False,
    "lock_configuration": True,
}
_FRUGAL = {
    # It has no statistics of these tables, and would hold the wide rows that are being joined in place of the narrow.
    "disabled_optimizers": "build_side_probe_side",
    "allocator_flush_threshold": "8MB",
    "allocator_bulk_deallocation_flush_threshold": "8MB",
}
_BEFORE_ANY_ROW = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class FileTable(NamedTuple):
    file: str
    rows: Integers
    """As a spreadsheet numbers them."""
    table: pa.Table


def stem(file: str) -> str:
    return PurePosixPath(PurePosixPath(file).name.removesuffix(".gz").removesuffix(".GZ")).stem


def named(sheets: list[Sheet]) -> Iterator[tuple[str, Sheet]]:
    """Each table is named by its file's stem or, in a workbook of several, by its sheet."""
    filled = [sheet for sheet in sheets if sheet.headers] or sheets[:1]
    for sheet in filled:
        several = sum(other.file == sheet.file for other in filled) > 1
        yield sheet.tab if several else stem(sheet.file), sheet


def tables_for(
    query: str, sheets: Iterable[tuple[str, Sheet]], layout: Layout, problems: list[Problem]
) -> dict[str, FileTable]:
    """The tables and columns that the query names."""
    names, found = sql.names(query), dict[str, FileTable]()
    for name, sheet in sheets:
        if name.casefold() not in names:
            continue
        if twin := found.get(name.casefold()):
            raise StoppedError(Stop.CHANGED, f"{twin.file} and {sheet.name} are both the table {name}. Remove one.")
        if not len(sheet.rows):
            raise StoppedError(Stop.EMPTY, f"{sheet.name} has no rows.")
        if not sql.takes_every_column(query) and (wanted := Wanted(names)).count(sheet.headers):
            sheet = sheet.only(wanted)
        table = typed(sheet, layout, problems)
        found[name.casefold()] = FileTable(sheet.name, sheet.rows[~sheet.ragged_rows].astype(np.int32), table)
    if fatal := [each.message() for each in problems if each.action is Handling.REFUSE]:
        raise StoppedError(Stop.REFUSED, " ".join(fatal))
    return found


class InMemory:
    def __init__(self, tables: Mapping[str, pa.Table], limits: Limits) -> None:
        self._tables, self._limits = {name.casefold(): table for name, table in tables.items()}, limits

    def headers(self, table: str) -> list[str]:
        found = self._tables.get(sql.tokens(table)[-1].name.casefold())
        return [] if found is None else list(found.column_names)

    def select(self, query: str, *, last: bool = False) -> pa.Table:
        pa.default_memory_pool().release_unused()
        # DuckDB gives its memory back only when it is closed.
        with duckdb.connect(config=_CLOSED | _FRUGAL) as connection:
            for name in self._tables:
                connection.register(name, self._tables[name])
            return self._run(connection, query, last)

    def _run(self, connection: duckdb.DuckDBPyConnection, query: str, last: bool) -> pa.Table:
        timer = Timer(sql.PATIENCE_SECONDS, connection.interrupt)
        timer.start()
        try:
            _select(connection, query)
            # DuckDB holds every sort and join until a statement ends, so each step is a statement of its own.
            steps, final = sql.steps(query)
            if self._tables.keys() & set(map(str.casefold, steps)):
                steps, final = {}, query
            for name, step in steps.items():
                _select(connection, step).create(sql.quoted(name))
            for name in self._tables.keys() - sql.names(final) if last else ():
                connection.unregister(name)
                del self._tables[name]
            pa.default_memory_pool().release_unused()
            reader = _select(connection, final).to_arrow_reader(sql.BATCH_ROWS)
            parts = sql.gathered(map(_compact, reader), self._limits)
            return pa.concat_tables(parts) if parts else reader.schema.empty_table()
        except duckdb.PermissionException:
            raise StoppedError(Stop.REFUSED, sql.ONLY_READS) from None
        except _BEFORE_ANY_ROW as error:
            raise sql.misfit(" ".join(str(error).partition("\nLINE")[0].split())) from None
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            said = f"The query failed ({type(error).__name__}). {sql.WITHHELD}"
            raise StoppedError(Stop.CHANGED, said if timer.is_alive() else sql.TOO_SLOW) from None
        finally:
            timer.cancel()


def _select(connection: duckdb.DuckDBPyConnection, query: str) -> duckdb.DuckDBPyRelation:
    if [each.type for each in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
        raise StoppedError(Stop.REFUSED, sql.ONLY_READS)
    return connection.sql(query)


def _compact(batch: pa.RecordBatch) -> pa.Table:
    """The result gathers while DuckDB still holds every join, which is when memory is scarcest."""
    headers = batch.schema.names
    columns = [
        column.dictionary_encode() if pa.types.is_string(column.type) and not is_id(header) else column
        for header, column in zip(headers, batch.columns, strict=True)
    ]
    return pa.table(columns, names=headers)
