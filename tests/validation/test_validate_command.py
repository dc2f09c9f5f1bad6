"""`ivfml validate` on files as people save them."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from ivfml.cli.app import app
from ivfml.errors import IvfmlError

ROOT = Path(__file__).parents[2]
ROWS = pd.read_csv(ROOT / "tests" / "reference" / "predictions.csv")
AUC = json.loads((ROOT / "tests" / "reference" / "expected.json").read_text())["metrics"]["auc"]
OPTIONS = ("--outcome", "live_birth", "--prediction", "p_model")


@pytest.fixture
def validate(tmp_path):
    def run(rows, *options, **saving):
        rows.to_csv(tmp_path / "predictions.csv", index=False, **saving)
        arguments = ["validate", str(tmp_path / "predictions.csv"), *OPTIONS, *map(str, options)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return run


def test_json_has_the_metrics_and_a_decision_curve(validate):
    found = json.loads(validate(ROWS, "--patient", "patient", "--control", "p_age", "--json"))
    assert found["metrics"]["auc"] == pytest.approx(AUC)
    assert (found["metrics"]["n"], found["metrics"]["patients"]) == (len(ROWS), ROWS["patient"].nunique())
    assert found["metrics"]["auc_gain_low"] > 0
    assert "decision-event" in {exhibit["name"] for section in found["sections"] for exhibit in section["exhibits"]}


@pytest.mark.parametrize(
    ("rows", "options", "saving"),
    [
        (ROWS, (), {"sep": ";", "decimal": ",", "encoding": "utf-16"}),
        (ROWS.rename(columns={"live_birth": "Live birth"}), (), {}),
        (ROWS.assign(live_birth=ROWS["live_birth"].map({0: "No", 1: "Yes"})), (), {}),
        (ROWS.assign(live_birth=ROWS["live_birth"].map({0: "failed", 1: "Born"})), ("--event", "born"), {}),
        (ROWS.assign(live_birth=2 - ROWS["live_birth"]), ("--event", "1"), {}),
        (ROWS.assign(live_birth=(2 - ROWS["live_birth"]).astype(float)), ("--event", "1"), {}),
        (ROWS.assign(p_model=ROWS["p_model"] * 100), ("--percent",), {}),
        (ROWS.assign(p_model=ROWS["p_model"].map("{:.4%}".format)), (), {}),
    ],
)
def test_other_spellings_give_the_same_figures(validate, rows, options, saving):
    found = json.loads(validate(rows, *options, "--json", **saving))["metrics"]
    assert (found["auc"], found["expected"]) == pytest.approx((AUC, ROWS["p_model"].sum()))


def test_blank_rows_are_counted(validate):
    rows = ROWS.assign(
        live_birth=ROWS["live_birth"].mask(ROWS.index < 7), p_model=ROWS["p_model"].mask(ROWS.index < 19)
    )
    found = json.loads(validate(rows, "--json"))
    assert found["left_out"] == {"Blank live_birth": 7, "Blank p_model": 12}
    assert found["metrics"]["n"] == found["rows_in"] - 19


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS.assign(p_model=ROWS["p_model"] * 100), (), "outside 0 to 1 in rows 2, 3.*--percent"),
        (ROWS, ("--percent",), "Drop --percent"),
        (ROWS.assign(live_birth=2 - ROWS["live_birth"]), (), "not yes or no.*--event"),
        (ROWS, ("--event", "born"), "No row has 'born'"),
        (ROWS.assign(p_model="high"), (), "does not hold numbers"),
        (ROWS, ("--control", "p_agee"), "Did you mean 'p_age'"),
        (ROWS, ("--control", "p_model"), "different column"),
        (ROWS, ("--subgroup", "patient"), "more than 30 values"),
        (ROWS.head(5), (), "at least 10 patients"),
        (ROWS.assign(live_birth=None), (), "at least 10 patients"),
        (ROWS, ("--out", "predictions.csv"), "ends in .html"),
    ],
)
def test_doubtful_input_is_refused_with_the_remedy(validate, rows, options, message):
    with pytest.raises(IvfmlError, match=message):
        validate(rows, *options)


def test_the_report_names_no_patient_and_keeps_markup_as_text(validate, tmp_path):
    rows = ROWS.assign(
        patient="SECRET" + ROWS["patient"].astype(str), site=(ROWS["patient"] % 2).map({0: "<b>north", 1: "south"})
    )
    rows.loc[0, "site"] = "lonely"
    shown = validate(rows, "--patient", "patient", "--subgroup", "site", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Decision curve" in page
    assert "&lt;b&gt;north" in page
    assert "Calibration slope" in shown
    assert not any(private in page + shown for private in ("SECRET", "lonely"))


def test_the_guides_command_runs(tmp_path, monkeypatch):
    guide = (ROOT / "docs" / "how-to" / "validate-predictions.md").read_text(encoding="utf-8")
    command = next(line for line in guide.replace("\\\n", "").splitlines() if line.startswith("ivfml validate"))
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("predictions.csv", index=False)
    assert CliRunner().invoke(app, shlex.split(command)[1:]).exit_code == 0
    assert Path("report.html").exists()
