"""Against the real Great Expectations."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import great_expectations as gx
import pytest
from great_expectations.expectations.row_conditions import Column

from ivfml.data.accepted import read_export, rebuild_export
from ivfml.data.layouts.layout import load_layout
from ivfml.data.quality import Findings, Quality
from ivfml.data.read.source import read_sources
from ivfml.errors import ExportRefusedError, UsageError
from ivfml.expectations.check import check_export
from tests.data.samples import checked, csv, found, refusal, rows
from tests.data.test_rules import ONE_ROW

pytestmark = pytest.mark.xdist_group("great_expectations")

SHARED = Path(__file__).parents[3] / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="../shared is absent")


def test_great_expectations_and_the_plain_judge_agree_on_every_kind_of_row():
    source, as_of = csv(rows(*(row for row, _, _ in ONE_ROW), sound=300)), date(2020, 12, 31)
    result = check_export([source], as_of=as_of)
    assert found(result).keys() == {rule for _, rule, _ in ONE_ROW}
    assert Quality.model_validate_json(result.quality.model_dump_json()) == checked(source, as_of=as_of).quality
    rebuilt = rebuild_export([source], None, Findings.model_validate_json(result.findings.model_dump_json()))
    assert rebuilt.cycles.equals(result.export.cycles)
    assert (rebuilt.columns, rebuilt.as_of) == (result.export.columns, as_of)
    with pytest.raises(ExportRefusedError, match="not the files that were checked"):
        rebuild_export([csv(rows())], None, result.findings)


def test_threads_each_get_their_own_result():
    def set_aside(row):
        return found(check_export([csv(rows(*[{}] * row, {"age": "3"}))]))["age.range"][1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(set_aside, range(4))) == [[2], [3], [4], [5]]


def test_an_unreadable_export_is_refused_in_the_result():
    result = check_export([("a.csv", b"")])
    assert result.quality.refusals == ["a.csv is empty. Export it again."]
    with pytest.raises(ExportRefusedError, match="is empty"):
        result.accepted()


def own(text, source=None):
    source = source or csv(rows({"bmi": "45", "age": "30"}, {"bmi": "22"}))
    return check_export([source], own=[("ours.yaml", f"expectations: [{text}]".encode())])


BMI = "type: expect_column_values_to_be_between, kwargs: {column: bmi, max_value: 40}"


@pytest.mark.parametrize(
    ("keys", "action", "used"),
    [
        ("severity: warning", "warn", 42),
        ("meta: {action: set_aside}", "set_aside", 41),
        ("meta: {action: blank}", "blank", 42),
    ],
)
def test_a_team_adds_its_own_expectations(keys, action, used):
    source = csv(rows({"age": "3"}, {"bmi": "45"}, {"bmi": "22"}))
    result = own(f"{{{BMI}, {keys}}}", source)
    assert found(result)["ours.yaml:0"] == (action, [3])
    assert len(result.export.cycles) == used
    assert (result.export.cycles["bmi"].max() == 45) == (action == "warn")
    assert rebuild_export([source], None, result.findings).cycles.equals(result.export.cycles)


def test_a_suite_saved_by_great_expectations_is_taken_as_it_is():
    expectation = gx.expectations.ExpectColumnValuesToBeBetween(
        column="bmi", max_value=40, row_condition=Column("age") < 32, description="we treat up to a BMI of 40"
    )
    gx.get_context(mode="ephemeral")
    suite = json.dumps(gx.ExpectationSuite(name="ours", expectations=[expectation]).to_json_dict()).encode()
    result = check_export([csv(rows({"bmi": "45", "age": "30"}, {"bmi": "46"}))], own=[("ours.json", suite)])
    assert "we treat up to a BMI of 40 (export.csv row 2)" in refusal(result)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{type: expect_column_values_to_be_between, kwargs: {column: amh, max_value: 9}}", "nothing to check"),
        ("{type: expect_column_values_to_be_between, kwargs: {column: cycle_type, max_value: 9}}", "could not be run"),
        ("{type: expect_column_mean_to_be_between, kwargs: {column: bmi, max_value: 30}}", "fails expect column mean"),
        ("{type: expect_column_values_to_not_be_null, kwargs: {column: amh}}", "rows 2-6 and 37 more"),
    ],
)
def test_an_own_expectation_never_passes_by_default(text, cause):
    assert cause in refusal(own(text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("between", "betwen", "Did you mean 'expect_column_values_to_be_between'"),
        ("bmi", "bmii", "Did you mean 'bmi'"),
        ("max_value", "max", "kwargs.max: unknown key"),
        ("40", "40, row_condition: 'age > 1'", "write it as keys"),
        ("40", "40, mostly: 7", "mostly"),
    ],
)
def test_a_mistake_in_an_own_suite_is_told(old, new, message):
    with pytest.raises(UsageError, match=message):
        own(f"{{{BMI.replace(old, new)}}}")


@needs_shared
@pytest.mark.slow
def test_the_register_is_accounted_for():
    result = check_export(read_sources([SHARED / "hfea/ar-2017-2018.csv.gz"]), load_layout("hfea"))
    quality, cycles = result.quality, result.export.cycles
    assert quality.rows_in == quality.rows_used + sum(quality.left_out.values()) == 169_616
    assert quality.left_out["live_births: a birth with no embryo transferred"] == 64
    assert quality.left_out["donor insemination"] == 11_282
    assert cycles.duplicated().sum() > 10_000
    assert ((cycles["embryos_transferred"] == 1) & (cycles["live_births"] > 1)).sum() == 353
    assert cycles["live_births"].isna().sum() == 416
    # The published rates count a pregnancy that was lost to follow-up as no birth.
    own_fresh = cycles.query("cycle_type == 'fresh' and donor_eggs == 0 and embryos_transferred > 0")
    rates = (own_fresh["live_births"] > 0).groupby(own_fresh["age"]).mean()
    assert rates.tolist() == pytest.approx([0.409, 0.336, 0.264, 0.178, 0.066, 0.029], abs=0.0006)
    assert result.export.outcomes_complete
    assert result.export.bands["age"][0] == (18, 34)


@needs_shared
@pytest.mark.slow
def test_both_editions_of_the_register_are_one_export():
    result = checked(*read_sources((SHARED / "hfea").glob("*.csv.gz")), layout="hfea")
    assert result.quality.completeness.years == [2015, 2016, 2017, 2018]
    assert result.quality.rows_in == 86_169 + 169_616
    assert result.export.cycles["oocytes"].nunique() == len(result.export.bands["oocytes"])


@needs_shared
def test_numbers_that_a_spreadsheet_turned_into_dates_in_a_real_file():
    sources = read_sources((SHARED / "kromp").glob("*.csv"))
    result = check_export(sources, load_layout("columns: {amh: AMH, endometrium_mm: Endo, age: Age}"))
    turned = {problem.column: problem.count for problem in result.quality.problems if problem.rule.endswith("readable")}
    assert turned == {"amh": 501, "endometrium_mm": 144}
    assert "a spreadsheet turned the number into a date" in refusal(result)


@needs_shared
@pytest.mark.parametrize("clinic", ["harbour", "lakeside", "meadow", "ridge", "quarry"])
def test_sound_exports_lose_nothing(clinic):
    earlier, later = (read_sources([SHARED / f"network/{year}-06-30/{clinic}.csv.gz"]) for year in (2024, 2026))
    assert found(checked(*later, previous=read_export(earlier), as_of=date(2026, 6, 30))) == {}
