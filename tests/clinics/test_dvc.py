"""DVC's and git's own commands, run on a workspace."""

import json
import subprocess
import sys
from datetime import date

import pytest

from ivfml.errors import UsageError, WorkspaceError
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import trials, worker
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.operations.upkeep import doctor
from ivfml.workspace import changes
from ivfml.workspace.snapshot import Snapshot
from tests.clinics.years import LATER, MODEL, PARAMS, export
from tests.platform.workspaces import environment, lose


def run(root, *command):
    names = {f"GIT_{role}_{part}": "tester" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    variables = environment(DVC_SITE_CACHE_DIR=root.parent / "dvc-site", DVC_NO_ANALYTICS=1, **names)
    finished = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def dvc(root, *arguments):
    return run(root, sys.executable, "-m", "dvc", *arguments)


def plan(workspace):
    return Plan(OpenWorkspace.open(workspace.root), Request())


def checked(workspace):
    (job,) = plan(workspace).checks.values()
    return worker.check(job).report


def earlier_exports(workspace):
    return next(each for each in doctor.examine(workspace.root) if each.check == "earlier exports")


@pytest.fixture
def thinned(workspace):
    """harbour's next export lacks 40% of its failures."""
    table = export("harbour")
    failures = table[table["live_births"].astype(float) == 0].sample(frac=0.4, random_state=0)
    first = Snapshot.at(workspace.root).exports["harbour"].files[0]
    workspace.add("harbour", table.drop(failures.index), as_of=LATER)
    return first


pytestmark = pytest.mark.filterwarnings("ignore::ivfml.errors.IvfmlWarning")


@pytest.mark.slow
def test_the_history_survives_gc_and_is_in_a_plain_push(workspace, thinned, tmp_path):
    dvc(workspace.root, "remote", "add", "--default", "--local", "shared", tmp_path / "remote")
    dvc(workspace.root, "gc", "--workspace", "--force")
    dvc(workspace.root, "push")
    assert (tmp_path / "remote" / thinned.address).exists()
    assert "history_kept" in " ".join(checked(workspace).refusals)
    assert earlier_exports(workspace).health == "ok"
    assert json.loads(dvc(workspace.root, "status", "--json")).keys() == {"retrain"}
    assert run(workspace.root, "git", "status", "--porcelain") == ""


def test_an_export_is_refused_while_the_one_before_it_is_lost(workspace, thinned):
    lose(workspace.root, thinned)
    rule = f"lost_{thinned.md5[:8]}"
    with pytest.raises(WorkspaceError, match=f"cannot be compared with the previous one.*{thinned.md5}.*{rule}"):
        checked(workspace)
    assert thinned.md5 in earlier_exports(workspace).detail
    (workspace.root / "params.yaml").write_text(f"{PARAMS}checks: {{accept: [{rule}]}}")
    changes.commit_settings(workspace.root)
    assert checked(workspace).accepted


def test_a_previous_export_that_todays_rules_would_refuse_is_still_compared(workspace, thinned):
    (job,) = plan(workspace).checks.values()
    refused = job.previous.model_copy(update={"as_of": date(2045, 1, 1)})
    assert "history_kept" in " ".join(worker.check(job.model_copy(update={"previous": refused})).report.refusals)


@pytest.mark.slow
def test_experiments_can_be_compared_and_leave_the_record_and_the_branch_alone(workspace):
    root, record = workspace.root, OpenWorkspace.open(workspace.root).record
    before = record.position(), run(root, "git", "rev-parse", "main"), (root / "mlflow.db").read_bytes()
    dvc(root, "exp", "run", "--temp", "--name", "copy", "-S", "methods.folds=3")
    dvc(root, "exp", "run", "--name", "here", "-S", "methods.folds=4")
    _, baseline = json.loads(dvc(root, "exp", "show", "--json"))
    found = {each["name"]: each["revs"][0]["data"] for each in baseline["experiments"]}
    assert [found[name]["params"]["params.yaml"]["data"]["methods"]["folds"] for name in ("copy", "here")] == [3, 4]
    for each in found.values():
        assert 0.5 < each["metrics"]["metrics.json"]["data"]["harbour"]["multi_cycle"]["auc"] < 1
    assert (record.position(), run(root, "git", "rev-parse", "main"), (root / "mlflow.db").read_bytes()) == before


def test_a_trial_takes_settings_without_writing_them_and_compares_with_the_last_retraining(workspace, no_servers):
    opened, head = OpenWorkspace.open(workspace.root), Snapshot.at(workspace.root).revision
    settings = trials.parse_settings(["compete.multi_cycle=[gee]", "methods.folds=3"])
    request = trials.prepare(opened, Request(), settings)
    methods = Snapshot.at(workspace.root, request.revision).params.methods
    assert (methods.folds, methods.borrowing.clinics) == (3, 0)
    (tried,) = workspace.retrain(trial=settings).to_dict("records")
    recorded = opened.version(*MODEL, 1).result.metrics["log_loss"]
    # The trial's evidence leaves out a group that gets no number, and the record's takes it in.
    assert tried["metrics"]["n"] < tried["metrics"]["everyone.n"]
    assert tried["log_loss_change"] == tried["metrics"]["everyone.log_loss"] - recorded != 0
    assert (tried["decisions"], opened.record.standing(*MODEL).versions) == ([], [1])
    assert (Snapshot.at(workspace.root).revision, (workspace.root / "params.yaml").read_text()) == (head, PARAMS)
    with pytest.raises(UsageError, match="sede"):
        workspace.retrain(trial={"sede": 1})


@pytest.mark.parametrize("dask", [True, False])
def test_jobs_for_dask_carry_no_credential(workspace, thinned, monkeypatch, dask):
    keys = "access_key_id = OURKEY\nsecret_access_key = OURSECRET\nsession_token = OURTOKEN\n"
    remote = f"[core]\nremote = team\n['remote \"team\"']\nurl = s3://exports\nregion = eu-west-2\n{keys}"
    (workspace.root / ".dvc/config.local").write_text(remote)
    monkeypatch.setenv("IVFML_DASK_ADDRESS", "tls://127.0.0.1:1" if dask else "")
    (job,) = plan(workspace).checks.values()
    assert (job.store.remote["url"], job.store.remote["region"]) == ("s3://exports", "eu-west-2")
    assert ("OUR" in job.model_dump_json()) != dask


def test_the_workspace_has_the_suite_and_data_docs_without_an_id(workspace):
    assert json.loads((workspace.root / "expectations/ivfml.json").read_text())["expectations"]
    page = workspace.data_docs("harbour").read_text(encoding="utf-8")
    assert "harbour: the export is accepted" in page
    assert export("harbour")["patient_id"].iloc[0] not in page


def test_a_checkout_with_windows_line_endings_changes_no_digest(workspace, tmp_path):
    (tmp_path / "layout.yaml").write_text("based_on: native\ncolumns: {}\n")
    workspace.add("lakeside", export("lakeside"), layout=tmp_path / "layout.yaml", as_of=LATER)
    run(tmp_path, "git", "clone", "--config", "core.autocrlf=true", workspace.root, "clone")
    assert b"\r\n" in (tmp_path / "clone/expectations/ivfml.json").read_bytes()
    assert not changes.commit_settings(tmp_path / "clone")
    assert Snapshot.at(tmp_path / "clone") == Snapshot.at(workspace.root)
