"""A newer run of a plan replaces what has not started of earlier ones, and takes its place in line."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Connection, Row, select

from testyard.batches.cancel import ask_to_cancel
from testyard.batches.states import State
from testyard.batches.tables import batches, submissions
from testyard.core.actor import SYSTEM

Slot = tuple[str, str | None, str]


def supersede(conn: Connection, plan: str, submission_id: int) -> None:
    mine = batches.c.submission_id == submission_id
    waiting = select(batches.c.submission_id).join(submissions).where(batches.c.state == State.WAITING)
    earlier = list(conn.scalars(waiting.where(submissions.c.plan == plan, ~mine).distinct()))
    successors = _by_slot(conn, submission_id)
    for older in earlier:
        for slot, shards in _by_slot(conn, older).items():
            # Shards go or stay together: half of a suite's results would say little.
            unstarted = all(shard.state == State.WAITING and not shard.cancelled_by for shard in shards)
            if slot not in successors or not unstarted:
                continue
            since = min(shard.first_wait for shard in shards)
            heirs = {number for shard in successors[slot] for number in (shard.id, shard.build_id) if number}
            inherit = batches.update().where(mine, batches.c.id.in_(heirs), batches.c.first_wait > since)
            conn.execute(inherit.values(first_wait=since))
            for shard in shards:
                ask_to_cancel(conn, SYSTEM, shard.id, f"superseded by submission {submission_id}")


def _by_slot(conn: Connection, submission_id: int) -> dict[Slot, list[Row[*tuple[Any, ...]]]]:
    names = ("id", "suite", "branch", "configuration", "state", "cancelled_by", "first_wait", "build_id")
    query = select(*(batches.c[name] for name in names)).where(~batches.c.is_build)
    slots = defaultdict(list)
    for row in conn.execute(query.where(batches.c.submission_id == submission_id).with_for_update()):
        slots[row.suite, row.branch, row.configuration].append(row)
    return slots
