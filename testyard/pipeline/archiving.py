"""Copies logs, reports and artifacts from a batch's machines to the archive, with secrets masked."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import select

from failure_analysis.reports.reading import Reports, read_reports
from machine_pool.drivers.files import Fetched
from machine_pool.errors import Fenced
from testyard.batches.progress import Ending
from testyard.batches.states import LIVE, Outcome
from testyard.batches.tables import artifacts, batches
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import AssignedMachine, BatchMachines
from testyard_base.damaged_gzip import salvage
from testyard_base.errors import BadInput
from testyard_base.file_contents import Contents, contents_of

MAX_LOG_BYTES = 8_000_000_000
MAX_REPORT_BYTES = 2_000_000_000
# One machine's artifacts together may be this many times the size limit of one.
ARTIFACTS_PER_MACHINE = 10
SCRATCH = "collecting"


class Shelf:
    """One machine's files on their way to the archive."""

    def __init__(self, lease: Lease, machine: AssignedMachine, scratch: Path) -> None:
        self.lease, self.machine, self.scratch = lease, machine, scratch
        self.rows: dict[str, dict[str, Any]] = {}
        self.damaged: set[Path] = set()

    def keep(self, kind: str, name: str, source: Path, *, is_main: bool = False) -> None:
        if name in self.rows:
            return
        try:
            contents, copy = self._masked(kind, name, source)
        except BadInput:
            self.damaged.add(source)
            contents, copy = self._masked(kind, name, salvage(source, self.scratch / "salvaged.gz"))
        if kind == "log" and contents is not Contents.TEXT:
            kind = "artifact"  # or its lines would be quoted to everyone
        self._note(kind, name, None, 0, is_main)
        key = f"batches/{self.lease.batch.id}/{self.rows[name]['name']}"
        size = self.lease.yard.archive.put(key, copy)
        self.rows[name].update(key=key, size=size, masked=contents is Contents.TEXT)

    def _masked(self, kind: str, name: str, source: Path) -> tuple[Contents, Path]:
        """What a file counts as, and the copy to archive. A log is text, whatever noise it has."""
        contents = Contents.PACKED if kind == "outputs" else contents_of(source)
        is_a_job_s = kind == "log" and not name.startswith("files/")
        if is_a_job_s or (kind in ("log", "report") and contents is not Contents.PACKED):
            contents = Contents.TEXT
        if contents in (Contents.BINARY, Contents.PACKED):
            return contents, source
        copy = self.scratch / f"masked{source.suffix}"
        self.lease.masker.copy(source, copy, keep_size=contents is Contents.PADDED)
        return contents, copy

    def keep_fetched(self, kind: str, fetched: Fetched) -> None:
        for path, file in fetched.copied.items():
            self.keep(kind, f"files/{file.name}", path)
        for file in (*fetched.oversized, *fetched.unreadable):
            self._note(kind, f"files/{file.name}", None, file.size, False)

    def _note(self, kind: str, name: str, key: str | None, size: int, is_main: bool) -> None:
        where = {
            "batch_id": self.lease.batch.id,
            "machine": self.machine.name,
            "role": self.machine.role_name,
        }
        row = {
            "kind": kind,
            "name": f"{self.machine.name}/{self._without_secrets(name)}",
            "key": key,
            "size": size,
            "is_main": is_main,
            "masked": True,
        }
        self.rows.setdefault(name, where | row)

    def _without_secrets(self, name: str) -> str:
        """Names that differed only in their secrets are told apart by a number."""
        top, slash, rest = name.partition("/")
        masked = self.lease.masker.mask(rest)
        return top + slash + (rest if masked == rest else masked.replace("***", f"***{len(self.rows)}", 1))


@contextmanager
def shelf_for(lease: Lease, machine: AssignedMachine) -> Iterator[Shelf]:
    # Under the home, because a core file can be larger than a /tmp that lives in memory.
    (folder := lease.yard.settings.home / SCRATCH).mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=f"{lease.batch.id}-") as scratch:
        yield Shelf(lease, machine, Path(scratch))


def remove_scratch(yard: Yard) -> None:
    """Removes the copies that killed processes were making for batches that have since ended."""
    if folders := list(yard.settings.home.glob(f"{SCRATCH}/*-*")):
        with yard.store.read() as conn:
            leased = batches.c.lease_token.is_not(None) & (batches.c.lease_until > clock(conn))
            in_use = batches.c.state.in_(LIVE) | leased
            live = set(map(str, conn.scalars(select(batches.c.id).where(in_use))))
        for folder in folders:
            if folder.name.partition("-")[0] not in live:
                shutil.rmtree(folder, ignore_errors=True)


def keep_reports(machines: BatchMachines, job: str) -> None:
    """Archives the reports that a test job wrote, and notes those that are missing or stale."""
    lease = machines.lease
    if job in lease.progress.reports:
        return
    rows: list[dict[str, Any]] = []
    problems, unmatched = [], dict.fromkeys(lease.suite.reports)
    for machine in [machines.primary, *(machines.servers if job == "test" else ())]:
        is_primary = machine is machines.primary
        started = machine.control.status(job if is_primary else "server").started or math.inf
        with shelf_for(lease, machine) as shelf:
            for pattern in lease.suite.reports:
                if pattern.startswith("/") and not is_primary:
                    continue  # machines may share that path, and its results would count twice
                fetched = machine.control.fetch([pattern], shelf.scratch / "reports", MAX_REPORT_BYTES)
                lease.confirm()  # a successor's rerun may have rewritten these
                for path, file in fetched.copied.items():
                    if file.mtime < started:
                        problems.append(f"{file.label} is stale: it is older than this run")
                    else:
                        shelf.keep("report", f"{job}/{file.name}", path)
                    if path in shelf.damaged:
                        problems.append(f"{file.label} is damaged gzip data")
                problems += [f"{file.label} is over {MAX_REPORT_BYTES:,} bytes" for file in fetched.oversized]
                problems += [f"{file.label} {file.problem}" for file in fetched.unreadable]
                if fetched.copied or fetched.oversized or fetched.unreadable:
                    unmatched.pop(pattern, None)
            rows += shelf.rows.values()
    problems = [*(f"no report matches {pattern}" for pattern in unmatched), *problems][:20]
    lease.progress.reports = {**lease.progress.reports, job: list(map(lease.masker.mask, problems))}
    record_files(lease, rows)


def reports_of(lease: Lease, job: str) -> Reports:
    kept = select(artifacts.c.name, artifacts.c.machine, artifacts.c.key).where(
        artifacts.c.batch_id == lease.batch.id, artifacts.c.kind == "report"
    )
    with lease.yard.store.read() as conn:
        rows = conn.execute(kept.order_by(artifacts.c.id)).all()
    return read_reports(
        [lease.yard.archive.local(r.key) for r in rows if r.name.startswith(f"{r.machine}/{job}/")]
    )


def keep_files(machines: BatchMachines, ending: Ending) -> None:
    """Archives the logs and artifacts of each machine that is not done yet. One failing spoils no other."""
    lease = machines.lease
    done = lease.progress.collected
    rows: dict[str, list[dict[str, Any]]] = {}

    def collect(machine: AssignedMachine) -> None:
        with shelf_for(lease, machine) as shelf:
            try:
                _collect(shelf, ending)
            except Fenced:  # the machine has moved on, as after a restore, so it has no files to protect
                if ending.outcome is not Outcome.INFRASTRUCTURE_ERROR:
                    raise
        rows[machine.name] = list(shelf.rows.values())

    try:
        machines.each(collect, [machine for machine in machines.all if machine.name not in done])
    finally:
        lease.progress.collected += tuple(rows)
        record_files(lease, [row for each in rows.values() for row in each])


def keep_late(machines: BatchMachines, name: str) -> None:
    """Archives one machine's files after its batch has ended without them. They change no result."""
    lease = machines.lease
    if name in lease.progress.collected:
        return
    (machine,) = (machine for machine in machines.all if machine.name == name)
    with shelf_for(lease, machine) as shelf:
        _collect(shelf, lease.progress.ending or Ending())
        if "test" not in lease.progress.reports:
            reports = machine.control.fetch(lease.suite.reports, shelf.scratch / "reports", MAX_REPORT_BYTES)
            shelf.keep_fetched("report", reports)
    lease.progress.collected += (name,)
    record_files(lease, list(shelf.rows.values()), expired=False)


def _collect(shelf: Shelf, ending: Ending) -> None:
    control, role, limit = shelf.machine.control, shelf.machine.role, shelf.lease.suite.max_artifact_size
    logs = control.fetch_logs(shelf.scratch / "logs", MAX_LOG_BYTES)
    shelf.lease.confirm()  # a successor may have archived more of them
    for job, path in logs.items():
        shelf.keep("log", path.name, path, is_main=(control.name, job) == (ending.machine, ending.job))
    if control.name in ending.rebooted and (kernel := control.previous_kernel_log()):
        (shelf.scratch / "kernel").write_text(kernel, encoding="utf-8")
        shelf.keep("log", "previous-boot.log", shelf.scratch / "kernel")
    if shelf.lease.batch.is_build and ending.outcome is Outcome.PASSED:
        (packed,) = control.fetch([f"{control.private}/outputs.tar"], shelf.scratch / "packed", 2**62).copied
        shelf.keep("outputs", "outputs.tar", packed)
    shelf.keep_fetched("log", control.fetch(role.logs, shelf.scratch / "files", MAX_LOG_BYTES))
    fetched = control.fetch(role.artifacts, shelf.scratch / "files", limit, limit * ARTIFACTS_PER_MACHINE)
    shelf.keep_fetched("artifact", fetched)


def record_files(lease: Lease, rows: list[dict[str, Any]], **changes: Any) -> None:
    with lease.yard.store.write() as conn:
        lease.change(conn, **changes)
        if rows:
            conn.execute(artifacts.insert(), rows)
