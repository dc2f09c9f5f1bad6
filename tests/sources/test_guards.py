"""A query only reads its own source, and no credential or patient's value reaches git or a message."""

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import make_url

from ivfml.data.layouts.layout import Layout
from ivfml.data.read.files import read_sheets
from ivfml.data.read.spelling import Wanted
from ivfml.data.settings import Limits
from ivfml.errors import UsageError
from ivfml.sources import addresses, sql
from ivfml.sources.database import connected
from ivfml.sources.files import InMemory
from ivfml.sources.stops import StoppedError
from ivfml.sources.typed import typed
from tests.clinics.years import files_with
from tests.sources.systems import AS_OF, load, tables

SECRET = "ZQXs3cr@t/word"
ROWS = {"cycles": pd.DataFrame({"id": ["ZQXPATIENT", "b"]})}
WRITES = ["DELETE FROM cycles", "DROP TABLE cycles", "SELECT 1; DELETE FROM cycles", "CREATE TABLE made AS SELECT 1"]
pytestmark = pytest.mark.filterwarnings("ignore::ivfml.errors.IvfmlWarning")


def held_back(tables, queries):
    """Straight at the engine, without the look at the text that comes first."""
    for query in queries:
        with pytest.raises(StoppedError) as stopped:
            tables.select(query)
        assert "ZQX" not in str(stopped.value), query
    assert tables.select("SELECT COUNT(*) FROM cycles")[0][0].as_py() == 2


@pytest.mark.parametrize(
    "query", [*WRITES, "", "WITH a AS (DELETE FROM cycles RETURNING *) SELECT 1", "SELECT 1 INTO b"]
)
def test_only_one_select_is_recorded(query):
    with pytest.raises(UsageError, match="one SELECT"):
        sql.one_select(query)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text())
def test_a_name_or_value_stays_text(text):
    query = f"SELECT {sql.literal(text)} AS {sql.quoted(text)} -- ; delete\nFROM cycles"
    assert sql.one_select(f"{query};") == query
    assert [each.name for each in sql.uses(query)] == ["cycles"]


def test_a_query_over_files_reaches_no_other_file(tmp_path):
    (other := tmp_path / "other.csv").write_text("a\n1\n")
    nearby = pa.table({"a": [1]})
    queries = [f"SELECT * FROM read_csv('{other}')", f"SELECT * FROM '{other}'", f"SELECT * FROM glob('{tmp_path}/*')"]
    queries += [f"COPY cycles TO '{tmp_path}/out.csv'", f"ATTACH '{tmp_path}/new.db'", f"LOAD '{other}'"]
    queries += ["SET enable_external_access = true", "SELECT * FROM nearby", "SELECT CAST(id AS INT) FROM cycles"]
    memory = InMemory({"cycles": pa.table(ROWS["cycles"])}, Limits())
    held_back(memory, [*WRITES, *queries])
    closed = "SELECT value FROM duckdb_settings() WHERE name SIMILAR TO 'enable_external_access|autoinstall_k.*'"
    assert memory.select(closed)[0].to_pylist() == ["false", "false"]
    assert (list(tmp_path.iterdir()), len(nearby)) == ([other], 1)


def test_a_query_in_sqlite_only_reads(tmp_path):
    url = load(f"sqlite:///{tmp_path}/a.db", ROWS)
    before = (tmp_path / "a.db").read_bytes()
    queries = [f"ATTACH '{tmp_path}/b.db' AS b", f"VACUUM INTO '{tmp_path}/c.db'", "PRAGMA journal_mode = WAL"]
    queries += [f"SELECT load_extension('{tmp_path}/none')", "SELECT json_extract('{}', id) FROM cycles"]
    with connected(make_url(url), None, Limits()) as database:
        held_back(database, [*WRITES, *queries])
        assert database.select("SELECT '50%:a', date('2020-01-31 10:00')").to_pydict().popitem()[1] == ["2020-01-31"]
        with pytest.raises(StoppedError, match="day-first"):
            database.select("SELECT date('02/01/2018')")
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("a.db", before)]


@pytest.mark.slow
def test_a_query_in_postgresql_only_reads_even_for_a_superuser(postgres):
    queries = ["SELECT pg_read_file('PG_VERSION')", "SELECT ('PG_VERSION'::text).pg_read_file", "SELECT lo_create(0)"]
    queries += ["SELECT query_to_xml('select 1', true, true, '')", "SELECT U&\"pg_read\\005ffile\"('PG_VERSION')"]
    queries += ["WITH a AS (DELETE FROM cycles RETURNING *) SELECT * FROM a", "SELECT * FROM cycles FOR UPDATE"]
    queries += ["SELECT 1; COMMIT; DELETE FROM cycles", "SELECT CAST(id AS INT) FROM cycles"]
    with connected(make_url(load(postgres, ROWS)), None, Limits()) as database:
        held_back(database, [*WRITES, *queries])
        assert database.select("SELECT id FROM cycles WHERE id LIKE 'b%' AND ':a' <> ''").num_rows == 1


def test_a_result_past_the_limit_is_refused():
    with pytest.raises(StoppedError, match="limit of 1 MB"):
        InMemory({}, Limits(unpacked_megabytes=1)).select("SELECT * FROM range(100000000)")


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://a:ZQX@/b",
        "postgresql://a@/b?password=ZQX",
        "mssql+pyodbc:///?odbc_connect=UID%3Da%3BPWD%3DZQX",
        "a:ZQX",
    ],
)
def test_a_password_is_kept_out_of_git(workspace, draft, address):
    with pytest.raises(UsageError) as refused:
        workspace.source("meadow", database=address, layout=draft)
    assert "ZQX" not in str(refused.value)
    assert not (workspace.root / "sources").exists()


def test_a_password_typed_into_the_file_is_not_committed(workspace, folder):
    (workspace.root / "sources/meadow/source.yaml").write_text("database: postgresql://a:ZQX@/b\n")
    before = (workspace.root / ".git/refs/heads/main").read_text()
    (result,) = workspace.pull()
    assert ("password" in result.reason, "ZQX" in result.reason) == (True, False)
    assert (workspace.root / ".git/refs/heads/main").read_text() == before


def test_secrets_fill_the_address(monkeypatch):
    monkeypatch.setenv("EMR_USER", "a")
    address = addresses.for_git("postgresql://${EMR_USER}:${secret.emr}@/b")
    url = addresses.with_secrets(address, {"emr": SECRET}.get)
    assert (url.username, url.password, url.drivername) == ("a", SECRET, "postgresql+psycopg")
    with pytest.raises(StoppedError, match="no secret emr"):
        addresses.with_secrets(address, {}.get)


@pytest.mark.slow
def test_a_password_from_the_environment_reaches_no_file_or_message(workspace, postgres, draft, monkeypatch):
    load(postgres, tables())
    monkeypatch.setenv("EMR_PASSWORD", SECRET)
    for user, stop in (("nobody", "down"), ("ivfml", None)):
        workspace.source("meadow", database=postgres.replace("ivfml@", user + ":${EMR_PASSWORD}@"), layout=draft)
        (result,) = workspace.pull(as_of=AS_OF)
        assert (result.stop, "ZQX" in result.reason) == (stop, False)
    assert not files_with("ZQX", workspace.root)


def test_files_are_typed_by_our_own_reader():
    text = "PatientID;Code;Seen;AMH;Result;Eggs;Kind\n007;01;13.01.2020;1,5;<0,1;3;none\n8.0;2;31.02.2020;NA;2,25;;x\n"
    text += "9;3;01.02.2020;2;1;4;x\n" * 4
    problems = []
    table = typed(read_sheets([("a.csv", text.encode())], Wanted(), Limits())[0], Layout(), problems)
    assert [list(map(str, row.values())) for row in table.to_pylist()[:2]] == [
        ["007", "01", "2020-01-13", "1.5", "<0,1", "3", "none"],
        ["8", "2", "None", "None", "2.25", "None", "x"],
    ]
    assert [(each.column, each.rows) for each in problems] == [("Seen", {"a.csv": [3]})]


@pytest.mark.parametrize(
    "query",
    [
        'WITH a AS (SELECT * FROM cycles -- all\n), "b.c" AS (SELECT id FROM a) SELECT COUNT(*) FROM "b.c"',
        "WITH cycles AS (SELECT * FROM cycles) SELECT COUNT(*) FROM cycles",
        "WITH a AS (SELECT 1), b(n) AS (SELECT id FROM cycles) SELECT COUNT(n) FROM b",
        "WITH RECURSIVE a AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM a WHERE n < 2) SELECT COUNT(*) FROM a",
    ],
)
def test_every_form_of_with_is_run(query):
    assert InMemory({"cycles": pa.table(ROWS["cycles"])}, Limits()).select(query)[0].to_pylist() == [2]
