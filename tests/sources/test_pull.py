"""What a pull stores, and what it keeps out."""

import csv
import gzip
import shutil
from datetime import date

import pandas as pd
import pytest

from benchmarks.record_system import PHONE
from ivfml.data.checks.rules import judge_plainly
from ivfml.data.checks.screening import screen
from ivfml.data.deliveries import merge
from ivfml.errors import UsageError
from ivfml.operations import summary
from ivfml.operations.exports import reading, source_states
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace import git
from ivfml.workspace.snapshot import Snapshot
from tests.clinics.years import command, delivery, files_with
from tests.sources.systems import AS_OF, CORE, age, assert_same, cycles, drop, flat, load, tables, truth
from tests.web.conftest import Site

MARCH, APRIL, MAY = date(2025, 3, 31), date(2025, 4, 30), date(2025, 5, 31)
PLAIN = """
SELECT c."CycleID" AS cycle_id, c."PatientID" AS patient_id, c."StartDate" AS cycle_date, c."CycleType" AS cycle_type,
  c."EggAge" AS age, CASE WHEN t."CycleID" IS NULL THEN 0 ELSE 2 END AS embryos_transferred,
  CASE WHEN t."CycleID" IS NULL THEN 0 ELSE o."LiveBorn" END AS live_births, p."Phone"
FROM cycles c
LEFT JOIN patients p ON p."PatientID" = c."PatientID"
LEFT JOIN transfers t ON t."CycleID" = c."CycleID"
LEFT JOIN outcomes o ON o."TransferID" = t."TransferID"
"""
pytestmark = pytest.mark.filterwarnings("ignore::ivfml.errors.IvfmlWarning")


def pull(workspace, as_of=AS_OF, **options):
    (result,) = workspace.pull("meadow", as_of=as_of, **options)
    return result


def revision(workspace):
    return Snapshot.at(workspace.root).revision


def troubles(workspace):
    return {
        each.clinic: each.state for each in source_states.troubles(OpenWorkspace.open(workspace.root, catch_up=False))
    }


def with_query(workspace, tmp_path, query, place="folder"):
    (tmp_path / "q.sql").write_text(query)
    where = (
        {"folder": drop(tmp_path / "in", tables())}
        if place == "folder"
        else {"database": load(f"sqlite:///{tmp_path}/a.db", tables())}
    )
    workspace.source("meadow", query=tmp_path / "q.sql", **where)


def test_nothing_new_makes_no_version(workspace, folder):
    assert pull(workspace).changed
    before = revision(workspace)
    assert not pull(workspace, date(2025, 7, 9)).changed
    found = {name: table.sample(frac=1, random_state=1) for name, table in tables().items()}
    found["patients"]["Phone"] = "another"
    found["labs"] = found["labs"][found["labs"]["Test"] != "P4"]
    drop(folder, found, sep=";")
    again = pull(workspace)
    assert (again.changed, again.stop, revision(workspace)) == (False, None, before)
    assert not files_with(PHONE, workspace.root)


def test_a_column_that_no_layout_reads_is_not_stored(workspace, tmp_path):
    with_query(workspace, tmp_path, PLAIN)
    assert "does not read Phone" in " ".join(pull(workspace).warnings)
    assert len(cycles(workspace)) == len(truth())
    assert not files_with(PHONE, workspace.root)


def _cut(folder, name, keep, seconds=10):
    data = (folder / name).read_bytes()
    (folder / name).write_bytes(keep(data))
    age(folder / name, seconds)


def _half(data):
    return data[: data.index(b"\n", len(data) // 2) + 1]


FAULTS = {
    "gone": ("down", lambda folder: shutil.rmtree(folder)),
    "no files": ("empty", lambda folder: [file.unlink() for file in folder.iterdir()]),
    "header alone": ("empty", lambda folder: _cut(folder, "labs.csv", lambda data: data.splitlines(True)[0])),
    "table missing": ("changed", lambda folder: (folder / "outcomes.csv").unlink()),
    "header renamed": (
        "changed",
        lambda folder: _cut(folder, "cycles.csv", lambda data: data.replace(b"TwoPN", b"2PN")),
    ),
    "cut in a row": ("waiting", lambda folder: _cut(folder, "labs.csv", lambda data: _half(data)[:-20])),
    "cut in a cell": ("waiting", lambda folder: _cut(folder, "embryos.csv", lambda data: data[:-4])),
    "cut long ago": ("refused", lambda folder: _cut(folder, "labs.csv", lambda data: _half(data)[:-20], 9000)),
    "cut archive": ("waiting", lambda folder: _cut(folder, "labs.csv", lambda data: gzip.compress(data)[:-99])),
    "no bytes": ("waiting", lambda folder: _cut(folder, "labs.csv", lambda _: b"")),
    "being uploaded": ("waiting", lambda folder: (folder / "labs.csv.part").write_text("")),
    "half the results": ("refused", lambda folder: _cut(folder, "labs.csv", _half)),
    "half the outcomes": ("refused", lambda folder: _cut(folder, "outcomes.csv", _half)),
    "old transfers": (
        "refused",
        lambda folder: drop(
            folder, {name: tables(date(2024, 12, 31))[name] for name in ("transfers", "embryos", "outcomes")}
        ),
    ),
}


@pytest.fixture(scope="module")
def december(empty, draft, tmp_path_factory):
    import ivfml

    home = tmp_path_factory.mktemp("december")
    workspace = ivfml.Workspace.open(shutil.copytree(empty, home / "network"))
    workspace.source("meadow", folder=drop(home / "in", tables(date(2024, 12, 31))), layout=draft)
    assert pull(workspace, date(2024, 12, 31)).changed
    return workspace, home / "in"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_source_at_fault_loses_nothing_and_is_shown(december, fault):
    (workspace, folder), (stop, spoil) = december, FAULTS[fault]
    shutil.rmtree(folder, ignore_errors=True)
    spoil(drop(folder, tables()))
    before, result = revision(workspace), pull(workspace)
    assert (result.stop, result.changed, revision(workspace)) == (stop, False, before), result.reason
    assert troubles(workspace) == {"meadow": stop}
    assert "ME0" not in result.reason


def test_one_clinic_stops_no_other_and_recovers(workspace, folder, tmp_path):
    workspace.source(
        "harbour", database=f"sqlite:///{tmp_path}/absent.db", layout=workspace.root.parent / _draft(workspace)
    )
    assert [(each.clinic, each.stop) for each in workspace.pull(as_of=AS_OF)] == [("harbour", "down"), ("meadow", None)]
    assert not (tmp_path / "absent.db").exists()
    assert "down" in command(workspace, "source", "harbour")
    workspace.source("harbour", remove=True)
    assert troubles(workspace) == {}
    assert pull(workspace, date(2025, 9, 15)).quiet
    assert troubles(workspace) == {"meadow": "quiet"}


def _draft(workspace):
    (path := workspace.root.parent / "plain.yaml").write_text("query: SELECT * FROM cycles\n")
    return path


def test_a_loss_that_was_meant_is_taken_on_request(workspace, folder):
    pull(workspace)
    _cut(folder, "labs.csv", lambda data: data.replace(b",FSH,", b",LH,", 40))
    assert "fsh" in (stopped := pull(workspace)).reason
    assert "--accept-changes" in stopped.reason
    assert pull(workspace, accept_changes=True).changed
    assert troubles(workspace) == {}


@pytest.mark.parametrize("place", ["folder", "sqlite"])
@pytest.mark.parametrize(
    ("query", "said"),
    [
        (PLAIN + 'LEFT JOIN labs l ON l."PatientID" = c."PatientID"', "multiplies"),
        (PLAIN.replace("LEFT JOIN outcomes", "JOIN outcomes"), "inner join of outcomes"),
        (PLAIN + 'WHERE t."Endo" > 0', "drops cycles"),
        (PLAIN.replace('c."CycleID" AS cycle_id, ', ""), "no cycle_id"),
    ],
    ids=["multiplies", "inner", "where", "no id"],
)
def test_a_join_that_multiplies_or_drops_cycles_is_named(workspace, tmp_path, place, query, said):
    with_query(workspace, tmp_path, query, place)
    result = pull(workspace)
    assert (result.stop, workspace.clinics()) == ("refused", [])
    assert said in result.reason


def test_cycles_may_be_left_out_on_purpose(workspace, tmp_path):
    with_query(workspace, tmp_path, PLAIN + "WHERE c.\"CycleType\" = 'fresh' ORDER BY 1; -- only retrievals", "sqlite")
    assert pull(workspace).rows == (truth()["cycle_type"] == "fresh").sum()


def test_a_finding_leads_to_the_clinics_own_record(workspace, folder, tmp_path):
    found = tables()
    found["cycles"] = found["cycles"].iloc[::-1].reset_index(drop=True)
    found["cycles"].loc[40, "EggsRetrieved"] = 900
    found["patients"] = pd.concat([found["patients"], found["patients"].iloc[[0]].assign(BMI=33)])
    drop(folder, found)
    result = pull(workspace, records=tmp_path / "records.csv")
    assert any(
        "multiplies" in each and "differ in bmi" in each and "cycles.csv row" in each for each in result.warnings
    )
    opened = OpenWorkspace.open(workspace.root, catch_up=False)
    export = Snapshot.at(workspace.root).exports["meadow"]
    problems = screen(merge(reading.drafts(opened.store, export)), judge_plainly, export.checks).quality.problems
    assert {each.rule: each.rows for each in problems}["oocytes.range"] == {"cycles.csv": [42]}
    with (tmp_path / "records.csv").open(encoding="utf-8-sig") as file:
        lines = [line["cycle_id"] for line in csv.DictReader(file) if "outside 0 to 100" in line["problem"]]
    assert lines == [found["cycles"].loc[40, "CycleID"]]


def test_a_cycle_under_way_is_no_failure(workspace, folder):
    found = tables()
    begun = found["cycles"].iloc[[0, 1]].assign(CycleID=["new-1", "new-2"], EggsRetrieved=None, TwoPN=None)
    found["cycles"] = pd.concat([found["cycles"], begun.assign(StartDate=pd.to_datetime(["2025-06-25", "2025-08-01"]))])
    drop(folder, found)
    assert "2 cycle(s) are still under way" in " ".join(pull(workspace).warnings)
    assert len(cycles(workspace)) == len(truth())


def test_an_erased_patient_and_a_retracted_pull_do_not_come_back(workspace, folder):
    drop(folder, tables(MAY))
    pull(workspace, MAY)
    her = truth()["patient_id"].iloc[0]
    workspace.erase("meadow", her, reason="Consent")
    drop(folder, tables())
    assert pull(workspace).changed
    assert_same(cycles(workspace), truth()[truth()["patient_id"] != her], CORE)
    assert not files_with(her, workspace.root)
    workspace.retract("meadow", reason="Wrong")
    assert "retracted" in pull(workspace).reason
    assert cycles(workspace)["cycle_date"].max() < pd.Timestamp(MAY)


def test_the_query_is_versioned_and_follows_a_renaming(workspace, folder):
    pull(workspace)
    path = "sources/meadow/query.sql"
    (workspace.root / path).write_text((workspace.root / path).read_text().replace('p."BMI"', 'p."BMI" + 1'))
    assert b'"BMI" + 1' in git.read(workspace.root, pull(workspace).revision, [path])[1][path]
    workspace.rename("meadow", "field")
    assert [(each.clinic, each.changed, each.stop) for each in workspace.pull(as_of=AS_OF)] == [("field", False, None)]
    assert list(git.read(workspace.root, "HEAD", ["sources/meadow"])[1]) == []
    workspace.retire("field")
    with pytest.raises(UsageError, match="No clinic has a source"):
        workspace.pull()


def test_flat_files_go_in_as_whole_exports_or_deliveries(workspace, tmp_path):
    def named(table):
        return table.assign(surname=PHONE)

    folder = drop(tmp_path / "in", {"old": named(flat(date(2024, 6, 30))), "march": named(flat(MARCH))})
    (folder / "README.txt").write_text("Exports go here.\n")
    age(folder / "README.txt")
    workspace.source("meadow", folder=folder)
    assert pull(workspace, None).rows == len(flat(MARCH))
    assert not pull(workspace, None).changed
    drop(folder, {"z-april": named(delivery(flat(MARCH), flat(APRIL))), "a-may": delivery(flat(APRIL), flat(MAY))})
    assert (result := pull(workspace, MAY)).stop is None, result.reason
    assert_same(cycles(workspace), truth(MAY), CORE)
    assert len(Snapshot.at(workspace.root).exports["meadow"].updates) == 2
    drop(folder, {"june": flat().drop(columns="age")})
    assert "june.csv" in pull(workspace).reason
    drop(folder, {"june-again": flat()})
    assert pull(workspace).stop is None
    assert_same(cycles(workspace), truth(), [*CORE, "age", "amh"])
    assert not files_with(PHONE, workspace.root)


def test_a_flat_export_may_come_as_a_file_for_each_year(workspace, tmp_path):
    rows = flat().drop(columns=["cycle_id", "source_cycle_id"])
    years = dict(iter(rows.groupby(pd.to_datetime(rows["cycle_date"]).dt.year)))
    workspace.source("meadow", folder=drop(tmp_path / "in", years))
    assert pull(workspace).rows == len(rows)


def test_a_stopped_clinic_shows_on_the_network_page_and_in_the_summary(workspace, folder):
    pull(workspace)
    shutil.rmtree(folder)
    pull(workspace)
    site = Site(workspace.root)
    assert "Its source cannot be reached" in site.user().get("/").text
    told = summary.summarise(site.workspace, 0, [], [])
    assert ([each.clinic for each in told.not_pulled], told.ok) == (["meadow"], False)
    assert "Its source cannot be reached" in told.text
    assert str(folder) not in told.text


def test_separate_tables_with_no_query_are_told_to_be_joined(workspace, tmp_path):
    workspace.source("meadow", folder=drop(tmp_path / "in", tables()))
    assert "need joining" in pull(workspace).reason
