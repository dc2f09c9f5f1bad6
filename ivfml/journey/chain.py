"""Sums over the stages that are still to come. Rows are on the last axis of every array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ivfml.arrays import Floats, Mask
from ivfml.data.linkage import LAST_GROWTH, LAST_YIELD, growth
from ivfml.data.schema import Moment
from ivfml.journey.ageing import older
from ivfml.journey.counts import Counted, Harvest
from ivfml.journey.distributions import capped
from ivfml.journey.facts import MOST_EMBRYOS, Facts, cohort_size, flag
from ivfml.journey.frozen_embryos import frozen_embryos
from ivfml.journey.model import Journey
from ivfml.journey.score import Scored
from ivfml.journey.transfer import Transfer
from ivfml.stats.chances import expit

MOST_TRANSFERS = 6
_MISFIT = 0.1
"""The SD, in log-odds, that is allowed for what her embryos say of her later ones beyond the terms."""
_FAILURES = "previous_failed_transfers"
_COHORTS = np.arange(1.0, MOST_EMBRYOS + 1)[:, None]


@dataclass(frozen=True)
class Course:
    """The transfers from one retrieval, within a year and as the clinic's patients have them.

    Arrays are (turns, cohorts, rows). They include each cohort's own chance, so they add up over both.
    """

    tried: Floats
    born: Floats
    lost: Floats
    """A pregnancy that was lost after its heartbeat."""
    fresh: Floats
    """(rows): that she has a fresh transfer."""
    variance: Callable[[], Floats]
    """Of `birth`."""

    @cached_property
    def birth(self) -> Floats:
        return np.asarray(self.born.sum(axis=(0, 1)))

    def failures_after(self, earlier: Floats) -> Floats:
        """Her count of failed transfers if this retrieval fails: the mean on the scale that the journey reads."""
        tried, born = self.tried.sum(axis=1), self.born.sum(axis=1)
        stopped = -np.diff(tried, axis=0, append=0) - born
        logs = np.log1p(earlier + np.arange(1, MOST_TRANSFERS + 1)[:, None])
        total = (stopped * logs).sum(axis=0) + (1 - tried[0]) * np.log1p(earlier)
        return np.asarray(np.expm1(total / np.maximum(1 - self.birth, 1e-9)))


def _one_transfer(journey: Journey, facts: Facts, **given: Floats | float) -> Transfer:
    """A retrieval's first, of one embryo of which only the laboratory's counts can be known."""
    moment = Moment.LABORATORY if facts.moment is Moment.TRANSFER else facts.moment
    return Transfer.of_one(journey, facts.at(moment, turn=0.0, left=0.0, spare=0.0, **given))


class _Turns:
    """One transfer after another, the best embryos first. Most often their days and grades are not yet known."""

    def __init__(
        self, journey: Journey, facts: Facts, cohorts: Floats, *, thawed: bool, frozen: Floats | None = None
    ) -> None:
        """`frozen` is how many she has in each cohort, once the row can say which they are."""
        self._transfer = transfer = _one_transfer(journey, facts, thawed=1.0 * thawed, cohort=0.0)
        self._frozen, self._survival = frozen, journey.habits.thaw_survival if thawed else 1.0
        turns = np.arange(MOST_TRANSFERS if thawed else 1.0)[:, None, None]
        then = {"turn": np.log1p(turns), "failures": np.log(np.exp(transfer.facts["failures"]) + turns)}

        def by_turn(scored: Scored, **more: Floats) -> Floats:
            """The log-odds, as (turns, cohorts, rows)."""
            return scored.shifted(0 * turns).moved(**then).moved(**more).log_odds

        def practice(stage: str, name: str, **more: Floats) -> Floats:
            return expit(by_turn(journey.stages[stage].scored(name, transfer.facts), **more))

        size = cohort_size(cohorts)
        self._graded = [
            by_turn(_one_transfer(journey, facts, thawed=1.0, cohort=0.0, **each).embryos[0], cohort=size)
            for each in (() if frozen is None else frozen_embryos(facts))
        ]
        self._two, self._three = practice("number", "two"), practice("number", "three")
        # Only her last three embryos make a difference to whether she goes on.
        self._going_on = practice("going_on", "goes_on", left=_COHORTS[:3]) if thawed else None
        self._carried = expit(by_turn(transfer.uterus)) * transfer.kept
        spare = {} if thawed else {"spare": flag(cohorts > _COHORTS[:3, None, None])}
        self._ungraded = by_turn(transfer.embryos[0], cohort=size, **spare)

    def take(self, turn: int, waiting: Floats, left: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """From the patients who wait, by embryos used beyond one a turn: tried, born, lost, and those who wait on."""
        going = waiting * (left >= 1)
        if self._going_on is not None:
            by_left = self._going_on[turn]
            going *= np.where(left > 2, by_left[2], np.where(left > 1, by_left[1], by_left[0]))
        tried = going.sum(axis=0)
        several = going * (left >= 2)
        several *= self._two[turn]
        many = several * (left >= 3)
        many *= self._three[turn]
        going -= several
        several -= many
        on, carried = np.zeros((len(waiting) + 2, *going.shape[1:])), self._carried[turn]
        none_viable = self._of_graded(turn, left) if self._graded else self._of_ungraded(turn)
        for more, share in enumerate((going, several, many)):
            share *= 1 - carried + carried * none_viable[more]
            on[more : more + len(waiting)] += share
        born = tried - on.sum(axis=0)
        return tried, born, born * (1 / self._transfer.kept - 1), on

    def _of_ungraded(self, turn: int) -> Sequence[Floats]:
        """That none is viable of her next one, two and three embryos. A fresh one depends on how many are spare."""
        viable = self._ungraded[..., turn, :, :]
        first, other = (1 - self._survival * expit(viable + by) for by in (0, self._transfer.further))
        if viable.ndim == 2:
            return first, first * other, first * other**2
        return first[0], first[1] * other[1], first[2] * other[2] ** 2

    def _of_graded(self, turn: int, left: Floats) -> Floats:
        """The same, when she has so many `left`."""
        assert self._frozen is not None
        each, ungraded = [embryo[turn] for embryo in self._graded], self._ungraded[turn]
        each += [ungraded] * (MOST_EMBRYOS - len(each))
        hers = np.where(_COHORTS[:, :, None] <= self._frozen, np.array(np.broadcast_arrays(*each)), -np.inf)
        best_first, used = -np.sort(-hers, axis=0), np.maximum(self._frozen - left, 0).astype(np.int64)
        viable = [np.take_along_axis(best_first, np.minimum(used + more, MOST_EMBRYOS - 1), 0) for more in range(3)]
        further = [each + self._transfer.further * (more > 0) for more, each in enumerate(viable)]
        return np.asarray(np.cumprod(1 - self._survival * expit(np.array(further)), axis=0))

    def variance(self, cohort: Floats) -> Floats:
        """Of the log of the chance at one such transfer."""
        return replace(self._transfer, embryos=[self._transfer.embryos[0].set(cohort=cohort)]).log_variance


def _thawing(
    later: _Turns, embryos: Floats, postponed: Floats, fresh: tuple[Floats, Floats, Floats, Floats]
) -> tuple[Floats, Floats, Floats]:
    """`postponed` wait for a first transfer. `fresh` is what the others' fresh transfer gave, as `_Turns.take`."""
    first = later.take(0, postponed[None], embryos[None])
    turns = [[ours + theirs for ours, theirs in zip(first, fresh, strict=True)]]
    for turn in range(1, MOST_TRANSFERS):
        # Whoever has used more has no embryo left.
        waiting = turns[-1][-1][: max(int(embryos.max(initial=0)) - turn, 1)]
        turns.append(list(later.take(turn, waiting, embryos - turn - np.arange(len(waiting))[:, None, None])))
    tried, born, lost = (np.array([turn[at] for turn in turns]) for at in range(3))
    return tried, born, lost


def _by_each_transfer(tried: Floats, born: Floats) -> Floats:
    """The change in the chance of a birth for a change in the log of every transfer's chance."""
    tried, born = tried.sum(axis=1), born.sum(axis=1)
    afterwards = born[::-1].cumsum(axis=0)[::-1] - born
    return np.asarray((born * (1 - afterwards / np.maximum(tried - born, 1e-9))).sum(axis=0))


def from_embryos(journey: Journey, facts: Facts) -> Course:
    """From the row of a retrieval, with its fresh transfer if it had one."""
    fresh, known = np.nan_to_num(facts.number("embryos_transferred")), facts["available"]
    untested = (facts["euploid"] == 1) & np.isnan(facts.number("embryos_euploid")) & (known > fresh)
    unsure = np.isnan(known) | (untested & journey.habits.counts_aneuploid)
    if unsure.any() and not unsure.all():
        # Nearly always she has one known number of embryos, and needs no sum over all the others.
        return _together(unsure, *(from_embryos(journey, facts.take(rows)) for rows in (unsure, ~unsure)))
    cohorts, shares = _cohorts(journey, facts, fresh) if unsure.any() else (known[None], np.ones((1, len(facts))))
    transfer, made = Transfer.of(journey, facts), 1.0 * (fresh > 0)
    born = np.where(made, 1 - transfer.babies[0], 0) * shares
    waiting = np.zeros((3, *shares.shape))
    waiting[0] = made * shares - born
    # The fresh transfer counts as one embryo used, however many it had.
    embryos = np.maximum(np.minimum(cohorts, MOST_EMBRYOS) - fresh, 0) + made
    later = _Turns(journey, facts, cohorts, thawed=True, frozen=embryos - made)
    first = made * shares, born, born * (1 / transfer.kept - 1), waiting
    tried, births, lost = _thawing(later, embryos, (1 - made) * shares, first)

    def variance() -> Floats:
        each = transfer.log_variance.copy()
        if (postponed := made == 0).any():
            cohort = (shares * cohort_size(cohorts)).sum(axis=0)[postponed]
            each[postponed] = _one_transfer(journey, facts.take(postponed), thawed=1.0, cohort=cohort).log_variance
        birth, given = births.sum(axis=(0, 1)), births.sum(axis=0) / np.maximum(shares, 1e-12)
        of_cohort = (shares * (given - birth) ** 2).sum(axis=0)
        return np.asarray(
            _by_each_transfer(tried, births) ** 2 * each + of_cohort + (_MISFIT * birth * (1 - birth)) ** 2
        )

    return Course(tried, births, lost, flag(fresh > 0), variance)


def _together(rows: Mask, theirs: Course, others: Course) -> Course:
    """One course from that of some `rows` and that of the others, with each row's cohorts added up."""
    order = np.argsort(np.argsort(~rows, kind="stable"))

    def joined(of: Callable[[Course], Floats]) -> Floats:
        return np.concatenate([of(theirs), of(others)], axis=-1)[..., order]

    tried, born, lost = joined(lambda each: np.array([each.tried, each.born, each.lost]).sum(axis=2, keepdims=True))
    return Course(tried, born, lost, joined(lambda each: each.fresh), lambda: joined(lambda each: each.variance()))


def _cohorts(journey: Journey, facts: Facts, fresh: Floats) -> tuple[Floats, Floats]:
    """The numbers of embryos that she may have, and the chance of each."""
    known, harvest = facts["available"], Harvest(journey, facts)
    shares = np.where(np.isnan(known), harvest.available.chances, harvest.passing(harvest.exactly(known)))
    shares = shares * ~(np.arange(len(shares))[:, None] > facts.number("fertilized"))
    shares = capped(shares, MOST_EMBRYOS) * (np.arange(MOST_EMBRYOS + 1)[:, None] >= np.minimum(fresh, MOST_EMBRYOS))
    shares *= _choosing(journey, facts, fresh)
    # Whoever transferred more than the chain thinks possible has none left.
    shares += 1e-12 * (np.arange(MOST_EMBRYOS + 1)[:, None] == np.minimum(fresh, MOST_EMBRYOS))
    return np.arange(MOST_EMBRYOS + 1.0)[:, None], shares / shares.sum(axis=0)


def _choosing(journey: Journey, facts: Facts, fresh: Floats) -> Floats:
    """With each number of embryos, the chance of transferring no more than she did. One is often all that there was."""
    first = facts.at(Moment.BEFORE_TREATMENT, thawed=0.0)
    two, three = (expit(journey.stages["number"].scored(name, first).log_odds) for name in ("two", "three"))
    more = np.select([fresh == 1, fresh == 2], [two, three])
    return np.asarray(1 - more * (np.arange(MOST_EMBRYOS + 1)[:, None] > fresh))


@dataclass(frozen=True)
class Retrieval:
    """From before treatment, or from the count of eggs where the facts have it."""

    journey: Journey
    facts: Facts
    misfit: float = 0.0

    @cached_property
    def harvest(self) -> Harvest:
        return Harvest(self.journey, self.facts)

    @cached_property
    def course(self) -> Course:
        facts = self.facts.at(Moment.BEFORE_TREATMENT)
        shares = capped(self.harvest.available.chances, MOST_EMBRYOS)[1:]
        at_once = expit(self.journey.stages["fresh"].scored("fresh", facts).log_odds)
        first, later = (_Turns(self.journey, facts, _COHORTS, thawed=thawed) for thawed in (False, True))
        fresh = first.take(0, (at_once * shares)[None], _COHORTS[None])
        tried, born, lost = _thawing(later, _COHORTS, (1 - at_once) * shares, fresh)

        def variance() -> Floats:
            cohort = (shares * cohort_size(_COHORTS)).sum(axis=0) / np.maximum(shares.sum(axis=0), 1e-9)
            counted = Counted(np.vstack([1 - shares.sum(axis=0), shares]), self.harvest.available.log_variance)
            joint = np.vstack([np.zeros(len(facts)), born.sum(axis=0)])
            of_stages, birth = _by_each_transfer(tried, born) ** 2 * first.variance(cohort), joint.sum(axis=0)
            return np.asarray(of_stages + counted.variance(joint) + (self.misfit * birth * (1 - birth)) ** 2)

        return Course(tried, born, lost, fresh[0].sum(axis=0), variance)

    def after_failing(self, years: float) -> "Retrieval":
        """Her next retrieval, if this one fails."""
        return next_retrieval(self.journey, self.facts, years, self.shown_by_failing())

    def shown_by_failing(self) -> dict[str, Floats]:
        """What this retrieval shows, at its mean among those for whom it fails."""
        harvest, shares = self.harvest, capped(self.harvest.available.chances, MOST_EMBRYOS)
        fails = 1 - np.vstack([np.zeros(len(self.facts)), self.course.born.sum(axis=0)]) / np.maximum(shares, 1e-12)

        def if_failed(weights: Floats) -> Floats:
            total = (capped(weights, MOST_EMBRYOS) * fails).sum(axis=0)
            return np.asarray(np.expm1(total / np.maximum(1 - self.course.birth, 1e-9)))

        shown = dict(zip(LAST_YIELD, map(if_failed, harvest.logs_by_available()), strict=True))
        return {**shown, _FAILURES: self.course.failures_after(self.facts.rows[_FAILURES])}


def after_failure(journey: Journey, facts: Facts, years: float) -> Retrieval:
    """From the row of a retrieval whose transfers have all failed, her next one."""
    shown = {"previous_oocytes": facts.number("oocytes"), "previous_embryos": facts["usable"], **growth(facts.rows)}
    shown[_FAILURES] = from_embryos(journey, facts).failures_after(facts.rows[_FAILURES])
    return replace(next_retrieval(journey, facts, years, shown), misfit=_MISFIT)


def next_retrieval(journey: Journey, facts: Facts, years: float, shown: dict[str, Floats]) -> Retrieval:
    """`shown` is what is known of the failed retrieval, under the names that it has in the next."""
    rows, own = facts.rows, facts["donor"] == 0
    later = older(rows, years).assign(
        previous_retrievals=np.nan_to_num(rows["previous_retrievals"]) + 1,
        previous_failed_transfers=shown[_FAILURES],
        **{name: np.where(own, shown.get(name, np.nan), np.nan) for name in (*LAST_YIELD, *LAST_GROWTH)},
    )
    return Retrieval(journey, replace(facts, rows=later, moment=Moment.BEFORE_TREATMENT))
