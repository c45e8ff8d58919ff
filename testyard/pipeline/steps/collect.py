"""Keeps what a batch's machines hold once its tests have ended or been cancelled."""

from contextlib import suppress

from machine_pool.control import ON_TIMEOUT_SECONDS, Job
from machine_pool.errors import Fenced, PoolError, Unreachable
from testyard.batches.progress import Ending
from testyard.batches.states import Outcome, State, Step
from testyard.pipeline.archiving import keep_files
from testyard.pipeline.ending import blame_machines
from testyard.pipeline.examining import examine
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import AssignedMachine, BatchMachines
from testyard.pipeline.results import keep_results
from testyard_base.errors import BadInput


def collect(lease: Lease) -> bool:
    machines = BatchMachines(lease)
    if not lease.progress.examined:
        ending = lease.ending if lease.ending.is_clean else blame_machines(machines, lease.ending)
        if ending is None:
            return False
        examine(machines, ending)
        with suppress(Unreachable):  # copying the files finds that out too, and knows what to do
            _capture_stacks(machines, ending)
            _keep_partial_reports(machines, ending)
        lease.progress.examined, lease.progress.ending = True, ending
        lease.save()
    if not lease.ending.final or lease.progress.delivered:
        keep_files(machines, lease.ending)
        _keep_partial_reports(machines, lease.ending)  # if a machine was away a moment ago
    lease.go(Step.TRIAGE, State.TRIAGING)
    return True


def _keep_partial_reports(machines: BatchMachines, ending: Ending) -> None:
    if ending.outcome and machines.lease.progress.launched and not machines.lease.batch.is_build:
        with suppress(Fenced):  # they went with the reservation
            keep_results(machines, "test")


def stop(lease: Lease) -> None:
    """Kills a cancelled batch's tests and keeps what they have written, as far as its machines answer."""
    machines = BatchMachines(lease)

    def kill(machine: AssignedMachine) -> None:
        with suppress(PoolError):
            machine.control.kill()

    machines.each(kill)
    try:
        keep_files(machines, Ending(machine=machines.primary.name, job=machines.main_job))
    except Fenced:
        pass  # the machine has moved on, and has no files to protect
    except PoolError, OSError, BadInput:
        if lease.progress.delivered:
            leave_files(machines)


def leave_files(machines: BatchMachines) -> None:
    """Machines whose files are the only copy go to quarantine as they are, for `rescue` to try again."""
    progress = machines.lease.progress
    progress.unarchived = tuple(name for name in machines.boots if name not in progress.collected)


def _capture_stacks(machines: BatchMachines, ending: Ending) -> None:
    """The job that timed out has run its own `on_timeout`. The servers are still up, and now run theirs."""

    def capture(machine: AssignedMachine) -> None:
        job = Job("on_timeout", machine.role.on_timeout or "", machines.env(machine), ON_TIMEOUT_SECONDS)
        machine.control.launch(job)
        machine.control.status(job.name, wait=ON_TIMEOUT_SECONDS)

    if ending.outcome is Outcome.TIMED_OUT:
        machines.each(capture, [machine for machine in machines.servers if machine.role.on_timeout])
