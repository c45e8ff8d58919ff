"""Find each failure's cluster, and found clusters for those that have none.

In order: where this test's failure has been before (which keeps splits and merges), where its signature has
been, a known issue's rule, and last of all likeness.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, or_, select

from failure_analysis.grouping.explanation import JOINED
from failure_analysis.grouping.grouping import Group, Judge, Settled, group
from failure_analysis.grouping.signatures import Signature, digest, signature
from failure_analysis.reports.cases import Case, Status
from testyard.batches.batch import batch_view
from testyard.core.store import clock
from testyard.core.store.bulk import insert_tuples, where_in
from testyard.triage.batch_run import BatchRun
from testyard.triage.clusters import DECIDED, Tier
from testyard.triage.issue_rules import IssueRule
from testyard.triage.tables import (
    RESULT_OF_FAILURE,
    clusters,
    failures,
    known_issues,
    results,
    signatures,
    tests,
)

_CANDIDATES = 60
_SAMPLES = 5


@dataclass(frozen=True)
class Newcomers:
    """The failures that only likeness can place, and the clusters that they may join."""

    failures: list[Signature]
    candidates: list[Settled]

    def grouped(self, judge: Judge | None = None) -> list[Group]:
        return group(self.failures, self.candidates, judge=judge) if self.failures else []

    @property
    def state(self) -> tuple[list[str], set[int]]:
        return [each.test_key for each in self.failures], {each.id for each in self.candidates}


@dataclass(frozen=True)
class Rehearsal:
    """Grouping with the diffs reads git, so it is done before the transaction that needs it."""

    newcomers: Newcomers
    groups: list[Group]


class Overtaken(Exception):
    """Another batch has changed the clusters since the rehearsal."""


def newcomers(conn: Connection, run: BatchRun, found: Sequence[Signature]) -> Newcomers:
    homes = _homes(conn, run, found)[1]
    return _newcomers(conn, run, [each for each, home in zip(found, homes, strict=True) if not home])


def assign(
    conn: Connection, run: BatchRun, found: Sequence[Signature], rehearsal: Rehearsal | None = None
) -> list[int]:
    """The cluster of each failure. The caller holds the project's turn."""
    keys = [(each.test_key, each.key) for each in found]
    known, homes = _homes(conn, run, found)
    strangers = [each for each, home in zip(found, homes, strict=True) if not home]
    placed = _place(conn, run, strangers, rehearsal) if strangers else {}
    final = [home or placed[each.key] for each, home in zip(found, homes, strict=True)]
    # A rule's matches are not remembered, so that closing its issue ends its reach.
    learned = placed | {
        test_key: home
        for (test_key, key), home in zip(keys, final, strict=True)
        if key in known or key in placed
    }
    rows = [(run.project, key, home) for key, home in sorted(learned.items()) if key not in known]
    insert_tuples(conn, signatures, "project key cluster_id", rows)
    return final


def _homes(
    conn: Connection, run: BatchRun, found: Sequence[Signature]
) -> tuple[dict[str, int], list[int | None]]:
    """Where the failures' keys lead, and the cluster of each failure that already has one."""
    keys = [(each.test_key, each.key) for each in found]
    query = select(signatures.c.key, signatures.c.cluster_id).where(signatures.c.project == run.project)
    known = {
        row[0]: row[1] for row in where_in(conn, query, signatures.c.key, {k for pair in keys for k in pair})
    }
    rules = _rules(conn, run.project)
    homes = [
        known.get(test_key) or known.get(key) or _by_rule(rules, each)
        for each, (test_key, key) in zip(found, keys, strict=True)
    ]
    return known, homes


def _rules(conn: Connection, project: str) -> list[tuple[IssueRule, int]]:
    query = select(known_issues).where(known_issues.c.project == project, known_issues.c.closed_at.is_(None))
    rows = conn.execute(query.where(known_issues.c.error != "").order_by(known_issues.c.id))
    return [(IssueRule(row.error, row.tests), row.cluster_id) for row in rows]


def _by_rule(rules: list[tuple[IssueRule, int]], failure: Signature) -> int | None:
    return next((home for rule, home in rules if rule.matches(failure.line, failure.case.id)), None)


def _newcomers(conn: Connection, run: BatchRun, strangers: list[Signature]) -> Newcomers:
    of_tests = [each for each in strangers if each.crash or not each.of_batch]
    return Newcomers(of_tests, _candidates(conn, run) if of_tests else [])


def _place(
    conn: Connection, run: BatchRun, strangers: list[Signature], rehearsal: Rehearsal | None
) -> dict[str, int]:
    """A cluster for each new signature."""
    new = _newcomers(conn, run, strangers)
    if rehearsal and rehearsal.newcomers.state != new.state:
        raise Overtaken
    # A batch ends in only one way.
    groups = [Group([each]) for each in strangers if each.of_batch and not each.crash][:1]
    groups += rehearsal.groups if rehearsal else new.grouped()
    founded = iter(_found(conn, run, [each for each in groups if not each.joins]))
    if joined := {each.joins for each in groups if each.joins}:
        unsaid = clusters.update().where(clusters.c.id.in_(joined), ~clusters.c.why.endswith(JOINED))
        conn.execute(unsaid.values(why=clusters.c.why + JOINED))
    homes = [each.joins or next(founded) for each in groups]
    return {member.key: home for each, home in zip(groups, homes, strict=True) for member in each.members}


def _found(conn: Connection, run: BatchRun, groups: list[Group]) -> list[int]:
    if not groups:
        return []
    now = clock(conn)
    common: dict[str, object] = {
        "project": run.project,
        "suite": run.suite,
        "owner": run.owner,
        "first_batch_id": run.batch_id,
    }
    common |= {"last_batch_id": run.batch_id, "first_seen": now, "last_seen": now, "opened_at": now}
    leads = [each.lead for each in groups]
    keys = [digest(lead.key, str(run.batch_id)) for lead in leads]
    rows = [
        common | {"key": key, "title": lead.title, "why": each.why}
        for each, lead, key in zip(groups, leads, keys, strict=True)
    ]
    conn.execute(clusters.insert(), rows)
    query = select(clusters.c.key, clusters.c.id).where(clusters.c.project == run.project)
    ids = {row.key: row.id for row in where_in(conn, query, clusters.c.key, keys)}
    return [ids[key] for key in keys]


def _candidates(conn: Connection, run: BatchRun) -> list[Settled]:
    """The clusters that likeness may add to. One that a person has ruled on would hide a newcomer."""
    batches = batch_view()
    same_run = batches.c.submission_id == run.submission_id
    if run.commit:
        same_run = or_(same_run, batches.c.commit == run.commit)
    query = (
        select(clusters.c.id, clusters.c.last_batch_id, same_run)
        .join(batches, batches.c.id == clusters.c.first_batch_id)
        .where(clusters.c.project == run.project, ~clusters.c.curated, ~clusters.c.excused)
        .where(or_(clusters.c.source.is_(None), clusters.c.source.not_in(DECIDED)))
        .order_by(clusters.c.rank.desc())
        .limit(_CANDIDATES)
    )
    rows = conn.execute(query.where(clusters.c.rank >= Tier.ONGOING.floor)).all()
    if not run.mainline:
        rows = [
            *rows,
            *conn.execute(
                query.where(same_run, clusters.c.rank.between(Tier.OFF_BRANCH.floor, Tier.CLOSED.floor))
            ),
        ]
    samples = _samples(conn, [(cluster_id, batch_id) for cluster_id, batch_id, _ in rows])
    return [
        Settled(cluster_id, samples[cluster_id], bool(same))
        for cluster_id, _, same in rows
        if samples[cluster_id]
    ]


def _samples(conn: Connection, seen: Iterable[tuple[int, int]]) -> dict[int, list[Signature]]:
    query = (
        select(tests.c.name, results.c.message, results.c.text)
        .select_from(failures)
        .join(
            results,
            RESULT_OF_FAILURE,
        )
        .join(tests, tests.c.id == failures.c.test_id)
        .limit(_SAMPLES)
    )
    samples = defaultdict(list)
    for cluster_id, batch_id in seen:
        rows = conn.execute(query.where(failures.c.cluster_id == cluster_id, failures.c.batch_id == batch_id))
        for test, message, text in rows:
            classname, _, name = test.partition("::")
            case = Case(classname, name, Status.FAILED, message=message, text=text)
            samples[cluster_id].append(signature(case))
    return samples
