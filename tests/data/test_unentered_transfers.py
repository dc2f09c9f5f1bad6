"""Default zeros in the columns before an outcome, and what must not be taken for them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ivfml.data.belief import DUE_DAYS, believe
from ivfml.families.cohort import prepare
from ivfml.journey.records import Records
from ivfml.simulate.clinic import Clinic, simulate

BEGAN = "2025-03-01"


@cache
def clean(patients):
    return simulate(Clinic(patients=patients), seed=2).export()


def without_transfers(export, kinds, frozen_instead=0.0):
    cycles = export.cycles.copy()
    rows = (cycles["cycle_date"] >= BEGAN) & cycles["cycle_type"].isin(kinds)
    kept = np.random.default_rng(0).binomial(cycles["embryos_transferred"].astype(int), frozen_instead)
    cycles["embryos_frozen"] += kept * rows
    cycles.loc[rows, [*DUE_DAYS, "transfer_date"]] = None
    cycles.loc[rows, ["embryos_transferred", "live_births"]] = 0
    return replace(export, cycles=cycles)


@pytest.mark.parametrize("patients", [400, 2000])
@pytest.mark.parametrize("kinds", [["fresh"], ["frozen"], ["fresh", "frozen"]])
def test_transfers_that_are_not_entered_cost_no_patient_her_embryos(kinds, patients):
    export = prepare(without_transfers(clean(patients), kinds))
    (habit,) = export.habits
    assert (habit.column, habit.cycle_type) == ("embryos_transferred", kinds[0] if len(kinds) == 1 else "")
    assert abs((np.datetime64(habit.first) - np.datetime64(BEGAN)).astype(int)) < 60
    made, right = (Records(each).stages["embryos"].seen["count"] for each in (export, prepare(clean(patients))))
    assert made[-100:].mean() == pytest.approx(right[: len(made)][-100:].mean(), rel=0.05)


@pytest.mark.parametrize("patients", [400, 2000])
@pytest.mark.parametrize("fit_to_freeze", [1.0, 0.8])
def test_a_clinic_that_now_freezes_all_its_embryos_is_believed(fit_to_freeze, patients):
    assert believe(without_transfers(clean(patients), ["fresh"], fit_to_freeze)).habits == ()


@pytest.mark.parametrize("name", ["amh", "afc"])
def test_a_reserve_that_is_0_for_everyone_was_not_measured(name):
    cycles = clean(400).cycles
    since = cycles["cycle_date"] >= BEGAN
    found = believe(replace(clean(400), cycles=cycles.assign(**{name: cycles[name].mask(since, 0)}))).cycles
    assert found[name][since & (cycles["cycle_type"] == "fresh")].isna().all()
    assert found[name].count() > 0.95 * cycles[name][~since].count()
