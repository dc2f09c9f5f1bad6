"""Catches a join that multiplies or drops cycles, by comparing a query's result with the table of cycles."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivfml.data.checks.history_rules import numbered
from ivfml.data.intake import is_many
from ivfml.data.layouts.header_roles import vocabulary
from ivfml.data.read.cells import TEXT, Array, Cells, Values, as_mask
from ivfml.data.read.spelling import header_key
from ivfml.sources import sql
from ivfml.sources.stops import StoppedError


class Cycles(NamedTuple):
    """The source's own table of cycles."""

    use: sql.Use
    key: str
    ids: Array
    """Of the cycles that the query asks for, as text."""


class Mismatch(NamedTuple):
    ids: Array
    what: str
    remedy: str
    many: bool
    """Too many for a few slips in the records, so the query is at fault."""


def table_of_cycles(tables: sql.Tables, query: str, header: str) -> Cycles | None:
    """Of the tables that have the column which the query gives as the cycle's id, the one that it is the key of."""
    found: list[tuple[tuple[bool, int], sql.Use, str]] = []
    origins, uses = sql.origins(query, header), list(sql.uses(query))
    written = "".join(each.written for each in sql.tokens(query)).casefold().replace('"', "")
    for use in {each.table: each for each in uses}.values():
        for key in (each for each in tables.headers(use.table) if each.casefold() in map(str.casefold, origins)):
            aliases = [each.alias.casefold().strip('"') for each in uses if each.table == use.table]
            # Every table may have an `id`, so that counts only in the table from which it is taken.
            own = any(f"{alias}.{key}as{header}".casefold() in written for alias in aliases)
            if own or len(uses) == 1 or header_key(key) not in vocabulary()["keys"]:
                counted = tables.select(
                    f"SELECT COUNT({sql.quoted(key)}), COUNT(DISTINCT {sql.quoted(key)}) FROM {use.table}"
                )
                rows, different = (column[0].as_py() for column in counted.columns)
                found.append(((different > 0.95 * rows, different), use, key))
    if not found:
        return None
    _, use, key = max(found, key=lambda each: each[0])
    # A WHERE that needs no other table chooses cycles on purpose.
    chosen = []
    for each in (each for each in uses if each.table == use.table and each.where):
        with suppress(StoppedError):
            chosen.append(tables.select(f"SELECT {sql.quoted(key)} FROM {each.table} {each.alias} {each.where}")[0])
    chosen = chosen or [tables.select(f"SELECT {sql.quoted(key)} FROM {use.table}")[0]]
    return Cycles(use, key, pa.concat_arrays([as_ids(each) for each in chosen]).drop_null())


def as_ids(column: Array) -> Array:
    cells = Cells.typed(column)
    return pc.utf8_trim_whitespace(cells.raw.cast(TEXT))


def multiplied(result: pa.Table, ids: Values, cycles: Cycles | None) -> Mismatch | None:
    """The cycles that have several rows in the result, unless the table of cycles repeats them itself."""
    cycle = numbered(ids.data)
    repeated = (cycle >= 0) & (np.bincount(cycle + 1)[cycle + 1] > 1)
    if cycles and repeated.any():
        counts = cycles.ids.value_counts()
        repeated &= ~as_mask(pc.is_in(ids.data, counts.field(0).filter(pc.greater(counts.field(1), 1))))
    if not repeated.any():
        return None
    rows, which = result.filter(repeated).slice(0, 20_000).to_pandas(), ids.data.filter(repeated).unique()
    differing = rows.groupby(cycle[repeated][: len(rows)]).nunique(dropna=False).max() > 1
    how = f"which differ in {', '.join(differing.index[differing])}" if differing.any() else "which are alike"
    what = f"A join multiplies cycles: {len(which):,} cycle(s) have {repeated.sum():,} rows, {how}"
    remedy = "A joined table has several rows for them. Choose one of those, or gather them with GROUP BY."
    return Mismatch(which, what, remedy, is_many(len(which), cycle.max() + 1))


def dropped(query: str, ids: Values, cycles: Cycles | None) -> Mismatch | None:
    """The cycles that the query asks for and its result lacks."""
    if cycles is None:
        return None
    asked = cycles.ids.unique()
    # By number first, since a query may well spell the ids anew.
    if (count := len(asked) - len(ids.data.drop_null().unique())) <= 0:
        return None
    lacking = asked.filter(pc.invert(pc.is_in(asked, ids.data)))
    uses = [each for each in sql.uses(query) if each.table != cycles.use.table]
    suspects = dict.fromkeys(each.name for each in uses if each.inner)
    hint = f" Look at the inner join of {' and '.join(suspects)}." if suspects else ""
    what = f"A join drops cycles: the result lacks {count:,} of the {len(asked):,} in {cycles.use.name}"
    remedy = (
        f"Start from {cycles.use.name} and use LEFT JOIN, with conditions on other tables in its ON.{hint} "
        f"To leave cycles out on purpose, use a WHERE that names only columns of {cycles.use.name}."
    )
    return Mismatch(lacking if len(lacking) < len(asked) else lacking[:0], what, remedy, is_many(count, len(asked)))
