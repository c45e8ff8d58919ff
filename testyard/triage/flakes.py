"""A test is flaky only if it passed and failed on one commit and configuration, on sound machines."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from enum import StrEnum

from sqlalchemy import Connection, func, select

from failure_analysis.reports.cases import RED, Status
from testyard.batches.files import machines_of
from testyard.core.store.bulk import chunks, insert_tuples, where_in
from testyard.triage.batch_run import BatchRun
from testyard.triage.fingerprints import on_other_versions
from testyard.triage.tables import failures, flaky_tests, intakes, results


class Rerun(StrEnum):
    PASSED = "passed"
    FAILED = "failed"


def judged(own: Rerun | None, in_peers: Rerun | None) -> Rerun | None:
    """A pass in either its own batch or another makes a failure a flake."""
    return own if own == Rerun.PASSED else in_peers or own


def elsewhere(conn: Connection, run: BatchRun, red: Collection[int]) -> dict[int, Rerun]:
    """How the tests that are red here did in other batches of this commit."""
    if not (red and (peers := _peers(conn, run))):
        return {}
    # A pass from before a dependency changed does not make a failure after it a flake.
    drifted = on_other_versions(conn, run.batch_id, [peer for peer in peers if peer < run.batch_id])
    peers = [peer for peer in peers if peer not in drifted]
    query = select(results.c.test_id, results.c.batch_id, results.c.status).where(
        results.c.batch_id.in_(peers)
    )
    rows = where_in(conn, query.where(results.c.status != Status.SKIPPED), results.c.test_id, red)
    # Two tests of one report may share a name, so a pass counts only with no failure beside it.
    failed = {(test, batch) for test, batch, status in rows if status != Status.PASSED}
    passed = {test for test, batch, _ in rows if (test, batch) not in failed}
    return {test: Rerun.PASSED if test in passed else Rerun.FAILED for test, _, _ in rows}


def review_peers(
    conn: Connection, run: BatchRun, passed: Collection[int], red: Collection[int]
) -> list[tuple[int, int, int]]:
    """Counts this batch as a rerun of others of its commit. Returns (test, cluster, batch) of new flakes."""
    query = select(failures).where(
        failures.c.test_id.is_not(None), failures.c.rerun.is_distinct_from(Rerun.PASSED)
    )
    if peers := set(_peers(conn, run)):
        peers -= on_other_versions(conn, run.batch_id, peers, same_machines=True)
    rows = where_in(conn, query, failures.c.batch_id, peers)
    for verdict, tests in ((Rerun.PASSED, passed), (Rerun.FAILED, red)):
        for some in chunks([row.id for row in rows if row.test_id in tests and row.rerun != verdict]):
            conn.execute(failures.update().where(failures.c.id.in_(some)).values(rerun=verdict))
    return [(row.test_id, row.cluster_id, row.batch_id) for row in rows if row.test_id in passed]


def discount(conn: Connection, run: BatchRun) -> set[int]:
    """Undoes what a batch, now marked sick, said of its commit. Returns the tests that lose a flake."""
    doubted = set()
    for batch_id in [run.batch_id, *_peers(conn, run)]:
        query = select(failures).where(failures.c.batch_id == batch_id, failures.c.rerun.is_not(None))
        rows = conn.execute(query).all()
        in_peers = elsewhere(conn, replace(run, batch_id=batch_id), {row.test_id for row in rows})
        for row in rows:
            rerun = None if batch_id == run.batch_id else judged(row.own_rerun, in_peers.get(row.test_id))
            if rerun != row.rerun:
                conn.execute(failures.update().where(failures.c.id == row.id).values(rerun=rerun))
                if row.rerun == Rerun.PASSED:
                    doubted.add(row.test_id)
    count_flakes(conn, doubted)
    return doubted


def count_flakes(conn: Connection, test_ids: set[int]) -> None:
    """Brings these tests' counts up to date with their failures."""
    query = (
        select(failures.c.test_id, func.count(failures.c.batch_id.distinct()), func.max(intakes.c.at))
        .join(intakes, intakes.c.batch_id == failures.c.batch_id)
        .where(failures.c.rerun == Rerun.PASSED)
        .group_by(failures.c.test_id)
    )
    counted = [tuple(row) for row in where_in(conn, query, failures.c.test_id, test_ids)]
    for some in chunks(sorted(test_ids)):
        conn.execute(flaky_tests.delete().where(flaky_tests.c.test_id.in_(some)))
    insert_tuples(conn, flaky_tests, "test_id flakes last_at", counted)


def followed_machine(conn: Connection, run: BatchRun, cluster_id: int) -> str:
    """The one machine on which a cluster's test keeps failing, on a commit that passes elsewhere."""
    mine = (failures.c.cluster_id == cluster_id, failures.c.batch_id == run.batch_id)
    test_id = select(func.min(failures.c.test_id)).where(*mine).scalar_subquery()
    query = select(results.c.batch_id, results.c.status).where(results.c.test_id == test_id)
    rows = conn.execute(query.where(results.c.batch_id.in_([run.batch_id, *_peers(conn, run)]))).all()
    failed = {row.batch_id for row in rows if row.status in RED}
    passed = {row.batch_id for row in rows if row.status == Status.PASSED}
    used = machines_of(conn, failed | passed) if len(failed) > 1 and passed else []
    red: dict[int, set[str]] = defaultdict(set)
    for batch_id, machine in used:
        if batch_id in failed:
            red[batch_id].add(machine)
    green = {machine for batch_id, machine in used if batch_id in passed}
    suspects = set.intersection(*red.values()) - green if len(red) > 1 and green else set()
    return suspects.pop() if len(suspects) == 1 else ""


def _peers(conn: Connection, run: BatchRun) -> list[int]:
    if run.sick or not run.commit:
        return []
    query = select(intakes.c.batch_id).where(run.peers(), intakes.c.commit == run.commit)
    return list(conn.execute(query.order_by(intakes.c.batch_id.desc()).limit(200)).scalars())
