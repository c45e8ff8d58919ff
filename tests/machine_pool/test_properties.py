"""Random labs, judged with sets and brute force, which share nothing with the policy's bit masks."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from machine_pool.admission import (
    Fleet,
    Machine,
    Need,
    Quota,
    Reason,
    Request,
    explain,
    hold_limit,
    why_never,
)
from tests.support.admission import Lab

LONGEST = 100
UNITS = {"x": ["x#1"], "y": ["y#1", "y#2"]}
labels = st.sampled_from([frozenset(), frozenset(), frozenset("a"), frozenset("b"), frozenset("ab")])
machine_lists = st.lists(st.tuples(labels, st.sampled_from([1, 4])), min_size=2, max_size=6).map(
    lambda kinds: [Machine(f"m{n}", *kind) for n, kind in enumerate(kinds)]
)
need_lists = st.lists(
    st.tuples(st.sampled_from([1, 1, 2, 3]), labels, st.sampled_from([0, 0, 0, 4])), min_size=1, max_size=2
).map(lambda kinds: tuple(Need(f"role{n}", *kind) for n, kind in enumerate(kinds)))
quotas = st.builds(Quota, st.none() | st.integers(1, 4), st.none() | st.integers(2, 12), st.booleans())
submissions = st.tuples(
    st.just("submit"),
    st.sampled_from("pqr"),
    st.sampled_from([10, 35, LONGEST]),
    need_lists,
    st.integers(0, 2),
    st.sampled_from([False, False, True]),
    st.sampled_from([(), (), (), (), (("x", 1),), (("y", 1),), (("y", 2), ("x", 1)), (("x", 1), ("y", 1))]),
)
events = st.tuples(st.sampled_from(["advance", "advance", "finish", "cancel", "hold"]), st.integers(0, 60))


def suits(machine, need):
    return need.labels <= machine.labels and machine.cpus >= need.cpus


def placements(needs, machines):
    seats = [need for need in needs for _ in range(need.count)]
    return (
        chosen
        for chosen in permutations(machines, len(seats))
        if all(map(suits, chosen, seats, strict=False))
    )


def within(quota, machines):
    cpus = sum(machine.cpus for machine in machines)
    return len(machines) <= (quota.machines or len(machines)) and cpus <= (quota.cpus or cpus)


@dataclass
class CheckedLab(Lab):
    deadlines: dict = field(default_factory=dict)
    """By when each longest waiter must start, counted from when it became that."""

    def admit(self):
        before, requests = self.promises, dict(self.waiting)
        decision = super().admit()
        self.check_machines(decision, requests)
        self.check_promises(before, requests)
        self.check_longest_waiter()
        return decision

    def wanted(self, request):
        machines = {m for m in self.fleet.machines if any(suits(m, need) for need in request.needs)}
        return machines | dict(request.resources).keys()

    def used_by(self, project):
        names = {name for held in self.running.values() if held.project == project for name in held.machines}
        return [machine for machine in self.fleet.machines if machine.name in names]

    def check_machines(self, decision, requests):
        names = [name for held in self.running.values() for name in held.machines]
        assert len(names) == len(set(names))
        by_name = {machine.name: machine for machine in self.fleet.machines}
        for start in decision.starts:
            assert len(start.reservation.machines - {*start.units}) == requests[start.request].width
            assert Counter(unit[0] for unit in start.units) == dict(requests[start.request].resources)
            for need in requests[start.request].needs:
                assert [suits(by_name[name], need) for name in start.roles[need.role]] == [True] * need.count
        for project, quota in self.quotas.items():
            assert quota.borrow or within(quota, self.used_by(project))

    def check_promises(self, before, requests):
        standing = {promise.request: promise.start_by for promise in self.promises}
        earlier = {promise.request for promise in before}
        for promise in before:
            assert self.starts.get(promise.request, 0) <= promise.start_by
            if promise.request in standing:
                assert self.now < standing[promise.request] <= promise.start_by
            elif withdrawn := self.waiting.get(promise.request):
                assert len(before) >= 2
                assert any(
                    older.first_wait <= withdrawn.first_wait and self.wanted(older) & self.wanted(withdrawn)
                    for name, older in requests.items()
                    if name not in earlier and (name in standing or name in self.starts)
                )
        self.deadlines = {name: at for name, at in self.deadlines.items() if name in standing}
        if not any(held.hold for held in self.running.values()):
            for name, at in standing.items():
                assert at <= self.deadlines.setdefault(name, self.now + 3 * LONGEST)

    def check_longest_waiter(self):
        promised = {promise.request for promise in self.promises}
        contested, spoken_for = set(), {self.waiting[name].project for name in promised}
        for request in sorted(self.waiting.values(), key=lambda request: request.first_wait):
            quota, used = self.quotas.get(request.project, Quota()), self.used_by(request.project)
            options = placements(request.needs, self.fleet.machines)
            allowed = any(
                within(quota, [*used, *chosen]) or (quota.borrow and not used) for chosen in options
            )
            wanted = self.wanted(request)
            if allowed and (quota == Quota() or request.project not in spoken_for):
                assert request.id in promised or wanted & contested
            if allowed or request.id in promised:
                contested |= wanted
            spoken_for.add(request.project)

    def apply(self, name, kind, *arguments):
        if kind == "submit":
            project, limit, needs, priority, is_retry, amounts = arguments
            first_wait = -int(name[1:]) if is_retry else self.now  # older than all that came before it
            self.waiting[name] = Request(
                name, project, first_wait, limit, needs, priority, (project,), resources=amounts
            )
            self.admit()
            return
        [number] = arguments
        if kind == "advance":
            self.advance(number)
        elif kind == "cancel" and self.waiting:
            del self.waiting[[*self.waiting][number % len(self.waiting)]]
            self.admit()
        elif self.running:
            held = [*self.running.values()][number % len(self.running)]
            if kind != "hold":
                self.end(held.owner)
                return
            until = min(
                self.now + 20 * number, hold_limit(self.snapshot(), held.machines, held.project).until
            )
            self.running[held.owner] = replace(held, until=max(until, held.until), hold=True)
            self.admit()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    machine_lists,
    st.dictionaries(st.sampled_from("pq"), quotas),
    st.lists(submissions | events, min_size=25, max_size=50),
)
def test_promises_quotas_and_sole_use_hold_whatever_happens(machines, limits, steps):
    lab = CheckedLab(Fleet(machines, UNITS), limits)
    for number, step in enumerate(steps):
        lab.apply(f"r{number}", *step)
    waits = explain(lab.snapshot())
    assert waits.keys() == lab.waiting.keys()
    possible = {name for name, wait in waits.items() if wait.reason is not Reason.NEVER}
    assert all(waits[name].behind and waits[name].expected_start >= lab.now for name in possible)
    lab.advance(100_000)
    assert not lab.running
    assert lab.waiting.keys() == waits.keys() - possible


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([35, LONGEST]), st.integers(1, 3), st.integers(0, 40)), min_size=6))
def test_the_bound_holds_however_many_older_requests_return(returns):
    lab = CheckedLab(Fleet(Machine(f"m{n}") for n in range(3)))
    for number, (limit, width, pause) in enumerate(returns):
        lab.apply(f"r{number}", "submit", "p", limit, (Need(count=width),), 0, True, ())
        lab.advance(pause)
    lab.advance(100_000)
    assert len(lab.starts) == len(returns)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(machine_lists, need_lists, quotas)
def test_a_request_is_refused_exactly_when_no_placement_exists(machines, needs, quota):
    possible = any(quota.borrow or within(quota, chosen) for chosen in placements(needs, machines))
    assert (why_never(needs, Fleet(machines), quota) is None) == possible
