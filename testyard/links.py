"""Links to the workbench, for notifications, comments and Airflow."""

from typing import Literal
from urllib.parse import urlencode

from testyard.settings import Settings

Kind = Literal["batch", "submission", "cluster", "machine", "hold", "test", "task", "evaluation"]

PAGES: dict[Kind, str] = {
    "batch": "batches",
    "submission": "batches",
    "cluster": "cluster",
    "machine": "machines",
    "hold": "machines",
    "test": "tests",
    "task": "tasks",
    "evaluation": "evaluation",
}


def link(settings: Settings, kind: Kind, key: int | str) -> str:
    return f"{settings.workbench_url.rstrip('/')}/{PAGES[kind]}?{urlencode([(kind, key)])}"
