"""A birth from a given number of a patient's own frozen eggs. See docs/methods/families.md."""

from ivfml.data.notices import Code
from ivfml.data.outcome import BIRTH
from ivfml.data.schema import Moment
from ivfml.errors import FitError
from ivfml.families.control import age_control
from ivfml.families.family import Candidate, Family, Observed, Training
from ivfml.families.journey import Question, journey
from ivfml.families.regression import fit_linear
from ivfml.families.scopes import CARRIER, DONOR_EGGS, FROZEN, NO_EGG_AGE, RETRIEVAL_MONTHS, births_after_retrieval
from ivfml.models.predictors.encoding import variable
from ivfml.models.predictors.linear import Linear
from ivfml.models.scope import Exclusion, blank, where

_EGGS = "eggs_thawed"
_SCOPE = (
    FROZEN,
    DONOR_EGGS,
    CARRIER,
    Exclusion(f"No eggs thawed: {_EGGS} is needed", blank(_EGGS), (_EGGS,), Code.NEEDED),
    Exclusion("No eggs thawed", where(_EGGS, "==", 0), (_EGGS,)),
    NO_EGG_AGE,
)
_RIDGE, _ROWS_FOR_A_BEND = 2.0, 200


def _fit(training: Training) -> Linear:
    rows = training.rows
    age, eggs = variable(rows, "oocyte_age", bends=len(rows) >= _ROWS_FOR_A_BEND), variable(rows, _EGGS, log=True)
    if age is None or eggs is None:
        raise FitError("The age of the eggs and their number must both vary.")
    return fit_linear(training, (age, eggs), _RIDGE)


FAMILY = Family(
    name="egg_freezing",
    question="A birth from so many eggs, frozen at a given age?",
    intended_use=(
        "Counselling a patient who thinks of freezing her eggs, or of thawing them. It counts the transfers within 12 "
        "months of the thaw, and a thaw that gives no embryo counts as a failure."
    ),
    moment=Moment.BEFORE_TREATMENT,
    outcome=BIRTH,
    maturity_months=RETRIEVAL_MONTHS,
    requires=(_EGGS,),
    inputs=("oocyte_age", _EGGS),
    scope=lambda options: _SCOPE,
    observe=lambda export: Observed(births_after_retrieval(export), export.cycles["cycle_date"]),
    control=age_control("oocyte_age", "Bands of egg age"),
    candidates=(
        journey(Question.RETRIEVAL, needs=("embryos",)),
        Candidate("regression", "Age at freezing and number of eggs", _fit),
    ),
    subgroups=lambda rows: {"Frozen at 38 or over": rows["oocyte_age"] >= 38, "Under 8 eggs": rows[_EGGS] < 8},
    limits=(
        "It is learnt from patients who came back for their eggs, who may be less fertile than those who never did.",
        "Patients with more eggs differ in other ways, so it does not show exactly what a further retrieval would add.",
    ),
)
