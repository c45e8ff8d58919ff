"""A consumer process gets SIGKILL at each point of a delivery, and the next one loses nothing."""

import signal
import subprocess
import sys

import pytest

from tests.support.outbox import let_time_pass, stored_events
from tests.support.receivers import HttpReceiver, MailReceiver
from testyard.deliveries import drain
from testyard.notifications.notices import Notice, alert
from testyard.outbox.events import Key

pytestmark = pytest.mark.process

# Dies just before the nth commit, or just after it, when the next transaction begins.
CONSUMER = """
import os, signal, sys
from sqlalchemy import event
from testyard.deliveries import drain
from testyard.installation import open_yard

yard, when, nth = open_yard(), sys.argv[1], int(sys.argv[2])
commits = []

def die_if(moment):
    if (moment, len(commits)) == (when, nth):
        os.kill(os.getpid(), signal.SIGKILL)

event.listen(yard.store.engine, "commit", lambda conn: (commits.append(1), die_if("before")))
event.listen(yard.store.engine, "begin", lambda conn: die_if("after"))
drain(yard)
"""

# A first delivery commits the destination's row, then the claim, then the acknowledgement.
POINTS = {
    "claiming": ("before", 2),
    "claimed": ("after", 2),
    "sending, and the receiver drops it": ("never", 0),
    "sending, and the receiver keeps it": ("never", 0),
    "acknowledging": ("before", 3),
    "acknowledged": ("after", 3),
}
SENT_TWICE = ("sending, and the receiver keeps it", "acknowledging")


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("protocol", ["http", "smtp"])
def test_no_event_is_lost(make_yard, store_url, monkeypatch, protocol, point):
    with HttpReceiver() if protocol == "http" else MailReceiver() as receiver:
        monkeypatch.setenv("SECRET", receiver.url)
        webhooks = {"w": {"url": receiver.url, "secret": "env:SECRET", "kinds": "*"}}
        reach = {"webhooks": webhooks} if protocol == "http" else {"mail": "env:SECRET"}
        yard = make_yard(store=store_url, notifications=reach)
        with yard.store.write() as conn:
            alert(
                yard,
                conn,
                Key("hold", 1, 1, "hold.expiring"),
                Notice("db", "Hold", "", ""),
                "ada@example.com",
            )

        accept, refuse = (200, 500) if protocol == "http" else ("250 OK", "451 Later")

        def kill_the_sender(*_):
            consumer.kill()
            return accept if "keeps" in point else refuse

        if point.startswith("sending"):
            receiver.answer = kill_the_sender
        consumer = subprocess.Popen([sys.executable, "-c", CONSUMER, *map(str, POINTS[point])])
        assert consumer.wait() == -signal.SIGKILL

        receiver.answer = lambda *_: accept
        let_time_pass(yard)
        drain(yard)
    assert len(receiver.accepted) == (2 if point in SENT_TWICE else 1)
    assert [event.state for event in stored_events(yard)] == ["delivered"]
