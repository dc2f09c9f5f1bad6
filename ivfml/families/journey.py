"""The journey as a family's candidate. See docs/methods/journey.md."""

from functools import partial

import numpy as np
import pandas as pd

from ivfml.data.linkage import follows_frozen_transfers
from ivfml.data.schema import Moment
from ivfml.errors import NotApplicableError
from ivfml.families.family import DATE, PATIENT, Candidate, Family, Training, Tuned
from ivfml.families.folds import held_out
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.questions import Question as Question
from ivfml.journey.questions import stages_for

JOURNEY = "journey"


def journey(question: Question, needs: tuple[str, ...] = ()) -> Candidate:
    """`needs` is any stage that this family cannot do without, though the question can."""
    return Candidate(JOURNEY, "The journey: one model of every stage", partial(_fit, question, needs))


def question_of(family: Family) -> Question:
    """What a family of births asks of the journey, or the nearest question if it asks none."""
    fits = (each.fit for each in family.candidates if each.name == JOURNEY)
    nearest = Question.RETRIEVAL if family.moment is Moment.BEFORE_TREATMENT else Question.TRANSFER
    return next((fit.args[0] for fit in fits if isinstance(fit, partial)), nearest)


def _fit(question: Question, needs: tuple[str, ...], training: Training) -> JourneyAnswer | Tuned:
    from ivfml.journey.learning import learner_of

    if training.clinic is None:
        raise NotApplicableError("It is fitted to a clinic's whole export.")
    learner, cycles = learner_of(training.clinic, training.network), training.clinic.cycles
    if question is Question.EMBRYOS_KNOWN and not follows_frozen_transfers(training.clinic):
        question = Question.TRANSFER
    last = training.rows[DATE].max() if len(training.rows) else pd.Timestamp(training.clinic.as_of)
    start = last - pd.DateOffset(months=training.options.validation.training_months)
    seen = cycles.index.isin(training.export.cycles.index) & learner.since(start)
    fitted = learner.fit(stages_for(question, learner.records.stages, needs), seen)
    answer = JourneyAnswer(journey=fitted, question=question, levels=len(training.outcome.levels))
    if training.is_refit:
        return answer

    out_of_fold = np.empty((len(training.rows), answer.levels))
    for held in held_out(training):
        theirs = cycles[PATIENT].isin(training.patients[held]).to_numpy()
        out_of_fold[held] = answer.by(learner.without(fitted, seen, theirs)).chances(training.cycles.take(held))
    return Tuned(answer, out_of_fold)
