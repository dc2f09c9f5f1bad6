"""The transfer paper's analyses: rates per embryo, UNI and the tenfold cross-validation."""

import math
from functools import partial
from statistics import NormalDist

import numpy as np
import pandas as pd

from ivfml.analyses.separately import separately
from ivfml.arrays import Floats
from ivfml.data.outcome import BABIES
from ivfml.exhibits import Cell, Chart, Exhibit, Series, Table
from ivfml.families.family import PATIENT, Training
from ivfml.families.transfer.estimates import OUTCOMES, counted, estimates, paper_chances
from ivfml.families.transfer.fit import CYCLE_TYPES, age_groups, transfers_in
from ivfml.public import share

_FOLDS = 10
_CHECKED = {"Singleton": (1,), "Twins": (2,), "Any birth": BABIES.events[0].levels}


def analyse(training: Training) -> list[Exhibit]:
    recorded = [outcome for outcome in OUTCOMES if len(counted(training, outcome))]
    steps = {f"Rates of {OUTCOMES[outcome]}": partial(estimates, training, outcome) for outcome in recorded}
    return separately({**steps, "Tenfold cross-validation": partial(cross_validation, training)})


def cross_validation(training: Training) -> list[Exhibit]:
    patients, _ = pd.factorize(training.rows[PATIENT])
    folds = np.random.default_rng(training.seed).permutation(patients.max() + 1)[patients] % _FOLDS
    learnt, held = transfers_in(training.rows, age_groups(training)).by_fold(folds)
    rows: list[list[Cell]] = []
    charts = []
    for name, among in CYCLE_TYPES.items():
        series = []
        for model, independent in (("fitted UNI", False), ("UNI = 1", True)):
            chances = paper_chances(learnt, among, held.embryos, independent=independent)
            # A transfer whose age group is empty in the other folds has no prediction.
            counts = held.levels * (among[..., None, None] & np.isfinite(chances))
            for event, levels in _CHECKED.items():
                chance = np.nan_to_num(chances[..., levels].sum(axis=-1))
                if checked := _check(counts[..., levels].sum(axis=-1), counts.sum(axis=-1), chance):
                    rows.append([name, event, model, *checked[0]])
                    if len(levels) == 1:
                        series.append(_quantiles(f"{event}, {model}", checked[1]))
        if series:
            charts.append(
                Chart(
                    name=f"residual-quantiles-{name}",
                    title=f"Standardized residuals of the ten folds, {name} transfers",
                    x_label="Normal quantile",
                    y_label="Standardized residual",
                    series=series,
                    diagonal=True,
                )
            )
    table = Table(
        name="tenfold-cross-validation",
        title="Tenfold cross-validation of the paper's method",
        note=(
            "Rates per transfer; folds hold whole patients. Z tests the mean of the folds' standardized residuals. "
            "UNI is fitted to these same singletons, so a small Z says little: promotion rests on a later period."
        ),
        columns=["Cycles", "Outcome", "Model", "Transfers", "Events", "Observed", "Predicted", "Residual", "Z", "p"],
        rows=rows,
        counts=["Transfers", "Events"],
        percents=["Observed", "Predicted", "Residual"],
    )
    return [table, *charts]


def _check(events: Floats, transfers: Floats, chance: Floats) -> tuple[list[Cell], Floats] | None:
    """A table's cells and each fold's standardized residual, from arrays by (fold, cell...)."""
    cells = (events, transfers * chance, transfers * chance * (1 - chance))
    observed, expected, variance = (values.sum(axis=(1, 2, 3)) for values in cells)
    residuals = (observed - expected)[variance > 0] / np.sqrt(variance[variance > 0])
    if not residuals.size:
        return None
    count, z = int(transfers.sum()), float(residuals.sum() / math.sqrt(residuals.size))
    seen, predicted = float(observed.sum() / count), float(expected.sum() / count)
    residual, z = share(seen, count) - predicted, round(z, 1)
    return [count, int(observed.sum()), seen, predicted, residual, z, 2 * NormalDist().cdf(-abs(z))], residuals


def _quantiles(label: str, residuals: Floats) -> Series:
    normal = [NormalDist().inv_cdf((rank + 0.5) / len(residuals)) for rank in range(len(residuals))]
    return Series(label=label, style="points", x=normal, y=np.sort(residuals).tolist())
