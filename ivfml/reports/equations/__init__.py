"""The equations of the fit that serves, with an example that a reader can work by hand to what `predict` gives."""

import csv
import io

from ivfml.data.outcome import Event, Outcome
from ivfml.errors import PluginError
from ivfml.exhibits import Cell, Exhibit, Section, Text
from ivfml.journey.predictor import JourneyAnswer
from ivfml.models.model import Model
from ivfml.reports.equations import journey, regressions
from ivfml.reports.equations.example import Example, example_for
from ivfml.reports.equations.notation import table

EQUATIONS, EXAMPLE = "Equations", "Worked example"


def has_equations(model: Model) -> bool:
    return isinstance(model.predictor, JourneyAnswer) or regressions.can_write(model.predictor)


def equation_sections(model: Model) -> list[Section]:
    if not has_equations(model):
        return _without(
            "This kind of model is not written out as an equation. Its file, `model.json`, holds all of it."
        )
    try:
        example = example_for(model)
    except PluginError as error:
        return _without(str(error))
    rows = example.rows if example else None
    if isinstance(model.predictor, JourneyAnswer):
        equations, steps = journey.written(model.predictor, rows)
    else:
        equations, steps = regressions.written(model, rows)
    refused = Text(name="no-example", title="No example", note="The model gives no number for its typical inputs.")
    worked = [_patient(example), *steps, _result(model.outcome, example)] if example else [refused]
    return [Section(title=EQUATIONS, exhibits=equations), Section(title=EXAMPLE, exhibits=worked)]


def _without(why: str) -> list[Section]:
    return [Section(title=EQUATIONS, exhibits=[Text(name="no-equation", title="No equation", note=why)])]


def _patient(example: Example) -> Exhibit:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([example.given, example.given.values()])
    note = "She is made of typical values, and is no real person. These two lines are a file for `ivfml predict`."
    return Text(name="example-patient", title="The patient", note=note, preformatted=file.getvalue())


def _result(outcome: Outcome, example: Example) -> Exhibit:
    def summed(event: Event) -> str:
        levels = [outcome.levels[at] for at in event.levels]
        if outcome.count and len(levels) > 2:
            return f"The chance of {event.label}: the sum from {levels[0]} to {levels[-1]}"
        return f"The chance of {event.label}" + f": the sum of {', '.join(levels)}" * (len(levels) > 1)

    meanings = {f"p_{event.name}": summed(event) for event in outcome.events}
    if count := outcome.count:
        meanings[f"{count.name}_mean"] = f"The mean, with {outcome.levels[-1]} counted as {len(outcome.levels) - 1}"
    rows: list[list[Cell]] = [[name, meaning, example.predicted[name]] for name, meaning in meanings.items()]
    return table("example-result", "What this version predicts for her", ["Column", "Is", "Value"], rows)
