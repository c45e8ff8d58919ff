"""A cluster's lineup: the commits that may have begun it, what else changed, and the culprit once proven.

These readers check no access.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any, Self

from sqlalchemy import Connection, RowMapping, exists, select

from testyard.batches.batch import load_batch
from testyard.core.store.bulk import where_in
from testyard.triage.clusters import OPEN
from testyard.triage.fingerprints import Difference
from testyard.triage.tables import cluster_branches, clusters, lineups


@dataclass(frozen=True)
class SuspectCommit:
    """As `failure_analysis.suspects` ranked it. That package loads numpy, which a reader has no use for."""

    commit: str
    author: str
    email: str
    subject: str
    probability: float
    why: str
    path: str
    line: int  # in the bad commit; 0 for a file as a whole
    hunk: str
    landed_in: str  # the merge that brought it into the branch, or else the commit itself
    dropped: bool  # a force-push removed it, and its absence is what is suspected


@dataclass(frozen=True)
class Culprit:
    commit: str
    author: str
    email: str
    subject: str
    reason: str  # the runs that prove it
    bisection_id: int


@dataclass(frozen=True)
class Lead:
    """The one thing that a list can say about who broke it."""

    proven: bool
    commit: str | None  # None if it was a dependency
    text: str


@dataclass(frozen=True)
class Lineup:
    batch_id: int  # the first that failed
    branch: str
    good_batch_id: int | None  # the last run that did not; None for a merge request
    good: str | None
    bad: str | None
    summary: str
    stands_out: bool  # the first suspect is likelier than all else together
    suspects: list[SuspectCommit]  # best first
    differences: list[Difference]  # from the last good run, those that the failure names first
    drifted: bool  # no code changed, and a dependency did
    culprit: Culprit | None

    @classmethod
    def of(cls, row: RowMapping) -> Self:
        values: dict[str, Any] = {field.name: row[field.name] for field in fields(cls)}
        values["suspects"] = [SuspectCommit(**each) for each in row["suspects"]]
        values["differences"] = [Difference(**each) for each in row["differences"]]
        values["culprit"] = row["proof"] and Culprit(**row["proof"])
        return cls(**values)

    @property
    def lead(self) -> Lead | None:
        if proven := self.culprit:
            return Lead(True, proven.commit, f"Culprit: {_named(proven)}")
        if self.stands_out:
            first = self.suspects[0]
            what = "the loss of " if first.dropped else ""
            return Lead(False, first.commit, f"Suspect, not proven: {what}{_named(first)}")
        return Lead(False, None, self.summary) if self.drifted else None


def _named(commit: Culprit | SuspectCommit) -> str:
    return f"{commit.commit:.10} by {commit.author}: {commit.subject}"


_STANDING = cluster_branches.c
_LINEUPS = select(*(column for column in lineups.c if column.name not in ("chances", "culprit_files")))
# Merged clusters bring several. A proof speaks first, and then the earliest.
_BEST_FIRST = (lineups.c.culprit.is_(None), lineups.c.batch_id, lineups.c.id)
IN_THIS_EPISODE = (
    (_STANDING.cluster_id == lineups.c.cluster_id)
    & (_STANDING.branch == lineups.c.branch)
    & (
        (_STANDING.first_bad_batch_id <= lineups.c.batch_id)
        | (_STANDING.submission_id == lineups.c.submission_id)
    )
)


def current_lineups(
    conn: Connection, cluster_ids: Collection[int], branch: str | None = None
) -> dict[int, Lineup]:
    """Since each cluster last broke: on this branch, or else on one where it is still open."""
    query = _LINEUPS.join(cluster_branches, IN_THIS_EPISODE)
    query = query if branch is None else query.where(lineups.c.branch == branch)
    query = query.order_by(_STANDING.mark.not_in(OPEN), *_BEST_FIRST)
    rows = where_in(conn, query, lineups.c.cluster_id, cluster_ids)
    return {row.cluster_id: Lineup.of(row._mapping) for row in reversed(rows)}


def lineups_in(conn: Connection, batch_id: int, cluster_ids: Collection[int]) -> dict[int, Lineup]:
    """For clusters as one batch met them, which may be in a merge request or an earlier episode."""
    batch = load_batch(conn, batch_id)
    branch = batch.branch or ""
    found = {
        cluster_id: each
        for cluster_id, each in current_lineups(conn, cluster_ids, branch).items()
        if each.batch_id <= batch_id or each.bad == batch.commit
    }
    earlier = _LINEUPS.where(lineups.c.branch == branch, lineups.c.batch_id <= batch_id)
    # What an episode that has ended found says nothing of a batch in the next.
    earlier = earlier.where(
        ~exists().where(
            _STANDING.cluster_id == lineups.c.cluster_id,
            _STANDING.branch == branch,
            _STANDING.first_bad_batch_id <= batch_id,
        )
    )
    earlier = earlier.order_by(lineups.c.batch_id.desc(), *_BEST_FIRST)
    for row in where_in(conn, earlier, lineups.c.cluster_id, set(cluster_ids) - found.keys()):
        found.setdefault(row.cluster_id, Lineup.of(row._mapping))
    return found


def lineup_of(conn: Connection, cluster_id: int, batch_id: int) -> Lineup | None:
    return lineups_in(conn, batch_id, [cluster_id]).get(cluster_id)


def commits_named(conn: Connection, cluster_ids: Collection[int]) -> dict[int, str]:
    """A line on each cluster's culprit or clear suspect. A merged cluster has its successor's."""
    rows = where_in(conn, select(*clusters.c["id", "merged_into"]), clusters.c.id, cluster_ids)
    homes = {row.id: row.merged_into or row.id for row in rows}
    leads = {id: each.lead for id, each in current_lineups(conn, {*homes.values()}).items()}
    return {id: lead.text for id, home in homes.items() if (lead := leads.get(home)) and lead.commit}
