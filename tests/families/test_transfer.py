from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ivfml.analyses.transfer import analyse
from ivfml.data.accepted import read_export
from ivfml.data.layouts.layout import load_layout
from ivfml.data.patients import patients_from
from ivfml.data.read.source import read_sources
from ivfml.data.schema import Column, Kind, Moment
from ivfml.families.cohort import build_cohort
from ivfml.families.transfer.definition import FAMILY
from ivfml.families.transfer.fit import fit_paper, fit_smooth
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.job import Job, train
from tests.families.rivals import rivals

pytestmark = pytest.mark.xdist_group("transfer")

REGISTER = Path(__file__).parents[3] / "shared/data/hfea/ar-2017-2018.csv.gz"
PLAN = {"age": 33, "cycle_type": "fresh", "embryo_day": 5, "embryos_transferred": 1}


def training_of(clinic, seed=0):
    return build_cohort(FAMILY, simulate(clinic, seed).export(), Options()).training(Options(), 0)


def rows_of(exhibits, name):
    table = next(each for each in exhibits if each.name == name)
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def printed(trained):
    return FAMILY.tables(trained.model, trained.report.exhibits)


@pytest.fixture(scope="module")
def known():
    return training_of(Clinic(patients=20_000, uni=0.6))


@pytest.fixture(scope="module")
def trained():
    return train(Job("north", "transfer", simulate(Clinic(patients=3000)).export(), Options(), policy_for("transfer")))


@pytest.fixture(scope="module")
def register():
    if not REGISTER.exists():
        pytest.skip("The UK register is not in ../shared.")
    export = read_export(read_sources([REGISTER]), load_layout("hfea"))
    options = Options(transfer={"include_donor_eggs": False})
    return train(Job("uk", "transfer", export, options, policy_for("transfer"), lineup=rivals("transfer")))


@pytest.mark.parametrize("fit", [fit_paper, fit_smooth])
def test_candidates_recover_the_true_chances(known, fit):
    truth = simulate(Clinic(patients=20_000, uni=0.6)).truth().loc[known.rows.index]
    probabilities = fit(known).probabilities(known.rows)
    assert np.abs(probabilities[:, 0] - truth["p_0"]).mean() < 0.02
    double = known.rows["embryos_transferred"] == 2
    assert probabilities[double, 2].sum() / truth["p_2"][double].sum() == pytest.approx(1, abs=0.12)


def test_the_analysis_finds_a_known_uni_and_rejects_independent_embryos(known):
    exhibits = analyse(known)
    for row in rows_of(exhibits, "uni-live_births")[:2]:
        # Rates that differ inside an age group pull the paper's estimate down by about 0.02.
        assert row["UNI low"] < row["UNI"] == pytest.approx(0.6, abs=0.06)
    twins = [row for row in rows_of(exhibits, "tenfold-cross-validation") if row["Outcome"] == "Twins"]
    assert [row["p"] < 0.001 for row in twins] == [row["Model"] == "UNI = 1" for row in twins] == [False, True] * 2
    births, hearts = (rows_of(exhibits, f"rate-per-embryo-{name}")[0] for name in ("live_births", "heartbeats"))
    assert births["Rate low"] < births["Rate"] < min(births["Rate high"], hearts["Rate"])


def test_a_small_clinic_takes_uni_from_the_paper_and_says_so():
    small = training_of(Clinic(patients=100))
    alone = fit_paper(small)
    assert np.unique(alone.uni) == [0.70]
    assert "the paper's suggestion" in alone.note


def test_a_clinic_of_single_fresh_transfers_is_analysed_but_frozen_ones_are_not_scored():
    training = training_of(Clinic(patients=400))
    rows = training.rows
    single = replace(training, rows=rows[(rows["embryos_transferred"] == 1) & (rows["cycle_type"] == "fresh")])
    assert all(row["UNI"] is None for row in rows_of(analyse(single), "uni-live_births"))
    assert np.isnan(fit_smooth(single).probabilities(rows[rows["cycle_type"] == "frozen"])).all()


def test_the_table_is_the_served_model(trained):
    rows = rows_of(printed(trained), "transfer-table-fresh-blastocyst")
    cell = next(row for row in rows if (row["Egg age"], row["Embryos"]) == ("37", 2))
    stored = Model.from_json(trained.model.to_json())
    answer = stored.predict(patients_from([PLAN | {"age": 37.5, "embryos_transferred": 2}]).cycles).iloc[0]
    assert cell["Birth"] == pytest.approx(answer["p_live_birth"])
    assert cell["Multiples"] == pytest.approx(answer["p_multiple"] / answer["p_live_birth"])
    assert cell["Multiples"] == pytest.approx(cell["Twins"] + cell["Triplets or more"])
    assert 0.005 < rows[0]["Multiples"] < 0.03, "one embryo can give identical twins"


def test_the_table_does_not_depend_on_the_wording_of_its_age_groups(trained):
    reworded = [
        each.model_copy(update={"rows": [[f"Alter: {row[0]}", *row[1:]] for row in each.rows]})
        for each in trained.report.exhibits
        if each.name.startswith("transfer-table")
    ]
    for usual, table in zip(printed(trained), FAMILY.tables(trained.model, reworded), strict=True):
        assert [row[1:] for row in table.rows] == [row[1:] for row in usual.rows]


def test_the_table_is_printed_at_a_clinic_with_a_column_of_its_own():
    export = simulate(Clinic(patients=1500)).export()
    column = Column(name="score", moment=Moment.TRANSFER, kind=Kind.NUMBER, label="Score")
    cycles = export.cycles.assign(score=np.arange(len(export.cycles)) % 7.0)
    export = replace(export, cycles=cycles, columns={**export.columns, "score": column})
    trained = train(Job("north", "transfer", export, Options(folds=2), policy_for("transfer")))
    assert trained.model.extra_columns == [column]
    assert 0.2 < rows_of(printed(trained), "transfer-table-fresh-blastocyst")[0]["Birth"] < 0.6


def test_the_limit_on_multiples_goes_by_good_embryos(trained):
    tables = printed(trained)
    most = {row["Egg age"]: row["Fresh blastocyst"] for row in rows_of(tables, "most-embryos")}
    pairs = [row for row in rows_of(tables, "transfer-table-fresh-blastocyst") if row["Embryos"] == 2 and row["Birth"]]
    assert pairs
    for row in pairs:
        assert row["Multiples, if good embryos"] > row["Multiples"]
        assert (most[row["Egg age"]] == "1") == (row["Multiples, if good embryos"] >= 0.2)
    assert "not from a trial" in tables[0].note


def test_thin_cells_say_so(trained):
    rows = rows_of(printed(trained), "transfer-table-fresh-blastocyst")
    assert {
        (row["Transfers within 2 years of that age"] < 30, row["Birth"] is None, row["Remark"]) for row in rows
    } == {
        (True, True, "Too little data"),
        (False, False, ""),
    }


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"pgt": "yes"}, "Genetically tested"),
        ({"embryo_day": 4}, "not of day 3, 5 or 6"),
        ({"embryo_day": None}, "embryo_day is needed"),
        ({"donor_eggs": "yes"}, "oocyte_age is needed"),
        ({"cycle_type": "frozen"}, "oocyte_age is needed"),
        ({"embryos_transferred": 0}, "No embryo"),
        ({"embryos_transferred": 5}, "too few past cycles"),
    ],
)
def test_a_transfer_out_of_scope_gets_a_reason(trained, change, reason):
    answer = trained.model.predict(patients_from([PLAN | change]).cycles).iloc[0]
    assert np.isnan(answer["p_multiple"])
    assert reason in answer["reason"]


@pytest.mark.slow
def test_the_register_gives_the_known_rates_and_uni(register):
    rates = {
        (row["Transfer"], row["Egg age"]): row["Rate"]
        for row in rows_of(register.report.exhibits, "rate-per-embryo-live_births")
    }
    assert rates["fresh blastocyst", "18 to 34"] == pytest.approx(0.374, abs=0.002)
    assert rates["fresh cleavage", "18 to 34"] == pytest.approx(0.213, abs=0.002)
    uni = rows_of(register.report.exhibits, "uni-live_births")[0]
    assert uni["By the paper's method"] == pytest.approx(0.54, abs=0.01)
    assert uni["By the paper's method"] < uni["UNI"] < uni["By the paper's method"] + 0.04


@pytest.mark.slow
def test_the_register_exposes_the_papers_twin_error(register):
    twins = rows_of(register.report.exhibits, "twin-check")[-1]
    assert twins["Paper's method"] == pytest.approx(1048, rel=0.02)
    assert twins["Independent embryos"] == pytest.approx(571, rel=0.02)
    paper = next(each for each in register.report.candidates if each.from_paper)
    assert not paper.chosen
    assert paper.judgement.verdict == "fail"
    assert any("twins" in reason for reason in paper.judgement.reasons)
    assert (register.model.candidate, register.report.judgement.verdict) == ("smooth_with_plan", "pass")


@pytest.mark.slow
def test_a_what_if_holds_the_prognosis_and_the_limit_goes_by_it(register):
    chosen_one, chosen_two = (patients_from([PLAN | {"embryos_transferred": count}]).cycles for count in (1, 2))
    what_if, as_given = register.model.what_if(chosen_one, 2).iloc[0], register.model.predict(chosen_two).iloc[0]
    assert what_if["p_live_birth"] > register.model.predict(chosen_one).iloc[0]["p_live_birth"]
    assert what_if["p_multiple"] > as_given["p_multiple"]
    cell = rows_of(printed(register), "transfer-table-fresh-blastocyst")[1]
    assert cell["Birth, if suited to one"] == pytest.approx(what_if["p_live_birth"])
    # The gate withholds the figures for eggs of 43 and over here.
    tables = FAMILY.tables(register.model.model_copy(update={"withheld": ()}), register.report.exhibits)
    most = {row["Egg age"]: row["Fresh blastocyst"] for row in rows_of(tables, "most-embryos")}
    assert most["18 to 34"] == "1"
    assert most["43 to 44"].startswith(("2", "3"))
