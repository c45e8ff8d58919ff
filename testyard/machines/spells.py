"""A machine's spells out of service in the audit trail: one entry when each begins, and one when it ends."""

from sqlalchemy import Connection, select

from machine_pool import machines
from machine_pool.machines import Machine
from machine_pool.states import MachineState
from machine_pool.tables import events
from testyard.core import audit
from testyard.core.actor import SYSTEM

QUARANTINED, RETURNED = "machine.quarantined", "machine.returned"


def note_quarantine(conn: Connection, machine: Machine) -> None:
    """Probes and cleanings that keep failing add nothing to the first."""
    latest = _unended(conn, machine.name)
    if not (latest and latest.action == QUARANTINED):
        audit.record(conn, SYSTEM, QUARANTINED, f"machine:{machine.name}", None, reason=machine.reason)


def returned_by(conn: Connection, name: str) -> str | None:
    """Who returned the machine, if it has not been free since."""
    latest = _unended(conn, name)
    return latest.actor if latest and latest.action == RETURNED else None


def note_if_back(conn: Connection, name: str) -> None:
    """After a cleaning, which may also have left the machine offline or to another cleaner."""
    free = (machines.table.c.name == name, machines.table.c.state == MachineState.FREE)
    if _unended(conn, name) and machines.find(conn, *free):
        audit.record(conn, SYSTEM, "machine.back_in_service", f"machine:{name}", None)


def _unended(conn: Connection, name: str) -> audit.Entry | None:
    for latest in audit.history(conn, f"machine:{name}", limit=1):
        if latest.action in (QUARANTINED, RETURNED):
            used = select(events.c.id).filter_by(machine=name, state=MachineState.RESERVED)
            return None if conn.scalar(used.where(events.c.at > latest.at).limit(1)) else latest
    return None
