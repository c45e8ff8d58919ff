"""The logs of a batch's machines, merged in order of time by each machine's own clock."""

from dataclasses import dataclass

from sqlalchemy import select

from failure_analysis.logs.reading import tail
from failure_analysis.logs.timeline import Clock, Event, merge
from testyard.batches.files import MAX_LINES, files_of
from testyard.batches.progress import BatchProgress
from testyard.batches.queries import get_batch
from testyard.batches.tables import batches
from testyard.core.actor import Actor
from testyard.core.yard import Yard
from testyard_base.errors import BadInput


@dataclass(frozen=True)
class BatchTimeline:
    events: list[Event]
    clocks: dict[str, Clock]  # by machine, as they were when the logs were collected


def batch_timeline(yard: Yard, actor: Actor, batch_id: int, lines: int = 200) -> BatchTimeline:
    """The last lines of each log that has time stamps, in order of time."""
    batch = get_batch(yard, actor, batch_id)
    if not 1 <= lines <= MAX_LINES:
        raise BadInput(f"lines: should be from 1 to {MAX_LINES}, not {lines}")
    with yard.store.read() as conn:
        logs = files_of(conn, batch_id, kind="log")
        progress = conn.execute(select(batches.c.progress).where(batches.c.id == batch_id)).scalar_one()
    clocks = {name: Clock(*each) for name, each in BatchProgress(**progress or {}).clocks.items()}
    events = merge(
        {log.name: tail(yard.archive.local(log.key), lines) for log in logs if log.key},
        batch.finished_at or yard.store.now(),
        {log.name: clocks[log.machine] for log in logs if log.machine in clocks},
    )
    return BatchTimeline([event for event in events if event.time is not None], clocks)
