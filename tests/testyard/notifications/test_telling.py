from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.outbox import let_time_pass, stored_events
from tests.support.receivers import HttpReceiver, MailReceiver
from testyard.core.sections.notifications import NotificationSettings
from testyard.deliveries import drain
from testyard.notifications.notices import Notice, add_to_digests, alert, announce, next_digest, owner_of
from testyard.outbox.events import Key
from testyard_base.errors import BadInput

OWNERS = [
    {"tests": "tests.storage", "owner": "ada@example.com"},
    {"tests": ["*::test_wire_*", "a::b[1]"], "owner": "bo@example.com", "projects": "db"},
]


@pytest.fixture
def mail():
    with MailReceiver() as server:
        yield server


@pytest.fixture
def chat():
    with HttpReceiver() as server:
        yield server


@pytest.fixture
def yard(make_yard, mail, chat, monkeypatch):
    monkeypatch.setenv("MAIL", mail.url)
    monkeypatch.setenv("LAB_CHAT", f"json://{chat.address}/lab")
    reach = {"mail": "env:MAIL", "recipients": {"Lab": "env:LAB_CHAT"}, "maintainers": "lab"}
    return make_yard(notifications={**reach, "owners": OWNERS})


def diagnosed(yard, cluster, test, *, owner=False, maintainer=False, attempt=1, text="It broke."):
    notice = Notice("db", f"Cause {cluster}", text, f"http://workbench/cluster?cluster={cluster}")
    key = Key("cluster", cluster, attempt, "diagnosis.finished")
    with yard.store.write() as conn:
        add_to_digests(
            yard, conn, key, notice, owner_needed=owner, maintainer_needed=maintainer, tests=[test]
        )


def text_of(message):
    return message.get_body(("plain",)).get_content()


def test_a_night_is_one_digest_for_each_person_who_is_needed(yard, mail, chat):
    diagnosed(yard, 1, "tests.storage.test_wal::test_sync", owner=True, text="First guess.")
    diagnosed(yard, 1, "tests.storage.test_wal::test_sync", owner=True, attempt=2, text="Second look.")
    diagnosed(yard, 2, "tests.storage::test_页", owner=True, maintainer=True)
    diagnosed(yard, 3, "tests.net::test_wire_format")
    drain(yard)
    assert mail.accepted == chat.accepted == []

    let_time_pass(yard)
    drain(yard)
    [digest], [for_the_lab] = mail.accepted, chat.accepted
    assert (digest["To"], digest["Subject"]) == (
        "ada@example.com",
        "Testyard: 2 failures need ada@example.com",
    )
    assert "Second look." in text_of(digest) and "First guess." not in text_of(digest)
    assert for_the_lab.json["message"] == "db: Cause 2\nIt broke.\nhttp://workbench/cluster?cluster=2"


def test_a_long_digest_says_how_much_it_leaves_out(yard, mail):
    for cluster in range(40):
        diagnosed(yard, cluster, "tests.storage::test", owner=True, text="x" * 9000)
    let_time_pass(yard)
    drain(yard)
    [digest] = mail.accepted
    assert "And 15 more" in text_of(digest)
    assert len(text_of(digest)) < 10_000


@pytest.mark.parametrize("owner", [None, "someone-with-no-address"])
def test_an_alert_goes_at_once_and_to_the_maintainers_if_its_owner_cannot_be_reached(yard, chat, owner):
    with yard.store.write() as conn:
        alert(yard, conn, Key("hold", 1, 1, "hold.expiring"), Notice("db", "Hold 1 ends", "", "link"), owner)
    drain(yard)
    assert [request.json["title"] for request in chat.accepted] == ["db: Hold 1 ends"]


def test_text_from_logs_stays_text_and_loses_its_secrets(yard, mail):
    secret = "ghp_" + "a1B2" * 9
    notice = Notice("db", "Broke\r\nBcc: eve@example.com", f"<img src=x> {secret}", "link")
    with yard.store.write() as conn:
        alert(yard, conn, Key("test", 1, 1, "alert"), notice, "Ada+lab@example.com")
    drain(yard)
    [message] = mail.accepted
    assert (message["To"], message["Bcc"]) == ("ada+lab@example.com", None)
    assert message.get_body(("html",)) is None
    assert "<img src=x>" in text_of(message) and secret not in text_of(message)


def test_an_owner_s_name_cannot_add_recipients(yard, mail, chat):
    with yard.store.write() as conn:
        alert(
            yard, conn, Key("hold", 1, 1, "alert"), Notice("db", "t", "", ""), "a@example.com,b@example.com"
        )
    drain(yard)
    assert (len(mail.accepted), len(chat.accepted)) == (0, 1)


def test_a_refused_mail_is_kept_with_the_reason(yard, mail):
    mail.answer = lambda: "451 Try later"
    with yard.store.write() as conn:
        alert(yard, conn, Key("hold", 1, 1, "alert"), Notice("db", "t", "", ""), "ada@example.com")
    drain(yard)
    [event] = stored_events(yard)
    assert event.state == "pending" and "email" in event.error.lower()


def test_webhooks_get_the_kinds_and_projects_that_they_ask_for(make_yard):
    hook = {"url": "http://127.0.0.1/", "secret": "env:X"}
    webhooks = {"plain": hook, "holds": {**hook, "kinds": "hold.*"}, "web": {**hook, "projects": "web"}}
    yard = make_yard(notifications={"webhooks": webhooks})
    with yard.store.write() as conn:
        announce(yard, conn, Key("batch", 1, 1, "batch.finished"), "db", {})
    assert [event.destination for event in stored_events(yard)] == ["webhook:plain"]


@pytest.mark.parametrize(
    ("project", "test", "owner"),
    [
        ("db", "tests.storage.wal::test_wire_sync", "ada@example.com"),
        ("db", "tests.storage_old::test_a", "suite-owner"),
        ("db", "tests.net::test_wire_format", "bo@example.com"),
        ("db", "a::b[1]", "bo@example.com"),
        ("web", "tests.net::test_wire_format", "suite-owner"),
    ],
)
def test_owners_come_from_the_first_matching_rule_then_from_the_suite(project, test, owner):
    assert owner_of(NotificationSettings(owners=OWNERS), project, test, "suite-owner") == owner


def test_the_digest_keeps_its_hour_when_the_clocks_change():
    settings = NotificationSettings(digest_hour=8, time_zone="Europe/Berlin")
    berlin = ZoneInfo("Europe/Berlin")
    saturday = datetime(2026, 3, 28, 8, tzinfo=berlin).timestamp()
    assert next_digest(settings, saturday - 1) == saturday
    assert next_digest(settings, saturday) == saturday + 23 * 3600


def test_a_maintainer_who_cannot_be_reached_is_a_fault_of_the_configuration(make_yard):
    with pytest.raises(BadInput, match="maintainer 'lab' cannot be reached"):
        make_yard(notifications={"maintainers": "lab"})
