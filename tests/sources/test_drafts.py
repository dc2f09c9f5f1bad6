"""From a record system to its cycles, by confirming the draft's guesses. The flat export is the truth."""

from itertools import product
from pathlib import Path

import pandas as pd
import pytest

import ivfml
from ivfml.data.accepted import read_export
from ivfml.data.embryo_list import Fate, embryos, stored
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import read_sources
from tests.clinics.years import files_with
from tests.sources import systems
from tests.sources.systems import CORE, GRADED, assert_same, confirmed, cycles, drop, load, tables, truth

SHARED = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.filterwarnings("ignore::ivfml.errors.IvfmlWarning")


def pulled(workspace, tmp_path, draft, as_of=systems.AS_OF, **where):
    (tmp_path / "draft.yaml").write_text(confirmed(draft))
    workspace.source("meadow", layout=tmp_path / "draft.yaml", **where)
    (result,) = workspace.pull(as_of=as_of)
    assert result.changed, result.reason
    return cycles(workspace)


@pytest.mark.parametrize(
    ("place", "drafted_from"),
    [
        ("folder", "files"),
        *product(("sqlite", "sqlite text"), ("files", "itself")),
        *(pytest.param(*each, marks=pytest.mark.slow) for each in product(("pg", "pg text"), ("files", "itself"))),
    ],
)
def test_the_shared_record_system_gives_meadows_flat_export(workspace, tmp_path, request, place, drafted_from):
    if not SHARED.exists():
        pytest.skip("../shared is absent")
    files, where = sorted((SHARED / "emr").iterdir()), {"folder": SHARED / "emr"}
    if place != "folder":
        found = {
            file.stem: pd.read_csv(file, **({"dtype": str, "na_filter": False} if "text" in place else {}))
            for file in files
        }
        for table in () if "text" in place else found.values():
            for name in table.filter(regex="Date|DOB"):
                table[name] = pd.to_datetime(table[name], dayfirst=True).dt.date
        url = request.getfixturevalue("postgres") if "pg" in place else f"sqlite:///{tmp_path}/emr.db"
        where = {"database": load(url, found)}
    draft = ivfml.suggest_layout(files) if drafted_from == "files" else ivfml.suggest_layout(**where)
    expected = read_export(read_sources([SHARED / "network/2026-06-30/meadow.csv.gz"]), load_layout()).cycles
    columns = [
        *CORE,
        *GRADED,
        "embryo3_grade",
        "patient_id",
        "source_cycle_id",
        "age",
        "amh",
        "fsh",
        "bmi",
        "diagnosis",
    ]
    columns += ["embryos_frozen", "hcg14", "hcg14_censoring", "hcg21", "oocyte_age", "endometrium_mm", "fertilized"]
    assert_same(pulled(workspace, tmp_path, draft, None, **where), expected, columns)
    assert not files_with("private-0", workspace.root)


def test_six_tables_keep_every_embryo_and_no_later_amh(workspace, tmp_path, draft):
    found = pulled(workspace, tmp_path, draft.read_text(), folder=drop(tmp_path / "in", tables()))
    assert_same(found, truth(), [*CORE, *GRADED, "age", "source_cycle_id"])
    measured = truth().query("cycle_type == 'fresh' and amh.notna()")
    assert_same(found[found["cycle_id"].isin(measured["cycle_id"])], measured, ["amh"])
    listed, own = found["embryo_list"].dropna(), tables()["embryos"]
    assert sum(len(embryos(cell)) for cell in listed) == len(own)
    kept = [each.grade for cell in listed for each in stored(cell)]
    assert sorted(kept) == sorted(own.loc[own["Fate"] == "In storage", "Grade"])
    thawed = sum(each.fate is Fate.THAWED for cell in listed for each in embryos(cell))
    assert thawed == truth().query("cycle_type == 'frozen'")["embryos_transferred"].sum()


@pytest.mark.parametrize("place", ["folder", "workbook", "sqlite", pytest.param("pg", marks=pytest.mark.slow)])
def test_a_system_with_other_names_numbered_keys_and_wide_results(workspace, tmp_path, request, place):
    found, numbers = systems.german()
    where = {"folder": drop(tmp_path / "in", found, sep=";", decimal=",", date_format="%d.%m.%Y")}
    if place == "workbook":
        (tmp_path / "book").mkdir()
        with pd.ExcelWriter(tmp_path / "book/Abzug.xlsx") as book:
            for name, table in found.items():
                table.to_excel(book, sheet_name=name, index=False)
        systems.age(tmp_path / "book/Abzug.xlsx")
        where = {"folder": tmp_path / "book"}
    elif place == "pg":
        where = {"database": load(request.getfixturevalue("postgres"), found)}
    elif place == "sqlite":
        where = {"database": load(f"sqlite:///{tmp_path}/emr.db", found)}
    draft = ivfml.suggest_layout(where.get("folder"), database=where.get("database"))
    got = pulled(workspace, tmp_path, draft, **where)
    expected = truth().assign(**{name: truth()[name].map(numbers) for name in ("cycle_id", "source_cycle_id")})
    assert_same(got, expected, [*CORE, "age", "embryo_day", "source_cycle_id"])
    measured = expected.query("cycle_type == 'fresh' and amh.notna()")
    assert_same(got[got["cycle_id"].isin(measured["cycle_id"])], measured, ["amh"])
    assert not files_with("ZQXPHONE", workspace.root, tmp_path / "draft.yaml")


def test_a_system_whose_embryos_point_to_transfers_and_whose_keys_differ_in_case(workspace, tmp_path):
    folder = drop(tmp_path / "in", systems.prefixed(), date_format="%m/%d/%Y")
    got = pulled(workspace, tmp_path, ivfml.suggest_layout(folder), folder=folder)
    assert_same(got, truth(), [*CORE, *GRADED, "age", "source_cycle_id", "hcg14"])
    tests = pd.Series([each.test for cell in got["embryo_list"].dropna() for each in stored(cell)]).value_counts()
    assert tests["euploid"] == (systems.prefixed()["tblEmbryo"]["biopsy"] == "Normal").sum()
    assert got["amh"].notna().sum() >= truth()["amh"].notna().sum()


def test_check_names_the_cause_and_tries_a_draft(tmp_path, draft):
    files = sorted(drop(tmp_path / "in", tables()).iterdir())
    (refusal,) = ivfml.check(files).refusals
    assert "need joining" in refusal
    assert "--suggest" in refusal
    assert ivfml.check(files, draft, as_of=systems.AS_OF).rows_used == len(truth())
    load(f"sqlite:///{tmp_path}/emr.db", tables())
    assert ivfml.check(tmp_path / "emr.db", draft, as_of=systems.AS_OF).rows_used == len(truth())
    with pytest.raises(ivfml.errors.UsageError, match="needs a query"):
        ivfml.check(tmp_path / "emr.db")


def test_add_says_what_a_database_and_separate_tables_need(workspace, tmp_path):
    load(f"sqlite:///{tmp_path}/emr.db", tables())
    for files, said in (
        (tmp_path / "emr.db", "SQLite database"),
        (list(drop(tmp_path / "in", tables()).iterdir()), "joining"),
    ):
        with pytest.raises(ivfml.errors.ExportRefusedError, match=said):
            workspace.add("meadow", files)
