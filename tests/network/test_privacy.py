"""Planted patients against one summary and against two. Each recovery is first shown to work on the exact figures."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ivfml.data.schema import COLUMNS
from ivfml.families.cohort import prepare
from ivfml.journey.learning import Learner
from ivfml.journey.moments import square
from ivfml.models.options import Options
from ivfml.monitoring.performance.counting import MeasuredCycles
from ivfml.monitoring.performance.yearly import YearlyTotals
from ivfml.network.summarising import summarise
from ivfml.public import LEAST_SHOWN
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.external import findings
from tests.network.clinics import pool

RARE = {"bmi": 43.719, "partner_age": 68.317, "infertility_years": 19.283, "donor_sperm": 1.0}


@cache
def pair(seed):
    """An export with a patient who has values that nobody else has, and the same once she is erased."""
    export = simulate(Clinic(patients=400), seed).export()
    cycles = export.cycles.assign(donor_sperm=0.0)
    once = ~cycles["patient_id"].duplicated(keep=False) & (cycles["live_births"] == 1)
    hers = cycles.index == cycles.index[once][5]
    cycles.loc[hers, [*RARE, "patient_id"]] = [*RARE.values(), "ZQXPLANTED"]
    columns = {**export.columns, "donor_sperm": COLUMNS["donor_sperm"]}
    return [prepare(replace(export, cycles=each, columns=columns)) for each in (cycles, cycles[~hers])]


def test_one_summary_holds_neither_her_id_nor_her_values_nor_a_term_that_rests_on_her():
    export = pair(0)[0]
    summary, found = summarise(export), findings(export, pool().network("own"), {"multi_cycle": Options()})
    text = summary.model_dump_json() + found.model_dump_json()
    numbers = np.array(re.findall(r"\d+\.\d+", text), dtype=float)
    assert "ZQX" not in text
    assert not np.isin(numbers, [43.719, 68.317, 19.283]).any()
    assert all(found.usual["multi_cycle"][name].high < 0.9 * value for name, value in RARE.items())
    assert "embryo.donor_sperm" in Learner(export).stage("implantation").prior.names
    assert "embryo.donor_sperm" not in summary.stages["implantation"].names


def test_a_clinics_own_column_is_not_shared():
    export, column = pair(0)[0], COLUMNS["bmi"].model_copy(update={"name": "secret_score", "label": "Secret"})
    cycles = export.cycles.assign(secret_score=np.random.default_rng(0).normal(size=len(export.cycles)))
    export = replace(export, cycles=cycles, columns={**export.columns, column.name: column})
    assert "embryo.own:secret_score" in Learner(export).stage("implantation").prior.names
    assert "secret" not in summarise(export).model_dump_json().lower()


def likeness(guess, truth):
    return abs(guess @ truth) / np.linalg.norm(guess) / np.linalg.norm(truth)


def recovered(seed):
    """How like her own vector the difference of two is, from exact figures and from summaries. 1 is the very same."""
    exports = pair(seed)
    fits, sent = [Learner(each).stage("implantation") for each in exports], [summarise(each) for each in exports]
    sent = [each.stages["implantation"] for each in sent]
    names = [name for name in sent[0].names if name in sent[1].names]
    at, places = [fits[0].prior.names.index(name) for name in names], [[s.names.index(n) for n in names] for s in sent]
    hers = (exports[0].cycles["patient_id"].to_numpy() == "ZQXPLANTED")[fits[0].rows.observed.cycles]
    whiten = np.linalg.inv(np.linalg.cholesky(fits[0].information[np.ix_(at, at)] + np.eye(len(at))))
    her = whiten @ fits[0].gradients[at][:, hers].sum(axis=1)

    def by_information(one, other):
        return likeness(np.linalg.eigh(whiten @ (one - other) @ whiten.T)[1][:, -1], her)

    def by_estimate(one, other):
        return likeness(whiten @ (fits[0].information + fits[0].prior.precision)[np.ix_(at, at)] @ (one - other), her)

    def by_moments(one, other):
        values = fits[0].rows.scores["uterus"].values(fits[0].rows.observed.facts)[:, hers][:, 0]
        spread = np.sqrt(fits[0].rows.scores["uterus"].moments[0].covariance.diagonal())
        return likeness((np.array(one.mean) - other.mean) / spread, np.nan_to_num(values - one.mean) / spread)

    rest = fits[0].gradients[at][:, ~hers]
    informations = [
        (square(s.information) @ square(s.information).T)[np.ix_(p, p)] for s, p in zip(sent, places, strict=True)
    ]
    exact = (
        by_information(fits[0].information[np.ix_(at, at)], rest @ rest.T),
        by_estimate(
            fits[0].params[at], np.concatenate([s.coefficients for s in fits[0].without(hers).scores.values()])[at]
        ),
        by_moments(*(each.rows.scores["uterus"].moments[0] for each in fits)),
    )
    blurred = (
        by_information(*informations),
        by_estimate(*(np.array(s.estimate)[p] for s, p in zip(sent, places, strict=True))),
        by_moments(*(each.moments["uterus"][0] for each in sent)),
    )
    return exact, blurred


def test_two_summaries_do_not_give_away_the_patient_by_whom_they_differ():
    exact, blurred = np.mean([recovered(seed) for seed in range(4)], axis=0)
    assert (exact > 0.8).all()
    # Two unrelated vectors of these lengths have a likeness of 0.1 to 0.2.
    assert (blurred < 0.4).all()


def test_a_corrected_value_gives_fresh_noise_and_the_order_of_rows_does_not():
    export = simulate(Clinic(patients=200), 1).export()
    corrected = export.cycles.assign(bmi=export.cycles["bmi"].mask(export.cycles.index == 5, 41.0))
    first, shuffled, second = (
        np.array(summarise(prepare(replace(export, cycles=cycles))).stages["eggs"].moments["mean"][0].mean)
        for cycles in (export.cycles, export.cycles.sample(frac=1, random_state=0), corrected)
    )
    assert shuffled == pytest.approx(first, rel=0.02, abs=0.002)
    assert (np.abs(second - first) > 0.005).mean() > 0.5


def test_totals_hold_no_small_or_exact_count():
    tallies = MeasuredCycles(pair(0)[0]).tallies().outcomes
    sent = {name: YearlyTotals.of(each) for name, each in tallies.items()}
    counts = [
        n for each in sent.values() if each for pair_ in (*filter(None, each.years), each.kinds) for n in pair_ if n
    ]
    assert None in sent.values()
    assert counts
    assert all(n >= LEAST_SHOWN and n % 5 == 0 for n in counts)
    name, totals = next((name, each) for name, each in sent.items() if each)
    year = totals.last - 11, totals.last
    assert totals.spread().totals(*year) == pytest.approx(tallies[name].totals(*year), abs=3)
