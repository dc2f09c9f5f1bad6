"""The journey's answer to one family's question."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.cycles import Cycles
from ivfml.data.outcome import Event
from ivfml.data.schema import GRADES, Moment
from ivfml.journey.chain import Course, Retrieval, after_failure, from_embryos
from ivfml.journey.counts import Counted, Harvest
from ivfml.journey.distributions import capped
from ivfml.journey.facts import Facts
from ivfml.journey.model import Journey
from ivfml.journey.transfer import Transfer
from ivfml.models.predictors.predictor import ArrayPredictor


class Question(StrEnum):
    EGGS = "eggs"
    EMBRYOS = "embryos"
    EUPLOID = "euploid"
    TRANSFER = "transfer"
    EMBRYOS_KNOWN = "embryos_known"
    RETRIEVAL = "retrieval"
    NEXT_RETRIEVAL = "next_retrieval"


_HARVEST = ("eggs", "embryos", "embryos_alone", "euploid")
_COURSE = (*_HARVEST, "loss", "implantation", "fresh", "number", "going_on")
STAGES_OF = {
    Question.EGGS: ("eggs",),
    Question.EMBRYOS: _HARVEST,
    Question.EUPLOID: _HARVEST,
    Question.TRANSFER: ("loss", "implantation"),
    Question.EMBRYOS_KNOWN: _COURSE,
    Question.RETRIEVAL: _COURSE,
    Question.NEXT_RETRIEVAL: _COURSE,
}
"""The stages that a question uses, where the clinic has them."""
_AT_A_TRANSFER = (Question.TRANSFER, Question.EMBRYOS_KNOWN, Question.NEXT_RETRIEVAL)
_OF_THE_LABORATORY = {Question.EMBRYOS: ("oocytes",), Question.NEXT_RETRIEVAL: ("oocytes",), Question.EUPLOID: ()}
_BLOCKS = {Question.TRANSFER: 8192, Question.EMBRYOS_KNOWN: 4096}
"""So many rows' sums fit in the processor's cache."""


@dataclass(frozen=True)
class Estimate:
    chances: Floats
    """(levels, rows)."""
    variance: Callable[[Sequence[int]], Floats]
    """Of the chance of some levels."""


class JourneyAnswer(ArrayPredictor):
    kind: Literal["journey"] = "journey"
    journey: Journey
    question: Question
    levels: int

    @cached_property
    def columns(self) -> frozenset[str]:
        terms = [term for stage in self.journey.stages.values() for score in stage.scores.values() for term in score.terms]
        known = [term for term in terms if term.known_by(self.moment)]
        read = {name for term in known for name in term.columns}
        if GRADES[0] in read:
            read |= {*GRADES}
        if self.question in _AT_A_TRANSFER:
            read |= {"embryos_transferred", *["euploid_transferred", "embryos_euploid", "embryos_tested"] * self.journey.habits.records_results}
        if "embryos" in self.journey.stages:
            read |= {*_OF_THE_LABORATORY.get(self.question, ()), *["eggs_thawed"] * (self.question is Question.RETRIEVAL)}
        return frozenset(read)

    @property
    def moment(self) -> Moment:
        return Moment.TRANSFER if self.question in _AT_A_TRANSFER else Moment.BEFORE_TREATMENT

    def chances(self, rows: Cycles) -> Floats:
        return np.hstack([np.empty((self.levels, 0)), *(each.chances for each in self._estimates(rows))]).T

    def with_errors(self, rows: Cycles, events: Sequence[Event]) -> tuple[Floats, Floats]:
        found = [np.empty((self.levels + len(events), 0))]
        for each in self._estimates(rows):
            found.append(np.vstack([each.chances, *(np.sqrt(each.variance(event.levels)) for event in events)]))
        chances, errors = np.split(np.hstack(found).T, [self.levels], axis=1)
        return chances, errors

    def _estimates(self, rows: Cycles) -> Iterator[Estimate]:
        size = _BLOCKS.get(self.question, 1024)
        for start in range(0, len(rows), size):
            yield self._estimate(self.journey.facts(rows if len(rows) <= size else rows.take(slice(start, start + size)), self.moment))

    def _estimate(self, facts: Facts) -> Estimate:
        journey = self.journey
        match self.question:
            case Question.EGGS:
                return self._of_count(Harvest(journey, facts).eggs)
            case Question.EMBRYOS:
                # Its second answer is for eggs that have been counted.
                return self._of_count(Harvest(journey, facts.at(Moment.LABORATORY)).usable)
            case Question.EUPLOID:
                return self._of_count(Harvest(journey, facts).available)
            case Question.TRANSFER:
                transfer = Transfer.of(journey, facts)
                last = self.levels - 1
                return Estimate(capped(transfer.babies, last), lambda levels: transfer.variance([at for at in range(4) if min(at, last) in levels]))
            case Question.EMBRYOS_KNOWN:
                return of_course(from_embryos(journey, facts))
            case Question.RETRIEVAL:
                return of_course(Retrieval(journey, facts).course)
            case Question.NEXT_RETRIEVAL:
                return of_course(after_failure(journey, facts, journey.habits.months_to_return / 12).course)

    def _of_count(self, count: Counted) -> Estimate:
        level = np.minimum(np.arange(len(count.chances)), self.levels - 1)[:, None]
        return Estimate(capped(count.chances, self.levels - 1), lambda levels: count.variance(count.chances * np.isin(level, levels)))


def of_course(course: Course) -> Estimate:
    return Estimate(np.array([1 - course.birth, course.birth]), lambda levels: course.variance())
