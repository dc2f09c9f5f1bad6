import shutil

import pytest
from sqlalchemy import create_engine

import ivfml
from tests.platform.postgresql import postgresql
from tests.sources.systems import drop, tables


@pytest.fixture(scope="session")
def empty(tmp_path_factory):
    return ivfml.Workspace.create(tmp_path_factory.mktemp("sources") / "network").root


@pytest.fixture
def workspace(empty, tmp_path):
    return ivfml.Workspace.open(shutil.copytree(empty, tmp_path / "network"))


@pytest.fixture(scope="session")
def draft(tmp_path_factory):
    home = tmp_path_factory.mktemp("draft")
    (home / "draft.yaml").write_text(ivfml.suggest_layout(drop(home / "tables", tables())))
    return home / "draft.yaml"


@pytest.fixture
def folder(workspace, draft, tmp_path):
    """The source of meadow, which has not yet been pulled."""
    workspace.source("meadow", folder=drop(tmp_path / "dropped", tables()), layout=draft)
    return tmp_path / "dropped"


@pytest.fixture(scope="session")
def server():
    with postgresql() as (url, _):
        yield url


@pytest.fixture
def postgres(server):
    """An empty database. Its user may do anything, so only ivfml's guards hold a query back."""
    engine = create_engine(server)
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    engine.dispose()
    return server
