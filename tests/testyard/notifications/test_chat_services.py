"""Apprise's own client for each service, with every request turned to a local server."""

import json
from urllib.parse import urlsplit

import pytest
from requests.adapters import HTTPAdapter

from tests.support.outbox import let_time_pass, stored_events
from tests.support.receivers import HttpReceiver
from testyard.deliveries import drain
from testyard.notifications.notices import Notice, add_to_digests, alert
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


# Each limit is the one in the service's API reference. WeCom counts bytes.
@pytest.mark.parametrize(
    ("url", "answer", "text_of", "limit"),
    [
        (f"discord://{'1' * 18}/{TOKEN}", b"", lambda sent: sent["content"], 2000),
        (f"tgram://123456789:{TOKEN}/100", b'{"ok": true}', lambda sent: sent["text"], 4096),
        (f"gchat://space/{TOKEN}/{TOKEN}", b"", lambda sent: sent["text"], 4096),
        (f"wecombot://{TOKEN}", b'{"errcode": 0}', lambda sent: sent["text"]["content"].encode(), 2048),
        (f"wxteams://{TOKEN * 4}", b"", lambda sent: sent.get("markdown") or sent["text"], 1000),
    ],
    ids=["discord", "telegram", "google chat", "wecom", "webex"],
)
def test_a_long_digest_arrives_in_parts_that_the_service_takes(
    make_yard, monkeypatch, receiver, url, answer, text_of, limit
):
    monkeypatch.setenv("CHAT", url)
    monkeypatch.setattr("apprise.url.URLBase.throttle", lambda *_, **__: None)
    receiver.body = answer
    yard = make_yard(notifications={"recipients": {"lab": "env:CHAT"}, "maintainers": "lab"})
    with yard.store.write() as conn:
        for number in range(10, 35):
            notice = Notice("db", "A cause " * 12, "磁盘已满 " * 50, f"http://yard/cluster{number}")
            key = Key("cluster", number, 1, "diagnosis.finished")
            add_to_digests(yard, conn, key, notice, owner_needed=False, maintainer_needed=True, tests=[])
    let_time_pass(yard)
    drain(yard)

    parts = [text_of(request.json) for request in receiver.accepted]
    assert max(map(len, parts)) <= limit
    assert all(f"yard/cluster{number}" in str(parts) for number in range(10, 35))
