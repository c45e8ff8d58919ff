"""Keeping a known issue and the clusters that it labels in step."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from failure_analysis.diagnosis import Diagnosis, Verdict
from testyard.core import audit
from testyard.core.actor import Actor
from testyard.core.store import clock
from testyard.triage.clusters import Cluster, Source, change, record_change, rerank, select_clusters
from testyard.triage.diagnoses import record_decision
from testyard.triage.tables import clusters, known_issues


def labelled_by(conn: Connection, issue_id: int) -> list[Cluster]:
    query = select_clusters.where(clusters.c.known_issue_id == issue_id)
    return [Cluster.of(row) for row in conn.execute(query).mappings()]


def label(conn: Connection, actor: Actor, cluster: Cluster, issue_id: int) -> None:
    """Gives the cluster the issue's ticket and, unless a person has ruled on it, the issue's verdict."""
    issue = conn.execute(select(known_issues).filter_by(id=issue_id)).one()
    if cluster.source is not Source.PERSON:
        summary = f"Known issue {issue.id}: {issue.title}"
        report = Diagnosis(verdict=issue.verdict, confidence=1, summary=summary)
        record_decision(conn, cluster, Source.KNOWN_ISSUE, actor.name, report)
    change(conn, cluster.id, known_issue_id=issue.id, ticket=issue.ticket)
    record_change(conn, actor, cluster, "known", issue=issue.id)


def unlabel(conn: Connection, cluster_ids: Collection[int]) -> None:
    """They need a person again for as long as they still fail."""
    again = {"reopened": True, "episode": clusters.c.episode + 1, "opened_at": clock(conn)}
    for cluster_id in cluster_ids:
        change(conn, cluster_id, known_issue_id=None, **again)
    rerank(conn, cluster_ids)


def follow_verdict(conn: Connection, actor: Actor, cluster: Cluster, verdict: Verdict) -> None:
    """A verdict on the cluster that an issue was saved from is the issue's verdict too."""
    issue_id, column = cluster.known_issue_id, known_issues.c
    outdated = known_issues.update().where(
        column.id == issue_id, column.cluster_id == cluster.id, column.verdict != verdict
    )
    if issue_id and conn.execute(outdated.values(verdict=verdict, version=column.version + 1)).rowcount:
        subject = f"known_issue:{issue_id}"
        audit.record(conn, actor, "known_issue.corrected", subject, cluster.project, verdict=verdict)
        for other in labelled_by(conn, issue_id):
            if other.source is Source.KNOWN_ISSUE:
                label(conn, actor, other, issue_id)
