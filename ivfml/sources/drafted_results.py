"""The part of a drafted query that picks blood results: the latest before a cycle, and hCG by its day."""

import pyarrow as pa

from ivfml.data.layouts.header_roles import ROLES
from ivfml.data.layouts.long_tables import HCG_DAYS
from ivfml.data.read.units import find_unit
from ivfml.sources.drafted_query import (
    DAY_SECONDS,
    DraftedQuery,
    Field,
    Selected,
    equal,
    indented,
    said,
    seconds,
    select,
)
from ivfml.sources.guessing import Table
from ivfml.sources.sql import literal, quoted

_MEASURES = ("amh", "fsh", "afc")


def tests_in(table: Table) -> dict[str, tuple[str, Selected]]:
    """For each test in a table of dated results: the condition for its rows, and its value."""
    roles = table.roles("results")
    if not table.dates or table.named == "outcomes":
        return {}
    if not table.assays:
        wide = {
            role: Field("l", table, roles[role].header)
            for role in (*_MEASURES, "hcg")
            if role in roles and roles[role].sure
        }
        if wide.keys() == {"hcg"} and "hcg" not in wide["hcg"].header.lower():
            return {}
        found = {}
        for role, value in wide.items():
            units = [
                each
                for each in table.data.column_names
                if each.lower().startswith(role) and table.values(each) and each != value.header
            ]
            unit = Field("l", table, units[0]) if units else None
            found[role] = f"CAST({value} AS TEXT) <> ''", _with_unit(role, value, unit, roles[role].unit)
        return found
    header, tests = table.assays
    by_values = (
        each
        for each in table.data.column_names
        if any(find_unit(value, unit) for value in table.values(each) for unit in ("ng/mL", "IU/L"))
    )
    stated = roles["unit"].header if "unit" in roles else next(by_values, None)
    numbers = (each.name for each in table.data.schema if pa.types.is_floating(each.type))
    if not (values := roles["value"].header if "value" in roles else next(numbers, None)):
        return {}
    value, unit = Field("l", table, values), Field("l", table, stated) if stated else None
    return {
        test: (
            f"{Field('l', table, header).among(names)} AND CAST({value} AS TEXT) <> ''",
            _with_unit(test, value, unit, None),
        )
        for test, names in tests.items()
    }


def _with_unit(test: str, value: Field, unit: Field | None, named: str | None) -> Selected:
    """Our reader converts a number that is followed by its unit."""
    if not (unit and (native := ROLES[test].unit)):
        return Selected(f"CAST({value} AS TEXT)", named)
    return Selected(f"CAST({value} AS TEXT) || COALESCE(' ' || NULLIF({unit.filled}, {literal(native)}), '')", native)


def add_results(query: DraftedQuery) -> None:
    if not (start := query.fields.get("cycle_date")):
        return
    began = f"COALESCE({start._replace(alias='r').date}, {start.date})" if "r" in query.joins else start.date
    transfer = query.fields.get("transfer_date")
    dated = {
        "cycle": query.cycle,
        "patient": query.patient,
        "began": began,
        "transferred": transfer and transfer.date,
    }
    through = [query.joins[alias] for alias in ("t", "put_back", "r") if alias in query.joins]
    through += [query.joins[transfer.alias]] if transfer and transfer.alias not in ("c", "t") else []
    for table in list(query.spare):
        owners = (("patient", query.patient, "patients"), ("cycle", query.cycle, "cycles"))
        found = [(name, key, link) for name, key, kind in owners for link in query.pointing(table, key, kind)]
        if not (found and (tests := tests_in(table))):
            continue
        name, key, link = min(found, key=lambda each: not each[2].sure)
        assert key
        query.use(table, link, key)
        query.steps.setdefault(
            "dated",
            "-- A frozen transfer is given the results from before its retrieval.\n" * ("r" in query.joins)
            + select(
                [f"{each} AS {name}" for name, each in dated.items() if each],
                f"{quoted(query.cycle.table.name)} c",
                *through,
            ),
        )
        roles = table.roles("results")
        day = Field("l", table, roles["date"].header if "date" in roles else table.dates[0])
        if len(table.dates) > 1:
            query.doubts.append(f"is {said(day.header)} of {said(table.name)} the day on which the blood was taken?")
        hers = equal(Field("l", table, link.header), link, key, key_sql=f"d.{name}")
        source = f"dated d JOIN {quoted(table.name)} l ON {hers}"
        # A value that the cycle's own row has is kept.
        wanted = {name for name in (*_MEASURES, *HCG_DAYS) if name not in query.selected or query.selected[name].doubt}
        _latest(query, {test: each for test, each in tests.items() if test in wanted}, source, day)
        for column in HCG_DAYS if "hcg" in tests and transfer else ():
            if column in wanted:
                _hcg(query, column, *tests["hcg"], source, day)


def _latest(query: DraftedQuery, tests: dict[str, tuple[str, Selected]], source: str, day: Field) -> None:
    if not tests:
        return
    step, columns = f"latest_{'_'.join(tests)}", ["d.cycle"]
    for test, (rows, value) in tests.items():
        dated = f"CAST({day.date} AS TEXT) || {value.sql}"
        columns.append(f"SUBSTR(MAX(CASE WHEN {rows}\n  THEN {dated} END), 11) AS {test}")
        query.selected[test] = value._replace(sql=f"{step}.{test}")
    any_test = " OR ".join(f"({rows})" for rows, _ in tests.values())
    how = "-- The latest result by the day the cycle began. Each follows its date, so the greatest is the latest.\n"
    query.steps[step] = how + select(
        columns, source, f"WHERE {day.date} <= d.began\n  AND ({any_test})", "GROUP BY d.cycle"
    )
    query.joins[step] = f"LEFT JOIN {step} ON {step}.cycle = {query.cycle}"


def _hcg(query: DraftedQuery, name: str, rows: str, value: Selected, source: str, day: Field) -> None:
    """The result nearest to its day after the transfer."""
    (target, first, last), step = HCG_DAYS[name], f"nearest_{name}"
    days = f"{seconds(day.date, 'd.transferred')} / {DAY_SECONDS}"
    results = select(["d.cycle", f"{value.sql} AS reading", f"{days} AS days"], source, f"WHERE {rows}")
    place = f"ROW_NUMBER() OVER (PARTITION BY cycle ORDER BY ABS(days - {target}), days, reading) AS place"
    within = f"WHERE days BETWEEN {first} AND {last}"
    query.steps[step] = select(["cycle", "reading", "days", place], f"(\n{indented(results)}\n) results", within)
    query.joins[step] = f"LEFT JOIN {step} ON {step}.cycle = {query.cycle} AND {step}.place = 1"
    query.selected[name] = value._replace(sql=f"{step}.reading")
    query.selected[f"{name}_day"] = Selected(f"NULLIF({step}.days, {target})")
