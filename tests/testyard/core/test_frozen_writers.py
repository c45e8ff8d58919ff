"""A process that freezes, or whose host vanishes, in the middle of a transaction."""

import time

import pytest
from sqlalchemy.exc import OperationalError

from machine_pool import pools
from testyard.core.store import clock, database

pytestmark = pytest.mark.mysql


@pytest.fixture
def store(make_yard, mysql_url, monkeypatch):
    make_yard(store=mysql_url)
    monkeypatch.setattr(database, "SILENT_WRITER_SECONDS", 2)
    return database.Store(mysql_url)


def test_a_frozen_writer_loses_its_locks_and_its_changes(store):
    with pytest.raises(OperationalError), store.write() as frozen:
        pools.lock(frozen, "lab")
        pools.lock(frozen, "only-the-frozen-one")
        with store.write() as other:
            pools.lock(other, "lab")
    with store.read() as conn:
        assert [pools.revision(conn, name) for name in ("lab", "only-the-frozen-one")] == [1, 0]


def test_a_reader_may_think_for_longer(store):
    with store.write() as conn:
        before = clock(conn)
    with store.read() as conn:
        time.sleep(3)
        assert clock(conn) > before
