"""The draft for a record system: the query that joins its tables, and the layout of that query's result."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from ivfml.data.layouts import suggestion
from ivfml.data.layouts.header_roles import has_whole_cycles, surely_named
from ivfml.data.layouts.layout import Layout
from ivfml.data.layouts.mapper import Mapper
from ivfml.data.layouts.suggestion import UNSURE, Guess
from ivfml.data.quality import Handling, Problem
from ivfml.data.read.cells import Cells
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.spelling import code_key, header_key, label
from ivfml.data.schema import COLUMNS, EMBRYO_LIST
from ivfml.data.settings import DEFAULT_CHECKS
from ivfml.errors import ExportRefusedError
from ivfml.sources import files, sql
from ivfml.sources.database import Database
from ivfml.sources.drafted_embryos import add_embryos
from ivfml.sources.drafted_query import DraftedQuery
from ivfml.sources.drafted_results import add_results, tests_in
from ivfml.sources.guessing import Table, kinds_named, table_of_cycles
from ivfml.sources.typed import typed

_HEAD = (
    "# A draft. Check every line; those marked UNSURE in the layout do nothing until you remove their `#`.",
    "# Try it with `ivfml check --layout`, and give it to `ivfml source --layout`.",
    "version: 1",
)
_IF_NO_TRANSFER = {"live_births": "0", "heartbeats": "0", "pregnancy": "none"}
_MANY_TABLES = 20


def as_sheet(name: str, table: pa.Table) -> Sheet:
    return Sheet(name, table.column_names, [Cells.typed(each) for each in table.columns], np.arange(len(table)) + 1)


def database_tables(database: Database) -> Iterator[tuple[str, Sheet, pa.Schema]]:
    """Of many tables, only those whose name or headers say something of treatment."""
    names = database.names()
    for name in names:
        headers = database.headers(sql.quoted(name))
        if headers and (
            len(names) <= _MANY_TABLES or kinds_named(name) or sum(map(bool, map(surely_named, headers))) > 2
        ):
            table = database.select(f"SELECT * FROM {sql.quoted(name)}")
            yield name, as_sheet(name, table), table.schema


def draft(found: Iterable[tuple[str, Sheet, pa.Schema | None]], *, always: bool) -> str | None:
    """A layout with a `query`. The schemas are a database's own. Unless `always`, None if nothing needs joining."""
    sheets = [each for each in found if len(each[1].rows)]
    if not always and len({frozenset(map(header_key, sheet.headers)) for _, sheet, _ in sheets}) < 2:
        return None
    orders = {Mapper(sheet, Layout()).date_order for _, sheet, _ in sheets} - {None}
    order, problems = orders.pop() if len(orders) == 1 else None, list[Problem]()
    tables = []
    for name, sheet, schema in sheets:
        data = typed(sheet, Layout(dates=order), problems)
        tables.append(Table(name, sheet, data, schema or data.schema))
    if not (cycles := table_of_cycles(tables)):
        if always:
            raise ExportRefusedError(
                "No table looks like one of cycles, with an id and a date for each. Write the query by hand."
            )
        return None
    query = DraftedQuery(
        cycles, [each for each in tables if each is not cycles and each.sheet.headers != cycles.sheet.headers]
    )
    add_embryos(query)
    query.add_retrieval()
    query.add_details([each for each in tables if tests_in(each)])
    add_results(query)
    query.add_age()
    # A layout reads tables of transferred embryos and of hCG results by itself.
    needs_query = query.selected.keys() & {EMBRYO_LIST} or query.joins.keys() - {
        "put_back",
        "r",
        "nearest_hcg14",
        "nearest_hcg21",
    }
    if not always and not needs_query and has_whole_cycles(cycles.roles("cycles").keys()):
        return None
    memory = files.InMemory({each.name: each.data for each in tables}, DEFAULT_CHECKS.limits)
    result = as_sheet("the result", memory.select(query.text()))
    lines = [*_HEAD, *([f"dates: {order}"] if order else _date_doubt(problems)), "columns:", *_columns(query, result)]
    return "\n".join([*lines, "query: |", textwrap.indent(query.text(), "  ")])


def _date_doubt(problems: list[Problem]) -> list[str]:
    fatal = [each for each in problems if each.action is Handling.REFUSE and "dates:" in each.remedy]
    return [f"{UNSURE}: {fatal[0].what}. Ask the clinic.", "# dates: day_first"] if fatal else []


def _columns(query: DraftedQuery, result: Sheet) -> list[str]:
    mapper, guesses = Mapper(result, Layout()), {}
    for role, selected in query.selected.items():
        guess = guesses[role] = suggestion.examine(mapper, role, role, selected.unit, known_name=True)
        guess.doubts += filter(None, [selected.doubt])
        if role == "amh" and not selected.unit and "unit" not in guess.mapping:
            guess.doubts.append("the source names no unit, and the values look like ng/mL")
    if "embryos_transferred" in guesses:
        _fill_outcomes(guesses, result)
    return suggestion.column_lines(guesses)


def _fill_outcomes(guesses: Mapping[str, Guess], result: Sheet) -> None:
    """A record system has no outcome where there was no transfer, and often counts no babies after a negative test."""
    failed = []
    if pregnancy := guesses.get("pregnancy"):
        codes = {code_key(code): meaning for code, meaning in pregnancy.mapping.get("codes", {}).items()}
        texts = sorted(filter(None, result.find("pregnancy")[0].texts()))
        meanings = {text: codes.get(code_key(text)) or label(text, COLUMNS["pregnancy"]) for text in texts}
        failed = [text for text, meaning in meanings.items() if meaning in ("none", "biochemical", "ectopic")]
    for name, value in _IF_NO_TRANSFER.items():
        if guess := guesses.get(name):
            parts = [guess.mapping, {"value": value, "when": {"column": "embryos_transferred", "in": "0"}}]
            if failed and name != "pregnancy":
                parts.append({"value": value, "when": {"column": "pregnancy", "in": failed}})
            guess.mapping = {"first": parts}
