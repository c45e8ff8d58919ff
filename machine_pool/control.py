"""What can be done on one machine, under one reservation's fencing token."""

import io
import math
import posixpath
import re
import shlex
import tarfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Literal, NamedTuple

from machine_pool.drivers import files
from machine_pool.drivers.files import Fetched
from machine_pool.drivers.link import PATIENCE, Link, Shell, message, script
from machine_pool.errors import Failed, PoolError, Unreachable
from testyard_base.sandbox import Sandbox

TRANSFER_TIME = 1800.0
FOREVER = 2**31 - 1
KILLED = 137
ON_TIMEOUT_SECONDS = 60
BACKTRACE_SECONDS = 45

_JOB_NAME = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    time_limit: float | None = None
    on_timeout: str | None = None
    """Runs before anything is killed, with the job's processes in $TESTYARD_PIDS."""
    sandboxed: bool = False


class JobState(StrEnum):
    ABSENT = "absent"
    RUNNING = "running"
    EXITED = "exited"
    TIMED_OUT = "timed_out"
    LOST = "lost"
    """It ended without a result: the machine rebooted, or its supervisor was killed."""


@dataclass(frozen=True)
class JobStatus:
    state: JobState
    code: int | None = None
    started: float | None = None
    ended: float | None = None


class Probe(NamedTuple):
    ok: bool
    reason: str
    boot_id: str
    answered: bool = True


class Clock(NamedTuple):
    ahead: float  # seconds
    zone: str  # such as +0800


class Ran(NamedTuple):
    code: int
    output: str
    timed_out: bool


class MachineControl:
    """Every call is bounded in time, and raises `Unreachable` or `Fenced` when it cannot be done.

    `sandbox` is given for machines that share this host; elsewhere the machine itself is the boundary.
    """

    def __init__(
        self, name: str, address: str, shell: Shell, root: str, token: int, sandbox: Sandbox | None = None
    ) -> None:
        self.name = name
        self.address = address
        self.workdir = f"{root}/{token}/work"
        self.private = f"{root}/{token}/private"
        self._logs = f"{root}/{token}/logs"
        self._link = Link(name, shell, root, token)
        self._sandbox = sandbox

    def claim(self) -> None:
        """Fence off every older token, and make this reservation's folders."""
        self._link.ask("claim")

    def probe(self, health: str | None = None, timeout: float = PATIENCE) -> Probe:
        """Whether the machine answers, can write and passes `health`. Needs no claim and never raises."""
        check = message(health=self._site_script(health))
        try:
            boot_id = self._link.ask("probe", _whole(timeout), send=check, timeout=timeout + 5)
        except Unreachable as error:
            return Probe(False, str(error).removeprefix(f"{self.name}: "), "", isinstance(error, Failed))
        return Probe(True, "", boot_id.decode().strip())

    def put(self, content: Mapping[str, bytes | Path], *, private: bool = False) -> None:
        """Write bytes, files or whole folders under these relative names."""
        with TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for name, source in content.items():
                    if isinstance(source, Path):
                        archive.add(source, name)
                    else:
                        entry = tarfile.TarInfo(name)
                        entry.size, entry.mtime = len(source), int(time.time())
                        archive.addfile(entry, io.BytesIO(source))
            self._send(packed, "put", self.private if private else self.workdir)

    def put_tar(self, tar: Path) -> None:
        """Unpack a tar file, plain or gzipped, in the working folder, unless one of its name has been."""
        with tar.open("rb", buffering=0) as packed:  # a child process reads from the real offset
            self._send(packed, "deliver", tar.name, "z" * (packed.read(2) == b"\x1f\x8b"))

    def _send(self, packed: IO[bytes], verb: str, *args: str) -> None:
        with TemporaryFile() as nothing:
            self._link.stream(verb, *args, stdin=packed, stdout=nothing, timeout=TRANSFER_TIME)

    def confine(self) -> None:
        """From now until cleaning, sandbox every command and copy: a planted link then leads nowhere."""
        if self._sandbox:
            writable = {folder: folder for folder in (self.workdir, self.private)}
            # Without --die-with-parent, servers outlive their job as they do outside; cleaning ends them.
            command = self._sandbox.command(writable, {self._logs: self._logs})
            bwrap = shlex.join([*command, "--setenv", "HOME", "/tmp", "--unsetenv", "TMPDIR"])
            self._link.ask("confine", send=message(sandbox=f'exec {bwrap} "$@"\n'))

    def launch(self, job: Job) -> bool:
        """Start a job, detached. Return False, starting nothing, if one of this name was started before."""
        if job.sandboxed:
            self.confine()
        scripts = message(
            script=script(job.command, job.env, self.workdir) or "true",
            on_timeout=script(job.on_timeout, job.env, self.workdir),
        )
        limits = _whole(FOREVER if job.time_limit is None else job.time_limit), ON_TIMEOUT_SECONDS
        return bool(self._link.ask("launch", _job_name(job.name), *limits, send=scripts))

    def status(self, name: str, wait: float = 0) -> JobStatus:
        """A job's state, after up to `wait` seconds for it to end. Times are by the machine's clock."""
        answer = self._link.ask("status", _job_name(name), f"{wait:g}", timeout=wait + PATIENCE)
        first, *times = answer.decode().replace(",", ".").splitlines()
        state, _, code = first.partition(" ")
        return JobStatus(JobState(state), int(code) if code else None, *map(float, times))

    def run(self, command: str, env: Mapping[str, str] | None = None, timeout: float = PATIENCE) -> Ran:
        """Run a short command in the working folder. Its output is the last megabyte of both streams."""
        began = time.monotonic()
        request = message(script=script(command, env or {}, self.workdir))
        answer = self._link.ask("run", _whole(timeout), send=request, timeout=timeout + PATIENCE)
        output, _, code = answer.decode(errors="replace").rpartition("\n")
        return Ran(int(code), output, int(code) == KILLED and time.monotonic() - began >= timeout)

    def read_log(self, name: str, offset: int = 0, limit: int = 1 << 20) -> bytes:
        return self._link.ask("read_log", _job_name(name), offset, limit)

    def fetch(
        self, patterns: Sequence[str], into: Path, max_bytes: int, max_total: float = math.inf
    ) -> Fetched:
        """Copy what the globs match, smallest first, but for files over `max_bytes` or past `max_total`."""
        found = files.matching(self._link, self.workdir, patterns, TRANSFER_TIME)
        fitting, oversized, unreadable = [], [], []
        for file in sorted(found, key=lambda file: file.size):
            if file.problem:
                unreadable.append(file)
            elif file.size <= min(max_bytes, max_total):
                fitting.append(file)
                max_total -= file.size
            else:
                oversized.append(file)
        copied = files.copy(
            self._link, self.workdir, sorted(fitting, key=lambda f: f.path), into, TRANSFER_TIME
        )
        missed = (file for file in fitting if file.place_in(into) not in copied)
        unreadable += (replace(file, problem="cannot be read") for file in missed)
        return Fetched(copied, oversized, unreadable)

    def log_sizes(self) -> dict[str, int]:
        """The bytes that each job has written so far."""
        logs = files.matching(self._link, self._logs, ["*.log"], PATIENCE)
        jobs = {log.path.removesuffix(".log"): log.size for log in logs if not log.problem}
        return {name: size for name, size in jobs.items() if _JOB_NAME.fullmatch(name)}

    def fetch_logs(self, into: Path, max_bytes: int, only: str | None = None) -> dict[str, Path]:
        """Copy every job's log to `into/JOB.log`. One over `max_bytes` loses its middle."""
        into.mkdir(parents=True, exist_ok=True)
        logs = {}
        for name, size in self.log_sizes().items():
            if only and name != only:
                continue
            logs[name] = into / f"{name}.log"
            with logs[name].open("wb") as log:
                head = size if size <= max_bytes else max_bytes // 4
                self._copy_log(name, 0, head, log)
                if head < size:
                    log.write(f"\n[testyard: {size - max_bytes} bytes left out]\n".encode())
                    self._copy_log(name, size - (max_bytes - head), size, log)
        return logs

    def _copy_log(self, name: str, start: int, end: int, target: IO[bytes]) -> None:
        step = 8 << 20
        for offset in range(start, end, step):
            target.write(self.read_log(name, offset, min(step, end - offset)))

    def on_clean(
        self,
        teardown: str | None = None,
        env: Mapping[str, str] | None = None,
        paths: Sequence[str] = (),
        services: Sequence[str] = (),
    ) -> None:
        """Leave word on the machine of what cleaning must run, remove (globs) and stop."""
        for service in services:
            if not re.fullmatch(r"\w[\w@.:-]*", service):
                raise PoolError(f"{service!r} is not the name of a service.")
        outside = [check_removable(path) for path in paths if path.startswith("/")]
        orders = message(
            teardown=script(teardown, env or {}, self.workdir),
            paths="\n".join(outside),
            services=" ".join(services),
        )
        self._link.ask("on_clean", send=orders)

    def kill(self, name: str | None = None) -> None:
        """End every process of one job, or of the whole reservation. Files stay."""
        self._link.ask("kill", _job_name(name) if name else "")

    def clean(self, reset: str | None = None, timeout: float = 600) -> str:
        """Tear down, kill, remove and reset, verifying each. Return what the teardown had to say.

        This covers every older reservation's leavings too. Teardown and reset each get `timeout` seconds.
        """
        request = message(reset=self._site_script(reset))
        said = self._link.ask("clean", _whole(timeout), send=request, timeout=2 * timeout + PATIENCE)
        return said.decode(errors="replace").strip()

    def examine(self, outcome: Literal["", "failed", "timed_out"] = "") -> Clock:
        """Write the backtraces of the batch's cores to the log `crashes`, and read the machine's clock.

        After a timeout, the stacks of its processes also go to the log `stacks`, unless a job has done that.
        """
        said = self._link.ask("examine", BACKTRACE_SECONDS, outcome, timeout=2 * BACKTRACE_SECONDS + PATIENCE)
        now, zone = said.decode().split()
        return Clock(float(now.removesuffix(".%N")) - time.time(), zone)

    def lacks_for_backtraces(self) -> list[str]:
        """What to install or set so that cores and stacks can be had. Needs no claim."""
        return [line.partition(", ")[2] for line in self._link.ask("check_debugger").decode().splitlines()]

    def previous_kernel_log(self) -> str:
        """The end of the kernel's log from before the last boot, if the machine kept it."""
        return self._link.ask("kernel_log").decode(errors="replace")

    def _site_script(self, command: str | None) -> str:
        return script(command, {"TESTYARD_MACHINE": self.name}, self._link.root)


def check_removable(pattern: str) -> str:
    """Refuse to treat a top-level folder, or all that is in one, as a suite's data."""
    path = posixpath.normpath(pattern)
    parts = path.strip("/").split("/")
    if "\n" in path or len(parts) < 2 or re.search(r"[*?\[]", parts[0]) or parts[1][0] in "*?[":
        raise PoolError(f"Cleaning would remove {pattern}: name the suite's own data, such as /data/mydb.")
    return path


def _job_name(name: str) -> str:
    if not _JOB_NAME.fullmatch(name):
        raise PoolError(f"{name!r} cannot name a job: use letters, digits, '.', '_' and '-'.")
    return name


def _whole(seconds: float) -> int:
    return max(1, math.ceil(seconds))
