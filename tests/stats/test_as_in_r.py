"""Formulas, weights, counts, tests and intervals against R. `formula_fits.R` makes the figures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import chi2

from ivfml import stats
from ivfml.errors import FitError, UsageError

R = json.loads(Path(__file__).with_name("formula_fits.json").read_text())


@pytest.fixture
def table(cycles):
    n = cycles.embryos + 2
    k = np.minimum(cycles.live_birth * 2 + cycles.patient % 2, n)
    return cycles.assign(w=1 + cycles.patient % 3, o=(cycles.patient % 5 - 2) / 4, n=n, k=k)


def agrees(result, reference, tolerance=1e-4):
    assert result.params.tolist() == pytest.approx(reference["estimate"], abs=tolerance)
    assert result.bse.tolist()[: len(reference["se"])] == pytest.approx(reference["se"], rel=10 * tolerance)
    assert result.llf == pytest.approx(reference.get("loglik", result.llf), abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("reference", R["glm"], ids=lambda reference: reference["formula"][13:45])
def test_a_formula_copied_from_r_gives_glms_fit_and_intervals(table, reference):
    result = stats.logit(reference["formula"], table)
    agrees(result, reference)
    found = result.predict_interval(table.iloc[[0, 49, 899]].assign(dose=[0.01, 2.5, 20]))
    assert found.to_numpy() == pytest.approx(np.array(reference["interval"]), abs=1e-4)


@pytest.mark.parametrize("line", Path(__file__).with_name("formula_terms.tsv").read_text().splitlines())
@pytest.mark.filterwarnings("ignore::ivfml.stats.FitWarning")
def test_terms_give_the_coefficients_that_they_give_in_r(table, line):
    terms, loglik, estimates = line.split("\t")
    table = table.assign(late=table.cycle > 1)
    result = stats.logit(f"live_birth ~ {terms}", table)
    assert result.llf == pytest.approx(float(loglik), abs=1e-5)
    assert sorted(result.params) == pytest.approx(sorted(map(float, estimates.split())), abs=1e-5)
    new = table.astype({"late": int}).head(9)
    assert result.predict(new).tolist() == pytest.approx(result.predict().head(9).tolist())


def test_an_offset_in_the_formula_and_as_an_argument_add_up(table):
    twice = stats.logit("live_birth ~ dose + offset(o)", table, offset="o")
    doubled = stats.logit("live_birth ~ dose + offset(2 * o)", table)
    assert twice.llf == pytest.approx(doubled.llf)
    assert twice.predict(table.head()).tolist() == pytest.approx(doubled.predict(table.head()).tolist())


def test_weights_offsets_and_totals_match_glm(table):
    agrees(stats.logit("live_birth ~ dose", table, weights="w", offset="o"), R["weighted"])
    agrees(stats.logit("I(k / n) ~ dose", table, weights="n"), R["shares"])
    agrees(stats.logit("k ~ dose", table, trials="n"), R["shares"])


def test_gee_matches_geepack_with_an_offset_or_counts(table):
    result = stats.gee("live_birth ~ dose + diagnosis", table, "patient", offset="o")
    agrees(result, R["gee"])
    test = result.wald_test("diagnosis")
    assert [test.df, test.statistic, test.p_value] == pytest.approx(R["gee"]["wald"], rel=1e-3)
    agrees(stats.gee("k ~ dose", table, "patient", trials="n"), R["gee_counts"])


def test_counts_with_a_random_intercept_match_glmer(table):
    agrees(stats.mixed_logit("cbind(k, n - k) ~ dose + offset(o)", table, "patient"), R["mixed"], 1e-3)


def test_a_weighted_multinomial_matches_nnet(table):
    result = stats.multinomial_logit("diagnosis ~ dose", table, "female", weights="w")
    assert result.params.tolist() == pytest.approx(R["multinomial"]["estimate"], abs=1e-4)
    assert result.llf == pytest.approx(R["multinomial"]["loglik"])
    assert result.wald_test("dose").df == 2


def test_the_likelihood_ratio_matches_anova(table):
    small, large = (stats.logit(f"live_birth ~ {terms}", table) for terms in ("dose", "ns(dose, 3) + diagnosis"))
    test = small.lr_test(large)
    assert [test.df, test.statistic, test.p_value] == pytest.approx(R["lr"], rel=1e-5)
    assert large.lr_test(small) == test


def test_a_test_of_a_random_effect_halves_the_p_value(cycles):
    test = stats.mixed_logit("live_birth ~ 1", cycles[:600], "patient").lr_test(
        stats.logit("live_birth ~ 1", cycles[:600])
    )
    assert test.p_value == pytest.approx(chi2.sf(test.statistic, 1) / 2)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda t: stats.logit("live_birth ~ dose + icsi", t[5:]), "same outcome, weights and rows"),
        (lambda t: stats.logit("live_birth ~ log(dose) + icsi", t), "special case"),
        (lambda t: stats.logit("live_birth ~ dose + icsi + offset(o)", t), "special case"),
        (lambda t: stats.logit("live_birth ~ icsi", t), "fewer terms"),
        (lambda t: stats.gee("live_birth ~ dose + icsi", t, "patient"), "no likelihood"),
    ],
)
def test_models_that_are_not_nested_are_not_tested(table, fit, message):
    with pytest.raises(UsageError, match=message):
        stats.logit("live_birth ~ dose", table).lr_test(fit(table))


def test_a_contrast_is_the_coefficient_under_another_reference(cycles):
    result = stats.logit("live_birth ~ diagnosis", cycles)
    wanted = stats.logit("live_birth ~ C(diagnosis, Treatment('idiopathic'))", cycles).odds_ratios().iloc[-1]
    contrast = result.contrast({"diagnosis[T.male]": 1, "diagnosis[T.idiopathic]": -1})
    compared = result.compare(pd.DataFrame({"diagnosis": ["male"]}), pd.DataFrame({"diagnosis": ["idiopathic"]}))
    assert contrast[wanted.index].tolist() == pytest.approx(wanted.tolist(), rel=1e-4)
    assert compared.iloc[0].tolist() == pytest.approx(contrast.tolist())
    with pytest.raises(UsageError, match=r"no coefficient for 'male'. It has: Intercept, diagnosis\[T.idio"):
        result.contrast({"male": 1})


def test_intervals_of_other_models_are_those_of_a_proportion_where_they_reduce_to_one():
    data = pd.DataFrame({"babies": np.repeat([0, 1, 2], [700, 200, 100]), "embryos": 2})
    wanted = stats.logit("I(babies > 0) ~ 1", data).predict_interval(data[:1]).iloc[0].tolist()
    eu = stats.embryo_uterus("babies ~ 1", data, transferred="embryos").predict_interval(data[:1])
    none = stats.multinomial_logit("babies ~ 1", data).predict_interval(data[:1])[0]
    assert eu.iloc[0].tolist() == pytest.approx(wanted, abs=1e-4)
    assert (1 - none.iloc[0][["p", "high", "low"]]).tolist() == pytest.approx(wanted, abs=1e-4)
    pairs = pd.DataFrame({"y": np.repeat([[0, 0], [0, 1], [1, 1]], [250, 200, 50 + 50], axis=0).ravel()})
    mixed, gee = (fit("y ~ 1", pairs.assign(id=pairs.index // 2), "id") for fit in (stats.mixed_logit, stats.gee))
    assert mixed.predict_interval(pairs[:1]).to_numpy() == pytest.approx(gee.predict_interval(pairs[:1]), abs=1e-4)


def test_ten_clusters_of_a_hundred_rows_match_glmer():
    random, cluster = np.random.default_rng(0), np.arange(10).repeat(100)
    x, effects = random.normal(size=1000), random.normal(size=10)
    y = random.random(1000) < expit(-0.8 + 0.5 * x + ((effects - effects.mean()) / effects.std() * 2)[cluster])
    result = stats.mixed_logit("y ~ x", pd.DataFrame({"id": cluster, "x": x, "y": y}), "id")
    assert (result.params["sd_patient"], result.llf) == pytest.approx((2.3097, -463.376), abs=1e-3)


@pytest.mark.parametrize(
    ("term", "spelling"),
    [
        ("dose^2", r"I\(x\^2\)"),
        ("s(dose)", r"ns\(x, df=3\)"),
        ("dose + (1 | patient)", "mixed_logit"),
        ("I(dose > 2 and icsi)", "write &"),
        ("I(1 < dose < 3)", r"\(low < x\) & \(x < high\)"),
        ("dose > 2", r"in I\(\)"),
    ],
)
def test_a_term_that_is_not_read_gets_the_right_spelling(cycles, term, spelling):
    with pytest.raises(UsageError, match=spelling):
        stats.logit(f"live_birth ~ {term}", cycles)


def test_bad_counts_are_refused_and_spread_ones_noted(table):
    with pytest.raises(FitError, match="above its total"):
        stats.logit("n ~ dose", table, trials="embryos")
    with pytest.raises(FitError, match="not negative"):
        stats.logit("live_birth ~ dose", table, weights="o")
    with pytest.raises(UsageError, match="name of a column"):
        stats.logit("live_birth ~ dose", table, weights=table.w)
    result = stats.logit("I(n * live_birth) ~ dose", table.assign(n=table.n.mask(table.index < 4, 0)), trials="n")
    assert result.notes[0] == "Rows with a total of zero were left out: 4."
    assert "standard errors are too small" in result.notes[1]
