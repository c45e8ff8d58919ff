"""The archived logs of a batch, and of the last one like it that passed."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, select

from testyard.batches.batch import batch_view
from testyard.batches.files import files_of
from testyard.core.yard import Yard
from testyard.triage.batch_run import BatchRun
from testyard.triage.tables import intakes
from testyard_base.errors import NotFound


@dataclass(frozen=True)
class Log:
    name: str  # as citations spell it
    key: str  # in the archive
    size: int
    machine: str
    is_main: bool
    last_passing_key: str | None


def batch_logs(conn: Connection, run: BatchRun) -> list[Log]:
    """The deciding job's log comes first."""
    rows = files_of(conn, run.batch_id, kind="log")
    passing = files_of(conn, _last_passing(conn, run), kind="log") if rows else ()
    # The machine's name leads a log's name, and differs from night to night.
    before = {(row.role, row.name.partition("/")[2]): row.key for row in passing if row.key}
    return [
        Log(
            row.name,
            row.key,
            row.size,
            row.machine,
            row.is_main,
            before.get((row.role, row.name.partition("/")[2])),
        )
        for row in rows
        if row.key
    ]


def local_paths(yard: Yard, keys: dict[str, str | None]) -> dict[str, Path]:
    """The files that the archive still has."""
    paths = {}
    for name, key in keys.items():
        try:
            if key:
                paths[name] = yard.archive.local(key)
        except NotFound:
            continue
    return paths


def _last_passing(conn: Connection, run: BatchRun) -> int:
    batches = batch_view()
    query = (
        select(intakes.c.batch_id)
        .join(batches, batches.c.id == intakes.c.batch_id)
        .where(run.peers(), intakes.c.mainline, intakes.c.whole, intakes.c.failed + intakes.c.errored == 0)
        .where(intakes.c.batch_id < run.batch_id, ~batches.c.expired)
        .order_by(intakes.c.batch_id.desc())
        .limit(1)
    )
    on_branch = conn.execute(query.where(intakes.c.branch == run.branch)).scalar()
    return on_branch or conn.execute(query).scalar() or 0
