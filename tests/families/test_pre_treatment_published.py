import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ivfml.data.cycles import Cycles
from ivfml.data.patients import patients_from
from ivfml.errors import NotApplicableError, UsageError
from ivfml.families.cohort import build_cohort
from ivfml.families.pre_treatment.definition import FAMILY
from ivfml.families.pre_treatment.published import built_in
from ivfml.families.published import as_published
from ivfml.models.options import Options
from ivfml.models.predictors.published import Published
from ivfml.models.predictors.published_file import PublishedModel
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace.params import Params

PAGE = Path(__file__).parents[2] / "docs/how-to/own-models.md"
(CDC,) = built_in()
PATIENT = {"age": 32, "bmi": 22.8, "donor_eggs": 0, "previous_pregnancies": 1, "previous_births": 1}


def methods(folder, file):
    (folder / "params.yaml").write_text(f"methods: {{pre_treatment: {{published: [{file}]}}}}")
    return Params.on_disk(folder)[0].methods


@pytest.fixture
def own(tmp_path):
    """The example in the manual."""
    path = tmp_path / "own.yaml"
    path.write_text(re.search(r"```yaml\n(name:.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1])
    return path


@pytest.mark.parametrize(
    ("earlier", "diagnoses", "chance"),
    [(0, ["endometriosis", "anovulatory"], 0.6221), (0, [None], 0.5983), (1, ["tubal", "diminished_reserve"], 0.4089)],
)
def test_the_cdcs_three_examples(earlier, diagnoses, chance):
    rows = patients_from([PATIENT | {"previous_cycles": earlier, "diagnosis": each} for each in diagnoses]).cycles
    assert 1 / (1 + np.exp(-CDC.log_odds(Cycles.of(rows), one_patient=True)[0])) == pytest.approx(chance, abs=0.00005)


def test_each_row_takes_its_own_cdc_formula_and_a_blank_bmi_the_median():
    patients = [{"previous_cycles": 0, "bmi": None}, {"age": 44, "donor_eggs": 1, "diagnosis": "tubal"}, {"bmi": 60}]
    chances = Published(model=CDC, typical={"bmi": 22.8}).probabilities(
        patients_from([PATIENT | each for each in patients]).cycles
    )
    # The CDC has no formula for a retrieval of donor eggs, nor for so high a BMI.
    assert chances[:, 1] == pytest.approx([0.5983, np.nan, np.nan], abs=0.00005, nan_ok=True)


def test_a_teams_model_joins_the_comparators_and_is_stored_by_content(own):
    options = methods(own.parent, own.name)
    own.unlink()
    stored = Options.model_validate_json(options.model_dump_json())
    assert stored == options
    assert [each.name for each in FAMILY.comparators(stored)][2:] == ["example_published", "example_recalibrated"]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("-0.09", "-0.08", "should give 0.4502, but the formulas give 0.537"),
        ("column: age", "column: aeg", "Did you mean 'age'"),
        ("column: age", "column: live_births", "not a native column that can be an input"),
        ("column: age", "column: diagnosis", "not a number"),
        ("{diagnosis: tubal}", "{diagnosis: tube}", "takes male, tubal"),
        ("age: 35, ", "", "does not give age"),
        ("age: 35, ", "age: old, ", "example 1"),
        ("age: 35, ", "age: [35, 36], ", "must be a valid number"),
        ("examples:", "exemples:", "Did you mean 'examples'"),
    ],
)
def test_a_mistake_in_a_file_is_named(own, right, wrong, message):
    own.write_text(own.read_text().replace(right, wrong))
    with pytest.raises(UsageError, match=message):
        PublishedModel.read(own)


def test_a_comparator_may_read_only_what_is_known_before_treatment(own):
    own.write_text(own.read_text().replace("column: age", "column: oocytes").replace("age: 35", "oocytes: 35"))
    with pytest.raises(UsageError, match="'oocytes' is not a column known before treatment"):
        methods(own.parent, own.name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.yaml"):
        methods(tmp_path, "absent.yaml")


def test_a_clinic_without_bmi_is_told_why_there_is_no_comparison():
    training = build_cohort(FAMILY, simulate(Clinic(patients=100)).export(), Options()).training(Options(), 0)
    with pytest.raises(NotApplicableError, match="does not record: bmi"):
        as_published(CDC, replace(training, rows=training.rows.assign(bmi=np.nan)))
