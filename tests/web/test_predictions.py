import asyncio
import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ivfml.data.schema import COLUMNS
from ivfml.models.model import Model
from ivfml.operations.champions import reviews, serving
from ivfml.web import predictions
from ivfml.web.api import MOST_PATIENTS
from ivfml.web.app import LARGEST_BODY
from ivfml.web.frequencies import Frequency
from tests.web.network import MODELS, PATIENT

pytestmark = pytest.mark.xdist_group("web")

PREDICT = f"{MODELS}/transfer/predict"
FAMILIES = (
    "pre_treatment",
    "embryo_yield",
    "live_birth",
    "multi_cycle",
    "transfer",
    "embryo_uterus",
    "next_cycle",
    "ectopic",
)


def chances(page):
    """The first figure that a page gives for each event."""
    found = re.findall(r'data-event="(\w+)" data-chance="([^"]+)"', page.text)
    return {f"p_{event}": float(chance) for event, chance in reversed(found)}


def inputs(site, family):
    names = {each.column.name for each in serving.champion(site.workspace, "harbour", family).model.inputs}
    return {name: value for name, value in PATIENT.items() if name in names}


@pytest.mark.parametrize("family", FAMILIES)
def test_api_command_and_pyfunc_agree(site, family, tmp_path, monkeypatch):
    import mlflow

    patient = inputs(site, family)
    software = site.software()
    single = software.post(f"{MODELS}/{family}/predict", json=patient).json()
    (batched,) = software.post(f"{MODELS}/{family}/predict-batch", json={"patients": [patient]}).json()["predictions"]

    pd.DataFrame([patient]).to_csv(tmp_path / "new.csv", index=False)
    command = [sys.executable, "-m", "ivfml", "predict", "harbour", family, tmp_path / "new.csv"]
    printed = pd.read_csv(io.BytesIO(subprocess.run(command, cwd=site.root, capture_output=True, check=True).stdout))

    monkeypatch.chdir(site.root)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", site.workspace.mlflow.uri)
    loaded = mlflow.pyfunc.load_model(f"models:/harbour.{family}@champion").predict(pd.DataFrame([patient]))

    given = {name: chance for name, chance in single.items() if name.startswith("p_")}
    assert given
    for name, chance in given.items():
        # One embryo may split in two, and no further.
        assert chance == 0 if name == "p_triplets" else 0 < chance < 1
        assert [batched[name], printed[name][0], loaded[name][0]] == pytest.approx([chance] * 3, abs=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_required_inputs_alone_give_a_number(site, family):
    software, known = site.software(), PATIENT | {"oocyte_age": PATIENT["age"], "previous_retrievals": 0}
    required = [
        each["column"]["name"] for each in software.get(f"{MODELS}/{family}").json()["inputs"] if each["required"]
    ]
    patient = {name: known.get(name, 0) for name in required}
    assert software.post(f"{MODELS}/{family}/predict", json=patient).json()["reason"] == ""


def test_a_unit_in_a_field_s_name_is_read_and_ids_come_back(site):
    software, path, her = site.software(), f"{MODELS}/oocyte_yield/predict", {"cycle_type": "fresh", "age": 36}
    named = software.post(path, json=her | {"amh (pmol/L)": 18, "patient_id": "007"}).json()
    assert named["oocytes_mean"] == software.post(path, json=her | {"amh": "18 pmol/L"}).json()["oocytes_mean"]
    assert (named["patient_id"], "cycle_id" in named) == ("007", False)
    twice = software.post(f"{path}-batch", json={"patients": [her | {"amh": 2}, her | {"amh (pmol/L)": 18}]})
    assert twice.status_code == 422


def test_without_a_champion_there_is_a_reason_and_no_number(site):
    reviews.reject(site.workspace, "harbour", "ectopic", 1, actor="ann", reason="New assay")
    page = site.user().submit("/clinics/harbour/counselling/ectopic", **PATIENT)
    answer = site.software().post(f"{MODELS}/ectopic/predict", json=PATIENT)
    assert answer.status_code == 409
    assert "New assay" in page.text
    assert "review within 24 hours" in page.text
    assert "New assay" in answer.json()["detail"]
    assert "in 100" not in page.text


@pytest.mark.parametrize("change", [{"hcg21": ">1000"}, {"hcg14": ""}, {"hcg21_day": 19}, {"hcg21": "1.234"}])
def test_a_doubtful_hcg_is_never_low_risk(site, change):
    user, page = site.user(), "/clinics/harbour/counselling/ectopic"
    normal = PATIENT | {"hcg14": 600, "hcg21": 7000}
    assert "Group: low risk" in user.submit(page, **normal).text
    answer = user.submit(page, **normal | change)
    assert "Group: low risk" not in answer.text
    assert not chances(answer)


@pytest.mark.parametrize("pair", [(300, 280), (200, 60), (60, 312)])
def test_the_page_does_not_reassure_where_the_advice_does_not(site, pair):
    patient = PATIENT | {"hcg14": pair[0], "hcg21": pair[1]}
    page = site.user().submit("/clinics/harbour/counselling/ectopic", **patient).text
    assert re.search(r'callout fail"[^>]*>\s*<h2>(Clinical review within 24 hours|A scan at once|.*promptly)', page)
    assert not re.search("low risk|likely biochemical|callout pass", page)
    assert "Repeat hCG in 48 hours" in page


def test_a_plateau_of_hcg_leads_with_the_scan(site):
    page = site.user().submit("/clinics/harbour/counselling/ectopic", **PATIENT | {"hcg14": 3000, "hcg21": 2500})
    assert re.search(r'callout fail" role="alert">\s*<h2>[^<]*scan at once</h2>', page.text)
    assert not chances(page)


def test_an_earlier_row_gives_its_births_and_needs_no_other_input(site):
    def after(births):
        earlier = {"cycle_date": "2024-01-10", "cycle_type": "fresh", "embryos_transferred": 1, "live_births": births}
        now = PATIENT | {"cycle_date": "2026-01-10", "previous_cycles": 1, "previous_births": None}
        patients = [row | {"patient_id": "A"} for row in (earlier, now)]
        answer = site.software(f"emr{births}").post(f"{MODELS}/multi_cycle/predict-batch", json={"patients": patients})
        first, second = answer.json()["predictions"]
        assert (first["p_live_birth"], bool(first["reason"])) == (None, True)
        return second["p_live_birth"]

    assert after(0) != after(1)


def test_a_stale_rejection_does_not_withdraw_the_new_champion(site):
    user, path = site.user(), "/clinics/harbour/models/live_birth"
    form = re.search(r"<form[^>]*/reject[^>]*>.*?</form>", user.get(path).text, re.DOTALL)[0]
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', form))
    reviews.approve(site.workspace, "harbour", "live_birth", 2, actor="bea")
    assert user.submit(f"{path}/reject", reason="Not convinced", **hidden).status_code == 409
    assert site.workspace.record.champion("harbour", "live_birth") == 2


def test_a_missing_hcg_is_bad_input(site):
    answer = site.software().post(f"{MODELS}/ectopic/predict", json=PATIENT | {"hcg21": None})
    assert (answer.status_code, answer.json()["detail"]) == (422, "hcg21: is needed")


def test_a_patient_out_of_scope_gets_a_reason(site):
    answer = site.software().post(f"{MODELS}/live_birth/predict", json=PATIENT | {"donor_eggs": True}).json()
    assert (answer["p_live_birth"], answer["reason"]) == (None, "Donor eggs")


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"age": 98765}, "age"),
        ({"age": "secret98765"}, "age"),
        ({"age": None}, "age"),
        ({"cycle_type": "frozen"}, "oocyte_age"),
        ({"age": [98765]}, "age"),
        ({"age": "98765" * 100}, "age"),
        ({"cycle_type": "secret98765"}, "cycle_type"),
        ({"embryos_transfered": 98765}, "embryos_transfered"),
    ],
)
def test_bad_input_names_the_field_and_not_the_value(site, change, field):
    software = site.software()
    single = software.post(PREDICT, json=PATIENT | change)
    batch = software.post(f"{PREDICT}-batch", json={"patients": [PATIENT, PATIENT | change]})
    for answer in (single, batch):
        assert answer.status_code == 422
        assert [problem["field"] for problem in answer.json()["problems"]] == [field]
        assert "98765" not in answer.text
    assert batch.json()["problems"][0]["row"] == 1


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"{}", b'{"age": NaN}', b'{"\\ud800": "\\ud800"}', b"[" * 100_000])
def test_a_malformed_body_is_refused(site, body):
    answer = site.software().post(PREDICT, content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code in (400, 422)
    assert answer.json()["detail"]


def test_sizes_are_limited(site):
    software = site.software()
    assert software.post(f"{PREDICT}-batch", json={"patients": [{}] * (MOST_PATIENTS + 1)}).status_code == 422
    assert software.post(PREDICT, content=b" " * (LARGEST_BODY + 1)).status_code == 413
    assert site.stranger().post("/sign-in", data={"name": "a" * 100_000}).status_code == 413


def test_a_crash_logs_no_input(site, monkeypatch, caplog):
    def crash(self, cycles, *found, **options):
        raise ValueError(cycles["age"][0])

    monkeypatch.setattr(Model, "answers", crash)
    answer = site.software().post(PREDICT, json=PATIENT)
    assert answer.status_code == 500
    assert "ValueError" in caplog.text
    assert "34.25" not in caplog.text + answer.text


changes = st.fixed_dictionaries(
    {},
    optional={
        "age": st.floats(10, 50) | st.sampled_from(["34,5", "old", None]),
        "gonadotropin_iu": st.sampled_from([2250, 1.125, "2.250", "2,250", "2250,5", "2250.5"]),
        "cycle_type": st.sampled_from(["fresh", "frozen", "thawed", 1]),
        "patient_id": st.just("same"),
        "cycle_date": st.sampled_from(["01/02/2026", "13/02/2026", "02/13/2026"]),
        "embryo1_grade": st.sampled_from(["4AA", "good", 3, "?"]),
        "donor_eggs": st.sampled_from([True, False, 0, "yes"]),
        "misspelt": st.just(1),
    },
)


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(changes, min_size=2, max_size=6))
def test_requests_scored_together_get_what_they_would_alone(site, changed):
    async def outcomes(patients):
        singles = predictions.Singles(site.workspace)
        asked = [singles.ask(("harbour", "multi_cycle", False), patient) for patient in patients]
        answers = await asyncio.gather(*asked, return_exceptions=True)
        return [found if isinstance(found, dict) else {"problems": str(found.problems)} for found in answers]

    patients = [
        PATIENT,
        inputs(site, "transfer") | {"embryo1_grade": "poor"},
        *(PATIENT | change for change in changed),
    ]
    for patient, together in zip(patients, asyncio.run(outcomes(patients)), strict=True):
        assert together == pytest.approx(asyncio.run(outcomes([patient]))[0], abs=1e-12, nan_ok=True)


def test_openapi_describes_the_fields_and_the_token(site):
    described = site.software().get("/openapi.json").json()
    route = described["paths"]["/api/v1/clinics/{clinic}/models/{family}/predict"]["post"]
    fields = route["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert fields.keys() & {"live_births", "heartbeats"} == {"live_births"}
    age = fields["age"]
    assert (age["minimum"], age["description"]) == (COLUMNS["age"].low, "years")
    assert described["security"] == [{"token": []}]


@pytest.mark.parametrize(
    ("chance", "text", "people"),
    [(0.001, "Under 1 in 100", 0), (0.005, "1 in 100", 1), (0.347, "35 in 100", 35), (0.999, "Over 99 in 100", 99)],
)
def test_a_frequency_never_claims_certainty(chance, text, people):
    assert (Frequency(chance).text, Frequency(chance).people) == (text, people)


def test_the_range_is_the_validation_band_widened_to_hold_the_figure(site):
    band = serving.champion(site.workspace, "harbour", "live_birth").bands["live_birth"]
    curve = serving.report(site.workspace, "harbour", "live_birth", 1).evidence.main.curves.calibration
    chances = np.array([*curve.x, curve.x[-1] + 0.01])
    low, high = band.around(chances)
    assert low == pytest.approx(np.minimum([*curve.low, curve.low[-1]], chances))
    assert high == pytest.approx(np.maximum([*curve.high, 1], chances))
    assert Frequency(0.35, (0.001, 0.999)).range == ""
    assert Frequency(0.35, (0.319, 0.381)).range == "31 to 39 in 100"
