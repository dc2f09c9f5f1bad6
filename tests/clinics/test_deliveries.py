from datetime import date
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml import Workspace, check
from ivfml.data.deliveries import Delivery, read_history
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import Source
from ivfml.data.settings import Limits
from ivfml.errors import ExportRefusedError, IvfmlWarning, UsageError
from ivfml.operations.exports import quality, reading
from ivfml.operations.opening import OpenWorkspace
from ivfml.workspace import changes
from ivfml.workspace.snapshot import Snapshot
from tests.clinics.years import FIRST, LATER, MODEL, PARAMS, delivery, export, retrain

QUARTERS = [day.date() for day in pd.date_range(FIRST, LATER, freq="QE")]
NEXT = QUARTERS[1]
HFEA = Path(__file__).parents[3] / "shared" / "data" / "hfea"


def stored(workspace, clinic="harbour"):
    opened = OpenWorkspace.open(workspace.root)
    return reading.unchecked(opened.store, Snapshot.at(workspace.root).exports[clinic])


def by_id(cycles):
    return cycles.sort_values("cycle_id").reset_index(drop=True)


def quarter(clinic="harbour", since=FIRST, until=NEXT):
    return delivery(export(clinic, since), export(clinic, until))


@pytest.mark.slow
def test_eight_quarterly_deliveries_give_the_cycles_and_the_model_of_one_export(tmp_path):
    pieces, whole = (Workspace.create(tmp_path / name) for name in ("pieces", "whole"))
    pieces.add("harbour", export("harbour", FIRST), as_of=FIRST)
    for since, until in pairwise(QUARTERS):
        sent = quarter("harbour", since, until)
        found = pieces.add("harbour", sent, as_of=until, update=True).changes
        assert found.new == len(export("harbour", until)) - len(export("harbour", since))
        assert (found.new + found.changed, found.unchanged) == (len(sent), 0)
        assert found.columns["live_births"] > 0
    assert not pieces.add("harbour", quarter(), update=True).changed
    whole.add("harbour", export("harbour"), as_of=LATER)
    assert stored(pieces).as_of == LATER
    pd.testing.assert_frame_equal(by_id(stored(pieces).cycles), by_id(stored(whole).cycles))
    for each in (pieces, whole):
        (each.root / "params.yaml").write_text(PARAMS.partition("clinics:\n")[0])
        changes.commit_settings(each.root)
        assert retrain(each).champion
    assert pieces.model(*MODEL).stored == whole.model(*MODEL).stored


ROWS = st.lists(
    st.tuples(st.integers(0, 5), st.integers(20, 45), st.booleans()), unique_by=lambda row: row[0], min_size=1
)


@given(st.lists(st.tuples(ROWS, st.booleans()), min_size=2, max_size=4))
@settings(derandomize=True, max_examples=25, database=None, deadline=None)
def test_merging_agrees_with_a_dictionary(sent):
    truth, deliveries = {}, []
    for number, (rows, with_bmi) in enumerate(sent):
        lines = [f"cycle_id,age,deleted{',bmi' * with_bmi}"]
        for cycle, value, deleted in rows:
            deleted &= number > 0
            lines.append(f"c{cycle},{value},{'yes' * deleted}{f',{value}' * with_bmi}")
            bmi = value if with_bmi else truth.get(f"c{cycle}", (0, 0))[1]
            truth[f"c{cycle}"] = (0, 0) if deleted else (value, bmi)
        deliveries.append(Delivery([Source("a.csv", "\n".join(lines).encode())], load_layout()))
    merged = read_history(*deliveries[0], deliveries[1:], (), Limits()).frame().fillna({"bmi": 0})
    assert {row.cycle_id: (row.age, row.bmi) for row in merged.itertuples()} == {k: v for k, v in truth.items() if v[0]}


def test_a_cycle_is_deleted_by_name_or_by_column(workspace):
    table = export("harbour", FIRST)
    first, second = table["cycle_id"].tail(2)
    assert workspace.add("harbour", update=True, delete=first).changes.deleted == 1
    marked = table.tail(3).assign(deleted=["no", "", "yes"]).drop(table.index[-2])
    assert workspace.add("harbour", marked, update=True).changes.deleted == 1
    assert set(table["cycle_id"]) - set(stored(workspace).cycles["cycle_id"]) == {first, second}
    assert stored(workspace).as_of == FIRST
    with pytest.raises(UsageError, match="no cycle"):
        workspace.add("harbour", update=True, delete=first)


def test_a_clinic_changes_its_record_system(workspace, tmp_path):
    def in_new_system(table):
        return table.assign(amh=pd.to_numeric(table["amh"]) * 7.14).rename(columns={"age": "Alter", "amh": "AMH pmol"})

    layout = tmp_path / "new.yaml"
    layout.write_text("based_on: native\ncolumns:\n  age: Alter\n  amh: {from: AMH pmol, unit: pmol/L}\n")
    workspace.add("harbour", in_new_system(quarter()), layout=layout, as_of=NEXT, update=True)
    workspace.add("harbour", in_new_system(quarter("harbour", NEXT, QUARTERS[2])), update=True)
    expected = check(export("harbour", QUARTERS[2])).cycles
    pd.testing.assert_frame_equal(by_id(stored(workspace).cycles[list(expected)]), by_id(expected))
    patients = export("harbour").tail(30)
    pd.testing.assert_frame_equal(
        workspace.predict(*MODEL, in_new_system(patients)), workspace.predict(*MODEL, patients)
    )


def renumbered(table):
    return table.assign(cycle_id=export("harbour", FIRST)["cycle_id"].head(len(table)).to_numpy())


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (lambda: quarter().drop(columns="cycle_id"), "no cycle_id"),
        (lambda: renumbered(quarter()), "same_cycles"),
        (lambda: export("harbour", NEXT).assign(cycle_id=lambda table: "x" + table["cycle_id"]), "new_months"),
        (lambda: export("harbour", date(2023, 12, 31)), "in_order"),
        (lambda: quarter("harbour", NEXT, QUARTERS[2]), "none_missed"),
        (lambda: quarter("lakeside").query(f"cycle_date > '{FIRST}'"), "not this clinic's"),
        (lambda: quarter().drop(columns="age"), "age"),
    ],
)
def test_a_wrong_delivery_is_not_added(workspace, sent, cause):
    before = Snapshot.at(workspace.root).revision
    with pytest.raises(ExportRefusedError, match=f"{cause}.*Nothing was added"):
        workspace.add("harbour", sent(), update=True)
    assert Snapshot.at(workspace.root).revision == before


def test_a_delivery_added_as_a_whole_export_is_not_built_on(workspace):
    with pytest.warns(IvfmlWarning):
        workspace.add("harbour", quarter(), as_of=NEXT)
    with pytest.raises(ExportRefusedError, match="ivfml retract harbour"):
        workspace.add("harbour", quarter(), as_of=NEXT, update=True)
    workspace.retract("harbour", reason="It lacked --update")
    assert workspace.add("harbour", quarter(), as_of=NEXT, update=True).changed
    with pytest.raises(ExportRefusedError, match="these very files before"):
        workspace.add("harbour", quarter(), as_of=QUARTERS[2], update=True)
    assert not workspace.add("harbour", quarter(), as_of=FIRST, update=True).changed


def test_a_delivery_beside_the_whole_export_or_dated_before_it_is_not_added(workspace):
    with pytest.raises(ExportRefusedError, match="--update"):
        workspace.add("harbour", [export("harbour", FIRST), quarter()])
    with pytest.raises(ExportRefusedError, match="older rows would replace newer"):
        workspace.add("harbour", quarter(), as_of="2023-09-30", update=True)


@pytest.mark.skipif(not HFEA.exists(), reason="The UK register is not in ../shared.")
@pytest.mark.slow
def test_the_registers_editions_are_added_one_after_the_other(tmp_path):
    workspace = Workspace.create(tmp_path / "uk")
    older, newer = (
        pd.read_csv(HFEA / name, dtype=str).iloc[::40] for name in ("ar-2015-2016-fresh.csv.gz", "ar-2017-2018.csv.gz")
    )
    workspace.add("uk", older, layout="hfea")
    assert workspace.add("uk", newer, update=True).as_of == date(2018, 12, 31)
    together = check([older, newer], "hfea").cycles
    pd.testing.assert_frame_equal(stored(workspace, "uk").cycles[list(together)], together)
    with pytest.raises(ExportRefusedError, match="no cycle_id"):
        workspace.add("uk", newer.iloc[1:], update=True)


def test_a_delivery_is_read_again_through_a_corrected_layout(workspace, tmp_path):
    misread = quarter().rename(columns={"heartbeats": "FH count"})
    with pytest.warns(IvfmlWarning, match="lacks heartbeats.*FH count"):
        workspace.add("harbour", misread, as_of=NEXT, update=True)
    workspace.add("harbour", quarter("harbour", NEXT, QUARTERS[2]), as_of=QUARTERS[2], update=True)
    layout = tmp_path / "corrected.yaml"
    layout.write_text("based_on: native\ncolumns:\n  heartbeats: FH count\n")
    assert workspace.add("harbour", misread, layout=layout, as_of=NEXT, update=True).as_of == QUARTERS[2]
    assert not workspace.add("harbour", misread, layout=layout, update=True).changed
    expected = check(export("harbour", QUARTERS[2])).cycles
    pd.testing.assert_frame_equal(by_id(stored(workspace).cycles[list(expected)]), by_id(expected))


def test_a_check_from_before_deleted_rows_were_left_out_still_gives_rows(workspace):
    table = export("harbour", FIRST)
    workspace.add("harbour", table.assign(deleted=["yes"] + [""] * (len(table) - 1)), as_of=FIRST)
    opened = OpenWorkspace.open(workspace.root)
    earlier = quality.latest(opened, "harbour")
    earlier = earlier.model_copy(update={"export": Snapshot.at(workspace.root).exports["harbour"]})
    assert len(reading.accepted(opened.store, earlier).cycles) == len(table) - 1


def test_a_new_system_that_gives_patients_new_ids_is_not_added(workspace, tmp_path):
    layout = tmp_path / "new.yaml"
    layout.write_text("based_on: native\ncolumns:\n  patient_id: Number\n")
    sent = quarter().assign(Number=lambda table: "n" + table["patient_id"]).drop(columns="patient_id")
    with pytest.raises(ExportRefusedError, match="patients_return"):
        workspace.add("harbour", sent, layout=layout, as_of=NEXT, update=True)
