"""Drafts a layout file from an unknown export. Uncertain lines are written as comments, so they have no effect."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ivfml.data.layouts.column_mapping import ColumnMapping
from ivfml.data.layouts.editions import edition_of, fit
from ivfml.data.layouts.header_roles import ROLES, Match, match_headers, spellings, vocabulary
from ivfml.data.layouts.layout import BUILT_IN, Layout, load_layout
from ivfml.data.layouts.mapper import Mapper
from ivfml.data.read.cell_faults import explain_fault
from ivfml.data.read.cells import Fault
from ivfml.data.read.files import read_sheets
from ivfml.data.read.sheet import Sheet
from ivfml.data.read.source import Sources
from ivfml.data.read.spelling import MISSING, Wanted, accepted, code_key, flag, header_key, label
from ivfml.data.read.units import UNITS
from ivfml.data.schema import COLUMNS, Column, Kind
from ivfml.data.settings import DEFAULT_CHECKS
from ivfml.errors import ExportRefusedError

UNSURE = "# UNSURE"
# For columns that come in several units: the unit to expect if the median is at least so high.
_UNIT_BY_MEDIAN = {
    "amh": ((6, "pmol/L"), (0, "ng/mL")),
    "gonadotropin_iu": ((150, "IU"), (0, "ampoules")),
    "infertility_years": ((12, "months"), (0, "years")),
    "endometrium_mm": ((3, "mm"), (0, "cm")),
    "height": ((100, "cm"), (3, "in"), (0, "m")),
    "weight": ((110, "lb"), (0, "kg")),
}
_TYPE_IF_FROZEN = (("frozen", "yes"), ("fresh", "no"))
_BAND = re.compile(r"(\d+) ?(?:-|to) ?(\d+)")
_GRADE_PARTS = ({"exp", "expansion"}, {"icm", "inner"}, {"te", "troph", "trophectoderm"})
_TO_FILL = "FILL_IN"
MAX_CODES = 20
RARE = 5  # A rarer value may be a note about one patient, and is not copied into the draft.
_MAX_MISFITS = 0.05


@dataclass
class Guess:
    """A mapping for one column, and the reasons to doubt it."""

    mapping: dict[str, Any]
    doubts: list[str] = field(default_factory=list)

    def written(self) -> str:
        return json.dumps(self.mapping["from"] if list(self.mapping) == ["from"] else self.mapping, ensure_ascii=False)

    def lines(self, key: str) -> list[str]:
        if not self.doubts:
            return [f"  {key}: {self.written()}"]
        return [f"  {UNSURE}: {'; '.join(self.doubts)}.", f"  # {key}: {self.written()}"]


def read_unknown(sources: Sources) -> list[Sheet]:
    """The tables of files whose layout is not known."""
    wanted = Wanted([*spellings(), *(header for name in BUILT_IN for header in load_layout(name).headers())])
    return [sheet for sheet in read_sheets(sources, wanted, DEFAULT_CHECKS.limits) if len(sheet.rows)]


def suggest_layout(sources: Sources) -> str:
    return flat_layout(read_unknown(sources))


def flat_layout(sheets: list[Sheet]) -> str:
    built_in = {name: load_layout(name) for name in BUILT_IN if name != "native"}
    lines = ["# A draft. Check every line; those marked UNSURE do nothing until you remove their `#`.", "version: 1"]
    for name, layout in built_in.items():
        if any(fit(edition_of(layout, sheet), sheet) > 0.7 for sheet in sheets):
            return "\n".join([*lines, f"based_on: {name}  # The headers are those of: {layout.title}.", ""])
    tables = [(sheet, match_headers(sheet)) for sheet in sheets]
    if not any(roles for _, roles in tables):
        raise ExportRefusedError("No header was recognised. Check that the file has a row of headers, and rows below.")
    sheet, roles = max(tables, key=lambda table: len(table[1].keys() & COLUMNS.keys()))
    guesses = {role: examine(Mapper(sheet, Layout()), role, *found) for role, found in roles.items()}
    if "embryo1_grade" not in guesses and (grade := _grade_in_parts(sheet)):
        guesses["embryo1_grade"] = grade
    if sheet.tab:
        lines.append(f"sheet: {json.dumps(sheet.tab, ensure_ascii=False)}")
    long_tables = _long_tables([table for table in tables if table[0].headers != sheet.headers])
    if "year" in guesses and "cycle_date" not in guesses:
        lines += [f"{UNSURE}: cycles have only a year, so every outcome must be closed.", "# outcomes_complete: true"]
    lines += [*_date_order(guesses.values()), "columns:", *column_lines(guesses), *long_tables]
    used = {header for role, (header, _, _) in roles.items() if role not in ("grade", "hcg", "date")}
    used |= {part["from"] for guess in guesses.values() for part in guess.mapping.get("join", ())}
    if unused := [header for header in sheet.headers if header and header not in used]:
        lines += ["# These are not read. Map any that is a native column, or declare it under extra_columns:"]
        lines += [f"#   {json.dumps(header, ensure_ascii=False)}" for header in unused]
    return "\n".join([*lines, ""])


def examine(mapper: Mapper, role: str, header: str, unit: str | None, known_name: bool) -> Guess:
    """Try the header's values in the role."""
    column, guess = ROLES[role], Guess({"from": header}, [] if known_name else ["the header is only a likely match"])

    def read() -> Any:
        return mapper.values(ColumnMapping.model_validate(guess.mapping), column)

    if unit in UNITS.get(column.unit, ()):
        guess.mapping |= {} if unit == column.unit else {"unit": unit}
    elif role in _UNIT_BY_MEDIAN and (numbers := read()).known.any():
        median = max(np.nanmedian(numbers.data), 0)
        unit = next(unit for least, unit in _UNIT_BY_MEDIAN[role] if median >= least)
        if unit != column.unit or (role == "amh" and header != role):
            guess.mapping["unit"] = unit
            guess.doubts.append(f"the header names no unit, and the values look like {unit}")
    words = column.kind in (Kind.FLAG, Kind.CATEGORY)
    if words and (codes := _codes(mapper.sheet, header, column)):
        guess.mapping["codes"] = codes
        to_fill = f", and replace each {_TO_FILL} with {accepted(column)}" if _TO_FILL in codes.values() else ""
        guess.doubts.append(f"check the codes{to_fill}")
    if column.kind in (Kind.NUMBER, Kind.COUNT):
        guess.mapping |= _bands_and_caps(mapper.sheet, header)
    values = read()
    if (faults := values.every_fault[values.every_fault > 0]).size and not (words and "codes" in guess.mapping):
        fault = Fault(int(np.bincount(faults).argmax()))
        if fault is Fault.TURNED_INTO_DATE or len(faults) > _MAX_MISFITS * values.filled.sum():
            guess.doubts.append(f"in {len(faults):,} rows: {explain_fault(fault, column)[0]}")
    if column.low is not None and column.high is not None:
        outside = ((values.data < column.low) | (values.data > column.high)).sum()
        if outside > _MAX_MISFITS * values.known.sum():
            guess.doubts.append(f"{outside:,} values lie outside {column.low:g} to {column.high:g}")
    if role == "live_births" and values.known.sum() > 100 and np.nanmax(values.data) == 1:
        guess.doubts.append("it is never above 1, so it may say whether there was a birth and not count babies")
    return guess


def _common(sheet: Sheet, header: str) -> dict[str, str]:
    """A column's values that are not rare or blank, as written, by their keys."""
    cells = sheet.find(header.rstrip("*"))[0]
    texts, counts = cells.texts(), np.bincount(cells.distinct[1])
    common = {code_key(text): text.strip() for text, count in zip(texts, counts, strict=True) if count >= RARE}
    return {key: text for key, text in sorted(common.items()) if key not in MISSING}


def _grade_in_parts(sheet: Sheet) -> Guess | None:
    """A Gardner grade in three columns. Where its letters are coded, the lowest code is taken for A."""
    words = {header: set(re.findall("[a-z]+", header.casefold())) for header in sheet.headers}
    headers = [next((header for header in words if words[header] & names), "") for names in _GRADE_PARTS]
    if not all(headers):
        return None
    expansion, *letters = parts = [dict[str, Any]({"from": header}) for header in headers]
    if "0" in _common(sheet, headers[0]):
        expansion["codes"] = {str(code): str(code + 1) for code in range(6)}
    if coded := [int(key) for header in headers[1:] for key in _common(sheet, header) if key.isdecimal()]:
        for part in letters:
            part["codes"] = {str(code): each for code, each in enumerate(("A", "B", "C", "blank"), min(*coded, 1))}
    doubts = ["check the codes against the laboratory's key"] if any("codes" in part for part in parts) else []
    return Guess({"join": parts}, doubts)


def _bands_and_caps(sheet: Sheet, header: str) -> dict[str, Any]:
    """The `bands` for values such as 35-37, and the `codes` for a count that is capped, such as >5."""
    common = _common(sheet, header)
    bands = {text: [int(ends[1]), int(ends[2])] for key, text in common.items() if (ends := _BAND.fullmatch(key))}
    if not all(low <= high for low, high in bands.values()):
        bands = {}
    caps = {
        text: str(int(cap[2]) + (not cap[1] or cap[2] in common))
        for key, text in common.items()
        if (cap := re.fullmatch(r">(=?) ?(\d+)", key))
    }
    return {key: found for key, found in (("bands", bands), ("codes", caps)) if found}


def _codes(sheet: Sheet, header: str, column: Column) -> dict[str, str]:
    """The column's codes that are not native, each with its likely meaning or a word that no layout accepts."""
    common = _common(sheet, header)
    meanings = {header_key(word): code for code in column.codes for word in vocabulary()["codes"].get(code, ())}
    if len(common) > MAX_CODES:
        return {}
    if column.kind is Kind.FLAG:
        said = vocabulary()["donor"] if column.name.startswith("donor_") else {}
        unknown = any(flag(text) is None for text in common)
        return {text: said.get(key, _TO_FILL) for key, text in common.items()} if unknown else {}
    return {text: meanings.get(header_key(text), _TO_FILL) for text in common.values() if label(text, column) is None}


def _date_order(guesses: Iterable[Guess]) -> list[str]:
    ambiguous = explain_fault(Fault.AMBIGUOUS_DATE, COLUMNS["cycle_date"])[0]
    if any(ambiguous in doubt for guess in guesses for doubt in guess.doubts):
        return [f"{UNSURE}: {ambiguous}. Ask the clinic.", "# dates: day_first"]
    return []


def column_lines(guesses: dict[str, Guess]) -> list[str]:
    if "born" in guesses and "age" not in guesses:
        guesses["age"] = Guess({"born": guesses["born"].mapping["from"]}, guesses["born"].doubts)
    if "year" in guesses and "cycle_date" not in guesses:
        doubts = [*guesses["year"].doubts, "it needs outcomes_complete, above"]
        guesses["cycle_date"] = Guess({"year": guesses["year"].mapping["from"]}, doubts)
    if "frozen" in guesses and ("cycle_type" not in guesses or guesses["cycle_type"].doubts):
        header = guesses["frozen"].mapping["from"]
        types = [{"value": kind, "when": {"column": header, "in": said}} for kind, said in _TYPE_IF_FROZEN]
        guesses["cycle_type"] = Guess({"first": types}, guesses["frozen"].doubts)
    if {"height", "weight"} <= guesses.keys() and "bmi" not in guesses:
        height, weight = guesses["height"], guesses["weight"]
        guesses["bmi"] = Guess({"height": height.mapping, "weight": weight.mapping}, height.doubts + weight.doubts)
    lines = []
    for name, column in COLUMNS.items():
        if name in guesses:
            lines += guesses[name].lines(name)
        elif column.required:
            lines += Guess({"from": "?"}, ["this column is required, and no header looks like it"]).lines(name)
    return lines if any(not line.lstrip().startswith("#") for line in lines) else [*lines, "  {}"]


def _long_tables(tables: list[tuple[Sheet, dict[str, Match]]]) -> list[str]:
    sections = {}
    for sheet, roles in tables:
        key = next((key for key in ("cycle_id", "patient_id") if key in roles), "")
        for name, keys in (("embryos", {"grade": "grade"}), ("hcg", {"date": "date", "value": "hcg"})):
            if key and set(keys.values()) <= roles.keys() and (name, key) != ("embryos", "patient_id"):
                headers = {own: roles[role][0] for own, role in ({key: key} | keys).items()}
                doubt = "were all of them transferred?" if name == "embryos" else "are all of its rows hCG in IU/L?"
                sections[name] = [
                    f"{UNSURE}: {json.dumps(sheet.name, ensure_ascii=False)} looks like a table of {name}; {doubt}",
                    f"# {name}: {json.dumps(headers, ensure_ascii=False)}",
                ]
    return [line for lines in sections.values() for line in lines]
