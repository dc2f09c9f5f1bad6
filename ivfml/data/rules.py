"""A rule is a measure and the bounds it must keep. Great Expectations and the plain judge here run the same ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np

from ivfml.data.cells import Fault, Mask
from ivfml.data.draft import Draft
from ivfml.data.outcome import Floats, Integers
from ivfml.data.quality import Action
from ivfml.data.schema import Column, Kind
from ivfml.data.spelling import accepted

FIRST_IVF = date(1977, 1, 1)
FATAL_FAULTS = (Fault.AMBIGUOUS_DATE, Fault.SWAPPED_DATE, Fault.AMBIGUOUS_NUMBER)
"""These cast doubt on a whole column, so they refuse the export."""


@dataclass(frozen=True)
class Rule:
    id: str
    action: Action
    columns: tuple[str, ...]
    """Those that it blanks, where that is its action. The first is the one that it is reported under."""
    what: str
    remedy: str
    measure: Callable[[Draft], Floats]
    """One number a row, NaN where there is nothing to check."""
    low: float | None = None
    high: float | None = 0
    needs: tuple[str, ...] = ()
    """Further columns without which there is nothing to check."""

    def applies(self, draft: Draft) -> bool:
        return all(name in draft.values for name in (*self.columns, *self.needs))


Judge = Callable[[Sequence[Rule], Sequence[Floats]], list[Integers]]
"""From rules and their measures, the positions at which each is broken."""


def judge_plainly(rules: Sequence[Rule], measures: Sequence[Floats]) -> list[Integers]:
    return [
        np.flatnonzero(
            (measure < (-np.inf if rule.low is None else rule.low))
            | (measure > (np.inf if rule.high is None else rule.high))
        )
        for rule, measure in zip(rules, measures, strict=True)
    ]


def where(checked: Mask, measure: Floats | Mask) -> Floats:
    """A measure that holds only in some rows."""
    return np.where(checked, measure, np.nan)


def explain_fault(fault: Fault, column: Column) -> tuple[str, str]:
    """What is wrong with a cell, and the remedy."""
    return {
        Fault.NOT_A_NUMBER: ("not a number", "Write the number alone, or list the text under `missing` or `codes`."),
        Fault.NOT_WHOLE: ("not a whole number", "Correct the count."),
        Fault.TURNED_INTO_DATE: (
            "a spreadsheet turned the number into a date",
            "The number cannot be recovered. Export it again, and do not open and save the file in a spreadsheet.",
        ),
        Fault.AMBIGUOUS_NUMBER: (
            "a mark before three digits could be a decimal mark or separate thousands",
            "Put `decimal: point` or `decimal: comma` in a layout file, or leave out thousands separators.",
        ),
        Fault.NOT_A_DATE: ("not a date", "Write it as year-month-day."),
        Fault.AMBIGUOUS_DATE: (
            "the dates could be day-first or month-first",
            "Put `dates: day_first` or `dates: month_first` in a layout file, or write them as year-month-day.",
        ),
        Fault.SWAPPED_DATE: (
            "a spreadsheet converted only the dates up to the 12th, and so has swapped their day and month",
            "Export it again with dates as year-month-day.",
        ),
        Fault.UNKNOWN_CODE: (f"not {accepted(column)}", "Correct it, or translate it under `codes` in a layout file."),
        Fault.ROUNDED_ID: ("a spreadsheet rounded the id to scientific notation", "Export it again, with ids as text."),
        Fault.CONFLICTING: ("two results of one day differ", "Keep the right result."),
    }[fault]


def causes(rule: Rule, draft: Draft, broken: Integers) -> Iterator[tuple[Integers, str, str, bool]]:
    """A broken rule's rows by cause: what is wrong, the remedy, and whether the cause is fatal to an export."""
    if not len(broken):
        return
    if not rule.id.endswith(".readable"):
        yield broken, rule.what, rule.remedy, False
        return
    faults = draft.values[rule.columns[0]].every_fault[broken]
    for fault in map(Fault, np.unique(faults)):
        yield broken[faults == fault], *explain_fault(fault, draft.schema[rule.columns[0]]), fault in FATAL_FAULTS


@cache
def cell_rules(column: Column) -> tuple[Rule, ...]:
    """What the schema says of each value of one column: first that it can be read, then its range."""
    name, action = column.name, Action.SET_ASIDE if column.required else Action.BLANK

    def faults(draft: Draft) -> Floats:
        values = draft.values[name]
        return where(values.filled, values.every_fault.astype(float))

    rules = [Rule(f"{name}.readable", action, (name,), "unreadable", "", faults)]
    remedy = "Correct the value, or state its unit or missing-value code in a layout file."
    if column.kind is Kind.DATE:
        what = f"before {FIRST_IVF.year}"
        rules.append(Rule(f"{name}.range", action, (name,), what, remedy, lambda draft: days(FIRST_IVF, draft[name])))
    elif column.low is not None or column.high is not None:
        low, high = (None if end is None else f"{end:,.10g}" for end in (column.low, column.high))
        what = f"outside {low} to {high}" if low and high else f"below {low}" if low else f"above {high}"
        what = f"{what} {column.unit}".strip()
        rules.append(Rule(f"{name}.range", action, (name,), what, remedy, lambda d: d[name], column.low, column.high))
    return tuple(rules)


def presence_rule(name: str) -> Rule:
    def blanks(draft: Draft) -> Floats:
        return (~draft.values[name].filled).astype(float)

    return Rule(f"{name}.present", Action.SET_ASIDE, (name,), "blank", "Fill it in.", blanks)


def days(later: object, earlier: object) -> Floats:
    difference: Floats = (np.asarray(later, "M8[D]") - np.asarray(earlier, "M8[D]")) / np.timedelta64(1, "D")
    return difference
