"""Singleton, twins or more, by egg age, stage and number of embryos. See docs/methods/transfer.md."""

from collections.abc import Sequence
from functools import partial

from ivfml.data.notices import Code
from ivfml.data.outcome import BABIES
from ivfml.data.schema import Moment
from ivfml.exhibits import Exhibit
from ivfml.families.control import age_control
from ivfml.families.family import Candidate, Family, Fitted
from ivfml.families.journey import Question, journey
from ivfml.families.scopes import (
    CARRIER,
    DONOR_EGGS,
    FROZEN_EGGS,
    NO_EGG_AGE,
    NO_TRANSFER,
    TRANSFER_MONTHS,
    babies_after_transfer,
)
from ivfml.families.transfer.fit import fit_paper, fit_smooth
from ivfml.families.transfer.options import TransferOptions
from ivfml.models.model import Model
from ivfml.models.scope import Exclusion, among, blank, where

_SCOPE = (
    NO_TRANSFER,
    CARRIER,
    Exclusion("Genetically tested embryos", where("pgt", "==", 1), reads=("pgt",)),
    FROZEN_EGGS,
    Exclusion("Stage not known: embryo_day is needed", blank("embryo_day"), ("embryo_day",), Code.NEEDED),
    Exclusion("Embryos not of day 3, 5 or 6", ~among("embryo_day", 3, 5, 6), ("embryo_day",)),
    NO_EGG_AGE,
)


def _exhibits(fitted: Fitted) -> Sequence[Exhibit]:
    from ivfml.families.transfer.exhibits import exhibits

    return exhibits(fitted)


def _tables(model: Model, exhibits: Sequence[Exhibit]) -> Sequence[Exhibit]:
    from ivfml.families.transfer.printable import printable_tables

    return printable_tables(model, exhibits)


FAMILY = Family(
    name="transfer",
    question="Singleton, twins or more, by age, stage and number of embryos?",
    intended_use="Planning how many untested cleavage-stage embryos or blastocysts of average quality to transfer.",
    moment=Moment.TRANSFER,
    outcome=BABIES,
    maturity_months=TRANSFER_MONTHS,
    requires=("embryo_day",),
    inputs=("cycle_type", "oocyte_age", "embryo_day", "embryos_transferred"),
    scope=lambda options: _SCOPE if options.of(TransferOptions).include_donor_eggs else (DONOR_EGGS, *_SCOPE),
    observe=lambda export: babies_after_transfer(export, most=3),
    control=age_control("oocyte_age", "Bands of egg age"),
    candidates=(
        journey(Question.TRANSFER),
        Candidate("paper", "Least-squares rates in moving age groups, with UNI", fit_paper, from_paper=True),
        Candidate("smooth", "Rates smooth in age, with UNI", partial(fit_smooth, with_plan=False)),
        Candidate("smooth_with_plan", "Smooth rates, with the number chosen as a marker of prognosis", fit_smooth),
    ),
    exhibits=_exhibits,
    tables=_tables,
    limits=(
        "Its table is for embryos of average quality, and knows nothing of the patient beyond the age of her eggs.",
        "The number of embryos was chosen by clinicians, so a comparison of numbers is not a trial result.",
    ),
)
