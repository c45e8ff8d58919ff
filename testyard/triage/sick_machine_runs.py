"""A machine may be found sick only after its batches were triaged. Then their flakes are taken back."""

from collections import defaultdict

from sqlalchemy import Connection, select, true

from failure_analysis.diagnosis import Verdict
from machine_pool.tables import runs
from testyard.core import audit
from testyard.core.actor import SYSTEM
from testyard.core.store.bulk import where_in
from testyard.core.yard import Yard
from testyard.triage import flakes
from testyard.triage.batch_run import load_batch_run
from testyard.triage.clusters import Source, change, take_turn
from testyard.triage.due_diagnoses import diagnose_due, note_due
from testyard.triage.tables import clusters, diagnoses, failures, intakes


def discount_sick_runs(yard: Yard) -> None:
    query = select(intakes.c.batch_id, runs.c.machine).join(runs, runs.c.reservation == intakes.c.batch_id)
    with yard.store.read() as conn:
        found = conn.execute(query.where(runs.c.sick == true(), ~intakes.c.sick)).all()
    for batch_id, machine in found:
        _discount(yard, batch_id, machine)
    diagnose_due(yard)


def _discount(yard: Yard, batch_id: int, machine: str) -> None:
    with yard.store.write() as conn:
        run = load_batch_run(conn, batch_id)
        take_turn(conn, run.project)
        if not conn.execute(
            intakes.update().filter_by(batch_id=batch_id, sick=False).values(sick=True)
        ).rowcount:
            return
        doubted = flakes.discount(conn, run)
        detail = {"machine": machine, "flakes_taken_back": len(doubted)}
        audit.record(conn, SYSTEM, "batch.machine_found_sick", f"batch:{batch_id}", run.project, **detail)
        for other, cluster_ids in _withdraw_verdicts(conn, doubted).items():
            problem = f"{machine} was found sick afterwards" if other == batch_id else ""
            note_due(conn, run.project, [(id, other) for id in cluster_ids], problem)


def _withdraw_verdicts(conn: Connection, test_ids: set[int]) -> dict[int, set[int]]:
    """The rules' `flaky` on these tests; a person's or an agent's stays. Returns the clusters by batch."""
    query = (
        select(diagnoses.c.batch_id, clusters.c.id)
        .join_from(failures, clusters, clusters.c.id == failures.c.cluster_id)
        .join(diagnoses, diagnoses.c.id == clusters.c.diagnosis_id)
        .where(diagnoses.c.batch_id == failures.c.batch_id)
        .where(clusters.c.source == Source.RULES, clusters.c.verdict == Verdict.FLAKY)
    )
    withdrawn = defaultdict(set)
    for batch_id, cluster_id in set(where_in(conn, query, failures.c.test_id, test_ids)):
        change(conn, cluster_id, diagnosis_id=None, verdict=None, source=None)
        withdrawn[batch_id].add(cluster_id)
    return withdrawn
