"""`python -m diagnosis_agent.pod`: the bridge in a pod, which reaches the control plane through its API."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from diagnosis_agent.bridge import Bridge, Revoked, Unreachable
from diagnosis_agent.model_settings import model_environment
from diagnosis_agent.protocol import Orders, Update
from diagnosis_agent.run_folder import RunFolder
from testyard_base.errors import AgentError, YardError

URL_VARIABLE = "TESTYARD_ATTEMPT_URL"
TOKEN_VARIABLE = "TESTYARD_ATTEMPT_TOKEN"

STAGING_SECONDS = 1800  # the API may have to check out a large repository before its first byte


class ApiLink:
    def __init__(self, url: str, token: str) -> None:
        self._client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"})

    def fetch(self, folder: RunFolder) -> None:
        with (
            self._request("GET", "inputs", STAGING_SECONDS) as response,
            subprocess.Popen(["tar", "-xf", "-", "-C", folder.root], stdin=subprocess.PIPE) as tar,
        ):
            assert tar.stdin
            tar.stdin.writelines(response.iter_bytes())
        if tar.returncode:
            raise AgentError("The inputs could not be unpacked; the pod's profile may give too little disk.")

    def exchange(self, update: Update) -> Orders:
        with self._request("POST", "updates", 30, update.model_dump_json()) as response:
            return Orders.model_validate_json(response.read())

    @contextmanager
    def _request(self, method: str, path: str, seconds: float, body: str = "") -> Iterator[httpx.Response]:
        headers, timeout = {"Content-Type": "application/json"}, httpx.Timeout(seconds, connect=5)
        try:
            with self._client.stream(
                method, path, content=body, headers=headers, timeout=timeout
            ) as response:
                if response.status_code == httpx.codes.UNAUTHORIZED:
                    raise Revoked("The API no longer accepts this attempt's token.")
                if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
                    raise Unreachable(f"{response.url} answers {response.status_code}.")
                if not response.is_success:
                    raise AgentError(response.read().decode(errors="replace")[:2000])
                yield response
        except httpx.TransportError as error:
            raise Unreachable(f"{self._client.base_url} cannot be reached: {error}") from error


def main() -> int | str:
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    link = ApiLink(os.environ[URL_VARIABLE], os.environ[TOKEN_VARIABLE])
    try:
        stored = Bridge(RunFolder(Path(tempfile.mkdtemp())), link).carry(model_environment())
    except Unreachable as error:
        print(error, file=sys.stderr)
        return os.EX_TEMPFAIL
    except (Revoked, YardError) as error:
        return str(error)
    return 0 if stored else 128 + signal.SIGKILL


if __name__ == "__main__":
    sys.exit(main())
