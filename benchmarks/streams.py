"""What idle progress streams cost other callers: python -m benchmarks.streams"""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import psutil

from testyard.access.sign_in import sign_in_token
from testyard.core.settings import Settings
from testyard.stack.up import free_ports

STREAMS = 500
CALLS = 100


def cost(client: httpx.Client, server: psutil.Process) -> tuple[float, float]:
    """The median seconds of a call, and the share of a core that the server uses between calls."""
    times = [client.get("/batches").raise_for_status().elapsed.total_seconds() for _ in range(CALLS)]
    return median(times), server.cpu_percent(5) / 100


def main() -> None:
    with TemporaryDirectory() as home, ExitStack() as stack:
        port, token = free_ports({"api": 0})["api"], sign_in_token(Settings.model_validate({"home": home}))
        command = [sys.executable, "-m", "testyard", "api", "--port", str(port)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = psutil.Popen(command, env={**os.environ, "TESTYARD_HOME": home}, **quiet)
        stack.callback(server.kill)
        signed = {"Authorization": f"Bearer {token}"}
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", headers=signed, timeout=600)
        while True:
            with suppress(httpx.TransportError):
                alone = cost(client, server)
                break
            time.sleep(1)
        for _ in range(STREAMS):
            stream = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            lines = ["GET /api/v1/events HTTP/1.1", "Host: 127.0.0.1", f"Authorization: Bearer {token}"]
            stream.sendall("\r\n".join([*lines, "", ""]).encode())
            assert stream.recv(12).endswith(b"200")
        time.sleep(5)
        beside = cost(client, server)
    for name, (seconds, cores) in (("no streams", alone), (f"{STREAMS} streams", beside)):
        print(f"{name:12} GET /batches {seconds * 1000:.1f} ms, {cores:.2f} cores when idle")


if __name__ == "__main__":
    main()
