"""The journey's facts as expressions. One that is not listed here goes by its own name, with its columns."""

from collections.abc import Callable
from operator import itemgetter

import numpy as np

from ivfml.arrays import Floats
from ivfml.data.schema import COLUMNS, DIAGNOSES
from ivfml.exhibits import Cell
from ivfml.journey.facts import FACTS, YOUNG, Facts
from ivfml.journey.terms import Term
from ivfml.models.predictors.levelled import OLDER
from ivfml.reports.equations.notation import cell, clipped, is_code, minus, value_of

_EXPRESSIONS = {
    "egg_age": "oocyte_age",
    "untested_age": f"ifelse(euploid + screened, {YOUNG:g}, oocyte_age)",
    **{f"{name}_age": f"ifelse({name}, oocyte_age, {YOUNG:g})" for name in ("tested", "euploid", "screened")},
    "older": f"(oocyte_age >= {OLDER:g})",
    "any_birth": "(previous_births > 0)",
    "any_pregnancy": "(previous_pregnancies > 0)",
    "successes": "(previous_successful_transfers > 0)",
    "any_blastocyst": "(blastocysts > 0)",
    **{name: f"log({name})" for name in ("amh", "afc", "fsh")},
    **{code: is_code("diagnosis", code) for code in DIAGNOSES},
    "donor": "donor_eggs",
    "last_eggs": "log(1 + previous_oocytes)",
    "last_embryos": "log(1 + previous_embryos)",
    "failures": "log(1 + failed)",
    "earlier_cycles": "log(1 + previous_cycles)",
    "dose": "gonadotropin_iu / 1000",
    "eggs": "log(n)",
    "fertilized": "log(1 + fertilized)",
    "fertilized_share": "(fertilized - 0.6 * oocytes) / (oocytes + 15)",
    "eight_cell_share": "(eight_cell_embryos - 0.45 * fertilized) / (fertilized + 6)",
    "usable_share": "(made - 0.5 * fertilized) / (fertilized + 6)",
    "cohort": "log(embryos)",
    "turn": "log(1 + turn)",
    "endometrium": "endometrium_mm",
    "day": "embryo_day",
}
_LAST = "At the retrieval before this one"
_MEANINGS = {
    "tested": "Her embryos are genetically tested",
    "euploid": "The embryo is tested, at a clinic that records results, and is not recorded as other than euploid",
    "screened": "The embryo is tested, at a clinic that records no results",
    "returning": "She has had a retrieval here before",
    "thawed": "The embryo is thawed",
    "turn": "Earlier transfers from this retrieval",
    "failed": "Her failed transfers here so far, with those from this retrieval",
    "embryos": "The retrieval's embryos that can be transferred. With testing, the euploid ones",
    "made": "The retrieval's usable embryos, with those that testing ruled out",
    "left": "Embryos left before this transfer",
    "spare": "The transfer is fresh, and an embryo remains after it",
    "blastocyst": "The embryo is of day 5 or later",
    "inner": "The inner cell mass, or a grade's one mark: 1 for A or good, 0 for B or fair, and otherwise -1",
    "outer": "The trophectoderm, or a grade's one mark, in the same way",
    "expansion": "A blastocyst's expansion, from 1 to 6. It is 4 for any other grade",
    "morula": "The embryo is a morula",
    "few_cells": "The embryo has six cells or fewer",
    "fresh_blastocyst": "For a thawed embryo: the retrieval's fresh transfer was on day 5 or later",
    "fresh_grade": "For a thawed embryo: the best (inner + outer) / 2 in the retrieval's fresh transfer",
    "earlier_embryos": f"{_LAST}: log(1 + usable embryos)",
    "last_usable_share": f"{_LAST}: (usable embryos - 0.5 * fertilized) / (fertilized + 6)",
    "last_eight_cell_share": f"{_LAST}: (eight_cell_embryos - 0.45 * fertilized) / (fertilized + 6)",
    "last_grade": f"{_LAST}: the best (inner + outer) / 2 in its fresh transfer",
}
_READ: dict[str, Callable[[Facts], Floats]] = {
    "turn": lambda facts: np.expm1(facts["turn"]),
    "failed": lambda facts: np.expm1(facts["failures"]),
    "embryos": lambda facts: np.exp(facts["cohort"]),
    "donor_eggs": itemgetter("donor"),
    **{name: itemgetter(name) for name in ("donor_sperm", "frozen_eggs")},
}


def of_fact(fact: str) -> str:
    return _EXPRESSIONS.get(fact, fact)


def expression(term: Term) -> str:
    fact = of_fact(term.fact)
    if term.own:
        fact = is_code(term.own.name, term.fact) if term.fact else term.own.name
    is_flag = (term.low, term.high) == (0, 1) and not term.own and "log" not in fact
    return minus(fact if is_flag else clipped(fact, term.low, term.high), term.centre)


def meaning(name: str, own: dict[str, str]) -> str:
    """`own` has the labels of the clinic's extra columns."""
    if column := COLUMNS.get(name):
        return f"{column.label}, in {column.unit}" if column.unit else column.label
    return own.get(name) or _MEANINGS.get(name) or f"Worked out from {', '.join(FACTS[name].columns)}"


def value(name: str, facts: Facts, own: dict[str, str]) -> Cell:
    if name in _READ and name not in own:
        return cell(_READ[name](facts)[0])
    if name in COLUMNS and not COLUMNS[name].moment.known_by(facts.moment):
        return None
    return value_of(facts.rows, name) if name in COLUMNS or name in own else cell(facts[name][0])
