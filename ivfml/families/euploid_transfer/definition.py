"""A birth from the transfer of one euploid embryo. See docs/methods/families.md."""

from ivfml.data.outcome import BIRTH
from ivfml.data.schema import GRADES, Moment
from ivfml.families.control import age_control
from ivfml.families.family import Family
from ivfml.families.journey import Question, journey
from ivfml.families.regression import PENALISED
from ivfml.families.scopes import CARRIER, NO_EGG_AGE, TRANSFER_MONTHS, babies_after_transfer
from ivfml.models.scope import Exclusion, where

_SCOPE = (
    Exclusion("Not a transfer of one embryo", ~where("embryos_transferred", "==", 1), ("embryos_transferred",)),
    Exclusion(
        "The embryo is not known to be euploid", ~where("euploid_transferred", "==", 1), ("euploid_transferred",)
    ),
    CARRIER,
    NO_EGG_AGE,
)
_OF_THE_PATIENT = (
    "oocyte_age",
    "bmi",
    "diagnosis",
    "infertility_years",
    "previous_births",
    "previous_failed_transfers",
)

FAMILY = Family(
    name="euploid_transfer",
    question="A birth from one euploid embryo?",
    intended_use="Counselling a patient on the transfer of one embryo that genetic testing found euploid.",
    moment=Moment.TRANSFER,
    outcome=BIRTH,
    maturity_months=TRANSFER_MONTHS,
    requires=("euploid_transferred",),
    inputs=(*_OF_THE_PATIENT, "endometrium_mm", "embryo_day", GRADES[0]),
    scope=lambda options: _SCOPE,
    observe=lambda export: babies_after_transfer(export, most=1),
    control=age_control("oocyte_age", "Bands of egg age"),
    candidates=(journey(Question.TRANSFER), PENALISED),
    limits=(
        "It is a chance for each transfer. Many retrievals give no euploid embryo, and they are not counted here.",
    ),
)
