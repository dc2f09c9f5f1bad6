"""Erasing, retracting, retiring and renaming, where they meet each other and a team's clones."""

import os
import shutil
import subprocess
from datetime import date

import pytest

from ivfml.errors import WorkspaceError
from ivfml.operations.exports import quality
from ivfml.operations.opening import OpenWorkspace
from tests.clinics.years import FIRST, LATER, champions, delivery, export, files_with, retrain

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:No retraining has yet seen")]
BETWEEN = date(2025, 6, 30)


def git(root, *arguments):
    later = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2090-01-01T00:00:00Z")
    who = "-c", "user.name=colleague", "-c", "user.email=colleague@localhost"
    subprocess.run(["git", *who, *arguments], cwd=root, env=os.environ | later, check=True, capture_output=True)


def test_a_retraction_is_not_misled_by_a_colleague_who_had_not_pulled(workspace):
    root = workspace.root
    git(root, "branch", "colleague")
    workspace.add("harbour", export("harbour", BETWEEN), as_of=BETWEEN)
    workspace.add("harbour", export("harbour"), as_of=LATER)
    assert retrain(workspace).champion != 1
    git(root, "switch", "colleague")
    git(root, "commit", "--allow-empty", "-m", "Work on something else")
    git(root, "switch", "-")
    git(root, "merge", "--no-edit", "colleague")
    assert workspace.retract("harbour", reason="A mistake").as_of == BETWEEN
    assert champions(workspace) == {"harbour.multi_cycle": 1}


def test_a_copy_that_has_not_pulled_builds_on_no_retracted_export_and_loses_no_settings(workspace):
    workspace.add("harbour", export("harbour", BETWEEN), as_of=BETWEEN)
    workspace.retract("harbour", reason="A mistake")
    git(workspace.root, "reset", "--hard", "HEAD~1")
    with pytest.raises(WorkspaceError, match=r"was retracted.*git pull"):
        workspace.add("harbour", delivery(export("harbour", BETWEEN), export("harbour")), update=True)
    workspace.retract("harbour", reason="A mistake")
    workspace.rename("harbour", "north")
    # Here `share: false` still stands under the old name, so the new one would lend.
    git(workspace.root, "reset", "--hard", "HEAD~1")
    with pytest.raises(WorkspaceError, match=r"renamed to north.*git pull"):
        workspace.add("north", export("harbour"), as_of=LATER)


def test_a_retraction_brings_back_the_check_from_before_a_rename(workspace):
    workspace.rename("harbour", "north")
    workspace.add("north", export("harbour"), as_of=LATER)
    retrain(workspace)
    workspace.retract("north", reason="A mistake")
    assert quality.report(OpenWorkspace.open(workspace.root), "north").as_of == FIRST


def test_a_patient_is_erased_from_a_clinic_whose_only_export_was_retracted(workspace):
    her = export("lakeside", FIRST)["patient_id"].iloc[0]
    workspace.retract("lakeside", reason="It does not join after all")
    assert files_with(her, workspace.root)
    workspace.erase("lakeside", her, reason="Consent")
    assert files_with(her, workspace.root) == []


def test_a_copy_that_is_behind_retracts_the_teams_latest_export(workspace, tmp_path):
    workspace.add("harbour", export("harbour"), as_of=LATER)
    git(workspace.root, "remote", "add", "origin", str(shutil.copytree(workspace.root / ".git", tmp_path / "team.git")))
    git(workspace.root, "reset", "--hard", "HEAD~1")
    assert workspace.retract("harbour", reason="A mistake").as_of == FIRST
    assert champions(workspace) == {"harbour.multi_cycle": 1}


def test_reinstating_a_clinic_brings_back_no_retracted_result(workspace):
    workspace.retract("harbour", reason="A mistake")
    workspace.retire("harbour")
    workspace.retire("harbour", undo=True)
    assert OpenWorkspace.open(workspace.root).record.results("harbour") == []
