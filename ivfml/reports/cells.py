"""Formats a table for display: rounds, and puts each interval beside its estimate."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from statistics import median

from ivfml.exhibits import HIDDEN, Cell
from ivfml.public import SMALL, PublicTable, is_number

BLANK = "\N{EN DASH}"
P_VALUE = re.compile(r"(^|\W)p([ -]value)?$|^p[ -]value|^p \(", re.IGNORECASE)
_MOST_PLACES = 8
Format = Callable[[float], str]


@dataclass(frozen=True)
class Shown:
    text: str
    interval: str = ""
    shade: int = 0
    """How many of its column's thresholds the cell has reached."""


@dataclass(frozen=True)
class Grid:
    headings: list[str]
    numeric: list[bool]
    rows: list[list[Shown]]
    note: str
    shades: list[str]
    """What each depth of shading means."""


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def exact(value: float) -> str:
    """To six significant figures and at most ten decimals, with no exponent."""
    return f"{Decimal(f'{round(value, 10):z.6g}'):f}"


def rounding(values: Iterable[Cell]) -> Format:
    """One format for a group of figures, so that they have the same number of decimals."""
    numbers = [value for value in values if is_number(value) and math.isfinite(value)]
    if all(number == round(number) for number in numbers):
        return _whole
    if all(number == round(number, 1) for number in numbers) and max(map(abs, numbers)) > 2:
        return partial(_decimal, places=1)
    typical = median(abs(number) for number in numbers if number)
    return partial(_decimal, places=4 - bisect_right((0.02, 2, 100), typical))


def show(value: Cell, low: Cell = None, high: Cell = None, form: Format | None = None) -> Shown:
    form = form or rounding([value, low, high])
    bounded = all(is_number(end) and not math.isnan(end) for end in (value, low, high))
    return Shown(_text(value, form), f"({_text(low, form)} to {_text(high, form)})" if bounded else "")


def formatted(table: PublicTable) -> list[list[str]]:
    """Every cell as text, under the table's own columns."""
    forms = _formats(table)
    return [[_text(cell, form) for cell, form in zip(row, forms, strict=True)] for row in table.rows]


def grid(table: PublicTable) -> Grid:
    numeric = {at for row in table.rows for at, cell in enumerate(row) if is_number(cell) or cell in (SMALL, HIDDEN)}
    forms = _formats(table)
    spans = _spans(table.columns)

    def cell(row: Sequence[Cell], span: range) -> Shown:
        value, low, high = row[span.start : span.stop] if len(span) > 1 else (row[span.start], None, None)
        shown = show(value, low, high, forms[span.start])
        thresholds = table.shaded.get(table.columns[span.start], [])
        shade = bisect_right(thresholds, value) if is_number(value) and not math.isnan(value) else 0
        return Shown(shown.text, shown.interval, shade)

    shaded = next(iter(table.shaded), "")
    return Grid(
        headings=[table.columns[span.start] for span in spans],
        numeric=[span.start > 0 and span.start in numeric for span in spans],
        rows=[[cell(row, span) for span in spans] for row in table.rows],
        note=table.note,
        shades=[
            f"{limit * 100:g}% or more" if shaded in table.percents else f"{limit:g} or more"
            for limit in table.shaded.get(shaded, [])
        ],
    )


def _spans(columns: Sequence[str]) -> list[range]:
    """The columns behind each shown column: one, or an estimate with the two ends of its interval."""
    spans: list[range] = []
    start = 0
    while start < len(columns):
        ends = [name.lower().replace("_", " ").split(" ")[-1] for name in columns[start + 1 : start + 3]]
        spans.append(range(start, start + (3 if ends in (["low", "high"], ["lower", "upper"]) else 1)))
        start = spans[-1].stop
    return spans


def _formats(table: PublicTable) -> list[Format]:
    def choose(column: int, name: str) -> Format:
        if table.exact:
            return exact
        if name in table.percents:
            return percent
        if P_VALUE.search(name):
            return _p_value
        if name.lower() == "year":
            return "{:.0f}".format
        return rounding(row[column] for row in table.rows)

    return [choose(span.start, table.columns[span.start]) for span in _spans(table.columns) for _ in span]


def _text(cell: Cell, form: Format) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, str):
        return BLANK if cell == "NaN" else cell  # how a stored table spells a missing number
    if cell is None or math.isnan(cell):
        return BLANK
    return form(cell) if math.isfinite(cell) else "∞" if cell > 0 else "-∞"


def _whole(value: float) -> str:
    return f"{value:z,.0f}" if value == round(value) else _decimal(value, 2)


def _decimal(value: float, places: int) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if 1e-12 < abs(value) < 10**-places:
        return _small(value)
    return f"{value:z,.{places if abs(value) < 100 else 1}f}" if abs(value) < 1e9 else f"{value:,.0f}"


def _small(value: float) -> str:
    """To two significant figures, with no exponent."""
    places = 1 - math.floor(math.log10(abs(value)))
    return f"{value:.{places}f}" if places <= _MOST_PLACES else f"{0:.{_MOST_PLACES}f}"


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
