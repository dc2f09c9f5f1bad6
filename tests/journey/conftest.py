from functools import cache

import pandas as pd
import pytest

from ivfml.data.patients import patients_from
from ivfml.families.cohort import prepare
from ivfml.journey.learning import Learner
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.questions import Question, stages_for
from ivfml.simulate.clinic import Clinic, simulate

CLINICS = {
    "testing": Clinic(
        patients=3000,
        tested_share=0.4,
        aneuploidy=True,
        egg_freezers=600,
        thaw_survival=0.93,
        expansion_effects=(-1, -0.7, -0.4, 0, 0.2, 0.1),
    ),
    "small": Clinic(patients=150),
    "no_signal": Clinic(patients=1500, signal=False),
}
_LEVELS = {Question.EGGS: 71, Question.EMBRYOS: 41, Question.EUPLOID: 21, Question.TRANSFER: 4}


class Asked:
    """A clinic's journey, to put questions to."""

    def __init__(self, export):
        self.learner = Learner(prepare(export))
        self._answers = {}

    def answer(self, question):
        question = Question(question)
        if question not in self._answers:
            journey = self.learner.fit(stages_for(question, self.learner.records.stages))
            self._answers[question] = JourneyAnswer(journey=journey, question=question, levels=_LEVELS.get(question, 2))
        return self._answers[question]

    def chances(self, question, rows):
        return self.answer(question).chances(linked(rows))

    def birth(self, question, rows):
        return 1 - self.chances(question, rows)[:, 0]


def linked(rows):
    return patients_from(pd.DataFrame(rows), unrelated=True).linked


@cache
def asked(name):
    return Asked(simulate(CLINICS[name], seed=3).export())


@pytest.fixture(params=list(CLINICS))
def clinic(request):
    return asked(request.param)
