"""The record on a real PostgreSQL server."""

import pytest
import sqlalchemy

from ivfml.registry.database import SCHEMA, BusyError, RecordUnavailableError
from ivfml.registry.entries import Action
from ivfml.registry.record import PromotionRecord
from tests.platform.postgresql import postgresql


@pytest.fixture
def server():
    with postgresql() as running:
        yield running


def busy():
    raise BusyError


@pytest.mark.slow
def test_two_machines_share_one_append_only_record_and_its_locks(server, tmp_path):
    url, run = server
    here, there = PromotionRecord(url, tmp_path / "here"), PromotionRecord(url, tmp_path / "there")
    promoted = here.standing("harbour", "transfer").then(Action.PROMOTED, 1, "gate", "It passed.")
    with here.lock("decide"):
        here.append(decisions=promoted.decisions)
        with pytest.raises(BusyError), there.lock("decide", busy):
            pass
    with there.lock("decide"):
        assert there.champion("harbour", "transfer") == 1
    assert list(there.untold("mlflow").values()) == list(promoted.decisions)
    here.mark_told("mlflow", 1)
    assert not there.untold("mlflow")

    for table in SCHEMA.tables:
        for statement in (f"DELETE FROM {table}", f"UPDATE {table} SET id = -id", f"TRUNCATE {table}"):
            with pytest.raises(sqlalchemy.exc.DBAPIError, match="append-only"), here.engine.begin() as connection:
                connection.exec_driver_sql(statement)

    run("pg_ctl", "stop", "-m", "immediate")
    with pytest.raises(RecordUnavailableError):
        here.champion("harbour", "transfer")
