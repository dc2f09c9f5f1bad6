"""Her embryos in the best order, the chance from them all, and one embryo against two."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivfml.arrays import Floats
from ivfml.data import grades
from ivfml.data.cycles import Cycles
from ivfml.data.linkage import PLANNED, TURN
from ivfml.data.schema import GRADES, Moment
from ivfml.journey.ageing import older
from ivfml.journey.chain import MOST_TRANSFERS
from ivfml.journey.plans import Effort, by_each, thawed_together
from ivfml.journey.transfer import Transfer
from ivfml.models.answers import Answers
from ivfml.operations.consulting.in_hand import InHand
from ivfml.operations.consulting.outlook import Chance, Plan, Turn
from ivfml.operations.consulting.panel import TRANSFERS, Hearing, with_range
from ivfml.operations.consulting.record import Values, Variant, varied
from ivfml.operations.consulting.why import Explanation

_FAILED = "previous_failed_transfers"
_COUNTS_BABIES = ("embryo_uterus", "transfer")


@dataclass(frozen=True)
class Embryos:
    hearing: Hearing
    waits: Floats
    """In months. The first is her own."""

    def in_hand(self) -> InHand:
        hearing, record, order = self.hearing, self.hearing.record, self._order
        if self._family is None:
            hearing.missing["p_from_embryos"] = hearing.unserved(TRANSFERS[0])
            return InHand(np.full((3, len(self.waits)), np.nan), self._after(len(order)), order=self._stored_labels)
        turns = [(at, self._failed(at, turn)) for turn, at in enumerate(order[:MOST_TRANSFERS])]
        explanation = Explanation(self._rows, order[0], hearing.panel.columns)
        variants = [*turns * len(self.waits), *((order[0], each) for each in explanation.variants)]
        months = np.full(len(variants), self.waits[0])
        months[: len(turns) * len(self.waits)] = self.waits.repeat(len(turns))
        answers = self._ask(self._family, variants, months)
        found, partial = np.split(with_range(answers), [len(turns) * len(self.waits)], axis=1)
        # (turns, 3, waits)
        chances = found.reshape(3, len(self.waits), len(turns)).transpose(2, 0, 1)
        counted = self._counted(answers, chances[:, 0, 0])
        hearing.heed(answers, range(max(counted, 1)))
        ready = np.array([self._ready(at) for at in order[:counted]]).reshape(counted, 1)
        so_far = by_each(ready[:, :, None] * chances[:counted])
        whole = counted > 0 and (self._by_journey or len(order) == 1)
        return InHand(
            so_far[-1] if whole else np.full((3, len(self.waits)), np.nan),
            self._after(counted if whole else len(order)),
            months=(counted if whole else len(order)) * hearing.panel.habits.months_between_transfers,
            effort=self._effort(answers, chances[:counted, 0], ready) if whole else None,
            turns=[
                Turn(
                    embryo=self._labels[at],
                    fresh=self._is_fresh(at),
                    row=None if self._is_fresh(at) else record.stored[at].retrieval,
                    as_next=Chance.of(*with_range(self._alone)[:, at]),
                    in_turn=Chance.of(*chances[turn, :, 0]) if turn < counted else None,
                    so_far=Chance.of(*so_far[turn, :, 0]) if turn < counted else None,
                )
                for turn, at in enumerate(order)
            ],
            order=self._stored_labels,
            plans=self._plans() if counted and len(record.fresh_transfer) + len(record.stored) > 1 else {},
            why=explanation.of("transfer", partial[0], chances[0, 0, 0]),
        )

    @cached_property
    def _rows(self) -> Cycles:
        """A transfer of each stored embryo, then her next retrieval, and then her latest row."""
        record = self.hearing.record
        rows, latest = older(record.next_rows, record.years_since), record.latest_row
        if record.fresh_transfer and latest.blank("embryos_frozen")[0] and record.given:
            latest = latest.assign(embryos_frozen=np.array([float(len(record.given))]))
        return rows.followed_by(latest)

    @cached_property
    def _labels(self) -> dict[int, str]:
        record = self.hearing.record
        fresh = {len(self._rows) - 1: " and ".join(each.label for each in record.fresh_transfer)}
        return (fresh if record.fresh_transfer else {}) | {at: each.label for at, each in enumerate(record.stored)}

    @property
    def _stored_labels(self) -> list[str]:
        return [self._labels[at] for at in self._order if not self._is_fresh(at)]

    def _is_fresh(self, at: int) -> bool:
        return at == len(self._rows) - 1

    def _ready(self, at: int) -> float:
        return 1.0 if self._is_fresh(at) else self.hearing.panel.habits.thaw_survival

    @cached_property
    def _family(self) -> str | None:
        """The journey answers wherever it serves a transfer's question, so that the figures agree with the others."""
        panel, euploid = self.hearing.panel, (self._rows["euploid_transferred"][list(self._labels)] == 1).all()
        served = [each for each in TRANSFERS if each in panel.champions and (euploid or each != "euploid_transfer")]
        return next(iter(sorted(served, key=lambda each: panel.journey(each) is None)), None)

    @property
    def _by_journey(self) -> bool:
        return self.hearing.panel.journey(self._family or "") is not None

    def _ask(self, family: str, variants: list[Variant], months: Floats, embryos: int | None = None) -> Answers:
        fresh = np.array([self._is_fresh(at) for at, _ in variants])
        return self.hearing.ask(family, older(varied(self._rows, variants), months / 12 * ~fresh), embryos)

    @cached_property
    def _alone(self) -> Answers:
        return self._ask(self._family or "", [(at, {}) for at in range(len(self._rows))], self.waits[:1])

    @cached_property
    def _order(self) -> list[int]:
        """A fresh transfer comes first. Where the model cannot tell two embryos apart, the better grade does."""
        chances = np.nan_to_num(with_range(self._alone)[0], nan=-1) if self._family else np.zeros(len(self._rows))
        looks = np.nan_to_num(self._rows.coded(GRADES[0], grades.score))
        return sorted(self._labels, key=lambda at: (not self._is_fresh(at), -round(float(chances[at]), 9), -looks[at]))

    def _failed(self, at: int, turn: int) -> Values:
        """After the turns before this one. Her next rows already count a fresh transfer."""
        more = turn - bool(self.hearing.record.fresh_transfer)
        if more <= 0:
            return {}
        counts = {name: self._rows[name][at] + more for name in ("previous_cycles", TURN)}
        return counts | {_FAILED: np.nan_to_num(self._rows[_FAILED][at]) + more}

    def _after(self, turns: int) -> Cycles:
        rows = self.hearing.record.next_rows
        return varied(rows, [(len(rows) - 1, {**self._failed(len(rows) - 1, turns), TURN: 0})])

    def _counted(self, answers: Answers, chances: Floats) -> int:
        """The turns up to the first that has no figure."""
        hearing, counted = self.hearing, int(np.cumprod(~np.isnan(chances)).sum())
        if not counted:
            hearing.missing["p_from_embryos"] = hearing.reason(answers)
        elif not self._by_journey and len(self._order) > 1:
            hearing.missing["p_from_embryos"] = hearing.without_journey(
                self._family or "", "one transfer after another"
            )
            return 1
        elif counted < len(self._order):
            why = hearing.reason(answers, counted) if counted < len(chances) else ""
            hearing.cautions.append(
                f"Only her first {counted} of {len(self._order)} transfers are counted. {why}".strip()
            )
        return counted

    def _effort(self, answers: Answers, chances: Floats, ready: Floats) -> Effort | None:
        if (journey := self.hearing.panel.journey(self._family or "")) is None:
            return None
        rows = answers.cycles.take(np.arange(len(chances)))
        kept = Transfer.of_one(journey, journey.facts(rows, Moment.TRANSFER)).kept[:, None]
        fresh, between = self._is_fresh(self._order[0]), journey.habits.months_between_transfers
        return Effort.of_embryos(chances, ready, kept, between, self.waits * (not fresh), fresh=fresh)

    def _plans(self) -> dict[str, Plan]:
        hearing, rows, fresh = self.hearing, self._rows, self.hearing.record.fresh_transfer
        first = self._order[0]
        second = self._order[1] if len(fresh) < 2 else first
        grade = fresh[1].embryo.grade if len(fresh) > 1 else rows[GRADES[0]].tolist()[second]
        usable = rows["embryos_frozen"][first] + len(fresh)

        def transfer(*given: str | None) -> Variant:
            values: Values = {"embryos_transferred": len(given), **dict(zip(GRADES, (*given, None), strict=False))}
            return first, {**values, PLANNED: 1, **({"embryos_frozen": usable - len(given)} if fresh else {})}

        if len(fresh) > 2 or not self._alike(first, second):
            hearing.missing["plans"] = "This is worked out only for two embryos of one stage, egg age and testing."
            return {}
        best = rows[GRADES[0]].tolist()[first]
        # The second of a fresh pair would be frozen, and is then like the stored ones.
        later = (second, self._failed(second, 1)) if len(fresh) < 2 else (first, self._frozen_instead(grade))
        variants = [transfer(best), transfer(grade) if fresh else (second, {}), later, transfer(best, grade)]
        counting = [each for each in _COUNTS_BABIES if each in hearing.panel.champions]
        family = self._family or ""
        answers = self._each_plan(family, variants)
        twins = answers if family in counting or not counting else self._each_plan(counting[0], variants)
        survival = self._ready(first), hearing.panel.habits.thaw_survival
        births, multiples, their_births = (
            _three_plans(np.hstack([with_range(each, event) for each in found]), survival, fresh=bool(fresh), by=by)
            for found, event, by in (
                (answers, "live_birth", answers),
                (twins, "multiple", twins),
                (twins, "live_birth", twins),
            )
        )
        if np.isnan(multiples["together"][0]):
            reason = hearing.reason(twins[1]) or "This clinic has no checked figures for twins at present."
            hearing.missing["plans"] = f"Two embryos are not shown without their risk of twins. {reason}"
            return {}
        return {
            name: Plan(
                baby=baby,
                twins=Chance.of(*multiples[name]) if twins is answers else None,
                twins_share=multiples[name][0] / their_births[name][0],
            )
            for name in births
            if (baby := Chance.of(*births[name])) and (self._by_journey or name != "in_turn")
            if not np.isnan(multiples[name][0])
        }

    def _each_plan(self, family: str, variants: list[Variant]) -> tuple[Answers, Answers]:
        return self._ask(family, variants[:-1], self.waits[:1]), self._ask(family, variants[-1:], self.waits[:1], 2)

    def _frozen_instead(self, grade: str | None) -> Values:
        failed = np.nan_to_num(self._rows[_FAILED][-1]) + 1
        thawed: Values = {"cycle_type": "frozen", "embryos_transferred": 1, PLANNED: 1, _FAILED: failed, TURN: 1}
        return {**thawed, GRADES[0]: grade, GRADES[1]: None}

    def _alike(self, first: int, second: int) -> bool:
        """Of the same eggs, testing and stage."""
        rows = self._rows
        early = rows.coded(GRADES[0], lambda grade: grades.parts(grade).stage == grades.CLEAVAGE) == 1
        early |= rows["embryo_day"] <= 3
        known = ~(rows.blank(GRADES[0]) & rows.blank("embryo_day"))
        euploid = np.fmax(rows["euploid_transferred"], 0)
        same_stage = early[first] == early[second] or not (known[first] and known[second])
        same_eggs = abs(rows["oocyte_age"][first] - rows["oocyte_age"][second]) < 1
        return bool(same_stage and same_eggs and euploid[first] == euploid[second])


def _three_plans(
    found: Floats, survival: tuple[float, float], *, fresh: bool, by: tuple[Answers, Answers]
) -> dict[str, Floats]:
    """From (3, 4): the best embryo, the second, the second after a failure, and both. `by` gives the first's birth."""
    best, second, later, both = found.T
    failed = 1 - survival[0] * with_range(by[0])[:, 0]
    return {
        "one": survival[0] * best,
        "together": both if fresh else thawed_together(best, second, both, survival),
        "in_turn": survival[0] * best + failed * survival[1] * later,
    }
