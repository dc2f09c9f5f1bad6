"""Everything that happens at a simulated clinic, and what an export taken on a given day shows of it."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivfml.arrays import Integers
from ivfml.data.export import Export
from ivfml.data.outcome import BABIES
from ivfml.data.schema import COLUMNS, DETAIL, Column, Kind
from ivfml.simulate.design import Arrays, Clinic, day_number
from ivfml.simulate.transfers import GRADE_NAMES, INTRAUTERINE, NONE

_ASSAY_RANGES = {"hcg14": (5, 10_000), "hcg21": (5, 200_000)}
_IMPOSSIBLE = (("age", 3.4), ("bmi", 245.0), ("oocytes", -1), ("embryos_transferred", 21))


@dataclass(frozen=True)
class History:
    """A simulated clinic's whole future, drawn once so that exports agree. Their date defaults to `clinic.last`."""

    clinic: Clinic
    seed: int
    arrays: Arrays

    def export(self, as_of: date | None = None) -> Export:
        """The export as the reader would give it, without dirty rows."""
        cycles = self._cycles(as_of)
        recorded = {name: column for name, column in COLUMNS.items() if cycles[name].notna().any()}
        return Export(cycles=cycles, columns=recorded, as_of=as_of or self.clinic.last)

    def table(self, as_of: date | None = None) -> pd.DataFrame:
        """The native layout as a clinic would save it, ready for `to_csv(index=False)`."""
        cycles = self._cycles(as_of)
        table = pd.DataFrame({name: _as_saved(cycles, COLUMNS[name]) for name in COLUMNS if name in self._filled})
        # Drawn over the whole history, so that a mistake stays in every later export.
        luck = np.random.default_rng([self.seed, 1]).random(len(self._order))[: len(table)]
        share = self.clinic.dirty / len(_IMPOSSIBLE)
        for turn, (name, value) in enumerate(_IMPOSSIBLE):
            table.loc[(turn * share <= luck) & (luck < (turn + 1) * share), name] = value
        return table

    def truth(self, as_of: date | None = None) -> pd.DataFrame:
        """Each exported cycle's true chances, given its latent effects, and its final number of babies."""
        rows = self._shown(as_of)
        chances = self.arrays["_babies"][rows]
        return pd.DataFrame(
            {
                "p_receptive": self.arrays["_receptive"][rows],
                **{f"p_{babies}": chance for babies, chance in enumerate(chances.T)},
                **{f"p_{event.name}": event.chance(chances) for event in BABIES.events},
                "babies": self.arrays["live_births"][rows],
            }
        )

    @cached_property
    def _order(self) -> Integers:
        return np.argsort(self.arrays["cycle_date"], kind="stable")

    @cached_property
    def _birth_delays(self) -> Integers:
        """The days by which each cycle's birth, if it has one, is entered late. In order of date."""
        random, count = np.random.default_rng([self.seed, 2]), len(self._order)
        return np.where(random.random(count) < self.clinic.late_births, random.integers(60, 366, count), 0)

    @cached_property
    def _filled(self) -> set[str]:
        unused = {name for name in DETAIL if np.isnan(self.arrays[name]).all()}
        return {"patient_id", "cycle_id", "source_cycle_id", *self.arrays} - unused

    def _shown(self, as_of: date | None) -> Integers:
        """A cycle enters the export three weeks after it starts, when any transfer is done."""
        started = self.arrays["cycle_date"][self._order]
        return self._order[started + 21 <= day_number(as_of or self.clinic.last)]

    def _cycles(self, as_of: date | None) -> pd.DataFrame:
        rows = self._shown(as_of)
        arrays = {name: self.arrays[name][rows] for name in (*COLUMNS, "_patient", "_source") if name in self.arrays}
        waited = day_number(as_of or self.clinic.last) - arrays["transfer_date"]
        happened, known_after = dict(arrays), _days_until_known(arrays, self._birth_delays[: len(rows)])
        for name, days in known_after.items():
            arrays[name] = np.where(waited >= days, arrays[name], np.nan)
        for number, habit in enumerate(self.clinic.habits):
            luck = np.random.default_rng([self.seed, 3, number]).random((len(rows), 2))
            affected, late = habit.delays(happened, luck)
            for name in habit.columns:
                applies = affected & ~np.isnan(happened[name])
                if name in known_after:
                    applies &= happened["embryos_transferred"] > 0
                missing = applies & (waited < known_after.get(name, 0) + late)
                arrays[name] = np.where(missing, 0 if name in habit.zeros else np.nan, arrays[name])
        arrays["transfer_date"] = np.where(arrays["embryos_transferred"] > 0, arrays["transfer_date"], np.nan)

        blank = np.full(len(rows), np.nan)
        cycles = {name: _typed(arrays.get(name, blank), column) for name, column in COLUMNS.items()}
        cycles |= _ids(self.clinic.name[:2].upper(), arrays)
        for name, (low, high) in _ASSAY_RANGES.items():
            measured = cycles[name] != 0
            cycles[COLUMNS[name].censoring] = (cycles[name] > high).astype(float) - (measured & (cycles[name] < low))
            cycles[name] = cycles[name].clip(low, high).where(measured, 0)
        return pd.DataFrame(cycles, copy=False)


def _days_until_known(arrays: Arrays, birth_delays: Integers) -> Arrays:
    """Failures are known in two weeks and births in nine months."""
    untried, pregnancy = arrays["embryos_transferred"] == 0, arrays["pregnancy"]
    scan = np.select([untried, pregnancy == NONE], [0, 16], 35)
    first, second = np.fmax(arrays["hcg14_day"], 14), np.fmax(arrays["hcg21_day"], 21)
    return {
        "hcg14": first,
        "hcg14_day": first,
        "hcg21": second,
        "hcg21_day": second,
        "pregnancy": scan,
        "heartbeats": scan,
        "live_births": np.select(
            [arrays["live_births"] > 0, pregnancy == INTRAUTERINE], [255 + birth_delays, 70], scan
        ),
    }


def _ids(prefix: str, arrays: Arrays) -> dict[str, pd.Series]:
    def text(numbers: Integers) -> pd.Series:
        return pd.Series(numbers, dtype="int64[pyarrow]").astype("str")

    patient = prefix + text(arrays["_patient"] + 1).str.pad(7, fillchar="0")
    return {
        "patient_id": patient,
        "cycle_id": patient + "-" + text(arrays["previous_cycles"] + 1),
        "source_cycle_id": (patient + "-" + text(arrays["_source"] + 1)).where(arrays["cycle_type"] == 1),
    }


def _typed(values: NDArray[Any], column: Column) -> pd.Series:
    if column.numeric:
        return pd.Series(values, dtype=float)
    if column.kind is Kind.DATE:
        return pd.Series(values.astype(float).astype("datetime64[D]").astype("datetime64[us]"))
    names = pd.array(column.codes or GRADE_NAMES, dtype="str")
    return pd.Series(names.take(np.nan_to_num(values, nan=-1).astype(int), allow_fill=True))


def _as_saved(cycles: pd.DataFrame, column: Column) -> pd.Series:
    values = cycles[column.name]
    match column.kind:
        case Kind.COUNT:
            return values.astype("Int64")
        case Kind.FLAG:
            return values.map({0: "no", 1: "yes"})
        case Kind.ASSAY:
            sign = cycles[column.censoring].map({-1: "<", 0: "", 1: ">"}).astype("str")
            return sign + values.astype("float64[pyarrow]").astype("str").str.removesuffix(".0")
        case _:
            return values
