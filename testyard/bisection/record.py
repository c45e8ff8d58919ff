"""A bisection as people see it, and the one way to change it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from sqlalchemy import Connection, RowMapping, select

from testyard.bisection.tables import bisections
from testyard.core import audit
from testyard.core.actor import Actor
from testyard.core.concurrency import update_version
from testyard.core.store import clock
from testyard_base.errors import NotFound


class Progress(StrEnum):
    RUNNING = "running"
    FOUND = "found"
    INCONCLUSIVE = "inconclusive"
    STOPPED = "stopped"


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNBUILDABLE = "unbuildable"
    UNCLEAR = "unclear"  # no result for the tests, or a failure of another kind


@dataclass(frozen=True)
class CommitRun:
    commit: str
    result: Result
    batch_id: int


@dataclass(frozen=True)
class Suspect:
    commit: str
    author: str
    email: str
    subject: str


@dataclass(frozen=True)
class Bisection:
    id: int
    project: str
    cluster_id: int
    batch_id: int
    number: int
    good: str
    bad: str
    tests: list[str]
    state: Progress
    reason: str
    runs: list[CommitRun]
    submission_id: int | None
    suspects: list[Suspect]  # the culprit alone, once it is found
    on_budget: bool  # nobody asked for it, so it takes only idle machines, within the nightly budget
    started_by: str
    started_at: float
    ended_at: float | None
    version: int

    @classmethod
    def of(cls, row: RowMapping) -> Self:
        values: dict[str, Any] = {**row, "state": Progress(row["state"])}
        values["runs"] = [
            CommitRun(each["commit"], Result(each["result"]), each["batch_id"]) for each in row["runs"]
        ]
        values["suspects"] = [Suspect(**each) for each in row["suspects"]]
        return cls(**values)


def load_bisection(conn: Connection, bisection_id: int) -> Bisection:
    row = conn.execute(select(bisections).filter_by(id=bisection_id)).mappings().first()
    if row is None:
        raise NotFound(f"there is no bisection {bisection_id}")
    return Bisection.of(row)


def change(conn: Connection, bisection: Bisection, **values: object) -> None:
    running = bisections.update().filter_by(id=bisection.id, state=Progress.RUNNING)
    update_version(conn, f"bisection {bisection.id}", bisection.version, running.values(**values))


def end(
    conn: Connection, actor: Actor, bisection: Bisection, state: Progress, reason: str, **values: object
) -> None:
    change(conn, bisection, state=state, reason=reason, ended_at=clock(conn), submission_id=None, **values)
    subject = f"cluster:{bisection.cluster_id}"
    audit.record(conn, actor, f"bisection.{state}", subject, bisection.project, bisection=bisection.id)
