from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from ivfml.candidates.formula import fit_formula
from ivfml.errors import FitError, NotApplicableError, UsageError
from ivfml.families.family import CATEGORY, PATIENT
from ivfml.models.predictors.predictor import read_predictor


def stored(predictor):
    return type(predictor).model_validate_json(predictor.model_dump_json())


def changed(training, **columns):
    return replace(training, rows=training.rows.assign(**columns))


def held_in_range(rows, *names):
    return rows.assign(**{name: rows[name].clip(*np.sort(rows[name])[[4, -5]]) for name in names})


def test_a_yes_or_no_outcome_agrees_with_patsy_and_a_glm(training_of):
    training = training_of("multi_cycle")
    text = "bs(oocyte_age, df=4) + embryo_day + cycle_type * I(age > 38)"
    rows = held_in_range(training.rows, "oocyte_age", "embryo_day").assign(born=training.levels)
    expected = smf.logit(f"born ~ {text}", rows.astype({"cycle_type": object})).fit(disp=False).predict()
    np.testing.assert_allclose(stored(fit_formula(text, training)).probabilities(rows)[:, 1], expected, atol=1e-7)


def test_several_levels_agree_with_the_plain_multinomial_fit(training_of):
    training = training_of("ectopic")
    rows = held_in_range(training.rows, "hcg14").assign(level=training.levels)
    expected = smf.mnlogit("level ~ np.log(hcg14)", rows).fit(disp=False).predict()
    np.testing.assert_allclose(fit_formula("log(hcg14)", training).probabilities(rows), expected, atol=0.01)


def test_a_level_that_a_category_never_has_gets_almost_no_chance(training_of):
    training = training_of("transfer")
    single = training.rows["embryos_transferred"].to_numpy() == 1
    training = changed(training, **{CATEGORY: np.where(single, training.levels.clip(max=1), training.levels)})
    chances = fit_formula("bs(oocyte_age, df=4) + C(embryos_transferred)", training).probabilities(training.rows)
    assert chances[single, 2:].max() < 1e-3
    assert chances[~single, 2].mean() == pytest.approx((training.levels[~single] == 2).mean(), abs=1e-3)


@pytest.mark.parametrize(
    "term",
    [
        "bs(bmi, df=5)",
        "cr(bmi, df=3)",
        "poly(bmi, 2)",
        "scale(bmi)",
        "bs(bmi / age, df=4)",
        "bs(bmi, knots=[5, 25, 90])",
        "C(embryos_transferred)",
        "C(diagnosis, Treatment('tubal'))",
    ],
)
def test_a_row_is_scored_alone_as_among_others_and_no_extreme_is_stored(training_of, term):
    training = training_of("multi_cycle")
    rows = training.rows.copy()
    rows.loc[rows.index[0], ["bmi", "age", "embryos_transferred"]] = 61.2345, 18.0, 7.0
    fitted = fit_formula(term, replace(training, rows=rows))
    together = fitted.probabilities(rows)
    assert np.isfinite(together).all()
    for position in (0, 1):
        np.testing.assert_allclose(stored(fitted).probabilities(rows.iloc[[position]]), together[[position]])
    kept = str(fitted.state) + str(fitted.variables)
    assert "61.2345" not in kept
    assert "7.0]" not in kept
    ratios = np.sort(held_in_range(rows.dropna(subset="bmi"), "bmi", "age").eval("bmi / age"))
    assert f"{ratios[-1]:.9f}"[:-1] not in kept


def test_a_comparison_in_an_interaction_gives_every_group_its_own_chance(training_of):
    training = training_of("multi_cycle")
    chances = stored(fit_formula("cycle_type:I(age > 35)", training)).probabilities(training.rows)[:, 1]
    groups = [training.rows["cycle_type"], training.rows["age"] > 35]
    np.testing.assert_allclose(chances, training.rows[CATEGORY].groupby(groups).transform("mean"), atol=1e-6)


def test_a_stored_formula_keeps_the_columns_that_it_was_fitted_with(training_of):
    training = training_of("multi_cycle")
    fitted = fit_formula("cycle_type:I(age > 35)", training).model_dump()
    earlier = {"terms": ["Intercept", "cycle_type[frozen]:I(age > 35)"], "coefficients": [[0.0], [np.log(3)]]}
    rows = pd.DataFrame({"cycle_type": ["frozen", "frozen", "fresh"], "age": [38.0, 30.0, 38.0]})
    np.testing.assert_allclose(read_predictor(fitted | earlier).probabilities(rows)[:, 1], [0.75, 0.5, 0.5])


def test_what_the_functions_learnt_is_stored_in_one_order(training_of):
    state = fit_formula("scale(bmi) + poly(amh, 2) + bs(age, df=4) + cr(afc, df=3)", training_of("multi_cycle")).state
    assert len(state) == 4
    assert list(state) == sorted(state)


def test_common_blanks_are_learnt_and_a_new_category_counts_as_typical(training_of):
    training = training_of("multi_cycle")
    blank = (training.levels == 1) & (np.arange(len(training.rows)) % 2 == 0) | (np.arange(len(training.rows)) % 7 == 0)
    training = changed(
        training, bmi=training.rows["bmi"].mask(blank), diagnosis=training.rows["diagnosis"].fillna("male")
    )
    chance = fit_formula("bmi", training).probabilities(training.rows)[:, 1]
    absent = training.rows["bmi"].isna()
    assert chance[absent] == pytest.approx(training.levels[absent].mean())

    fitted = fit_formula("diagnosis", training)
    novel, usual = fitted.probabilities(pd.DataFrame({"diagnosis": ["new", fitted.variables[0].codes[0]]}))
    np.testing.assert_allclose(novel, usual)


def test_constant_and_repeated_terms_change_nothing(training_of):
    training = changed(training_of("multi_cycle"), icsi=1.0)
    fitted = fit_formula("age + I(2 * age) + icsi + age:icsi", training)
    assert fitted.columns == {"age"}
    np.testing.assert_allclose(*(each.probabilities(training.rows) for each in (fitted, fit_formula("age", training))))


def test_a_formula_that_cannot_be_fitted_says_why(training_of):
    training = training_of("multi_cycle")
    with pytest.raises(FitError, match=r"log\(previous_births\) is infinite"):
        fit_formula("log(previous_births)", training)
    with pytest.raises(FitError, match="did not converge"):
        fit_formula("I(age > 40)", changed(training, **{CATEGORY: training.levels * (training.rows["age"] <= 40)}))
    with pytest.raises(FitError, match="too many different values"):
        fit_formula("C(bmi * age)", training)
    with pytest.raises(FitError, match="coefficients"):
        fit_formula("bs(age, df=20):bs(bmi, df=20)", training)
    with pytest.raises(NotApplicableError, match="does not record: vitamin_d"):
        fit_formula("vitamin_d", training)


@pytest.mark.parametrize("family", ["multi_cycle", "transfer"])
def test_no_coefficient_rests_on_a_few_cycles_or_on_one_patient(training_of, family):
    training = training_of(family)
    position = np.arange(len(training.rows))

    def fitted(cycles, patients):
        rare = np.where(position < cycles, 25.0, np.where(position % 2, 20.0, 30.0))
        owners = np.where(position < cycles, -1 - position % patients, training.patients)
        levels = np.where(position < cycles, position % 2, training.levels)
        return fit_formula(
            "I(oocyte_age == 25)", changed(training, oocyte_age=rare, **{PATIENT: owners, CATEGORY: levels})
        )

    for cycles, patients in [(1, 1), (4, 4), (8, 1)]:
        with pytest.raises(FitError, match="would rest on"):
            fitted(cycles, patients)
    assert fitted(6, 6).probabilities(pd.DataFrame({"oocyte_age": [25.0]}))[0, 1] == pytest.approx(0.5, abs=0.01)


def test_a_stored_formula_that_was_tampered_with_runs_nothing(training_of, tmp_path):
    training = training_of("multi_cycle")
    text = f"I(open('{tmp_path.as_posix()}/ran', 'w'))"
    with pytest.raises(UsageError):
        read_predictor(fit_formula("age", training).model_dump() | {"text": text}).probabilities(training.rows)
    assert not (tmp_path / "ran").exists()
