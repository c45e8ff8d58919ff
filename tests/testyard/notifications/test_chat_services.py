"""Apprise's own client for each service, with every request turned to a local server."""

import json
from urllib.parse import urlsplit

import pytest
from requests.adapters import HTTPAdapter

from tests.support.outbox import stored_events
from tests.support.receivers import HttpReceiver
from testyard.deliveries import drain
from testyard.notifications.notices import Notice, alert
from testyard.outbox.events import Key

TOKEN = "abcdef0123456789abcdef01"
# Each service's URL, its answer to a good request, and what would come alive in it.
SERVICES = {
    "slack": (f"slack://T1234ABCD/B1234ABCD/{TOKEN}", b"ok", "<!channel>"),
    "teams": (f"workflows://teams.example.com/{TOKEN}/{TOKEN}", b"", "[click](http://example.com)"),
    "dingtalk": (f"dingtalk://{TOKEN}", b'{"errcode": 0}', None),
    "feishu": (f"feishu://{TOKEN}", b'{"code": 0}', '<at user_id="all">'),
}
TEXT = '<!channel> [click](http://example.com) <at user_id="all"></at> 磁盘已满'


@pytest.fixture
def receiver(monkeypatch):
    send = HTTPAdapter.send

    def send_here(adapter, request, **options):
        request.url = server.url + urlsplit(request.url).path
        return send(adapter, request, **{**options, "proxies": {}})

    with HttpReceiver() as server:
        monkeypatch.setattr(HTTPAdapter, "send", send_here)
        yield server


def tell(make_yard, monkeypatch, url):
    monkeypatch.setenv("CHAT", url)
    yard = make_yard(notifications={"recipients": {"lab": "env:CHAT"}})
    with yard.store.write() as conn:
        alert(yard, conn, Key("hold", 1, 1, "hold.expiring"), Notice("db", TEXT, TEXT, "http://yard/"), "lab")
    drain(yard)
    [event] = stored_events(yard)
    return event


@pytest.mark.parametrize("service", SERVICES)
def test_a_message_arrives_and_its_text_stays_text(make_yard, monkeypatch, receiver, service):
    url, receiver.body, live = SERVICES[service]
    assert tell(make_yard, monkeypatch, url).state == "delivered"
    sent = json.dumps(receiver.accepted[0].json, ensure_ascii=False)
    assert "磁盘已满" in sent
    assert not live or json.dumps(live)[1:-1] not in sent


@pytest.mark.parametrize(
    ("service", "refusal"),
    [
        ("dingtalk", b'{"errcode": 310000, "errmsg": "sign not match"}'),
        ("feishu", b'{"code": 19021, "msg": "no"}'),
    ],
)
def test_a_refusal_that_comes_with_status_200_is_a_failure(
    make_yard, monkeypatch, receiver, service, refusal
):
    receiver.body = refusal
    event = tell(make_yard, monkeypatch, SERVICES[service][0])
    assert event.state == "pending" and TOKEN not in event.error
