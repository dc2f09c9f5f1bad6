"""A regression's linear score, with its blanks averaged over."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.schema import Moment
from ivfml.frozen import Frozen
from ivfml.journey.facts import FACTS, Facts
from ivfml.journey.moments import Moments, patterns_of
from ivfml.journey.terms import Term

_FLATTENING = 0.346
"""The mean of expit(s + sZ) is close to expit(s / sqrt(1 + 0.346 s²)) (Zeger, Liang and Albert, 1988)."""
_MOST_REMEMBERED = 4096
_GUESS, _LEAST, _MOST, _VARIANCE, _DOUBT = range(-5, 0)


class Score(Frozen):
    terms: tuple[Term, ...] = ()
    coefficients: list[float]
    """The intercept first."""
    moments: tuple[Moments, ...] = ()
    """Of the terms. Where there are two, the second is for thawed embryos."""

    def of(self, facts: Facts) -> "Scored":
        if not self.terms:
            return Scored(self, np.empty((0, 1)), np.zeros((5, 1)), np.array(self.coefficients), np.zeros(1))
        values = self.values(facts)
        missing = np.isnan(values)
        blank, pattern = self.patterns(missing, facts)
        plans = np.array([self._plan(each, facts.moment) for each in blank]).T
        plans = plans if len(blank) == 1 else plans.take(pattern, axis=1)
        np.copyto(values, 0, where=missing)
        guess = plans[_GUESS] + np.einsum("tr,tr->r", plans[:_GUESS], values)
        return Scored(self, values, plans, self.coefficients[0] + self.slopes @ values, guess)

    def values(self, facts: Facts) -> Floats:
        """(terms, rows), with NaN for a blank."""
        values = [facts.own(term.own, term.fact) if term.own else facts[term.fact] for term in self.terms]
        return self.stretched(np.array(values, float).reshape(len(self.terms), len(facts)))

    def stretched(self, values: Floats) -> Floats:
        """From each term's fact to the term, in place."""
        low, high, centre = self._stretches
        np.maximum(values, low, out=values)
        np.minimum(values, high, out=values)
        values -= centre
        return values

    def patterns(self, blank: Mask, facts: Facts) -> tuple[Mask, Integers]:
        """As `patterns_of`. A pattern's last place says which of the moments are its."""
        thawed = facts["thawed"] == 1 if len(self.moments) > 1 else np.zeros(len(facts), bool)
        return patterns_of(np.concatenate([blank, [thawed]]))

    @cached_property
    def slopes(self) -> Floats:
        return np.array(self.coefficients[1:])

    @cached_property
    def _stretches(self) -> Floats:
        ends = np.array([(term.low, term.high, term.centre) for term in self.terms])
        return ends.reshape(len(self.terms), 3).T[:, :, None]

    @cached_property
    def _plans(self) -> dict[tuple[bytes, Moment], Floats]:
        return {}

    def _plan(self, pattern: Mask, moment: Moment) -> Floats:
        """What the blank terms add to the score: a slope on each known term, and then `_GUESS` to `_DOUBT`."""
        key = pattern.tobytes(), moment
        if (plan := self._plans.get(key)) is not None:
            return plan
        blank, moments, slopes = pattern[:-1], self.moments[int(pattern[-1])], self.slopes
        told = np.array([term.known_by(moment) and bool(term.own or FACTS[term.fact].asked) for term in self.terms])
        whole, variance = self._projected(moments.covariance, ~blank)
        unavoidable = self._projected(moments.covariance, ~blank | told)[1] if (blank & told).any() else variance
        low, high, centre = self._stretches[:, :, 0]
        ends = np.sort([slopes * (low - centre), slopes * (high - centre)], axis=0) @ blank
        plan = np.r_[(whole - slopes) * ~blank, (slopes - whole) @ moments.mean, ends, variance, variance - unavoidable]
        if len(self._plans) < _MOST_REMEMBERED:
            self._plans[key] = plan
        return np.asarray(plan)

    def _projected(self, covariance: Floats, known: Mask) -> tuple[Floats, float]:
        """The regression of the whole score on the known terms, and the variance that it leaves.

        What a term says of the blank ones may not turn its effect the wrong way. If it would, it is not used.
        """
        if known.all():
            return self.slopes, 0.0
        known, shared = known.copy(), covariance @ self.slopes
        way = np.array([term.direction for term in self.terms]) * np.sqrt(covariance.diagonal())
        while True:
            whole = np.zeros(len(known))
            whole[known] = np.linalg.solve(covariance[known][:, known], shared[known])
            if (whole * way).min() >= 0:
                return whole, max(float((self.slopes - whole) @ shared), 0)
            known[(whole * way).argmin()] = False


@dataclass(frozen=True)
class Scored:
    """A score for some patients. Their rows are on the last axis."""

    score: Score
    values: Floats
    plans: Floats
    known: Floats
    guess: Floats
    """The expected share of the blank terms."""

    @property
    def mean(self) -> Floats:
        """The blanks' share is held among the values that it could have."""
        return np.asarray(self.known + np.minimum(np.maximum(self.guess, self.plans[_LEAST]), self.plans[_MOST]))

    @property
    def variance(self) -> Floats:
        """Over the values that the blanks might have."""
        return np.asarray(self.plans[_VARIANCE])

    @property
    def doubt(self) -> Floats:
        """The part of `variance` that answers to the questions left blank would remove."""
        return np.asarray(np.maximum(self.plans[_DOUBT], 0))

    @property
    def log_odds(self) -> Floats:
        return flattened(self.mean, self.variance)

    def shifted(self, by: Floats | float) -> Self:
        return replace(self, known=self.known + by)

    def moved(self, **facts: Floats | float) -> Self:
        """With other values of facts that were known. They broadcast against the rows. A blank stays blank."""
        known, guess = 0.0, 0.0
        for at, value in self._terms_of(facts):
            change = np.where(np.isnan(value), 0, value - self.values[at])
            known, guess = known + self.score.slopes[at] * change, guess + self.plans[at] * change
        return replace(self, known=self.known + known, guess=self.guess + guess)

    def set(self, **facts: Floats) -> Self:
        """As `moved`, to one value for each row, and with the terms that its uncertainty is worked out from."""
        values = self.values.copy()
        for at, value in self._terms_of(facts):
            values[at] = value
        return replace(self.moved(**facts), values=values)

    def _terms_of(self, facts: Mapping[str, Floats | float]) -> Iterator[tuple[int, Floats]]:
        for at, term in enumerate(self.score.terms):
            if term.fact in facts and not term.own:
                yield at, np.minimum(np.maximum(facts[term.fact], term.low), term.high) - term.centre


def flattened(mean: Floats, variance: Floats) -> Floats:
    """The log-odds of the mean chance, where the log-odds vary by so much."""
    return np.asarray(mean / np.sqrt(1 + _FLATTENING * variance))
