"""One patient's rows, checked once, and the rows that stand for her next retrieval and for each embryo's transfer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data import grades
from ivfml.data.cycles import Cycles
from ivfml.data.doubts import Doubt
from ivfml.data.embryo_list import Embryo, Fate, embryos
from ivfml.data.linkage import HISTORY, LAST_GROWTH, LAST_YIELD, RETRIEVAL, cycle_order, link_patients, only_froze_eggs
from ivfml.data.notices import Code, Notice, Severity
from ivfml.data.patients import Patients
from ivfml.data.read.cells import TEXT
from ivfml.data.schema import GRADES, Column, Kind, Moment
from ivfml.errors import UsageError
from ivfml.operations.consulting.outlook import Problem, Stage

MOST_STORED = 30
STORED = "embryos"
Values: TypeAlias = Mapping[str, float | str | None]
Variant: TypeAlias = tuple[int, Values]
"""A row, and the values to change in it. None is a blank."""
_OF_THE_EGGS = ("oocyte_age", "frozen_eggs", "eggs_thawed")
_OF_HER_CHOICE = ("donor_eggs", "donor_sperm", "pgt")
_UNUSED = ("aneuploid", "mosaic")


class Stored(NamedTuple):
    embryo: Embryo
    retrieval: int | None = None
    """The input row of the retrieval that made it. By default, her latest that froze any."""

    @property
    def label(self) -> str:
        day, grade, test, _ = self.embryo
        return " ".join(filter(None, (f"D{day}" if day else "", grade or "ungraded", test)))


def read_stored(text: str) -> list[Stored]:
    """From `4AB, D6 3BB euploid`, or from their number alone."""
    text = text.strip()
    if text.isdecimal():
        found = [Embryo(None, None, None, Fate.STORED)] * min(int(text[:9]), MOST_STORED + 1)
    else:
        parts = [each.strip() for each in text.replace(";", ",").split(",") if each.strip()]
        try:
            found = embryos(",".join(f"{each.lower().replace('ungraded', '')} {Fate.STORED}" for each in parts))
        except ValueError:
            raise UsageError(
                "The embryos cannot be read. Give their number, or their grades with commas between, such as "
                "4AB, D6 3BB, 4AA euploid."
            ) from None
    if len(found) > MOST_STORED:
        raise UsageError(f"Give at most {MOST_STORED} stored embryos: her best ones.")
    return list(map(Stored, found))


def varied(rows: Cycles, variants: Sequence[Variant]) -> Cycles:
    taken, columns = rows.take(np.array([at for at, _ in variants], np.int64)), {}
    for name in {name for _, values in variants for name in values}:
        was = taken[name]
        cells = [values.get(name, cell) for (_, values), cell in zip(variants, was.tolist(), strict=True)]
        columns[name] = np.array(cells, was.dtype) if isinstance(was, np.ndarray) else pa.array(cells, TEXT)
    return taken.assign(**columns)


def each_patient(patients: Patients) -> list[Integers]:
    """Each one's rows, oldest first. A row without an id is a patient of its own."""
    patient, found = patients.typed.numbered("patient_id"), dict[int, list[int]]()
    for row, number in enumerate(patient.tolist()):
        found.setdefault(number if number >= 0 else -1 - row, []).append(row)
    when = cycle_order(patients.typed)[0]
    return [np.array(rows)[np.argsort(when[rows], kind="stable")] for rows in found.values()]


@dataclass(frozen=True)
class Record:
    patients: Patients
    positions: Integers
    """Of her rows among the `patients`, oldest first."""
    given: Sequence[Stored]
    columns: Mapping[str, Column]
    today: date

    @cached_property
    def rows(self) -> Cycles:
        """Linked. A row that names no type of cycle is a retrieval."""
        typed = self.patients.typed.take(self.positions)
        return link_patients(typed.assign(cycle_type=typed["cycle_type"].fill_null("fresh")))

    def latest(self, name: str) -> float:
        return float(self.rows[name][-1])

    @cached_property
    def finished(self) -> bool:
        """Whether her latest row is over, and not planned or under way."""
        no_transfer = self.latest("embryos_transferred") == 0 and self.latest("embryos_frozen") == 0
        nothing = no_transfer or self.latest("oocytes") == 0 or self.latest("fertilized") == 0
        own_row = not self._frozen[-1] and (nothing or self.latest("eggs_frozen") > 0)
        return own_row or not np.isnan(self.latest("live_births"))

    @cached_property
    def embryos_known(self) -> bool:
        """Whether her latest row is a retrieval under way, with its embryos counted."""
        counted = self.latest("embryos_transferred") > 0 or self.latest("embryos_frozen") > 0
        # A planned row may say how many she means to transfer. That does not say that it began.
        begun = any(self.latest(name) >= 0 for name in ("oocytes", "fertilized", "embryos_frozen"))
        return counted and (begun or self._grade(0) is not None) and not (self.finished or self._frozen[-1])

    @cached_property
    def fresh_transfer(self) -> list[Stored]:
        """The embryos of a fresh transfer whose outcome is not yet known."""
        return self._of_latest(int(np.nan_to_num(self.latest("embryos_transferred"))) * self.embryos_known)

    @cached_property
    def stored(self) -> list[Stored]:
        """Those that can be transferred. Unless they are given, those that a row under way or planned speaks of."""
        if self.given:
            return [each for each in self.given if each.embryo.test not in _UNUSED]
        if self._frozen[-1] and not self.finished:
            return self._of_latest(int(np.fmax(self.latest("embryos_transferred"), 1)))
        if not self.embryos_known:
            return []
        frozen = np.fmin(self.latest("embryos_frozen"), self.latest("embryos_euploid") - len(self.fresh_transfer))
        return read_stored(str(int(np.clip(np.nan_to_num(frozen), 0, MOST_STORED))))

    @cached_property
    def stage(self) -> Stage:
        if self.stored or self.fresh_transfer:
            return Stage.EMBRYOS
        if self.finished or self.embryos_known:
            return Stage.AFTER_TREATMENT
        if self.latest("frozen_eggs") == 1:
            return Stage.EGGS_FROZEN
        if self.latest("oocytes") > 0:
            return Stage.EGGS_COLLECTED
        return Stage.AFTER_TREATMENT if (self._history > 0).any() else Stage.NOT_STARTED

    @property
    def problems(self) -> list[Problem]:
        doubts = [(each.notice, each.rows) for each in self.patients.doubts if _must_be_settled(each.notice)]
        found = [
            _problem(notice, row)
            for notice, rows in (*self.patients.faults, *doubts)
            for row in self.positions[rows[self.positions]].tolist()
        ]
        if found:
            return found
        if np.isnan(self.latest("age")):
            return [_problem(Notice.needed("age"), int(self.positions[-1]))]
        if (self.rows["age"] > self.latest("age") + 1).any():
            fault, row = "is higher than in a later cycle", int(self.positions[np.nanargmax(self.rows["age"])])
            return [_problem(Notice.of_field(Code.CONTRADICTION, ("age",), fault, "Correct one of the two."), row)]
        if len(self.given) > (most := self._could_be_left):
            fault = f"{len(self.given)} are given, but her cycles can have left at most {most:.0f}"
            remedy = "Correct their number, or give the retrieval that made the others."
            return [_problem(Notice.of_field(Code.CONTRADICTION, (STORED,), fault, remedy), self.given[-1].retrieval)]
        return []

    @property
    def cautions(self) -> Iterator[str]:
        if left_out := [each.label for each in self.given if each.embryo.test in _UNUSED]:
            yield f"Not counted, because of the test's result: {', '.join(left_out)}."
        made = np.nansum(self.rows["embryos_frozen"][~self._frozen]) - self._used
        if not self.given and self.stage is not Stage.EMBRYOS and made > 0:
            yield f"Her cycles froze {made:.0f} more than they used. Embryos count only if they are given as stored."

    @cached_property
    def years_since(self) -> float:
        """From a latest row that is over to today. She is as old as a planned row says."""
        began = self.rows["cycle_date"][-1]
        if not self.finished or np.isnat(began):
            return 0.0
        return max(float((np.datetime64(self.today) - began) / np.timedelta64(1, "D")) / 365.25, 0.0)

    @cached_property
    def months_since_retrieval(self) -> float:
        """NaN where she has planned the next one herself."""
        if not (self.finished or self.embryos_known or self.stage in (Stage.EGGS_COLLECTED, Stage.EGGS_FROZEN)):
            return np.nan
        ages = self.rows["age"][~self._frozen]
        return 12 * max(self.latest("age") + self.years_since - (ages[-1] if len(ages) else np.nan), 0)

    @cached_property
    def next_rows(self) -> Cycles:
        """At the age of her latest row: a transfer of each `stored` embryo, and then her next retrieval."""
        rows, last = self.rows, len(self.rows) - 1
        past = range(last + (self.finished or self.embryos_known))
        sources = rows[RETRIEVAL].astype(int).tolist()
        variants: list[Variant] = [(at, {"cycle_id": str(at), "source_cycle_id": str(sources[at])}) for at in past]
        variants += [(last, self._thaw(each)) for each in self.stored]
        variants.append((last, self._retrieval))
        # The new rows share a day, so none is another's history.
        days = np.minimum(np.arange(len(variants)), len(past)).astype("M8[D]").astype("M8[us]")
        her = pa.array(["her"] * len(variants), TEXT)
        unknown = dict.fromkeys(LAST_GROWTH, np.full(len(variants), np.nan))
        linked = link_patients(varied(rows, variants).assign(patient_id=her, cycle_date=days, **unknown))
        return linked.take(slice(len(past), None))

    @cached_property
    def latest_row(self) -> Cycles:
        return varied(self.rows, [(len(self.rows) - 1, dict(zip(HISTORY, self._history.tolist(), strict=True)))])

    def asked(self, rows: Cycles) -> Patients:
        """Rows about her, with the doubts of her latest row."""
        everywhere, latest = np.ones(len(rows), bool), self.positions[-1]
        doubts = [Doubt(each.notice, everywhere, each.affects) for each in self.patients.doubts if each.rows[latest]]
        return Patients(rows, (), doubts, self.patients.given, ())

    @cached_property
    def _frozen(self) -> Mask:
        return self.rows.equals("cycle_type", "frozen")

    @cached_property
    def _history(self) -> Floats:
        """Before her latest row. With no sign of an earlier cycle she has had none, as `predict` takes it."""
        counts = np.array([self.latest(name) for name in (*HISTORY, *LAST_YIELD)])
        return (counts if (counts > 0).any() else np.nan_to_num(counts))[: len(HISTORY)]

    @cached_property
    def _after(self) -> dict[str, float | str | None]:
        """Her next cycle, whichever it is. A transfer whose outcome is not yet known is taken to have failed."""
        over, born = self.finished or self.embryos_known, self.latest("live_births") > 0
        tried = over and (self.latest("embryos_transferred") > 0 or born)
        counts = self._history + np.array([over, over and not self._frozen[-1], tried and not born, born])
        values: dict[str, float | str | None] = dict(zip(HISTORY, counts.tolist(), strict=True))
        values |= {"previous_pregnancies": self.latest("previous_pregnancies") + born}
        values |= {"previous_births": float(np.fmax(self.latest("previous_births") + born, born or np.nan))}
        of_the_cycle = (
            name for name, each in self.columns.items() if not each.moment.known_by(Moment.BEFORE_TREATMENT)
        )
        blanks = (*of_the_cycle, "cycle_id", "source_cycle_id", *(LAST_YIELD if over and self._own_retrieval else ()))
        return values | {name: None for name in blanks if self.columns[name].kind is not Kind.DATE}

    @property
    def _own_retrieval(self) -> bool:
        """Whether her latest row is a retrieval whose yield takes the place of the one before."""
        return not (self._frozen[-1] or self.latest("donor_eggs") == 1 or self.latest("frozen_eggs") == 1)

    @property
    def _retrieval(self) -> Values:
        values = self._after | {"cycle_type": "fresh", "frozen_eggs": None, "eggs_thawed": None}
        if self.latest("donor_eggs") != 1 and not (self._own_retrieval and not self.finished):
            values["oocyte_age"] = None
        if self._frozen[-1] and np.isnan(self._history[1]):
            values["previous_retrievals"] = 1
        return values

    def _thaw(self, stored: Stored) -> Values:
        values, (day, grade, test, _) = dict(self._after), stored.embryo
        if self._frozen[-1] and not self.finished:
            # She has planned this very transfer, so all that her row says of it holds.
            values = {name: values[name] for name in (*HISTORY, *GRADES, "embryos_thawed", "embryos_survived")}
            values["source_cycle_id"] = str(int(self.latest(RETRIEVAL)))
            if day is None and _fits(grade, self.latest("embryo_day")):
                day = int(self.latest("embryo_day"))
        elif self._has_retrieval:
            values |= dict.fromkeys((*_OF_THE_EGGS, *_OF_HER_CHOICE))
        elif self._frozen[-1]:
            values = {
                name: value for name, value in values.items() if self.columns[name].moment is not Moment.LABORATORY
            }
        if not (self.finished or self.embryos_known):
            values["endometrium_mm"] = self.latest("endometrium_mm")
        if stored.retrieval is not None:
            laboratory = (name for name, each in self.columns.items() if each.moment is Moment.LABORATORY)
            values |= dict.fromkeys((*_OF_THE_EGGS, *_OF_HER_CHOICE, *laboratory))
            values["source_cycle_id"] = str(self.positions.tolist().index(stored.retrieval))
        if test:
            values |= {"pgt": 1, "euploid_transferred": float(test == "euploid")}
        return values | {"cycle_type": "frozen", "embryos_transferred": 1, GRADES[0]: grade, "embryo_day": day}

    @cached_property
    def _retrievals(self) -> Mask:
        """Those that have taken place."""
        return ~self._frozen & (np.arange(len(self.rows)) < len(self.rows) - 1 + (self.finished or self.embryos_known))

    @property
    def _has_retrieval(self) -> bool:
        return bool((self._retrievals & (self.rows["embryos_frozen"] != 0) & ~only_froze_eggs(self.rows)).any())

    @property
    def _used(self) -> float:
        done = self._frozen & (np.arange(len(self.rows)) < len(self.rows) - 1 + self.finished)
        return float(np.nansum(np.fmax(self.rows["embryos_thawed"], self.rows["embryos_transferred"])[done]))

    @property
    def _could_be_left(self) -> float:
        """Infinite unless her rows show every retrieval that she has had."""
        rows, shown = self.rows, self._retrievals
        eggs = np.fmin(rows["fertilized"], np.where(rows["oocytes"] > 0, rows["oocytes"], np.nan))
        most = np.fmin(rows["embryos_frozen"], eggs - np.where(shown, np.nan_to_num(rows["embryos_transferred"]), 0))
        if not shown.any():
            most = np.fmin(np.fmin(eggs[-1], self.latest("previous_embryos")), self.latest("previous_oocytes"))
            return float(np.nan_to_num(most, nan=np.inf)) if not self._history[1] > 1 else np.inf
        if self._history[1] + shown[-1] > shown.sum():
            return np.inf
        return max(float(np.nan_to_num(most[shown], nan=np.inf).sum()) - self._used, 0.0)

    def _grade(self, at: int) -> str | None:
        grade: str | None = self.rows[GRADES[at]].tolist()[-1]
        return grade

    def _of_latest(self, number: int) -> list[Stored]:
        return [Stored(Embryo(None, self._grade(at), None, Fate.STORED)) for at in range(number)]


def _fits(grade: str | None, day: float) -> bool:
    """Whether an embryo of this grade can be of this day."""
    stage = grades.parts(grade).stage if grade else ""
    return day > 3 if stage.isdecimal() else day < grades.BLASTOCYST_DAY if stage == grades.CLEAVAGE else day > 0


def _must_be_settled(notice: Notice) -> bool:
    """One that names no column only follows from a fault in another row."""
    return bool(notice.columns) and (notice.severity is not Severity.CAUTION or notice.code == Code.DOUBTFUL_UNIT)


def _problem(notice: Notice, row: int | None) -> Problem:
    field = next(iter(notice.columns), "row")
    return Problem(
        row=row, field=field, problem=notice.fault or notice.text, code=notice.code, next_step=notice.next_step
    )
