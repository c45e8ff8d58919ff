"""The installation under test: MySQL, an sshd for each machine, workers, the API, Airflow and pods."""

import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

import psutil
import pytest
import yaml

from tests.product.chaos.agents import ChildAgents, PodAgents
from tests.product.chaos.workload import RESOURCES, write_suites
from tests.support.airflow import RealAirflow
from tests.support.cluster import node_ip, pod_settings
from tests.support.model_server import ModelServer, call, said
from tests.support.mysql import MySQL
from tests.support.receivers import HttpReceiver
from tests.support.sshd import SshLab
from tests.support.waiting import free_port
from testyard.stack.services import Service, Supervisor

LEASE = 8
GRACE = 20
TESTYARD = [sys.executable, "-m", "testyard"]


def diagnose(request):
    """Slow, so that an agent can be caught alive, and inconclusive, so that a cluster gets another run."""
    time.sleep(2)
    logs = re.findall(r"lab-\d+/(?:test|build)\.log", said(request))
    evidence = [{"file": name, "first": 1, "last": 1} for name in logs[:1]]
    unsure = {"verdict": "inconclusive", "summary": "It is not clear.", "missing_evidence": ["a core file"]}
    return call("submit_diagnosis", evidence=evidence, **unsure)


class Lab:
    def __init__(self, folder, options):
        self.folder, self.options = folder, options
        self.home, self.archive, self.marks = folder / "home", folder / "archive", folder / "marks"
        self.quota = max(3, math.ceil(options.machines * 0.7))
        self.workers = [f"worker-{number}" for number in range(options.workers)]
        self.host, self.api_port = node_ip() if options.pods else "127.0.0.1", free_port()
        self.api_url = f"http://{self.host}:{self.api_port}"
        self.agents = (PodAgents if options.pods else ChildAgents)(self)
        self._restarting = threading.Lock()

    def __enter__(self):
        for name in ("home", "archive", "marks", "mysql", "ssh"):
            (self.folder / name).mkdir()
        with ExitStack() as undo:
            self._mount_archive(undo)
            self.mysql = MySQL(self.folder / "mysql").start()
            undo.callback(self.mysql.stop)
            self.store = self.mysql.new_database()
            self.ssh = SshLab(self.folder / "ssh")
            undo.callback(self._power_off)
            self.ssh.add(self.options.machines)
            self.model = undo.enter_context(ModelServer(diagnose, host=self.host))
            self.receiver = undo.enter_context(HttpReceiver())
            self._start_testyard(undo)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def process(self, name):
        return self.supervisor.services[name].process

    def revive(self):
        """Starts whatever has ended, as an init system would: however often, and sparing its children."""
        with self._restarting:
            for service in list(self.supervisor.services.values()):
                if service.process.poll() is not None:
                    if service.name.startswith("airflow"):  # whose children keep its ports and its tasks
                        with suppress(ProcessLookupError):
                            os.killpg(service.process.pid, signal.SIGKILL)
                    self.supervisor.start(service)

    def jobs(self):
        """The processes on this lab's machines, by the home folders that its sshds give out."""
        found = psutil.process_iter(["environ", "cmdline"])
        homes = f"{self.ssh.folder}/"
        return [each for each in found if (each.info["environ"] or {}).get("HOME", "").startswith(homes)]

    def _mount_archive(self, undo):
        size = f"size={16 + self.options.batches // 4}m"
        mounted = subprocess.run(
            ["mount", "-t", "tmpfs", "-o", size, "tmpfs", self.archive], capture_output=True
        )
        if mounted.returncode:
            pytest.skip(f"needs the right to mount a tmpfs: {mounted.stderr.decode()}")
        undo.callback(subprocess.run, ["umount", "--lazy", self.archive], check=True)

    def _power_off(self):
        for machine in self.ssh.machines:
            machine.stop()
        for process in [*self.jobs(), *self.agents.processes()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _start_testyard(self, undo):
        (self.home / "testyard.yaml").write_text(yaml.safe_dump(self._configuration()))
        write_suites(self.home / "suites", self.marks)
        foreign = ("TESTYARD_", "OPENAI_", "SSH_AUTH_SOCK")
        env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        env |= {"TESTYARD_HOME": str(self.home), "HOOK_SECRET": "chaos", **self.model.env}
        env |= {"TESTYARD_MODEL_TIMEOUT": "10"}
        create = [*TESTYARD, "token", "create", "chaos", "--role", "maintainer", "--project", "*"]
        self.token = subprocess.check_output(create, env=env, cwd=self.home, text=True).strip()
        if self.options.airflow:
            airflow = undo.enter_context(RealAirflow(self.home, worker=False, env=env))
            self.supervisor, env = airflow.supervisor, airflow.env
        else:
            self.supervisor = Supervisor(self.home / "stack")
            undo.callback(self.supervisor.stop)
        api = [*TESTYARD, "api", "--host", self.host, "--port", str(self.api_port)]
        self.supervisor.start(Service("api", api, env))
        for name in self.workers:
            self.supervisor.start(Service(name, [*TESTYARD, "worker"], env))

    def _configuration(self):
        """Only times and budgets differ from the defaults, so that a night's events fit in minutes."""
        pool = self.ssh.pool(quotas={"*": {"machines": self.quota}}, health={"every": "10s", "rest": "5s"})
        pool["resources"] = RESOURCES
        webhook = {"url": self.receiver.url, "secret": "env:HOOK_SECRET", "kinds": ["*"]}
        runs = {"nightly_runs": 3 + self.options.batches // 20}
        lease, eager = f"{LEASE}s", {"renew_every": "2s", "backoff": "1s", "concurrency": 1}
        cluster = pod_settings(self.api_url) if self.options.pods else None
        return {
            "store": self.store,
            "archive": {"url": str(self.archive), "min_free": "1MB"},
            "pools": {"lab": pool},
            "batches": {"lease": lease, "unreachable_grace": f"{GRACE}s", "diagnosis_window": "15s"},
            "agent": {"lease": lease, **eager, "diagnosis": runs, "cluster": cluster},
            "notifications": {"webhooks": {"chaos": webhook}, "lease": lease, "first_retry": "1s"},
        }
