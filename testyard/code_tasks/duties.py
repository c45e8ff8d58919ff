"""The worker's part in code tasks. With none to see to, each duty is one indexed query."""

from sqlalchemy import ColumnElement, exists, select

from testyard.code_tasks.tables import changes, patches
from testyard.core.yard import Duty, Yard


def settle_suite_proofs(yard: Yard) -> None:
    if _any(yard, patches.c.stage == "proving"):
        from testyard.code_tasks.suite_proof import settle_proofs

        settle_proofs(yard)


def refresh_pull_requests(yard: Yard) -> None:
    if _any(yard, changes.c.pull_state == "open"):
        from testyard.code_tasks.pull_requests import refresh_open

        refresh_open(yard)


def _any(yard: Yard, condition: ColumnElement[bool]) -> bool:
    with yard.store.read() as conn:
        return bool(conn.scalar(select(exists().where(condition))))


DUTIES = [
    Duty("settle suite proofs", 2, settle_suite_proofs),
    Duty("refresh pull requests", 5, refresh_pull_requests),
]
