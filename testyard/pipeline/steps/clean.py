"""Waits until the machines that the batch has released are clean."""

from testyard.batches.states import Step
from testyard.machines import cleaning
from testyard.pipeline.lease import Lease


def clean(lease: Lease) -> bool:
    if not cleaning.clean(lease.yard, lease.batch.id):
        return False
    lease.go(Step.FINISHED)
    return True
