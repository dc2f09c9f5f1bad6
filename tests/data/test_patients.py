import io

import pandas as pd
import pytest

from ivfml.data.accepted import read_export
from ivfml.data.layouts.layout import Extra, load_layout
from ivfml.data.patients import patients_from
from ivfml.data.table import read_table
from ivfml.errors import ExportRefusedError, UsageError
from tests.data.samples import csv, read_patients, table, workbook

OUTCOMES = ["pregnancy", "heartbeats"]


def problems(patients):
    return ["; ".join(each.text for each, rows in patients.faults if rows[row]) for row in range(len(patients.cycles))]


def test_files_frames_and_forms_are_read_as_an_export_is():
    text = table(30)
    source = csv(text)
    export = read_export([source]).cycles
    typed = pd.read_csv(io.BytesIO(source[1]))
    for patients in (
        read_patients([source]),
        *map(patients_from, (text, typed, export, text.to_dict("records"), typed.to_dict("records"))),
    ):
        pd.testing.assert_frame_equal(patients.cycles.drop(columns=OUTCOMES), export.drop(columns=OUTCOMES))
        assert patients.cycles[OUTCOMES].isna().all(axis=None)
        assert not patients.faults


def test_every_row_is_kept_in_order_and_a_bad_one_names_its_field():
    lines = ["Age;Embryos transferred;oocytes;amhh", "33,5;1;;", "99;two;;", ";;;", "40;2;1;", "41", "30;1;;", ";;;"]
    patients = read_patients([("a.csv", "\n".join(lines).encode())])
    assert patients.cycles["age"].fillna(0).tolist() == [33.5, 0, 0, 40, 0, 30]
    assert problems(patients) == [
        "",
        "embryos_transferred: not a number; age: outside 16 to 60 years",
        "",
        "embryos_transferred: more embryos transferred than oocytes",
        "row: another number of cells than the header",
        "",
    ]
    assert patients.given == ("age", "oocytes", "embryos_transferred")
    assert patients.warnings == ("These columns were not read: amhh.",)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("age", value) for value in (float("inf"), True, [35], {"years": 35}, 10**400, "\ud800", "35 or so")),
        ("hcg14", "1,234"),
        ("cycle_date", "01/02/2020"),
        ("oocytes", 2.5),
        ("smoker", "sometimes"),
    ],
)
def test_a_doubtful_value_gets_no_number(field, value):
    extras = [Extra(type="flag", moment="before_treatment").column("smoker")]
    for rows in ([{field: value}], pd.DataFrame({field: pd.Series([value], dtype=object)})):
        patients = patients_from(rows, extras)
        assert problems(patients)[0].startswith(f"{field}: ")
        assert pd.isna(patients.cycles[field][0])


def test_a_typed_number_is_never_ambiguous():
    assert patients_from([{"hcg14": 1.234, "amh": "1.234"}]).cycles.loc[0, ["hcg14", "amh"]].tolist() == [1.234, 1.234]


def test_no_rows_and_no_columns():
    assert len(patients_from([]).cycles) == 0
    assert problems(patients_from([{}])) == [""]
    assert len(read_patients([("a.csv", b"age\n")]).cycles) == 0
    with pytest.raises(ExportRefusedError, match="none of the layout's headers"):
        read_patients([("a.csv", b"35,1\n36,2\n")])


def test_a_layout_applies_to_new_patients_too():
    data = b"Patient age at treatment,Type of treatment - IVF or DI\n18-34,IVF\n35-37,DI\n"
    patients = read_patients([("a.csv", data)], load_layout("hfea"))
    assert patients.cycles["age"].tolist() == [32, 36]
    assert problems(patients) == ["", "row: left out as donor insemination"]


def test_any_table():
    data = "Results\n\nID;Risk;Born;Day;Site\n007;0,25;yes;13.01.2020;Süd\n8;0,125;no;01.02.2020;\n".encode("cp1252")
    frame = read_table([("a.csv", data)], as_text=["ID"])
    assert frame.loc[4].tolist() == ["007", 0.25, 1, pd.Timestamp(2020, 1, 13), "Süd"]
    assert read_table([("a.csv", data)], ["risk"]).to_dict() == {"risk": {4: 0.25, 5: 0.125}}
    assert read_table([workbook(Notes=frame[["Site"]], Data=frame)], ["Risk"])["Risk"].tolist() == [0.25, 0.125]
    with pytest.raises(UsageError, match="Did you mean 'Risk'"):
        read_table([("a.csv", data)], ["risks"])
    with pytest.raises(ExportRefusedError, match=r"risk: not a number \(a.csv row 11\)"):
        read_table([("a.csv", b"risk\n" + b"0.5\n" * 9 + b"high\n")], ["risk"])
