"""For the dossier: a clinic's transfers, attempt by attempt."""

import numpy as np
import pandas as pd

from ivfml.exhibits import Cell, Table
from ivfml.families.family import CATEGORY, Training

LAST_ATTEMPT = 6


def by_attempt(training: Training, earlier: str) -> Table:
    rows = training.rows
    attempt = (rows[earlier] + 1).clip(upper=LAST_ATTEMPT)
    means = pd.DataFrame(
        {
            "Live birth": rows[CATEGORY] > 0,
            "No implantation": _is(rows["pregnancy"], "none"),
            "Frozen": rows["cycle_type"] == "frozen",
            "ICSI": rows["icsi"],
            "Long agonist": _is(rows["protocol"], "long_agonist"),
            "Mean egg age": rows["oocyte_age"],
            "Mean gonadotropin, IU": rows["gonadotropin_iu"],
            "Mean embryos": rows["embryos_transferred"],
        }
    ).dropna(axis=1, how="all")
    table = means.groupby(attempt).mean()
    sizes = attempt.value_counts()
    return Table(
        name="by-attempt",
        title="Transfers by attempt",
        note=f"An attempt is one more than the count of {training.inputs[earlier].label.lower()}.",
        columns=["Attempt", "Transfers", *table.columns],
        rows=[
            [f"{number:.0f}" + "+" * (number == LAST_ATTEMPT), int(sizes[number]), *map(_cell, values)]
            for number, *values in table.itertuples()
        ],
        counts=["Transfers"],
        percents=[name for name in table.columns if not name.startswith("Mean")],
    )


def _is(values: pd.Series, code: str) -> pd.Series:
    return (values == code).astype(float).where(values.notna())


def _cell(value: float) -> Cell:
    return None if np.isnan(value) else float(value)
