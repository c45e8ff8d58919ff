"""A person's verdict, kept with a ticket and an owner, that labels later failures with no agent run."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

from sqlalchemy import Connection, Row, RowMapping, func, null, select

from failure_analysis.diagnosis import Diagnosis, Verdict
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.paging import Page, page
from testyard.core.store import clock
from testyard.core.store.bulk import where_in
from testyard.core.yard import Yard
from testyard.triage.arguments import one_line, ticket_link, visible, within
from testyard.triage.clusters import (
    DECIDED,
    Cluster,
    Source,
    change,
    load_cluster,
    open_for_change,
    record_change,
    rerank,
    select_clusters,
    take_turn,
)
from testyard.triage.diagnoses import record_decision
from testyard.triage.issue_rules import IssueRule
from testyard.triage.tables import clusters, failures, known_issues, tests
from testyard.triage.verdicts import decide
from testyard_base.errors import BadInput, Conflict, NotFound

_PREVIEWED = 20_000  # the project's latest failures


@dataclass(frozen=True)
class KnownIssue:
    id: int
    version: int
    project: str
    cluster_id: int
    title: str
    verdict: Verdict
    ticket: str
    owner: str
    error: str
    tests: str
    saved_by: str
    saved_at: float
    closed_at: float | None

    @classmethod
    def of(cls, row: RowMapping) -> Self:
        values: dict[str, Any] = {field.name: row[field.name] for field in fields(cls)}
        values.update({"verdict": Verdict(row["verdict"])})
        return cls(**values)


@dataclass(frozen=True)
class Match:
    cluster: Cluster
    matched: int  # of its failures
    failures: int
    example: str
    labelled: bool  # saving would label it: all its failures match, and nobody has ruled on it


@dataclass(frozen=True)
class Preview:
    searched: int
    matches: list[Match]  # the cluster itself, then the others that the rule reaches


def preview_known_issue(
    yard: Yard, actor: Actor, cluster_id: int, error: str = "", tests: str = ""
) -> Preview:
    """What a rule would have matched in the project's history. With no rule, an issue covers its cluster."""
    with yard.store.read() as conn:
        cluster = load_cluster(conn, cluster_id)
        actor.require(Role.VIEWER, cluster.project)
        return _preview(conn, cluster, _rule(error, tests))


def save_known_issue(
    yard: Yard,
    actor: Actor,
    cluster_id: int,
    version: int,
    ticket: str,
    owner: str,
    verdict: Verdict | None = None,
    error: str = "",
    tests: str = "",
    note: str = "",
) -> KnownIssue:
    """Rules on the cluster (with no verdict, confirms it) and labels whatever the preview said."""
    preview = preview_known_issue(yard, actor, cluster_id, error, tests)
    with yard.store.write() as conn:
        cluster = open_for_change(conn, actor, cluster_id, version)
        rule, note = _rule(error, tests), within("note", note, 4000)
        given = {"ticket": one_line("ticket", ticket_link(ticket), 2000), "owner": one_line("owner", owner)}
        if cluster.known_issue_id:
            raise Conflict(f"cluster {cluster.id} is known issue {cluster.known_issue_id}; close that first")
        if rule.error and not preview.matches[0].matched:
            raise BadInput(f"error: the rule matches no failure of cluster {cluster.id}; preview it first")
        ruled = cluster.source is Source.PERSON and not cluster.reopened
        if note or not ruled or verdict not in (None, cluster.verdict):
            cluster = decide(conn, actor, cluster, verdict, note)
        about = {
            "project": cluster.project,
            "cluster_id": cluster.id,
            "title": cluster.title,
            "verdict": cluster.verdict,
        }
        saved = {"error": rule.error, "tests": rule.tests, "saved_by": actor.name, "saved_at": clock(conn)}
        issue = load_issue(conn, conn.execute(known_issues.insert(), about | given | saved).lastrowid)
        audit.record(conn, actor, "known_issue.saved", f"known_issue:{issue.id}", issue.project, **given)
        others = [load_cluster(conn, match.cluster.id) for match in preview.matches[1:] if match.labelled]
        for each in (cluster, *(other for other in others if other.source not in DECIDED)):
            _label(conn, actor, each, issue)
        return issue


def close_known_issue(yard: Yard, actor: Actor, issue_id: int, version: int) -> KnownIssue:
    """Its clusters need a person again for as long as they still fail."""
    with yard.store.write() as conn:
        project = load_issue(conn, issue_id).project
        actor.require(Role.DEVELOPER, project)
        take_turn(conn, project)
        mine = (
            known_issues.c.id == issue_id,
            known_issues.c.version == version,
            known_issues.c.closed_at.is_(None),
        )
        if not conn.execute(
            known_issues.update().where(*mine).values(closed_at=clock(conn), version=version + 1)
        ).rowcount:
            raise Conflict(f"known issue {issue_id} is closed, or has changed since you looked at it")
        labelled = (
            conn.execute(select(clusters.c.id).where(clusters.c.known_issue_id == issue_id)).scalars().all()
        )
        again = {"reopened": True, "episode": clusters.c.episode + 1, "opened_at": clock(conn)}
        for cluster_id in labelled:
            change(conn, cluster_id, known_issue_id=None, **again)
        rerank(conn, labelled)
        audit.record(conn, actor, "known_issue.closed", f"known_issue:{issue_id}", project)
        return load_issue(conn, issue_id)


def list_known_issues(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    closed: bool = False,
    cursor: int | None = None,
    limit: int = 50,
) -> Page[KnownIssue]:
    state = known_issues.c.closed_at.is_not(None) if closed else known_issues.c.closed_at.is_(None)
    query = select(known_issues).where(visible(actor, known_issues.c.project, project), state)
    with yard.store.read() as conn:
        return page(conn, query, known_issues.c.id, KnownIssue.of, cursor, limit)


def show_known_issue(yard: Yard, actor: Actor, issue_id: int) -> KnownIssue:
    with yard.store.read() as conn:
        issue = load_issue(conn, issue_id)
    actor.require(Role.VIEWER, issue.project)
    return issue


def load_issue(conn: Connection, issue_id: int) -> KnownIssue:
    row = conn.execute(select(known_issues).where(known_issues.c.id == issue_id)).mappings().first()
    if row is None:
        raise NotFound(f"there is no known issue {issue_id}")
    return KnownIssue.of(row)


def _rule(error: str, in_tests: str) -> IssueRule:
    rule = IssueRule(
        one_line("error", error, 200, required=False), one_line("tests", in_tests, 200, required=False)
    )
    if (rule.error or rule.tests) and len(rule.error.replace("*", "").strip()) < 4:
        raise BadInput(
            "error: give at least 4 characters of the error, or the rule would hide other failures"
        )
    return rule


def _preview(conn: Connection, cluster: Cluster, rule: IssueRule) -> Preview:
    totals, matched, examples = Counter[int](), Counter[int](), {}
    for cluster_id, error, test, times in _past_failures(conn, cluster, rule):
        totals[cluster_id] += times
        if not rule.error or rule.matches(error, test or ""):
            matched[cluster_id] += times
            examples[cluster_id] = error
    found = where_in(conn, select_clusters, clusters.c.id, matched.keys() - {cluster.id})
    matches = [Match(cluster, matched[cluster.id], totals[cluster.id], examples.get(cluster.id, ""), True)]
    for row in sorted(found, key=lambda row: -matched[row.id]):
        labelled = matched[row.id] == totals[row.id] and row.source not in DECIDED and not row.curated
        matches.append(
            Match(Cluster.of(row._mapping), matched[row.id], totals[row.id], examples[row.id], labelled)
        )
    return Preview(totals.total(), matches)


def _past_failures(conn: Connection, cluster: Cluster, rule: IssueRule) -> Iterator[Row[int, str, str, int]]:
    """Cluster, error, test and how often. Most failures repeat each night, so the store counts them."""
    name = select(tests.c.name).where(tests.c.id == failures.c.test_id).scalar_subquery()
    query = select(failures.c.cluster_id, failures.c.error, (name if rule.tests else null()).label("test"))
    query = query.order_by(failures.c.id.desc()).limit(_PREVIEWED)
    others = query.join(clusters, clusters.c.id == failures.c.cluster_id).where(
        clusters.c.project == cluster.project, clusters.c.id != cluster.id
    )
    for some in (query.where(failures.c.cluster_id == cluster.id), *([others] if rule.error else [])):
        latest = some.subquery()
        yield from conn.execute(select(latest, func.count()).group_by(*latest.c))


def _label(conn: Connection, actor: Actor, cluster: Cluster, issue: KnownIssue) -> None:
    if cluster.id != issue.cluster_id:
        report = Diagnosis(
            verdict=issue.verdict, confidence=1, summary=f"Known issue {issue.id}: {issue.title}"
        )
        record_decision(conn, cluster, Source.KNOWN_ISSUE, actor.name, report)
    change(conn, cluster.id, known_issue_id=issue.id, ticket=issue.ticket)
    record_change(conn, actor, cluster, "known", issue=issue.id)
