"""The one way in for a clinic's rows. A whole export is a delivery that is laid over nothing.

What arrives is judged by itself, then as part of the history that it gives, and whatever that history loses is told.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ivfml.data.checks.dating import latest_date
from ivfml.data.checks.history_rules import REPEAT
from ivfml.data.checks.identity import Others
from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import screen
from ivfml.data.deliveries import DELETED, deleted_ids, merge
from ivfml.data.delivery_rules import LATE_ENTRY, Changes, Update, one_version
from ivfml.data.export import Export
from ivfml.data.layouts.draft import Draft
from ivfml.data.quality import Handling, Problem, Quality
from ivfml.data.read.cells import TEXT, Values, known, positions_in
from ivfml.data.settings import ACCEPTABLE_FOR_A_COLUMN, DELIVERY_RULES, SLIPS, Checks
from ivfml.errors import ExportRefusedError

QUESTIONED = "questioned"
_MUCH_LONGER = 1.25
_FEW_ROWS, _MANY_VALUES = 4, 10
_SLIPS, _SHARE_OF_SLIPS, _ENOUGH_TRANSFERS = 5, 0.002, 8


class Attended(Enum):
    """Who looks at what arrives."""

    BY_HAND = auto()
    NOBODY = auto()
    """It is pulled. Whatever would be refused is kept out, and so is what a person would have questioned."""
    CHANGES_MEANT = auto()
    """It is pulled, and a person has accepted what was questioned."""


def is_many(count: int, among: int) -> bool:
    """More than a clinic's everyday slips and corrections."""
    return bool(count > max(_SLIPS, _SHARE_OF_SLIPS * among))


class Known(NamedTuple):
    """What there is to compare with."""

    present: Export | None = None
    """The clinic's rows until now."""
    accepted: Export | None = None
    """Its last export that a retraining accepted, which the next retraining will compare with."""
    others: Others = ()


class Taken(NamedTuple):
    as_of: date | None
    """The date to store for the whole history. None stands for its latest date."""
    quality: Quality
    warnings: list[str]
    changes: Changes | None
    same: bool = False
    """It is pulled, and leaves the clinic's rows as they are."""


@dataclass(frozen=True)
class Arrival:
    draft: Draft
    as_of: date | None = None
    onto: Sequence[Draft] = ()
    """The whole export and the deliveries before this one."""
    onto_as_of: date | None = None
    then: Sequence[Draft] = ()
    """Deliveries that are laid over this one."""
    reread: bool = False
    """It is in the history already, and is read again through a corrected layout."""

    def take_in(self, settings: Checks, beside: Known, attended: Attended = Attended.BY_HAND) -> Taken:
        """Raises `ExportRefusedError` if it must not be stored.

        The next whole export replaces a refused one, which is therefore kept out only for a wrong name, file or date.
        Later deliveries build on each delivery, so any refusal keeps that out.
        """
        _refuse(each for each in self.draft.problems if each.column == DELETED.name)
        drafts = [*self.onto, self.draft, *self.then]
        merged, as_of, update = merge(drafts), self.as_of, Update(self.onto, self.draft) if self.onto else None
        gauges, baselines, others = [one_version(self.draft, whole=not update)], [beside.accepted], beside.others
        pulled = attended is not Attended.BY_HAND
        if update:
            dated = self.onto_as_of or latest_date(update.history)
            as_of = None if not as_of and latest_date(merged) > dated else self.onto_as_of
            as_of = self.as_of if self.as_of and self.as_of >= dated else as_of
            gauges += update.gauges(dated)
            if not self.reread:
                gauges.append(update.in_order(self.as_of, dated))
        if (pulled and beside.present) or (update and not self.reread):
            both = beside.accepted and beside.accepted is not beside.present
            baselines = [beside.accepted, beside.present] if both else [beside.present]
        # Reading every other clinic takes long, and the usual next export is told by its own history.
        if update or (baselines[0] and len(merged) <= _MUCH_LONGER * len(baselines[0].cycles)):
            others = ()

        for number, baseline in enumerate(baselines):
            draft = merge(drafts) if number else merged
            checked = screen(draft, judge_plainly, settings, as_of, baseline, lambda run: run.weigh(gauges), others)
            if not checked.export:
                break
        found = own = checked.quality
        refusals = [each for each in found.problems if each.action is Handling.REFUSE]
        _refuse(each for each in refusals if each.rule == "one_version")
        if update:
            own, faults = _by_itself(update, settings, found.as_of)
            if faults or any(each.rule == "in_order" for each in refusals):
                # The other rules would only report what follows from that cause.
                refusals = [*(each for each in refusals if each.rule in DELIVERY_RULES), *faults]
        _refuse(each for each in refusals if update or pulled or each.rule in SLIPS)

        warnings = [*_unused(own), *(each.message() for each in self.draft.problems if each.action is Handling.WARN)]
        warnings += [each.message() for each in found.problems if each.rule in ("outcomes_kept", "month_missed")]
        warnings += update.warnings() if update else ()
        same = False
        if (before := beside.present) and (after := checked.export):
            lost = _lost(before, after, deleted_ids([self.draft, *self.then]))
            if attended is Attended.NOBODY and (doubts := list(_questioned(before, after, lost, found))):
                raise RuleBrokenError(" ".join(doubts), [QUESTIONED])
            if lost:
                warnings.append(
                    f"Known before, and now lost: {_listed(lost)}. If the clinic did not mean that, `ivfml retract` "
                    "takes this back."
                )
            same = pulled and before.cycles.reset_index(drop=True).equals(after.cycles.reset_index(drop=True))
        return Taken(as_of, found, warnings if found.accepted else [], update.changes() if update else None, same)


class RuleBrokenError(ExportRefusedError):
    def __init__(self, message: str, rules: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.rules = rules


def _refuse(problems: Iterable[Problem]) -> None:
    if found := list(problems):
        raise RuleBrokenError(" ".join(each.message() for each in found), [each.rule for each in found])


def _by_itself(update: Update, settings: Checks, as_of: date | None) -> tuple[Quality, list[Problem]]:
    """Check a delivery as if it were an export, and pick the refusals that the whole history would dilute.

    Those are about its rows, values and units. It repeats the cycles that gave a birth, so its rates say nothing.
    """
    draft = merge([update.delivery])
    births = draft.values.get("live_births")
    if births and not births.filled.any() and known(update.history["live_births"]).any():
        # All of its outcomes are pending, which would stop an export's checks.
        draft.values["live_births"] = Values(np.zeros(len(draft)))
    quality, faults = screen(draft, judge_plainly, settings, as_of).quality, []
    for each in (problem for problem in quality.problems if problem.action is Handling.REFUSE):
        # A few bad rows or values cost only themselves, even in a small delivery.
        if each.rule in ("few_set_aside", "has_rows"):
            faults += [each] if _set_aside(quality) > min(_FEW_ROWS, quality.rows_used) else []
        elif each.rule.split(".")[-1] in ("filled", *ACCEPTABLE_FOR_A_COLUMN) and not 0 < each.count < _MANY_VALUES:
            faults.append(each)
    return quality, faults


def _bad(quality: Quality, action: Handling) -> list[Problem]:
    return [each for each in quality.problems if each.action is action and each.rule != REPEAT]


def _set_aside(quality: Quality) -> int:
    return sum(
        quality.left_out.get(reason, 0) for reason in {each.reason for each in _bad(quality, Handling.SET_ASIDE)}
    )


def _unused(quality: Quality) -> Iterator[str]:
    """What arrived and cannot be used."""
    rows, values = _bad(quality, Handling.SET_ASIDE), _bad(quality, Handling.BLANK)
    for found, what in (
        (rows, f"{_set_aside(quality):,} row(s) are set aside"),
        (values, f"{sum(each.count for each in values):,} value(s) are blanked"),
    ):
        if found:
            yield f"{what}. The commonest problem is {max(found, key=lambda each: each.count).message()}"


def _lost(before: Export, after: Export, deleted: pa.Array) -> dict[str, int]:
    """The cycles and values that were in use and no longer are, apart from cycles that the clinic deleted."""
    was, now = before.cycles, after.cycles
    ids = pa.array(was["cycle_id"], TEXT)
    later, meant = positions_in(ids, pa.array(now["cycle_id"], TEXT)), positions_in(ids, deleted) >= 0
    kept = later >= 0
    near = abs(was["cycle_date"].to_numpy()[kept] - now["cycle_date"].to_numpy()[later[kept]]) <= LATE_ENTRY
    # Without ids, or with ids drawn anew for each export, only the number of cycles can be compared.
    lost = {"whole cycles": len(was) - len(now) - meant.sum()}
    if near.sum() > len(was) / 2:
        lost["whole cycles"] = max(lost["whole cycles"], (was["cycle_id"].notna() & ~kept & ~meant).sum())
        for name in before.columns:
            blank = pd.isna(now[name]).to_numpy()[later] if name in now else True
            lost[name] = np.count_nonzero(was[name].notna().to_numpy() & kept & blank)
    return {name: int(count) for name, count in lost.items() if count > 0}


def _listed(lost: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in lost.items())


def _questioned(before: Export, after: Export, lost: dict[str, int], found: Quality) -> Iterator[str]:
    """What a table that is cut short, or older than the others, would do."""
    was, now = before.cycles, after.cycles
    had = {name: was[name].count() if name in was else len(was) for name in lost}
    if many := {name: count for name, count in lost.items() if is_many(count, had[name])}:
        yield f"Known before, and would be lost: {_listed(many)}."
    new = now.loc[now["cycle_date"] > was["cycle_date"].max(), "embryos_transferred"]
    expected = len(new) * (was["embryos_transferred"] > 0).mean()
    if expected >= _ENOUGH_TRANSFERS and (new > 0).sum() < expected / 4:
        yield f"Almost none of the {len(new):,} new cycles has a transfer, as if one table were older than another."
    yield from (each.message() for each in found.problems if each.rule == "month_missed")
