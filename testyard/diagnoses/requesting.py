"""Decides which of a batch's clusters get a run of the agent. With no model it imports almost nothing."""

from dataclasses import dataclass

from sqlalchemy import select

from testyard.agent_tasks.creation import diagnosing
from testyard.batches.batch import load_batch
from testyard.batches.states import Origin
from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.diagnoses.holds import hold_by_rules
from testyard.diagnoses.tables import diagnosis_links


@dataclass(frozen=True)
class DiagnosisLink:
    cluster_id: int
    task_id: int | None
    started: bool  # by this batch
    note: str  # why this batch started no run


def request_diagnoses(yard: Yard, batch_id: int) -> None:
    """Starts or links to a run for each cluster that needs one, without waiting for it. Safe to repeat."""
    with yard.store.read() as conn:
        batch = load_batch(conn, batch_id)
    if yard.settings.model and batch.origin is not Origin.BISECTION:  # which fails again on purpose
        from testyard.diagnoses.automatic import start_runs

        start_runs(yard, batch)
    if hold_by_rules(yard, batch_id) or _waits(yard, batch_id):
        from testyard.diagnoses.probes import save_probes

        save_probes(yard, batch_id)


def list_diagnosis_links(yard: Yard, actor: Actor, batch_id: int) -> list[DiagnosisLink]:
    """For each cluster of a batch, the run that diagnoses it, or why there is none."""
    links = select(*diagnosis_links.c["cluster_id", "task_id", "started", "note"])
    with yard.store.read() as conn:
        actor.require(Role.VIEWER, load_batch(conn, batch_id).project)
        return [
            DiagnosisLink(*row) for row in conn.execute(links.where(diagnosis_links.c.batch_id == batch_id))
        ]


def _waits(yard: Yard, batch_id: int) -> bool:
    with yard.store.read() as conn:
        return diagnosing(conn, batch_id)
