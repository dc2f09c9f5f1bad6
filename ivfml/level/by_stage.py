"""A fitted journey, followed through the clinic's later cycles: where it stands now, and what was known when."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.outcome import count_mean
from ivfml.families.cohort import Cohort
from ivfml.journey.followed import Followed
from ivfml.journey.learning import Learner
from ivfml.journey.model import Level, Stage
from ivfml.journey.predictor import JourneyAnswer
from ivfml.level.births import month_of

_CATCHING_UP = math.log(1.25)
_MONTHS_TO_TRANSFER = 2
"""The middle of a retrieval's transfers."""


@dataclass(frozen=True)
class Course:
    cohort: Cohort
    learner: Learner
    fit: JourneyAnswer
    learnt_until: date

    @cached_property
    def stages(self) -> dict[str, Followed]:
        """Raises `NotApplicableError` where the export no longer shows one."""
        return self.learner.followed(self.fit.journey, self.learnt_until)

    @cached_property
    def steady(self) -> JourneyAnswer:
        """At the level of the cycles that it learnt from."""
        return self._with(
            {name: each.stage.model_copy(update={"level": Level()}) for name, each in self.stages.items()}
        )

    @cached_property
    def now(self) -> JourneyAnswer:
        return self._with({name: each.now for name, each in self.stages.items()})

    @cached_property
    def as_known(self) -> JourneyAnswer:
        """Giving each of the cohort's mature rows the levels that were known at the start of its month."""
        last = month_of(self.cohort.mature_until)
        return self._with({name: each.as_known(last) for name, each in self.stages.items()})

    @cached_property
    def hindsight(self) -> JourneyAnswer:
        """Giving each row the levels that it met, as later outcomes showed them."""
        stages = {name: each.hindsight for name, each in self.stages.items()}
        for name in stages.keys() & {"implantation", "loss"} if "going_on" in stages else ():
            level = stages[name].level
            later = level.model_copy(update={"first_month": level.first_month - _MONTHS_TO_TRANSFER})
            stages[name] = stages[name].model_copy(update={"level": later})
        return self._with(stages)

    def catching_up(self, rows: pd.DataFrame) -> Mask:
        """The rows for which, as later outcomes showed, a stage had jumped and was not yet known to have."""
        then, since = (self.headline(each, Cycles.of(rows)) for each in (self.as_known, self.hindsight))
        return np.asarray(np.abs(np.log(since / then)) > _CATCHING_UP)

    def headline(self, answer: JourneyAnswer, rows: Cycles) -> Floats:
        chances = answer.chances(rows)
        return np.maximum(count_mean(chances) if self.cohort.family.outcome.count else 1 - chances[:, 0], 1e-6)

    def _with(self, stages: Mapping[str, Stage]) -> JourneyAnswer:
        changed = {"stages": stages, "outcomes_until": self.learner.records.latest(stages)}
        return self.fit.by(self.fit.journey.model_copy(update=changed))
