"""A team's candidate as the chosen model of every family."""

import pytest

from ivfml.candidates.settings import Lineup
from ivfml.data.patients import patients_from
from ivfml.errors import FitError, PluginError
from ivfml.families import catalogue
from ivfml.families.answers import answer
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.training.job import Job, train

FOREST = {"estimator": "RandomForestClassifier", "parameters": {"n_estimators": 10, "min_samples_leaf": 30}}
CHOSEN = {
    "live_birth": {"formula": "cr(age, df=3) + log1p(oocytes)"},
    "next_cycle": FOREST,
    "pre_treatment": {"formula": "bs(oocyte_age, df=3) + C(previous_retrievals)"},
    "embryo_uterus": FOREST,
    "transfer": {"formula": "oocyte_age + blastocyst + embryos_transferred"},
    "ectopic": FOREST,
}


def run(history, family, own, compete):
    lineup = Lineup(own=own, compete=compete)
    return train(Job("own", family, history.export(), Options(folds=2), policy_for(family), lineup=lineup))


@pytest.mark.parametrize("family", CHOSEN)
def test_it_is_chosen_stored_and_answers_all_that_the_family_does(history, family):
    trained = run(history, family, {"mine": CHOSEN[family], "broken": {"formula": "vitamin_d"}}, ["mine", "broken"])
    scores = {each.name: each for each in trained.report.candidates}
    assert scores["mine"].chosen
    assert "does not record: vitamin_d" in scores["broken"].problem
    assert scores[catalogue.family(family).candidates[-1].name].validation

    model = Model.from_json(trained.model.to_json())
    patients = patients_from(history.table().drop(columns=["pregnancy", "heartbeats", "live_births"]).head(300))
    table = answer(model, patients, explain=True).table
    scored = table[table["reason"] == ""]
    assert len(scored) > 20
    assert scored[f"p_{model.outcome.events[0].name}"].between(0, 1).all()
    assert (scored["factors"] != "").any()
    if family == "pre_treatment":
        assert (scored["p_within_2"] > scored["p_within_1"]).mean() > 0.5
    if "p_multiple" in table:
        two, given = answer(model, patients, embryos=2).table.loc[scored.index], patients.cycles["embryos_transferred"]
        assert two["p_multiple"].equals(scored["p_multiple"].where(given == 2))
        assert two["p_multiple"].mean() > scored["p_multiple"].where(given == 1).mean()


@pytest.mark.parametrize(
    ("compete", "error", "why"),
    [
        ("broken", FitError, "broken: regression on .* infinite"),
        ("pooled", PluginError, "`ivfml upgrade` changes"),
        ("absent", PluginError, "no candidate 'absent'"),
    ],
)
def test_no_other_candidate_steps_in_for_those_that_may_compete(history, compete, error, why):
    with pytest.raises(error, match=why):
        run(history, "pre_treatment", {"broken": {"formula": "log(previous_births)"}}, [compete])
