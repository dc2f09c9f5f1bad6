import json

import pytest
from typer.testing import CliRunner

from ivfml.cli.app import app
from ivfml.errors import NotApplicableError, UsageError
from ivfml.models.model import Model
from ivfml.operations.opening import OpenWorkspace
from ivfml.operations.retraining.planning import Request
from ivfml.operations.studying import design_of
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace import changes
from tests.web.network import add, retrain

SMALL = ["study", "--size", "300", "--effect", "0.5", "--acts-on", "e", "--replications", "4", "--cores", "1"]


def test_it_writes_a_page_and_tables_and_prints_one_document(tmp_path):
    result = CliRunner().invoke(app, [*SMALL, "--out", str(tmp_path / "study"), "--json"], catch_exceptions=False)
    document = json.loads(result.stdout)
    assert document["sections"][0]["exhibits"][0]["rows"][0][:2] == ["the embryo", 0.5]
    assert "Power for an effect on the embryo" in (tmp_path / "study" / "index.html").read_text(encoding="utf-8")
    assert "Bonferroni" in (tmp_path / "study" / "type-1-error.csv").read_text(encoding="utf-8")


def test_a_folder_that_cannot_be_made_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="Cannot make"):
        CliRunner().invoke(app, ["study", "--out", str(tmp_path / "file" / "study")], catch_exceptions=False)


@pytest.mark.slow
def test_a_clinics_own_model_gives_the_design(tmp_path, monkeypatch):
    changes.create(tmp_path)
    add(tmp_path, "harbour", simulate(Clinic("harbour", 2000), seed=0).table())
    monkeypatch.chdir(tmp_path)
    # This clinic transfers mostly one embryo, so 300 transfers hold too few doubles for every fit to converge.
    command = ["study", "--size", "1500", *SMALL[3:], "--clinic", "harbour", "--json"]
    network = OpenWorkspace.open(tmp_path)
    with pytest.raises(NotApplicableError, match="ivfml retrain --clinic harbour --family embryo_uterus"):
        CliRunner().invoke(app, command, catch_exceptions=False)

    retrain(network, "methods: {folds: 2}\ncompete: {embryo_uterus: [selected]}", Request(families=("embryo_uterus",)))
    design = json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)["sections"][-1]["exhibits"][0]
    fitted = Model.from_json(network.version("harbour", "embryo_uterus", 1).model).predictor
    assert "harbour.embryo_uterus version 1" in design["title"]
    assert dict(design["rows"])["Embryo log-odds, mean"] == fitted.population.embryo_mean
    assert dict(design["rows"])["Replications that could not be fitted, and are left out"] == "0 of 8"

    retrain(network, "methods: {folds: 2}\ncompete: {embryo_uterus: [journey]}", Request(families=("embryo_uterus",)))
    by_the_paper = design_of(network, "harbour")
    assert "the paper's model of the transfers behind harbour.embryo_uterus" in by_the_paper.name
    assert by_the_paper.embryo_mean == pytest.approx(fitted.population.embryo_mean, abs=0.3)
