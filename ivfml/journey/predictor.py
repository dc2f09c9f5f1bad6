"""The journey's answer to one family's question."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Literal, Self

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.outcome import Event
from ivfml.data.schema import GRADES, Moment
from ivfml.journey.chain import Course, Retrieval, after_failure, from_embryos, next_retrieval
from ivfml.journey.counts import Counted, Harvest
from ivfml.journey.distributions import capped
from ivfml.journey.facts import Facts
from ivfml.journey.model import Journey
from ivfml.journey.questions import Question
from ivfml.journey.transfer import Transfer
from ivfml.models.predictors.predictor import ArrayPredictor

_AT_A_TRANSFER = (Question.TRANSFER, Question.EMBRYOS_KNOWN, Question.NEXT_RETRIEVAL)
_COUNTED_EGGS = {Question.EMBRYOS: "oocytes", Question.NEXT_RETRIEVAL: "oocytes", Question.RETRIEVAL: "eggs_thawed"}
_RESULTS = ("euploid_transferred", "embryos_euploid", "embryos_tested")
_BLOCKS = {Question.TRANSFER: 8000, Question.EMBRYOS_KNOWN: 4000}
"""So many rows' sums fit in the processor's cache. At a power of two, an array's rows would evict each other."""


@dataclass(frozen=True)
class Estimate:
    chances: Floats
    """(levels, rows)."""
    variance: Callable[[Sequence[int]], Floats]
    """Of the chance of some levels."""
    shown_by_failing: Callable[[], dict[str, Floats]] = dict


class JourneyAnswer(ArrayPredictor):
    kind: Literal["journey"] = "journey"
    journey: Journey
    question: Question
    levels: int

    @cached_property
    def columns(self) -> frozenset[str]:
        scores = [score for stage in self.journey.stages.values() for score in stage.scores.values()]
        read = {name for score in scores for term in score.terms if term.known_by(self.moment) for name in term.columns}
        if GRADES[0] in read:
            read |= {*GRADES}
        if self.question in _AT_A_TRANSFER:
            read |= {"embryos_transferred", *(_RESULTS if self.journey.habits.records_results else ())}
        if "embryos" in self.journey.stages and self.question in _COUNTED_EGGS:
            read.add(_COUNTED_EGGS[self.question])
        return frozenset(read)

    @property
    def averages_blanks(self) -> bool:
        return True

    @property
    def outcomes_until(self) -> date | None:
        return self.journey.outcomes_until

    @property
    def fixed(self) -> bool:
        """Its stages have levels of their own."""
        return True

    def by(self, journey: Journey) -> Self:
        return self.model_copy(update={"journey": journey})

    @property
    def moment(self) -> Moment:
        return Moment.TRANSFER if self.question in _AT_A_TRANSFER else Moment.BEFORE_TREATMENT

    def chances(self, rows: Cycles) -> Floats:
        return np.hstack([np.empty((self.levels, 0)), *(each.chances for each in self._estimates(rows))]).T

    def with_errors(self, rows: Cycles, events: Sequence[Event]) -> tuple[Floats, Floats]:
        found, shown = [np.empty((self.levels + len(events), 0))], []
        for each in self._estimates(rows):
            found.append(np.vstack([each.chances, *(np.sqrt(each.variance(event.levels)) for event in events)]))
            if events:
                shown.append(each.shown_by_failing())
        if events:
            self._shown(rows, shown)
        chances, errors = np.split(np.hstack(found).T, [self.levels], axis=1)
        return chances, errors

    def further_retrievals(self, rows: Cycles, count: int, years: float) -> tuple[Floats, Floats]:
        """(rows, count): the chance at each retrieval after this one, if all before it fail, and its error."""
        found = [np.empty((2, count, 0))]
        shown = self._shown(rows, (Retrieval(self.journey, each).shown_by_failing() for each in self._in_blocks(rows)))
        for facts, first in zip(self._in_blocks(rows), shown, strict=True):
            later = [next_retrieval(self.journey, facts, years, first)]
            while len(later) < count:
                later.append(later[-1].after_failing(years))
            found.append(np.swapaxes([(each.course.birth, np.sqrt(each.course.variance())) for each in later], 0, 1))
        chances, errors = np.concatenate(found, axis=2)
        return chances.T, errors.T

    def _shown(self, rows: Cycles, by_block: Iterable[dict[str, Floats]]) -> list[dict[str, Floats]]:
        """Kept with the rows, so that their first retrieval is worked out once. Holding `self` keeps its id taken."""
        return rows.remembered(("shown by failing", id(self)), lambda: (list(by_block), self))[0]

    def _estimates(self, rows: Cycles) -> Iterator[Estimate]:
        return map(self._estimate, self._in_blocks(rows))

    def _in_blocks(self, rows: Cycles) -> Iterator[Facts]:
        size = _BLOCKS.get(self.question, 1000)
        for start in range(0, len(rows), size):
            yield self.journey.facts(rows if len(rows) <= size else rows.take(slice(start, start + size)), self.moment)

    def _estimate(self, facts: Facts) -> Estimate:
        journey = self.journey
        match self.question:
            case Question.EGGS:
                return self._of_count(Harvest(journey, facts).eggs)
            case Question.EMBRYOS:
                # Its second answer is for eggs that have been counted. What testing then did is still to come.
                return self._of_count(Harvest(journey, facts.at(Moment.LABORATORY, euploid=facts["euploid"])).usable)
            case Question.EUPLOID:
                return self._of_count(Harvest(journey, facts).available)
            case Question.TRANSFER:
                transfer = Transfer.of(journey, facts)
                last = self.levels - 1
                return Estimate(
                    capped(transfer.babies, last),
                    lambda levels: transfer.variance([at for at in range(4) if min(at, last) in levels]),
                )
            case Question.EMBRYOS_KNOWN:
                return of_course(from_embryos(journey, facts))
            case Question.RETRIEVAL:
                retrieval = Retrieval(journey, facts)
                return replace(of_course(retrieval.course), shown_by_failing=retrieval.shown_by_failing)
            case Question.NEXT_RETRIEVAL:
                return of_course(after_failure(journey, facts, journey.habits.months_to_return / 12).course)

    def _of_count(self, count: Counted) -> Estimate:
        level = np.minimum(np.arange(len(count.chances)), self.levels - 1)[:, None]
        return Estimate(
            capped(count.chances, self.levels - 1),
            lambda levels: count.variance(count.chances * np.isin(level, levels)),
        )


def of_course(course: Course) -> Estimate:
    return Estimate(np.array([1 - course.birth, course.birth]), lambda levels: course.variance())
