"""A birth within one, two or three retrievals, before treatment. See docs/methods/families.md."""

from collections.abc import Sequence

from ivfml.data.export import Export
from ivfml.data.notices import Code
from ivfml.data.outcome import BIRTH
from ivfml.data.schema import Moment
from ivfml.families.control import age_control
from ivfml.families.family import Candidate, Family, Observed
from ivfml.families.journey import Question, journey
from ivfml.families.pre_treatment.cumulative import advise
from ivfml.families.pre_treatment.exhibits import exhibits
from ivfml.families.pre_treatment.fit import ATTEMPT, RETRIEVALS, fit_core, fit_everything
from ivfml.families.pre_treatment.options import PreTreatmentOptions
from ivfml.families.scopes import CARRIER, FROZEN, FROZEN_EGGS, RETRIEVAL_MONTHS, births_after_retrieval
from ivfml.models.options import Options
from ivfml.models.scope import Exclusion, blank, where

_SCOPE = (
    FROZEN,
    CARRIER,
    FROZEN_EGGS,
    Exclusion(f"Earlier retrievals not known: {ATTEMPT} is needed", blank(ATTEMPT), (ATTEMPT,), Code.NEEDED),
    Exclusion("A fourth or later retrieval", where(ATTEMPT, ">=", RETRIEVALS), (ATTEMPT,)),
    Exclusion(
        "Donor eggs of unknown age: oocyte_age is needed",
        where("donor_eggs", "==", 1) & blank("oocyte_age"),
        reads=("oocyte_age", "donor_eggs"),
        code=Code.NEEDED,
        columns=("oocyte_age",),
    ),
)


def _observe(export: Export) -> Observed:
    return Observed(births_after_retrieval(export), export.cycles["cycle_date"])


def _comparators(options: Options) -> Sequence[Candidate]:
    from ivfml.families.pre_treatment.published import comparators

    return comparators(options.of(PreTreatmentOptions))


FAMILY = Family(
    name="pre_treatment",
    question="A birth within one, two or three retrievals?",
    intended_use=(
        "Counselling a patient before she starts a first, second or third retrieval. Frozen transfers within 12 months "
        "of a retrieval count towards it, and a cycle that yields no embryo counts as a failure."
    ),
    moment=Moment.BEFORE_TREATMENT,
    outcome=BIRTH,
    maturity_months=RETRIEVAL_MONTHS,
    requires=("patient_id", ATTEMPT),
    inputs=None,
    # These change with how an attempt goes, so a new patient cannot say what they will be at her second.
    never=("previous_cycles", "previous_failed_transfers", "previous_pregnancies"),
    scope=lambda options: _SCOPE,
    observe=_observe,
    control=age_control(),
    candidates=(
        journey(Question.RETRIEVAL),
        Candidate("core", "Egg age, ovarian reserve and attempt", fit_core),
        Candidate("penalised", "Penalised regression on everything known", fit_everything),
    ),
    comparators=_comparators,
    subgroups=lambda rows: {"A second or third retrieval": rows[ATTEMPT] > 0, "Donor eggs": rows["donor_eggs"] == 1},
    advise=advise,
    exhibits=exhibits,
    limits=(
        "The chances within two and three retrievals are for a patient who goes on with the same eggs. They assume "
        "that those who stopped would have done as well as similar patients who went on, which may be too hopeful.",
        "The gate judges the chance from one retrieval; the dossier checks the cumulative chances.",
        "Only retrievals that the export shows or counts are known; treatment elsewhere is not.",
    ),
)
