"""`Rule`: a check that computes a number for each row, and is broken where that number is out of bounds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from operator import itemgetter

import numpy as np

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.layouts.draft import Draft
from ivfml.data.quality import Handling
from ivfml.data.read.cell_faults import explain_fault, is_fatal
from ivfml.data.read.cells import Fault
from ivfml.data.schema import DETAIL, Column, Kind

FIRST_IVF = date(1977, 1, 1)


@dataclass(frozen=True)
class Rule:
    id: str
    action: Handling
    columns: tuple[str, ...]
    """The columns that it checks, and blanks if that is its action. It is reported under the first."""
    what: str
    remedy: str
    measure: Callable[[Draft], Floats]
    """One number a row, NaN where there is nothing to check."""
    low: float | None = None
    high: float | None = 0
    needs: tuple[str, ...] = ()
    """Further columns without which there is nothing to check."""
    blanks: tuple[str, ...] = ()
    """What it blanks, if not `columns`."""
    bounds_values: bool = False
    """The measure is the first column itself, so that Great Expectations can run the rule as it stands."""

    def applies(self, draft: Draft) -> bool:
        """Whether to run the rule. It is skipped for a clinic's own column that only shares a native one's name."""
        names = (*self.columns, *self.needs)
        if not all(map(draft.values.__contains__, names)):
            return False
        return len(names) == 1 or all(draft.schema[name] == DETAIL[name] for name in names if name in DETAIL)

    def broken(self, measure: Floats) -> Integers:
        outside = measure > (np.inf if self.high is None else self.high)
        return (outside if self.low is None else outside | (measure < self.low)).nonzero()[0]


Judge = Callable[[Sequence[Rule], Sequence[Floats]], list[Integers]]
"""Given rules and their measures, returns the positions of the rows that break each."""


def judge_plainly(rules: Sequence[Rule], measures: Sequence[Floats]) -> list[Integers]:
    return [rule.broken(measure) for rule, measure in zip(rules, measures, strict=True)]


def where(checked: Mask, measure: Floats | Mask) -> Floats:
    """The measure in the checked rows, and NaN elsewhere."""
    return np.where(checked, measure, np.nan)


def causes(rule: Rule, draft: Draft, broken: Integers) -> Iterator[tuple[Integers, str, str, bool]]:
    """A broken rule's rows by cause: what is wrong, the remedy, and whether the cause is fatal to an export."""
    if not len(broken):
        return
    if not rule.id.endswith(".readable"):
        yield broken, rule.what, rule.remedy, False
        return
    faults = draft.values[rule.columns[0]].every_fault[broken]
    for fault in map(Fault, np.unique(faults)):
        rows = broken[faults == fault]
        yield rows, *explain_fault(fault, draft.schema[rule.columns[0]]), is_fatal(fault, len(rows), len(draft))


@cache
def cell_rules(column: Column) -> tuple[Rule, ...]:
    """The rules for each value of one column: first that it is readable, then that it is in range."""
    name, action = column.name, Handling.SET_ASIDE if column.required else Handling.BLANK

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
        ends = column.low, column.high
        rules.append(Rule(f"{name}.range", action, (name,), what, remedy, itemgetter(name), *ends, bounds_values=True))
    return tuple(rules)


def presence_rules(columns: Iterable[Column]) -> list[Rule]:
    def rule(name: str) -> Rule:
        def blanks(draft: Draft) -> Floats:
            return (~draft.values[name].filled).astype(float)

        return Rule(f"{name}.present", Handling.SET_ASIDE, (name,), "blank", "Fill it in.", blanks)

    # A blank number of births means that the outcome is not yet known.
    return [rule(column.name) for column in columns if column.required and column.name != "live_births"]


def days(later: object, earlier: object) -> Floats:
    difference: Floats = (np.asarray(later, "M8[D]") - np.asarray(earlier, "M8[D]")) / np.timedelta64(1, "D")
    return difference
