"""Each form of request that MLflow takes gives the answer that the same patients get from a file."""

import gzip
import io
import json
from pathlib import Path

import pandas as pd
import pytest

from ivfml.data.patients import draft_of_files, judged, patients_from
from ivfml.data.read.source import Source
from ivfml.families.answers import table
from ivfml.models.model import Model

STORED = Path(__file__).parents[1] / "formats" / "format-2"
MODEL, REPORT = (gzip.decompress((STORED / f"ectopic.{part}.json.gz").read_bytes()) for part in ("model", "report"))
SHOWN = ["p_ectopic", "reason", "read_as", "follow_up"]
HEADER = "age,cycle_type,embryos_transferred,diagnosis,hcg14,HCG21"
PATIENT = {"age": 34, "cycle_type": "fresh", "embryos_transferred": 1, "hcg14": 180, "hcg21": 1150}
PATIENTS = [
    PATIENT | {"diagnosis": None, "bmi": None, "hcg21_day": 21},
    PATIENT | {"diagnosis": "male", "bmi": 22.5, "hcg21_day": None, "hcg21": ">1000"},
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    from ivfml.registry import pyfunc

    folder = tmp_path_factory.mktemp("mlflow") / "model"
    pyfunc.save(MODEL.decode(), REPORT.decode(), folder)
    return str(folder)


def served(saved, body, content_type):
    from mlflow.pyfunc import load_model, scoring_server

    return json.loads(scoring_server.invocations(body, content_type, load_model(saved), None).response)["predictions"]


def shown(answers):
    return (
        pd.DataFrame(answers)[SHOWN].astype({"p_ectopic": float}).round(9).astype(object).fillna("").to_dict("records")
    )


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (f"{HEADER}\n34,fresh,1,male,180,1.150\n", "invalid"),
        (f"{HEADER}\n34,fresh,1,male,180,2.000\n", "invalid"),
        (f"{HEADER}\n34,fresh,1,male,700,14.300\n34,fresh,1,male,60,95.5\n", "invalid"),
        (f"{HEADER}\n34,fresh,1,male,180,95.5\n", ""),
        (f"{HEADER.replace(',', ';')}\n34,5;fresh;1;male;180;1.150\n", ""),
    ],
)
def test_a_csv_is_read_from_its_text(saved, text, code, tmp_path):
    from mlflow.pyfunc import scoring_server

    expected = table(Model.from_json(MODEL), judged(draft_of_files([Source("new.csv", text.encode())], None, ())))
    assert expected["reason_code"][0] == code
    assert shown(served(saved, text.encode(), "text/csv")) == shown(expected)
    (tmp_path / "new.csv").write_text(text)
    scoring_server._predict(saved, str(tmp_path / "new.csv"), str(tmp_path / "out.json"), "csv")
    assert shown(json.loads((tmp_path / "out.json").read_text())["predictions"]) == shown(expected)


def test_other_models_get_the_table_that_they_always_did(saved):
    from mlflow.pyfunc import load_model, scoring_server

    load_model(saved)
    assert scoring_server.parse_csv_input(io.StringIO("x\n1.150\n")).equals(pd.DataFrame({"x": [1.15]}))


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ({"instances": PATIENTS}, 2),
        ({"instances": PATIENTS[:1]}, 1),
        ({"inputs": PATIENTS}, 2),
        ({"inputs": PATIENTS[0]}, 1),
        ({"inputs": {name: [each[name] for each in PATIENTS] for name in PATIENTS[0]}}, 2),
        ({"dataframe_records": PATIENTS}, 2),
        ({"dataframe_split": {"columns": [*PATIENTS[0]], "data": [[*each.values()] for each in PATIENTS]}}, 2),
    ],
)
def test_a_null_is_a_blank_in_every_form_of_json(saved, body, rows):
    expected = table(Model.from_json(MODEL), patients_from(PATIENTS[:rows]))
    assert expected["p_ectopic"].notna()[0]
    assert shown(served(saved, json.dumps(body).encode(), "application/json")) == shown(expected)
