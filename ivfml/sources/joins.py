"""Catches a join that multiplies or drops cycles, by comparing a query's result with the table of cycles."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivfml.arrays import Integers, Mask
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
    found: list[tuple[sql.Use, str, bool]] = []
    origins, uses = sql.origins(query, header), list(sql.uses(query))
    written = "".join(each.written for each in sql.tokens(query)).casefold().replace('"', "")
    for use in {each.table: each for each in uses}.values():
        for key in (each for each in tables.headers(use.table) if each.casefold() in map(str.casefold, origins)):
            aliases = [each.alias.casefold().strip('"') for each in uses if each.table == use.table]
            # Every table may have an `id`, so that counts only in the table from which it is taken.
            own = any(f"{alias}.{key}as{header}".casefold() in written for alias in aliases)
            if own or len(uses) == 1 or header_key(key) not in vocabulary()["keys"]:
                found.append((use, key, own))
    if not found:
        return None
    use, key = _keyed(tables, [each[:2] for each in sorted(found, key=lambda each: not each[2])])
    # A WHERE that needs no other table chooses cycles on purpose.
    chosen = []
    for each in (each for each in uses if each.table == use.table and each.where):
        with suppress(StoppedError):
            chosen.append(tables.select(f"SELECT {sql.quoted(key)} FROM {each.table} {each.alias} {each.where}")[0])
    chosen = chosen or [tables.select(f"SELECT {sql.quoted(key)} FROM {use.table}")[0]]
    return Cycles(use, key, pa.concat_arrays([as_ids(each) for each in chosen]).drop_null())


def _keyed(tables: sql.Tables, candidates: list[tuple[sql.Use, str]]) -> tuple[sql.Use, str]:
    """The largest of the tables in which the column tells rows apart. The likeliest is given first."""
    best, most = candidates[0], 0
    for use, key in candidates if candidates[1:] else ():
        if (rows := tables.select(f"SELECT COUNT(*) FROM {use.table}")[0][0].as_py()) > most:
            different = tables.select(f"SELECT COUNT(DISTINCT {sql.quoted(key)}) FROM {use.table}")[0][0].as_py()
            best, most = ((use, key), rows) if different > 0.95 * rows else (best, most)
    return best


def as_ids(column: Array) -> Array:
    return pc.utf8_trim_whitespace(Cells.typed(column).raw.cast(TEXT))


def mismatches(query: str, result: pa.Table, ids: Values, cycles: Cycles | None) -> list[Mismatch]:
    cycle = numbered(ids.data)
    rows = np.bincount(cycle + 1)
    repeated, different = (cycle >= 0) & (rows[cycle + 1] > 1), int(np.count_nonzero(rows[1:]))
    return list(
        filter(
            None,
            (_multiplied(result, ids, cycle, repeated, cycles), cycles and _dropped(query, ids, different, cycles)),
        )
    )


def _multiplied(
    result: pa.Table, ids: Values, cycle: Integers, repeated: Mask, cycles: Cycles | None
) -> Mismatch | None:
    """The cycles that have several rows in the result, unless the table of cycles repeats them itself."""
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


def _dropped(query: str, ids: Values, different: int, cycles: Cycles) -> Mismatch | None:
    """The cycles that the query asks for and its result lacks. They are counted, since it may spell the ids anew."""
    if different >= len(cycles.ids) or (count := len(asked := cycles.ids.unique()) - different) <= 0:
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
