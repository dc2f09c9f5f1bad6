"""Monitoring on simulated clinics whose changes are known."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ivfml.candidates.settings import Lineup
from ivfml.data.accepted import read_export
from ivfml.data.read.source import read_sources
from ivfml.models.options import Options
from ivfml.models.scope import Exclusion, where
from ivfml.monitoring.impact import Numbered, measure
from ivfml.monitoring.watch import monitor
from ivfml.promotion.policy import Policy
from ivfml.promotion.verdict import Monitoring, Verdict
from ivfml.reports.impact import who_has_a_figure
from ivfml.simulate.changes import changes_in_part
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.simulate.design import Shift
from ivfml.training.job import Job, train

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("monitoring")]

NETWORK = Path(__file__).parents[3] / "shared" / "data" / "network" / "2024-06-30"
POLICY = Policy()
CLINIC, TRAINED, CHANGE = Clinic(name="steady", patients=4000), date(2024, 6, 30), date(2024, 1, 1)


def trained(export, family, **more):
    return train(Job("clinic", family, export, Options(), POLICY, for_readers=False, **more)).model


@pytest.fixture(scope="module")
def steady():
    return simulate(CLINIC, seed=1)


@pytest.fixture(scope="module")
def collapsing():
    return simulate(replace(CLINIC, collapse=CHANGE), seed=1)


@pytest.fixture(scope="module")
def model(steady):
    return trained(steady.export(TRAINED), "multi_cycle")


@pytest.fixture(scope="module")
def rival(steady):
    return trained(steady.export(TRAINED), "transfer", lineup=Lineup(compete=("smooth",)))


@pytest.fixture(scope="module")
def next_cycle(steady):
    return trained(steady.export(TRAINED), "next_cycle")


def altered(history, column, change):
    export = history.export(TRAINED)
    cycles = export.cycles.copy()
    recent = cycles["cycle_date"] >= pd.Timestamp(CHANGE)
    cycles.loc[recent, column] = change(cycles[recent])
    return replace(export, cycles=cycles)


def test_a_steady_clinic_raises_no_alert(model, steady):
    early, late = (monitor(model, steady.export(day), POLICY) for day in (TRAINED, None))
    assert early.alerts == late.alerts == []
    assert (early.mature_cycles, early.judgement.verdict) == (0, Verdict.INSUFFICIENT_EVIDENCE)
    assert late.judgement.verdict is Verdict.PASS
    assert Monitoring.model_validate_json(late.model_dump_json()) == late
    quarters = next(exhibit for exhibit in late.exhibits if exhibit.name == "calibration-by-quarter")
    assert quarters.rows[-1][0] == "2025 Q3"  # ten months before the export: later failures must not be counted


def test_a_collapse_shows_in_early_outcomes_before_any_birth_is_mature(model, collapsing):
    found = monitor(model, collapsing.export(TRAINED), POLICY)
    assert found.mature_cycles == 0
    assert found.move.ratio == pytest.approx(0.53, abs=0.12)
    assert abs((found.move.since - CHANGE).days) <= 62
    assert "results have fallen at the stage of implantation" in found.alerts[0]
    assert "too high" in found.alerts[1]


def test_a_collapse_fails_a_champion_that_follows_no_level_once_births_mature(rival, collapsing):
    found = monitor(rival.model_copy(update={"level": None}), collapsing.export(), POLICY)
    assert found.judgement.verdict is Verdict.FAIL
    assert any(alert.startswith("The champion fails") for alert in found.alerts)


def test_next_cycle_is_warned_by_the_next_retrievals_transfer(next_cycle, steady, collapsing):
    # The rows' own retrievals all failed, so reading their heartbeats would raise an alert at any clinic.
    assert monitor(next_cycle, steady.export(TRAINED), POLICY).alerts == []
    alerts = monitor(next_cycle, collapsing.export(TRAINED), POLICY).alerts
    assert any("too high" in alert for alert in alerts)


def test_good_news_that_is_entered_late_is_not_a_collapse(model, steady):
    export = altered(steady, "heartbeats", lambda rows: rows["heartbeats"].where(rows["heartbeats"] == 0))
    assert monitor(model, export, POLICY).alerts == []
    cycles = export.cycles
    export = replace(export, cycles=cycles.assign(pregnancy=cycles["pregnancy"].where(cycles["heartbeats"].notna())))
    found = monitor(model, export, POLICY)
    (alert,) = found.alerts
    assert "Outcomes are overdue" in alert
    assert "heartbeats" in alert


@pytest.mark.parametrize(
    ("change", "alert"),
    [(lambda rows: rows["amh"] * 7.14, "Shift in amh"), (lambda rows: np.nan, "Shift in blank amh")],
    ids=["another unit", "no longer recorded"],
)
def test_a_changed_input_is_named(model, steady, change, alert):
    alerts = monitor(model, altered(steady, "amh", change), POLICY).alerts
    assert any(each.startswith(alert) for each in alerts)


def test_a_new_way_of_counting_eight_cell_embryos_is_an_alert_and_poor_fertilization_does_not_repeat_it(steady):
    def shifted(export):
        raised = monitor(model, export, POLICY).raised
        return [each.subject for each in raised if each.code == "input_shift"]

    model = trained(steady.export(TRAINED), "live_birth")
    assert shifted(altered(steady, "eight_cell_embryos", lambda rows: rows["fertilized"])) == ["eight_cell_embryos"]
    poor = simulate(changes_in_part(CLINIC, CHANGE)["fertilization"], seed=1)
    assert shifted(poor.export(date(2025, 6, 30))) == []


def test_older_patients_and_single_transfers_are_notes_and_no_alert(model):
    shifts = Shift("age", 4, CHANGE), Shift("double_transfers", -4, CHANGE)
    found = monitor(model, simulate(replace(CLINIC, shifts=shifts), seed=1).export(date(2025, 6, 30)), POLICY)
    assert (found.alerts, {"age", "embryos_transferred"} <= found.notes.keys()) == ([], True)


def test_a_small_shift_is_no_alert(model, steady):
    assert monitor(model, altered(steady, "amh", lambda rows: rows["amh"] * 1.1), POLICY).alerts == []


def test_an_export_older_than_the_model_has_nothing_to_say(model, steady):
    found = monitor(model, steady.export(date(2020, 6, 30)), POLICY)
    assert (found.cycles, found.alerts) == (0, [])


def test_an_export_without_patients_says_why_it_cannot_be_monitored(next_cycle, steady):
    export = steady.export()
    columns = {name: column for name, column in export.columns.items() if name != "patient_id"}
    assert "patient_id" in monitor(next_cycle, replace(export, columns=columns), POLICY).alerts[0]


@pytest.mark.skipif(not NETWORK.exists(), reason="../shared/data/network is absent")
@pytest.mark.parametrize(("clinic", "warned"), [("ridge", True), ("harbour", False)])
def test_the_shared_network(clinic, warned):
    export = read_export(read_sources([NETWORK / f"{clinic}.csv.gz"]), as_of=TRAINED)
    alerts = monitor(trained(export, "transfer"), export, POLICY).alerts
    assert bool(alerts) == warned
    assert all("results have fallen" in alert for alert in alerts)


@pytest.mark.skipif(not NETWORK.exists(), reason="../shared/data/network is absent")
@pytest.mark.parametrize(("clinic", "family"), [("harbour", "next_cycle"), ("lakeside", "pre_treatment")])
def test_a_journey_is_not_called_out_of_date_for_figures_that_it_never_served(clinic, family):
    model = trained(read_export(read_sources([NETWORK / f"{clinic}.csv.gz"]), as_of=TRAINED), family)
    later = read_export(read_sources([NETWORK.with_name("2026-06-30") / f"{clinic}.csv.gz"]), as_of=date(2026, 6, 30))
    found = monitor(model, later, POLICY)
    assert model.candidate == "journey"
    assert 0.9 < found.gap < 1.11
    assert not [alert for alert in found.alerts if "out of date" in alert]


def test_a_champion_that_follows_no_level_and_runs_a_sixth_too_high_is_told(rival, steady):
    model = rival
    high = model.level.model_copy(update={"shift": model.level.shift + 0.27})
    found = monitor(
        model.model_copy(update={"predictor": high.on(model.predictor), "level": None}), steady.export(), POLICY
    )
    assert found.judgement.verdict is not Verdict.FAIL
    assert [alert for alert in found.alerts if "out of date" in alert and "too high" in alert]


def test_a_group_that_loses_its_figure_does_not_look_like_a_change_for_the_rest(model, steady):
    fewer = model.model_copy(update={"withheld": (*model.withheld, Exclusion("Withheld", where("amh", "<", 1.5)))})
    export = Job("", model.family, steady.export(TRAINED), Options(), POLICY).followers.cohort.clinic
    found = measure(export, Numbered(1, model, ""), Numbered(2, fewer, ""))
    assert found.everyone.after.chance > found.everyone.before.chance
    assert all(group.before == group.after for group in [found.in_both, *found.by_age])
    same = f"{found.in_both.after.chance:.1%}"
    assert who_has_a_figure(found)[1:] == [f"For the others, the mean goes from {same} to {same}."]
