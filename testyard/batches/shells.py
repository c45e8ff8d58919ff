"""The way into a machine that one holds. The caller runs the program: the API needs no SSH key."""

from dataclasses import dataclass

from sqlalchemy import Connection

from machine_pool import addresses, holds, machines, reservations, resources
from machine_pool.errors import Refused
from machine_pool.holds import Hold
from machine_pool.pools import LOCAL
from machine_pool.states import HoldState, MachineState
from testyard.batches.batch import load_batch, load_setup
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines.pools import pool_named
from testyard.machines.preserving import check_holder
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput


@dataclass(frozen=True)
class Shell:
    machine: str
    batch_id: int
    program: list[str]
    is_local: bool  # the machine is a folder on Testyard's own host


def open_shell(
    yard: Yard, actor: Actor, machine: str | None = None, command: str = "", terminal: bool = False
) -> Shell:
    """The program that runs `command`, or a shell, on a held machine.

    `machine` is a name, or a held batch's id for the machine that runs its tests. It can be left out by
    someone who has one hold. The audit trail records the visit, and not the command, which may be secret.
    """
    actor.require_any(Role.DEVELOPER)
    if "\0" in command:
        raise BadInput("command: remove the NUL")
    with yard.store.write() as conn:
        hold = _hold_of(conn, actor, machine)
        check_holder(actor, hold)
        if (hold.expires_at or 0) <= clock(conn):
            raise Refused(f"The hold of batch {hold.id} has expired.")
        held, batch = reservations.get(conn, hold.id), load_batch(conn, hold.id)
        suite = Suite.model_validate(load_setup(conn, hold.id).spec)
        places = {each.name: (role, each) for role, group in held.roles.items() for each in group}
        role, chosen = places.get(machine or "", (suite.driver, held.roles[suite.driver][0]))
        env = resources.variables(resources.units_of(conn, hold.id))
        audit.record(conn, actor, "hold.entered", f"batch:{hold.id}", hold.project, machine=chosen.name)
    env |= suite.cast(batch.cell)[role].env | {
        "TESTYARD_BATCH": str(hold.id),
        "TESTYARD_MACHINE": chosen.name,
    }
    where = pool_named(yard, held.pool), chosen.name, chosen.address, held.token or 0
    return Shell(
        chosen.name, hold.id, addresses.entry(*where, env, command, terminal), chosen.address == LOCAL
    )


def _hold_of(conn: Connection, actor: Actor, name: str | None) -> Hold:
    active = holds.find(conn, holds.table.c.state == HoldState.ACTIVE)
    if name is None:
        if len(mine := [hold for hold in active if hold.owner == actor.name]) != 1:
            raise BadInput(f"machine: name one, since you have {len(mine)} holds; see `testyard pool holds`")
        return mine[0]
    if name.isdecimal() and not machines.find(conn, machines.table.c.name == name):
        actor.require(Role.DEVELOPER, load_batch(conn, int(name[:18])).project)
        if not (found := [hold for hold in active if str(hold.id) == name]):
            raise Refused(f"Batch {name} holds no machines; `testyard pool holds` shows those that do.")
        return found[0]
    machine = machines.get(conn, name)
    if machine.state is not MachineState.PRESERVED or machine.holder is None:
        raise Refused(f"{name} is {machine.state}; `testyard pool borrow --machine {name}` asks for it.")
    return holds.get(conn, machine.holder)
