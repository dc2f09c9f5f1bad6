"""What a statistician and an auditor are given for one small simulated clinic, after two exports."""

import csv
import html
import io
import re
import warnings
import zipfile
from datetime import date, timedelta

import pytest
from sklearn.metrics import roc_auc_score

from ivfml import Workspace
from ivfml.errors import UsageError
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining import running
from ivfml.operations.retraining.planning import Request
from ivfml.registry.entries import now
from ivfml.simulate.clinic import Clinic, simulate

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("evidence")]
MODEL = ("harbour", "multi_cycle")
PARAMS = "families: [multi_cycle]\nmethods: {folds: 2}\ncompete: {multi_cycle: [journey, penalised]}\n"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    made, history = Workspace.create(tmp_path_factory.mktemp("evidence") / "w"), simulate(Clinic("harbour", 2000), 1)
    for as_of, gate in ((date(2026, 5, 31), ""), (date(2026, 6, 30), "gate: {default: {suspension_alpha: 0.002}}")):
        (made.root / "params.yaml").write_text(PARAMS + gate)
        made.add("harbour", history.table(as_of), as_of=as_of)
        running.retrain(OpenWorkspace.open(made.root, catch_up=False), Request(), servers=False, publish=False)
    assert made.model(*MODEL).version == 2
    return made


def test_every_candidates_predictions_give_its_stored_figures(workspace):
    model = workspace.model(*MODEL, 1)
    with warnings.catch_warnings(action="error", category=UserWarning):
        predictions = model.held_out()
    figures = model.candidates.set_index("name")["auc"].dropna()
    assert len(figures) > 2
    for name, auc in figures.items():
        own = predictions[predictions["candidate"] == name]
        assert roc_auc_score(own["observed_live_birth"], own["p_live_birth"]) == pytest.approx(auc, abs=5e-4)


def test_the_cohort_and_the_chosen_candidate_have_the_rows_that_the_gate_judged(workspace):
    model, rows = workspace.model(*MODEL, 1), workspace.cohort(*MODEL, 1).query("split == 'validation'")
    assert model.stored.withheld, "some validation rows are of a group that gets no number"
    assert roc_auc_score(rows["outcome"], rows["p_live_birth"]) == pytest.approx(model.metrics["auc"], abs=1e-9)
    assert model.candidates.query("chosen")["log_loss"].item() == pytest.approx(model.metrics["log_loss"], abs=1e-9)


def test_the_decision_curve_is_the_net_benefit_of_the_validation_rows(workspace):
    curve = workspace.model(*MODEL, 1).curves["decision-live_birth"].query("Series == 'Model'")
    rows = workspace.cohort(*MODEL, 1).query("split == 'validation'")
    for threshold, benefit in zip(curve["Threshold"], curve["Net benefit"], strict=True):
        born = rows["observed_live_birth"][rows["p_live_birth"] >= threshold]
        exact = (born.sum() - (1 - born).sum() * threshold / (1 - threshold)) / len(rows)
        assert benefit == pytest.approx(exact, abs=5 / len(rows))


def test_a_plot_shows_in_a_notebook_and_has_the_curves_points(workspace):
    model = workspace.model(*MODEL)
    plot, smooth = model.plot(), model.curves["calibration-live_birth"].query("Series == 'Smooth'")
    assert plot._repr_png_().startswith(b"\x89PNG")
    assert list(plot.axes[0].lines[0].get_ydata()) == list(smooth["Observed rate"])
    with pytest.raises(UsageError, match="It has roc-live_birth"):
        model.plot("calibraton")


def test_a_manuscript_has_its_figures_and_is_never_written_over(workspace, tmp_path):
    model = workspace.model(*MODEL, 1)
    path = model.manuscript(tmp_path / "paper")
    text = path.read_text("utf-8")
    assert f"The AUC was {model.metrics['auc']:.3f} (" in text
    figures = re.findall(r"!\[.*\]\((.*)\)", text)
    assert len(figures) >= 3
    assert all((path.parent / name).with_suffix(end).stat().st_size for name in figures for end in (".png", ".svg"))
    ids = set(workspace.cohort(*MODEL, 1)["patient_id"])
    for file in (file for file in path.parent.rglob("*.*") if file.suffix != ".png"):
        assert ids.isdisjoint(re.findall(r"[\w-]+", file.read_text("utf-8")))
    path.write_text("edited")
    with pytest.raises(UsageError, match="may hold your edits"):
        model.manuscript(tmp_path / "paper")
    assert path.read_text() == "edited"


def test_an_audit_has_use_limits_policy_and_each_change(workspace):
    today = now().date()

    def audit(on, since=None):
        with zipfile.ZipFile(workspace.audit("harbour", on, since)) as bundle:
            return {name: bundle.read(name).decode() for name in bundle.namelist()}

    files = audit(today)
    page = html.unescape(files["index.html"])
    assert all(text in page for text in ("It is no certificate", "Gestational carrier", "not from a trial"))
    first, second = csv.DictReader(io.StringIO(files["changes.csv"]))
    assert (first["Version"], first["Before"], first["By"]) == ("None to 1", "", "gate")
    assert second["Version"] == "1 to 2"
    assert abs(float(second["Before"][:-1]) - float(second["After"][:-1])) < 3
    settings = [row for row in csv.reader(io.StringIO(files["policy.csv"])) if row[0] == "suspension_alpha"]
    assert [(row[1], row[2][-3:]) for row in settings] == [("0.001", "(1)"), ("0.002", "(2)")]
    assert audit(today - timedelta(days=1))["changes.csv"].count("\n") == 1
    with pytest.raises(UsageError, match="cannot begin"):
        audit(today, today + timedelta(days=1))
