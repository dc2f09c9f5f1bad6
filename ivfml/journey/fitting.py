"""Fits one stage: the mode of its likelihood and its prior, with each row at the level of its own month."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.schema import GRADES
from ivfml.errors import FitError
from ivfml.journey.changes import History, Readings, Search
from ivfml.journey.facts import Facts
from ivfml.journey.likelihoods import Expectation, Value
from ivfml.journey.model import Level, Stage
from ivfml.journey.moments import DIGITS, rare_terms, root_of
from ivfml.journey.priors import Prior
from ivfml.journey.records import Observed
from ivfml.journey.score import Score
from ivfml.journey.stages import LOSS_FOLLOWS, Design

_STEP = 1e-6
_MOST_ITERATIONS, _NEAR, _TOLERANCE = 100, 20.0, 0.02
MOST_PASSES, SETTLED = 4, 0.04
_MOST_EMBRYOS, _SHIFTED = 4, 0.3


@dataclass(frozen=True)
class Slot:
    """One score in some of a stage's rows. The embryo's has a slot for each embryo of a transfer."""

    score: str
    rows: Integers | slice
    terms: Floats
    """(1 + terms, rows), with the blanks filled."""
    left: Floats
    pattern: Integers
    """`left[pattern]` is the covariance of a row's blanks."""


def embryo_facts(facts: Facts) -> list[tuple[Integers | slice, Facts]]:
    """The first embryo of each transfer, then the second of those that have one, and so on."""
    number = facts.number("embryos_transferred")
    rows = [np.flatnonzero(number > at) for at in range(1, int(min(number.max(initial=1), _MOST_EMBRYOS)))]
    return [(slice(None), facts), *((at, facts.take(at, name)) for at, name in zip(rows, GRADES[1:], strict=False))]


@dataclass(frozen=True)
class StageRows:
    """A stage's likelihood for some rows. `params` are the coefficients of all its scores, in order."""

    design: Design
    scores: Mapping[str, Score]
    observed: Observed

    @cached_property
    def splits(self) -> Floats:
        return np.array([self.observed.facts[name] for name in self.design.splits]).reshape(
            len(self.design.splits), len(self.observed)
        )

    def latest(self, rows: int) -> "StageRows":
        return replace(self, observed=self.observed.take(np.arange(len(self.observed)) >= len(self.observed) - rows))

    def heartbeats(self) -> "StageRows":
        """So that every transfer's expectation is that of a heartbeat, whichever sign it has shown so far."""
        seen = {**self.observed.seen, "heartbeat": np.zeros(len(self.observed))}
        return replace(self, observed=replace(self.observed, seen=seen))

    def values(self, params: Floats, shift: Floats, blanks_by: Floats | None = None) -> dict[str, Value]:
        """`shift` is each row's level. The blanks' variances follow `blanks_by`, which a fit holds still."""
        found: dict[str, list[Floats]] = {name: [] for name in self.scores}
        for slot in self._slots:
            at, value = self._places[slot.score], np.zeros((2, len(self.observed)))
            slopes = (params if blanks_by is None else blanks_by)[at][1:]
            value[0] = -np.inf
            value[:, slot.rows] = params[at] @ slot.terms, (slot.left @ slopes @ slopes)[slot.pattern]
            value[0] += shift * (slot.score == self._levelled)
            found[slot.score].append(value)
        return {name: Value(*(np.stack(each, axis=1) if name == "embryo" else each[0])) for name, each in found.items()}

    def log_chance(self, values: Mapping[str, Value]) -> Floats:
        return self.design.likelihood.log_chance(values, self.observed.seen)

    def expectation(self, values: Mapping[str, Value]) -> Expectation:
        return self.design.likelihood.expectation(values, self.observed.seen)

    def gradients(self, values: Mapping[str, Value], log_chance: Floats) -> Floats:
        """(params, rows). A row's likelihood has few scores, so its slope in each is taken by a difference."""
        gradients = np.zeros((max(at.stop for at in self._places.values()), len(self.observed)))
        embryo = 0
        for slot in self._slots:
            mean = values[slot.score].mean.copy()
            (mean[embryo] if slot.score == "embryo" else mean)[slot.rows] += _STEP
            embryo += slot.score == "embryo"
            slope = (
                self.log_chance({**values, slot.score: values[slot.score]._replace(mean=mean)}) - log_chance
            ) / _STEP
            gradients[self._places[slot.score], slot.rows] += slot.terms * slope[slot.rows]
        return gradients

    def without_rare(self, gradients: Floats) -> Floats:
        """As if every patient had the usual value of each rare term. What is stored must give none of them away."""
        gradients = gradients.copy()
        for name, score in self.scores.items():
            rare, usual = rare_terms(score.values(self.observed.facts))
            own = gradients[self._places[name]]
            own[1:] = np.where(rare, np.nan_to_num(usual) * own[0], own[1:])
        return gradients

    def search(self, params: Floats, shift: Floats, learnt_until: int) -> Search:
        """For the stage's changes, from what the rows say of the level where it now stands at `shift`."""
        jump = self.design.jump
        pull, information = self._evidence(params, shift)
        # Rarer events carry less information. Taken a third of the way back, it gives a fall its true likelihood ratio.
        if np.abs(shift).max() > _SHIFTED * jump:
            usual = self._evidence(params, shift - np.clip(shift / 3, -_SHIFTED * jump, _SHIFTED * jump))[1]
            pull, information = pull * usual / np.maximum(information, 1e-12), usual
        readings = Readings.of(self.observed.months, self.splits, shift / jump, pull, information)
        splits = self.design.splits
        return Search(readings, learnt_until, 1 + splits.index("older") if "older" in splits else None)

    def shifts(self, history: History) -> Floats:
        return self.design.jump * history.at(self.observed.months, self.splits)

    def now(self, stage: Stage, history: History) -> Stage:
        """The stage at its latest level."""
        level, sd = (np.round(self.design.jump * each, DIGITS).tolist() for each in (history.path[-1], history.sd))
        return stage.model_copy(update={"level": Level(splits=self.design.splits, path=[level], sd=sd)})

    def along(self, stage: Stage, history: History) -> Stage:
        """The stage at each month's own level."""
        path, sd = (self.design.jump * history.path).tolist(), self.design.jump * history.sd
        level = Level(splits=self.design.splits, path=path, first_month=history.first_month, sd=sd)
        return stage.model_copy(update={"level": level})

    def _evidence(self, params: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """The slope and curvature of each row's log-likelihood in its level."""
        values = self.values(params, shift)
        raised = values[self._levelled]._replace(mean=values[self._levelled].mean + _STEP)
        observed, mean, variance = self.expectation(values)
        slope = self.design.jump * (self.expectation({**values, self._levelled: raised}).mean - mean) / _STEP
        return slope * (observed - mean) / variance, slope**2 / variance

    @property
    def _levelled(self) -> str:
        return next(iter(self.scores))

    @cached_property
    def _places(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(1 + len(score.terms) for score in self.scores.values())]).tolist()
        return dict(zip(self.scores, map(slice, ends, ends[1:]), strict=False))

    @cached_property
    def _slots(self) -> list[Slot]:
        facts = self.observed.facts
        return [
            _slot(name, score, *each)
            for name, score in self.scores.items()
            for each in (embryo_facts(facts) if name == "embryo" else [(slice(None), facts)])
        ]


def _slot(name: str, score: Score, rows: Integers | slice, facts: Facts) -> Slot:
    values = score.values(facts)
    terms, (blank, pattern) = (
        np.vstack([np.ones(len(facts)), np.nan_to_num(values)]),
        score.patterns(np.isnan(values), facts),
    )
    left = np.zeros((len(blank), len(values), len(values)))
    for thawed, moments in enumerate(score.moments):
        among = np.flatnonzero((blank[:, -1] == thawed) & blank[:, :-1].any(axis=1))
        fills, left[among] = moments.given(blank[among, :-1])
        for at, fill in zip(among, fills, strict=True):
            alike = np.flatnonzero(pattern == at)
            terms[:, alike] = fill @ terms[:, alike]
    return Slot(name, rows, terms, left, pattern)


@dataclass(frozen=True)
class StageFit:
    rows: StageRows
    prior: Prior
    params: Floats
    gradients: Floats
    """(params, rows), at `params`. Their sum is the likelihood's gradient, and their products its information."""
    shift: Floats
    """Each row's level, with hindsight."""
    history: History | None
    search: Search | None

    @cached_property
    def information(self) -> Floats:
        return self.gradients @ self.gradients.T

    @cached_property
    def stage(self) -> Stage:
        """At the latest level."""
        gradients = self.rows.without_rare(self.gradients)
        root = root_of(np.asarray(np.linalg.inv(gradients @ gradients.T + self.prior.precision), float))
        stage = Stage(scores=self._scores(self.params), root=root, misfit=self.rows.design.misfit)
        return self.rows.now(stage, self.history) if self.history else stage

    @property
    def hindsight(self) -> Stage:
        """At each month's level."""
        return self.rows.along(self.stage, self.history) if self.history else self.stage

    def led_by(self, other: "StageFit") -> "StageFit":
        if not (self.search and other.history):
            return self
        search = self.search.beyond(lead := lead_of(other.history))
        history = search.history().plus(lead)
        return replace(self, search=search, history=history, shift=self.rows.shifts(history))

    def without(self, rows: Mask) -> Stage:
        """As if fitted without these rows, by one step from the whole fit, and at the average level."""
        left_out = self.gradients[:, rows]
        gradient = self.gradients.sum(axis=1) - left_out.sum(axis=1)
        step, _ = _step(self.prior, self.params, gradient, self.information - left_out @ left_out.T)
        return self.stage.model_copy(update={"scores": self._scores(self.params + step), "level": Level()})

    def _scores(self, params: Floats) -> dict[str, Score]:
        scores = self.rows.scores
        parts = np.split(params.round(DIGITS), np.cumsum([1 + len(score.terms) for score in scores.values()]))
        return {
            name: score.model_copy(update={"coefficients": part.tolist()})
            for (name, score), part in zip(scores.items(), parts, strict=False)
        }


def lead_of(implantation: History) -> History:
    return replace(implantation, path=LOSS_FOLLOWS * implantation.path)


def fit_stage(rows: StageRows, prior: Prior) -> StageFit:
    """The coefficients and the levels are found in turn, until the levels stand still."""
    params, shift, history, search = prior.start, np.zeros(len(rows.observed)), None, None
    params, gradients = _maximise(rows, prior, params, shift)
    if (wider := prior.giving_way(params, gradients)) is not prior:
        prior, (params, gradients) = wider, _maximise(rows, wider, params, shift)
    for _ in range(MOST_PASSES if rows.design.jump and len(shift) else 0):
        search = rows.search(params, shift, int(rows.observed.months.max()))
        history = search.history()
        before, shift = shift, rows.shifts(history)
        params, gradients = _maximise(rows, prior, params, shift)
        if np.abs(shift - before).max() < SETTLED * rows.design.jump:
            break
    return StageFit(rows, prior, params, gradients, shift, history, search)


def _maximise(rows: StageRows, prior: Prior, params: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """With each effect kept to its allowed sign.

    The curvature is at first the product of the rows' gradients (Berndt, Hall, Hall and Hausman). That is the true one
    only where the model is true, so near the top it is corrected by what each step shows (BFGS).
    """

    def height(at: Floats) -> float:
        with np.errstate(all="ignore"):
            return float(rows.log_chance(rows.values(at, shift, params)).sum() + prior.log_density(at))

    gain, step, before = np.inf, np.zeros(len(params)), np.zeros(len(params))
    for _ in range(_MOST_ITERATIONS):
        values = rows.values(params, shift)
        log_chance = rows.log_chance(values)
        gradients = rows.gradients(values, log_chance)
        gradient = gradients.sum(axis=1)
        if gain > _NEAR:
            curvature = gradients @ gradients.T
        elif (fall := before - gradient) @ step > 0 and (expected := curvature @ step) @ step > 0:
            curvature = (
                curvature + np.outer(fall, fall) / (fall @ step) - np.outer(expected, expected) / (expected @ step)
            )
        step, gain = _step(prior, params, gradient, curvature)
        if gain < _TOLERANCE:
            return params, gradients
        start, share = log_chance.sum() + prior.log_density(params), 1.0
        while share > _STEP and not height(params + share * step) > start + share * gain / 10:
            share /= 2
        step, before = share * step, gradient
        params = params + step
    raise FitError(f"The journey's stage '{rows.design.label}' did not converge.")


def _step(prior: Prior, params: Floats, gradient: Floats, information: Floats) -> tuple[Floats, float]:
    """Newton's step within the bounds, and the gain that its slope promises."""
    from scipy.optimize import lsq_linear

    gradient = gradient - prior.precision @ (params - prior.mean)
    root = np.linalg.cholesky(information + prior.precision)
    bounds = prior.low - params, prior.high - params
    step = np.clip(lsq_linear(root.T, np.linalg.solve(root, gradient), bounds, method="bvls").x, *bounds)
    return step, float(gradient @ step)
