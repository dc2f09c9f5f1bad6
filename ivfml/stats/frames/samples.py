"""The rows that a formula model is fitted to: their outcome, design matrix, weights and offset."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import gammaln

from ivfml.arrays import Floats, Integers, Mask
from ivfml.errors import FitError, UsageError
from ivfml.stats.estimates import row_weights, whole_numbers
from ivfml.stats.formulas.columns import Columns, label_key, numbers, patient_ids, read, text_notes, usable_rows
from ivfml.stats.formulas.grammar import as_term, parse_model
from ivfml.stats.formulas.matrices import Encoding, encode, numeric
from ivfml.stats.formulas.syntax import column_name

MAX_TRIALS = 10**9


@dataclass(frozen=True, eq=False)
class FittedRows:
    data: pd.DataFrame
    """The whole table, of which `rows` were used."""
    rows: Mask
    outcome: Floats
    weights: Floats
    offset: Floats
    designs: Sequence[Floats]
    """A matrix for each linear predictor of the model."""
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class BinomialRows(FittedRows):
    """`outcome` is the share of successes, and `weights` the number of trials times any frequency weight."""

    encoding: Encoding
    trials: Floats
    constant: float
    """The log of the binomial coefficients, which R includes in the log-likelihood."""

    def patients(self, name: str) -> tuple[Integers, pd.Index]:
        codes, labels = pd.factorize(patient_ids(self.data, name)[self.rows], sort=True)
        return codes, pd.Index(labels, name=name)


def weighted_rows(data: pd.DataFrame, names: Sequence[str], weights: str | None) -> tuple[Mask, Floats, list[str]]:
    """The rows with no blank in `names` and a weight above zero, their weights, and notes on the others."""
    rows, notes = usable_rows(data, [*names, *([] if weights is None else [_name(weights, "weights")])])
    weight = row_weights(None if weights is None else numbers(read(data, [weights], rows), weights), int(rows.sum()))
    if not weight.all():
        notes.append(f"Rows with a weight of zero were left out: {(weight == 0).sum():,}.")
        rows[rows] = weight > 0
    return rows, weight[weight > 0], notes


def binomial_rows(
    formula: str,
    data: pd.DataFrame,
    *,
    patient: str | None = None,
    weights: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
    notes: Sequence[str] = (),
) -> BinomialRows:
    """`notes` say which rows the caller has already left out."""
    response, terms = parse_model(formula)
    if offset is not None:
        terms = replace(terms, offsets=(*terms.offsets, ast.Name(as_term(_name(offset, "offset")))))
    if response.failures and trials is not None:
        raise UsageError("Give either cbind(successes, failures) or trials=, not both.")
    counted = [*response.columns, *([] if trials is None else [_name(trials, "trials")])]
    rows, frequency, left_out = weighted_rows(data, [*counted, *terms.columns, *filter(None, [patient])], weights)
    columns = read(data, counted, rows)
    successes, what = outcome_values(response.values, columns), f"The outcome {response.label}"
    if response.failures:
        total = successes + whole_numbers(outcome_values(response.failures, columns), "The failures", 0, MAX_TRIALS)
    elif trials is not None:
        total = whole_numbers(numbers(columns, trials), f"The column {trials!r}", 0, MAX_TRIALS).astype(float)
    elif weights is not None and ((successes > 0) & (successes < 1)).any():
        # As in R, the weights of a proportion are its trials. Rounding it to three decimals does no harm.
        total, frequency, successes = frequency, np.ones(len(frequency)), successes * frequency
        successes = np.where(np.abs(successes - successes.round()) <= 1e-3 * total, successes.round(), successes)
    else:
        total = np.ones(len(successes))
        if wrong := np.count_nonzero((successes != 0) & (successes != 1)):
            raise FitError(
                f"{what} must be 0 or 1, and is not in {wrong} of {len(total)} rows. For any success, write "
                f"I({response.label} > 0); for counts out of a total, give trials=."
            )
    whole_numbers(successes, "The number of successes", 0, MAX_TRIALS)
    if excess := np.count_nonzero(successes > total):
        raise FitError(f"{what} is above its total in {excess} of {len(total)} rows.")
    if not total.all():
        left_out.append(f"Rows with a total of zero were left out: {(total == 0).sum():,}.")
        rows[rows] = total > 0
        successes, frequency, total = (values[total > 0] for values in (successes, frequency, total))
    if not successes.any() or (successes == total).all():
        raise FitError(f"{what} is the same in every row, so there is nothing to estimate.")
    columns = read(data, terms.columns, rows)
    design, encoding = encode(terms, columns, len(total))
    ways = gammaln(total + 1) - gammaln(successes + 1) - gammaln(total - successes + 1) if total.max() > 1 else 0.0
    return BinomialRows(
        data=data.copy(deep=False),
        rows=rows,
        outcome=successes / total,
        weights=frequency * total,
        offset=encoding.offset(columns, len(total)),
        designs=[design],
        notes=[*notes, *left_out, *text_notes(columns, terms.columns)],
        encoding=encoding,
        trials=total,
        constant=float(np.sum(frequency * ways)),
    )


def outcome_values(node: ast.expr, columns: Columns) -> Floats:
    """An outcome as numbers. A column of yes and no, or of numbers stored as categories, is read as what it means."""
    if not (isinstance(node, ast.Name) and isinstance(values := columns[column_name(node)], pd.Categorical)):
        return numeric(node, columns, {})
    from ivfml.data.read.spelling import flag

    values = values.remove_unused_categories()
    meanings = [flag(label_key(label)) for label in values.categories]
    if set(meanings) == {0, 1}:
        return np.array(meanings, dtype=float).take(np.asarray(values.codes))
    try:
        return numbers(columns, column_name(node))
    except FitError:
        raise FitError(
            f"The outcome {node.id} must be numbers, or a mix of yes and no. For other values, name the event, as in "
            f"I({node.id} == 'live birth')."
        ) from None


def _name(value: object, argument: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{argument} must be the name of a column. Add the values to the table first.")
    return value
