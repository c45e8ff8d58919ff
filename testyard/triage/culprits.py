"""What a proven culprit does to clusters: it joins those that share it, and parts one that has two."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from testyard.core.actor import SYSTEM
from testyard.core.yard import Yard
from testyard.triage.batch_run import load_batch_run
from testyard.triage.clusters import DECIDED, OPEN, Cluster, hold_cluster, load_cluster
from testyard.triage.due_diagnoses import diagnose_due
from testyard.triage.fingerprints import Difference, what_else
from testyard.triage.lineups import IN_THIS_EPISODE, Culprit
from testyard.triage.split_and_merge import fold_in, split_off
from testyard.triage.suspecting import draw_up_anew
from testyard.triage.tables import cluster_branches, clusters, failures, lineups

MOST_FILES = 50  # a commit that changes more teaches nothing about any one of them

# A person's word on a cluster covers the failures that they saw in it, so a proof moves none in or out.
_UNTOUCHED = (
    ~clusters.c.curated,
    clusters.c.source.is_(None) | clusters.c.source.not_in(DECIDED),
    clusters.c.mark.in_(OPEN),
)


class Proof(NamedTuple):
    batch_id: int  # the first bad one
    good: str
    culprit: Culprit
    files: list[str]
    strays: Collection[int]  # the cluster's tests that this commit did not break


class Consequences(NamedTuple):
    is_news: bool  # the commit has not been a culprit before
    offshoot: int | None


def record_proof(conn: Connection, cluster_id: int, proof: Proof) -> Consequences:
    """Call `follow_up` once the transaction has ended."""
    cluster, commit = hold_cluster(conn, cluster_id), proof.culprit.commit
    known = select(lineups.c.id).filter_by(project=cluster.project, culprit=commit)
    is_news, offshoot = not conn.execute(known.limit(1)).first(), None
    _note(conn, cluster, proof)
    if conn.execute(select(clusters.c.id).where(clusters.c.id == cluster.id, *_UNTOUCHED)).first():
        offshoot = _part(conn, cluster, proof)
        _join(conn, cluster, commit)
    return Consequences(is_news, offshoot)


def follow_up(yard: Yard, project: str, offshoot: int, cleared: str) -> None:
    draw_up_anew(yard, offshoot)
    with yard.store.write() as conn:
        narrow(
            conn, offshoot, None, lambda commit: commit != cleared, f"Commit {cleared:.10} has been cleared."
        )
    diagnose_due(yard, project)


def narrow(
    conn: Connection, cluster_id: int, batch_id: int | None, left: Callable[[str], bool], why: str
) -> None:
    """Drops the suspects that runs have cleared, from one batch's lineup or from all."""
    for row in _unproven(conn, cluster_id, batch_id):
        suspects = [each for each in row.suspects if left(each["landed_in"])]
        values: dict[str, object] = {"chances": {key: p for key, p in row.chances.items() if left(key)}}
        if suspects[:1] != row.suspects[:1]:
            values |= {"stands_out": False, "summary": why}
        conn.execute(lineups.update().filter_by(id=row.id).values(suspects=suspects, **values))


def clear_all(conn: Connection, cluster_id: int, batch_id: int) -> None:
    """For a failure that the last good commit now has too."""
    for row in _unproven(conn, cluster_id, batch_id):
        found = [Difference(**each) for each in row.differences]
        besides = what_else(found) and f" Its code did not change, but {what_else(found)}"
        summary = f"No commit is to blame, since the last good one now fails too.{besides}"
        said = {"summary": summary, "drifted": any(each.is_dependency for each in found)}
        conn.execute(lineups.update().filter_by(id=row.id).values(suspects=[], stands_out=False, **said))


def _unproven(conn: Connection, cluster_id: int, batch_id: int | None) -> Sequence[Row[*tuple[Any, ...]]]:
    theirs = select(lineups).filter_by(cluster_id=load_cluster(conn, cluster_id).id, culprit=None)
    return conn.execute(theirs.filter_by(batch_id=batch_id) if batch_id else theirs).all()


def _note(conn: Connection, cluster: Cluster, proof: Proof) -> None:
    run, place = load_batch_run(conn, proof.batch_id), {"cluster_id": cluster.id, "batch_id": proof.batch_id}
    found = {"culprit": proof.culprit.commit, "proof": asdict(proof.culprit), "drifted": False}
    found["culprit_files"] = proof.files if len(proof.files) <= MOST_FILES else []
    if not conn.execute(lineups.update().filter_by(**place).values(found)).rowcount:
        span: dict[str, object] = {
            "project": run.project,
            "branch": run.branch,
            "good": proof.good,
            "bad": run.commit,
        }
        span["submission_id"] = run.submission_id
        conn.execute(lineups.insert(), place | span | found)


def _part(conn: Connection, cluster: Cluster, proof: Proof) -> int | None:
    theirs = select(failures.c.test_id).filter_by(cluster_id=cluster.id, batch_id=proof.batch_id)
    members = set(conn.scalars(theirs))
    if not set() < (strays := members & set(proof.strays)) < members:
        return None
    why = f"Commit {proof.culprit.commit:.10} broke the rest of cluster {cluster.id}, but not these."
    return split_off(conn, SYSTEM, cluster, sorted(strays), "", why, curated=False).id


def _join(conn: Connection, cluster: Cluster, commit: str) -> None:
    """The oldest stays, since people may have its link."""
    sharing = select(clusters.c.id).join(lineups, lineups.c.cluster_id == clusters.c.id)
    sharing = sharing.join(cluster_branches, IN_THIS_EPISODE).where(cluster_branches.c.mark.in_(OPEN))
    sharing = sharing.where(lineups.c.project == cluster.project, lineups.c.culprit == commit, *_UNTOUCHED)
    found = [load_cluster(conn, id) for id in sorted(set(conn.scalars(sharing)))]
    if found[1:]:
        why = f"Commit {commit:.10} was proven to have caused these failures."
        fold_in(conn, SYSTEM, found[0], found[1:], why=why)
