"""Airflow's REST API, as far as the worker needs it."""

import re
import time
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

from testyard.core.secrets import reveal
from testyard.core.settings import Settings
from testyard.core.yard import Yard
from testyard_base.errors import YardError

RUN_ENDED = ("success", "failed")
# The FAB auth manager shuts out a whole address after five refused sign-ins in 40 s, and LDAP locks accounts.
REST_AFTER_REFUSAL = 30
_REFUSED = "sign-in was refused; check airflow.username and airflow.password, and that passwords are allowed"
_STOPS = ("patch_dag_run", "patch_task_instance", "bulk_task_instances")


class AirflowUnavailable(YardError):
    pass


class Airflow:
    def __init__(self, url: str, username: str, password: str) -> None:
        import httpx

        self._client = httpx.Client(base_url=url.rstrip("/"), timeout=60)
        self._login = {"username": username, "password": password}
        self._rest_until = 0.0

    def trigger(self, dag_id: str, run_id: str, conf: dict[str, Any]) -> bool:
        """Starts the run, or returns False if one with this id exists, so a repeat is harmless."""
        body = {"dag_run_id": run_id, "logical_date": None, "conf": conf}
        return self._call("POST", f"dags/{quote(dag_id)}/dagRuns", body, tolerate=409) is not None

    def ensure_run(self, dag_id: str, run_id: str, conf: dict[str, Any]) -> bool:
        """Starts the run unless it exists. False if it has ended, so that its work needs another."""
        return self.trigger(dag_id, run_id, conf) or self.run_state(dag_id, run_id) not in RUN_ENDED

    def run_state(self, dag_id: str, run_id: str) -> str | None:
        """`queued`, `running`, `success` or `failed`; None if there is no such run."""
        found = self._call("GET", f"dags/{quote(dag_id)}/dagRuns/{quote(run_id, safe='')}", tolerate=404)
        return str(found["state"]) if found else None

    def who_stopped(self, dag_id: str, run_id: str) -> str | None:
        """Who last set the state of the run or of one of its tasks, if the audit log can be read."""
        asked = {"dag_id": dag_id, "run_id": run_id, "order_by": "-when", "included_events": _STOPS}
        with suppress(AirflowUnavailable):
            for event in self._call("GET", f"eventLogs?{urlencode(asked, doseq=True)}")["event_logs"]:
                if re.search(r'"(new_)?state": "', event["extra"] or ""):  # and not only a note
                    return str(event["owner"])
        return None

    def has_dag(self, dag_id: str) -> bool:
        return self._call("GET", f"dags/{quote(dag_id)}", tolerate=404) is not None

    def _call(self, method: str, path: str, body: object = None, tolerate: int = 0) -> Any:
        import httpx

        try:
            reply = self._client.request(method, f"/api/v2/{path}", json=body)
            if reply.status_code in (401, 403):  # not signed in yet, or the token has expired
                self._sign_in()
                reply = self._client.request(method, f"/api/v2/{path}", json=body)
            if reply.status_code == 403:
                raise self._trouble(f"{self._login['username']} may not {method} {path.partition('?')[0]}")
            return None if reply.status_code == tolerate else reply.raise_for_status().json()
        except httpx.HTTPError as error:
            raise self._trouble(error) from None

    def _sign_in(self) -> None:
        if time.monotonic() < self._rest_until:
            raise self._trouble(_REFUSED)
        reply = self._client.post("/auth/token", json=self._login)
        if reply.status_code in (400, 401):
            self._rest_until = time.monotonic() + REST_AFTER_REFUSAL
            raise self._trouble(_REFUSED)
        self._client.headers["Authorization"] = f"Bearer {reply.raise_for_status().json()['access_token']}"

    def _trouble(self, cause: object) -> AirflowUnavailable:
        return AirflowUnavailable(f"Airflow at {self._client.base_url}: {cause}".splitlines()[0])


@cache
def airflow(yard: Yard) -> Airflow | None:
    """None where no Airflow is configured, and the worker does the work itself."""
    section = yard.settings.airflow
    if not section.url:
        return None
    return Airflow(section.url, section.username, reveal(yard.settings, section.password))


def run_link(settings: Settings, dag_id: str | None, run_id: str | None) -> str | None:
    url = settings.airflow.public_url or settings.airflow.url
    if not (url and dag_id and run_id):
        return None
    return f"{url.rstrip('/')}/dags/{quote(dag_id)}/runs/{quote(run_id, safe='')}"
