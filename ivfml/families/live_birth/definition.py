"""A birth from this retrieval, frozen transfers included. See docs/methods/families.md."""

from collections.abc import Sequence

from ivfml.data.export import Export
from ivfml.data.linkage import follows_frozen_transfers, retrieval_births
from ivfml.data.outcome import BIRTH
from ivfml.data.schema import Moment
from ivfml.exhibits import Exhibit
from ivfml.families.boosting import influence_exhibit, tune_trees
from ivfml.families.control import age_control
from ivfml.families.family import Candidate, Family, Fitted, Observed
from ivfml.families.journey import Question, journey
from ivfml.families.regression import PENALISED
from ivfml.families.scopes import OWN_RETRIEVAL, RETRIEVAL_MONTHS
from ivfml.models.predictors.trees import Trees
from ivfml.models.scope import Exclusion, where

# The outcome is already known, and such rows would flatter the AUC.
_NO_EMBRYO = Exclusion(
    "No embryo transferred or frozen",
    where("embryos_transferred", "==", 0) & ~where("embryos_frozen", ">", 0),
    reads=("embryos_transferred", "embryos_frozen"),
)


def _observe(export: Export) -> Observed:
    cycles = export.cycles
    if follows_frozen_transfers(export):
        return Observed(retrieval_births(cycles), cycles["cycle_date"])
    return Observed(
        cycles["live_births"].clip(upper=1),
        cycles["cycle_date"],
        # Freeze-all is not a failure.
        {"All embryos frozen, and the export cannot trace their transfers": cycles["embryos_transferred"] == 0},
        question="A birth from this retrieval's fresh transfer?",
        caveat="Only the fresh transfer counts, since the clinic's export cannot trace frozen ones",
    )


def _exhibits(fitted: Fitted) -> Sequence[Exhibit]:
    trees = fitted.candidates.get("boosted_trees")
    return [influence_exhibit(trees, fitted.training.inputs)] if isinstance(trees, Trees) else []


FAMILY = Family(
    name="live_birth",
    question="A birth from this retrieval, frozen transfers included?",
    intended_use=(
        "Counselling a patient who used her own fresh eggs, once the laboratory stage and any fresh transfer are "
        "over and before the pregnancy test. "
        "Frozen transfers within 12 months count, where the export traces them."
    ),
    moment=Moment.TRANSFER,
    outcome=BIRTH,
    maturity_months=RETRIEVAL_MONTHS,
    requires=(),
    inputs=None,
    scope=lambda options: (*OWN_RETRIEVAL, _NO_EMBRYO),
    observe=_observe,
    control=age_control(),
    candidates=(
        journey(Question.EMBRYOS_KNOWN),
        Candidate("boosted_trees", "Boosted trees", tune_trees, from_paper=True),
        PENALISED,
    ),
    subgroups=lambda rows: {"All embryos frozen": rows["embryos_transferred"] == 0},
    exhibits=_exhibits,
)
