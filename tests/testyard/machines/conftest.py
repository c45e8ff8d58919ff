import pytest
from sqlalchemy import select

from tests.support.pool_desk import Desk
from tests.support.sshd import ssh_lab  # noqa: F401
from testyard.outbox.tables import outbox_events

LISTENER = {"webhooks": {"all": {"url": "http://127.0.0.1:1/", "secret": "env:UNUSED", "kinds": "*"}}}


@pytest.fixture
def make_desk(make_yard, monkeypatch):
    """A desk over these pools. News is queued for a webhook, and never sent."""

    def make(store=None, **pools):
        return Desk(make_yard(pools=pools, store=store, notifications=LISTENER), monkeypatch)

    return make


@pytest.fixture
def desk(make_desk):
    return make_desk()


@pytest.fixture
def any_desk(make_desk, store_url):
    return make_desk(store_url)


@pytest.fixture
def news():
    def read(desk):
        with desk.yard.store.read() as conn:
            rows = conn.execute(select(outbox_events).order_by(outbox_events.c.id))
            return [(row.kind, row.payload.get("text")) for row in rows]

    return read
