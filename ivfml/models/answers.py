"""A model's answers for some rows: numbers where it can give them, and otherwise the reason."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data.cycles import Cycles, as_pandas
from ivfml.data.notices import Code, Finding, Notice, Severity
from ivfml.data.outcome import Outcome
from ivfml.data.read.cells import ONLY_ROW, TEXT, Array, Coded
from ivfml.data.row_messages import Combinations
from ivfml.data.schema import Column, Kind
from ivfml.models.ranges import Bands, around

_UNUSABLE = (Code.INVALID, Code.CONTRADICTION)
_ONLY_TEXT = ("string", "empty")


class Basis(StrEnum):
    """Whose results most of the evidence for a figure is."""

    CLINIC = "clinic"
    NETWORK = "network"


@dataclass(frozen=True)
class Answers:
    outcome: Outcome
    cycles: Cycles
    """The linked cycles that the model was given."""
    probabilities: Floats
    """(rows, levels); NaN in a refused row."""
    refusals: Sequence[Finding]
    """A row's reason is the first that applies to it."""
    cautions: Sequence[Finding] = ()
    further: Mapping[str, NDArray[np.generic]] = field(default_factory=dict)
    """Further columns, such as a risk group."""
    inputs: Sequence[Column] = ()
    bands: Bands = field(default_factory=dict)
    errors: Mapping[str, Floats] = field(default_factory=dict)
    """By event: each row's standard error, where the model knows it. It then gives the range, in place of the band."""
    scatter: Mapping[str, Floats] = field(default_factory=dict)
    """By event: the SD of each row's chance over the values that its blanks might have. It widens the band."""
    outcomes_until: str = ""
    basis: Basis = Basis.CLINIC
    scored: Cycles | None = None
    """The rows as the predictor was given them, with what it has derived from them."""

    @cached_property
    def answered(self) -> Mask:
        return ~np.isnan(self.probabilities[:, 0])

    @cached_property
    def answered_cycles(self) -> Cycles:
        return self.cycles.take(self.answered)

    @property
    def rows(self) -> pd.DataFrame:
        return self.cycles.frame

    @property
    def next_steps(self) -> list[str]:
        return self._of_refusal(lambda notice: notice.next_step).tolist()

    def refusing(self, refusals: Sequence[Finding]) -> Self:
        """With further reasons to give no number."""
        refused = np.any([np.zeros(len(self.cycles), bool), *(rows for _, rows in refusals)], axis=0)
        return replace(
            self,
            probabilities=np.where(refused[:, None], np.nan, self.probabilities),
            refusals=urgent_first([*self.refusals, *refusals]),
            further={name: np.where(refused, _blank_for(values), values) for name, values in self.further.items()},
        )

    def adding(self, columns: Mapping[str, NDArray[np.generic]], cautions: Sequence[Finding] = ()) -> Self:
        """With further columns, which have a value for every row, and further cautions."""
        return replace(self, further={**columns, **self.further}, cautions=[*self.cautions, *cautions])

    def spread(self, values: Sequence[object] | NDArray[np.generic]) -> NDArray[np.generic]:
        """A value for every row, from the values of the rows that have a number."""
        known = np.asarray(values)
        spread = np.full(len(self.cycles), _blank_for(known), dtype=float if known.dtype.kind == "f" else object)
        spread[self.answered] = known
        return spread

    def range_of(self, event: str, chance: Floats) -> tuple[Floats, Floats]:
        """NaN where validation saw too few of the event to check it."""
        if event in self.errors:
            return around(chance, self.errors[event])
        band = self.bands.get(event)
        if band is None:
            return chance * np.nan, chance * np.nan
        scatter = self.scatter.get(event.removeprefix("second."), np.zeros(len(chance)))
        return band.around(chance, scatter.reshape(-1, *[1] * (chance.ndim - 1)))

    def refusal(self, row: int) -> Notice | None:
        return None if self.answered[row] else self.refusals[self._reasons[row]][0]

    def to_correct(self, row: int) -> list[Notice]:
        """The faults of single fields, one for each, where correcting them is the way to a number."""
        first = self.refusal(row)
        if first is None or first.severity is Severity.URGENT:
            return []
        # A row with its outcome is there as history, and need not hold all that a prediction takes.
        history = not np.isnan(self.cycles["live_births"][row])
        found = [notice for notice, rows in self.refusals if rows[row] and notice.fault]
        unusable = [notice for notice in found if notice.code in _UNUSABLE]
        if not unusable and not history:
            always = {column.name for column in self.inputs if column.required}
            unusable = [each for each in found if each.columns[0] in always] or found * bool(first.fault)
        return list({notice.columns[0]: notice for notice in reversed(unusable)}.values())[::-1]

    def as_read(self, row: int) -> dict[str, str]:
        """Each input that has a value, given or taken from her other rows, in the model's own unit."""
        return as_read(self.inputs, self.cycles, row)

    def cautions_of(self, row: int) -> list[Notice]:
        return [notice for notice, rows in self.cautions if rows[row] and self.answered[row]]

    @property
    def columns(self) -> dict[str, Array]:
        """Those that docs/reference/answers.md describes: NumPy's arrays, and text that is `Coded` or Arrow's."""
        chances = self.outcome.columns(self.probabilities)
        return {
            **chances,
            **self._ranges(chances),
            **{name: _coded_if_text(values) for name, values in self.further.items()},
            "reason": self._reason_texts(),
            "flags": self._of_cautions(lambda notice: notice.text),
            "reason_code": self._of_refusal(lambda notice: notice.code),
            "reason_columns": self._of_refusal(lambda notice: " ".join(notice.columns)),
            "severity": self._of_refusal(lambda notice: notice.severity),
            "next_step": self._of_refusal(lambda notice: notice.next_step),
            "flag_codes": self._of_cautions(lambda notice: ":".join([notice.code, *notice.columns])),
            "read_as": self._measurements(),
            "outcomes_until": Coded(np.zeros(len(self.cycles), np.int32), [self.outcomes_until]),
            "basis": Coded(np.zeros(len(self.cycles), np.int32), [self.basis.value]),
        }

    @property
    def table(self) -> pd.DataFrame:
        columns = {name: as_pandas(values) for name, values in self.columns.items()}
        return pd.DataFrame(columns, index=self.cycles.index, copy=False)

    @cached_property
    def _reasons(self) -> Integers:
        """Each row's position in `refusals`; one past the end where it has a number."""
        first: Integers = np.array([*(rows for _, rows in self.refusals), self.answered]).argmax(axis=0)
        return first

    def _ranges(self, chances: Mapping[str, Floats]) -> dict[str, Floats]:
        return {
            f"{event.name}_{side}": end
            for event in self.outcome.events
            for side, end in zip(("low", "high"), self.range_of(event.name, chances[f"p_{event.name}"]), strict=True)
        }

    def _reason_texts(self) -> Coded:
        """Each row's first reason, and every value in it that cannot be used."""
        shown = [
            rows if notice.code in _UNUSABLE else self._reasons == at for at, (notice, rows) in enumerate(self.refusals)
        ]
        return Combinations(len(self.cycles), shown).joined([notice.text for notice, _ in self.refusals])

    def _measurements(self) -> Array:
        """The inputs that have a unit, such as "age 36 years; amh 1.4 ng/mL"."""
        parts = [_written(column, self.cycles, f"; {column.name} ") for column in self.inputs if column.unit]
        if len(self.cycles) == 1:
            return Coded(ONLY_ROW, ["".join(part.texts[0] for part in parts)[2:]])
        nothing = pa.scalar("", TEXT)
        return pc.binary_replace_slice(pc.binary_join_element_wise(*map(Coded.arrow, parts), nothing), 0, 2, "")

    def _of_refusal(self, text_of: Callable[[Notice], str]) -> Coded:
        return Coded(self._reasons, [*(str(text_of(notice)) for notice, _ in self.refusals), ""])

    def _of_cautions(self, text_of: Callable[[Notice], str]) -> Coded:
        return self._cautioned.joined([text_of(notice) for notice, _ in self.cautions])

    @cached_property
    def _cautioned(self) -> Combinations:
        return Combinations(len(self.cycles), [rows & self.answered for _, rows in self.cautions])


def as_read(columns: Sequence[Column], cycles: Cycles, row: int) -> dict[str, str]:
    cycle = cycles.take(slice(row, row + 1))
    texts = {each.name: _written(each, cycle) if each.numeric else cycle[each.name] for each in columns}
    return {name: text for name, column in texts.items() if (text := column.tolist()[0])}


def _written(column: Column, cycles: Cycles, before: str = "") -> Coded:
    """A number as text, and "" for a blank. Each different value is written once. A censored result keeps its sign."""

    def text(value: float, side: float) -> str:
        if math.isnan(value):
            return ""
        if column.kind is Kind.FLAG:
            return ("no", "yes")[int(value)]
        return f"{before}{('', '>', '<')[int(side)]}{value:.10g} {column.unit}".rstrip()

    values = cycles[column.name].round(2)
    if column.kind is Kind.ASSAY:
        positions, distinct = _distinct(values + 1j * cycles[column.censoring])
    else:
        positions, distinct = _distinct(values)
    return Coded(positions, [text(each.real, each.imag) for each in distinct])


def _coded_if_text(values: NDArray[np.generic]) -> Array:
    """A plug-in's column may hold any Python values, such as whole numbers or None. Those stay as they are."""
    return Coded(*_distinct(values)) if pd.api.types.infer_dtype(values, skipna=False) in _ONLY_TEXT else values


def _distinct(values: NDArray[np.generic]) -> tuple[NDArray[np.integer[Any]], list[Any]]:
    if len(values) == 1:
        return ONLY_ROW, values.tolist()
    positions, distinct = pd.factorize(values, use_na_sentinel=False)
    return positions, distinct.tolist()


def urgent_first(refusals: Sequence[Finding]) -> list[Finding]:
    """A patient who needs a scan must hear that, whatever else is wrong with her row."""
    return sorted(refusals, key=lambda finding: finding[0].severity is not Severity.URGENT)


def _blank_for(values: NDArray[np.generic]) -> float | str:
    return np.nan if values.dtype.kind == "f" else ""
