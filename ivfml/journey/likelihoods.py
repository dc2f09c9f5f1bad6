"""The chance of what was seen at each stage, given its scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ivfml.arrays import Floats
from ivfml.journey.distributions import babies, egg_spread, failed_response
from ivfml.journey.score import flattened
from ivfml.stats.chances import expit

Seen = Mapping[str, Floats]
"""A stage's outcomes, as `records` gives them."""
_TINY = 1e-12


class Value(NamedTuple):
    """A score in each row. An embryo's is (embryos, rows), and -inf where there is none."""

    mean: Floats
    variance: Floats

    @property
    def log_odds(self) -> Floats:
        return flattened(self.mean, self.variance)


class Expectation(NamedTuple):
    """The earliest sign of how each row went, which levels and calibration are read from."""

    observed: Floats
    mean: Floats
    variance: Floats


class Likelihood(ABC):
    @abstractmethod
    def log_chance(self, scores: Mapping[str, Value], seen: Seen) -> Floats: ...

    @abstractmethod
    def expectation(self, scores: Mapping[str, Value], seen: Seen) -> Expectation: ...


class Eggs(Likelihood):
    """Negative binomial, mixed with a floor of retrievals that fail whatever the reserve."""

    def log_chance(self, scores: Mapping[str, Value], seen: Seen) -> Floats:
        from scipy.special import gammaln

        eggs, floor = seen["count"], expit(-scores["responds"].log_odds)
        mean, size = egg_spread(*scores["mean"], scores["size"].mean)
        ways = gammaln(eggs + size) - gammaln(size) - gammaln(eggs + 1)
        usual = np.exp(ways + size * np.log(size / (mean + size)) + eggs * np.log(mean / (mean + size)))
        return np.log((1 - floor) * usual + floor * failed_response(eggs, expit(scores["few"].mean)) + _TINY)

    def expectation(self, scores: Mapping[str, Value], seen: Seen) -> Expectation:
        floor, (mean, size) = expit(-scores["responds"].log_odds), egg_spread(*scores["mean"], scores["size"].mean)
        expected = (1 - floor) * mean + floor * np.exp(scores["few"].mean)
        return Expectation(seen["count"], expected, mean + mean**2 * (1 / size + floor))


class Thinned(Likelihood):
    """Beta-binomial."""

    def log_chance(self, scores: Mapping[str, Value], seen: Seen) -> Floats:
        from scipy.special import gammaln

        share, size = self._share(scores), np.exp(scores["size"].mean)
        a, b, count, out_of = size * share, size * (1 - share), seen["count"], seen["out_of"]
        inside = gammaln(count + a) - gammaln(a) + gammaln(out_of - count + b) - gammaln(b)
        return np.asarray(inside + gammaln(size) - gammaln(out_of + size))

    def expectation(self, scores: Mapping[str, Value], seen: Seen) -> Expectation:
        share, size, out_of = self._share(scores), np.exp(scores["size"].mean), seen["out_of"]
        return Expectation(seen["count"], out_of * share, out_of * share * (1 - share) * (size + out_of) / (size + 1))

    def _share(self, scores: Mapping[str, Value]) -> Floats:
        by_number = scores["by_eggs"].mean if "by_eggs" in scores else 0
        return expit(scores["share"].log_odds + by_number).clip(1e-6, 1 - 1e-6)


class YesOrNo(Likelihood):
    """Logistic."""

    def log_chance(self, scores: Mapping[str, Value], seen: Seen) -> Floats:
        return _bernoulli(seen["yes"], self.expectation(scores, seen).mean)

    def expectation(self, scores: Mapping[str, Value], seen: Seen) -> Expectation:
        return _of_chance(seen["yes"], expit(next(iter(scores.values())).log_odds))


class HowMany(Likelihood):
    """A second embryo, and then a third where she has one."""

    def log_chance(self, scores: Mapping[str, Value], seen: Seen) -> Floats:
        number, two, three = seen["count"], expit(scores["two"].log_odds), expit(scores["three"].log_odds)
        return _bernoulli(number > 1, two) + (number > 1) * (seen["out_of"] > 2) * _bernoulli(number > 2, three)

    def expectation(self, scores: Mapping[str, Value], seen: Seen) -> Expectation:
        return _of_chance(1.0 * (seen["count"] > 1), expit(scores["two"].log_odds))


class Implanted(Likelihood):
    """The embryo-uterus model. A transfer counts by its babies once they are due, and until then by its heartbeat."""

    def log_chance(self, scores: Mapping[str, Value], seen: Seen) -> Floats:
        receptive, viable = self._chances(scores)
        born = babies(receptive * seen["kept"], viable, expit(scores["splitting"].mean))
        number, counted = np.nan_to_num(seen["babies"]).astype(int), seen["counted"] == 1
        exactly = np.take_along_axis(born, number[None], axis=0)[0]
        by_birth = np.where(counted | (number == 0), exactly, 1 - born[0])
        pregnant = (1 - born[0]) / seen["kept"]
        by_heartbeat = np.where(seen["heartbeat"] == 1, pregnant, np.where(seen["heartbeat"] == 0, 1 - pregnant, 1))
        return np.log(np.where(np.isnan(seen["babies"]), by_heartbeat, by_birth) + _TINY)

    def expectation(self, scores: Mapping[str, Value], seen: Seen) -> Expectation:
        receptive, viable = self._chances(scores)
        pregnant = receptive * (1 - (1 - viable).prod(axis=0))
        signs = (seen["heartbeat"], np.minimum(seen["babies"], 1), seen["positive"])
        chances = (pregnant, pregnant * seen["kept"], pregnant + seen["false_start"] * (1 - pregnant))
        known = [~np.isnan(sign) for sign in signs]
        return _of_chance(np.select(known, signs), np.select(known, chances))

    def _chances(self, scores: Mapping[str, Value]) -> tuple[Floats, Floats]:
        embryos = scores["embryo"].log_odds
        embryos[1:] += scores["further"].mean
        return expit(scores["uterus"].log_odds), expit(embryos)


def _bernoulli(happened: Floats, chance: Floats) -> Floats:
    return np.log(np.where(happened, chance, 1 - chance) + _TINY)


def _of_chance(observed: Floats, chance: Floats) -> Expectation:
    return Expectation(observed, chance, np.maximum(chance * (1 - chance), 1e-6))
