"""Short ways to build admission's inputs, a random workload, and a pool that runs in memory."""

import random
from dataclasses import dataclass, field, replace

from machine_pool.admission import (
    Fleet,
    History,
    Machine,
    Need,
    PastReservation,
    Request,
    Reservation,
    Snapshot,
    admit,
)
from machine_pool.simulation import Job


def fleet(plain=0, **labelled):
    machines = [Machine(f"m{n}") for n in range(plain)]
    for label, count in labelled.items():
        machines += [Machine(f"{label}{n}", frozenset({label})) for n in range(count)]
    return Fleet(machines)


def request(name, count=1, *, since=0, limit=100, label=None, project="p", **rest):
    need = Need(count=count, labels=frozenset({label} if label else ()))
    return Request(name, project, since, limit, (need,), **rest)


def busy(owner, *machines, until=100, start=0, project="p", **rest):
    return Reservation(owner, project, frozenset(machines), start, until, **rest)


def started(snapshot):
    return [start.request for start in admit(snapshot).starts]


def random_jobs(seed, count=400, machines=32):
    """A busy pool whose users each have a habit, and whose jobs sometimes fail at once."""
    rng = random.Random(seed)
    habits = [(rng.choice([1, 1, 2, 4, 8, 16, machines]), rng.choice([60, 600, 3600])) for _ in range(12)]
    mean_area = sum(width * length for width, length in habits) / len(habits)
    jobs, now = [], 0
    for n in range(count):
        user = rng.randrange(len(habits))
        width, length = habits[user]
        runtime = rng.choice([5, 3 * length, *[rng.randint(length // 2, length)] * 8])
        now += round(rng.expovariate(machines / mean_area))
        jobs.append(Job(f"j{n}", now, width, runtime, 3 * length, f"u{user}"))
    return jobs


@dataclass
class Lab:
    """Runs a pass at every release, and keeps what a store would."""

    fleet: Fleet
    quotas: dict = field(default_factory=dict)
    now: float = 0
    promises: tuple = ()
    waiting: dict = field(default_factory=dict)
    running: dict = field(default_factory=dict)
    starts: dict = field(default_factory=dict)
    history: History = field(default_factory=History)

    def snapshot(self):
        waiting, running = [*self.waiting.values()], [*self.running.values()]
        return Snapshot(self.now, self.fleet, waiting, running, self.promises, self.quotas, self.history)

    def submit(self, *requests):
        self.waiting |= {new.id: replace(new, first_wait=self.now) for new in requests}
        self.admit()

    def admit(self):
        decision = admit(self.snapshot())
        self.promises = decision.promises
        for start in decision.starts:
            del self.waiting[start.request]
            self.running[start.request] = start.reservation
            self.starts[start.request] = self.now
        return decision

    def end(self, *owners):
        for held in map(self.running.pop, owners):
            self.history.record(
                PastReservation(held.keys, held.until - held.start, self.now - held.start, len(held.machines))
            )
        self.admit()

    def advance(self, seconds):
        """Let time pass. Whatever has not been ended runs to its limit."""
        goal = self.now + seconds
        while (due := min((held.until for held in self.running.values()), default=goal + 1)) <= goal:
            self.now = due
            self.end(*[owner for owner, held in self.running.items() if held.until == due])
        self.now = goal
