"""An erasure takes her rows and nobody else's, whatever has happened to the clinic's ids."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from ivfml import Workspace
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import Source
from ivfml.data.recognition import recognise
from ivfml.data.redaction import Redactor, Traces
from ivfml.data.settings import Limits
from ivfml.errors import IvfmlWarning, UsageError
from ivfml.operations.clinics.erasing import BEYOND_REACH
from ivfml.operations.exports import versions
from ivfml.operations.opening import OpenWorkspace
from tests.clinics.years import FIRST, LATER, export, files_with

pytestmark = pytest.mark.filterwarnings("ignore::ivfml.errors.IvfmlWarning")
REDACTOR = Redactor([load_layout()], Limits())
WOMEN = list(dict.fromkeys(export("harbour", FIRST)["patient_id"]))[-400:]
EARLY, LATE = (export("harbour", day).query("patient_id in @WOMEN") for day in (FIRST, LATER))
HER, OTHER = WOMEN[150], WOMEN[20]
BY_ARRIVAL = {each: str(number) for number, each in enumerate(WOMEN, 1)}
REVERSED = dict(zip(reversed(WOMEN), BY_ARRIVAL.values(), strict=True))


def numbered(table, ids):
    """With these patient ids, and cycles numbered by row. `who` tells the test who is who."""
    cycles = {each: f"C{number}" for number, each in enumerate(table["cycle_id"])}
    return table.assign(
        who=table["patient_id"].map(WOMEN.index),
        patient_id=table["patient_id"].map(ids),
        cycle_id=table["cycle_id"].map(cycles),
        source_cycle_id=table["source_cycle_id"].map(cycles),
    )


def as_file(table):
    return Source("cycles.csv", table.to_csv(index=False).encode())


@pytest.fixture
def network(tmp_path):
    return Workspace.create(tmp_path / "network")


def send(network, table, name):
    table.to_csv(path := network.root.parent / f"{name}.csv", index=False)
    return network.add("harbour", path)


def missing(network):
    """For each stored file, the women who are not in it."""
    opened = OpenWorkspace.open(network.root, catch_up=False)
    files = (opened.store.fetch(*each) for each in versions.stored_files(network.root, opened.record))
    return [set(WOMEN) - {WOMEN[each] for each in pd.read_csv(io.BytesIO(file))["who"]} for file in files]


@pytest.mark.parametrize(("hers", "others", "neither"), [("0412", "412", "00412"), ("ab-77", "AB-77", "Ab-77")])
def test_an_id_that_differs_only_in_spelling_is_another_patient(network, hers, others, neither):
    ids = BY_ARRIVAL | {HER: hers, OTHER: others}
    send(network, numbered(EARLY, ids), FIRST)
    with pytest.raises(UsageError, match="Give it exactly"):
        network.erase("harbour", neither, reason="Consent")
    assert "other capitals or leading zeros" in network.erase("harbour", hers, reason="Consent").beyond_reach[0]
    assert network.erase("harbour", hers, reason="Again").files == 0
    with pytest.warns(IvfmlWarning, match="Dropped 1 erased"):
        send(network, numbered(LATE, ids), LATER)
    assert missing(network) == [{HER}, {HER}]


def test_she_is_dropped_without_her_zeros_but_a_new_namesake_beside_her_is_not(network):
    ids = {each: f"{int(number):05}" for each, number in BY_ARRIVAL.items()}
    send(network, numbered(EARLY[EARLY["patient_id"] != OTHER], ids), "first")
    network.erase("harbour", ids[HER], reason="Consent")
    with pytest.warns(IvfmlWarning, match="Dropped 1 erased"):
        send(network, numbered(LATE[LATE["patient_id"] != OTHER], BY_ARRIVAL), "without zeros")
    with pytest.warns(IvfmlWarning, match="Dropped 1 erased"):
        send(network, numbered(LATE, ids | {OTHER: BY_ARRIVAL[HER]}), "namesake")
    assert sorted(missing(network), key=len) == [{HER}, {HER, OTHER}, {HER, OTHER}]


@pytest.mark.parametrize(
    "later", [REVERSED, {each: f"N{number:05}" for each, number in zip(WOMEN, range(400), strict=True)}]
)
def test_she_is_found_under_her_earlier_id_and_its_new_holder_stays(network, later):
    send(network, numbered(EARLY, BY_ARRIVAL), FIRST)
    send(network, numbered(LATE, later), LATER)
    done = network.erase("harbour", later[HER], reason="Consent")
    assert (done.patients, done.cycles, done.files) == (1, (LATE["patient_id"] == HER).sum(), 2)
    assert not [each for each in done.beyond_reach if "may have cycles" in each]
    assert network.erase("harbour", later[HER], reason="Again").files == 0
    assert missing(network) == [{HER}, {HER}]


def test_an_export_in_which_she_cannot_be_recognised_is_named_and_left_alone(network):
    shifted = (pd.to_datetime(EARLY["cycle_date"]) - pd.Timedelta(days=45)).dt.date
    send(network, numbered(EARLY.assign(cycle_date=shifted, transfer_date=None), BY_ARRIVAL), FIRST)
    send(network, numbered(LATE, REVERSED), LATER)
    told = network.erase("harbour", REVERSED[HER], reason="Consent").beyond_reach
    assert told[0].startswith(f"An earlier export ({FIRST}.csv")
    assert sorted(missing(network), key=len) == [set(), {HER}]


def test_whoever_is_given_her_number_later_is_not_dropped(network):
    send(network, numbered(EARLY, BY_ARRIVAL), FIRST)
    network.erase("harbour", BY_ARRIVAL[HER], reason="Consent")
    rest = LATE[LATE["patient_id"] != HER]
    with pytest.warns(IvfmlWarning, match="new ids"):
        send(network, numbered(rest, REVERSED), LATER)
    assert missing(network) == [{HER}, {HER}]


@pytest.mark.parametrize("seed", range(6))
def test_nobody_is_ever_taken_for_another_however_little_is_recorded(seed):
    random = np.random.default_rng(seed)
    # A number by row moves up by one after a patient who has left.
    left = WOMEN[random.integers(300, 400)]
    moved_up = {each: str(number) for number, each in enumerate((each for each in WOMEN if each != left), 1)}
    later = moved_up if seed % 2 else dict(zip(random.permutation(WOMEN), BY_ARRIVAL.values(), strict=True))
    columns = ["patient_id", "cycle_id", "cycle_date", "age"] if seed < 2 else list(EARLY)
    new = numbered(LATE[LATE["patient_id"] != left], later).assign(age=lambda rows: rows["age"].astype(float) // 1)
    old, new = (REDACTOR.roster([as_file(each[columns])]) for each in (numbered(EARLY, BY_ARRIVAL), new))
    for woman in random.choice([each for each in WOMEN[280:] if each != left], 8):
        found, doubtful = recognise({later[woman]}, new, old)
        assert found == {BY_ARRIVAL[woman]} or (seed < 2 and not found and BY_ARRIVAL[woman] in doubtful)


def test_a_large_delivery_of_new_patients_is_not_taken_for_new_ids():
    present = REDACTOR.roster([as_file(EARLY)])
    new = export("harbour").query("cycle_date > '2024-07-01' and patient_id not in @WOMEN")
    her = new["patient_id"].iloc[0]
    (kept,), warnings = REDACTOR.without_erased([as_file(new)], present, her.casefold().__eq__)
    assert (kept, len(warnings)) == (as_file(new[new["patient_id"] != her]), 1)


def redacted(source, her):
    return REDACTOR.redact(source, Traces.of({her}, REDACTOR.roster([source])))


def test_her_id_leaves_nested_columns_and_others_values_stay():
    her, rows = "123456789", 2
    columns = {
        "patient_id": pa.array([her, "5"]).dictionary_encode(),
        "cycle_date": ["2024-01-01"] * rows,
        "notes": [[], [f"Eggs from {her}", "Kept"]],
        "donor": [None, {"ids": [int(her), 7], "scan": f"for {her}".encode(), "bmi": float("nan")}],
        "links": pa.array([[], [("donor", her)]], pa.map_(pa.string(), pa.string())),
    }
    pyarrow.parquet.write_table(pa.table(columns, metadata={"about": her}), file := io.BytesIO())
    table = pyarrow.parquet.read_table(io.BytesIO(redacted(Source("a", file.getvalue()), her)))
    (row,) = table.to_pylist()
    assert her not in f"{row}{table.schema.metadata}{table['patient_id'].chunk(0).dictionary}"
    assert (row["notes"], row["donor"]["ids"], row["links"]) == (["Eggs from ", "Kept"], [None, 7], [("donor", "")])


def test_others_error_cells_and_text_that_looks_like_a_formula_stay():
    book = openpyxl.Workbook()
    for row in (
        ["patient_id", "cycle_date", "amh", "note"],
        ["H-1", "2024-01-01", 1],
        ["H-2", "2024-01-02", "#DIV/0!"],
    ):
        book.active.append(row)
    book.active["D3"] = "{=1+1}"
    book.save(file := io.BytesIO())
    after = openpyxl.load_workbook(io.BytesIO(redacted(Source("a", file.getvalue()), "H-1"))).active
    assert list(after.values)[1:] == [("H-2", "2024-01-02", "#DIV/0!", "{=1+1}")]


def test_in_a_sheet_that_no_layout_reads_a_dose_is_no_id():
    names = pd.DataFrame({"number": list(BY_ARRIVAL.values()), "dose": [150 + each % 200 for each in range(400)]})
    with zipfile.ZipFile(file := io.BytesIO(), "w") as packed:
        packed.writestr("cycles.csv", as_file(numbered(EARLY, BY_ARRIVAL)).data)
        packed.writestr("names.csv", names.to_csv(index=False))
    after = zipfile.ZipFile(io.BytesIO(redacted(Source("a", file.getvalue()), "225"))).read("names.csv")
    assert after.decode() == names[names["number"] != "225"].to_csv(index=False)


def test_a_woman_without_a_cycle_leaves_a_list_of_names_and_every_remote(network, tmp_path):
    pd.DataFrame({"MRN": [*WOMEN, "ha-waiting"], "Name": "A"}).to_excel(names := tmp_path / "names.xlsx", index=False)
    EARLY.to_csv(cycles := tmp_path / "cycles.csv", index=False)
    network.add("harbour", [cycles, names], as_of=FIRST)
    with (network.root / ".dvc" / "config").open("a") as config:
        for name in ("mirror", "unrelated"):
            config.write(f"['remote \"{name}\"']\n    url = {(tmp_path / name).as_posix()}\n")
    opened = OpenWorkspace.open(network.root, catch_up=False)
    for each in versions.stored_files(network.root, opened.record):
        opened.store.at_other_remotes(network.root)["mirror"].push(*each)
    assert network.erase("harbour", "ha-waiting", reason="Consent").beyond_reach == list(BEYOND_REACH)
    assert files_with("ha-waiting", network.root, tmp_path / "mirror") == []
    assert (len(files_with(HER, tmp_path / "mirror")), (tmp_path / "unrelated").exists()) == (2, False)
