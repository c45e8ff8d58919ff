"""One automatic run for each cluster that needs one, however many batches meet it at once."""

from sqlalchemy import Connection, exists, select

from diagnosis_agent.diagnose.outcome import standing
from diagnosis_agent.report import Verdict
from testyard.access.actor import SYSTEM
from testyard.attempts.budget import budget_left
from testyard.attempts.snapshots import diagnosis_task
from testyard.attempts.states import UNFINISHED
from testyard.attempts.tables import diagnosis_links, tasks
from testyard.attempts.tasks import create_task
from testyard.batches.batch import Batch
from testyard.triage.clusters import Source, load_cluster, take_turn
from testyard.triage.diagnoses import record_by_rules, standing_diagnosis
from testyard.triage.tables import clusters, diagnoses, sightings
from testyard.yard import Yard

OVER_BUDGET = "the night's budget for the agent is spent"


def start_runs(yard: Yard, batch: Batch) -> None:
    """The largest clusters come first, in case the budget runs out."""
    links = diagnosis_links.c
    linked = exists().where(links.batch_id == batch.id, links.cluster_id == sightings.c.cluster_id)
    unlinked = select(sightings.c.cluster_id).where(sightings.c.batch_id == batch.id, ~linked)
    unlinked = unlinked.order_by(sightings.c.tests.desc(), sightings.c.cluster_id)
    with yard.store.read() as conn:
        if conn.execute(unlinked).first() is None:
            return
    with yard.store.write() as conn:
        take_turn(conn, batch.project)  # a run that is ending stores its report under the same turn
        budget = budget_left(yard, conn)
        runs = budget.runs if budget.tokens > 0 else 0
        for cluster_id in conn.scalars(unlinked).all():
            task_id, note = _link(yard, conn, batch.id, cluster_id, affordable=runs > 0)
            link = {"batch_id": batch.id, "cluster_id": cluster_id, "task_id": task_id, "note": note}
            conn.execute(diagnosis_links.insert(), {**link, "started": not note})
            runs -= not note


def _link(
    yard: Yard, conn: Connection, batch_id: int, cluster_id: int, *, affordable: bool
) -> tuple[int | None, str]:
    """The cluster's run, if any, and why this batch did not start it."""
    automatic = (tasks.c.cluster_id == cluster_id, tasks.c.automatic_key.is_not(None))
    last = conn.execute(
        select(tasks.c.id, tasks.c.state).where(*automatic).order_by(tasks.c.id.desc())
    ).first()
    cluster = load_cluster(conn, cluster_id)
    if cluster.known_issue_id:
        return None, "it is a known issue"
    if _is_concluded(conn, cluster_id):
        return last and last.id, "it has a conclusive diagnosis"
    if last and last.state in UNFINISHED:
        return last.id, "another batch's run is diagnosing it"
    if not affordable:
        stored = standing_diagnosis(conn, cluster)
        if stored and (stored.source, stored.batch_id) == (Source.RULES, batch_id):
            record_by_rules(yard, conn, batch_id, [(cluster, standing(stored.report, OVER_BUDGET))])
        return None, OVER_BUDGET
    key = f"cluster:{cluster_id}:after:{last.id if last else 0}"
    task = diagnosis_task(yard, conn, cluster_id, batch_id, automatic_key=key)
    return create_task(conn, SYSTEM, task).task_id, ""


def _is_concluded(conn: Connection, cluster_id: int) -> bool:
    """By the agent or a person, since the cluster last returned."""
    conclusive = (
        select(diagnoses.c.id)
        .join(clusters, clusters.c.id == diagnoses.c.cluster_id)
        .where(clusters.c.id == cluster_id, diagnoses.c.at >= clusters.c.opened_at)
        .where(
            diagnoses.c.source.in_((Source.AGENT, Source.PERSON)), diagnoses.c.verdict != Verdict.INCONCLUSIVE
        )
    )
    return conn.execute(conclusive).first() is not None
