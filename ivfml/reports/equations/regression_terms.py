"""A regression's encoded variables as expressions, in the order of its coefficients."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from ivfml.data.cycles import Cycles
from ivfml.data.schema import COLUMNS, Column
from ivfml.exhibits import Cell, Table
from ivfml.models.predictors.encoding import TermArrays, Variable, design
from ivfml.models.predictors.features import FEATURES, label_of, measured
from ivfml.reports.cells import exact
from ivfml.reports.equations.notation import cell, clipped, code, is_code, minus, table, value_of

_OF_GRADES = "a mean over the embryos transferred"
_DEFINITIONS = {
    **dict.fromkeys(("own_amh", "own_afc", "own_fsh"), "3, 15 and 6 stand for a recipient's AMH, follicles and FSH"),
    "fertilization_rate": "`fertilized / oocytes`, or 0",
    "eight_cell_rate": "`eight_cell_embryos / fertilized`, or 0",
    "blastocyst_rate": "`blastocysts / fertilized`, or 0",
    "freezing_rate": "`embryos_frozen / fertilized`, or 0",
    "hcg_ratio": "`hcg21 / hcg14`",
    "blastocyst": "`embryo_day >= 5`",
    **dict.fromkeys(("best_grade", "worst_grade"), "the mean of its letters, with 1 for A, 0 for B and otherwise -1"),
    "trophectoderm_lead": f"half the difference of the two letters, as {_OF_GRADES}",
    **dict.fromkeys(("morula", "few_cells", *(f"expansion_{stage}" for stage in "12356")), _OF_GRADES),
}


def term_rows(encoded: Sequence[Variable], inputs: Mapping[str, Column]) -> list[list[Cell]]:
    """The label and the expression of the constant and of each term."""
    named = ([label_of(each.feature, inputs), code(text)] for each in encoded for text in _expressions(each))
    return [["Constant", code("1")], *map(list[Cell], named)]


def her_values(encoded: Sequence[Variable], rows: Cycles | None) -> list[float] | None:
    return design(encoded, rows)[0].tolist() if rows else None


def quantities(encoded: Sequence[Variable], inputs: Mapping[str, Column], rows: Cycles | None) -> Table:
    def row(feature: str) -> list[Cell]:
        if feature in FEATURES:
            meaning = ": ".join(filter(None, (FEATURES[feature].label, _DEFINITIONS.get(feature))))
            return [feature, meaning, cell(measured(rows, feature)[0]) if rows else None]
        column = inputs.get(feature) or COLUMNS[feature]
        meaning = f"{column.label}, in {column.unit}" if column.unit else column.label
        return [feature, meaning, value_of(rows, feature) if rows else None]

    found = map(row, dict.fromkeys(each.feature for each in encoded))
    note = "With the values of the worked example. A dash is a blank."
    return table("quantities", "What the terms read", ["Name", "Meaning", "Her"], found, note)


def if_blank(encoded: Sequence[Variable]) -> list[float]:
    """Each term's value where its variable is blank, or is a category that training hardly saw."""
    return list(map(float, TermArrays(encoded).of(np.full((len(encoded), 1), np.nan))[:, 0]))


def _expressions(each: Variable) -> Iterator[str]:
    value = clipped(f"log(1 + {each.feature})" if each.log else each.feature, each.low, each.high)
    if each.codes:
        yield from (is_code(each.feature, name) for name in each.codes[1:])
    elif each.edges:
        yield from (f"({value} >= {exact(low)}) * ({value} < {exact(high)})" for low, high in pairwise(each.edges))
        yield f"({value} >= {exact(each.edges[-1])})"
    else:
        scale = f" / {exact(each.spread)}" * (each.spread != 1)
        line = f"({minus(value, each.typical)}){scale}"
        yield line
        yield from (f"max({minus(value, knot)}, 0){scale}" for knot in each.knots)
        yield from [f"({line})^2"] * each.square
    yield from [f"is.na({each.feature})"] * each.learns_blank
