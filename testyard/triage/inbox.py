"""The morning's view: the night at a glance, and the clusters by what needs a person."""

from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import ColumnElement, case, exists, func, select, true

from failure_analysis.diagnosis import Verdict
from failure_analysis.reports.cases import Counts
from testyard.batches.batch import batch_view
from testyard.core.actor import Actor
from testyard.core.paging import Page, page
from testyard.core.yard import Yard
from testyard.triage.arguments import visible
from testyard.triage.clusters import OPEN, Cluster, Mark, Tier, select_clusters
from testyard.triage.tables import cluster_branches, clusters, intakes, sightings
from testyard_base.errors import BadInput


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
    text: str | None = None  # in the title


@dataclass(frozen=True)
class Glance:
    """The mainline batches of the `hours` that end with the latest one, and the clusters open now."""

    since: float | None
    until: float | None
    batches: int
    counts: Counts
    clusters: int  # the causes behind those batches' failures
    new: int
    returned: int
    ongoing: int
    needs_person: int
    handled: int


def list_clusters(
    yard: Yard, actor: Actor, where: Filter | None = None, cursor: int | None = None, limit: int = 50
) -> Page[Cluster]:
    """Those that need a person come first: new, then returned, then ongoing, and each by size."""
    where = where or Filter()
    query = select_clusters.where(visible(actor, clusters.c.project, where.project), _in(View(where.view)))
    for name in ("suite", "mark", "verdict", "owner", "claimed_by"):
        if value := getattr(where, name):
            query = query.where(clusters.c[name] == value)
    if where.text:
        query = query.where(clusters.c.title.icontains(where.text.strip(), autoescape=True))
    if where.branch:
        there = exists().where(
            cluster_branches.c.cluster_id == clusters.c.id, cluster_branches.c.branch == where.branch
        )
        still_failing = _TIERS[View(where.view)][0] >= Tier.HANDLED
        query = query.where(there.where(cluster_branches.c.mark.in_(OPEN) if still_failing else true()))
    with yard.store.read() as conn:
        return page(conn, query, clusters.c.rank, Cluster.of, cursor, limit)


def night_at_a_glance(yard: Yard, actor: Actor, project: str | None = None, hours: float = 18) -> Glance:
    if not 0 < hours <= 24 * 7:
        raise BadInput(f"hours: should be above 0 and at most 168, not {hours}")
    batches = batch_view()
    mine = select(intakes.c.at).where(visible(actor, intakes.c.project, project), intakes.c.mainline)
    with yard.store.read() as conn:
        until = conn.execute(mine.order_by(intakes.c.at.desc()).limit(1)).scalar()
        since = until and until - hours * 3600
        night = mine.with_only_columns(intakes).join(batches, batches.c.id == intakes.c.batch_id)
        rows = conn.execute(night.where(intakes.c.at >= (since or 0), batches.c.retried_by.is_(None))).all()
        causes = select(func.count(sightings.c.cluster_id.distinct()))
        seen = conn.execute(
            causes.where(sightings.c.batch_id.in_([row.batch_id for row in rows]))
        ).scalar_one()
        kinds = [*(clusters.c.mark == mark for mark in OPEN), _in(View.NEEDS_PERSON), _in(View.HANDLED)]
        tally = select(*(func.count(case((kind, 1))) for kind in kinds))
        unfixed = tally.where(_in(View.OPEN), visible(actor, clusters.c.project, project))
        new, returned, ongoing, waiting, handled = list(conn.execute(unfixed).one())
    counts = Counts(
        *(sum(getattr(row, name) for row in rows) for name in ("passed", "failed", "errored", "skipped"))
    )
    return Glance(since, until, len(rows), counts, seen, new, returned, ongoing, waiting, handled)


def _in(view: View) -> ColumnElement[bool]:
    lowest, highest = _TIERS[view]
    return clusters.c.rank.between(lowest.floor, highest.floor + Tier.OFF_BRANCH.floor - 1)
