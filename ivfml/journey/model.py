"""A fitted journey, as it is stored."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property

import numpy as np

from ivfml.arrays import Floats, Integers
from ivfml.data.cycles import Cycles
from ivfml.data.schema import Moment
from ivfml.frozen import Frozen
from ivfml.journey.distributions import MOST_EGGS, MOST_USABLE, SMALL_COUNTS, Thinning
from ivfml.journey.facts import Facts
from ivfml.journey.moments import square
from ivfml.journey.score import Score, Scored


class Level(Frozen):
    """How far a stage now lies from the clinic's average over the years, in the units of its first score."""

    splits: tuple[str, ...] = ()
    """The facts by which a change may touch only some patients."""
    path: list[list[float]] = [[0.0]]
    """A shift for everyone, and a further one for each split. One entry serves; validation has one for each month."""
    first_month: int = 0
    sd: float = 0.0

    def of(self, facts: Facts, months: Integers | None = None) -> Floats:
        shifts = np.array(self.path)
        if len(shifts) > 1:
            shifts = shifts.take((facts.months if months is None else months) - self.first_month, axis=0, mode="clip")
        return np.asarray(sum((shifts[:, at] * facts[name] for at, name in enumerate(self.splits, 1)), shifts[:, 0]))


class Stage(Frozen):
    scores: dict[str, Score]
    """The first is the one that the level moves."""
    root: list[list[float]]
    """The Cholesky factor of the covariance of every score's coefficients, in order."""
    level: Level = Level()
    misfit: float = 0.0
    """The SD that is allowed, in the first score, for what the form of the model leaves out."""

    def scored(self, name: str, facts: Facts) -> Scored:
        scored = self.scores[name].of(facts)
        return scored.shifted(self.level.of(facts)) if name == next(iter(self.scores)) else scored

    def constant(self, name: str) -> float:
        return self.scores[name].coefficients[0]

    def covariance(self, scored: Sequence[tuple[str, Scored]]) -> Floats:
        """(scores, scores, rows): how unsure some scores are, from the fit, the level and the blanks."""
        found = np.empty((len(scored), len(scored), max(each.values.shape[1] for _, each in scored)))
        for at, (name, each) in enumerate(scored):
            # One product gives this score's covariance with every coefficient from the first that is needed.
            start = min(self._places[other].start for other, _ in scored[at:])
            block = self._covariance[start:, self._places[name]]
            shared = block[:, 1:] @ each.values
            shared += block[:, :1]
            for other, (other_name, theirs) in enumerate(scored[at:], at):
                part = shared[self._places[other_name].start - start :][: len(theirs.values) + 1]
                found[at, other] = found[other, at] = part[0] + np.einsum("tr,tr->r", part[1:], theirs.values)
            found[at, at] += each.doubt + (self.level.sd**2 + self.misfit**2) * (name == next(iter(self.scores)))
        return found

    @cached_property
    def thinning(self) -> Thinning:
        """Of a stage that keeps some of n eggs or embryos."""
        by_number = np.zeros(MOST_USABLE + 1)
        if by_eggs := self.scores.get("by_eggs"):
            by_number = by_eggs.slopes @ by_eggs.stretched(
                np.tile(np.log(np.arange(MOST_EGGS + 1.0).clip(1)), (len(by_eggs.terms), 1))
            )
        leaning = np.array([self.constant(name) for name in SMALL_COUNTS if name in self.scores])
        return Thinning.of(by_number, np.exp(self.constant("size")), leaning)

    @cached_property
    def _covariance(self) -> Floats:
        return square(self.root) @ square(self.root).T

    @cached_property
    def _places(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(len(score.coefficients) for score in self.scores.values())]).tolist()
        return dict(zip(self.scores, map(slice, ends, ends[1:]), strict=False))


class Habits(Frozen):
    """What the clinic does, beyond its stages. The defaults are assumptions, for what an export does not show."""

    records_results: bool = False
    """Of genetic testing."""
    counts_aneuploid: bool = False
    """Embryos that testing ruled out are among its `embryos_frozen`."""
    thaw_survival: float = 1.0
    """The share of thawed embryos that survive. Where that is not recorded, losses show as transfers not made."""
    months_to_return: float = 6.0
    """From a failed retrieval to the next."""
    months_between_transfers: float = 3.0


class Journey(Frozen):
    stages: dict[str, Stage]
    habits: Habits = Habits()
    outcomes_until: date | None = None
    """The latest cycle whose outcome went into its levels."""

    def facts(self, rows: Cycles, moment: Moment) -> Facts:
        return Facts(rows, moment, self.habits.records_results)
