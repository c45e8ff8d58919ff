"""How each cluster stands on each branch: new, ongoing, fixed or returned, and between which commits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, func, select

from failure_analysis.reports.cases import Status
from testyard.core.store import clock
from testyard.core.store.bulk import chunks, insert_tuples, where_in
from testyard.triage.batch_run import BatchRun
from testyard.triage.clusters import OPEN, RECURRING, Mark
from testyard.triage.tables import cluster_branches, clusters, intakes, red_tests, results

Members = Mapping[int, Collection[int | None]]  # each cluster's tests; None for the batch as a whole


@dataclass(frozen=True)
class Standing:
    branch: str
    mark: Mark
    first_bad_batch_id: int
    first_bad_commit: str | None
    last_good_commit: str | None
    fixed_commit: str | None


def standings(conn: Connection, cluster_id: int) -> list[Standing]:
    query = select(cluster_branches).where(cluster_branches.c.cluster_id == cluster_id)
    return [
        Standing(
            row.branch,
            Mark(row.mark),
            row.first_bad_batch_id,
            row.first_bad_commit,
            row.last_good_commit,
            row.fixed_commit,
        )
        for row in conn.execute(query.order_by(cluster_branches.c.branch))
    ]


def mark_seen(conn: Connection, run: BatchRun, members: Members) -> dict[int, Mark]:
    """Each cluster's mark in this batch. Only a mainline batch moves the branch's own."""
    query = select(cluster_branches).where(cluster_branches.c.branch == run.branch)
    before = {row.cluster_id: row for row in where_in(conn, query, cluster_branches.c.cluster_id, members)}
    marks, broke = {}, []
    for cluster_id in members:
        row = before.get(cluster_id)
        if row is None or (row.mark not in OPEN and row.fixed_batch_id < run.batch_id):
            marks[cluster_id] = Mark.RETURNED if row else Mark.NEW
            broke.append(cluster_id)
        elif row.mark in OPEN and row.submission_id == run.submission_id:
            marks[cluster_id] = Mark(row.mark)
        else:
            marks[cluster_id] = Mark.ONGOING
    if run.mainline:
        aged = [key for key, row in before.items() if row.mark in OPEN and marks[key] is Mark.ONGOING]
        _set(conn, run.branch, aged, mark=Mark.ONGOING)
        _open(conn, run, {key: members[key] for key in broke}, marks)
    return marks


def track_red(
    conn: Connection, run: BatchRun, members: Members, passed: Collection[int], *, whole: bool
) -> set[int]:
    """Notes which tests are now red on the branch, and returns the clusters that this batch shows fixed."""
    query = select(red_tests).where(
        red_tests.c.project == run.project,
        red_tests.c.suite == run.suite,
        red_tests.c.branch == run.branch,
        red_tests.c.configuration == run.configuration,
    )
    rows = conn.execute(query).all()
    listed = {(row.cluster_id, row.test_id) for row in rows if row.test_id or row.shard == run.shard}
    place = (run.project, run.suite, run.branch, run.configuration, run.shard, run.batch_id)
    new = [
        (key, test, *place) for key, tests in members.items() for test in tests if (key, test) not in listed
    ]
    insert_tuples(
        conn, red_tests, "cluster_id test_id project suite branch configuration shard batch_id", new
    )
    green = [
        row
        for row in rows
        if not run.sick
        and row.batch_id < run.batch_id
        and row.test_id not in members.get(row.cluster_id, ())
        and (row.test_id in passed if row.test_id else whole and row.shard == run.shard)
    ]
    for some in chunks([row.id for row in green]):
        conn.execute(red_tests.delete().where(red_tests.c.id.in_(some)))
    touched = {row.cluster_id for row in green}
    left = select(red_tests.c.cluster_id).where(red_tests.c.branch == run.branch).distinct()
    fixed = touched - {row.cluster_id for row in where_in(conn, left, red_tests.c.cluster_id, touched)}
    _set(conn, run.branch, fixed, mark=Mark.FIXED, fixed_commit=run.commit, fixed_batch_id=run.batch_id)
    return fixed


def _set(conn: Connection, branch: str, cluster_ids: Collection[int], **values: object) -> None:
    for some in chunks(sorted(cluster_ids)):
        chosen = (cluster_branches.c.branch == branch, cluster_branches.c.cluster_id.in_(some))
        conn.execute(cluster_branches.update().where(*chosen).values(**values))


def _open(conn: Connection, run: BatchRun, broke: Members, marks: Mapping[int, Mark]) -> None:
    if not broke:
        return
    returned = [{"cluster": key} for key in broke if marks[key] is Mark.RETURNED]
    if returned:
        this = (
            cluster_branches.c.branch == run.branch,
            cluster_branches.c.cluster_id == bindparam("cluster"),
        )
        conn.execute(cluster_branches.delete().where(*this), returned)
        expected = func.coalesce(clusters.c.verdict, "")
        reopen = clusters.update().where(
            clusters.c.id == bindparam("cluster"), *(expected != verdict for verdict in RECURRING)
        )
        again = {
            "episode": clusters.c.episode + 1,
            "version": clusters.c.version + 1,
            "opened_at": clock(conn),
        }
        conn.execute(reopen.values(reopened=True, claimed_by=None, **again), returned)
    good = _last_good(conn, run, broke)
    common = (run.branch, run.submission_id, run.batch_id, run.commit, 0)
    columns = "branch submission_id first_bad_batch_id first_bad_commit fixed_batch_id"
    columns += " cluster_id mark last_good_commit"
    insert_tuples(
        conn, cluster_branches, columns, [(*common, key, str(marks[key]), good[key]) for key in broke]
    )


def _last_good(conn: Connection, run: BatchRun, broke: Members) -> dict[int, str | None]:
    """The latest other commit on which one of each cluster's tests passed."""
    earlier = select(intakes.c.batch_id, intakes.c.commit).where(
        run.earlier_on_branch(), intakes.c.commit != run.commit
    )
    latest = earlier.order_by(intakes.c.batch_id.desc()).limit(1)
    if not run.commit or not conn.execute(latest).first():
        return dict.fromkeys(broke)
    samples = {key: sorted(filter(None, tests))[:10] for key, tests in broke.items()}
    passes = (
        earlier.with_only_columns(results.c.test_id, func.max(results.c.batch_id))
        .join_from(results, intakes, intakes.c.batch_id == results.c.batch_id)
        .where(results.c.status == Status.PASSED)
        .group_by(results.c.test_id)
    )
    wanted = {test for tests in samples.values() for test in tests}
    passed_in = {row[0]: row[1] for row in where_in(conn, passes, results.c.test_id, wanted)}
    ran_whole = conn.execute(latest.where(intakes.c.whole)).scalar()
    best = {
        key: max((passed_in.get(test, 0) for test in tests), default=ran_whole)
        for key, tests in samples.items()
    }
    commits = {
        row[0]: row[1]
        for row in where_in(conn, earlier, intakes.c.batch_id, set(filter(None, best.values())))
    }
    return {key: commits.get(batch_id) for key, batch_id in best.items()}


def count_tests(conn: Connection, cluster_ids: Collection[int]) -> None:
    """An open cluster's size is all its red tests, whichever shards and suites they ran in."""
    red = select(func.count(red_tests.c.test_id.distinct())).where(red_tests.c.cluster_id == clusters.c.id)
    for some in chunks(sorted(cluster_ids)):
        conn.execute(clusters.update().where(clusters.c.id.in_(some)).values(tests=red.scalar_subquery()))
