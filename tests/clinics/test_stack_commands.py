"""Nothing is lost or locked by git's, DVC's or SQLite's own commands, or by a kill."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ivfml import Workspace
from ivfml.data.read.source import Source
from ivfml.errors import WorkspaceError
from ivfml.operations.clinics import retracting
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace import changes, git
from ivfml.workspace.snapshot import Snapshot
from ivfml.workspace.store import Store
from tests.clinics.test_dvc import dvc, run
from tests.clinics.years import FIRST, LATER, MODEL, PARAMS, export

pytestmark = pytest.mark.filterwarnings("ignore::ivfml.errors.IvfmlWarning")


@pytest.fixture
def root(tmp_path):
    root = Workspace.create(tmp_path / "network").root
    add(root, "first")
    return root


def add(root, content, name="cycles.csv", clinic="harbour", layout="native"):
    changes.add_export(root, clinic, [Source(name, content.encode())], layout, None)


def held(root):
    store = Store.of(root)
    return {name: store.fetch(name, each.files[0]).decode() for name, each in Snapshot.at(root).exports.items()}


def save_trial(root):
    """As `dvc exp run --temp -S seed=1` leaves it, without the training."""
    tried = git.draft(root, "HEAD", {"params.yaml": b"seed: 1\n"})
    base = Snapshot.at(root).revision
    run(root, "git", "update-ref", f"refs/exps/{base[:2]}/{base[2:]}/tried", tried)


@pytest.mark.slow
def test_applying_an_older_trial_keeps_its_settings_and_the_exports_since(root):
    add(root, "second", layout="based_on: native\n")
    save_trial(root)
    add(root, "third", name="later.csv", layout="based_on: native\ndates: day_first\n")
    add(root, "new", clinic="lakeside")
    before = Snapshot.at(root).exports
    dvc(root, "exp", "apply", "tried")
    dvc(root, "gc", "--workspace", "--force")
    assert held(root) == {"harbour": "third", "lakeside": "new"}
    changes.commit_settings(root)
    assert (Snapshot.at(root).params.seed, Snapshot.at(root).exports) == (1, before)
    assert run(root, "git", "status", "--porcelain") == ""
    assert [path.read_text() for path in sorted(root.glob("exports/*/data/*.csv"))] == ["third", "new"]


@pytest.mark.slow
def test_an_older_export_that_was_committed_with_a_trial_is_not_built_on(root):
    save_trial(root)
    add(root, "second", name="later.csv")
    dvc(root, "exp", "apply", "tried")
    run(root, "git", "commit", "-am", "Keep the trial")
    with pytest.raises(WorkspaceError, match="brought back earlier exports") as refused:
        add(root, "third")
    restore, commit, checkout = (each.split() for each in str(refused.value).split("`")[3::2])
    run(root, *restore)
    run(root, *commit, "-m", "Restore")
    dvc(root, *checkout[1:])
    changes.commit_settings(root)
    assert (held(root), Snapshot.at(root).params.seed) == ({"harbour": "second"}, 1)


def test_applying_an_older_trial_does_not_silently_share_a_clinic_again(root):
    save_trial(root)
    (root / "params.yaml").write_text("clinics: {harbour: {share: false}}\n")
    changes.commit_settings(root)
    dvc(root, "exp", "apply", "tried")
    with pytest.raises(WorkspaceError, match=r"params\.yaml has changed since the trial"):
        changes.commit_settings(root)
    (root / "params.yaml").write_text("seed: 1\nclinics: {harbour: {share: false}}\n")
    assert changes.commit_settings(root)


def test_gc_with_an_earlier_revision_checked_out_loses_nothing(root):
    add(root, "second")
    run(root, "git", "checkout", "HEAD~1")
    dvc(root, "gc", "--workspace", "--force")
    run(root, "git", "checkout", "main")
    changes.commit_settings(root)
    assert (Store.of(root).cache / Snapshot.at(root).exports["harbour"].files[0].address).read_text() == "second"


@pytest.mark.parametrize(
    "commands",
    [
        ["update-index --split-index"],
        ["config core.splitIndex true", "add --renormalize ."],
        ["config feature.manyFiles true", "update-index --index-version 4 --untracked-cache", "status"],
        ["gc --aggressive --prune=now", "commit-graph write --reachable"],
    ],
    ids=lambda commands: commands[0],
)
def test_however_git_keeps_its_files_an_export_can_be_added(root, commands):
    for content in ("second", "third"):
        for command in commands:
            run(root, "git", *command.split())
        add(root, content, name=f"{content}.csv")
        assert (held(root), run(root, "git", "status", "--porcelain")) == ({"harbour": content}, "")


@pytest.fixture
def case_ignored(root, monkeypatch):
    """Imitates such a disk for the exports: a name stands for an existing file's that differs only in case."""
    listdir = os.listdir

    def existing(path):
        if isinstance(path, str | bytes | Path) and (given := Path(os.fsdecode(path))).parent == folder:
            return next((folder / each for each in listdir(folder) if each.lower() == given.name.lower()), path)
        return path

    def imitate(owner, name):
        real = getattr(owner, name)
        paths = 2 if name == "replace" else 1
        monkeypatch.setattr(owner, name, lambda *all, **terms: real(*map(existing, all[:paths]), *all[paths:], **terms))

    folder = root / "exports/harbour/data"
    for name in ("stat", "lstat", "unlink", "chmod", "replace"):
        imitate(os, name)
    imitate(Path, "read_bytes")


@pytest.mark.parametrize("content", ["first", "second"])
def test_a_name_that_differs_only_in_case_loses_no_file(root, case_ignored, content):
    add(root, content, name="Cycles.csv")
    assert held(root) == {"harbour": content}
    assert (root / "exports/harbour/data/Cycles.csv").read_text() == content
    committed = git.read(root, "HEAD", ["exports/harbour/data/"])[1]
    assert list(committed) == [each for each in git.tracked(root) if "harbour/data/" in each]
    assert list(committed) == ["exports/harbour/data/Cycles.csv.dvc"]


def test_doctor_leaves_a_fresh_clone_usable(workspace, tmp_path):
    run(tmp_path, "git", "clone", workspace.root, "clone")
    for _ in range(2):
        assert Workspace.open(tmp_path / "clone").doctor().set_index("check")["health"]["record"] == "ok"
    assert (tmp_path / "clone/mlflow.db").exists()


@pytest.mark.parametrize("columns", ["id, 'another', family, number", "NULL, clinic, family, number"])
def test_replace_rewrites_no_decision_in_an_earlier_releases_record_either(workspace, columns):
    replace = f"REPLACE INTO ivfml_decisions SELECT {columns}, 9, '{{}}' FROM ivfml_decisions"
    with closing(sqlite3.connect(workspace.root / ".ivfml/record.db")) as database:
        with pytest.raises(sqlite3.IntegrityError, match="append-only"), database:
            database.execute(replace)
        database.execute("DROP TRIGGER ivfml_decisions_no_insert")
        workspace.reject(*MODEL, 1, reason="Withdrawn")
        with pytest.raises(sqlite3.IntegrityError, match="append-only"), database:
            database.execute(replace)


@pytest.mark.parametrize("step", ["folder.write_whole", "changes.set_exports", "stored_totals.start_afresh"])
@pytest.mark.parametrize(("clinic", "left"), [("harbour", FIRST), ("lakeside", None)])
def test_a_retraction_that_is_cut_short_and_run_again_takes_back_one_export(workspace, monkeypatch, step, clinic, left):
    (workspace.root / "params.yaml").write_text(PARAMS.replace("  lakeside: {families: []}\n", ""))
    workspace.add("harbour", export("harbour"), as_of=LATER)
    module, name = step.split(".")
    real = getattr(owner := getattr(retracting, module), name)

    def cut_short(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, cut_short)
        with pytest.raises(KeyboardInterrupt):
            workspace.retract(clinic, reason="A mistake")
    assert workspace.retract(clinic, reason="A mistake").as_of == left
    assert getattr(Snapshot.at(workspace.root).exports.get(clinic), "as_of", None) == left
    assert len(workspace.events()) == 1
    assert not list(OpenWorkspace.open(workspace.root, catch_up=False).state.glob("retracting*"))
