"""Recognising one woman at two clinics."""

import numpy as np
import pandas as pd

# Ages may be whole years.
_SAME_BIRTH_YEARS = 1.1


def same_id(rows: pd.DataFrame, elsewhere: pd.DataFrame) -> pd.Series:
    """The rows whose patient may also be in `elsewhere`. It misses nobody, and serves where few are held out."""
    return rows["patient_id"].isin(elsewhere["patient_id"].dropna())


def same_woman(rows: pd.DataFrame, elsewhere: pd.DataFrame) -> pd.Series:
    """As `same_id`, with about the same date of birth too: two clinics may both count their patients from 1."""
    born = _born(elsewhere).groupby(elsewhere["patient_id"]).first()
    apart = np.abs(_born(rows) - born.reindex(rows["patient_id"]).to_numpy())
    return same_id(rows, rows[apart <= _SAME_BIRTH_YEARS])


def _born(rows: pd.DataFrame) -> pd.Series:
    return rows["cycle_date"].dt.year + rows["cycle_date"].dt.day_of_year / 365 - rows["age"]
