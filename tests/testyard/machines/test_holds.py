"""Preserving machines for people, within the pool's caps and promises."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from machine_pool.errors import Refused
from machine_pool.holds import next_working_noon
from machine_pool.pools import HoldRules
from tests.support.pool_desk import FRIDAY_EVENING, HOUR, MINUTE
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.machines.acquiring import acquire
from testyard.machines.preserving import extend_hold, get_hold, hold_batch, list_holds, release_hold
from testyard_base.errors import Conflict, Forbidden

OWNER, COLLEAGUE = (Actor(name, {"p": Role.DEVELOPER}) for name in ("owner", "colleague"))
MONDAY_NOON = FRIDAY_EVENING + 64 * HOUR


def held(desk, width=1, seconds=None):
    batch = desk.start(width)
    hold_batch(desk.yard, OWNER, batch, "reading a core", seconds)
    desk.finish(batch, False)
    return batch


@pytest.mark.parametrize(
    ("now", "noon"),
    [
        ("2027-01-05 23:00", "2027-01-06 12:00"),
        ("2027-01-06 03:00", "2027-01-06 12:00"),
        ("2027-01-06 11:50", "2027-01-07 12:00"),
        ("2027-03-27 03:00", "2027-03-29 12:00"),  # over a weekend in which the clocks change
    ],
)
def test_the_default_expiry_is_noon_of_the_next_working_day(now, noon):
    zone = ZoneInfo("Europe/Berlin")
    now, noon = (datetime.fromisoformat(text).replace(tzinfo=zone).timestamp() for text in (now, noon))
    assert next_working_noon(now, HoldRules(time_zone=zone)) == noon


def test_a_hold_keeps_the_whole_set_reminds_once_and_expires(any_desk, news):
    batch = held(any_desk, 2)
    view = get_hold(any_desk.yard, OWNER, batch)
    folder = any_desk.controls(batch)[0].workdir
    assert (view.expires_at, view.logins["local-1"]) == (MONDAY_NOON, f"cd {folder}")
    any_desk.sleep(63.5 * HOUR)
    any_desk.work()
    any_desk.work()
    assert any_desk.states() == ["preserved", "preserved", "free", "free"]
    assert Path(folder).is_dir()
    assert [kind for kind, _ in news(any_desk)] == ["hold.began", "hold.expiring"]
    any_desk.sleep(HOUR)
    any_desk.work()
    assert any_desk.states() == ["free"] * 4
    assert list_holds(any_desk.yard, OWNER).items == []


def test_a_hold_asked_for_before_the_start_counts_from_the_end(desk):
    batch = desk.ask()
    hold_batch(desk.yard, OWNER, batch, "expecting a crash", HOUR)
    desk.admit()
    acquire(desk.yard, batch)
    desk.sleep(50 * MINUTE)
    desk.finish(batch, False)
    assert desk.hold(batch).expires_at == desk.now + HOUR


def test_a_hold_counts_against_quota(make_desk):
    desk = make_desk(local={"quotas": {"p": {"machines": 1}}})
    batch, waiting = held(desk), desk.ask()
    assert desk.admit() == []
    release_hold(desk.yard, OWNER, batch)
    assert desk.admit() == [waiting]


def test_a_hold_is_shortened_for_a_promise_and_cannot_be_extended_past_it(desk, news):
    batch = desk.start()
    wide = desk.ask(4)
    desk.admit()
    promised = desk.reservation(wide).promised_start
    desk.preserve(batch, cluster=7)
    desk.finish(batch, False)
    view = get_hold(desk.yard, OWNER, batch)
    assert desk.now < view.expires_at < promised
    assert (view.limited_by, list(view.delays)) == (wide, [wide])
    assert f"promised to batch {wide}" in dict(news(desk))["hold.shortened"]
    with pytest.raises(Refused, match=f"promised to batch {wide}"):
        extend_hold(desk.yard, OWNER, batch, HOUR)
    desk.sleep(view.expires_at - desk.now)
    desk.work()
    assert desk.admit() == [wide]


def test_a_hold_is_refused_when_its_machines_are_due(desk, news):
    batch, wide = desk.start(), desk.ask(4)
    desk.admit()
    desk.preserve(batch)
    desk.sleep(desk.reservation(wide).promised_start - desk.now - 6 * MINUTE)
    desk.finish(batch, False)
    assert f"promised to batch {wide}" in dict(news(desk))["hold.refused"]
    assert desk.admit() == [wide]


def test_extensions_are_limited(desk):
    batch = held(desk, seconds=HOUR)
    assert extend_hold(desk.yard, OWNER, batch, HOUR).expires_at == desk.now + 2 * HOUR
    assert extend_hold(desk.yard, OWNER, batch).expires_at == MONDAY_NOON
    with pytest.raises(Refused, match="2 extensions"):
        extend_hold(desk.yard, OWNER, batch)
    with pytest.raises(Refused, match="already holds"):
        hold_batch(desk.yard, OWNER, batch, "once more")


def test_holds_are_capped_per_pool(desk):
    held(desk, 2)
    third = desk.start()
    with pytest.raises(Refused, match="keep 2 of its machines"):
        hold_batch(desk.yard, OWNER, third, "one too many")
    desk.preserve(third, cluster=1)
    desk.finish(third, False)
    assert desk.states() == ["preserved", "preserved", "free", "free"]


def test_only_a_person_or_a_suite_may_hold_more_than_the_cap_in_one_go(desk):
    batch = desk.start(3)
    desk.preserve(batch, cluster=1)
    desk.finish(batch, False)
    assert desk.hold(batch).state == "refused"
    assert desk.hold(held(desk, 3)).state == "active"


def test_a_cluster_has_one_automatic_hold(any_desk):
    first, second = any_desk.start(), any_desk.start()
    assert any_desk.preserve(first, cluster=7)
    assert not any_desk.preserve(second, cluster=7)
    any_desk.finish(first, False)
    release_hold(any_desk.yard, OWNER, first)
    assert not any_desk.preserve(second, cluster=7)
    any_desk.sleep(MONDAY_NOON - any_desk.now)
    assert any_desk.preserve(second, cluster=7)


def test_a_person_overrides_the_agent(desk):
    released, taken_over = desk.start(), desk.start()
    release_hold(desk.yard, OWNER, released)
    assert not desk.preserve(released, cluster=1)
    desk.preserve(taken_over, cluster=2)
    for batch in (released, taken_over):
        desk.finish(batch, False)
    view = hold_batch(desk.yard, OWNER, taken_over, "mine now", 2 * HOUR)
    assert (view.owner, view.expires_at) == ("owner", desk.now + 2 * HOUR)
    assert desk.states() == ["free", "preserved", "free", "free"]


def test_a_persons_hold_is_theirs_or_a_maintainers_to_end(desk):
    batch = held(desk)
    for stranger in (COLLEAGUE, Actor("outsider", {"q": Role.MAINTAINER})):
        with pytest.raises(Forbidden):
            release_hold(desk.yard, stranger, batch)
    with pytest.raises(Conflict):
        release_hold(desk.yard, OWNER, batch, version=desk.hold(batch).version - 1)
    assert release_hold(desk.yard, SYSTEM, batch).state == "ended"


def test_a_hold_that_a_person_was_promised_keeps_its_share_of_the_cap(make_desk):
    desk = make_desk(local={"holds": {"share": 0.25}})
    first, second, third = desk.start(), desk.start(), desk.start()
    for _ in range(2):
        hold_batch(desk.yard, OWNER, first, "a core")
    with pytest.raises(Refused, match="keep 1 of its machines, and they have or await 1"):
        hold_batch(desk.yard, OWNER, second, "another")
    desk.preserve(third)
    for batch in (third, second, first):
        desk.finish(batch, False)
    assert desk.states() == ["preserved", "free", "free", "free"]


def test_the_owner_hears_before_the_end_that_a_hold_must_give_way(desk, news):
    early, late = desk.start(), desk.start()
    hold_batch(desk.yard, OWNER, early, "a core")
    wide = desk.ask(4)
    desk.admit()
    assert f"promised to batch {wide}" in hold_batch(desk.yard, OWNER, late, "another").note
    desk.work()
    desk.work()
    assert [kind for kind, _ in news(desk)] == ["hold.threatened"]
    assert desk.hold(early).limited_by == wide
    desk.sleep(desk.reservation(wide).promised_start - desk.now - 6 * MINUTE)
    desk.finish(early, False)
    assert desk.hold(early).state == "active"
