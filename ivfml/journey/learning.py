"""Fits a clinic's journey to all of its cycles or to some. Its families share each fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ivfml.arrays import Mask
from ivfml.data.export import Export
from ivfml.errors import NotApplicableError
from ivfml.journey.fitting import StageFit, StageRows, as_known, embryo_facts, fit_stage
from ivfml.journey.model import Journey, Level, Stage
from ivfml.journey.moments import learn_moments
from ivfml.journey.priors import beliefs_at, usual_moments, usual_prior
from ivfml.journey.records import Observed, Records
from ivfml.journey.score import Score
from ivfml.journey.stages import STAGES
from ivfml.journey.terms import Term
from ivfml.stats.chances import expit

_RECENT_ROWS, _USUAL_ROWS = 5000, 3
"""Blanks are averaged over the clinic's latest patients, since what is usual changes."""


@dataclass(frozen=True)
class Learner:
    export: Export
    """Linked."""
    _fits: dict[tuple[str, bytes], StageFit] = field(default_factory=dict)

    @cached_property
    def records(self) -> Records:
        return Records(self.export)

    def fit(self, stages: Iterable[str], seen: Mask | None = None) -> Journey:
        """These stages, from the cycles that are `seen`."""
        return Journey(stages={name: self.stage(name, seen).stage for name in stages}, habits=self.records.habits)

    def without(self, journey: Journey, seen: Mask, held: Mask) -> Journey:
        """A journey that was fitted to the cycles `seen`, as it would be without those `held`."""
        fits = {name: self.stage(name, seen) for name in journey.stages}
        stages = {name: fit.without(held[fit.rows.observed.cycles]) for name, fit in fits.items()}
        return journey.model_copy(update={"stages": stages})

    def as_known(self, journey: Journey, learnt_until: int, months: Sequence[int]) -> tuple[Journey, Journey]:
        """A journey of an earlier fit: at the levels known at the start of each month, and at those of hindsight."""
        then: dict[str, Stage] = {}
        since: dict[str, Stage] = {}
        for name, stage in journey.stages.items():
            then[name], since[name] = as_known(self.rows(name, stage, since.get("loss")), stage, learnt_until, months)
        return journey.model_copy(update={"stages": then}), journey.model_copy(update={"stages": since})

    def rows(self, name: str, stage: Stage, loss: Stage | None) -> StageRows:
        """Every row of a stage, for one that is already fitted."""
        return StageRows(STAGES[name], stage.scores, self._observed(name, loss))

    def stage(self, name: str, seen: Mask | None = None) -> StageFit:
        key = name, b"" if seen is None else np.packbits(seen).tobytes()
        if key not in self._fits:
            observed = self._observed(name, _with_hindsight(self.stage("loss", seen)) if name == "implantation" else None)
            observed = observed if seen is None else observed.take(seen[observed.cycles])
            design = STAGES[name]
            beliefs = beliefs_at(design, self.export.columns, observed.facts)
            scores = {each: _unfitted(name, each, tuple(terms), observed) for each, terms in beliefs.items()}
            self._fits[key] = fit_stage(StageRows(design, scores, observed), usual_prior(design, beliefs))
        return self._fits[key]

    def _observed(self, name: str, loss: Stage | None) -> Observed:
        observed = self.records.stages.get(name)
        if observed is None:
            raise NotApplicableError(f"The export does not show the journey's stage '{STAGES[name].label}'.")
        if name != "implantation":
            return observed
        assert loss is not None
        score = loss.scores["kept"].of(observed.facts).shifted(loss.level.of(observed.facts, observed.months))
        return replace(observed, seen={**observed.seen, "kept": expit(score.log_odds)})


def _with_hindsight(fit: StageFit) -> Stage:
    if fit.history is None:
        return fit.stage
    path = (fit.rows.design.jump * fit.history.path).tolist()
    level = Level(splits=fit.rows.design.splits, path=path, first_month=fit.history.first_month)
    return fit.stage.model_copy(update={"level": level})


def _unfitted(stage: str, name: str, terms: tuple[Term, ...], observed: Observed) -> Score:
    """A score with its terms and their moments."""
    score = Score(terms=terms, coefficients=[])
    if not terms:
        return score
    thawed = observed.facts["thawed"] == 1
    moments = []
    for kind in (~thawed, thawed) if STAGES[stage].scores[name].by_thawing else (thawed | True,):
        latest = observed.facts.take(np.flatnonzero(kind)[-_RECENT_ROWS:])
        each = [facts for _, facts in embryo_facts(latest)] if name == "embryo" else [latest]
        moments.append(learn_moments(np.hstack([score.values(facts) for facts in each]), usual_moments(terms), _USUAL_ROWS))
    return score.model_copy(update={"moments": tuple(moments)})
