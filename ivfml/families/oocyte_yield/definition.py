"""The number of eggs from a retrieval, before treatment. See docs/methods/families.md."""

from ivfml.data.outcome import Event, Outcome
from ivfml.data.schema import Moment
from ivfml.families import yields
from ivfml.families.family import Family
from ivfml.families.journey import Question, journey
from ivfml.families.scopes import OWN_RETRIEVAL

_MOST = 70
_LAST = ("previous_oocytes",)
_EVENTS = (
    Event(name="poor_response", label="three eggs or fewer", levels=tuple(range(4))),
    Event(name="high_response", label="more than 15 eggs", levels=tuple(range(16, _MOST + 1))),
)

FAMILY = Family(
    name="oocyte_yield",
    question="How many eggs from the next retrieval?",
    intended_use=(
        "Counselling a patient before a retrieval of her own eggs, with the clinic's usual stimulation. A cancelled "
        "cycle counts as no eggs where the export records it so."
    ),
    moment=Moment.BEFORE_TREATMENT,
    outcome=Outcome.counting("oocytes", "eggs", _MOST, _EVENTS),
    maturity_months=yields.YIELD_MONTHS,
    requires=("oocytes",),
    inputs=None,
    scope=lambda options: OWN_RETRIEVAL,
    observe=lambda export: yields.observed_yield(export, export.cycles["oocytes"], _MOST, ["oocytes"]),
    control=yields.YIELD_CONTROL,
    candidates=(journey(Question.EGGS), *yields.yield_candidates(_LAST)),
    subgroups=yields.subgroups,
    counts_egg_freezing=True,
    limits=(
        "Doctors fit the dose to the patient, and the figures include that. They cannot choose a dose, and the chance "
        "of more than 15 eggs is not the risk of ovarian hyperstimulation.",
    ),
)
