"""Control charts, funnels and indicators, against known truth and closed forms."""

from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ivfml.data.accepted import read_export
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import Source
from ivfml.families.cohort import prepare
from ivfml.monitoring.performance.clinic_figures import examine
from ivfml.monitoring.performance.comparison import compare, last_comparable, latest_period
from ivfml.monitoring.performance.counting import MeasuredCycles
from ivfml.monitoring.performance.findings import CalendarUnit, MixTally, MonthlyTally, Tallies, month_of
from ivfml.monitoring.performance.funnel import OUTER, Funnel
from ivfml.monitoring.performance.indicators import indicators
from ivfml.monitoring.signals import ChartedStage
from ivfml.operations.visibility import EVERY_CLINIC, Visible
from ivfml.simulate.clinic import Clinic, simulate

NETWORK = Path(__file__).parents[3] / "shared/data/network/2026-06-30"
REGISTER = NETWORK.parents[1] / "hfea/ar-2017-2018.csv.gz"
FIRST = month_of(date(2021, 1, 1))


def tally(young, old, level=1.0):
    """One month, in which young patients succeed 40% of the time and old ones 10%."""
    events = [round(0.4 * level * young), round(0.1 * level * old)]
    totals = {"cycles": [young + old], "trials": [young + old], "events": [sum(events)]}
    return MixTally(first=FIRST, **totals, dispersion=1, mix=[[young, old]], events_by_kind=events)


def compared(visible=EVERY_CLINIC, **clinics):
    network = {name: Tallies(indicators={}, outcomes={"births": each}) for name, each in clinics.items()}
    return {row.clinic: row for row in compare(network, FIRST, FIRST, visible, visible.may_pool)[0]["births"]}


@cache
def export():
    return simulate(Clinic(patients=2500, first=date(2022, 7, 1)), seed=1).export()


@pytest.mark.parametrize(
    ("stage", "column"), [(ChartedStage.FERTILIZATION, "fertilized"), (ChartedStage.BLASTOCYSTS, "blastocysts")]
)
def test_a_fall_in_the_laboratory_is_put_at_its_stage(stage, column):
    cycles, random = export().cycles.copy(), np.random.default_rng(0)
    fallen = (cycles["cycle_date"] >= "2026-04-01") & cycles[column].notna()
    for name in {column, "blastocysts"}:
        cycles.loc[fallen, name] = random.binomial(cycles.loc[fallen, name].astype(int), 0.7)
    (signal,) = examine(replace(export(), cycles=cycles), 0.01)[0].signals
    assert (signal.stage, signal.since) == (stage, date(2026, 4, 1))


def test_indicators_are_those_of_the_reference_population():
    tallies, cycles = examine(export(), 0.01)[1], export().cycles
    latest = {row.indicator: row for row in indicators(tallies, {}, CalendarUnit.MONTH, lambda _: True)[0]}
    own = cycles.query("cycle_type == 'fresh' and age < 40 and donor_eggs == 0 and pgt == 0 and frozen_eggs != 1")
    own = own[own["cycle_date"] >= "2025-07-01"]
    icsi, ivf = own[own["icsi"] == 1], own[own["icsi"] == 0]
    expected = {
        "eggs": own["oocytes"].mean(),
        "icsi_fertilization": icsi["fertilized"].sum() / icsi["mature_oocytes"].sum(),
        "ivf_fertilization": ivf["fertilized"].sum() / ivf["oocytes"].sum(),
    }
    assert {name: latest[name].value for name in expected} == pytest.approx(
        expected | {"eggs": round(expected["eggs"], 1)}, abs=0.0006
    )
    reach = 1.96 * own["oocytes"].sem()
    assert latest["eggs"].high - latest["eggs"].value == pytest.approx(reach, rel=0.15)
    # Births are known later than failures. Counted too soon, nearly every recent pregnancy would be a loss.
    assert latest["loss"].period.endswith("August 2025")
    assert latest["loss"].value < 0.25


def test_an_export_with_only_the_required_columns_gives_births_and_no_false_indicator():
    kept = {name: column for name, column in export().columns.items() if column.required}
    cycles = export().cycles
    blanked = {name: cycles[name].where(cycles.index < 0) for name in export().columns if name not in kept}
    findings, tallies, _ = examine(replace(export(), cycles=cycles.assign(**blanked), columns=kept), 0.01)
    assert (findings.charted, tallies.indicators, list(tallies.outcomes)) == (
        ["implantation"],
        {},
        ["births", "multiples"],
    )


def latest_of(cycles, by=CalendarUnit.QUARTER, **changes):
    tallies = MeasuredCycles(prepare(replace(export(), cycles=cycles, **changes))).tallies()
    latest, periods, _ = indicators(tallies, {}, by, lambda _: True)
    return {row.indicator: row for row in latest}, periods, tallies


def test_pregnancies_without_a_count_of_heartbeats_do_not_lower_implantation():
    cycles = export().cycles
    uncounted = (cycles["heartbeats"] > 0) & (cycles["embryos_transferred"] == 1) & (cycles.index % 2 == 0)
    whole, gappy = (
        latest_of(each)[0] for each in (cycles, cycles.assign(heartbeats=cycles["heartbeats"].mask(uncounted)))
    )
    assert gappy["blastocyst_implantation"].value == whole["blastocyst_implantation"].value
    assert (whole["multiple_pregnancy"].competence, whole["multiple_pregnancy"].benchmark) == (0.13, 0.075)
    for heartbeats in (cycles["heartbeats"].clip(upper=1), cycles["heartbeats"] * np.nan):
        found = latest_of(cycles.assign(heartbeats=heartbeats))[0]
        assert found.keys().isdisjoint({"multiple_pregnancy", "blastocyst_implantation"})
        assert found["clinical_pregnancy"].value


def test_cycles_that_have_only_a_year_count_only_for_whole_years():
    cycles = export().cycles.query("cycle_date < '2025-01-01'")
    july = pd.to_datetime(cycles["cycle_date"].dt.strftime("%Y-07-01"))
    latest, periods, tallies = latest_of(cycles.assign(cycle_date=july), CalendarUnit.MONTH, outcomes_complete=True)
    assert latest["eggs"].period == "January 2024 to December 2024"
    assert {row.period for row in periods} == {"2022", "2023", "2024"}
    births, january = tallies.outcomes["births"], month_of(date(2024, 1, 1))
    known = (july.dt.year == 2024) & (cycles["embryos_transferred"] > 0) & cycles["live_births"].notna()
    spans = (january, january + 11), (january, january + 8), (january + 1, january + 11)
    assert [births.totals(*span)[0] for span in spans] == [known.sum(), 0, 0]


def test_the_year_less_its_quarters_gives_no_small_count():
    events = [10] * 9 + [1, 1, 0]
    own = MonthlyTally(first=FIRST, cycles=[50] * 12, trials=[50] * 12, events=events, dispersion=1)
    tallies = Tallies(indicators={"loss": own}, outcomes={})
    latest, periods, _ = indicators(tallies, {}, CalendarUnit.QUARTER, lambda _: True)
    # The year's 92 are shown as 90, so subtraction leaves none, as it would for any count up to two.
    assert latest[0].value == 90 / 600
    assert [row.value for row in periods] == [0.2, 0.2, 0.2, None]


def test_overlapping_periods_do_not_give_a_month_s_small_count():
    def shown(planted):
        months = {"mix": [[600, 0], [10, 0]], "cycles": [600, 10], "trials": [600, 10], "events": [203, planted]}
        each = tally(600, 0).model_copy(update=months | {"events_by_kind": [205, 0]})
        network = {name: Tallies(indicators={}, outcomes={"births": each}) for name in "ab"}
        return str([compare(network, FIRST, last, network, lambda _: True)[0] for last in (FIRST, FIRST + 1)])

    assert len({shown(planted) for planted in range(5)}) == 1


def test_the_table_of_multiples_does_not_give_births_that_are_withheld():
    births = {"a": tally(900, 100), "b": tally(900, 100), "lucky": tally(10, 0, 2)}
    network = {
        name: Tallies(
            indicators={}, outcomes={"births": each, "multiples": tally(each.events[0], 0, 0.25 * (name != "a"))}
        )
        for name, each in births.items()
    }
    results, sections = compare(network, FIRST, FIRST, network, lambda _: True)
    assert (results["births"][2].cycles, results["births"][2].observed, results["multiples"][2].cycles) == (
        10,
        None,
        10,  # Eight births, rounded.
    )
    assert "a has none in any year" in sections[1].exhibits[1].note


@pytest.mark.parametrize(
    ("lasts", "latest", "comparable"), [((0, 90), 0, 0), ((0, 0, 0, 24, 30), 0, 24), ((0, 24, 30), 24, 24)]
)
def test_old_exports_do_not_stop_the_others_from_being_compared(lasts, latest, comparable):
    network = {
        str(at): Tallies(indicators={}, outcomes={"births": tally(9, 1).model_copy(update={"first": FIRST + last})})
        for at, last in enumerate(lasts)
    }
    assert (latest_period(network)[1], last_comparable(network)) == (FIRST + latest, FIRST + comparable)


@pytest.mark.skipif(not REGISTER.exists(), reason="../shared is absent.")
def test_the_register_s_losses_are_those_after_a_heartbeat():
    rows = pd.read_csv(REGISTER, dtype=str, keep_default_na=False, skiprows=lambda row: row % 20)
    source = Source("register.csv", rows.to_csv(index=False).encode())
    cycles = MeasuredCycles(prepare(read_export([source], load_layout("hfea"))))
    born = cycles.born[cycles.heartbeat == 1]
    seen = rows[~rows["Number of foetal sacs with fetal pulsation"].isin(["", "0"])]
    seen = seen[
        (seen["Type of treatment - IVF or DI"] == "IVF") & (seen["Heart one birth outcome"] != "Lost to Follow Up")
    ]
    assert 1 - born.mean() == pytest.approx((seen["Number of live births"] == "0").mean(), abs=0.005)


def test_case_mix_alone_is_not_flagged_and_a_poor_clinic_is():
    found = compared(
        a=tally(900, 100), b=tally(800, 200), c=tally(700, 300), old=tally(100, 900), poor=tally(800, 200, 0.5)
    )
    assert {name: row.funnel for name, row in found.items() if row.funnel != "inside"} == {"poor": "below"}
    assert found["old"].observed_expected == pytest.approx(found["a"].observed_expected, abs=0.03)
    assert found["poor"].observed_expected < found["poor"].shrunken < found["poor"].shrunken_high < 1


def test_a_clinic_with_no_events_stays_and_a_small_count_is_withheld():
    found = compared(
        a=tally(900, 100), b=tally(900, 100), none=tally(8, 0, 0), few=tally(8, 0), failed=tally(200, 0, 0)
    )
    assert (found["none"].observed_expected, found["none"].funnel, found["failed"].funnel) == (None, "inside", "below")
    assert (found["few"].observed, found["few"].observed_expected, found["few"].shrunken) == (None, None, None)


def test_the_other_clinics_figures_do_not_depend_on_a_count_that_is_withheld():
    others = {"a": tally(100, 0), "b": tally(100, 0)}
    one, four = (compared(**others, few=tally(10, 0, level)) for level in (0.25, 1))
    assert one == four


def test_a_viewer_sees_only_her_clinic_and_no_network_that_she_could_undo():
    hers, clinics = Visible(frozenset("a")), dict.fromkeys("abcd", tally(900, 100))
    assert list(compared(hers, **clinics)) == ["a"]
    assert compared(hers, a=clinics["a"], b=clinics["b"]) == {}
    tallies = examine(export(), 0.01)[1]
    for others, shown in (("bcd", True), ("b", False)):
        latest, periods, _ = indicators(tallies, dict.fromkeys(others, tallies), CalendarUnit.QUARTER, hers.may_pool)
        assert any(row.network is not None for row in (*latest, *periods)) == shown


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(0.2, 3000), st.sampled_from([0.1, 0.3]))
def test_the_limits_are_the_negative_binomial_s(expected, between):
    funnel = Funnel(np.array([1e12]), np.array([1.0]), np.array([1.0]), between)
    low, high = (each[0] * expected for each in funnel.limits(np.array([expected]), OUTER))
    counts = stats.nbinom(between**-2, between**-2 / (between**-2 + expected))
    assert counts.cdf(np.ceil(low) - 1) <= OUTER < counts.cdf(np.ceil(low))
    assert counts.sf(np.floor(high)) <= OUTER < counts.sf(np.floor(high) - 1)


@pytest.mark.skipif(not NETWORK.exists(), reason="../shared is absent.")
def test_ridge_falls_at_implantation_in_2024_and_is_ordinary_before():
    found = {
        path.name.partition(".")[0]: examine(
            read_export([Source(path.name, path.read_bytes())], as_of=date(2026, 6, 30)), 0.01
        )
        for path in NETWORK.iterdir()
    }
    assert [name for name, (findings, *_) in found.items() if findings.alerts] == ["ridge"]
    ridge = found["ridge"][0]
    assert (ridge.signals[0].stage, ridge.signals[0].since) == (ChartedStage.IMPLANTATION, date(2024, 1, 1))
    assert (ridge.move.since, round(ridge.move.ratio, 1)) == (date(2024, 1, 1), 0.5)
    network = {name: each[1] for name, each in found.items()}
    for period, outside in ((latest_period(network), ["ridge"]), ((0, month_of(date(2023, 12, 31))), [])):
        births = compare(network, *period, network, lambda _: True)[0]["births"]
        assert [row.clinic for row in births if row.funnel != "inside"] == outside
