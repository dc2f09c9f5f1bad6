"""Columns that say less than their names do, at simulated clinics."""

from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ivfml.analyses.transfer import analyse
from ivfml.data.linkage import transfer_dates
from ivfml.data.multiples import only_yes_or_no
from ivfml.errors import NotApplicableError
from ivfml.families import catalogue
from ivfml.families.cohort import build_cohort, prepare
from ivfml.models.options import Options
from ivfml.monitoring.performance.counting import MeasuredCycles
from ivfml.simulate.clinic import Clinic, simulate


@cache
def export():
    return simulate(Clinic(patients=3000, first=date(2019, 7, 1)), seed=2).export()


def changed(**columns):
    return replace(export(), cycles=export().cycles.assign(**columns))


def as_flag(name, first="2000", last="2100"):
    cycles = export().cycles
    return changed(**{name: cycles[name].mask(transfer_dates(cycles).between(first, last) & (cycles[name] > 1), 1)})


def tallies(of):
    return MeasuredCycles(prepare(of)).tallies()


def rate(tally):
    return sum(tally.events) / sum(tally.trials)


def test_births_as_yes_or_no_give_no_figure_for_multiples_even_with_a_stray_two():
    flags = as_flag("live_births")
    assert tallies(flags).outcomes.keys() == {"births", "ectopics"}
    born = flags.cycles[flags.cycles["live_births"] == 1].sort_values("transfer_date").index
    flags.cycles.loc[born[len(born) // 2], "live_births"] = 2
    assert "multiples" not in tallies(flags).outcomes


@pytest.mark.parametrize("period", [("2000", "2023"), ("2021", "2024"), ("2022", "2100")])
def test_a_period_of_yes_or_no_does_not_lower_the_share_of_twins(period):
    cycles = export().cycles
    others = cycles[~transfer_dates(cycles).between(*period) & (transfer_dates(cycles) < "2025-08-30")]
    births, hearts = ((others[name] > 1).sum() / (others[name] > 0).sum() for name in ("live_births", "heartbeats"))
    assert rate(tallies(as_flag("live_births", *period)).outcomes["multiples"]) == pytest.approx(births, rel=0.1)
    found = tallies(as_flag("heartbeats", *period)).indicators["multiple_pregnancy"]
    assert rate(found) == pytest.approx(hearts, rel=0.25)


def test_a_model_of_twins_learns_only_from_counted_babies():
    family = catalogue.family("transfer")
    assert transfer_dates(build_cohort(family, as_flag("live_births", last="2022"), Options()).rows).min().year == 2022
    with pytest.raises(NotApplicableError, match=r"never above 1 after \w+ 2022"):
        build_cohort(family, as_flag("live_births", first="2023"), Options())
    names = [
        each.name for each in analyse(build_cohort(family, as_flag("heartbeats"), Options()).training(Options(), 0))
    ]
    assert "rate-per-embryo-live_births" in names
    assert "rate-per-embryo-heartbeats" not in names


@pytest.mark.parametrize("births", [25, 100, 2000])
def test_counted_babies_are_seldom_taken_for_yes_or_no(births):
    random, dates = np.random.default_rng(0), pd.date_range("2015", periods=births)
    cycles = pd.DataFrame({"cycle_date": dates, "transfer_date": dates, "embryos_transferred": 2})
    samples = (cycles.assign(live_births=1 + (random.random(births) < 0.25)) for _ in range(200))
    assert sum(only_yes_or_no(each, "live_births").any() for each in samples) <= 2
    assert only_yes_or_no(cycles.assign(live_births=1), "live_births").all()


def test_a_clinical_pregnancy_needs_no_heartbeat():
    cycles = export().cycles.query("embryos_transferred > 0 and transfer_date < '2026'").reset_index(drop=True)
    kinds = np.resize(["none", "biochemical", "ectopic", "intrauterine", "intrauterine"], len(cycles))
    hearts = np.resize([0.0, 0, 0, 0, 1], len(cycles))
    made = replace(export(), cycles=cycles.assign(pregnancy=kinds, heartbeats=hearts, live_births=0.0))
    found = tallies(made).indicators
    assert [rate(found[name]) for name in ("clinical_pregnancy", "heartbeat")] == pytest.approx([0.6, 0.2], abs=0.02)
    found = tallies(changed(pregnancy=export().cycles["pregnancy"].mask(lambda each: each.notna()))).indicators
    assert {"clinical_pregnancy", "heartbeat"} & found.keys() == {"heartbeat"}


def test_a_clinic_that_never_records_an_ectopic_is_not_compared_on_them():
    assert (
        "ectopics" not in tallies(changed(pregnancy=export().cycles["pregnancy"].replace("ectopic", "none"))).outcomes
    )
