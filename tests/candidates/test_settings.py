import pytest

from ivfml.candidates.lineup import check_lineup
from ivfml.data.schema import COLUMNS
from ivfml.errors import UsageError
from ivfml.families import catalogue
from ivfml.workspace.params import Params
from tests.candidates.test_published import THREE_LEVELS


def checked(text, family="multi_cycle", clinic=None):
    params = Params.parse({"params.yaml": text, "hcg.yaml": THREE_LEVELS}.__getitem__)
    lineup = params.lineup_at(clinic, family)
    check_lineup(catalogue.family(family), params.methods_at(clinic, family), lineup, COLUMNS)
    return lineup


def forest(parameters):
    return f"{{estimator: RandomForestClassifier, parameters: {{{parameters}}}}}"


@pytest.mark.parametrize(
    ("candidate", "message"),
    [
        ("{}", "exactly one of"),
        ("{formula: age, estimator: LogisticRegression}", "exactly one of"),
        ("{formla: age}", "Did you mean 'formula'"),
        ("{formula: age, parameters: {C: 1}}", "`parameters` goes with `estimator`"),
        ("{formula: 'live_births ~ age'}", "the family decides the outcome"),
        ("{formula: '1'}", "names no column"),
        ("{formula: ocyte_age}", "multi_cycle.mine: 'ocyte_age' is not a column. Did you mean 'oocyte_age'"),
        ("{formula: age + hcg14}", "not known until 'early_pregnancy'"),
        ("{formula: hcg_ratio}", "not known until 'early_pregnancy'"),
        ("{formula: I(live_births > 0)}", "not known until 'outcome'"),
        ("{formula: _level}", "_level"),
        ("{formula: C(patient_id)}", "ids and dates are never inputs"),
        ("{formula: I(age.__class__())}", "not allowed"),
        ("{formula: log(diagnosis)}", r"log\(diagnosis\)"),
        ("{formula: 'bs(age, dof=4)'}", "dof"),
        ("{formula: I(diagnosis == 'tube')}", "never 'tube'"),
        ("{estimator: RandomForest}", "Did you mean 'RandomForestClassifier'"),
        ("{estimator: os.system}", "not an estimator"),
        ("{estimator: KNeighborsClassifier}", "keeps training rows"),
        ("{estimator: SVC}", "keeps training rows"),
        ("{estimator: LogisticRegression, inputs: [age, heartbeats]}", "may not read 'heartbeats'"),
        ("{estimator: MLPClassifier, parameters: {hidden_layer_sizes: '(8, 4)'}}", "hidden_layer_sizes"),
        ("{estimator: GradientBoostingClassifier, parameters: {init: zero}}", "cannot be set"),
        (forest("min_sample_leaf: 40"), "Did you mean 'min_samples_leaf'"),
        (forest("min_samples_leaf: 1"), "at least 10"),
        (forest("min_samples_leaf: 0.0001"), "at least 10"),
        (forest("n_estimators: many"), "'n_estimators' parameter"),
        (forest("n_estimators: 1000000"), "at most 2,000"),
        ("{published: hcg.yaml}", "take no `level`"),
        ("{published: ../hcg.yaml}", "inside the workspace"),
    ],
)
def test_a_mistake_in_a_candidate_is_named(candidate, message):
    with pytest.raises(UsageError, match=message):
        checked(f"candidates: {{multi_cycle: {{mine: {candidate}}}}}")


@pytest.mark.parametrize(
    ("family", "text", "message"),
    [
        ("multi_cycle", "candidates: {multicycle: {mine: {formula: age}}}", "Did you mean 'multi_cycle'"),
        ("multi_cycle", "candidates: {multi_cycle: {My model: {formula: age}}}", "lower-case"),
        ("multi_cycle", "candidates: {multi_cycle: {journey: {formula: age}}}", "already has a candidate"),
        ("multi_cycle", "compete: {multi_cycle: [penalized]}", "Did you mean 'penalised'"),
        ("multi_cycle", "compete: {multi_cycle: []}", "at least 1"),
        ("transfer", "candidates: {transfer: {mine: {formula: bmi}}}", "its inputs are cycle_type"),
        ("pre_treatment", "candidates: {pre_treatment: {mine: {formula: previous_cycles}}}", "leaves it out"),
    ],
)
def test_a_mistake_around_the_candidates_is_named(family, text, message):
    with pytest.raises(UsageError, match=message):
        checked(text, family)


def test_values_are_read_as_python_users_type_them():
    text = f"candidates: {{multi_cycle: {{mine: {forest('max_depth: None, ccp_alpha: 1e-4, n_jobs: -1')}}}}}"
    lineup = checked(text + "\ncompete: {multi_cycle: mine}")
    assert lineup.own["mine"].parameters == {"max_depth": None, "ccp_alpha": 0.0001, "n_jobs": -1}
    assert lineup.compete == ("mine",)


def test_a_clinic_adds_replaces_and_removes():
    text = """
    candidates: {multi_cycle: {a: {formula: age}, b: {formula: age}, c: {formula: age}}}
    compete: {multi_cycle: [a]}
    clinics:
      meadow:
        candidates: {multi_cycle: {a: null, b: {estimator: LogisticRegression}, d: {formula: bmi}}}
        compete: {multi_cycle: null}
    """
    here, elsewhere = checked(text, clinic="meadow"), checked(text, clinic="harbour")
    assert {name: each.formula for name, each in here.own.items()} == {"b": None, "c": "age", "d": "bmi"}
    assert (here.compete, elsewhere.compete, list(elsewhere.own)) == (None, ("a",), ["a", "b", "c"])
