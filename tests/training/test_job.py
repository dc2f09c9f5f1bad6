"""The traps of this field, each sprung on a simulated clinic."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ivfml.analyses.across_clinics import leave_one_clinic_out
from ivfml.data.patients import patients_from
from ivfml.data.schema import Column, Kind, Moment
from ivfml.errors import FitError, NotApplicableError
from ivfml.families import catalogue
from ivfml.families.cohort import IMMATURE, LOST, build_cohort
from ivfml.families.family import CATEGORY, DATE
from ivfml.families.regression import PENALISED, pooled_regression
from ivfml.models.options import Options
from ivfml.promotion.policy import policy_for
from ivfml.promotion.verdict import Verdict
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.training.borrowing import borrow, lenders
from ivfml.training.champion import unseen_by
from ivfml.training.external import pool_of
from ivfml.training.job import Job, train
from ivfml.training.split import TooFewRowsError, split_cohort
from tests.families.rivals import rivals

pytestmark = pytest.mark.xdist_group("job")
OPTIONS = Options(folds=3)
PATIENT = {"cycle_type": "fresh", "age": 34, "embryos_transferred": 1, "embryo_day": 5, "embryo1_grade": "4AA"}
LABORATORY = {"oocytes": 12, "fertilized": 8, "blastocysts": 4, "embryos_frozen": 3, "amh": 2.5, "afc": 14}
LABORATORY |= {"eight_cell_embryos": 5, "partner_age": 36, "infertility_years": 2, "diagnosis": "male"}


@cache
def history(patients=2500, seed=1, **clinic):
    return simulate(Clinic(f"clinic{seed}", patients, **clinic), seed)


def job(family, export, **more):
    return Job("own", family, export, OPTIONS, policy_for(family), **more)


@cache
def model(family):
    return train(job(family, history().export())).model


def with_extra(export, name, values, moment):
    column = Column(name=name, moment=moment, kind=Kind.NUMBER, label=name)
    return replace(export, cycles=export.cycles.assign(**{name: values}), columns={**export.columns, name: column})


def test_the_mature_birth_rate_is_the_true_one_although_recent_births_are_pending():
    export, truth = history().export(), history().truth()
    cohort = build_cohort(catalogue.family("multi_cycle"), export, OPTIONS)
    assert cohort.rows[DATE].max() <= pd.Timestamp("2025-08-30")
    assert cohort.left_out[IMMATURE] > 100
    assert cohort.rows[CATEGORY].mean() == pytest.approx((truth["babies"][cohort.eligible.index] > 0).mean(), abs=0.01)


def test_many_blank_outcomes_block_a_model_that_looks_calibrated():
    export = history().export()
    lost = (export.cycles["live_births"] > 0) & (np.arange(len(export.cycles)) % 3 == 0)
    cycles = export.cycles.assign(live_births=export.cycles["live_births"].mask(lost))
    report = train(job("multi_cycle", replace(export, cycles=cycles))).report
    assert LOST in [each.reason for each in report.flow.left_out]
    assert [each.name for each in report.judgement.criteria if each.verdict is Verdict.FAIL] == ["lost_to_follow_up"]


@pytest.mark.parametrize("leak", [lambda born: born + 0.0, lambda born: np.where(born, 3000.0, np.nan)])
def test_a_column_that_gives_the_birth_away_stops_the_run(leak):
    export = history().export()
    leaking = with_extra(export, "ward", leak(export.cycles["live_births"] > 0), Moment.LABORATORY)
    with pytest.raises(FitError, match="ward alone predicts"):
        train(job("multi_cycle", leaking))


@pytest.mark.parametrize(("moment", "used"), [(Moment.TRANSFER, True), (Moment.EARLY_PREGNANCY, False)])
def test_an_extra_column_is_used_only_if_it_is_known_in_time(moment, used):
    export = with_extra(history().export(), "score", history().truth()["p_live_birth"], moment)
    found = train(job("live_birth", export)).model
    assert ("score" in found.predictor.columns) is used
    assert [column.name for column in found.extra_columns] == ["score"] * used


def test_too_little_data_and_missing_columns_say_so():
    with pytest.raises(TooFewRowsError, match="have a mature outcome"):
        train(job("live_birth", history(40).export()))
    export = history().export()
    without = replace(export, columns={name: each for name, each in export.columns.items() if name != "hcg21"})
    with pytest.raises(NotApplicableError, match="hcg21"):
        train(job("ectopic", without))


def test_single_transfers_alone_cannot_feed_the_embryo_uterus_model():
    export = history().export()
    singles = replace(export, cycles=export.cycles[export.cycles["embryos_transferred"] < 2])
    with pytest.raises(NotApplicableError, match="only the product"):
        train(job("embryo_uterus", singles, lineup=rivals("embryo_uterus")))
    # The journey answers for one embryo, and does not guess at two.
    her, journey = patients_from([PATIENT | LABORATORY]).cycles, train(job("embryo_uterus", singles)).model
    assert [journey.what_if(her, embryos)["p_live_birth"].isna().item() for embryos in (1, 2)] == [False, True]


def test_a_clinic_without_signal_gets_no_pass():
    network = pool_of({"a": history(seed=2).export()}, (), OPTIONS).network("own")
    report = train(job("multi_cycle", history(signal=False).export(), network=network)).report
    assert report.judgement.verdict is not Verdict.PASS


def test_borrowed_rows_hold_neither_the_validation_period_nor_its_patients():
    own = history().export()
    cohort = build_cohort(replace(catalogue.family("multi_cycle"), pooled=pooled_regression), own, OPTIONS)
    split = split_cohort(cohort, OPTIONS, 0)
    # The same patients, treated elsewhere three years earlier.
    back = {name: own.cycles[name] - pd.DateOffset(years=3) for name in ("cycle_date", "transfer_date")}
    earlier = own.cycles.assign(**back, age=own.cycles["age"] - 3, live_births=history().truth()["babies"] + 0.0)
    elsewhere = replace(own, cycles=earlier)
    others = lenders(cohort, {"elsewhere": elsewhere, "other": history(seed=2).export()}, OPTIONS)
    network, lent = borrow(split.training, others, split.until, split.validation)
    assert lent == ["elsewhere", "other"]
    assert network.rows[DATE].max() <= split.until
    assert not network.rows["patient_id"].isin(split.validation["patient_id"]).any()
    champion = model("multi_cycle")
    # The other clinic numbers its patients alike, but they are other women.
    assert len(unseen_by(champion, cohort, {"other": others["other"]})) > 0.8 * len(unseen_by(champion, cohort, {}))
    assert unseen_by(champion, cohort, others).empty


def test_a_family_that_pools_rows_gains_the_borrowing_candidates(monkeypatch):
    family = replace(catalogue.family("live_birth"), candidates=(PENALISED,), pooled=pooled_regression)
    monkeypatch.setattr(catalogue, "family", lambda name: family)
    small = job("live_birth", history(350, seed=3).export(), lenders={"large": history().export()})
    assert train(small).model.candidate.startswith("pooled")


def test_leaving_one_clinic_out_summarises_every_clinic():
    # All three number their patients alike.
    exports = {f"clinic{seed}": history(900, seed).export() for seed in (1, 2, 3)}
    *exhibits, latest = leave_one_clinic_out("multi_cycle", exports, OPTIONS, 0)
    assert [row[0] for row in latest.rows] == list(exports)
    assert all(100 < row[1] < 500 for row in latest.rows)
    forests = [each for each in exhibits if each.kind == "forest"]
    assert len(forests) == 3
    assert all(0.6 < row.value < 0.85 for row in forests[0].rows if row.label in exports)


def test_rows_outside_the_cohort_get_a_reason_and_odd_inputs_a_flag():
    high = next(each.high for each in model("live_birth").inputs if each.column.name == "bmi")
    changes = [
        {},
        {"donor_eggs": 1},
        {"cycle_type": "frozen"},
        {"embryos_transferred": 6},
        {"age": None},
        {"bmi": high + 1},
    ]
    answers = model("live_birth").predict(patients_from([PATIENT | LABORATORY | each for each in changes]).cycles)
    assert answers["p_live_birth"].notna().tolist() == [True, False, False, False, False, True]
    assert answers["reason"][1] == "Donor eggs"
    assert "embryos_transferred" in answers["reason"][3]
    assert answers["reason"][4] == "age is needed"
    assert "outside_range:bmi" in answers["flag_codes"][5]
    assert "first_attempt" in answers["flag_codes"][0]


def test_leaving_out_the_endometrium_is_not_read_as_having_no_transfer():
    typical = next(each.typical for each in model("live_birth").inputs if each.column.name == "endometrium_mm")
    rows = [PATIENT | LABORATORY, PATIENT | LABORATORY | {"endometrium_mm": typical}]
    blank, given = model("live_birth").predict(patients_from(rows).cycles)["p_live_birth"]
    # A blank is averaged over the clinic's patients, a few of whom have a thin one.
    assert blank == pytest.approx(given, abs=0.01)


def test_a_second_embryo_raises_the_chance_of_a_birth_and_of_twins():
    cycles = patients_from([PATIENT | LABORATORY]).cycles
    one, two = (model("embryo_uterus").what_if(cycles, embryos).iloc[0] for embryos in (1, 2))
    assert one["p_live_birth"] == model("embryo_uterus").predict(cycles)["p_live_birth"][0]
    assert one["p_live_birth"] < two["p_live_birth"] < 2 * one["p_live_birth"]
    assert 0 < one["p_multiple"] < 0.02 < two["p_multiple"]


def test_an_export_without_its_frozen_cycles_answers_only_for_the_fresh_transfer():
    export = history().export()
    fresh = replace(export, cycles=export.cycles[export.cycles["cycle_type"] == "fresh"])
    for family in ("pre_treatment", "next_cycle"):
        with pytest.raises(NotApplicableError, match="Export the frozen cycles too"):
            train(job(family, fresh))
    trained = train(job("live_birth", fresh))
    assert trained.report.question == "A birth from this retrieval's fresh transfer?"
    answers = trained.model.predict(fresh.cycles)
    assert answers["p_live_birth"][fresh.cycles["embryos_transferred"] == 0].isna().all()
    assert answers["flags"][answers["reason"] == ""].str.startswith("Only the fresh transfer counts").all()


def test_blank_source_ids_lose_no_births():
    export = history().export()
    sources = export.cycles["source_cycle_id"].mask(np.arange(len(export.cycles)) % 5 < 2)
    whole, partly = (
        build_cohort(catalogue.family("live_birth"), each, OPTIONS)
        for each in (export, replace(export, cycles=export.cycles.assign(source_cycle_id=sources)))
    )
    assert partly.rows[CATEGORY].mean() == pytest.approx(whole.rows[CATEGORY].mean(), abs=0.005)
    assert "name no retrieval" in partly.export.limits[-1]
    assert not whole.export.limits


@pytest.mark.parametrize("family", ["live_birth", "multi_cycle", "embryo_uterus"])
def test_a_sparse_row_is_right_on_average(family):
    rows = build_cohort(catalogue.family(family), history().export(), OPTIONS).rows
    event = model(family).outcome.events[0]
    full = event.chance(model(family).probabilities(rows))
    optional = [each.column.name for each in model(family).inputs if not (each.required or each.learns_blank)]
    optional = [name for name in optional if name != "oocyte_age"]
    random = np.random.default_rng(0)
    for share in np.linspace(0.05, 1, 25):
        blank = {name: rows[name].mask(rows["age"] > 0) for name in optional if random.random() < share}
        sparse = event.chance(model(family).probabilities(rows.assign(**blank)))
        scored = ~np.isnan(sparse + full)
        assert scored.mean() > 0.5
        assert sparse[scored].mean() == pytest.approx(full[scored].mean(), rel=0.1)


def test_a_patients_answer_does_not_depend_on_who_else_is_in_the_file():
    her = PATIENT | LABORATORY | {"cycle_date": "2026-01-05"}
    rows = [her | {"patient_id": "a", "previous_cycles": 4}, her | {"patient_id": "b"}]
    for family in ("pre_treatment", "multi_cycle"):
        alone = pd.concat([model(family).predict(patients_from([row]).cycles) for row in rows], ignore_index=True)
        pd.testing.assert_frame_equal(model(family).predict(patients_from(rows).cycles), alone)


def test_a_birth_on_an_earlier_row_is_her_history_and_her_own_outcome_is_no_input():
    her = PATIENT | LABORATORY | {"patient_id": "a"}

    def chances(earlier, own):
        dated = [{"cycle_date": "2024-01-05", "live_births": earlier}, {"cycle_date": "2026-01-05", "live_births": own}]
        return model("multi_cycle").predict(patients_from([her | each for each in dated]).cycles)["p_live_birth"]

    assert chances(1, 0)[1] > chances(0, 0)[1] == chances(0, 1)[1]
    assert chances(1, 0)[0] == chances(0, 0)[0]


def test_donor_eggs_are_refused_at_a_clinic_that_never_recorded_them():
    export = history().export()
    own = export.cycles[export.cycles["donor_eggs"] == 0].assign(donor_eggs=np.nan)
    columns = {name: each for name, each in export.columns.items() if name != "donor_eggs"}
    found = train(job("multi_cycle", replace(export, cycles=own, columns=columns))).model
    rows = [PATIENT | LABORATORY | {"oocyte_age": 25, "donor_eggs": answer} for answer in ("yes", "no")]
    assert found.predict(patients_from(rows).cycles)["reason"].tolist() == [
        "The clinic has too few past cycles with this value of donor_eggs",
        "",
    ]


def test_a_high_flat_hcg_gets_no_reassuring_number():
    (answer,) = (
        model("ectopic").predict(patients_from([PATIENT | {"hcg14": 3000, "hcg21": 2500, "hcg21_day": 20}]).cycles).iloc
    )
    assert (answer["reason_code"], answer["severity"]) == ("hcg_plateau", "urgent")
    assert np.isnan(answer["p_ectopic"])


def test_a_champion_that_can_no_longer_be_checked_fails():
    export = history().export()
    without = replace(export, columns={name: each for name, each in export.columns.items() if name != "hcg21"})
    assert job("ectopic", without, champion=(1, model("ectopic"))).champion_check.judgement.verdict is Verdict.FAIL


@pytest.mark.parametrize("family", ["transfer", "embryo_uterus"])
def test_births_given_as_yes_or_no_cannot_teach_the_risk_of_twins(family):
    export = history().export()
    cycles = export.cycles.assign(live_births=export.cycles["live_births"].clip(upper=1))
    with pytest.raises(NotApplicableError, match="number of babies"):
        train(job(family, replace(export, cycles=cycles)))
