"""Units after a number, and marks before three digits."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivfml.data.layouts.layout import load_layout
from ivfml.data.patients import patients_from
from ivfml.data.read.source import read_sources
from tests.data.samples import checked, csv, read_patients, refusal, rows, workbook

FAULTS = Path(__file__).parents[3] / "shared" / "faults" / "files"


def read(name, *cells, layout=None):
    return patients_from([{name: cell} for cell in cells], layout=load_layout(layout)).cycles[name].tolist()


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("amh", "14.28 pmol/L", 2),
        ("amh", "14,28pmol/l", 2),
        ("amh", "14.280 pM", 2),
        ("amh", "<0.714 pmol/L", 0.1),
        ("amh", "2 µg/L", 2),
        ("hcg14", "250 mIU/mL", 250),
        ("hcg21", "14.300 IU/mL", 14_300),
        ("hcg21", "14 300 mUI/ml", 14_300),
        ("gonadotropin_iu", "30 ampoules", 2250),
        ("endometrium_mm", "0.9 cm", 9),
        ("infertility_years", "18 months", 1.5),
        ("age", "36 yrs", 36),
        ("bmi", "27 kg/m2", 27),
        ("amh", "10 pmol/mL", np.nan),
        ("hcg14", "250 mIU/L", np.nan),
        ("afc", "10 mm", np.nan),
    ],
)
def test_a_unit_is_converted_or_refused(name, text, value):
    assert read(name, text) == pytest.approx([value], nan_ok=True)


def test_a_typed_unit_outranks_the_layouts():
    assert (
        read("amh", "14.28", "2 ng/mL", "14.28 pmol/L", layout="columns: {amh: {from: amh, unit: pmol/L}}") == [2] * 3
    )
    assert np.isnan(read("amh", "14.28 pmol/L", layout="columns: {amh: {from: amh, times: 0.14}}")[0])


@pytest.mark.parametrize("header", ["AMH (pmol/L)", "amh_pmol", "AMH, pmol/l"])
def test_a_header_may_give_the_unit(header):
    frame = pd.DataFrame({"age": [30], header: [14.28]})
    for patients in (patients_from(frame), read_patients([csv(frame)])):
        assert (patients.cycles["amh"][0], patients.warnings) == (2, ())


@settings(derandomize=True, max_examples=40)
@given(st.sampled_from(["14.300", "14,300", "150.000"]), st.sampled_from(["95.5", "95,5", "1234.567", "0.125", "5600"]))
def test_one_cell_never_makes_thousands_a_decimal(doubtful, other):
    assert not read("hcg21", doubtful, other)[0] < 1000
    assert not read("hcg14", doubtful, other)[0] < 1000


def test_what_settles_three_decimals():
    assert read("hcg21", "14.300", "95,5") == [14_300, 95.5]
    assert read("hcg21", "14.300", layout="decimal: point") == [14.3]
    assert read("hcg21", "14.300", "1234.567", "5600.000", "0.125")[0] == 14.3
    ((notice, _),) = patients_from([{"hcg21": "4,000"}]).faults
    assert "4000" in notice.fault


def test_thousands_that_a_spreadsheet_made_decimals_are_refused():
    values = [11.267, 6.121, 14.3, 232]
    np.testing.assert_equal(read("hcg21", *values), [np.nan, np.nan, np.nan, 232])
    assert patients_from(pd.DataFrame({"hcg21": values})).cycles["hcg21"].isna().sum() == 3
    export = workbook(Cycles=rows(*({"hcg21": value} for value in values)))
    assert "thousands separators for decimal marks" in refusal(checked(export))
    fine = [11.267, 6.121, 1234.567, 5600.125, 0.125]
    assert read("hcg21", *fine) == fine


@pytest.mark.skipif(not FAULTS.exists(), reason="../shared is absent")
def test_the_shared_files():
    def patients(name):
        return read_patients(read_sources([FAULTS / name]))

    assert "thousands separators" in refusal(checked(*read_sources([FAULTS / "hcg_excel_thousands.xlsx"])))
    np.testing.assert_equal(patients("hcg_predict.csv").cycles["hcg21"].tolist(), [np.nan, 95.5])
    assert len(patients("patients_two_sheets.xlsx").cycles) == 8
    assert [each.notice.code for each in patients("amh_pmol_patients.csv").doubts] == ["doubtful_unit"]
    assert not patients("amh_ng_patients.csv").doubts
