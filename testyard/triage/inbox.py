"""The morning's view: the clusters, by what needs a person."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Select, case, cast, func, or_, select, true

from failure_analysis.diagnosis import Verdict
from testyard.core.actor import Actor
from testyard.core.paging import Page, page
from testyard.core.store.search import containing
from testyard.core.yard import Yard
from testyard.triage.arguments import visible
from testyard.triage.clusters import OPEN, Cluster, Mark, Tier, pressure, rank_of, select_clusters
from testyard.triage.lineups import Lead, current_lineups
from testyard.triage.standings import SuiteStanding, foremost, suite_standings
from testyard.triage.tables import cluster_suites, clusters, failures, tests


class View(StrEnum):
    NEEDS_PERSON = "needs_person"
    OPEN = "open"
    HANDLED = "handled"  # still failing, but with a verdict, a known issue or a quarantine
    CLOSED = "closed"
    OFF_BRANCH = "off_branch"  # seen only in merge requests, reruns, bisections and code tasks
    ALL = "all"


_TIERS = {
    View.NEEDS_PERSON: (Tier.ONGOING, Tier.NEW),
    View.OPEN: (Tier.HANDLED, Tier.NEW),
    View.HANDLED: (Tier.HANDLED, Tier.HANDLED),
    View.CLOSED: (Tier.CLOSED, Tier.CLOSED),
    View.OFF_BRANCH: (Tier.OFF_BRANCH, Tier.OFF_BRANCH),
    View.ALL: (Tier.OFF_BRANCH, Tier.NEW),
}


@dataclass(frozen=True)
class Filter:
    view: View = View.OPEN
    project: str | None = None
    suite: str | None = None
    branch: str | None = None
    mark: Mark | None = None
    verdict: Verdict | None = None
    owner: str | None = None
    claimed_by: str | None = None
    text: str | None = None  # in the title, or in the error or test name of any of its failures


@dataclass(frozen=True)
class ListedCluster(Cluster):
    """A cluster as it stands in the suites and on the branches that a filter lets through."""

    suites: list[str]
    branches: list[str]
    lead: Lead | None  # its culprit, a suspect that stands out, or a dependency that changed


@dataclass(frozen=True)
class FilterValues:
    projects: list[str]
    suites: list[str]
    owners: list[str]


def filter_values(yard: Yard, actor: Actor, view: View = View.OPEN) -> FilterValues:
    """What the clusters of a view can be narrowed to."""
    query = (
        select(clusters.c.project, cluster_suites.c.suite, cluster_suites.c.owner)
        .join(cluster_suites, cluster_suites.c.cluster_id == clusters.c.id)
        .where(actor.sees(clusters.c.project), in_view(View(view), clusters.c.rank))
    )
    with yard.store.read() as conn:
        rows = conn.execute(query.distinct()).all()
    return FilterValues(*(sorted({row[place] for row in rows} - {None}) for place in range(3)))


def list_clusters(
    yard: Yard, actor: Actor, where: Filter | None = None, cursor: int | None = None, limit: int = 50
) -> Page[ListedCluster]:
    """Those that need a person come first: new, then returned, then ongoing, and each by size."""
    where = where or Filter()
    view = View(where.view)
    scope = [
        cluster_suites.c[name] == value
        for name in ("suite", "branch", "owner")
        if (value := getattr(where, name))
    ]
    query, mark, rank = standing_within(scope, view)
    mark, rank = mark.label("listed_mark"), rank.label("listed_rank")
    query = query.add_columns(mark, rank).where(visible(actor, clusters.c.project, where.project))
    query = query.where(in_view(view, rank))
    for column, value in (
        (mark, where.mark),
        (clusters.c.verdict, where.verdict),
        (clusters.c.claimed_by, where.claimed_by),
    ):
        if value:
            query = query.where(column == value)
    with yard.store.read() as conn:
        if where.text:
            query = query.where(_mentions(conn, where.text))
        found = page(conn, query, rank, dict, cursor, limit)
        suites = suite_standings(conn, [row["id"] for row in found.items], *scope)
        lineups = current_lineups(conn, [row["id"] for row in found.items], where.branch or None)
    for row in found.items:
        row["lead"] = lineups[row["id"]].lead if row["id"] in lineups else None
    return Page([_listed(row, foremost(suites[row["id"]]), bool(scope)) for row in found.items], found.next)


def _mentions(conn: Connection, text: str) -> ColumnElement[bool]:
    failure = (
        select(failures.c.id)
        .outerjoin(tests, tests.c.id == failures.c.test_id)
        .where(failures.c.cluster_id == clusters.c.id)
        .where(or_(containing(conn, failures.c.error, text), containing(conn, tests.c.name, text)))
    )
    return containing(conn, clusters.c.title, text) | failure.exists()


def standing_within(
    scope: list[ColumnElement[bool]], view: View
) -> tuple[Select[*tuple[Any, ...]], ColumnElement[str], ColumnElement[int]]:
    """Clusters with the mark and rank that they would have if only these suites had met them."""
    if not scope:
        return select_clusters, clusters.c.mark, clusters.c.rank
    suite = cluster_suites.c
    is_open = suite.mark.in_(OPEN)
    there = select(
        suite.cluster_id,
        func.min(pressure(suite.mark)).label("pressure"),
        func.count(case((is_open & ~suite.excused, 1))).label("alarming"),
        func.sum(case((is_open, suite.tests), else_=0)).label("tests"),
    )
    only_open = is_open if _TIERS[view][0] >= Tier.HANDLED else true()
    folded = there.where(*scope, only_open).group_by(suite.cluster_id).subquery()
    mark = case(dict(enumerate(Mark)), value=folded.c.pressure)
    rank = rank_of(mark, folded.c.alarming == 0, cast(folded.c.tests, BigInteger))
    return select_clusters.join(folded, folded.c.cluster_id == clusters.c.id), mark, rank


def _listed(row: dict[str, Any], suites: list[SuiteStanding], scoped: bool) -> ListedCluster:
    row |= {"mark": row["listed_mark"], "rank": row["listed_rank"]}
    if scoped and suites:
        lead = suites[0]
        failing = sum(each.tests for each in suites if each.branch == lead.branch)
        row |= {"suite": lead.suite, "owner": lead.owner, "excused": lead.excused, "tests": failing}
    row["suites"] = list(dict.fromkeys(each.suite for each in suites))
    row["branches"] = sorted({each.branch for each in suites} - {""})
    return ListedCluster.of(row)


def in_view(view: View, rank: ColumnElement[int]) -> ColumnElement[bool]:
    lowest, highest = _TIERS[view]
    return rank.between(lowest.floor, highest.floor + Tier.OFF_BRANCH.floor - 1)
