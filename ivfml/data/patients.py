"""New patients to predict for. They are read and judged as an export's cycles are, but no row is dropped."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from ivfml.arrays import Integers, Mask
from ivfml.data.checks.patient_rules import PATIENT_RULES
from ivfml.data.checks.row_rules import ROW_RULES
from ivfml.data.checks.rules import Rule, cell_rules
from ivfml.data.checks.screening import RAGGED
from ivfml.data.cycles import Cycles
from ivfml.data.doubts import (
    Doubt,
    histories,
    last_yields,
    likelier_in_another_unit,
    other_units,
    unknowns,
    unread_headers,
)
from ivfml.data.layouts.assembly import assemble, read_draft, with_extras
from ivfml.data.layouts.column_mapping import ColumnMapping
from ivfml.data.layouts.draft import Draft
from ivfml.data.layouts.layout import Layout, load_layout
from ivfml.data.linkage import RETRIEVAL, link_patients
from ivfml.data.notices import Code, Finding, Notice
from ivfml.data.quality import Handling
from ivfml.data.read.cell_faults import explain_to_clinician
from ivfml.data.read.cells import Array, Cells, Fault
from ivfml.data.read.frames import frame_sheet
from ivfml.data.read.sheet import Sheet, check_width
from ivfml.data.read.source import Sources
from ivfml.data.read.spelling import header_key
from ivfml.data.read.units import find_unit
from ivfml.data.schema import Column
from ivfml.data.settings import DEFAULT_CHECKS, Limits
from ivfml.data.threads import each_of, in_turn
from ivfml.errors import ExportRefusedError

T = TypeVar("T")
WHOLE_ROW = "row"
_PART = 16_384
# A patient's rule replaces an export's of the same id.
_ACROSS_COLUMNS = tuple(
    {rule.id: rule for rule in (*ROW_RULES, *PATIENT_RULES) if rule.action is not Handling.WARN}.values()
)


@dataclass(frozen=True)
class Patients:
    typed: Cycles
    """As `Export.cycles`, a row for each input row. Of the outcomes only `live_births` is read."""
    faults: Sequence[Finding]
    """What is unreadable, impossible or contradictory. No model may give such a row a number."""
    doubts: Sequence[Doubt]
    given: tuple[str, ...]
    warnings: tuple[str, ...]
    """What was not read."""

    @property
    def cycles(self) -> pd.DataFrame:
        return self.typed.frame

    @property
    def ids(self) -> dict[str, Array]:
        """Those that the input gives, to lead each answer."""
        return {name: self.typed[name] for name in ("patient_id", "cycle_id") if name in self.given}

    @cached_property
    def linked(self) -> Cycles:
        """With what each row inherits from its retrieval, and what her earlier rows tell."""
        return self.typed if RETRIEVAL in self.typed else link_patients(self.typed)

    def changed_to(self, cycles: pd.DataFrame) -> "Patients":
        """The same patients, with their faults and doubts, in other circumstances."""
        return replace(self, typed=link_patients(cycles))

    def in_parts(self, work: Callable[["Patients"], T]) -> Iterator[T]:
        """The work on each part of the rows, in order."""
        if len(self.typed) <= _PART:
            return iter([work(self)])
        return in_turn((self.part(slice(at, at + _PART)) for at in range(0, len(self.typed), _PART)), work)

    def part(self, rows: slice | Mask) -> "Patients":
        return replace(
            self,
            typed=self.linked.take(rows),
            faults=[(notice, found[rows]) for notice, found in self.faults],
            doubts=[doubt._replace(rows=doubt.rows[rows]) for doubt in self.doubts],
        )


def draft_of_files(
    sources: Sources, layout: Layout | None, extra_columns: Sequence[Column], limits: Limits = DEFAULT_CHECKS.limits
) -> Draft:
    draft = _read(lambda each: read_draft(sources, each, extra_columns, limits, new_patients=True), layout)
    if refusals := [problem.message() for problem in draft.problems if problem.action is Handling.REFUSE]:
        raise ExportRefusedError(" ".join(refusals))
    if not draft.values:
        raise ExportRefusedError(
            f"{', '.join(draft.places.files)} has none of the layout's headers. "
            "Begin it with a row of headers, such as age, or give its layout."
        )
    return draft


def patients_from(
    rows: pd.DataFrame | Sequence[Mapping[str, object]],
    extra_columns: Sequence[Column] = (),
    layout: Layout | None = None,
    *,
    unrelated: bool = False,
) -> Patients:
    """From values that are text, as in a file or form, or already typed.

    `unrelated` rows come from different callers, so their median says nothing of the unit that each used.
    """
    return judged(draft_of_rows(rows, layout, extra_columns), unrelated=unrelated)


def draft_of_rows(
    rows: pd.DataFrame | Sequence[Mapping[str, object]], layout: Layout | None, extra_columns: Sequence[Column]
) -> Draft:
    if isinstance(rows, pd.DataFrame):
        sheet = frame_sheet(rows, "The table")
    else:
        headers = list(dict.fromkeys(key for row in rows for key in row))
        check_width("The table", len(headers), DEFAULT_CHECKS.limits)
        cells = [Cells.of([row.get(key) for row in rows]) for key in headers]
        sheet = Sheet("The table", headers, cells, np.arange(len(rows)) + 1)
    return _read(lambda each: assemble([sheet], *with_extras(each, extra_columns), new_patients=True), layout)


def _read(read: Callable[[Layout], Draft], layout: Layout | None) -> Draft:
    """Reads through the layout, and once more if a header is a column's name and a unit, as `AMH (pmol/L)` is."""
    draft = read(layout or load_layout())
    found = {
        name: ColumnMapping.model_validate({"from": header, "unit": unit})
        for header in draft.unused_headers
        for name, unit in named_with_unit(header, draft.schema.values())
        if name not in draft.values
    }
    return read(draft.layout.model_copy(update={"columns": draft.layout.columns | found})) if found else draft


def named_with_unit(header: str, columns: Iterable[Column]) -> Iterator[tuple[str, str]]:
    """The column and the unit, if the header is the two together."""
    key = header_key(header)
    for column in columns:
        if key.startswith(name := header_key(column.name)) and (unit := find_unit(key.removeprefix(name), column.unit)):
            yield column.name, unit


def judged(draft: Draft, *, unrelated: bool = False) -> Patients:
    faults = list(_faults(draft))
    cycles = draft.cycles()
    doubts = [*unknowns(draft), *unread_headers(draft), *histories(cycles, faults), *last_yields(cycles)]
    doubts += likelier_in_another_unit(draft, unrelated=unrelated)
    warnings = [f"{problem.what}." for problem in draft.problems if problem.rule == "table_skipped"]
    if draft.unused_headers:
        warnings.append(f"These columns were not read: {', '.join(draft.unused_headers)}.")
    return Patients(
        typed=cycles,
        faults=faults,
        doubts=[doubt for doubt in (*doubts, *(() if unrelated else other_units(draft))) if doubt.rows.any()],
        given=tuple(draft.values),
        warnings=tuple(warnings),
    )


def _faults(draft: Draft) -> Iterator[Finding]:
    """Blanks each value that is out of range, so that it causes no contradiction as well."""
    if draft.ragged.any():
        yield (
            Notice.of_field(Code.INVALID, (WHOLE_ROW,), RAGGED, "Put quotes around a cell with a separator."),
            draft.ragged,
        )
    for why, rows in draft.filtered.items():
        yield Notice.of_field(Code.INVALID, (WHOLE_ROW,), f"left out as {why}", "Remove the row."), rows
    for name, values in draft.values.items():
        for fault in () if values.faults is None else np.unique(values.faults[values.faults > 0]):
            what, remedy = explain_to_clinician(Fault(fault), draft.schema[name])
            yield Notice.of_field(Code.INVALID, (name,), what, remedy), values.faults == fault
    ranges = [rule for name in draft.values for rule in cell_rules(draft.schema[name])[1:]]
    for rule, broken in _broken(ranges, draft):
        draft.blank(rule.columns[0], broken)
        remedy = "Correct the value. If it is in another unit, write the unit after the number."
        yield Notice.of_field(Code.INVALID, rule.columns, rule.what, remedy), np.isin(np.arange(len(draft)), broken)
    for rule, broken in _broken([rule for rule in _ACROSS_COLUMNS if rule.applies(draft)], draft):
        notice = Notice.of_field(Code.CONTRADICTION, rule.columns, rule.what, rule.remedy)
        yield notice, np.isin(np.arange(len(draft)), broken)


def _broken(rules: Sequence[Rule], draft: Draft) -> list[tuple[Rule, Integers]]:
    broken = each_of(rules, lambda rule: rule.broken(rule.measure(draft)), rows=len(draft))
    return [(rule, rows) for rule, rows in zip(rules, broken, strict=True) if len(rows)]
