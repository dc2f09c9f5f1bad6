"""The chance of what was seen at each stage, given its scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ivfml.arrays import Floats, Mask
from ivfml.journey.distributions import SMALL_COUNTS, babies, beta_binomial, egg_spread, failed_response
from ivfml.journey.facts import flag
from ivfml.journey.score import flattened
from ivfml.stats.chances import expit

Seen = Mapping[str, Floats]
"""A stage's outcomes, as `records` gives them."""
_TINY = 1e-12
_MISRECORDED = 1e-5
"""Triplets from one embryo have no chance in the model, and some in any large export."""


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
        failed = failed_response(eggs, expit(scores["few"].mean))
        return np.asarray(np.log((1 - floor) * usual + floor * failed + _TINY))

    def expectation(self, scores: Mapping[str, Value], seen: Seen) -> Expectation:
        floor, (mean, size) = expit(-scores["responds"].log_odds), egg_spread(*scores["mean"], scores["size"].mean)
        expected = (1 - floor) * mean + floor * np.exp(scores["few"].mean)
        return Expectation(seen["count"], expected, mean + mean**2 * (1 / size + floor))


class Thinned(Likelihood):
    """Beta-binomial, with weights on the smallest counts where the stage has them."""

    def log_chance(self, scores: Mapping[str, Value], seen: Seen) -> Floats:
        own = [(seen["count"] == k) * scores[name].mean for k, name in enumerate(SMALL_COUNTS) if name in scores]
        total = 1 + self._leaning(scores, seen).sum(axis=0)
        return np.asarray(self._log_kernel(scores, seen["count"], seen["out_of"]) + sum(own) - np.log(total))

    def expectation(self, scores: Mapping[str, Value], seen: Seen) -> Expectation:
        share, size, out_of = self._share(scores), np.exp(scores["size"].mean), seen["out_of"]
        leaning, variance = self._leaning(scores, seen), out_of * share * (1 - share) * (size + out_of) / (size + 1)
        counts, total = np.arange(len(leaning)), 1 + leaning.sum(axis=0)
        mean = (out_of * share + counts @ leaning) / total
        square = (variance + (out_of * share) ** 2 + counts**2 @ leaning) / total
        return Expectation(seen["count"], mean, np.maximum(square - mean**2, 1e-6))

    def _log_kernel(self, scores: Mapping[str, Value], count: Floats | int, out_of: Floats) -> Floats:
        """Without the binomial coefficient."""
        from scipy.special import gammaln

        share, size = self._share(scores), np.exp(scores["size"].mean)
        a, b = size * share, size * (1 - share)
        inside = gammaln(count + a) - gammaln(a) + gammaln(out_of - count + b) - gammaln(b)
        return np.asarray(inside + gammaln(size) - gammaln(out_of + size))

    def _leaning(self, scores: Mapping[str, Value], seen: Seen) -> Floats:
        """What the weights add to the chance of each small count, before all are scaled to a sum of one."""
        weights = [np.expm1(scores[name].mean) for name in SMALL_COUNTS if name in scores]
        if not weights:
            return np.zeros((1, len(seen["count"])))
        none, size = np.exp(self._log_kernel(scores, 0, seen["out_of"])), np.exp(scores["size"].mean)
        return np.asarray(weights * beta_binomial(none, self._share(scores), size, seen["out_of"], len(weights)))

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
        return _bernoulli(number > 1, two) + np.where(
            (number > 1) & (seen["out_of"] > 2), _bernoulli(number > 2, three), 0
        )

    def expectation(self, scores: Mapping[str, Value], seen: Seen) -> Expectation:
        return _of_chance(flag(seen["count"] > 1), expit(scores["two"].log_odds))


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
        return np.log(np.where(np.isnan(seen["babies"]), by_heartbeat, by_birth) + _MISRECORDED)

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


def _bernoulli(happened: Floats | Mask, chance: Floats) -> Floats:
    return np.log(np.where(happened, chance, 1 - chance) + _TINY)


def _of_chance(observed: Floats, chance: Floats) -> Expectation:
    return Expectation(observed, chance, np.maximum(chance * (1 - chance), 1e-6))
