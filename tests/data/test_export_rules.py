"""Faults that no single row shows, and that would each train a confident, wrong model."""

from functools import cache

import pytest

from ivfml.data.accepted import read_export
from ivfml.data.settings import Checks
from ivfml.errors import ExportRefusedError
from ivfml.simulate.clinic import Clinic, simulate


@cache
def clean():
    table = simulate(Clinic("own", 900), seed=0).table().drop(columns=["cycle_id", "source_cycle_id"])
    return table.assign(
        patient_id=table["patient_id"].str[2:], year=table["cycle_date"].astype(str).str[:4].astype(int)
    )


def read(table, *accept):
    source = ("cycles.csv", table.drop(columns="year").to_csv(index=False).encode())
    return read_export([source], settings=Checks(accept=accept))


FAULTS = {
    "patient_id.one_spelling": lambda t: {
        "patient_id": t["patient_id"].mask(t["year"] > 2022, t["patient_id"].str[3:])
    },
    "failures_recorded": lambda t: {"live_births": t["live_births"].mask((t["year"] < 2023) & (t["live_births"] == 0))},
    "births_recorded": lambda t: {"live_births": t["live_births"].mask(t["year"] == 2022, 0)},
    "fertilized.unit": lambda t: {"fertilized": (100 * t["fertilized"] / t["oocytes"]).round()},
    "amh.not_99": lambda t: {"amh": t["amh"].fillna(99)},
    "fsh.not_0": lambda t: {"fsh": t["fsh"].fillna(0)},
}


@pytest.mark.parametrize("rule", FAULTS)
def test_the_export_is_refused_until_the_rule_is_accepted(rule):
    faulty = clean().assign(**FAULTS[rule](clean()))
    with pytest.raises(ExportRefusedError, match=f"add {rule} to checks.accept"):
        read(faulty)
    assert len(read(faulty, rule).cycles) == len(clean())


@pytest.mark.parametrize("since", [0, 2025])
def test_hcg_columns_that_changed_places_are_refused(since):
    table = clean().copy()
    rows = table["year"] >= since
    table.loc[rows, ["hcg14", "hcg21"]] = table.loc[rows, ["hcg21", "hcg14"]].to_numpy()
    with pytest.raises(ExportRefusedError, match="changed places"):
        read(table)


def test_different_women_may_have_ids_that_differ_only_in_leading_zeros():
    number = clean()["patient_id"].astype(int)
    paired = clean().assign(patient_id=(number // 2 + 1).astype(str).radd(number.mod(2).map({0: "", 1: "0"})))
    assert read(paired).cycles["patient_id"].nunique() == number.nunique()
