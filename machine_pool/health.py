"""Finding sick machines, by probe or by the failures that follow them, and bringing them back."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from sqlalchemy import ColumnElement, Connection, Row, select

from machine_pool import machines, pools
from machine_pool.control import Probe
from machine_pool.machines import Machine, table
from machine_pool.pools import LOCAL, Pool
from machine_pool.states import Fault, MachineState
from machine_pool.tables import runs

LOOK_BACK = 50
RECENT = 3600

ResultRow = Row[*tuple[object, ...]]


@dataclass(frozen=True)
class Result:
    """How a batch that ran came out. `build` is whatever names the code under test, such as a commit."""

    passed: bool
    suite: str
    build: str = ""


def record(conn: Connection, now: float, pool: Pool, id: int, names: Iterable[str], result: Result) -> None:
    """Note a run, and mark for quarantine those of its machines that its failure condemns."""
    run = {"pool": pool.name, "reservation": id, "at": now, "passed": result.passed}
    run |= {"suite": result.suite[:190], "build": result.build[:190]}
    names = list(names)
    conn.execute(runs.insert(), [run | {"machine": name} for name in names])
    if result.passed:
        return
    for machine in machines.find(conn, table.c.name.in_(names), table.c.fault.is_(None)):
        streak = _failures_in_a_row(conn, machine)
        if (why := _failures_follow(conn, pool, streak)) and _may_lose_one(conn, pool):
            machines.change(conn, table.c.name == machine.name, fault=Fault.FAILURES, reason=why)
            conn.execute(runs.update().where(runs.c.id.in_([run.id for run in streak])).values(sick=True))


def left_sick(conn: Connection, machine: Machine) -> None:
    """It failed the probe after a cleaning. That tells only on a run that passed: others end with a probe."""
    last = (runs.c.machine == machine.name, runs.c.reservation == machine.holder)
    conn.execute(runs.update().where(*last, runs.c.passed).values(sick=True))


def _doubt_latest_runs(conn: Connection, since: float, machine: Machine) -> None:
    """It failed a probe while idle. That tells on its last failures, or else its last run, if recent."""
    recent = (runs.c.machine == machine.name, runs.c.at >= max(since, machine.trusted_since))
    last = select(runs.c.id).where(*recent).order_by(runs.c.at.desc(), runs.c.id.desc()).limit(1)
    doubted = [run.id for run in _failures_in_a_row(conn, machine)] or conn.scalars(last).all()
    conn.execute(runs.update().where(*recent, runs.c.id.in_(doubted)).values(sick=True))


def _failures_in_a_row(conn: Connection, machine: Machine) -> list[ResultRow]:
    latest = select(runs).where(runs.c.machine == machine.name, runs.c.at >= machine.trusted_since)
    found = conn.execute(latest.order_by(runs.c.at.desc(), runs.c.id.desc()).limit(LOOK_BACK)).all()
    return list(takewhile(lambda run: not run.passed, found))


def _failures_follow(conn: Connection, pool: Pool, streak: list[ResultRow]) -> str | None:
    """Its latest runs all failed, in several suites and builds, while those suites pass elsewhere."""
    if len(streak) < pool.health.failures:
        return None
    odd = [run for run in streak if _passes_elsewhere(conn, run)]
    suites, builds = {run.suite for run in odd}, {run.build or run.reservation for run in odd}
    if len(odd) < pool.health.failures or len(suites) < 2 or len(builds) < 2:
        return None
    return f"its last {len(streak)} batches failed, and {', '.join(sorted(suites))} pass on other machines"


def _passes_elsewhere(conn: Connection, failure: ResultRow) -> bool:
    """By the suite's latest run without this machine: of the same build if there is one."""
    query = select(runs).where(runs.c.suite == failure.suite, runs.c.pool == failure.pool)
    recent = conn.execute(query.order_by(runs.c.at.desc(), runs.c.id.desc()).limit(10 * LOOK_BACK)).all()
    shared = {run.reservation for run in recent if run.machine == failure.machine}
    others = [run for run in recent if run.reservation not in shared]
    witnesses = [run for run in others if run.build == failure.build] or others
    return bool(witnesses and witnesses[0].passed)


def _may_lose_one(conn: Connection, pool: Pool) -> bool:
    """The cap that keeps one bad build from emptying the pool."""
    listed = machines.find(conn, table.c.pool == pool.name)
    condemned = sum(machine.fault is Fault.FAILURES for machine in listed)
    sound = sum(machine.in_service and not machine.fault for machine in listed)
    return pool.health.share > 0 and sound > 1 and condemned < max(1, int(pool.health.share * len(listed)))


def due(conn: Connection, now: float, pool: Pool) -> list[Machine]:
    """Free machines to probe, and those in quarantine that a passing probe would bring back."""
    curable = (table.c.state == MachineState.QUARANTINED) & (table.c.fault != Fault.EVIDENCE)
    idle = (table.c.state == MachineState.FREE) | curable
    found = machines.find(conn, table.c.pool == pool.name, idle, table.c.due <= now)
    return [machine for machine in found if machine.fault or _can_sicken(pool, machine)]


def keeping_evidence(conn: Connection, *where: ColumnElement[bool]) -> list[Machine]:
    """Machines that are in quarantine with the only copy of their last batch's files."""
    return machines.find(
        conn, table.c.state == MachineState.QUARANTINED, table.c.fault == Fault.EVIDENCE, *where
    )


def evidence_saved(conn: Connection, now: float, machine: Machine) -> None:
    """From here on the machine comes back like any other, once it passes a probe."""
    pools.lock(conn, machine.pool)
    same = (table.c.name == machine.name, table.c.token == machine.token, table.c.fault == Fault.EVIDENCE)
    reason = f"the files of batch {machine.holder} have now been archived"
    machines.change(conn, *same, fault=Fault.PROBE, reason=reason, due=now)


def _can_sicken(pool: Pool, machine: Machine) -> bool:
    return not pool.provider and bool(machine.address != LOCAL or pool.health.command)


def claim(conn: Connection, now: float, pool: Pool) -> list[Machine]:
    """Take the checks that are due, so that other workers leave them."""
    pools.lock(conn, pool.name)
    found = due(conn, now, pool)
    names = [machine.name for machine in found]
    conn.execute(table.update().where(table.c.name.in_(names)).values(due=now + pool.health.every))
    return found


def conclude(conn: Connection, now: float, pool: Pool, machine: Machine, probe: Probe) -> None:
    """Act on a probe, unless the machine has changed since it was claimed."""
    if probe.ok == (machine.state is MachineState.FREE):
        return
    pools.lock(conn, pool.name)
    same = (table.c.name == machine.name) & (table.c.version == machine.version)
    if not probe.ok:
        if machines.move(conn, now, MachineState.QUARANTINED, same, fault=Fault.PROBE, reason=probe.reason):
            _doubt_latest_runs(conn, now - max(RECENT, 2 * pool.health.every), machine)
    elif machine.fault is Fault.CLEAN:  # Its trouble is over only when a cleaning succeeds.
        machines.soil(conn, now, pool, same)
    else:
        machines.soil(conn, now, pool, same, fault=None, reason="", trusted_since=now)
