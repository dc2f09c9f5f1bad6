"""The part of a drafted query that counts and grades each transfer's embryos, and lists each retrieval's."""

import pyarrow as pa
import pyarrow.compute as pc

from ivfml.data.layouts.header_roles import vocabulary
from ivfml.data.schema import EMBRYO_LIST, GRADES, MAX_EMBRYOS
from ivfml.sources.drafted_query import (
    DraftedQuery,
    Field,
    Selected,
    case,
    equal,
    indented,
    said,
    select,
)
from ivfml.sources.guessing import Coded, Link, Table, frozen_values
from ivfml.sources.sql import literal, quoted


def add_embryos(query: DraftedQuery) -> None:
    for table in sorted(query.spare, key=lambda each: each.named != "embryos"):
        fates = table.coded(vocabulary()["fates"])
        to_cycles = query.pointing(table, query.cycle, "cycles")
        to_transfers = [each for each in query.pointing(table, query.transfer, "transfers") if each not in to_cycles]
        found = [*to_cycles, *to_transfers]
        if found and (table.graded or fates or (table.named == "embryos" and not table.is_unique(found[0].header))):
            _from_embryos(query, table, to_cycles, to_transfers, fates)
            return


def _from_embryos(
    query: DraftedQuery,
    table: Table,
    to_cycles: list[Link],
    to_transfers: list[Link],
    fates: Coded | None,
) -> None:
    def field(header: str) -> Field:
        return Field("e", table, header)

    roles = table.roles("embryos")
    grade = table.graded or (roles["grade"].header if "grade" in roles else None)
    day = roles["embryo_day"].header if "embryo_day" in roles else None
    # Every embryo has its retrieval, and only some a transfer.
    made = to_cycles[0] if to_cycles and (to_transfers or to_cycles[1:] or fates) else None
    put, key = (to_transfers[0], query.transfer) if to_transfers else (to_cycles[-1], query.cycle)
    assert key
    query.use(table, put, key)
    chosen = f"{field(put.header).filled} IS NOT NULL"
    if fates and "transferred" in fates[1] and (put is made or not to_transfers):
        chosen += f" AND {field(fates[0]).among(fates[1]['transferred'])}"
    if put is made or not (made or to_transfers):
        query.doubts.append(
            f"{said(table.name)} names one cycle for each embryo. Is that the cycle in which it was transferred"
            f"{'' if fates else ', and were all of them transferred'}?"
        )
    own_key = table.key("embryos")
    order = f"LENGTH(CAST({field(own_key)} AS TEXT)), {field(own_key)}" if own_key else str(field(grade or put.header))
    inner = {"owner": str(field(put.header))}
    outer = ["COUNT(*) AS number"]
    if day:
        inner["culture"], outer = str(field(day)), [*outer, "MAX(culture) AS culture"]
        query.selected.setdefault("embryo_day", Selected("put_back.culture"))
    if made and made is not put:
        inner["retrieval"], outer = str(field(made.header)), [*outer, "MIN(retrieval) AS retrieval"]
        source = equal(field(made.header), made, query.cycle, "put_back.retrieval")
        own = f"r.{quoted(query.cycle.header)}" if made.respelt else "put_back.retrieval"
        query.selected["source_cycle_id"] = Selected(f"CASE WHEN NOT {source} THEN {own} END")
    if grade:
        inner["grade"] = str(field(grade))
        rows = (
            table.data.filter(
                pc.is_in(table.data[fates[0]].cast(pa.string()), pa.array(fates[1].get("transferred", [""])))
            )
            if fates
            else table.data
        )
        counts = rows[put.header].combine_chunks().drop_null().value_counts()
        most = pc.max(counts.field(1)).as_py() or 1
        for place, name in enumerate(GRADES[: min(max(most, 4), MAX_EMBRYOS)], 1):
            outer.append(f"MAX(CASE WHEN place = {place} THEN grade END) AS grade{place}")
            query.selected[name] = Selected(f"put_back.grade{place}")
    inner["place"] = f"ROW_NUMBER() OVER (PARTITION BY {field(put.header)} ORDER BY {order})"
    ranked = select([f"{each} AS {name}" for name, each in inner.items()], f"{quoted(table.name)} e", f"WHERE {chosen}")
    query.steps["put_back"] = select(["owner", *outer], f"(\n{indented(ranked)}\n) ranked", "GROUP BY owner")
    query.joins["put_back"] = f"LEFT JOIN put_back ON {equal(field(put.header), put, key, 'put_back.owner')}"
    if "source_cycle_id" in query.selected and made:
        retrieval = query.cycle._replace(alias="r")
        condition = equal(field(made.header), made, retrieval, "put_back.retrieval")
        query.joins["r"] = f"LEFT JOIN {quoted(query.cycle.table.name)} r ON {condition}"
    if "embryos_transferred" not in query.selected or query.selected["embryos_transferred"].doubt:
        # A transfer whose embryos are not listed is left blank, and so reported.
        dated = query.fields.get("transfer_date")
        untried = f"{query.transferred} IS NULL" if query.transferred else dated and f"{dated.filled} IS NULL"
        none = f"CASE WHEN {untried} THEN 0 END" if untried else "0"
        query.selected["embryos_transferred"] = Selected(f"COALESCE(put_back.number, {none})")
    if made:
        _made(query, table, made, put if put is not made else None, key, fates, grade, day)


def _made(
    query: DraftedQuery,
    table: Table,
    made: Link,
    put: Link | None,
    key: Field,
    fates: Coded | None,
    grade: str | None,
    day: str | None,
) -> None:
    """Each retrieval's list of embryos, and the counts that follow from it."""

    def field(header: str) -> Field:
        return Field("e", table, header)

    source, cases = f"{quoted(table.name)} e", []
    by_fate = {fate: field(fates[0]).among(values) for fate, values in fates[1].items()} if fates else {}
    if put:
        used, through = field(put.header), ""
        if key is not query.cycle and query.transferred:
            source += f"\nLEFT JOIN {quoted(key.table.name)} t ON {equal(used, put, key)}"
            used, through = query.transferred, str(query.transferred)
        fresh = equal(used, made, field(made.header), through)
        was_put = by_fate.pop("transferred", f"{field(put.header).filled} IS NOT NULL")
        cases += [(f"{was_put} AND {fresh}", "transferred"), (was_put, "thawed")]
    cases += [(condition, fate) for fate, condition in by_fate.items()]
    if fates:
        known = {value for values in fates[1].values() for value in values}
        if others := [value for value in table.common(fates[0]) if value not in known]:
            query.doubts.append(f"these fates of an embryo are not known, and are written as unknown: {said(others)}.")
    parts = [f"COALESCE('D' || {field(day).filled} || ' ', '')"] if day else []
    parts += [f"COALESCE({field(grade).text} || ' ', '')"] if grade else []
    inner, outer = [f"{field(made.header)} AS owner"], ["string_agg(described || fate, '; ') AS list"]
    query.selected[EMBRYO_LIST] = Selected("made.list")
    if tests := table.coded(vocabulary()["embryo_tests"]):
        results = {result: field(tests[0]).among(values) for result, values in tests[1].items()}
        parts.append(case([(condition, f"{result} ") for result, condition in results.items()], ""))
        inner.append(f"{case([(condition, result) for result, condition in results.items()], '')} AS test")
        outer += [
            "SUM(CASE WHEN test <> '' THEN 1 END) AS tested",
            "COUNT(CASE WHEN test = 'euploid' THEN 1 END) AS euploid",
        ]
        query.selected.setdefault("embryos_tested", Selected("made.tested"))
        query.selected.setdefault("embryos_euploid", Selected("CASE WHEN made.tested > 0 THEN made.euploid END"))
    inner += [
        f"{(chr(10) + '  || ').join(parts) or literal('')} AS described",
        f"{case(cases, 'unknown')} AS fate",
    ]
    kinds = query.fields.get("cycle_type")
    fresh_types = (
        [value for value, kind in frozen_values(kinds.table, kinds.header) if kind == "fresh"] if kinds else []
    )
    if put and "stored" in by_fate and kinds and fresh_types and "embryos_frozen" not in query.selected:
        outer.append("COUNT(CASE WHEN fate IN ('stored', 'thawed') THEN 1 END) AS frozen")
        query.selected["embryos_frozen"] = Selected(
            f"CASE WHEN {kinds.among(fresh_types)} THEN COALESCE(made.frozen, 0) END"
        )
        query.doubts.append("an embryo counts as frozen if it is stored or was thawed. Are any discarded from storage?")
    query.steps["made"] = select(["owner", *outer], f"(\n{indented(select(inner, source))}\n) listed", "GROUP BY owner")
    query.joins["made"] = f"LEFT JOIN made ON {equal(field(made.header), made, query.cycle, 'made.owner')}"
