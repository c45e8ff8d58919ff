"""Reserving real local machines: all or nothing, fairly, and without leaks."""

from pathlib import Path

import pytest

from machine_pool import cleaning
from machine_pool.admission import Need
from machine_pool.control import Job
from machine_pool.errors import Fenced
from tests.support.pool_desk import HOUR, MINUTE, Desk
from testyard.batches.queue import list_queue
from testyard.core.actor import SYSTEM
from testyard.machines import overview, reserving
from testyard.machines.acquiring import acquire
from testyard.machines.cleaning import clean
from testyard.machines.pools import pool_named
from testyard_base.errors import BadInput


def test_an_empty_home_has_four_local_machines_with_roles_in_order(any_desk):
    batch = any_desk.start(needs=[Need("server", 3), Need("client", 1)])
    controls = reserving.controls(any_desk.yard, batch)
    assert [(role, len(each)) for role, each in controls.items()] == [("server", 3), ("client", 1)]
    folders = {Path(control.workdir) for control in any_desk.controls(batch)}
    assert sum(folder.is_dir() for folder in folders) == 4
    any_desk.finish(batch, True)
    assert any_desk.states() == ["free"] * 4
    assert not any(folder.exists() for folder in folders)


def test_a_wide_batch_is_not_starved_by_a_stream_of_urgent_small_ones(desk):
    running = []
    for _ in range(4):
        running.append(desk.start())
        desk.sleep(15 * MINUTE)
    wide = desk.ask(4)
    desk.admit()
    promised = desk.reservation(wide).promised_start
    assert promised <= desk.now + 3 * desk.reservation(wide).time_limit
    while desk.reservation(wide).state == "waiting":
        assert desk.now < promised
        desk.sleep(min(15 * MINUTE, promised - desk.now))
        desk.ask(priority=100)
        for batch in [each for each in running if desk.reservation(each).granted_at + HOUR <= desk.now]:
            desk.finish(batch, True)
            running.remove(batch)
        running += [batch for batch in desk.admit() if batch != wide and acquire(desk.yard, batch)]


def test_only_batches_that_want_the_same_machines_block_each_other(make_desk):
    desk = make_desk(local={"machines": {"gpu-1": {"labels": "gpu"}, "arm-1": {"labels": "arm"}}})
    desk.start(labels=["gpu"])
    desk.ask(labels=["gpu"])
    desk.sleep(MINUTE)
    assert desk.names(desk.start(labels=["arm"], limit=100 * HOUR)) == ["arm-1"]


def test_one_pools_backlog_does_not_delay_another(make_desk):
    desk = make_desk(other={"machines": 1})
    desk.start(4)
    for _ in range(50):
        desk.ask()
    assert desk.names(desk.start(pool="other")) == ["other-1"]


@pytest.mark.parametrize(
    ("pool", "need", "message"),
    [
        ("local", Need(count=5), "needs 5 machines, and the pool has 4"),
        ("local", Need(labels=frozenset({"gpu"})), "labelled gpu"),
        ("local", Need(count=3), "quota is 2"),
        ("locl", Need(), "no pool named 'locl'; use one of local"),
    ],
)
def test_what_can_never_be_met_is_refused_at_once(make_yard, pool, need, message):
    yard = make_yard(pools={"local": {"quotas": {"*": {"machines": 2}}}})
    with pytest.raises(BadInput, match=message):
        reserving.check_needs(yard, pool, "p", [need])


def test_a_request_is_refused_when_the_pool_shrinks_below_it(make_desk):
    desk = make_desk()
    busy, wide = desk.start(4), desk.ask(4)
    desk = make_desk(local={"machines": 3})
    desk.admit()
    assert desk.reservation(wide).state == "refused"
    assert "pool has 3" in desk.reservation(wide).note
    assert desk.states() == ["busy"] * 4
    desk.finish(busy)
    assert desk.states() == ["free"] * 3


def test_two_wide_batches_never_hold_a_part_each(any_desk):
    first, second = any_desk.ask(3), any_desk.ask(3)
    assert any_desk.admit() == [first]
    assert [machine.holder for machine in any_desk.machines().values()] == [first, first, first, None]
    any_desk.finish(first)
    assert any_desk.admit() == [second]


def test_a_grant_whose_acquirer_died_is_rolled_back_whole(any_desk):
    batch = any_desk.ask(3)
    first_wait = any_desk.reservation(batch).first_wait
    any_desk.admit()
    half_acquired = any_desk.controls(batch)[0]
    half_acquired.claim()
    any_desk.sleep(10 * MINUTE)
    any_desk.work()
    assert any_desk.states() == ["free"] * 4
    assert not Path(half_acquired.workdir).exists()
    any_desk.ask(3, id=batch)
    assert (any_desk.reservation(batch).state, any_desk.reservation(batch).first_wait) == (
        "waiting",
        first_wait,
    )
    assert any_desk.admit() == [batch]
    assert acquire(any_desk.yard, batch)
    assert acquire(any_desk.yard, batch)


def test_a_sick_machine_is_never_delivered(make_desk, news):
    desk = make_desk(local={"health": 'test "$TESTYARD_MACHINE" != local-2 || { echo no disk; false; }'})
    batch = desk.ask(3)
    desk.admit()
    assert not acquire(desk.yard, batch)
    assert "local-2: no disk" in desk.reservation(batch).note
    assert overview.list_pools(desk.yard, SYSTEM)[0].usage == []
    clean(desk.yard)
    assert desk.admit() == [batch]
    assert acquire(desk.yard, batch)
    assert desk.names(batch) == ["local-1", "local-3", "local-4"]
    assert [kind for kind, _ in news(desk)] == ["machine.quarantined"]


def test_an_ended_batch_cannot_touch_or_release_the_next_ones_machine(any_desk):
    old = any_desk.start(4)
    any_desk.finish(old)
    new = any_desk.start(4)
    any_desk.controls(new)[0].launch(Job("test", "sleep 600"))
    any_desk.finish(old)
    with pytest.raises(Fenced):
        any_desk.controls(old)[0].clean()
    assert any_desk.states() == ["busy"] * 4
    assert any_desk.controls(new)[0].status("test").state == "running"
    any_desk.finish(new)


def test_a_machine_whose_cleaner_fell_silent_is_cleaned_again_before_it_is_free(any_desk):
    pool = pool_named(any_desk.yard, "local")
    any_desk.release(any_desk.start(4))
    with any_desk.yard.store.write() as conn:
        claimed = cleaning.claim(conn, any_desk.now, pool)
    waiting = any_desk.ask(4)
    assert not clean(any_desk.yard)
    any_desk.sleep(10 * HOUR)
    assert any_desk.admit() == []
    assert clean(any_desk.yard)
    assert any_desk.admit() == [waiting]
    with any_desk.yard.store.write() as conn:
        cleaning.finish(conn, any_desk.now, pool, claimed[0])
    assert any_desk.states() == ["reserved"] * 4


def test_a_project_stays_within_its_quota_unless_the_pool_lends(make_desk):
    desk = make_desk(
        strict={"machines": 3, "cpus": 8, "quotas": {"p": {"cpus": 16}}},
        lending={"machines": 3, "quotas": {"p": {"machines": 2}}, "borrow": True},
    )
    strict, lending = ([desk.ask(pool=pool) for _ in range(3)] for pool in ("strict", "lending"))
    assert sorted(desk.admit()) == strict[:2] + lending
    (waiting,) = list_queue(desk.yard, SYSTEM)
    assert (waiting.batch_id, waiting.reason) == (strict[2], "quota")


def test_a_waiting_batch_says_why_behind_what_and_until_when(desk):
    running, waiting = desk.start(3), desk.ask(2)
    desk.admit()
    (seen,) = list_queue(desk.yard, SYSTEM)
    assert (seen.batch_id, seen.behind) == (waiting, [running])
    assert desk.now < seen.expected_start <= seen.promised_start


def test_a_retry_keeps_its_place_and_avoids_the_machine_that_failed_it(desk):
    retry = desk.start(avoid=["local-1"], first_wait=desk.now - HOUR)
    assert desk.names(retry) == ["local-2"]
    assert desk.reservation(retry).first_wait == desk.now - HOUR


def test_nothing_starts_while_the_archive_is_full(make_yard):
    desk = Desk(make_yard(archive={"min_free": "1000PB"}))
    desk.ask()
    assert desk.admit() == []
    assert "archive" in list_queue(desk.yard, SYSTEM)[0].message


def test_the_timeline_shows_what_each_machine_did(any_desk):
    any_desk.sleep(HOUR)
    batch = any_desk.start()
    any_desk.sleep(2 * HOUR)
    any_desk.finish(batch, True)
    any_desk.sleep(HOUR)
    spans = overview.machine_timeline(any_desk.yard, SYSTEM, "local", hours=2)
    assert [(s.machine, s.state, s.batch_id, (s.end - s.start) / HOUR) for s in spans if s.end > s.start] == [
        ("local-1", "busy", batch, 1),
        ("local-1", "free", None, 1),
        *((f"local-{number}", "free", None, 2) for number in (2, 3, 4)),
    ]


def test_a_rare_suite_s_duration_outlives_the_pool_s_recent_runs(desk, monkeypatch):
    monkeypatch.setattr("machine_pool.past_runs.RUNS_PER_POOL", 1)
    for key, seconds in (("rare", 1800), ("common", 5)):
        batch = desk.start(keys=("shard", key) if key == "common" else (key, f"{key}/a", f"{key}/b"))
        desk.sleep(seconds)
        desk.finish(batch, True)
    desk.start(4, keys=("rare", "rare/a", "rare/b"))
    desk.ask()
    (seen,) = list_queue(desk.yard, SYSTEM)
    assert seen.expected_start - desk.now == pytest.approx(1800, abs=60)
