"""Compares the inputs of recent cycles with those of the cycles that a model was validated on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.data.schema import Kind
from ivfml.exhibits import Table
from ivfml.families.family import PATIENT
from ivfml.models.model import Model
from ivfml.models.predictors.encoding import applicable
from ivfml.promotion.alerts import Alert, AlertCode
from ivfml.public import figure
from ivfml.public import share as stepped
from ivfml.validation.evidence import MIN_PATIENTS, critical_value

CHANCE = "_chance"
"""The column of the champion's chance of the main event; NaN where it gives no number."""
_AGES_AND_DOSES = ("years", "IU")
_COUNTED_OUT_OF = {"eight_cell_embryos": "fertilized"}
"""No stage watches this count, and it is a matter of judgement."""


@dataclass(frozen=True)
class _Shift:
    label: str
    share: bool
    before: float
    now: float
    effect: float
    se: float
    unexplained: float
    """The effect that may be a fault in the records. None is, where only the patients or their treatment differ."""

    @property
    def text(self) -> str:
        before, now = (format(value, ".1%" if self.share else ",.2f") for value in (self.before, self.now))
        return f"Shift in {self.label}: {before} at validation, {now} now (effect size {self.effect:+.2f})."


def input_shifts(
    model: Model, before: pd.DataFrame, now: pd.DataFrame, size: float, alpha: float
) -> tuple[list[Alert], dict[str, str], list[Table]]:
    """Each effect of at least `size` that is surely more than a third of it, as an alert or a note, and tables.

    An effect is a standardised difference of means, or Cohen's h for shares. Its standard error counts patients
    and not cycles, which errs on the quiet side. `alpha` is shared among both tails of every comparison.
    """
    rows = pd.concat([before, now])
    later, patients = np.arange(len(rows)) >= len(before), rows[PATIENT].to_numpy()
    shifts = []
    for label, share, series, suspect in _measures(model, rows):
        values = series.to_numpy(dtype=float)
        sides = [~np.isnan(values) & side for side in (~later, later)]
        counts = [len(np.unique(patients[side])) for side in sides]
        if min(counts) >= MIN_PATIENTS and np.ptp(values[sides[0] | sides[1]]) > 0:
            first, second = (values[side] for side in sides)
            if share:
                effect = 2 * (math.asin(math.sqrt(second.mean())) - math.asin(math.sqrt(first.mean())))
            else:
                effect = (second.mean() - first.mean()) / (math.sqrt((first.var() + second.var()) / 2) or 1)
            se = math.sqrt(1 / counts[0] + 1 / counts[1])
            cause = rows[_COUNTED_OUT_OF.get(label, "age")].to_numpy(dtype=float)
            unexplained = effect * suspect if share or not suspect else effect * _not_of(cause, values, *sides)
            shown = _shown(first, share), _shown(second, share)
            shifts.append(_Shift(label, share, *shown, float(effect), se, float(unexplained)))
    if not shifts:
        return [], {}, []
    shifts.sort(key=lambda shift: -abs(shift.effect))
    z = critical_value(alpha / (2 * len(shifts)))
    alerts, notes = [], {}
    for shift in shifts:
        if abs(shift.unexplained) >= (least := max(size, size / 3 + z * shift.se)):
            alerts.append(Alert(code=AlertCode.INPUT_SHIFT, subject=shift.label, text=shift.text))
        elif abs(shift.effect) >= least:
            notes[shift.label] = shift.text
    return alerts, notes, [_table(shifts, share, size) for share in (False, True)]


def _not_of(cause: Floats, values: Floats, before: Mask, now: Mask) -> float:
    """The share of a change in the mean that is left once a change in its usual cause, such as age, is allowed for."""
    before, now = before & ~np.isnan(cause), now & ~np.isnan(cause)
    if min(before.sum(), now.sum()) < MIN_PATIENTS:
        return 1.0
    change, spread = values[now].mean() - values[before].mean(), np.cov(cause[before], values[before])[0]
    if not (change and spread[0] > 0):
        return 1.0
    return float(1 - spread[1] / spread[0] * (cause[now].mean() - cause[before].mean()) / change)


def _measures(model: Model, rows: pd.DataFrame) -> Iterator[tuple[str, bool, pd.Series, bool]]:
    """A label, whether it is a share, each row's value or NaN, and whether a change in the records could shift it."""
    yield "cycles that the model cannot score", True, rows[CHANCE].isna(), True
    yield "predicted chance", False, rows[CHANCE], False
    for each in model.inputs:
        column, values = each.column, rows[each.column.name]
        yield f"blank {column.name}", True, values.isna().astype(float).where(applicable(rows, column.name)), True
        if column.numeric:
            measured = column.kind in (Kind.NUMBER, Kind.ASSAY) and column.unit not in _AGES_AND_DOSES
            yield column.name, column.kind is Kind.FLAG, values, measured or column.name in _COUNTED_OUT_OF
        elif column.kind is Kind.CATEGORY:
            for code in each.seen:
                yield f"{column.name} = {code}", True, (values == code).astype(float).where(values.notna()), False


def _shown(values: Floats, share: bool) -> float:
    return stepped(float(values.mean()), len(values)) if share else figure(float(values.mean()))


def _table(shifts: list[_Shift], share: bool, size: float) -> Table:
    columns = ["At validation", "Now"]
    return Table(
        name="shifts-in-shares" if share else "shifts-in-means",
        title="Shifts in blanks and categories" if share else "Shifts in the means of inputs",
        note=f"Effect sizes are {'Cohen h' if share else 'standardised differences'}: under 0.1 is negligible, and "
        f"{size:g} is told where there are patients enough to be sure of it.",
        columns=["Input", *columns, "Effect size"],
        rows=[
            [shift.label, shift.before, shift.now, round(abs(shift.effect), 2)]
            for shift in shifts
            if shift.share == share
        ],
        percents=columns if share else [],
        shaded={"Effect size": [size / 3, size]},
    )
