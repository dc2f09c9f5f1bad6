"""Quantities that predictors derive from columns. Stored models name them, so a definition never changes."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ivfml.arrays import Floats
from ivfml.data import grades
from ivfml.data.cycles import Cycles, Rows
from ivfml.data.linkage import PLANNED
from ivfml.data.schema import COLUMNS, DETAIL, GRADES, Column, Kind


@dataclass(frozen=True)
class Feature:
    label: str
    columns: tuple[str, ...]
    compute: Callable[[Cycles], Floats]
    derived: tuple[str, ...] = ()
    """Columns that it reads and that linking makes from `columns`."""


def numbers(rows: Rows, column: str) -> Floats:
    values: Floats = rows[column] if isinstance(rows, Cycles) else rows[column].to_numpy(dtype="float64")
    return values


def grade_scores(rows: Rows, value_of: Callable[[str], float] = grades.score) -> Floats:
    """(rows, most embryos): a number for each transferred embryo; NaN where it is absent or has no grade."""
    cycles = Cycles.of(rows)

    def absent() -> Floats:
        embryos = cycles["embryos_transferred"]
        return np.where(np.arange(np.fmax.reduce(embryos, initial=1))[:, None] < embryos, 0.0, np.nan)

    def scores() -> Floats:
        slots = cycles.remembered(("embryos",), absent)
        # Held embryo by embryo, which is the quick way to sum over them.
        return (np.array([cycles.coded(name, value_of) for name in GRADES[: len(slots)]]) + slots).T

    return cycles.remembered(("grades", value_of), scores)


def _at_stage(stage: str) -> Callable[[str], float]:
    return lambda grade: float(grades.parts(grade).stage == stage)


def _trophectoderm_lead(grade: str) -> float:
    found = grades.parts(grade)
    return 0.0 if math.isnan(found.inner) else (found.outer - found.inner) / 2


# What a grade says beyond `grades.score`. Each is 0 for 4BB, and for good, fair and poor.
GRADE_PARTS: dict[str, tuple[str, Callable[[str], float]]] = {
    "morula": ("Morula", _at_stage(grades.MORULA)),
    **{f"expansion_{stage}": (f"Expansion {stage}", _at_stage(stage)) for stage in "12356"},
    "trophectoderm_lead": ("Trophectoderm better than inner cell mass", _trophectoderm_lead),
    "few_cells": ("Six cells or fewer", lambda grade: float(grades.parts(grade).cells <= 6)),
}


def _mean_part(label: str, value_of: Callable[[str], float]) -> Feature:
    def compute(rows: Cycles) -> Floats:
        values = grade_scores(rows, value_of)
        if values.shape[1] == 1:
            return values[:, 0]
        graded = (~np.isnan(values)).sum(axis=1)
        mean: Floats = np.nansum(values, axis=1) / np.where(graded > 0, graded, np.nan)
        return mean

    return Feature(label, GRADES, compute)


def _ratio(label: str, part: str, whole: str) -> Feature:
    def compute(rows: Cycles) -> Floats:
        denominator = numbers(rows, whole)
        return np.where(denominator == 0, 0, numbers(rows, part) / np.where(denominator == 0, 1, denominator))

    return Feature(label, (part, whole), compute)


def _at_least(label: str, column: str, least: float, read: str | None = None) -> Feature:
    def compute(rows: Cycles) -> Floats:
        return np.heaviside(numbers(rows, read or column) - least, 1.0)

    return Feature(label, (column,), compute, (read,) if read else ())


def _own_reserve(column: str, for_donor: float) -> Feature:
    """A recipient's ovarian reserve says nothing of her donor's, so every recipient gets one value."""

    def compute(rows: Cycles) -> Floats:
        return np.where(numbers(rows, "donor_eggs") == 1, for_donor, numbers(rows, column))

    return Feature(f"{COLUMNS[column].label}, with own eggs", (column, "donor_eggs"), compute)


FEATURES = {
    "own_amh": _own_reserve("amh", 3),
    "own_afc": _own_reserve("afc", 15),
    "own_fsh": _own_reserve("fsh", 6),
    "fertilization_rate": _ratio("Share of oocytes fertilized", "fertilized", "oocytes"),
    "eight_cell_rate": _ratio("Share of embryos with eight cells", "eight_cell_embryos", "fertilized"),
    "blastocyst_rate": _ratio("Share of embryos that became blastocysts", "blastocysts", "fertilized"),
    "freezing_rate": _ratio("Share of embryos frozen", "embryos_frozen", "fertilized"),
    "hcg_ratio": _ratio("hCG21 / hCG14", "hcg21", "hcg14"),
    "blastocyst": _at_least("Blastocyst transfer", "embryo_day", 5),
    "late_blastocyst": _at_least("Embryos of day 6 or 7", "embryo_day", 6),
    "any_transfer": _at_least("Any embryo transferred", "embryos_transferred", 1),
    "any_frozen": _at_least("Any embryo frozen", "embryos_frozen", 1),
    "any_birth": _at_least("An earlier birth", "previous_births", 1),
    "multiple_planned": _at_least("Two or more embryos chosen", "embryos_transferred", 2, PLANNED),
    "triple_planned": _at_least("Three or more embryos chosen", "embryos_transferred", 3, PLANNED),
    "best_grade": Feature("Best embryo's grade", GRADES, lambda rows: np.fmax.reduce(grade_scores(rows), axis=1)),
    "worst_grade": Feature("Worst embryo's grade", GRADES, lambda rows: np.fmin.reduce(grade_scores(rows), axis=1)),
    **{name: _mean_part(*part) for name, part in GRADE_PARTS.items()},
}
# What a model that takes everything derives, where the columns are there.
_USUAL = (
    "fertilization_rate",
    "eight_cell_rate",
    "blastocyst_rate",
    "freezing_rate",
    "blastocyst",
    "any_transfer",
    "any_frozen",
    "best_grade",
    "worst_grade",
    *GRADE_PARTS,
)


def measured(rows: Rows, feature: str) -> Floats:
    if feature not in FEATURES:
        return numbers(rows, feature)
    cycles = Cycles.of(rows)
    return cycles.remembered(("feature", feature), lambda: FEATURES[feature].compute(cycles))


def columns_of(feature: str) -> tuple[str, ...]:
    return FEATURES[feature].columns if feature in FEATURES else (feature,)


def label_of(feature: str, inputs: Mapping[str, Column]) -> str:
    return (FEATURES.get(feature) or inputs.get(feature) or COLUMNS[feature]).label


def available(features: Iterable[str], inputs: Mapping[str, Column]) -> list[str]:
    """The features whose columns are recorded. One graded embryo is enough for a grade."""
    return [
        feature for feature in features if all(name in inputs for name in columns_of(feature) if name not in GRADES[1:])
    ]


def everything(inputs: Mapping[str, Column]) -> list[str]:
    plain = [name for name, column in inputs.items() if column.kind is not Kind.GRADE and column != DETAIL.get(name)]
    return plain + available(_USUAL, inputs)
