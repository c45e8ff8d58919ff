"""Cancelling only marks a batch. Whoever advances it next stops its tests and frees its machines."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Connection, Row, select

from testyard.batches.batch import Batch, load_batch
from testyard.batches.states import ENDED, State
from testyard.batches.tables import batches, submissions
from testyard.core import audit
from testyard.core.actor import SYSTEM, Actor, Role
from testyard.core.concurrency import check_version
from testyard.core.yard import Yard
from testyard_base.errors import Conflict, NotFound

_LIVE = batches.c.state.not_in(ENDED) & batches.c.cancelled_by.is_(None)


def cancel_batch(
    yard: Yard, actor: Actor, batch_id: int, version: int | None = None, reason: str = ""
) -> Batch:
    """Stops a batch's tests and frees its machines."""
    actor.require_any(Role.DEVELOPER)
    with yard.store.write() as conn:
        batch = load_batch(conn, batch_id)
        actor.require(Role.DEVELOPER, batch.project)
        if batch.cancelled_by:
            return batch
        check_version(f"batch {batch_id}", version, batch.version)
        if not ask_to_cancel(conn, actor, batch_id, reason):
            raise Conflict(f"batch {batch_id} has already ended")
        return load_batch(conn, batch_id)


def cancel_submission(yard: Yard, actor: Actor, submission_id: int, reason: str = "") -> list[int]:
    """Cancels whatever of a submission has not ended, and returns those batches' ids."""
    actor.require_any(Role.DEVELOPER)
    with yard.store.write() as conn:
        project = conn.scalar(select(submissions.c.project).where(submissions.c.id == submission_id))
        if project is None:
            raise NotFound(f"there is no submission {submission_id}")
        actor.require(Role.DEVELOPER, project)
        live = select(batches.c.id, batches.c.project).where(_LIVE, ~batches.c.is_build)
        rows = conn.execute(live.where(batches.c.submission_id == submission_id).order_by("id")).all()
        for row in rows:
            actor.require(Role.DEVELOPER, row.project)
        return [row.id for row in rows if ask_to_cancel(conn, actor, row.id, reason)]


def ask_to_cancel(conn: Connection, actor: Actor, batch_id: int, reason: str) -> bool:
    """Marks the batch, and its build if nothing else waits for that. False if it is too late."""
    marks = {"cancelled_by": actor.name, "cancel_reason": reason[:1000] or f"cancelled by {actor.name}"}
    mark = batches.update().where(batches.c.id == batch_id, _LIVE)
    if not conn.execute(mark.values(**marks, version=batches.c.version + 1)).rowcount:
        return False
    batch = load_batch(conn, batch_id)
    audit.record(conn, actor, "batch.cancel_requested", f"batch:{batch_id}", batch.project, reason=reason)
    if batch.build_id:
        # The lock keeps a submission from adopting the build between this look and the mark.
        conn.execute(select(batches.c.id).where(batches.c.id == batch.build_id).with_for_update())
        if not conn.scalar(select(batches.c.id).where(batches.c.build_id == batch.build_id, _LIVE).limit(1)):
            ask_to_cancel(conn, actor, batch.build_id, "no batch needs this build any more")
    return True


def supersede(conn: Connection, plan: str, submission_id: int) -> None:
    """A newer run of a plan replaces what has not started of earlier ones, and takes its place in line."""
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


def _by_slot(
    conn: Connection, submission_id: int
) -> dict[tuple[str, str | None, str], list[Row[*tuple[Any, ...]]]]:
    names = ("id", "suite", "branch", "configuration", "state", "cancelled_by", "first_wait", "build_id")
    query = select(*(batches.c[name] for name in names)).where(~batches.c.is_build)
    slots = defaultdict(list)
    for row in conn.execute(query.where(batches.c.submission_id == submission_id).with_for_update()):
        slots[row.suite, row.branch, row.configuration].append(row)
    return slots
