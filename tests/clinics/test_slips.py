"""Each slip ends with the same champions as before, and a message that names the cause and the way back."""

import errno
import shutil
import subprocess
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
from dulwich import porcelain

from ivfml import Workspace
from ivfml.data.read.frames import frame_source
from ivfml.errors import ExportRefusedError, IvfmlError, IvfmlWarning, WorkspaceError
from ivfml.workspace import changes, git
from ivfml.workspace.snapshot import Snapshot
from tests.clinics.years import FIRST, LATER, LATEST, MODEL, PARAMS, champions, command, export, retrain

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:No retraining has yet seen")]

BEFORE = {"harbour.multi_cycle": 1}


def unchecked(workspace, table, as_of, accept):
    """Adds an export as release 0.1.0 did, which knew none of these rules, and retrains."""
    (workspace.root / "params.yaml").write_text(f"{PARAMS}checks: {{accept: [{accept}]}}\n")
    changes.add_export(workspace.root, "harbour", [frame_source(table, "cycles")], "native", as_of)
    return retrain(workspace)


@pytest.mark.parametrize(
    ("clinic", "sent", "as_of", "told"),
    [
        ("harbour", lambda: export("lakeside"), LATER, "not this clinic's.*add the right file.*ivfml retract harbour"),
        ("harbor", lambda: export("harbour"), LATER, "export of harbour.*ivfml rename"),
        ("harbour", lambda: export("harbour", date(2024, 9, 30)), LATER, "after its last cycle.*--as-of"),
        (
            "harbour",
            lambda: export("harbour").replace({"live_births": {"": "0"}}).fillna({"live_births": 0}),
            LATER,
            "written as 0.*blank",
        ),
    ],
    ids=["another clinic's file", "a second name", "a late date", "pending as 0"],
)
def test_a_slip_is_not_added_and_the_right_file_is(workspace, clinic, sent, as_of, told):
    with pytest.raises(ExportRefusedError, match=told):
        workspace.add(clinic, sent(), as_of=as_of)
    assert not retrain(workspace).due
    assert champions(workspace) == BEFORE
    assert workspace.add("harbour", export("harbour"), as_of=LATER).refusals == []


def test_one_mistyped_date_does_not_date_the_export(workspace):
    table = export("harbour", date(2024, 9, 30)).astype({"cycle_date": str})
    table.loc[table.index[100], "cycle_date"] = "2042-03-01"
    assert date(2024, 9, 1) < workspace.add("harbour", table).as_of <= date(2024, 9, 30)


def test_a_late_date_that_was_once_accepted_blocks_no_correct_export(workspace):
    unchecked(workspace, export("harbour", date(2024, 9, 30)), LATER, "as_of_near_last_cycle")
    assert workspace.add("harbour", export("harbour", date(2025, 6, 30)), as_of="2025-06-30").warnings == []


def test_an_older_export_says_why_it_changes_no_champion(workspace):
    with pytest.warns(IvfmlWarning, match="changes no champion.*ivfml retract harbour"):
        workspace.add("harbour", export("harbour", date(2024, 5, 31)), as_of="2024-05-31")
    for alerts in (retrain(workspace).alerts, workspace.status()["alerts"][0]):
        assert any("changes no champion" in alert for alert in alerts)
    assert champions(workspace) == BEFORE


def test_a_mistaken_export_is_taken_back_with_its_decisions(workspace):
    patients, status = export("harbour").tail(40), workspace.status()
    served = workspace.predict(*MODEL, patients)
    wrong = export("harbour")
    later = pd.to_datetime(wrong["cycle_date"]) > "2023-09-01"
    wrong.loc[later & (wrong.index % 4 > 0) & (pd.to_numeric(wrong["live_births"]) > 0), "live_births"] = 0
    unchecked(workspace, wrong, LATER, "outcomes_kept")
    caused = champions(workspace)
    assert caused != BEFORE

    assert "version 1 serves" in command(workspace, "retract", "harbour", "--reason", "A test system's", "--yes")
    pd.testing.assert_frame_equal(workspace.predict(*MODEL, patients), served)
    pd.testing.assert_frame_equal(workspace.status().drop(columns=LATEST), status.drop(columns=LATEST))
    assert set(workspace.doctor()["health"]) == {"ok"}
    with pytest.raises(IvfmlError, match="retracted"):
        workspace.approve(*MODEL, 2)

    # Retracting hides nothing: the same export brings the same end again.
    assert workspace.add("harbour", wrong, as_of=LATER).changed
    assert retrain(workspace).due
    assert bool(champions(workspace)) == bool(caused)
    assert champions(workspace) != BEFORE

    workspace.retract("harbour", reason="Again")
    assert champions(workspace) == BEFORE
    (workspace.root / "params.yaml").write_text(PARAMS)
    assert workspace.add("harbour", export("harbour"), as_of=LATER).refusals == []
    assert "suspended" not in retrain(workspace).decisions


def test_a_withdrawal_since_stands_and_a_first_export_can_be_taken_back(workspace):
    workspace.add("harbour", export("harbour"), as_of=LATER)
    retrain(workspace)
    workspace.reject(*MODEL, 1, reason="Withdrawn", seen=len(workspace.history(*MODEL)))
    assert workspace.retract("harbour", reason="A mistake").restored
    assert champions(workspace) == {}
    assert not workspace.retract("harbour", reason="That one too").restored
    with pytest.warns(IvfmlWarning, match="lakeside"):
        assert workspace.status().empty
    assert workspace.add("harbour", export("meadow", FIRST)).refusals == []


@pytest.mark.parametrize("as_released", [False, True])
def test_a_lost_record_stops_everything(workspace, as_released):
    workspace.reject(*MODEL, 1, reason="Withdrawn")
    (workspace.root / ".ivfml").rename(workspace.root.parent / "kept")
    if as_released:
        (workspace.root / ".git" / "ivfml-record").unlink()
    for act in (workspace.retrain, workspace.status, lambda: workspace.add("harbour", export("harbour"))):
        with pytest.raises(WorkspaceError, match=r"record is lost.*ivfml restore"):
            act()
    assert workspace.doctor().query("health == 'fault'")["check"].to_list() == ["record"]
    shutil.rmtree(workspace.root / ".ivfml")
    (workspace.root.parent / "kept").rename(workspace.root / ".ivfml")
    assert champions(workspace) == {}


def test_an_older_copy_of_the_record_is_noticed(workspace, trained):
    workspace.reject(*MODEL, 1, reason="Withdrawn")
    shutil.copy(trained / ".ivfml" / "record.db", workspace.root / ".ivfml")
    with pytest.raises(WorkspaceError, match="older than it was"):
        Workspace.open(workspace.root).status()


@pytest.mark.skipif(not shutil.which("git"), reason="It needs the git program.")
def test_with_an_earlier_revision_checked_out_nothing_is_committed_and_a_back_up_is_whole(workspace, tmp_path):
    workspace.add("harbour", export("harbour"), as_of=LATER)
    subprocess.run(["git", "checkout", "--quiet", "HEAD~2"], cwd=workspace.root, check=True)
    for act in (workspace.retrain, lambda: workspace.add("lakeside", export("lakeside"))):
        with pytest.raises(WorkspaceError, match=r"detached.*git switch main"):
            act()
    assert workspace.backup(tmp_path / "saved.tar.gz").files == 3
    assert champions(workspace) == BEFORE


@pytest.mark.parametrize("name", ["cycles.parquet", "new.parquet"])
def test_a_file_put_there_by_hand_is_noticed(workspace, name):
    path = workspace.root / "exports" / "harbour" / "data" / name
    path.write_bytes(frame_source(export("harbour"), "cycles").data)
    with pytest.raises(WorkspaceError, match=f"by hand.*ivfml add harbour exports/harbour/data/{name}"):
        workspace.retrain()
    assert champions(workspace) == BEFORE
    assert workspace.add("harbour", path).changed
    assert "fault" not in set(workspace.doctor()["health"])


@pytest.mark.parametrize("writes", [1, 3, 4, "commit"])
def test_after_a_full_disk_the_same_add_works(workspace, monkeypatch, writes):
    write, done = Path.write_bytes, []

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def filling(path, data):
        done.append(path)
        if len(done) >= writes:
            fail(write(path, data[: len(data) // 2]))
        return write(path, data)

    before, commit = Snapshot.at(workspace.root), git.commit
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        if writes == "commit":
            patch.setattr(git, "commit", lambda *given: fail() if "Add" in given[2] else commit(*given))
        else:
            patch.setattr(Path, "write_bytes", filling)
        workspace.add("harbour", export("harbour"), as_of=LATER)
    changes.commit_settings(workspace.root)
    state = porcelain.status(workspace.root)
    assert not any([*state.staged.values(), state.unstaged, state.untracked])
    assert (
        before.exports["harbour"]
        .files[0]
        .matches((workspace.root / "exports/harbour/data/cycles.parquet").read_bytes())
    )
    assert Snapshot.at(workspace.root) == before
    assert workspace.add("harbour", export("harbour"), as_of=LATER).changed
