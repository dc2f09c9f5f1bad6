"""Following git, the summary, and the schedule and interfaces on one machine."""

import re
import shutil
import signal
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import httpx
import pytest

from benchmarks import fault_rig
from benchmarks.fault_rig import open_network
from benchmarks.runs import COMMAND, Run, succeed, until
from ivfml.data.quality import Quality
from ivfml.errors import UsageError, WorkspaceError
from ivfml.operations import summary
from ivfml.operations.champions import monitoring
from ivfml.operations.exports import quality
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.services.deployment import Schedule
from ivfml.services.prefect_server import PrefectServer
from ivfml.workspace import changes, upstream

pytestmark = pytest.mark.slow


@pytest.fixture
def root(rig, tmp_path):
    return shutil.copytree(rig.trained, tmp_path / "workspace")


@pytest.fixture
def colleague(root, tmp_path):
    succeed(tmp_path, "git", "clone", root, "colleague")
    succeed(root, "git", "remote", "add", "origin", tmp_path / "colleague")
    return tmp_path / "colleague"


def edit(root, line):
    (root / "params.yaml").write_text(fault_rig.PARAMS + line)
    changes.commit_settings(root)


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("0 2 * *", "UTC", "number of fields"),
        ("0 2 * * 5L", "UTC", "Prefect cannot read"),
        ("0 2 30 2 *", "UTC", "never comes"),
        ("0 2 * * *", "London", "not a time zone"),
    ],
)
def test_a_wrong_schedule_is_explained(cron, zone, message):
    with pytest.raises(UsageError, match=message):
        Schedule(cron=cron, timezone=zone).next_run()


def test_the_next_run_is_prefects_where_programs_read_cron_differently():
    # Vixie cron wants the 1st to be an even weekday too, and would wait until 1 April.
    found = Schedule(cron="0 2 1 * */2", timezone="Europe/Paris").next_run(datetime(2027, 1, 2, 12, tzinfo=UTC))
    assert found.isoformat() == "2027-01-03T02:00:00+01:00"


def test_pulling_keeps_both_sides_commits(root, colleague):
    edit(colleague, "seed: 5\n")
    changes.commit_metrics(colleague, "theirs")
    changes.commit_metrics(root, "ours")
    fault_rig.add(root, "lakeside", fault_rig.EARLIER)
    upstream.pull(root)
    snapshot = Plan(open_network(root), Request()).snapshot
    assert (snapshot.params.seed, list(snapshot.exports)) == (5, ["harbour", "lakeside"])


def test_a_conflict_changes_nothing(root, colleague):
    edit(colleague, "seed: 5\n")
    edit(root, "seed: 6\n")
    with pytest.raises(WorkspaceError, match="conflict"):
        upstream.pull(root)
    assert (root / "params.yaml").read_text().endswith("seed: 6\n")
    assert succeed(root, "git", "status", "--porcelain").output == ""


def test_the_same_file_at_a_later_date_is_due_since_outcomes_have_matured(root):
    network = open_network(root)
    assert not Plan(network, Request()).due
    succeed(root, *COMMAND, "add", "harbour", "exports/harbour/data/cycles.csv", "--as-of", "2025-09-30")
    assert len(Plan(network, Request()).due) == 2


def test_a_champion_is_monitored_again_only_when_its_export_is_new(root):
    network = open_network(root)
    assert list(monitoring.monitor(network, only_new=True)) == []  # The retraining has monitored it.
    fault_rig.add(root, "harbour", fault_rig.LATER)
    assert [len(list(monitoring.monitor(network, only_new=True))) for _ in range(2)] == [1, 0]


def test_a_suspension_and_a_refused_export_are_told(root):
    from ivfml.registry.entries import GATE, Action
    from ivfml.registry.record import Note

    network = open_network(root)
    suspended = network.record.standing("harbour", "multi_cycle").then(Action.SUSPENDED, 1, GATE, "It overestimates.")
    refused = {"clinic": "meadow", "verdict": "error", "version": None}
    notes = [Note.of(each.model_validate(dict(each) | refused)) for each in network.record.results()]
    check = quality.latest(network, "harbour")
    export = check.export.model_copy(update={"clinic": "meadow"})
    notes.append(check.model_copy(update={"export": export, "report": Quality(refusals=["No dates."])}).note)
    network.record.append(decisions=suspended.decisions[-1:], notes=notes)
    told = summary.summarise(network, 0, [], [])
    assert told.text == "Suspended: harbour.multi_cycle v1. Awaiting review: harbour.transfer v1. Refused: meadow."
    assert (told.ok, told.refused[0].reason) == (False, "No dates.")


def test_one_machine_runs_its_schedule_and_tells_again_what_the_webhook_missed(root, webhook):
    webhook.status = 500
    run = Run(
        root,
        [
            *COMMAND,
            "schedule",
            "--cron",
            f"0 {(datetime.now(UTC).hour + 12) % 24} * * *",
            "--timezone",
            "Europe/London",
        ],
    )
    try:
        until(lambda: "Waiting for runs" in run.output or run.process.poll() is not None)
        assert run.process.poll() is None, run.said
        address, credential = re.search(r"Prefect: (\S+)  Sign in with (\S+)", run.output).groups()
        assert httpx.get(f"{address}/api/admin/version").status_code == 401
        with PrefectServer(api=f"{address}/api", credential=credential).client() as prefect:
            (deployment,) = prefect.post("/deployments/filter").json()
            assert deployment["concurrency_options"]["collision_strategy"] == "CANCEL_NEW"
            upcoming = {"flow_runs": {"state": {"type": {"any_": ["SCHEDULED"]}}}}
            until(lambda: prefect.post("/flow_runs/filter", json=upcoming).json(), pause=0.2)
            soonest = prefect.post("/flow_runs/filter", json=upcoming | {"sort": "EXPECTED_START_TIME_ASC"}).json()[0]
            due = datetime.fromisoformat(soonest["expected_start_time"]).astimezone(ZoneInfo("Europe/London"))
            assert f"The next run is at {due:%Y-%m-%d %H:%M}" in " ".join(run.output.split())
            started = prefect.post(f"/deployments/{deployment['id']}/create_flow_run", json={}).json()
            until(lambda: prefect.get(f"/flow_runs/{started['id']}").json()["end_time"], pause=0.2)
            ended = prefect.get(f"/flow_runs/{started['id']}").json()["state"]
    finally:
        run.kill(everything=False)
    run.wait()
    run.leaves_no_orphan()
    assert ended["type"] == "FAILED"
    assert "status 500" in ended["message"]
    assert "SECRETPATH" not in ended["message"] + run.output + run.said

    webhook.status = 200
    assert "Promoted: harbour.multi_cycle v1" in succeed(root, *COMMAND, "schedule", "--once").output
    assert [len(each["promoted"]) for each in webhook.heard] == [1, 1]
    assert summary.summarise(open_network(root), 0, [], []).text.startswith("Nothing new.")


def test_ui_shows_the_embedded_runs_and_models_behind_a_password(root):
    run = Run(root, [*COMMAND, "ui", "--no-browser", "--mlflow-port", "0", "--prefect-port", "0"])
    try:
        until(lambda: "Ctrl-C" in run.output or run.process.poll() is not None)
        found = re.findall(r"(\S+)  Sign in with (\w+):(\S+)", run.output)
        assert len(found) == 2, run.said
        mlflow, prefect = (httpx.Client(base_url=url, auth=(user, key), timeout=120) for url, user, key in found)
        champion = "/api/2.0/mlflow/registered-models/alias?name=harbour.multi_cycle&alias=champion"
        assert mlflow.get(champion, auth=None).status_code == 401
        run_id = mlflow.get(champion).json()["model_version"]["run_id"]
        assert "harbour" in mlflow.get("/get-artifact", params={"run_id": run_id, "path": "dossier.html"}).text
        assert all("<html" in each.get("/", follow_redirects=True).text for each in (mlflow, prefect))
        assert prefect.post("/api/flow_runs/filter").json()[0]["name"].startswith("retrain harbour at ")
        assert "harbour.multi_cycle" in prefect.post("/api/artifacts/filter").json()[0]["data"]
    finally:
        run.process.send_signal(signal.SIGTERM)
    assert run.wait() == 0
    run.leaves_no_orphan()
