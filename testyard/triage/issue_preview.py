"""What a known issue's rule reaches in a project's history, and which of that it labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, Row, func, null, select

from testyard.core.actor import Actor, Role
from testyard.core.store.bulk import where_in
from testyard.core.yard import Yard
from testyard.triage.arguments import one_line
from testyard.triage.clusters import Cluster, Source, load_cluster, select_clusters
from testyard.triage.issue_rules import IssueRule
from testyard.triage.tables import clusters, failures, tests
from testyard_base.errors import BadInput

_PREVIEWED = 20_000  # the project's latest failures


@dataclass(frozen=True)
class Match:
    cluster: Cluster
    matched: int  # of its failures
    failures: int
    example: str
    labelled: bool  # saving would label it, or the issue already does
    why_not: str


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
        return _preview(conn, cluster, checked_rule(error, tests))


def checked_rule(error: str, in_tests: str) -> IssueRule:
    rule = IssueRule(
        one_line("error", error, 200, required=False), one_line("tests", in_tests, 200, required=False)
    )
    if (rule.error or rule.tests) and len(rule.error.replace("*", "").strip()) < 4:
        raise BadInput(
            "error: give at least 4 characters of the error, or the rule would hide other failures"
        )
    return rule


def _preview(conn: Connection, cluster: Cluster, rule: IssueRule) -> Preview:
    totals, matched, examples = Counter[int](), Counter[int](), dict[int, str]()
    for cluster_id, error, test, times in _past_failures(conn, cluster, rule):
        totals[cluster_id] += times
        if not rule.error or rule.matches(error, test or ""):
            matched[cluster_id] += times
            examples[cluster_id] = error

    def match(of: Cluster, why_not: str) -> Match:
        return Match(of, matched[of.id], totals[of.id], examples.get(of.id, ""), not why_not, why_not)

    if rule.error and not matched[cluster.id]:
        matches = [match(cluster, "the rule matches none of its failures")]
    else:
        matches = [match(cluster, "")]
    found = where_in(conn, select_clusters, clusters.c.id, matched.keys() - {cluster.id})
    for row in sorted(found, key=lambda row: -matched[row.id]):
        other = Cluster.of(row._mapping)
        why_not = _obstacle(other, cluster, matched[row.id] == totals[row.id], row.curated)
        unsavable = "" if matches[0].labelled else f"the rule must match cluster {cluster.id} too"
        matches.append(match(other, why_not or unsavable))
    return Preview(totals.total(), matches)


def _obstacle(other: Cluster, own: Cluster, wholly: bool, curated: bool) -> str:
    if not wholly:
        return "the rule misses some of its failures"
    if other.known_issue_id:
        return (
            "" if other.known_issue_id == own.known_issue_id else f"it is known issue {other.known_issue_id}"
        )
    if other.source is Source.PERSON:
        return "it has a verdict of its own"
    return "a person has split or merged it" if curated else ""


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
