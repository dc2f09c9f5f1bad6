"""A killed run, a lost worker, and the same results from a Dask worker that cannot see the workspace's cache."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil
import pytest

from ivfml.environment import offline_variables
from ivfml.operations.opening import OpenWorkspace
from ivfml.registry.tracking import Tracker
from tests.platform.test_retrain import LATER, prefect_states
from tests.platform.workspaces import COMMAND, PARAMS, add, environment, export, ivfml, results

pytestmark = pytest.mark.slow


def until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_run_survives_a_lost_worker_and_when_killed_leaves_no_orphan_and_loses_nothing(workspace):
    add(workspace, "harbour", export("harbour", LATER), LATER)
    (workspace / "params.yaml").write_text(PARAMS + "seed: 1")
    record, variables = OpenWorkspace.open(workspace).record, environment(IVFML_WORKERS=1)
    run = psutil.Popen([*COMMAND, "retrain"], cwd=workspace, env=variables, stderr=subprocess.DEVNULL)
    try:
        (worker,) = until(lambda: running(run, "spawn_main", grandchildren=True))
        worker.kill()
        (server,) = running(run, "prefect_server:_serve", grandchildren=False)
        (address,) = {each.laddr for each in server.net_connections() if each.status == "LISTEN"}
        assert address.ip == "127.0.0.1"
        asked = httpx.post(f"http://127.0.0.1:{address.port}/api/flows/count", trust_env=False, timeout=300)
        assert asked.status_code == 401
        until(lambda: record.version("harbour", "live_birth", 2) or run.poll() is not None)
        children = run.children(recursive=True)
    finally:
        run.kill()
        run.wait()
    until(lambda: not any(map(alive, children)), seconds=30)

    finished = ivfml("retrain", "--json", cwd=workspace)
    rows = results(finished)
    assert finished.returncode == 0
    assert not rows["harbour.live_birth"]["due"]
    assert rows["meadow.transfer"]["due"]
    tracker = Tracker(OpenWorkspace.open(workspace, catch_up=False).mlflow.uri)
    for name in ("harbour.live_birth", "harbour.transfer"):
        assert rows[name]["version"] == 2
        # Where the challenger is not promoted, the champion at the new level is version 3.
        logged = sorted(int(each.version) for each in tracker.client.search_model_versions(f"name = '{name}'"))
        assert logged == list(range(1, max(2, rows[name]["champion"]) + 1))
    assert tracker.aliases("harbour.live_birth") == {"champion": str(rows["harbour.live_birth"]["champion"])}
    assert "RUNNING" not in prefect_states(workspace, "flow_run").values()


def test_ctrl_c_while_the_workers_start_prints_no_traceback_and_leaves_nothing(workspace):
    (workspace / "params.yaml").write_text(PARAMS + "seed: 1")
    # A shell starts background jobs with Ctrl-C ignored.
    command = ["env", "--default-signal=INT", *COMMAND, "retrain"]
    variables = environment(IVFML_DEBUG=1)
    with psutil.Popen(command, cwd=workspace, env=variables, stderr=subprocess.PIPE, process_group=0) as run:
        until(lambda: running(run, "spawn_main", grandchildren=True))
        children = run.children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        assert b"Traceback" not in run.communicate()[1]
        assert run.wait() == 130
    assert not any(map(alive, children))


UNGUARDED_SCRIPT = """
import asyncio, json, os, signal, sys, threading
import pandas, psutil
from ivfml import Workspace

def state():
    threads, children = threading.active_count(), len(psutil.Process().children())
    return dict(os.environ), threads, children, signal.getsignal(signal.SIGTERM), os.getcwd()

async def cell():
    return [Workspace.open(root).retrain("meadow", "live_birth")["due"].item() for root in sys.argv[1:]]

before = state()
print(json.dumps([asyncio.run(cell()), state() == before, "prefect" in sys.modules]))
"""


def test_a_script_or_notebook_retrains_two_workspaces_and_is_left_as_it_was(workspace, tmp_path):
    (workspace / "params.yaml").write_text(PARAMS + "seed: 1")
    other = shutil.copytree(workspace, tmp_path / "other")
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    variables = {name: value for name, value in environment().items() if name not in offline_variables()}
    command = [sys.executable, "script.py", workspace, other, workspace]
    finished = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout.splitlines()[-1]) == [[True, True, False], True, False]


def running(run, word, *, grandchildren):
    """The run's processes whose command has the word. Others come and go while they are being listed."""
    found = []
    for each in run.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if word in " ".join(each.cmdline()) and (each.ppid() != run.pid) == grandchildren:
                found.append(each)
    return found


def test_a_dask_worker_reproduces_the_local_results_from_the_remote(workspace, tmp_path):
    from distributed import LocalCluster

    shutil.move(workspace / ".dvc/cache", tmp_path / "remote")
    (workspace / ".dvc/config.local").write_text(
        f"[core]\nremote = team\n['remote \"team\"']\nurl = {tmp_path}/remote\n"
    )
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        options = ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        worker = subprocess.Popen(
            [sys.executable, "-m", "dask", "worker", address, *options, "--local-directory", tmp_path],
            cwd=tmp_path,
            env=environment(PREFECT_HOME=tmp_path / "prefect"),
            stderr=subprocess.DEVNULL,
        )
        try:
            rows = results(ivfml("retrain", "--rev", "HEAD", "--json", cwd=workspace, IVFML_DASK_ADDRESS=address))
        finally:
            worker.kill()
            worker.wait()
    assert [row["reproduced"] for row in rows.values()] == [True] * 4, rows
