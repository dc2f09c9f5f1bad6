"""The `transfer` family's candidates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivfml.arrays import Floats, with_blanks
from ivfml.errors import FitError
from ivfml.families.family import Training
from ivfml.models.predictors.transfer_rates import TransferRates, categories
from ivfml.stats.chances import expit
from ivfml.stats.numerics.newton import Derivatives, maximise
from ivfml.stats.universal_factors import (
    BLASTOCYST,
    FEWEST_MULTIPLE_TRANSFERS,
    FROZEN,
    SUGGESTED_UNI,
    AgeGroups,
    CountedTransfers,
    Tally,
    babies,
)

CYCLE_TYPES = {"fresh": ~FROZEN[:, None], "frozen": FROZEN[:, None]}
# Identical twins among deliveries from one embryo in the UK register, 2017-2018.
USUAL_SPLITTING = 0.013
_SPLITTING_PRIOR_BIRTHS = 300
_STEP = 1e-3
_DIFFERENCES = np.array([(0, 1, 0), (-0.5, 0, 0.5), (1, -2, 1)]) / _STEP ** np.arange(3)[:, None]
_SUGGESTED_LOG_ODDS = np.log(SUGGESTED_UNI / (1 - SUGGESTED_UNI))


def age_groups(training: Training) -> AgeGroups:
    bands = training.export.bands
    known = bands.get("age") or bands.get("oocyte_age")
    return AgeGroups.banded(known) if known else AgeGroups.moving()


def transfers_in(rows: pd.DataFrame, ages: AgeGroups, outcome: str = "live_births") -> CountedTransfers:
    return CountedTransfers.of(categories(rows), rows["oocyte_age"], rows["embryos_transferred"], rows[outcome], ages)


def tally_of(training: Training) -> Tally:
    return transfers_in(training.rows, age_groups(training)).tally()


def why_no_uni(tally: Tally, among: NDArray[np.bool_]) -> str:
    if tally.multiple_transfers(among) < FEWEST_MULTIPLE_TRANSFERS:
        return f"fewer than {FEWEST_MULTIPLE_TRANSFERS} transfers of several embryos"
    return "no value up to 1 fits the singletons"


def fit_paper(training: Training) -> TransferRates:
    """Least-squares rates and one UNI each for fresh and frozen, with identical twins added as the paper advises."""
    tally = tally_of(training)
    uni, notes = np.empty(tally.counts.shape[:2]), []
    for name, among in CYCLE_TYPES.items():
        value, source = _uni_with_fallback(tally, among)
        uni[among[:, 0]] = value
        notes.append(f"UNI for {name} transfers is {value:.2f}, {source}.")
    return TransferRates(
        age_starts=tally.ages.starts.tolist(),
        rates=with_blanks(tally.rates()[:, tally.ages.group, None]),
        uni=uni[..., None].tolist(),
        splitting=_splitting(tally),
        note=" ".join(notes),
    )


def _uni_with_fallback(tally: Tally, among: NDArray[np.bool_]) -> tuple[float, str]:
    own = float(tally.determined_uni(among))
    if np.isfinite(own):
        return own, "fitted to this clinic"
    why = f"as this clinic's data cannot determine it ({why_no_uni(tally, among)})"
    return SUGGESTED_UNI, f"the paper's suggestion, {why}"


def _splitting(tally: Tally) -> float:
    """Twins among births from one embryo, shrunk to the usual share so that it is never zero."""
    births = tally.counts[:, :, 0].sum(axis=(0, 1))
    prior = _SPLITTING_PRIOR_BIRTHS
    return float((births[2:].sum() + prior * USUAL_SPLITTING) / (births[1:].sum() + prior))


def fit_smooth(training: Training, *, with_plan: bool = True) -> TransferRates:
    """The same mechanism by penalised maximum likelihood on 0, 1, 2 or more babies.

    logit(r / UNI) is piecewise linear in egg age, with terms for stage and freezing. logit(UNI) is linear in the same
    three, and is shrunk to 0.70. `with_plan`, both have terms for the number of embryos that the clinician chose.
    """
    tally = tally_of(training)
    splitting, levels = _splitting(tally), tally.levels
    embryo_terms, uterus_terms, spreads = _terms(tally.ages, 3 if with_plan else 1)
    used = kind, step, position = np.nonzero(tally.transfers)
    cell = kind, step, position.clip(None, embryo_terms.shape[2] - 1)
    embryo, uterus, observed, split = embryo_terms[cell], uterus_terms[cell], levels[used], embryo_terms.shape[-1]
    # A cell's log-likelihood depends on the coefficients through two log-odds, so difference in those alone.
    nudge = _STEP * np.arange(-1, 2)[:, None]

    def likelihood(coefficients: Floats) -> Derivatives:
        viable = expit(embryo @ coefficients[:split] + nudge)[:, None]
        uni = expit(_SUGGESTED_LOG_ODDS + uterus @ coefficients[split:] + nudge)
        cells = (observed * np.log(babies(viable * uni, position + 1, uni, splitting) + 1e-12)).sum(axis=-1)
        # By (order in viability, order in UNI, cell).
        slope = np.einsum("ai,bj,ijc->abc", _DIFFERENCES, _DIFFERENCES, cells)
        mixed = embryo.T * slope[1, 1] @ uterus
        curvature = np.block([[embryo.T * slope[2, 0] @ embryo, mixed], [mixed.T, uterus.T * slope[0, 2] @ uterus]])
        return float(slope[0, 0].sum()), np.concatenate([slope[1, 0] @ embryo, slope[0, 1] @ uterus]), -curvature

    best = maximise(likelihood, np.zeros(len(spreads)), np.diag(spreads**-2.0), reach=1.0, tolerance=1e-5)
    if not best.converged:
        raise FitError("The smooth rates per embryo did not converge.")
    coefficients = best.params
    uni = expit(_SUGGESTED_LOG_ODDS + uterus_terms @ coefficients[split:])
    rates = expit(embryo_terms @ coefficients[:split]) * uni
    rates[tally.transfers.sum(axis=(1, 2)) == 0] = np.nan
    average = np.average(uni[cell], weights=tally.transfers[used])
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
    """Terms of viability and terms of UNI, by (category, age step, plan), and their prior SDs."""
    frozen, blastocyst = FROZEN[:, None, None], BLASTOCYST[:, None, None]
    age, plan = (ages.middles[:, None] - 35) / 5, np.arange(1, plans + 1)
    # One embryo shows only the product of viability and UNI, so data cannot say which of them makes its patients do
    # better. The same prior in both shares the difference about evenly.
    single = (plan == 1) & (plans > 1)
    marker = [(single, 0.5), (plan >= 3, 0.4), *((single * other, 0.2) for other in (blastocyst, frozen, age))]
    embryo = [
        (1, 3.0),
        (blastocyst, 1.5),
        (frozen, 1.0),
        (age, 1.0),
        *((np.maximum(age - (knot - 35) / 5, 0), 0.6) for knot in (31, 35, 38, 41)),
        (frozen & blastocyst, 0.4),
        (age * blastocyst, 0.2),
        (age * frozen, 0.2),
        *marker,
    ]
    uterus = [(1, 0.6), (frozen, 0.4), (blastocyst, 0.4), (age, 0.3), *marker]

    def stacked(terms: Sequence[tuple[object, float]]) -> Floats:
        shape = (len(FROZEN), len(ages.starts), plans)
        return np.stack([np.broadcast_to(np.asarray(term, dtype=float), shape) for term, _ in terms], axis=-1)

    return stacked(embryo), stacked(uterus), np.array([spread for _, spread in (*embryo, *uterus)])
