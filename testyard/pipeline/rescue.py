"""Archives the files that a quarantined machine still keeps for an ended batch, and then lets it go."""

import logging

from machine_pool import health, machines
from machine_pool.errors import Fenced
from machine_pool.machines import Machine
from testyard.core.actor import EVERY_PROJECT, Actor, Role
from testyard.core.concurrency import check_version
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines import maintenance
from testyard.machines.overview import MachineView
from testyard.machines.pools import all_pools
from testyard_base.errors import Conflict, YardError

log = logging.getLogger(__name__)


def return_machine(
    yard: Yard, actor: Actor, name: str, version: int | None = None, discard: bool = False
) -> MachineView:
    """Bring a machine back from a drain or quarantine. It is cleaned first, which removes its files.

    Files that could not be archived are tried again. If that fails, only `discard` lets them go.
    """
    actor.require(Role.MAINTAINER, EVERY_PROJECT)
    with yard.store.read() as conn:
        keeping = health.keeping_evidence(conn, machines.table.c.name == name)
    for machine in keeping:
        check_version(name, version, machine.version)
        version = None
        if (trouble := _rescue(yard, machine)) and not discard:
            raise Conflict(
                f"{name} has the only copy of the files of batch {machine.holder}, and they still cannot be "
                f"archived: {trouble}. Mend that, or delete them with `testyard pool return {name} --discard`"
            )
    return maintenance.put_back(actor, yard, name, version, discard)


def rescue_evidence(yard: Yard) -> None:
    """Tries each such machine again, as often as its pool probes machines."""
    column = machines.table.c
    for pool in all_pools(yard):
        with yard.store.read() as conn:
            due = health.keeping_evidence(conn, column.pool == pool.name, column.due <= clock(conn))
        for machine in due:
            with yard.store.write() as conn:
                same = machines.table.update().where(column.name == machine.name, column.due == machine.due)
                taken = conn.execute(same.values(due=clock(conn) + pool.health.every)).rowcount
            if taken and (trouble := _rescue(yard, machine)):
                log.warning("the files on %s still cannot be archived: %s", machine.name, trouble)


def _rescue(yard: Yard, machine: Machine) -> str | None:
    """What went wrong, if anything."""
    from testyard.pipeline.archiving import keep_late
    from testyard.pipeline.lease import leased
    from testyard.pipeline.machines import BatchMachines

    try:
        with leased(yard, machine.holder or 0) as lease:
            if lease is None:
                return "another process is working on that batch"
            keep_late(BatchMachines(lease), machine.name)
    except Fenced:
        pass  # it has been reinstalled, or has moved on after a restore, so the files are gone already
    except (YardError, OSError) as error:
        return str(error)
    with yard.store.write() as conn:
        health.evidence_saved(conn, clock(conn), machine)
    return None
