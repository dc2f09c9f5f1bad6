"""When a model's inputs do not support a number, and when they support one only with a caution."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from ivfml.arrays import Mask
from ivfml.data import grades
from ivfml.data.cycles import Cycles
from ivfml.data.linkage import HISTORY, LAST_YIELD
from ivfml.data.notices import NO_FIGURE, Code, Finding, Notice, Severity
from ivfml.data.schema import GRADES, Kind
from ivfml.models.inputs import DEFINING, Input
from ivfml.models.predictors.counts import RESERVE
from ivfml.models.predictors.encoding import applicable, embryos_needed

_MOST_GUESSED, _MOST_SHIFT = 1 / 3, 0.05
_BLANKS_NAMED = 5
_FIRST_ATTEMPT = Notice(
    Code.FIRST_ATTEMPT, "No earlier cycle is given, so this is taken to be her first", severity=Severity.CAUTION
)


class Examined(NamedTuple):
    """The masks are (inputs, rows), and the lists say whether each input's has any row."""

    blank: Mask
    novel: Mask
    """Outside the range, or among none of the categories, that training saw."""
    any_blank: list[bool]
    any_novel: list[bool]


class InputGuard:
    """What one model asks of its inputs. `read` is the columns that its predictor reads."""

    def __init__(self, inputs: Sequence[Input], read: frozenset[str], *, averaged: bool = False) -> None:
        self._inputs, self._read, self._averaged = inputs, read, averaged
        self._names = names = [each.column.name for each in inputs]
        self._numeric = [at for at, each in enumerate(inputs) if each.column.numeric]
        self._texts = [at for at, each in enumerate(inputs) if not each.column.numeric]
        # With no range, training saw no value at all.
        ends = [(np.inf, -np.inf) if each.low is None else (each.low, each.high) for each in inputs]
        self._low, self._high = np.array(ends, float)[self._numeric].T[:, :, None]
        self._embryos_needed = np.array([embryos_needed(name) for name in names])[:, None]
        self._guessed = [at for at, each in enumerate(inputs) if _is_guessed(each, read)]
        self._by_influence = sorted(self._guessed, key=lambda at: -inputs[at].influence)
        weights = [(inputs[at].influence, inputs[at].blank_shift) for at in self._by_influence]
        self._weights = np.array(weights).reshape(len(weights), 2)
        self._history = [name for name in names if name in HISTORY]
        graded = [each for each in inputs if each.column.kind is Kind.GRADE and each.column.name in read]
        seen = (stage for each in graded for stage in (*each.stages, *(grades.parts(code).stage for code in each.seen)))
        self._stages = set(seen) if graded else None

    def start_histories(self, rows: Cycles) -> tuple[Cycles, Finding]:
        """Zero counts for a patient with no sign of an earlier cycle, and a caution where that was only assumed."""
        if not self._history:
            return rows, (_FIRST_ATTEMPT, np.zeros(len(rows), bool))
        counts = np.array([rows[name] for name in (*HISTORY, *LAST_YIELD)])
        first, none = ~(counts > 0).any(axis=0), np.isnan(counts[: len(HISTORY)])
        assumed = first & none.all(axis=0)
        none[:-1] &= first
        # With no earlier birth at all, no transfer here succeeded.
        none[-1] &= first | (rows["previous_births"] == 0)
        zeroed = dict(zip(HISTORY, np.where(none, 0.0, counts[: len(HISTORY)]), strict=True))
        return rows.assign(**{name: zeroed[name] for name in self._history}), (_FIRST_ATTEMPT, assumed)

    def hold_recipients_reserve(self, rows: Cycles) -> Cycles:
        """Keeps a recipient's markers within training's range: a poor reserve is often why she needs a donor."""
        if not (donor := rows["donor_eggs"] == 1).any():
            return rows
        markers = {each.column.name: each for each in self._inputs if each.column.name in RESERVE and each.has_range}
        held = {
            name: np.where(donor, rows[name].clip(each.low, each.high), rows[name]) for name, each in markers.items()
        }
        return rows.assign(**held)

    def examine(self, rows: Cycles) -> Examined:
        blank, novel = np.zeros((2, len(self._inputs), len(rows)), bool)
        values = np.array([rows[self._names[at]] for at in self._numeric])
        blank[self._numeric], novel[self._numeric] = np.isnan(values), (values < self._low) | (values > self._high)
        applies = np.fmax(rows["embryos_transferred"], 0) >= self._embryos_needed
        used = applies.any(axis=1).tolist()
        for at in (at for at in self._texts if used[at]):
            seen = rows.coded(self._names[at], self._inputs[at].seen.__contains__)
            blank[at], novel[at] = np.isnan(seen), seen == 0
        blank &= applies
        return Examined(blank, novel, *(cast(list[bool], each.any(axis=1).tolist()) for each in (blank, novel)))

    def refusals(self, rows: Cycles, found: Examined) -> Iterator[Finding]:
        for at, (name, each) in enumerate(zip(self._names, self._inputs, strict=True)):
            if found.any_blank[at] and each.required:
                yield Notice.needed(name), found.blank[at]
            if found.any_novel[at] and name in DEFINING and each.typical is not None:
                text = f"The clinic has too few past cycles with this value of {name}"
                yield Notice(Code.UNSEEN_TREATMENT, text, (name,), next_step=NO_FIGURE), found.novel[at]
        yield from self._unseen_stages(rows, Severity.REFUSAL)
        if not self._averaged:
            yield from self._too_many_blanks(found.blank[self._by_influence])

    def cautions(self, rows: Cycles, found: Examined) -> Iterator[Finding]:
        for at in self._guessed:
            if found.any_blank[at]:
                text = f"{self._names[at]} is blank, so the figure is less particular to her"
                yield Notice(Code.BLANK, text, (self._names[at],), Severity.CAUTION), found.blank[at]
        for at, name in enumerate(self._names):
            if found.any_novel[at] and name in self._read and name not in DEFINING and name not in GRADES:
                text = f"{name} is beyond the clinic's usual range, so the figure is less certain"
                yield Notice(Code.OUTSIDE_RANGE, text, (name,), Severity.CAUTION), found.novel[at]
        yield from self._unseen_stages(rows, Severity.CAUTION)

    def _unseen_stages(self, rows: Cycles, severity: Severity) -> Iterator[Finding]:
        """The refusals or the cautions for grades of a stage or expansion that training hardly saw.

        Where the clinic grades such embryos as good, fair or poor, the letters can stand for those words.
        """
        if (seen := self._stages) is None:
            return
        in_words = {grades.CLEAVAGE, *(() if seen & {*"123456"} else "3456")} if "" in seen else set()

        def applies(grade: str) -> bool:
            stage = grades.parts(grade).stage
            return stage not in ("", *seen) and (stage in in_words) == (severity is Severity.CAUTION)

        for name in GRADES[: int(np.fmax.reduce(rows["embryos_transferred"], initial=0))]:
            if not (unseen := rows.coded(name, applies) == 1).any():
                continue
            unseen &= applicable(rows, name)
            if severity is Severity.CAUTION:
                text = f"The clinic grades such embryos as good, fair or poor, so only the letters of {name} count"
                yield Notice(Code.LETTERS_ONLY, text, (name,), severity), unseen
            else:
                text = f"The clinic has too few past embryos of the stage or expansion in {name}"
                yield Notice(Code.OUTSIDE_DATA, text, (name,), next_step=NO_FIGURE), unseen

    def _too_many_blanks(self, blanks: Mask) -> Iterator[Finding]:
        """For stored models that put one typical value in a blank. The gate saw full rows, so such values may
        replace only a small part of a model's inputs, and without bias."""
        influence, shift = np.einsum("ik,ij->kj", self._weights, blanks)
        sparse = (influence > _MOST_GUESSED) | (np.abs(shift) > _MOST_SHIFT)
        if not sparse.any():
            return
        blanks = blanks[:, sparse]
        named = np.packbits(blanks & (blanks.cumsum(axis=0, dtype="int16") <= _BLANKS_NAMED), axis=0)
        keys = np.ascontiguousarray(named.T).view(f"S{len(named)}")[:, 0]
        _, firsts, positions = np.unique(keys, return_index=True, return_inverse=True)
        which = np.full(len(sparse), -1)
        which[sparse] = positions
        for position, pattern in enumerate(named.T[firsts]):
            names = tuple(self._names[self._by_influence[at]] for at in np.flatnonzero(np.unpackbits(pattern)))
            text = f"Too many details are blank: give more of {', '.join(names)}"
            yield Notice(Code.TOO_MANY_BLANKS, text, names, next_step="Fill in more of these."), which == position


def enough_for_a_number(inputs: Sequence[Input], read: frozenset[str], given: Collection[str]) -> set[str]:
    """Inputs, `given` among them, with which no patient is refused for her blanks, whichever others she leaves out."""
    enough = {*given, *(each.column.name for each in inputs if each.required)}
    spared = np.zeros(3)
    for each in sorted((each for each in inputs if _is_guessed(each, read)), key=lambda each: each.influence):
        more = spared + np.array([each.influence, max(each.blank_shift, 0), max(-each.blank_shift, 0)])
        if each.column.name not in enough and (more <= (_MOST_GUESSED, _MOST_SHIFT, _MOST_SHIFT)).all():
            spared = more
        else:
            enough.add(each.column.name)
    return enough


def _is_guessed(each: Input, read: frozenset[str]) -> bool:
    """Whether an average replaces a blank in it."""
    return each.column.name in read and not (each.required or each.learns_blank)
