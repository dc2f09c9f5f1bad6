"""Drafts the query that joins a record system's tables. It is written in what DuckDB, SQLite and PostgreSQL share."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from ivfml.data.layouts.header_roles import ROLES, Match
from ivfml.data.layouts.mapper import DAYS_A_YEAR
from ivfml.data.schema import COLUMNS, GRADES
from ivfml.sources.guessing import Link, Table, links
from ivfml.sources.sql import literal, quoted, tokens

DAY_SECONDS = 86_400
_PASSED_ON = {*COLUMNS, "frozen", "height", "weight", "born"} - {"patient_id", "cycle_id", "source_cycle_id"}
_LASTING = ("born", "diagnosis", "bmi", "height", "weight")
"""What a table of patients may give. Its other values are today's, and so may tell how a past cycle ended."""


class Selected(NamedTuple):
    sql: str
    unit: str | None = None
    """The unit that its header or its rows name."""
    doubt: str = ""


class Field(NamedTuple):
    """A table's column under an alias."""

    alias: str
    table: Table
    header: str

    def __str__(self) -> str:
        return f"{self.alias}.{quoted(self.header)}"

    @property
    def is_text(self) -> bool:
        kind = self.table.stored.field(self.header).type
        return not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_date(kind))

    @property
    def text(self) -> str:
        return str(self) if self.is_text else f"CAST({self} AS TEXT)"

    @property
    def filled(self) -> str:
        """With NULL for an empty text, as a database may hold."""
        return f"NULLIF(CAST({self} AS TEXT), '')"

    @property
    def date(self) -> str:
        return f"date({self.filled if self.is_text else self})"

    def among(self, values: Iterable[str]) -> str:
        return f"{self} IN ({', '.join(map(literal, values))})"


def equal(own: Field, link: Link, key: Field, own_sql: str = "", key_sql: str = "") -> str:
    """The condition of a join. Either side may come through another name."""
    sides = [own_sql or str(own), key_sql or str(key)]
    if link.respelt or own.is_text != key.is_text:
        sides = [f"CAST({each} AS TEXT)" for each in sides]
    return " = ".join(f"LTRIM(UPPER({each}), '0')" if link.respelt else each for each in sides)


def seconds(later: str, earlier: str) -> str:
    return f"(date_part('epoch', {later}) - date_part('epoch', {earlier}))"


def said(text: object) -> str:
    """A name or value for a comment, on one line."""
    return json.dumps(text, ensure_ascii=False)


class DraftedQuery:
    """Each step adds to `steps`, `joins` and `selected`, and takes the tables that it has used out of `spare`."""

    def __init__(self, cycles: Table, others: Sequence[Table]) -> None:
        self.spare, self.doubts = list(others), list[str]()
        self.steps: dict[str, str] = {}
        self.joins: dict[str, str] = {}
        self.selected: dict[str, Selected] = {}
        self.fields: dict[str, Field] = {}
        self.cycle = Field("c", cycles, cycles.key("cycles") or "")
        self.patient: Field | None = None
        self.transfer: Field | None = None
        """Its key. `transferred` is its column that points to the cycle."""
        self.transferred: Field | None = None
        self.selected["cycle_id"] = Selected(str(self.cycle))
        self._take("c", cycles, "cycles")
        self._patients()
        self._transfers()

    def _take(self, alias: str, table: Table, kind: str | None, *, lasting_only: bool = False) -> None:
        roles = table.roles(kind)
        if kind != "embryos" and GRADES[0] not in roles and table.graded:
            roles[GRADES[0]] = Match(table.graded, None, sure=False)
        for role, match in roles.items():
            better = role not in self.selected or (match.sure and self.selected[role].doubt)
            if role in _PASSED_ON and better and not (lasting_only and role == "age"):
                doubt = "" if match.sure else f"{said(match.header)} of {said(table.name)} is only a likely match"
                if lasting_only and role not in _LASTING:
                    doubt = f"{said(table.name)} holds today's value, which may be later than a cycle"
                self.fields[role] = field = Field(alias, table, match.header)
                self.selected[role] = Selected(str(field), match.unit, doubt)

    def _join(self, alias: str, table: Table, link: Link, key: Field) -> Field:
        own = Field(alias, table, link.header)
        self.joins[alias] = f"LEFT JOIN {quoted(table.name)} {alias} ON {equal(own, link, key)}"
        self.use(table, link, key)
        return own

    def use(self, table: Table, link: Link, key: Field) -> None:
        self.spare = [each for each in self.spare if each is not table]
        if not link.sure:
            self.doubts.append(f"does {said(link.header)} of {said(table.name)} point to {said(key.table.name)}?")

    def _patients(self) -> None:
        cycles = self.cycle.table
        for table in sorted(self.spare, key=lambda each: each.named != "patients"):
            likely = table.named == "patients" or "born" in table.roles(None)
            if likely and (key := table.key("patients")):
                found = [each for each in links(cycles, table, key, "patients") if each.header != self.cycle.header]
                if found:
                    self.patient = Field("c", cycles, found[0].header)
                    self._join("p", table, found[0]._replace(header=key), self.patient)
                    self._take("p", table, "patients", lasting_only=True)
                    break
        else:
            match = cycles.roles("cycles").get("patient_id")
            self.patient = match and Field("c", cycles, match.header)
        if self.patient:
            self.selected["patient_id"] = Selected(str(self.patient))

    def pointing(self, table: Table, key: Field | None, kind: str) -> list[Link]:
        return links(table, key.table, key.header, kind) if key else []

    def _transfers(self) -> None:
        for table in sorted(self.spare, key=lambda each: each.named != "transfers"):
            roles = table.roles(None)
            shown = any(role in roles and roles[role].sure for role in ("transfer_date", "embryos_transferred"))
            found = self.pointing(table, self.cycle, "cycles")
            if found and (table.named == "transfers" or (shown and table.named != "embryos")):
                link = max(found, key=lambda each: table.is_unique(each.header))
                self.transferred = self._join("t", table, link, self.cycle)
                key = table.key("transfers")
                self.transfer = Field("t", table, key) if key and key != link.header else None
                self._take("t", table, "transfers")
                if not table.is_unique(link.header):
                    self.doubts.append(
                        f"{said(table.name)} has several rows for a cycle. Each later transfer needs a row of its "
                        "own, as a frozen cycle with an id of its own, or the pull will stop."
                    )
                if (count := self.fields.get("embryos_transferred")) and count.alias == "t":
                    counted = f"CASE WHEN {self.transferred} IS NULL THEN '0' ELSE {count} END"
                    self.selected["embryos_transferred"] = self.selected["embryos_transferred"]._replace(sql=counted)
                return

    def add_retrieval(self) -> None:
        """A frozen cycle's link to its retrieval, where the table of cycles has one itself."""
        cycles = self.cycle.table
        found = [
            each
            for each in links(cycles, cycles, self.cycle.header, "cycles")
            if not self.patient or each.header != self.patient.header
        ]
        if found and "r" not in self.joins:
            own, retrieval = Field("c", cycles, found[0].header), self.cycle._replace(alias="r")
            self.joins["r"] = f"LEFT JOIN {quoted(cycles.name)} r ON {equal(own, found[0], retrieval)}"
            self.selected["source_cycle_id"] = Selected(f"NULLIF({retrieval}, {self.cycle})")
        elif "r" not in self.joins and (match := cycles.roles("cycles").get("source_cycle_id")) and match.sure:
            self.selected["source_cycle_id"] = Selected(str(Field("c", cycles, match.header)))

    def add_details(self, results: Sequence[Table]) -> None:
        """Tables with at most one row for a transfer, a cycle or a patient, such as that of outcomes."""
        owners = ((self.transfer, "transfers"), (self.cycle, "cycles"), (self.patient, "patients"))
        for table in [each for each in self.spare if each not in results]:
            kind = "outcomes" if table.named == "outcomes" or "live_births" in table.roles("outcomes") else None
            found = [(key, owner, link) for key, owner in owners for link in self.pointing(table, key, owner)]
            found = sorted(
                (each for each in found if table.is_unique(each[2].header)), key=lambda each: not each[2].sure
            )
            if found and table.roles(kind).keys() & _PASSED_ON - self.selected.keys():
                key, owner, link = found[0]
                assert key
                alias = "o" if kind and "o" not in self.joins else f"x{len(self.joins)}"
                self._join(alias, table, link, key)
                self._take(alias, table, kind, lasting_only=owner == "patients")

    def add_age(self) -> None:
        """Here and not in the layout, so that no date of birth is stored."""
        born, start = self.selected.pop("born", None), self.fields.get("cycle_date")
        if born and start and ("age" not in self.selected or self.selected["age"].doubt):
            lived = seconds(start.date, self.fields["born"].date)
            self.selected["age"] = Selected(
                f"ROUND({lived} / {DAYS_A_YEAR * DAY_SECONDS / 10:.0f}) / 10.0", doubt=born.doubt
            )

    def text(self) -> str:
        lines = [f"-- UNSURE: {doubt}" for doubt in dict.fromkeys(self.doubts)]
        lines += [f"-- Not used: {said([each.name for each in self.spare])}"] if self.spare else []
        if self.steps:
            lines.append("WITH " + ",\n".join(f"{name} AS (\n{indented(step)}\n)" for name, step in self.steps.items()))
        columns = [f"{self.selected[name].sql} AS {name}" for name in ROLES if name in self.selected]
        # The retrieval's row may serve only to date the results.
        of_retrieval = any(each.word == "r" for each in tokens(" ".join(columns)))
        joins = [join for alias, join in self.joins.items() if alias != "r" or of_retrieval]
        return "\n".join([*lines, select(columns, f"{quoted(self.cycle.table.name)} c", *joins), ""])


def select(columns: Sequence[str], source: str, *clauses: str) -> str:
    return "\n".join(["SELECT", indented(",\n".join(columns)), f"FROM {source}", *clauses])


def case(cases: Sequence[tuple[str, str]], otherwise: str) -> str:
    whens = "".join(f"\n  WHEN {condition} THEN {literal(value)}" for condition, value in cases)
    return f"CASE{whens}\n  ELSE {literal(otherwise)} END" if cases else literal(otherwise)


def indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")
