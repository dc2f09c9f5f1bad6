"""The transfer paper's estimates, for the dossier and the analysis: rates per embryo and UNI."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivfml.arrays import Floats, with_blanks
from ivfml.data.multiples import only_yes_or_no
from ivfml.exhibits import Cell, Chart, Exhibit, Series, Table
from ivfml.families.family import PATIENT, Training
from ivfml.families.transfer.fit import CYCLE_TYPES, age_groups, transfers_in, why_no_uni
from ivfml.families.transfer.options import TransferOptions
from ivfml.stats.universal_factors import CATEGORIES, SUGGESTED_UNI, Tally, babies, interval

_SAMPLES = 400
OUTCOMES = {"live_births": "live birth", "heartbeats": "ongoing pregnancy"}


def counted(training: Training, outcome: str) -> pd.DataFrame:
    """A rate per embryo needs a count. The cohort has already left out births that are only a yes or no."""
    rows = training.rows[training.rows[outcome].notna()]
    return rows[~only_yes_or_no(rows, outcome)] if outcome == "heartbeats" else rows


def estimates(training: Training, outcome: str) -> list[Exhibit]:
    rows = counted(training, outcome)
    transfers = transfers_in(rows, age_groups(training), outcome)
    tally, samples = transfers.tally(), transfers.bootstrap(rows[PATIENT], _SAMPLES, training.seed)
    return [
        *_rates(tally, samples, outcome, training.options.of(TransferOptions).fewest_transfers),
        _uni(tally, samples, outcome),
    ]


def _rates(tally: Tally, samples: Tally, outcome: str, fewest: int) -> Iterator[Exhibit]:
    transfers = tally.in_windows(tally.transfers).sum(axis=-1)
    figures = np.stack([tally.rates(), *interval(samples.rates()), tally.rates(least_squares=False)], axis=-1)
    figures[transfers < fewest] = np.nan
    yield Table(
        name=f"rate-per-embryo-{outcome}",
        title=f"Rate of {OUTCOMES[outcome]} per embryo, by the paper's method",
        note=(
            "The least-squares rate, with a 95% interval from resampling patients; the simple rate is the count over "
            "the embryos. A single year of age stands for the five years centred on it, so these groups overlap. "
            f"A group of fewer than {fewest} transfers has no rate."
        ),
        columns=["Transfer", "Egg age", "Transfers", "Rate", "Rate low", "Rate high", "Simple rate"],
        rows=[
            [
                CATEGORIES[kind],
                tally.ages.labels[group],
                int(transfers[kind, group]),
                *with_blanks(figures[kind, group]),
            ]
            for kind, group in zip(*np.nonzero(transfers), strict=True)
        ],
        counts=["Transfers"],
        percents=["Rate", "Rate low", "Rate high", "Simple rate"],
    )
    ages = tally.ages.representative
    series = [
        Series(
            label=name,
            x=ages[shown].tolist(),
            y=rate[shown].tolist(),
            low=low[shown].tolist(),
            high=high[shown].tolist(),
        )
        for name, (rate, low, high, _) in zip(CATEGORIES, figures.swapaxes(1, 2), strict=True)
        if (shown := np.isfinite(low)).any()
    ]
    if series:
        yield Chart(
            name=f"rate-by-age-{outcome}",
            title=f"Rate of {OUTCOMES[outcome]} per embryo by egg age",
            x_label="Egg age, years",
            y_label="Rate per embryo",
            series=series,
        )


def _uni(tally: Tally, samples: Tally, outcome: str) -> Table:
    young = tally.ages.starts[None, :] < 35
    groups: dict[str, NDArray[np.bool_]] = {
        **CYCLE_TYPES,
        **{name: np.arange(len(CATEGORIES))[:, None] == kind for kind, name in enumerate(CATEGORIES)},
        "egg age under 35": young,
        "egg age 35 and over": ~young,
    }
    rows: list[list[Cell]] = []
    for name, among in groups.items():
        uni, count = float(tally.determined_uni(among)), int(tally.multiple_transfers(among))
        if math.isnan(uni):
            rows.append([name, count, None, None, None, None, f"Not determined: {why_no_uni(tally, among)}"])
        else:
            corrected = tally.uni(among, corrected=True), *interval(samples.uni(among, corrected=True))
            rows.append([name, count, *map(float, corrected), uni, ""])
    return Table(
        name=f"uni-{outcome}",
        title=f"Universal factors fraction for {OUTCOMES[outcome]}",
        note="The value that expects as many singletons from transfers of several embryos as there were, with a "
        "95% interval from resampling patients. The paper's method runs a little low: it gives neighbouring ages one "
        "rate, and counts identical twins as two embryos.",
        columns=["Group", "Multiple transfers", "UNI", "UNI low", "UNI high", "By the paper's method", "Remark"],
        rows=rows,
        counts=["Multiple transfers"],
    )


def paper_chances(tally: Tally, among: NDArray[np.bool_], embryos: NDArray[np.int64], *, independent: bool) -> Floats:
    """The paper's chances, without identical twins, by (..., category, age step, embryos - 1, level)."""
    uni = np.asarray(1.0 if independent else np.nan_to_num(tally.determined_uni(among), nan=SUGGESTED_UNI))
    return babies(tally.rates()[..., tally.ages.group, None], embryos, uni[..., None, None, None])
