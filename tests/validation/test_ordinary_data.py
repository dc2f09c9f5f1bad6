"""Few events, certain predictions, and codes as people write them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit, ndtri

from ivfml.data.outcome import BIRTH
from ivfml.errors import ExportRefusedError
from ivfml.public import public
from ivfml.validation.assess import assess
from ivfml.validation.calibration import calibration_slope
from ivfml.validation.discrimination import auc
from ivfml.validation.intervals import Clusters
from ivfml.validation.meta import across_clinics
from ivfml.validation.prediction_files import Columns, read_predictions
from ivfml.validation.predictions import Predictions
from ivfml.validation.sections import evidence_sections


def evidence(happened, chance):
    return assess(
        Predictions(BIRTH, happened.astype(int), np.column_stack([1 - chance, chance]), np.arange(len(chance)))
    )


def read(columns, **table):
    text = pd.DataFrame({"p": np.linspace(0.1, 0.5, 60), **{k: np.resize(v, 60) for k, v in table.items()}}).to_csv()
    return read_predictions([("p.csv", text.encode())], columns)


@pytest.mark.parametrize("truth", [0.6, 0.8, 0.95])
def test_the_auc_interval_covers_with_six_events(truth):
    random, happened, patients = np.random.default_rng(0), np.arange(200) < 6, Clusters(np.arange(200))
    found = [auc(happened, random.normal(happened * ndtri(truth) * 2**0.5), patients) for _ in range(600)]
    assert 0.935 < np.mean([each.low <= truth <= each.high for each in found]) < 0.995


def test_a_perfect_auc_is_uncertain_and_that_of_a_constant_is_not():
    happened, patients = np.arange(100) < 3, np.arange(100)
    perfect, constant = auc(happened, -patients, patients), auc(happened, np.zeros(100), patients)
    assert (perfect.value, perfect.high) == pytest.approx((1, 1))
    newcombe = 3 * 97 / (1 + 49 / 2)
    assert perfect.low == pytest.approx(newcombe / (newcombe + 1.96**2), abs=1e-4)
    assert (constant.low, constant.high) == (0.5, 0.5)


def test_the_slope_interval_covers_with_six_events():
    random, patients = np.random.default_rng(0), Clusters(np.arange(300))
    chances = expit(random.normal(-4.3, 1, (500, 300)))
    found = [calibration_slope(random.random(300) < chance, chance, patients) for chance in chances]
    assert np.mean([each.low <= 1 <= each.high for each in found if each]) > 0.92


def test_wrong_predictions_of_0_or_1_are_counted_and_do_not_set_the_slope():
    random = np.random.default_rng(3)
    chance = expit(random.normal(-0.8, 1, 400))
    happened = random.random(400) < chance
    chance[:3] = ~happened[:3]
    found = evidence(happened, chance)
    others = sm.Logit(happened[3:], sm.add_constant(logit(chance[3:]))).fit(disp=0)
    assert found.main.model.slope.value == pytest.approx(others.params[1])
    exhibits = {each.name: each for section in evidence_sections(found.public()) for each in section.exhibits}
    assert found.main.model.impossible == 3
    assert public(exhibits["impossible-outcomes"]).rows[0][1:] == ["Model", "<8"]


def test_clinics_without_events_count_in_observed_expected():
    clinics = {
        f"c{number}": evidence(np.isin(np.arange(400), 100 + 20 * np.arange(events)), chance)
        for number, events in enumerate([14, 8, 6, 0, 0])
        for chance in [np.linspace(0.5, 1.5, 400) * 9.7 / 400]
    }
    table = across_clinics(clinics)[0]
    # metafor's rma(measure="IRLN", test="adhoc") gives 0.57.
    assert table.rows[1][:3] == ["Observed/expected", 5, pytest.approx(0.57, abs=0.02)]
    assert "AUC cannot be estimated at c3, c4" in table.note


@pytest.mark.parametrize(
    ("values", "event", "rows", "events"),
    [
        (["intrauterine", "none", "None", "NA"], "Intrauterine", 45, 15),
        (["+", "-", "-"], "+", 60, 20),
        (["yes", "no", "-"], "yes", 40, 20),
        (["unknown", "tubal"], "unknown", 60, 30),
        (["2.0", "1", "2"], "2", 60, 40),
    ],
)
def test_real_codes_of_the_outcome_are_not_blanks(values, event, rows, events):
    observed = read(Columns("y", "p", events=[event]), y=values).predictions.observed
    assert (len(observed), observed.sum()) == (rows, events)


def test_subgroups_keep_every_row_and_ignore_letter_case():
    found = read(Columns("y", "p", subgroups=["g"]), y=[0, 1], g=["None", "Mild", "mild ", "Mild", "Unknown", ""])
    sizes = {label: rows.sum() for label, rows in found.predictions.subgroups.items()}
    assert sizes == {"g: (blank)": 10, "g: Mild": 30, "g: None": 10, "g: Unknown": 10}


def test_rounded_ids_are_refused_and_blank_ones_counted():
    with pytest.raises(ExportRefusedError, match="rounded the id"):
        read(Columns("y", "p", patient="id"), y=[0, 1], id=["1.23457E+11", "P1"])
    assert read(Columns("y", "p", patient="id"), y=[0, 1], id=["", "P1"]).without_id == 30
