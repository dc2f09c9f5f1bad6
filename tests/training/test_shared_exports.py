"""The real UK register and the simulated network that lie beside the checkout."""

from datetime import date
from functools import cache
from pathlib import Path

import pytest

from ivfml.data.accepted import read_export
from ivfml.data.layouts.layout import load_layout
from ivfml.data.read.source import read_sources
from ivfml.families.cohort import prepare
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.promotion.verdict import Verdict
from ivfml.training.job import Job, train
from tests.families.rivals import rivals

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not DATA.exists(), reason="../shared is absent"),
    pytest.mark.xdist_group("shared"),
]


@cache
def register():
    return prepare(read_export(read_sources([DATA / "hfea" / "ar-2017-2018.csv.gz"]), load_layout("hfea")))


def clinic(name, as_of):
    sources = read_sources([DATA / "network" / as_of / f"{name}.csv.gz"])
    return read_export(sources, as_of=date.fromisoformat(as_of))


def run(family, export, **more):
    return train(Job("own", family, export, Options(), policy_for(family), **more))


def test_live_birth_trains_on_2017_and_passes_on_2018():
    report = run("live_birth", register()).report
    metrics = report.evidence.metrics()
    assert (report.training_period.last, report.validation_period.first) == (date(2017, 12, 31), date(2018, 1, 1))
    assert report.judgement.verdict is Verdict.PASS
    assert metrics["auc"] >= 0.680
    # They had 60 births in 2018, where 2017 led one to expect 86.
    assert any(reason.startswith("Eggs of 43 and over") for reason in report.out_of_scope)
    assert metrics["control_auc"] == pytest.approx(0.621, abs=0.001)
    assert 0.95 <= metrics["observed_expected"] <= 1.05


def test_embryo_uterus_gets_singletons_and_twins_right_in_2018():
    report = run("embryo_uterus", register()).report
    assert report.judgement.verdict is Verdict.PASS
    found = [
        group.agreement.z
        for event in report.evidence.events
        for group in event.subgroups
        if event.name in ("singleton", "multiple") and group.label in ("Single transfer", "Multiple transfer")
    ]
    assert len(found) == 4
    assert max(map(abs, found)) < 3


def test_ridge_stops_quoting_its_old_chances_after_the_collapse():
    first = run("multi_cycle", clinic("ridge", "2024-06-30"))
    assert first.report.succession.promote
    later = run("multi_cycle", clinic("ridge", "2026-06-30"), champion=(1, first.model))
    assert later.report.succession.promote
    assert later.report.evidence.metrics()["observed_expected"] == pytest.approx(1, abs=0.1)
    patients = clinic("ridge", "2026-06-30").cycles.tail(300)
    cycles = clinic("ridge", "2026-06-30").cycles
    transfers = cycles[(cycles["embryos_transferred"] > 0) & cycles["cycle_date"].between("2022-01-01", "2023-10-01")]
    before = (transfers["live_births"] > 0).mean()
    # Already in 2024, when the fall shows in pregnancy tests and in no birth.
    for each in (first, later):
        assert each.model.predict(patients)["p_live_birth"].mean() < 0.75 * before


def test_a_run_of_bad_luck_does_not_cost_an_ordinary_clinic_its_model():
    # Its births dip by chance in the first half of 2024. At the level known then, observed/expected was 1.3.
    export = clinic("lakeside", "2026-06-30")
    journey, rival = run("multi_cycle", export), run("multi_cycle", export, lineup=rivals("multi_cycle"))
    assert journey.report.judgement.verdict is rival.report.judgement.verdict is Verdict.PASS
    metrics = journey.report.evidence.metrics()
    assert metrics["observed_expected_low"] < 1 < metrics["observed_expected_high"]
    transfers = export.cycles[
        (export.cycles["cycle_date"] >= "2023-01-01") & (export.cycles["embryos_transferred"] > 0)
    ]
    transfers = transfers[transfers["cycle_date"] < "2025-07-01"]
    for each in (journey, rival):
        told = each.model.predict(transfers)["p_live_birth"].dropna()
        assert told.mean() == pytest.approx((transfers["live_births"][told.index] > 0).mean(), rel=0.1)
