"""The staged candidate: its sum over stages, what it may learn from, and what it may be judged on."""

from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ivfml.candidates.settings import Lineup
from ivfml.data.patients import patients_from
from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort, prepare
from ivfml.families.family import LEVEL
from ivfml.families.folds import predictor_of
from ivfml.families.staged import courses
from ivfml.level.following import Followers
from ivfml.models.model import Model
from ivfml.models.options import Options
from ivfml.models.predictors.staged import Staged, Step
from ivfml.promotion.policy import Policy
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.stats.chances import log_odds
from ivfml.training.as_known import as_served
from ivfml.training.job import Job, train
from ivfml.training.split import split_cohort

pytestmark = pytest.mark.xdist_group("staged")
OPTIONS, FAMILIES = Options(folds=2), ("pre_treatment", "live_birth", "next_cycle")


@cache
def history():
    return simulate(Clinic(patients=3500), seed=21)


@cache
def others():
    return prepare(simulate(Clinic(patients=9000), seed=22).export(date(2030, 1, 1)))


def parts(family, export):
    return split_cohort(build_cohort(catalogue.family(family), export, OPTIONS), OPTIONS, 0)


def fit(family, training):
    return predictor_of(
        next(each for each in catalogue.family(family).candidates if each.name == "staged").fit(training)
    )


def test_the_sum_over_turns_is_the_closed_form():
    def step(chance):
        return Step(variables=(), coefficients=log_odds(np.array([chance])).tolist(), by_turn=[0.0] * 8)

    staged = Staged(embryos=None, transfer=step(0.8), birth=step(0.3))
    rows = pd.DataFrame({"embryos_transferred": [1, 2, 2, 0], "embryos_frozen": [0, 0, 2, 2]})
    again = 0.7 * 0.8
    expected = [0.3, 0.3, 0.3 * (1 + again + again**2), 0.8 * 0.3 * (1 + again)]
    assert staged.probabilities(rows)[:, 1] == pytest.approx(expected)


def test_recent_transfers_count_by_their_date_and_not_by_their_outcome():
    names = ("patient_id", "cycle_date", "cycle_type", "embryos_transferred", "embryos_frozen", "live_births")
    rows = [
        ("a", "2025-01-01", "fresh", 1, 3, 0),
        ("a", "2025-05-01", "frozen", 1, None, 0),
        ("a", "2025-11-01", "frozen", 1, None, 0),  # A failure, known before a birth could be.
        ("b", "2023-01-01", "fresh", 0, 3, 0),
        ("b", "2023-03-01", "frozen", 1, None, 1),
        ("b", "2023-12-20", "frozen", 1, None, 0),
        ("c", "2026-06-01", "fresh", 0, 0, 0),
    ]
    table = pd.DataFrame(rows, columns=names).assign(age=35)
    found = pd.DataFrame(courses(prepare(replace(history().export(), cycles=patients_from(table).cycles))))
    retrievals = found.loc[[0, 3, 6], ["_embryos", "_tries", "_born"]].fillna(-1).to_numpy().tolist()
    assert retrievals == [[4, 2, False], [3, 1, True], [-1, 0, False]]


@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_calibrated_on_other_patients_without_any_fit_to_the_whole(family):
    rows = build_cohort(catalogue.family(family), others(), OPTIONS).rows
    chance = fit(family, parts(family, history().export()).everything).probabilities(rows)[:, 1]
    thirds = rows[LEVEL].groupby(pd.qcut(chance, 3, labels=False))
    assert thirds.mean().tolist() == pytest.approx([chance[at].mean() for at in thirds.indices.values()], abs=0.04)


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_refit_learns_from_recent_retrievals(family):
    export = history().export()
    split = parts(family, export)
    cycles = export.cycles.copy()
    unseen = ~cycles["patient_id"].isin(cycles["patient_id"][cycles["cycle_date"] <= split.last])
    # Only some, since a run of lost births would not be believed.
    cycles.loc[unseen & (cycles["live_births"] > 0) & (cycles.index % 10 == 0), "live_births"] = 0
    changed = parts(family, replace(export, cycles=cycles))
    assert fit(family, changed.training) == fit(family, split.training)
    assert fit(family, changed.everything) != fit(family, split.everything)


def test_a_champion_is_not_judged_on_retrievals_that_its_refit_saw():
    export = history().export(date(2025, 6, 30))
    job = Job("own", "pre_treatment", export, OPTIONS, Policy(), lineup=Lineup(compete=["staged"]))
    model = Model.from_json(train(job).model.to_json())
    assert model.fitted_until == export.as_of
    assert model.validated != model.predictor
    cohort = build_cohort(catalogue.family("pre_treatment"), history().export(), OPTIONS)
    matured = cohort.rows[cohort.rows["cycle_date"] > str(model.validated_until)]
    assert as_served(model, Followers(cohort), matured).model.predictor == model.validated


def test_it_stands_aside_without_counts_of_frozen_embryos():
    export = history().export()
    columns = {name: column for name, column in export.columns.items() if name != "embryos_frozen"}
    export = replace(export, cycles=export.cycles.assign(embryos_frozen=np.nan), columns=columns)
    with pytest.raises(NotApplicableError, match="embryos_frozen"):
        fit("pre_treatment", parts("pre_treatment", export).training)
