"""Any order of submissions, failures, holds, loans, crashes and time keeps the pool's invariants.

The store and the policy are real. The machines' answers are given directly, which keeps it quick.
"""

from collections import Counter
from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from machine_pool import cleaning, holds, reservations, resources, tables
from machine_pool.admission import Need
from machine_pool.errors import PoolError
from machine_pool.states import ReservationState
from tests.support.pool_desk import HOUR, MINUTE, Desk
from testyard.core.actor import SYSTEM
from testyard.machines import duties, overview, preserving
from testyard.machines.acquiring import roll_back_stalled
from testyard.machines.pools import pool_named
from testyard_base.errors import Conflict

QUOTAS = {"small": 3, "large": 6}
RESOURCES = {"analyser": 1, "switch": 1, "licence": 3}
POOL = {
    "resources": RESOURCES,
    "machines": {f"m{number}": {"labels": ["gpu"] * (number < 2)} for number in range(6)},
    "quotas": {project: {"machines": most} for project, most in QUOTAS.items()},
}
NEEDS = [
    *([Need(count=count)] for count in (1, 1, 2, 3, 5, 6)),
    [Need(labels=frozenset({"gpu"}))],
    [Need("server", 2, frozenset({"gpu"})), Need("client", 1)],
]
AMOUNTS = [
    *({} for _ in range(4)),
    *({"licence": count} for count in (1, 2, 3)),
    {"analyser": 1, "switch": 1},
    {"switch": 1, "analyser": 1, "licence": 1},
]
LONGEST = 5 * HOUR
LENGTHS = st.sampled_from([10 * MINUTE, HOUR, LONGEST])
WHICH = st.integers(0, 20)


class PoolLife(RuleBasedStateMachine):
    def __init__(self, yard, monkeypatch, seen):
        super().__init__()
        with yard.store.write() as conn:
            for table in tables.metadata.sorted_tables:
                conn.execute(table.delete())
        self.desk, self.yard, self.pool = Desk(yard, monkeypatch), yard, pool_named(yard, "local")
        self.first_waits, self.promises, self.seen = {}, {}, seen
        self.loans = {}  # their lengths, until they begin

    def having(self, *states):
        with self.yard.store.read() as conn:
            return reservations.find(conn, reservations.table.c.state.in_(states))

    def pick(self, which, *states):
        """None or one of the reservations in these states."""
        found = self.having(*states)
        return found and [found[which % len(found)]]

    def write(self, action, *arguments):
        with self.yard.store.write() as conn:
            return action(conn, self.desk.now, *arguments)

    def admit(self):
        for started in self.desk.admit():
            if started in self.promises:
                assert self.desk.now <= self.promises.pop(started)
                self.seen["promises kept"] += 1
        for waiting in self.having("waiting"):
            if waiting.promised_start is not None and waiting.id not in self.promises:
                self.promises[waiting.id] = waiting.promised_start
                longest = self.pool.acquire_timeout + LONGEST + self.pool.clean_timeout
                assert waiting.promised_start <= self.desk.now + 3 * longest or self.having("held")
            assert self.promises.get(waiting.id, self.desk.now + 1) > self.desk.now, "a promise was broken"

    @rule(
        project=st.sampled_from(list(QUOTAS)),
        needs=st.sampled_from(NEEDS),
        limit=LENGTHS,
        priority=st.integers(0, 1),
        amounts=st.sampled_from(AMOUNTS),
        is_loan=st.sampled_from([False, False, True]),
    )
    def submit(self, project, needs, limit, priority, amounts, is_loan):
        batch = self.desk.ask(needs=needs, project=project, limit=limit, priority=priority, resources=amounts)
        if is_loan:
            self.loans[batch] = limit
            with self.yard.store.write() as conn:
                holds.ask_as_loan(conn, batch, SYSTEM.name, "looking", limit)
        self.first_waits[batch] = self.desk.now
        self.admit()

    @rule()
    def acquire(self):
        for granted in self.having("acquiring"):
            assert self.write(reservations.confirm, granted, {each.name: each for each in granted.machines})
            if granted.id in self.loans:
                self.lend(granted)

    def lend(self, granted):
        """Whatever has been promised since, a loan that is taken up in time gets all of its length."""
        wanted, length = self.desk.hold(granted.id).state == "pending", self.loans.pop(granted.id)
        self.desk.release(granted.id)
        if wanted:
            assert self.desk.hold(granted.id).expires_at == self.desk.now + length
            self.seen["loans"] += 1

    @rule(which=WHICH)
    def fail_to_acquire(self, which):
        for granted in self.pick(which, "acquiring"):
            self.write(reservations.roll_back, self.pool, granted, "no answer", {})
            assert not self.write(reservations.confirm, granted, {})
            self.seen["rollbacks"] += 1

    @rule(which=WHICH)
    def cancel(self, which):
        for each in self.pick(which, "waiting", "acquiring", "active"):
            self.desk.release(each.id)

    @rule(which=WHICH, passed=st.booleans(), cluster=st.none() | st.integers(1, 2))
    def end(self, which, passed, cluster):
        for each in self.pick(which, "active"):
            if not passed:
                self.desk.preserve(each.id, cluster)
            self.desk.release(each.id, passed)
            self.seen["holds"] += self.desk.reservation(each.id).state == "held"

    @rule(which=WHICH, length=LENGTHS, action=st.sampled_from(["hold", "hold", "extend", "release"]))
    def decide(self, which, length, action):
        for each in self.pick(which, "waiting", "active", "held"):
            with suppress(PoolError, Conflict):
                if action == "hold":
                    preserving.hold_batch(self.yard, SYSTEM, each.id, "looking", length)
                elif action == "extend":
                    preserving.extend_hold(self.yard, SYSTEM, each.id, length)
                else:
                    preserving.release_hold(self.yard, SYSTEM, each.id)

    @precondition(lambda self: self.first_waits)
    @rule()
    def crash_while_cleaning(self):
        self.seen["crashes"] += len(self.write(cleaning.claim, self.pool))

    @rule(seconds=LENGTHS, acquirers_live=st.booleans())
    def time_passes(self, seconds, acquirers_live):
        """Every batch runs to the very end of its time, and every deadline is acted on as it comes."""
        end = self.desk.now + seconds
        while self.desk.now < end:
            self.meet_deadlines()
            if acquirers_live:
                self.acquire()
            elif self.having("acquiring"):
                end = min(end, self.desk.now + self.pool.acquire_timeout + 1)
            self.desk.sleep(
                min(each for each in (end, *self.deadlines()) if each > self.desk.now) - self.desk.now
            )
        self.meet_deadlines()

    def deadlines(self):
        yield from (each.work_until for each in self.having("active"))
        yield from (each.granted_at + self.pool.acquire_timeout + 1 for each in self.having("acquiring"))
        yield from (self.desk.hold(each.id).expires_at for each in self.having("held"))
        yield from (each.due for each in self.desk.machines().values() if each.state == "cleaning")
        yield from self.promises.values()

    def meet_deadlines(self):
        for each in self.having("active"):
            if each.work_until <= self.desk.now:
                self.desk.release(each.id, False)
        roll_back_stalled(self.yard)
        duties.watch_holds(self.yard)
        for machine in self.write(cleaning.claim, self.pool):
            self.write(cleaning.finish, self.pool, machine)
        self.admit()

    @invariant()
    def each_machine_has_one_owner_and_quota_is_what_is_held(self):
        live = self.having("acquiring", "active", "held")
        claimed = sorted((machine.name, each.id) for each in live for machine in each.machines)
        machines = self.desk.machines().values()
        assert claimed == [
            (m.name, m.holder) for m in machines if m.state in ("reserved", "busy", "preserved")
        ]
        asked = Counter(each.project for each in live for need in each.needs for _ in range(need.count))
        assert {use.project: use.machines for use in overview.list_pools(self.yard, SYSTEM)[0].usage} == asked
        assert all(count <= QUOTAS[project] for project, count in asked.items())

    @invariant()
    def a_batch_has_all_of_its_resources_or_none_until_its_machines_are_clean(self):
        with self.yard.store.read() as conn:
            holders = resources.holders(conn, "local")
        assert all(1 <= unit.number <= RESOURCES[unit.resource] for unit in holders)
        unclean = {m.holder for m in self.desk.machines().values() if m.state in ("dirty", "cleaning")}
        for each in self.having(*ReservationState):
            has = Counter(unit.resource for unit, holder in holders.items() if holder == each.id)
            if each.state in ("acquiring", "active", "held") or (each.roles and each.id in unclean):
                assert has == (each.resources or {})
                self.seen["resources held"] += bool(has) and each.state == "held"
            else:
                assert not has

    @invariant()
    def first_waits_never_change(self):
        assert all(each.first_wait == self.first_waits[each.id] for each in self.having("waiting", "active"))

    def teardown(self):
        while self.having("waiting", "acquiring", "active", "held") or set(self.desk.states()) != {"free"}:
            assert self.desk.now < max(self.first_waits.values()) + 1000 * HOUR, "the pool never came to rest"
            self.time_passes(24 * HOUR, acquirers_live=True)


def test_the_pools_invariants_hold_in_any_order_of_events(make_yard, monkeypatch):
    yard, seen = make_yard(pools={"local": POOL}), Counter()
    quick = settings(max_examples=20, stateful_step_count=40)
    run_state_machine_as_test(lambda: PoolLife(yard, monkeypatch, seen), settings=quick)
    assert set(+seen) == {"promises kept", "rollbacks", "holds", "crashes", "loans", "resources held"}
