"""The night at a glance."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, case, func, select

from failure_analysis.reports.cases import Counts
from testyard.batches.batch import batch_view
from testyard.core.actor import Actor
from testyard.core.store import Store
from testyard.core.yard import Yard
from testyard.triage.arguments import visible
from testyard.triage.clusters import OPEN, Mark
from testyard.triage.inbox import View, in_view, standing_within
from testyard.triage.tables import cluster_branches, cluster_suites, clusters, intakes, results, sightings
from testyard_base.errors import BadInput

_WORST_FIRST = ("failed", "errored", "passed", "skipped")


@dataclass(frozen=True)
class OpenCauses:
    new: int
    returned: int
    ongoing: int
    needs_person: int
    handled: int


@dataclass(frozen=True)
class Glance(OpenCauses):
    """The mainline batches of the `hours` that end with the latest one, and the clusters open now."""

    since: float | None
    until: float | None
    batches: int
    counts: Counts  # each test once, by its worst result
    clusters: int  # the causes behind those batches' failures
    fixed: int  # the causes that those batches showed to be fixed


def night_at_a_glance(
    yard: Yard, actor: Actor, project: str | None = None, hours: float = 18, branch: str | None = None
) -> Glance:
    if not 0 < hours <= 24 * 7:
        raise BadInput(f"hours: should be above 0 and at most 168, not {hours}")
    batches = batch_view()
    mine = select(intakes.c.at).where(visible(actor, intakes.c.project, project), intakes.c.mainline)
    mine = mine.where(intakes.c.branch == branch) if branch else mine
    with yard.store.read() as conn:
        until = conn.execute(mine.order_by(intakes.c.at.desc()).limit(1)).scalar()
        since = until and until - hours * 3600
        night = mine.with_only_columns(intakes, batches.c.submission_id)
        night = night.join(batches, batches.c.id == intakes.c.batch_id)
        rows = conn.execute(night.where(intakes.c.at >= (since or 0), batches.c.retried_by.is_(None))).all()
        ids = [row.batch_id for row in rows]
        seen = select(func.count(sightings.c.cluster_id.distinct())).where(sightings.c.batch_id.in_(ids))
        fixed = select(func.count(cluster_branches.c.cluster_id.distinct())).where(
            cluster_branches.c.fixed_batch_id.in_(ids), cluster_branches.c.mark == Mark.FIXED
        )
        causes = {"clusters": conn.execute(seen).scalar_one(), "fixed": conn.execute(fixed).scalar_one()}
        unfixed = tally_open(conn, visible(actor, clusters.c.project, project), branch)
    counts = _count_tests(yard.store, rows)
    return Glance(**asdict(unfixed), since=since, until=until, batches=len(rows), counts=counts, **causes)


def tally_open(conn: Connection, projects: ColumnElement[bool], branch: str | None) -> OpenCauses:
    query, mark, rank = standing_within([cluster_suites.c.branch == branch] if branch else [], View.OPEN)
    kinds = [*(mark == each for each in OPEN), in_view(View.NEEDS_PERSON, rank), in_view(View.HANDLED, rank)]
    tally = query.with_only_columns(*(func.count(case((kind, 1))) for kind in kinds))
    return OpenCauses(*list(conn.execute(tally.where(in_view(View.OPEN, rank), projects)).one()))


def _count_tests(store: Store, rows: Sequence[Row[*tuple[Any, ...]]]) -> Counts:
    by_suite = defaultdict(list)
    for row in rows:
        by_suite[row.project, row.suite].append(row)
    total = Counter[str]()
    for ran in by_suite.values():
        if len({(row.submission_id, row.configuration) for row in ran}) == 1:  # no test can have run twice
            total.update({status: sum(getattr(row, status) for row in ran) for status in _WORST_FIRST})
        else:
            total.update(_worst_results(store, frozenset(row.batch_id for row in ran)))
    return Counts(**{status: total[status] for status in _WORST_FIRST})


@lru_cache(maxsize=512)
def _worst_results(store: Store, batch_ids: frozenset[int]) -> dict[str, int]:
    """Reads every result of these batches, which never change."""
    badness = case({status: place for place, status in enumerate(_WORST_FIRST)}, value=results.c.status)
    each = select(func.min(badness).label("worst")).where(results.c.batch_id.in_(batch_ids))
    worst = each.group_by(results.c.test_id + 0).subquery().c.worst  # + 0: not by way of the tests' index
    with store.read() as conn:
        counted = conn.execute(select(worst, func.count()).group_by(worst))
        return {_WORST_FIRST[place]: number for place, number in counted}
