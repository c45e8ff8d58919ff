"""One automatic run for each cluster that needs one, however many batches meet it at once."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from diagnosis_agent.diagnose.case import standing
from testyard.agent_tasks.creation import create_task, latest_for, spent_since
from testyard.batches.batch import Batch
from testyard.core.actor import SYSTEM
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.diagnoses.snapshots import diagnosis_task
from testyard.diagnoses.tables import diagnosis_links
from testyard.triage.clusters import Cluster, Source, load_cluster, take_turn
from testyard.triage.diagnoses import record_by_rules, standing_diagnosis
from testyard.triage.history import BatchCluster, batch_clusters

NIGHT_SECONDS = 24 * 3600
OVER_BUDGET = "the night's budget for the agent is spent"


class Budget(NamedTuple):
    runs: int
    tokens: int


def budget_left(yard: Yard, conn: Connection) -> Budget:
    """A night is any 24 hours, so no time zone can double its budget."""
    runs, tokens = spent_since(conn, clock(conn) - NIGHT_SECONDS)
    settings = yard.settings.agent.diagnosis
    return Budget(settings.nightly_runs - runs, settings.nightly_tokens - tokens)


def start_runs(yard: Yard, batch: Batch) -> None:
    """The largest clusters come first, in case the budget runs out."""
    linked = select(diagnosis_links.c.cluster_id).where(diagnosis_links.c.batch_id == batch.id)
    with yard.store.write() as conn:
        take_turn(conn, batch.project)  # a run that is ending stores its report under the same turn
        budget, done = budget_left(yard, conn), set(conn.scalars(linked))
        runs = budget.runs if budget.tokens > 0 else 0
        for cluster in batch_clusters(conn, batch.id):
            if cluster.id not in done:
                task_id, note = _link(yard, conn, batch.id, cluster, affordable=runs > 0)
                link = {"batch_id": batch.id, "cluster_id": cluster.id, "task_id": task_id, "note": note}
                conn.execute(diagnosis_links.insert(), {**link, "started": not note})
                runs -= not note


def _link(
    yard: Yard, conn: Connection, batch_id: int, cluster: BatchCluster, *, affordable: bool
) -> tuple[int | None, str]:
    """The cluster's run, if any, and why this batch did not start it."""
    last_id, unfinished = latest_for(conn, cluster.id)
    if cluster.known_issue_id:
        return None, "it is a known issue"
    if not cluster.wants_agent:
        return last_id, "it has a conclusive diagnosis"
    if unfinished:
        return last_id, "another batch's run is diagnosing it"
    if not affordable:
        _say_that_the_rules_stand(yard, conn, batch_id, load_cluster(conn, cluster.id))
        return None, OVER_BUDGET
    key = f"cluster:{cluster.id}:after:{last_id or 0}"
    task = diagnosis_task(yard, conn, cluster.id, batch_id, automatic_key=key)
    return create_task(conn, SYSTEM, task).task_id, ""


def _say_that_the_rules_stand(yard: Yard, conn: Connection, batch_id: int, cluster: Cluster) -> None:
    stored = standing_diagnosis(conn, cluster)
    if stored and (stored.source, stored.batch_id) == (Source.RULES, batch_id):
        record_by_rules(yard, conn, batch_id, [(cluster, standing(stored.report, OVER_BUDGET))])
