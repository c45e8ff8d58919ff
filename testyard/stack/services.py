"""Starts, restarts and stops the stack's processes, with everything that they start in turn."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from testyard_base.errors import YardError

GRACE_SECONDS = 8
# A service that ends this often within a minute is broken, and restarting it would only hide that.
MAX_RESTARTS = 3


class ServiceFailed(YardError):
    pass


@dataclass
class Service:
    name: str
    command: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    starts: list[float] = field(default_factory=list)
    process: psutil.Popen | None = None


class Supervisor:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.services: dict[str, Service] = {}
        self._record = folder / "processes.json"
        (folder / "logs").mkdir(parents=True, exist_ok=True)
        self._stop_leftovers()

    def start(self, service: Service) -> None:
        with self.log(service.name).open("ab") as log:
            # In a session of its own, a service does not hear Ctrl-C, and its children can be found again.
            service.process = psutil.Popen(
                service.command,
                env=service.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        service.starts.append(time.monotonic())
        self.services[service.name] = service
        running = {each.name: each.process for each in self.services.values() if each.process}
        self._record.write_text(json.dumps({name: [p.pid, p.create_time()] for name, p in running.items()}))

    def complete(self, service: Service) -> None:
        """Runs a command to its end."""
        self.start(service)
        assert service.process
        code = service.process.wait()
        del self.services[service.name]
        if code:
            raise self._failure(service.name)

    def revive(self) -> list[str]:
        """Restarts the services that have ended, and returns their names."""
        ended = [each for each in self.services.values() if each.process and each.process.poll() is not None]
        for service in ended:
            assert service.process
            if sum(start > time.monotonic() - 60 for start in service.starts) > MAX_RESTARTS:
                raise self._failure(service.name)
            with suppress(ProcessLookupError):
                os.killpg(service.process.pid, signal.SIGKILL)
            self.start(service)
        return [service.name for service in ended]

    def listens(self, name: str, port: int) -> bool:
        """Whether this service, and not some other program, has the port."""
        leader = self.services[name].process
        assert leader
        with suppress(psutil.Error):
            family = (leader, *leader.children(recursive=True))
            sockets = (each for process in family for each in process.net_connections("tcp"))
            return any(each.status == psutil.CONN_LISTEN and each.laddr[1:] == (port,) for each in sockets)
        return False

    def stop(self) -> None:
        _end([service.process for service in self.services.values() if service.process])
        self.services.clear()
        self._record.unlink(missing_ok=True)

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def _failure(self, name: str) -> ServiceFailed:
        tail = self.log(name).read_text(errors="replace").splitlines()[-15:]
        return ServiceFailed("\n".join([f"{name} would not run. {self.log(name)} ends:", *tail]))

    def _stop_leftovers(self) -> None:
        """Ends what a supervisor that was killed left running. The start time tells a reused pid apart."""
        if not self._record.exists():
            return
        leftovers = []
        for pid, created in json.loads(self._record.read_text() or "{}").values():
            with suppress(psutil.Error):
                if abs((process := psutil.Process(pid)).create_time() - created) < 2:
                    leftovers.append(process)
        _end(leftovers)


def _end(leaders: Sequence[psutil.Process]) -> None:
    family = list(leaders)
    for leader in leaders:
        with suppress(psutil.Error):
            family += leader.children(recursive=True)
            leader.terminate()
    psutil.wait_procs(leaders, timeout=GRACE_SECONDS)
    for leader in leaders:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
