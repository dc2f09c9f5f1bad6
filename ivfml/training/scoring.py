"""A model's predictions for cohort rows, ready for the validation statistics and the gate."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivfml.data.schema import Moment
from ivfml.families import catalogue
from ivfml.families.cohort import Cohort
from ivfml.families.family import CATEGORY, DATE, PATIENT, Family, RateLimit
from ivfml.models.model import Model
from ivfml.training.groups import named_groups
from ivfml.validation.predictions import Predictions

_LATEST_MONTHS = 6


def score(model: Model, rows: pd.DataFrame) -> tuple[pd.DataFrame, Predictions]:
    """The rows that the model gives a number for, exactly as when it serves, and those numbers."""
    scored, predictions = _score(model, rows)
    second = catalogue.family(model.family).second_answer
    if second and second.column in model.predictor.columns:
        known, again = _score(model, second.revealed(scored).dropna(subset=second.column))
        predictions = replace(predictions, second=replace(again, when=second.label) if len(known) else None)
    return scored, predictions


def _score(model: Model, rows: pd.DataFrame) -> tuple[pd.DataFrame, Predictions]:
    probabilities = model.probabilities(rows)
    scored = ~np.isnan(probabilities[:, 0])
    rows = rows[scored]
    return rows, Predictions(
        outcome=model.outcome,
        observed=rows[CATEGORY].to_numpy(dtype="int64"),
        model=probabilities[scored],
        patients=rows[PATIENT].to_numpy(dtype="int64"),
        control=model.control.probabilities(rows),
        subgroups=subgroups(catalogue.family(model.family), rows),
    )


def subgroups(family: Family, rows: pd.DataFrame, *, latest: bool = True) -> Mapping[str, NDArray[np.bool_]]:
    age = rows["age"]
    groups = {"Age under 35": age < 35, "Age 35 to 39": (age >= 35) & (age < 40), "Age 40 and over": age >= 40}
    if Moment.TRANSFER.known_by(family.moment):
        groups |= {
            "Fresh": rows["cycle_type"] == "fresh",
            "Frozen": rows["cycle_type"] == "frozen",
            "Single transfer": rows["embryos_transferred"] == 1,
            "Multiple transfer": rows["embryos_transferred"] > 1,
        }
    # A long period can average away a recent change, and it is today's patients who are counselled.
    if latest and len(rows):
        lately = rows[DATE] > rows[DATE].max() - pd.DateOffset(months=_LATEST_MONTHS)
        groups[f"Cycles of {rows[DATE][lately].min():%b %Y} to {rows[DATE].max():%b %Y}"] = lately
    groups |= {label: applies(rows) for label, applies in named_groups(family).items()}
    if family.subgroups:
        groups |= family.subgroups(rows)
    return {label: np.asarray(mask, dtype=bool) for label, mask in groups.items() if 0 < mask.sum() < len(rows)}


def safety_limits(model: Model, predictions: Predictions) -> list[RateLimit]:
    family = catalogue.family(model.family)
    return list(family.rate_limits(predictions, model.options)) if family.rate_limits else []


def follow_up_limit(cohort: Cohort, since: pd.Timestamp, limit: float) -> list[RateLimit]:
    """Blank outcomes are mostly ongoing pregnancies. Many of them lower the training and the validation rates alike,
    so no other criterion would notice."""
    lost = int((cohort.lost[DATE] > since).sum())
    rows = lost + int((cohort.rows[DATE] > since).sum())
    return [RateLimit("lost_to_follow_up", "Mature outcomes that are blank", lost, rows, limit)] if lost else []
