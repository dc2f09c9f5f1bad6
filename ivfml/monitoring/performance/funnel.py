"""Clinics against what the network would expect of their patients: indirect standardisation, with a funnel.

A clinic's events are taken as negative binomial: its true observed/expected is gamma with mean 1 and standard
deviation τ, and its count given that is Poisson, scaled by 1 - p since a cycle has at most one event. The same model
gives the funnel's limits and the shrunken estimates, and needs no correction for a clinic with no events.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import factorial, gammaincinv, nbdtrik

from ivfml.arrays import Floats, Integers
from ivfml.monitoring.performance.findings import MixTally
from ivfml.public import rounded

OUTER, INNER = 0.001, 0.025
"""The chance that an ordinary clinic lies beyond each limit on one side."""
_HUBER, _MEDIAN_DEVIATION = 1.345, 0.6745
_ENOUGH_CLINICS = 8
_ROUNDS = 25
_PRIOR_EVENTS = 2.0


def risks(tallies: Sequence[MixTally]) -> Floats:
    """Each kind of patient's relative chance over all years, with a factor for each clinic.

    Without those factors, a poor clinic that treats older patients would pass its results off as their age.
    """
    cycles = np.array([np.sum(each.mix, axis=0) for each in tallies], dtype=float)
    events = np.array([each.events_by_kind for each in tallies], dtype=float)
    risk = np.ones(cycles.shape[1])
    for _ in range(_ROUNDS):
        clinic = events.sum(axis=1) / (cycles @ risk)
        risk = (events.sum(axis=0) + _PRIOR_EVENTS) / (clinic @ cycles + _PRIOR_EVENTS)
    return risk


@dataclass(frozen=True)
class Funnel:
    cycles: Floats
    observed: Floats
    expected: Floats
    between: float
    """τ."""

    @classmethod
    def of(cls, tallies: Sequence[MixTally], first: int, last: int, ordinary: float, *, public: bool = False) -> Self:
        """Each clinic must have a cycle in these months, and one of them an event.

        The network's level is Huber's robust mean, so that neither a failing clinic nor a large one sets it.
        With `public`, every figure follows from rounded counts.
        """
        risk = risks(tallies)
        cycles, _, observed = np.array([each.totals(first, last) for each in tallies], dtype=float).T
        expected = np.array([np.sum(each.mix[each.span(first, last)], axis=0) @ risk for each in tallies])
        if public:
            cycles, observed = (np.array([rounded(n) for n in each], dtype=float) for each in (cycles, observed))
        expected *= observed.sum() / expected.sum()
        scale, between = _scale(observed, cycles), ordinary
        for _ in range(_ROUNDS):
            gap, chance = _as_shown(observed, cycles, expected) / expected - 1, scale / expected
            if len(tallies) >= _ENOUGH_CLINICS:
                typical = np.median(gap**2 / (chance + between**2)) / _MEDIAN_DEVIATION**2
                between = max(ordinary, between * float(typical) ** 0.25)
            spread = np.sqrt(chance + between**2)
            # Small counts are skewed, and clipping their high side alone would pull the level towards zero.
            reach = np.maximum(_HUBER * spread, 3 * chance)
            expected = expected * (1 + np.average(gap.clip(-reach, reach), weights=spread**-2))
        return cls(cycles, observed, expected, between)

    def limits(self, expected: Floats, tail: float) -> tuple[Floats, Floats]:
        """Observed/expected. Below the first or above the second, a result has a chance under `tail`."""
        shape, mean = self.between**-2, expected / _scale(self.observed, self.cycles)
        low, high = (nbdtrik(share, shape, shape / (shape + mean)) for share in (tail, 1 - tail))
        return np.where((shape / (shape + mean)) ** shape < tail, low, 0) / mean, (high + 1) / mean

    @property
    def sides(self) -> Integers:
        """-1 below the funnel, 1 above it and 0 inside."""
        ratio, (low, high) = self.observed / self.expected, self.limits(self.expected, OUTER)
        return (ratio > high).astype(np.int64) - (ratio < low)

    def shrunken(self) -> Floats:
        """(clinics, 3): the posterior mean of observed/expected, and its 95% interval."""
        scale, prior = _scale(self.observed, self.cycles), self.between**-2
        shape, rate = prior + self.observed / scale, prior + self.expected / scale
        return np.array([shape, gammaincinv(shape, INNER), gammaincinv(shape, 1 - INNER)]).T / rate[:, None]


def _as_shown(observed: Floats, cycles: Floats, expected: Floats) -> Floats:
    """Each count of one to four as its mean, given only that, so that no other clinic's position turns on it."""
    small = np.arange(1, 5)
    chances = expected[:, None] ** small / factorial(small)
    few_events, few_others = np.isin(observed, small), np.isin(cycles - observed, small) & (observed > 0)
    shown = np.where(few_others, (cycles - small.mean()).clip(0), observed)
    return np.where(few_events, chances @ small / chances.sum(axis=1), shown)


def _scale(observed: Floats, cycles: Floats) -> float:
    shown = _as_shown(observed, cycles, np.ones(len(observed)))
    return max(1 - float(shown.sum() / cycles.sum()), 0.05)
