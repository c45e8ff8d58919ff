"""What people do to a cluster: claim it, rule on it, and link its ticket."""

from sqlalchemy import Connection

from failure_analysis.diagnosis import Diagnosis, Verdict
from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.triage.arguments import ticket_link, within
from testyard.triage.clusters import (
    Cluster,
    Seen,
    Source,
    change,
    open_for_change,
    open_several,
    record_change,
)
from testyard.triage.diagnoses import record_decision, standing_diagnosis
from testyard.triage.issue_labels import follow_verdict
from testyard_base.errors import BadInput, Conflict


def claim_cluster(yard: Yard, actor: Actor, cluster_id: int, version: int) -> Cluster:
    """Tells the others that you are on it. Only a maintainer can take over another's claim."""
    return _set_claim(yard, actor, cluster_id, version, actor.name)


def unclaim_cluster(yard: Yard, actor: Actor, cluster_id: int, version: int) -> Cluster:
    return _set_claim(yard, actor, cluster_id, version, None)


def give_verdict(
    yard: Yard, actor: Actor, cluster_id: int, version: int, verdict: Verdict | None = None, note: str = ""
) -> Cluster:
    """Corrects the diagnosis or, with no verdict, confirms it."""
    return give_verdicts(yard, actor, [Seen(cluster_id, version)], verdict, note)[0]


def give_verdicts(
    yard: Yard, actor: Actor, clusters: list[Seen], verdict: Verdict | None = None, note: str = ""
) -> list[Cluster]:
    """The same for several clusters: all of them, or none if one has changed."""
    note = within("note", note, 4000)
    with yard.store.write() as conn:
        return [
            decide(conn, actor, cluster, verdict, note) for cluster in open_several(conn, actor, clusters)
        ]


def link_ticket(yard: Yard, actor: Actor, cluster_id: int, version: int, ticket: str) -> Cluster:
    """An empty ticket removes the link."""
    ticket = ticket_link(ticket)
    with yard.store.write() as conn:
        cluster = open_for_change(conn, actor, cluster_id, version)
        change(conn, cluster.id, ticket=ticket or None)
        return record_change(conn, actor, cluster, "ticket_linked", ticket=ticket)


def decide(conn: Connection, actor: Actor, cluster: Cluster, verdict: Verdict | None, note: str) -> Cluster:
    before = standing_diagnosis(conn, cluster)
    verdict = Verdict(verdict) if verdict else cluster.verdict
    if verdict is None:
        raise BadInput(f"cluster {cluster.id} has no diagnosis to confirm; give a verdict")
    agrees = verdict is cluster.verdict
    earlier = (
        before.report if before else Diagnosis(verdict=verdict, summary=f"{actor.name} gave the verdict.")
    )
    report = earlier.model_copy(
        update={"verdict": verdict, "confidence": 1.0, "summary": note or earlier.summary}
    )
    record_decision(conn, cluster, Source.PERSON, actor.name, report)
    follow_verdict(conn, actor, cluster, verdict)
    return record_change(
        conn, actor, cluster, "confirmed" if agrees else "corrected", verdict=verdict, was=cluster.verdict
    )


def _set_claim(yard: Yard, actor: Actor, cluster_id: int, version: int, name: str | None) -> Cluster:
    with yard.store.write() as conn:
        cluster = open_for_change(conn, actor, cluster_id, version)
        if cluster.claimed_by not in (None, actor.name) and not actor.can(Role.MAINTAINER, cluster.project):
            raise Conflict(f"{cluster.claimed_by} has claimed cluster {cluster.id}")
        change(conn, cluster.id, claimed_by=name)
        return record_change(conn, actor, cluster, "claimed" if name else "unclaimed")
