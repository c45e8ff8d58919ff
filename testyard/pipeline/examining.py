"""Asks a batch's machines for backtraces, stacks, versions and the time, as the tests left them."""

from contextlib import suppress
from typing import Literal

from machine_pool.errors import PoolError
from testyard.batches.progress import Ending
from testyard.batches.states import Origin, Outcome
from testyard.pipeline.fingerprinting import take_fingerprint
from testyard.pipeline.machines import AssignedMachine, BatchMachines


def examine(machines: BatchMachines, ending: Ending) -> None:
    """What they find is left on each machine as logs, which are archived with the others."""
    progress, clocks = machines.lease.progress, {}
    outcome: Literal["", "failed", "timed_out"] = "" if ending.is_clean else "failed"

    def ask(machine: AssignedMachine) -> None:
        with suppress(PoolError):  # copying the files finds that out too, and knows what to do
            clock = machine.control.examine("timed_out" if ending.outcome is Outcome.TIMED_OUT else outcome)
            clocks[machine.name] = (round(clock.ahead, 3), clock.zone)

    if progress.delivered and ending.outcome is not Outcome.INFRASTRUCTURE_ERROR:
        machines.each(ask)
        progress.clocks = clocks
        if len(clocks) == len(machines.all) and machines.lease.batch.origin is not Origin.BISECTION:
            take_fingerprint(machines)
