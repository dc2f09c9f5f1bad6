"""Decides, once for an export, which of its outcomes can be believed. See docs/methods/records.md.

A record system's default of 0 reads as a failure. Each column is therefore searched for periods whose zeros disagree
with the other columns, or with the clinic's own habits. Evidence is a log-likelihood ratio, summed by day.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.export import Export
from ivfml.data.habits import Habit, HabitCode
from ivfml.data.linkage import only_froze_eggs, transfer_dates
from ivfml.data.schema import COLUMNS

POSITIVE_HCG = 5
DUE_DAYS = {"hcg14": 14, "pregnancy": 35, "heartbeats": 35, "live_births": 304}
"""The signs of a transfer's success, the earliest first, and how long each takes to be known."""

_ONGOING, _ENDED = 6.0, 13.0
"""The evidence needed. A period that has ended could have lain anywhere, so it needs more."""
_ONE_KIND = 2.0
_STRAGGLERS = 0.05
"""Under a habit, this share of the successes is entered all the same."""
_CONFIRMED = 0.55
"""Even at a failing clinic, this share of the pregnancies that one sign shows are shown by another."""
_MOST_CONTRADICTED = 0.25
_MORE = 0.15
"""A habit adds at least this to the share of failures that are contradicted, or untested."""
_USUAL_ROWS, _LEAST_ROWS = 400, 30
_OPEN = 0.6
"""A sign that keeps this much of its usual success does not bear out another's dry spell."""
_SLACK_DAYS, _MEASURED = 60, 0.9
_NEWEST_DAYS, _TERM_DAYS = 60, 230
"""After a transfer: few losses are known before the first, and few births before the second."""


def believe(export: Export) -> Export:
    """The export with its `habits`, and with each column blank, good news and bad, where it cannot be believed."""
    # An export that is cut back to an earlier day still lacks what was blanked in it.
    habits = [habit for habit in export.habits if habit.blanked and habit.first <= export.as_of]
    habits += [*_in_signs(export), *_in_laboratory(export), *_joined([*_in_transfers(export)])]
    export = replace(export, habits=tuple(habits))
    cycles, blanked = export.cycles, {}
    for name in {name for habit in habits for name in habit.hides}:
        dates = transfer_dates(cycles) if name in DUE_DAYS else cycles["cycle_date"]
        kept = export.believed([name], dates)
        blanked[name] = cycles[name].where(kept | (cycles["embryos_transferred"] == 0) if name in DUE_DAYS else kept)
    if not blanked:
        return export
    columns = {name: each for name, each in export.columns.items() if name not in blanked or blanked[name].count()}
    return replace(export, cycles=cycles.assign(**blanked), columns=columns)


def success(cycles: pd.DataFrame, name: str) -> Floats:
    """By one column: 1 for good news, 0 for bad, and NaN for none."""
    values = cycles[name]
    if name == "hcg14":
        good = (values > POSITIVE_HCG) & (cycles[COLUMNS[name].censoring] != -1)
    else:
        good = values != "none" if name == "pregnancy" else values > 0
    return np.where(values.isna(), np.nan, good)


@dataclass(frozen=True)
class _Column:
    """One column's news, in the rows where it could be good."""

    name: str
    days: Integers
    news: Floats
    frozen: Mask

    @cached_property
    def zero(self) -> Mask:
        return np.asarray(self.news == 0)

    @cached_property
    def entered(self) -> Mask:
        """The rows up to its latest value."""
        return np.asarray(self.days <= self.days[~np.isnan(self.news)].max(initial=np.iinfo(np.int64).min))

    def kinds(self) -> Iterator[tuple[str, Mask]]:
        yield "", self.entered
        if self.frozen.any() and not self.frozen.all():
            yield from (("fresh", self.entered & ~self.frozen), ("frozen", self.entered & self.frozen))

    def usual(self, events: Mask, among: Mask, run: Mask, toward: int) -> float | None:
        """The share of events beside a run, leaning up (1) or down (-1) for doubt. None where there are too few rows.

        It is taken from the side that is nearer the run's, so that a lasting change is not its own contrast.
        """
        shares = []
        for distance in (self.days[run].min() - self.days, self.days - self.days[run].max()):
            rows = among & (distance > 0)
            if rows.sum() > _USUAL_ROWS:
                rows &= distance <= np.partition(distance[rows], _USUAL_ROWS)[_USUAL_ROWS]
            if rows.sum() >= _LEAST_ROWS:
                share = (events[rows].sum() + 1) / (rows.sum() + 2)
                shares.append(toward * share + np.sqrt(share * (1 - share) / rows.sum()))
        return float(toward * max(shares)) if shares else None

    def runs(self, events: Mask, among: Mask, usual: float, habit: float) -> Iterator[Mask]:
        """The periods in which events look more like the `habit` rate than the `usual` one, as masks of every row."""
        if not among.any():
            return
        first = self.days[among].min()
        daily = np.bincount(self.days[among] - first, _evidence(events[among], usual, habit))
        while True:
            total = np.r_[0, daily.cumsum()]
            gain = total - np.minimum.accumulate(total)
            stop = len(daily) if gain[-1] >= max(gain.max() - _ONGOING, _ONGOING / 2) else int(gain.argmax())
            if stop < len(daily) and gain[stop] < _ENDED / 2:
                return
            # Days without evidence, on either side, go with the period.
            start = int(total[: stop + 1].argmin())
            stop += int(np.argmax(np.r_[daily[stop:], 1] != 0))
            end = first + stop if stop < len(daily) else np.inf
            yield self.entered & (self.days >= (first + start if start else -np.inf)) & (self.days < end)
            daily[start:stop] = -_ENDED

    def shown(self, evidence: float, run: Mask, kind: str) -> bool:
        return evidence >= (_ONGOING if self.ongoing(run) else _ENDED) + _ONE_KIND * bool(kind)

    def ongoing(self, run: Mask) -> bool:
        return bool(self.days[run].max() == self.days[self.entered].max())

    def habit(self, code: HabitCode, run: Mask, kind: str, *, blanked: bool = True) -> Habit:
        first, last = (np.datetime64(int(day), "D").item() for day in (self.days[run].min(), self.days[run].max()))
        return Habit(code, self.name, first, last, self.ongoing(run), blanked, kind)


def _evidence(events: Mask, usual: float, habit: float) -> Floats:
    return np.asarray(np.where(events, np.log(habit / usual), np.log((1 - habit) / (1 - usual))))


def _dry_spells(column: _Column, least: float = 0.0) -> Iterator[tuple[Mask, str, float]]:
    """Runs of zeros, each with its kind of cycle and its usual share of other values. A blank may be good news."""
    other = ~column.zero
    overall = float(np.clip(other.mean(), max(least, _STRAGGLERS), _CONFIRMED))
    for kind, among in column.kinds():
        for run in column.runs(other, among, overall, overall * _STRAGGLERS):
            usual = column.usual(other, among, run, -1) or (overall / 2 if kind else 0.0)
            usual = float(np.clip(usual, max(least, 1e-3), _CONFIRMED))
            if column.shown(_evidence(other[run & among], usual, usual * _STRAGGLERS).sum(), run, kind):
                yield run, kind, usual


def _in_laboratory(export: Export) -> Iterator[Habit]:
    cycles = export.cycles
    fresh = (cycles["cycle_type"] == "fresh").to_numpy(dtype=bool)
    own_eggs = fresh & (cycles["donor_eggs"] != 1) & (cycles["frozen_eggs"] != 1) & ~(cycles["eggs_thawed"] > 0)
    for_embryos = fresh & ~only_froze_eggs(cycles)
    # Embryos that are thawed were frozen, whatever the column has always said.
    thawed = min((~fresh).sum() / max(fresh.sum(), 1), 1) / 4
    for name, rows, least in (
        *((name, own_eggs, 0.0) for name in ("amh", "afc", "oocytes")),
        ("fertilized", for_embryos & (cycles["oocytes"] != 0), 0.0),
        ("embryos_frozen", for_embryos, thawed),
    ):
        if name in export.columns and (rows := np.asarray(rows)).any():
            column = _Column(name, _days(cycles["cycle_date"])[rows], success(cycles, name)[rows], ~fresh[rows])
            yield from (column.habit(HabitCode.NO_SUCCESS, run, "") for run, _, _ in _dry_spells(column, least))


def _in_transfers(export: Export) -> Iterator[Habit]:
    """Periods with next to no transfer. A clinic may stop its fresh transfers, but it then freezes those embryos."""
    cycles = export.cycles
    frozen = (cycles["cycle_type"] == "frozen").to_numpy(dtype=bool)
    days, news = _days(cycles["cycle_date"]), success(cycles, "embryos_transferred")
    stored = success(cycles, "embryos_frozen")
    for kind, rows in (("frozen", frozen), ("fresh", ~frozen & ~only_froze_eggs(cycles) & ~np.isnan(stored))):
        if not (news[rows] == 1).any():
            continue
        column = _Column("embryos_transferred", days[rows], news[rows], frozen[rows])
        for run, _, _ in _dry_spells(column):
            if kind == "frozen" or _froze_no_more(column, stored[rows] == 0, run):
                yield column.habit(HabitCode.NO_SUCCESS, run, kind)


def _froze_no_more(transfers: _Column, none_frozen: Mask, run: Mask) -> bool:
    """Whether retrievals that froze nothing are as common as ever. Freezing all leaves only those with no embryo."""
    usual = transfers.usual(none_frozen, transfers.entered, run, -1)
    no_embryo = transfers.usual(none_frozen & transfers.zero, transfers.entered, run, 1)
    if usual is None or no_embryo is None or usual <= no_embryo:
        return False
    return bool(_evidence(none_frozen[run], (usual + no_embryo) / 2, usual).sum() > 0)


def losses_are_real(export: Export, since: date) -> bool:
    """Whether the records show that a rise in pregnancies with no birth is not one of default zeros."""
    signs, _, waited = _signs(export)
    if len(signs) < 2 or signs[-1].name != "live_births":
        return False
    since_then = signs[-1].days >= np.datetime64(since, "D").astype(int)
    return _entered_as_they_happen(signs[-1], signs[-2].news == 1, since_then, waited)


def _signs(export: Export) -> tuple[list[_Column], Mask, Integers]:
    """With the rows that are transfers, and the days that each has waited."""
    cycles = export.cycles
    rows = (cycles["embryos_transferred"] > 0).to_numpy()
    days, frozen = _days(transfer_dates(cycles))[rows], (cycles["cycle_type"] == "frozen").to_numpy(dtype=bool)[rows]
    signs = [_Column(name, days, success(cycles, name)[rows], frozen) for name in DUE_DAYS if name in export.columns]
    return signs, rows, np.datetime64(export.as_of, "D").astype(int) - days


def _in_signs(export: Export) -> Iterator[Habit]:
    (signs, rows, waited), cycles = _signs(export), export.cycles
    if not (signs and rows.any()):
        return
    # No assay reads exactly 0.
    untested = np.isnan(signs[0].news) | (cycles["hcg14"] == 0).to_numpy()[rows]
    measured = (cycles["hcg14"] > 0).to_numpy()[rows]
    for at, sign in enumerate(signs):
        earlier, later = signs[:at], signs[at + 1 :]
        found = [
            *_unconfirmed(sign, earlier, later),
            *_untested(sign, untested, waited),
            *_without_success(sign, [*earlier, *later], waited, measured),
        ]
        yield from _joined(_explained([*found, *_contradicted(sign, earlier, later, found, waited)]))


def _any_success(signs: list[_Column], rows: int) -> Mask:
    return np.asarray(np.any([np.zeros(rows, bool), *(sign.news == 1 for sign in signs)], axis=0))


def _unconfirmed(sign: _Column, earlier: list[_Column], later: list[_Column]) -> Iterator[Habit]:
    """Periods in which a sign misses nearly every pregnancy that another shows."""
    proven = _any_success(later, len(sign.days))
    shown = proven | _any_success(earlier[-1:], len(sign.days))
    if earlier:
        shown |= np.isnan(sign.news) & np.isnan(earlier[-1].news)
    # A blank may be good news, but the checks on reading also blank a 'none' that a later sign disproves.
    good = ~sign.zero & ~(proven & np.isnan(sign.news) & (sign.name == "pregnancy"))
    for kind, rows in sign.kinds():
        for run in sign.runs(good, among := rows & shown, _CONFIRMED, _STRAGGLERS):
            evidence = _evidence(good[run & among], _CONFIRMED, _STRAGGLERS).sum()
            if sign.zero[run & among].mean() > _STRAGGLERS and sign.shown(evidence, run, kind):
                yield sign.habit(HabitCode.CONTRADICTED, run, kind)


def _without_success(sign: _Column, others: list[_Column], waited: Integers, measured: Mask) -> Iterator[Habit]:
    """A dry spell that goes on, is long, and that every other sign bears out, may be a laboratory that has failed."""
    for run, kind, usual in _dry_spells(sign):
        rows = run & dict(sign.kinds())[kind] & (waited >= DUE_DAYS[sign.name])
        long = _evidence(~sign.zero[rows], usual / 2, usual * _STRAGGLERS / 2).sum() >= _ONGOING
        borne_out = not any(_leaves_open(other, rows, waited) for other in others)
        # A small clinic whose results have halved has short dry spells, and its laboratory's tests vouch for them.
        if borne_out and not long and rows.any() and measured[rows].mean() > _MEASURED:
            continue
        may_be_real = long and borne_out and sign.ongoing(run)
        yield sign.habit(HabitCode.NO_SUCCESS, run, kind, blanked=not may_be_real)


def _leaves_open(sign: _Column, rows: Mask, waited: Integers) -> bool:
    """Whether a sign shows pregnancies in these rows, or lacks failures that it would have shown by now."""
    if not sign.zero[rows].any():
        rows = rows & ((waited >= DUE_DAYS[sign.name]) | (sign.news == 1))
    return bool(rows.any() and (~sign.zero[rows]).mean() > _OPEN * (sign.news == 1).mean())


def _untested(sign: _Column, untested: Mask, waited: Integers) -> Iterator[Habit]:
    """Extra failures among transfers that have no test: their outcomes are pending, or kept elsewhere."""
    if not untested[sign.zero].any():
        return
    other, overall = ~sign.zero, float(np.clip(_lowest_share(sign, untested), 0.01, 0.5))
    for run in sign.runs(untested, sign.zero, overall, overall + _MORE):
        usual, rate = sign.usual(untested, sign.zero, run, 1), sign.usual(other, sign.entered, run, -1)
        if usual is None or rate is None or usual > 1 / 2:
            continue
        # If tests are no longer recorded, successes lack them too. If only positive ones are, most of those succeed.
        settled = run & untested & (waited >= DUE_DAYS["heartbeats"])
        one_sided = other[settled].sum() <= rate / 4 * settled.sum()
        selected = (sign.news[run & ~untested] == 1).sum() > min(2 * rate, (1 + rate) / 2) * (run & ~untested).sum()
        evidence = _evidence(untested[run & sign.zero], usual, usual + _MORE).sum()
        if one_sided and not selected and sign.shown(evidence, run, ""):
            yield sign.habit(HabitCode.UNTESTED, run, "")


def _contradicted(
    sign: _Column, earlier: list[_Column], later: list[_Column], found: list[Habit], waited: Integers
) -> Iterator[Habit]:
    """Periods in which more of the failures follow a pregnancy. That share does not rise when embryos fail.

    Beside a habit that is already found, this is its fringe. Alone it may be a real rise in losses.
    """
    dates, sound = sign.days.astype("datetime64[D]"), np.ones(len(sign.days), bool)
    for each in found:
        sound &= (dates < np.datetime64(each.first)) | (dates > np.datetime64(each.last))
    for witnesses in (earlier[-1:], later):
        lost = _any_success(witnesses, len(sign.days))
        if not lost[sign.zero].any():
            continue
        overall = float(np.clip(_lowest_share(sign, lost), 0.01, _MOST_CONTRADICTED))
        for run in sign.runs(lost, sign.zero, overall, overall + _MORE):
            # A sign that the clinic began to record later showed no loss before.
            witnessed = sign.zero & np.any([~np.isnan(each.news) for each in witnesses], axis=0)
            usual = sign.usual(lost, witnessed & sound, run, 1)
            # An early sign that has always missed some pregnancies still follows the births.
            if usual is None and later:
                continue
            usual = min(usual or 1.0, 1 - 2 * _MORE if later else _MOST_CONTRADICTED)
            evidence = _evidence(lost[run & witnessed], usual, usual + _MORE).sum()
            if evidence >= _ENDED or (evidence >= _ONGOING + _ONE_KIND and sign.ongoing(run)):
                habit = sign.habit(HabitCode.CONTRADICTED, run, "")
                fringe = any(each.blanked and _overlap(each, habit) for each in found)
                over = not habit.ongoing and waited[run].min() > DUE_DAYS[sign.name] + _SLACK_DAYS
                blanked = bool(fringe or over or witnesses is later)
                if blanked or later or not _entered_as_they_happen(sign, lost, run, waited):
                    yield replace(habit, blanked=blanked)


def _entered_as_they_happen(births: _Column, pregnant: Mask, run: Mask, waited: Integers) -> bool:
    """Whether extra losses are real. A default is there from the start, and cases that are closed as 0 wait for term.

    Real losses are on record well before term, but not yet among the newest pregnancies, and births are still entered.
    """
    newest, early, due = (
        pregnant & (waited >= least) & (waited < most)
        for least, most in ((0, _NEWEST_DAYS), (_NEWEST_DAYS, _TERM_DAYS), (DUE_DAYS[births.name], 2 * 365))
    )
    earlier = pregnant & ~run & (waited >= DUE_DAYS[births.name])
    if not ((early & run).any() and earlier.any()):
        return False
    share = float(np.clip(births.zero[early & run].mean(), _STRAGGLERS, 1 - _STRAGGLERS))
    no_default = _evidence(births.zero[newest], share, share / 3).sum() >= _ONGOING / 2
    entered = (births.news[due] == 1).sum() >= np.isnan(births.news[due]).sum()
    return bool(no_default and entered and share > births.zero[earlier].mean() + _MORE / 2)


def _lowest_share(sign: _Column, events: Mask) -> float:
    """Among the zeros, in the part of the history that has fewest: a habit may fill the rest."""
    ordered = events[sign.zero][np.argsort(sign.days[sign.zero], kind="stable")]
    return min(
        float(part.mean())
        for part in np.array_split(ordered, np.clip(len(ordered) // _USUAL_ROWS * 2, 2, 8))
        if len(part)
    )


def _joined(habits: list[Habit]) -> list[Habit]:
    """One column's habits, with those that overlap made one under the code of the first."""
    joined: list[Habit] = []
    for habit in habits:
        same = [each for each in joined if each.blanked == habit.blanked and _overlap(each, habit)]
        group = [*same, habit]
        joined = [each for each in joined if each not in same]
        joined.append(
            replace(
                group[0],
                first=min(each.first for each in group),
                last=max(each.last for each in group),
                ongoing=any(each.ongoing for each in group),
                cycle_type="" if {each.cycle_type for each in group} >= {"fresh", "frozen"} else group[0].cycle_type,
            )
        )
    return joined


def _explained(habits: list[Habit]) -> list[Habit]:
    """A period is not left for a person to judge if most of it is blanked for a known cause."""
    causes = [each.first for each in habits if each.blanked and each.ongoing and each.code is not HabitCode.NO_SUCCESS]
    return [
        replace(each, blanked=each.blanked or any(first - each.first <= each.last - first for first in causes))
        for each in habits
    ]


def _overlap(one: Habit, other: Habit) -> bool:
    return one.first <= other.last and other.first <= one.last


def _days(dates: pd.Series) -> Integers:
    return np.asarray(dates.to_numpy().astype("datetime64[D]"), dtype=np.int64)
