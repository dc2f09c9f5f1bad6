"""A few of the trials of `python -m benchmarks.faults`. Each asserts for itself."""

import shutil
import subprocess

import pytest

from benchmarks import faults
from benchmarks.fault_rig import open_network, recover, versions
from benchmarks.runs import succeed

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("faults")]


def test_a_run_killed_among_its_results_is_completed_by_the_next(rig):
    line = next(place for place, (_, text) in enumerate(rig.undisturbed[1].lines) if text.startswith("2/4"))
    assert faults.killed(rig, line, delay=0.02, everything=True) in ("2 of 4", "1 of 4", "0 of 4")


def test_a_full_disk_loses_nothing(rig):
    mount = ["unshare", "--user", "--map-root-user", "--mount", "true"]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    assert faults.full_disk(rig, None) == "4 of 4"


def test_a_kill_inside_a_git_commit_leaves_no_lock_in_the_way(rig, tmp_path):
    root = shutil.copytree(rig.trained, tmp_path / "workspace")
    (root / "params.yaml").write_text((root / "params.yaml").read_text() + "# edited\n")
    for leftover in (".ivfml/git.writing", ".git/index.lock", ".git/refs/heads/main.lock"):
        (root / leftover).touch()
    assert "Committed the changed settings" in succeed(root).said


def test_the_trials_notice_a_doubled_version(rig, tmp_path):
    root = shutil.copytree(rig.trained, tmp_path / "workspace")
    with open_network(root).mlflow.tracker() as tracker:
        (first,) = tracker.versions("harbour.transfer")
        tracker.client.create_model_version(first.name, first.source, first.run_id, first.tags)
    with pytest.raises(AssertionError, match="doubled"):
        recover(root, versions(root))
