"""The terms of the journey's regressions. Each is one stretch of one fact, so that curves are lines that bend."""

from collections.abc import Iterator
from itertools import pairwise
from math import log, log1p
from typing import Literal

from ivfml.data.schema import COLUMNS, DIAGNOSES, Column, Moment
from ivfml.frozen import Frozen
from ivfml.journey.facts import FACTS, MOST_EMBRYOS, YOUNG

Direction = Literal[-1, 0, 1]


class Term(Frozen):
    """`clip(fact, low, high) - centre`. Its value is 0 for a typical patient, at every clinic."""

    name: str
    label: str
    fact: str
    low: float
    high: float
    centre: float
    spread: float
    """Its usual SD, for a clinic that has too few values to tell."""
    direction: Direction = 0
    """The sign that its effect may not go against."""
    own: Column | None = None
    """A clinic's extra column. `fact` is then the code that it tests for, or empty for a number."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.own.name,) if self.own else FACTS[self.fact].columns

    def known_by(self, moment: Moment) -> bool:
        return self.own.moment.known_by(moment) if self.own else FACTS[self.fact].known_by(moment)


def _term(name: str, label: str, fact: str, ends: tuple[float, float], centre: float, way: Direction = 0) -> Term:
    low, high = ends
    spread = (high - low) / 4
    return Term(name=name, label=label, fact=fact, low=low, high=high, centre=centre, spread=spread, direction=way)


def _flag(fact: str, label: str, direction: Direction = 0, usual: float = 0) -> Term:
    return _term(fact, label, fact, (0, 1), usual, direction)


def _years(fact: str, label: str, *ends: int) -> Iterator[Term]:
    """A slope for each stretch of age. From 32 on, none may rise."""
    for low, high in pairwise(ends):
        name, stretch = f"{fact}_{low}", f"{label}, each year from {low} to {high}"
        yield _term(name, stretch, fact, (low, high), max(low, YOUNG), -1 if low >= YOUNG else 0)


def _logs(fact: str, label: str, usual: float, direction: Direction, *ends: float) -> Iterator[Term]:
    for at, (low, high) in enumerate(pairwise(ends), 1):
        name, stretch = f"{fact}_{at}", f"{label}, log, from {low:g} to {high:g}"
        yield _term(name, stretch, fact, (log(low), log(high)), log(min(max(usual, low), high)), direction)


def _expansion(to: int) -> Term:
    """A hatched blastocyst need be no better than a hatching one."""
    label = f"Expansion {to} against {to - 1}"
    return _term(f"expansion_{to}", label, "expansion", (to - 1, to), to - (to > 4), 0 if to == 6 else 1)


_AGES = (22, 32, 35, 38, 41, 48)

TERMS: dict[str, Term] = {
    term.name: term
    for term in (
        *_years("egg_age", "Egg age", *_AGES),
        *_years("untested_age", "Egg age of an untested embryo", *_AGES),
        *_years("tested_age", "Egg age, with testing", 32, 36, 48),
        *_years("euploid_age", "Egg age of a euploid embryo", 32, 48),
        *_years("screened_age", "Egg age of a tested embryo with no recorded result", 32, 36, 48),
        *_years("age", "Her age", 38, 55),
        *_years("partner_age", "Partner's age", 40, 60),
        _term("egg_age", "Egg age of an untested embryo, each year", "untested_age", (28, 44), 35),
        _term("bmi_high", "BMI, each unit from 25 to 45", "bmi", (25, 45), 25),
        _term("bmi_low", "BMI, each unit from 16 to 25", "bmi", (16, 25), 24),
        _term("infertility_years", "Years of infertility", "infertility_years", (0, 12), 3),
        _flag("any_birth", "An earlier birth", usual=0.2),
        _flag("any_pregnancy", "An earlier pregnancy", usual=0.5),
        *_logs("amh", "AMH", 2, 1, 0.03, 1, 3, 20),
        *_logs("afc", "Antral follicles", 13, 1, 1, 8, 18, 60),
        *_logs("fsh", "FSH", 7, -1, 3, 9, 30),
        _term("amh", "AMH, log", "amh", (log(0.2), log(12)), log(2), 1),
        _term("afc", "Antral follicles, log", "afc", (log(3), log(45)), log(13), 1),
        *(
            _flag(code, f"{COLUMNS['diagnosis'].label}: {code.replace('_', ' ')}", -1 if "reserve" in code else 0)
            for code in DIAGNOSES
        ),
        _flag("donor", "Donor eggs"),
        _flag("donor_sperm", "Donor sperm"),
        _flag("frozen_eggs", "Frozen eggs"),
        _flag("tested", "Genetic testing"),
        _flag("euploid", "A euploid embryo"),
        _flag("screened", "A tested embryo with no recorded result"),
        _flag("returning", "An earlier retrieval"),
        _term("last_eggs", "Eggs last time, log(1 + n)", "last_eggs", (0, log1p(40)), log1p(9), 1),
        _term("last_embryos", "Embryos last time, log(1 + n)", "last_embryos", (0, log1p(15)), log1p(2), 1),
        _term("earlier_embryos", "Embryos last time, log(1 + n)", "earlier_embryos", (0, log1p(15)), log1p(2), 1),
        _term("last_usable_share", "Share of embryos usable last time", "last_usable_share", (-0.35, 0.4), 0, 1),
        _term("last_eight_cell_share", "Share with eight cells last time", "last_eight_cell_share", (-0.35, 0.4), 0, 1),
        _term("last_grade", "The best grade last time", "last_grade", (-1, 1), 0.3, 1),
        _term("failures", "Failed transfers, log(1 + n)", "failures", (0, log1p(10)), 0, -1),
        _term("attempts", "Failed transfers, log(1 + n)", "failures", (0, log1p(10)), 0),
        _flag("successes", "A birth from an earlier transfer", 1),
        _term("earlier_cycles", "Earlier cycles, log(1 + n)", "earlier_cycles", (0, log1p(10)), 0),
        _term("dose", "Gonadotropin, each 1,000 IU", "dose", (0.5, 6), 2.4),
        _flag("icsi", "ICSI", usual=0.5),
        *_logs("eggs", "Eggs", 9, 0, 1, 4, 8, 14, 70),
        _term("fertilized", "Fertilized eggs, log(1 + n)", "fertilized", (log1p(1), log1p(14)), log1p(6)),
        _term("fertilized_share", "Share of eggs fertilized", "fertilized_share", (-0.3, 0.3), 0),
        _term("eight_cell_share", "Share of embryos with eight cells", "eight_cell_share", (-0.35, 0.4), 0, 1),
        _term("usable_share", "Share of embryos that were usable", "usable_share", (-0.35, 0.4), 0, 1),
        _flag("any_blastocyst", "The retrieval gave a blastocyst", 1, 0.5),
        *_logs("cohort", "Embryos", 3, 1, 1, 3, MOST_EMBRYOS),
        _term("left", "Embryos left, from 1 to 3", "left", (1, 3), 3, 1),
        _flag("spare", "A fresh transfer with an embryo to spare", 1),
        _flag("thawed", "A thawed embryo"),
        _term("turn", "Earlier transfers from this retrieval, log(1 + n)", "turn", (0, log1p(6)), 0, -1),
        _term("any_turn", "After a first transfer", "turn", (0, log1p(1)), 0),
        _term("later_turn", "Transfers so far, log(1 + n), from 1 to 3", "turn", (log1p(1), log1p(3)), log1p(1)),
        _term("last_turns", "Transfers so far, log(1 + n), from 3 to 6", "turn", (log1p(3), log1p(6)), log1p(3)),
        _flag("fresh_blastocyst", "The fresh transfer was of a blastocyst", 1, 0.5),
        _term("fresh_grade", "The best grade in the fresh transfer", "fresh_grade", (-1, 1), 0.3, 1),
        _term("thin_endometrium", "Endometrium, each mm from 4 to 8", "endometrium", (4, 8), 8, 1),
        _term("endometrium", "Endometrium, each mm from 8 to 11", "endometrium", (8, 11), 9.5, 1),
        _flag("blastocyst", "A blastocyst", 1, 0.5),
        _term("day_3", "Day 3 against day 2", "day", (2, 3), 3),
        _term("day_4", "Day 4 or later against day 3", "day", (3, 4), 3.5),
        _term("day_6", "Each day after day 5", "day", (5, 7), 5),
        _term("inner", "Inner cell mass, each letter", "inner", (-1, 1), 0.3, 1),
        _term("outer", "Trophectoderm, each letter", "outer", (-1, 1), 0.3, 1),
        *map(_expansion, range(2, 7)),
        _flag("morula", "A morula", -1),
        _flag("few_cells", "Six cells or fewer", -1),
    )
}
