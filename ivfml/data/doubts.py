"""Finds readable values that may not mean what they seem to. Each doubt affects only models that use the value."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ivfml.arrays import Floats, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.layouts.draft import Draft
from ivfml.data.layouts.header_roles import surely_named
from ivfml.data.linkage import HISTORY, LAST_YIELD, cycle_order
from ivfml.data.notices import Code, Finding, Notice, Severity
from ivfml.data.read.spelling import header_key, tidy
from ivfml.data.read.units import USUAL_MEDIANS, units_of

# Unlike NA or a dash, which programs write for a blank, a person wrote these.
_UNKNOWN = ("unknown", "?")
# A blank in these has a meaning of its own, which "unknown" must not be given.
_BLANK_MEANS = {
    "hcg14_day": "day 14",
    "hcg21_day": "day 21",
    **dict.fromkeys(("donor_eggs", "frozen_eggs", "carrier", "pgt"), "no"),
    **dict.fromkeys(HISTORY, "none"),
}
_FROM_EARLIER_ROWS = (*HISTORY, *LAST_YIELD)
_COUNTED_FROM = ("live_births", "embryos_transferred", "cycle_type", "cycle_date")
# How many different values make a median suspicious, and how many make it sure.
_SUSPICIOUS, _SURE = 3, 10
# Roughly a patient's median, and the SD of its log. AMH's is at 36, and its log falls by so much each year.
_USUAL = {
    "amh": (2.0, 0.95),
    "gonadotropin_iu": (2200, 0.6),
    "endometrium_mm": (9.5, 0.3),
    "infertility_years": (3, 0.8),
}
_AMH_FALL = 0.08


class Doubt(NamedTuple):
    notice: Notice
    rows: Mask
    affects: tuple[str, ...]


def unknowns(draft: Draft) -> Iterator[Doubt]:
    for name, meaning in _BLANK_MEANS.items():
        if name in draft.values and not draft.values[name].known.all():
            rows = _written(draft, name, lambda text: tidy(text) in _UNKNOWN)
            if name in HISTORY:
                # Where another count shows earlier cycles, a blank stays unknown.
                rows &= ~np.any([draft[each] > 0 for each in HISTORY], axis=0) & (draft["previous_cycles"] != 0)
            remedy = f"Look it up in her record. Leave it blank only if it is {meaning}."
            yield Doubt(Notice.of_field(Code.UNKNOWN, (name,), "has to be known", remedy), rows, (name,))


def other_units(draft: Draft) -> Iterator[Doubt]:
    """Columns whose numbers without a unit look, taken together, as if they were in another."""
    for name, (low, high, other) in USUAL_MEDIANS.items():
        if name not in draft.values or len(draft) < _SUSPICIOUS:
            continue
        mapping = draft.layout.columns[name].weight if name == "bmi" else draft.layout.columns[name]
        if not mapping or mapping.unit:
            continue
        values, unit = draft[name], draft.schema[name].unit
        if not (values > (high or np.inf)).any() and not (values < (low or 0)).any():
            continue
        bare = (values > 0) & ~_written(draft, name, lambda text: text.rstrip()[-1:].isalpha())
        distinct = len(np.unique(values[bare]))
        if distinct >= _SUSPICIOUS and not (low or 0) <= np.median(values[bare]) <= (high or np.inf):
            fault = f"the table's values are implausible in {unit}, and look like {other}"
            remedy = f"Write the unit after each number, or in the header, such as '{name} ({other})'."
            remedy = "State the weight's `unit` in the layout file." if name == "bmi" else remedy
            severity = Severity.REFUSAL if distinct >= _SURE else Severity.CAUTION
            yield Doubt(Notice.of_field(Code.DOUBTFUL_UNIT, (name,), fault, remedy, severity), bare, (name,))


def likelier_in_another_unit(draft: Draft, *, unrelated: bool) -> Iterator[Doubt]:
    """Single numbers without a unit. A table of many is judged as a whole, by `other_units`."""
    for name, (_, _, other) in USUAL_MEDIANS.items():
        if name not in _USUAL or name not in draft.values or draft.layout.columns[name].unit:
            continue
        unit = draft.schema[name].unit
        rows = far_likelier(name, draft[name], draft[name] / units_of(unit)[other], draft["age"])
        if rows.any() and (unrelated or len(np.unique(draft[name][draft.values[name].known])) < _SURE):
            rows &= ~_written(draft, name, lambda text: text.rstrip()[-1:].isalpha())
            fault, remedy = f"is far likelier in {other} than in {unit}", "Write the unit after the number."
            yield Doubt(Notice.of_field(Code.DOUBTFUL_UNIT, (name,), fault, remedy, Severity.CAUTION), rows, (name,))


def far_likelier(name: str, read: Floats, otherwise: Floats, age: Floats) -> Mask:
    """Whether another reading of a number is over ten times as common. Both readings are in the native unit."""
    median, spread = _USUAL.get(name, (np.nan, np.nan))
    centre = np.log(median) - (name == "amh") * _AMH_FALL * (np.clip(np.nan_to_num(age, nan=36), 28, 46) - 36)
    with np.errstate(divide="ignore", invalid="ignore"):
        unusual, usual = (((np.log(each) - centre) / spread) ** 2 / 2 for each in (read, otherwise))
        return np.asarray(unusual - usual > np.log(10))


def unread_headers(draft: Draft) -> Iterator[Doubt]:
    """Headers that were not read but seem to be about a column.

    `amh_level` may be, and is a caution. `prior_cycles` surely is, and is a refusal.
    """
    for header in draft.unused_headers:
        key, meant = header_key(header), surely_named(header)
        for name, column in draft.schema.items():
            # A layout that leaves a column out has chosen not to read it.
            sure = name == meant and name in draft.layout.columns
            if not (sure or key.startswith(header_key(name)) or name in re.findall("[a-z0-9]+", tidy(header))):
                continue
            if name not in draft.values:
                text = f"{name} was not read: the header '{header[:64]}' is not its name"
                severity = Severity.REFUSAL if sure else Severity.CAUTION
                notice = Notice(
                    Code.UNREAD_HEADER, text, (name,), severity, "Correct the header, or remove its column."
                )
                only_history = name in HISTORY and draft.values.keys().isdisjoint(HISTORY)
                yield Doubt(notice, np.ones(len(draft), bool), HISTORY if only_history else (name,))
            elif column.unit and key.removeprefix(header_key(name)) in ("unit", "units"):
                remedy = "Write the unit after each number, and remove that column."
                notice = Notice.of_field(Code.DOUBTFUL_UNIT, (name,), "a column of units is not read", remedy)
                yield Doubt(notice, draft.values[name].known, (name,))


def last_yields(cycles: Cycles) -> Iterator[Doubt]:
    """A last retrieval for a patient who seems to have had none, as when 0 is typed for "does not apply"."""
    for name in LAST_YIELD:
        counts, given = cycles[name], ~cycles.blank(name)
        if given.any() and (doubtful := given & ~np.any([cycles[each] > 0 for each in HISTORY], axis=0)).any():
            patient = cycles.numbered("patient_id")
            alone = (patient < 0) | (np.bincount(patient + 1)[patient + 1] == 1)
            fault = "is given, but no earlier cycle is"
            remedy = "Leave it blank if this is her first retrieval. Otherwise give her earlier cycles."
            notice = Notice.of_field(Code.UNCLEAR_HISTORY, (name,), fault, remedy)
            yield Doubt(notice, doubtful & alone & (cycles["previous_oocytes"] == 0), LAST_YIELD)
            yield Doubt(notice, (counts > 0) & (cycles["previous_cycles"] == 0), _FROM_EARLIER_ROWS)


def histories(cycles: Cycles, faults: list[Finding]) -> Iterator[Doubt]:
    """Rows whose patient's earlier cycles cannot be counted from her other rows."""
    if len(cycles) < 2 or cycles.blank("patient_id").all():
        return
    patient = cycles.numbered("patient_id")
    when, unsure = cycle_order(cycles)
    fault, remedy = "is needed to put her cycles in order", "Date each of her rows."
    yield Doubt(Notice.of_field(Code.UNCLEAR_HISTORY, ("cycle_date",), fault, remedy), unsure, _FROM_EARLIER_ROWS)

    def after(some: Mask) -> Mask:
        first, rows = np.full(len(when), np.inf), some & (patient >= 0)
        np.fmin.at(first, patient[rows], when[rows])
        return np.asarray((when > first[patient]) & (patient >= 0))

    if broken := [rows for notice, rows in faults if notice.columns[0] in _COUNTED_FROM]:
        notice = Notice(Code.UNCLEAR_HISTORY, "One of her earlier rows has an error", next_step="Correct that row.")
        yield Doubt(notice, after(np.any(broken, axis=0)), _FROM_EARLIER_ROWS)
    for name in ("previous_cycles", "previous_retrievals"):
        if (none := cycles[name] == 0).any():
            fault, remedy = "is 0, but she has an earlier retrieval in the table", "Correct it, or leave it blank."
            notice = Notice.of_field(Code.UNCLEAR_HISTORY, (name,), fault, remedy)
            yield Doubt(notice, none & after(cycles.equals("cycle_type", "fresh")), _FROM_EARLIER_ROWS)


def _written(draft: Draft, name: str, test: Callable[[str], bool]) -> Mask:
    """The rows in which the text that a column was read from passes a test."""
    parts = []
    for sheet in draft.sheets:
        passes = np.zeros(len(sheet.rows), bool)
        for cells in (cells for header in draft.headers(name) for cells in sheet.find(header) if not cells.numeric):
            passes |= np.array([*map(test, cells.texts())], bool)[cells.distinct[1]]
        parts.append(passes)
    return np.concatenate(parts)
