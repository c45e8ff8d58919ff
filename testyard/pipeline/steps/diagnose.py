"""Keeps the machines as they failed while the agent looks, but no longer than the window."""

from testyard.batches.states import Step
from testyard.core.store import clock
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import BatchMachines


def diagnose(lease: Lease) -> bool:
    from testyard.agent_tasks.creation import diagnosing
    from testyard.diagnoses.requesting import request_diagnoses

    yard, batch_id = lease.yard, lease.batch.id
    if lease.progress.diagnose_until is None:
        request_diagnoses(yard, batch_id)
        window_ends = yard.store.now() + yard.settings.batches.diagnosis_window
        lease.progress.diagnose_until = min(window_ends, BatchMachines(lease).work_until)
        lease.save()
    with yard.store.read() as conn:
        if diagnosing(conn, batch_id) and clock(conn) < lease.progress.diagnose_until:
            return False
    lease.go(Step.SETTLE)
    return True
