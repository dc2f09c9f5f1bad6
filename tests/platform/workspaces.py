"""One small simulated workspace, retrained once, and ways to drive a copy of it."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from datetime import date
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
from filelock import FileLock

from ivfml.cli import telling_errors
from ivfml.cli.app import app
from ivfml.data.read.source import Source
from ivfml.operations.retraining import running
from ivfml.operations.retraining.steps import Steps
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace import changes

PLANTED = "ZQXPLANTED"
AS_OF = date(2025, 6, 30)
PATIENTS = {"harbour": 3000, "meadow": 30}
PARAMS = "families: [live_birth, transfer]\nmethods: {folds: 3}\n"
COMMAND = [sys.executable, "-m", "ivfml"]
WITHOUT_POSIX = """
import os, signal, subprocess

for name in ("fork", "forkpty", "killpg", "setsid", "setpgid", "getpgid", "mkfifo", "wait3", "wait4", "chown"):
    vars(os).pop(name, None)
for name in ("pause", "alarm", "setitimer", "sigwait"):
    vars(signal).pop(name, None)

def start(self, *arguments, real=subprocess.Popen.__init__, **options):
    assert not (options.get("pass_fds") or options.get("preexec_fn"))
    real(self, *arguments, **options)

subprocess.Popen.__init__ = start
"""


def at_start(folder, code):
    """The variable with which every Python process first runs this code."""
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])}


def environment(**more):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path} | {name: str(value) for name, value in more.items()}


def ivfml(*arguments, cwd, **variables):
    """The command in a process of its own. A retraining starts the real servers."""
    words = [*COMMAND, *map(str, arguments)]
    return subprocess.run(words, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=900)


def command(*arguments, cwd):
    """As `ivfml`, in this process and with no servers, which spares it seconds of imports."""
    # `predict` writes bytes.
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True), io.StringIO()
    with chdir(cwd), without_servers(), redirect_stdout(out), redirect_stderr(err):  # noqa: SIM117
        with pytest.raises(SystemExit) as ended, telling_errors():
            app(list(map(str, arguments)), prog_name="ivfml")
    return subprocess.CompletedProcess(arguments, ended.value.code, out.buffer.getvalue().decode(), err.getvalue())


@contextmanager
def without_servers():
    """Every retraining takes its steps in this process, whoever asks for it."""
    with patch.object(running, "_run_in_child", lambda plan, progress: Steps(plan, progress).complete()):
        yield


@pytest.fixture
def no_servers():
    with without_servers():
        yield


def made_once(tmp_path_factory, name, make):
    """A folder that `make` fills once a run, however many processes run the tests. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.with_suffix(".made").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            folder.with_suffix(".made").touch()
    return folder


def results(finished):
    assert finished.stdout, finished.stderr
    return {f"{row['clinic']}.{row['family']}": row for row in json.loads(finished.stdout)["results"]}


@cache
def _history(clinic):
    return simulate(Clinic(clinic, PATIENTS[clinic], dirty=0.002), seed=len(clinic))


def export(clinic, as_of=AS_OF):
    """Every patient id, and one unreadable cell, carries the planted word."""
    table = _history(clinic).table(as_of).astype({"bmi": object})
    table["patient_id"] = f"{PLANTED}{clinic}" + table["patient_id"]
    table.loc[table.index[3], "bmi"] = PLANTED
    return table


def add(root, clinic, table, as_of=AS_OF):
    changes.add_export(root, clinic, [Source("cycles.csv", table.to_csv(index=False).encode())], "native", as_of)


def create(root):
    changes.create(root)
    (root / "params.yaml").write_text(PARAMS)
    for clinic in PATIENTS:
        add(root, clinic, export(clinic))
    return root


def _retrained(tmp_path_factory, name, retrain):
    def make(home):
        finished = retrain(create(home / "first"))
        assert finished.returncode == 0, finished.stdout + finished.stderr
        (home / "stdout").write_text(finished.stdout)
        (home / "stderr").write_text(finished.stderr)
        # Moved, so that every test also shows that nothing depends on where it was made.
        (home / "first").rename(home / "moved here")

    return made_once(tmp_path_factory, name, make) / "moved here"


@pytest.fixture(scope="session")
def retrained(tmp_path_factory):
    """harbour has a `live_birth` champion and meadow is too small for any. Do not change it."""
    return _retrained(tmp_path_factory, "retrained", lambda root: command("retrain", cwd=root))


@pytest.fixture(scope="session")
def retrained_on_servers(tmp_path_factory):
    """The same by the real flow, and without the calls that Windows lacks. For slow tests."""

    def retrain(root):
        (scratch := root.parent / "tmp").mkdir()
        return ivfml("retrain", cwd=root, TMPDIR=scratch, **at_start(root.parent, WITHOUT_POSIX))

    return _retrained(tmp_path_factory, "retrained-on-servers", retrain)


@pytest.fixture
def workspace(retrained, tmp_path):
    return Path(shutil.copytree(retrained, tmp_path / "a copy"))


def lose(root, file):
    """Delete a stored file from DVC's cache, with its spare."""
    for path in (root / ".dvc/cache").rglob(f"*{file.md5[2:]}"):
        path.unlink()
