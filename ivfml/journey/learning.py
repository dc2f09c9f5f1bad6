"""Fits a clinic's journey to all of its cycles or to some. Its families share each fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, lru_cache
from typing import Protocol, TypeVar

import numpy as np
import pandas as pd

from ivfml.arrays import Mask
from ivfml.data.export import Export
from ivfml.errors import NotApplicableError
from ivfml.journey.awaited import AwaitedRecords
from ivfml.journey.fitting import StageFit, StageRows, embryo_facts, fit_stage
from ivfml.journey.followed import Followed
from ivfml.journey.model import Habits, Journey, Level, Stage
from ivfml.journey.moments import learn_moments
from ivfml.journey.priors import Lesson, beliefs_at, usual_moments, usual_prior
from ivfml.journey.records import Observed, Records
from ivfml.journey.score import Score
from ivfml.journey.stages import STAGES
from ivfml.journey.terms import Term
from ivfml.stats.chances import expit

_RECENT_ROWS, _USUAL_ROWS, _NETWORK_ROWS = 5000, 3, 50
"""Blanks are averaged over the clinic's latest patients, since what is usual changes."""
_FITS_KEPT = 3
Key = TypeVar("Key")
Value = TypeVar("Value")


class Teaching(Protocol):
    """What the other clinics know."""

    @property
    def lessons(self) -> Mapping[str, Lesson]: ...

    @property
    def habits(self) -> Habits: ...

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class Learner:
    export: Export
    """Linked."""
    teaching: Teaching | None = None
    _fits: dict[bytes, dict[str, StageFit]] = field(default_factory=dict)
    _followed: dict[tuple[str, int], Followed] = field(default_factory=dict)

    @cached_property
    def records(self) -> Records:
        if self.teaching and self.export.is_young:
            return AwaitedRecords(self.export, tuple(self.teaching.lessons), self.teaching.habits)
        return Records(self.export)

    def fit(self, stages: Iterable[str], seen: Mask | None = None) -> Journey:
        """These stages, from the cycles that are `seen`."""
        fitted = {name: self.stage(name, seen).stage for name in stages}
        return Journey(stages=fitted, habits=self.records.habits, outcomes_until=self.records.latest(fitted))

    def since(self, first: pd.Timestamp) -> Mask:
        return np.asarray(self.export.cycles["cycle_date"] > first)

    def without(self, journey: Journey, seen: Mask, held: Mask) -> Journey:
        """A journey that was fitted to the cycles `seen`, as it would be without those `held`."""
        fits = {name: self.stage(name, seen) for name in journey.stages}
        stages = {name: fit.without(held[fit.rows.observed.cycles]) for name, fit in fits.items()}
        return journey.model_copy(update={"stages": stages})

    def followed(self, journey: Journey, learnt_until: date) -> dict[str, Followed]:
        """Each stage of an earlier fit, against all of the clinic's rows."""
        month, found = int(np.datetime64(learnt_until, "M").astype(int)), dict[str, Followed]()
        for name, stage in journey.stages.items():
            key = stage.model_copy(update={"level": Level()}).model_dump_json(), month
            if key not in self._followed:
                observed = self._observed(name, found["loss"].hindsight if name == "implantation" else None)
                self._followed[key] = Followed(StageRows(STAGES[name], stage.scores, observed), stage, month)
            found[name] = _recently(self._followed, key, _FITS_KEPT * len(STAGES))
            if name == "implantation":
                loss, key = found["loss"], (f"loss led by {key[0]}", month)
                self._followed.setdefault(key, Followed(loss.rows, loss.stage, month, found[name]))
                found["loss"] = _recently(self._followed, key, _FITS_KEPT * len(STAGES))
        return found

    def stage(self, name: str, seen: Mask | None = None) -> StageFit:
        key = b"" if seen is None or seen.all() else np.packbits(seen).tobytes()
        self._fits.setdefault(key, {})
        fits = _recently(self._fits, key, _FITS_KEPT)
        if name not in fits and name in ("loss", "implantation") and "implantation" in self.records.stages:
            loss = self._fitted("loss", seen)
            fits["implantation"] = self._fitted("implantation", seen, loss.hindsight)
            fits["loss"] = loss.led_by(fits["implantation"])
        elif name not in fits:
            fits[name] = self._fitted(name, seen)
        return fits[name]

    def _fitted(self, name: str, seen: Mask | None, loss: Stage | None = None) -> StageFit:
        observed, design = self._observed(name, loss), STAGES[name]
        observed = observed if seen is None else observed.take(seen[observed.cycles])
        beliefs = beliefs_at(design, self.export.columns, observed.facts)
        prior, lesson = usual_prior(design, beliefs), self.teaching.lessons.get(name) if self.teaching else None
        scores = {each: _unfitted(name, each, tuple(terms), observed, lesson) for each, terms in beliefs.items()}
        return fit_stage(StageRows(design, scores, observed), lesson.prior(prior, beliefs) if lesson else prior)

    def _observed(self, name: str, loss: Stage | None) -> Observed:
        observed = self.records.stages.get(name)
        if observed is None:
            raise NotApplicableError(f"The export does not show the journey's stage '{STAGES[name].label}'.")
        if name != "implantation":
            return observed
        assert loss is not None
        if not len(observed):
            return replace(observed, seen={**observed.seen, "kept": np.empty(0)})
        score = loss.scores["kept"].of(observed.facts).shifted(loss.level.of(observed.facts, observed.months))
        return replace(observed, seen={**observed.seen, "kept": expit(score.log_odds)})


@lru_cache(maxsize=1)
def learner_of(export: Export, teaching: Teaching | None) -> Learner:
    """A clinic's families come one after another, and are given the very same export."""
    return Learner(export, teaching)


def _recently(kept: dict[Key, Value], key: Key, most: int) -> Value:
    """The value, marked as the last to be used. A fit holds its rows' terms, so only the latest few are kept."""
    kept[key] = value = kept.pop(key)
    if len(kept) > most:
        del kept[next(iter(kept))]
    return value


def _unfitted(stage: str, name: str, terms: tuple[Term, ...], observed: Observed, lesson: Lesson | None) -> Score:
    """A score with its terms and their moments."""
    score = Score(terms=terms, coefficients=[])
    if not terms:
        return score
    thawed = observed.facts["thawed"] == 1
    moments = []
    for at, kind in enumerate((~thawed, thawed) if STAGES[stage].scores[name].by_thawing else (thawed | True,)):
        latest = observed.facts.take(observed.latest(kind, _RECENT_ROWS))
        each = [facts for _, facts in embryo_facts(latest)] if name == "embryo" else [latest]
        usual = (
            (lesson.usual_moments(name, at, terms), _NETWORK_ROWS) if lesson else (usual_moments(terms), _USUAL_ROWS)
        )
        moments.append(learn_moments(np.hstack([score.values(facts) for facts in each]), *usual))
    return score.model_copy(update={"moments": tuple(moments)})
