"""The `transfer` family's candidates."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ivfml.data.outcome import Floats
from ivfml.errors import FitError
from ivfml.families.family import Training
from ivfml.predictors.transfer_rates import TransferRates, categories
from ivfml.stats.chances import expit
from ivfml.stats.universal_factors import (
    BLASTOCYST,
    FEWEST_MULTIPLE_TRANSFERS,
    FROZEN,
    SUGGESTED_UNI,
    AgeGroups,
    Tally,
    Transfers,
    babies,
)

CYCLE_TYPES = {"fresh": ~FROZEN[:, None], "frozen": FROZEN[:, None]}
# Identical twins among deliveries from one embryo in the UK register, 2017-2018.
USUAL_SPLITTING = 0.013
_SPLITTING_PRIOR_BIRTHS = 300
_SUGGESTED_LOG_ODDS = np.log(SUGGESTED_UNI / (1 - SUGGESTED_UNI))


def age_groups(training: Training) -> AgeGroups:
    bands = training.export.bands
    known = bands.get("age") or bands.get("oocyte_age")
    return AgeGroups.banded(known) if known else AgeGroups.moving()


def transfers_in(rows: pd.DataFrame, ages: AgeGroups, outcome: str = "live_births") -> Transfers:
    return Transfers.of(categories(rows), rows["oocyte_age"], rows["embryos_transferred"], rows[outcome], ages)


def tally_of(training: Training) -> Tally:
    return transfers_in(training.rows, age_groups(training)).tally()


def with_blanks(values: ArrayLike) -> Any:
    """Plain lists and floats with None for NaN, as JSON holds them."""
    numbers = np.asarray(values, dtype=float)
    return np.where(np.isnan(numbers), np.array(None), numbers).tolist()


def why_no_uni(tally: Tally, among: NDArray[np.bool_]) -> str:
    if tally.multiple_transfers(among) < FEWEST_MULTIPLE_TRANSFERS:
        return f"fewer than {FEWEST_MULTIPLE_TRANSFERS} transfers of several embryos"
    return "no value up to 1 fits the singletons"


def fit_paper(training: Training) -> TransferRates:
    """Least-squares rates and one UNI each for fresh and frozen, with identical twins added as the paper advises."""
    tally = tally_of(training)
    uni, notes = np.empty(tally.counts.shape[:2]), []
    for name, among in CYCLE_TYPES.items():
        value, source = _uni_with_fallback(tally, among, training.network)
        uni[among[:, 0]] = value
        notes.append(f"UNI for {name} transfers is {value:.2f}, {source}.")
    return TransferRates(
        age_starts=tally.ages.starts.tolist(),
        rates=with_blanks(tally.rates()[:, tally.ages.group, None]),
        uni=uni.tolist(),
        splitting=_splitting(tally),
        note=" ".join(notes),
    )


def _uni_with_fallback(tally: Tally, among: NDArray[np.bool_], network: Training | None) -> tuple[float, str]:
    own = float(tally.determined_uni(among))
    if np.isfinite(own):
        return own, "fitted to this clinic"
    why = f"as this clinic's data cannot determine it ({why_no_uni(tally, among)})"
    shared = float(tally_of(network).determined_uni(among)) if network else np.nan
    if np.isfinite(shared):
        return shared, f"the network's value, {why}"
    return SUGGESTED_UNI, f"the paper's suggestion, {why}"


def _splitting(tally: Tally) -> float:
    """Twins among births from one embryo, shrunk to the usual share so that it is never zero."""
    births = tally.counts[:, :, 0].sum(axis=(0, 1))
    prior = _SPLITTING_PRIOR_BIRTHS
    return float((births[2:].sum() + prior * USUAL_SPLITTING) / (births[1:].sum() + prior))


def fit_smooth(training: Training, *, with_plan: bool = True) -> TransferRates:
    """The same mechanism by penalised maximum likelihood on 0, 1, 2 or more babies.

    logit(r / UNI) is piecewise linear in egg age, with terms for stage and freezing and, `with_plan`, for the number
    of embryos that the clinician chose. logit(UNI) is linear in age, stage and freezing, and is shrunk to 0.70.
    """
    from scipy.optimize import minimize

    tally = tally_of(training)
    splitting, levels = _splitting(tally), tally.levels
    embryo_terms, uterus_terms, spreads = _terms(tally.ages, 3 if with_plan else 1)
    used = kind, step, position = np.nonzero(tally.transfers)
    embryo = embryo_terms[kind, step, position.clip(None, embryo_terms.shape[2] - 1)]
    uterus, observed, split = uterus_terms[kind, step], levels[used], embryo.shape[1]
    # The likelihood depends on the coefficients through two log-odds per cell, so difference in those alone.
    nudge = 1e-5 * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])[..., None]

    def loss(standardised: Floats) -> tuple[float, Floats]:
        coefficients = standardised * spreads
        viable = expit(embryo @ coefficients[:split] + nudge[:, 0])
        uni = expit(_SUGGESTED_LOG_ODDS + uterus @ coefficients[split:] + nudge[:, 1])
        chances = babies(viable * uni, position + 1, uni, splitting)
        cells = -(observed * np.log(chances + 1e-12)).sum(axis=-1)
        slope = np.concatenate([(cells[1] - cells[2]) @ embryo, (cells[3] - cells[4]) @ uterus]) / 2e-5
        value = cells[0].sum() + standardised @ standardised / 2
        return float(value / len(training.rows)), (slope * spreads + standardised) / len(training.rows)

    best = minimize(loss, np.zeros(len(spreads)), jac=True, method="BFGS", options={"gtol": 1e-6})
    if not np.abs(best.jac).max() < 1e-4:
        raise FitError("The smooth rates per embryo did not converge.")
    coefficients = best.x * spreads
    uni = expit(_SUGGESTED_LOG_ODDS + uterus_terms @ coefficients[split:])
    rates = expit(embryo_terms @ coefficients[:split]) * uni[..., None]
    rates[tally.transfers.sum(axis=(1, 2)) == 0] = np.nan
    average = np.average(uni[kind, step], weights=tally.transfers[used])
    note = f"UNI varies with age, stage and freezing, and averages {average:.2f}."
    if tally.transfers[..., 1:].sum() < FEWEST_MULTIPLE_TRANSFERS:
        note += " This clinic has too few transfers of several embryos to determine it, so it is largely assumed."
    return TransferRates(
        age_starts=tally.ages.starts.tolist(),
        rates=with_blanks(rates),
        uni=uni.tolist(),
        splitting=splitting,
        note=note,
    )


def _terms(ages: AgeGroups, plans: int) -> tuple[Floats, Floats, Floats]:
    """Terms of viability by (category, age step, plan), terms of UNI by (category, age step), and their prior SDs."""
    frozen, blastocyst = FROZEN[:, None, None], BLASTOCYST[:, None, None]
    age, plan = (ages.middles[:, None] - 35) / 5, np.arange(1, plans + 1)
    embryo = [
        (1, 3.0),
        (blastocyst, 1.5),
        (frozen, 1.0),
        (age, 1.0),
        *((np.maximum(age - (knot - 35) / 5, 0), 0.6) for knot in (31, 35, 38, 41)),
        (frozen & blastocyst, 0.4),
        (age * blastocyst, 0.2),
        (age * frozen, 0.2),
        (plan >= 2, 0.7),
        (plan >= 3, 0.5),
        *(((plan >= 2) * other, 0.3) for other in (blastocyst, frozen, age)),
    ]
    uterus = [(1, 0.6), (frozen, 0.4), (blastocyst, 0.4), (age, 0.3)]

    def stacked(terms: list[tuple[object, float]]) -> Floats:
        shape = (len(FROZEN), len(ages.starts), plans)
        return np.stack([np.broadcast_to(np.asarray(term, dtype=float), shape) for term, _ in terms], axis=-1)

    return stacked(embryo), stacked(uterus)[:, :, 0], np.array([spread for _, spread in (*embryo, *uterus)])
