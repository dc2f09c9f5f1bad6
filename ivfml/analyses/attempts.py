"""Transfers by attempt, laid out as in the multi-cycle paper, for the analyses of the families that follow it."""

import numpy as np
import pandas as pd

from ivfml.families.control import age_edges
from ivfml.families.family import PATIENT, Training
from ivfml.families.multi_cycle.exhibits import LAST_ATTEMPT
from ivfml.models.predictors.encoding import variable
from ivfml.models.predictors.features import measured


def attempt_table(training: Training, earlier: str) -> tuple[pd.DataFrame, list[str]]:
    """Each patient's first six transfers, up to her first birth, with the paper's covariates where recorded."""
    rows = training.rows
    rows = rows[~(rows["previous_successful_transfers"] > 0) & (rows[earlier] < LAST_ATTEMPT)]
    rows = rows[~rows.duplicated([PATIENT, earlier])]
    age = variable(rows, "oocyte_age", edges=age_edges(training))
    edges = age.edges if age else ()
    bands = [f"under {edges[0]:g}", *(f"from {edge:g}" for edge in edges)] if edges else ["all"]
    covariates = pd.DataFrame(
        {
            "egg_age": pd.Categorical.from_codes(np.searchsorted(edges, rows["oocyte_age"], side="right"), bands),
            "earlier_birth": measured(rows, "any_birth"),
            "diagnosis": _common(rows, "diagnosis"),
            "dose_1000_iu": rows["gonadotropin_iu"] / 1000,
            "protocol": _common(rows, "protocol"),
            "icsi": rows["icsi"],
            "frozen": (rows["cycle_type"] == "frozen").astype(float),
        },
        index=rows.index,
    )
    # A row with a blank is left out of a fit, so a covariate that is often blank costs more than it tells.
    usable = list(covariates.columns[(covariates.notna().mean() >= 0.8) & (covariates.nunique() > 1)])
    table = covariates.assign(
        patient=rows[PATIENT],
        attempt=rows[earlier].astype(int) + 1,
        embryos=rows["embryos_transferred"],
        babies=rows["live_births"],
        birth=(rows["live_births"] > 0).astype(int),
    )
    return table, usable


def _common(rows: pd.DataFrame, column: str) -> pd.Categorical:
    """The commonest category is the reference, and rare ones join it."""
    encoded = variable(rows, column)
    codes = encoded.codes if encoded else ("all",)
    return pd.Categorical(rows[column].where(rows[column].isin(codes) | rows[column].isna(), codes[0]), codes)
