"""What the journey knows of a patient at some moment, as numbers. Stored models name facts, so none ever changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ivfml.arrays import Floats, Integers, Mask
from ivfml.data import grades
from ivfml.data.cycles import Cycles
from ivfml.data.linkage import EARLIER_EMBRYOS, FRESH_DAY, FRESH_GRADE, LAST_GROWTH, TURN, USABLE, usable_embryos_of
from ivfml.data.schema import COLUMNS, DIAGNOSES, GRADES, Column, Moment
from ivfml.models.predictors.levelled import OLDER

MOST_EMBRYOS = 10
"""A larger cohort of embryos counts as this many."""
YOUNG = 32.0
WHEN = "_date"
"""The column that dates a cohort's rows."""

_LINKED = dict.fromkeys((FRESH_DAY, FRESH_GRADE, USABLE), Moment.LABORATORY)
_MOMENTS = {name: column.moment for name, column in COLUMNS.items()} | _LINKED


@dataclass(frozen=True)
class Facts:
    """NaN is "not told". A column that is known only after `moment` reads as blank."""

    rows: Cycles
    moment: Moment
    records_results: bool
    """The clinic records the results of genetic testing, so a tested embryo is taken to be euploid."""
    embryo: str = GRADES[0]
    """The column of the embryo in question."""
    given: Mapping[str, Floats] = field(default_factory=dict)
    _asked: list[str] = field(default_factory=list, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Floats:
        """Worked out once for these rows at this moment, unless it rests on a fact that is given."""
        if name in self.given:
            self._asked.append(name)
            return self.given[name]
        if (known := self._known.get(name)) and self.given.keys().isdisjoint(known[1]):
            self._asked.extend(known[1])
            return known[0]
        start = len(self._asked)
        values = FACTS[name].compute(self)
        self._asked.append(name)
        if self.given.keys().isdisjoint(rests_on := self._asked[start:]):
            self._known[name] = values, rests_on
        return values

    def number(self, column: str) -> Floats:
        return self.rows[column] if self._is_known(column) else self._blank

    def coded(self, column: str, value_of: Callable[[str], float]) -> Floats:
        return self.rows.coded(column, value_of) if self._is_known(column) else self._blank

    def own(self, column: Column, code: str) -> Floats:
        """A clinic's extra column, or whether it holds this code."""
        if not column.moment.known_by(self.moment):
            return self._blank
        return self.rows.coded(column.name, code.__eq__) if code else self.rows[column.name]

    def at(self, moment: Moment, **given: Floats | float) -> Self:
        """The same patients at another moment, with some facts set."""
        arrays = {name: np.full(len(self), value) for name, value in given.items()}
        return replace(self, moment=moment, given={**self.given, **arrays})

    def take(self, rows: Mask | Integers, embryo: str = GRADES[0]) -> Self:
        given = {name: values[rows] for name, values in self.given.items()}
        return replace(self, rows=self.rows.take(rows), embryo=embryo, given=given)

    @property
    def months(self) -> Integers:
        """Since 1970. A cohort's row is dated by when the wait for its outcome began."""
        dates = self.rows["cycle_date"]
        if WHEN in self.rows:
            dates = np.where(self.rows.blank(WHEN), dates, self.rows[WHEN])
        return np.asarray(dates.astype("M8[M]"), dtype=np.int64)

    def _is_known(self, column: str) -> bool:
        return column not in _LATER[self.moment]

    @cached_property
    def _known(self) -> dict[str, tuple[Floats, list[str]]]:
        """Each fact, and the facts that were asked for on the way to it."""
        return self.rows.remembered(("facts", self.moment, self.records_results, self.embryo), dict)

    @cached_property
    def _blank(self) -> Floats:
        return np.broadcast_to(np.nan, len(self))


_LATER = {now: frozenset(name for name, then in _MOMENTS.items() if not then.known_by(now)) for now in Moment}


@dataclass(frozen=True)
class Fact:
    columns: tuple[str, ...]
    """What an export must record for the fact to be known."""
    compute: Callable[[Facts], Floats]
    asked: bool = True
    """False for what only her history can show. Its blank does not widen a range."""

    def known_by(self, moment: Moment) -> bool:
        return _LATER[moment].isdisjoint(self.columns)


def flag(holds: Mask) -> Floats:
    return holds.astype(float)


def _of(column: str, transform: Callable[[Floats], Floats] = np.asarray, *, asked: bool = True) -> Fact:
    return Fact((column,), lambda facts: transform(facts.number(column)), asked)


def _at_least(least: float) -> Callable[[Floats], Floats]:
    return lambda values: np.where(np.isnan(values), np.nan, values >= least)


def _yes(column: str) -> Fact:
    """A treatment that is not named was not given."""
    return _of(column, lambda values: flag(values == 1))


def _marker(column: str, least: float) -> Fact:
    """A recipient's ovarian reserve says nothing of her donor's."""
    return Fact((column,), lambda f: np.where(f["donor"], np.nan, np.log(np.maximum(f.number(column), least))))


def _egg_age_if(condition: Callable[[Facts], Floats], *columns: str) -> Fact:
    return Fact(("oocyte_age", *columns), lambda f: np.where(condition(f), f["egg_age"], YOUNG))


def _from_usual(part: Floats, whole: Floats, usual: float, prior: float) -> Floats:
    """How far a share lies from the usual one, as if `prior` more had gone as usual: a share of few says little."""
    return (part - usual * whole) / (whole + prior)


def _share(part: Callable[[Facts], Floats], whole: str, usual: float, prior: float, *columns: str) -> Fact:
    return Fact((whole, *columns), lambda f: _from_usual(part(f), f.number(whole), usual, prior))


def _of_last(compute: Callable[[Facts], Floats]) -> Fact:
    return Fact(("previous_embryos",), compute, asked=False)


def _earlier_embryos(f: Facts) -> Floats:
    return _of_retrieval(f, f.number("previous_embryos"), EARLIER_EMBRYOS)


def _grade(value_of: Callable[[grades.Grade], float]) -> Fact:
    def of_text(grade: str) -> float:
        return float(value_of(grades.parts(grade)))

    return Fact((GRADES[0],), lambda f: f.coded(f.embryo, of_text))


def _diagnosis(code: str) -> Fact:
    return Fact(("diagnosis",), lambda f: f.coded("diagnosis", code.__eq__))


def _is_blastocyst(grade: str) -> float:
    stage = grades.parts(grade).stage
    return 1.0 if stage.isdecimal() else 0.0 if stage == grades.CLEAVAGE else np.nan


def _blastocyst(f: Facts) -> Floats:
    by_day = _at_least(5)(f.number("embryo_day"))
    return np.where(np.isnan(by_day), f.coded(f.embryo, _is_blastocyst), by_day)


def _euploid(f: Facts) -> Floats:
    """Testing that was planned may not have been done."""
    denied = (f.number("euploid_transferred") == 0) & (f.number("embryos_transferred") > 0)
    found = (f.number("euploid_transferred") == 1) | (f.number("embryos_euploid") > 0)
    not_done = (f.number("embryos_tested") == 0) & ~found
    return np.where(denied | not_done, 0, f["tested"] * f.records_results)


def _of_retrieval(f: Facts, own: Floats, inherited: str) -> Floats:
    """A retrieval's row is read itself, so that a change to it counts."""
    return np.where(f.rows.equals("cycle_type", "frozen"), f.number(inherited), own)


def _usable(f: Facts) -> Floats:
    if f.moment is Moment.BEFORE_TREATMENT:
        return f.number(USABLE)
    return _of_retrieval(f, usable_embryos_of(f.rows), USABLE)


def _made(f: Facts) -> Floats:
    """Usable embryos, with those that testing then ruled out."""
    return np.where(f.number("embryos_tested") > f["usable"], f.number("embryos_tested"), f["usable"])


def _available(f: Facts) -> Floats:
    """The embryos of her retrieval that can be transferred."""
    usable, euploid = f["usable"], f.number("embryos_euploid")
    return np.where((f["euploid"] == 1) & (euploid >= 0), np.fmin(usable, euploid), usable)


def _if_thawed(column: str, transform: Callable[[Floats], Floats], *columns: str) -> Fact:
    return Fact(columns, lambda f: np.where(f["thawed"], transform(f.number(column)), np.nan), asked=False)


def _thawed(f: Facts) -> Floats:
    """An embryo with a result of testing has nearly always been frozen while it waited."""
    waited = f.rows.blank("cycle_type") & (f.number("euploid_transferred") == 1)
    return flag(f.rows.equals("cycle_type", "frozen") | waited)


def _returning(f: Facts) -> Floats:
    return flag((f.number("previous_retrievals") > 0) | ~np.isnan(f["last_eggs"]) | ~np.isnan(f["last_embryos"]))


def cohort_size(embryos: Floats) -> Floats:
    return np.log(np.clip(embryos, 1, MOST_EMBRYOS))


_LAST_FERTILIZED, _LAST_EIGHT_CELL, _LAST_GRADE = LAST_GROWTH
_EIGHT_CELL, _USABLE = (0.45, 6), (0.5, 6)
_COUNTED = ("embryos_frozen", "embryos_transferred")

FACTS: dict[str, Fact] = {
    "egg_age": _of("oocyte_age"),
    "untested_age": _egg_age_if(lambda f: 1 - f["euploid"] - f["screened"]),
    "tested_age": _egg_age_if(lambda f: f["tested"], "pgt"),
    "euploid_age": _egg_age_if(lambda f: f["euploid"], "pgt"),
    "screened_age": _egg_age_if(lambda f: f["screened"], "pgt"),
    "older": _of("oocyte_age", lambda age: flag(age >= OLDER)),
    "age": _of("age"),
    "partner_age": _of("partner_age"),
    "bmi": _of("bmi"),
    "infertility_years": _of("infertility_years"),
    "any_birth": _of("previous_births", _at_least(1)),
    "any_pregnancy": _of("previous_pregnancies", _at_least(1)),
    "amh": _marker("amh", 0.01),
    "afc": _marker("afc", 1),
    "fsh": _marker("fsh", 1),
    **{code: _diagnosis(code) for code in DIAGNOSES},
    "donor": _yes("donor_eggs"),
    "donor_sperm": _yes("donor_sperm"),
    "frozen_eggs": _yes("frozen_eggs"),
    "tested": _yes("pgt"),
    "euploid": Fact(("pgt",), _euploid),
    "screened": Fact(("pgt",), lambda f: f["tested"] * (not f.records_results)),
    "returning": Fact(("previous_retrievals",), _returning),
    "last_eggs": _of("previous_oocytes", np.log1p, asked=False),
    "last_embryos": _of("previous_embryos", np.log1p, asked=False),
    "earlier_embryos": _of_last(lambda f: np.log1p(_earlier_embryos(f))),
    "last_usable_share": _of_last(lambda f: _from_usual(_earlier_embryos(f), f.number(_LAST_FERTILIZED), *_USABLE)),
    "last_eight_cell_share": _of_last(
        lambda f: _from_usual(f.number(_LAST_EIGHT_CELL), f.number(_LAST_FERTILIZED), *_EIGHT_CELL)
    ),
    "last_grade": _of_last(lambda f: f.number(_LAST_GRADE)),
    "failures": _of("previous_failed_transfers", np.log1p),
    "successes": _of("previous_successful_transfers", _at_least(1)),
    "earlier_cycles": _of("previous_cycles", np.log1p),
    "dose": _of("gonadotropin_iu", lambda dose: dose / 1000),
    "icsi": _of("icsi"),
    "eggs": _of("oocytes", lambda eggs: np.log(np.maximum(eggs, 1))),
    "fertilized": _of("fertilized", np.log1p),
    "fertilized_share": _share(lambda f: f.number("fertilized"), "oocytes", 0.6, 15, "fertilized"),
    "eight_cell_share": _share(
        lambda f: f.number("eight_cell_embryos"), "fertilized", *_EIGHT_CELL, "eight_cell_embryos"
    ),
    "usable_share": _share(lambda f: f["made"], "fertilized", *_USABLE, *_COUNTED),
    "any_blastocyst": _of("blastocysts", _at_least(1)),
    "usable": Fact(_COUNTED, _usable),
    "made": Fact(_COUNTED, _made),
    "available": Fact(_COUNTED, _available),
    "cohort": Fact(_COUNTED, lambda f: cohort_size(f["available"])),
    "left": Fact(_COUNTED, lambda f: f["available"] - np.nan_to_num(f.number("embryos_transferred"))),
    "spare": Fact(_COUNTED, lambda f: np.where(f["thawed"], 0, _at_least(1)(f["left"]))),
    "thawed": Fact(("cycle_type",), _thawed),
    "turn": Fact(("previous_failed_transfers",), lambda f: np.log1p(f.number(TURN)), asked=False),
    "fresh_blastocyst": _if_thawed(FRESH_DAY, _at_least(5), "embryo_day"),
    "fresh_grade": _if_thawed(FRESH_GRADE, np.asarray, GRADES[0]),
    "endometrium": _of("endometrium_mm"),
    "day": _of("embryo_day"),
    "blastocyst": Fact(("embryo_day",), _blastocyst),
    "inner": _grade(lambda grade: grade.inner),
    "outer": _grade(lambda grade: grade.outer),
    "expansion": _grade(lambda grade: int(grade.stage) if grade.stage.isdecimal() else 4),
    "morula": _grade(lambda grade: grade.stage == grades.MORULA),
    "few_cells": _grade(lambda grade: grade.cells <= 6),
}
