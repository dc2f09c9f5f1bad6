"""Builds one draft from an export's tables: decides what each table holds, and maps each column."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from ivfml.arrays import Mask
from ivfml.data.layouts.column_mapping import ColumnMapping
from ivfml.data.layouts.draft import ROW_IN, Draft, Places, origin
from ivfml.data.layouts.editions import combined, edition_of, in_bands
from ivfml.data.layouts.grade_days import move_days
from ivfml.data.layouts.header_roles import has_whole_cycles, match_headers
from ivfml.data.layouts.layout import Layout
from ivfml.data.layouts.long_tables import add_embryos, add_hcg
from ivfml.data.layouts.mapper import AbsentHeaderError, Mapper
from ivfml.data.quality import Handling, Problem
from ivfml.data.read.cells import Fault, Values
from ivfml.data.read.files import read_sheets
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import Sources
from ivfml.data.read.spelling import Wanted, header_key, tidy
from ivfml.data.schema import COLUMNS, MAX_EMBRYOS, Column, Kind
from ivfml.data.settings import Limits
from ivfml.data.threads import each_of
from ivfml.errors import ExportRefusedError
from ivfml.settings_errors import nearest

# With fewer required headers the first row may be no header at all but a patient's, and must not be repeated.
_SURELY_A_HEADER = 3


def with_extras(layout: Layout, extras: Iterable[Column]) -> tuple[Layout, dict[str, Column]]:
    """The layout and schema with a clinic's extra columns. One with no mapping is read from its own name."""
    schema = layout.schema_with(extras)
    unmapped = [name for name in schema if name not in COLUMNS and name not in layout.columns]
    if unmapped:
        mappings = {name: ColumnMapping.model_validate(name) for name in unmapped}
        layout = layout.model_copy(update={"columns": layout.columns | mappings})
    return layout, schema


def read_draft(
    sources: Sources, layout: Layout, extras: Iterable[Column], limits: Limits, *, new_patients: bool = False
) -> Draft:
    """Read files through a layout. For `new_patients` no column is required, and the files keep their order."""
    layout, schema = with_extras(layout, extras)
    sources = list(sources) if new_patients else sorted(sources, key=lambda source: source[0])
    sheets = read_sheets(sources, every_header(layout), limits, layout.encoding, keep_empty_rows=new_patients)
    cycles, embryos, hcg, skipped = sort_tables(sheets, layout, new_patients)
    draft = assemble(cycles, layout, schema, new_patients=new_patients)
    if any(each.action is Handling.REFUSE for each in draft.problems):
        refuse_unjoined([*cycles, *skipped])
    draft.problems.extend(
        Problem(
            rule="table_skipped",
            action=Handling.WARN,
            what=f"{sheet.name} was not read, because it lacks the layout's headers",
            remedy="If it holds cycles, give it the same headers as the others.",
        )
        for sheet in skipped
    )
    for table, found, add, name in (
        (layout.embryos, embryos, add_embryos, "embryos"),
        (layout.hcg, hcg, add_hcg, "hcg"),
    ):
        if found:
            add(draft, found)
            move_days(draft)
        elif table and not new_patients and (layout.absent_headers == "refuse" or _counts_embryos(layout, name)):
            raise ExportRefusedError(
                f"No table has the headers of the layout's `{name}` section ({', '.join(table.headers())}). "
                "Add that file, or remove the section."
            )
    return draft


def every_header(layout: Layout) -> Wanted:
    """Of the table of cycles, and of any of embryos or hCG results."""
    long_headers = [header for table in (layout.embryos, layout.hcg) if table for header in table.headers()]
    return Wanted([*layout.headers(), *long_headers])


def refuse_unjoined(sheets: list[Sheet]) -> None:
    """Tables that share few headers, and of which none has whole cycles, are a record system's."""
    tables = {frozenset(map(header_key, sheet.headers)): sheet for sheet in sheets if len(sheet.headers) > 1}
    if any(2 * len(one & other) < max(len(one), len(other)) for one, other in combinations(tables, 2)):
        roles = [match_headers(sheet).keys() for sheet in tables.values()]
        if sum(map(bool, roles)) > 1 and not any(map(has_whole_cycles, roles)):
            raise ExportRefusedError(
                f"{', '.join(sheet.name for sheet in tables.values())} are separate tables, which need joining into "
                "one row for each cycle. `ivfml check --suggest` on them drafts the query that does so, for "
                "`ivfml source`."
            )


def _counts_embryos(layout: Layout, table: str = "embryos") -> bool:
    """Whether the number transferred is the number of a cycle's rows in this table."""
    return table == "embryos" and layout.embryos is not None and "embryos_transferred" not in layout.columns


def _required(layout: Layout) -> Wanted:
    columns = (each for edition in layout.in_each_edition() for each in edition.columns.items())
    mappings = (mapping for name, mapping in columns if name in COLUMNS and COLUMNS[name].required)
    return Wanted(header for mapping in mappings for header in mapping.headers())


def sort_tables(
    sheets: list[Sheet], layout: Layout, new_patients: bool = False
) -> tuple[list[Sheet], list[Sheet], list[Sheet], list[Sheet]]:
    """The tables of cycles, of embryos and of hCG results, and those that are none of these."""
    wanted = layout.wanted
    required = _required(layout)

    def fit(sheet: Sheet) -> int:
        return required.count(sheet.headers)

    if not any(sheet.headers for sheet in sheets):
        names = ", ".join(dict.fromkeys(sheet.file for sheet in sheets)) or "The export"
        raise ExportRefusedError(f"{names} is empty. Export it again.")
    best = max(sheets, key=lambda sheet: (fit(sheet), wanted.count(sheet.headers)))
    embryos, hcg = (
        [sheet for sheet in sheets if table and fit(sheet) < fit(best) and all(map(sheet.has, table.headers()))]
        for table in (layout.embryos, layout.hcg)
    )
    others = [sheet for sheet in sheets if not any(sheet is long for long in (*embryos, *hcg))]
    cycles = []
    for file in dict.fromkeys(sheet.file for sheet in others):
        tables = [sheet for sheet in others if sheet.file == file]
        if tables[0].tab and new_patients and not layout.sheet:
            # Patients need few of the required columns, but every model asks for an age.
            age = Wanted(layout.columns["age"].headers() if "age" in layout.columns else ())
            cycles += [sheet for sheet in tables if sheet is best or age.count(sheet.headers)]
        elif tables[0].tab:
            cycles += _tabs(tables, layout, [sheet for sheet in tables if sheet is best or fit(sheet) > fit(best) / 2])
        else:
            # An archive may hold notes, which are skipped. A file that the user named is always read.
            cycles += [sheet for sheet in tables if sheet is best or "/" not in file or wanted.count(sheet.headers) > 1]
    skipped = [sheet for sheet in others if len(sheet.rows) and not any(sheet is read for read in cycles)]
    return cycles, embryos, hcg, [sheet for sheet in skipped if not (sheet.tab and layout.sheet)]


def _tabs(tabs: list[Sheet], layout: Layout, likely: list[Sheet]) -> list[Sheet]:
    names = [sheet.tab for sheet in tabs]
    for name in layout.sheet:
        if likely and tidy(name) not in map(tidy, names):
            raise ExportRefusedError(
                f"{tabs[0].file} has no sheet '{name}'.{nearest(name, names)} Its sheets are {', '.join(names)}."
            )
    if layout.sheet and (named := [sheet for sheet in tabs if tidy(sheet.tab) in map(tidy, layout.sheet)]):
        return named
    if len(filled := [sheet for sheet in likely if len(sheet.rows)]) > 1:
        listed = ", ".join(sheet.tab for sheet in filled)
        raise ExportRefusedError(
            f"{tabs[0].file} has several sheets that look like cycles. "
            f"Name those to read in a layout file, such as `sheet: [{listed}]`."
        )
    return filled or likely[:1]


def assemble(sheets: list[Sheet], layout: Layout, schema: Mapping[str, Column], *, new_patients: bool) -> Draft:
    wanted = layout.wanted
    unused = [
        header
        for sheet in sheets
        if new_patients or _required(layout).count(sheet.headers) >= _SURELY_A_HEADER
        for header in sheet.headers
        if header and header not in wanted and not header.startswith(ROW_IN)
    ]
    _limit_embryos(unused)
    mappers = [Mapper(sheet.only(wanted), edition_of(layout, sheet)) for sheet in sheets]
    if layout.editions:
        layout = combined([mapper.layout for mapper in mappers])
    absent: list[dict[str, str]] = [{} for _ in sheets]
    names = [
        name
        for name, column in schema.items()
        if name in layout.columns and (column.read_for_patients or not new_patients)
    ]

    def read(name: str) -> list[Values | AbsentHeaderError]:
        return [_values(mapper, schema[name], layout.columns[name]) for mapper in mappers]

    columns = dict(zip(names, each_of(names, read, rows=sum(mapper.rows for mapper in mappers)), strict=True))
    values = {}
    for name, parts in columns.items():
        for part, lacks in zip(parts, absent, strict=True):
            if isinstance(part, AbsentHeaderError):
                lacks[name] = part.args[0]
        if any(isinstance(part, Values) for part in parts):
            values[name] = Values.joined(
                [
                    part if isinstance(part, Values) else Values.blank(schema[name], mapper.rows)
                    for part, mapper in zip(parts, mappers, strict=True)
                ]
            )
    draft = Draft(
        layout,
        schema,
        values,
        Places.of(sheets),
        np.concatenate([sheet.ragged_rows for sheet in sheets]),
        _filtered(mappers, absent),
        unused_headers=list(dict.fromkeys(unused)),
        sheets=[mapper.sheet for mapper in mappers] if new_patients else (),
    )
    for name, column in schema.items():
        if column.kind is Kind.COUNT and name in values and not draft.bands(name):
            values[name] = _whole(values[name])
    move_days(draft)
    if not new_patients:
        for sheet, lacks in zip(sheets, absent, strict=True):
            draft.problems.extend(_absences(sheet, lacks, draft, [name for name in sheet.headers if name in unused]))
    return draft


def _values(mapper: Mapper, column: Column, common: ColumnMapping) -> Values | AbsentHeaderError:
    """One table's values by its own edition, in the bands of the mapping that all tables have in `common`."""
    if (own := mapper.layout.columns.get(column.name)) is None:
        return Values.blank(column, mapper.rows)
    try:
        values = mapper.values(own, column)
    except AbsentHeaderError as error:
        return error.with_traceback(None)
    return values if own is common or own.every_band() else in_bands(values, common.every_band())


def _limit_embryos(unused: Iterable[str]) -> None:
    for header in unused:
        if (graded := re.fullmatch(r"embryo(\d{1,9})grade", header_key(header))) and int(graded[1]) > MAX_EMBRYOS:
            raise ExportRefusedError(
                f"'{header}': the limit is {MAX_EMBRYOS} embryos in a transfer. Remove the column."
            )


def _whole(values: Values) -> Values:
    broken = np.floor(values.data) < values.data
    if not np.count_nonzero(broken):
        return values
    faults = np.where(broken, np.int8(Fault.NOT_WHOLE), values.every_fault)
    return replace(values.where(~broken), faults=faults)


def _filtered(mappers: list[Mapper], absent: list[dict[str, str]]) -> dict[str, Mask]:
    filtered: dict[str, Mask] = {}
    for rows in mappers[0].layout.leave_out:
        parts = []
        for mapper, lacks in zip(mappers, absent, strict=True):
            try:
                parts.append(mapper.holds(rows.when))
            except AbsentHeaderError as error:
                parts.append(np.zeros(mapper.rows, bool))
                lacks[f"leave_out ({rows.reason})"] = error.args[0]
        filtered[rows.reason] = np.concatenate(parts) | filtered.get(rows.reason, False)
    return filtered


def _absences(sheet: Sheet, lacks: Mapping[str, str], draft: Draft, spare: list[str]) -> Iterable[Problem]:
    layout = draft.layout
    counted = ["embryos_transferred"] if _counts_embryos(layout) else []
    for name, column in draft.schema.items():
        if column.required and name not in layout.columns and name not in counted:
            what = "the layout does not say where this required column comes from"
            yield Problem(rule="header", action=Handling.REFUSE, column=name, what=what, remedy="Add it to `columns`.")
    for name, header in lacks.items():
        hint = nearest(header, spare, cutoff=0.75)
        needed = layout.absent_headers == "refuse" or (name in COLUMNS and COLUMNS[name].required)
        # A native export has only some of the columns, and that needs no warning unless one looks misspelt.
        if needed or hint or name != header or name in draft.values or name not in COLUMNS:
            yield Problem(
                rule="header",
                action=Handling.REFUSE if needed else Handling.WARN,
                column=name,
                what=f"{origin(sheet)[0]} has no header '{header}'",
                remedy=f"{hint.strip()} Correct the header, or map it in a layout file.".strip(),
            )
