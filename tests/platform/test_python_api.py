"""The Python API gives what the commands give."""

import io
import json
import shutil
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ivfml import Workspace, check, validate
from ivfml.errors import ExportRefusedError, IvfmlWarning, NotApplicableError, UsageError
from ivfml.operations.champions.cohorts import Origin
from ivfml.operations.champions.outside_validation import SEEN
from ivfml.operations.opening import OpenWorkspace
from ivfml.public import in_fives
from ivfml.simulate.clinic import Clinic, simulate
from tests.platform.workspaces import AS_OF, PLANTED, command, export

MODEL = "harbour", "live_birth"


@pytest.fixture
def opened(workspace):
    return Workspace.open(str(workspace))


def test_status_and_retrain_have_the_keys_and_values_of_json(opened):
    written = json.loads(command("status", "--json", cwd=opened.root).stdout)["results"]
    for table in (opened.status(), opened.retrain(quiet=True)):
        assert list(table)[: len(written[0])] == list(written[0])
        for key in ("clinic", "family", "verdict", "reasons", "metrics"):
            assert table[key].to_list() == [row[key] for row in written]
        assert table["champion"].fillna(0).to_list() == [row["champion"] or 0 for row in written]


def test_predictions_are_the_commands_under_the_callers_index(opened, tmp_path):
    patients = export("harbour").sample(200, random_state=0)
    patients.to_csv(tmp_path / "patients.csv", index=False)
    written = pd.read_csv(io.StringIO(command("predict", *MODEL, tmp_path / "patients.csv", cwd=opened.root).stdout))
    from_frame, from_file = opened.predict(*MODEL, patients), opened.predict(*MODEL, str(tmp_path / "patients.csv"))
    assert from_frame.index.equals(patients.index)
    assert written["p_live_birth"].notna().sum() > 50
    for table in (from_file, from_frame.reset_index(drop=True)):
        pd.testing.assert_frame_equal(table, written, check_dtype=False)
    with pytest.warns(IvfmlWarning, match="not read: AMH level"):
        opened.predict(*MODEL, patients.rename(columns={"amh": "AMH level"}))
    assert opened.predict(*MODEL, patients.reindex([*patients.index, -1]))["reason"].notna().iloc[-1]
    assert list(opened.predict(*MODEL, patients.head(0))) == list(written)


def test_the_cohort_is_the_one_that_was_validated_even_after_a_new_export(opened):
    opened.add("harbour", export("harbour", date(2026, 6, 30)), as_of="2026-06-30")
    cohort, model = opened.cohort(*MODEL), opened.model(*MODEL)
    training, validation = (cohort[cohort["split"] == name] for name in ("training", "validation"))
    assert not set(training["patient_id"]) & set(validation["patient_id"])
    assert training["p_live_birth"].isna().all()
    assert (in_fives(len(validation)), in_fives(validation["outcome"].sum())) == (
        model.metrics["n"],
        model.metrics["events"],
    )
    assert validation["p_live_birth"].sum() == pytest.approx(model.metrics["expected"], abs=0.0005)
    for column, metric in (("p_live_birth", "auc"), ("control_live_birth", "control_auc")):
        assert roc_auc_score(validation["outcome"], validation[column]) == pytest.approx(model.metrics[metric])


def test_an_outside_export_is_validated_without_the_patients_that_training_saw(opened, tmp_path):
    cohort = opened.cohort(*MODEL)
    strangers = simulate(Clinic("elsewhere", 500), seed=3).table(AS_OF)
    mixed = opened.validate(*MODEL, pd.concat([export("harbour"), strangers], ignore_index=True), as_of=AS_OF)
    # The journey that serves has learnt from the validation period too.
    assert mixed.left_out[SEEN] >= cohort["split"].isin(["training", "validation"]).sum()
    assert mixed.metrics["n"] == opened.validate(*MODEL, strangers, as_of=AS_OF).metrics["n"]
    for day in (date(2021, 6, 30), AS_OF):
        with pytest.raises(NotApplicableError, match=SEEN):
            opened.validate(*MODEL, export("harbour", day))

    strangers.to_csv(file := tmp_path / "elsewhere.csv", index=False)
    found = opened.validate(*MODEL, file)
    options = "--clinic", MODEL[0], "--family", MODEL[1], "--json"
    written = json.loads(command("validate", file, *options, cwd=opened.root).stdout)
    assert (written["metrics"], written["verdict"]) == (pytest.approx(found.metrics), found.verdict)
    assert SEEN not in found.left_out


def test_a_level_update_is_traced_to_the_lenders_and_seed_of_its_model(opened):
    origin = Origin.of(OpenWorkspace.open(opened.root), *MODEL)
    later = origin.lineage.model_copy(update={"lenders": {"joined-later": ""}, "seed": 9})
    result = origin.stored.result.model_copy(update={"updates": 1, "lineage": later})
    assert replace(origin, stored=origin.stored.model_copy(update={"result": result})).lineage == origin.lineage


def test_decisions_and_a_model_out_of_service(opened):
    patients = export("harbour").tail(30)
    served = opened.predict(*MODEL, patients)
    assert opened.reject(*MODEL, 1, reason="A trial", by="ann").champion is None
    with pytest.warns(IvfmlWarning, match="not in service"):
        pd.testing.assert_frame_equal(opened.model(*MODEL).predict(patients), served)
    opened.rollback(*MODEL, reason="It is over", by="ann", override=True)
    with pytest.warns(IvfmlWarning, match="overridden"):
        opened.predict(*MODEL, patients)
    assert opened.history(*MODEL)["action"].to_list()[-2:] == ["rejected", "rolled_back"]
    assert opened.history(*MODEL, on="2001-01-01").empty
    assert "version" in opened.queue()


def test_results_display_and_show_no_patient(opened):
    cohort = opened.cohort(*MODEL).query("split == 'validation'")
    shown = [opened.review(*MODEL), opened.model(*MODEL), opened.quality("harbour")]
    for result in (*shown, validate(cohort, "outcome", "p_live_birth", patient="patient_id")):
        assert result.tables
        assert len(repr(result).splitlines()) < 20
        assert "&lt;table" in result._repr_html_()
        assert PLANTED not in repr(result) + result.html()
    assert set(opened.monitor()["clinic"]) == {"harbour"}


def test_a_frame_typed_in_any_way_reads_as_its_file(tmp_path):
    table = simulate(Clinic("north", 150), seed=0).table()
    table["amh"] = table["amh"].mask(table.index == 0, 1.234)
    table.to_csv(tmp_path / "north.csv", index=False)
    expected = check(str(tmp_path / "north.csv")).cycles
    typed = pd.read_csv(tmp_path / "north.csv", parse_dates=["cycle_date", "transfer_date"])
    zoned = typed.assign(cycle_date=typed["cycle_date"].dt.tz_localize("Pacific/Auckland"))
    categorical = typed.convert_dtypes().astype({"cycle_type": "category"}).set_index("cycle_id")
    for frame in (table, zoned, categorical, [typed.head(50), typed.tail(-50).astype(object)], expected):
        pd.testing.assert_frame_equal(check(frame).cycles, expected)
    with pytest.warns(IvfmlWarning, match="no row is accepted. bmi"):
        assert check(table.assign(bmi=table["bmi"] * 2.2)).cycles["bmi"].empty
    refused = check(table.drop(columns="age"))
    assert refused.problems.query("action == 'refuse'")["column"].to_list() == ["age"]
    with pytest.raises(ExportRefusedError, match="age"):
        refused.write_csv(tmp_path / "clean.csv")


def test_a_workspace_made_anew_under_an_open_one_is_the_one_it_sees(opened):
    assert len(opened.status())
    shutil.rmtree(opened.root)
    Workspace.create(opened.root)
    assert opened.status().empty
    assert opened.add("meadow", export("meadow"), as_of=pd.Timestamp(AS_OF)).changed
    assert not opened.add("meadow", export("meadow")).changed


def test_accounts_and_back_ups(opened, tmp_path):
    assert "/sign-in?key=" in opened.add_user("ann", "harbour", role="reviewer")
    opened.add_token("emr", all_clinics=True)
    assert opened.backup(str(tmp_path / "saved.tar.gz")).versions
    restored = Workspace.restore(tmp_path / "saved.tar.gz", tmp_path / "restored")
    assert restored.accounts()["clinics"].to_list() == [("harbour",), None]
    pd.testing.assert_frame_equal(restored.history(), opened.history())


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (lambda opened: Workspace.open(opened.root / "netwrok"), "no folder"),
        (lambda opened: opened.add("meadow", export("meadow"), as_of="30/06/2025"), "year-month-day"),
        (lambda opened: opened.predict(*MODEL, {"age": 34}), "DataFrame"),
        (lambda opened: opened.cohort("harbor", "live_birth"), "harbour"),
        (lambda opened: opened.model("meadow", "live_birth"), "no version"),
        (lambda opened: opened.add_user("ann", "harbour", role="owner"), "viewer, reviewer or administrator"),
    ],
)
def test_a_mistake_is_named(opened, mistake, told):
    with pytest.raises(UsageError, match=told):
        mistake(opened)
