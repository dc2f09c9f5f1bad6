import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.validation.splits import patient_folds, training_end

DAYS = pd.Series(pd.date_range("2016-01-01", "2025-12-31"))


def test_the_period_is_the_months_asked_for_where_they_hold_enough_rows():
    assert training_end(DAYS, DAYS, months=12, rows=300) == pd.Timestamp("2024-12-31")


def test_the_period_grows_to_hold_the_rows():
    assert (training_end(DAYS, DAYS, months=12, rows=1000) < DAYS).sum() == 1000


def test_training_keeps_half_of_the_data():
    assert (training_end(DAYS, DAYS, months=12, rows=10_000) >= DAYS).sum() == 1827


def test_two_years_known_only_by_year_split_between_them():
    dates = pd.Series(pd.to_datetime(["2017-07-01"] * 40 + ["2018-07-01"] * 60))
    assert training_end(dates, dates, months=12, rows=30) == pd.Timestamp("2017-07-01")
    assert training_end(dates[:40], dates[:40], months=12, rows=30) is None


@settings(derandomize=True, max_examples=25)
@given(st.integers(0, 2**31), st.integers(2, 10))
def test_a_patients_fold_is_hers_alone_and_folds_are_even(seed, folds):
    patients = np.arange(5000)
    fold = patient_folds(patients, folds, seed)
    assert (patient_folds(patients[::-3], folds, seed) == fold[::-3]).all()
    assert np.abs(np.bincount(fold) / (5000 / folds) - 1).max() < 0.2
