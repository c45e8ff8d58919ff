"""When a cluster breaks on a branch, between which commits, and when it is no longer new."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select

from failure_analysis.reports.cases import Status
from testyard.core.store import clock
from testyard.core.store.bulk import chunks, insert_tuples, where_in
from testyard.triage import red_tests
from testyard.triage.batch_run import BatchRun
from testyard.triage.clusters import RECURRING, Mark
from testyard.triage.red_tests import Members, Shown
from testyard.triage.standings import restate
from testyard.triage.tables import cluster_branches, cluster_suites, clusters, intakes, results

BranchRow = Row[*tuple[Any, ...]]
_CLOSED = (Mark.FIXED, Mark.QUIET)
_FRESH = (Mark.NEW, Mark.RETURNED)


def take_account(conn: Connection, run: BatchRun, shown: Shown) -> dict[int, Mark]:
    """Returns each cluster's mark in this batch. Only a mainline batch moves the branch's own."""
    red = red_tests.red_before(conn, run)
    touched = {*shown.members, *(row.cluster_id for row in red)}
    query = select(cluster_branches).filter_by(branch=run.branch)
    before = {row.cluster_id: row for row in where_in(conn, query, cluster_branches.c.cluster_id, touched)}
    failed = {test for tests in shown.members.values() for test in tests}
    repeated = {row.cluster_id for row in red if row.test_id in failed}
    aged = {id for id, row in before.items() if row.mark in _FRESH and _is_later(run, row, id in repeated)}
    closed = {id for id, row in before.items() if row.mark in _CLOSED}
    marks = {id: Mark.ONGOING if id in aged else _mark(run, before.get(id)) for id in shown.members}
    if not run.mainline:
        _note_suite(conn, run, shown.members)
        restate(conn, shown.members)
        return marks
    over = red_tests.passed_since(conn, run, failed) if closed else set()
    members = {
        id: current
        for id, tests in shown.members.items()
        if (current := {test: tests[test] for test in tests if id not in closed or test not in over})
    }
    for some in chunks(sorted(aged)):
        these = cluster_branches.update().where(cluster_branches.c.cluster_id.in_(some))
        conn.execute(these.filter_by(branch=run.branch).values(mark=Mark.ONGOING))
    _open(conn, run, {id: members[id] for id in members if id in closed or id not in before}, marks)
    _note_suite(conn, run, members)
    red_tests.track(conn, run, red, replace(shown, members=members))
    restate(conn, touched, by=run)
    return marks


def _is_later(run: BatchRun, row: BranchRow, repeated: bool) -> bool:
    """Another suite, shard or configuration of the commit on which it broke is part of the same run."""
    another_commit = run.commit and row.first_bad_commit and run.commit != row.first_bad_commit
    return run.submission_id != row.submission_id and bool(repeated or another_commit)


def _mark(run: BatchRun, row: BranchRow | None) -> Mark:
    if row is None:
        return Mark.NEW
    if row.mark in _CLOSED and row.fixed_batch_id < run.batch_id:
        return Mark.RETURNED
    return Mark(row.mark) if row.mark in _FRESH else Mark.ONGOING


def _note_suite(conn: Connection, run: BatchRun, members: Members) -> None:
    """`restate` then corrects the mark, the size and the excuse."""
    place = {"branch": run.branch, "suite": run.suite}
    query = select(cluster_suites.c.cluster_id, cluster_suites.c.mark).filter_by(**place)
    marked = {id for id, mark in where_in(conn, query, cluster_suites.c.cluster_id, members) if mark}
    noted = [id for id in members if run.mainline or id not in marked]
    for some in chunks(noted):
        conn.execute(cluster_suites.delete().filter_by(**place).where(cluster_suites.c.cluster_id.in_(some)))
    rows = [(id, len(members[id].keys() - {None}), all(members[id].values())) for id in noted]
    latest = {"owner": run.owner, "mark": Mark.NEW.value if run.mainline else None, "last_seen": clock(conn)}
    insert_tuples(conn, cluster_suites, "cluster_id tests excused", rows, **place, **latest)


def _open(conn: Connection, run: BatchRun, broke: Members, marks: Mapping[int, Mark]) -> None:
    if not broke:
        return
    for some in chunks(sorted(broke)):
        earlier = cluster_branches.delete().where(cluster_branches.c.cluster_id.in_(some))
        conn.execute(earlier.filter_by(branch=run.branch))
        # One that only merge requests had met begins to wait for a person now.
        unbranched = clusters.update().where(clusters.c.id.in_(some), clusters.c.mark.is_(None))
        conn.execute(unbranched.values(opened_at=clock(conn)))
    if returned := [{"cluster": key} for key in broke if marks[key] is Mark.RETURNED]:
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
