"""How counts of cycles and patients become public. docs/reference/dossier.md has the rule and its limits.

A count of 0 to 7 is hidden, any other is rounded to five, and whatever follows from a count is restated from the
rounded one. No figure depends on what else is shown, so subtraction gives nothing away, within a report or across them.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, TypeGuard, TypeVar, cast

from pydantic import BaseModel, PlainSerializer

from ivfml.exhibits import HIDDEN, Cell, Table
from ivfml.frozen import Frozen

LEAST_SHOWN, STEP = 8, 5
SMALL = f"<{LEAST_SHOWN}"
KEY = f"Counts are rounded to five, and rates follow from them. {SMALL} is 0 to 7, and {HIDDEN} is withheld."

T = TypeVar("T")


class Small(int):
    """Stands for any count that is hidden."""


Count = Annotated[int, PlainSerializer(lambda n: SMALL if isinstance(n, Small) else n, return_type=int | str)]


def too_few(part: float, whole: float = math.inf) -> bool:
    """Whether a count, or the rest of its whole, is hidden. Zero is, or a rounded total could prove a count of one."""
    return min(part, whole - part) < LEAST_SHOWN


def in_fives(n: float) -> int:
    return STEP * round(n / STEP)


def rounded(n: float) -> int:
    return Small(STEP) if too_few(n) else in_fives(n)


def count(n: float) -> str:
    """The size of something, in a sentence."""
    return "0" if n == 0 else SMALL if too_few(n) else f"{in_fives(n):,}"


def rate(part: float, whole: float) -> float | None:
    return None if too_few(part, whole) else in_fives(part) / in_fives(whole)


def share(exact: float, whole: int) -> float:
    """A share that is shown however small it is, such as a point of a curve."""
    return round(in_fives(exact * whole) / rounded(whole), 5)


def figure(value: float) -> float:
    """To the precision of a page. More digits of an AUC or a mean would spell out its denominator."""
    return round(value, 3) if abs(value) >= 0.1 else float(f"{value:.3g}")


def restated(figures: Sequence[float | None], events: int, rows: int | None = None) -> list[Any]:
    """A ratio of `events` and the ends of its interval, had the count been the rounded one. With `rows`, a rate."""
    value, growth = figures[0], in_fives(events) / (events or 1)
    if not value or too_few(events, rows or math.inf):
        return [None] * len(figures)
    centre, most = (value * growth * rows / in_fives(rows), 1) if rows else (value * growth, math.inf)
    return [end and figure(min(centre * (end / value) ** growth**-0.5, most)) for end in figures]


def excess(events: int, expected: float) -> float:
    """The factor by which rounding moves observed less expected, and so its Z and the calibration intercept."""
    return (in_fives(events) - expected) / (events - expected) if events != expected else 1


class Figures(Frozen):
    """Exact results. Unless a subclass says otherwise, each whole number is taken for a count."""

    def public(self) -> Self:
        return self.model_copy(update={name: _shown(name, value) for name, value in self})


def _shown(name: str, value: object) -> object:
    # A log loss is no fraction of counts, and models differ in its later digits.
    if isinstance(value, bool) or ("log_loss" in name and isinstance(value, float)) or name == "degrees_of_freedom":
        return value
    if isinstance(value, list):
        return [_shown(name, each) for each in value]
    if isinstance(value, dict):
        return {key: _shown(name, each) for key, each in value.items()}
    return rounded(value) if isinstance(value, int) else figure(value) if isinstance(value, float) else public(value)


def public(value: T) -> T:
    """The value, with all `Figures` and tables in it as they may be shown. A second call changes nothing."""
    found: object = value
    match value:
        case Figures():
            found = value.public()
        case Table():
            found = PublicTable.of(value)
        case BaseModel():
            found = value.model_copy(update={name: public(each) for name, each in value})
        case list():
            found = list(map(public, value))
        case dict():
            found = {key: public(each) for key, each in value.items()}
    return cast(T, found)


def is_number(cell: Cell) -> TypeGuard[float]:
    return isinstance(cell, int | float) and not isinstance(cell, bool)


class PublicTable(Table):
    """The only table that is drawn or written."""

    @classmethod
    def of(cls, table: Table) -> "PublicTable":
        if isinstance(table, PublicTable):
            return table
        if not table.counts:
            return cls.model_construct(**dict(table))
        at = [table.columns.index(name) for name in table.counts]
        counts = [[int(cell) for column in at if is_number(cell := row[column])] for row in table.rows]
        totals = sum(own[0] for own in counts if own), sum(map(sum, counts))
        rows = [_row(table, row, own, totals) for row, own in zip(table.rows, counts, strict=True)]
        return cls.model_construct(**dict(table)).model_copy(
            update={"rows": rows, "note": f"{table.note} {KEY}".strip()}
        )


def _row(table: Table, row: Sequence[Cell], counts: list[int], totals: Sequence[int]) -> list[Cell]:
    hidden = any(map(too_few, counts)) or (len(counts) == 2 and counts[0] >= counts[1] and too_few(*counts[::-1]))
    cells, wholes = list(row), (sum(counts if len(counts) > 2 else counts[:1]), *totals)
    for at, (name, cell) in enumerate(zip(table.columns, row, strict=True)):
        if name in table.counts and is_number(cell):
            cells[at] = SMALL if too_few(cell) else in_fives(cell)
        elif at == 0 or not isinstance(cell, float) or not math.isfinite(cell) or cells[at] is not cell:
            continue
        elif name in table.percents and counts and (whole := _out_of(cell, wholes)):
            end = at + (3 if table.columns[at + 1 : at + 3] == [f"{name} low", f"{name} high"] else 1)
            cells[at:end] = _rate_cells(round(cell * whole), whole)[: end - at]
        elif hidden or name not in table.percents:
            cells[at] = HIDDEN if hidden else figure(cell)
    return cells


def _rate_cells(part: int, whole: int) -> list[Cell]:
    """A rate with its exact 95% interval."""
    from scipy.special import betaincinv

    if (shown := rate(part, whole)) is None:
        return [HIDDEN] * 3
    events, others = in_fives(part), in_fives(whole) - in_fives(part)
    ends = betaincinv(events, others + 1, 0.025), betaincinv(events + 1, others, 0.975)
    return [figure(float(each)) for each in (shown, *ends)]


def _out_of(value: float, wholes: Sequence[int]) -> int | None:
    """The count of which an observed rate is a share. None for a predicted chance, which is shown as it is."""
    return next((n for n in wholes if n and 0 < value < 1 and abs(value * n - round(value * n)) < 1e-9), None)


def public_metrics(exact: Mapping[str, float]) -> dict[str, float]:
    """`Evidence.metrics()` as the public evidence has them."""
    found = without_rare_events(exact)
    rows = int(found.get("n", 0))
    for name in [name for name in found if name.endswith("observed_expected")]:
        prefix = name.removesuffix("observed_expected")
        if f"{prefix}observed_mean" not in found:
            ends = [key for end in ("", "_low", "_high") if (key := name + end) in found]
            events = int(found.get(f"{prefix}events", found["events"]))
            found |= zip(ends, restated([found[key] for key in ends], events), strict=True)
    for prefix in [name.removesuffix("events") for name in found if name.endswith("events")]:
        factor = excess(int(found[f"{prefix}events"]), found[f"{prefix}expected"])
        move = (factor - 1) * found.get(intercept := f"{prefix}calibration_in_the_large", 0)
        found |= {name: value + move for name, value in found.items() if name.startswith(intercept)}
        if z := found.get(f"{prefix}residual_z"):
            z = round(z * factor, 1)
            found |= {f"{prefix}residual_z": z, f"{prefix}residual_p": math.erfc(abs(z) / math.sqrt(2))}

    def shown(name: str, value: float) -> float:
        match name.rpartition(".")[2]:
            case "n" | "patients" | "events":
                return in_fives(value)
            case "misclassification" | "reclassified" | "coverage":
                return figure(share(value, rows))
            case "log_likelihood_ratio":
                return figure(value * in_fives(rows) / rows)
        return value if name.endswith("log_loss") else figure(value)

    return {name: shown(name, value) for name, value in found.items()}


def without_rare_events(metrics: Mapping[str, float]) -> dict[str, float]:
    """The metrics of the events that are common enough to show. If the main one is not, only the size."""
    rare = tuple(
        name.removesuffix("events")
        for name, n in metrics.items()
        if name.endswith("events") and too_few(n, metrics["n"])
    )
    sizes = {name: metrics[name] for name in ("n", "patients") if not too_few(metrics.get(name, 0))}
    return sizes | {name: value for name, value in metrics.items() if not name.startswith((*rare, "patients"))}
