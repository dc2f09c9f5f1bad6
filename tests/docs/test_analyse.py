"""The two analyses of docs/how-to/retrain.md, on a small simulated network."""

import numpy as np
import pytest
from typer.testing import CliRunner

from ivfml.cli.app import app
from ivfml.simulate.clinic import Clinic, simulate
from ivfml.workspace import changes
from tests.platform.workspaces import add

pytestmark = pytest.mark.xdist_group("analyse")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("analyse") / "network"
    changes.create(root)
    (root / "params.yaml").write_text("families: [live_birth, multi_cycle]\nmethods: {folds: 3}\n")
    for clinic in (Clinic("alder", 500), Clinic("birch", 400)):
        add(root, clinic.name, simulate(clinic).table(), clinic.last)
    return root


@pytest.fixture
def analyse(root, monkeypatch):
    monkeypatch.chdir(root)
    return lambda *words: CliRunner().invoke(app, ["analyse", *words], catch_exceptions=False).output


def test_several_families_print_their_contents_and_one_its_tables(analyse, root):
    contents, tables = analyse("alder"), analyse("alder", "--family", "multi_cycle")
    assert "On the page: Transfers by attempt" in contents
    assert "Accepted from the export" not in contents
    assert "Accepted from the export" in tables
    assert "On the page: A birth from this transfer, by five methods" in tables
    assert "Accepted from the export" in (root / "reports/alder/analyses/index.html").read_text("utf-8")


def test_each_clinic_is_left_out_in_turn(analyse):
    printed = analyse("--across-clinics", "--family", "live_birth")
    assert all(words in printed for words in ("AUC at each clinic", "alder", "birch", "All clinics"))


def test_an_analysis_that_fails_stops_no_other(analyse, root, monkeypatch):
    def singular(*_):
        raise np.linalg.LinAlgError("a patient's value")

    monkeypatch.setattr("ivfml.analyses.live_birth.fit_gee", singular)
    analyse("alder", "--family", "live_birth")
    page = (root / "reports/alder/analyses/index.html").read_text("utf-8")
    assert "Not analysed. ivfml met an unexpected LinAlgError" in page
    assert "An example classification tree" in page
    assert "s value" not in page
