import shutil
from datetime import date
from pathlib import Path

import pytest
from dulwich import porcelain
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.data.read.source import Source
from ivfml.errors import ExportRefusedError, UsageError, WorkspaceError
from ivfml.families import catalogue
from ivfml.operations.exports import adding
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining.planning import Plan, Request
from ivfml.workspace import changes, git
from ivfml.workspace.manifest import stored_as
from ivfml.workspace.params import Params
from ivfml.workspace.snapshot import Snapshot
from ivfml.workspace.store import Store
from tests.platform.workspaces import command, export

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def empty(tmp_path, monkeypatch):
    """Made with no git identity and no git program."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL", "CONFIG_GLOBAL"):
        monkeypatch.delenv(f"GIT_{name}", raising=False)
    changes.create(tmp_path / "network")
    return OpenWorkspace.open(tmp_path / "network")


@pytest.fixture
def file(tmp_path):
    export("meadow").to_csv(tmp_path / "März export.csv", index=False)
    return tmp_path / "März export.csv"


def stored(network, revision="HEAD"):
    files = Snapshot.at(network.root, revision).exports["meadow"].files
    return [Store.of(network.root).fetch("meadow", each) for each in files]


def test_init_hands_out_the_root_files_which_state_the_defaults(empty):
    for name in ("params.yaml", "dvc.yaml"):
        assert (empty.root / name).read_text() == (CHECKOUT / name).read_text()
    written = Snapshot.at(empty.root).params
    assert written.model_copy(update={"gate": {}}) == Params()
    assert all(written.policy_at(None, family) == Params().policy_at(None, family) for family in catalogue.names())
    with pytest.raises(UsageError, match="not an empty folder"):
        changes.create(empty.root)


def test_earlier_exports_stay_in_history_and_git_stays_clean(empty, file, tmp_path):
    first = adding.add(empty, "meadow", [file])
    assert not adding.add(empty, "meadow", [file]).changed
    export("meadow", date(2026, 6, 30)).to_csv(later := tmp_path / "later.csv.gz", index=False)
    assert adding.add(empty, "meadow", [later]).rows > first.rows
    assert (stored(empty, first.revision), stored(empty)) == ([file.read_bytes()], [later.read_bytes()])
    state = porcelain.status(empty.root)
    assert not any([*state.staged.values(), state.unstaged, state.untracked])


def test_a_file_that_the_user_staged_is_not_committed_along(empty, file):
    shutil.copy(file, empty.root / "patients.dat")
    porcelain.add(empty.root, [empty.root / "patients.dat"])
    adding.add(empty, "meadow", [file])
    assert git.read(empty.root, "HEAD", ["patients"])[1] == {}


def test_an_edited_working_copy_is_neither_trained_on_nor_overwritten(empty, file):
    adding.add(empty, "meadow", [file])
    (copy,) = (empty.root / "exports/meadow/data").glob("*.csv")
    copy.write_bytes(edited := file.read_bytes() + b"\n")
    assert stored(empty) == [file.read_bytes()]
    with pytest.raises(UsageError, match="so that it is not lost"):
        adding.add(empty, "meadow", [file])
    assert adding.add(empty, "meadow", [copy]).changed
    assert stored(empty) == [edited]


def test_a_damaged_object_is_noticed_and_adding_the_file_again_repairs_it(empty, file):
    adding.add(empty, "meadow", [file])
    cached = Store.of(empty.root).cache / Snapshot.at(empty.root).exports["meadow"].files[0].address
    cached.chmod(0o644)
    cached.write_bytes(file.read_bytes().replace(b"fresh", b"fresh "))
    with pytest.raises(WorkspaceError, match="damaged in DVC's cache"):
        stored(empty)
    adding.add(empty, "meadow", [file])
    assert stored(empty) == [file.read_bytes()]


def test_a_clinic_keeps_its_layout(empty, tmp_path):
    export("meadow").rename(columns={"age": "Alter"}).to_csv(file := tmp_path / "own.csv", index=False)
    assert adding.add(empty, "meadow", [file]).refusals
    (layout := tmp_path / "layout.yaml").write_text("based_on: native\ncolumns:\n  age: Alter\n")
    assert not adding.add(empty, "meadow", [file], str(layout)).refusals
    layout.unlink()
    assert not adding.add(empty, "meadow", [file], as_of=date(2025, 7, 1)).refusals


@pytest.mark.parametrize("content", [b"", b"\x1f\x8b cut short"])
def test_what_cannot_be_read_is_not_added(empty, tmp_path, content):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(ExportRefusedError, match="Nothing was added"):
        adding.add(empty, "meadow", [tmp_path / "bad.csv"])
    assert empty.clinics() == []


@pytest.mark.parametrize("name", ["St Mary's", "../up", "a.b", "", "north\n"])
def test_a_clinics_name_is_a_slug(empty, file, name):
    with pytest.raises(UsageError, match="small letters"):
        adding.add(empty, name, [file])


@given(st.lists(st.text(max_size=8) | st.sampled_from(["a.csv", "A.csv", "../a.csv", "a.dvc"]), max_size=6))
@settings(derandomize=True, max_examples=200, database=None)
def test_stored_file_names_are_distinct_and_stay_in_their_folder(given_names):
    names = [file.name for file in stored_as([Source(name, b"") for name in given_names])]
    assert len({name.lower() for name in names}) == len(given_names)
    assert all(Path(name).name == name and name[0] != "." and not name.endswith(".dvc") for name in names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sead: 1", "Did you mean 'seed'"),
        ("gate: {default: {aproval_required: true}}", "Did you mean 'approval_required'"),
        ("gate: {livebirth: {alpha: 0.1}}", "Did you mean 'live_birth'"),
        ("clinics: {meadow: {checks: {max_set_aside: 7}}}", "max_set_aside"),
    ],
)
def test_a_mistake_in_the_parameters_is_named_and_not_committed(empty, text, message):
    before = Snapshot.at(empty.root).revision
    (empty.root / "params.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        changes.commit_settings(empty.root)
    assert Snapshot.at(empty.root).revision == before


def test_a_misspelt_opt_out_stops_the_run(empty, file):
    (empty.root / "params.yaml").write_text("clinics: {medow: {share: false}}")
    adding.add(empty, "meadow", [file])
    with pytest.raises(UsageError, match="Did you mean 'meadow'"):
        Plan(empty, Request())


def test_a_password_is_refused_in_the_file_that_git_keeps(empty):
    (empty.root / "services.yaml").write_text("record_url: postgresql://ivfml:hunter2@127.0.0.1/ivfml")
    with pytest.raises(UsageError, match="IVFML_RECORD_URL") as refusal:
        OpenWorkspace.open(empty.root)
    assert "hunter2" not in str(refusal.value)


def test_wrong_usage_exits_with_2_and_a_newer_format_with_1(empty, tmp_path):
    for folder, *arguments in ((tmp_path, "status"), (empty.root, "retrain", "--rev", "nowhere")):
        finished = command(*arguments, cwd=folder)
        assert (finished.returncode, finished.stdout, finished.stderr.count("\n")) == (2, "", 1)
    (empty.root / ".ivfml-version").write_text("99")
    finished = command("status", cwd=empty.root)
    assert finished.returncode == 1
    assert "Upgrade ivfml" in finished.stderr
