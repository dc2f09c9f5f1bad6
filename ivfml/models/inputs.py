"""What a model needs to be told about a patient, and what it saw of each input in training."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ivfml.arrays import Floats
from ivfml.data import grades
from ivfml.data.cycles import Cycles
from ivfml.data.export import Export
from ivfml.data.linkage import HISTORY, PLANNED
from ivfml.data.outcome import Event
from ivfml.data.schema import COLUMNS, Column, Kind, Moment
from ivfml.frozen import Frozen
from ivfml.models.blanks import DEFINING as DEFINING
from ivfml.models.blanks import is_not_told
from ivfml.models.predictors.encoding import EXTREME_RANK, applicable, common
from ivfml.models.predictors.predictor import Predictor

_SAMPLE = 200
_FACTORS_SHOWN = 3
_STACKED_ROWS = 50_000


class Input(Frozen):
    column: Column
    required: bool
    learns_blank: bool
    """A blank has a meaning of its own. Otherwise it is averaged over, and the row is flagged."""
    typical: float | str | None
    low: float | None = None
    high: float | None = None
    seen: tuple[str, ...] = ()
    stages: tuple[str, ...] = ()
    """Of a grade: the expansions and other stages that were common, whatever their letters."""
    influence: float = 0.0
    """Its share of the change in predictions when each input in turn is made typical."""
    blank_shift: float = 0.0
    """In models that do not average over blanks: the log of the factor by which one changes the mean chance."""
    banded: bool = False
    """The export held it only in bands, so `low` and `high` are the ends of the outer ones."""

    @property
    def has_range(self) -> bool:
        return self.low is not None and self.high is not None and self.low < self.high


def describe_inputs(
    predictor: Predictor,
    event: Event,
    rows: Cycles,
    export: Export,
    *,
    moment: Moment,
    requires: Collection[str],
    scope_reads: Collection[str],
) -> list[Input]:
    """The inputs of a predictor that was trained on `rows`, which come from this export."""
    recorded = export.columns
    names = {"age", *DEFINING, *requires, *predictor.columns} & recorded.keys() | {*scope_reads}
    if moment.known_by(Moment.TRANSFER):
        names |= set(DEFINING)
    described = [
        describe_input(rows, column, export.bands.get(name, ()))
        for name, column in {**COLUMNS, **recorded}.items()
        if name in names and column.moment.known_by(moment) and column.kind not in (Kind.TEXT, Kind.DATE)
    ]
    sample = rows.take(np.arange(0, len(rows), -(-len(rows) // _SAMPLE) or 1))
    changes = contributions(predictor, event, described, sample) if len(rows) else {}
    sizes = {name: float(np.nanmean(np.abs(change))) for name, change in changes.items()}
    total = sum(sizes.values()) or 1.0
    essential = predictor.columns & {*requires, *(name for name in COLUMNS if COLUMNS[name].required)}
    # Linking supplies the others; the family's scope refuses a row whose egg age it cannot tell.
    required = {"age", *essential} - {"oocyte_age", *HISTORY}
    # Where every row was of one type of cycle, there is nothing to ask.
    required -= {each.column.name for each in described if len(each.seen) == 1}
    return [
        each.model_copy(update={"influence": sizes.get(name, 0.0) / total, "required": name in required})
        for each in described
        for name in [each.column.name]
    ]


def contributions(predictor: Predictor, event: Event, inputs: list[Input], rows: Cycles) -> Mapping[str, Floats]:
    """For each input: the main event's chance, less its chance had that input alone been typical."""
    typical = {
        each.column.name: each.typical
        for each in inputs
        if each.column.name in predictor.columns and each.typical is not None
    }
    chance, *changed = _chances(predictor, event, typical, rows)
    return {name: chance - other for name, other in zip(typical, changed, strict=True)}


def largest_factors(predictor: Predictor, event: Event, inputs: list[Input], rows: Cycles) -> list[str]:
    """The inputs that move each row's chance most, in percentage points against a typical value."""
    if not len(rows):
        return []
    changes = contributions(predictor, event, inputs, rows)
    names, points = list(changes), 100 * np.nan_to_num(np.array(list(changes.values())).T)
    largest = np.argsort(-np.abs(points), axis=1, kind="stable")[:, :_FACTORS_SHOWN]
    return [
        "; ".join(f"{names[at]} {row[at]:+.1f}" for at in order if abs(row[at]) >= 0.05)
        for row, order in zip(points, largest, strict=True)
    ]


def _chances(predictor: Predictor, event: Event, values: Mapping[str, float | str | None], rows: Cycles) -> Floats:
    """(1 + values, rows): the main event's chance as the rows are, then with each value in turn put in its column."""
    copies, blocks = 1 + len(values), []
    step = max(1, _STACKED_ROWS // copies)
    for start in range(0, len(rows), step):
        block = np.arange(start, min(start + step, len(rows)))
        # One call scores every copy, which costs far less than a call for each.
        stacked, copy = rows.take(np.tile(block, copies)), np.arange(copies).repeat(len(block))
        changed = {name: stacked.where(copy != at, name, value) for at, (name, value) in enumerate(values.items(), 1)}
        if "embryos_transferred" in changed:
            changed[PLANNED] = changed["embryos_transferred"]
        blocks.append(event.chance(predictor.chances(stacked.assign(**changed))).reshape(copies, -1))
    return np.hstack(blocks)


def describe_input(
    rows: Cycles, column: Column, bands: Sequence[tuple[float, float]], rank: int = EXTREME_RANK
) -> Input:
    name, applies = column.name, applicable(rows, column.name)
    blanks = rows.blank(name) & applies
    blank = Input(column=column, required=False, learns_blank=not is_not_told(column), typical=None)
    # A treatment that was never recorded was never learnt.
    known = applies if column.kind is Kind.FLAG and name in DEFINING else applies & ~blanks
    if known.sum() < 2 * rank:
        return blank
    if not column.numeric:
        counts, by_stage = rows.take(known).counts(name), Counter[str]()
        for code in counts if column.kind is Kind.GRADE else ():
            by_stage[grades.parts(code).stage] += counts[code]
        seen = common(counts)
        return blank.model_copy(update={"seen": seen, "stages": common(by_stage), "typical": seen[0] if seen else None})
    ordered = np.sort(np.nan_to_num(rows[name][known])).tolist()
    ends = {"low": ordered[rank - 1], "high": ordered[-rank], "typical": ordered[len(ordered) // 2]}
    if bands:
        ends["low"] = min([ends["low"], *(low for low, high in bands if low <= ends["low"] <= high)])
        ends["high"] = max([ends["high"], *(high for low, high in bands if low <= ends["high"] <= high)])
    return blank.model_copy(update={**ends, "banded": bool(bands)})
