"""What every family must do, on one simulated clinic."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ivfml.analyses.one_clinic import analyse
from ivfml.data.linkage import EARLIER_EMBRYOS, FRESH_DAY, FRESH_GRADE, LAST_GROWTH, TURN, USABLE, link_patients
from ivfml.data.patients import patients_from
from ivfml.data.schema import Moment
from ivfml.errors import WorkspaceError
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort
from ivfml.families.family import CATEGORY, DATE
from ivfml.families.journey import JOURNEY
from ivfml.journey.model import Level
from ivfml.journey.predictor import JourneyAnswer
from ivfml.level.following import Followers
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.operations.consulting import panel
from ivfml.promotion.policy import policy_for
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.as_known import as_validated
from ivfml.training.external import pool_of
from ivfml.training.job import Job, train
from ivfml.training.report import TrainingReport
from ivfml.training.split import split_cohort

pytestmark = [pytest.mark.parametrize("family", catalogue.usual()), pytest.mark.xdist_group("contract")]
OPTIONS = Options(folds=3)


@cache
def history():
    return simulate(Clinic("own", 1800), seed=5)


@cache
def other():
    return simulate(Clinic("other", 1200), seed=6)


@cache
def network():
    return pool_of({"other": other().export()}, (), OPTIONS).network("own")


def run(family, export):
    return train(Job("own", family, export, OPTIONS, policy_for(family), set_aside={"Dirty": 7}, network=network()))


@cache
def trained(family):
    return run(family, history().export())


def validated_fit(model):
    """All but the level and the refit, which are meant to learn from later outcomes."""
    fit = model.validated or model.predictor
    if isinstance(fit, JourneyAnswer):
        stages = {name: stage.model_copy(update={"level": Level()}) for name, stage in fit.journey.stages.items()}
        fit = fit.by(fit.journey.model_copy(update={"stages": stages}))
    return model.model_copy(update={"predictor": fit, "validated": None, "level": None, "recent_until": None}).to_json()


def new_patients():
    return patients_from(history().table().drop(columns=["pregnancy", "heartbeats", "live_births"])).cycles


def test_its_package_gives_its_name_and_it_is_counselled_from(family):
    assert (family in panel.FAMILIES) != bool(catalogue.entry(family).topic)
    assert catalogue.family(family).name == family


def test_every_row_is_accounted_for(family):
    flow = trained(family).report.flow
    assert flow.rows_in == len(history().table()) + 7
    assert flow.rows_in == flow.training + flow.validation + sum(each.rows for each in flow.left_out)


def test_the_papers_method_is_reported_and_the_journey_or_the_lowest_training_loss_is_chosen(family):
    candidates = trained(family).report.candidates
    paperless = ("pre_treatment", "oocyte_yield", "embryo_yield")
    assert family in paperless or any(each.from_paper and each.validation for each in candidates)
    scored = [each for each in candidates if each.cross_validated_log_loss]
    (chosen,) = (each for each in candidates if each.chosen)
    best = min(scored, key=lambda each: each.cross_validated_log_loss)
    assert chosen.name in (JOURNEY, best.name)
    assert chosen.cross_validated_log_loss == pytest.approx(best.cross_validated_log_loss, rel=0.02)


def test_the_stored_model_gives_the_figures_of_its_validation(family):
    model, report = Model.from_json(trained(family).model.to_json()), trained(family).report
    cohort = build_cohort(catalogue.family(family), history().export(), OPTIONS)
    model, rows = as_validated(model, Followers(cohort), split_cohort(cohort, OPTIONS, 0).validation)
    probabilities = model.probabilities(rows)
    if (~np.isnan(probabilities[:, 0])).sum() < report.evidence.rows:
        # The evidence takes in the groups that get no number, where it passes with them too.
        probabilities = model.model_copy(update={"withheld": ()}).probabilities(rows)
    scored = ~np.isnan(probabilities[:, 0])
    assert scored.sum() == report.evidence.rows
    np.testing.assert_allclose(probabilities[scored].sum(axis=1), 1)
    likelihood = probabilities[scored, rows[CATEGORY].to_numpy(dtype=int)[scored]]
    assert -np.log(np.maximum(likelihood, 1e-6)).mean() == pytest.approx(report.evidence.log_loss)
    assert TrainingReport.model_validate_json(report.model_dump_json()).flow == report.flow


def test_a_row_gets_a_number_or_a_reason(family):
    answers = trained(family).model.predict(new_patients().head(400), explain=True)
    chance = answers[f"p_{catalogue.family(family).outcome.events[0].name}"]
    assert (chance.isna() == (answers["reason"] != "")).all()
    assert 0 < chance.notna().sum() < 400
    assert chance.dropna().between(0, 1).all()
    assert (answers["factors"][chance.notna()] != "").any()


def test_the_models_inputs_are_enough_and_are_known_in_time(family):
    model = trained(family).model
    moment, second = catalogue.family(family).moment, catalogue.family(family).second_answer
    late = [each.column.name for each in model.inputs if not each.column.moment.known_by(moment)]
    assert late == ([second.column] if second else [])
    assert Moment.OUTCOME not in {each.column.moment for each in model.inputs}
    rows = build_cohort(catalogue.family(family), history().export(), OPTIONS).rows.tail(200)
    names = [each.column.name for each in model.inputs]
    typed = patients_from(rows[[*names, *rows.filter(like="_censoring")]]).cycles
    chance = model.predict(typed).iloc[:, 0]
    # What only her earlier rows show of a retrieval is averaged over when she is typed in alone.
    linked = link_patients(typed)
    frozen = (rows["cycle_type"] == "frozen").to_numpy()
    history_of = (USABLE, EARLIER_EMBRYOS, FRESH_DAY, FRESH_GRADE, TURN)
    alone = rows.assign(**{name: rows[name].mask(frozen, linked[name]) for name in history_of})
    alone = alone.assign(**dict.fromkeys(LAST_GROWTH, np.nan))
    np.testing.assert_allclose(chance, model.outcome.events[0].chance(model.probabilities(alone)))


@pytest.mark.slow
def test_row_order_and_validation_outcomes_do_not_reach_the_validated_fit(family):
    export = history().export()
    cohort = build_cohort(catalogue.family(family), export, OPTIONS)
    split = split_cohort(cohort, OPTIONS, 0)
    assert split.training.rows[DATE].max() < split.validation[DATE].min()
    held_out = export.cycles["patient_id"].isin(split.validation["patient_id"])
    assert not held_out.loc[split.training.rows.index].any()

    # Twins for singletons, and ectopics for biochemical pregnancies, leave every cohort's rows as they were.
    cycles = export.cycles.copy()
    cycles.loc[held_out & (cycles["live_births"] == 1), "live_births"] = 2
    cycles.loc[held_out & (cycles["pregnancy"] == "biochemical"), "pregnancy"] = "ectopic"
    cycles.loc[held_out, "bmi"] += 5
    shuffled = cycles.sample(frac=1, random_state=1).reset_index(drop=True)
    assert validated_fit(run(family, replace(export, cycles=shuffled)).model) == validated_fit(trained(family).model)


def test_nothing_stored_names_a_patient(family):
    stored = trained(family).model.to_json() + trained(family).report.model_dump_json()
    ids = pd.concat([history().table()["patient_id"], other().table()["patient_id"]]).unique()
    assert not [each for each in ids[::10] if each in stored]


def test_a_newer_format_is_refused(family):
    newer = json.loads(trained(family).model.to_json()) | {"format_version": 99, "predictor": {"kind": "future"}}
    with pytest.raises(WorkspaceError, match="Upgrade ivfml"):
        Model.from_json(json.dumps(newer))


def test_the_analysis_runs_whole(family):
    (section,) = analyse(history().export(), OPTIONS, 0, [family])
    names = [each.name for each in section.exhibits]
    assert len(names) == len(set(names)) > 2
    assert not [each.note for each in section.exhibits if "not-" in each.name]


def test_a_sweep_of_ages_finds_no_number_outside_the_data(family):
    model = trained(family).model
    rows = build_cohort(catalogue.family(family), history().export(), OPTIONS).rows
    own = rows[(rows["age"] == rows["oocyte_age"]) & ~np.isnan(model.probabilities(rows)[:, 0])]
    ages = np.arange(16.0, 61)
    swept = own.iloc[np.zeros(len(ages), int)].assign(age=ages, oocyte_age=ages)
    given = ages[~np.isnan(model.probabilities(swept)[:, 0])]
    assert len(given) > 10
    assert rows["age"].min() - 3 <= given.min()
    assert given.max() <= rows["age"].max() + 1.5
