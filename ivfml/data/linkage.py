"""Ties frozen transfers to their retrievals, and each cycle to the patient's earlier ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data import grades
from ivfml.data.cycles import Cycles, Rows, as_pandas
from ivfml.data.export import Export
from ivfml.data.read.cells import Array, positions_in
from ivfml.data.schema import COLUMNS, GRADES, Moment

RETRIEVAL = "_retrieval"
"""The position of the row whose retrieval made this cycle's embryos; -1 for an orphan."""
PLANNED = "embryos_planned"
"""The number transferred, as a marker of prognosis. A what-if changes `embryos_transferred` and leaves this."""
HISTORY = ("previous_cycles", "previous_retrievals", "previous_failed_transfers", "previous_successful_transfers")
LAST_YIELD = ("previous_oocytes", "previous_embryos")
"""What the patient's latest earlier retrieval of her own eggs gave. Blank before her first."""
USABLE, EARLIER_EMBRYOS, FRESH_DAY, FRESH_GRADE = "_usable", "_earlier_embryos", "_fresh_day", "_fresh_grade"
"""Of the cycle's retrieval: its usable embryos, those of the one before, and the fresh transfer's day and grade."""
LAST_GROWTH = ("_last_fertilized", "_last_eight_cell", "_last_grade")
"""Of the retrieval before the cycle's own: its fertilized eggs, eight-cell embryos and best grade."""
TURN = "_turn"
"""The earlier transfers from the cycle's retrieval."""
FOLLOW_UP_MONTHS = 12
"""Frozen transfers this soon after a retrieval count towards its outcome."""

_NOTICEABLE, _MOSTLY = 0.05, 0.9
_AGE_ROUNDING = 0.95
_YEARS_OF_FREEZING = 1.0
_INHERITED = (
    "donor_eggs",
    "donor_sperm",
    "frozen_eggs",
    *(name for name, column in COLUMNS.items() if column.moment is Moment.LABORATORY),
    "pgt",
)


def link(cycles: pd.DataFrame, *, whole_history: bool = False) -> pd.DataFrame:
    """Fills what a cycle inherits from its retrieval and what its patient's earlier rows tell. Order is kept.

    An export holds a patient's `whole_history` at the clinic. A file of new patients may not, so there a count stays
    blank for a patient with no earlier row, or with fewer than her `previous_cycles`.
    """
    filled = _filled(Cycles.of(cycles), whole_history)
    return cycles.assign(**{name: as_pandas(values) for name, values in filled.items()})


def link_patients(rows: Rows) -> Cycles:
    """As `link`, for new patients."""
    cycles = Cycles.of(rows)
    return cycles.assign(**_filled(cycles, whole_history=False))


def _filled(cycles: Cycles, whole_history: bool) -> dict[str, Array]:
    frozen, filled = cycles.equals("cycle_type", "frozen"), {}
    if (thawed := cycles["eggs_thawed"] > 0).any():
        filled["frozen_eggs"] = np.where(thawed, 1.0, cycles["frozen_eggs"])
    tested = (cycles["embryos_tested"] > 0) | (cycles["euploid_transferred"] == 1)
    if not whole_history:
        # In an export this would mark only the retrievals whose testing went well.
        tested |= cycles["embryos_euploid"] > 0
    if tested.any():
        filled["pgt"] = _or(cycles["pgt"], np.where(tested, 1.0, np.nan))
    cycles = cycles.assign(**filled) if filled else cycles
    own_fresh_eggs = ~frozen & (cycles["donor_eggs"] != 1) & (cycles["frozen_eggs"] != 1)
    positions = np.arange(len(cycles))
    retrieval = np.where(frozen, -1, positions)
    egg_age = _or(cycles["oocyte_age"], np.where(own_fresh_eggs, cycles["age"], np.nan))
    if len(cycles) > 1:
        timeline = _Timeline(cycles)
        if (ageless := ~frozen & (cycles["donor_eggs"] != 1) & np.isnan(egg_age)).any():
            egg_age = np.where(ageless, timeline.age_at_freezing(own_fresh_eggs), egg_age)
        filled |= timeline.history(frozen, whole_history) | timeline.last_yield(own_fresh_eggs)
        if frozen.any():
            named = _named_retrieval(cycles, frozen)
            retrieval = np.where(frozen, np.where(named >= 0, named, timeline.latest_retrieval(frozen)), retrieval)
    source = np.where(retrieval < 0, positions, retrieval)
    if (retrieval[frozen] >= 0).any():
        filled |= {name: _inherited(cycles, name, source) for name in _INHERITED}
    return filled | {
        "oocyte_age": _or(egg_age, egg_age[source]),
        RETRIEVAL: retrieval,
        PLANNED: cycles["embryos_transferred"],
        **_of_retrieval(cycles.assign(**filled), frozen, retrieval, growth(cycles)[LAST_GROWTH[-1]]),
    }


def _best_grade(cycles: Cycles) -> Floats:
    """Of the embryos transferred. Blank if any of them has no grade."""
    number = cycles["embryos_transferred"]
    best = np.where(number > 0, -np.inf, np.nan)
    for at, name in enumerate(GRADES[: int(np.fmax.reduce(number, initial=0))]):
        best = np.where(number > at, np.maximum(best, cycles.coded(name, grades.score)), best)
    return best


def growth(cycles: Cycles) -> dict[str, Floats]:
    """How each retrieval's embryos grew, under the names that it has in her next one."""
    best = cycles.remembered(("best grade",), lambda: _best_grade(cycles))
    return dict(zip(LAST_GROWTH, (cycles["fertilized"], cycles["eight_cell_embryos"], best), strict=True))


def _of_retrieval(cycles: Cycles, frozen: Mask, retrieval: Integers, best: Floats) -> dict[str, Array]:
    fresh, last = cycles["embryos_transferred"], cycles["previous_embryos"]
    found = {name: cycles[name] if name in cycles else last * np.nan for name in LAST_GROWTH}
    found |= {USABLE: usable_embryos_of(cycles), EARLIER_EMBRYOS: last, FRESH_GRADE: best}
    found[FRESH_DAY] = np.where(fresh > 0, cycles["embryo_day"], np.nan)
    if not frozen.any():
        return found | {TURN: np.zeros(len(cycles))}
    tried = np.nan_to_num(cycles["previous_failed_transfers"]) + np.nan_to_num(cycles[HISTORY[-1]])
    turn = np.where(frozen, np.maximum(tried - tried[retrieval], fresh[retrieval] > 0), 0)
    found = {name: np.where(retrieval < 0, np.nan, values[retrieval]) for name, values in found.items()}
    # An orphan's last retrieval is taken to be the one that made its embryos.
    return found | {USABLE: np.where(retrieval < 0, last, found[USABLE]), TURN: np.where(retrieval < 0, np.nan, turn)}


def _inherited(cycles: Cycles, name: str, source: Integers) -> Array:
    blank = cycles.blank(name)
    gaining = np.flatnonzero(blank & ~blank[source])
    if not len(gaining):
        return cycles[name]
    rows = np.arange(len(source))
    rows[gaining] = source[gaining]
    return cycles[name].take(rows)


def link_export(export: Export) -> Export:
    """The export with linked cycles, and with the columns that linking gave values."""
    cycles = link(export.cycles, whole_history=True)
    filled = ("oocyte_age", "frozen_eggs", "pgt", *HISTORY[1:], *LAST_YIELD)
    gained = {name: COLUMNS[name] for name in filled if cycles[name].notna().any()}
    tied = cycles.loc[(cycles["cycle_type"] == "frozen") & (cycles[RETRIEVAL] >= 0), ["source_cycle_id", RETRIEVAL]]
    inferred = tied["source_cycle_id"].array != cycles["cycle_id"].array.take(tied[RETRIEVAL])
    limits = list(export.limits)
    if len(tied) and np.mean(inferred) >= _NOTICEABLE:
        limits.append(
            f"{np.mean(inferred):.0%} of linked frozen transfers name no retrieval of the export, and are tied to the "
            "patient's latest earlier one that froze embryos."
        )
    return replace(export, cycles=cycles, columns={**export.columns, **gained}, limits=tuple(limits))


def follows_frozen_transfers(export: Export) -> bool:
    """Whether a linked export shows what became of frozen embryos. If not, their births would count as failures."""
    cycles = export.cycles
    frozen = (cycles["cycle_type"] == "frozen").to_numpy(dtype=bool)
    tied = int((frozen & (cycles[RETRIEVAL].to_numpy() >= 0)).sum())
    # With ids, an orphan has no retrieval here whose birth it could be. Without them it may have.
    if not export.has_patients and tied < _MOSTLY * frozen.sum():
        return False
    could_freeze = int((~frozen & (cycles["embryos_frozen"].to_numpy() != 0)).sum())
    return tied >= _NOTICEABLE * could_freeze or could_freeze < _NOTICEABLE * len(cycles) or export.is_young


def retrieval_births(cycles: pd.DataFrame) -> pd.Series:
    """1 where a linked retrieval led to a birth, by its own transfer or a frozen one within the follow-up.

    0 where all of those transfers failed, or there were none. NaN where one of them is not known and none
    succeeded, in frozen rows, and where the eggs were frozen.
    """
    retrieval = cycles[RETRIEVAL].to_numpy()
    deadline = (cycles["cycle_date"] + pd.DateOffset(months=FOLLOW_UP_MONTHS)).to_numpy()[retrieval]
    own = retrieval == np.arange(len(cycles))
    counted = own | ((retrieval >= 0) & (transfer_dates(cycles).to_numpy() <= deadline))
    babies = cycles["live_births"].to_numpy()
    pending = np.isnan(babies) & (cycles["embryos_transferred"].to_numpy() > 0)
    born = np.bincount(retrieval[counted & (babies > 0)], minlength=len(cycles)) > 0
    unknown = np.bincount(retrieval[counted & pending], minlength=len(cycles)) > 0
    unknown |= ~own | only_froze_eggs(cycles)
    return pd.Series(np.where(born, 1.0, np.where(unknown, np.nan, 0.0)), index=cycles.index)


def only_froze_eggs(rows: Rows) -> Mask:
    """The retrievals that stored eggs and made no embryo. They did not fail: no birth was tried for."""
    cycles = Cycles.of(rows)
    embryos = (cycles["fertilized"] > 0) | (cycles["embryos_transferred"] > 0) | (cycles["embryos_frozen"] > 0)
    stored: Mask = (cycles["eggs_frozen"] > 0) & ~embryos
    return stored


def usable_embryos(cycles: pd.DataFrame) -> pd.Series:
    """Of a retrieval: those transferred and those frozen. A blank `embryos_frozen` is 0 only where none can be left."""
    return pd.Series(usable_embryos_of(Cycles.of(cycles)), index=cycles.index)


def usable_embryos_of(cycles: Cycles) -> Floats:
    transferred, frozen = cycles["embryos_transferred"], cycles["embryos_frozen"]
    none_left = (cycles["fertilized"] <= transferred) | (cycles["oocytes"] <= transferred)
    return np.where(only_froze_eggs(cycles), np.nan, transferred + np.where(np.isnan(frozen) & none_left, 0, frozen))


def transfer_dates(cycles: pd.DataFrame) -> pd.Series:
    return cycles["transfer_date"].fillna(cycles["cycle_date"])


def cycle_order(cycles: Cycles) -> tuple[Floats, Mask]:
    """A number that sorts each patient's cycles, and the rows whose earlier cycles are in doubt for want of dates.

    A new patient's planned cycle may have no date. It is the row without an outcome, provided that it is her only such
    row or her last in the table, and that she is no younger in it. It follows all her other rows, dated or not.
    """
    dates, patient = cycles["cycle_date"], cycles.numbered("patient_id")
    undated = np.isnat(dates)
    when = np.where(undated, np.nan, dates.astype("M8[D]").astype(float))
    if not (undated & (patient >= 0)).any():
        return when, np.zeros(len(cycles), bool)

    def hers(values: NDArray[np.generic], how: str) -> NDArray[Any]:
        return np.asarray(pd.Series(values).groupby(patient).transform(how))

    position, age = np.arange(len(cycles)), cycles["age"]
    pending = np.isnan(cycles["live_births"])
    alone = hers(pending, "sum") == 1
    only_undated = undated & (hers(undated, "sum") == 1) & (position == hers(position, "max"))
    latest = undated | (when == hers(when, "max"))
    planned = pending & latest & (alone | only_undated) & ~(age < hers(age - _AGE_ROUNDING, "max"))
    unordered = hers(undated & ~planned, "any").astype(bool) & (hers(position, "size") > 1) & (patient >= 0)
    # Which retrieval a frozen transfer comes from depends on the order of the earlier rows, unless it is named.
    frozen = cycles.equals("cycle_type", "frozen")
    unnamed = frozen & cycles.blank("source_cycle_id")
    sure = planned & ~(unnamed & (hers(~frozen, "sum") > 1))
    return np.where(undated, np.where(planned, np.inf, -np.inf), when), unordered & ~sure


def _or(values: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(values), otherwise, values)


def _named_retrieval(cycles: Cycles, frozen: Mask) -> Integers:
    """For each frozen row, the retrieval that it names. -1 where there is none, or several."""
    asking = np.flatnonzero(frozen & ~cycles.blank("source_cycle_id"))
    if not len(asking):
        return np.full(len(cycles), -1)
    # Only the ids that are asked for are hashed, and each retrieval's is looked up among them.
    sources = cycles["source_cycle_id"].take(asking).dictionary_encode()
    source, own = sources.indices.to_numpy(), positions_in(cycles["cycle_id"], sources.dictionary)
    retrievals = np.flatnonzero(~frozen & (own >= 0))

    def find(keys: Integers, wanted: Integers) -> Integers:
        positions = pd.Series(retrievals, index=keys)
        return np.asarray(positions[~positions.index.duplicated(keep=False)].reindex(wanted, fill_value=-1))

    # Some clinics number cycles within each patient, so a cycle is its patient's id and its own.
    patient = cycles.numbered("patient_id") * len(sources.dictionary)
    hers = find(patient[retrievals] + own[retrievals], patient[asking] + source)
    named = np.full(len(cycles), -1)
    named[asking] = hers if (hers >= 0).all() else np.where(hers >= 0, hers, find(own[retrievals], source))
    return named


class _Timeline:
    """The cycles that have a patient, in each patient's order."""

    def __init__(self, cycles: Cycles) -> None:
        self.cycles = cycles
        patient = cycles.numbered("patient_id")
        dates = cycle_order(cycles)[0]
        known = np.flatnonzero(patient >= 0)
        self.order = known[np.lexsort((dates[known], patient[known]))]
        patient, dates = patient[self.order], dates[self.order]
        steps = np.arange(len(self.order))
        new_patient = np.diff(patient, prepend=-1) != 0
        new_day = new_patient | (dates != np.roll(dates, 1))
        self.first = np.maximum.accumulate(np.where(new_patient, steps, 0))
        self.same_day = np.maximum.accumulate(np.where(new_day, steps, 0))

    def history(self, frozen: Mask, whole: bool) -> dict[str, Array]:
        if not len(self.order):
            return {}
        babies, earlier_births, embryos = (
            self.cycles[name][self.order] for name in ("live_births", "previous_births", "embryos_transferred")
        )
        # Where an outcome is not given, a birth shows in the next row's count of earlier births.
        born = np.where(np.isnan(babies), np.roll(earlier_births, -1) > earlier_births, babies > 0)
        counted = (np.ones(len(born)), ~frozen[self.order], (embryos > 0) & ~born, (embryos > 0) & born)
        counts = [self._count_earlier(cycles) for cycles in counted]
        unknown = self._count_earlier(np.isnan(embryos)) > 0
        counts[2:] = [np.where(unknown, np.nan, count) for count in counts[2:]]
        shown = whole | ((counts[0] > 0) & ~(self.cycles["previous_cycles"] > counts[0]))
        return {
            name: _or(self.cycles[name], np.where(shown, count, np.nan))
            for name, count in zip(HISTORY, counts, strict=True)
        }

    def last_yield(self, own_fresh_eggs: Mask) -> dict[str, Array]:
        counts = np.array([self.cycles["oocytes"], usable_embryos_of(self.cycles)])
        among, grew = own_fresh_eggs & ~np.isnan(counts).all(axis=0), growth(self.cycles)
        last = dict(
            zip([*LAST_YIELD, *grew], self._at_latest_earlier(among, np.vstack([counts, *grew.values()])), strict=True)
        )
        return last | {name: _or(self.cycles[name], last[name]) for name in LAST_YIELD}

    def age_at_freezing(self, own_fresh_eggs: Mask) -> Floats:
        """The mean age of the eggs that she froze earlier. Blank if it matters which of them are thawed."""
        age, eggs = self.cycles["age"], self.cycles["eggs_frozen"]
        froze = own_fresh_eggs & (eggs > 0) & ~np.isnan(age)
        total, years = (self._count_earlier(np.where(froze, each, 0)[self.order]) for each in (eggs, eggs * age))
        mean = (years / np.where(total > 0, total, np.nan)).round(2)
        return np.where(self._at_latest_earlier(froze, age) - mean <= _YEARS_OF_FREEZING, mean, np.nan)

    def latest_retrieval(self, frozen: Mask) -> Integers:
        usable = (~frozen & (self.cycles["embryos_frozen"] != 0) & ~only_froze_eggs(self.cycles))[self.order]
        latest = np.maximum.accumulate(np.where(usable, np.arange(len(usable)), -1))
        source = np.full(len(frozen), -1)
        source[self.order] = np.where(latest >= self.first, self.order[latest], -1)
        return source

    def _at_latest_earlier(self, among: Mask, values: Floats) -> Floats:
        """For each row, the values of the patient's latest earlier row `among` some. Rows are on the last axis."""
        steps = np.where(among[self.order], np.arange(len(self.order)), -1)
        latest = np.r_[-1, np.maximum.accumulate(steps)][self.same_day]
        found = np.full(values.shape, np.nan)
        found[..., self.order] = np.where(latest >= self.first, values[..., self.order[latest]], np.nan)
        return found

    def _count_earlier(self, counted: NDArray[np.generic]) -> Floats:
        running = np.concatenate([[0], np.cumsum(counted)])
        counts = np.full(len(self.cycles), np.nan)
        counts[self.order] = running[self.same_day] - running[self.first]
        return counts
