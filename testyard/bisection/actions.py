"""Starting, stopping and looking at bisections."""

from sqlalchemy import Connection, select

from testyard.batches.batch import load_batch
from testyard.batches.cancel import ask_to_cancel
from testyard.batches.queries import submission_result
from testyard.bisection.record import Bisection, Progress, change, end, load_bisection
from testyard.bisection.tables import bisections
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.concurrency import check_version
from testyard.core.paging import Page, page
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.git import repositories
from testyard.triage.clusters import load_cluster, merged_into
from testyard.triage.onsets import best_onset, in_latest_episode, steadiest_tests
from testyard_base.errors import BadInput
from testyard_base.sql import insert_if_new

MAX_TESTS = 10  # a cluster's tests share a cause, so a few of them speak for all


def start_bisection(
    yard: Yard, actor: Actor, cluster_id: int, branch: str | None = None, good: str | None = None
) -> Bisection:
    """Looks for the commit that began a cluster. If one is under way, that one is returned."""
    actor.require_any(Role.DEVELOPER)
    with yard.store.read() as conn:
        actor.require(Role.DEVELOPER, load_cluster(conn, cluster_id).project)
        onset = best_onset(conn, cluster_id, branch)
        batch = load_batch(conn, onset.bad_batch_id)
    if not (batch.repository and batch.commit):
        raise BadInput(f"cluster {cluster_id}: its suite names no repository, so there is nothing to bisect")
    last_good = repositories.resolve(yard, batch.repository, good) if good else onset.good
    if not last_good:
        raise BadInput(
            f"cluster {cluster_id}: its tests have not passed on {onset.branch}; name a good commit"
        )
    if last_good == batch.commit:
        raise BadInput(f"cluster {cluster_id}: it passed and failed on one commit, so no commit is to blame")
    with yard.store.write() as conn:
        return begin(conn, actor, cluster_id, batch.id, last_good)


def begin(
    conn: Connection, actor: Actor, cluster_id: int, batch_id: int, good: str, *, on_budget: bool = False
) -> Bisection:
    latest = select(bisections).filter_by(cluster_id=cluster_id).order_by(bisections.c.number.desc())
    earlier = conn.execute(latest.limit(1)).first()
    if earlier and earlier.state == Progress.RUNNING:
        if earlier.on_budget and not on_budget:  # now that someone is waiting for it
            change(conn, load_bisection(conn, earlier.id), on_budget=False)
        return load_bisection(conn, earlier.id)
    batch = load_batch(conn, batch_id)
    key = {"cluster_id": cluster_id, "number": earlier.number + 1 if earlier else 1}
    row = {"project": batch.project, "batch_id": batch_id, "good": good, "bad": batch.commit, **key}
    row.update(on_budget=on_budget)
    row.update(tests=steadiest_tests(conn, cluster_id, batch_id, MAX_TESTS), state=Progress.RUNNING)
    if conn.execute(
        insert_if_new(bisections), {**row, "started_by": actor.name, "started_at": clock(conn)}
    ).rowcount:
        audit.record(conn, actor, "bisection.started", f"cluster:{cluster_id}", batch.project, good=good)
    return Bisection.of(conn.execute(select(bisections).filter_by(**key)).mappings().one())


def stop_bisection(yard: Yard, actor: Actor, bisection_id: int, version: int | None = None) -> Bisection:
    """Ends a bisection, and cancels its batches unless another shares them."""
    actor.require_any(Role.DEVELOPER)
    with yard.store.write() as conn:
        bisection = load_bisection(conn, bisection_id)
        actor.require(Role.DEVELOPER, bisection.project)
        check_version(f"bisection {bisection_id}", version, bisection.version)
        end(conn, actor, bisection, Progress.STOPPED, f"Stopped by {actor.name}.")
        sharing = select(bisections.c.id).filter_by(
            state=Progress.RUNNING, submission_id=bisection.submission_id
        )
        if bisection.submission_id and not conn.execute(sharing).first():
            for batch in submission_result(conn, bisection.submission_id).batches:
                ask_to_cancel(conn, actor, batch.id, "its bisection was stopped")
        return load_bisection(conn, bisection_id)


def get_bisection(yard: Yard, actor: Actor, bisection_id: int) -> Bisection:
    actor.require_any()
    with yard.store.read() as conn:
        bisection = load_bisection(conn, bisection_id)
    actor.require(Role.VIEWER, bisection.project)
    return bisection


def list_bisections(
    yard: Yard,
    actor: Actor,
    cluster_id: int | None = None,
    cursor: int | None = None,
    limit: int = 20,
    current: bool = False,
) -> Page[Bisection]:
    """Bisections, newest first. A cluster's include those of the clusters merged into it.

    `current` leaves out those from before the cluster was fixed and returned.
    """
    query = select(bisections).where(actor.sees(bisections.c.project))
    with yard.store.read() as conn:
        if cluster_id is not None:
            merged = merged_into(conn, cluster_id)
            query = query.where(bisections.c.cluster_id.in_([cluster_id, *merged]))
            if current:
                query = query.where(in_latest_episode(cluster_id, bisections.c.batch_id))
        return page(conn, query, bisections.c.id, Bisection.of, cursor, limit)
