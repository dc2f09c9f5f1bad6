"""Three simulated months of scheduled runs, on real Prefect, through an outage and a bad file."""

import subprocess
import sys
from datetime import date

import pytest

from benchmarks.record_system import PHONE, six_tables
from ivfml.operations.exports import versions
from ivfml.operations.opening import OpenWorkspace
from ivfml.services import deployment, prefect_server
from ivfml.simulate.clinic import Clinic, simulate
from tests.clinics.years import files_with
from tests.sources.systems import age, cycles, drop, load, tables

MONTHS = [date(2025, 3, 31), date(2025, 4, 30), date(2025, 5, 31), date(2025, 6, 30)]
SAVE = "import sys; from prefect.blocks.system import Secret; Secret(value=sys.argv[1]).save('harbour-emr')"


@pytest.mark.slow
def test_three_months_with_no_command_typed(workspace, folder, draft, tmp_path):
    root, database = workspace.root, tmp_path / "ZQXSECRET.db"
    (root / "params.yaml").write_text("families: [oocyte_yield]\nmethods: {folds: 2}\n")
    workspace.source("harbour", database="${secret.harbour-emr}", layout=draft)
    for command in (["init", "-q", "--bare", tmp_path / "origin"], ["remote", "add", "origin", tmp_path / "origin"]):
        subprocess.run(["git", *command], cwd=root, check=True)
    subprocess.run(["git", "push", "-q", "origin", "main"], cwd=root, check=True)
    harbour, opened, ended = simulate(Clinic("harbour", 300), seed=8), OpenWorkspace.open(root, catch_up=False), []
    with prefect_server.started(opened.state, None) as prefect:
        prefect.await_answer()
        variables = prefect.client_variables(opened.state)
        subprocess.run([sys.executable, "-c", SAVE, f"sqlite:///{database}"], env=variables, check=True)
        for month in MONTHS:
            load(f"sqlite:///{database}", six_tables(harbour.table(month)))
            drop(folder, tables(month))
            if month.month == 4:
                database.unlink()
            if month.month == 5:
                (folder / "cycles.csv").write_text("<html>Session expired</html>\n")
                age(folder / "cycles.csv")
            ended.append(deployment.run_once(root, prefect))
        with prefect.client() as api:
            runs = api.post("/task_runs/filter", json={"task_runs": {"name": {"like_": "pull "}}}).json()
    said = [each.message for each in ended]
    assert [each.completed for each in ended] == [True, False, False, True], said
    assert "Pulled: harbour, meadow." in said[0]
    assert "Pulled: meadow. Not pulled: harbour." in said[1]
    assert "Pulled: harbour. Not pulled: meadow." in said[2]
    assert "Pulled: harbour, meadow." in said[3]
    assert all("Models trained" in each for each in (said[0], said[3]))
    assert sorted(each["run_count"] for each in runs) == [1] * 7 + [4]
    assert sorted(each.clinic for each in versions.ever_sent(root, opened.record)) == ["harbour"] * 3 + ["meadow"] * 3
    assert cycles(workspace)["cycle_date"].max().month == 6
    heads = [(each / "refs/heads/main").read_text() for each in (root / ".git", tmp_path / "origin")]
    assert heads[0] == heads[1]
    assert not files_with(PHONE, root)
    assert not files_with("ZQXSECRET", root)
