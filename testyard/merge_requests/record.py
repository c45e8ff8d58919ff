"""A merge request as Testyard keeps it, and the one way to change it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from sqlalchemy import Connection, RowMapping, select

from testyard.batches.cancel import ask_to_cancel
from testyard.batches.queries import submission_result
from testyard.core import audit
from testyard.core.actor import Actor
from testyard.core.concurrency import update_version
from testyard.core.store import clock
from testyard.forges.forge import RequestState
from testyard.forges.tables import merge_requests
from testyard.outbox.events import Key, publish
from testyard_base.errors import NotFound

CHANNEL = "merge-request"
QUEUE_CHANNEL = "merge-queue"
_RESULT = ("head", "target_branch", "base", "stage", "summary", "submission_id", "selections", "verdict")


class Stage(StrEnum):
    NEW = "new"  # its head has yet to be selected for
    NEEDS_APPROVAL = "needs_approval"
    TESTING = "testing"
    PASSED = "passed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    CLOSED = "closed"


@dataclass(frozen=True)
class SuiteChoice:
    suite: str
    summary: str
    notes: list[str]
    reasons: dict[str, str]  # by test id, for the first hundred


@dataclass(frozen=True)
class TrackedRequest:
    id: int
    forge: str
    number: int
    project: str
    url: str
    title: str
    author: str
    target_branch: str
    from_fork: bool
    queued: bool
    head: str
    base: str | None
    stage: Stage
    summary: str
    approved_commit: str | None
    approved_by: str | None
    submission_id: int | None
    selections: list[SuiteChoice]
    updated_at: float
    version: int
    state: RequestState  # on the forge, when it was last read

    @classmethod
    def of(cls, row: RowMapping) -> Self:
        values: dict[str, Any] = {**row, "stage": Stage(row["stage"])}
        values["state"] = RequestState(row["state"])
        del values["before_retest"], values["verdict"]
        values["selections"] = [SuiteChoice(**each) for each in row["selections"]]
        return cls(**values)


def load_request(conn: Connection, **key: object) -> TrackedRequest:
    row = conn.execute(select(merge_requests).filter_by(**key)).mappings().first()
    if row is None:
        raise NotFound("Testyard has not seen that merge request")
    return TrackedRequest.of(row)


def move(
    conn: Connection, actor: Actor, request: TrackedRequest, stage: Stage, **values: object
) -> TrackedRequest:
    update = merge_requests.update().filter_by(id=request.id).values(stage=stage, updated_at=clock(conn))
    update_version(conn, f"merge request {request.number}", request.version, update.values(**values))
    moved = load_request(conn, id=request.id)
    action = "approved" if "approved_commit" in values else stage
    audit.record(
        conn, actor, f"merge_request.{action}", f"merge_request:{moved.id}", moved.project, head=moved.head
    )
    return moved


def start_over(
    conn: Connection, actor: Actor, request: TrackedRequest, stage: Stage, why: str, **values: object
) -> TrackedRequest:
    if request.submission_id:
        for batch in submission_result(conn, request.submission_id).batches:
            ask_to_cancel(conn, actor, batch.id, why)
    return move(
        conn, actor, request, stage, submission_id=None, selections=[], verdict=None, summary=why, **values
    )


def keep_result(conn: Connection, request: TrackedRequest) -> None:
    """Before a retest. The forge may yet say that the request has been merged."""
    if request.stage in (Stage.PASSED, Stage.FAILED):
        row = conn.execute(select(*merge_requests.c[_RESULT]).filter_by(id=request.id)).mappings().one()
        conn.execute(merge_requests.update().filter_by(id=request.id).values(before_retest=dict(row)))


def restore_result(conn: Connection, actor: Actor, request: TrackedRequest) -> TrackedRequest | None:
    """Calls off a retest, if the request had a result for this commit before it."""
    kept = conn.scalar(select(merge_requests.c.before_retest).filter_by(id=request.id))
    if not kept or (kept["head"], kept["target_branch"]) != (request.head, request.target_branch):
        return None
    request = start_over(conn, actor, request, Stage.CLOSED, "its merge request is no longer open")
    return move(conn, actor, request, Stage(kept.pop("stage")), **kept)


def destination_of(forge: str, number: int, queued: bool) -> str:
    return f"{QUEUE_CHANNEL if queued else CHANNEL}:{forge}:{number}"


def nudge(conn: Connection, forge: str, number: int, queued: bool, project: str, cause: str) -> None:
    """Has the worker bring the request up to date, once for each `cause`."""
    key = Key("merge_request", cause, 1, "merge_request.changed")
    publish(conn, key, project, {"forge": forge, "number": number}, [destination_of(forge, number, queued)])
