"""A regression's terms against values worked out by hand, and a table in parts against the whole."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ivfml.data import patients
from ivfml.data.patients import patients_from
from ivfml.errors import PluginError, UsageError
from ivfml.families import answers, catalogue
from ivfml.models.predictors.encoding import Variable, design
from ivfml.operations.champions.predicting import Predicted
from ivfml.operations.champions.serving import Champion
from ivfml.simulate.clinic import Clinic, simulate
from tests.families.test_guard import FAMILIES, model

AGE = {"feature": "age", "typical": 34, "low": 25, "high": 44, "spread": 2}


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ({"knots": (38,), "square": True}, [[-4.5, 0, 20.25], [3, 1, 9], [0, 0, 0]]),
        ({"knots": (38,), "means": (0.5, 0.25)}, [[-4.5, 0], [3, 1], [0.5, 0.25]]),
        ({"edges": (30, 40), "learns_blank": True}, [[0, 0, 0], [0, 1, 0], [1, 0, 1]]),
    ],
)
def test_the_terms_of_a_number_below_its_range_inside_it_and_blank(shape, expected):
    rows = pd.DataFrame({"age": [20, 40, np.nan]})
    assert design([Variable(**AGE, **shape)], rows).tolist() == [[1, *row] for row in expected]


def test_a_category_that_was_not_learnt_counts_as_a_blank():
    cause = Variable(feature="diagnosis", typical=0, low=0, high=2, codes=("male", "tubal", "other"), learns_blank=True)
    rows = pd.DataFrame({"diagnosis": ["male", "other", "uterine", None] * 1500})
    assert design([cause], rows)[:, 1:].tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]] * 1500


def test_a_changed_copy_of_a_model_keeps_nothing_that_the_original_worked_out():
    original = model("live_birth")
    assert "amh" in original.reads
    assert original.model_copy(update={"predictor": original.control}).reads == original.control.columns


@pytest.mark.parametrize("family", FAMILIES)
def test_a_table_in_parts_gets_the_answers_of_the_whole(family, monkeypatch):
    # A patient's earlier cycles, and the retrievals of frozen transfers, then lie in other parts.
    read = patients_from(simulate(Clinic(patients=150, dirty=0.05), seed=1).table())
    whole = answers.answer(model(family), read).table
    monkeypatch.setattr(patients, "_PART", 97)
    pd.testing.assert_frame_equal(answers.table(model(family), read), whole)
    assert (whole["reason"] == "").any()


@pytest.fixture
def adding(monkeypatch):
    """Predictions in three parts, the second of them all refused, by a family whose `answers` is the argument."""
    rows = pd.DataFrame({"age": [30, 38, 99, 99, 38], "cycle_type": "fresh", "embryo_day": 5, "embryos_transferred": 1})
    champion, family = Champion("a", "transfer", 1, model("transfer"), {}, ""), catalogue.family("transfer")
    monkeypatch.setattr(patients, "_PART", 2)

    def adding(further):
        monkeypatch.setattr(catalogue, "family", lambda name: replace(family, answers=further))
        return Predicted(champion, patients_from(rows), explain=False, index=None)

    return adding


@pytest.mark.parametrize(("young", "older"), [("low", "high"), (0, 1), (False, True), ("low", None)])
def test_a_family_s_own_column_may_hold_any_values(adding, young, older):
    predicted = adding(lambda model, rows, chances: {"own": [young if age < 35 else older for age in rows["age"]]})
    expected = ["" if each is None else str(each) for each in (young, older, None, None, older)]
    predicted.write_csv(written := io.BytesIO())
    for table in (predicted.table, pd.read_csv(io.BytesIO(written.getvalue()), dtype=str)):
        assert (table["own"].dtype, table["own"].fillna("").tolist()) == ("str", expected)
    assert answers.table(predicted.champion.model, predicted.patients)["own"][0] == young


def test_a_saved_file_holds_the_same_answers_in_either_format(adding, tmp_path):
    predicted = adding(lambda model, rows, chances: {"own": ["low"] * len(rows)})
    assert predicted.save(tmp_path / "a.csv") == predicted.save(tmp_path / "a.PARQUET") == 2
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.PARQUET"), predicted.table)
    predicted.write_csv(printed := io.BytesIO())
    assert (tmp_path / "a.csv").read_bytes() == printed.getvalue()
    with pytest.raises(UsageError, match="Cannot write"):
        predicted.save(tmp_path / "no folder" / "a.csv")
    with pytest.raises(PluginError):
        adding(lambda model, rows, chances: {"own": chances[:, 0]} if len(rows) else {}).save(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes() == printed.getvalue()


def test_columns_that_change_between_parts_are_not_written_under_the_wrong_headers(adding):
    predicted = adding(lambda model, rows, chances: {"own": chances[:, 0]} if len(rows) else {})
    with pytest.raises(PluginError, match="always add the same columns"):
        predicted.write_csv(io.BytesIO())


def test_a_plug_in_that_changes_its_rows_changes_no_answer(adding):
    def careless(model, rows, chances):
        rows.loc[:, "age"] = 1.0
        return {}

    expected = adding(None).table
    predicted = adding(careless)
    pd.testing.assert_frame_equal(predicted.table, expected)
    assert predicted.patients.cycles["age"][0] == 30
