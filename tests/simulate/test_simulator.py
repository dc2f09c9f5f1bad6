from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.data.accepted import read_export
from ivfml.data.linkage import link_export
from ivfml.data.schema import COLUMNS, GRADES
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.simulate.network import DEMO, demo_network, random_network

LARGE = Clinic(patients=20_000)
OUTCOMES = ["hcg14", "hcg21", "hcg14_day", "hcg21_day", "pregnancy", "heartbeats", "live_births"]


@pytest.fixture(scope="module")
def history():
    return simulate(LARGE, seed=1)


@pytest.fixture(scope="module")
def transfers(history):
    return with_truth(history)


def with_truth(history):
    return history.export().cycles.join(history.truth()).query("embryos_transferred > 0")


def read(history):
    return read_export([("export.csv", history.table().to_csv(index=False).encode())], as_of=history.clinic.last)


def test_a_seed_fixes_the_table():
    first, again, other = (simulate(Clinic(patients=50), seed).table() for seed in (3, 3, 4))
    assert first.equals(again)
    assert not first.equals(other)


def test_every_native_column_is_filled_and_breaks_no_rule():
    clinic = Clinic(patients=500, thaw_survival=0.9, aneuploidy=True, egg_freezers=80, expansion_effects=(0.1,) * 6)
    history = simulate(clinic)
    assert set(COLUMNS) - set(link_export(history.export()).columns) == {*GRADES[3:], "embryo_list"}
    direct = history.export().cycles
    pd.testing.assert_frame_equal(
        read(history).cycles[direct.columns].reset_index(drop=True), direct, check_dtype=False
    )


@pytest.mark.parametrize("level", range(4))
def test_the_true_chances_are_calibrated(transfers, level):
    chance, happened = transfers[f"p_{level}"], transfers["babies"].clip(upper=3) == level
    for half in (chance > chance.median(), chance <= chance.median()):
        spread = np.sqrt((chance * (1 - chance))[half].sum())
        assert abs(happened[half].sum() - chance[half].sum()) <= 3.5 * spread


def test_poorer_prognoses_get_two_embryos(transfers):
    alike = transfers.query("oocyte_age < 35 and embryo_day == 5")
    per_embryo = (alike["babies"] / alike["embryos_transferred"]).groupby(alike["embryos_transferred"]).mean()
    assert per_embryo[2] < per_embryo[1] - 0.02


def test_single_embryos_sometimes_split(transfers):
    births = transfers.query("embryos_transferred == 1 and babies > 0")
    assert (births["babies"] == 2).mean() == pytest.approx(0.013, abs=0.004)


def test_hcg_rises_fastest_in_the_uterus(transfers):
    rise = (transfers["hcg21"] / transfers["hcg14"]).groupby(transfers["pregnancy"]).median()
    assert rise["biochemical"] < 1 < rise["ectopic"] < rise["intrauterine"]
    assert set(transfers["hcg21_censoring"]) == {-1, 0, 1}


def test_frozen_transfers_use_embryos_that_an_earlier_retrieval_froze(history):
    cycles = history.export().cycles
    frozen = cycles[cycles["cycle_type"] == "frozen"]
    used = frozen.groupby("source_cycle_id").agg(embryos=("embryos_transferred", "sum"), first=("cycle_date", "min"))
    sources = cycles.set_index("cycle_id").loc[used.index]
    assert (used["embryos"] <= sources["embryos_frozen"]).all()
    assert (used["first"] > sources["cycle_date"]).all()
    assert (sources["embryos_transferred"] == 0).any()


@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.dates(date(2019, 1, 1), date(2026, 6, 30)), st.integers(0, 100))
def test_a_later_export_only_adds_to_an_earlier_one(day, seed):
    history = simulate(Clinic(patients=150, dirty=0.02), seed)
    earlier, later = history.table(day), history.table()
    later = later.iloc[: len(earlier)].copy()
    later[OUTCOMES] = later[OUTCOMES].mask(earlier[OUTCOMES].isna())
    assert earlier.to_csv() == later.to_csv()
    assert (earlier[["cycle_date", "transfer_date"]].max().dropna() <= pd.Timestamp(day)).all()


def test_recent_births_are_pending_while_failures_are_known(transfers):
    recent = transfers[transfers["transfer_date"].between("2026-01-01", "2026-03-31")]
    assert recent["live_births"].isna().equals(recent["babies"] > 0)


def test_the_reader_gives_the_same_export_from_the_saved_table():
    history = simulate(Clinic(patients=400), seed=2)
    direct = history.export().cycles
    pd.testing.assert_frame_equal(
        read(history).cycles[direct.columns].reset_index(drop=True), direct, check_dtype=False
    )


def test_dirty_rows_are_caught_by_the_reader():
    history = simulate(Clinic(patients=800, dirty=0.02), seed=2)
    cycles = read(history).cycles
    assert 0 < 1 - len(cycles) / len(history.table()) < 0.03
    assert cycles["age"].min() > 16
    assert cycles["bmi"].max() < 70


def test_a_collapse_about_halves_births():
    transfers = with_truth(simulate(Clinic(patients=3000, collapse=date(2024, 1, 1))))
    chance = transfers["p_live_birth"].groupby(transfers["cycle_date"] >= "2024-01-01").mean()
    assert chance[True] / chance[False] == pytest.approx(0.55, abs=0.07)


def test_without_signal_every_transfer_has_the_same_chance():
    assert with_truth(simulate(Clinic(patients=200, signal=False)))["p_live_birth"].to_numpy() == pytest.approx(0.3)


def test_a_constant_uni_holds_for_every_transfer():
    assert set(with_truth(simulate(Clinic(patients=200, uni=0.6)))["p_receptive"]) == {0.6}


def test_networks_have_clinics_that_differ():
    assert list(demo_network()) == [clinic.name for clinic in DEMO]
    first, second = (history.clinic for history in random_network([20, 20], seed=5).values())
    assert replace(first, name=second.name) != second
