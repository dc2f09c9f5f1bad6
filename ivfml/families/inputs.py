"""What a model needs to be told about a patient, and what it saw of each input in training."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ivfml.data.linkage import HISTORY, PLANNED
from ivfml.data.outcome import Floats
from ivfml.data.schema import COLUMNS, Column, Kind
from ivfml.exhibits import Record
from ivfml.families.family import Family, Training
from ivfml.predictors.encoding import ENOUGH_TO_LEARN, EXTREME_RANK, applicable, common_codes
from ivfml.predictors.predictor import Predictor

# These say what kind of treatment it is. A kind that training did not see is refused; other novelty is flagged.
DEFINING = ("cycle_type", "embryos_transferred", "donor_eggs", "carrier", "frozen_eggs", "pgt")
# An input with this share of the influence is not guessed.
_REQUIRED_INFLUENCE = 0.15
_SAMPLE = 500


class Input(Record):
    column: Column
    required: bool
    learns_blank: bool
    """Training had enough blanks to know what one means. Otherwise `typical` stands in, and the row is flagged."""
    typical: float | str | None
    low: float | None = None
    high: float | None = None
    seen: tuple[str, ...] = ()
    influence: float = 0.0
    """Its share of the change in predictions when each input in turn is made typical."""


def describe_inputs(family: Family, predictor: Predictor, training: Training) -> list[Input]:
    recorded = training.export.columns
    names = {"age", *DEFINING, *family.requires, *predictor.columns} & recorded.keys()
    names |= {name for rule in family.scope(training.options) for name in rule.reads}
    described = [
        _describe(training.rows, column)
        for name, column in {**COLUMNS, **recorded}.items()
        if name in names and column.moment.known_by(family.moment) and column.kind not in (Kind.TEXT, Kind.DATE)
    ]
    sample = training.rows.iloc[:: -(-len(training.rows) // _SAMPLE)]
    changes = contributions(predictor, family, described, sample)
    sizes = {name: float(np.nanmean(np.abs(change))) for name, change in changes.items()}
    total = sum(sizes.values()) or 1.0

    def finish(each: Input) -> Input:
        name = each.column.name
        influence = sizes.get(name, 0.0) / total
        essential = name in predictor.columns and (each.column.required or name in family.requires)
        required = name == "age" or essential or (influence >= _REQUIRED_INFLUENCE and not each.learns_blank)
        # Linking supplies these; the family's scope refuses a row whose egg age it cannot tell.
        derived = name in ("oocyte_age", *HISTORY)
        return each.model_copy(update={"influence": influence, "required": required and not derived})

    return [finish(each) for each in described]


def contributions(
    predictor: Predictor, family: Family, inputs: list[Input], rows: pd.DataFrame
) -> Mapping[str, Floats]:
    """For each input: the main event's chance, less its chance had that input alone been typical."""
    event = family.outcome.events[0]
    chance = event.chance(predictor.probabilities(rows))
    changes = {}
    for each in inputs:
        name = each.column.name
        if name in predictor.columns and each.typical is not None:
            typical = {name: each.typical} | ({PLANNED: each.typical} if name == "embryos_transferred" else {})
            changes[name] = chance - event.chance(predictor.probabilities(rows.assign(**typical)))
    return changes


def _describe(rows: pd.DataFrame, column: Column) -> Input:
    values = rows[column.name][applicable(rows, column.name)]
    known = values.dropna()
    blank = Input(column=column, required=False, learns_blank=len(values) - len(known) >= ENOUGH_TO_LEARN, typical=None)
    if len(known) < 2 * EXTREME_RANK:
        return blank
    if not column.numeric:
        seen = common_codes(known)
        return blank.model_copy(update={"seen": seen, "typical": seen[0] if seen else None})
    ordered = np.sort(known.to_numpy()).tolist()
    ends = {"low": ordered[EXTREME_RANK - 1], "high": ordered[-EXTREME_RANK], "typical": ordered[len(ordered) // 2]}
    return blank.model_copy(update=ends)
