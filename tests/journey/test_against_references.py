"""The journey against SciPy, statsmodels, a patient-by-patient simulation of its own chain, and known truth."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ivfml.data.accepted import read_export
from ivfml.data.cycles import Cycles
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import read_sources
from ivfml.data.schema import COLUMNS
from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort, prepare
from ivfml.journey.distributions import Thinning, babies, egg_counts
from ivfml.journey.fitting import fit_stage
from ivfml.journey.likelihoods import Eggs, Thinned, Value
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.stats.chances import expit
from ivfml.training.job import Job, train
from ivfml.training.split import split_cohort
from tests.journey.conftest import CLINICS, Asked, asked

pytestmark = pytest.mark.xdist_group("journey")
DATA = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not DATA.exists(), reason="../shared is absent")


def scores(rows, **means):
    return {name: Value(np.full(rows, mean), np.zeros(rows)) for name, mean in means.items()}


def test_eggs_are_scipy_s_negative_binomial_with_a_geometric_floor():
    counts = np.arange(70)
    right = 0.97 * stats.nbinom.pmf(counts, 6, 6 / (6 + 11)) + 0.03 * stats.geom.pmf(counts + 1, 0.6)
    assert egg_counts(np.array([11.0]), np.array([6.0]), np.array([0.03]), 0.4)[:70, 0] == pytest.approx(right)
    given = scores(70, mean=np.log(11), size=np.log(6), responds=np.log(97 / 3), few=np.log(0.4 / 0.6))
    assert np.exp(Eggs().log_chance(given, {"count": counts})) == pytest.approx(right, abs=1e-10)


def test_embryos_are_scipy_s_beta_binomial_with_the_smallest_counts_reweighted():
    counts, share = np.arange(13), expit(-0.7)
    right = stats.betabinom.pmf(counts, 12, 9 * share, 9 * (1 - share)) * np.exp(np.r_[-1, 0.2, 0.5, np.zeros(10)])
    right /= right.sum()
    thinning = Thinning.of(np.zeros(71), 9.0, np.array([-1, 0.2, 0.5]))
    assert thinning(np.eye(71)[:, [12]], np.array([-0.7]))[:13, 0] == pytest.approx(right)
    given, seen = (
        scores(13, share=-0.7, size=np.log(9), none=-1, one=0.2, two=0.5),
        {"count": counts, "out_of": np.full(13, 12)},
    )
    ways = stats.binom.pmf(counts, 12, 0.5) * 2**12
    assert np.exp(Thinned().log_chance(given, seen)) * ways == pytest.approx(right)
    assert Thinned().expectation(given, seen).mean[0] == pytest.approx(counts @ right)


def test_two_embryos_give_the_transfer_paper_s_chances():
    found = babies(np.array([0.68]), np.full((2, 1), 0.43 / 0.68), np.zeros(1))
    assert found[:, 0] == pytest.approx([0.411912, 0.316176, 0.271912, 0], abs=1e-6)


def test_with_a_flat_prior_a_stage_is_statsmodels_logistic_regression():
    import statsmodels.api as sm

    fit = asked("testing").learner.stage("going_on")
    size = len(fit.params)
    flat = replace(fit.prior, precision=1e-9 * np.eye(size), low=np.full(size, -np.inf), high=np.full(size, np.inf))
    ours, score = fit_stage(fit.rows, flat), fit.rows.scores["goes_on"]
    theirs = sm.Logit(fit.rows.observed.seen["yes"], sm.add_constant(score.values(fit.rows.observed.facts).T)).fit(
        disp=False
    )
    assert np.abs((ours.params - theirs.params) / theirs.bse).max() < 0.2
    assert np.sqrt(np.linalg.inv(ours.information)[0, 0]) == pytest.approx(theirs.bse[0], rel=0.15)


@pytest.fixture(scope="module")
def further():
    history = simulate(replace(CLINICS["testing"], patients=12_000, egg_freezers=3000), seed=8)
    return history, prepare(history.export())


def test_a_transfer_s_chances_are_right_for_each_kind_of_patient(further):
    history, export = further
    rows = build_cohort(catalogue.family("embryo_uterus"), export, Options()).eligible
    truth, told = history.truth().loc[rows.index], asked("testing").answer("transfer").chances(Cycles.of(rows))
    older, tested = rows["oocyte_age"] >= 40, rows["pgt"] == 1
    groups = [
        older & tested,
        older & ~tested,
        ~older & tested,
        ~older & ~tested,
        rows["previous_failed_transfers"] > 2,
        rows["oocytes"] < 4,
    ]
    for group in groups:
        assert 0.85 < truth["p_live_birth"][group].sum() / (1 - told[group, 0]).sum() < 1.18
    double = rows["embryos_transferred"] > 1
    assert 0.8 < truth["p_multiple"][double].sum() / told[double, 2:].sum() < 1.25


@pytest.mark.parametrize(
    ("family", "question"),
    [
        ("pre_treatment", "retrieval"),
        ("egg_freezing", "retrieval"),
        ("live_birth", "embryos_known"),
        ("next_cycle", "next_retrieval"),
    ],
)
def test_sums_over_stages_match_outcomes_that_were_never_fitted(further, family, question):
    rows = build_cohort(catalogue.family(family), further[1], Options()).rows
    told = pd.Series(asked("testing").answer(question).chances(Cycles.of(rows))[:, 1], rows.index)
    for _, third in told.groupby(pd.qcut(told, 3)):
        by_chance = 2 * np.sqrt(third.mean() * (1 - third.mean()) / len(third))
        assert rows["_level"][third.index].mean() == pytest.approx(third.mean(), abs=0.03 + by_chance)


def without(*columns):
    export = simulate(Clinic(patients=1200), seed=6).export()
    cycles = export.cycles.copy()
    for name in columns:
        cycles[name] = cycles[name].where(cycles.index < 0)
    return Asked(replace(export, cycles=cycles, columns={k: v for k, v in export.columns.items() if k not in columns}))


@pytest.mark.parametrize(
    ("columns", "lost"),
    [
        (("embryo1_grade", "embryo2_grade", "embryo3_grade", "embryo_day", "amh", "afc", "fsh"), set()),
        (("hcg14", "hcg21", "pregnancy", "heartbeats"), set()),
        (("oocytes", "mature_oocytes", "eggs_thawed", "fertilized"), {"eggs"}),
        (("embryos_frozen",), {"embryos", "retrieval", "embryos_known"}),
        (("patient_id", "cycle_id", "source_cycle_id"), {"retrieval", "embryos_known"}),
    ],
)
def test_it_answers_what_an_export_still_shows(columns, lost):
    whole, thin = without(), without(*columns)
    cycles = whole.learner.export.cycles
    own = (cycles["cycle_type"] == "fresh") & (cycles["embryos_transferred"] > 0) & (cycles["frozen_eggs"] == 0)
    for question in ("eggs", "embryos", "transfer", "embryos_known", "retrieval"):
        if question in lost:
            with pytest.raises(NotApplicableError, match="It needs"):
                thin.answer(question)
            continue
        rows = own if question in ("transfer", "embryos_known") else cycles["cycle_type"] == "fresh"
        chances = [
            each.answer(question).chances(Cycles.of(each.learner.export.cycles[rows & cycles["oocyte_age"].notna()]))
            for each in (whole, thin)
        ]
        assert chances[1][:, 0].mean() == pytest.approx(chances[0][:, 0].mean(), abs=0.025)


def test_no_stage_has_seen_a_patient_on_whom_a_family_is_judged():
    export = simulate(Clinic(patients=1200), seed=6).export()
    for name in ("pre_treatment", "next_cycle"):
        family = catalogue.family(name)
        split = split_cohort(build_cohort(family, export, Options()), Options(), 0)
        theirs = export.cycles["patient_id"].isin(split.validation["patient_id"])
        spoilt = export.cycles.assign(
            bmi=export.cycles["bmi"].mask(theirs, 40), oocytes=export.cycles["oocytes"] + 9 * theirs
        )
        again = split_cohort(build_cohort(family, replace(export, cycles=spoilt), Options()), Options(), 0)
        fits = [family.candidates[0].fit(each.training).predictor.journey.stages for each in (split, again)]
        assert fits[0] == fits[1]


@pytest.mark.slow
def test_every_family_at_a_clinic_serves_the_same_fit_and_its_dossier_shows_the_stages():
    export = prepare(simulate(Clinic(patients=3000), seed=6).export())
    names = ("embryo_yield", "multi_cycle", "live_birth", "pre_treatment")
    trained = {name: train(Job("own", name, export, Options(), policy_for(name))) for name in names}
    whole = trained["pre_treatment"].model.predictor.journey.stages
    for each in trained.values():
        assert each.model.predictor.journey.stages.items() <= whole.items()
    table = next(each for each in trained["pre_treatment"].report.exhibits if each.name == "journey-stages")
    overall = [row for row in table.rows if row[1] == "All"]
    assert len(overall) == len(whole)
    assert all(0.85 < row[4] < 1.18 for row in overall)


@needs_shared
@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_real_euploid_counts_are_foreseen_by_age():
    """The blastocysts of McCoy et al. (2023), with each cycle scored by a fit to the other patients."""
    embryos = pd.read_excel(DATA / "mccoy" / "obo_deid.xlsx", sheet_name="Embryo data", engine="calamine").dropna(
        subset="Grade at biopsy"
    )
    embryos["euploid"] = embryos["Aneuploidy category"] == 0
    table = embryos.groupby("Cycle ID").agg(
        patient_id=("Patient ID", "first"),
        age=("Age at egg collection", "first"),
        embryos_tested=("euploid", "size"),
        embryos_euploid=("euploid", "sum"),
    )
    table = table.assign(embryos_transferred=0, embryos_frozen=table["embryos_tested"])
    blank = simulate(Clinic(patients=len(table)), seed=0).export()
    cycles = blank.cycles.where(blank.cycles.index.to_series() < 0, axis=0).head(len(table))
    cycles = cycles.assign(
        **{
            name: table[name].to_numpy(float)
            for name in ("age", "embryos_tested", "embryos_euploid", "embryos_frozen", "embryos_transferred")
        },
        patient_id=pd.array(table["patient_id"], "str"),
        cycle_type="fresh",
        pgt=1.0,
        cycle_date=pd.Timestamp("2020-01-15"),
    )
    learner = Asked(replace(blank, cycles=cycles, columns=COLUMNS, as_of=date(2021, 1, 1))).learner
    fit, fold = learner.stage("euploid"), learner.export.cycles["_patient"].to_numpy() % 5
    observed, age = fit.rows.observed, fit.rows.observed.facts["egg_age"]
    expected = np.zeros(len(observed))
    for each in range(5):
        params, held = learner.stage("euploid", fold != each).params, fold[observed.cycles] == each
        expected[held] = fit.rows.expectation(fit.rows.values(params, np.zeros(len(observed)))).mean[held]
    for group in (age < 38, (age >= 38) & (age < 41), age >= 41):
        seen = observed.seen["count"][group].sum()
        assert abs(seen - expected[group].sum()) < 2 * np.sqrt(expected[group].sum())


@needs_shared
@pytest.mark.slow
def test_the_register_s_eggs_and_embryos_of_2016_are_foreseen_from_2015():
    export = read_export(read_sources([DATA / "hfea" / "ar-2015-2016-fresh.csv.gz"]), load_layout("hfea"))
    family = catalogue.family("embryo_yield")
    split = split_cohort(build_cohort(family, export, Options()), Options(), 0)
    answer, rows = family.candidates[0].fit(split.training).predictor, family.second_answer.revealed(split.validation)
    eggs = answer.model_copy(update={"question": "eggs", "levels": 71}).chances(Cycles.of(split.validation))
    for chances, seen in ((eggs, rows["oocytes"]), (answer.chances(Cycles.of(rows)), rows["_level"])):
        at_most = chances.cumsum(axis=1).mean(axis=0)
        assert max(abs(at_most[k] - (seen <= k).mean()) for k in range(30)) < 0.02
