"""A query in a clinic's database, which it can only read. A driver's own messages may quote rows or credentials."""

import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from ivfml.data.read.cells import TEXT, Cells, Fault
from ivfml.data.read.dates import TIME_OF_DAY, looks_like_date, read_dates
from ivfml.data.read.spelling import DateOrder, tidy
from ivfml.data.settings import Limits
from ivfml.sources import sql
from ivfml.sources.stops import Stop, StoppedError

_CONNECT_SECONDS = 20
_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
# PostgreSQL marks as volatile every function that has an effect, reads a file or runs a query of its own.
_VOLATILE = (
    "SELECT DISTINCT lower(proname) FROM pg_catalog.pg_proc "
    "WHERE provolatile = 'v' AND proname <> 'random' AND NOT 'internal'::regtype = ANY(proargtypes)"
)
_DATE_STYLES = {"day_first": ", DMY", "month_first": ", MDY", "year_first": ", YMD"}
_DOWN = "The database cannot be reached, or does not let this user in. Check its address and password."


class Database:
    """Any database that SQLAlchemy reaches. Nothing is ever committed."""

    def __init__(self, connection: Connection, dates: DateOrder | None, limits: Limits) -> None:
        self.connection, self.dates, self._limits = connection, dates, limits

    def names(self) -> list[str]:
        found = inspect(self.connection)
        return sorted([*found.get_table_names(), *found.get_view_names()])

    def headers(self, table: str) -> list[str]:
        try:
            return list(self.select(f"SELECT * FROM {table} WHERE 1 = 0").column_names)
        except StoppedError as error:
            if error.stop is Stop.DOWN:
                raise
            return []

    def select(self, query: str, *, last: bool = False) -> pa.Table:
        try:
            with self._guarded(query):
                options = {"stream_results": True, "no_parameters": True}
                with self.connection.exec_driver_sql(query, execution_options=options) as result:
                    headers = list(result.keys())
                    parts = sql.gathered(map(_table, result.partitions(sql.BATCH_ROWS)), self._limits)
        except DBAPIError as error:
            raise self._explained(error) from None
        finally:
            self.connection.rollback()
        return pa.table([_joined([part[at] for part in parts]) for at in range(len(headers))], names=headers)

    @contextmanager
    def _guarded(self, query: str) -> Iterator[None]:
        yield

    def _explained(self, error: DBAPIError) -> StoppedError:
        if error.connection_invalidated:
            return StoppedError(Stop.DOWN, _DOWN)
        return StoppedError(Stop.CHANGED, f"The query failed ({type(error.orig).__name__}). {sql.WITHHELD}")


class _PostgreSql(Database):
    @contextmanager
    def _guarded(self, query: str) -> Iterator[None]:
        run = self.connection.exec_driver_sql
        run("SET TRANSACTION READ ONLY")
        run(f"SET LOCAL statement_timeout = '{sql.PATIENCE_SECONDS}s'")
        # A cursor is otherwise planned for its first rows, and all are wanted.
        run("SET LOCAL cursor_tuple_fraction = 1")
        run(f"SET LOCAL DateStyle = 'ISO{_DATE_STYLES.get(self.dates or '', '')}'")
        # Every word counts, in quotes and comments too, so that it does not matter how the server splits the text.
        words = set(re.findall(r"\w+|(?<=u)&(?=\")", query.lower()))
        if acts := sorted(words & {"&", *run(_VOLATILE).scalars()}):
            raise StoppedError(Stop.REFUSED, f"{sql.ONLY_READS} This one names {acts[0]}, which may do more.")
        yield

    def _explained(self, error: DBAPIError) -> StoppedError:
        state = getattr(error.orig, "sqlstate", None) or ""
        if state.startswith("42"):
            return sql.misfit(getattr(error.orig, "diag").message_primary)  # noqa: B009
        if state in ("25006", "0A000"):
            return StoppedError(Stop.REFUSED, sql.ONLY_READS)
        if state.startswith(("08", "40", "53", "55", "57")):
            return StoppedError(Stop.DOWN, sql.TOO_SLOW if state == "57014" else _DOWN)
        return super()._explained(error)


class _Sqlite(Database):
    """It has no type for dates, so it is given `date` and `date_part` as PostgreSQL and DuckDB have them."""

    @contextmanager
    def _guarded(self, query: str) -> Iterator[None]:
        driver, deadline = self.connection.connection.driver_connection, time.monotonic() + sql.PATIENCE_SECONDS
        assert driver
        self._unordered = False
        with closing(sqlite3.connect(":memory:")) as own:
            driver.create_function("date", 1, lru_cache(2**16)(lambda value: self._date(value, own)))
            driver.create_function("date_part", 2, lru_cache(2**16)(_seconds))
            if sqlite3.sqlite_version_info < (3, 44):
                driver.create_aggregate("string_agg", 2, _Joined)
            driver.execute("PRAGMA temp_store = MEMORY")
            driver.set_progress_handler(lambda: time.monotonic() > deadline, 1_000_000)
            driver.set_authorizer(_only_reading)
            try:
                try:
                    driver.execute(f"EXPLAIN {query}").close()
                except sqlite3.Error as error:
                    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_AUTH)
                    raise (sql.misfit(str(error)) if code == sqlite3.SQLITE_ERROR else _sqlite_stop(code)) from None
                yield
            finally:
                driver.set_authorizer(None)

    def _date(self, value: object, own: sqlite3.Connection) -> object:
        if not (isinstance(value, str) and looks_like_date(tidy(value))):
            return own.execute("SELECT date(?)", [value]).fetchone()[0]
        read = read_dates([re.sub(TIME_OF_DAY, "", value)], self.dates, lambda: None)
        # One date does not show the order of a whole column, so only the layout may give it.
        if read.every_fault[0] == Fault.AMBIGUOUS_DATE:
            self._unordered = True
            raise ValueError
        return str(read.data[0]) if read.known[0] else None

    def _explained(self, error: DBAPIError) -> StoppedError:
        if self._unordered:
            said = "The dates could be day-first or month-first. Put `dates: day_first` or `month_first` in the layout."
            return StoppedError(Stop.REFUSED, said)
        code = getattr(error.orig, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        return super()._explained(error) if code == sqlite3.SQLITE_ERROR else _sqlite_stop(code)


def _sqlite_stop(code: int) -> StoppedError:
    if code in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY):
        return StoppedError(Stop.REFUSED, sql.ONLY_READS)
    unreadable = "The SQLite file is locked, incomplete or no database."
    return StoppedError(Stop.DOWN, sql.TOO_SLOW if code == sqlite3.SQLITE_INTERRUPT else unreadable)


def _only_reading(action: int, _table: str | None, name: str | None, *_: object) -> int:
    loads = action == sqlite3.SQLITE_FUNCTION and name == "load_extension"
    return sqlite3.SQLITE_OK if action in _READS and not loads else sqlite3.SQLITE_DENY


def _seconds(part: str, day: str | None) -> float | None:
    if part != "epoch":
        raise ValueError
    return None if day is None else float(np.datetime64(day, "s").astype(np.int64))


class _Joined:
    def __init__(self) -> None:
        self._texts: list[str] = []

    def step(self, text: object, separator: str) -> None:
        self._texts += [] if text is None else [separator, str(text)]

    def finalize(self) -> str | None:
        return "".join(self._texts[1:]) or None


@contextmanager
def connected(url: URL, dates: DateOrder | None, limits: Limits) -> Iterator[Database]:
    kind = {"postgresql": _PostgreSql, "sqlite": _Sqlite}.get(url.get_backend_name(), Database)
    try:
        engine = _engine(url)
    except (ImportError, SQLAlchemyError):
        remedy = "`pip install ivfml[team]`" if kind is _PostgreSql else "the one that SQLAlchemy names for it"
        raise StoppedError(Stop.DOWN, f"The database's driver is not installed. Install {remedy}.") from None
    try:
        connection = engine.connect()
    except (SQLAlchemyError, UnicodeError):
        raise StoppedError(Stop.DOWN, _DOWN) from None
    try:
        with connection:
            yield kind(connection, dates, limits)
    except (SQLAlchemyError, sqlite3.Error):
        raise StoppedError(Stop.DOWN, _DOWN) from None


def _engine(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite":
        address = f"{Path(url.database or '').resolve().as_uri()}?mode=ro"
        return create_engine("sqlite://", creator=lambda: sqlite3.connect(address, uri=True), poolclass=NullPool)
    patience = {"connect_timeout": _CONNECT_SECONDS} if url.get_backend_name() == "postgresql" else {}
    return create_engine(url, poolclass=NullPool, connect_args=patience)


def _table(rows: Sequence[Sequence[Any]]) -> pa.Table:
    columns = [_array(values) for values in zip(*rows, strict=True)]
    return pa.table(columns, names=list(map(str, range(len(columns)))))


def _array(values: Sequence[Any]) -> Any:
    try:
        array = pa.array(values)
    except (pa.ArrowException, OverflowError):
        # A column of SQLite's may hold numbers and text.
        return Cells.of(values).raw
    if pa.types.is_timestamp(array.type) or isinstance(array.type, pa.BaseExtensionType):
        return Cells.of(values).raw
    return array if pa.types.is_null(array.type) or pa.types.is_date(array.type) else Cells.typed(array).raw


def _joined(parts: Sequence[Any]) -> Any:
    """One column from its batches, which may have come out as different types."""
    kinds = {part.type for part in parts} - {pa.null()}
    kind = kinds.pop() if len(kinds) == 1 else pa.float64() if kinds == {pa.int64(), pa.float64()} else TEXT
    same = (
        Cells.of(part.to_pylist()).raw
        if kind == TEXT and pa.types.is_floating(part.type)
        else part.cast(kind, safe=False)
        for part in parts
    )
    return pa.chunked_array(
        [each.combine_chunks() if isinstance(each, pa.ChunkedArray) else each for each in same], kind
    )
