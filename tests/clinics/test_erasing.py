import gzip
import io
import shutil
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from ivfml import Workspace
from ivfml.data.accepted import read_export
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.frames import frame_source
from ivfml.data.read.source import Source
from ivfml.data.redaction import Redactor, Traces
from ivfml.data.settings import Checks, Limits
from ivfml.errors import IvfmlWarning, UsageError
from ivfml.operations.clinics.erasing import BEYOND_REACH
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace import git
from ivfml.workspace.snapshot import Snapshot
from tests.clinics.years import (
    FIRST,
    KILLED,
    LATER,
    MODEL,
    PARAMS,
    champions,
    command,
    export,
    files_with,
    holds,
    retrain,
)
from tests.platform.workspaces import environment

TABLE = export("harbour", FIRST)
HER = TABLE["patient_id"].head(2000).value_counts().index[0]
SMALL = TABLE[TABLE["patient_id"].isin([HER, *TABLE["patient_id"].head(40)])]
# Her cycles' ids need not spell out hers.
SMALL = SMALL.replace({each: f"C{number}" for number, each in enumerate(SMALL["cycle_id"])}).assign(note="")
SMALL.loc[SMALL.index[SMALL["patient_id"] != HER][0], "note"] = f"Eggs from {HER.lower()}.\nSee file."
EMBRYOS = SMALL.loc[SMALL["embryos_transferred"].astype(float) == 1, ["cycle_id"]].assign(grade="4AA")
NAMES = pd.DataFrame({"MRN": SMALL["patient_id"].unique()}).assign(
    Name=lambda names: names["MRN"].map({HER: "Zoe Quux"})
)


def workbook():
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as writer:
        dated = SMALL.assign(cycle_date=pd.to_datetime(SMALL["cycle_date"]))
        dated.to_excel(writer, sheet_name="Cycles", index=False, startrow=2, startcol=1)
        NAMES.to_excel(writer, sheet_name="Names", index=False)
    return file.getvalue()


def archive():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("cycles.csv", SMALL.drop(columns="embryo1_grade").to_csv(index=False))
        packed.writestr("embryos.csv", EMBRYOS.to_csv(index=False))
        packed.writestr("names.csv", NAMES.to_csv(index=False))
    return file.getvalue()


FORMATS = {
    "csv": lambda: f"A title\n\n{SMALL.to_csv(index=False)}\n{HER},a line cut short\n".encode(),
    "utf-16": lambda: SMALL.to_csv(index=False, sep=";", lineterminator="\r\n").encode("utf-16"),
    "gzip": lambda: gzip.compress(SMALL.to_csv(index=False).encode()),
    "parquet": lambda: frame_source(SMALL, "cycles").data,
    "xlsx": workbook,
    "zip": archive,
}


@pytest.mark.parametrize("kind", FORMATS)
def test_she_leaves_a_file_of_any_format_and_nobody_else_changes(kind):
    source, redactor = Source("export", FORMATS[kind]()), Redactor([load_layout()], Limits())
    traces = Traces.of({HER}, redactor.roster([source]))
    redacted = Source("export", redactor.redact(source, traces))
    assert holds(source.data, HER)
    assert not any(holds(redacted.data, word) for word in (HER, "Zoe", "cut short"))
    assert not any(holds(redacted.data, f"{cycle},4AA") for cycle in traces.cycle_ids)
    before, after = (
        read_export([each], as_of=FIRST, settings=Checks(accept=["as_of_near_last_cycle"])).cycles
        for each in (source, redacted)
    )
    pd.testing.assert_frame_equal(after, before[before["patient_id"] != HER].reset_index(drop=True))
    assert redactor.redact(source, traces) == redacted.data == redactor.redact(redacted, traces)


def test_a_short_number_is_looked_for_only_among_the_ids():
    numbers = SMALL["patient_id"].factorize()[0]
    table = SMALL.assign(patient_id=[f"{number:04}" for number in numbers], note="", afc=12)
    source, redactor = Source("a.csv", table.to_csv(index=False).encode()), Redactor([load_layout()], Limits())
    redacted = redactor.redact(source, Traces.of({"0012"}, redactor.roster([source])))
    assert redacted == table[numbers != 12].to_csv(index=False).encode() != source.data


def dvc(workspace, *arguments):
    variables = environment(DVC_SITE_CACHE_DIR=workspace.root / ".ivfml" / "dvc", DVC_NO_ANALYTICS=1)
    return subprocess.run(
        [sys.executable, "-m", "dvc", *arguments],
        cwd=workspace.root,
        env=variables,
        check=True,
        capture_output=True,
        text=True,
    ).stdout


@pytest.fixture
def remote(workspace, tmp_path):
    """It has every version, and harbour has sent a second one."""
    with (workspace.root / ".dvc" / "config").open("a") as config:
        config.write(f"    remote = shared\n['remote \"shared\"']\n    url = {(tmp_path / 'remote').as_posix()}\n")
    export("harbour").to_csv(tmp_path / "later.csv.gz", index=False)
    workspace.add("harbour", tmp_path / "later.csv.gz", as_of=LATER)
    return shutil.copytree(workspace.root / ".dvc/cache/files", tmp_path / "remote" / "files").parent


def test_she_is_nowhere_and_everything_still_works(workspace, remote, tmp_path):
    trained_at = Snapshot.at(workspace.root, "HEAD~1").revision
    with pytest.raises(UsageError, match="Nothing was erased"):
        workspace.erase("harbour", [HER, "a typing error"], reason="Consent")
    with pytest.raises(UsageError, match="--yes"):
        command(workspace, "erase", "harbour", HER, "--reason", "Consent")
    assert len(files_with(HER, remote)) == 2
    (workspace.root / "mine.csv").write_text(f"patient_id\n{HER}\n")

    done = workspace.erase("harbour", HER.upper(), reason=f"{HER} withdrew her consent")
    assert (done.files, done.cycles) == (2, (export("harbour")["patient_id"] == HER).sum())
    assert [place for place in done.beyond_reach if "mine.csv" in place]
    (workspace.root / "mine.csv").unlink()
    assert workspace.events()["reason"].to_list() == ["[id] withdrew her consent"]
    assert champions(workspace) == {"harbour.multi_cycle": 1}
    assert "up to date" in dvc(workspace, "status", "exports/harbour/data/later.csv.gz.dvc")

    with pytest.warns(IvfmlWarning, match="Dropped 1 erased"):
        assert not workspace.add("harbour", tmp_path / "later.csv.gz").changed
    with pytest.warns(IvfmlWarning, match="Dropped 1 erased"):
        workspace.add("harbour", export("harbour").query("patient_id == @HER or index % 50 == 0"), update=True)
    by_cycle_alone = TABLE.query("patient_id == @HER").assign(patient_id="", deleted="yes")
    assert workspace.add("harbour", by_cycle_alone, update=True).changed
    saved = workspace.backup(tmp_path / "saved.tar.gz")
    assert "no longer be reproduced" in saved.notes[0]
    restored = Workspace.restore(tmp_path / "saved.tar.gz", tmp_path / "restored")
    assert files_with(HER, workspace.root, remote, tmp_path / "saved.tar.gz", restored.root) == []
    assert "fault" not in set(restored.doctor()["health"])
    again = retrain(restored, revision=trained_at, reproduce=True)
    assert (again.reproduced, "erased" in again.note) == (False, True)
    with pytest.warns(IvfmlWarning, match="erased"):
        assert HER not in set(restored.cohort(*MODEL)["patient_id"])


@pytest.mark.parametrize(
    "after",
    ["ivfml.workspace.store:Store push", "ivfml.workspace.store track"],
)
@pytest.mark.slow
def test_killed_midway_it_is_finished_by_running_it_again(workspace, remote, after):
    killed = subprocess.run([sys.executable, "-c", KILLED, workspace.root, HER, *after.split()], capture_output=True)
    assert killed.returncode == 9, killed.stderr
    assert files_with(HER, remote)
    workspace.erase("harbour", HER, reason="Consent")
    assert files_with(HER, workspace.root, remote) == []
    assert len(workspace.events()) == 1
    assert not workspace.backup(remote.parent / "saved.tar.gz").gaps


@pytest.mark.slow
def test_dvc_gc_between_a_kill_and_the_second_run_loses_nothing(workspace, remote):
    after = "ivfml.registry.record:PromotionRecord", "append"
    assert subprocess.run([sys.executable, "-c", KILLED, workspace.root, HER, *after]).returncode == 9
    store = OpenWorkspace.open(workspace.root, catch_up=False).store
    dvc(workspace, "gc", "--workspace", "--cloud", "--force")
    assert [(store.cache / file.address).exists() for file in store.replaced.values()] == [False, False]
    # As a scheduled retraining would. It deletes this machine's originals.
    OpenWorkspace.open(workspace.root, catch_up=False).forget_erased()
    workspace.erase("harbour", HER, reason="Consent")
    assert all(store.has(file) and store.is_pushed("harbour", file) for file in store.replaced.values())
    assert files_with(HER, workspace.root, remote) == []
    assert not workspace.backup(remote.parent / "saved.tar.gz").gaps


def test_it_says_where_git_and_the_record_have_her_id_and_does_not_print_it(workspace):
    root = workspace.root
    for path, text, message in (
        ("params.yaml", f"{PARAMS}# Ask about {HER.upper()}.\n", "Add a reminder"),
        ("params.yaml", PARAMS, f"Done with {HER}"),
        (f"{HER}_letter.txt", f"Dear {HER}", "Add a letter"),
        ("other.txt", f"{HER}7 is someone else", f"About {HER}7"),
    ):
        (root / path).write_text(text)
        git.commit(root, [path], message)
    workspace.reject(*MODEL, 1, reason=f"Wrong for {HER}")
    told = workspace.erase("harbour", HER, reason=f"See {HER}_letter.txt").beyond_reach
    in_git, in_record, on_disk, *rest = told
    places = "[id]_letter.txt (blob", "params.yaml (blob", "the file name [id]_letter.txt", "the message of commit"
    assert [each in in_git for each in places] + [in_git.count(";")] == [True] * 4 + [3]
    assert "the reason for harbour.multi_cycle's decision" in in_record
    assert (on_disk.startswith("[id]_letter.txt"), rest) == (True, list(BEYOND_REACH))
    assert not holds(" ".join([*told, *workspace.events()["reason"]]).encode(), HER)


def test_a_copy_under_another_name_goes_too_and_a_namesake_stays(workspace):
    lakeside = export("lakeside", FIRST)
    namesake = lakeside.replace({lakeside["patient_id"].iloc[-1]: HER})
    workspace.add("lakeside", namesake, as_of=FIRST)
    with pytest.warns(IvfmlWarning):
        workspace.add("misfiled", TABLE.query("patient_id == @HER").drop(columns="live_births"))
    done = workspace.erase("harbour", HER, reason="Consent")
    assert [place for place in done.beyond_reach if place.startswith("lakeside has other cycles")]
    assert files_with(HER, workspace.root / "exports") == [workspace.root / "exports/lakeside/data/cycles.parquet"]


def test_doctor_finds_an_original_that_a_stale_clone_pushed_again(workspace, remote, tmp_path):
    shutil.copytree(remote, tmp_path / "stale")
    workspace.erase("harbour", HER, reason="Consent")
    shutil.copytree(tmp_path / "stale", remote, dirs_exist_ok=True)
    assert workspace.doctor().query("health == 'fault'")["check"].to_list() == ["erasures"]
    workspace.doctor(repair=True)
    assert files_with(HER, remote) == []
