import hmac
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.outbox import let_time_pass, stored_events
from tests.support.receivers import HttpReceiver
from tests.support.waiting import wait_for
from testyard.core.actor import SYSTEM
from testyard.core.concurrency import LeaseLost
from testyard.deliveries import dispatch, drain
from testyard.outbox.claims import claim_due
from testyard.outbox.duties import forget_delivered
from testyard.outbox.events import Key, publish
from testyard.outbox.review import list_events, replay_event
from testyard.outbox.tables import outbox_claims
from testyard_base.errors import Conflict


@pytest.fixture
def receiver():
    with HttpReceiver() as server:
        yield server


@pytest.fixture
def yard(make_yard, store_url, receiver, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "s3cret")
    webhooks = {name: {"url": f"{receiver.url}/{name}", "secret": "env:HOOK_SECRET"} for name in "ab"}
    return make_yard(store=store_url, notifications={"webhooks": webhooks, "tries": 3, "first_retry": "4m"})


def finish(yard, *batches, to=("webhook:a",)):
    with yard.store.write() as conn:
        for batch in batches:
            publish(conn, Key("batch", batch, 1, "batch.finished"), "db", {"batch": batch}, to)


def batches(requests, path="/a"):
    return [request.json["data"]["batch"] for request in requests if request.path == path]


def test_a_retried_step_adds_no_row_and_a_rollback_leaves_none(yard):
    finish(yard, 1)
    finish(yard, 1)
    with pytest.raises(ZeroDivisionError), yard.store.write() as conn:
        publish(conn, Key("batch", 2, 1, "batch.finished"), "db", {}, ["webhook:a"])
        raise ZeroDivisionError
    assert [event.event_key for event in stored_events(yard)] == ["batch:1:1:batch.finished"]


def test_a_webhook_is_signed_and_carries_its_key(yard, receiver):
    finish(yard, "夜\r\nX: y")
    drain(yard)
    [request] = receiver.accepted
    signed = request.headers["Testyard-Timestamp"].encode() + b"." + request.body
    assert request.headers["Testyard-Signature"] == f"sha256={hmac.digest(b's3cret', signed, 'sha256').hex()}"
    assert request.json["key"] == "batch:夜\r\nX: y:1:batch.finished"
    assert request.headers["Testyard-Event-Key"] == "batch:%E5%A4%9C%0D%0AX:%20y:1:batch.finished"


def test_a_webhook_goes_through_the_proxy_that_the_environment_names(yard, receiver, monkeypatch):
    with HttpReceiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "me:p%40ss@"))
        monkeypatch.setenv("no_proxy", "")
        finish(yard, 1)
        drain(yard)
    assert batches(proxy.accepted, f"{receiver.url}/a") == [1]
    assert proxy.requests[0].headers["proxy-authorization"] == f"Basic {b64encode(b'me:p@ss').decode()}"
    assert receiver.requests == []


def test_rival_consumers_deliver_each_event_once_and_in_order(yard, receiver):
    finish(yard, *range(60), to=["webhook:a", "webhook:b"])
    with ThreadPoolExecutor(4) as consumers:
        list(consumers.map(drain, [yard] * 4))
    assert batches(receiver.requests, "/a") == batches(receiver.requests, "/b") == list(range(60))


def test_a_hanging_destination_delays_no_other(yard, receiver):
    freed = threading.Event()
    receiver.answer = lambda request: 200 if request.path == "/b" or freed.wait(120) else 500
    finish(yard, 1, to=["webhook:a", "webhook:b"])
    threads = dispatch(yard)
    finish(yard, 2, to=["webhook:a", "webhook:b"])
    wait_for(lambda: threads.extend(dispatch(yard)) or batches(receiver.accepted, "/b") == [1, 2])
    assert batches(receiver.accepted, "/a") == []
    freed.set()
    for thread in threads:
        thread.join()


def test_a_failing_event_backs_off_is_parked_and_can_be_replayed(yard, receiver):
    receiver.answer = lambda request: 500 if request.json["data"]["batch"] == 1 else 200
    finish(yard, 1, 2)
    pauses = []
    for _ in range(3):
        drain(yard)
        pauses.append(round((stored_events(yard)[0].due_at - yard.store.now()) / 240))
        let_time_pass(yard)
    drain(yard)
    [dead] = list_events(yard, SYSTEM).items
    assert (pauses, dead.tries, batches(receiver.accepted)) == ([1, 2, 4], 3, [2])
    assert "answered 500" in dead.error

    receiver.answer = lambda request: 200
    replay_event(yard, SYSTEM, dead.id, dead.version)
    with pytest.raises(Conflict):
        replay_event(yard, SYSTEM, dead.id, dead.version)
    drain(yard)
    assert batches(receiver.accepted) == [2, 1]


def test_a_backlog_leaves_a_destination_alone_for_as_long_as_it_asks(yard, receiver):
    receiver.answer = lambda request: (429, {"Retry-After": "2400"})
    finish(yard, *range(20))
    drain(yard)
    assert len(receiver.requests) == 1
    assert stored_events(yard)[0].due_at - yard.store.now() > 2000


def test_an_event_for_a_removed_webhook_is_parked_at_once(yard):
    finish(yard, 1, to=["webhook:gone"])
    drain(yard)
    assert "no longer has 'gone'" in list_events(yard, SYSTEM).items[0].error


def test_a_consumer_that_lost_its_lease_writes_nothing(yard):
    finish(yard, 1)
    [paused] = claim_due(yard, 10)
    assert claim_due(yard, 10) == []
    let_time_pass(yard)
    assert claim_due(yard, 10)
    with pytest.raises(LeaseLost):
        paused.acknowledge(paused.due_events(10))
    assert stored_events(yard)[0].state == "pending"


def test_a_slow_delivery_keeps_its_lease(make_yard, receiver, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "s3cret")
    webhook = {"url": receiver.url, "secret": "env:HOOK_SECRET"}
    yard = make_yard(notifications={"webhooks": {"a": webhook}, "lease": "1s"})

    def lease_end():
        with yard.store.read() as conn:
            return conn.execute(outbox_claims.select()).one().free_at

    def answer_once_renewed(request):
        first = lease_end()
        return 200 if wait_for(lambda: lease_end() > first) else 500

    receiver.answer = answer_once_renewed
    finish(yard, 1)
    drain(yard)
    assert [event.state for event in stored_events(yard)] == ["delivered"]


def test_only_old_delivered_events_are_forgotten(yard):
    finish(yard, 1, to=["webhook:a", "webhook:gone"])
    drain(yard)
    let_time_pass(yard)
    finish(yard, 2)
    drain(yard)
    forget_delivered(yard)
    assert [(event.payload["batch"], event.state) for event in stored_events(yard)] == [
        (1, "dead"),
        (2, "delivered"),
    ]
