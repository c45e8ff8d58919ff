"""A real Airflow of our own, on SQLite and on loopback, behind a generated password."""

import base64
import hashlib
import json
import sys
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL

from testyard.core.secrets import generated
from testyard.stack.services import Service, Supervisor

USER = "testyard"

# `airflow standalone` would open its log servers on every interface.
COMPONENTS = {
    "api-server": [],
    "scheduler": ["--skip-serve-logs"],
    "triggerer": ["--skip-serve-logs"],
    "dag-processor": [],
}


def package_folder(name: str) -> Path:
    """Where an installed package lies, without importing it."""
    spec = find_spec(name)
    assert spec and spec.origin
    return Path(spec.origin).parent


def password(home: Path) -> str:
    return generated(home, "airflow")[:20]


def environment(home: Path, port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    fernet_key = base64.urlsafe_b64encode(hashlib.sha256(generated(home, "airflow-fernet").encode()).digest())
    # Tasks wait for the scheduler's transactions, which under load outlast SQLite's usual five seconds.
    database = URL.create("sqlite", database=str(home / "airflow" / "airflow.db"), query={"timeout": "60"})
    options: dict[str, dict[str, object]] = {
        "core": {
            "dags_folder": package_folder("testyard_dags"),
            "load_examples": False,
            "executor": "LocalExecutor",
            "parallelism": 8,
            "mp_start_method": "fork",  # or each task would import Testyard anew, for two seconds
            "execution_api_server_url": f"{url}/execution/",
            "fernet_key": fernet_key.decode(),
            "simple_auth_manager_users": f"{USER}:admin",
            "simple_auth_manager_passwords_file": home / "credentials" / "airflow-users.json",
        },
        "database": {"sql_alchemy_conn": database.render_as_string()},
        "api": {
            "host": "127.0.0.1",
            "port": port,
            "base_url": url,
            "secret_key": generated(home, "airflow-api"),
        },
        "api_auth": {"jwt_secret": generated(home, "airflow-jwt")},
        "scheduler": {
            "scheduler_idle_sleep_time": 0.3,
            "max_dagruns_per_loop_to_schedule": 10,  # slots are refilled only once in a loop
            "orphaned_tasks_check_interval": 15,  # or a killed scheduler's tasks hang for five minutes
        },
        "workers": {"execution_api_timeout": 60},  # the server builds that API when the first task calls it
        "dag_processor": {"parsing_processes": 1},
    }
    return {
        "AIRFLOW_HOME": str(home / "airflow"),
        **{
            f"AIRFLOW__{section}__{key}".upper(): str(value)
            for section, values in options.items()
            for key, value in values.items()
        },
    }


def start(supervisor: Supervisor, home: Path, port: int, base: Mapping[str, str]) -> None:
    # Settings meant for the user's own Airflow, such as its database, must not reach this one.
    env = {name: value for name, value in base.items() if not name.startswith("AIRFLOW_")}
    env.update(environment(home, port))
    Path(env["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"]).write_text(
        json.dumps({USER: password(home)})
    )
    airflow = [sys.executable, "-m", "airflow"]
    migrated = home / "airflow" / f"migrated-{version('apache-airflow')}"
    if not migrated.exists():
        supervisor.complete(Service("airflow-migrate", [*airflow, "db", "migrate"], env))
        migrated.touch()
    for component, options in COMPONENTS.items():
        supervisor.start(Service(f"airflow-{component}", [*airflow, component, *options], env))
