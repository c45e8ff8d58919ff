"""Ends a bisection with what it found, and tells a culprit's author."""

from dataclasses import asdict
from pathlib import Path

from sqlalchemy import Connection

from testyard.bisection.evidence import strays
from testyard.bisection.record import Bisection, CommitRun, Progress, Result, Suspect, end
from testyard.core.actor import SYSTEM
from testyard.core.links import link
from testyard.core.yard import Yard
from testyard.notifications.notices import Notice, alert, announce
from testyard.outbox.events import Key
from testyard.triage.clusters import load_cluster
from testyard.triage.culprits import Proof, clear_all, follow_up, narrow, record_proof
from testyard.triage.lineups import Culprit
from testyard_base.git import git
from testyard_base.masking import Masker

MAX_SUSPECTS = 50


def conclude(
    yard: Yard, bisection: Bisection, mirror: Path, runs: list[CommitRun], commits: list[str], reason: str
) -> None:
    """One commit is the culprit. Several, or none, leave it inconclusive."""
    suspects = [_described(mirror, commit) for commit in commits[:MAX_SUSPECTS]]
    shown = {"runs": list(map(asdict, runs)), "suspects": list(map(asdict, suspects))}
    if len(suspects) != 1:
        with yard.store.write() as conn:
            end(conn, SYSTEM, bisection, Progress.INCONCLUSIVE, reason, **shown)
            if commits:
                why = f"A bisection has narrowed it to {len(commits):,} commits."
                narrow(conn, bisection.cluster_id, bisection.batch_id, set(commits).__contains__, why)
            elif {run.result for run in runs} == {Result.FAILED} and bisection.good in {
                run.commit for run in runs
            }:
                clear_all(conn, bisection.cluster_id, bisection.batch_id)
        return
    culprit = Culprit(**asdict(suspects[0]), reason=reason, bisection_id=bisection.id)
    changed = git(mirror, "diff-tree", "-r", "-z", "--name-only", f"{culprit.commit}^", culprit.commit)
    files = [*filter(None, changed.encode(errors="replace").decode().split("\0"))]
    with yard.store.write() as conn:
        end(conn, SYSTEM, bisection, Progress.FOUND, reason, **shown)
        others = strays(conn, bisection, runs, culprit.commit)
        proof = Proof(bisection.batch_id, bisection.good, culprit, files, others)
        is_news, offshoot = record_proof(conn, bisection.cluster_id, proof)
        _tell(yard, conn, bisection, culprit, to_author=is_news)
    if offshoot:
        follow_up(yard, bisection.project, offshoot, culprit.commit)


def give_up(yard: Yard, bisection: Bisection, state: Progress, reason: str) -> None:
    with yard.store.write() as conn:
        end(conn, SYSTEM, bisection, state, reason)


def _described(mirror: Path, commit: str) -> Suspect:
    described = git(mirror, "log", "-1", "--no-show-signature", "--format=%aN%n%aE%n%s.", commit)
    author, email, subject = described.encode(errors="replace").decode()[:-1].split("\n", 2)
    return Suspect(commit, author[:200], email[:200], Masker().mask(subject)[:200])


def _tell(yard: Yard, conn: Connection, bisection: Bisection, culprit: Culprit, *, to_author: bool) -> None:
    cluster = load_cluster(conn, bisection.cluster_id)
    notice = Notice(
        bisection.project,
        f"Commit {culprit.commit:.12} by {culprit.author} broke tests",
        f"Commit: {culprit.subject}\nFailure: {cluster.title}\n{culprit.reason}",
        link(yard.settings, "cluster", cluster.id),
    )
    key = Key("bisection", bisection.id, 1, "bisection.found")
    if to_author:
        reachable = filter(yard.settings.notifications.addresses, (culprit.email, culprit.author))
        alert(yard, conn, key, notice, next(reachable, None))
    else:
        announce(yard, conn, key, notice.project, asdict(notice))
