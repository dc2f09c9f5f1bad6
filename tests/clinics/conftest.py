import shutil

import pytest

from ivfml import Workspace
from tests.clinics.years import FIRST, PARAMS, export, retrain
from tests.platform.workspaces import made_once


def train(root):
    workspace = Workspace.create(root)
    (root / "params.yaml").write_text(PARAMS)
    for clinic in ("harbour", "lakeside"):
        workspace.add(clinic, export(clinic, FIRST), as_of=FIRST)
    assert retrain(workspace).champion == 1
    # Opened anew, it brings MLflow up to date.
    Workspace.open(root).add_token("emr", "harbour")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """harbour has a champion from its export of 2024. lakeside has an export, and no model."""
    return made_once(tmp_path_factory, "years", train)


@pytest.fixture
def workspace(trained, tmp_path):
    return Workspace.open(shutil.copytree(trained, tmp_path / "network"))
