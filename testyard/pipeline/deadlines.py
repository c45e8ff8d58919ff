"""Warns of a plan's run that will miss its deadline, while there is still time to do something."""

from collections import defaultdict
from statistics import median
from typing import Any

from sqlalchemy import Connection, Row, select

from testyard.batches.states import LIVE, Origin, Outcome
from testyard.batches.tables import batches, submissions
from testyard.core.fields import format_duration
from testyard.core.links import link
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines import reserving
from testyard.notifications.notices import Notice, alert
from testyard.outbox.events import Key

RUNS_REMEMBERED = 5

UnfinishedBatch = Row[*tuple[Any, ...]]


def warn_of_late_plans(yard: Yard) -> None:
    """The event's key makes it once for each run."""
    own = batches.c["id", "submission_id", "suite", "title", "pool", "started_at"]
    unfinished = select(*own, *submissions.c["project", "plan", "deadline"]).join_from(batches, submissions)
    with yard.store.read() as conn:
        now = clock(conn)
        rows = conn.execute(
            unfinished.where(batches.c.state.in_(LIVE), submissions.c.deadline.is_not(None))
        ).all()
        durations = {row.id: _usual_duration(conn, row) for row in rows}
    pools = {row.pool for row in rows if row.started_at is None}
    starts = {id: wait.expected_start for pool in pools for id, wait in reserving.waits(yard, pool).items()}
    late = defaultdict(list)
    for row in rows:
        end = max(now, (row.started_at or starts.get(row.id) or now) + durations[row.id])
        if end > row.deadline:
            late[row.submission_id].append((end, row))
    for ends in late.values():
        _warn(yard, *max(ends, key=lambda each: each[0]), count=len(ends))


def _usual_duration(conn: Connection, batch: UnfinishedBatch) -> float:
    """Nothing for a batch with no history: its timeout would cry wolf on every first night."""
    earlier = select(batches.c.finished_at - batches.c.started_at).where(
        batches.c.suite == batch.suite,
        batches.c.title == batch.title,
        batches.c.origin == Origin.PLAN,
        batches.c.outcome.in_([Outcome.PASSED, Outcome.FAILED]),
        batches.c.finished_at > batches.c.started_at,
    )
    durations = conn.scalars(earlier.order_by(batches.c.id.desc()).limit(RUNS_REMEMBERED)).all()
    return float(median(durations or [0]))


def _warn(yard: Yard, end: float, last: UnfinishedBatch, count: int) -> None:
    doing = "is running" if last.started_at else "has not started"
    text = (
        f"Late batches: {count}. The last is batch {last.id}, {last.title}, which {doing} and is "
        f"expected to end at least {format_duration(end - last.deadline)} after the deadline."
    )
    where = link(yard.settings, "submission", last.submission_id)
    notice = Notice(last.project, f"Plan {last.plan} will miss its deadline", text, where)
    with yard.store.write() as conn:
        alert(yard, conn, Key("submission", last.submission_id, 1, "plan.late"), notice, None)
