"""One cluster in full, and a batch's clusters."""

from dataclasses import dataclass

from sqlalchemy import Connection, RowMapping, select

from testyard.batches.batch import batch_view, load_batch
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.paging import Page, page
from testyard.core.yard import Yard
from testyard.triage.clusters import Cluster, Mark, Source, load_cluster
from testyard.triage.context import (
    ClusterContext,
    FailedTest,
    cluster_context,
    failed_test,
    select_failed_tests,
)
from testyard.triage.diagnoses import StoredDiagnosis, standing_diagnosis
from testyard.triage.history import BatchCluster, batch_clusters
from testyard.triage.known_issues import KnownIssue, load_issue
from testyard.triage.standings import Standing, standings
from testyard.triage.tables import diagnoses, failures, sightings, tests


@dataclass(frozen=True)
class Sighting:
    batch_id: int
    title: str
    branch: str | None
    commit: str | None
    origin: str
    submitted_at: float
    tests: int
    mark: Mark


@dataclass(frozen=True)
class ClusterDetail:
    cluster: Cluster
    diagnosis: StoredDiagnosis | None  # the one that stands; its batch may not be the context's
    diagnoses: list[StoredDiagnosis]  # the latest, newest first
    branches: list[Standing]
    known_issue: KnownIssue | None
    context: ClusterContext
    trail: list[audit.Entry]

    @property
    def overruled(self) -> StoredDiagnosis | None:
        """The agent's latest report, if it came after the standing diagnosis and did not replace it."""
        later = (each for each in self.diagnoses if self.diagnosis and each.id > self.diagnosis.id)
        return next((each for each in later if each.source is Source.AGENT), None)


def show_cluster(yard: Yard, actor: Actor, cluster_id: int, batch_id: int | None = None) -> ClusterDetail:
    """A cluster as one batch met it, by default the latest. A merged cluster leads to its successor."""
    with yard.store.read() as conn:
        cluster = _viewable(conn, actor, cluster_id)
        latest = select(diagnoses).where(diagnoses.c.cluster_id == cluster.id).order_by(diagnoses.c.id.desc())
        return ClusterDetail(
            cluster=cluster,
            diagnosis=standing_diagnosis(conn, cluster),
            diagnoses=[StoredDiagnosis.of(row) for row in conn.execute(latest.limit(10)).mappings()],
            branches=standings(conn, cluster.id),
            known_issue=load_issue(conn, cluster.known_issue_id) if cluster.known_issue_id else None,
            context=cluster_context(conn, cluster.id, batch_id),
            trail=audit.history(conn, f"cluster:{cluster.id}", 50),
        )


def get_cluster(yard: Yard, actor: Actor, cluster_id: int) -> Cluster:
    """A cluster as the inbox lists it, with the version that a change to it must name."""
    with yard.store.read() as conn:
        return _viewable(conn, actor, cluster_id)


def list_sightings(
    yard: Yard, actor: Actor, cluster_id: int, cursor: int | None = None, limit: int = 30
) -> Page[Sighting]:
    """The batches that met a cluster, newest first."""

    def build(row: RowMapping) -> Sighting:
        return Sighting(**{**row, "mark": Mark(row["mark"])})

    batches = batch_view()
    described = (batches.c[name] for name in ("title", "branch", "commit", "origin", "submitted_at"))
    query = select(sightings.c.batch_id, sightings.c.tests, sightings.c.mark, *described)
    query = query.join(batches, batches.c.id == sightings.c.batch_id)
    with yard.store.read() as conn:
        query = query.where(sightings.c.cluster_id == _viewable(conn, actor, cluster_id).id)
        return page(conn, query, sightings.c.batch_id, build, cursor, limit)


def list_cluster_tests(
    yard: Yard,
    actor: Actor,
    cluster_id: int,
    batch_id: int | None = None,
    cursor: int | None = None,
    limit: int = 50,
) -> Page[FailedTest]:
    """A cluster's failures in one batch, by default the latest."""
    with yard.store.read() as conn:
        cluster = _viewable(conn, actor, cluster_id)
        query = select_failed_tests(cluster.id, batch_id or cluster.last_batch_id)
        return page(conn, query, failures.c.id, failed_test, cursor, limit, newest_first=False)


def list_members(yard: Yard, actor: Actor, cluster_id: int) -> dict[int, str]:
    """The names, by id, of the tests that have failed in a cluster in any batch: what a split can move."""
    with yard.store.read() as conn:
        failed = select(failures.c.test_id).filter_by(cluster_id=_viewable(conn, actor, cluster_id).id)
        query = select(tests.c.id, tests.c.name, tests.c.suite).where(tests.c.id.in_(failed))
        rows = conn.execute(query.order_by(tests.c.name, tests.c.id)).all()
    one_suite = len({row.suite for row in rows}) == 1
    return {row.id: row.name if one_suite else f"{row.name} ({row.suite})" for row in rows}


def list_batch_clusters(yard: Yard, actor: Actor, batch_id: int) -> list[BatchCluster]:
    """The causes of a batch's failures, largest first."""
    with yard.store.read() as conn:
        actor.require(Role.VIEWER, load_batch(conn, batch_id).project)
        return batch_clusters(conn, batch_id)


def _viewable(conn: Connection, actor: Actor, cluster_id: int) -> Cluster:
    cluster = load_cluster(conn, cluster_id)
    actor.require(Role.VIEWER, cluster.project)
    return cluster
