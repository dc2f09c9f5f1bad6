"""Answers for new patients. The pages, the API, `ivfml predict`, Python and MLflow's pyfunc all call `answer`."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from ivfml.data.notices import NO_FIGURE, Code, Notice
from ivfml.data.patients import Patients
from ivfml.families import catalogue
from ivfml.families.family import BORROWING
from ivfml.models.answers import Answers
from ivfml.models.inputs import DEFINING
from ivfml.models.model import Model
from ivfml.models.ranges import Bands, with_level
from ivfml.models.scope import Exclusion

_UNADJUSTED = Notice(
    Code.OUT_OF_SCOPE,
    "This model was not built to compare numbers of embryos, and could greatly understate the chance of twins",
    next_step=NO_FIGURE,
)


def answer(
    model: Model, patients: Patients, bands: Bands | None = None, *, explain: bool = False, embryos: int | None = None
) -> Answers:
    """The model's answers and its family's. `bands` give the ranges, and `embryos` is as in `Model.what_if`."""
    family = catalogue.family(model.family)
    if model.scope is None:
        model = model.model_copy(update={"scope": scope_of(model)})
    # A blank in a defining column is a matter for the scope. To a predictor it is only a value that is not known.
    used = (model.reads - {*DEFINING}) | {name for rule in scope_of(model) for name in rule.reads}
    doubts = [(doubt.notice, doubt.rows) for doubt in patients.doubts if not used.isdisjoint(doubt.affects)]
    answers = model.answers(patients.linked, [*patients.faults, *doubts], explain=explain, embryos=embryos)
    answers = replace(answers, bands=with_level(bands or {}, model.level, model.outcome))
    if embryos is not None and model.candidate not in (*(each.name for each in family.candidates), *BORROWING):
        # The gate sees only the number that each patient was given, so nothing vouches for another.
        answers = answers.refusing([(_UNADJUSTED, patients.typed["embryos_transferred"] != embryos)])
    if family.answers:
        further = family.answers(model, answers.answered_cycles.frame, answers.probabilities[answers.answered])
        answers = answers.adding({name: answers.spread(values) for name, values in further.items()})
    return family.advise(model, answers) if family.advise else answers


def table(model: Model, patients: Patients, bands: Bands | None = None, *, explain: bool = False) -> pd.DataFrame:
    """The table of `answer`, for any number of patients."""
    return stacked(patients.in_parts(lambda part: answer(model, part, bands, explain=explain).table))


def stacked(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The parts' tables as one. In a part where no row has a number, a family's column of text may look numeric."""
    return pd.concat(parts).infer_objects()


def scope_of(model: Model) -> tuple[Exclusion, ...]:
    """The stored scope or, where its rules are functions, the installed family's."""
    if model.scope is not None:
        return model.scope
    return tuple(catalogue.family(model.family).scope(model.options))
