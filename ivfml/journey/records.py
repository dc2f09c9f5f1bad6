"""From a clinic's export to the rows that each stage learns from. Outcomes are cut by date, whatever they are."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.cycles import Cycles
from ivfml.data.export import Export
from ivfml.data.linkage import (
    FOLLOW_UP_MONTHS,
    RETRIEVAL,
    USABLE,
    follows_frozen_transfers,
    only_froze_eggs,
    transfer_dates,
)
from ivfml.data.maturity import maturity
from ivfml.data.multiples import only_yes_or_no
from ivfml.data.schema import Moment
from ivfml.data.signs import Sign, stages_of
from ivfml.journey.facts import Facts
from ivfml.journey.model import Habits

_CULTURE, _LABORATORY = pd.DateOffset(weeks=3), pd.DateOffset(weeks=5)
_TESTING = pd.DateOffset(months=3)
_EARLY_LOSSES = pd.Timedelta(weeks=13)
_USUAL_LOSS = 0.1
_MONTH = 365.25 / 12
_LEAST_ROWS, _MOSTLY_COUNTED, _LATEST_FAILURES = 20, 0.9, 300
_MAY_BE_ASSUMED = ("loss", "fresh", "number", "going_on")
"""With no rows, these rest on their priors. Without heartbeats, implantation takes up what the assumed losses miss."""


@dataclass(frozen=True)
class Observed:
    """One stage's rows."""

    facts: Facts
    seen: Mapping[str, Floats]
    cycles: Integers
    """Each row's position in the export."""
    months: Integers
    wait: int
    """The outcomes of a month's cycles are known at the start of the month that is this many later."""

    def __len__(self) -> int:
        return len(self.cycles)

    def latest(self, among: Mask, count: int) -> Mask:
        """About so many, in whole months. A register has no ids or days, and the file's order must play no part."""
        months = self.months[among][-count:]
        return among & (self.months >= months[0]) if len(months) else among

    def take(self, rows: Mask) -> Self:
        seen = {name: values[rows] for name, values in self.seen.items()}
        return replace(self, facts=self.facts.take(rows), seen=seen, cycles=self.cycles[rows], months=self.months[rows])


@dataclass(frozen=True)
class Records:
    export: Export
    """Linked."""

    @cached_property
    def stages(self) -> dict[str, Observed]:
        """Those that the export shows."""
        found = [*self._laboratory(), *self._pregnancies(), *self._practice()]
        return {name: observed for name, observed in found if len(observed) or name in _MAY_BE_ASSUMED}

    def latest(self, stages: Iterable[str]) -> date:
        """The date of the last cycle that these stages learn from. Where a birth is at stake, that of its transfer."""
        if "implantation" in (names := list(stages)):
            dates, names = transfer_dates(self._frame), ["implantation"]
        else:
            dates = self._frame["cycle_date"]
        latest: date = min(dates.iloc[self.stages[name].cycles].max() for name in names).date()
        return latest

    @cached_property
    def habits(self) -> Habits:
        rows, found = self._rows, {"records_results": self._records_results}
        facts, euploid = self._as_written, rows["embryos_euploid"]
        if (ruled_out := self._fresh & (facts["euploid"] == 1) & (facts["made"] > euploid)).any():
            found["counts_aneuploid"] = bool(np.mean((rows[USABLE] > euploid)[ruled_out]) > 1 / 2)
        numbers = {}
        thawed, survived = self._frame[["embryos_thawed", "embryos_survived"]].dropna().sum()
        if thawed >= 5 * _LEAST_ROWS and survived <= thawed and "embryos_thawed" not in self.export.bands:
            numbers["thaw_survival"] = round(survived / thawed, 3)
        return Habits.model_validate(found | numbers | self._waits())

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return self.export.cycles

    @cached_property
    def _today(self) -> pd.Timestamp:
        """No later than its last cycle, since the same file may come again under a later date."""
        return min(pd.Timestamp(self.export.as_of), transfer_dates(self._frame).max())

    @cached_property
    def _rows(self) -> Cycles:
        return Cycles.of(self._frame)

    @cached_property
    def _fresh(self) -> Mask:
        return self._rows.equals("cycle_type", "fresh")

    @cached_property
    def _records_results(self) -> bool:
        results = (self._rows["embryos_euploid"] >= 0) | (self._rows["euploid_transferred"] == 1)
        return bool(results.any() and results.sum() >= (self._rows["pgt"] == 1).sum() / 5)

    @cached_property
    def _as_written(self) -> Facts:
        return Facts(self._rows, Moment.TRANSFER, self._records_results)

    @cached_property
    def _with_results(self) -> Mask:
        """The tested retrievals from which the share of euploid embryos can be learnt."""
        made, euploid = self._as_written["made"], self._rows["embryos_euploid"]
        tested = self._fresh & (self._as_written["euploid"] == 1) & (self._rows["embryos_tested"] != 0)
        return self._counted(tested & (made > 0) & ~(euploid > made), euploid, _TESTING, "embryos_euploid")

    @cached_property
    def _facts(self) -> Facts:
        """With no stage to rule embryos out, every stage must count the same ones: those transferred or frozen."""
        facts = self._as_written
        if self._with_results.any():
            return facts
        return facts.at(Moment.TRANSFER, made=facts["usable"], available=facts["usable"])

    @cached_property
    def _for_embryos(self) -> Mask:
        """The retrievals that were to give embryos, less those that were tested after the results stopped coming."""
        dates, tested = self._frame["cycle_date"], self._as_written["tested"] == 1
        last = dates[self._with_results].max()
        unreported = tested & (dates > last).to_numpy() & (last < self._today - 2 * _TESTING)
        return np.asarray(self._fresh & ~only_froze_eggs(self._rows) & ~unreported)

    @cached_property
    def _usual(self) -> Mask:
        """The cycles that any stage may learn from."""
        usual = self.export.representative(self._frame["cycle_date"]).to_numpy()
        return np.asarray(usual & (self._rows["carrier"] != 1) & ~np.isnan(self._rows["oocyte_age"]))

    @cached_property
    def _dated(self) -> dict[bool, tuple[Integers, Integers]]:
        """The rows in order and each row's month: by the start of the cycle (False), and by its transfer (True).

        Patients break ties, so that the file's order plays no part.
        """
        patients = self._frame["patient_id"].factorize(sort=True)[0]
        dates = {False: self._rows["cycle_date"], True: transfer_dates(self._frame).to_numpy()}
        return {by: (np.lexsort([patients, each]), each.astype("M8[M]").astype(int)) for by, each in dates.items()}

    def _observed(
        self, rows: Mask, moment: Moment, wait: int, given: Mapping[str, Floats], **seen: Floats | Mask
    ) -> Observed:
        order, months = self._dated[moment is Moment.TRANSFER]
        at = order[(rows & self._usual)[order]]
        outcomes = {name: np.asarray(values, dtype=float)[at] for name, values in seen.items()}
        return Observed(self._facts.at(moment, **given).take(at), outcomes, at, months[at], wait)

    def _counted(self, rows: Mask, counts: Floats, wait: pd.DateOffset, *columns: str) -> Mask:
        """Those of the rows whose exact count is known, and is of a period whose counts have been entered."""
        if any(name in self.export.bands or name not in self.export.columns for name in columns):
            return np.zeros(len(rows), bool)
        dates = self._frame["cycle_date"]
        entered = maturity(self.export, dates[rows], np.isnan(counts[rows]), wait, columns).until
        due = rows & (dates <= entered).to_numpy() & self.export.believed(columns, dates).to_numpy()
        known = due & ~np.isnan(counts)
        # Where only some of the counts are written down, the blanks are the zeros.
        return np.asarray(known & (known.sum() >= _MOSTLY_COUNTED * due.sum()))

    def _laboratory(self) -> Iterator[tuple[str, Observed]]:
        rows, facts, before = self._rows, self._facts, Moment.BEFORE_TREATMENT
        thawed, made = facts["frozen_eggs"] == 1, facts["made"]
        eggs = np.asarray(np.where(rows["eggs_thawed"] > 0, rows["eggs_thawed"], rows["oocytes"]), float)
        with_embryos = self._counted(self._for_embryos, made, _LABORATORY, "embryos_frozen")
        # Some clinics write a recipient's eggs as 0, since they were collected in the donor's cycle.
        donor = self._fresh & (facts["donor"] == 1)
        eggs = np.where(donor & ((made > eggs)[donor].sum() > donor.sum() / 10), np.nan, eggs)
        with_eggs = self._counted(self._fresh & ~thawed & ~(donor & np.isnan(eggs)), eggs, _LABORATORY, "oocytes")
        if with_eggs.any():
            yield "eggs", self._observed(with_eggs, before, 3, {}, count=eggs)
            rows_of = with_embryos & (eggs > 0) & (made <= eggs)
            given = {"eggs": np.log(np.maximum(eggs, 1))}
            yield "embryos", self._observed(rows_of, before, 3, given, count=made, out_of=eggs)
        else:
            yield "embryos_alone", self._observed(with_embryos & ~thawed, before, 3, {}, count=made)
        day, used = rows["embryo_day"], (rows["embryos_transferred"] > 0) | (rows["embryos_frozen"] > 0)
        ended_early = (day < 5) | (np.isnan(day) & used & (rows["blastocysts"] == 0))
        for name, part, whole, among in (
            ("fertilization", "fertilized", "oocytes", ~thawed & ~(rows["eggs_frozen"] > 0)),
            ("blastocysts", "blastocysts", "fertilized", ~ended_early),
        ):
            known = self._fresh & among & (rows[whole] > 0) & (rows[part] <= rows[whole])
            known = self._counted(known, rows[part], _CULTURE, part, whole)
            yield name, self._observed(known, Moment.LABORATORY, 3, {}, count=rows[part], out_of=rows[whole])
        yield "euploid", self._observed(self._with_results, before, 4, {}, count=rows["embryos_euploid"], out_of=made)

    def _pregnancies(self) -> Iterator[tuple[str, Observed]]:
        transferred = self._rows["embryos_transferred"] > 0
        if "live_births" not in self.export.columns or not transferred.any():
            return
        dates, babies = transfer_dates(self._frame), self._rows["live_births"]
        signs = {sign: np.full(len(babies), np.nan) for sign in Sign}
        found = stages_of(self.export, self._frame[transferred])
        for each in found:
            signs[each.label][transferred] = each.seen
        born, order = signs[Sign.BIRTHS], self._dated[True][0]
        # A sign that is recorded only when it is good, or hardly at all, says nothing of how many succeed.
        failures = order[born[order] == 0][-_LATEST_FAILURES:]
        heartbeat, positive = (
            np.where(np.isnan(each[failures]).sum() > len(failures) / 5, np.nan, each)
            for each in (signs[Sign.HEARTBEATS], signs[Sign.TESTS])
        )
        heartbeat = np.where(np.isnan(heartbeat), np.nan, np.fmax(heartbeat, born))

        ended = np.where(self._losses_entered(dates, heartbeat, born), babies != 0, born)
        yield "loss", self._observed((heartbeat == 1) & ~np.isnan(ended), Moment.TRANSFER, 5, {}, yes=ended)

        # Tests with no heartbeat to follow, among the latest transfers that show both.
        failed = order[((np.fmax(heartbeat, born) == 0) & ~np.isnan(positive))[order]]
        failed = failed[np.argsort(dates.to_numpy()[failed], kind="stable")][-1000:]
        false_start = np.full(len(born), positive[failed].mean() if len(failed) >= 5 * _LEAST_ROWS else np.nan)
        positive = np.where(np.isnan(false_start), np.nan, positive)
        early = not np.isnan(np.fmax(heartbeat, positive)[dates.to_numpy() > found[0].until]).all()
        yield (
            "implantation",
            self._observed(
                ~np.isnan(np.fmax(np.fmax(heartbeat, born), positive)),
                Moment.TRANSFER,
                2 if early else 12,
                {},
                babies=np.where(np.isnan(born), np.nan, np.minimum(babies, 3)),
                counted=~only_yes_or_no(self._frame, "live_births"),
                heartbeat=heartbeat,
                positive=positive,
                false_start=false_start,
            ),
        )

    def _losses_entered(self, dates: pd.Series, heartbeat: Floats, born: Floats) -> Mask:
        """The pregnancies before term whose loss would be on record by now. A blank is then one that goes on.

        Some clinics enter a loss only at term, and any may fall behind. Their blanks must not read as good news.
        """
        pregnant, mature = heartbeat == 1, ~np.isnan(born)
        due = (dates <= self._today - _EARLY_LOSSES) & self.export.believed(["live_births"], dates)
        early = pregnant & ~mature & due.to_numpy()
        lost = early & (self._rows["live_births"] == 0)
        if not lost.any():
            return np.asarray(lost)
        # A new clinic has too few pregnancies at term to say what is usual.
        at_term = born[pregnant & mature]
        usual = 1 - at_term.mean() if len(at_term) >= _LEAST_ROWS else _USUAL_LOSS
        since = early & (dates > dates[lost].max()).to_numpy()
        early &= ~(since & (usual * since.sum() > 3))
        return np.asarray(early & (lost.sum() >= usual * early.sum() / 2))

    def _practice(self) -> Iterator[tuple[str, Observed]]:
        rows, before = self._rows, Moment.BEFORE_TREATMENT
        available, source = self._facts["available"], rows[RETRIEVAL].astype(np.int64)
        counted = self._counted(self._for_embryos, available, _LABORATORY, "embryos_frozen")
        if not (follows_frozen_transfers(self.export) and counted.any()):
            return
        transferred = rows["embryos_transferred"]
        yield "fresh", self._observed(counted & (available > 0), before, 3, {}, yes=transferred > 0)

        used = transferred + np.nan_to_num(rows["embryos_thawed"] - rows["embryos_survived"]).clip(0)
        dates, began = transfer_dates(self._frame).to_numpy(), self._frame["cycle_date"]
        deadline = (began + pd.DateOffset(months=FOLLOW_UP_MONTHS)).to_numpy()[source]
        course = np.flatnonzero((source >= 0) & counted[source] & (self._fresh | ((used > 0) & (dates <= deadline))))
        course = course[np.lexsort([dates[course], ~self._fresh[course], source[course]])]

        def so_far(values: Floats | Mask) -> Floats:
            total = np.full(len(source), np.nan)
            total[course] = pd.Series(values[course], dtype=float).groupby(source[course]).cumsum()
            return total

        left, ends = available - so_far(used), (rows["live_births"] != 0) & (transferred > 0)
        trying = so_far(ends) == ends
        yield (
            "number",
            self._observed(trying & (used > 0) & (left + used > 1), before, 2, {}, count=used, out_of=left + used),
        )

        goes_on = np.zeros(len(source), bool)
        goes_on[course[:-1]] = source[course[1:]] == source[course[:-1]]
        over = deadline < np.datetime64(self._today) - np.timedelta64(31, "D")
        over &= self.export.believed(["live_births"], began, FOLLOW_UP_MONTHS).to_numpy()[source]
        given = {"turn": np.log1p(so_far(used > 0)), "left": left}
        going = self._observed(trying & ~ends & (left > 0) & over, before, FOLLOW_UP_MONTHS + 2, given, yes=goes_on)
        # What follows from a retrieval belongs to the retrieval's own date.
        yield "going_on", replace(going, cycles=source[going.cycles])

    def _waits(self) -> dict[str, float]:
        """The medians, after a failure, of the months to her next retrieval and to her next frozen transfer."""
        frame = self._frame[["patient_id", "cycle_date", "live_births", RETRIEVAL]].sort_values("cycle_date")
        failed = ~(frame["live_births"] > 0).groupby(frame[RETRIEVAL]).transform("any")
        fresh = pd.Series(self._fresh, self._frame.index)[frame.index]
        waits = {
            "months_to_return": -frame[fresh].groupby("patient_id")["cycle_date"].diff(-1)[failed],
            "months_between_transfers": frame[frame[RETRIEVAL] >= 0].groupby(RETRIEVAL)["cycle_date"].diff(),
        }
        return {
            name: round(each.median().days / _MONTH, 1) for name, each in waits.items() if each.count() >= _LEAST_ROWS
        }
