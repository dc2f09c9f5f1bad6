"""The statistics against R, scikit-learn, SciPy and hand calculations."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from ivfml.data.outcome import BABIES, BIRTH
from ivfml.validation.assess import assess
from ivfml.validation.calibration import agreement, hosmer_lemeshow
from ivfml.validation.discrimination import auc, bootstrap_auc
from ivfml.validation.intervals import exact_interval
from ivfml.validation.meta import across_clinics, random_effects
from ivfml.validation.predictions import Predictions
from ivfml.validation.sample_size import cox_snell, development_rows, riley_minimum

HERE = Path(__file__).parent
ROWS = pd.read_csv(HERE.parent / "reference" / "predictions.csv")
R = json.loads((HERE.parent / "reference" / "expected.json").read_text())["metrics"]
CLUSTERED = json.loads((HERE / "expected.json").read_text())
BORN, CHANCE, PATIENTS = (ROWS[name].to_numpy() for name in ("live_birth", "p_model", "patient"))


def reference(patients, rows=slice(None)):
    model, control = (np.column_stack([1 - ROWS[name], ROWS[name]])[rows] for name in ("p_model", "p_age"))
    return assess(Predictions(BIRTH, BORN[rows], model, patients[rows], control))


@pytest.fixture(scope="module")
def independent():
    return reference(np.arange(len(ROWS))).main


@pytest.fixture(scope="module")
def clustered():
    return reference(PATIENTS).main


def test_auc_and_delong_errors_match_proc(independent):
    for scores, name in ((independent.model, "auc"), (independent.control, "auc_age")):
        low, high = R[f"{name}_delong_ci"]
        assert scores.auc.value == pytest.approx(R[name], abs=1e-8)
        assert scores.auc.se == pytest.approx((high - low) / 2 / stats.norm.ppf(0.975), rel=1e-6)
        assert (scores.auc.low, scores.auc.high) == pytest.approx((low, high), abs=1e-3)  # ours is on the logit scale
    gain = independent.auc_gain
    assert 2 * stats.norm.sf(gain.value / gain.se) == pytest.approx(R["delong_paired_p"], rel=1e-5)


def test_calibration_matches_glm_and_rms(independent):
    model = independent.model
    assert model.intercept.value == pytest.approx(R["calibration_in_the_large"]["estimate"]["(Intercept)"], abs=1e-7)
    assert model.slope.value == pytest.approx(R["calibration_line"]["estimate"]["lp"], abs=1e-7)
    assert model.brier == pytest.approx(R["val_prob"]["Brier"], abs=1e-8)
    assert model.spiegelhalter.statistic == pytest.approx(R["val_prob"]["S:z"], abs=1e-6)
    assert model.spiegelhalter.p == pytest.approx(R["val_prob"]["S:p"], abs=1e-6)


def test_clustered_errors_match_geepack_and_obuchowski(clustered):
    patients = len(set(PATIENTS))
    small_sample = math.sqrt(patients / (patients - 1))
    assert clustered.model.slope.se == pytest.approx(CLUSTERED["slope_se"] * small_sample, rel=1e-4)
    assert clustered.model.intercept.se == pytest.approx(CLUSTERED["intercept_se"] * small_sample, rel=1e-5)
    assert clustered.model.auc.se == pytest.approx(CLUSTERED["clustered_auc_se"], rel=1e-3)


def test_copies_of_a_patient_add_no_precision(clustered):
    copied = reference(PATIENTS, np.tile(np.arange(len(ROWS)), 4)).main
    for name in ("auc", "slope", "intercept"):
        assert getattr(copied.model, name).se == pytest.approx(getattr(clustered.model, name).se, rel=1e-3)
    assert copied.model.agreement.ratio.low == pytest.approx(clustered.model.agreement.ratio.low)
    assert copied.model.agreement.z == pytest.approx(clustered.model.agreement.z)


def test_bootstrap_is_the_auc_of_resampled_patients():
    tied = CHANCE.round(1)
    codes = np.unique(PATIENTS, return_inverse=True)[1]
    draws = np.random.default_rng(3).integers(codes.max() + 1, size=(5, codes.max() + 1))
    weights = (np.bincount(draw, minlength=codes.max() + 1)[codes] for draw in draws)
    expected = [metrics.roc_auc_score(BORN, tied, sample_weight=weight) for weight in weights]
    assert bootstrap_auc(BORN == 1, tied, PATIENTS, resamples=5, seed=3) == pytest.approx(expected)


def test_bootstrap_agrees_with_the_closed_form():
    draws = bootstrap_auc(BORN == 1, CHANCE, PATIENTS, seed=1)
    assert len(draws) == 2000
    assert draws.std() == pytest.approx(auc(BORN == 1, CHANCE, PATIENTS).se, rel=0.05)


def test_several_levels_match_scikit_learn():
    random = np.random.default_rng(0)
    model, control = random.dirichlet([5, 3, 2, 1], (2, 600))
    observed = (random.random(600)[:, None] > model.cumsum(axis=1)).sum(axis=1)
    evidence = assess(Predictions(BABIES, observed, model, np.arange(600), control))
    assert evidence.log_loss == pytest.approx(metrics.log_loss(observed, model))
    assert evidence.confusion == metrics.confusion_matrix(observed, model.argmax(axis=1)).tolist()
    assert evidence.misclassification == pytest.approx(1 - metrics.accuracy_score(observed, model.argmax(axis=1)))
    saved = metrics.log_loss(observed, control, normalize=False) - metrics.log_loss(observed, model, normalize=False)
    assert evidence.against_control.log_likelihood_ratio == pytest.approx(saved)
    twins, chance, found = observed >= 2, model[:, 2:].sum(axis=1), evidence.metrics()
    assert found["multiple.auc"] == pytest.approx(metrics.roc_auc_score(twins, chance))
    assert found["multiple.brier"] == pytest.approx(metrics.brier_score_loss(twins, chance))
    assert found["multiple.log_loss"] == pytest.approx(metrics.log_loss(twins, chance))


def test_hosmer_lemeshow_keeps_ties_together_and_has_g_degrees_of_freedom():
    chance = np.repeat([0.2, 0.5], 100)
    happened = np.r_[np.arange(100) < 30, np.arange(100) < 45]
    found = hosmer_lemeshow(happened, chance)
    assert (found.statistic, found.degrees_of_freedom) == (pytest.approx(10**2 / 16 + 5**2 / 25), 2)
    assert found.p == pytest.approx(math.exp(-7.25 / 2))


def test_observed_expected_is_jeffreys_interval_for_equal_independent_rows():
    found = agreement(np.arange(1000) < 250, np.full(1000, 0.2), np.arange(1000))
    low, high = stats.beta.ppf([0.025, 0.975], 250.5, 750.5) / 0.2
    assert (found.ratio.value, found.ratio.low, found.ratio.high) == pytest.approx((1.25, low, high), abs=1e-4)
    assert found.z == pytest.approx(0.05 / math.sqrt(0.25 * 0.75 / 999))


def test_exact_interval_matches_the_ectopic_paper_and_closed_forms():
    assert exact_interval(25, 39) == pytest.approx((0.4718, 0.7880), abs=5e-5)
    assert exact_interval(0, 100) == pytest.approx((0, 1 - 0.025**0.01))
    assert exact_interval(100, 100, 0.9) == pytest.approx((0.05**0.01, 1))
    assert exact_interval(0, 0) == (0, 1)


@pytest.mark.parametrize("case", CLUSTERED["meta"])
def test_random_effects_match_metafor(case):
    found = random_effects(case["y"], case["se"])
    ours = (found.value, found.low, found.high, found.between, found.heterogeneity, *found.prediction)
    theirs = (*(case[key] for key in ("value", "low", "high", "tau", "i2")), *case["prediction"])
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_parts_of_one_clinic_summarise_to_the_whole(clustered):
    parts = {f"part{part}": reference(PATIENTS, part == PATIENTS % 3) for part in range(3)}
    table, *forests = across_clinics(parts)
    whole = (clustered.model.auc, clustered.model.agreement.ratio, clustered.model.slope)
    assert [row[2] for row in table.rows] == pytest.approx([each.value for each in whole], abs=0.02)
    assert [[row.label for row in forest.rows] for forest in forests] == [[*parts, "All clinics"]] * 3
    assert [len(forest.rows) for forest in across_clinics({"only": parts["part0"]})] == [1, 1, 1]


def test_each_of_rileys_criteria_can_decide():
    assert riley_minimum(24, 0.174, 0.1) == 2038  # 24 / (-0.1 ln(1 - 0.1/0.9))
    assert riley_minimum(24, 0.174, 0.288) == 662  # optimism asks for a shrinkage of 0.905
    assert riley_minimum(1, 0.5, 0.2) == 385  # 1.96² / 4 / 0.05²
    assert development_rows(20, 0.32, 0.68) > development_rows(20, 0.32, 0.78)
    assert development_rows(20, 0.32, 0.4) == development_rows(20, 0.32, 0.55)


def test_cox_snell_matches_a_simulated_score():
    random = np.random.default_rng(0)
    happened = random.random(200_000) < 0.174
    distance = math.sqrt(2) * stats.norm.ppf(0.89)
    score = random.normal(happened * distance)
    event, other = 0.174 * stats.norm.pdf(score, distance), 0.826 * stats.norm.pdf(score)
    gained = stats.bernoulli(0.174).entropy() + np.log(np.where(happened, event, other) / (event + other)).mean()
    assert cox_snell(0.174, 0.89) == pytest.approx(1 - math.exp(-2 * gained), abs=0.005)


def test_one_event_on_the_likeliest_row_is_no_surer_than_one_in_so_many_rows():
    chance = np.r_[0.02, np.full(13, 0.0002)]
    found = agreement(np.arange(14) == 0, chance, np.arange(14))
    assert (found.rate_low, found.rate_high) == pytest.approx(stats.beta.ppf([0.025, 0.975], 1.5, 13.5))
