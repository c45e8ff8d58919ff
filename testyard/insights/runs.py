"""Tests, queues and machines, day by day."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import select

from machine_pool import timeline
from machine_pool.states import MachineState
from testyard.access.actor import Actor
from testyard.batches.tables import batches
from testyard.insights.period import Calendar, Daily, Period, Rows, middle
from testyard.machines.overview import chosen_pools
from testyard.triage.arguments import visible
from testyard.triage.tables import intakes
from testyard.yard import Yard

USES = {
    MachineState.RESERVED: "working",
    MachineState.BUSY: "working",
    MachineState.PRESERVED: "preserved",
    MachineState.DIRTY: "cleaning",
    MachineState.CLEANING: "cleaning",
    MachineState.FREE: "free",
    MachineState.QUARANTINED: "out_of_service",
    MachineState.OFFLINE: "out_of_service",
}
EVERY_CHANGE = 2**31 - 1


@dataclass(frozen=True)
class PassRate:
    batches: int
    passed: int
    failed: int  # with errors; skipped tests count as neither


@dataclass(frozen=True)
class Waits:
    batches: int
    median_seconds: float | None
    longest_seconds: float | None


@dataclass(frozen=True)
class MachineHours:
    working: float = 0
    preserved: float = 0
    cleaning: float = 0
    free: float = 0
    out_of_service: float = 0


def pass_rates(
    yard: Yard, actor: Actor, project: str | None = None, period: Period | None = None
) -> Daily[PassRate]:
    """The results that speak for a branch, so not those of merge requests, reruns or retried batches."""

    def summarise(rows: Rows) -> PassRate:
        return PassRate(
            len(rows), sum(row.passed for row in rows), sum(row.failed + row.errored for row in rows)
        )

    query = select(*intakes.c["at", "passed", "failed", "errored"]).join(
        batches, batches.c.id == intakes.c.batch_id
    )
    query = query.where(
        visible(actor, intakes.c.project, project), intakes.c.mainline, batches.c.retried_by.is_(None)
    )
    with yard.store.read() as conn:
        calendar = Calendar(conn, period)
        return calendar.daily(conn.execute(query.where(intakes.c.at >= calendar.start)).all(), summarise)


def queue_waits(
    yard: Yard, actor: Actor, project: str | None = None, period: Period | None = None
) -> Daily[Waits]:
    """How long batches waited for machines, by the day on which they ended."""

    def summarise(rows: Rows) -> Waits:
        waits = [row.started_at - row.first_wait for row in rows]
        return Waits(len(waits), middle(waits), max(waits, default=None))

    query = select(batches.c.finished_at.label("at"), batches.c.started_at, batches.c.first_wait).where(
        visible(actor, batches.c.project, project), batches.c.started_at >= batches.c.first_wait
    )
    with yard.store.read() as conn:
        calendar = Calendar(conn, period)
        return calendar.daily(
            conn.execute(query.where(batches.c.finished_at >= calendar.start)).all(), summarise
        )


def utilisation(
    yard: Yard, actor: Actor, pool: str | None = None, period: Period | None = None
) -> Daily[MachineHours]:
    """What the machines of one pool, or of all, spent their hours on. Every project shares them."""
    actor.require_any()
    pools = chosen_pools(yard, pool)
    with yard.store.read() as conn:
        calendar = Calendar(conn, period)
        spans = [
            span
            for each in pools
            for span in timeline.spans(conn, each.name, calendar.start, calendar.now, EVERY_CHANGE)
        ]
    days = list(calendar.bounds().items())
    hours: dict[str, defaultdict[str, float]] = {day: defaultdict(float) for day, _ in days}
    for span in spans:
        first, last = (bisect_right(calendar.midnights, at) for at in (span.start, span.end))
        for day, (start, end) in days[first - 1 : last]:
            hours[day][USES[span.state]] += (min(span.end, end) - max(span.start, start)) / 3600
    whole = {use: sum(each[use] for each in hours.values()) for use in set(USES.values())}
    return Daily({day: MachineHours(**each) for day, each in hours.items()}, MachineHours(**whole))
