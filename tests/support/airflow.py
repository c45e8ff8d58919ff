"""Real Airflow, with a worker beside it, as `testyard up` starts them."""

import os
import signal
import sys
from contextlib import suppress

import httpx
import psutil

from tests.support.waiting import free_port
from testyard.core.airflow_api import Airflow
from testyard.stack import embedded_airflow
from testyard.stack.services import Service, Supervisor
from testyard.stack.up import Stack


class RealAirflow:
    """Runs on the configuration in `home`/testyard.yaml. `env` is added to every process's environment."""

    def __init__(self, home, worker=True, env=None):
        self.home, self.port = home, free_port()
        self.url, password = f"http://127.0.0.1:{self.port}", embedded_airflow.password(home)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("TESTYARD_")}
        self.env |= {"TESTYARD_HOME": str(home), "TESTYARD_AIRFLOW__URL": self.url}
        self.env |= {"TESTYARD_AIRFLOW_PASSWORD": password, **(env or {})}
        self.client = Airflow(self.url, embedded_airflow.USER, password)
        self._login = {"username": embedded_airflow.USER, "password": password}
        self._worker = worker
        self.supervisor = Supervisor(home / "stack")

    def __enter__(self):
        try:
            embedded_airflow.start(self.supervisor, self.home, self.port, self.env)
            self.await_dag("regression")
            if self._worker:
                self.supervisor.start(
                    Service("worker", [sys.executable, "-m", "testyard", "worker"], self.env)
                )
        except BaseException:
            self.supervisor.stop()
            raise
        return self

    def __exit__(self, *error):
        self.supervisor.stop()

    def await_dag(self, dag_id):
        Stack(self.supervisor, {}, self.client).wait_until(dag_id, lambda: self.client.has_dag(dag_id))

    def kill_everything(self):
        for service in self.supervisor.services.values():
            family = [service.process, *service.process.children(recursive=True)]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            service.process.wait()

    def restart(self):
        self.supervisor.revive()
        self.await_dag("regression")

    def api(self, method, path, body=None):
        token = httpx.post(f"{self.url}/auth/token", json=self._login, timeout=60).json()["access_token"]
        headers = {"Authorization": f"Bearer {token}"}
        reply = httpx.request(method, f"{self.url}/api/v2/{path}", json=body, headers=headers, timeout=60)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def tasks(self, dag_id, run_id):
        """Each task's state."""
        found = self.api("GET", f"dags/{dag_id}/dagRuns/{run_id}/taskInstances")["task_instances"]
        return {task["task_id"]: task["state"] for task in found}

    def ended(self, dag_id, run_id):
        """The run's final state, or None."""
        state = self.client.run_state(dag_id, run_id)
        return state if state in ("success", "failed") else None
