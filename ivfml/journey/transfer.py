"""One transfer: the embryo-uterus model, and the loss of a pregnancy. Rows are on the last axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ivfml.arrays import Floats, Integers
from ivfml.data.schema import GRADES
from ivfml.journey.distributions import babies
from ivfml.journey.facts import Facts
from ivfml.journey.model import Journey, Stage
from ivfml.journey.score import Scored
from ivfml.stats.chances import expit

_STEP = 1e-4
_CONSTANTS = ("further", "splitting")


@dataclass(frozen=True)
class Transfer:
    journey: Journey
    facts: Facts
    uterus: Scored
    embryos: Sequence[Scored]
    """The first embryo of every row, then the second of the `rows` that have one, and so on."""
    rows: Sequence[Integers]
    kept: Floats
    """That a pregnancy with a heartbeat ends in a birth."""

    @classmethod
    def of_one(cls, journey: Journey, facts: Facts) -> Self:
        stage, kept = journey.stages["implantation"], expit(journey.stages["loss"].scored("kept", facts).log_odds)
        embryo = stage.scored("embryo", facts)
        return cls(journey, facts, stage.scored("uterus", facts), [embryo], [np.arange(len(facts))], kept)

    @classmethod
    def of(cls, journey: Journey, facts: Facts) -> Self:
        """With as many embryos as each row transfers, and at least one."""
        first, number = cls.of_one(journey, facts), facts.number("embryos_transferred")
        rows = [np.flatnonzero(number > at) for at in range(1, int(np.fmax.reduce(number, initial=1)))]
        others = [
            first._stage.scored("embryo", facts.take(at, name)) for at, name in zip(rows, GRADES[1:], strict=False)
        ]
        return replace(first, embryos=[*first.embryos, *others], rows=[*first.rows, *rows])

    @property
    def further(self) -> float:
        """Added to the log-odds of each embryo but the best. Clinics add embryos where they expect less of them."""
        return self._stage.constant("further")

    @cached_property
    def babies(self) -> Floats:
        """The chances of 0, 1, 2 and more."""
        return self._babies(np.zeros((4, 1, 1)))[:, 0]

    @cached_property
    def log_variance(self) -> Floats:
        """How unsure the log of the chance of a birth is."""
        return np.asarray(self.variance((1, 2, 3)) / np.maximum(1 - self.babies[0], 1e-9) ** 2)

    def variance(self, levels: Sequence[int]) -> Floats:
        """Of the chance of these numbers of babies, by the delta method."""
        slopes = self._slopes[:, list(levels)].sum(axis=1)
        by_losses = (1 - self.kept) * self.journey.stages["loss"].level.sd * self.babies[list(levels)].sum(axis=0)
        return np.asarray(np.einsum("ar,abr,br->r", slopes, self._covariance, slopes) + by_losses**2)

    @property
    def _stage(self) -> Stage:
        return self.journey.stages["implantation"]

    @cached_property
    def _log_odds(self) -> tuple[Floats, Floats]:
        """Of the uterus, and of each embryo with the best first."""
        embryos = np.full((len(self.embryos), len(self.facts)), -np.inf)
        for at, (rows, scored) in enumerate(zip(self.rows, self.embryos, strict=True)):
            embryos[at, rows] = scored.log_odds
        return self.uterus.log_odds, -np.sort(-embryos, axis=0)

    def _babies(self, changes: Floats) -> Floats:
        """(levels, tries, rows), from (4, tries, 1) of changes to the embryos, the uterus and the `_CONSTANTS`."""
        uterus, embryos = self._log_odds
        viable = embryos[:, None] + changes[0]
        viable[1:] += self.further + changes[2]
        splitting = expit(self._stage.constant("splitting") + changes[3])
        return babies(expit(uterus + changes[1]) * self.kept, expit(viable), splitting)

    @cached_property
    def _slopes(self) -> Floats:
        return (self._babies(_STEP * np.eye(4)[:, :, None]).swapaxes(0, 1) - self.babies) / _STEP

    @cached_property
    def _covariance(self) -> Floats:
        constants = [(name, self._stage.scored(name, self.facts)) for name in _CONSTANTS]
        return self._stage.covariance([("embryo", self.embryos[0]), ("uterus", self.uterus), *constants])
