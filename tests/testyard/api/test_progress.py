import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.api import http_client, new_token, serving
from testyard.access.tokens import revoke_token
from testyard.agent_tasks.creation import NewTask, create_task
from testyard.agent_tasks.states import Visibility
from testyard.core import audit
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.monitoring.trail import list_entries, read_news
from testyard.monitoring.trail_position import Position


def happen(yard, *subjects, project="db"):
    with yard.store.write() as conn:
        for subject in subjects:
            audit.record(conn, SYSTEM, "batch.moved", subject, project)


def events(reply):
    """Yields each event's id and subject."""
    fields = {}
    for line in reply.iter_lines():
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line:
            if "data" in fields:
                yield fields["id"], json.loads(fields["data"])["subject"]
            fields = {}


def test_a_stream_starts_now_resumes_after_a_restart_and_keeps_to_its_projects(yard):
    token = new_token(yard, "viewer", "db")
    happen(yard, "batch:0")
    with serving(yard) as url, http_client(url, token).stream("GET", "/events") as reply:
        happen(yard, "batch:1", "batch:2")
        last, subject = next(events(reply))
    assert subject == "batch:1"

    happen(yard, "batch:3", project="web")
    happen(yard, "batch:4")
    resume = {"Last-Event-ID": last}
    with serving(yard) as url, http_client(url, token).stream("GET", "/events", headers=resume) as reply:
        stream = events(reply)
        assert [next(stream)[1], next(stream)[1]] == ["batch:2", "batch:4"]


def test_a_stream_refuses_a_made_up_id_and_ends_with_its_token(yard):
    with serving(yard) as url:
        client = http_client(url, new_token(yard, name="watcher"))
        assert client.get("/events", headers={"Last-Event-ID": "yesterday"}).status_code == 400
        with client.stream("GET", "/events") as reply:
            revoke_token(yard, SYSTEM, "watcher")
            assert list(events(reply)) == []


@pytest.mark.mysql
def test_an_entry_that_commits_late_is_not_skipped(make_yard, mysql_url):
    yard = make_yard(store=mysql_url)
    with yard.store.write() as slow:
        audit.record(slow, SYSTEM, "batch.moved", "batch:slow", "db")
        happen(yard, "batch:quick")
        early, joined = read_news(yard, SYSTEM, "0"), read_news(yard, SYSTEM)
    late = read_news(yard, SYSTEM, early.items[0].position)
    assert [item.entry.subject for item in early.items + late.items] == ["batch:quick", "batch:slow"]
    assert read_news(yard, SYSTEM, joined.position).items == late.items
    assert late.position == "2"


def test_a_long_absence_is_made_up_page_by_page(yard):
    happen(yard, *(f"batch:{number}" for number in range(700)))
    first = read_news(yard, SYSTEM, "0")
    second = read_news(yard, SYSTEM, first.position)
    assert (first.more, second.more) == (True, False)
    assert [item.entry.id for item in first.items + second.items] == list(range(1, 701))


@given(st.lists(st.integers(1, 40), unique=True))
def test_a_position_knows_exactly_what_was_read_in_any_order(read):
    position = Position(0)
    for entry_id in read:
        position = Position.parse(str(position.after(entry_id, at=1000)))
    in_gaps = [number for gap in position.gaps for number in range(gap.first, gap.last + 1)]
    assert sorted(in_gaps + read) == list(range(1, position.highest + 1))
    assert position.settled(now=1001) == position
    assert position.settled(now=2000).gaps == ()


def test_a_private_task_leaves_no_trace_for_others(yard):
    owner, colleague = (Actor(name, {"db": Role.DEVELOPER}) for name in ("ada", "bo"))
    with yard.store.write() as conn:
        create_task(conn, owner, NewTask("code", "db", "Title", "Request", {}, visibility=Visibility.PRIVATE))
    assert read_news(yard, owner, "0").items and list_entries(yard, owner).items
    assert read_news(yard, colleague, "0").items == list_entries(yard, colleague).items == []
