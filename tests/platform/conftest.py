import pytest

from ivfml.operations.opening import OpenWorkspace


@pytest.fixture
def network(workspace):
    return OpenWorkspace.open(workspace)
