"""A clinic's counts of eggs or embryos as they were observed, for `ivfml analyse`."""

import numpy as np
import pandas as pd

from ivfml.exhibits import Cell, Exhibit, Table
from ivfml.families.control import age_edges
from ivfml.families.family import CATEGORY, Training
from ivfml.models.predictors.features import available

LAST = {"oocyte_yield": "previous_oocytes", "embryo_yield": "previous_embryos", "euploid_yield": "previous_oocytes"}
"""By family: the column that says what her last retrieval gave."""
_LEAST_ROWS = 50


def yield_tables(last: str, training: Training) -> list[Exhibit]:
    """The counts by age and, where the export shows it, by what her last retrieval gave."""
    rows, events, count = training.rows, training.outcome.events, training.outcome.count
    assert count
    quartiles = rows[last].quantile([0.25, 0.5, 0.75]).dropna().round()
    edges = {"age": age_edges(training), last: sorted(set(quartiles))}

    def table(column: str) -> Table:
        bands = pd.cut(rows[column], [-np.inf, *edges[column], np.inf], right=False)
        lines: list[list[Cell]] = [
            [
                f"Under {band.right:g}" if band.left < 0 else f"From {band.left:g}",
                len(counts),
                float(counts.mean()),
                *(float(counts.quantile(share, interpolation="nearest")) for share in (0.1, 0.5, 0.9)),
                *(float(event.happened(counts.to_numpy()).mean()) for event in events),
            ]
            for band, counts in rows[CATEGORY].groupby(bands, observed=True)
            if len(counts) >= _LEAST_ROWS
        ]
        label, shares = training.inputs[column].label, [event.label.capitalize() for event in events]
        return Table(
            name=f"by-{column.replace('_', '-')}",
            title=f"{count.label.capitalize()} by {label.lower()}",
            note=f"Groups of fewer than {_LEAST_ROWS} retrievals are left out.",
            columns=[label, "Retrievals", "Mean", "10th percentile", "Median", "90th percentile", *shares],
            rows=lines,
            counts=["Retrievals"],
            percents=shares,
        )

    return [table(column) for column in available(edges, training.inputs)]
