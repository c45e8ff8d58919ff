"""How a cluster stands in each suite, then on each branch, then as a whole. Each follows from the last."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, bindparam, case, func, select

from testyard.core.store.bulk import where_in
from testyard.triage.batch_run import BatchRun
from testyard.triage.clusters import OPEN, UNFIXED, Mark, rerank
from testyard.triage.red_tests import Redness
from testyard.triage.tables import cluster_branches, cluster_suites, clusters, red_tests


@dataclass
class SuiteStanding:
    branch: str
    suite: str
    owner: str | None
    mark: Mark | None  # None if only merge requests, reruns and the like have met it there
    tests: int
    excused: bool


@dataclass(frozen=True)
class Standing:
    branch: str
    mark: Mark
    first_bad_batch_id: int
    first_bad_commit: str | None
    last_good_commit: str | None
    fixed_commit: str | None
    suites: list[SuiteStanding]


def standings(conn: Connection, cluster_id: int) -> list[Standing]:
    query = select(cluster_branches).filter_by(cluster_id=cluster_id).order_by(cluster_branches.c.branch)
    suites = suite_standings(conn, [cluster_id], cluster_suites.c.mark.is_not(None))[cluster_id]
    return [
        Standing(
            row.branch,
            Mark(row.mark),
            row.first_bad_batch_id,
            row.first_bad_commit,
            row.last_good_commit,
            row.fixed_commit,
            [each for each in suites if each.branch == row.branch],
        )
        for row in conn.execute(query)
    ]


def suite_standings(
    conn: Connection, cluster_ids: Collection[int], *where: ColumnElement[bool]
) -> defaultdict[int, list[SuiteStanding]]:
    query = select(cluster_suites).where(*where).order_by(cluster_suites.c.branch, cluster_suites.c.suite)
    found = defaultdict(list)
    for row in where_in(conn, query, cluster_suites.c.cluster_id, cluster_ids):
        mark = row.mark and Mark(row.mark)
        found[row.cluster_id].append(
            SuiteStanding(row.branch, row.suite, row.owner, mark, row.tests, row.excused)
        )
    return found


def foremost(suites: Sequence[SuiteStanding]) -> list[SuiteStanding]:
    """Those that speak for the cluster, with the one that most needs a person first."""
    telling = [each for each in suites if each.mark in OPEN] or [each for each in suites if each.mark]
    return sorted(telling or suites, key=lambda each: (each.excused, -each.tests, each.suite, each.branch))


def restate(
    conn: Connection, cluster_ids: Collection[int], by: BatchRun | None = None, closing: Mark = Mark.FIXED
) -> None:
    """Call it after their red tests change. A branch with none left gets the `closing` mark, `by` a batch."""
    red = {row[:3]: row for row in where_in(conn, _RED_BY_SUITE, red_tests.c.cluster_id, cluster_ids)}
    sizes = {row[0]: row[1] for row in where_in(conn, _RED_BY_CLUSTER, red_tests.c.cluster_id, cluster_ids)}
    suites = suite_standings(conn, cluster_ids, cluster_suites.c.mark.is_not(None))
    fix = {"fixed_commit": by and by.commit, "fixed_batch_id": by.batch_id if by else 0}
    suite_rows, branch_rows = [], []
    for branch in where_in(conn, select(cluster_branches), cluster_branches.c.cluster_id, cluster_ids):
        key = {"_cluster_id": branch.cluster_id, "_branch": branch.branch}
        age = Mark(branch.mark) if branch.mark in OPEN else Mark.ONGOING
        there = [each for each in suites[branch.cluster_id] if each.branch == branch.branch]
        for each in there:
            if _follow(each, red.get((branch.cluster_id, each.branch, each.suite)), age):
                now = {"mark": each.mark, "tests": each.tests, "excused": each.excused}
                suite_rows.append({**key, "_suite": each.suite, **now})
        marks = {each.mark for each in there}
        if left := next((mark for mark in (age, Mark.SUPERSEDED) if mark in marks), None):
            if left != branch.mark:
                branch_rows.append({**key, "mark": left, "fixed_commit": None, "fixed_batch_id": 0})
        elif branch.mark in UNFIXED:
            branch_rows.append({**key, "mark": closing, **fix})
    _update(conn, cluster_suites, suite_rows)
    _update(conn, cluster_branches, branch_rows)
    whole = [_whole(id, foremost(each), sizes.get(id)) for id, each in suites.items() if each]
    _update(conn, clusters, whole)
    rerank(conn, cluster_ids)


_LIVE = red_tests.c.state != Redness.SUPERSEDED
_SIZE = func.count(case((_LIVE, red_tests.c.test_id)).distinct())
_PLACE = red_tests.c["cluster_id", "branch", "suite"]
_RED_BY_SUITE = select(
    *_PLACE,
    _SIZE.label("tests"),
    func.count(case((_LIVE, 1))).label("live"),
    func.count(case((_LIVE & ~red_tests.c.excused, 1))).label("alarming"),
).group_by(*_PLACE)
_RED_BY_CLUSTER = select(red_tests.c.cluster_id, _SIZE).where(_LIVE).group_by(red_tests.c.cluster_id)


def _follow(suite: SuiteStanding, red: Row[*tuple[Any, ...]] | None, age: Mark) -> bool:
    """Brings it into line with its red tests, and says whether that changed it."""
    before = (suite.mark, suite.tests, suite.excused)
    if red and red.live:
        suite.mark, suite.tests, suite.excused = age, red.tests, not red.alarming
    elif red:
        suite.mark = Mark.SUPERSEDED
    elif suite.mark in UNFIXED:
        suite.mark = Mark.FIXED
    return (suite.mark, suite.tests, suite.excused) != before


def _whole(cluster_id: int, suites: list[SuiteStanding], size: int | None) -> dict[str, object]:
    lead = suites[0]
    tests = sum(each.tests for each in suites if each.branch == lead.branch) if size is None else size
    return {
        "_id": cluster_id,
        "suite": lead.suite,
        "owner": lead.owner,
        "excused": lead.excused,
        "tests": tests,
    }


def _update(conn: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Each row names its key's columns with a leading underscore."""
    if rows:
        keys = (column == bindparam(f"_{column.name}") for column in table.primary_key)
        conn.execute(table.update().where(*keys), rows)
