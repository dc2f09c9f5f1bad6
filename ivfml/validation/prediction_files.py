"""Read predictions of a yes-or-no outcome from a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.data.outcome import Outcome
from ivfml.data.read.source import Sources
from ivfml.data.read.spelling import MISSING, code_key, header_key
from ivfml.data.table import read_table
from ivfml.errors import UsageError
from ivfml.validation.evidence import MIN_PATIENTS
from ivfml.validation.predictions import Predictions

_MOST_SUBGROUPS = 30
_ROWS_NAMED = 5


@dataclass(frozen=True)
class Columns:
    outcome: str
    prediction: str
    patient: str | None = None
    control: str | None = None
    subgroups: Sequence[str] = ()
    events: Sequence[str] = ()
    """The outcome's values that count as the event, where it is not yes or no."""
    percent: bool = False


@dataclass(frozen=True)
class External:
    predictions: Predictions
    rows_in: int
    left_out: dict[str, int]
    without_id: int
    """Rows with a blank patient id. Each counts as a separate patient."""


def read_predictions(sources: Sources, columns: Columns) -> External:
    """Rows with a blank outcome or prediction are left out and counted; any other bad cell is an error."""
    needed = [columns.outcome, columns.prediction, *filter(None, [columns.control])]
    labels = [*filter(None, [columns.patient]), *columns.subgroups]
    if len({header_key(name) for name in (*needed, *labels)}) < len(needed) + len(labels):
        raise UsageError("Give a different column to each option.")
    codes = [*columns.subgroups, *([columns.outcome] if columns.events else [])]
    table = read_table(sources, [*needed, *labels], as_text=[*filter(None, [columns.patient])], as_written=codes)
    if columns.events:
        table[columns.outcome] = _outcome_codes(table[columns.outcome], columns.events)
    rows, left_out = table, {}
    for name in needed:
        if blank := int(rows[name].isna().sum()):
            left_out[f"Blank {name}"] = blank
            rows = rows.dropna(subset=name)

    patients, without_id = np.arange(len(rows)), 0
    if columns.patient:
        # A row without an id stands for a patient of its own.
        numbers = rows[columns.patient].factorize()[0]
        patients = np.where(numbers < 0, len(rows) + patients, numbers)
        without_id = int((numbers < 0).sum())
    if len(np.unique(patients)) < MIN_PATIENTS:
        raise UsageError(
            f"Validation needs at least {MIN_PATIENTS} patients with a value in each of: {', '.join(needed)}."
        )
    predictions = Predictions(
        outcome=Outcome.binary("event", columns.outcome),
        observed=_happened(rows[columns.outcome], columns.events).astype(np.int64),
        model=_probabilities(rows[columns.prediction], columns.percent),
        patients=patients,
        control=_probabilities(rows[columns.control], columns.percent) if columns.control else None,
        subgroups={label: mask for name in columns.subgroups for label, mask in _subgroups(rows[name]).items()},
    )
    return External(predictions, len(table), left_out, without_id)


def _keys(values: pd.Series) -> pd.Series:
    """Each value in a form that ignores letter case, spacing and a spreadsheet's `.0`."""
    return values.map({text: code_key(text) for text in values.dropna().unique()})


def _outcome_codes(values: pd.Series, events: Sequence[str]) -> pd.Series:
    """Blank out words such as NA, unless they are named as the event or are the minus of a plus-or-minus result."""
    keys = _keys(values)
    real = {*map(code_key, events), *(["-"] if (keys == "+").any() else [])}
    return keys.mask(keys.isin(MISSING - real))


def _happened(values: pd.Series, events: Sequence[str]) -> Mask:
    if events:
        wanted = [code_key(event) for event in events]
        if absent := [event for event in wanted if not (values == event).any()]:
            raise UsageError(f"No row has '{absent[0]}' in {values.name}. Check the spelling of --event.")
        return np.asarray(values.isin(wanted))
    remedy = "Name each value that counts as the event with --event."
    if values.dtype.kind != "f":
        raise UsageError(f"{values.name} is not yes or no, or 1 or 0. {remedy}")
    # Only the native column is known to count babies; elsewhere a 2 may as well mean "no" or "unknown".
    counts_babies = header_key(str(values.name)) == header_key("live_births")
    _require(values.isin(range(9 if counts_babies else 2)), f"{values.name} is not yes or no, or 1 or 0", remedy)
    return np.asarray(values > 0)


def _probabilities(values: pd.Series, percent: bool) -> Floats:
    signed = values.dtype == "str" and values.str.endswith("%").all()
    if signed:
        values = pd.to_numeric(values.str.rstrip("% \N{NO-BREAK SPACE}").str.replace(",", "."), errors="coerce")
    elif values.dtype.kind != "f":
        raise UsageError(f"{values.name} does not hold numbers. It needs chances from 0 to 1.")
    top = 100 if percent or signed else 1
    remedy = "Correct these cells." if top > 1 else "It needs chances; for percentages, add --percent."
    _require(values.between(0, top), f"{values.name} is outside 0 to {top}", remedy)
    if percent and not signed and values.max() <= 1:
        raise UsageError(f"No value of {values.name} is above 1, so they seem not to be percentages. Drop --percent.")
    chance = values.to_numpy() / top
    return np.column_stack([1 - chance, chance])


def _subgroups(values: pd.Series) -> dict[str, Mask]:
    """A subgroup for each value, under its commonest spelling, and one for blanks."""
    values = values.fillna("(blank)")
    keys = _keys(values)
    if keys.nunique() > _MOST_SUBGROUPS:
        raise UsageError(f"{values.name} has more than {_MOST_SUBGROUPS} values. Group them into bands first.")
    spellings = {spelt.mode()[0]: key for key, spelt in values.groupby(keys)}
    return {f"{values.name}: {label}": np.asarray(keys == key) for label, key in sorted(spellings.items())}


def _require(valid: pd.Series, problem: str, remedy: str) -> None:
    if len(wrong := valid.index[~valid]):
        more = f" and {len(wrong) - _ROWS_NAMED:,} more" if len(wrong) > _ROWS_NAMED else ""
        rows = ", ".join(map(str, wrong[:_ROWS_NAMED]))
        raise UsageError(f"{problem} in row{'s' * (len(wrong) > 1)} {rows}{more}. {remedy}")
