"""Eight processes share a pool, are killed at random, and borrow from a slow provider that often fails."""

import multiprocessing
import random
from collections import Counter
from itertools import count

import psutil
import pytest
from sqlalchemy import func, select

from machine_pool import tables
from tests.support.pool_contender import contend
from tests.support.pool_desk import HOUR, Desk
from tests.support.waiting import wait_for

pytestmark = pytest.mark.process

BATCHES, QUOTA = 20, 4
PROVIDER = {
    "acquire": (
        'dice=$(od -An -N1 -tu1 /dev/urandom); sleep 0.$((dice % 4)); touch "lent/$TESTYARD_KEY"; '
        '[ -e failures ] && [ $((dice % 9)) != 0 ] || { echo "$TESTYARD_KEY" >> failures; exit 1; }'
    ),
    "release": 'sleep 0.05; rm -f "lent/$TESTYARD_KEY"',
    "retry_after": "200ms",
}
POOL = {
    "driver": "local",
    "machines": 6,
    "provider": PROVIDER,
    "quotas": {"*": {"machines": QUOTA}},
    "reset": "rm -rf in-use",
}


def run_with_kills(desk, home):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.pool_contender"])
    chance, seeds = random.Random(1), count()

    def start():
        process = context.Process(target=contend, args=(home, next(seeds)))
        process.start()
        return process

    def kill_one_unless_done():
        with desk.yard.store.read() as conn:
            done = conn.scalar(select(func.count()).where(tables.reservations.c.state == "released"))
        if done >= 3 and len(killed) < done:  # Kills follow progress, however slow the machine is.
            killed.append(workers.pop(chance.randrange(8)))
            killed[-1].kill()
            workers.append(start())
        return done == BATCHES or (home / "violations").exists()

    workers, killed = [start() for _ in range(8)], []
    try:
        wait_for(kill_one_unless_done, seconds=500, every=0.2)
    finally:
        for worker in workers + killed:
            worker.kill()
            worker.join()
    wait_for(lambda: not any(each.info["cwd"] == str(home) for each in psutil.process_iter(["cwd"])))


def test_no_machine_is_booked_twice_or_leaked(make_yard, store_url, home, monkeypatch):
    (home / "lent").mkdir()
    desk = Desk(make_yard(store=store_url, pools={"cloud": POOL}))
    projects = {desk.ask(1 + n % 3, pool="cloud", project="ab"[n % 2]): "ab"[n % 2] for n in range(BATCHES)}
    first_waits = {batch: desk.reservation(batch).first_wait for batch in projects}

    run_with_kills(desk, home)

    assert not (home / "violations").exists(), (home / "violations").read_text()
    assert (home / "failures").exists()
    later = Desk(desk.yard, monkeypatch)
    later.sleep(max(first_waits.values()) + HOUR - later.now)
    later.work()
    assert (later.states("cloud"), list((home / "lent").iterdir())) == (["free"] * 6, [])
    assert {batch: desk.reservation(batch).first_wait for batch in projects} == first_waits
    with desk.yard.store.read() as conn:
        assert conn.execute(tables.loans.select()).all() == []
        history = conn.execute(tables.events.select().order_by(tables.events.c.id)).all()
    latest = {}
    for event in history:
        assert event.state != "reserved" or latest[event.machine].state == "free"
        latest[event.machine] = event
        in_use = Counter(projects[e.holder] for e in latest.values() if e.state in ("reserved", "busy"))
        assert max(in_use.values(), default=0) <= QUOTA
