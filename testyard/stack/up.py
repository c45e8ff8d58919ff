"""Runs Airflow, the worker, the API and the workbench together, on loopback."""

import fcntl
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

from testyard.access.sign_in import sign_in_link
from testyard.core.airflow_api import Airflow, AirflowUnavailable
from testyard.core.settings import Settings
from testyard.installation import open_yard
from testyard.pipeline.dispatch import DAG_ID
from testyard.stack import embedded_airflow
from testyard.stack.services import Service, ServiceFailed, Supervisor
from testyard_base.errors import Conflict

START_SECONDS = 600
PORT_RETRIES = 3


@dataclass(frozen=True)
class Stack:
    supervisor: Supervisor
    links: dict[str, str]  # what to open, with what it takes to sign in
    airflow: Airflow | None  # only when it is the stack's own

    def wait_until[Found](
        self, what: str, ready: Callable[[], Found | None], seconds: float = START_SECONDS
    ) -> Found:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.supervisor.revive()
            try:
                if found := ready():
                    return found
            except httpx.TransportError, AirflowUnavailable:
                pass
            time.sleep(0.5)
        raise ServiceFailed(f"waited {seconds} s for {what}; see {self.supervisor.folder}/logs")


@contextmanager
def only_stack(folder: Path) -> Iterator[None]:
    """Refuses a second stack on the same folder. The lock goes with its process, however that ends."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise Conflict(
                f"Testyard is already running here, as process {lock.read()}. Use the links in its terminal, "
                "stop it there with Ctrl-C, or set TESTYARD_HOME to another folder."
            ) from None
        lock.truncate(0)
        print(os.getpid(), end="", file=lock, flush=True)
        yield


@contextmanager
def running(settings: Settings, *, with_airflow: bool = True) -> Iterator[Stack]:
    """The stack, once every part of it answers."""
    folder = settings.home / "stack"
    with only_stack(folder):
        open_yard(settings).store.close()  # made once, before the services race to make it
        supervisor = Supervisor(folder)
        try:
            yield _on_free_ports(supervisor, settings, with_airflow and not settings.airflow.url)
        finally:
            supervisor.stop()


def _on_free_ports(supervisor: Supervisor, settings: Settings, own_airflow: bool) -> Stack:
    """Another program may take a port between the check and its use."""
    ports = free_ports(settings.ports.model_dump())
    for _ in range(PORT_RETRIES):
        try:
            return _start(supervisor, settings, ports, own_airflow)
        except ServiceFailed:
            supervisor.stop()
            tried, ports = ports, free_ports(ports)
            if ports == tried:
                raise
    return _start(supervisor, settings, ports, own_airflow)


def free_ports(wanted: dict[str, int]) -> dict[str, int]:
    """Each wanted port, or any free one if that is busy."""
    ports = {}
    with ExitStack() as held:
        for name, port in wanted.items():
            try:
                listener = socket.create_server(("127.0.0.1", port))
            except OSError:
                listener = socket.create_server(("127.0.0.1", 0))
            ports[name] = held.enter_context(listener).getsockname()[1]
    return ports


def _start(supervisor: Supervisor, settings: Settings, ports: dict[str, int], own_airflow: bool) -> Stack:
    urls = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
    # Where no public address is configured, links lead to the ports that were free.
    found = {f"{name}_url": urls[name] for name in ("workbench", "api")}
    found = {key: url for key, url in found.items() if key not in settings.model_fields_set}
    env = {
        **os.environ,
        **settings.environment(),
        **{f"TESTYARD_{k.upper()}": url for k, url in found.items()},
    }
    links = {"Workbench": sign_in_link(settings.model_copy(update=found)), "API": f"{urls['api']}/docs"}
    airflow = None
    if own_airflow:
        user, password = embedded_airflow.USER, embedded_airflow.password(settings.home)
        env.update(TESTYARD_AIRFLOW__URL=urls["airflow"], TESTYARD_AIRFLOW_PASSWORD=password)
        airflow = Airflow(urls["airflow"], user, password)
        links["Airflow"] = f"{urls['airflow']}  (user {user}, password {password})"
    stack, testyard = Stack(supervisor, links, airflow), [sys.executable, "-m", "testyard"]
    for name in ("api", "workbench"):
        supervisor.start(Service(name, [*testyard, name, "--port", str(ports[name])], env))
    if airflow:
        embedded_airflow.start(supervisor, settings.home, ports["airflow"], env)
        stack.wait_until("Airflow", partial(supervisor.listens, "airflow-api-server", ports["airflow"]))
        stack.wait_until("Airflow", lambda: airflow.has_dag(DAG_ID))
    supervisor.start(Service("worker", [*testyard, "worker"], env))
    for name in ("api", "workbench"):
        stack.wait_until(f"the {name} to listen", partial(supervisor.listens, name, ports[name]))
    stack.wait_until("the API", lambda: _answers(f"{urls['api']}/healthz"))
    stack.wait_until("the workbench", lambda: _answers(f"{urls['workbench']}/_stcore/health"))
    return stack


def _answers(url: str) -> bool:
    return httpx.get(url, trust_env=False).is_success
