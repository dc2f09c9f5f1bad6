from pathlib import Path

import pytest

from ivfml.operations.upkeep import backups

STORED = sorted(Path(__file__).parent.glob("*/workspace.tar.gz"))


@pytest.fixture(params=STORED, ids=lambda archive: archive.parent.name)
def stored(request):
    """The folder of what one release wrote."""
    return request.param.parent


@pytest.fixture
def workspace(stored, tmp_path):
    backups.restore(stored / "workspace.tar.gz", tmp_path / "workspace")
    return tmp_path / "workspace"
