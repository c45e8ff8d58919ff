"""A person's verdict, kept with a ticket and an owner, that labels later failures with no agent run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from sqlalchemy import Connection, RowMapping, Select, func, or_, select

from failure_analysis.diagnosis import Verdict
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.paging import Page, page
from testyard.core.store import clock
from testyard.core.store.search import containing
from testyard.core.yard import Yard
from testyard.triage.arguments import one_line, ticket_link, visible, within
from testyard.triage.clusters import Source, load_cluster, open_for_change, take_turn
from testyard.triage.issue_labels import label, labelled_by, unlabel
from testyard.triage.issue_preview import Preview, checked_rule, preview_known_issue
from testyard.triage.tables import clusters, intakes, known_issues, sightings
from testyard.triage.verdicts import decide
from testyard_base.errors import BadInput, Conflict, NotFound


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
    def of(cls, row: Mapping[Any, Any]) -> Self:
        values: dict[str, Any] = {field.name: row[field.name] for field in fields(cls)}
        values.update({"verdict": Verdict(row["verdict"])})
        return cls(**values)


@dataclass(frozen=True)
class SeenIssue(KnownIssue):
    """An issue with what has become of its clusters. A closed one has none."""

    last_seen: float | None
    hits: int  # the batches that have met it since it was saved


_HITS = (
    select(func.count(sightings.c.batch_id.distinct()))
    .join_from(clusters, sightings, sightings.c.cluster_id == clusters.c.id)
    .join(intakes, intakes.c.batch_id == sightings.c.batch_id)
    .where(clusters.c.known_issue_id == known_issues.c.id, intakes.c.at > known_issues.c.saved_at)
)
_LAST_SEEN = select(func.max(clusters.c.last_seen)).where(clusters.c.known_issue_id == known_issues.c.id)
_SEEN = select(known_issues, _HITS.label("hits"), _LAST_SEEN.label("last_seen"))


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
        rule, note = checked_rule(error, tests), within("note", note, 4000)
        given = {"ticket": one_line("ticket", ticket_link(ticket), 2000), "owner": one_line("owner", owner)}
        if cluster.known_issue_id:
            raise Conflict(f"cluster {cluster.id} is known issue {cluster.known_issue_id}; close that first")
        _check_reach(preview)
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
        label(conn, actor, cluster, issue.id)
        _label_others(conn, actor, preview, issue.id)
        return issue


def edit_known_issue(
    yard: Yard,
    actor: Actor,
    issue_id: int,
    version: int,
    title: str | None = None,
    ticket: str | None = None,
    owner: str | None = None,
    verdict: Verdict | None = None,
    error: str | None = None,
    tests: str | None = None,
) -> KnownIssue:
    """Changes what is given. Clusters that a new rule no longer covers need a person again."""
    old = show_known_issue(yard, actor, issue_id)
    actor.require(Role.DEVELOPER, old.project)
    rule = checked_rule(old.error if error is None else error, old.tests if tests is None else tests)
    wanted = asdict(rule) | {
        "title": old.title if title is None else one_line("title", title, 2000),
        "ticket": old.ticket if ticket is None else one_line("ticket", ticket_link(ticket), 2000),
        "owner": old.owner if owner is None else one_line("owner", owner),
    }
    changed = {name: value for name, value in wanted.items() if value != getattr(old, name)}
    preview = None
    if changed.keys() & {"error", "tests"}:
        _check_reach(preview := preview_known_issue(yard, actor, old.cluster_id, rule.error, rule.tests))
    with yard.store.write() as conn:
        _change(conn, old, version, **changed)
        if changed:
            audit.record(conn, actor, "known_issue.edited", f"known_issue:{old.id}", old.project, **changed)
        if preview:
            covered = {match.cluster.id for match in preview.matches if match.labelled}
            unlabel(conn, {each.id for each in labelled_by(conn, old.id)} - covered)
        if verdict not in (None, old.verdict):
            decide(conn, actor, load_cluster(conn, old.cluster_id), verdict, "")
        for each in labelled_by(conn, old.id) if changed.keys() & {"title", "ticket"} else ():
            label(conn, actor, each, old.id)
        if preview:
            _label_others(conn, actor, preview, old.id)
        return load_issue(conn, old.id)


def close_known_issue(yard: Yard, actor: Actor, issue_id: int, version: int) -> KnownIssue:
    """Its clusters need a person again for as long as they still fail."""
    with yard.store.write() as conn:
        issue = load_issue(conn, issue_id)
        actor.require(Role.DEVELOPER, issue.project)
        _change(conn, issue, version, closed_at=clock(conn))
        unlabel(conn, [each.id for each in labelled_by(conn, issue_id)])
        audit.record(conn, actor, "known_issue.closed", f"known_issue:{issue_id}", issue.project)
        return load_issue(conn, issue_id)


def list_known_issues(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    closed: bool = False,
    cursor: int | None = None,
    limit: int = 50,
    text: str | None = None,
) -> Page[SeenIssue]:
    """Newest first. `text` is looked for in the title, ticket, owner and rule."""
    state = known_issues.c.closed_at.is_not(None) if closed else known_issues.c.closed_at.is_(None)
    query = _SEEN.where(visible(actor, known_issues.c.project, project), state)
    with yard.store.read() as conn:
        if text:
            searched = known_issues.c["title", "ticket", "owner", "error", "tests"]
            query = query.where(or_(*(containing(conn, column, text) for column in searched)))
        return page(conn, query, known_issues.c.id, SeenIssue.of, cursor, limit)


def show_known_issue(yard: Yard, actor: Actor, issue_id: int) -> SeenIssue:
    with yard.store.read() as conn:
        issue = SeenIssue.of(_row(conn, _SEEN, issue_id))
    actor.require(Role.VIEWER, issue.project)
    return issue


def load_issue(conn: Connection, issue_id: int) -> KnownIssue:
    return KnownIssue.of(_row(conn, select(known_issues), issue_id))


def _row(conn: Connection, query: Select[*tuple[Any, ...]], issue_id: int) -> RowMapping:
    if (row := conn.execute(query.where(known_issues.c.id == issue_id)).mappings().first()) is None:
        raise NotFound(f"there is no known issue {issue_id}")
    return row


def _change(conn: Connection, issue: KnownIssue, version: int, **values: object) -> None:
    take_turn(conn, issue.project)
    as_seen = known_issues.update().filter_by(id=issue.id, version=version, closed_at=None)
    if not conn.execute(as_seen.values(version=version + 1, **values)).rowcount:
        raise Conflict(f"known issue {issue.id} is closed, or has changed since you looked at it")


def _check_reach(preview: Preview) -> None:
    if not (own := preview.matches[0]).labelled:
        raise BadInput(f"error: the rule matches no failure of cluster {own.cluster.id}; preview it first")


def _label_others(conn: Connection, actor: Actor, preview: Preview, issue_id: int) -> None:
    for match in preview.matches[1:]:
        if match.labelled:
            other = load_cluster(conn, match.cluster.id)
            if not other.known_issue_id and other.source is not Source.PERSON:
                label(conn, actor, other, issue_id)
