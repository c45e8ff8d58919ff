"""Links to the workbench, for notifications, comments and Airflow."""

from typing import Literal
from urllib.parse import urlencode

from testyard.core.settings import Settings

Kind = Literal[
    "batch", "submission", "suite", "cluster", "bisection", "known_issue", "test",
    "pool", "machine", "hold", "merge_request", "task", "evaluation", "event", "branch",
]  # fmt: skip

PAGES: dict[Kind, str] = {
    "batch": "batches",
    "submission": "batches",
    "suite": "batches",
    "cluster": "cluster",
    "bisection": "cluster",
    "known_issue": "known_issues",
    "test": "tests",
    "pool": "machines",
    "machine": "machines",
    "hold": "machines",
    "merge_request": "merge_requests",
    "task": "tasks",
    "evaluation": "evaluation",
    "event": "notifications",
    "branch": "branches",
}


def link(settings: Settings, kind: Kind, key: int | str) -> str:
    return f"{settings.workbench_url.rstrip('/')}/{PAGES[kind]}?{urlencode([(kind, key)])}"
