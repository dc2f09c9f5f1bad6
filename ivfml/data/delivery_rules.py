"""What a delivery of new and changed rows would do to a clinic's history, and the rules that it must meet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivfml.arrays import Mask
from ivfml.data.checks.dating import latest_date
from ivfml.data.checks.export_rules import Gauge, gauge, share
from ivfml.data.checks.history_rules import numbered, row_hashes
from ivfml.data.deliveries import DELETED, deleted_ids, is_deleted, merge
from ivfml.data.layouts.draft import Draft
from ivfml.data.quality import Handling
from ivfml.data.read.cells import TEXT, Array, Values, known, positions_in
from ivfml.data.schema import Moment
from ivfml.frozen import Frozen

LATE_ENTRY, _YEAR = np.timedelta64(90, "D"), np.timedelta64(365, "D")
_FEW, _MANY = 5, 15
_REORDER = "If it is older, take back the later ones with `ivfml retract`, and add them all in order."


class Changes(Frozen):
    """Counts of cycles."""

    new: int
    changed: int
    unchanged: int
    deleted: int
    columns: dict[str, int]
    """The changed cycles, by the column that changed."""


def one_version(draft: Draft, *, whole: bool) -> Gauge:
    """The rule that what arrives does not hold a cycle as it stood at two times, as two deliveries together would.

    Such rows are all set aside, and they are mostly pregnancies. A whole export may have a few, as the next mends it.
    """
    cycle = numbered(draft["cycle_id"])
    rows = np.flatnonzero((cycle >= 0) & (np.bincount(cycle + 1)[cycle + 1] > 1))
    outcomes = sum(draft.values[name].filled[rows].astype(int) for name in _outcomes(draft))
    states = {"row": row_hashes(draft, rows), "file": draft.places.file[rows], "outcomes": outcomes}
    differs = pd.DataFrame(states | {"deleted": is_deleted(draft)[rows]}).groupby(cycle[rows]).nunique() > 1
    mixed = differs.index[differs.sum(axis=1) * differs["row"] > 1]
    where = draft.places.rows(rows[np.isin(cycle[rows], mixed)])
    what = f"{len(mixed):,} cycle(s) have rows that differ, in {' and '.join(where)}"
    remedy = (
        "If these are several deliveries, add the earliest, and then each of the others by itself with --update. "
        "If cycles are numbered within a patient, `join` both ids in a layout file."
    )
    return gauge("one_version", "", len(mixed), what, remedy, high=_FEW - 1 + len(draft) / 1000 if whole else 0)


class Update:
    """A delivery beside the history that it is laid over."""

    def __init__(self, before: Sequence[Draft], delivery: Draft) -> None:
        self.history, self.delivery = merge(before), delivery
        self.earlier = positions_in(delivery["cycle_id"], self.history["cycle_id"])
        self.deleted = is_deleted(delivery)
        self.replaced: Mask = (self.earlier >= 0) & ~self.deleted
        self.new: Mask = (self.earlier < 0) & ~self.deleted & ~delivery.ragged
        self.revived: Mask = ~self.deleted & (positions_in(delivery["cycle_id"], deleted_ids(before)) >= 0)

    @cached_property
    def _cells(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """For each cell of the replaced cycles: whether it was known, whether it changes, and whether it goes blank."""
        rows, was, differs, blanked = np.flatnonzero(self.replaced), {}, {}, {}
        for name in filter(DELETED.name.__ne__, self.delivery.values):
            now = self.delivery.values[name].take(rows)
            before = self.history.values.get(name) or Values.blank(self.delivery.schema[name], len(self.history))
            both = Values.joined([before := before.take(self.earlier[rows]), now])
            codes, sides = numbered(both.data).reshape(2, -1), both.sides.reshape(2, -1)
            was[name], differs[name] = before.known, (codes[0] != codes[1]) | (sides[0] != sides[1])
            blanked[name] = before.known & ~now.filled
        return pd.DataFrame(was, rows), pd.DataFrame(differs, rows), pd.DataFrame(blanked, rows)

    def changes(self) -> Changes:
        _, differs, _ = self._cells
        changed = int(differs.any(axis=1).sum())
        return Changes(
            new=self.new.sum(),
            changed=changed,
            unchanged=len(differs) - changed,
            deleted=(self.deleted & (self.earlier >= 0)).sum(),
            columns={name: count for name in differs if (count := differs[name].sum())},
        )

    def warnings(self) -> Iterator[str]:
        had = [name for name, values in self.history.values.items() if values.known.any()]
        if self.new.any() and (lacking := [name for name in had if name not in self.delivery.values]):
            unread = ", ".join(each for each in self.delivery.unused_headers if each not in self.history.unused_headers)
            hint = unread and f" These headers were not read: {unread}. Add the same files again with --layout."
            yield f"The delivery lacks {', '.join(lacking)}, so its new cycles have none.{hint}"
        if unknown := (self.deleted & (self.earlier < 0)).sum():
            yield f"{unknown:,} row(s) delete a cycle that the clinic does not have."

    def in_order(self, as_of: date | None, dated: date) -> Gauge:
        """The rule that no older row replaces a newer one. `dated` is the history's date, `as_of` the stated one."""
        (was, differs, blanked), delivery = self._cells, self.delivery
        if as_of and as_of < dated:
            count = differs.any(axis=1).sum() + (self.revived | self.deleted & (self.earlier >= 0)).sum()
            what = f"This delivery is dated {as_of} and the history {dated}, so older rows would replace newer ones"
            return gauge("in_order", "", count, what, f"Correct --as-of. {_REORDER}", high=0)
        # A file with no cycle after the history's date is a correction or, if it brings new cycles, rather an old one.
        file, files = delivery.places.file, range(len(delivery.places.files))
        parts = (replace(delivery, values=dict(delivery.values)).take(np.flatnonzero(file == each)) for each in files)
        behind = np.array([not len(part) or latest_date(part) <= dated for part in parts])[file]
        skipped = (behind & np.isin(file, file[self.new]))[was.index]
        # An older row may hold a default of 0 where a birth is now known.
        rows = np.flatnonzero(self.replaced)
        unborn = (self.history["live_births"][self.earlier[rows]] > 0) & (delivery["live_births"][rows] == 0)
        lost = blanked[_outcomes(delivery)].any(axis=1) | unborn
        older = lost & (skipped | (as_of is None or lost.sum() >= _FEW))
        if unvouched := as_of is None or len(files) > 1:
            older |= behind[was.index] & (was & differs).any(axis=1) | skipped & differs.any(axis=1)
        count = older.sum() + (self.revived & behind & unvouched).sum()
        what = f"The delivery may be older than the history, and would undo what is known of {count:,} cycle(s)"
        remedy = f"{'If it is newer, add one file at a time, with its --as-of. ' * unvouched}{_REORDER}"
        return gauge("in_order", "", count, what, remedy, high=0)

    def gauges(self, as_of: date) -> Iterator[Gauge]:
        """Measure the delivery for each other rule. `as_of` is the history's date before this delivery."""
        yield self._held_once()
        was, _, blanked = self._cells
        for name in was:
            count, remedy = blanked[name].sum(), "Fill the column in, or leave it out to keep its earlier values."
            what = f"would go blank in {count:,} of the {was[name].sum():,} delivered cycles that had it"
            yield gauge(f"{name}.kept", name, _many(count, was[name].sum(), _FEW), what, remedy, high=0.5)
        had, dates = self.history["cycle_date"], self.delivery["cycle_date"]
        if not (known(had).any() and known(dates).any()):
            return
        last = min(had[known(had)].max(), np.datetime64(as_of))
        in_sent_month = np.isin(dates.astype("M8[M]"), had.astype("M8[M]")) & (dates <= last)

        without_id = known(dates) & ~known(self.delivery["cycle_id"])
        can_be_appended = "cycle_id" in self.delivery.values or self.delivery.layout.outcomes_complete
        unmatched = (without_id & (in_sent_month | (not can_be_appended))).sum()
        what = f"{unmatched:,} delivered rows have no cycle_id, so it is not known which cycles they replace"
        remedy = "Give every cycle its id, or add the whole history without --update."
        yield gauge("has_cycle_ids", "", unmatched, what, remedy, high=0)

        rows, earlier = np.flatnonzero(self.replaced), self.earlier[self.replaced]
        other = (abs(dates[rows] - had[earlier]) > LATE_ENTRY) | (
            abs(self.delivery["age"][rows] - self.history["age"][earlier]) > 2
        )
        what = f"{other.sum():,} delivered cycles have the id of an earlier cycle with quite another date or age"
        remedy = "Check the clinic's name. If a new record system counts from 1 again, `join` more to its cycle ids."
        yield gauge("same_cycles", "", _many(other.sum(), len(rows), _FEW), what, remedy, high=0.2)

        late = (self.new & in_sent_month & ((dates < last - LATE_ENTRY) | self.delivery.layout.years_only)).sum()
        what = f"{late:,} delivered cycles are new, yet dated in months that the clinic has already sent"
        remedy = "Check the clinic's name. If they are earlier cycles under new ids, leave them out of the delivery."
        yield gauge("new_months", "", _many(late, late + self.replaced.sum(), _MANY), what, remedy, high=0.2)

        if not self.delivery.layout.years_only:
            yield from self._none_missed(last)
            yield self._patients_return(last)

    def _held_once(self) -> Gauge:
        """The rule that no cycle comes back under another id, as when a spreadsheet has taken its leading zeros."""
        history, delivery = self.history, self.delivery
        ids, plain = history["cycle_id"], _plain(history["cycle_id"])
        same = positions_in(_plain(delivery["cycle_id"]), plain)
        rows = np.flatnonzero((self.earlier < 0) & (same >= 0))
        days = delivery["cycle_date"][rows]
        respelt = np.count_nonzero(~known(days) | (days == history["cycle_date"][same[rows]]))
        links = delivery["source_cycle_id"]
        unlinked = (positions_in(links, ids) < 0) & (positions_in(links, delivery["cycle_id"]) < 0)
        if respelt := max(respelt, np.count_nonzero(unlinked & (positions_in(_plain(links), plain) >= 0))):
            what = f"{respelt:,} delivered rows write an earlier cycle's id with other leading zeros or capitals"
            remedy = "Export the file with ids as text, and do not open and save it in a spreadsheet."
            return gauge("held_once", "", int(respelt), what, remedy, high=0)
        # A cycle that this delivery moves or deletes makes room for another on its day.
        stays = np.ones(len(history), bool)
        stays[self.earlier[self.earlier >= 0]] = False
        twins = (positions_in(_visits(delivery, self.new), _visits(history, stays)) >= 0).sum()
        what = f"{twins:,} delivered cycles have a new id, and the patient, date and type of an earlier cycle"
        found = np.nan if delivery.layout.years_only else twins * (twins >= _FEW or twins > self.replaced.sum())
        return gauge("held_once", "", found, what, "Keep each cycle's id, or delete its earlier one.", high=0)

    def _none_missed(self, last: np.datetime64) -> Iterator[Gauge]:
        """The rule that no delivery was skipped. The next would bring mostly that period's pregnancies."""
        had, new = self.history["cycle_date"], self.delivery["cycle_date"][self.new]
        new = new[known(new)]
        usual = ((had > last - _YEAR) & (had <= last)).sum() / 12
        days = np.concatenate([had, new])
        months = pd.Series(days[known(days)].astype("M8[M]").astype(int)).value_counts()
        end = np.sort(new)[-_FEW] if len(new) >= _FEW else last
        span = range(last.astype("M8[M]").astype(int), end.astype("M8[M]").astype(int))
        # One thin month only warns, since a clinic may close for a holiday.
        for rule, length, z, action in (("none_missed", 2, 4, Handling.REFUSE), ("month_missed", 1, 3, Handling.WARN)):
            fewest, due = months.reindex(span, fill_value=0).rolling(length).sum().min(), usual * length
            found = fewest / due if due - fewest > z * np.sqrt(due) else np.nan if np.isnan(fewest) else 1
            what = f"{length} month(s) since the last delivery have {found:.0%} of the usual cycles"
            remedy = "If a delivery is missing, it must be added before this one."
            yield gauge(rule, "", found, what, remedy, low=0.6, action=action)

    def _patients_return(self, last: np.datetime64) -> Gauge:
        """The rule that known patients return, as they do at any clinic. Where none do, the file may be another's."""
        had, patients, dates = self.history["cycle_date"], self.history["patient_id"], self.delivery["cycle_date"]
        recent = (had > last - LATE_ENTRY) & known(patients)
        usual = share(
            (positions_in(patients, patients.filter(had <= last - LATE_ENTRY))[recent] >= 0).sum(), recent.sum()
        )
        following = self.new & (dates > last) & (dates <= last + LATE_ENTRY)
        returned = (positions_in(self.delivery["patient_id"], patients)[following] >= 0).sum()
        what = "These patients are not this clinic's: almost none of the new cycles is of a patient whom it has treated"
        remedy = "Check the clinic's name and the file, and that patients keep their ids."
        return gauge("patients_return", "", share(returned, usual * following.sum(), _MANY), what, remedy, low=0.1)


def _outcomes(draft: Draft) -> list[str]:
    return [name for name in draft.values if draft.schema[name].moment in (Moment.EARLY_PREGNANCY, Moment.OUTCOME)]


def _plain(ids: Array) -> Array:
    return pc.utf8_ltrim(pc.utf8_lower(ids), "0")


def _visits(draft: Draft, rows: Mask) -> Array:
    """These rows' patient, date and type as one text, which is blank if any of them is."""
    parts = [pa.array(draft[name]).filter(rows).cast(TEXT) for name in ("patient_id", "cycle_date", "cycle_type")]
    return pc.binary_join_element_wise(*parts, pa.scalar(" ", TEXT))


def _many(part: int, whole: int, least: int) -> float:
    """The part's share of the whole, or 0 for a handful, which can be ordinary corrections."""
    return part / whole if part >= least else 0
