"""After a failed retrieval, a birth from the next. See docs/methods/families.md."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ivfml.data.export import Export
from ivfml.data.outcome import BIRTH
from ivfml.data.schema import Moment
from ivfml.exhibits import Exhibit, Table
from ivfml.families.boosting import tune_trees
from ivfml.families.control import age_control
from ivfml.families.family import CATEGORY, PATIENT, Candidate, Family, Fitted, Observed, Training, Tuned
from ivfml.families.journey import Question, journey
from ivfml.families.regression import PENALISED, adjust, tune_linear
from ivfml.families.scopes import OWN_RETRIEVAL, RETRIEVAL_MONTHS, births_after_retrieval
from ivfml.models.predictors.encoding import variables
from ivfml.models.predictors.features import available
from ivfml.models.predictors.predictor import Predictor
from ivfml.models.scope import Exclusion, where

_OWN_BIRTH, _NEXT_AGE, _RETURNED = "_own_birth", "_next_age", "_returned"
_CORE = ("age", "amh", "afc", "oocytes", "blastocysts", "embryos_frozen", "previous_failed_transfers", "any_birth")
_MONTHS_TO_RETURN = 12

_BIRTH_ALREADY = Exclusion("This retrieval led to a birth", where("live_births", ">", 0), columns=("live_births",))


def _observe(export: Export) -> Observed:
    cycles = export.cycles
    own_birth = births_after_retrieval(export)
    other_eggs = np.any([rule.mask(cycles) for rule in OWN_RETRIEVAL], axis=0)
    needed = cycles[[PATIENT, "cycle_date", "age"]].assign(birth=own_birth, other_eggs=other_eggs.astype(float))
    following = (
        needed[cycles["cycle_type"] == "fresh"]
        .sort_values("cycle_date", kind="stable")
        .groupby(PATIENT)[["birth", "cycle_date", "age", "other_eggs"]]
        .shift(-1)
        .reindex(cycles.index)
    )
    return Observed(
        level=following["birth"],
        date=following["cycle_date"],
        excluded={
            _BIRTH_ALREADY.reason: own_birth == 1,
            "This retrieval's outcome is not known": own_birth.isna(),
            "No later retrieval": following["cycle_date"].isna(),
            "The next cycle used donor or frozen eggs, or a carrier": following["other_eggs"] == 1,
        },
        added={
            _OWN_BIRTH: own_birth.mask(other_eggs),
            _NEXT_AGE: following["age"],
            _RETURNED: following["cycle_date"].notna(),
        },
    )


def _retrievals(training: Training) -> Training:
    """Every retrieval with its own outcome. Those with no embryo stay: such a patient asks this question too."""
    cycles = training.export.cycles
    rows = cycles[cycles[_OWN_BIRTH].notna()].sort_values(["cycle_date", PATIENT], kind="stable")
    return replace(training, rows=rows.assign(**{CATEGORY: rows[_OWN_BIRTH]}))


def _adjusted_trees(training: Training) -> Tuned:
    retrievals = _retrievals(training)
    trees = tune_trees(retrievals)
    # In-sample predictions of a failure are too low, and would teach the adjustment too steep a line.
    scores = trees.out_of_fold[retrievals.rows.index.get_indexer(training.rows.index)]
    return adjust(training, trees.predictor, scores=scores, slope_ridge=0.0)


def _few_inputs(training: Training) -> Tuned:
    core = available(_CORE, training.inputs)
    encoded = variables(training.cycles, core[:1], bends=2) + variables(training.cycles, core[1:])
    return tune_linear(training, encoded, (40.0, 8.0, 2.0))


def _returners(training: Training, predictor: Predictor) -> Table:
    """Compare the patients who came back with those who did not. The model holds for both only if they are alike."""
    from ivfml.validation.intervals import mean_estimate

    failed = training.export.cycles[training.export.cycles[_OWN_BIRTH] == 0]
    failed = failed[failed["cycle_date"] <= failed["cycle_date"].max() - pd.DateOffset(months=_MONTHS_TO_RETURN)]
    chance = predictor.probabilities(failed)[:, 1]
    returned = failed[_RETURNED].to_numpy()
    table = Table(
        name="returners",
        title="Those who returned and those who stopped",
        columns=["After a failed retrieval", "Retrievals", "Mean age", "Mean predicted chance", "Low", "High"],
        rows=[],
        counts=["Retrievals"],
        percents=["Mean predicted chance", "Low", "High"],
    )
    if min(returned.sum(), (~returned).sum()) < 2:
        return table.model_copy(update={"note": "Too few patients returned, or too few stopped, to compare."})
    rows = []
    for label, group in (("Returned", returned), ("Stopped", ~returned)):
        mean = mean_estimate(chance[group], failed[PATIENT].to_numpy()[group])
        rows.append([label, int(group.sum()), float(failed["age"][group].mean()), mean.value, mean.low, mean.high])
    gap = (chance[returned].mean() - chance[~returned].mean()) / (chance.std() or 1)
    note = (
        f"The standardised difference in predicted chance is {gap:+.2f}. Under 0.1 the groups are alike in what the "
        "model sees; they may still differ in what it does not."
    )
    return table.model_copy(update={"rows": rows, "note": note})


def _exhibits(fitted: Fitted) -> Sequence[Exhibit]:
    return [_returners(fitted.training, fitted.model.at_level)]


FAMILY = Family(
    name="next_cycle",
    question="After a failed retrieval, a birth from the next?",
    intended_use=(
        "Counselling a patient whose retrieval with her own eggs has failed, frozen transfers included, on another "
        "retrieval after the usual wait. The inputs describe the failed retrieval."
    ),
    moment=Moment.TRANSFER,
    outcome=BIRTH,
    maturity_months=RETRIEVAL_MONTHS,
    requires=("patient_id",),
    inputs=None,
    scope=lambda options: (*OWN_RETRIEVAL, _BIRTH_ALREADY),
    observe=_observe,
    control=age_control(_NEXT_AGE, "Bands of age at the next retrieval"),
    candidates=(
        journey(Question.NEXT_RETRIEVAL),
        Candidate("adjusted_trees", "Boosted trees, adjusted on the logit scale", _adjusted_trees, from_paper=True),
        Candidate("direct", "Age and response, fitted to the next outcome", _few_inputs),
        PENALISED,
    ),
    exhibits=_exhibits,
    analyse=lambda training: [_returners(training, _adjusted_trees(training).predictor)],
    limits=("It is learnt from patients who chose to try again, who may differ from those who stopped.",),
)
