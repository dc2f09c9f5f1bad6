"""The training cohort beside the validation cohort."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ivfml.arrays import Floats
from ivfml.data.schema import Kind
from ivfml.exhibits import Cell, Table
from ivfml.families.family import CATEGORY, Training
from ivfml.models.predictors.encoding import ENOUGH_TO_LEARN, common_codes
from ivfml.public import count, in_fives, too_few


def compare_cohorts(training: Training, validation: pd.DataFrame) -> Table:
    rows: list[list[Cell]] = []
    for (label, share, first), (_, _, second) in zip(
        _measures(training, training.rows), _measures(training, validation), strict=True
    ):
        first, second = first[~np.isnan(first)], second[~np.isnan(second)]
        if share:
            first, second = _rounded(first), _rounded(second)
        shown = _summary(first, share), _summary(second, share)
        spread = np.sqrt((first.var() + second.var()) / 2) if all(shown) else 0
        rows.append([label, *shown, float((second.mean() - first.mean()) / spread) if spread else None])
    return Table(
        name="cohorts",
        title="Training and validation cohorts",
        note=(
            f"{count(len(training.rows))} training and {count(len(validation))} validation rows. "
            "Mean (SD), or share. A standardised difference beyond 0.1 is noticeable. "
            "A blank cell rests on too few cycles. Shares are of counts rounded to the nearest five."
        ),
        columns=["Variable", "Training", "Validation", "Standardised difference"],
        rows=rows,
    )


def _measures(training: Training, rows: pd.DataFrame) -> Iterator[tuple[str, bool, Floats]]:
    for event in training.outcome.events:
        yield f"Outcome: {event.label}", True, event.happened(rows[CATEGORY].to_numpy()).astype(float)
    for name, column in training.inputs.items():
        if column.numeric and training.rows[name].notna().any():
            unit = f", {column.unit}" if column.unit else ""
            yield column.label + unit, column.kind is Kind.FLAG, rows[name].to_numpy()
        elif column.kind is Kind.CATEGORY:
            for code in common_codes(training.cycles, name):
                yield f"{column.label}: {code}", True, np.where(rows[name].isna(), np.nan, rows[name] == code)


def _rounded(flags: Floats) -> Floats:
    """Flags that have the rounded counts, or none if a count is hidden."""
    if too_few(flags.sum(), len(flags)):
        return flags[:0]
    return (np.arange(in_fives(len(flags))) < in_fives(flags.sum())).astype(float)


def _summary(values: Floats, share: bool) -> str | None:
    if len(values) < ENOUGH_TO_LEARN:
        return None
    if not share:
        return f"{values.mean():,.1f} ({values.std():,.1f})"
    return f"{values.mean():.1%}"
