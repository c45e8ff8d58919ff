"""Gather the facts about each cluster of a batch, and have the rules diagnose it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Row, select

from failure_analysis.attribution.of_tests import VICTIM
from failure_analysis.diagnosis import Diagnosis
from testyard.core.store.bulk import where_in
from testyard.core.yard import Yard
from testyard.triage.batch_failures import BatchFailure
from testyard.triage.batch_run import BatchRun
from testyard.triage.catalogue import Transaction
from testyard.triage.clusters import Cluster, select_clusters, take_turn
from testyard.triage.diagnoses import record_by_rules
from testyard.triage.flakes import Rerun, followed_machine
from testyard.triage.lineups import lineups_in
from testyard.triage.logs import batch_logs, local_paths
from testyard.triage.tables import (
    RESULT_OF_FAILURE,
    cluster_branches,
    clusters,
    diagnoses,
    failures,
    flaky_tests,
    results,
    sightings,
    tests,
)
from testyard_base.errors import BadInput

if TYPE_CHECKING:
    from failure_analysis.rules.by_rules import Facts

_WITH_LOGS = 50  # The largest clusters cite the logs. Past these, a failure's own text has to do.


def diagnose_batch(
    yard: Yard,
    transaction: Transaction,
    run: BatchRun,
    failure: BatchFailure | None,
    machine_problems: Sequence[str],
) -> None:
    """Diagnoses what is not yet diagnosed."""
    with yard.store.read() as conn:
        seen = set(
            conn.execute(select(sightings.c.cluster_id).where(sightings.c.batch_id == run.batch_id)).scalars()
        )
        seen -= set(
            conn.execute(select(diagnoses.c.cluster_id).where(diagnoses.c.batch_id == run.batch_id)).scalars()
        )
    if seen:
        diagnose_clusters(yard, transaction, run, seen, failure, machine_problems)


def diagnose_clusters(
    yard: Yard,
    transaction: Transaction,
    run: BatchRun,
    cluster_ids: set[int],
    failure: BatchFailure | None,
    machine_problems: Sequence[str],
) -> None:
    with yard.store.read() as conn:
        facts = _facts(conn, run, cluster_ids, failure)
        logs = batch_logs(conn, run)
    paths = local_paths(yard, {log.name: log.key for log in logs})
    baselines = local_paths(yard, {log.name: log.last_passing_key for log in logs})
    reports = {}
    for place, (key, known) in enumerate(facts.items()):
        known = replace(known, machine_problems=tuple(machine_problems), baselines=baselines)
        reports[key] = _by_rules(paths if place < _WITH_LOGS else {}, known)
    with transaction() as conn:
        take_turn(conn, run.project)
        rows = where_in(conn, select_clusters, clusters.c.id, reports)
        if rows:
            record_by_rules(
                yard, conn, run.batch_id, [(Cluster.of(row._mapping), reports[row.id]) for row in rows]
            )


def _by_rules(paths: dict[str, Path], facts: Facts) -> Diagnosis:
    from failure_analysis.rules.by_rules import diagnose

    try:
        return diagnose(paths, facts)
    except BadInput as error:
        report = diagnose({}, facts)
        return report.model_copy(update={"missing_evidence": [*report.missing_evidence, str(error)]})


def _facts(
    conn: Connection, run: BatchRun, cluster_ids: set[int], failure: BatchFailure | None
) -> dict[int, Facts]:
    """The batch's own failure first, then the largest."""
    from failure_analysis.rules.by_rules import Facts

    members = _members(conn, run.batch_id, cluster_ids)
    query = select(results.c.position, results.c.message, results.c.text).where(
        results.c.batch_id == run.batch_id
    )
    leads = {key: next((row.position for row in rows if row.position), 0) for key, rows in members.items()}
    texts = {row.position: row for row in where_in(conn, query, results.c.position, set(leads.values()))}
    on_branch = select(cluster_branches).where(cluster_branches.c.branch == run.branch)
    ranges = {
        row.cluster_id: row for row in where_in(conn, on_branch, cluster_branches.c.cluster_id, members)
    }
    drifts = {
        id: each.summary for id, each in lineups_in(conn, run.batch_id, members).items() if each.drifted
    }
    wavering = {key for key, rows in members.items() if any(row.rerun for row in rows)}
    facts = {}
    for key, rows in sorted(members.items(), key=lambda item: (bool(item[1][0].name), -len(item[1]))):
        first, span = texts.get(leads[key]), ranges.get(key)
        facts[key] = Facts(
            tests=tuple(row.name for row in rows if row.name),
            failure_text=f"{first.message}\n{first.text}".strip()
            if first
            else failure.reason
            if failure
            else "",
            signature="" if first else rows[0].signature,
            victims=tuple(row.name for row in rows if row.is_victim),
            outcome=failure.outcome if failure and not first else "failed",
            passed_on_rerun=all(row.rerun == Rerun.PASSED for row in rows),
            failed_on_rerun=any(row.rerun == Rerun.FAILED for row in rows),
            follows_machine=followed_machine(conn, run, key) if key in wavering else "",
            known_flaky=all(row.flakes for row in rows),
            drift=drifts.get(key, ""),
            last_good_commit=(span and span.last_good_commit) or "",
            first_bad_commit=(span and span.first_bad_commit) or "",
        )
    return facts


def _members(
    conn: Connection, batch_id: int, cluster_ids: set[int]
) -> dict[int, list[Row[*tuple[Any, ...]]]]:
    query = (
        select(
            failures.c.cluster_id, failures.c.position, failures.c.rerun, tests.c.name, flaky_tests.c.flakes
        )
        .add_columns(failures.c.signature, results.c.text.contains(f"\n{VICTIM}").label("is_victim"))
        .select_from(failures)
        .outerjoin(results, RESULT_OF_FAILURE)
        .outerjoin(tests, tests.c.id == failures.c.test_id)
        .outerjoin(flaky_tests, flaky_tests.c.test_id == failures.c.test_id)
        .where(failures.c.batch_id == batch_id)
        .order_by(failures.c.position)
    )
    members = defaultdict(list)
    for row in conn.execute(query).all():
        if row.cluster_id in cluster_ids:
            members[row.cluster_id].append(row)
    return members
