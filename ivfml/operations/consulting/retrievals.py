"""Further retrievals: as she plans them, after a wait, with or without testing, and with a donor's eggs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivfml.arrays import Floats, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.linkage import LAST_GROWTH, LAST_YIELD
from ivfml.data.schema import Moment
from ivfml.families.pre_treatment.fit import ATTEMPT, RETRIEVALS
from ivfml.families.pre_treatment.options import PreTreatmentOptions
from ivfml.journey.ageing import older, with_less_reserve
from ivfml.journey.chain import Retrieval
from ivfml.journey.model import Journey
from ivfml.journey.plans import Effort
from ivfml.models.answers import Answers
from ivfml.models.ranges import around
from ivfml.operations.consulting.in_hand import InHand
from ivfml.operations.consulting.outlook import Chance, Choice, Stage, Step, Wait, Why
from ivfml.operations.consulting.panel import Hearing
from ivfml.operations.consulting.record import Values, varied
from ivfml.operations.consulting.why import Explanation

FIRST, LATER = "pre_treatment", "next_cycle"
DONOR_AGE = 27
_HAS_SOMETHING = (Stage.EMBRYOS, Stage.EGGS_COLLECTED, Stage.EGGS_FROZEN)


@dataclass(frozen=True)
class Retrievals:
    """One call answers for all of `rows`: each wait, then each choice, and then the explanation's."""

    hearing: Hearing
    hand: InHand
    waits: Floats
    """In months. The first is her own."""

    @cached_property
    def rows(self) -> Cycles:
        record, panel = self.hearing.record, self.hearing.panel
        changes = [*[{}] * len(self.waits), *self._choices.values(), *self._explanation.variants]
        waited = np.r_[self.waits, np.full(len(changes) - len(self.waits), self.waits[0])] / 12
        rows = varied(self.hand.next_retrieval, [(0, each) for each in changes])
        rows = older(rows, record.years_since + self.pause / 12 + waited)
        # The usual wait between retrievals leaves her markers as they are, as it does in `predict`.
        waited += max(record.years_since - panel.habits.months_to_return / 12, 0)
        return with_less_reserve(self._of_reserve, rows, waited) if self._of_reserve else rows

    @cached_property
    def pause(self) -> float:
        """The months until she can start: her embryos come first, and the usual wait after a retrieval."""
        usual = self.hearing.panel.habits.months_to_return - self.hearing.record.months_since_retrieval
        return float(np.fmax(self.hand.months, usual))

    @property
    def has_something(self) -> bool:
        return self.hearing.record.stage in _HAS_SOMETHING

    @property
    def next_alone(self) -> Chance | None:
        return Chance.of(*self._within[0, :, 0])

    def own_steps(self) -> list[Step]:
        hearing, found = self.hearing, int((~np.isnan(self._within[:, 0, 0])).sum())
        if self._answers:
            hearing.heed(self._answers)
        if not found:
            hearing.missing["p_within"] = self._reason(0)
        elif "p_from_embryos" in hearing.missing:
            hearing.missing["p_within"] = "Further retrievals cannot be added to a figure that is missing."
        elif found < RETRIEVALS:
            third = self.rows[ATTEMPT][0] + found == RETRIEVALS
            hearing.missing["p_within"] = (
                "The figures go only as far as her third retrieval at this clinic."
                if third
                else "The clinic has too few patients like her at the age and attempt of the later retrievals."
            )
        if found and not self._journey:
            hearing.missing["steps"] = hearing.without_journey(FIRST, "transfers, time or cost")
        return self._steps(0)

    def waiting(self) -> list[Wait]:
        hearing, rows = self.hearing, self.rows
        if not self._of_reserve and not (rows.blank("amh") & rows.blank("afc") & rows.blank("fsh"))[0]:
            hearing.missing["waiting"] = hearing.without_journey(FIRST, "the fall in her reserve")
            return []
        return [
            Wait(
                months=months,
                age=rows["age"][at] - self.pause / 12,
                amh=None if rows.blank("amh")[at] else rows["amh"][at],
                steps=self._steps(at),
                reason=self._reason(at),
            )
            for at, months in enumerate(self.waits.tolist())
        ]

    def choices(self) -> dict[str, Choice]:
        """From the next retrieval on. Only the journey has ranges that allow for how few patients made a choice."""
        if not self._journey:
            self.hearing.missing["choices"] = self.hearing.without_journey(FIRST, "other treatments")
            return {}
        return {
            name: Choice(steps=self._steps(at, alone=True), reason=self._reason(at))
            for at, name in enumerate(self._choices, len(self.waits))
        }

    def why(self) -> Why | None:
        chances = self._within[0, 0]
        return self._explanation.of("retrieval", chances[self._compared :], chances[0])

    @cached_property
    def _choices(self) -> dict[str, Values]:
        if self.hand.next_retrieval["donor_eggs"][0] == 1:
            return {"untested": {"pgt": 0}, "tested": {"pgt": 1}}
        donor = {"donor_eggs": 1, "oocyte_age": DONOR_AGE, "pgt": 0, **dict.fromkeys((*LAST_YIELD, *LAST_GROWTH))}
        return {"untested": {"pgt": 0}, "tested": {"pgt": 1}, "donor": donor}

    @property
    def _compared(self) -> int:
        return len(self.waits) + len(self._choices)

    @cached_property
    def _explanation(self) -> Explanation:
        return Explanation(self.hand.next_retrieval, 0, self.hearing.panel.columns)

    @cached_property
    def _journey(self) -> Journey | None:
        panel = self.hearing.panel
        return panel.journey(FIRST if FIRST in panel.champions else LATER)

    @cached_property
    def _of_reserve(self) -> Journey | None:
        return self.hearing.panel.journey(FIRST, LATER, "oocyte_yield", "embryo_yield")

    @cached_property
    def _answers(self) -> Answers | None:
        return self.hearing.ask(FIRST, self.rows) if FIRST in self.hearing.panel.champions else None

    def _reason(self, at: int) -> str:
        if not np.isnan(self._within[0, 0, at]):
            return ""
        return self.hearing.reason(self._answers, at) if self._answers else self.hearing.unserved(FIRST)

    @cached_property
    def _chain(self) -> list[Retrieval]:
        if (journey := self._journey) is None:
            return []
        model = self.hearing.panel.champions[FIRST if self._answers else LATER].model
        years = model.options.of(PreTreatmentOptions).months_between_retrievals / 12
        rows = self._answers.cycles if self._answers else self.rows
        chain = [Retrieval(journey, journey.facts(rows.take(slice(self._compared)), Moment.BEFORE_TREATMENT))]
        while len(chain) < RETRIEVALS:
            chain.append(chain[-1].after_failing(years))
        return chain

    @cached_property
    def _within(self) -> Floats:
        """(retrievals, 3, rows): the chance within so many, and its range."""
        within = np.full((RETRIEVALS, 3, len(self.rows)), np.nan)
        for at in range(RETRIEVALS) if self._answers else ():
            assert self._answers
            names = (f"p_within_{at + 1}", f"within_{at + 1}_low", f"within_{at + 1}_high")
            within[at] = [self._answers.further[name] for name in names]
        compared = within[:, :, : self._compared]
        for at, retrieval in enumerate(self._chain):
            before = compared[at - 1] if at else np.zeros(compared.shape[1:])
            if (rows := self._vouched_as_next(retrieval, np.isnan(compared[at, 0]) & ~np.isnan(before[0]))).any():
                chance = retrieval.course.birth
                each = np.array([chance, *around(chance, np.sqrt(retrieval.course.variance()))])
                compared[at][:, rows] = (1 - (1 - before) * (1 - each))[:, rows]
        return within

    def _vouched_as_next(self, retrieval: Retrieval, rows: Mask) -> Mask:
        """`FIRST` stops at her third retrieval, but `LATER` is checked on those beyond it too."""
        panel, cycles = self.hearing.panel, retrieval.facts.rows
        rows = rows & (cycles[ATTEMPT] >= (RETRIEVALS if self._answers else 1))
        past_all = self.has_something or not self._answers or self.rows[ATTEMPT][0] >= RETRIEVALS
        if not (past_all and rows.any() and panel.journey(LATER)):
            return np.zeros(len(rows), bool)
        failed = older(cycles, -panel.habits.months_to_return / 12).assign(
            previous_retrievals=cycles[ATTEMPT] - 1,
            embryos_transferred=np.ones(len(rows)),
            oocytes=cycles["previous_oocytes"],
        )
        if (rows := rows & panel.champions[LATER].model.gives_number(failed)).any():
            self.hearing.rests_on(LATER)
        return np.asarray(rows)

    @cached_property
    def _efforts(self) -> list[Effort]:
        """Of each retrieval alone."""
        habits = self.hearing.panel.habits
        start = self.pause + np.r_[self.waits, np.full(len(self._choices), self.waits[0])]
        return [
            Effort.of_retrieval(each.course, habits.months_between_transfers, start + at * habits.months_to_return)
            for at, each in enumerate(self._chain)
        ]

    def _steps(self, at: int, *, alone: bool = False) -> list[Step]:
        """For a row. What she has comes first, unless the retrievals are to be seen `alone`."""
        steps, before, spent, effort = [], np.zeros(3), 0.0, None
        if self.has_something and not alone:
            before = self.hand.baby[:, at]
            if (baby := Chance.of(*before)) is None:
                return []
            effort = self.hand.effort and self.hand.effort.take([at])
            spent = self._cost(effort, at) if effort else np.nan
            steps.append(_step(0, baby, effort, spent))
        for count, within in enumerate(self._within[:, :, at]):
            if (
                baby := Chance.of(*(1 - (1 - before) * (1 - within) if steps and not steps[0].retrievals else within))
            ) is None:
                break
            if self._efforts and (effort or not steps):
                more = self._efforts[count].take([at])
                spent += (1 - effort.birth[0] if effort else 1) * self._cost(more, at)
                effort = effort.then(more) if effort else more
            else:
                effort = None
            steps.append(_step(count + 1, baby, effort, spent))
        return steps

    def _cost(self, effort: Effort, at: int) -> float:
        """NaN where a price that it needs is not given."""
        if (prices := self.hearing.panel.prices) is None:
            return np.nan
        extras = [(prices.testing, "pgt"), (prices.donor_eggs, "donor_eggs")]
        each = np.array([prices.retrieval, *(price for price, name in extras if self.rows[name][at] == 1)], float).sum()
        return float((effort.retrievals[0] and effort.retrievals[0] * each) + effort.thaws[0] * prices.frozen_transfer)


def _step(retrievals: int, baby: Chance, effort: Effort | None, cost: float) -> Step:
    if effort is None:
        return Step(retrievals=retrievals, baby=baby)
    return Step(
        retrievals=retrievals,
        baby=baby,
        transfers=effort.transfers[0],
        losses=effort.losses[0],
        months=effort.months[0],
        cost=None if np.isnan(cost) else cost,
    )
