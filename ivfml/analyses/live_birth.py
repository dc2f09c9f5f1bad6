"""The boosted-tree paper's description of a cohort: single variables, correlations, one tree and influence."""

import numpy as np
import pandas as pd
from scipy.stats import chi2
from sklearn.tree import DecisionTreeClassifier

from ivfml.analyses.separately import separately
from ivfml.arrays import Floats
from ivfml.exhibits import Cell, Exhibit, Table
from ivfml.families.boosting import influence_exhibit, tune_trees
from ivfml.families.family import Training
from ivfml.models.predictors.encoding import Variable, applicable, variables
from ivfml.models.predictors.features import columns_of, everything, label_of, measured
from ivfml.models.predictors.trees import Trees
from ivfml.stats.marginal import fit_gee

_STRONG_CORRELATION = 0.3
_TREE_DEPTH = 3
_LEAF_ROWS = 30


def analyse(training: Training) -> list[Exhibit]:
    encoded = variables(training.rows, everything(training.inputs))
    table = _measurements(training, encoded)

    def influence() -> list[Exhibit]:
        trees = tune_trees(training).predictor
        assert isinstance(trees, Trees)
        return [influence_exhibit(trees, training.inputs)]

    return separately(
        {
            "Each variable on its own": lambda: [univariate(training, table)],
            "Correlated variables": lambda: [correlations(table)],
            "An example classification tree": lambda: [example_tree(training, table)],
            "The influence of each variable": influence,
        }
    )


def univariate(training: Training, table: pd.DataFrame) -> Table:
    rows: list[list[Cell]] = []
    for label, values in table.items():
        known = values.notna().to_numpy()
        terms = np.column_stack([np.ones(known.sum()), values[known]])
        fit = fit_gee(terms, training.levels[known], training.patients[known])
        estimate, error = float(fit.params[1]), float(fit.bse[1])
        tested: list[Cell] = [estimate, error, float(chi2.sf((estimate / error) ** 2, 1))]
        shown: list[Cell] = (
            tested if fit.converged and np.isfinite(error) and not fit.unbounded.any() else [None, None, None]
        )
        rows.append(
            [label, int(known.sum()), *shown, float(values.mean()), float(values.std()), 1 - float(known.mean())]
        )
    return Table(
        name="univariate",
        title="Each variable on its own",
        note="Log-odds of a birth for one unit more, with errors that allow for a patient's repeated retrievals. "
        "A variable with no finite estimate has none shown.",
        columns=["Variable", "Retrievals", "Estimate", "SE", "p", "Mean", "SD", "Missing"],
        rows=rows,
        counts=["Retrievals"],
        percents=["Missing"],
    )


def correlations(table: pd.DataFrame) -> Table:
    continuous = table.loc[:, table.nunique() > 2]
    matrix = continuous.corr(min_periods=_LEAF_ROWS)
    pairs = matrix.where(np.triu(np.ones(matrix.shape, dtype=bool), 1)).stack()
    strong = pairs[pairs.abs() >= _STRONG_CORRELATION].sort_values(key=abs, ascending=False)
    return Table(
        name="correlations",
        title="Correlated variables",
        note=f"Pairs of continuous variables whose Pearson correlation is at least {_STRONG_CORRELATION} in size.",
        columns=["Variable", "With", "Correlation"],
        rows=[[first, second, float(value)] for (first, second), value in strong.items()],
    )


def example_tree(training: Training, table: pd.DataFrame) -> Table:
    least = max(_LEAF_ROWS, len(table) // 50)
    cart = DecisionTreeClassifier(max_depth=_TREE_DEPTH, min_samples_leaf=least, random_state=training.seed)
    tree = cart.fit(table.fillna(table.median()).to_numpy(), training.levels).tree_

    def leaves(node: int, path: list[str]) -> list[list[Cell]]:
        if tree.children_left[node] < 0:
            return [["; ".join(path) or "Everyone", int(tree.n_node_samples[node]), float(tree.value[node, 0, 1])]]
        label, threshold = table.columns[tree.feature[node]], tree.threshold[node]
        below = leaves(tree.children_left[node], [*path, f"{label} ≤ {threshold:.4g}"])
        return below + leaves(tree.children_right[node], [*path, f"{label} > {threshold:.4g}"])

    return Table(
        name="example-tree",
        title="An example classification tree",
        note="One CART tree, with blanks at the median. It shows how variables interact; it is not used to predict.",
        columns=["Group", "Retrievals", "Birth rate"],
        rows=leaves(0, []),
        counts=["Retrievals"],
        percents=["Birth rate"],
    )


def _measurements(training: Training, encoded: tuple[Variable, ...]) -> pd.DataFrame:
    """Each variable in its own unit, blanks kept, and each category as a yes or no."""
    rows = training.rows
    table: dict[str, Floats] = {}
    for each in encoded:
        label = label_of(each.feature, training.inputs)
        if each.codes:
            blank = rows[each.feature].isna()
            table |= {f"{label}: {code}": np.where(blank, np.nan, rows[each.feature] == code) for code in each.codes}
        else:
            table[label] = np.where(applicable(rows, columns_of(each.feature)[0]), measured(rows, each.feature), np.nan)
    return pd.DataFrame(table)
