"""The real API as a process that pods can reach."""

import subprocess
import sys
from contextlib import suppress

import httpx

from tests.support.cluster import node_ip
from tests.support.waiting import free_port, wait_for

PATIENCE = 400


class Api:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://{node_ip()}:{self.port}"

    def start(self, env):
        command = [sys.executable, "-m", "testyard", "api", "--host", node_ip(), "--port", str(self.port)]
        self.process = subprocess.Popen(command, env=env)
        wait_for(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz").is_success
