"""Adds a family's second answer to the candidate that was chosen for its first."""

from dataclasses import replace

from ivfml.data.cycles import Cycles
from ivfml.data.schema import Moment
from ivfml.families.family import LATER, Family, Training
from ivfml.models.inputs import Input, describe_inputs
from ivfml.models.predictors.counts import WhenKnown
from ivfml.models.predictors.predictor import Predictor

_LEAST_ROWS = 100


def with_second_answer(family: Family, training: Training, first: Predictor) -> Predictor:
    """`first` alone where the family has no second answer, `first` gives it too, or the export has too few values."""
    second = family.second_answer
    if second is None or second.column in first.columns or training.rows[LATER].count() < _LEAST_ROWS:
        return first

    known = replace(training, rows=second.revealed(training.rows).dropna(subset=second.column))
    return WhenKnown(column=second.column, before=first, after=second.fit(known))


def later_input(family: Family, training: Training, predictor: Predictor) -> list[Input]:
    """The description of the second answer's column, which may always be left blank."""
    second = family.second_answer
    if second is None or second.column not in predictor.columns:
        return []
    rows, event = Cycles.of(second.revealed(training.rows)), family.outcome.events[0]
    inputs = describe_inputs(
        predictor, event, rows, training.export, moment=Moment.OUTCOME, requires=(), scope_reads=()
    )
    optional = {"required": False, "learns_blank": True}
    return [each.model_copy(update=optional) for each in inputs if each.column.name == second.column]
