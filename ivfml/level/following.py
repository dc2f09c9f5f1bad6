"""Keeps a model at the clinic's levels: by its own stages if the journey answers, and otherwise by a shift."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Mask
from ivfml.data.cycles import Cycles
from ivfml.data.outcome import BABIES, BIRTH
from ivfml.errors import FitError, NotApplicableError
from ivfml.families.cohort import Cohort
from ivfml.families.family import DATE, Family
from ivfml.families.journey import question_of
from ivfml.journey.learning import Learner, learner_of
from ivfml.journey.predictor import JourneyAnswer
from ivfml.journey.questions import Question, stages_for
from ivfml.level.births import births_by_month
from ivfml.level.by_stage import Course
from ivfml.level.shifts import Shifts
from ivfml.models.model import Model
from ivfml.promotion.level_findings import DoubtfulFall, Gap

_RECENT_ROWS, _MOST_MEAN_CHANGE, _NOISE_OF_A_REFIT = 300, 0.08, 0.03
_NEWER, _MOVED = timedelta(days=21), 0.03
"""A shift is updated for outcomes of three more weeks, or where corrections have moved it this far."""


def predicts_births(family: Family) -> bool:
    return family.outcome in (BIRTH, BABIES)


def follows_level(model: Model) -> bool:
    return bool(model.level) or isinstance(model.predictor, JourneyAnswer)


@dataclass(frozen=True)
class Followers:
    """What a cohort's models share."""

    cohort: Cohort
    _shifts: dict[pd.Timestamp | None, Shifts | None] = field(default_factory=dict)

    def of(self, model: Model) -> "Follower":
        return (ByStage if isinstance(model.predictor, JourneyAnswer) else ByShift)(self, model)

    @property
    def learner(self) -> Learner:
        return learner_of(self.cohort.clinic, self.cohort.network)

    @cached_property
    def fall(self) -> DoubtfulFall | None:
        births = births_by_month(self.learner) if predicts_births(self.cohort.family) else None
        return births.doubtful_fall(self.cohort.clinic) if births else None

    @cached_property
    def recent(self) -> Cycles:
        return Cycles.of(self.cohort.export.cycles).take(self.cohort.in_scope[-_RECENT_ROWS:])

    def shifts(self, until: date | None = None) -> Shifts | None:
        """Today's, or those that can be validated on the rows after a date. None without births to follow."""
        key = pd.Timestamp(until) if until else None
        if key not in self._shifts:
            self._shifts[key] = None
            last = key or self.cohort.mature_until
            if predicts_births(self.cohort.family) and (self.cohort.rows[DATE] <= last).any():
                with suppress(FitError, NotApplicableError):
                    seen = ~self.learner.since(key) if key else None
                    course = Course(self.cohort, self.learner, self._answer(seen), until or self.cohort.clinic.as_of)
                    self._shifts[key] = Shifts(course, last)
        return self._shifts[key]

    def _answer(self, seen: Mask | None) -> JourneyAnswer:
        question, shown = question_of(self.cohort.family), self.learner.records.stages
        try:
            stages = stages_for(question, shown)
        except NotApplicableError:
            question, stages = Question.TRANSFER, stages_for(Question.TRANSFER, shown)
        return JourneyAnswer(journey=self.learner.fit(stages, seen), question=question, levels=2)


@dataclass(frozen=True)
class Follower(ABC):
    followers: Followers
    model: Model

    @property
    @abstractmethod
    def moved(self) -> Model:
        """A model that has just been fitted, at today's levels."""

    @property
    @abstractmethod
    def update(self) -> Model | None:
        """A champion at today's levels. None where that is no news."""

    @property
    @abstractmethod
    def gap(self) -> Gap | None:
        """Recent patients' births at today's levels, against what the model tells them."""

    @property
    @abstractmethod
    def course(self) -> Course | None:
        """The stages that it follows, if it does."""

    @abstractmethod
    def as_known(self, until: date) -> tuple[Model, Course | None]:
        """Having learnt from the cycles up to this date, at the levels known on each later one's.

        The control follows too, or any model would beat it at a clinic that has changed.
        """

    @property
    def shared_fit(self) -> tuple[Model, str] | None:
        """What serves in its place once it has passed, and a note on that, where its fit is not the family's own."""
        return None

    def _gap(self, now: Model, anchor_se: float) -> Gap | None:
        recent, course = self.followers.recent, self.course
        told, right = (1 - each.at_level.chances(recent)[:, 0] for each in (self.model, now))
        if course is None or np.isnan(told).all():
            return None
        level_se = (1 - np.nanmean(right)) * course.now.journey.stages["implantation"].level.sd
        return Gap(
            ratio=np.nanmean(right) / np.nanmean(told), log_se=math.hypot(anchor_se, level_se), anchor_se=anchor_se
        )


class ByStage(Follower):
    @cached_property
    def course(self) -> Course:
        fit = self.model.validated or self.model.predictor
        assert isinstance(fit, JourneyAnswer)
        return Course(self.followers.cohort, self.followers.learner, fit, self.model.trained_until)

    @property
    def moved(self) -> Model:
        return self.model.model_copy(update={"predictor": self.course.now, "validated": None, "recent_until": None})

    @property
    def update(self) -> Model | None:
        # However little it has moved, or the clinic's families would come to disagree.
        model = self.shared_fit[0]
        return model if model.predictor != self.model.predictor else None

    @property
    def gap(self) -> Gap | None:
        births = predicts_births(self.followers.cohort.family) and len(self.followers.recent)
        return self._gap(self.shared_fit[0], _NOISE_OF_A_REFIT) if births else None

    def as_known(self, until: date) -> tuple[Model, Course]:
        known, cohort, control = {"predictor": self.course.as_known}, self.followers.cohort, self.model.control
        if predicts_births(cohort.family) and (cohort.rows[DATE] <= pd.Timestamp(self.model.trained_until)).any():
            control = Shifts(self.course, pd.Timestamp(self.model.trained_until)).as_known(control).on(control)
        return self.model.model_copy(update={**known, "control": control}), self.course

    @cached_property
    def shared_fit(self) -> tuple[Model, str]:
        """With the fit to all of the clinic's cycles, which every family shares, or else with why it cannot have it."""
        model, course, learner = self.moved, self.course, self.followers.learner
        if not model.options.refit:
            return model, ""
        kept = "The model serves as it was validated, at the clinic's current levels."
        export, window, recent = course.cohort.clinic, model.options.validation, self.followers.recent
        start = pd.Timestamp(export.as_of) - pd.DateOffset(months=window.training_months + window.months)
        try:
            stages = stages_for(course.fit.question, learner.records.stages)
            whole = course.fit.by(learner.fit(stages, learner.since(start)))
        except (FitError, NotApplicableError) as error:
            return model, f"{kept} It could not be fitted to all of the clinic's cycles. {error}"
        if not whole.columns <= course.fit.columns:
            return model, f"{kept} A fit to all of the clinic's cycles would read further inputs."
        change = model.outcome.mean_change(course.now.chances(recent), whole.chances(recent))
        if change > _MOST_MEAN_CHANGE:
            return model, f"{kept} A fit to all of the clinic's cycles did not agree with it."
        return (
            model.model_copy(update={"predictor": whole, "validated": course.now, "recent_until": export.as_of}),
            "After it passed, the journey was fitted to all of the clinic's cycles, and that one fit answers every "
            f"question. For recent patients the two differ by {100 * change:.1f} points on average.",
        )


class ByShift(Follower):
    @property
    def course(self) -> Course | None:
        return today.course if (today := self.followers.shifts()) else None

    @property
    def moved(self) -> Model:
        follows = not self.model.predictor.fixed and self.followers.shifts(self.model.trained_until)
        return self._today if follows else self.model

    @property
    def update(self) -> Model | None:
        if not ((was := self.model.level) and (now := self._today.level)):
            return None
        moved = max(abs(now.shift - was.shift), abs(now.thawed - was.thawed), abs(now.older - was.older))
        return self._today if now.outcomes_until >= was.outcomes_until + _NEWER or moved >= _MOVED else None

    @property
    def gap(self) -> Gap | None:
        today, now = self.followers.shifts(), self._today
        news = today and now.level and now.level.outcomes_until > self.model.validated_until
        return self._gap(now, today.anchor_se) if today and news else None

    def as_known(self, until: date) -> tuple[Model, Course | None]:
        model = self.model
        if not (model.level and (then := self.followers.shifts(until))):
            return model, None
        known = {"level": then.as_known(model.predictor), "control": then.as_known(model.control).on(model.control)}
        return model.model_copy(update=known), then.course

    @cached_property
    def _today(self) -> Model:
        model, today = self.model, self.followers.shifts()
        return model.model_copy(update={"level": today.level(model.predictor, model.fitted_until)}) if today else model
