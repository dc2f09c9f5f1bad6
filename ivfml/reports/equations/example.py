"""The patient of a worked example. She is made of the inputs' typical values, and is no real person."""

from collections.abc import Iterator
from dataclasses import dataclass

from ivfml.data.cycles import Cycles
from ivfml.data.linkage import HISTORY, LAST_YIELD
from ivfml.data.patients import patients_from
from ivfml.data.schema import GRADES, Kind
from ivfml.families import catalogue
from ivfml.families.answers import answer
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.questions import Question
from ivfml.models.model import Model
from ivfml.reports.cells import exact

Values = dict[str, float | str]


@dataclass(frozen=True)
class Example:
    given: dict[str, str]
    """Her row, as in a file."""
    rows: Cycles
    """As the predictor reads it."""
    predicted: dict[str, float]
    """The numbers that `predict` gives her."""


def example_for(model: Model) -> Example | None:
    """None where the model refuses every patient who is tried."""
    for values in _patients(model):
        given = {name: value if isinstance(value, str) else exact(value) for name, value in values.items()}
        found = answer(model, patients_from([given], model.extra_columns))
        # A mean over draws of her blanks cannot be followed by hand.
        if found.answered[0] and not (model.blanks and model.blanks.drawn(found.cycles, model.reads)[0].any()):
            predicted = {name: float(each[0]) for name, each in model.outcome.columns(found.probabilities).items()}
            return Example(given, found.cycles, predicted)
    return None


def _patients(model: Model) -> Iterator[Values]:
    """The simplest to follow first. Typical values need not go together, so others are tried after her."""
    moment = catalogue.family(model.family).moment
    inputs = [
        each for each in model.inputs if each.column.moment.known_by(moment) and each.column.name not in LAST_YIELD
    ]
    typical: Values = {each.column.name: each.typical for each in inputs if each.typical is not None}
    if "embryos_transferred" in typical:
        typical["embryos_transferred"] = 1
    typical = {name: value for name, value in typical.items() if name not in GRADES[1:]}
    first = typical | {name: 0 for name in HISTORY if name in typical} | {"cycle_type": "fresh"}
    if not (typical.get("frozen_eggs") or typical.get("donor_eggs")):
        first.pop("oocyte_age", None)
    if isinstance(model.predictor, JourneyAnswer) and model.predictor.question is Question.NEXT_RETRIEVAL:
        yield first | {"embryos_frozen": 0}
    grades = next((each.seen for each in inputs if each.column.name == GRADES[0]), ())
    for values in (first, typical):
        yield values
        yield from (values | {GRADES[0]: grade} for grade in grades[1:4])
    counts = {each.column.name for each in inputs if each.column.kind is Kind.COUNT and not each.required}
    yield {name: value for name, value in first.items() if name not in counts - {*HISTORY}}
