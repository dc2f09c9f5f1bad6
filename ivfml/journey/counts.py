"""A retrieval's eggs, its embryos, and those that pass testing. Rows are on the last axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.schema import Moment
from ivfml.journey.distributions import MOST_EGGS, MOST_USABLE, capped, egg_counts, egg_spread
from ivfml.journey.facts import Facts, flag
from ivfml.journey.model import Journey
from ivfml.journey.score import Scored
from ivfml.stats.chances import expit


@dataclass(frozen=True)
class Counted:
    chances: Floats
    """(levels, rows)."""
    log_variance: Floats
    """How unsure the log of its mean is."""

    def variance(self, joint: Floats) -> Floats:
        """Of an event's chance, from its joint chance with each count. A change of the mean tilts the distribution."""
        counts = np.arange(len(self.chances), dtype=float)
        mean = counts @ self.chances
        spread = np.maximum(counts**2 @ self.chances - mean**2, 1e-9)
        return np.asarray(((counts @ joint - mean * joint.sum(axis=0)) * mean / spread) ** 2 * self.log_variance)


@dataclass(frozen=True)
class Harvest:
    journey: Journey
    facts: Facts

    @cached_property
    def eggs(self) -> Counted:
        """Certain where they are counted or thawed. A clinic that counts no eggs has its embryos here."""
        name = "eggs" if "eggs" in self.journey.stages else "embryos_alone"
        thawed = self.facts.number("eggs_thawed")
        known = np.where(thawed > 0, thawed, self.facts.number("oocytes"))
        unknown = np.isnan(known) | (name != "eggs")
        if not unknown.any():
            return Counted(self.exactly(known, MOST_EGGS), np.zeros(len(known)))
        stage = self.journey.stages[name]
        scored = stage.scored("mean", self._before)
        mean, size = egg_spread(scored.mean, scored.variance, stage.scored("size", self._before).mean)
        floor = expit(-stage.scored("responds", self._before).log_odds)
        chances = egg_counts(mean, size, floor, expit(stage.constant("few")))
        chances = chances if unknown.all() else np.where(unknown, chances, self.exactly(known, MOST_EGGS))
        return Counted(chances, unknown * stage.covariance([("mean", scored)])[0, 0])

    @cached_property
    def made(self) -> Counted:
        """Embryos that are fit to transfer or freeze, before any testing."""
        variance = self._thinned_variance("embryos")
        if share := self._shares.get("embryos"):
            # A smaller share of many eggs gives an embryo, so embryos vary less than eggs do.
            by_eggs = self.journey.stages["embryos"].scores["by_eggs"].slopes.mean()
            variance += self.eggs.log_variance * ((1 + by_eggs * expit(-share.log_odds)) ** 2 - 1)
        return Counted(self._developing(self.eggs.chances), self.eggs.log_variance + variance)

    @cached_property
    def available(self) -> Counted:
        """Those that can be transferred: with testing, the euploid ones."""
        variance = self.made.log_variance + self.facts["euploid"] * self._thinned_variance("euploid")
        return Counted(self.passing(self.made.chances), variance)

    @property
    def usable(self) -> Counted:
        """Those that the clinic records as transferred or frozen."""
        return self.made if self.journey.habits.counts_aneuploid else self.available

    def passing(self, made: Floats) -> Floats:
        """From weights over the embryos made to weights over those available."""
        tested = self.facts["euploid"] == 1
        if "euploid" not in self.journey.stages or not tested.any():
            return made
        passing = made.copy()
        passing[:, tested] = self.journey.stages["euploid"].thinning(
            made[:, tested], self._shares["euploid"].log_odds[tested]
        )
        return passing

    def logs_by_available(self) -> tuple[Floats, Floats]:
        """log(1 + eggs) and log(1 + usable embryos), each summed over the ways to each number available."""
        eggs, embryos = (np.log1p(np.arange(most + 1.0))[:, None] for most in (MOST_EGGS, MOST_USABLE))
        by_eggs = self.passing(self._developing(self.eggs.chances * eggs))
        if self.journey.habits.counts_aneuploid:
            return by_eggs, self.passing(self.made.chances * embryos)
        return by_eggs, self.available.chances * embryos

    @staticmethod
    def exactly(counts: Floats, most: int = MOST_USABLE) -> Floats:
        return flag(np.arange(most + 1)[:, None] == np.minimum(counts, most).round())

    @cached_property
    def _before(self) -> Facts:
        return self.facts if self.facts.moment is Moment.BEFORE_TREATMENT else self.facts.at(Moment.BEFORE_TREATMENT)

    @cached_property
    def _shares(self) -> dict[str, Scored]:
        stages = self.journey.stages
        return {name: stages[name].scored("share", self._before) for name in ("embryos", "euploid") if name in stages}

    def _developing(self, eggs: Floats) -> Floats:
        if "embryos" not in self._shares:
            return capped(eggs, MOST_USABLE)
        return self.journey.stages["embryos"].thinning(eggs, self._shares["embryos"].log_odds)

    def _thinned_variance(self, stage: str) -> Floats | float:
        if (share := self._shares.get(stage)) is None:
            return 0.0
        return np.asarray(expit(-share.log_odds) ** 2 * self.journey.stages[stage].covariance([("share", share)])[0, 0])
