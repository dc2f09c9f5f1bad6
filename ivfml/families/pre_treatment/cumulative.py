"""The chance of a birth within one, two and three retrievals."""

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles, Rows
from ivfml.data.notices import Notice, Severity
from ivfml.families.pre_treatment.fit import ATTEMPT, RETRIEVALS
from ivfml.families.pre_treatment.options import PreTreatmentOptions
from ivfml.journey.ageing import older
from ivfml.journey.plans import by_each
from ivfml.journey.predictor import JourneyAnswer
from ivfml.models.answers import Answers
from ivfml.models.model import Model
from ivfml.models.ranges import around

_PAST_THE_THIRD = Notice(
    "later_beyond_third", "There are no figures beyond her third retrieval at this clinic", severity=Severity.CAUTION
)
_TOO_FEW = Notice(
    "later_outside_data",
    "Some later figures are missing, because the clinic has too few patients like her at that age and attempt",
    severity=Severity.CAUTION,
)


def at_each_retrieval(model: Model, rows: Rows, first: Floats) -> tuple[Floats, Floats | None]:
    """(rows, 3): h_k, the chance for the same patient, older by the usual wait, after k - 1 more failures.

    h_1 is `first`. A later chance is NaN where she would by then be outside the model's data. The journey also allows
    for what each failure will have shown, and gives the later chances' standard errors.
    """
    rows, read, predictor = Cycles.of(rows), model.reads, model.predictor
    last = next((each.high or 0 for each in model.inputs if each.column.name == ATTEMPT and ATTEMPT in read), 0)
    wait = model.options.of(PreTreatmentOptions).months_between_retrievals / 12
    later = [
        older(rows, failures * wait).assign(**{ATTEMPT: rows[ATTEMPT] + failures}) for failures in range(1, RETRIEVALS)
    ]
    if isinstance(predictor, JourneyAnswer):
        chances, errors = predictor.further_retrievals(rows, len(later), wait)
        chances[~np.column_stack([model.gives_number(each) for each in later])] = np.nan
    else:
        chances, errors = np.column_stack([model.probabilities(each)[:, 1] for each in later]), None
    chances[~np.column_stack([each[ATTEMPT] <= last for each in later])] = np.nan
    return np.column_stack([first, chances]), errors


def within(chances: Floats) -> Floats:
    """1 - Π(1 - h_k) over the first one, two and three retrievals."""
    return by_each(chances.T).T


def advise(model: Model, answers: Answers) -> Answers:
    """Adds `p_within_N`. Its range takes every retrieval's chance at the same end of that chance's own range."""
    chances, errors = np.full((2, len(answers.cycles), RETRIEVALS), np.nan)
    answered = answers.answered
    rows = answers.scored if answers.scored and len(answers.scored) == answered.sum() else answers.answered_cycles
    chances[answered], later = at_each_retrieval(model, rows, answers.probabilities[answered, 1])
    if answers.errors:
        errors[:, 0], errors[answered, 1:] = answers.errors["live_birth"], later
    low, high = around(chances, errors) if answers.errors else answers.range_of("live_birth", chances)
    columns = {
        name.format(count): values
        for name, each in (("p_within_{}", chances), ("within_{}_low", low), ("within_{}_high", high))
        for count, values in enumerate(within(each).T, 1)
    }
    asked = answers.cycles[ATTEMPT][:, None] + np.arange(RETRIEVALS) < RETRIEVALS
    cautions = [(_PAST_THE_THIRD, ~asked.all(axis=1)), (_TOO_FEW, (np.isnan(chances) & asked).any(axis=1))]
    return answers.adding(columns, cautions)
