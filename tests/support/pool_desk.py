"""Works a pool as batches would, with a clock that moves only when told."""

from datetime import UTC, datetime
from itertools import count

from machine_pool import holds, machines
from machine_pool.admission import Need
from machine_pool.health import Result
from testyard.core.store import database
from testyard.machines import duties, reserving
from testyard.machines.acquiring import acquire
from testyard.machines.cleaning import clean
from testyard.machines.pools import all_pools

FRIDAY_EVENING = datetime(2027, 1, 8, 20, tzinfo=UTC).timestamp()
MINUTE, HOUR = 60, 3600


class Desk:
    def __init__(self, yard, monkeypatch=None):
        """Without `monkeypatch`, the clock is the real one."""
        self.yard, self.now = yard, FRIDAY_EVENING
        self._monkeypatch, self._ids = monkeypatch, count(1)
        if monkeypatch:
            self.sleep(0)
        all_pools(yard)

    def sleep(self, seconds):
        self.now += seconds
        for dialect in ("sqlite", "mysql"):
            self._monkeypatch.setitem(database._NOW, dialect, f"SELECT {self.now!r}")

    def ask(self, width=1, *, pool="local", project="p", limit=HOUR, labels=(), needs=None, id=None, **more):
        id, needs = id or next(self._ids), needs or [Need(count=width, labels=frozenset(labels))]
        with self.yard.store.write() as conn:
            reserving.request(self.yard, conn, id, pool, project, needs, limit, **more)
        return id

    def admit(self):
        return reserving.admit(self.yard)

    def start(self, width=1, **more):
        id = self.ask(width, **more)
        assert id in self.admit()
        assert acquire(self.yard, id), self.reservation(id).note
        return id

    def release(self, id, passed=None, suite="s", build="", **more):
        result = None if passed is None else Result(passed, suite, build)
        with self.yard.store.write() as conn:
            reserving.release(self.yard, conn, id, result=result, **more)

    def finish(self, id, *result, **more):
        self.release(id, *result, **more)
        assert clean(self.yard, id)

    def preserve(self, id, cluster=None):
        with self.yard.store.write() as conn:
            return reserving.preserve(conn, id, "worth a look", cluster=cluster)

    def work(self):
        """One round of the worker's duties, cleaning last."""
        for duty in duties.DUTIES:
            duty.run(self.yard)
        clean(self.yard)

    def reservation(self, id):
        with self.yard.store.read() as conn:
            return reserving.reservation(conn, id)

    def hold(self, id):
        with self.yard.store.read() as conn:
            return holds.of(conn, id)

    def names(self, id):
        return [machine.name for machine in self.reservation(id).machines]

    def controls(self, id):
        return [control for role in reserving.controls(self.yard, id).values() for control in role]

    def machines(self, pool="local"):
        with self.yard.store.read() as conn:
            return {each.name: each for each in machines.find(conn, machines.table.c.pool == pool)}

    def states(self, pool="local"):
        return [each.state for each in self.machines(pool).values()]
