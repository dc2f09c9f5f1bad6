"""How equations are written: as R writes expressions, on the names of the input columns."""

import json
import math
import re
from collections.abc import Iterable, Sequence

from ivfml.data.cycles import Cycles
from ivfml.exhibits import Cell, Table
from ivfml.reports.cells import exact

NOTATION = (
    "Expressions are written as in R, on the names of the input columns. `log` is the natural logarithm, "
    "`clip(x, a, b)` is x held between a and b, and `expit(x)` is 1 / (1 + exp(-x)). Yes or true counts as 1, and no "
    "or false as 0."
)


def minus(expression: str, number: float) -> str:
    return f"{expression} {'-' if number > 0 else '+'} {exact(abs(number))}" if number else expression


def clipped(expression: str, low: float, high: float) -> str:
    return f"clip({expression}, {exact(low)}, {exact(high)})"


def is_code(column: str, code: str) -> str:
    return f"({column} == {json.dumps(code, ensure_ascii=False)})"


def code(expression: str) -> str:
    return f"`{expression}`"


def names_in(expressions: Iterable[str]) -> list[str]:
    """The quantities that they read, in order."""
    unquoted = re.sub(r'"(\\.|[^"\\])*"', "", " ".join(expressions))
    return list(dict.fromkeys(re.findall(r"\b[a-z]\w*\b(?![(.])", unquoted)))


def cell(value: float) -> Cell:
    return None if math.isnan(value) else float(value)


def value_of(rows: Cycles, column: str) -> Cell:
    """In the first row."""
    value = rows[column][0]
    return cell(value) if isinstance(value, float) else value.as_py()


def table(name: str, title: str, columns: Sequence[str], rows: Iterable[Sequence[Cell]], note: str = "") -> Table:
    return Table(name=name, title=title, note=note, columns=list(columns), rows=list(map(list, rows)), exact=True)
