import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from ivfml.candidates.estimator import ESTIMATORS, fit_estimator, make_estimator
from ivfml.errors import FitError, UsageError
from ivfml.families.family import CATEGORY, PATIENT
from ivfml.models.predictors.predictor import read_predictor
from ivfml.models.predictors.tree_ensemble import estimator_table

QUICK = {
    "DecisionTreeClassifier": {"min_samples_leaf": 30},
    "ExtraTreesClassifier": {"min_samples_leaf": 30, "n_estimators": 5},
    "GradientBoostingClassifier": {"min_samples_leaf": 30, "n_estimators": 5, "subsample": 0.5},
    "HistGradientBoostingClassifier": {"min_samples_leaf": 30, "max_iter": 5},
    "LinearDiscriminantAnalysis": {},
    "LogisticRegression": {"C": 0.1},
    "MLPClassifier": {"hidden_layer_sizes": [4, 3], "tol": 0.01, "activation": "logistic"},
    "RandomForestClassifier": {"min_samples_leaf": 30, "n_estimators": 5},
}
FOREST = "RandomForestClassifier"


@pytest.mark.parametrize("family", ["multi_cycle", "ectopic"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_stored_model_gives_scikit_learns_chances_on_new_rows_and_is_repeatable(training_of, family, name):
    everyone = training_of(family)
    training = replace(everyone, rows=everyone.rows.iloc[::2], seed=3)
    fitted = fit_estimator(name, QUICK[name], None, training)
    assert fit_estimator(name, QUICK[name], None, training).model_dump_json() == fitted.model_dump_json()

    original = ESTIMATORS[name](**QUICK[name])
    if "random_state" in original.get_params():
        original.set_params(random_state=3)
    original.fit(estimator_table(fitted.variables, training.rows), training.levels)
    new = everyone.rows.iloc[1::2]
    expected = original.predict_proba(estimator_table(fitted.variables, new))
    np.testing.assert_allclose(read_predictor(fitted.model_dump(mode="json")).probabilities(new), expected, atol=1e-6)


@pytest.mark.parametrize("family", ["multi_cycle", "ectopic"])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("GradientBoostingClassifier", {"n_estimators": 2000}),
        ("HistGradientBoostingClassifier", {"max_iter": 2000, "early_stopping": True}),
    ],
)
def test_boosting_that_stops_early_is_stored_as_it_stopped(training_of, family, name, parameters):
    training = training_of(family)
    parameters = parameters | {"n_iter_no_change": 2, "tol": 0.01, "min_samples_leaf": 30, "random_state": 1}
    fitted = fit_estimator(name, parameters, None, training)
    table = estimator_table(fitted.variables, training.rows)
    expected = ESTIMATORS[name](**parameters).fit(table, training.levels).predict_proba(table)
    assert fitted.trees.num_tree < 200
    np.testing.assert_allclose(fitted.probabilities(training.rows), expected, atol=1e-6)


def test_a_loss_that_treelite_would_misread_is_refused_before_training():
    with pytest.raises(UsageError, match="exponential"):
        make_estimator("GradientBoostingClassifier", {"loss": "exponential"})


def test_a_level_that_never_occurred_keeps_its_place(training_of):
    training = training_of("transfer")
    levels = np.where(training.levels == 1, 0, training.levels)
    training = replace(training, rows=training.rows.assign(**{CATEGORY: levels}))
    fitted = read_predictor(fit_estimator("LogisticRegression", {}, None, training).model_dump(mode="json"))
    shares = np.bincount(levels, minlength=4) / len(levels)
    np.testing.assert_allclose(fitted.probabilities(training.rows).mean(axis=0), shares, atol=1e-3)


def test_a_leaf_of_one_patients_cycles_is_refused(training_of):
    training = training_of("multi_cycle")
    rows = training.rows.copy()
    rows.loc[rows["bmi"] > 30, CATEGORY] = 0
    rows.loc[rows.index[:12], [PATIENT, "bmi", CATEGORY]] = -1, 65.0, 1
    with pytest.raises(FitError, match="single patient"):
        fit_estimator("DecisionTreeClassifier", {"min_samples_leaf": 10}, ["bmi"], replace(training, rows=rows))


@pytest.mark.parametrize(
    ("name", "parameters", "why"),
    [
        ("LogisticRegression", {"max_iter": 1}, "Raise max_iter"),
        (FOREST, {"bootstrap": False, "oob_score": True}, "bag"),
    ],
)
def test_a_failed_fit_says_why(training_of, name, parameters, why):
    with pytest.raises(FitError, match=why):
        fit_estimator(name, parameters, None, training_of("multi_cycle"))


def test_a_stored_forest_serves_without_scikit_learn(training_of):
    fitted = fit_estimator(FOREST, QUICK[FOREST], ["age"], training_of("multi_cycle"))
    script = (
        "import json, sys, pandas; sys.modules['sklearn'] = None\n"
        "from ivfml.models.predictors.predictor import read_predictor\n"
        "print(read_predictor(json.load(sys.stdin)).probabilities(pandas.DataFrame({'age': [33.0]}))[0, 1])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=fitted.model_dump_json(), text=True)
    assert float(printed) == fitted.probabilities(training_of("multi_cycle").rows.assign(age=33.0))[0, 1]
