"""A batch as people and programs see it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Self

from sqlalchemy import Connection, Subquery, select

from testyard.batches.states import ENDED, Origin, Outcome, State, Step
from testyard.batches.tables import batches, test_lists
from testyard_base.errors import NotFound


@dataclass(frozen=True)
class Batch:
    id: int
    submission_id: int
    project: str
    suite: str
    title: str
    owner: str | None
    origin: Origin
    is_build: bool
    cell: dict[str, str]
    shard: int
    shards: int
    repository: str | None
    branch: str | None
    commit: str | None
    pool: str | None
    priority: int
    trusted: bool
    build_id: int | None
    retry_of: int | None
    retried_by: int | None
    state: State
    step: Step
    outcome: Outcome | None
    reason: str
    counts: dict[str, int] | None
    version: int
    submitted_by: str
    submitted_at: float
    first_wait: float | None
    started_at: float | None
    finished_at: float | None
    cancelled_by: str | None
    dag_id: str | None
    dag_run_id: str | None
    expired: bool  # its files are past retention

    @classmethod
    def of(cls, row: Mapping[Any, Any]) -> Self:
        values: dict[str, Any] = {field.name: row[field.name] for field in fields(cls)}
        values.update(origin=Origin(row["origin"]), state=State(row["state"]), step=Step(row["step"]))
        values.update(outcome=row["outcome"] and Outcome(row["outcome"]))
        return cls(**values)

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def is_loan(self) -> bool:
        """It runs no tests: it ends once its machines are ready, and its hold is the loan."""
        return self.origin is Origin.LOAN and not self.is_build

    @property
    def status(self) -> str:
        """One phrase for a list: how it ended, or what it is doing."""
        if self.is_loan and self.state is State.DONE and self.outcome is Outcome.PASSED:
            return "lent"
        return (self.outcome if self.state is State.DONE and self.outcome else self.state).replace("_", " ")


@dataclass(frozen=True)
class Setup:
    """How a batch was told to run, which people are not shown."""

    spec: dict[str, Any] | None  # the suite as it was at submission; None for uploaded results
    configuration: str
    gets_secrets: bool
    advanced_by: str
    requested: list[str] | None  # the runner's ids; None for the whole suite


select_batches = select(*(batches.c[field.name] for field in fields(Batch)))


def load_batch(conn: Connection, batch_id: int) -> Batch:
    row = conn.execute(select_batches.where(batches.c.id == batch_id)).mappings().first()
    if row is None:
        raise NotFound(f"there is no batch {batch_id}")
    return Batch.of(row)


def load_setup(conn: Connection, batch_id: int) -> Setup:
    columns = *batches.c["spec", "configuration", "gets_secrets"], batches.c.driver.label("advanced_by")
    query = select(*columns, test_lists.c.requested).outerjoin(test_lists).where(batches.c.id == batch_id)
    return Setup(**conn.execute(query).mappings().one())


@cache
def batch_view() -> Subquery:
    """The fields of `Batch`, read-only, for a feature that must filter or page its own rows by them."""
    return select_batches.subquery("batch_view")
