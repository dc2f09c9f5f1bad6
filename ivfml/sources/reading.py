"""Runs a clinic's query, on files or in its database."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from sqlalchemy import URL

from ivfml.data.deliveries import DELETED
from ivfml.data.layouts.assembly import every_header, with_extras
from ivfml.data.layouts.layout import Layout
from ivfml.data.quality import Problem
from ivfml.data.read.files import read_sheets
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import Source
from ivfml.data.read.spelling import Wanted
from ivfml.data.schema import Column
from ivfml.data.settings import Limits
from ivfml.sources import files, folder, result, sql
from ivfml.sources.database import connected
from ivfml.sources.result import Result
from ivfml.sources.stops import Stop, StoppedError
from ivfml.sources.typed import is_id


def stored_headers(layout: Layout, extras: Sequence[Column]) -> Wanted:
    """Only what the layout reads is stored, so a name or a phone number is not, even if the query gives it."""
    return every_header(with_extras(layout, [*extras, DELETED])[0])


def from_database(url: URL, query: str, layout: Layout, wanted: Wanted, limits: Limits, as_of: date | None) -> Result:
    with connected(url, layout.dates, limits) as database:
        return result.of_query(database, sql.one_select(query), layout, wanted, as_of, {})


def from_sheets(
    sheets: Iterable[tuple[str, Sheet]], query: str, layout: Layout, wanted: Wanted, limits: Limits, as_of: date | None
) -> Result:
    query, problems = sql.one_select(query), list[Problem]()
    tables = files.tables_for(query, sheets, layout, problems)
    memory = files.InMemory({name: each.table for name, each in tables.items()}, limits)
    found = result.of_query(memory, query, layout, wanted, as_of, tables)
    found.warnings += [each.message() for each in problems]
    return found


def sheets_in(sources: Sequence[Source], query: str, layout: Layout, limits: Limits) -> Iterator[tuple[str, Sheet]]:
    return files.named(read_sheets(sources, Wanted(sql.names(query), is_id), limits, layout.encoding))


def needed(dropped: Sequence[folder.Dropped], query: str) -> list[folder.Dropped]:
    """The files that hold, or may hold, a table which the query names."""
    names = sql.names(query)
    own = [each for each in dropped if files.stem(each.path.name).casefold() in names]
    return own + [each for each in dropped if each.suffix in folder.PACKED and each not in own]


def sheets_of(
    dropped: Sequence[folder.Dropped], query: str, layout: Layout, limits: Limits
) -> Iterator[tuple[str, Sheet]]:
    """One file at a time, so that they need not all fit in memory as text."""
    if not dropped:
        raise StoppedError(Stop.CHANGED, "No file in the folder is named as a table in the query.")
    for each in dropped:
        yield from files.named(each.sheets(Wanted(sql.names(query), is_id), limits, layout.encoding, dropped))
