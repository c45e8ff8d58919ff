"""Whether the machines that broke a batch are back in service."""

from collections.abc import Collection

from sqlalchemy import Connection, exists, select

from machine_pool.states import MachineState
from machine_pool.tables import events, machines


def still_out(conn: Connection, batch_ids: Collection[int]) -> bool:
    """Whether one of these batches' machines is in quarantine, or has yet to be cleaned and probed."""
    served = exists().where(
        events.c.pool == machines.c.pool, events.c.machine == machines.c.name, events.c.holder.in_(batch_ids)
    )
    out = machines.c.holder.in_(batch_ids) | ((machines.c.state == MachineState.QUARANTINED) & served)
    return conn.execute(select(machines.c.name).where(out).limit(1)).first() is not None
