"""Tests, queues, machines, reviews and test selection, day by day."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, select, true

from machine_pool import timeline
from machine_pool.states import MachineState
from machine_pool.tables import events
from testyard.batches.tables import batches
from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.insights.period import Calendar, Daily, Period, Rows, middle
from testyard.machines.overview import chosen_pools
from testyard.selection.checks import SelectionCheck, list_selection_checks
from testyard.triage.arguments import visible
from testyard.triage.clusters import DECIDED, Source
from testyard.triage.tables import cluster_branches, diagnoses, intakes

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
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    period: Period | None = None,
    branch: str | None = None,
) -> Daily[PassRate]:
    """The results that speak for a branch, so not those of merge requests, reruns or retried batches."""
    with yard.store.read() as conn:
        calendar = Calendar(conn, period)
        query = _mainline_since(calendar.start, actor, project).where(_on(intakes.c.branch, branch))
        return calendar.daily(conn.execute(query).all(), _pass_rate)


def pass_rates_by_branch(
    yard: Yard, actor: Actor, project: str | None = None, period: Period | None = None
) -> dict[str, PassRate]:
    """The same for the whole period, the busiest branch first."""
    by_branch = defaultdict(list)
    with yard.store.read() as conn:
        for row in conn.execute(_mainline_since(Calendar(conn, period).start, actor, project)):
            by_branch[row.branch].append(row)
    return {
        name: _pass_rate(rows) for name, rows in sorted(by_branch.items(), key=lambda item: -len(item[1]))
    }


def _mainline_since(start: float, actor: Actor, project: str | None) -> Select[*tuple[Any, ...]]:
    return (
        select(*intakes.c["at", "branch", "passed", "failed", "errored"])
        .join(batches, batches.c.id == intakes.c.batch_id)
        .where(visible(actor, intakes.c.project, project), intakes.c.at >= start)
        .where(intakes.c.mainline, batches.c.retried_by.is_(None))
    )


def _pass_rate(rows: Rows) -> PassRate:
    return PassRate(len(rows), sum(row.passed for row in rows), sum(row.failed + row.errored for row in rows))


def _on(column: ColumnElement[str], branch: str | None) -> ColumnElement[bool]:
    return column == branch if branch else true()


def queue_waits(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    period: Period | None = None,
    branch: str | None = None,
) -> Daily[Waits]:
    """How long batches waited for machines, by the day on which they ended."""

    def summarise(rows: Rows) -> Waits:
        waits = [row.started_at - row.first_wait for row in rows]
        return Waits(len(waits), middle(waits), max(waits, default=None))

    query = select(batches.c.finished_at.label("at"), batches.c.started_at, batches.c.first_wait).where(
        visible(actor, batches.c.project, project),
        batches.c.started_at >= batches.c.first_wait,
        _on(batches.c.branch, branch),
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
        hours: list[defaultdict[str, float]] = [defaultdict(float) for _ in calendar.dates]
        for each in pools:
            _add_hours(conn, each.name, calendar, hours)
    whole = {use: sum(day[use] for day in hours) for use in set(USES.values())}
    days = {str(date): _rounded(day) for date, day in zip(calendar.dates, hours, strict=True)}
    return Daily(days, _rounded(whole))


def _rounded(hours: Mapping[str, float]) -> MachineHours:
    return MachineHours(**{use: abs(round(amount, 4)) for use, amount in hours.items()})


def _add_hours(conn: Connection, pool: str, calendar: Calendar, hours: list[defaultdict[str, float]]) -> None:
    """A machine that enters a state is credited the rest of the day, which is taken back when it leaves."""
    opening = timeline.spans(conn, pool, calendar.start, calendar.start, 1)
    uses = {span.machine: USES[span.state] for span in opening}
    query = select(*events.c["at", "machine", "state"]).where(
        events.c.pool == pool, events.c.at > calendar.start
    )
    changes = deque(conn.execute(query.order_by(events.c.at, events.c.id)).all())
    for day, (start, end) in zip(hours, pairwise([*calendar.midnights, calendar.now]), strict=True):
        for use in uses.values():
            day[use] += (end - start) / 3600
        while changes and changes[0][0] < end:
            at, machine, state = changes.popleft()
            if machine in uses:
                day[uses[machine]] -= (end - at) / 3600
            uses[machine] = USES[state]
            day[uses[machine]] += (end - at) / 3600


def recent_selection_checks(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    period: Period | None = None,
    branch: str | None = None,
) -> list[SelectionCheck]:
    """The period's checks, newest first."""
    if project:
        actor.require(Role.VIEWER, project)
    with yard.store.read() as conn:
        start = Calendar(conn, period).start
    found: list[SelectionCheck] = []
    cursor = None
    while True:
        page = list_selection_checks(yard, actor, project, cursor=cursor, limit=200)
        found += [check for check in page.items if check.at >= start and branch in (None, check.branch)]
        if (cursor := page.next) is None or page.items[-1].at < start:
            return found


@dataclass(frozen=True)
class Reviews:
    verdicts: int
    rules_confirmed: int
    rules_corrected: int
    agent_confirmed: int
    agent_corrected: int
    median_seconds: float | None  # from a cluster's opening to a person's first verdict on it


def review_figures(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    period: Period | None = None,
    branch: str | None = None,
) -> Daily[Reviews]:
    """People's verdicts, less those that only repeat one, as a note does.

    One that overrules another person says nothing of the rules or the agent.
    """
    query = select(*diagnoses.c["at", "verdict", "judged_source", "judged_verdict", "waited"]).where(
        visible(actor, diagnoses.c.project, project), diagnoses.c.source == Source.PERSON
    )
    if branch:
        there = select(cluster_branches.c.cluster_id).filter_by(branch=branch)
        query = query.where(diagnoses.c.cluster_id.in_(there))
    repeated = diagnoses.c.judged_source.in_(DECIDED) & (diagnoses.c.judged_verdict == diagnoses.c.verdict)
    query = query.where(diagnoses.c.judged_source.is_(None) | diagnoses.c.waited.is_not(None) | ~repeated)
    with yard.store.read() as conn:
        calendar = Calendar(conn, period)
        return calendar.daily(conn.execute(query.where(diagnoses.c.at >= calendar.start)).all(), _reviews)


def _reviews(rows: Rows) -> Reviews:
    judged = [(row.judged_source, row.verdict == row.judged_verdict) for row in rows]
    return Reviews(
        verdicts=len(rows),
        rules_confirmed=judged.count((Source.RULES, True)),
        rules_corrected=judged.count((Source.RULES, False)),
        agent_confirmed=judged.count((Source.AGENT, True)),
        agent_corrected=judged.count((Source.AGENT, False)),
        median_seconds=middle([row.waited for row in rows if row.waited is not None]),
    )
