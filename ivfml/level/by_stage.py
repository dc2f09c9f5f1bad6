"""Keeps a model that the journey answers current, and looks back at what it knew on each cycle's date."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.outcome import count_mean
from ivfml.errors import FitError, NotApplicableError
from ivfml.families.cohort import Cohort
from ivfml.journey.followed import Followed
from ivfml.journey.learning import Learner, learner_of
from ivfml.journey.model import Stage
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.questions import Question, stages_for
from ivfml.models.model import Model
from ivfml.promotion.level_findings import Gap

_RECENT_ROWS = 300
_MOST_MEAN_CHANGE = 0.08
_CATCHING_UP = math.log(1.25)
_MONTHS_TO_TRANSFER = 2
"""The middle of a retrieval's transfers."""
_NOISE_OF_A_REFIT = 0.03


@dataclass(frozen=True)
class JourneyFollower:
    cohort: Cohort
    model: Model

    @property
    def learner(self) -> Learner:
        return learner_of(self.cohort.clinic, self.cohort.network)

    @cached_property
    def validated(self) -> JourneyAnswer:
        """The fit to the training period."""
        fit = self.model.validated or self.model.predictor
        assert isinstance(fit, JourneyAnswer)
        return fit

    @cached_property
    def stages(self) -> dict[str, Followed]:
        """Raises `NotApplicableError` where the export no longer shows one."""
        return self.learner.followed(self.validated.journey, self.model.trained_until)

    @cached_property
    def moved(self) -> JourneyAnswer:
        """That fit at today's levels."""
        return self._with({name: each.now for name, each in self.stages.items()})

    @cached_property
    def as_known(self) -> JourneyAnswer:
        """That fit, giving each of the cohort's mature rows the levels that were known at the start of its month."""
        last = int(np.datetime64(self.cohort.mature_until, "M").astype(int))
        return self._with({name: each.as_known(last) for name, each in self.stages.items()})

    def catching_up(self, rows: pd.DataFrame) -> Mask:
        """The rows for which, as later outcomes showed, a stage had jumped and was not yet known to have."""
        stages = {name: each.hindsight for name, each in self.stages.items()}
        for name in stages.keys() & {"implantation", "loss"} if "going_on" in stages else ():
            level = stages[name].level
            later = level.model_copy(update={"first_month": level.first_month - _MONTHS_TO_TRANSFER})
            stages[name] = stages[name].model_copy(update={"level": later})
        then, since = (self._headline(each, Cycles.of(rows)) for each in (self.as_known, self._with(stages)))
        return np.asarray(np.abs(np.log(since / then)) > _CATCHING_UP)

    @cached_property
    def serving(self) -> tuple[Model, str]:
        """With the fit to all of the clinic's cycles, which every family shares, or else with why it cannot have it."""
        model = self.model.model_copy(update={"predictor": self.moved, "validated": None, "recent_until": None})
        if not model.options.refit:
            return model, ""
        kept = "The model serves as it was validated, at the clinic's current levels."
        export, window = self.cohort.clinic, model.options.validation
        start = pd.Timestamp(export.as_of) - pd.DateOffset(months=window.training_months + window.months)
        try:
            stages = stages_for(self.validated.question, self.learner.records.stages)
            whole = self.validated.by(self.learner.fit(stages, self.learner.since(start)))
        except (FitError, NotApplicableError) as error:
            return model, f"{kept} It could not be fitted to all of the clinic's cycles. {error}"
        if not whole.columns <= self.validated.columns:
            return model, f"{kept} A fit to all of the clinic's cycles would read further inputs."
        change = model.outcome.mean_change(self.moved.chances(self._recent), whole.chances(self._recent))
        if change > _MOST_MEAN_CHANGE:
            return model, f"{kept} A fit to all of the clinic's cycles did not agree with it."
        return (
            model.model_copy(update={"predictor": whole, "validated": self.moved, "recent_until": export.as_of}),
            "After it passed, the journey was fitted to all of the clinic's cycles, and that one fit answers every "
            f"question. For recent patients the two differ by {100 * change:.1f} points on average.",
        )

    @property
    def gap(self) -> Gap | None:
        """Recent patients' births as the journey now sees them, against what the model tells them."""
        if self.validated.question in (Question.EGGS, Question.EMBRYOS, Question.EUPLOID) or not len(self._recent):
            return None
        now = self.serving[0].predictor
        assert isinstance(now, JourneyAnswer)
        told, right = (1 - each.chances(self._recent)[:, 0].mean() for each in (self.model.predictor, now))
        log_se = math.hypot(_NOISE_OF_A_REFIT, (1 - right) * now.journey.stages["implantation"].level.sd)
        return Gap(ratio=right / told, log_se=log_se, anchor_se=_NOISE_OF_A_REFIT)

    @cached_property
    def _recent(self) -> Cycles:
        return Cycles.of(self.cohort.export.cycles).take(self.cohort.in_scope[-_RECENT_ROWS:])

    def _with(self, stages: dict[str, Stage]) -> JourneyAnswer:
        changed = {"stages": stages, "outcomes_until": self.learner.records.latest(stages)}
        return self.validated.by(self.validated.journey.model_copy(update=changed))

    def _headline(self, answer: JourneyAnswer, rows: Cycles) -> Floats:
        chances = answer.chances(rows)
        return np.maximum(count_mean(chances) if self.model.outcome.count else 1 - chances[:, 0], 1e-6)
