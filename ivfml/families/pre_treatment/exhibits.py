"""Cumulative births as they were observed, beside the model's chances."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, with_blanks
from ivfml.exhibits import Cell, Exhibit, Table
from ivfml.families.family import CATEGORY, PATIENT, Fitted
from ivfml.families.pre_treatment.cumulative import at_each_retrieval, within
from ivfml.families.pre_treatment.fit import ATTEMPT, RETRIEVALS

_FEWEST_AT_RISK = 10
_OBSERVED = ["If all go on", "If all go on low", "If all go on high", "Birth so far"]
_NOTE = (
    "'If all go on' is the Kaplan-Meier estimate with Greenwood's 95% interval: those who stop, change their source "
    "of eggs or have no mature outcome yet are taken to do as well as those who went on. 'Birth so far' counts them "
    f"as no birth. A figure needs {_FEWEST_AT_RISK} patients at that retrieval."
)


def exhibits(fitted: Fitted) -> list[Exhibit]:
    def checked(rows: pd.DataFrame, name: str, where: str) -> Table:
        first, outcomes = courses(rows)
        predicted = within(at_each_retrieval(fitted.model, first, fitted.model.probabilities(first)[:, 1])[0])
        return cumulative_table(
            name, f"Births within one, two and three retrievals in {where}", first, outcomes, predicted
        )

    return [
        checked(fitted.validation, "cumulative-validation", "the validation period"),
        checked(fitted.training.rows, "cumulative-training", "the training period"),
    ]


def courses(rows: pd.DataFrame) -> tuple[pd.DataFrame, Floats]:
    """First retrievals, and (patients, 3) outcomes of each patient's attempts; NaN once she has left or had a birth."""
    attempts = rows.drop_duplicates([PATIENT, ATTEMPT])
    first = attempts[attempts[ATTEMPT] == 0]
    outcomes = np.full((len(first), RETRIEVALS), np.nan)
    waiting = np.ones(len(first), dtype=bool)
    for attempt in range(RETRIEVALS):
        hers = attempts[attempts[ATTEMPT] == attempt].set_index(PATIENT).reindex(first[PATIENT])
        same_eggs = (hers["donor_eggs"] == 1).to_numpy() == (first["donor_eggs"] == 1).to_numpy()
        outcomes[:, attempt] = np.where(waiting & same_eggs, hers[CATEGORY], np.nan)
        waiting = outcomes[:, attempt] == 0
    return first, outcomes


def kaplan_meier(outcomes: Floats) -> Floats:
    """(3 retrievals, estimate low high), with Greenwood's variance on the log of the chance of no birth."""
    at_risk, births = np.isfinite(outcomes).sum(axis=0), np.nansum(outcomes, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        none = np.cumprod(1 - births / at_risk)
        margin = 1.959964 * np.sqrt(np.cumsum(births / (at_risk * (at_risk - births))))
        return np.asarray(1 - none[:, None] * np.exp(np.outer(margin, [0, 1, -1]))).clip(0, 1)


def _groups(first: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    own, age = first["donor_eggs"] != 1, first["age"]
    yield "Everyone", age.notna()
    yield "Own eggs, under 35", own & (age < 35)
    yield "Own eggs, 35 to 39", own & (age >= 35) & (age < 40)
    yield "Own eggs, 40 and over", own & (age >= 40)
    yield "Donor eggs", ~own


def cumulative_table(
    name: str, title: str, first: pd.DataFrame, outcomes: Floats, predicted: Floats | None = None
) -> Table:
    rows: list[list[Cell]] = []
    for label, group in _groups(first):
        among = group.to_numpy() & (True if predicted is None else np.isfinite(predicted[:, 0]))
        at_risk = np.isfinite(outcomes[among]).sum(axis=0)
        if at_risk[0] < _FEWEST_AT_RISK:
            continue
        figures = [kaplan_meier(outcomes[among]), np.nansum(outcomes[among], axis=0).cumsum() / at_risk[0]]
        if predicted is not None:
            figures.insert(0, predicted[among].mean(axis=0))
        for attempt, values in enumerate(np.column_stack(figures)):
            if at_risk[attempt] >= _FEWEST_AT_RISK:
                rows.append([label, attempt + 1, int(at_risk[attempt]), *with_blanks(values)])
    percents = ["Predicted"] * (predicted is not None) + _OBSERVED
    columns = ["Patients", "Retrievals", "Reached it", *percents]
    return Table(
        name=name, title=title, note=_NOTE, columns=columns, rows=rows, counts=["Reached it"], percents=percents
    )
