"""Embryos and hCG results that come in tables of their own, a row for each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ivfml.arrays import Integers, Mask
from ivfml.data.layouts.column_mapping import ColumnMapping, Condition
from ivfml.data.layouts.draft import Draft, Places
from ivfml.data.layouts.mapper import ANY_NUMBER, Mapper
from ivfml.data.quality import Handling, Problem
from ivfml.data.read.cell_faults import explain_fault, is_fatal
from ivfml.data.read.cells import Fault, Values, positions_in
from ivfml.data.read.sheet import Sheet
from ivfml.data.schema import COLUMNS, GRADES, MAX_EMBRYOS, Column
from ivfml.errors import ExportRefusedError

# The days after transfer from which a result may stand for day 14 or day 21. Its true day is kept beside it.
HCG_DAYS = {"hcg14": (14, 9, 17), "hcg21": (21, 18, 28)}
_MAX_UNUSABLE = 0.2
_MANY_EMBRYOS, _SELDOM = 4, 0.05


class _LongTable:
    """The rows of some sheets that meet a layout's conditions."""

    def __init__(self, name: str, draft: Draft, sheets: Sequence[Sheet], when: Sequence[Condition]) -> None:
        self.name, self.draft = name, draft
        self.mappers = [Mapper(sheet, draft.layout) for sheet in sheets]
        ragged = np.concatenate([sheet.ragged_rows for sheet in sheets])
        self.kept = np.flatnonzero(np.concatenate([mapper.holds(when) for mapper in self.mappers]) | ragged)
        self.places = Places.of(sheets).take(self.kept)

    def read(self, mapping: ColumnMapping, column: Column) -> Values:
        values = Values.joined([mapper.values(mapping, column) for mapper in self.mappers]).take(self.kept)
        for fault in map(Fault, np.unique(values.every_fault[values.every_fault > 0])):
            rows = values.every_fault == fault
            self.report("readable", rows, *explain_fault(fault, column), is_fatal(fault, int(rows.sum()), len(rows)))
        return values

    def report(self, rule: str, rows: Mask, what: str, remedy: str, fatal: bool = False) -> None:
        if rows.any():
            self.draft.problems.append(
                Problem(
                    rule=f"{self.name}.{rule}",
                    action=Handling.REFUSE if fatal else Handling.WARN,
                    column=self.name,
                    what=what,
                    remedy=remedy,
                    count=int(rows.sum()),
                    rows=self.places.rows(np.flatnonzero(rows)),
                )
            )

    def owners(self, mapping: ColumnMapping, key: str) -> Integers:
        """The first cycle with each row's id, or -1."""
        owners = positions_in(self.read(mapping, COLUMNS[key]).data, self.draft[key])
        orphans = owners < 0
        remedy = "Export both tables for the same period, with the same ids."
        self.report("matched", orphans, f"its {key} is not among the cycles", remedy, _mostly(orphans))
        return owners

    def store(self, name: str, values: Values, cycles: Integers, chosen: Integers) -> None:
        """Give each of these cycles its chosen row's value, unless the table of cycles has one."""
        source = np.full(len(self.draft), -1)
        source[cycles] = chosen
        if "cycle_id" in self.draft.values:
            # A cycle repeated in overlapping files must stay equal to its copy.
            first = positions_in(self.draft["cycle_id"], self.draft["cycle_id"])
            source = np.where(first < 0, source, source[first])
        if len(chosen):
            spread, own = values.take(np.maximum(source, 0)).where(source >= 0), self.draft.values.get(name)
            self.draft.values[name] = spread if own is None else own.where(own.filled, spread)


def _mostly(rows: Mask) -> bool:
    return bool(rows.all() or (rows.sum() >= 10 and rows.mean() > _MAX_UNUSABLE))


def add_embryos(draft: Draft, sheets: Sequence[Sheet]) -> None:
    layout = draft.layout.embryos
    assert layout
    table = _LongTable("embryos", draft, sheets, layout.when)
    cycles, grades = table.owners(layout.cycle_id, "cycle_id"), table.read(layout.grade, COLUMNS[GRADES[0]])
    embryos = pd.DataFrame({"cycle": cycles, "file": table.places.file}).query("cycle >= 0")
    # Where files overlap, a cycle's embryos are listed in both.
    embryos = embryos[embryos["file"] == embryos.groupby("cycle")["file"].transform("min")]
    if layout.order:
        embryos = embryos.iloc[np.argsort(table.read(layout.order, ANY_NUMBER).data[embryos.index], kind="stable")]
    position = embryos.groupby("cycle").cumcount()
    counts = np.bincount(embryos["cycle"], minlength=len(draft))
    if len(excess := position.index[position >= MAX_EMBRYOS].sort_values()):
        what = f"the limit is {MAX_EMBRYOS} embryos in a transfer"
        remedy = "If the table lists embryos that were not transferred, select the others with `embryos.when`."
        if np.mean(counts[counts > 0] > _MANY_EMBRYOS) > _SELDOM:
            file, rows = next(iter(table.places.rows(excess.to_numpy()).items()))
            raise ExportRefusedError(f"{file}, row {rows[0]}: {what}. {remedy}")
        table.report("limit", np.isin(np.arange(len(cycles)), excess), what, remedy)
    for rank, name in enumerate(GRADES):
        chosen = embryos[position == rank]
        table.store(name, grades, chosen["cycle"].to_numpy(), chosen.index.to_numpy())
    everyone, name = np.arange(len(draft)), "embryos_transferred"
    if name not in draft.layout.columns:
        table.store(name, Values(counts.astype(float)), everyone, everyone)
    elif len(excess) and name in draft.values:
        # Nothing says which of its embryos were transferred, so the impossible count sets the cycle aside.
        draft.values[name] = draft.values[name].where(counts <= MAX_EMBRYOS, Values(counts.astype(float)))


def add_hcg(draft: Draft, sheets: Sequence[Sheet]) -> None:
    layout = draft.layout.hcg
    assert layout
    if "transfer_date" not in draft.values:
        raise ExportRefusedError("hCG results are matched by their days after transfer, so transfer_date is needed.")
    table = _LongTable("hcg", draft, sheets, layout.when)
    dates, levels = table.read(layout.date, COLUMNS["transfer_date"]), table.read(layout.value, COLUMNS["hcg21"])
    if layout.cycle_id:
        cycles = table.owners(layout.cycle_id, "cycle_id")
    else:
        assert layout.patient_id
        patients = table.owners(layout.patient_id, "patient_id")
        cycles = _latest_transfer(draft, patients, dates)
        early = (patients >= 0) & dates.known & (cycles < 0)
        table.report("after_transfer", early, "the patient has no transfer before it", "Check both dates.")
    remedy = "Add the day on which the blood was taken."
    table.report("dated", ~dates.known, "a result has no date", remedy, _mostly(~dates.known))
    days = (dates.data - np.append(draft["transfer_date"], np.datetime64("NaT"))[cycles]) / np.timedelta64(1, "D")
    results = pd.DataFrame({"cycle": cycles, "day": days, "level": levels.data, "side": levels.sides})[levels.filled]
    for name, (target, first, last) in HCG_DAYS.items():
        near = results[results["day"].between(first, last)].drop_duplicates()
        near = near.assign(off=(near["day"] - target).abs(), differs=near.duplicated(["cycle", "day"], keep=False))
        chosen = near.sort_values(["off", "day"], kind="stable").drop_duplicates("cycle")
        differs = np.isin(np.arange(len(days)), chosen.index[chosen["differs"]])
        agreed = levels.where(~differs, Values(np.full(len(days), np.nan), differs * np.int8(Fault.CONFLICTING)))
        if name in draft.values:
            chosen = chosen[~draft.values[name].filled[chosen["cycle"]]]
        table.store(name, agreed, chosen["cycle"].to_numpy(), chosen.index.to_numpy())
        off_day = chosen[(chosen["off"] > 0) & ~chosen["differs"]]
        table.store(f"{name}_day", Values(days), off_day["cycle"].to_numpy(), off_day.index.to_numpy())


def _latest_transfer(draft: Draft, patients: Integers, dates: Values) -> Integers:
    """The cycle of each patient's latest transfer before a date, or -1."""
    transfers = pd.DataFrame(
        {
            "patient": positions_in(draft["patient_id"], draft["patient_id"]),
            "date": draft["transfer_date"],
            "cycle": np.arange(len(draft)),
        }
    ).dropna()
    transfers = transfers[transfers["patient"] >= 0].drop_duplicates(["patient", "date"])
    results = pd.DataFrame({"patient": patients, "date": dates.data}).dropna().sort_values("date")
    matched = pd.merge_asof(results, transfers.sort_values("date"), on="date", by="patient")
    cycles = np.full(len(patients), -1)
    cycles[results.index] = matched["cycle"].fillna(-1)
    return cycles
