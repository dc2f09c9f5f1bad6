"""Fits a scikit-learn classifier, and turns it into a predictor that is stored as data."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import treelite
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from ivfml.arrays import Floats
from ivfml.candidates.inputs import require_recorded
from ivfml.errors import FitError, NotApplicableError, UsageError
from ivfml.families.family import Training
from ivfml.models.predictors.encoding import ENOUGH_TO_LEARN, Variable, variables
from ivfml.models.predictors.features import everything
from ivfml.models.predictors.linear import Linear
from ivfml.models.predictors.perceptron import Perceptron
from ivfml.models.predictors.predictor import Predictor
from ivfml.models.predictors.some_levels import SomeLevels
from ivfml.models.predictors.tree_ensemble import TreeEnsemble, estimator_table
from ivfml.settings_errors import nearest

FEWEST_IN_LEAF = 10
MOST_TREES = 2_000
MOST_ITERATIONS = 10_000
MOST_UNITS = 500
MOST_CHARACTERS = 30_000_000
_KEEP_ROWS = (
    "GaussianProcessClassifier",
    "KNeighborsClassifier",
    "LabelPropagation",
    "LabelSpreading",
    "NuSVC",
    "RadiusNeighborsClassifier",
    "SVC",
)
# These refer to the positions of encoded columns, or take a Python object.
_UNSUPPORTED = ("categorical_features", "covariance_estimator", "init", "interaction_cst", "monotonic_cst")
_TREE_DEFAULTS = {"min_samples_leaf": ENOUGH_TO_LEARN}
_OTHER_DEFAULTS = {"max_iter": 2_000}
# Workers already use every core, and their output is not shown.
_FIXED = {"n_jobs": None, "verbose": 0}
_ROWS_COMPARED = 500
_AGREEMENT = 1e-5


def _trees(fitted: Any, encoded: tuple[Variable, ...]) -> Predictor:
    return TreeEnsemble.of(treelite.sklearn.import_model(fitted), encoded)


def _boosted_trees(fitted: Any, encoded: tuple[Variable, ...]) -> Predictor:
    """Treelite reads as many rounds as were asked for, which after an early stop is past the end of its arrays."""
    fitted.n_estimators = fitted.n_estimators_
    return _trees(fitted, encoded)


def _one_tree(fitted: Any, encoded: tuple[Variable, ...]) -> Predictor:
    """Treelite imports only ensembles, so the tree goes in as a forest of one."""
    forest = RandomForestClassifier(n_estimators=1)
    forest.estimators_ = [fitted]
    for name in ("n_classes_", "n_outputs_", "n_features_in_"):
        setattr(forest, name, getattr(fitted, name))
    return _trees(forest, encoded)


def _linear(fitted: Any, encoded: tuple[Variable, ...]) -> Predictor:
    weights = np.vstack([fitted.intercept_, fitted.coef_.T])
    return Linear(variables=encoded, coefficients=_against_first(weights).tolist())


def _perceptron(fitted: Any, encoded: tuple[Variable, ...]) -> Predictor:
    *hidden, last = map(np.vstack, zip(fitted.intercepts_, fitted.coefs_, strict=True))
    layers = [layer.tolist() for layer in (*hidden, _against_first(last))]
    return Perceptron(variables=encoded, activation=fitted.activation, layers=layers)


def _against_first(weights: Floats) -> Floats:
    """Express weights as log-odds against the first class. For two classes scikit-learn's already are."""
    return weights if weights.shape[1] == 1 else weights[:, 1:] - weights[:, :1]


_STORED_BY: dict[type, Callable[[Any, tuple[Variable, ...]], Predictor]] = {
    DecisionTreeClassifier: _one_tree,
    ExtraTreesClassifier: _trees,
    GradientBoostingClassifier: _boosted_trees,
    HistGradientBoostingClassifier: _trees,
    LinearDiscriminantAnalysis: _linear,
    LogisticRegression: _linear,
    MLPClassifier: _perceptron,
    RandomForestClassifier: _trees,
}
ESTIMATORS = {kind.__name__: kind for kind in _STORED_BY}


def make_estimator(name: str, parameters: Mapping[str, Any], seed: int = 0) -> Any:
    """Build the named classifier. Raises `UsageError` for an estimator or a parameter that is not allowed."""
    if name not in ESTIMATORS:
        allowed = f" The estimators are {', '.join(ESTIMATORS)}."
        if name.rpartition(".")[2] in _KEEP_ROWS:
            raise UsageError(f"{name} keeps training rows, and a stored model may hold no patient's row.{allowed}")
        raise UsageError(f"'{name}' is not an estimator that can be stored.{nearest(name, ESTIMATORS)}{allowed}")
    estimator = ESTIMATORS[name]()
    known = estimator.get_params()
    for key in parameters:
        if key not in known:
            raise UsageError(f"{name} has no parameter '{key}'.{nearest(key, known)}")
        if key in _UNSUPPORTED:
            raise UsageError(f"the parameter '{key}' cannot be set from params.yaml. Remove it.")
    defaults = _TREE_DEFAULTS if "min_samples_leaf" in known else _OTHER_DEFAULTS
    settings = defaults | dict(parameters) | _FIXED
    if settings.get("random_state") is None:
        settings["random_state"] = seed
    estimator.set_params(**{key: value for key, value in settings.items() if key in known})
    try:
        # scikit-learn would run this check itself, but only on fitting.
        estimator._validate_params()
    except ValueError as error:
        raise UsageError(str(error)) from None
    if parameters.get("loss") == "exponential":
        raise UsageError("Treelite cannot store the chances of the exponential loss. Remove `loss`.")
    _check_sizes(estimator)
    return estimator


def _check_sizes(estimator: Any) -> None:
    settings = estimator.get_params()
    leaf = settings.get("min_samples_leaf")
    if leaf is not None and not (isinstance(leaf, int) and leaf >= FEWEST_IN_LEAF):
        raise UsageError(
            f"min_samples_leaf must be a whole number of rows, at least {FEWEST_IN_LEAF}. A smaller leaf could be one "
            "patient's cycles, and the stored model would give her outcome away."
        )
    for key in ("n_estimators", "max_iter"):
        most = MOST_ITERATIONS if leaf is None else MOST_TREES
        if settings.get(key, 0) > most:
            raise UsageError(f"{key} may be at most {most:,}.")
    layers = settings.get("hidden_layer_sizes", [])
    layers = layers if isinstance(layers, list | tuple) else [layers]
    if not all(isinstance(units, int) and units > 0 for units in layers) or sum(layers) > MOST_UNITS:
        raise UsageError(f"hidden_layer_sizes must be a list such as [16, 8], with at most {MOST_UNITS} units in all.")


def fit_estimator(
    name: str, parameters: Mapping[str, Any], inputs: Sequence[str] | None, training: Training
) -> Predictor:
    require_recorded(inputs or (), training)
    encoded = variables(training.rows, inputs or everything(training.inputs))
    if not encoded:
        raise NotApplicableError("None of its inputs varies in the training rows.")
    seen = np.bincount(training.levels, minlength=len(training.outcome.levels)) > 0
    if seen.sum() < 2:
        raise FitError("Every training row has the same outcome.")
    table = estimator_table(encoded, training.rows)
    estimator = make_estimator(name, parameters, training.seed)
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            estimator.fit(table, training.levels)
        except ConvergenceWarning:
            raise FitError(f"It did not converge in {estimator.max_iter} iterations. Raise max_iter.") from None
        except (ValueError, NotImplementedError) as error:
            # The table is complete and finite, so this is about parameters that do not go together, and quotes no row.
            raise FitError(f"scikit-learn could not fit it: {str(error).partition(chr(10))[0]}") from None

    predictor = _STORED_BY[type(estimator)](estimator, encoded)
    if isinstance(predictor, TreeEnsemble):
        _check_trees(predictor, table, training)
    sample = slice(None, None, -(-len(table) // _ROWS_COMPARED))
    stored = predictor.probabilities(training.rows.iloc[sample])
    if not np.allclose(stored, estimator.predict_proba(table[sample]), rtol=0, atol=_AGREEMENT):
        raise FitError("With these parameters the stored model would not give scikit-learn's own chances.")
    return predictor if seen.all() else SomeLevels(base=predictor, seen=tuple(seen.tolist()))


def _check_trees(predictor: TreeEnsemble, table: Floats, training: Training) -> None:
    if len(predictor.checkpoint) > MOST_CHARACTERS:
        raise FitError(
            f"Its trees would take over {MOST_CHARACTERS // 10**6} MB to store. Raise min_samples_leaf, or use fewer."
        )
    patients = training.patients
    if np.unique(patients, return_counts=True)[1].max() < FEWEST_IN_LEAF:
        return
    for leaves in treelite.gtil.predict_leaf(predictor.trees, table, nthread=1).astype(int).T:
        someone = np.empty(leaves.max() + 1, dtype=patients.dtype)
        someone[leaves] = patients
        others = np.bincount(leaves, patients != someone[leaves])
        if not others[leaves].all():
            raise FitError("One leaf would hold the cycles of a single patient. Raise min_samples_leaf.")
