"""The latest output of running batches. The worker copies it, so that no other process needs the machines."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import select

from failure_analysis.logs.lines import clean
from machine_pool.control import MachineControl
from machine_pool.errors import PoolError
from testyard.batches.queries import get_batch
from testyard.batches.secrets import masker_of
from testyard.batches.states import State
from testyard.batches.tables import batches, live_logs
from testyard.core.actor import Actor
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines import reserving
from testyard_base.errors import BadInput
from testyard_base.masking import Masker
from testyard_base.sql import insert_if_new

TAIL_BYTES = 32_000
MAX_MACHINES = 16
WATCHED_SECONDS = 30


@dataclass(frozen=True)
class LiveLogs:
    copied_at: float | None  # None until the worker has made the first copy
    logs: dict[str, str]  # by machine and job


def live_output(yard: Yard, actor: Actor, batch_id: int) -> LiveLogs:
    """The end of each running job's output. Asking is what makes the worker keep it fresh, so ask again."""
    if get_batch(yard, actor, batch_id).state is not State.RUNNING:
        return LiveLogs(None, {})
    this = live_logs.c.batch_id == batch_id
    with yard.store.write() as conn:
        conn.execute(insert_if_new(live_logs), {"batch_id": batch_id, "asked_at": 0, "logs": {}})
        conn.execute(live_logs.update().where(this).values(asked_at=clock(conn)))
        return LiveLogs(*conn.execute(select(live_logs.c.copied_at, live_logs.c.logs).where(this)).one())


def copy_watched(yard: Yard) -> None:
    with yard.store.read() as conn:
        forgotten = live_logs.c.asked_at < clock(conn) - WATCHED_SECONDS
        columns = (
            batches.c.id,
            batches.c.spec,
            batches.c.gets_secrets,
            batches.c.state,
            forgotten.label("forgotten"),
        )
        rows = conn.execute(select(*columns).join(live_logs, live_logs.c.batch_id == batches.c.id)).all()
    for row in rows:
        this = live_logs.c.batch_id == row.id
        if row.forgotten or row.state != State.RUNNING:
            with yard.store.write() as conn:
                conn.execute(live_logs.delete().where(this))
            continue
        with suppress(PoolError, BadInput):  # output that cannot be masked here is not shown
            masker = masker_of(yard.settings, row._mapping)
            controls = [
                control for role in reversed(reserving.controls(yard, row.id).values()) for control in role
            ]
            logs = {
                name: text
                for control in controls[:MAX_MACHINES]
                for name, text in _tails(control, masker).items()
            }
            with yard.store.write() as conn:
                conn.execute(live_logs.update().where(this).values(logs=logs, copied_at=clock(conn)))


def _tails(control: MachineControl, masker: Masker) -> dict[str, str]:
    tails = {}
    for job, size in control.log_sizes().items():
        # The first half is read only so that no secret is cut in two, and then dropped.
        data = masker.mask_bytes(control.read_log(job, max(0, size - 2 * TAIL_BYTES), 2 * TAIL_BYTES))
        whole = data[len(data) // 2 :].partition(b"\n")[2] if size > 2 * TAIL_BYTES else data
        tails[f"{control.name}/{job}.log"] = "\n".join(map(clean, whole.split(b"\n")[:-1]))
    return tails
