"""Reconciles grades with `embryo_day`: "D5 4AB" gives the day, and the day says what "4B" is."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivfml.arrays import Floats
from ivfml.data.grades import CLEAVAGE, ONE_LETTER, on_day, parts
from ivfml.data.layouts.draft import Draft
from ivfml.data.read.cells import TEXT, Fault, Values
from ivfml.data.schema import GRADES

_TOO_MANY_ALIKE = 10


def move_days(draft: Draft) -> None:
    """A blank day takes the first graded embryo's. Grades that all deny the day keep theirs, for a rule to find."""
    stated = days_in_grades(draft)
    for days in stated.values():
        day = draft.values.get("embryo_day")
        draft.values["embryo_day"] = day.where(day.filled, Values(days)) if day else Values(days)
    for name in filter(draft.values.__contains__, GRADES):
        draft.values[name] = _staged(draft.values[name], draft)
    _doubt_grade_c(draft)
    if stated:
        agreed = pa.array(np.any([days == draft["embryo_day"] for days in stated.values()], axis=0))
        for name in stated:
            plain = pc.replace_substring_regex(draft[name], r"^D\d ", "")
            draft.values[name] = replace(draft.values[name], data=pc.if_else(agreed, plain, draft[name]))


def _staged(grades: Values, draft: Draft) -> Values:
    """Without a day, a grade that could be of either stage is unreadable."""
    doubtful = grades.passes(lambda grade: bool(ONE_LETTER.fullmatch(grade)))
    if not doubtful.any():
        return grades
    days = draft["embryo_day"]
    read = map(on_day, grades.data.filter(doubtful).to_pylist(), days[doubtful].tolist())
    staged = replace(grades, data=pc.replace_with_mask(grades.data, pa.array(doubtful), pa.array(read, TEXT)))
    undated = doubtful & np.isnan(days) & ~grades.passes(lambda grade: "CELL" in grade)
    return staged.where(~undated, Values(pa.nulls(len(days), TEXT), undated * np.int8(Fault.CELLS_OR_EXPANSION)))


def _doubt_grade_c(draft: Draft) -> None:
    """Some laboratories write 8c for eight cells. None transfers only embryos of grade C."""
    columns = {name: draft.values[name] for name in GRADES if name in draft.values}
    counted = {name: each.passes(lambda grade: parts(grade).stage == CLEAVAGE) for name, each in columns.items()}
    if sum(map(np.count_nonzero, counted.values())) < _TOO_MANY_ALIKE:
        return
    if all(columns[name].passes(lambda grade: grade.endswith("C"))[rows].all() for name, rows in counted.items()):
        for name, rows in counted.items():
            unreadable = Values(pa.nulls(len(rows), TEXT), rows * np.int8(Fault.CELLS_OR_GRADE_C))
            draft.values[name] = columns[name].where(~rows, unreadable)


def days_in_grades(draft: Draft) -> dict[str, Floats]:
    """For each column of grades in which any states a day: that day, or NaN."""
    dated = [name for name in GRADES if name in draft.values and pc.starts_with(draft[name], "D").true_count]
    digits = {name: pc.struct_field(pc.extract_regex(draft[name], r"^D(?P<day>\d) "), 0) for name in dated}
    return {name: each.cast(pa.float64()).to_numpy(zero_copy_only=False) for name, each in digits.items()}
