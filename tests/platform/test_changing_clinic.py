"""A workspace through a fall in a simulated clinic's results. It is trained by the retraining's own steps."""

import re
import shutil
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ivfml import Workspace
from ivfml.errors import UsageError
from ivfml.families.cohort import prepare
from ivfml.models.model import Model
from ivfml.operations.champions import monitoring, reviews, serving, status
from ivfml.operations.exports import stored_totals
from ivfml.operations.opening import DecisionError, OpenWorkspace
from ivfml.operations.retraining import planning, running, worker
from ivfml.operations.retraining.planning import Request
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace import changes
from ivfml.workspace.snapshot import Snapshot
from tests.platform.workspaces import add

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("changing")]
MODEL = "own", "transfer"
BEFORE, CHANGE, AFTER = date(2023, 12, 31), date(2024, 1, 1), date(2024, 9, 30)
PARAMS = "families: [transfer]\nmethods: {folds: 3}\n"
MARKED = "clinics: {own: {unrepresentative: [{first: 2024-01-01, last: 2024-09-30}]}}\n"


@cache
def history():
    return simulate(Clinic("own", 4500, steps=((CHANGE, -1.3),)), seed=3)


def retrain(workspace, params="", request=None):
    (workspace.root / "params.yaml").write_text(PARAMS + params)
    return [row for row in running.retrain(workspace, request or Request(), servers=False) if row.due]


def shift(workspace):
    return serving.champion(workspace, *MODEL).model.predictor.journey.stages["implantation"].level.path[0][0]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Version 1 is from before the fall, and version 2, the champion, selected nine months after it."""
    root = tmp_path_factory.mktemp("changing") / "network"
    changes.create(root)
    for day in (BEFORE, AFTER):
        add(root, "own", history().table(day), day)
        retrain(OpenWorkspace.open(root, catch_up=False), request=Request(select=True))
    stored_totals.up_to_date(OpenWorkspace.open(root, catch_up=False))
    return root


@pytest.fixture
def changed(built, tmp_path):
    return OpenWorkspace.open(shutil.copytree(built, tmp_path / "network"), catch_up=False)


def test_the_fall_is_followed_and_told_and_monitor_says_the_same(changed):
    (row,) = status.status(changed)
    assert (row.champion, round(shift(changed))) == (2, -1)
    assert "fallen" in row.alerts[0]
    first, second = (Model.from_json(changed.version(*MODEL, version).model) for version in (1, 2))
    for model, day, words in ((first, BEFORE, "were told"), (second, AFTER, "are told")):
        cycles = prepare(history().export(day)).cycles.query("embryos_transferred > 0").tail(500)
        told = int(re.search(rf"{words} (\d+)%", row.alerts[0])[1]) / 100
        assert told == pytest.approx(1 - np.nanmean(model.probabilities(cycles)[:, 0]), abs=0.01)
    (watch,) = monitoring.monitor(changed)
    assert [alert.code for alert in watch.monitoring.raised] == ["stage_changed"]
    assert status.status(changed)[0].alerts == row.alerts
    with pytest.raises(DecisionError, match="has not learnt of a change"):
        reviews.rollback(changed, *MODEL, 1, actor="ann", reason="It looked better.")


def test_changed_code_refits_and_adds_no_version(changed, monkeypatch):
    decisions = changed.record.decisions()
    for module in (planning, worker):
        monkeypatch.setattr(module, "code_version", lambda: "edited")
    (row,) = retrain(changed)
    assert (row.version, row.verdict, changed.record.decisions()) == (2, "pass", decisions)


def test_taking_back_a_marked_period_brings_back_the_right_numbers(changed):
    right = shift(changed)
    retrain(changed, MARKED)
    assert abs(shift(changed)) < 0.3
    retrain(changed)
    assert shift(changed) == right
    assert retrain(changed) == []


def test_a_new_level_waits_for_approval_and_can_be_reproduced(changed):
    later = date(2024, 12, 31)
    add(changed.root, "own", history().table(later), later)
    waiting = "gate: {default: {min_events: 5000, approval_required: true}}\n"
    (row,) = retrain(changed, waiting)
    assert (row.version, row.verdict, row.champion, row.challenger) == (3, "insufficient_evidence", 2, 4)
    assert changed.version(*MODEL, 4).result.updates == 2
    assert not reviews.approve(changed, *MODEL, actor="ann").override
    assert serving.champion(changed, *MODEL).model.learnt_until > date(2024, 12, 1)
    assert retrain(changed, waiting, Request(reproduce=True))[0].reproduced


def test_a_replay_shows_the_fall_followed_and_changes_nothing(changed):
    add(changed.root, "own", history().table(), Clinic().last)
    (changed.root / "params.yaml").write_text(PARAMS + "seed: 1\n")
    before = Snapshot.at(changed.root).revision, changed.record.decisions()
    found = Workspace.open(changed.root).replay("own", every=9, start="2023-12-31")
    periods = found.results.set_index("first")
    followed, recent = periods.loc["2024-10-01"], periods.iloc[-1]
    table = history().table()
    during = pd.to_datetime(table["cycle_date"]).between("2024-10-01", "2025-06-30") & (
        table["embryos_transferred"] > 0
    )
    assert followed["served"] == pytest.approx(history().truth()["p_live_birth"][during].mean(), rel=0.15)
    assert min(followed["refitted"], followed["never_updated"]) > 1.6 * followed["observed_rate"]
    assert recent[["observed", "served"]].isna().tolist() == [True, False]
    assert found.summary.set_index("way")["error"].idxmin() == "Served"
    groups = found.groups.groupby("group")["cycles"].sum()
    assert groups["Fresh embryos"] + groups["Thawed embryos"] == pytest.approx(
        periods["cycles"][periods["observed"].notna()].sum(), abs=15
    )
    assert (Snapshot.at(changed.root).revision, changed.record.decisions()) == before
    with pytest.raises(UsageError, match="--from must lie between"):
        Workspace.open(changed.root).replay("own", start="2031-01-01")
