"""The check for leakage allows for chance and for strong honest predictors."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ivfml.errors import FitError
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort
from ivfml.families.family import CATEGORY
from ivfml.models.options import Options
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.leakage import refuse_leakage


@cache
def training(family):
    export = simulate(Clinic(patients=1500), seed=1).export()
    return build_cohort(catalogue.family(family), export, Options()).training(Options(), 0)


def stops(of, rows):
    try:
        refuse_leakage(replace(of, rows=rows))
    except FitError:
        return True
    return False


def test_amh_may_predict_a_poor_response_but_a_copy_of_the_count_may_not():
    eggs = training("oocyte_yield")
    poor = eggs.rows[CATEGORY] <= 3
    # Two normal distributions this far apart have an AUC of 0.94.
    amh = np.exp(np.random.default_rng(0).normal(1 - 2.2 * poor))
    assert not stops(eggs, eggs.rows.assign(amh=amh))
    assert stops(eggs, eggs.rows.assign(afc=eggs.rows[CATEGORY]))


@pytest.mark.parametrize("family", ["oocyte_yield", "live_birth"])
@pytest.mark.parametrize("events", [2, 4, 8])
def test_a_few_events_stop_nothing_by_chance(family, events):
    of = training(family)
    happened = of.outcome.events[0].happened(of.levels)
    for seed in range(10):
        some = [of.rows[rows].sample(size, random_state=seed) for rows, size in ((happened, events), (~happened, 80))]
        assert not stops(of, of.rows.loc[some[0].index.union(some[1].index)])


def test_a_pregnancy_test_under_another_name_stops_even_a_small_clinic():
    births = training("live_birth")
    rows = births.rows.head(200)
    assert stops(births, rows.assign(bmi=np.where(rows[CATEGORY] == 1, 25, np.where(np.arange(200) % 8, 22, 25))))
