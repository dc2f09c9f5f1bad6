"""The pages, the API, the command, Python and MLflow give one patient one answer, however each is told of her."""

import html
import io
import re

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from ivfml import Workspace
from ivfml.cli.app import app
from ivfml.operations.champions import serving
from tests.web.network import MODELS, PATIENT

pytestmark = pytest.mark.xdist_group("web")

FAMILIES = ("pre_treatment", "multi_cycle", "ectopic")
# A unit, and how many of it make one native unit.
UNITS = {
    "age": {"years": 1, "yrs": 1},
    "amh": {"ng/mL": 1, "µg/L": 1, "pmol/L": 7.14, "PMOL/l": 7.14},
    "infertility_years": {"months": 12},
    "endometrium_mm": {"mm": 1, "cm": 0.1},
    "hcg14": {"IU/L": 1, "mIU/mL": 1},
    "hcg21": {"U/l": 1, "miu/ml": 1},
}
WORDS = {"no": ["No", "FALSE", "0", "nein"], "fresh": ["Fresh", "FRESH"], "tubal": ["Tubal"], "4AA": ["4aa"]}
SLIPS = [
    {"age": 55},
    {"age": 43, "oocyte_age": 30},
    {"age": "old"},
    {"amh": 0.01},
    {"amh": "10 mg/dL"},
    {"fertilized": 1, "blastocysts": 6},
    {"hcg21": "4,000"},
    {"hcg21_day": "unknown"},
    {"hcg14": 3000, "hcg21": 6500},
]
ordinary = st.fixed_dictionaries(
    {
        "age": st.integers(56, 84).map(lambda half: half / 2),
        "amh": st.integers(2, 12).map(lambda half: half / 2),
        "infertility_years": st.integers(1, 6),
        "hcg14": st.integers(100, 700),
        "hcg21": st.integers(60, 9000),
    }
)


def spellings(name, value):
    if isinstance(value, str):
        return [value, *WORDS.get(value, ())]
    texts = [f"{value:g}", *(f"{value * factor:.4f} {unit}" for unit, factor in UNITS.get(name, {}).items())]
    return [value, *texts, *(text.replace(".", ",") for text in texts if ".125" not in text)]


def comparable(answer):
    """Without blanks, which each way writes differently."""
    return {
        name: value for name, value in answer.items() if pd.notna(value) and value != "" and name != "model_version"
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_five_ways_in_give_the_same_numbers_and_reasons(site, family, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.chdir(site.root)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", site.workspace.mlflow.uri)
    pyfunc = mlflow.pyfunc.load_model(f"models:/harbour.{family}@champion")
    user, software, workspace = site.user(), site.software(), Workspace.open(site.root)
    inputs = {each.column.name for each in serving.champion(site.workspace, "harbour", family).model.inputs}
    slips = [slip for slip in SLIPS if slip.keys() <= inputs]
    codes = set()

    @settings(derandomize=True, max_examples=20, deadline=None, phases=[Phase.generate])
    @given(ordinary, st.just({}) | st.sampled_from(slips), st.randoms(use_true_random=True))
    def agree(values, slip, random):
        patient = {name: value for name, value in (PATIENT | values | slip).items() if name in inputs}

        def spelt():
            return {name: random.choice(spellings(name, value)) for name, value in patient.items()}

        def frame():
            return pd.DataFrame([spelt()]).rename(columns=random.choice([str, str.upper, str.title]))

        expected = comparable(workspace.predict("harbour", family, pd.DataFrame([patient])).iloc[0])
        codes.add(expected.get("reason_code"))
        frame().to_csv(tmp_path / "new.csv", index=False, sep=random.choice(",;"))
        printed = CliRunner().invoke(app, ["predict", "harbour", family, str(tmp_path / "new.csv")]).stdout
        for table in (
            pd.read_csv(io.StringIO(printed)),
            workspace.predict("harbour", family, frame()),
            pyfunc.predict(frame()),
        ):
            assert comparable(table.iloc[0]) == pytest.approx(expected)

        response = software.post(f"{MODELS}/{family}/predict", json=spelt())
        if response.status_code == 422:
            first = response.json()["problems"][0]
            assert (first["code"], first["next_step"]) == (expected["reason_code"], expected["next_step"])
            assert f"{first['field']}: {first['problem']}" in expected["reason"]
        else:
            assert comparable(response.json()) == pytest.approx(expected)

        if family != "ectopic":
            return
        page = html.unescape(user.submit("/clinics/harbour/counselling/ectopic", **spelt()).text)
        shown = {
            f"p_{name}": float(chance) for name, chance in re.findall(r'data-event="(\w+)" data-chance="([^"]+)"', page)
        }
        assert bool(shown) == ("reason" not in expected)
        assert shown == pytest.approx({name: expected[name] for name in shown})
        assert expected.get("next_step", "")[:20] in page

    agree()
    assert None in codes
    assert len(codes) >= 3
