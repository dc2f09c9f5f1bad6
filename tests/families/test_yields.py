"""The families of eggs and embryos, and what a count adds to validation and the gate."""

from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ivfml.candidates.settings import Lineup
from ivfml.data.outcome import count_range
from ivfml.data.patients import patients_from
from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.families.answers import answer
from ivfml.families.cohort import build_cohort, prepare
from ivfml.families.family import CATEGORY
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.models.predictors.counts import beta_binomial, negative_binomial
from ivfml.models.ranges import CalibrationBand
from ivfml.monitoring.watch import monitor
from ivfml.promotion.gate import judge
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Verdict
from ivfml.reports.dossier import render_dossier
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.stats.counts import beta_binomial_size, fit_log_mean, fit_tilt, negative_binomial_size
from ivfml.training.job import Job, train
from ivfml.training.scoring import score
from ivfml.validation.assess import assess
from ivfml.validation.predictions import Predictions
from tests.families.rivals import rivals

pytestmark = pytest.mark.xdist_group("yields")
OPTIONS, TRAINED = Options(folds=2), date(2024, 6, 30)
EGGS = catalogue.family("oocyte_yield").outcome


@cache
def history():
    return simulate(Clinic(patients=4000), seed=11)


def run(family, export, **more):
    return train(Job("own", family, export, OPTIONS, Policy(), **more))


@cache
def trained(family):
    return run(family, history().export(TRAINED))


@cache
def others():
    return prepare(simulate(Clinic(patients=8000), seed=12).export())


def told(family, *patients):
    return answer(Model.from_json(trained(family).model.to_json()), patients_from(patients)).table


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(0.1, 45), st.floats(0.3, 1000), st.integers(0, 100), st.floats(0.02, 0.98))
def test_the_distributions_and_their_ranges_are_scipys(mean, size, out_of, chance):
    pairs = (
        (negative_binomial(np.array([mean]), np.array([size]), 41), stats.nbinom(size, size / (size + mean))),
        (
            beta_binomial(np.array([out_of], float), np.array([chance]), np.array([size]), 41),
            stats.betabinom(out_of, size * chance, size * (1 - chance)),
        ),
    )
    for found, known in pairs:
        np.testing.assert_allclose(found[0], [*known.pmf(range(40)), known.sf(39)], atol=1e-9)
        (low, high), outwards = np.ravel(count_range(found)).astype(int), known.ppf([0.1, 0.9]).clip(max=40)
        assert low == outwards[0]
        assert outwards[1] - high in (0, 1)
        assert found[0, low : high + 1].sum() >= 0.8


def test_a_range_ends_at_the_number_nearest_to_the_90th_percentile_that_leaves_80_percent():
    shares = [
        [0.3, 0.4, 0.18, 0.12],
        [0.3, 0.4, 0.11, 0.14],
        [0.09, 0.5, 0.29, 0.12],
        [0.3, 0.4, 0.14, 0.07],
        [np.nan] * 4,
    ]
    shares = np.column_stack([shares, 1 - np.sum(shares, axis=1)])
    np.testing.assert_array_equal(count_range(shares), [[0, 0, 1, 0, np.nan], [2, 3, 3, 3, np.nan]])


def test_the_fits_recover_known_means_spreads_and_shapes():
    random = np.random.default_rng(0)
    terms = np.column_stack([np.ones(20_000), random.normal(size=20_000)])
    mean = np.exp(terms @ [1.5, 0.4])
    counts = random.negative_binomial(5, 5 / (5 + mean)).astype(float)
    assert fit_log_mean(terms, counts, np.zeros(2)) == pytest.approx([1.5, 0.4], abs=0.015)
    assert negative_binomial_size(counts, mean) == pytest.approx(5, rel=0.06)
    weak = fit_log_mean(terms, counts, np.array([0, 100]))
    assert terms.T @ (counts - np.exp(terms @ weak)) == pytest.approx([0, 100 * weak[1]], rel=0.03, abs=1e-3)
    successes = random.binomial(12, random.beta(2, 6, 20_000)).astype(float)
    assert beta_binomial_size(successes, np.full(20_000, 12.0), np.full(20_000, 0.25)) == pytest.approx(8, rel=0.06)

    base = negative_binomial(mean, np.full(20_000, 5.0), 41)
    heaped = base * np.r_[3, 1, 2, np.ones(38)]
    drawn = (heaped.cumsum(axis=1) / heaped.sum(axis=1, keepdims=True) < random.random((20_000, 1))).sum(axis=1)
    tilt = fit_tilt(terms[:, :1], drawn, base, np.zeros(1))[0]
    assert 3 * np.exp(tilt[:8]) == pytest.approx([1, 2, 1, 1, 1, 1, 1, 1], rel=0.07)


def judged(*, mean=1.0, size=8.0, older=1.0):
    """The gate on a model whose means, overall or in the older quarter, or whose spread are wrong by known amounts."""
    random = np.random.default_rng(1)
    true, old = np.exp(random.normal(2.2, 0.45, 4000)), np.arange(4000) < 1000
    counts = random.negative_binomial(8, 8 / (8 + true)).clip(max=70)
    model = negative_binomial(true * mean * np.where(old, older, 1), np.full(4000, size), 71)
    control = negative_binomial(np.full(4000, true.mean()), np.full(4000, 3.0), 71)
    found = judge(
        assess(Predictions(EGGS, counts, model, np.arange(4000), control, {"Old": old}), curves=False), Policy()
    )
    return {each.name for each in found.criteria if each.verdict is not Verdict.PASS}


def test_the_gate_passes_the_truth_and_names_each_kind_of_error():
    assert judged() == set()
    assert "observed_expected" in judged(mean=1.25)
    assert "coverage" in judged(size=1000)
    assert "coverage" in judged(size=2)
    assert {"subgroups.mean", "observed_expected"} & judged(older=1.25) == {"subgroups.mean"}


@pytest.mark.parametrize("family", ["oocyte_yield", "embryo_yield"])
def test_it_passes_and_is_right_for_another_clinics_like_patients(family):
    assert trained(family).report.judgement.verdict is Verdict.PASS
    rows = build_cohort(catalogue.family(family), others(), OPTIONS).rows
    first = assess(score(trained(family).model, rows)[1], curves=False)
    assert bool(first.second) == (family == "embryo_yield")
    for evidence in filter(None, [first, first.second]):
        assert evidence.count.model.means.ratio.value == pytest.approx(1, abs=0.05)
        assert 0.8 < evidence.count.model.coverage < 0.9
        assert abs(evidence.count.model.coverage_error.value) < 0.02
        assert evidence.main.model.agreement.ratio.value == pytest.approx(1, abs=0.15)
    page = render_dossier(trained(family).report, trained(family).model, {}, version=1)
    assert ("Once the eggs are counted" in page) == (family == "embryo_yield")


def test_age_alone_gives_the_mean_of_that_age_and_a_wider_range():
    rows = build_cohort(catalogue.family("oocyte_yield"), others(), OPTIONS).rows
    for age in (28, 41):
        alone = told("oocyte_yield", {"age": age}).iloc[0]
        assert alone["oocytes_mean"] == pytest.approx(rows[CATEGORY][(rows["age"] - age).abs() < 1.5].mean(), rel=0.08)
    alone, measured = (
        row for _, row in told("oocyte_yield", {"age": 34}, {"age": 34, "amh": 2.8, "afc": 15}).iterrows()
    )
    assert alone["oocytes_p90"] - alone["oocytes_p10"] > measured["oocytes_p90"] - measured["oocytes_p10"]


def test_her_last_retrieval_counts_whether_it_is_a_field_or_a_row():
    her = {"age": 36}
    new, few, many = told("oocyte_yield", her, her | {"previous_oocytes": 3}, her | {"previous_oocytes": 18})[
        "oocytes_mean"
    ]
    assert few < 0.9 * new < 1.1 * new < many
    earlier = {"cycle_date": "2024-01-01", "oocytes": 3, "embryos_transferred": 1, "live_births": 0}
    rows = [her | {"patient_id": "a", "cycle_type": "fresh"} | each for each in (earlier, {"oocytes": 30})]
    assert told("oocyte_yield", *rows)["oocytes_mean"][1] == pytest.approx(few)


def test_counted_eggs_bound_the_embryos():
    table = told("embryo_yield", *({"age": 35, "amh": 2.5, "oocytes": eggs} for eggs in (None, 1, 2, 20)))
    assert table["eggs_counted"].tolist() == ["no", "yes", "yes", "yes"]
    assert table["p_several_embryos"][1:3].tolist() == [0, 0]
    assert table["embryos_mean"][2] < table["embryos_mean"][0] < table["embryos_mean"][3]


def test_what_the_eggs_rule_out_has_no_range():
    band = CalibrationBand(x=[0, 1], low=[0, 0.7], high=[0.1, 1])
    bands = {"second.no_embryo": band, "second.several_embryos": band}
    patients = patients_from([{"age": 35, "amh": 2.5, "oocytes": eggs} for eggs in (0, 2, 9)])
    table = answer(trained("embryo_yield").model, patients, bands).table
    assert (table["no_embryo_low"] == 1).tolist() == [True, False, False]
    assert (table["several_embryos_high"] == 0).tolist() == [True, True, False]


def test_the_second_answer_can_fail_a_model_by_itself():
    export = history().export(TRAINED)
    later = export.cycles["cycle_date"] > str(trained("embryo_yield").model.trained_until)
    cycles = export.cycles.assign(oocytes=export.cycles["oocytes"].mask(later, export.cycles["oocytes"] * 2))
    # Her last retrieval's eggs would carry the change into the first answer.
    cycles["previous_oocytes"] = prepare(export).cycles["previous_oocytes"]
    # The journey would follow the rise in eggs as a change of level.
    found = run("embryo_yield", replace(export, cycles=cycles), lineup=rivals("embryo_yield"))
    criteria = found.report.judgement.criteria
    failed = {each.name for each in criteria if each.verdict is Verdict.FAIL}
    assert "second.observed_expected" in failed
    assert all(name.startswith("second.") for name in failed)


def test_bands_are_not_taken_for_counts():
    export = replace(history().export(TRAINED), bands={"oocytes": ((1, 5), (6, 10))})
    with pytest.raises(NotApplicableError, match="oocytes only in bands"):
        run("oocyte_yield", export)
    found = answer(run("embryo_yield", export).model, patients_from([{"age": 35, "amh": 2, "oocytes": 3}])).table.iloc[
        0
    ]
    assert found["eggs_counted"] == "no"
    assert "eggs_not_used" in found["flag_codes"]


def test_monitoring_finds_a_fall_in_eggs():
    export = history().export()
    model = run("oocyte_yield", history().export(TRAINED), lineup=rivals("oocyte_yield")).model
    assert monitor(model, export, Policy()).alerts == []
    eggs = export.cycles["oocytes"]
    cycles = export.cycles.assign(oocytes=eggs.mask(export.cycles["cycle_date"] > str(TRAINED), (eggs * 0.7).round()))
    found = monitor(model, replace(export, cycles=cycles), Policy())
    assert any("mean number of eggs is too high" in alert for alert in found.alerts)
    assert "mean-over-time" in [each.name for each in found.exhibits]


def test_the_journey_follows_a_fall_in_eggs():
    export, her = history().export(), patients_from([{"age": 35, "amh": 2.5, "afc": 14}])
    eggs = export.cycles["oocytes"]
    cycles = export.cycles.assign(oocytes=eggs.mask(export.cycles["cycle_date"] > str(TRAINED), (eggs * 0.7).round()))
    before, after = trained("oocyte_yield").model, run("oocyte_yield", replace(export, cycles=cycles)).model
    assert after.candidate == "journey"
    then, now = (answer(each, her).table["oocytes_mean"][0] for each in (before, after))
    assert now / then == pytest.approx(0.7, abs=0.05)


def test_a_teams_formula_is_a_negative_binomial_regression():
    lineup = Lineup(own={"ours": {"formula": "age + log(amh) + log1p(afc)"}}, compete=["ours"])
    found = run("oocyte_yield", history().export(TRAINED), lineup=lineup)
    assert found.model.candidate == "ours"
    unmet = [each.name for each in found.report.judgement.criteria if each.verdict is not Verdict.PASS]
    assert unmet == []
    assert found.report.evidence.log_loss == pytest.approx(trained("oocyte_yield").report.evidence.log_loss, abs=0.05)
